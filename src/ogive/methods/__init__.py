"""The ways to estimate a model, and what follows from an estimate."""
