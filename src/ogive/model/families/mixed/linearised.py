"""The linear mixed model that a fit behaves like near its estimate (Breslow and Clayton, 1993).

Its responses have the covariance V = W⁻¹ + BB', where W holds the rows' working weights and B their
loadings on standard normal effects. V is never formed: with A = I + B'WB, which is sparse,
V⁻¹ = W - WBA⁻¹B'W.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ogive._util.arrays import Floats, Ints
from ogive.model.families.mixed.bounds import Bounds
from ogive.model.families.mixed.precision import PrecisionFactor, SparsityPattern


class LinearisedModel:
    """Products with V⁻¹, for given loadings B and working weights W.

    `loadings` has the non-zero entries of each row of B, and `pattern` says where they stand. They
    and the `weights` are for sorted rows, among which the design's have the `places`. Everything
    that the methods take or return has the design's own order. X is the design, with the
    intercept's column.
    """

    def __init__(
        self,
        design: Bounds,
        places: Ints,
        pattern: SparsityPattern,
        loadings: Floats,
        weights: Floats,
    ) -> None:
        self._design = design
        self._places = places
        self._loadings = loadings
        self._factor = PrecisionFactor(pattern, loadings, weights)
        self._matrix = pattern.take(places).matrix(loadings.take(places, axis=1))
        self.weights = weights.take(places)
        self._weighted = self._times_weights(self._matrix)
        products = self._times_design(self._weighted)
        #: A⁻¹B'WX: the effects that would be predicted if each column of X were the response.
        self._predicted_effects = np.array([self._factor.solve(column) for column in products.T]).T
        gram = design.gram(self.weights)
        #: X'V⁻¹X, the coefficients' information if the variances were known.
        self.information: Floats = gram - self._predicted_effects.T @ products

    def _times_weights(self, matrix: sparse.csr_array) -> sparse.csr_array:
        values = matrix.data * np.repeat(self.weights, np.diff(matrix.indptr))
        return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)

    def _times_design(self, matrix: sparse.csr_array) -> Floats:
        """M'X, for a sparse M."""
        products = np.zeros((matrix.shape[1], self._design.width))
        for rows in self._design.row_chunks():
            chunk = matrix[rows[0] : rows[-1] + 1].tocsc()
            used = np.flatnonzero(np.diff(chunk.indptr))
            products[used] += chunk[:, used].T @ self._design.block(rows)
        return products

    def products(self, columns: sparse.csr_array) -> tuple[Floats, Floats]:
        """Z'V⁻¹Z and Z'V⁻¹X, for some columns Z."""
        weighted = self._times_weights(columns)
        with_effects = sparse.csr_array(columns.T @ self._weighted)
        with_itself = (columns.T @ weighted).toarray()
        for k in range(columns.shape[1]):
            column = np.zeros(with_effects.shape[1])
            entries = slice(*with_effects.indptr[k : k + 2])
            column[with_effects.indices[entries]] = with_effects.data[entries]
            with_itself[k] -= with_effects @ self._factor.solve(column)
        return with_itself, self._times_design(weighted) - with_effects @ self._predicted_effects

    def residual_design(self) -> Iterator[tuple[Ints, Floats]]:
        """Chunks of row numbers, each with those rows of W⁻¹V⁻¹X: what the effects leave of X."""
        for rows in self._design.row_chunks():
            explained = self._matrix[rows[0] : rows[-1] + 1] @ self._predicted_effects
            yield rows, self._design.block(rows) - explained

    def effect_variances(self) -> Floats:
        """Each row's b'A⁻¹b: the variance of its effects' sum, given the coefficients."""
        _, variances = self._factor.pattern.covariances(self._loadings, self._factor.inverse())
        return variances.take(self._places)

    def explained_by_effects(self, residuals: Floats) -> float:
        """r'BA⁻¹B'r: how far fitting the effects lowers the sum of r² / W."""
        sums = residuals @ self._matrix
        return float(sums @ self._factor.solve(sums))
