"""Logistic regression that is right at its defaults, fast, and explains itself."""
