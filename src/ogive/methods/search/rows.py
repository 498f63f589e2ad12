"""Labelled rows, placed on the axes."""

import copy
import math
from typing import Any

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import ALL, Axis, Chosen, Grid
from ogive.model.families.nominal import Nominal
from ogive.numerics.kernels import grids
from ogive.numerics.matrices.design import frozen, spread_over

_NEGLIGIBLE = 0.02  # of the mean curvature, and thus a bound on the share that is lost
_NO_PLACES = np.empty(0, np.float32)


def node_count(grid: Grid) -> int:
    """The number of values that describe a function on a grid."""
    return math.prod(axis.size for axis in grid)


def balanced_sample(labels: Ints, n_classes: int, size: int, keeps_shares: bool = False) -> Chosen:
    """About `size` rows, as evenly from each class as they allow.

    Sampling by class shifts a logistic model's intercepts and nothing else, and it keeps the rows
    that say most: those of rare classes. Under another link it would bend the terms, so a search
    there `keeps_shares` of the classes as they are.
    """
    if len(labels) <= size:
        return ALL
    counts = np.bincount(labels, minlength=n_classes)
    shares = counts * size // len(labels)
    ends, order, taken = counts.cumsum(), np.argsort(labels, kind="stable"), []
    for done, k in enumerate(np.argsort(counts, kind="stable")):
        members = order[ends[k] - counts[k] : ends[k]]
        wanted = shares[k] if keeps_shares else size // (n_classes - done)
        taken.append(members[spread_over(len(members), max(1, wanted))])
        size -= len(taken[-1])
    return np.sort(np.concatenate(taken))


class Rows:
    """The `chosen` rows of a table."""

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
        self.family, self.outputs, self.chosen = family, family.n_linear_predictors, chosen
        self.clusters = None if clusters is None else clusters[chosen]
        #: The share of the scores that is free: softmax ignores their sum.
        self.freedom = (family.n_classes - 1) / self.outputs
        self.class_totals = np.bincount(self.labels, self.weights, family.n_classes)
        self._places: dict[Axis, Floats] = {}

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, some: Ints) -> "Rows":
        """Some of the rows."""
        rows = Rows(self.labels, self.family, self.weights, some)
        rows.chosen = some if isinstance(self.chosen, slice) else self.chosen[some]
        return rows

    def standing_for(self, other: "Rows") -> "Rows":
        """The same rows, weighted so that each class weighs what it does in `other`."""
        rows = copy.copy(self)
        factors = other.class_totals.take(self.labels) / self.class_totals.take(self.labels)
        rows.weights = self.weights * factors
        rows.class_totals = other.class_totals
        return rows

    def intercepts(self) -> Floats:
        """The best scores without any terms."""
        return self.family.null_intercepts(self.class_totals.astype(float))

    def places(self, axis: Axis) -> Floats:
        """Each row's place on an axis. Single precision is a millionth of a segment."""
        if axis not in self._places:
            places = np.empty(len(self), np.float32)
            places[:] = axis.locate(self.chosen)
            self._places[axis] = places
        return self._places[axis]

    def on(self, grid: Grid, part: Chosen) -> tuple[Any, Any, int]:
        """Some rows' places on a grid, as the kernels take them."""
        if len(grid) == 1:
            return self.places(grid[0])[part], _NO_PLACES, 1
        return self.places(grid[0])[part], self.places(grid[1])[part], grid[1].size

    def interpolate(
        self, grid: Grid, table: Floats, out: Floats, part: Chosen = ALL, first: int = 0
    ) -> None:
        """Add the rows' values of the functions in `table` to `out`, from column `first` on."""
        grids.interpolate(*self.on(grid, part), table, out, first)

    def node_sums(self, grid: Grid, values: Floats, part: slice = ALL) -> Floats:
        """The rows of `values`, shared out among the nodes."""
        table = np.zeros((node_count(grid), values.shape[1]))
        grids.accumulate(*self.on(grid, part), values, table)
        return table

    def node_grams(self, grid: Grid, weights: Floats) -> Floats:
        """The nodes' Gram matrix under each column of `weights`."""
        grams = np.zeros((weights.shape[1], node_count(grid), node_count(grid)))
        for gram, column in zip(grams, weights.T, strict=True):
            grids.add_products(*self.on(grid, ALL), np.ascontiguousarray(column), gram)
        return grams

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """The loss's slope and curvature along each score of each row.

        Rows that are predicted with near certainty get no curvature, and so cost no products.
        """
        slopes, curvatures = self.exact_derivatives(scores)
        usual = curvatures.sum(axis=0) / self.weights.sum()
        curvatures[curvatures < _NEGLIGIBLE * usual * self.weights[:, None]] = 0.0
        return slopes, curvatures

    def exact_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """The same for every row. The curvature is the expected one: the slope's variance."""
        family = self.family
        if family.link.is_canonical:
            return self.derivatives_at(family.probabilities(scores))
        weights = self.weights[:, None]
        slopes = weights * family.loss_derivatives(scores, self.labels)
        return slopes, weights * family.link.information(scores)

    def derivatives_at(self, p: Floats) -> tuple[Floats, Floats]:
        """The same for a logit, given each class's probability.

        Classes are treated one by one. Dividing by `freedom` makes up for the curvature between
        them, exactly so where they are equally likely.
        """
        classes = self.family.reported_classes
        p, weights = self.family.by_linear_predictor(p), self.weights[:, None]
        slopes = weights * (p - (self.labels[:, None] == classes))
        return np.ascontiguousarray(slopes), weights * p * (1 - p) / self.freedom
