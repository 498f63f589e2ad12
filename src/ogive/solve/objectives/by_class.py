"""Curvature for problems whose Hessian is too large to hold."""

import numpy as np
from scipy.linalg import blas

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.sampling import draw
from ogive.numerics.kernels.threads import each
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
        design = data.pilot.design
        core = min(core, design.width - 1)
        weights = weights_of(data.pilot) if core > 1 else None
        if weights is not None and data.pilot is data:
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
