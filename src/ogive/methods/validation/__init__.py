"""Judging a fitted model: resampling, measures of performance, and checks of the model."""
