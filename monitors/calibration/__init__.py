"""Choosing a score and a threshold from a development set."""
