"""How a family's parameters fill the rectangle of coefficients, which they need not cover."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ogive._util.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class ParameterGroup:
    """An intercept, a slope for each column, or both, which add to the scores by `loadings`.

    A softmax class has both, on one score. An ordinal model has slopes that all scores share, and
    for each score a threshold. Centring the columns moves the intercepts, so the slopes' loadings
    must be a combination of the intercepts'.
    """

    label: str
    loadings: Floats
    #: The name of its intercept, if it has one.
    intercept: str | None = "Intercept"
    has_slopes: bool = True


class ParameterLayout:
    """The parameters of some groups over `width` design columns, of which the first is constant."""

    def __init__(
        self, groups: Sequence[ParameterGroup], width: int, fit_intercept: bool = True
    ) -> None:
        self.groups, self.shape = groups, (len(groups[0].loadings), width)
        spans = [
            np.arange(0 if fit_intercept and g.intercept else 1, width if g.has_slopes else 1)
            for g in groups
        ]
        #: For each parameter, its group and its design column.
        self.members: Ints = np.repeat(np.arange(len(groups)), list(map(len, spans)))
        self.columns: Ints = np.concatenate(spans)
        self.size = len(self.columns)
        loadings = np.array([group.loadings for group in groups])
        self._spread = self._matrix(loadings)
        self._gather = self._matrix(loadings, self._unmixed(loadings))
        self._is_whole = self.size == width and len(groups) == 1 and loadings.tolist() == [[1]]

    def _unmixed(self, loadings: Floats) -> tuple[Floats, Floats]:
        """What reads each group's intercept, and its slopes, off the scores' coefficients."""
        has_intercept = [[group.intercept is not None] for group in self.groups]
        has_slopes = [[group.has_slopes] for group in self.groups]
        return np.linalg.pinv(loadings * has_intercept).T, np.linalg.pinv(loadings * has_slopes).T

    def _matrix(self, loadings: Floats, readers: tuple[Floats, Floats] | None = None) -> Any:
        """A row for each parameter, over the flattened coefficients."""
        constant, sloping = readers or (loadings, loadings)
        rows = np.where(self.columns[:, None] == 0, constant[self.members], sloping[self.members])
        parameters, scores = np.nonzero(np.abs(rows) > 1e-12)
        places = parameters, scores * self.shape[1] + self.columns[parameters]
        shape = self.size, np.prod(self.shape)
        return sparse.csr_array((rows[parameters, scores], places), shape)

    def coefficients(self, x: Floats) -> Floats:
        """The rectangle that some parameters make."""
        if self._is_whole:  # a sparse product would be most of a small fit's step
            return np.array(x, np.float64).reshape(self.shape)
        return np.asarray(x @ self._spread).reshape(self.shape)

    def parameters(self, coef: Floats) -> Floats:
        """The parameters of a rectangle that they can make."""
        return np.asarray(self._gather @ coef.ravel())

    def restrict(self, slopes: Any) -> Any:
        """Slopes by the flattened coefficients, along the last axis, as slopes by parameters."""
        return slopes if self._is_whole else slopes @ self._spread.T

    def restrict_matrix(self, matrix: Floats) -> Floats:
        """Second derivatives by the coefficients, as those by the parameters."""
        return matrix if self._is_whole else np.asarray(self._spread @ self.restrict(matrix))

    def expand_matrix(self, covariance: Floats) -> Floats:
        """The parameters' covariance as the coefficients': by score, column, score and column."""
        if not self._is_whole:
            covariance = self._spread.T @ covariance @ self._spread
        return covariance.reshape(self.shape * 2)

    def transformed(self, by_score: Floats) -> Floats:
        """A matrix that acts on each score's coefficients, as one that acts on the parameters."""
        return by_score if self._is_whole else self.from_other(self, by_score)

    def from_other(self, other: "Layout", by_score: Floats) -> Floats:
        """The same for a matrix that takes the `other` layout's columns to this one's."""
        whole = sparse.kron(sparse.eye_array(self.shape[0]), sparse.csr_array(by_score))
        return np.asarray((self._gather @ whole @ other._spread.T).toarray())

    def names(self, columns: Sequence[str]) -> list[tuple[str, str]]:
        """Each parameter's label and term, given the names of the design's columns."""
        groups = (self.groups[member] for member in self.members)
        pairs = zip(groups, self.columns.tolist(), strict=True)
        return [(group.label, columns[j] if j else str(group.intercept)) for group, j in pairs]
