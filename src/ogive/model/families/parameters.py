"""The linear map between a family's free parameters and its matrix of coefficients.

The coefficients are a matrix with a row for each of K linear predictors and a column for each
design column. Often they are not all free: a multinomial logit's reference class has zeros, and an
ordinal model repeats its slopes in every row. Estimation and inference work with the vector θ of
free parameters, where ``coef.ravel() = θ @ A`` for a sparse matrix A.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.lazy import scipy


@dataclass(frozen=True, eq=False)
class ParameterGroup:
    """An intercept, a slope for each design column, or both, that enter the predictors alike.

    Each parameter adds to linear predictor k with the multiplier ``loadings[k]``. A softmax class
    has an intercept and slopes, on one predictor. An ordinal model has one group of slopes on all
    predictors, and a group with just a threshold for each. Centring the columns moves the
    intercepts, so the slopes' loadings must be a linear combination of the intercepts'.
    """

    #: What tables call the group, such as its class. It may be empty.
    label: str
    loadings: Floats
    #: The name of its intercept, if it has one.
    intercept: str | None = "Intercept"
    has_slopes: bool = True


class ParameterLayout:
    """The parameters θ of some groups, in order, for a design of `width` columns.

    The design's first column is the constant. `shape` is that of the coefficients, and `size` is
    the number of parameters.
    """

    def __init__(
        self, groups: Sequence[ParameterGroup], width: int, fit_intercept: bool = True
    ) -> None:
        self.groups = groups
        self.shape = (len(groups[0].loadings), width)
        columns_by_group = []
        for group in groups:
            first = 0 if fit_intercept and group.intercept else 1
            columns_by_group.append(np.arange(first, width if group.has_slopes else 1))
        #: For each parameter, the number of its group; and then its design column.
        self.members: Ints = np.repeat(np.arange(len(groups)), list(map(len, columns_by_group)))
        self.columns: Ints = np.concatenate(columns_by_group)
        self.size = len(self.columns)
        is_one_predictor = len(groups) == 1 and groups[0].loadings.tolist() == [1]
        self._is_identity = is_one_predictor and self.size == width

    @cached_property
    def _to_coef(self) -> Any:
        """A, of shape (parameters, ``coef.size``)."""
        loadings = np.array([group.loadings for group in self.groups])
        return self._sparse_map(loadings, loadings)

    @cached_property
    def _from_coef(self) -> Any:
        """The matrix in the shape of A that recovers each group's parameters from `coef`."""
        loadings = np.array([group.loadings for group in self.groups])
        has_intercept = [[group.intercept is not None] for group in self.groups]
        has_slopes = [[group.has_slopes] for group in self.groups]
        return self._sparse_map(
            np.linalg.pinv(loadings * has_intercept).T, np.linalg.pinv(loadings * has_slopes).T
        )

    def _sparse_map(self, for_intercepts: Floats, for_slopes: Floats) -> Any:
        """A sparse matrix of shape (parameters, ``coef.size``), from multipliers (groups, K)."""
        is_intercept = self.columns[:, None] == 0
        multipliers = np.where(is_intercept, for_intercepts[self.members], for_slopes[self.members])
        parameters, predictors = np.nonzero(np.abs(multipliers) > 1e-12)
        indices = parameters, predictors * self.shape[1] + self.columns[parameters]
        shape = self.size, np.prod(self.shape)
        return scipy.sparse.csr_array((multipliers[parameters, predictors], indices), shape)

    def coefficients(self, x: Floats) -> Floats:
        """The matrix of coefficients that the parameters `x` give."""
        if self._is_identity:  # a sparse product would be most of a small fit's step
            return np.array(x, np.float64).reshape(self.shape)
        return np.asarray(x @ self._to_coef).reshape(self.shape)

    def parameters(self, coef: Floats) -> Floats:
        """The inverse of `coefficients`, for a matrix that meets the family's constraints."""
        if self._is_identity:
            return np.array(coef, np.float64).ravel()
        return np.asarray(self._from_coef @ coef.ravel())

    def restrict(self, gradient: Any) -> Any:
        """A gradient by ``coef.ravel()``, along the last axis, as one by the parameters: gA'."""
        return gradient if self._is_identity else gradient @ self._to_coef.T

    def restrict_matrix(self, matrix: Floats) -> Floats:
        """A Hessian H by ``coef.ravel()``, as one by the parameters: AHA'."""
        return matrix if self._is_identity else np.asarray(self._to_coef @ self.restrict(matrix))

    def expand_matrix(self, covariance: Floats) -> Floats:
        """The parameters' covariance V as the coefficients', A'VA, of shape `shape + shape`."""
        if not self._is_identity:
            covariance = self._to_coef.T @ covariance @ self._to_coef
        return covariance.reshape(self.shape * 2)

    def transformed(self, transform: Floats) -> Floats:
        """The matrix that acts on θ as `transform` acts on each linear predictor's coefficients."""
        return transform if self._is_identity else self.from_other(self, transform)

    def from_other(self, other: "ParameterLayout", transform: Floats) -> Floats:
        """The matrix that takes the `other` layout's parameters to this one's.

        `transform` does so for one linear predictor's coefficients, and has the shape (this
        layout's design columns, the other's).
        """
        identity = scipy.sparse.eye_array(self.shape[0])
        on_all_predictors = scipy.sparse.kron(identity, scipy.sparse.csr_array(transform))
        return np.asarray((self._from_coef @ on_all_predictors @ other._to_coef.T).toarray())

    def names(self, columns: Sequence[str]) -> list[tuple[str, str]]:
        """Each parameter's label and term, given the names of the design's columns."""
        groups = (self.groups[member] for member in self.members)
        pairs = zip(groups, self.columns.tolist(), strict=True)
        return [(group.label, columns[j] if j else str(group.intercept)) for group, j in pairs]
