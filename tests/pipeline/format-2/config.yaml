# Release 0.2.0 wrote the files beside this one. Never write them again: every later release must open them.
# Each is a MessagePack list of a topic's records, as key and value.
#   checkpoint  saved after 11,000 messages, with incidents of accuracy, the class mix and a value open
#   waiting     the pages of its waiting predictions
#   blocks      the scores topic's next records: 1,000 more of the trouble, and 5,000 normal messages
#   actuals     the same for the topic of actuals; a third of all predictions get one, up to 40 minutes later
monitors:
  - name: joined
    topic: t
    values: probabilities
    fields: {logits: p, id: txn, time: ts}
    actuals: {topic: chargebacks, fields: {id: txn, actual: is_fraud, time: at}, within: 2h}
  - name: inline
    topic: t
    values: probabilities
    fields: {logits: p, actual: y, time: ts}
  - name: intents
    topic: t
    fields: {predicted: intent, version: version, time: ts}
    segment_by: [locale]
  - name: price
    topic: t
    fields: {value: price, time: ts}
