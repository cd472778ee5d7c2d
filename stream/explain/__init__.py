"""`driftwire explain`: what the troubled events of an incident have in common."""
