"""Penalised losses over training data, as functions that an optimiser can minimise."""
