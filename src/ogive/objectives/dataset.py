"""Labelled rows, and the sums over them that a fit needs."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, final

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.blocks.base import Combine, summed
from ogive.design import Design
from ogive.design.base import NOTHING, frozen
from ogive.design.sampling import draw
from ogive.families import Family
from ogive.families.logit import PairRows
from ogive.kernels.lookup import looked_up, tally
from ogive.objectives.data import Data


@final
class Dataset(Data):
    """One block in memory: a design with a class for each row, and any weights and offset."""

    def __init__(
        self,
        design: Design,
        labels: Ints,
        family: Family,
        weights: Floats | None = None,
        offset: Floats | None = None,
    ) -> None:
        self.design, self.family, self.n_rows = design, family, design.n_rows
        self.labels = frozen(np.ascontiguousarray(labels, np.int32))
        self.weights, self.offset = weights, offset
        self._weights, self._offset = (
            NOTHING if column is None else frozen(np.ascontiguousarray(column, np.float64))
            for column in (weights, offset)
        )
        self.shape = (family.outputs, design.width)
        #: The labels, weights and offset as a fused kernel takes them.
        self.kernel_arguments = (
            frozen(family.kernel_labels(self.labels)),
            self._weights,
            self._offset,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.design, self.labels, self.family, self.weights, self.offset)

    @property
    def pilot(self) -> "Dataset":
        return self

    @property
    def in_memory(self) -> "Dataset":
        return self

    def map(self, change: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        return change(self)

    def reduce(self, function: Callable[["Dataset"], Any], combine: Combine = summed) -> Any:
        return function(self)

    def centred(self) -> "Dataset":
        return self.with_design(self.design.centred())

    def with_design(self, design: Design) -> "Dataset":
        """The same rows under other columns."""
        return Dataset(design, self.labels, self.family, self.weights, self.offset)

    def with_weights(self, weights: Floats) -> "Dataset":
        """The same rows under other weights."""
        return Dataset(self.design, self.labels, self.family, weights, self.offset)

    def tamed(self, sizes: Floats) -> "Dataset":
        """The same rows, weighted down as if their cells were at most ten times typical `sizes`.

        A row's scale has no bearing on aliasing or separation, and a huge one would drown the rest.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            excess = np.maximum(self.design.lengths(sizes) / 10, 1.0)
            return self.with_weights(self.row_weights / excess**2)

    def relabelled(self, family: Family, labels: Ints) -> "Dataset":
        return Dataset(self.design, labels.take(self.labels), family, self.weights, self.offset)

    def followed_by(self, other: "Dataset") -> "Dataset":
        """These rows and then another block's, as a copy."""
        weights, offset = (
            None if mine is None else np.append(mine, np.asarray(theirs))
            for mine, theirs in [(self.weights, other.weights), (self.offset, other.offset)]
        )
        design, labels = self.design.followed_by(other.design), np.append(self.labels, other.labels)
        return Dataset(design, labels, self.family, weights, offset)

    def take(self, chosen: Ints) -> "Dataset":
        """A copy of some rows."""
        weights, offset = (None if c is None else c[chosen] for c in (self.weights, self.offset))
        design = self.design.take(chosen)
        return Dataset(design, self.labels[chosen], self.family, weights, offset)

    def weighted(self, values: Floats) -> Floats:
        """Each row's values times its weight."""
        return values if self.weights is None else (values.T * self.weights).T

    @property
    def row_weights(self) -> Floats:
        """Each row's weight."""
        return np.ones(self.n_rows) if self.weights is None else self._weights

    @cached_property
    def class_totals(self) -> Floats:  # type: ignore[override]
        return tally(self.labels, self.n_classes, self.weights)[:-1].astype(np.float64)

    @property
    def pilot_sample(self) -> "Sample":
        return Sample(self, 1.0)

    def sample(self, size: int) -> "Sample":
        """Rare classes and columns are favoured."""
        rarity = 1 / np.maximum(self.class_totals, 1e-300)
        mass = self.weighted(looked_up(rarity, self.labels))
        mass *= self.design.unusualness
        chosen, factors = draw(mass, size)
        return Sample(self.take(chosen), factors)

    def loss_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        return self.family.loss_and_gradient(self, coef)

    def hessian(self, coef: Floats, draws: int | None = None, rough: bool = False) -> Floats:
        return self.family.hessian(self, coef, draws, rough)

    def column_sums(self) -> Floats:
        """The weighted sum of the design's rows."""
        plain = self.weights is None
        return self.design.column_sums if plain else self.design.sums(self._weights)[0]

    def scores(self, coef: Floats) -> Floats:
        """Each row's scores, with the offset."""
        return self.design.scores(coef, self._offset).reshape(self.n_rows, -1)

    def probabilities(self, coef: Floats) -> Floats:
        """Each row's probability of each class."""
        return self.family.probabilities(self.scores(coef))

    def margins(self, coef: Floats) -> Floats:
        """How far each row's own class's score exceeds each class's, with no offset."""
        scores = self.logit.class_scores(self.design.scores(coef).reshape(self.n_rows, -1))
        return np.take_along_axis(scores, self.labels[:, None], axis=1) - scores

    def sum_over_pairs(self, rows_of: PairRows) -> Floats:
        """The sum of weight * v v', where v is a row under one class minus it under another."""
        return self.logit.sum_over_pairs(self.design, rows_of)


class Sample(NamedTuple):
    """Some rows under their own weights, and the factors by which they stand for all."""

    rows: Dataset
    factors: float | Floats

    def standing_for_all(self) -> Dataset:
        """The rows under weights that undo the drawing."""
        return self.rows.with_weights(self.rows.row_weights * self.factors)
