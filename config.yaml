# Every key is described in docs/configuration.md. `driftwire init` writes such a file for your own topic.
name: driftwire                 # prefix of the groups and internal topics
kafka:
  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}
alerts:
  topic: model-alerts
monitors:
  - name: classifier            # messages like {"logits": [2.5, -1.0, 0.25]}
    topic: classifier-outputs
    score: {kind: logit_gap}
    fields: {logits: logits}    # dotted paths; optional: time, id, version
    threshold: {kind: quantile, rate: 0.05}   # flag the lowest 5% of normal traffic
    reference: {events: 5000}   # its first events count as normal
    window: {size: 1m}

  - name: captions              # messages like {"similarity": 0.09, "ts": 1767225600000, "locale": "de"}
    topic: caption-outputs
    # Flag pairs whose likelihood of a mismatch is above epsilon. `driftwire calibrate` finds these three.
    score: {kind: alignment_likelihood, tau: 0.05, k: 100, epsilon: 0.5}
    fields: {alignment: similarity, time: ts}
    segment_by: [locale]        # each locale has its own reference
