# The health of Driftwire itself. Alerts about models come from its alert topic, through `driftwire forward`.
# The first rule expects the scrape job to be called driftwire.
groups:
  - name: driftwire
    rules:
      - alert: DriftwireDown
        expr: up{job="driftwire"} == 0 or absent(up{job="driftwire"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.instance "Driftwire" }} cannot be scraped.'

      - alert: DriftwireUnhealthy
        expr: driftwire_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reports a problem. Its /healthz gives the cause."

      # Looks back an hour, so that it also fires when every worker has gone.
      - alert: DriftwireNoJudge
        expr: |
          max by (deployment, topic) (max_over_time(driftwire_judge[1h]))
            unless max by (deployment, topic) (driftwire_judge) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker judges {{ $labels.topic }}, so it can raise no alert."

      # A quiet topic needs no checkpoint, so this also asks for work that waits.
      - alert: DriftwireJudgeStalled
        expr: |
          max by (deployment, topic) (driftwire_checkpoint_age_seconds) > 300
            and sum by (deployment, topic) (driftwire_judge_lag) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The judge of {{ $labels.topic }} commits nothing. See driftwire_judge_waiting for a partition that holds it back."

      - alert: DriftwireFallingBehind
        expr: |
          sum by (deployment, topic) (driftwire_scorer_lag)
            > 300 * sum by (deployment, topic) (rate(driftwire_messages_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over five minutes of work waits on {{ $labels.topic }}. Add workers, up to one a partition."

      - alert: DriftwireReceiverFailing
        expr: min by (deployment, receiver) (driftwire_forward_healthy) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Alerts cannot reach {{ $labels.receiver }}, or a replica of it. The forwarder's /healthz gives the cause."

      - alert: DriftwireAlertRefused
        expr: sum by (deployment, receiver) (increase(driftwire_forward_alerts_total{outcome="refused"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.receiver }} refused an alert, which was passed over. The forwarder's log has its id."
