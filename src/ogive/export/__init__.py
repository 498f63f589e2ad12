"""A model's answers, and the model itself, in forms that other programs read."""
