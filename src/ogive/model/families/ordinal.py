"""Ordered classes, with P(Y <= j) = F(threshold_j - x'b).

There is a score for each class but the last, x'b - threshold_j, which grows with the probability
of lying above that class. Under the logit it is the log-odds of doing so.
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

_EMPTY_CLASS: Final = 1e-9  # the distance between its thresholds


class IntervalLoss(NamedTuple):
    """Each row's loss, and its derivatives by the scores below and above the row's class."""

    value: Floats
    below: Floats
    above: Floats
    below_below: Floats
    above_above: Floats
    below_above: Floats


class _Sums(NamedTuple):
    """A block's loss, and its weighted derivatives of the first or of the second order."""

    loss: float
    #: For each row, the derivative by the shared score, as it passes through the score below the
    #: row's class and through that above it.
    below: Floats
    above: Floats
    #: The derivatives by the thresholds: a vector of the first order, or a matrix of the second.
    thresholds: Floats


@np.errstate(all="ignore")
def interval_loss(
    link: Link, below: Floats, above: Floats, has_below: Mask, has_above: Mask
) -> IntervalLoss:
    """-log(F(-above) - F(-below)), in which nothing cancels. Each array has shape (rows,).

    The difference is taken between two left tails or two right tails, whichever are smaller. With
    their losses W for the wider and N for the narrower, it is W - log(1 - exp(W - N)).
    """
    is_left = has_above & ~(has_below & (-below > link.quantile(np.array(0.5))))
    is_inner = has_below & has_above
    wider = link.loss(-np.where(is_left, above, below), is_left)
    narrower = link.loss(-np.where(is_left, below, above), is_left)
    width = _width_loss(np.where(is_inner, narrower.value - wider.value, np.inf))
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
def _width_loss(distances: Floats) -> LogLoss:
    """-log(1 - exp(-distance)), which is infinite where the scores have crossed."""
    odds = 1 / np.expm1(distances)
    return LogLoss(np.where(distances <= 0, np.inf, np.log1p(odds)), -odds, odds * (1 + odds))


class Cumulative(Family):
    """Each score has slopes of its own, so the scores can cross."""

    name, title = "cumulative", "cumulative odds"

    @property
    def n_linear_predictors(self) -> int:
        return self.n_classes - 1

    @property
    def scale(self) -> Scale:
        """The link is applied to minus the score, which matters unless it is symmetric.

        Under the complementary log-log, exp(-b) is the hazard ratio of stopping at a class, so
        exp(b) is its inverse.
        """
        return self.link.scale if self.link.is_symmetric else self.link.scale.negated()

    def linear_predictor_names(self, classes: Sequence[str]) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(classes)]

    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        return list(
            map(
                ParameterGroup,
                self.linear_predictor_names(classes),
                np.eye(self.n_linear_predictors),
            )
        )

    def null_intercepts(self, totals: Floats) -> Floats:
        totals = np.maximum(totals, 1e-12 * totals.sum())
        return -self.link.quantile(totals.cumsum()[:-1] / totals.sum())

    def log_probabilities(self, scores: Floats) -> Floats:
        out = np.empty((len(scores), self.n_classes))
        apply_by_chunks(self._fill_log_probabilities, scores, out)
        return out

    @np.errstate(all="ignore")  # scores that have crossed give NaN
    def _fill_log_probabilities(self, scores: Floats, out: Floats) -> None:
        cuts = np.negative(scores.T, order="C")  # NumPy is slow along short rows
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

    def row_losses(self, scores: Floats, labels: Ints) -> IntervalLoss:
        """Each row's loss and its derivatives, before its weight."""
        rows = np.arange(len(labels))
        below, above = (scores[rows, places] for places in self._neighbours(labels))
        return interval_loss(self.link, below, above, labels > 0, labels < self.n_linear_predictors)

    def _neighbours(self, labels: Ints) -> tuple[Ints, Ints]:
        """The places of the scores below and above each row's class.

        The first and the last class lack one. Its derivatives are zero, so any place will do.
        """
        return np.maximum(labels - 1, 0), np.minimum(labels, self.n_linear_predictors - 1)

    def _by_score(self, labels: Ints, below: Floats, above: Floats) -> Floats:
        """Values at the scores below and above each row's class, in a column for each score."""
        out = np.zeros((len(labels), self.n_linear_predictors))

        def fill(labels: Ints, below: Floats, above: Floats, out: Floats) -> None:
            rows = np.arange(len(labels))
            lower, upper = self._neighbours(labels)
            out[rows, lower] = below
            out[rows, upper] += above

        apply_by_chunks(fill, labels, below, above, out)
        return out

    def loss(self, scores: Floats, labels: Ints, weights: Floats | None) -> float:
        losses = self.row_losses(scores, labels).value
        return float(losses.sum() if weights is None else losses @ weights)

    def loss_derivatives(self, scores: Floats, labels: Ints) -> Floats:
        losses = self.row_losses(scores, labels)
        return self._by_score(labels, losses.below, losses.above)

    def row_hessians(self, scores: Floats, labels: Ints) -> Floats:
        losses = self.row_losses(scores, labels)
        out = np.zeros((len(labels), self.n_linear_predictors, self.n_linear_predictors))
        for k in range(self.n_linear_predictors):
            for j in range(max(k - 1, 0), k + 1):
                out[:, j, k] = out[:, k, j] = _second_derivatives(losses, labels, j, k)
        return out

    def hessian(
        self, block: BlockLike, coef: Floats, draws: int | None = None, rough: bool = False
    ) -> Floats:
        losses = self.row_losses(block.linear_predictors(coef), block.labels)
        losses = IntervalLoss(*map(block.weighted, losses))
        return block.design.grams(
            lambda j, k: _second_derivatives(losses, block.labels, j, k), self.n_linear_predictors
        )


def _second_derivatives(losses: IntervalLoss, labels: Ints, j: int, k: int) -> Floats:
    """Each row's, by the scores j and k, where j is at most k. Empty if all are zero."""
    if j == k:
        return np.where(labels == j, losses.above_above, losses.below_below * (labels == j + 1))
    return losses.below_above * (labels == k) if k == j + 1 else np.zeros(0)


class Ordinal(Cumulative):
    """McCullagh's (1980) model: the slopes are shared, less a threshold for each score.

    A fit therefore needs only one product with the design, however many classes there are.
    """

    name, export_form = "ordinal", "cumulative"
    is_ordered = shares_slopes = True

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
        named = zip(
            self.linear_predictor_names(classes), np.eye(self.n_linear_predictors), strict=True
        )
        thresholds = [ParameterGroup("", -own, name, has_slopes=False) for name, own in named]
        return [*thresholds, ParameterGroup("", np.ones(self.n_linear_predictors), intercept=None)]

    def log_odds_contrast(self, label: int) -> Floats | None:
        """Of that class or a higher one."""
        return np.eye(self.n_linear_predictors)[label - 1] if label else None

    def comparison_title(self, label: str, reference: str | None) -> str:
        return "The odds of a higher class" if self.link.is_canonical else "Towards a higher class"

    def is_valid(self, coef: Floats) -> bool:
        return bool((coef[:, 1:] == coef[0, 1:]).all() and (np.diff(coef[:, 0]) < 0).all())

    def expansion(self, present: Mask, outputs: int) -> tuple[Floats, Floats]:
        passed, places = np.cumsum(present)[:-1], np.arange(self.n_linear_predictors)
        spread = np.eye(outputs)[(passed - 1).clip(0, outputs - 1)]
        ends = NEVER * ((passed == present.sum()) * 1.0 - (passed == 0))
        return spread, ends - _EMPTY_CLASS * (places + 1 - passed)

    def loss_and_parameter_gradient(
        self, block: BlockLike, coef: Floats, layout: ParameterLayout
    ) -> tuple[float, Floats]:
        loss, below, above, thresholds = self._sums(block, coef, is_second=False)
        slopes = block.design.sums(np.add(above, below, out=above))[0, 1:]
        return loss, np.append(thresholds, slopes)

    def shared_working_weights(self, block: BlockLike, coef: Floats) -> Floats:
        sums = self._sums(block, coef, is_second=True)
        return sums.below + sums.above

    def information(self, block: BlockLike, coef: Floats, layout: ParameterLayout) -> Floats:
        _, below, above, thresholds = self._sums(block, coef, is_second=True)
        cross = -block.design.sums(self._by_score(block.labels, below, above))[:, 1:]
        if self.link.is_canonical:
            gram = block.design.gram(np.arange(len(below)), below + above)
        else:  # some weights may be negative
            gram = block.design.grams(lambda _j, _k: below + above, 1)
        return np.block([[thresholds, cross], [cross.T, gram[1:, 1:]]])

    def _sums(self, block: BlockLike, coef: Floats, is_second: bool) -> _Sums:
        shared = block.linear_predictors(np.append(0.0, coef[0, 1:])[None])[:, 0]
        if self.link.is_canonical:
            return _logit_sums(block, shared, coef[:, 0], is_second)
        labels = block.labels
        parts = np.empty((len(IntervalLoss._fields), len(shared)))

        def fill(shared: Floats, labels: Ints, out: Floats) -> None:
            below, above = (shared + coef[places, 0] for places in self._neighbours(labels))
            out.T[:] = interval_loss(
                self.link, below, above, labels > 0, labels < self.n_linear_predictors
            )

        def by_class(values: Floats) -> Floats:
            return np.bincount(labels, values, self.n_classes).astype(np.float64)

        apply_by_chunks(fill, shared, labels, parts.T)
        losses = IntervalLoss(*map(block.weighted, parts))
        loss = float(losses.value.sum())
        if not is_second:
            thresholds = -by_class(losses.below)[1:] - by_class(losses.above)[:-1]
            return _Sums(loss, losses.below, losses.above, thresholds)
        diagonal = by_class(losses.below_below)[1:] + by_class(losses.above_above)[:-1]
        return _Sums(
            loss,
            losses.below_below + losses.below_above,
            losses.above_above + losses.below_above,
            _tridiagonal(diagonal, by_class(losses.below_above)[1:-1]),
        )


def _logit_sums(block: BlockLike, shared: Floats, intercepts: Floats, is_second: bool) -> _Sums:
    """The compiled pass. A logit's probability is expit(below) * expit(-above) times a factor,
    1 - exp(above - below), that all the rows of a class have in common."""
    cuts = np.concatenate([[np.inf], intercepts, [-np.inf]])
    below, above = np.empty((2, len(shared)))

    def of_piece(rows: slice) -> Floats:
        labelled = block.labels[rows], block.targets.weights[rows], is_second
        lower, below[rows], first = threshold_loss(shared[rows], cuts[:-1], -1.0, *labelled)
        upper, above[rows], second = threshold_loss(shared[rows], cuts[1:], 1.0, *labelled)
        if not is_second:
            below[rows] *= -1
        return np.append(first[1:] + (second if is_second else -second)[:-1], lower + upper)

    sums = sum_over_chunks(of_piece, len(shared), 4)
    totals = block.class_totals
    with np.errstate(invalid="ignore"):  # a block may lack a class
        widths = LogLoss(
            *(np.where(totals > 0, totals * part, 0.0) for part in _width_loss(-np.diff(cuts)))
        )
    if is_second:
        diagonal = widths.second[1:] + widths.second[:-1] + sums[:-1]
        thresholds = _tridiagonal(diagonal, -widths.second[1:-1])
    else:
        thresholds = sums[:-1] - np.diff(widths.first)
    return _Sums(float(sums[-1] + widths.value.sum()), below, above, thresholds)


def _tridiagonal(diagonal: Floats, beside: Floats) -> Floats:
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
