"""Messages in, blocks out. Scorers hold no state."""
