"""Reduced problems: fewer columns, but the same minimum under a ridge.

A fit to a wide matrix can be made on the reduced problem, and its coefficients mapped back.
`UsedColumns` drops the columns that are all zero. `RowSpan` has at most as many columns as rows.
"""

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

_MOST_ROWS: Final = 6000  # whose inner products take 300 MB
# `RowSpan` needs more than so many columns, and a row's stored entries to outnumber the rows by so
# large a factor.
_LEAST_SPAN_COLUMNS: Final = 100
_LEAST_COLUMNS_PER_ROW: Final = 1.5
# `UsedColumns` pays for more than so many columns, of which less than this share are used.
_LEAST_COLUMNS_TO_DROP: Final = 1000
_MOST_USED_SHARE: Final = 0.7
_USUAL_ITERATIONS: Final = 25  # the iterations that a wide problem takes at the least
# With its triangular solves, the factorisation costs rows ** 3 over this, in the units of `Costs`.
_PIVOTED_CHOLESKY_SPEED: Final = 20


class ReducedProblem(ABC):
    """A design with fewer columns, and the maps between its coefficients and the full one's.

    It serves for any weights and labels on the same rows, and any multiple of the ridge. The fits
    of a path, and the folds of cross-validation, can therefore share one.
    """

    design: Design

    def objective(self, full: LogisticObjective) -> LogisticObjective:
        """The objective on the reduced design that has the same minimum as `full`."""
        data = full.data.in_memory.with_design(self.design)
        return LogisticObjective(data, Penalty(self._ridge(full.ridge)), full.fit_intercept)

    @abstractmethod
    def _ridge(self, full: Floats) -> float | Floats:
        """The ridge on the reduced slopes, given that on each column of the full design."""

    @abstractmethod
    def from_full(self, coef: Floats) -> Floats:
        """The reduced coefficients that are nearest to the full problem's `coef`."""

    @abstractmethod
    def to_full(self, coef: Floats) -> Floats:
        """The full problem's coefficients that the reduced `coef` stand for."""


class UsedColumns(ReducedProblem):
    """Keeps only the `used` columns of X. Under a ridge, an all-zero column's slope is zero."""

    def __init__(self, objective: LogisticObjective, used: Ints) -> None:
        self.design = objective.design.select(used)
        self._kept = np.append(0, 1 + used)
        self._width = objective.shape[1]

    def _ridge(self, full: Floats) -> Floats:
        return full.take(self._kept[1:])

    def from_full(self, coef: Floats) -> Floats:
        return coef.take(self._kept, axis=1)

    def to_full(self, coef: Floats) -> Floats:
        full_coef = np.zeros((len(coef), self._width))
        full_coef[:, self._kept] = coef
        return full_coef


class RowSpan(ReducedProblem):
    """Uses that a ridge's slopes lie in the span of the rows (Hastie and Tibshirani, 2004).

    That holds whatever the rows' weights. With V = diag(1 / ridge), any Z such that ZZ' = XVX'
    gives the same fit under a unit ridge. Z is taken from a pivoted Cholesky factorisation.
    """

    def __init__(self, objective: LogisticObjective) -> None:
        self._full_design = objective.design
        self._variances = 1 / objective.ridge[1:]
        with np.errstate(over="ignore", invalid="ignore"):
            products = self._full_design.row_products(self._variances)
        if not np.isfinite(products).all():
            objective.data.refuse_not_finite()
        upper, order, rank, _ = lapack.dpstrf(products.T, overwrite_a=True)
        upper = np.triu(upper[: max(rank, 1)])
        # Independent rows that span the others, and their rows of Z, transposed.
        self._leading = order[: max(rank, 1)] - 1
        self._triangle = upper[:, : len(upper)] if rank else np.ones((1, 1))
        self.design = Dense(upper.T[np.argsort(order)])

    def _ridge(self, full: Floats) -> float:
        return float(full[1] * self._variances[0])

    def from_full(self, coef: Floats) -> Floats:
        # Match the leading rows' linear predictors, less the intercepts.
        eta = np.zeros((len(self._leading), len(coef)))
        if coef[:, 1:].any():
            of_all_rows = self._full_design.linear_predictors(coef).reshape(-1, len(coef))
            eta = of_all_rows[self._leading] - coef[:, 0]
        slopes = linalg.solve_triangular(self._triangle, eta, "T").T
        return np.column_stack([coef[:, 0], slopes])

    def to_full(self, coef: Floats) -> Floats:
        # The slopes are V X' times a multiplier for each leading row.
        multipliers = np.zeros((self._full_design.n_rows, len(coef)))
        multipliers[self._leading] = linalg.solve_triangular(self._triangle, coef[:, 1:].T)
        slopes = self._full_design.sums(multipliers)[:, 1:] * self._variances
        return np.column_stack([coef[:, 0], slopes])


def row_span_cost(objective: LogisticObjective) -> float:
    """What building a `RowSpan` costs, in a solver's iterations; infinite if it saves little."""
    rows = objective.data.n_rows
    columns = objective.shape[1] - 1
    entries_per_row = min(objective.design.row_cost, columns)
    is_wide = _LEAST_COLUMNS_PER_ROW * rows < entries_per_row and columns > _LEAST_SPAN_COLUMNS
    if not (is_wide and rows <= _MOST_ROWS and objective.ridge[1:].all()):
        return math.inf
    factorisation = rows**3 / _PIVOTED_CHOLESKY_SPEED
    return (objective.costs.row_products() + factorisation) / objective.costs.iteration


def reduced_problem(objective: LogisticObjective, fits: int = 1) -> ReducedProblem | None:
    """A reduced problem whose cost so many `fits` are sure to repay, or None.

    There is none for a lasso, or for rows that are not in memory.
    """
    if not objective.data.is_in_memory or objective.penalty.has_lasso:
        return None
    columns = objective.shape[1] - 1
    if columns > _LEAST_COLUMNS_TO_DROP:
        used = objective.design.used_columns()
        if 0 < len(used) < _MOST_USED_SHARE * columns:
            return UsedColumns(objective, used)
    return RowSpan(objective) if row_span_cost(objective) <= fits * _USUAL_ITERATIONS else None
