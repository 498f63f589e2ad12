"""Labelled rows, and the sums over them that a fit needs."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, final

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.blocks.base import Combine, summed
from ogive.design import Design
from ogive.design.base import NOTHING, frozen
from ogive.kernels import losses, sampling
from ogive.kernels.lookup import looked_up, tally
from ogive.kernels.threads import each, spans
from ogive.objectives.data import Data
from ogive.objectives.links import probabilities

# Rows and their weights in the Gram matrix of one pair of classes.
PairRows = Callable[[int, int], tuple[Ints, Floats]]


def draw(mass: Floats, step: float, seed: int = 0) -> tuple[Ints, Floats]:
    """Rows drawn with chance min(1, mass / step), and the weights that undo the drawing."""
    chosen = np.empty(len(mass), np.intp)
    chosen = chosen[: sampling.draw(mass, step, seed, chosen)]
    return chosen, np.maximum(1.0, step / mass[chosen])


@final
class Dataset(Data):
    """One block in memory: a design with a class for each row, and any weights and offset."""

    def __init__(
        self,
        design: Design,
        labels: Ints,
        n_classes: int,
        weights: Floats | None = None,
        offset: Floats | None = None,
    ) -> None:
        self.design, self.n_classes, self.n_rows = design, n_classes, design.n_rows
        self.labels = frozen(np.ascontiguousarray(labels, np.int32))
        self.weights, self.offset = weights, offset
        self._weights, self._offset = (
            NOTHING if column is None else frozen(np.ascontiguousarray(column, np.float64))
            for column in (weights, offset)
        )
        self.shape = (1 if n_classes == 2 else n_classes, design.width)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.design, self.labels, self.n_classes, self.weights, self.offset)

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
        return Dataset(design, self.labels, self.n_classes, self.weights, self.offset)

    def with_weights(self, weights: Floats) -> "Dataset":
        """The same rows under other weights."""
        return Dataset(self.design, self.labels, self.n_classes, weights, self.offset)

    def tamed(self, sizes: Floats) -> "Dataset":
        """The same rows, weighted down as if their cells were at most ten times typical `sizes`.

        A row's scale has no bearing on aliasing or separation, and a huge one would drown the rest.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            excess = np.maximum(self.design.lengths(sizes) / 10, 1.0)
            return self.with_weights(self.row_weights / excess**2)

    def against_rest(self, label: int) -> "Dataset":
        """The same rows, with one class against all others."""
        return Dataset(self.design, (self.labels == label).astype(np.int32), 2, self.weights)

    def followed_by(self, other: "Dataset") -> "Dataset":
        """These rows and then another block's, as a copy."""
        weights, offset = (
            None if mine is None else np.append(mine, np.asarray(theirs))
            for mine, theirs in [(self.weights, other.weights), (self.offset, other.offset)]
        )
        design, labels = self.design.followed_by(other.design), np.append(self.labels, other.labels)
        return Dataset(design, labels, self.n_classes, weights, offset)

    def take(self, chosen: Ints) -> "Dataset":
        """A copy of some rows."""
        weights, offset = (None if c is None else c[chosen] for c in (self.weights, self.offset))
        design = self.design.take(chosen)
        return Dataset(design, self.labels[chosen], self.n_classes, weights, offset)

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
        chosen, factors = draw(mass, mass.sum() / size)
        return Sample(self.take(chosen), factors)

    def loss_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        return self.design.loss_and_gradient(coef, self.labels, self._weights, self._offset)

    def newton_sums(self, coef: Floats) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and its Hessian."""
        if self.n_classes > 2:
            return *self.loss_and_gradient(coef), self.hessian(coef)
        return self.design.newton_sums(coef, self.labels, self._weights, self._offset)

    def residuals(self, scores: Floats) -> tuple[float, Floats]:
        """The loss at a column of scores for each output, and its derivatives in their place."""
        flat = scores.reshape(-1) if self.n_classes == 2 else scores
        return losses.residuals(flat, self.labels, self._weights), scores

    def column_sums(self) -> Floats:
        """The weighted sum of the design's rows."""
        plain = self.weights is None
        return self.design.column_sums if plain else self.design.sums(self._weights)[0]

    def scores(self, coef: Floats) -> Floats:
        """Each row's scores, with the offset."""
        return self.design.scores(coef, self._offset)

    def margins(self, coef: Floats) -> Floats:
        """How far each row's own class's score exceeds each class's, with no offset."""
        scores = self.design.scores(coef)
        if scores.ndim == 1:
            scores = np.column_stack([np.zeros_like(scores), scores])
        return np.take_along_axis(scores, self.labels[:, None], axis=1) - scores

    def probabilities(self, coef: Floats) -> Floats:
        """Each row's probability of each class."""
        return probabilities(self.scores(coef))

    def curvatures(self, coef: Floats) -> Floats:
        """The weighted second derivative of each row's loss along each of its scores."""
        scores = self.scores(coef)
        if self.n_classes > 2:
            p = probabilities(scores)
            return self.weighted(p * (1 - p))
        each(
            lambda s: losses.to_curvatures(scores[s[0] : s[1]], self._weights[s[0] : s[1]]),
            spans(len(scores), 10),
        )
        return scores[:, None]

    def hessian(self, coef: Floats, size: int | None = None, rough: bool = False) -> Floats:
        """Each row adds a term for each pair of classes, in proportion to both probabilities.

        Draws favour the terms that matter most, so confidently predicted rows cost nothing.
        """
        if self.n_classes == 2:
            return self._gram(self.curvatures(coef)[:, 0], size, rough)
        p = np.ascontiguousarray(self.probabilities(coef).T)
        if size is None:
            every = np.arange(self.design.n_rows)
            return self.sum_over_pairs(lambda j, k: (every, self.weighted(p[j] * p[k])))
        importance = self.weighted(self.design.unusualness)
        by_pair = (p * importance) @ p.T
        np.fill_diagonal(by_pair, 0.0)
        rarity = 1 / np.maximum(by_pair.sum(axis=1), 1e-300)  # each class gets its share of draws

        def drawn(j: int, k: int) -> tuple[Ints, Floats]:
            both = p[j] * p[k]
            step = self.n_classes / size / (rarity[j] + rarity[k])
            chosen, factors = draw(both * importance, step, seed=j * self.n_classes + k)
            weights = 1.0 if self.weights is None else self.weights[chosen]
            return chosen, factors * both[chosen] * weights

        return self.sum_over_pairs(drawn, rough)

    def _gram(self, weights: Floats, size: int | None, rough: bool) -> Floats:
        if size is None:
            return self.design.gram(np.arange(len(weights)), weights)
        mass = weights * self.design.unusualness
        chosen, factors = draw(mass, max(mass.sum() / size, 1e-300), seed=1)
        return self.design.gram(chosen, factors * weights[chosen], rough)

    def sum_over_pairs(self, rows_of: PairRows, rough: bool = False) -> Floats:
        """The sum of weight * v v', where v is a row under one class minus it under another."""
        if self.n_classes == 2:
            return self.design.gram(*rows_of(0, 1), rough)
        classes, width = self.shape
        matrix = np.zeros((classes, width, classes, width))
        pairs = list(combinations(range(classes), 2))

        def fill(pair: tuple[int, int]) -> None:
            j, k = pair
            matrix[j, :, k] = matrix[k, :, j] = -self.design.gram(*rows_of(j, k), rough)

        each(fill, pairs)
        for k in range(classes):
            matrix[k, :, k] = -matrix[k].sum(axis=1)
        return matrix.reshape(classes * width, -1)


class Sample(NamedTuple):
    """Some rows under their own weights, and the factors by which they stand for all."""

    rows: Dataset
    factors: float | Floats

    def standing_for_all(self) -> Dataset:
        """The rows under weights that undo the drawing."""
        return self.rows.with_weights(self.rows.row_weights * self.factors)
