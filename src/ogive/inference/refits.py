"""Refits of one estimate: with other weights on the rows, or with some combinations held fixed.

Bootstrap samples, jackknives, profiles and tests are many problems near one estimate, on its
matrix. `Refits` solves a batch of k of them together. Each starts from the estimate's factorised
information, and each step of the whole batch is a pair of matrix products. The callers leave to the
general solvers whatever that does not settle: a refit that separates, loses rank or stalls, and all
those of a family or a size that `can_batch` rules out.

Points are in the estimate's working coordinates, of which there are p.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood import EXACT_TOL
from ogive.numerics.optimize.batch import Minima, Slack, minimize_batch
from ogive.numerics.optimize.cholesky import log_determinants_and_inverses
from ogive.solve.objectives.batch_loss import BatchLoss, can_batch

#: Firth's determinant is noisy below this tolerance, where the information is nearly singular.
_FIRTH_TOL: Final = 1e-10
#: The most that a reweighted fit's variances may sum to, where about 1 each is expected. Along a
#: separating direction the variance is about the inverse of the tolerance.
_MOST_VARIANCE: Final = 1e4
_MOST_UNDERSTATEMENT: Final = 100  # of Newton's decrement, by BFGS's estimate of it
_BATCH_ENTRIES: Final = 2**21  # the most numbers that a batch holds by rows, or in p × p matrices
_MOST_IN_BATCH: Final = 128


class Refits:
    """Solves batches of problems near an estimate, if it `is_batched`."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate = estimate
        self.is_batched = not estimate.is_map and can_batch(
            estimate.likelihood.data, estimate.is_firth
        )
        #: The relative tolerance of a refit's objective.
        self.tol = _FIRTH_TOL if estimate.is_firth else EXACT_TOL

    @cached_property
    def loss(self) -> BatchLoss:
        """The likelihood of the estimate's rows, at many points at once."""
        likelihood = self.estimate.likelihood
        return BatchLoss(likelihood.data.in_memory, likelihood.fit_intercept)

    @property
    def batch_size(self) -> int:
        """How many problems to solve together."""
        if not self.is_batched:
            return 1
        likelihood = self.estimate.likelihood
        n_linear_predictors = likelihood.data.n_classes - 1
        entries = max(likelihood.data.n_rows * n_linear_predictors**2, likelihood.size**2)
        return max(4, min(_BATCH_ENTRIES // entries, _MOST_IN_BATCH))

    def batches(self, count: int) -> Iterator[Ints]:
        """The numbers of `count` problems, in batches of about equal size."""
        if count:
            yield from np.array_split(np.arange(count), -(-count // self.batch_size))

    def slack(self, values: Floats) -> Floats:
        """How far above its minimum a refit whose objective has these `values` may stop."""
        return self.tol * np.maximum(np.abs(values), 1.0)

    def minima(
        self,
        anchors: Floats,
        directions: Floats,
        weights: Floats | None = None,
        inverse_hessians: Floats | None = None,
        slack: Slack | None = None,
    ) -> Minima:
        """Minimise the estimate's objective over ``anchor + directions @ u``, for each problem.

        The result's points and gradients are in working coordinates, and not in u.

        Parameters
        ----------
        anchors, directions
            Of shapes (k, p) and (k, p, q).
        weights
            Of shape (k, rows), in place of the rows' own. They are not for Firth's estimate.
        inverse_hessians
            Estimates in u, of shape (k, q, q), which are updated in place. By default they are the
            identity, so the directions should be uncorrelated steps of one standard error.
        slack
            In place of `self.slack`.
        """
        gradients = np.empty_like(anchors)

        def evaluate(problems: Ints, u: Floats) -> tuple[Floats, Floats]:
            chosen = problems if len(problems) < len(anchors) else slice(None)  # spares copies
            x = anchors[chosen] + np.matvec(directions[chosen], u)
            if self.estimate.is_firth:
                values, gradients[chosen] = self.loss.evaluate_with_firth_penalty(x)
            else:
                own_weights = None if weights is None else weights[chosen]
                values, gradients[chosen] = self.loss.evaluate(x, own_weights)
            return values, np.vecmat(gradients[chosen], directions[chosen])

        count, _, size = directions.shape
        if inverse_hessians is None:
            inverse_hessians = np.tile(np.eye(size), (count, 1, 1))
        slack = slack or (lambda _, values: self.slack(values))
        minima = minimize_batch(evaluate, np.zeros((count, size)), inverse_hessians, slack)
        return minima._replace(x=anchors + np.matvec(directions, minima.x), gradients=gradients)

    def reweighted(self, weights: Floats, directions: Floats | None = None) -> tuple[Floats, Mask]:
        """Maximise the plain likelihood under each of some `weights`, of shape (k, rows).

        `directions`, of shape (k, p, p), make each problem's information about the identity. By
        default they are those that do so for the estimate.

        Returns
        -------
        x : array of shape (k, p)
            The estimates.
        is_regular : array of shape (k,)
            Whether each is confirmed by its own information: no direction has lost nearly all of
            it, as under separation or aliasing, and Newton's method could gain no more.
        """
        estimate = self.estimate
        anchors = np.tile(estimate.point.x, (len(weights), 1))
        if directions is None:
            root = estimate.covariance_root
            directions = np.broadcast_to(root, (len(weights), *root.shape))
        minima = self.minima(anchors, directions, weights)
        x = np.where(minima.converged[:, None], minima.x, anchors)
        inverses = self.inverse_information(x, directions, weights)
        variances = np.trace(inverses, axis1=1, axis2=2)
        with np.errstate(invalid="ignore", over="ignore"):
            gradients = np.vecmat(minima.gradients, directions)
            decrements = np.vecdot(gradients, np.matvec(inverses, gradients)) / 2
        is_determined = (variances > 0) & (variances < _MOST_VARIANCE)
        is_minimum = decrements <= _MOST_UNDERSTATEMENT * self.slack(minima.values)
        return x, minima.converged & is_determined & is_minimum

    @np.errstate(invalid="ignore", over="ignore")
    def inverse_information(
        self, x: Floats, directions: Floats, weights: Floats | None = None
    ) -> Floats:
        """The inverse of each point's information along its directions; zeros if it is singular."""
        information = self.loss.information(x, weights)
        return log_determinants_and_inverses(directions.mT @ information @ directions)[1]
