# promtool test rules docker/prometheus/rules.test.yml
rule_files: [rules.yml]
tests:
  - name: a restart, a takeover, a quiet topic and a short backlog raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="driftwire", instance="a"}', values: 1x25 0x3 1x10}
      - {series: 'driftwire_healthy{instance="a"}', values: 1x25 0x3 1x10}
      - {series: 'driftwire_judge{topic="busy", instance="a"}', values: 1x25 0x14}
      - {series: 'driftwire_judge{topic="busy", instance="b"}', values: 0x29 1x10}
      - {series: 'driftwire_checkpoint_age_seconds{topic="busy"}', values: 2x40}
      - {series: 'driftwire_judge_lag{topic="busy"}', values: 9x40}
      - {series: 'driftwire_scorer_lag{topic="busy"}', values: 20000x40}
      - {series: 'driftwire_messages_total{topic="busy"}', values: 0+6000x40}
      - {series: 'driftwire_checkpoint_age_seconds{topic="quiet"}', values: 0+60x40}
      - {series: 'driftwire_judge_lag{topic="quiet"}', values: 0x40}
      - {series: 'driftwire_scorer_lag{topic="quiet"}', values: 0x40}
      - {series: 'driftwire_messages_total{topic="quiet"}', values: 0x40}
      - {series: 'driftwire_forward_healthy{receiver="chat"}', values: 1x25 0x3 1x10}
      - {series: 'driftwire_forward_alerts_total{receiver="chat", outcome="delivered"}', values: 0+1x40}
      - {series: 'driftwire_forward_alerts_total{receiver="chat", outcome="refused"}', values: 0x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: []}

  - name: every worker has gone
    interval: 1m
    input_series:
      - {series: 'up{job="driftwire", instance="a"}', values: 1x5 stale}
      - {series: 'driftwire_judge{topic="t", instance="a"}', values: 1x5 stale}
    alert_rule_test:
      - alertname: DriftwireDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: driftwire}
            exp_annotations: {summary: Driftwire cannot be scraped.}
      - alertname: DriftwireNoJudge
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, topic: t}
            exp_annotations: {summary: "No worker judges t, so it can raise no alert."}

  - name: each lasting fault raises its own alert
    interval: 1m
    input_series:
      - {series: 'up{job="driftwire", instance="a"}', values: 0x30}
      - {series: 'driftwire_healthy{instance="b"}', values: 0x30}
      - {series: 'driftwire_judge{topic="unjudged"}', values: 0x30}
      - {series: 'driftwire_checkpoint_age_seconds{topic="stalled"}', values: 0+60x30}
      - {series: 'driftwire_judge_lag{topic="stalled"}', values: 9x30}
      - {series: 'driftwire_scorer_lag{topic="behind"}', values: 40000x30}
      - {series: 'driftwire_messages_total{topic="behind"}', values: 0+6000x30}
      - {series: 'driftwire_forward_healthy{receiver="dead"}', values: 0x30}
      - {series: 'driftwire_forward_alerts_total{receiver="picky", outcome="refused"}', values: 0x24 1x5}
    promql_expr_test:
      - expr: sum without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="DriftwireDown", severity="warning", job="driftwire", instance="a"}'}
          - {value: 1, labels: '{alertname="DriftwireUnhealthy", severity="warning", instance="b"}'}
          - {value: 1, labels: '{alertname="DriftwireNoJudge", severity="critical", topic="unjudged"}'}
          - {value: 1, labels: '{alertname="DriftwireJudgeStalled", severity="critical", topic="stalled"}'}
          - {value: 1, labels: '{alertname="DriftwireFallingBehind", severity="warning", topic="behind"}'}
          - {value: 1, labels: '{alertname="DriftwireReceiverFailing", severity="critical", receiver="dead"}'}
          - {value: 1, labels: '{alertname="DriftwireAlertRefused", severity="warning", receiver="picky"}'}
