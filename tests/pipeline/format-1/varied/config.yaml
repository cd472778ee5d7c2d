# Release 0.1.0 wrote the files beside this one. Never write them again: every later release must open them.
# Each is a MessagePack list of a topic's records, as key and value.
#   checkpoint  saved after 9,000 messages, with an incident of every kind but `silence` open
#   blocks      the scores topic's next records: 9,000 normal messages, the last 1,000 of them a day later
monitors:
  - name: segmented
    topic: t
    fields: {logits: logits, time: ts, id: id, version: version}
    reference: {events: 1000}
    segment_by: [locale]
    window: {size: 10s, step: 2s}
  - name: adwin
    topic: t
    fields: {logits: raw, time: ts}
    reference: {events: 1000}
    detector: {kind: adwin}
    threshold: {kind: rolling, events: 200}
    window: {size: 10s, step: 5s}
  - name: limited
    topic: t
    fields: {logits: raw, time: ts}
    reference: {events: 1000}
    max_flag_rate: 0.1
  - name: captions
    topic: t
    score: {kind: alignment_likelihood, tau: 5}
    fields: {alignment: similarity, time: ts}
    reference: {events: 1000}
