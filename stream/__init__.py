"""Everything that moves bytes: config, decoding, Kafka, the merge, checkpoints, replay, commands, pages."""
