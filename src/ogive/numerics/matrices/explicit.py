"""The design matrix of a small table, stored in full so that plain NumPy does the work.

Compiling the Numba kernels would take far longer than such a fit. See `Design` for what each
operation computes.
"""

from functools import cached_property
from typing import Final, Self

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.design import EMPTY, Design
from ogive.numerics.matrices.logit_formulas import cross_entropy

_MOST_ENTRIES: Final = 200_000
_MOST_COLUMNS: Final = 200


def is_small(n_rows: int, width: int) -> bool:
    """Whether a design of this shape should be an `ExplicitMatrix`."""
    return n_rows * width <= _MOST_ENTRIES and width <= _MOST_COLUMNS


def of_matrix(values: Floats) -> Dense:
    """The design of a matrix that ogive made itself: explicit if it is small."""
    return ExplicitMatrix(values) if is_small(*values.shape) else Dense(values)


class ExplicitMatrix(Dense):
    """A design that stores all of [1, X - centre], with categories as indicator columns.

    `numeric` says which columns of X are not indicators. Only those are centred. Like the kernels,
    the products do not warn of NaN or overflow: callers test the results.
    """

    def __init__(self, values: Floats, centre: Floats | None = None, numeric: Mask | None = None):
        super().__init__(values, centre)
        self._numeric = np.ones(self.width - 1, bool) if numeric is None else numeric

    def __reduce__(self) -> tuple[type, tuple[Floats, Floats, Mask]]:
        return ExplicitMatrix, (self.values, self.centre, self._numeric)

    # `Dense` would call kernels for these, and the defaults do not.
    gram = Design.gram
    group_sums = Design.group_sums
    newton = Design.newton
    in_single_precision = Design.in_single_precision
    approximate_leverage = Design.approximate_leverage

    @cached_property
    def _stored(self) -> Floats:
        """[1, X - centre]"""
        with np.errstate(invalid="ignore", over="ignore"):
            return np.column_stack([np.ones(self.n_rows), self.values - self.centre])

    @property
    def is_numeric(self) -> Mask:
        return self._numeric

    def centred(self) -> Self:
        return self.with_centre(self._middle_values() * self._numeric)

    def with_centre(self, centre: Floats) -> Self:
        return type(self)(self.values, centre, self._numeric)

    def take(self, chosen: Ints) -> Self:
        return type(self)(self.values[chosen], self.centre, self._numeric)

    def select(self, columns: Ints) -> Self:
        return type(self)(self.values[:, columns], self.centre[columns], self._numeric[columns])

    def block(self, chosen: Ints) -> Floats:
        return self._stored[chosen]

    @np.errstate(invalid="ignore", over="ignore")
    def linear_predictors(self, coef: Floats, offset: Floats = EMPTY) -> Floats:
        if len(coef) > 1:
            return self._stored @ coef.T
        return np.asarray(self._stored @ coef[0] + (offset if len(offset) else 0.0))

    @np.errstate(invalid="ignore", over="ignore")
    def sums(self, factors: Floats) -> Floats:
        return factors.reshape(self.n_rows, -1).T @ self._stored

    @np.errstate(invalid="ignore", over="ignore")
    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        return self.sums(weights), weights.T @ self._stored**2

    @np.errstate(invalid="ignore", over="ignore")
    def loss_and_gradient(self, coef: Floats, targets: Targets) -> tuple[float, Floats]:
        eta = self.linear_predictors(coef, targets.offset).reshape(self.n_rows, -1)
        weights = targets.weights[:, None] if len(targets.weights) else 1.0
        loss, loss_derivatives = cross_entropy(np, eta, targets.labels[:, None], weights)
        return float(loss), self.sums(loss_derivatives)
