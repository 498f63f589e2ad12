"""Cumulative link models of ordered classes, with P(Y <= j) = F(threshold_j - x'b).

There is a linear predictor for each class but the last, η_j = x'b - threshold_j, which grows with
the probability of lying above class j. Under the logit it is the log-odds of doing so.

A row's likelihood involves only the two predictors that bound its class j: `below` is η_(j-1) and
`above` is η_j, so that P(Y = j) = F(-above) - F(-below). The first class has none below, and the
last none above. `base.Family` describes the methods and the shapes of their arrays. A `block` is
some labelled rows in memory.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.model.families.base import NEVER, BlockLike, Family
from ogive.model.families.links import Link, LogLoss, Scale
from ogive.model.families.parameters import ParameterGroup, ParameterLayout
from ogive.numerics.kernels.losses import threshold_loss
from ogive.numerics.kernels.vectors import apply_by_chunks, sum_over_chunks
from ogive.numerics.matrices.design import Design

#: The distance between the two thresholds of a class that no row has.
_EMPTY_CLASS_WIDTH: Final = 1e-9


class IntervalLoss(NamedTuple):
    """Each row's loss, with its first and second derivatives by `below` and `above`."""

    value: Floats
    below: Floats
    above: Floats
    below_below: Floats
    above_above: Floats
    below_above: Floats


class _Derivatives(NamedTuple):
    """A block's loss, and its weighted derivatives of the first or of the second order."""

    loss: float
    #: Each row's derivative by x'b, in two parts: through the predictor below the row's class, and
    #: through that above it.
    below: Floats
    above: Floats
    #: The derivatives by the thresholds: a vector of the first order, or a matrix of the second.
    thresholds: Floats


@np.errstate(all="ignore")
def interval_loss(
    link: Link, below: Floats, above: Floats, has_below: Mask, has_above: Mask
) -> IntervalLoss:
    """-log(F(-above) - F(-below)), computed without cancellation. Each array has shape (rows,).

    The difference is taken between two left tails or two right tails, whichever are smaller. If W
    is minus the logarithm of the wider tail's probability, and N that of the narrower's, the loss
    is W - log(1 - exp(W - N)). The derivatives follow by the chain rule.
    """
    is_left = has_above & ~(has_below & (-below > link.quantile(np.array(0.5))))
    is_inner = has_below & has_above
    wider = link.loss(-np.where(is_left, above, below), is_left)
    narrower = link.loss(-np.where(is_left, below, above), is_left)
    width = width_loss(np.where(is_inner, narrower.value - wider.value, np.inf))
    # A narrower tail of nothing adds nothing, however steep its own loss is.
    narrower = LogLoss(*(np.where(width.first == 0, 0.0, part) for part in narrower))
    by_wider = wider.first * (width.first - 1)
    by_narrower = -narrower.first * width.first
    wider_wider = wider.second * (1 - width.first) + width.second * wider.first * wider.first
    narrower_narrower = narrower.second * width.first + width.second * narrower.first**2
    return IntervalLoss(
        wider.value + width.value,
        np.where(is_left, by_narrower, by_wider),
        np.where(is_left, by_wider, by_narrower),
        np.where(is_left, narrower_narrower, wider_wider),
        np.where(is_left, wider_wider, narrower_narrower),
        -width.second * wider.first * narrower.first,
    )


@np.errstate(all="ignore")
def width_loss(distances: Floats) -> LogLoss:
    """-log(1 - exp(-distance)) and its derivatives. It is infinite if thresholds have crossed."""
    odds = 1 / np.expm1(distances)
    return LogLoss(np.where(distances <= 0, np.inf, np.log1p(odds)), -odds, odds * (1 + odds))


class Cumulative(Family):
    """The cumulative model with separate slopes for each threshold (non-proportional odds).

    Its linear predictors can cross, which leaves a class without a valid probability.
    """

    name = "cumulative"
    title = "cumulative odds"

    @property
    def n_linear_predictors(self) -> int:
        return self.n_classes - 1

    @property
    def scale(self) -> Scale:
        """The link's scale, negated unless the link is symmetric, since it is applied to -η.

        Under the complementary log-log, exp(-b) is the hazard ratio of stopping at a class, so
        exp(b) is its inverse.
        """
        return self.link.scale if self.link.is_symmetric else self.link.scale.negated()

    def linear_predictor_names(self, classes: Sequence[str]) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(classes)]

    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        names = self.linear_predictor_names(classes)
        return list(map(ParameterGroup, names, np.eye(len(names))))

    def null_intercepts(self, class_totals: Floats) -> Floats:
        class_totals = np.maximum(class_totals, 1e-12 * class_totals.sum())
        return -self.link.quantile(class_totals.cumsum()[:-1] / class_totals.sum())

    def log_probabilities(self, eta: Floats) -> Floats:
        out = np.empty((len(eta), self.n_classes))
        apply_by_chunks(self._fill_log_probabilities, eta, out)
        return out

    @np.errstate(all="ignore")  # predictors that have crossed give NaN
    def _fill_log_probabilities(self, eta: Floats, out: Floats) -> None:
        """Write each class's log(F(b) - F(a)) in `out`, where a and b are the -η that bound it."""
        cuts = np.negative(eta.T, order="C")  # NumPy is slow along short rows
        left, right = self.link.log_tails(cuts)
        if self.link.is_canonical:  # F(b) - F(a) = F(b) (1 - F(a)) (1 - exp(a - b))
            wider = left[1:] + right[:-1]
            log_ratio = cuts[:-1] - cuts[1:]
        else:
            is_left = left[1:] < right[:-1]
            wider = np.where(is_left, left[1:], right[:-1])
            log_ratio = np.where(is_left, left[:-1], right[1:]) - wider
        out[:, 0] = left[0]
        out[:, 1:-1] = (wider + np.log(-np.expm1(log_ratio))).T
        out[:, -1] = right[-1]

    def risks_and_jacobian(
        self, design: Design, eta: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """A rise in η_j moves probability from class j to class j + 1, at the rate F'(-η_j)."""
        flows = design.sums(self.link.density(-eta) * weights[:, None])
        predictors = np.arange(self.n_linear_predictors)
        jacobian = np.zeros((self.n_classes, *flows.shape))
        jacobian[predictors, predictors] = -flows
        jacobian[predictors + 1, predictors] = flows
        return self.probabilities(eta).T * weights, jacobian

    def row_losses(self, eta: Floats, labels: Ints) -> IntervalLoss:
        """Each row's loss and its derivatives, before its weight."""
        rows = np.arange(len(labels))
        below, above = (eta[rows, indices] for indices in self._neighbours(labels))
        return interval_loss(self.link, below, above, labels > 0, labels < self.n_linear_predictors)

    def _neighbours(self, labels: Ints) -> tuple[Ints, Ints]:
        """The columns of η that lie below and above each row's class.

        The first and the last class lack one. Its derivatives are zero, so any column will do.
        """
        return np.maximum(labels - 1, 0), np.minimum(labels, self.n_linear_predictors - 1)

    def _in_columns(self, labels: Ints, below: Floats, above: Floats) -> Floats:
        """A matrix like η, with each row's two values in its `_neighbours` and zeros elsewhere."""
        out = np.zeros((len(labels), self.n_linear_predictors))

        def fill(labels: Ints, below: Floats, above: Floats, out: Floats) -> None:
            rows = np.arange(len(labels))
            lower, upper = self._neighbours(labels)
            out[rows, lower] = below
            out[rows, upper] += above

        apply_by_chunks(fill, labels, below, above, out)
        return out

    def loss(self, eta: Floats, labels: Ints, weights: Floats | None) -> float:
        losses = self.row_losses(eta, labels).value
        return float(losses.sum() if weights is None else losses @ weights)

    def loss_derivatives(self, eta: Floats, labels: Ints) -> Floats:
        losses = self.row_losses(eta, labels)
        return self._in_columns(labels, losses.below, losses.above)

    def row_hessians(self, eta: Floats, labels: Ints) -> Floats:
        losses = self.row_losses(eta, labels)
        out = np.zeros((len(labels), self.n_linear_predictors, self.n_linear_predictors))
        for k in range(self.n_linear_predictors):
            for j in range(max(k - 1, 0), k + 1):
                out[:, j, k] = out[:, k, j] = _second_derivatives(losses, labels, j, k)
        return out

    def hessian(
        self,
        block: BlockLike,
        coef: Floats,
        draws: int | None = None,
        single_precision: bool = False,
    ) -> Floats:
        losses = self.row_losses(block.linear_predictors(coef), block.labels)
        losses = IntervalLoss(*map(block.weighted, losses))
        return block.design.grams(
            lambda j, k: _second_derivatives(losses, block.labels, j, k), self.n_linear_predictors
        )


def _second_derivatives(losses: IntervalLoss, labels: Ints, j: int, k: int) -> Floats:
    """Each row's second derivative by η_j and η_k, for j <= k. Empty if k > j + 1, as it is 0."""
    if j == k:
        return np.where(labels == j, losses.above_above, losses.below_below * (labels == j + 1))
    return losses.below_above * (labels == k) if k == j + 1 else np.zeros(0)


class Ordinal(Cumulative):
    """McCullagh's (1980) model, which under the logit is that of proportional odds.

    All the linear predictors share their slopes, and each has its own threshold. A pass therefore
    needs only one product with the design, however many classes there are. The parameters are the
    thresholds, and then the slopes.
    """

    name = "ordinal"
    export_form = "cumulative"
    is_ordered = True
    shares_slopes = True

    @property
    def title(self) -> str:  # type: ignore[override]
        quantity = self.link.scale.quantity
        if quantity is None:
            return f"ordered {self.link.name}"
        return f"proportional {quantity.removesuffix('s')}s"

    @property
    def non_proportional(self) -> Family:
        return Cumulative(self.n_classes, link=self.link)

    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        identity = np.eye(self.n_linear_predictors)
        thresholds = [
            ParameterGroup("", -unit, intercept=name, has_slopes=False)
            for name, unit in zip(self.linear_predictor_names(classes), identity, strict=True)
        ]
        slopes = ParameterGroup("", np.ones(self.n_linear_predictors), intercept=None)
        return [*thresholds, slopes]

    def log_odds_contrast(self, label: int) -> Floats | None:
        """The vector that picks from η the log-odds of that class or a higher one."""
        return np.eye(self.n_linear_predictors)[label - 1] if label else None

    def comparison_title(self, label: str, reference: str | None) -> str:
        return "The odds of a higher class" if self.link.is_canonical else "Towards a higher class"

    def is_valid(self, coef: Floats) -> bool:
        """Whether the slopes are shared and the thresholds increase."""
        return bool((coef[:, 1:] == coef[0, 1:]).all() and (np.diff(coef[:, 0]) < 0).all())

    def expansion(self, present: Mask, n_fitted: int) -> tuple[Floats, Floats]:
        """Repeat a fitted threshold for each absent class, or put it far out for one at an end."""
        n_present_below = np.cumsum(present)[:-1]
        indices = np.arange(self.n_linear_predictors)
        matrix = np.eye(n_fitted)[(n_present_below - 1).clip(0, n_fitted - 1)]
        ends = NEVER * ((n_present_below == present.sum()) * 1.0 - (n_present_below == 0))
        return matrix, ends - _EMPTY_CLASS_WIDTH * (indices + 1 - n_present_below)

    def loss_and_parameter_gradient(
        self, block: BlockLike, coef: Floats, layout: ParameterLayout
    ) -> tuple[float, Floats]:
        loss, below, above, thresholds = self._derivatives(block, coef, second_order=False)
        slopes = block.design.sums(np.add(above, below, out=above))[0, 1:]
        return loss, np.append(thresholds, slopes)

    def shared_working_weights(self, block: BlockLike, coef: Floats) -> Floats:
        second = self._derivatives(block, coef, second_order=True)
        return second.below + second.above

    def information(self, block: BlockLike, coef: Floats, layout: ParameterLayout) -> Floats:
        _, below, above, thresholds = self._derivatives(block, coef, second_order=True)
        neighbours = self._neighbours(block.labels)
        return threshold_and_slope_products(block.design, thresholds, neighbours, (below, above))

    def _derivatives(self, block: BlockLike, coef: Floats, second_order: bool) -> _Derivatives:
        """A block's loss with its first derivatives, or with those of `second_order`."""
        shared = block.linear_predictors(np.append(0.0, coef[0, 1:])[None])[:, 0]
        if self.link.is_canonical:
            return _logit_derivatives(block, shared, coef[:, 0], second_order)
        labels = block.labels
        loss_arrays = np.empty((len(IntervalLoss._fields), len(shared)))

        def fill(shared: Floats, labels: Ints, out: Floats) -> None:
            below, above = (shared + coef[indices, 0] for indices in self._neighbours(labels))
            has_above = labels < self.n_linear_predictors
            out.T[:] = interval_loss(self.link, below, above, labels > 0, has_above)

        def by_class(values: Floats) -> Floats:
            return np.bincount(labels, values, self.n_classes).astype(np.float64)

        apply_by_chunks(fill, shared, labels, loss_arrays.T)
        losses = IntervalLoss(*map(block.weighted, loss_arrays))
        loss = float(losses.value.sum())
        if not second_order:
            thresholds = -by_class(losses.below)[1:] - by_class(losses.above)[:-1]
            return _Derivatives(loss, losses.below, losses.above, thresholds)
        diagonal = by_class(losses.below_below)[1:] + by_class(losses.above_above)[:-1]
        return _Derivatives(
            loss,
            losses.below_below + losses.below_above,
            losses.above_above + losses.below_above,
            tridiagonal(diagonal, by_class(losses.below_above)[1:-1]),
        )


def _logit_derivatives(
    block: BlockLike, shared: Floats, intercepts: Floats, second_order: bool
) -> _Derivatives:
    """`Ordinal._derivatives` under the logit, by compiled kernels. `shared` is each row's x'b.

    The probability is expit(below) * expit(-above) * (1 - exp(above - below)). So the loss is two
    binary log-losses, and a term that all the rows of a class have in common.
    """
    cuts = np.concatenate([[np.inf], intercepts, [-np.inf]])
    below, above = np.empty((2, len(shared)))

    def of_chunk(rows: slice) -> Floats:
        arguments = block.labels[rows], block.targets.weights[rows], second_order
        below_loss, below[rows], below_by_class = threshold_loss(
            shared[rows], cuts[:-1], -1.0, *arguments
        )
        above_loss, above[rows], above_by_class = threshold_loss(
            shared[rows], cuts[1:], 1.0, *arguments
        )
        if not second_order:
            below[rows] *= -1
            above_by_class = -above_by_class
        return np.append(below_by_class[1:] + above_by_class[:-1], below_loss + above_loss)

    # The binary log-losses' derivative by each threshold, and last their value.
    sums = sum_over_chunks(of_chunk, len(shared), 4)
    class_totals = block.class_totals
    with np.errstate(invalid="ignore"):  # a block may lack a class
        widths = LogLoss(
            *(
                np.where(class_totals > 0, class_totals * part, 0.0)
                for part in width_loss(-np.diff(cuts))
            )
        )
    if second_order:
        diagonal = widths.second[1:] + widths.second[:-1] + sums[:-1]
        thresholds = tridiagonal(diagonal, -widths.second[1:-1])
    else:
        thresholds = sums[:-1] - np.diff(widths.first)
    return _Derivatives(float(sums[-1] + widths.value.sum()), below, above, thresholds)


def threshold_and_slope_products(
    design: Design,
    of_thresholds: Floats,
    neighbours: tuple[Ints, Ints],
    weights: tuple[Floats, Floats],
) -> Floats:
    """A matrix in the thresholds and then the slopes, such as the information: Σ J'WJ over rows.

    J is the Jacobian of the two linear predictors of a row, and W is symmetric.

    Parameters
    ----------
    of_thresholds
        The thresholds' own block of the result.
    neighbours
        The index of each row's lower threshold, and of its upper one.
    weights
        The sum of the first row of each W, and of the second.
    """
    lower, upper = (
        design.group_sums(indices.astype(np.intp), len(of_thresholds), factors)
        for indices, factors in zip(neighbours, weights, strict=True)
    )
    cross = -(lower + upper)[:, 1:]
    of_slopes = design.signed_gram(np.arange(design.n_rows), weights[0] + weights[1])
    return np.block([[of_thresholds, cross], [cross.T, of_slopes[1:, 1:]]])


def tridiagonal(diagonal: Floats, beside: Floats) -> Floats:
    """The symmetric matrix with this diagonal, these entries `beside` it, and zeros elsewhere."""
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
