"""Blocks in, alerts out: the merge, the judge and its checkpoints. Nothing here needs a broker."""
