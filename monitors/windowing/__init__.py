"""Counts and score distributions by span of event time."""
