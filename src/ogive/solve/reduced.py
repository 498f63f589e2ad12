"""Problems with fewer columns, and the same minimum under a ridge."""

import math
from abc import ABC, abstractmethod
from typing import Final

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.design import Design
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

_MOST_ROWS: Final = 6000  # whose products take 300 MB
_USUAL_PASSES: Final = 25  # that a wide problem takes at the least
_PIVOTED_CHOLESKY_SPEED: Final = (
    20  # with its triangular solves; in rows ** 3 for each unit of `Costs`
)


class Smaller(ABC):
    """It serves for any weights and labels on the same rows, and any multiple of the ridge."""

    design: Design

    def objective(self, whole: LogisticObjective) -> LogisticObjective:
        """The problem that stands for a whole one."""
        data = whole.data.in_memory.with_design(self.design)
        return LogisticObjective(data, Penalty(self._ridge(whole.ridge)), whole.fit_intercept)

    @abstractmethod
    def _ridge(self, whole: Floats) -> float | Floats: ...

    @abstractmethod
    def narrowed(self, coef: Floats) -> Floats:
        """The nearest that it has to the whole problem's coefficients."""

    @abstractmethod
    def widened(self, coef: Floats) -> Floats:
        """Its coefficients, for any number of scores, as the whole problem's."""


class UsedColumns(Smaller):
    """An empty column's coefficient is zero."""

    def __init__(self, objective: LogisticObjective, used: Ints) -> None:
        self.design = objective.design.select(used)
        self._places, self._width = np.append(0, 1 + used), objective.shape[1]

    def _ridge(self, whole: Floats) -> Floats:
        return whole.take(self._places[1:])

    def narrowed(self, coef: Floats) -> Floats:
        return coef.take(self._places, axis=1)

    def widened(self, coef: Floats) -> Floats:
        wide = np.zeros((len(coef), self._width))
        wide[:, self._places] = coef
        return wide


class RowSpan(Smaller):
    """The slopes lie in the span of the rows (Hastie and Tibshirani, 2004), whatever their weights.

    A triangular factor of the rows' inner products therefore serves as their columns.
    """

    def __init__(self, objective: LogisticObjective) -> None:
        self._whole, self._variances = objective.design, 1 / objective.ridge[1:]
        with np.errstate(over="ignore", invalid="ignore"):
            products = self._whole.row_products(self._variances)
        if not np.isfinite(products).all():
            objective.data.refuse_not_finite()
        upper, order, rank, _ = lapack.dpstrf(products.T, overwrite_a=True)
        self._leading, upper = order[: max(rank, 1)] - 1, np.triu(upper[: max(rank, 1)])
        self._triangle = upper[:, : len(upper)] if rank else np.ones((1, 1))
        self.design = Dense(upper.T[np.argsort(order)])

    def _ridge(self, whole: Floats) -> float:
        return float(whole[1] * self._variances[0])

    def narrowed(self, coef: Floats) -> Floats:
        scores = np.zeros((len(self._leading), len(coef)))
        if coef[:, 1:].any():
            scores = (
                self._whole.linear_predictors(coef).reshape(-1, len(coef))[self._leading]
                - coef[:, 0]
            )
        return np.column_stack([coef[:, 0], linalg.solve_triangular(self._triangle, scores, "T").T])

    def widened(self, coef: Floats) -> Floats:
        shares = np.zeros((self._whole.n_rows, len(coef)))
        shares[self._leading] = linalg.solve_triangular(self._triangle, coef[:, 1:].T)
        return np.column_stack([coef[:, 0], self._whole.sums(shares)[:, 1:] * self._variances])


def row_span_cost(objective: LogisticObjective) -> float:
    """What a fit by `RowSpan` costs, in passes; infinite where it would save little."""
    rows, columns = objective.data.n_rows, objective.shape[1] - 1
    is_wide = 1.5 * rows < objective.design.row_cost and 1.5 * rows < columns and columns > 100
    if not (is_wide and rows <= _MOST_ROWS and objective.ridge[1:].all()):
        return math.inf
    factorisation = rows**3 / _PIVOTED_CHOLESKY_SPEED
    return (objective.costs.row_products() + factorisation) / objective.costs.iteration


def smaller_problem(objective: LogisticObjective, fits: int = 1) -> Smaller | None:
    """One that so many fits are sure to repay, for rows in memory under a ridge."""
    if objective.data is not objective.data.subsample or objective.penalty.has_lasso:
        return None
    columns = objective.shape[1] - 1
    if columns > 1000 and 0 < len(used := objective.design.used_columns()) < 0.7 * columns:
        return UsedColumns(objective, used)
    return RowSpan(objective) if row_span_cost(objective) <= fits * _USUAL_PASSES else None
