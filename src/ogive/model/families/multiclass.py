"""Three or more classes, with a score for each.

One model of two classes for each class against the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError, option
from ogive.model.families.base import BlockLike, Family
from ogive.model.families.links import power_of_e
from ogive.model.families.nominal import Nominal, PairRows
from ogive.model.families.parameters import ParameterGroup
from ogive.numerics.kernels.sampling import draw_by_step
from ogive.numerics.kernels.threads import each
from ogive.numerics.kernels.vectors import apply_by_chunks
from ogive.numerics.matrices.design import Design


@dataclass(frozen=True)
class Softmax(Nominal):
    """The multinomial logit. Its parameters measure each class against the first."""

    name, title, export_form, is_redundant = "softmax", "softmax", "softmax", True

    def __post_init__(self) -> None:
        if not self.link.is_canonical:
            raise InputError(
                f"{option('link', self.link.name)} gives the probability of one side of a "
                f"threshold, and {self.n_classes:,} unordered classes have no such sides. Give "
                f"their {option('order')}, compare each with the rest by "
                f"{option('multiclass', 'ovr')}, or leave out {option('link')}."
            )

    @property
    def n_linear_predictors(self) -> int:
        return self.n_classes

    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        scores = np.arange(self.n_classes)
        return [ParameterGroup(classes[k], 1.0 * (scores == k)) for k in range(1, self.n_classes)]

    def log_odds_contrast(self, label: int) -> Floats | None:
        """Against the first class."""
        return np.subtract(*np.eye(self.n_classes)[[label, 0]]) if label else None

    def comparison_title(self, label: str, reference: str | None) -> str:
        return f"{label} against {'the average class' if reference is None else reference}"

    def probabilities(self, scores: Floats) -> Floats:
        out = np.empty(scores.shape)
        apply_by_chunks(_softmax, scores, out)
        return out

    def log_probabilities(self, scores: Floats) -> Floats:
        shifted = scores - scores.max(axis=1, keepdims=True)
        others = np.exp(shifted)
        others[np.arange(len(scores)), shifted.argmax(axis=1)] = 0.0
        return np.asarray(shifted - np.log1p(others.sum(axis=1, keepdims=True)))

    def predicted_classes(self, scores: Floats, threshold: float) -> Ints:
        return np.asarray(scores.argmax(axis=1))

    def null_intercepts(self, totals: Floats) -> Floats:
        return self.sum_to_zero(np.log(np.maximum(totals, 1e-12 * totals.sum())))

    def class_predictors(self, scores: Floats) -> Floats:
        return scores

    def by_linear_predictor(self, by_class: Floats) -> Floats:
        return by_class

    def row_hessian_roots(self, p: Floats) -> Floats:
        unit = np.eye(self.n_classes)
        # Each class's indicator less p, with 1 - p summed from the others so as not to cancel.
        contrasts = unit * (p @ (1 - unit))[:, None, :] - (1 - unit) * p[:, None, :]
        return np.asarray(np.sqrt(p)[..., None] * contrasts)

    def working_weights(self, block: BlockLike, coef: Floats) -> Floats:
        p = self.probabilities(block.linear_predictors(coef))
        return block.weighted(p * (1 - p))

    def sum_over_pairs(self, design: Design, rows_of: PairRows, rough: bool = False) -> Floats:
        classes = self.n_classes
        matrix = np.zeros((classes, design.width, classes, design.width))

        def fill(pair: tuple[int, int]) -> None:
            j, k = pair
            matrix[j, :, k] = matrix[k, :, j] = -design.gram(*rows_of(j, k), rough)

        each(fill, list(combinations(range(classes), 2)))
        for k in range(classes):
            matrix[k, :, k] = -matrix[k].sum(axis=1)
        return matrix.reshape(classes * design.width, -1)

    def hessian(
        self, block: BlockLike, coef: Floats, draws: int | None = None, rough: bool = False
    ) -> Floats:
        """Each row adds a term for each pair of classes, in proportion to both probabilities.

        Draws favour the terms that matter most, so confidently predicted rows cost nothing.
        """
        design, p = (
            block.design,
            np.ascontiguousarray(self.probabilities(block.linear_predictors(coef)).T),
        )
        if design.is_small_in(len(p)):
            return _at_once(design, p * np.sqrt(block.weighted(np.ones(design.n_rows))))
        if draws is None:
            every = np.arange(design.n_rows)
            return self.sum_over_pairs(design, lambda j, k: (every, block.weighted(p[j] * p[k])))
        importance = block.weighted(design.approximate_leverage)
        by_pair = (p * importance) @ p.T
        np.fill_diagonal(by_pair, 0.0)
        rarity = 1 / np.maximum(by_pair.sum(axis=1), 1e-300)  # each class gets its share of draws

        def drawn(j: int, k: int) -> tuple[Ints, Floats]:
            both = p[j] * p[k]
            step = self.n_classes / draws / (rarity[j] + rarity[k])
            chosen, factors = draw_by_step(both * importance, step, j * self.n_classes + k)
            weights = 1.0 if block.weights is None else block.weights[chosen]
            return chosen, factors * both[chosen] * weights

        return self.sum_over_pairs(design, drawn, rough)


def _at_once(design: Design, roots: Floats) -> Floats:
    """All pairs of classes in one product, given each class's probabilities times root weights."""
    classes, width, own = len(roots), design.width, np.arange(len(roots))
    scaled = (roots[:, None] * design.block(np.arange(design.n_rows)).T.copy()).reshape(
        classes * width, -1
    )
    matrix = -(scaled @ scaled.T).reshape(classes, width, classes, width)
    matrix[own, :, own] = 0.0
    matrix[own, :, own] = -matrix.sum(axis=2)  # 1 - p would cancel
    return np.asarray(matrix.reshape(classes * width, -1))


def _softmax(scores: Floats, out: Floats) -> None:
    by_class = scores.T.copy()  # NumPy is slow along short rows
    powers = power_of_e(by_class - by_class.max(axis=0))
    out[:] = (powers / powers.sum(axis=0)).T


_NO_LIKELIHOOD = "Separate models for each class have no joint likelihood."


class OneVsRest(Family):
    """The parts are fitted apart, and their probabilities are scaled to sum to 1."""

    name, title, export_form = "ovr", "one against the rest", "normalised sigmoids"

    @property
    def n_linear_predictors(self) -> int:
        return self.n_classes

    @property
    def one_vs_rest_classes(self) -> Sequence[int]:
        return range(self.n_classes)

    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        scores = np.arange(self.n_classes)
        return [ParameterGroup(label, 1.0 * (scores == k)) for k, label in enumerate(classes)]

    def comparison_title(self, label: str, reference: str | None) -> str:
        return f"{label} against the rest"

    def probabilities(self, scores: Floats) -> Floats:
        return Softmax(self.n_classes).probabilities(self.link.log_cdf(scores))

    def log_probabilities(self, scores: Floats) -> Floats:
        return Softmax(self.n_classes).log_probabilities(self.link.log_cdf(scores))

    def predicted_classes(self, scores: Floats, threshold: float) -> Ints:
        return np.asarray(scores.argmax(axis=1))

    def loss_derivatives(self, scores: Floats, labels: Ints) -> Floats:
        raise InputError(_NO_LIKELIHOOD)

    def row_hessians(self, scores: Floats, labels: Ints) -> Floats:
        raise InputError(_NO_LIKELIHOOD)
