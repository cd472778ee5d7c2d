"""One module for each command. Each exposes a click `command`."""
