"""What the rest of the project sees of actuals: their settings, their reference and their figures."""
