"""The term search's model: a sum of smooths, each with a Gaussian prior.

A *grid* is the knots or levels (the *nodes*) of one column or two; see axes.py. A *smooth* is a
basis on a grid, with coefficients and a prior variance. Lines, levels and the intercept count as
smooths too. `SmoothDesign` presents them as a design matrix that is never formed, and
`SmoothObjective` turns their priors into a ridge. The ordinary solvers can then fit them, and
certify that they reached the minimum.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import Grid
from ogive.methods.search.rows import Rows
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.kernels.threads import Bounds, chunk_bounds, each, total
from ogive.numerics.matrices.design import EMPTY, Design
from ogive.numerics.optimize.objective import Point, Preconditioner
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

# float32 is safe while the summed working weights are under so many times each prior's precision.
_MOST_PRECISION_RATIO: Final = 1e5
_TILE_ENTRIES: Final = 64_000  # of the design, which stay in the cache while every grid reads them
_LEAST_TILE_ROWS: Final = 256
# Each thread holds a whole matrix of sums, so only many rows are shared out, and among few.
_LEAST_ROWS_TO_SHARE: Final = 10_000
_SHARES: Final = 4
_GRID_COST: Final = 4  # of interpolating one row on one grid, in entries read
_CHUNK_OVERHEAD: Final = 50_000  # of a chunk's calls from Python, in the same units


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

    @property
    def on_fewest_nodes(self) -> tuple[Grid, Floats | None]:
        """The grid and basis that give its values most cheaply: a line needs only its two ends."""
        ends = self.grid[0].ends
        if self.shape == "straight" and ends and self.basis is not None:
            return (ends,), self.basis[:: len(self.basis) - 1]
        return self.grid, self.basis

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


def node_values(smooths: Sequence[Smooth]) -> dict[Grid, Floats]:
    """For each grid, its smooths' summed values, of shape (nodes, linear predictors)."""
    tables: dict[Grid, Floats] = {}
    for smooth in smooths:
        values = smooth.coef.T if smooth.basis is None else smooth.basis @ smooth.coef.T
        tables[smooth.grid] = tables.get(smooth.grid, 0.0) + values
    return tables


def grams(
    rows: Rows,
    smooths: Sequence[Smooth],
    working_weights: Floats,
    grids: Sequence[Grid] = (),
) -> Floats:
    """X'WX for the design X of some core smooths, or N'WX for the nodes of any `grids`.

    There is one matrix for each linear predictor's `working_weights`, so the shape is (linear
    predictors, coefficients or nodes, coefficients).
    The result is in float32 where the priors are strong enough to hide its rounding.
    """
    widths = np.array([smooth.coef.shape[1] for smooth in smooths])
    width = int(widths.sum())
    tile_rows = max(_LEAST_TILE_ROWS, _TILE_ENTRIES // width)
    variances = (smooth.variance for smooth in smooths if smooth.shape != "intercept")
    precision_ratio = working_weights.sum(axis=0).max() * max(variances, default=0)
    dtype: type = np.float32 if precision_ratio < _MOST_PRECISION_RATIO else np.float64
    own_grids, bases = zip(*(smooth.on_fewest_nodes for smooth in smooths), strict=True)
    entries: Floats = np.concatenate(bases, axis=None, dtype=dtype)
    from_smooths = rows.on(*own_grids)
    from_grids = rows.on(*grids)

    def of_rows(chosen: Ints, k: int) -> Floats:
        smooth_nodes = from_smooths.take(chosen)
        grid_nodes = from_grids.take(chosen)
        weights = working_weights[chosen, k, None]
        factors: Floats = (weights if grids else np.sqrt(weights)).astype(dtype)
        sums: Floats = np.zeros((grid_nodes.n_nodes or width, width), dtype)
        for start in range(0, len(chosen), tile_rows):
            tile_factors = factors[start : start + tile_rows]
            design: Floats = np.empty((len(tile_factors), width), dtype)
            smooth_nodes.fill_design(entries, widths, design, start)
            design *= tile_factors
            if grids:
                grid_nodes.node_sums(design, start, sums)
            else:
                sums += design.T @ design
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
        grids, self._bases = zip(*(smooth.on_fewest_nodes for smooth in smooths), strict=True)
        distinct = list(dict.fromkeys(grids))
        self._interpolation = rows.on(*distinct)
        nodes_of = dict(zip(distinct, self._interpolation.slices, strict=True))
        self._node_slices = [nodes_of[grid] for grid in grids]
        self._coef_slices = slices(smooths)
        self.n_rows = len(rows)
        self.width = self._coef_slices[-1].stop
        self.centre = np.zeros(self.width - 1)
        self.row_cost = _GRID_COST * len(distinct)

    def take(self, chosen: Ints) -> "SmoothDesign":
        return SmoothDesign(self._rows.take(chosen), self.smooths)

    def block(self, chosen: Ints) -> Floats:
        table = self._at_nodes(np.eye(self.width))
        return self._interpolation.take(chosen).values(table, 0, len(chosen))

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        sums = self.sums(weights)
        with_basis = [smooth for smooth in self.smooths if smooth.basis is not None]
        squares = grams(self._rows, with_basis, weights).diagonal(axis1=1, axis2=2)
        return sums, np.hstack([squares, sums[:, squares.shape[1] :]])  # levels are 0 or 1

    def linear_predictors(self, coef: Floats, offset: Floats = EMPTY) -> Floats:
        table = self._at_nodes(coef)
        eta = np.vstack(
            each(lambda bounds: self._interpolation.values(table, *bounds), self._chunks(table))
        )
        return eta[:, 0] if len(coef) == 1 else eta

    def sums(self, factors: Floats) -> Floats:
        return self._by_coefficient(self._interpolation.node_sums(factors.reshape(self.n_rows, -1)))

    def loss_and_gradient(self, coef: Floats, targets: Targets) -> tuple[float, Floats]:
        table = self._at_nodes(coef)
        family = self._rows.family

        def of_chunk(bounds: Bounds) -> Floats:
            """The chunk's loss in a first row, and below it the derivatives' sums by node."""
            chunk = slice(*bounds)
            values = self._interpolation.values(table, *bounds)
            sums = np.zeros((1 + len(table), len(coef)))
            # This turns the linear predictors into the loss's derivatives, in place.
            sums[0] = family.to_loss_derivatives(
                values, targets.labels[chunk], targets.weights[chunk]
            )
            self._interpolation.node_sums(values, chunk.start, sums[1:])
            return sums

        sums = total(of_chunk, self._chunks(table))
        return float(sums[0, 0]), self._by_coefficient(sums[1:])

    def _chunks(self, table: Floats) -> list[Bounds]:
        """The chunks of rows for a pass with a `table` of values at the nodes."""
        row_cost = self.row_cost * table.shape[1]
        return chunk_bounds(self.n_rows, row_cost, _CHUNK_OVERHEAD + table.size)

    def _parts(self) -> Iterator[tuple[Floats | None, slice, slice]]:
        """Each smooth's basis, and its places among the nodes and among the coefficients."""
        return zip(self._bases, self._node_slices, self._coef_slices, strict=True)

    def _at_nodes(self, coef: Floats) -> Floats:
        """The smooths' summed values at the nodes of each grid: (nodes, linear predictors)."""
        table = np.zeros((self._interpolation.n_nodes, len(coef)))
        by_column = coef.T
        for basis, nodes, columns in self._parts():
            table[nodes] += by_column[columns] if basis is None else basis.dot(by_column[columns])
        return table

    def _by_coefficient(self, node_sums: Floats) -> Floats:
        """Convert sums at the nodes to sums for the design's columns, of shape (k, width)."""
        sums = np.empty((node_sums.shape[1], self.width))
        by_node = node_sums.T
        for basis, nodes, columns in self._parts():
            sums[:, columns] = by_node[:, nodes] if basis is None else by_node[:, nodes].dot(basis)
        return sums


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
