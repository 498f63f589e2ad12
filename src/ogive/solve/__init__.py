"""Chooses and runs a solver."""
