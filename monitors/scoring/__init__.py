"""One number for each model output; higher means more in-distribution."""
