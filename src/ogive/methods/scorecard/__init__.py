"""Scorecards: a smooth additive model, turned into few bins with whole points."""
