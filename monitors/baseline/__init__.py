"""What counts as normal: segments, their references and thresholds, and the habits of the traffic."""
