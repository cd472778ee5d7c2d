# A release wrote the files beside this one. Never write them again: every later release must open them.
# Each is a MessagePack list of a topic's records, as key and value.
#   checkpoint  saved with both incidents open, and with 100 events waiting in the merge
#   blocks      the scores topic's next records: normal traffic, and one invalid message
monitors:
  - name: classifier
    topic: t
    fields: {logits: logits, time: ts, id: id, version: version}
    reference: {events: 1000}
  - name: captions
    topic: t
    score: {kind: alignment_likelihood, tau: 0.06}
    fields: {alignment: similarity, time: ts}
    reference: {events: 1000}
    segment_by: [locale]
