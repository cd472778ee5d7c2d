"""Whether the model is right as often as it was, by the actuals that come with its events or after them."""
