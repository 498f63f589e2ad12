"""A model as a sum of blocks, each a shape on a grid with a prior variance, and its fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ogive.arrays import Floats
from ogive.kernels.threads import each, spans, total
from ogive.optimize import Metric, Objective, Point
from ogive.search.axes import Grid
from ogive.search.rows import Rows, node_count

_CHUNK_ENTRIES = 100_000  # of the design at a time, which then stays in the cache


@dataclass(eq=False)
class Block:
    """The function whose values at the nodes are `basis @ coef.T`.

    A block without a basis is wide: it has a coefficient for each of very many levels, and is
    left out of all matrices.
    """

    grid: Grid
    shape: str
    basis: Floats | None
    variance: float
    coef: Floats
    #: Whether the search added it.
    added: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that it reads."""
        return tuple(axis.column for axis in self.grid)

    def values(self, coef: Floats) -> Floats:
        """A row for each node and a column for each score."""
        return coef.T.copy() if self.basis is None else self.basis @ coef.T

    def gather(self, node_sums: Floats) -> Floats:
        """Sums by node as sums by coefficient: `values` transposed."""
        return node_sums.T if self.basis is None else node_sums.T @ self.basis


def slices(blocks: Sequence[Block]) -> list[slice]:
    """Where each block's coefficients stand among all."""
    ends = accumulate((block.coef.shape[1] for block in blocks), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


def coefficients(blocks: Sequence[Block]) -> Floats:
    """All coefficients, with a row for each score."""
    return np.hstack([block.coef for block in blocks])


def precisions(blocks: Sequence[Block]) -> Floats:
    """The inverse of each coefficient's prior variance."""
    return np.repeat([1 / b.variance for b in blocks], [b.coef.shape[1] for b in blocks])


def assign(blocks: Sequence[Block], coef: Floats) -> None:
    """Give each block its part of `coef`."""
    for block, place in zip(blocks, slices(blocks), strict=True):
        block.coef = coef[:, place]


def node_values(blocks: Sequence[Block], coef: Floats) -> dict[Grid, Floats]:
    """The sum of the blocks on each grid."""
    tables: dict[Grid, Floats] = {}
    for block, place in zip(blocks, slices(blocks), strict=True):
        tables[block.grid] = tables.get(block.grid, 0.0) + block.values(coef[:, place])
    return tables


def scores(rows: Rows, blocks: Sequence[Block]) -> Floats:
    """Each row's scores."""
    out = np.zeros((len(rows), rows.outputs))
    for grid, table in node_values(blocks, coefficients(blocks)).items():
        rows.interpolate(grid, table, out)
    return out


def grams(
    rows: Rows,
    blocks: Sequence[Block],
    curvatures: Floats,
    grids: Sequence[Grid] = (),
    known: int = 0,
) -> Floats:
    """For each score, the weighted products of the blocks' design columns with themselves, and
    below them those with the nodes of `grids`. The first `known` rows are left out."""
    places = slices(blocks)
    width, nodes = places[-1].stop, sum(map(node_count, grids))
    step = max(1024, _CHUNK_ENTRIES // width)

    def of_span(span: tuple[int, int]) -> Floats:
        sums = np.zeros((rows.outputs, width - known + nodes, width))
        for low in range(*span, step):
            part = slice(low, min(low + step, span[1]))
            design = np.zeros((part.stop - low, width))
            for block, place in zip(blocks, places, strict=True):
                assert block.basis is not None
                rows.interpolate(block.grid, block.basis, design, part, place.start)
            for k, roots in enumerate(np.sqrt(curvatures[part]).T):
                weighted, top = design * roots[:, None], width - known
                sums[k, :top] += weighted[:, known:].T @ weighted
                weighted *= roots[:, None]
                for grid in grids:
                    sums[k, top : top + node_count(grid)] += rows.node_sums(grid, weighted, part)
                    top += node_count(grid)
        return sums

    # Each span holds a whole matrix of sums, so there are few of them.
    summed: Floats = total(of_span, _few_spans(len(rows)))
    return summed


def _few_spans(count: int) -> list[tuple[int, int]]:
    parts = 1 if count < 4000 else 2 if count < 16_000 else 4
    return list(pairwise(count * k // parts for k in range(parts + 1)))


class PenalisedLoss(Objective):
    """The loss plus the blocks' priors. `metric_at` gives a preconditioner for coefficients."""

    preconditioner_cost = 12.0

    def __init__(
        self, rows: Rows, blocks: Sequence[Block], metric_at: Callable[[Floats], Metric]
    ) -> None:
        self.rows, self.blocks, self.metric_at = rows, blocks, metric_at
        self.precisions = precisions(blocks)
        each(rows.places, list({axis: None for block in blocks for axis in block.grid}))

    def evaluate(self, x: Floats) -> Point:
        rows, coef = self.rows, x.reshape(self.rows.outputs, -1)
        tables = node_values(self.blocks, coef)
        nodes = sum(map(len, tables.values()))

        def of_span(span: tuple[int, int]) -> Floats:
            part, out = slice(*span), np.zeros((span[1] - span[0], rows.outputs))
            for grid, table in tables.items():
                rows.interpolate(grid, table, out, part)
            loss = np.full((1, rows.outputs), rows.to_slopes(out, part))
            return np.vstack([loss, *(rows.node_sums(grid, out, part) for grid in tables)])

        # Each grid is a call from Python, which only thousands of rows repay.
        sums = total(of_span, spans(len(rows), 16 * rows.outputs, nodes * rows.outputs))
        ends = pairwise(accumulate(map(len, tables.values()), initial=1))
        by_grid = {grid: sums[low:high] for grid, (low, high) in zip(tables, ends, strict=True)}
        pull = coef * self.precisions
        gradient = pull + np.hstack([block.gather(by_grid[block.grid]) for block in self.blocks])
        return Point(x, float(sums[0, 0] + np.vdot(pull, coef) / 2), gradient.ravel())

    def preconditioner(self, x: Floats) -> Metric:
        return self.metric_at(x.reshape(self.rows.outputs, -1))
