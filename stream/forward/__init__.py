"""`driftwire forward`: from the alert topic to Alertmanager, Slack and webhooks."""
