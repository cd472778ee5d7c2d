"""`driftwire run`: the threads that score and judge."""
