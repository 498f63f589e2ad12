"""The rows that the term search works on, and their sums at the nodes of a grid.

An *axis* is a column reduced to *nodes*, its knots or levels, and a *grid* is one axis or two (see
axes.py). A row's *position* lies between nodes, so a function's value for the row is interpolated
from them, and the row's share of a sum is divided among them in the same way.
"""

import copy
import math
from typing import Any, Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import ALL, Axis, Chosen, Grid
from ogive.model.families.nominal import Nominal
from ogive.numerics.kernels import grids
from ogive.numerics.matrices.design import frozen, spread_over

# A working weight under this share of the mean is dropped, which bounds the share that is lost.
_NEGLIGIBLE: Final = 0.02
_NO_POSITIONS: Final = np.empty(0, np.float32)  # for the second axis of a grid that has only one


def node_count(grid: Grid) -> int:
    """The number of values that describe a function on a grid."""
    return math.prod(axis.size for axis in grid)


def balanced_sample(labels: Ints, n_classes: int, size: int, keeps_shares: bool = False) -> Chosen:
    """The indices of about `size` rows, taken as evenly from the classes as they allow.

    Sampling by class shifts a logistic model's intercepts and nothing else, and it keeps the rows
    that say most: those of rare classes. Under another link it would bend the terms, so a search
    there `keeps_shares` of the classes as they are.
    """
    if len(labels) <= size:
        return ALL
    counts = np.bincount(labels, minlength=n_classes)
    proportional = counts * size // len(labels)
    ends = counts.cumsum()
    by_class = np.argsort(labels.astype(np.uint16), kind="stable")  # short keys get a radix sort
    taken = []
    remaining = size
    # The rarest classes go first, and leave what they cannot fill to the others.
    for n_done, k in enumerate(np.argsort(counts, kind="stable")):
        members = by_class[ends[k] - counts[k] : ends[k]]
        wanted = proportional[k] if keeps_shares else remaining // (n_classes - n_done)
        taken.append(members[spread_over(len(members), max(1, wanted))])
        remaining -= len(taken[-1])
    return np.sort(np.concatenate(taken))


class Rows:
    """The `chosen` rows of a table, with their classes, weights and positions on any axis.

    `labels`, `weights` and `clusters` are given for the whole table.
    """

    def __init__(
        self,
        labels: Ints,
        family: Nominal,
        weights: Floats,
        chosen: Chosen = ALL,
        clusters: Ints | None = None,
    ) -> None:
        self.labels = frozen(np.ascontiguousarray(labels[chosen], np.int32))
        self.weights = frozen(np.ascontiguousarray(weights[chosen], np.float64))
        self.family = family
        self.n_linear_predictors = family.n_linear_predictors
        self.chosen = chosen
        self.clusters = None if clusters is None else clusters[chosen]
        #: The share of the linear predictors that is identified: 1 for two classes, and (K - 1) / K
        #: for a softmax of K, which ignores their sum.
        self.free_share = (family.n_classes - 1) / self.n_linear_predictors
        self.class_totals = np.bincount(self.labels, self.weights, family.n_classes)
        self._positions: dict[Axis, Floats] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: Ints) -> "Rows":
        """The rows at these indices, without their clusters."""
        rows = Rows(self.labels, self.family, self.weights, indices)
        rows.chosen = indices if isinstance(self.chosen, slice) else self.chosen[indices]
        return rows

    def reweighted_to(self, other: "Rows") -> "Rows":
        """A copy whose weights give each class the total that it has in `other`."""
        rows = copy.copy(self)
        factors = other.class_totals.take(self.labels) / self.class_totals.take(self.labels)
        rows.weights = self.weights * factors
        rows.class_totals = other.class_totals
        return rows

    def intercepts(self) -> Floats:
        """The null model's intercepts, one for each linear predictor."""
        return self.family.null_intercepts(self.class_totals.astype(float))

    def positions(self, axis: Axis) -> Floats:
        """Each row's position on an axis, in float32: exact to millionths of a segment."""
        if axis not in self._positions:
            positions = np.empty(len(self), np.float32)
            positions[:] = axis.locate(self.chosen)
            self._positions[axis] = positions
        return self._positions[axis]

    def on(self, grid: Grid, chunk: Chosen) -> tuple[Any, Any, int]:
        """A chunk of rows as the kernels take it: positions on both axes, and the second's size."""
        if len(grid) == 1:
            return self.positions(grid[0])[chunk], _NO_POSITIONS, 1
        return self.positions(grid[0])[chunk], self.positions(grid[1])[chunk], grid[1].size

    def interpolate(
        self, grid: Grid, table: Floats, out: Floats, chunk: Chosen = ALL, first: int = 0
    ) -> None:
        """Add the rows' values of some functions to `out`, from its column `first` on.

        `table` has the functions' values at the nodes, of shape (nodes, functions).
        """
        grids.interpolate(*self.on(grid, chunk), table, out, first)

    def node_sums(self, grid: Grid, values: Floats, chunk: slice = ALL) -> Floats:
        """Share out `values`, of shape (rows, k), among the nodes. Returns shape (nodes, k)."""
        table = np.zeros((node_count(grid), values.shape[1]))
        grids.accumulate(*self.on(grid, chunk), values, table)
        return table

    def node_grams(self, grid: Grid, weights: Floats) -> Floats:
        """N'WN for each column of `weights`, where N interpolates from nodes to rows.

        The shape is (columns of weights, nodes, nodes).
        """
        grams = np.zeros((weights.shape[1], node_count(grid), node_count(grid)))
        for gram, column in zip(grams, weights.T, strict=True):
            grids.add_products(*self.on(grid, ALL), np.ascontiguousarray(column), gram)
        return grams

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """`exact_derivatives`, with negligible working weights set to zero.

        X'WX can then skip the rows that are predicted with near certainty.
        """
        loss_derivatives, working_weights = self.exact_derivatives(eta)
        mean_working_weight = working_weights.sum(axis=0) / self.weights.sum()
        working_weights[
            working_weights < _NEGLIGIBLE * mean_working_weight * self.weights[:, None]
        ] = 0.0
        return loss_derivatives, working_weights

    def exact_derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """The loss's derivatives and the working weights, at the linear predictors `eta`.

        All have shape (rows, linear predictors), and the results include the rows' weights. A
        working weight is the expected second derivative.
        """
        family = self.family
        if family.link.is_canonical:
            return self.derivatives_at(family.probabilities(eta))
        weights = self.weights[:, None]
        loss_derivatives = weights * family.loss_derivatives(eta, self.labels)
        return loss_derivatives, weights * family.link.information(eta)

    def derivatives_at(self, p: Floats) -> tuple[Floats, Floats]:
        """`exact_derivatives` for a logit, given probabilities of shape (rows, classes).

        Classes are treated one by one. Dividing by `free_share` makes up for the Hessian's terms
        between them, exactly so where they are equally likely.
        """
        classes = self.family.reported_classes
        p = self.family.by_linear_predictor(p)
        weights = self.weights[:, None]
        loss_derivatives = weights * (p - (self.labels[:, None] == classes))
        return np.ascontiguousarray(loss_derivatives), weights * p * (1 - p) / self.free_share
