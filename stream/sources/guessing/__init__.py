"""`init` and `check`: the only place that guesses, once, and writes its guess down."""
