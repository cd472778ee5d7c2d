"""The config file: its models and its loader."""
