"""Two classes, with one score: the log-odds of the event."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.design import Design
from ogive.families.base import BlockLike
from ogive.families.layout import Group
from ogive.families.logit import Logit, PairRows, power_of_e
from ogive.kernels.sampling import draw
from ogive.kernels.vectors import by_rows


@dataclass(frozen=True)
class Binary(Logit):
    """`positive` is the class of the event."""

    n_classes: int = 2
    positive: int = 1
    name, title, export_form, is_redundant = "softmax", "two classes", "sigmoid", False

    @property
    def outputs(self) -> int:
        return 1

    @property
    def event(self) -> int:
        return self.positive

    @property
    def reported_classes(self) -> list[int]:
        return [self.positive]

    def odds_of(self, label: int) -> Floats | None:
        return np.ones(1) if label == self.positive else None

    def score_names(self, classes: Sequence[str]) -> list[str]:
        return [classes[self.positive]]

    def groups(self, classes: Sequence[str]) -> list[Group]:
        return [Group(classes[self.positive], np.ones(1))]

    def kernel_labels(self, labels: Ints) -> Ints:
        return labels if self.positive else 1 - labels

    def _odds_of_second(self, scores: Floats) -> Floats:
        return np.ascontiguousarray(scores[:, 0] if self.positive else -scores[:, 0])

    def probabilities(self, scores: Floats) -> Floats:
        out = np.empty((len(scores), 2))
        by_rows(_both_probabilities, self._odds_of_second(scores), out)
        return out

    def log_probabilities(self, scores: Floats) -> Floats:
        return -np.logaddexp(0.0, self._odds_of_second(scores)[:, None] * [1.0, -1.0])

    def loss(self, scores: Floats, labels: Ints, weights: Floats | None) -> float:
        wrong = self._odds_of_second(scores) * (1 - 2 * labels)
        losses = np.maximum(wrong, 0) + np.log1p(_lesser_odds(wrong))
        return float(losses.sum() if weights is None else losses @ weights)

    def choices(self, scores: Floats, threshold: float) -> Ints:
        happens = self.probabilities(scores)[:, self.positive] >= threshold
        return self.kernel_labels(happens.astype(np.intp))

    def intercepts(self, totals: Floats) -> Floats:
        logs = np.log(np.maximum(totals, 1e-12 * totals.sum()))
        return np.array([logs[self.positive] - logs[1 - self.positive]])

    def class_scores(self, scores: Floats) -> Floats:
        both = np.zeros((*scores.shape[:-1], 2))
        both[..., self.positive] = scores[..., 0]
        return both

    def by_score(self, by_class: Floats) -> Floats:
        return by_class[..., self.positive, None]

    def root_of_curvatures(self, p: Floats) -> Floats:
        return np.sqrt(p[:, 0] * p[:, 1])[:, None, None]

    def own_curvatures(self, block: BlockLike, coef: Floats) -> Floats:
        scores = block.scores(coef)
        by_rows(_to_curvatures, scores)
        return block.weighted(scores)

    def sum_over_pairs(self, design: Design, rows_of: PairRows, rough: bool = False) -> Floats:
        return design.gram(*rows_of(0, 1), rough)

    def hessian(
        self, block: BlockLike, coef: Floats, draws: int | None = None, rough: bool = False
    ) -> Floats:
        """Draws favour the rows that matter most, so confidently predicted ones cost nothing."""
        weights = self.own_curvatures(block, coef)[:, 0]
        if draws is None:
            return block.design.gram(np.arange(len(weights)), weights)
        chosen, factors = draw(weights * block.design.unusualness, draws, seed=1)
        return block.design.gram(chosen, factors * weights[chosen], rough)

    def newton_sums(self, block: BlockLike, coef: Floats) -> tuple[float, Floats, Floats]:
        return block.design.newton_sums(coef, block.targets)


def _lesser_odds(scores: Floats) -> Floats:
    """Those of the less likely class, from which all else follows without losing digits."""
    return power_of_e(-np.abs(scores))


def _both_probabilities(scores: Floats, out: Floats) -> None:
    odds, is_second = _lesser_odds(scores), scores > 0
    larger = 1 / (1 + odds)
    odds *= larger
    out[:, 0], out[:, 1] = np.where(is_second, odds, larger), np.where(is_second, larger, odds)


def _to_curvatures(scores: Floats) -> None:
    odds = _lesser_odds(scores)
    np.divide(odds, np.square(1 + odds), out=scores)
