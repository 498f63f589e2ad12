"""Ordered classes, whose scores are the log-odds of lying above each class but the last.

A row's probability is expit(a) - expit(b), of the scores below and above its class. That is
expit(a) * expit(-b) * (1 - exp(b - a)), in which nothing cancels.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints, Mask
from ogive.families.base import NEVER, BlockLike, Family
from ogive.families.layout import Group, Layout
from ogive.families.logit import power_of_e
from ogive.kernels.ordered import one_side
from ogive.kernels.vectors import by_rows, in_pieces

_EMPTY_CLASS = 1e-9  # the distance between its thresholds


class _Side(NamedTuple):
    """log(1 + exp(margin)), and its first two derivatives."""

    loss: Floats
    slope: Floats
    curvature: Floats

    @classmethod
    def at(cls, margins: Floats) -> "_Side":
        odds = power_of_e(-np.abs(margins))
        larger = 1 / (1 + odds)
        lesser = odds * larger
        loss = np.maximum(margins, 0) + np.log1p(odds)
        return cls(loss, np.where(margins > 0, larger, lesser), lesser * larger)


class _Sums(NamedTuple):
    """A block's loss, one kind of derivative by row and by threshold, and the classes' gaps."""

    loss: float
    below: Floats
    above: Floats
    by_threshold: Floats
    gaps: _Side


@np.errstate(all="ignore")
def _gap(distances: Floats) -> _Side:
    """-log(1 - exp(-distance)), which is infinite where the scores have crossed."""
    push = 1 / np.expm1(distances)
    return _Side(np.where(distances <= 0, np.inf, np.log1p(push)), -push, push * (1 + push))


def _padded(scores: Floats) -> Floats:
    ends = np.full((*scores.shape[:-1], 1), np.inf)
    return np.concatenate([ends, scores, -ends], axis=-1)


class Cumulative(Family):
    """Each score has slopes of its own, so the scores can cross."""

    name, title = "cumulative", "cumulative odds"

    @property
    def outputs(self) -> int:
        return self.n_classes - 1

    def score_names(self, classes: Sequence[str]) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(classes)]

    def groups(self, classes: Sequence[str]) -> list[Group]:
        return list(map(Group, self.score_names(classes), np.eye(self.outputs)))

    def intercepts(self, totals: Floats) -> Floats:
        totals = np.maximum(totals, 1e-12 * totals.sum())
        return np.asarray(np.log(totals[::-1].cumsum()[-2::-1] / totals.cumsum()[:-1]))

    def log_probabilities(self, scores: Floats) -> Floats:
        out = np.empty((len(scores), self.n_classes))
        by_rows(_log_probabilities, scores, out)
        return out

    def _sides(self, scores: Floats, labels: Ints) -> tuple[_Side, _Side, _Side]:
        padded, rows = _padded(scores), np.arange(len(labels))
        below, above = padded[rows, labels], padded[rows, labels + 1]
        return _Side.at(-below), _Side.at(above), _gap(below - above)

    def loss(self, scores: Floats, labels: Ints, weights: Floats | None) -> float:
        losses = np.sum([side.loss for side in self._sides(scores, labels)], axis=0)
        return float(losses.sum() if weights is None else losses @ weights)

    def residuals(self, scores: Floats, labels: Ints) -> Floats:
        (below, above, gap), rows = self._sides(scores, labels), np.arange(len(labels))
        out = np.zeros((len(labels), self.n_classes + 1))
        out[rows, labels], out[rows, labels + 1] = gap.slope - below.slope, above.slope - gap.slope
        return out[:, 1:-1]

    def _entries(self, sides: Sequence[_Side], labels: Ints, j: int, k: int) -> Floats:
        """Each row's second derivative by the scores j and k, where j is at most k."""
        below, above, gap = (side.curvature for side in sides)
        if j == k:
            return np.where(labels == j, above + gap, np.where(labels == j + 1, below + gap, 0.0))
        return np.where(labels == k, -gap, 0.0) if k == j + 1 else np.zeros(0)

    def curvatures(self, scores: Floats, labels: Ints) -> Floats:
        sides, out = self._sides(scores, labels), np.zeros((len(labels), *[self.outputs] * 2))
        for k in range(self.outputs):
            for j in range(max(k - 1, 0), k + 1):
                out[:, j, k] = out[:, k, j] = self._entries(sides, labels, j, k)
        return out

    def hessian(
        self, block: BlockLike, coef: Floats, draws: int | None = None, rough: bool = False
    ) -> Floats:
        sides = self._sides(block.scores(coef), block.labels)
        sides = [side._replace(curvature=block.weighted(side.curvature)) for side in sides]  # type: ignore[assignment]
        return block.design.grams(
            lambda j, k: self._entries(sides, block.labels, j, k), self.outputs
        )


def _log_probabilities(scores: Floats, out: Floats) -> None:
    by_score = scores.T.copy()  # NumPy is slow along short rows
    tail, logs = np.log1p(power_of_e(-np.abs(by_score))), np.zeros(out.shape[::-1])
    logs[1:] -= np.maximum(-by_score, 0) + tail
    logs[:-1] -= np.maximum(by_score, 0) + tail
    with np.errstate(all="ignore"):
        logs[1:-1] += np.log(-np.expm1(by_score[1:] - by_score[:-1]))
    out[:] = logs.T


class Ordinal(Cumulative):
    """Proportional odds (McCullagh, 1980): the slopes are shared, less a threshold for each score.

    A fit therefore needs only one product with the design, however many classes there are.
    """

    name, title, export_form = "ordinal", "proportional odds", "cumulative"
    is_ordered = shares_slopes = True

    @property
    def freed(self) -> Family:
        return Cumulative(self.n_classes)

    def groups(self, classes: Sequence[str]) -> list[Group]:
        named = zip(self.score_names(classes), np.eye(self.outputs), strict=True)
        thresholds = [Group("", -own, name, has_slopes=False) for name, own in named]
        return [*thresholds, Group("", np.ones(self.outputs), intercept=None)]

    def odds_of(self, label: int) -> Floats | None:
        """Of that class or a higher one."""
        return np.eye(self.outputs)[label - 1] if label else None

    def comparison(self, label: str, reference: str | None) -> str:
        return "The odds of a higher class"

    def is_valid(self, coef: Floats) -> bool:
        return bool((coef[:, 1:] == coef[0, 1:]).all() and (np.diff(coef[:, 0]) < 0).all())

    def widening(self, present: Mask, outputs: int) -> tuple[Floats, Floats]:
        passed, places = np.cumsum(present)[:-1], np.arange(self.outputs)
        spread = np.eye(outputs)[(passed - 1).clip(0, outputs - 1)]
        ends = NEVER * ((passed == present.sum()) * 1.0 - (passed == 0))
        return spread, ends - _EMPTY_CLASS * (places + 1 - passed)

    def _both_sides(self, block: BlockLike, coef: Floats, bends: bool) -> _Sums:
        """The rows' slopes, or their curvatures if it `bends`, by the scores below and above."""
        shared = block.scores(np.append(0.0, coef[0, 1:])[None])[:, 0]
        cuts, (below, above) = _padded(coef[:, 0]), np.empty((2, len(shared)))

        def of_piece(rows: slice) -> Floats:
            own = block.labels[rows], block.targets.weights[rows], bends
            lower, below[rows], first = one_side(shared[rows], cuts[:-1], -1.0, *own)
            upper, above[rows], second = one_side(shared[rows], cuts[1:], 1.0, *own)
            return np.append(first[1:] + (second if bends else -second)[:-1], lower + upper)

        sums, totals = in_pieces(of_piece, len(shared), 4), block.class_totals
        with np.errstate(invalid="ignore"):  # a block may lack a class
            gaps = _Side(
                *(np.where(totals > 0, totals * part, 0.0) for part in _gap(-np.diff(cuts)))
            )
        return _Sums(float(sums[-1] + gaps.loss.sum()), below, above, sums[:-1], gaps)

    def slopes(self, block: BlockLike, coef: Floats, layout: Layout) -> tuple[float, Floats]:
        loss, below, above, by_threshold, gaps = self._both_sides(block, coef, bends=False)
        slopes = block.design.sums(np.subtract(above, below, out=above))[0, 1:]
        return loss, np.append(by_threshold - np.diff(gaps.slope), slopes)

    def shift_curvatures(self, block: BlockLike, coef: Floats) -> Floats:
        found = self._both_sides(block, coef, bends=True)
        return found.below + found.above

    def information(self, block: BlockLike, coef: Floats, layout: Layout) -> Floats:
        _, below, above, by_threshold, gaps = self._both_sides(block, coef, bends=True)
        design, rows = block.design, np.arange(len(below))
        by_score = np.zeros((len(rows), self.outputs))

        def spread(labels: Ints, below: Floats, above: Floats, out: Floats) -> None:
            # The sides beyond the first and the last class have no curvature, so any place will do.
            out[rows[: len(out)], (labels - 1).clip(0)] = below
            out[rows[: len(out)], labels.clip(None, self.outputs - 1)] += above

        by_rows(spread, block.labels, below, above, by_score)
        cross, inner = -design.sums(by_score)[:, 1:], np.diag(gaps.curvature[1:-1], 1)
        own = np.diag(gaps.curvature[1:] + gaps.curvature[:-1] + by_threshold) - inner - inner.T
        slopes = design.gram(rows, below + above)[1:, 1:]
        return np.block([[own, cross], [cross.T, slopes]])
