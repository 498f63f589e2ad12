"""The evidence for a smooth: how much it raises the model's log marginal likelihood.

That rise is the smooth's *gain*, and it comes from Laplace's approximation. `Posterior` is the
Gaussian approximation for the fitted smooths, and gives their gains and prior variances. For a
candidate that is not yet fitted, a penalised score test gives the gain without a fit.

Each linear predictor is treated alone, so most arrays have a first axis for them. `free_share`,
which is (K - 1) / K for a softmax of K classes and 1 for two, corrects the sums over that axis.

A *smooth* is one additive part of the model (see smooths.py). A *wide* one is a category of very
many levels, and all the others are the *core*. A *straight* one is a line or a category's effects.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import Grid
from ogive.methods.search.rows import Rows, node_count
from ogive.methods.search.smooths import Smooth, coefficients, precisions, slices
from ogive.numerics.optimize.cholesky import Cholesky

#: The range of a smooth's prior variance, in squared log-odds.
LEAST_VARIANCE: Final = 1e-6
MOST_VARIANCE: Final = 100.0
_TRIED_VARIANCES: Final = np.geomspace(1e-5, MOST_VARIANCE, 36)  # for a candidate
# A straight column's variance is shrunk towards the others', as if by this many coefficients.
_POOLING_DF: Final = 4.0
# Theirs is shrunk towards this value. An estimate of zero could never recover.
_USUAL_VARIANCE: Final = 0.05
# An added smooth was picked for looking strong, so it is charged these further degrees of freedom.
_SELECTION_DF: Final = 0.5
# The quadratic approximation predicts the gains that are left after a smooth is taken only to
# within this share of that smooth's own. Smaller ones wait for a refit.
_TRUSTED_SHARE: Final = 0.05


class Posterior:
    """A Gaussian approximation to the coefficients' posterior, around their present values.

    Parameters
    ----------
    rows : Rows
    smooths : sequence of Smooth
        With the intercept first, and wide smooths last.
    gram : array of shape (linear predictors, core, core)
        X'WX for the core smooths. A wide smooth's coefficients are taken as independent.
    working_weights : array of shape (rows, linear predictors)
        The W of `gram`.

    Attributes
    ----------
    mean, variances : arrays of shape (linear predictors, coefficients)
    precisions : array of shape (coefficients,)
        Those of the priors, times their smooths' design effects.
    coef_slices : dict
        Each smooth's slice of the coefficients.
    core : int
        The number of the core's coefficients, which come first.
    """

    def __init__(
        self, rows: Rows, smooths: Sequence[Smooth], gram: Floats, working_weights: Floats
    ) -> None:
        self.smooths = smooths
        self.gram = np.asarray(gram, float)
        self.free_share = rows.free_share
        self.family = rows.family
        self.working_weights = np.ascontiguousarray(working_weights)
        wide = [
            rows.on(smooth.grid).node_sums(self.working_weights).T
            for smooth in smooths
            if smooth.basis is None
        ]
        self._wide_diagonal = np.hstack([np.empty((len(gram), 0)), *wide])
        self.mean = coefficients(smooths)
        self._factorise()

    def _factorise(self) -> None:
        """Compute the covariances, from `gram` and the smooths' present priors."""
        self.coef_slices = dict(zip(self.smooths, slices(self.smooths), strict=True))
        self.core = self.gram.shape[-1]
        self.precisions = precisions(self.smooths)
        prior = np.diag(self.precisions[: self.core])
        uppers = (Cholesky(gram + prior).upper for gram in self.gram)
        #: For each linear predictor, R such that the core's covariance is R R'.
        self.roots = np.empty_like(self.gram)
        for root, upper in zip(self.roots, uppers, strict=True):
            root[:] = lapack.dtrtri(upper, overwrite_c=True)[0]
        wide = 1 / (self._wide_diagonal + self.precisions[self.core :])
        self.variances = np.hstack([np.vecdot(self.roots, self.roots), wide])

    def solve(self, gradient: Floats) -> Floats:
        """The covariance times a gradient, centred to sum to zero over a softmax's classes."""
        shaped = gradient.reshape(self.mean.shape)
        step = shaped * self.variances
        step[:, : self.core] = np.matvec(self.roots, np.vecmat(shaped[:, : self.core], self.roots))
        return self.family.sum_to_zero(step).reshape(gradient.shape)

    def degrees_of_freedom(self) -> float:
        """The effective number of coefficients, averaged over the linear predictors."""
        return float((1 - self.variances * self.precisions).clip(0).sum(axis=1).mean())

    def update_variances(self) -> None:
        """Re-estimate the smooths' prior variances, and move the mean to match.

        By MacKay's (1992) rule, a variance is the sum of the squared coefficients over their
        effective degrees of freedom.
        """
        dfs = self.free_share * (1 - self.variances * self.precisions).clip(0).sum(axis=0)
        squares = (self.mean**2).sum(axis=0)
        sums = {
            smooth: (squares[columns].sum(), dfs[columns].sum())
            for smooth, columns in self.coef_slices.items()
        }
        straight = [sums[smooth] for smooth in self.smooths[1:] if not smooth.added]
        pooled_squares, pooled_df = np.sum([(_USUAL_VARIANCE, 1.0), *straight], axis=0)
        pooled_variance = pooled_squares / pooled_df
        for smooth in self.smooths[1:]:
            sum_of_squares, df = sums[smooth]
            if smooth.added:
                variance = sum_of_squares / (df + _SELECTION_DF)
            else:
                variance = (sum_of_squares + _POOLING_DF * pooled_variance) / (df + _POOLING_DF)
            smooth.variance = min(max(variance, LEAST_VARIANCE), MOST_VARIANCE)
        old_precisions = self.precisions
        self._factorise()
        self.mean = self.mean - self.solve((self.precisions - old_precisions) * self.mean)

    def without(self, smooth: Smooth) -> "Posterior":
        """The posterior of the other smooths, given that one core smooth is zero."""
        reduced = copy.copy(self)
        columns = self.coef_slices[smooth]
        covariances = self.roots @ self.roots[:, columns].mT
        multipliers = np.linalg.solve(covariances[:, columns], self.mean[:, columns, None])[..., 0]
        mean = self.mean.copy()
        mean[:, : self.core] -= np.matvec(covariances, multipliers)
        reduced.smooths = [other for other in self.smooths if other is not smooth]
        reduced.mean = np.delete(mean, columns, axis=1)
        reduced.gram = np.delete(np.delete(self.gram, columns, axis=1), columns, axis=2)
        reduced._factorise()
        return reduced

    def _indices(self, smooths: Sequence[Smooth]) -> Ints:
        """The positions of some smooths' coefficients among all."""
        return np.r_[*(self.coef_slices[smooth] for smooth in smooths)]  # type: ignore[no-any-return]

    def gain(self, smooths: Sequence[Smooth]) -> float:
        """The log evidence that would be lost without some smooths.

        By Savage and Dickey's ratio, that is the log of their prior density at zero over their
        posterior density there.
        """
        columns = self._indices(smooths)
        mean = self.mean[:, columns]
        prior = self.precisions[columns]
        if columns[0] >= self.core:  # a wide smooth
            variance_ratios = self.variances[:, columns] * prior
        else:
            roots = self.roots[:, columns] * np.sqrt(prior)[:, None]
            variance_ratios, directions = np.linalg.eigh(roots @ roots.mT)
            mean = np.vecmat(mean * np.sqrt(prior), directions) / np.sqrt(prior)
        variance_ratios = variance_ratios.clip(1e-15, 1)  # of the posterior to the prior
        chi_squared = (mean**2 * prior / variance_ratios).sum() / _design_effect(smooths)
        return float(chi_squared + self.free_share * np.log(variance_ratios).sum()) / 2

    def standard_errors(self, smooths: Sequence[Smooth], mass: Floats) -> Floats:
        """The standard errors of the sum of some smooths on one grid: (nodes, linear predictors).

        The sum is measured from its average under the nodes' `mass`.
        """
        columns = self._indices(smooths)
        if columns[0] >= self.core:  # a wide smooth
            variances = self.variances[:, columns]
        else:
            basis = np.hstack([smooth.basis for smooth in smooths if smooth.basis is not None])
            roots = (basis - mass @ basis) @ self.roots[:, columns]
            variances = np.vecdot(roots, roots)
        return np.sqrt(self.free_share * _design_effect(smooths) * variances).T


def _design_effect(smooths: Sequence[Smooth]) -> float:
    return max(smooth.design_effect for smooth in smooths)


class ScoreTest(NamedTuple):
    """The loss's gradient and information in the values at a grid's nodes.

    The shapes are (linear predictors, nodes) and (linear predictors, nodes, nodes). The information
    has the fitted smooths projected out.
    """

    gradient: Floats
    information: Floats
    #: N'WXR, for the nodes' design N, the core's design X, and the posterior's `roots` R.
    explained: Floats


def best_gain(gradient: Floats, information: Floats, free_share: float) -> tuple[float, float]:
    """A candidate's highest gain over a range of prior variances v, and the v that gives it.

        gain = g' (H + I / v)⁻¹ g / 2 - free_share * log det(I + v H) / 2

    g is `gradient`, of shape (linear predictors, k). H is `information`, with the fitted smooths
    projected out, of shape (linear predictors, k, k).
    """
    if gradient.shape[1] > 1:  # in H's eigenvectors the gain is a sum
        information, eigenvectors = np.linalg.eigh(information)
        gradient = np.vecmat(gradient, eigenvectors)
    variances = _TRIED_VARIANCES[:, None]
    ratios = variances * np.maximum(information, 0).ravel()
    chi_squares = variances * gradient.ravel() ** 2 / (1 + ratios)
    gains = (chi_squares - free_share * np.log1p(ratios)).sum(axis=1) / 2
    return float(gains.max()), float(_TRIED_VARIANCES[gains.argmax()])


def best_gain_of(smooth: Smooth, gradient: Floats, information: Floats, free_share: float) -> float:
    """`best_gain` under a smooth's design effect. It also sets the smooth's prior variance."""
    effect = smooth.design_effect
    gain, smooth.variance = best_gain(gradient / effect, information / effect, free_share)
    return gain


def score_tests(
    rows: Rows, posterior: Posterior, loss_derivatives: Floats, grids: list[Grid], cross: Floats
) -> Iterator[ScoreTest]:
    """The score test of each grid in turn.

    `loss_derivatives` has the shape of the posterior's working weights. `cross` is N'WX, for the
    nodes of all the grids and the core's design.
    """
    all_explained = cross @ posterior.roots.astype(cross.dtype)
    start = 0
    for grid in grids:
        end = start + node_count(grid)
        explained = all_explained[:, start:end]
        information = rows.on(grid).grams(posterior.working_weights)
        information -= explained @ explained.mT
        yield ScoreTest(rows.on(grid).node_sums(loss_derivatives).T, information, explained)
        start = end


def forward_selection(
    smooths: Sequence[Smooth],
    gradient: Floats,
    information: Floats,
    free_share: float,
    threshold: Callable[[Smooth, list[Smooth]], float],
) -> list[Smooth]:
    """Take the best candidate again and again, while any gain clearly exceeds its threshold.

    `gradient` and `information` cover all the `smooths`' coefficients, as in `best_gain`. Each one
    that is taken is projected out of the rest. `threshold` gives the gain that a smooth must bring
    after those already taken.
    """
    waiting = dict(zip(smooths, slices(smooths), strict=True))
    taken: list[Smooth] = []
    first_margin = 0.0
    while waiting:
        margins = {}
        for smooth, columns in waiting.items():
            gain = best_gain_of(
                smooth, gradient[:, columns], information[:, columns, columns], free_share
            )
            margins[smooth] = gain - threshold(smooth, taken)
        best = max(margins, key=margins.__getitem__)
        if not taken:
            first_margin = margins[best]
        if margins[best] <= max(0, _TRUSTED_SHARE * first_margin):
            break
        taken.append(best)
        columns = waiting.pop(best)
        precision = information[:, columns, columns] + np.diag(precisions([best]))
        regression = np.linalg.solve(precision, information[:, columns])
        gradient = gradient - np.vecmat(gradient[:, columns], regression)
        information = information - information[:, :, columns] @ regression
        waiting = {smooth: columns for smooth, columns in waiting.items() if margins[smooth] > 0}
    return taken
