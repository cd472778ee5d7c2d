"""`driftwire check`: a config, tried on real messages."""
