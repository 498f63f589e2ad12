"""Plots, as functions that take and return matplotlib axes. Their colours are colour-blind safe."""

from ogive.plots.classic import boundary, confusion, convergence
from ogive.plots.effects import curve, findings, pair
from ogive.plots.paths import path, validation_curve

__all__ = [
    "boundary",
    "confusion",
    "convergence",
    "curve",
    "findings",
    "pair",
    "path",
    "validation_curve",
]
