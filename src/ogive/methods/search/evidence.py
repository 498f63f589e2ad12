"""Laplace's approximation: a Gaussian for the coefficients, and the evidence that follows.

The gain in evidence from a smooth that is not yet fitted, by a penalised score test.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import Grid
from ogive.methods.search.rows import Rows, node_count
from ogive.methods.search.smooths import Smooth, coefficients, precisions, slices
from ogive.numerics.optimize.cholesky import Cholesky

LEAST_VARIANCE, MOST_VARIANCE = 1e-6, 100.0
# A straight column's variance leans on the others', as if by this many coefficients. Theirs leans
# on a usual value, from which it can recover where zero would be a trap.
_KINSHIP, _USUAL_VARIANCE = 4.0, 0.05
# An added smooth was picked for looking strong, so it is charged this much more freedom.
_SELECTION = 0.5


class Posterior:
    """Around the smooths' coefficients, at which `gram` and `curvatures` were taken.

    `smooths` has the intercept first and wide smooths last. `gram` covers those that are not wide.
    """

    def __init__(
        self, rows: Rows, smooths: Sequence[Smooth], gram: Floats, curvatures: Floats
    ) -> None:
        self.smooths, self.gram, self.freedom = smooths, np.asarray(gram, float), rows.freedom
        self.family, self.curvatures = rows.family, np.ascontiguousarray(curvatures)
        wide = [rows.node_sums(b.grid, self.curvatures).T for b in smooths if b.basis is None]
        self.diagonal = np.hstack([np.empty((len(gram), 0)), *wide])
        self.mean = coefficients(smooths)
        self._factorise()

    def _factorise(self) -> None:
        self.places = dict(zip(self.smooths, slices(self.smooths), strict=True))
        self.core, self.precisions = self.gram.shape[-1], precisions(self.smooths)
        prior = np.diag(self.precisions[: self.core])
        uppers = (Cholesky(gram + prior).upper for gram in self.gram)
        #: For each score, R such that the covariance is R R'.
        self.roots = np.empty_like(self.gram)
        for root, upper in zip(self.roots, uppers, strict=True):
            root[:] = lapack.dtrtri(upper, overwrite_c=True)[0]
        wide = 1 / (self.diagonal + self.precisions[self.core :])
        self.variances = np.hstack([np.vecdot(self.roots, self.roots), wide])

    def solve(self, gradient: Floats) -> Floats:
        """The covariance times a gradient, as a step that leaves the sum over classes alone."""
        slopes = gradient.reshape(self.mean.shape)
        step = slopes * self.variances
        step[:, : self.core] = np.matvec(self.roots, np.vecmat(slopes[:, : self.core], self.roots))
        return self.family.sum_to_zero(step).reshape(gradient.shape)

    def degrees_of_freedom(self) -> float:
        """The effective number of coefficients of each score."""
        return float((1 - self.variances * self.precisions).clip(0).sum(axis=1).mean())

    def update_variances(self) -> None:
        """Raise the evidence by MacKay's (1992) rule, and move the mean to match."""
        shares = self.freedom * (1 - self.variances * self.precisions).clip(0).sum(axis=0)
        squares = (self.mean**2).sum(axis=0)
        sums = {b: (squares[at].sum(), shares[at].sum()) for b, at in self.places.items()}
        straight = [sums[smooth] for smooth in self.smooths[1:] if not smooth.added]
        square, freedom = np.sum([(_USUAL_VARIANCE, 1.0), *straight], axis=0)
        common = square / freedom
        for smooth in self.smooths[1:]:
            square, freedom = sums[smooth]
            if smooth.added:
                variance = square / (freedom + _SELECTION)
            else:
                variance = (square + _KINSHIP * common) / (freedom + _KINSHIP)
            smooth.variance = min(max(variance, LEAST_VARIANCE), MOST_VARIANCE)
        before = self.precisions
        self._factorise()
        self.mean = self.mean - self.solve((self.precisions - before) * self.mean)

    def without(self, smooth: Smooth) -> "Posterior":
        """The posterior given that a smooth, which is not wide, is zero."""
        smaller, at = copy.copy(self), self.places[smooth]
        covariances = self.roots @ self.roots[:, at].mT
        pull = np.linalg.solve(covariances[:, at], self.mean[:, at, None])[..., 0]
        mean = self.mean.copy()
        mean[:, : self.core] -= np.matvec(covariances, pull)
        smaller.smooths = [other for other in self.smooths if other is not smooth]
        smaller.mean = np.delete(mean, at, axis=1)
        smaller.gram = np.delete(np.delete(self.gram, at, axis=1), at, axis=2)
        smaller._factorise()
        return smaller

    def _indices(self, smooths: Sequence[Smooth]) -> Ints:
        return np.r_[*(self.places[smooth] for smooth in smooths)]  # type: ignore[no-any-return]

    def gain(self, smooths: Sequence[Smooth]) -> float:
        """The log evidence lost without some smooths, by Savage and Dickey's ratio."""
        at = self._indices(smooths)
        mean, prior = self.mean[:, at], self.precisions[at]
        if at[0] >= self.core:
            kept = self.variances[:, at] * prior
        else:
            roots = self.roots[:, at] * np.sqrt(prior)[:, None]
            kept, directions = np.linalg.eigh(roots @ roots.mT)
            mean = np.vecmat(mean * np.sqrt(prior), directions) / np.sqrt(prior)
        kept = kept.clip(1e-15, 1)  # the share of the prior's variance that the data leave
        fit = (mean**2 * prior / kept).sum() / _design_effect(smooths)
        return float(fit + self.freedom * np.log(kept).sum()) / 2

    def errors(self, smooths: Sequence[Smooth], mass: Floats) -> Floats:
        """The standard error at each node of smooths on one grid, against their average."""
        at = self._indices(smooths)
        if at[0] >= self.core:
            variances = self.variances[:, at]
        else:
            basis = np.hstack([smooth.basis for smooth in smooths if smooth.basis is not None])
            roots = (basis - mass @ basis) @ self.roots[:, at]
            variances = np.vecdot(roots, roots)
        return np.sqrt(self.freedom * _design_effect(smooths) * variances).T


def _design_effect(smooths: Sequence[Smooth]) -> float:
    return max(smooth.design_effect for smooth in smooths)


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
