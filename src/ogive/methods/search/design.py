"""Smooths as a design, so that the common objective, solver and proof fit them."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import ALL, Chosen, Grid
from ogive.methods.search.rows import Rows, node_count
from ogive.methods.search.smooths import (
    Smooth,
    coefficients,
    grams,
    node_values,
    precisions,
    slices,
)
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.matrices.design import EMPTY, Design
from ogive.numerics.optimize.objective import Metric, Point
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty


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
