"""Losses and penalties over a dataset, as functions that an optimiser can minimise."""
