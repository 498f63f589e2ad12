"""Curvature for problems whose Hessian is too large to hold.

Curvature for dense columns that are too many, or in too many classes, for a Hessian.
"""

import numpy as np
from scipy.linalg import blas, lapack

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.sampling import draw
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.kernels.vectors import apply_by_chunks, sum_over_chunks
from ogive.numerics.matrices.design import Design
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.solve.objectives.data import Block, Data

_PROBED_COLUMNS, _PROBED_ROWS = 200, 4000
_CORRELATED = 0.5  # a pivot


class ByClass:
    """A metric that treats each class alone, and each column alone once it is centred.

    Rows count by their curvatures at `coef`, and without it by their weights. Up to `core` columns,
    those with the most curvature, are treated together if they are correlated.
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
        if weights is not None and data.subsample is data:
            sums, squares = design.moments(weights)
        else:
            sums, squares = data.reduce(moments_of)
        self.totals = np.maximum(squares[:, :1], 1e-300)
        shape, precision = (len(sums), design.width - 1), np.float64 if coef is None else coef.dtype
        self.means, self.inverses = np.empty((2, *shape), precision)
        self.variation = squares[:, 1:]

        def fill(ridge: Floats, sums: Floats, *out: Floats) -> None:
            means, inverses, variation = (matrix.T for matrix in out)
            means[:] = exact = sums.T * (intercept / self.totals)
            variation[:] = np.maximum(variation - exact * sums.T, 1e-13 * variation)
            inverses[:] = 1 / np.where((curvature := variation + ridge) > 0, curvature, 1.0)

        apply_by_chunks(
            fill, ridge[1:], sums[:, 1:].T, self.means.T, self.inverses.T, self.variation.T
        )
        #: The core's columns, and a factor for each class.
        self.core: tuple[Ints, list[Cholesky]] | None = None
        if weights is not None:
            self._find_core(design, weights, ridge[1:], core)

    def _find_core(self, design: Design, weights: Floats, ridge: Floats, size: int) -> None:
        # A column that its ridge outweighs is well enough served by the diagonal.
        urgency = np.einsum("kj,kj->j", self.variation, self.inverses) / len(self.totals)
        urgency[design.filled_columns] += 1

        def factors(count: int, draws: int, classes: int) -> tuple[Ints, list[Cholesky]]:
            columns = np.sort(np.argpartition(-urgency, count - 1)[:count])
            samples = [
                draw(weights[:, k] * design.approximate_leverage, draws) for k in range(classes)
            ]
            is_drawn = np.zeros(design.n_rows, bool)
            for chosen, _ in samples:
                is_drawn[chosen] = True
            some = design if is_drawn.mean() > 0.5 else design.take(np.flatnonzero(is_drawn))
            places = np.cumsum(is_drawn | (some is design)) - 1
            some = some.select(columns)

            def factor(k: int) -> Cholesky:
                chosen, undoing = samples[k]
                gram = some.gram(places[chosen], undoing * weights[chosen, k])
                # Recentre on the means of all rows, by which the intercept is eliminated.
                means = self.means[k, columns].astype(np.float64)
                sums = gram[0, 1:] - gram[0, 0] * means / 2
                gram = blas.dsyr2(-1.0, means, sums, a=gram[1:, 1:].T).T  # its lower triangle
                # A column that the sample all but missed keeps its own curvature.
                missed = np.maximum(self.variation[k, columns] / 2 - gram.diagonal(), 0)
                gram.flat[:: count + 1] += ridge[columns] + missed
                return Cholesky(gram)

            return columns, each(factor, range(classes))

        classes = len(self.totals)
        if size * classes > 2 * _PROBED_COLUMNS:
            _, (probe,) = factors(min(size, _PROBED_COLUMNS), _PROBED_ROWS, 1)
            if probe.least_pivot >= _CORRELATED:
                return
        self.core = factors(size, 40 * size, classes)
        self.inverses[:, self.core[0]] = 0.0

    def __call__(self, gradient: Floats) -> Floats:
        gradient = gradient.reshape(-1, 1 + self.means.shape[1])
        lead, slopes, step = gradient[:, :1], gradient[:, 1:], np.empty_like(gradient)

        def centred(columns: slice | Ints) -> Floats:
            return slopes[:, columns] - self.means[:, columns] * lead

        def place(columns: slice | Ints, steps: Floats) -> Floats:
            step[:, 1:][:, columns] = self.family.sum_to_zero(steps)
            return np.asarray(np.vecdot(self.means[:, columns], steps))

        absorbed = sum_over_chunks(
            lambda some: place(some, centred(some) * self.inverses[:, some]), *slopes.shape[::-1]
        )
        if self.core:
            columns, factors = self.core
            steps = [factor(own) for factor, own in zip(factors, centred(columns), strict=True)]
            absorbed += place(columns, np.array(steps))
        step[:, :1] = self.family.sum_to_zero(lead / self.totals - absorbed[:, None])
        return step.ravel()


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
