"""The cross-entropy under an L1 or elastic-net penalty."""

from typing import Final, Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.matrices.sparse import Sparse
from ogive.numerics.optimize.objective import Point
from ogive.numerics.optimize.quadratic import (
    ApproximateHessian,
    DenseHessian,
    DiagonalHessian,
    SparseHessian,
)
from ogive.solve.objectives.by_class import ByClass
from ogive.solve.objectives.costs import DIAGONAL_ITERATIONS, cholesky_cost
from ogive.solve.objectives.data import Data, Sample
from ogive.solve.objectives.elastic_net import ElasticNetObjective
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

_ITERATION_OVERHEAD: Final = 2e6  # in entries read: a proximal Newton step's Python and sweeps
_CHEAP: Final = 4  # iterations
_SPARSE_PASSES: Final = 13  # that are as dear as a factorisation which could replace them


class LassoObjective(LogisticObjective, ElasticNetObjective):
    """The elastic net for a family whose linear predictors each have their own slopes."""

    def __init__(
        self, data: Data, penalty: Penalty, fit_intercept: bool = True, sample: Sample | None = None
    ) -> None:
        super().__init__(data, penalty, fit_intercept)
        self.n_slope_sets = self.shape[0]
        self.floor = 1e-300
        self.sample = sample
        self.penalise(penalty)

    def on_columns(self, columns: Ints) -> Self:
        data = self.data.select(columns)
        return type(self)(data, self.penalty.select(columns), self.fit_intercept)

    def evaluate(self, x: Floats) -> Point:
        coef = self._balanced(x.reshape(self.shape))
        loss, gradient = self.data.loss_and_gradient(coef)
        gradient[:, 0] *= self.fit_intercept
        return self.with_penalty(Point(coef.ravel(), loss, gradient.ravel()))

    def _balanced(self, coef: Floats) -> Floats:
        """Shift each column's coefficients, which changes no probability, to the least penalty.

        The best shift is the median of the coefficients and of the points at which the ridge's
        pull could balance the lasso's.
        """
        if not self.family.is_redundant:
            return coef
        classes = len(coef)
        used = np.flatnonzero(coef.any(axis=0) & (self.ridge + self.lasso > 0))
        values, ridge = coef[:, used], self.ridge[used]
        reach = self.lasso[used] / np.maximum(ridge, 1e-200 * self.lasso[used])
        surplus = (classes - 2 * np.arange(classes + 1)[:, None]) / classes
        balances = (ridge > 0) * values.mean(axis=0) + surplus * reach
        balanced = coef.copy()
        balanced[:, used] -= np.sort(np.vstack([values, balances]), axis=0)[classes]
        return balanced

    @property
    def approximation_cost(self) -> float:  # type: ignore[override]
        if self._small_sparse:
            return 1.0
        return self._hessian_cost if self.costs.hessian_pays else DIAGONAL_ITERATIONS

    @property
    def _small_sparse(self) -> Sparse | None:
        """A sparse design whose Hessian is quicker to multiply by than to factorise."""
        size, is_whole = min(self.size, 2000), self.data is self.data.pilot
        pays = _SPARSE_PASSES * self.costs.one_pass < cholesky_cost(size)
        is_apt = pays and is_whole and self.shape[0] == 1
        return self.design if is_apt and isinstance(self.design, Sparse) else None

    @property
    def _hessian_cost(self) -> float:
        costs, solving = self.costs, cholesky_cost(self.size)
        iteration = costs.one_pass + _ITERATION_OVERHEAD + solving
        return (costs.hessian(self.preconditioners.draws) + costs.one_pass) / iteration

    def approximate_hessian(self, x: Floats) -> ApproximateHessian:
        coef = x.reshape(self.shape)
        if design := self._small_sparse:
            curvatures = self.family.working_weights(self.data.pilot, coef)[:, 0]
            return SparseHessian(design.root(curvatures, self.fit_intercept))
        is_dear = self.costs.hessian(self.preconditioners.draws) > _CHEAP * self.costs.iteration
        if not self.costs.hessian_pays or (is_dear and not self.has_tried_diagonal):
            self.has_tried_diagonal = self.costs.hessian_pays
            apart = ByClass(self.data, coef, np.zeros_like(self.ridge), self.fit_intercept)
            means = np.column_stack([np.zeros(len(coef)), apart.means])
            return DiagonalHessian(np.hstack([apart.totals, apart.variation]), means)
        sampled = self.costs.hessian(self.preconditioners.draws)
        exact = self.costs.hessian() < 2 * sampled + _ITERATION_OVERHEAD
        hessian = self.data.hessian(coef, None if exact else self.preconditioners.next_draws())
        if not self.fit_intercept:
            hessian[:: self.shape[1]] = hessian[:, :: self.shape[1]] = 0.0
        return DenseHessian(hessian)
