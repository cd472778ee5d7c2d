"""`driftwire init`: a config, written from a guess."""
