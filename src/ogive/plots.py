"""Plots, as functions that take and return matplotlib axes. Their colours are colour-blind safe."""

from ogive.report.figures.classic import boundary, confusion, convergence
from ogive.report.figures.effects import curve, findings, pair
from ogive.report.figures.paths import path, validation_curve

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
