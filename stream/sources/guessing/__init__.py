"""How to read a file or a topic, worked out from a sample. Nothing else in the project guesses."""
