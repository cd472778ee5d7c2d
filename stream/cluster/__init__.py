"""Kafka: clients, topics, fetches as columns, and a local broker."""
