"""Preconditioners for problems whose Hessian is too large to compute or to hold.

Each is called with a gradient, and returns it times an approximate inverse Hessian. Both drop the
Hessian's terms between classes, and centre the columns on each class's weighted means, which
separates the intercept from the slopes. For the slopes, `DiagonalPreconditioner` keeps the diagonal
and perhaps one dense block, the *core*; `SpectralPreconditioner` keeps the leading eigenvectors.
A "class" here is a linear predictor, so a binary model has one.
"""

from typing import Final

import numpy as np
from scipy.linalg import blas, lapack

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.sampling import draw
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.kernels.vectors import apply_by_chunks, sum_over_chunks
from ogive.numerics.matrices.design import Design
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.solve.objectives.data import Block, Data

_TINY: Final = 1e-300  # keeps a divisor from being zero
_ROUNDING: Final = 1e-13  # a centred sum of squares is at least this share of the uncentred one

# A large core is made only if a trial of this size has a Cholesky pivot under `_CORRELATED_PIVOT`.
_TRIAL_COLUMNS: Final = 200
_TRIAL_ROWS: Final = 4000
_CORRELATED_PIVOT: Final = 0.5
_CORE_DRAWS_PER_COLUMN: Final = 40

_ROWS_PER_CLASS: Final = 60
_ROWS_FOR_THE_BASIS: Final = 2000
_LEAST_DIRECTIONS: Final = 64
_MOST_DIRECTIONS: Final = 256
_ROWS_PER_DIRECTION: Final = 10  # in each class
_MOST_CONDITION: Final = 1e5  # the ratio of eigenvalues that single precision can tell apart
# The least ridge on standardised columns, for a sample with ample rows and for one without. It
# bounds the steps in directions that the sample missed.
_LEAST_RIDGE_IF_TALL: Final = 1e-12
_LEAST_RIDGE_IF_WIDE: Final = 1e-4


class DiagonalPreconditioner:
    """The inverse of the Hessian's diagonal in centred columns, with an optional dense core.

    Parameters
    ----------
    data : Data
    coef : array of shape (linear predictors, 1 + columns), or None
        Where to take the working weights. For None, the rows' own weights are used.
    ridge : array of shape (1 + columns,)
    intercept : bool
        Whether an intercept is fitted. Without one, the columns are not centred.
    core : int
        Up to this many columns, those with the most curvature, keep their correlations.

    Attributes
    ----------
    totals : array of shape (linear predictors, 1)
        The summed weights, which are the intercepts' second derivatives.
    means, centred_squares, inverses : arrays of shape (linear predictors, columns)
        The weighted means, the sums of squares about them, and 1 / (centred_squares + ridge).
    """

    def __init__(
        self, data: Data, coef: Floats | None, ridge: Floats, intercept: bool, core: int = 0
    ) -> None:
        def weights_of(block: Block) -> Floats:
            if coef is None:
                return block.row_weights[:, None]
            return block.nominal.working_weights(block, coef)

        def moments_of(block: Block) -> tuple[Floats, Floats]:
            if coef is None:
                return block.design.moments(weights_of(block))
            return block.working_moments(coef)

        self.family = data.nominal
        design = data.subsample.design
        core = min(core, design.width - 1)
        weights = weights_of(data.subsample) if core > 1 else None
        if weights is not None and data.is_in_memory:
            sums, squares = design.moments(weights)
        else:
            sums, squares = data.reduce(moments_of)
        self.totals = np.maximum(squares[:, :1], _TINY)
        shape = (len(sums), design.width - 1)
        precision = np.float64 if coef is None else coef.dtype
        self.means, self.inverses = np.empty((2, *shape), precision)
        self.centred_squares = squares[:, 1:]

        def fill(ridge: Floats, sums: Floats, *outputs: Floats) -> None:
            """Set the three attributes for one chunk of columns, which come transposed."""
            means, inverses, centred_squares = (matrix.T for matrix in outputs)
            float64_means = sums.T * (intercept / self.totals)
            means[:] = float64_means
            centred_squares[:] = np.maximum(
                centred_squares - float64_means * sums.T, _ROUNDING * centred_squares
            )
            diagonal = centred_squares + ridge
            inverses[:] = 1 / np.where(diagonal > 0, diagonal, 1.0)

        apply_by_chunks(
            fill, ridge[1:], sums[:, 1:].T, self.means.T, self.inverses.T, self.centred_squares.T
        )
        #: The core's columns, and the Cholesky factor of their Hessian for each class.
        self.core: tuple[Ints, list[Cholesky]] | None = None
        if weights is not None:
            self._find_core(design, weights, ridge[1:], core)

    def _find_core(self, design: Design, weights: Floats, ridge: Floats, size: int) -> None:
        """Set `core` from sampled rows, unless a trial shows the columns to be uncorrelated."""
        # A column that its ridge outweighs is well enough served by the diagonal.
        priority = np.einsum("kj,kj->j", self.centred_squares, self.inverses) / len(self.totals)
        priority[design.mostly_nonzero_columns] += 1

        def factors(count: int, draws: int, classes: int) -> tuple[Ints, list[Cholesky]]:
            """The `count` first columns by priority, and their factor for each of some classes."""
            columns = np.sort(np.argpartition(-priority, count - 1)[:count])
            samples = [
                draw(weights[:, k] * design.approximate_leverage, draws) for k in range(classes)
            ]
            is_drawn = np.zeros(design.n_rows, bool)
            for chosen, _ in samples:
                is_drawn[chosen] = True
            # Copy the drawn rows if they are few. `index_in_drawn` has each row's index in `drawn`.
            drawn = design if is_drawn.mean() > 0.5 else design.take(np.flatnonzero(is_drawn))
            index_in_drawn = np.cumsum(is_drawn | (drawn is design)) - 1
            drawn = drawn.select(columns)

            def factor(k: int) -> Cholesky:
                chosen, inverse_chances = samples[k]
                gram = drawn.gram(index_in_drawn[chosen], inverse_chances * weights[chosen, k])
                # Recentre on the means of all rows, by which the intercept is eliminated.
                means = self.means[k, columns].astype(np.float64)
                sums = gram[0, 1:] - gram[0, 0] * means / 2
                gram = blas.dsyr2(-1.0, means, sums, a=gram[1:, 1:].T).T  # its lower triangle
                # A column that the sample all but missed keeps its own curvature.
                missed = np.maximum(self.centred_squares[k, columns] / 2 - gram.diagonal(), 0)
                gram.flat[:: count + 1] += ridge[columns] + missed
                return Cholesky(gram)

            return columns, each(factor, range(classes))

        classes = len(self.totals)
        if size * classes > 2 * _TRIAL_COLUMNS:
            _, trials = factors(min(size, _TRIAL_COLUMNS), _TRIAL_ROWS, classes=1)
            if trials[0].least_pivot >= _CORRELATED_PIVOT:
                return
        self.core = factors(size, _CORE_DRAWS_PER_COLUMN * size, classes)
        self.inverses[:, self.core[0]] = 0.0

    def __call__(self, gradient: Floats) -> Floats:
        gradient = gradient.reshape(-1, 1 + self.means.shape[1])
        intercept_gradient = gradient[:, :1]
        slope_gradient = gradient[:, 1:]
        step = np.empty_like(gradient)

        def centred(columns: slice | Ints) -> Floats:
            return slope_gradient[:, columns] - self.means[:, columns] * intercept_gradient

        def store(columns: slice | Ints, steps: Floats) -> Floats:
            """Set some slopes' steps, and return how far they move the mean linear predictors."""
            step[:, 1:][:, columns] = self.family.sum_to_zero(steps)
            return np.asarray(np.vecdot(self.means[:, columns], steps))

        def store_diagonal(columns: slice) -> Floats:
            return store(columns, centred(columns) * self.inverses[:, columns])

        n_linear_predictors, n_columns = slope_gradient.shape
        mean_shift = sum_over_chunks(store_diagonal, n_columns, n_linear_predictors)
        if self.core:
            columns, factors = self.core
            steps = [solve(row) for solve, row in zip(factors, centred(columns), strict=True)]
            mean_shift += store(columns, np.array(steps))
        step[:, :1] = self.family.sum_to_zero(
            intercept_gradient / self.totals - mean_shift[:, None]
        )
        return step.ravel()


def sample_size(classes: int) -> int:
    """How many rows a `SpectralPreconditioner` draws."""
    return max(_ROWS_FOR_THE_BASIS, _ROWS_PER_CLASS * classes)


def directions(rows: int, classes: int, columns: int) -> int:
    """How many eigenvectors a `SpectralPreconditioner` keeps.

    More would only follow the noise in each class's few rows.
    """
    supported = rows // (_ROWS_PER_DIRECTION * classes)
    count = min(max(supported, _LEAST_DIRECTIONS), _MOST_DIRECTIONS)
    return columns if columns < min(2 * count, _MOST_DIRECTIONS) else min(count, columns)


class SpectralPreconditioner:
    """The inverse of a Hessian that is low-rank plus a constant, in standardised columns.

    All classes share one basis: the leading eigenvectors of their mean Hessian. Each class has its
    own curvature along each of them, about its own mean, and one more for all other directions. The
    basis comes from subspace iteration on sampled rows (Halko, Martinsson and Tropp, 2011), which
    continues from any `earlier` basis of shape (columns, rank).
    """

    def __init__(
        self, data: Block, coef: Floats, ridge: Floats, intercept: bool, earlier: Floats | None
    ) -> None:
        self.family = data.nominal
        n_classes = len(coef)
        n_columns = data.shape[1] - 1

        # Draw rows, and hold them in chunks for the threads.
        self.totals, chosen, weights = data.draw_by_working_weight(coef, sample_size(n_classes))
        shares = weights / np.maximum(weights.sum(axis=0), _TINY)
        bounds = chunk_bounds(len(chosen), 20 * n_columns, 512 * n_columns)
        chunks = [slice(*bound) for bound in bounds]
        rows = each(lambda chunk: data.design.block(chosen[chunk])[:, 1:], chunks)
        indices = range(len(chunks))

        # Standardise the columns under the classes' mean working weights.
        self.means = intercept * total(lambda i: shares[chunks[i]].T @ rows[i], indices)
        mean_weights = shares @ self.totals / n_classes
        centre = self.totals @ self.means / self.totals.sum()

        def centre_and_sum_squares(i: int) -> Floats:
            rows[i] -= centre
            return np.asarray(np.einsum("i,ij,ij->j", mean_weights[chunks[i]], rows[i], rows[i]))

        diagonal = total(centre_and_sum_squares, indices) + ridge[1:]
        self.scales = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
        least_ridge = _LEAST_RIDGE_IF_TALL if len(chosen) > 2 * n_columns else _LEAST_RIDGE_IF_WIDE
        ridge = np.maximum(ridge[1:] * self.scales**2, least_ridge)
        rank = directions(data.n_rows, n_classes, n_columns)
        precision = np.float64 if rank == n_columns else np.float32
        rows = each(lambda X: np.multiply(X, self.scales, out=np.empty(X.shape, precision)), rows)

        # Find the shared basis, from every few of the rows.
        stride = max(1, len(chosen) // _ROWS_FOR_THE_BASIS)
        thinned = [
            X[::stride] * np.sqrt(stride * mean_weights[chunk][::stride, None], dtype=precision)
            for X, chunk in zip(rows, chunks, strict=True)
        ]
        basis = _leading_eigenvectors(thinned, ridge.astype(precision), rank, earlier)
        self.basis = basis

        # Each class's variance along each eigenvector and, in a last column, in all directions.
        def mean_squares(i: int) -> Floats:
            squares = np.column_stack([np.square(rows[i] @ basis), np.vecdot(rows[i], rows[i])])
            return np.asarray(shares[chunks[i]].T.astype(precision) @ squares, np.float64)

        means = (self.means - centre) * self.scales
        variances = total(mean_squares, indices)
        variances -= np.column_stack([np.square(means @ basis), np.vecdot(means, means)])
        curvatures = self.totals[:, None] * variances[:, :-1].clip(0) + ridge @ basis**2

        #: Each class's inverse curvature in the directions outside the basis.
        self.rest = np.zeros((n_classes, 1))
        n_others = n_columns - basis.shape[1]
        if n_others > 0:
            other_variance = (variances[:, -1] - variances[:, :-1].sum(axis=1)).clip(0)
            from_loss = self.totals * other_variance / n_others
            from_ridge = ridge @ (1 - np.vecdot(basis, basis)) / n_others
            least = curvatures.max(axis=1) / _MOST_CONDITION
            self.rest[:, 0] = 1 / np.maximum(from_loss + from_ridge, least)
        self._inverses = 1 / curvatures - self.rest
        self._basis = basis.astype(np.result_type(basis, coef))

    def __call__(self, gradient: Floats) -> Floats:
        gradient = gradient.reshape(len(self.totals), -1)
        centred = (gradient[:, 1:] - self.means * gradient[:, :1]) * self.scales
        step = np.empty_like(gradient)
        basis = self._basis
        along = (centred.astype(basis.dtype) @ basis * self._inverses).astype(basis.dtype) @ basis.T
        slopes = np.multiply(along + self.rest * centred, self.scales, out=step[:, 1:])
        step[:, 0] = gradient[:, 0] / self.totals - np.vecdot(self.means, slopes)
        return self.family.sum_to_zero(step).ravel()


def _orthonormal(vectors: Floats) -> Floats:
    """Orthonormalise columns by Cholesky QR.

    It is several times faster than Householder's, and as accurate once it is done twice.
    """
    exact = vectors.astype(np.float64)
    inverse = lapack.dtrtri(Cholesky(exact.T @ exact).upper)[0]
    return np.asarray(vectors @ inverse.astype(vectors.dtype))


def _leading_eigenvectors(
    chunks: list[Floats], ridge: Floats, rank: int, basis: Floats | None
) -> Floats:
    """The leading eigenvectors of R'R + diag(ridge), given the rows of R in chunks.

    They are exact if all are wanted. Otherwise they come from one step of subspace iteration, from
    `basis` or from random vectors.
    """
    if len(ridge) == rank:
        return np.asarray(np.linalg.eigh(total(lambda R: R.T @ R, chunks) + np.diag(ridge))[1])
    if basis is None:
        basis = np.random.default_rng(0).random((len(ridge), rank), np.float32) - 0.5
    start = basis
    image = total(lambda R: R.T @ (R @ start), chunks) + ridge[:, None] * start
    subspace = _orthonormal(_orthonormal(image))

    def projected_gram(R: Floats) -> Floats:
        projected = R @ subspace
        return projected.T @ projected

    gram = total(projected_gram, chunks) + (subspace.T * ridge) @ subspace
    return np.asarray(subspace @ np.linalg.eigh(gram)[1])
