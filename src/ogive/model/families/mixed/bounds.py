"""A mixed model's observations as binary rows, so that one likelihood serves both kinds of class.

An observation says that its latent outcome lies on one side of a threshold, or between two. Each
such *bound* is a binary row, with its own linear predictor t. An observation of two classes is one
bound. One of the ordered class j has the non-event Y < j at t = threshold_(j-1) - x'b, and then the
event Y <= j at t = threshold_j - x'b. The first and the last class have only one of those.

The probability of an inner class is F(upper t) - F(lower t). Under the logit that is the product of
its bounds' probabilities and of 1 - exp(-width), where the class's *width* is the distance between
its thresholds. Under any other link the two bounds are a *pair*, whose loss is taken together.

The *parameters* are the family's: the intercept or the thresholds, and then the slopes.
"""

from collections.abc import Iterator

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.base import BlockLike
from ogive.model.families.links import Link
from ogive.model.families.ordinal import interval_loss, width_loss


class Bounds:
    """The bounds of a block's observations of two classes, which are just its rows.

    Like a `Design`, it gives products with the matrix that takes parameters to linear predictors.
    """

    #: How x'b and the random effects enter a bound's linear predictor.
    sign = 1.0

    def __init__(self, block: BlockLike, link: Link) -> None:
        self._block = block
        self._design = block.design
        self.link = link
        #: The number of parameters.
        self.width = block.design.width
        #: For each bound: the block's row that it is of, and 1 if it is an event or else 0.
        self.rows: Ints = np.arange(block.design.n_rows)
        self.events: Ints = block.targets.labels
        #: Which bounds are a class's lower one with its upper one next.
        self.opens_interval = np.zeros(len(self.rows), bool)

    def parameters(self, coef: Floats) -> Floats:
        """The parameters in the family's matrix of coefficients."""
        return np.asarray(coef[0])

    def coefficients(self, parameters: Floats) -> Floats:
        """The family's matrix of coefficients, of shape (linear predictors, design columns)."""
        return parameters[None]

    def linear_predictors(self, parameters: Floats) -> Floats:
        """Each bound's t, with any offset but without the random effects."""
        return self._block.linear_predictors(parameters[None])[:, 0]

    def sums(self, factors: Floats) -> Floats:
        """The gradient by the parameters, given the derivative by each bound's t."""
        return np.asarray(self._design.sums(factors)[0])

    def block(self, chosen: Ints) -> Floats:
        """What each parameter multiplies in the t of some bounds."""
        return self._design.block(chosen)

    def gram(self, weights: Floats) -> Floats:
        """The weighted Gram matrix of the `block` of all bounds."""
        return self._design.gram(self.rows, weights)

    def row_chunks(self) -> Iterator[Ints]:
        """The bounds' numbers, in runs that are short enough for `block`."""
        for rows in self._design.row_chunks():
            yield np.arange(*np.searchsorted(self.rows, [rows[0], rows[-1] + 1]))

    def width_loss(self, parameters: Floats) -> tuple[float, Floats]:
        """The loss that the bounds leave out, with its gradient. Infinite if thresholds cross."""
        return 0.0, np.zeros(self.width)

    def width_information(self, predictors: Floats) -> Floats:
        """What the widths add to the `gram` of the bounds' working weights, given each one's t."""
        return np.zeros((self.width, self.width))


class OrderedBounds(Bounds):
    """The bounds of a block's observations of ordered classes."""

    sign = -1.0

    def __init__(self, block: BlockLike, link: Link, n_classes: int) -> None:
        super().__init__(block, link)
        self._n_thresholds = n_classes - 1
        self.width += self._n_thresholds - 1
        has_bound = np.column_stack([block.labels > 0, block.labels < self._n_thresholds])
        self.rows, is_upper = np.nonzero(has_bound)
        self.events = is_upper.astype(self.events.dtype)
        self.opens_interval = has_bound[self.rows, 1] & (is_upper == 0)
        self._thresholds = block.labels[self.rows] - 1 + is_upper
        #: The matrix that takes the parameters to the inner classes' widths.
        self._to_widths = np.diff(np.eye(self._n_thresholds, self.width), axis=0)

    def parameters(self, coef: Floats) -> Floats:
        return np.append(-coef[:, 0], coef[0, 1:])

    def coefficients(self, parameters: Floats) -> Floats:
        thresholds, slopes = np.split(parameters, [self._n_thresholds])
        return np.column_stack([-thresholds, np.tile(slopes, (len(thresholds), 1))])

    def linear_predictors(self, parameters: Floats) -> Floats:
        shared = super().linear_predictors(np.append(0.0, parameters[self._n_thresholds :]))
        return np.asarray(parameters.take(self._thresholds) - shared.take(self.rows))

    def sums(self, factors: Floats) -> Floats:
        by_thresholds = np.bincount(self._thresholds, factors, self._n_thresholds)
        by_row = np.bincount(self.rows, factors).astype(np.float64)
        return np.concatenate([by_thresholds, -super().sums(by_row)[1:]])

    def block(self, chosen: Ints) -> Floats:
        indicators = self._thresholds[chosen, None] == np.arange(self._n_thresholds)
        return np.hstack([indicators, -super().block(self.rows[chosen])[:, 1:]])

    def gram(self, weights: Floats) -> Floats:
        blocks = ((self.block(chosen), weights[chosen]) for chosen in self.row_chunks())
        return np.asarray(sum((block.T * factors) @ block for block, factors in blocks))

    def width_loss(self, parameters: Floats) -> tuple[float, Floats]:
        widths = self._to_widths @ parameters
        if not (widths > 0).all():
            return np.inf, np.zeros(self.width)
        if not self.link.is_canonical:
            return super().width_loss(parameters)
        totals = self._block.class_totals[1:-1]
        loss = width_loss(widths)
        return float(totals @ loss.value), (totals * loss.first) @ self._to_widths

    def width_information(self, predictors: Floats) -> Floats:
        lower = np.flatnonzero(self.opens_interval)
        both = np.ones(len(lower), bool)
        losses = interval_loss(self.link, -predictors[lower], -predictors[lower + 1], both, both)
        by_row = -losses.below_above * self._block.row_weights[self.rows[lower]]
        by_width = np.bincount(self._thresholds[lower], by_row, len(self._to_widths))
        return np.asarray((self._to_widths.T * by_width) @ self._to_widths)
