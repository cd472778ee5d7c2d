"""Alerts after the topic: reading them, showing them, and forwarding them to receivers."""
