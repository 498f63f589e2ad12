"""Plots, as functions that take and return matplotlib axes. Their colours are colour-blind safe."""

from ogive.report.figures.classic import boundary, confusion, convergence, path, validation_curve
from ogive.report.figures.effects import curve, findings, pair
from ogive.report.figures.paper import dose_response, forest, risks

__all__ = [
    "boundary",
    "confusion",
    "convergence",
    "curve",
    "dose_response",
    "findings",
    "forest",
    "pair",
    "path",
    "risks",
    "validation_curve",
]
