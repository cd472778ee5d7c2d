"""`driftwire calibrate`: from a development set to settings and a reference file."""
