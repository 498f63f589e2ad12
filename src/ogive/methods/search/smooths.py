"""The term search's model: a sum of smooths, each with a Gaussian prior.

A *grid* is the knots or levels (the *nodes*) of one column or two; see axes.py. A *smooth* is a
basis on a grid, with coefficients and a prior variance. Lines, levels and the intercept count as
smooths too. `SmoothDesign` presents them as a design matrix that is never formed, and
`SmoothObjective` turns their priors into a ridge. The ordinary solvers can then fit them, and
certify that they reached the minimum.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import ALL, Chosen, Grid
from ogive.methods.search.rows import Rows, node_count
from ogive.numerics.kernels.grids import accumulate as share_out
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.matrices.design import EMPTY, Design
from ogive.numerics.optimize.objective import Point, Preconditioner
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

# float32 is safe while the summed working weights are under so many times each prior's precision.
_MOST_PRECISION_RATIO: Final = 1e5
_TILE_ENTRIES: Final = 64_000  # of the design, which stay in the cache while every grid reads them
_LEAST_TILE_ROWS: Final = 128
_TILES_PER_CHUNK: Final = 8  # whose design rows are formed at a time
# Each thread holds a whole matrix of sums, so only many rows are shared out, and among few.
_LEAST_ROWS_TO_SHARE: Final = 10_000
_SHARES: Final = 4
_GRID_COST: Final = 16  # of interpolating one row on one grid, in entries read


@dataclass(eq=False)
class Smooth:
    """One additive part of the model, whose values at the grid's nodes are `basis @ coef.T`.

    `basis` has shape (nodes, k), and `coef` (linear predictors, k). Each coefficient's prior is
    N(0, `variance`). `shape` is the basis's name.

    A smooth without a basis is *wide*: it has a coefficient for each of very many levels, and is
    left out of X'WX. The other smooths are the model's *core*.
    """

    grid: Grid
    shape: str
    basis: Floats | None
    variance: float
    coef: Floats
    #: Whether it is a curve or interaction that the search added to the lines and levels.
    added: bool = False
    #: The factor by which dependence within clusters overstates what the rows say about it. It
    #: multiplies the prior's precision, which acts like dividing the loss for this smooth alone.
    design_effect: float = 1.0

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that it reads."""
        return tuple(axis.column for axis in self.grid)

    def values(self, coef: Floats) -> Floats:
        """The values under `coef`, of shape (nodes, linear predictors)."""
        return coef.T.copy() if self.basis is None else self.basis @ coef.T

    def gather(self, node_sums: Floats) -> Floats:
        """Convert sums by node, of shape (..., nodes, m), to sums by coefficient, (..., m, k)."""
        return node_sums.mT if self.basis is None else node_sums.mT @ self.basis


def slices(smooths: Sequence[Smooth]) -> list[slice]:
    """The columns that each smooth has in `coefficients(smooths)`."""
    ends = accumulate((smooth.coef.shape[1] for smooth in smooths), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


def coefficients(smooths: Sequence[Smooth]) -> Floats:
    """The smooths' coefficients side by side, with a row for each linear predictor."""
    return np.hstack([smooth.coef for smooth in smooths])


def precisions(smooths: Sequence[Smooth]) -> Floats:
    """Each coefficient's prior precision times its design effect: the ridge of the fit."""
    widths = [smooth.coef.shape[1] for smooth in smooths]
    return np.repeat([smooth.design_effect / smooth.variance for smooth in smooths], widths)


def assign(smooths: Sequence[Smooth], coef: Floats) -> None:
    """Give each smooth its part of `coef`."""
    for smooth, coef_slice in zip(smooths, slices(smooths), strict=True):
        smooth.coef = coef[:, coef_slice]


def node_values(smooths: Sequence[Smooth], coef: Floats) -> dict[Grid, Floats]:
    """For each grid, its smooths' summed values under `coef`: (nodes, linear predictors)."""
    tables: dict[Grid, Floats] = {}
    for smooth, coef_slice in zip(smooths, slices(smooths), strict=True):
        tables[smooth.grid] = tables.get(smooth.grid, 0.0) + smooth.values(coef[:, coef_slice])
    return tables


def grams(
    rows: Rows,
    smooths: Sequence[Smooth],
    working_weights: Floats,
    grids: Sequence[Grid] = (),
    known: int = 0,
) -> Floats:
    """X'WX for the design X of some core smooths, and below it N'WX for the nodes of `grids`.

    There is one matrix for each linear predictor's `working_weights`, so the shape is (linear
    predictors, coefficients - known + nodes, coefficients). The first `known` rows are left out.
    The result is in float32 where the priors are strong enough to hide its rounding.
    """
    coef_slices = slices(smooths)
    width = coef_slices[-1].stop
    # The rows of the result at which each grid's nodes begin, and last their number.
    starts = list(accumulate(map(node_count, grids), initial=width - known))
    tile_rows = max(_LEAST_TILE_ROWS, _TILE_ENTRIES // width)
    chunk_rows = _TILES_PER_CHUNK * tile_rows
    variances = (smooth.variance for smooth in smooths if smooth.shape != "intercept")
    precision_ratio = working_weights.sum(axis=0).max() * max(variances, default=0)
    dtype: type = np.float32 if precision_ratio < _MOST_PRECISION_RATIO else np.float64
    bases: list[Floats] = [np.asarray(smooth.basis, dtype) for smooth in smooths]

    def of_rows(chosen: Ints, k: int) -> Floats:
        sums = np.zeros((starts[-1], width), dtype)
        for low in range(0, len(chosen), chunk_rows):
            chunk = chosen[low : low + chunk_rows]
            design: Floats = np.zeros((len(chunk), width), dtype)
            root_weights = np.sqrt(working_weights[chunk, k, None], dtype=dtype)
            for smooth, basis, coef_slice in zip(smooths, bases, coef_slices, strict=True):
                rows.interpolate(smooth.grid, basis, design, chunk, coef_slice.start)
            design *= root_weights
            sums[: starts[0]] += design[:, known:].T @ design
            design *= root_weights  # which makes it WX
            located = [rows.on(grid, chunk) for grid in grids]
            for first in range(0, len(chunk), tile_rows):
                tile = slice(first, first + tile_rows)
                for (u, v, size), (start, end) in zip(located, pairwise(starts), strict=True):
                    share_out(u[tile], v[tile], size, design[tile], sums[start:end])
        return sums

    def of_predictor(k: int) -> Floats:
        chosen = np.flatnonzero(working_weights[:, k])
        shares = np.array_split(chosen, 1 if len(chosen) < _LEAST_ROWS_TO_SHARE else _SHARES)
        summed: Floats = total(lambda share: of_rows(share, k), shares)
        return summed

    return np.stack(each(of_predictor, range(rows.n_linear_predictors)))


class SmoothDesign(Design):
    """The smooths' design matrix, whose products go by way of the grids' nodes.

    The first smooth must be the intercept, and wide smooths come last. Offsets are not supported.
    """

    def __init__(self, rows: Rows, smooths: Sequence[Smooth]) -> None:
        self._rows = rows
        self.smooths = smooths
        self.grids = list(dict.fromkeys(smooth.grid for smooth in smooths))
        self.n_rows = len(rows)
        self.width = slices(smooths)[-1].stop
        self.centre = np.zeros(self.width - 1)
        self.row_cost = _GRID_COST * len(self.grids)
        # Locate the rows now, on the threads. `rows` keeps the positions.
        each(rows.positions, list({axis: None for grid in self.grids for axis in grid}))

    def take(self, chosen: Ints) -> "SmoothDesign":
        return SmoothDesign(self._rows.take(chosen), self.smooths)

    def block(self, chosen: Ints) -> Floats:
        return self._interpolated(
            node_values(self.smooths, np.eye(self.width)), chosen, len(chosen)
        )

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        sums = self.sums(weights)
        with_basis = [smooth for smooth in self.smooths if smooth.basis is not None]
        squares = grams(self._rows, with_basis, weights).diagonal(axis1=1, axis2=2)
        return sums, np.hstack([squares, sums[:, squares.shape[1] :]])  # levels are 0 or 1

    def linear_predictors(self, coef: Floats, offset: Floats = EMPTY) -> Floats:
        eta = self._interpolated(node_values(self.smooths, coef), ALL, self.n_rows)
        return eta[:, 0] if len(coef) == 1 else eta

    def sums(self, factors: Floats) -> Floats:
        return self._by_coefficient(self._by_node(factors.reshape(self.n_rows, -1), ALL))

    def loss_and_gradient(self, coef: Floats, targets: Targets) -> tuple[float, Floats]:
        tables = node_values(self.smooths, coef)
        family = self._rows.family

        def of_chunk(bounds: tuple[int, int]) -> Floats:
            """The chunk's loss in a first row, and below it the derivatives' sums by node."""
            start, end = bounds
            chunk = slice(start, end)
            values = self._interpolated(tables, chunk, end - start)
            # This turns the linear predictors into the loss's derivatives, in place.
            loss = family.to_loss_derivatives(values, targets.labels[chunk], targets.weights[chunk])
            return np.vstack([np.full((1, len(coef)), loss), self._by_node(values, chunk)])

        # Each grid is a call from Python, which only thousands of rows repay.
        nodes = sum(map(len, tables.values()))
        sums = total(of_chunk, chunk_bounds(self.n_rows, _GRID_COST * len(coef), nodes * len(coef)))
        return float(sums[0, 0]), self._by_coefficient(sums[1:])

    def _interpolated(self, tables: dict[Grid, Floats], chunk: Chosen, count: int) -> Floats:
        """For a chunk of `count` rows, the sum of the values that each grid's table gives."""
        out = np.zeros((count, tables[self.grids[0]].shape[1]))
        for grid, table in tables.items():
            self._rows.interpolate(grid, table, out, chunk)
        return out

    def _by_node(self, factors: Floats, chunk: slice) -> Floats:
        """A chunk's `factors`, summed at the nodes of each grid in turn."""
        return np.vstack([self._rows.node_sums(grid, factors, chunk) for grid in self.grids])

    def _by_coefficient(self, by_node: Floats) -> Floats:
        """Convert the result of `_by_node` to sums for the design's columns."""
        ends = pairwise(accumulate(map(node_count, self.grids), initial=0))
        by_grid = {grid: by_node[slice(*end)] for grid, end in zip(self.grids, ends, strict=True)}
        return np.hstack([smooth.gather(by_grid[smooth.grid]) for smooth in self.smooths])


def linear_predictors(rows: Rows, smooths: Sequence[Smooth]) -> Floats:
    """The sum of the smooths in each row, of shape (rows, linear predictors)."""
    return (
        SmoothDesign(rows, smooths).linear_predictors(coefficients(smooths)).reshape(len(rows), -1)
    )


class SmoothObjective(LogisticObjective):
    """The negative log posterior of the smooths' coefficients: their priors are its ridge.

    The intercept's prior is flat.
    `preconditioner_at` gives a preconditioner for the Hessian at some coefficients.
    """

    preconditioner_cost = 12.0  # in iterations

    def __init__(
        self,
        rows: Rows,
        smooths: Sequence[Smooth],
        preconditioner_at: Callable[[Floats], Preconditioner],
    ) -> None:
        data = Block(SmoothDesign(rows, smooths), rows.labels, rows.family, rows.weights)
        super().__init__(data, Penalty(precisions(smooths)[1:]))
        self.preconditioner_at = preconditioner_at

    def preconditioner(self, point: Point) -> Preconditioner:
        return self.preconditioner_at(point.x.reshape(self.shape))
