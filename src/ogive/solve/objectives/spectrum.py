"""Curvature for dense columns that are too many, or in too many classes, for a Hessian."""

import numpy as np
from scipy.linalg import lapack

from ogive._util.arrays import Floats
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.solve.objectives.data import Block

_ROWS_FOR_A_CLASS, _ROWS_FOR_THE_BASIS = 60, 2000
_MOST_SPREAD = 1e5  # of curvatures, that single precision can tell apart


def sample_size(classes: int) -> int:
    """How many rows a `Spectrum` reads."""
    return max(_ROWS_FOR_THE_BASIS, _ROWS_FOR_A_CLASS * classes)


def directions(rows: int, classes: int, columns: int) -> int:
    """How many eigenvectors it has. More would only follow the noise in each class's few rows."""
    count = min(max(rows // (10 * classes), 64), 256)
    return columns if columns < min(2 * count, 256) else min(count, columns)


class Spectrum:
    """A metric in one basis for all classes: the leading eigenvectors of their mean curvature.

    Each class has its own curvature along each of them, about its own mean, and one for all other
    directions. The basis comes from subspace iteration on a sample (Halko, Martinsson and Tropp,
    2011), which goes on from any `earlier` one.
    """

    def __init__(
        self, data: Block, coef: Floats, ridge: Floats, intercept: bool, earlier: Floats | None
    ) -> None:
        self.family, design, columns = data.nominal, data.design, data.shape[1] - 1
        self.totals, chosen, weights = data.draw_by_working_weight(coef, sample_size(len(coef)))
        shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
        parts = [slice(*span) for span in chunk_bounds(len(chosen), 20 * columns, 512 * columns)]
        rows = each(lambda part: design.block(chosen[part])[:, 1:], parts)
        own = list(zip(parts, rows, strict=True))
        self.means = intercept * total(lambda it: shares[it[0]].T @ it[1], own)
        common, centre = (
            shares @ self.totals / len(coef),
            self.totals @ self.means / self.totals.sum(),
        )

        def squares(part: slice, some: Floats) -> Floats:
            some -= centre
            return np.asarray(np.einsum("i,ij,ij->j", common[part], some, some))

        variation = total(lambda it: squares(*it), own) + ridge[1:]
        self.scales = np.where(variation > 0, variation, 1.0) ** -0.5
        # A floor under the ridge keeps the directions that the sample missed within reach.
        ridge = np.maximum(ridge[1:] * self.scales**2, 1e-12 if len(chosen) > 2 * columns else 1e-4)
        rank = directions(data.n_rows, len(coef), columns)
        precision = np.float64 if rank == columns else np.float32
        rows = each(
            lambda some: np.multiply(some, self.scales, out=np.empty(some.shape, precision)), rows
        )
        stride = max(1, len(chosen) // _ROWS_FOR_THE_BASIS)
        roots = [np.sqrt(stride * common[part][::stride, None], dtype=precision) for part in parts]
        thinned = [some[::stride] * root for some, root in zip(rows, roots, strict=True)]
        self.basis = basis = _leading(thinned, ridge.astype(precision), rank, earlier)

        def moments(part: slice, some: Floats) -> Floats:
            along = np.column_stack([np.square(some @ basis), np.vecdot(some, some)])
            return np.asarray(shares[part].T.astype(precision) @ along, np.float64)

        means = (self.means - centre) * self.scales
        spreads = total(lambda it: moments(*it), list(zip(parts, rows, strict=True)))
        spreads -= np.column_stack([np.square(means @ basis), np.vecdot(means, means)])
        curvatures = self.totals[:, None] * spreads.clip(0) + np.append(
            ridge @ basis**2, ridge.sum()
        )
        curvatures, self.rest = curvatures[:, :-1], np.zeros((len(coef), 1))
        if (others := columns - basis.shape[1]) > 0:
            left = self.totals * (spreads[:, -1] - spreads[:, :-1].sum(axis=1)).clip(0) / others
            least = curvatures.max(axis=1) / _MOST_SPREAD
            self.rest[:, 0] = 1 / np.maximum(
                left + ridge @ (1 - np.vecdot(basis, basis)) / others, least
            )
        self._inverses, self._basis = (
            1 / curvatures - self.rest,
            basis.astype(np.result_type(basis, coef)),
        )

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
    """Cholesky QR: several times faster than Householder's, and as good once it is done twice."""
    exact = vectors.astype(np.float64)
    inverse = lapack.dtrtri(Cholesky(exact.T @ exact).upper)[0]
    return np.asarray(vectors @ inverse.astype(vectors.dtype))


def _leading(parts: list[Floats], ridge: Floats, rank: int, basis: Floats | None) -> Floats:
    """The leading eigenvectors of R'R + diag(ridge), given the rows of R in parts."""
    if len(ridge) == rank:
        return np.asarray(np.linalg.eigh(total(lambda r: r.T @ r, parts) + np.diag(ridge))[1])
    if basis is None:
        basis = np.random.default_rng(0).random((len(ridge), rank), np.float32) - 0.5
    start = basis
    image = total(lambda r: r.T @ (r @ start), parts) + ridge[:, None] * start
    span = _orthonormal(_orthonormal(image))
    gram = total(lambda r: (along := r @ span).T @ along, parts) + (span.T * ridge) @ span
    return np.asarray(span @ np.linalg.eigh(gram)[1])
