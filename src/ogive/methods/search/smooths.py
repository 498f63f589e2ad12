"""A model as a sum of smooths, each a shape on a grid with a prior variance.

Smooths as a design, so that the common objective, solver and proof fit them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import ALL, Chosen, Grid
from ogive.methods.search.rows import Rows, node_count
from ogive.numerics.kernels.grids import accumulate as share_out
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.matrices.design import EMPTY, Design
from ogive.numerics.optimize.objective import Metric, Point
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

# While the rows' curvature is at most so many times a prior's, the prior dwarfs single rounding.
_MOST_SHARPENING = 1e5
_CHUNK_ENTRIES = 64_000  # of the design, which stay in the cache while every grid reads them


@dataclass(eq=False)
class Smooth:
    """The function whose values at the nodes are `basis @ coef.T`.

    A smooth without a basis is wide: it has a coefficient for each of very many levels, and is
    left out of all matrices.
    """

    grid: Grid
    shape: str
    basis: Floats | None
    variance: float
    coef: Floats
    #: Whether the search added it.
    added: bool = False
    #: The factor by which dependence within clusters overstates what the rows say about it. To
    #: divide the loss by it is to multiply the prior's precision, which leaves other smooths alone.
    design_effect: float = 1.0

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that it reads."""
        return tuple(axis.column for axis in self.grid)

    def values(self, coef: Floats) -> Floats:
        """A row for each node and a column for each score."""
        return coef.T.copy() if self.basis is None else self.basis @ coef.T

    def gather(self, node_sums: Floats) -> Floats:
        """Sums by node as sums by coefficient: `values` transposed."""
        return node_sums.mT if self.basis is None else node_sums.mT @ self.basis


def slices(smooths: Sequence[Smooth]) -> list[slice]:
    """Where each smooth's coefficients stand among all."""
    ends = accumulate((smooth.coef.shape[1] for smooth in smooths), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


def coefficients(smooths: Sequence[Smooth]) -> Floats:
    """All coefficients, with a row for each score."""
    return np.hstack([smooth.coef for smooth in smooths])


def precisions(smooths: Sequence[Smooth]) -> Floats:
    """The strength of each coefficient's prior, against the loss of independent rows."""
    widths = [smooth.coef.shape[1] for smooth in smooths]
    return np.repeat([smooth.design_effect / smooth.variance for smooth in smooths], widths)


def assign(smooths: Sequence[Smooth], coef: Floats) -> None:
    """Give each smooth its part of `coef`."""
    for smooth, place in zip(smooths, slices(smooths), strict=True):
        smooth.coef = coef[:, place]


def node_values(smooths: Sequence[Smooth], coef: Floats) -> dict[Grid, Floats]:
    """The sum of the smooths on each grid."""
    tables: dict[Grid, Floats] = {}
    for smooth, place in zip(smooths, slices(smooths), strict=True):
        tables[smooth.grid] = tables.get(smooth.grid, 0.0) + smooth.values(coef[:, place])
    return tables


def grams(
    rows: Rows,
    smooths: Sequence[Smooth],
    curvatures: Floats,
    grids: Sequence[Grid] = (),
    known: int = 0,
) -> Floats:
    """For each score, the weighted products of the smooths' design columns with themselves, and
    below them those with the nodes of `grids`. The first `known` rows are left out.

    They are in single precision where the priors make that safe.
    """
    places = slices(smooths)
    width = places[-1].stop
    tops = list(accumulate(map(node_count, grids), initial=width - known))
    step = max(128, _CHUNK_ENTRIES // width)
    loosest = max((b.variance for b in smooths if b.shape != "intercept"), default=0)
    is_safe = curvatures.sum(axis=0).max() * loosest < _MOST_SHARPENING
    precision: type = np.float32 if is_safe else np.float64
    bases: list[Floats] = [np.asarray(smooth.basis, precision) for smooth in smooths]

    def of_rows(chosen: Ints, k: int) -> Floats:
        sums = np.zeros((tops[-1], width), precision)
        for low in range(0, len(chosen), 8 * step):
            part = chosen[low : low + 8 * step]
            design: Floats = np.zeros((len(part), width), precision)
            roots = np.sqrt(curvatures[part, k, None], dtype=precision)
            for smooth, basis, place in zip(smooths, bases, places, strict=True):
                rows.interpolate(smooth.grid, basis, design, part, place.start)
            design *= roots
            sums[: tops[0]] += design[:, known:].T @ design
            design *= roots
            located = [rows.on(grid, part) for grid in grids]
            for first in range(0, len(part), step):
                tile = slice(first, first + step)
                for (u, v, size), (top, end) in zip(located, pairwise(tops), strict=True):
                    share_out(u[tile], v[tile], size, design[tile], sums[top:end])
        return sums

    def of_score(k: int) -> Floats:
        chosen = np.flatnonzero(curvatures[:, k])
        # Each share of the rows holds a whole matrix of sums, so there are few.
        shares = np.array_split(chosen, 1 if len(chosen) < 10_000 else 4)
        summed: Floats = total(lambda share: of_rows(share, k), shares)
        return summed

    return np.stack(each(of_score, range(rows.outputs)))


class Gridded(Design):
    """The smooths' columns, of which the first is the intercept's. The search has no offset."""

    def __init__(self, rows: Rows, smooths: Sequence[Smooth]) -> None:
        self.placed, self.smooths = rows, smooths
        self.grids = list(dict.fromkeys(smooth.grid for smooth in smooths))
        self.n_rows, self.width = len(rows), slices(smooths)[-1].stop
        self.centre, self.row_cost = np.zeros(self.width - 1), 16 * len(self.grids)
        each(rows.places, list({axis: None for grid in self.grids for axis in grid}))

    def take(self, chosen: Ints) -> "Gridded":
        return Gridded(self.placed.take(chosen), self.smooths)

    def block(self, chosen: Ints) -> Floats:
        return self._values(node_values(self.smooths, np.eye(self.width)), chosen, len(chosen))

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        sums = self.sums(weights)
        narrow = [smooth for smooth in self.smooths if smooth.basis is not None]
        squares = grams(self.placed, narrow, weights).diagonal(axis1=1, axis2=2)
        return sums, np.hstack([squares, sums[:, squares.shape[1] :]])  # levels are 0 or 1

    def linear_predictors(self, coef: Floats, offset: Floats = EMPTY) -> Floats:
        scores = self._values(node_values(self.smooths, coef), ALL, self.n_rows)
        return scores[:, 0] if len(coef) == 1 else scores

    def sums(self, factors: Floats) -> Floats:
        return self._gathered(self._by_node(factors.reshape(self.n_rows, -1), ALL))

    def loss_and_gradient(self, coef: Floats, targets: Targets) -> tuple[float, Floats]:
        tables, family = node_values(self.smooths, coef), self.placed.family

        def of_span(span: tuple[int, int]) -> Floats:
            part = slice(*span)
            scores = self._values(tables, part, span[1] - span[0])
            loss = family.to_loss_derivatives(scores, targets.labels[part], targets.weights[part])
            return np.vstack([np.full((1, len(coef)), loss), self._by_node(scores, part)])

        # Each grid is a call from Python, which only thousands of rows repay.
        nodes = sum(map(len, tables.values()))
        sums = total(of_span, chunk_bounds(self.n_rows, 16 * len(coef), nodes * len(coef)))
        return float(sums[0, 0]), self._gathered(sums[1:])

    def _values(self, tables: dict[Grid, Floats], part: Chosen, count: int) -> Floats:
        out = np.zeros((count, tables[self.grids[0]].shape[1]))
        for grid, table in tables.items():
            self.placed.interpolate(grid, table, out, part)
        return out

    def _by_node(self, factors: Floats, part: slice) -> Floats:
        return np.vstack([self.placed.node_sums(grid, factors, part) for grid in self.grids])

    def _gathered(self, by_node: Floats) -> Floats:
        ends = pairwise(accumulate(map(node_count, self.grids), initial=0))
        by_grid = {grid: by_node[slice(*end)] for grid, end in zip(self.grids, ends, strict=True)}
        return np.hstack([smooth.gather(by_grid[smooth.grid]) for smooth in self.smooths])


def scores(rows: Rows, smooths: Sequence[Smooth]) -> Floats:
    """Each row's scores, under the smooths' own coefficients."""
    return Gridded(rows, smooths).linear_predictors(coefficients(smooths)).reshape(len(rows), -1)


class SmoothObjective(LogisticObjective):
    """The smooths' priors are its ridge. `metric_at` gives a preconditioner for coefficients."""

    preconditioner_cost = 12.0

    def __init__(
        self, rows: Rows, smooths: Sequence[Smooth], metric_at: Callable[[Floats], Metric]
    ) -> None:
        data = Block(Gridded(rows, smooths), rows.labels, rows.family, rows.weights)
        super().__init__(data, Penalty(precisions(smooths)[1:]))
        self.metric_at = metric_at

    def preconditioner(self, point: Point) -> Metric:
        return self.metric_at(point.x.reshape(self.shape))
