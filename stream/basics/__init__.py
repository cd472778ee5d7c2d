"""What every layer shares: messages, field paths, times and errors."""
