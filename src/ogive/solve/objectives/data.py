"""Labelled rows: what a fit may ask of them wherever they are, and one block of them in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Self, final

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.model.families.base import Family
from ogive.model.families.binary import Binary
from ogive.model.families.memberships import Membership
from ogive.model.families.nominal import Nominal, PairRows, as_nominal
from ogive.numerics.chunks import Combine, summed
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.kernels.sampling import draw
from ogive.numerics.kernels.vectors import looked_up, tally
from ogive.numerics.matrices.design import Design, frozen, stored
from ogive.numerics.matrices.device import OnDevice


def are_indicators(means: Floats, variances: Floats) -> Mask:
    """Which columns have the moments of one that holds only 0 and 1."""
    return np.isclose(variances, means * (1 - means), rtol=1e-6, atol=1e-14)


class Data(ABC):
    """Rows in blocks, each a `Block`. Whatever must be exact is a sum over the blocks."""

    n_rows: int
    family: Family
    #: The shape of the coefficients: a row for each score.
    shape: tuple[int, int]
    #: The weight of each class.
    class_totals: Floats
    #: Whether reading a row costs so much that each pass might as well sum the Hessian too.
    hessian_is_free = False

    @property
    @abstractmethod
    def subsample(self) -> "Block":
        """Rows in memory that stand for all, to take scales and costs from."""

    @property
    @abstractmethod
    def in_memory(self) -> "Block":
        """All the rows, for work on single rows. Refused where they are not in memory."""

    @abstractmethod
    def map(self, change: Callable[["Block"], "Block"]) -> Self:
        """The data with each block changed."""

    @abstractmethod
    def reduce(self, function: Callable[["Block"], Any], combine: Combine = summed) -> Any:
        """`function` of each block, combined in a fixed order."""

    @abstractmethod
    def centred(self) -> Self:
        """The same data with a centre near each column's middle."""

    @abstractmethod
    def sample(self, size: int) -> "Sample":
        """About `size` rows."""

    @property
    @abstractmethod
    def subsample_with_factors(self) -> "Sample":
        """The pilot rows, with their own weights told apart."""

    @abstractmethod
    def loss_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        """The weighted cross-entropy and its gradient."""

    @abstractmethod
    def hessian(self, coef: Floats, draws: int | None = None, rough: bool = False) -> Floats:
        """The loss's second derivatives, as a new matrix: exact, or from about `draws` rows."""

    @abstractmethod
    def column_sums(self) -> Floats:
        """The weighted sum of the design's rows."""

    @abstractmethod
    def relabelled(self, family: Family, labels: Ints) -> Self:
        """The same rows under another family, in which class k has become `labels[k]`."""

    @property
    def n_classes(self) -> int:
        """How many classes there are."""
        return self.family.n_classes

    @cached_property
    def nominal(self) -> Nominal:
        """The family, for work that needs each linear predictor to have its own slopes."""
        return as_nominal(self.family)

    @property
    def centre(self) -> Floats:
        """What is subtracted from the columns."""
        return self.subsample.design.centre

    @property
    def expansion(self) -> float:
        """The factor on the pilot rows' own weights."""
        return self.n_rows / self.subsample.n_rows

    def stand_in(self, coef: Floats) -> "Block | None":
        """Rows in memory to fit first, where huge cells would make a fit from `coef` crawl."""
        return None

    def least_weight(self) -> float:
        """The least weight of a pilot row that has some."""
        weights = self.subsample.weights
        return 1.0 if weights is None else float(weights[weights > 0].min()) / self.expansion

    def select(self, columns: Ints) -> Self:
        """The same rows under some columns of X."""
        return self.map(lambda block: block.with_design(block.design.select(columns)))

    def parts(self) -> list[Self]:
        """The data of each model that the family fits separately; for most, just these."""
        classes = np.arange(self.n_classes)
        binary = Binary(link=self.family.link)
        return [
            self.relabelled(binary, 1 * (classes == k)) for k in self.family.one_vs_rest_classes
        ] or [self]

    def means(self) -> Floats:
        """The weighted mean of each column as given, after a 1 for the intercept."""
        sums = self.column_sums()
        means: Floats = sums / sums[0]
        means[1:] += self.centre
        return means

    def spreads(self) -> tuple[Floats, Floats]:
        """The means and standard deviations of the design's columns; 0 for a constant one."""
        centred = self.centred()
        moments = centred.reduce(lambda block: block.design.moments(block.row_weights[:, None]))
        means, squares = (sums[0, 1:] / sums[0, 0] for sums in moments)
        if not np.isfinite(squares).all():
            self.refuse_not_finite()
        variances = squares - means**2
        spreads = np.sqrt(np.where(variances > 1e-14 * squares, variances, 0.0))
        return means + (centred.centre - self.centre), spreads

    def standardisation(self) -> tuple[Floats, Floats]:
        """The design's means, and the standard deviations of its numbers; 1 for its levels.

        A product of a level with a number counts as a number.
        """
        means, spreads = self.spreads()
        is_number = self.subsample.design.is_numeric | ~are_indicators(
            means + self.centre, spreads**2
        )
        return means, np.where(is_number & (spreads > 0), spreads, 1.0)

    def refuse_not_finite(self) -> NoReturn:
        """Explain a sum that came out not finite."""
        self.subsample.design.refuse_not_finite()


@final
class Block(Data):
    """One block in memory: a design with a class for each row, and any weights and offset.

    `memberships` say which rows belong together, for a family or a covariance that asks.
    """

    #: The `column_sums`, if a solver has come by them.
    known_sums: Floats | None = None

    def __init__(
        self,
        design: Design,
        labels: Ints,
        family: Family,
        weights: Floats | None = None,
        offset: Floats | None = None,
        memberships: tuple[Membership, ...] = (),
    ) -> None:
        self.design, self.family, self.n_rows = design, family, design.n_rows
        self.labels = frozen(np.ascontiguousarray(labels, np.int32))
        self.weights, self.offset, self.memberships = weights, offset, memberships
        self.shape = (family.n_linear_predictors, design.width)
        #: The same as a fused kernel takes them.
        self.targets = Targets(
            frozen(family.kernel_labels(self.labels)), stored(weights), stored(offset)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (
            self.design,
            self.labels,
            self.family,
            self.weights,
            self.offset,
            self.memberships,
        )

    @cached_property
    def prepared(self) -> Any:
        """What the family keeps between passes."""
        return self.family.prepare(self)

    @property
    def subsample(self) -> "Block":
        return self

    @property
    def in_memory(self) -> "Block":
        return self

    def map(self, change: Callable[["Block"], "Block"]) -> "Block":
        return change(self)

    def reduce(self, function: Callable[["Block"], Any], combine: Combine = summed) -> Any:
        return function(self)

    def centred(self) -> "Block":
        centred = self.with_design(self.design.centred())
        centred.class_totals = self.class_totals  # which took a pass over the labels
        return centred

    def with_design(self, design: Design) -> "Block":
        """The same rows under other columns."""
        return Block(design, self.labels, self.family, self.weights, self.offset, self.memberships)

    def with_weights(self, weights: Floats) -> "Block":
        """The same rows under other weights."""
        return Block(self.design, self.labels, self.family, weights, self.offset, self.memberships)

    def downweighted(self, sizes: Floats) -> "Block":
        """The same rows, weighted down as if their cells were at most ten times typical `sizes`.

        A row's scale has no bearing on aliasing or separation, and a huge one would drown the rest.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            excess = np.maximum(self.design.row_lengths(sizes) / 10, 1.0)
            return self.with_weights(self.row_weights / excess**2)

    def relabelled(self, family: Family, labels: Ints) -> "Block":
        labels = labels.take(self.labels)
        return Block(self.design, labels, family, self.weights, self.offset, self.memberships)

    def followed_by(self, other: "Block") -> "Block":
        """These rows and then another block's, as a copy."""
        weights = None if self.weights is None else np.append(self.weights, other.row_weights)
        offset = None if self.offset is None else np.append(self.offset, other.targets.offset)
        design, labels = self.design.followed_by(other.design), np.append(self.labels, other.labels)
        return Block(design, labels, self.family, weights, offset)

    def take(self, chosen: Ints) -> "Block":
        """A copy of some rows."""
        weights, offset = (None if c is None else c[chosen] for c in (self.weights, self.offset))
        design = self.design.take(chosen)
        memberships = tuple(membership.take(chosen) for membership in self.memberships)
        return Block(design, self.labels[chosen], self.family, weights, offset, memberships)

    def weighted(self, values: Floats) -> Floats:
        """Each row's values times its weight."""
        return values if self.weights is None else (values.T * self.weights).T

    @property
    def row_weights(self) -> Floats:
        """Each row's weight."""
        return np.ones(self.n_rows) if self.weights is None else self.targets.weights

    @cached_property
    def class_totals(self) -> Floats:  # type: ignore[override]
        return tally(self.labels, self.n_classes, self.weights)[:-1].astype(np.float64)

    @property
    def subsample_with_factors(self) -> "Sample":
        return Sample(self, 1.0)

    def sample(self, size: int) -> "Sample":
        """Rare classes and columns are favoured."""
        rarity = 1 / np.maximum(self.class_totals, 1e-300)
        if device := self.on_device:
            by_label = rarity[self.family.kernel_labels(np.arange(self.n_classes))]
            chosen, factors = device.draw_by_class(by_label, self.targets, size)
        else:
            mass = self.weighted(looked_up(rarity, self.labels))
            mass *= self.design.approximate_leverage
            chosen, factors = draw(mass, size)
        return Sample(self.take(chosen), factors)

    @property
    def on_device(self) -> OnDevice | None:
        """The design, if it is on a device that can also do this family's work on each row."""
        is_logit = isinstance(self.family, Nominal) and self.family.link.is_canonical
        return self.design if is_logit and isinstance(self.design, OnDevice) else None

    def working_moments(self, coef: Floats) -> tuple[Floats, Floats]:
        """The columns' sums and sums of squares under the working weights, for each score."""
        if device := self.on_device:
            return device.working_moments(coef, self.targets)
        return self.design.moments(self.nominal.working_weights(self, coef))

    def draw_by_working_weight(self, coef: Floats, count: int) -> tuple[Floats, Ints, Floats]:
        """Draw about `count` rows by their weighted curvatures, fairly to each score.

        Returns each score's total curvature, the rows, and their curvatures times the factors that
        undo the drawing, of shape (rows, scores).
        """
        if (device := self.on_device) and count < self.n_rows:
            totals = np.maximum(device.working_weight_totals(coef, self.targets), 1e-300)
            chosen, factors = device.draw_by_working_weight(1 / totals, coef, self.targets, count)
            curvatures = self.nominal.working_weights(self.take(chosen), coef)
            return totals, chosen, curvatures * factors[:, None]
        curvatures = self.nominal.working_weights(self, coef)
        totals = np.maximum(curvatures.sum(axis=0), 1e-300)
        chosen, factors = draw(curvatures @ (1 / totals) * self.design.approximate_leverage, count)
        return totals, chosen, curvatures[chosen] * factors[:, None]

    def loss_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        return self.family.loss_and_gradient(self, coef)

    def hessian(self, coef: Floats, draws: int | None = None, rough: bool = False) -> Floats:
        if (device := self.on_device) is None:
            return self.family.hessian(self, coef, draws, rough)
        if draws is None or 2 * draws > self.n_rows:
            return device.hessian(coef, self.targets)
        totals = np.ones(1) if len(coef) == 1 else device.working_weight_totals(coef, self.targets)
        by_score = 1 / np.maximum(totals, 1e-300)  # each class gets its share of the draws
        chosen, factors = device.draw_by_working_weight(by_score, coef, self.targets, draws)
        return Sample(self.take(chosen), factors).reweighted().hessian(coef)

    def column_sums(self) -> Floats:
        if self.known_sums is not None:
            return self.known_sums
        plain = self.weights is None
        return self.design.column_sums if plain else self.design.sums(self.targets.weights)[0]

    def linear_predictors(self, coef: Floats) -> Floats:
        """Each row's scores, with the offset."""
        if self.n_rows > 10_000 and self.offset is None and not coef[:, 1:].any():
            return np.tile(coef[:, 0], (self.n_rows, 1))  # a fit's start, which needs no pass
        if self.offset is not None and len(coef) > 1:
            return self.design.linear_predictors(coef) + self.offset[:, None]
        return self.design.linear_predictors(coef, self.targets.offset).reshape(self.n_rows, -1)

    def probabilities(self, coef: Floats) -> Floats:
        """Each row's probability of each class."""
        return self.family.probabilities(self.linear_predictors(coef))

    def margins(self, coef: Floats) -> Floats:
        """How far each row's own class's score exceeds each class's, with no offset."""
        scores = self.nominal.class_predictors(
            self.design.linear_predictors(coef).reshape(self.n_rows, -1)
        )
        return np.take_along_axis(scores, self.labels[:, None], axis=1) - scores

    def sum_over_pairs(self, rows_of: PairRows) -> Floats:
        """The sum of weight * v v', where v is a row under one class minus it under another."""
        return self.nominal.sum_over_pairs(self.design, rows_of)


class Sample(NamedTuple):
    """Some rows under their own weights, and the factors by which they stand for all."""

    rows: Block
    factors: float | Floats

    def reweighted(self) -> Block:
        """The rows under weights that undo the drawing."""
        return self.rows.with_weights(self.rows.row_weights * self.factors)
