"""The gain in evidence from a smooth that is not yet fitted, by a penalised score test."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Floats
from ogive.methods.search.axes import Grid
from ogive.methods.search.posterior import MOST_VARIANCE, Posterior
from ogive.methods.search.rows import Rows, node_count
from ogive.methods.search.smooths import Smooth, precisions, slices

_VARIANCES = np.geomspace(1e-5, MOST_VARIANCE, 36)
# The quadratic model predicts what a smooth leaves for the others only to this share of its gain.
_TRUST = 0.05


class ScoreTest(NamedTuple):
    """For each score, a grid's nodes' slopes and information once the fitted smooths adjust."""

    slopes: Floats
    information: Floats
    #: The nodes' products with the fitted columns, after the posterior has whitened those.
    explained: Floats


def best_gain(slopes: Floats, information: Floats, freedom: float) -> tuple[float, float]:
    """The highest gain in log evidence over a range of prior variances, and that variance.

    Both arguments have the fitted terms projected out, and a first axis for the scores.
    """
    if slopes.shape[1] > 1:
        information, directions = np.linalg.eigh(information)
        slopes = np.vecmat(slopes, directions)
    ratios = _VARIANCES[:, None] * np.maximum(information, 0).ravel()
    fits = _VARIANCES[:, None] * slopes.ravel() ** 2 / (1 + ratios)
    gains = (fits - freedom * np.log1p(ratios)).sum(axis=1) / 2
    return float(gains.max()), float(_VARIANCES[gains.argmax()])


def weigh(smooth: Smooth, slopes: Floats, information: Floats, freedom: float) -> float:
    """A smooth's gain under its design effect. It takes the prior variance that gives it."""
    effect = smooth.design_effect
    gain, smooth.variance = best_gain(slopes / effect, information / effect, freedom)
    return gain


def projected(
    rows: Rows, posterior: Posterior, at: tuple[Floats, Floats], grids: list[Grid], cross: Floats
) -> Iterator[ScoreTest]:
    """Each grid's test `at` some slopes and curvatures.

    `cross` has the nodes' products with the fitted columns.
    """
    slopes, curvatures = at
    explained, top = cross @ posterior.roots.astype(cross.dtype), 0
    for grid in grids:
        nodes = slice(top, top := top + node_count(grid))
        information = rows.node_grams(grid, curvatures)
        information -= explained[:, nodes] @ explained[:, nodes].mT
        yield ScoreTest(rows.node_sums(grid, slopes).T, information, explained[:, nodes])


def choose(
    smooths: Sequence[Smooth],
    slopes: Floats,
    information: Floats,
    freedom: float,
    threshold: Callable[[Smooth, list[Smooth]], float],
) -> list[Smooth]:
    """Take the best smooth again and again, projecting each out of the rest, while any pays.

    `threshold` gives the gain that a smooth must bring after those already taken.
    """
    waiting, taken = dict(zip(smooths, slices(smooths), strict=True)), list[Smooth]()
    first = 0.0
    while waiting:
        margins = {}
        for smooth, at in waiting.items():
            gain = weigh(smooth, slopes[:, at], information[:, at, at], freedom)
            margins[smooth] = gain - threshold(smooth, taken)
        best = max(margins, key=margins.__getitem__)
        first = margins[best] if not taken else first
        if margins[best] <= max(0, _TRUST * first):
            break
        taken.append(best)
        at = waiting.pop(best)
        own = information[:, at, at] + np.diag(precisions([best]))
        regression = np.linalg.solve(own, information[:, at])
        slopes = slopes - np.vecmat(slopes[:, at], regression)
        information = information - information[:, :, at] @ regression
        waiting = {smooth: at for smooth, at in waiting.items() if margins[smooth] > 0}
    return taken
