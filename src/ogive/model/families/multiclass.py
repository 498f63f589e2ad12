"""Three or more unordered classes, with a linear predictor η_k for each class.

`Softmax` is the multinomial logit, one joint model. `OneVsRest` combines separate binary models.
`base.Family` and `nominal.Nominal` describe the methods and the shapes of their arrays.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError, option
from ogive.model.families.base import BlockLike, Family
from ogive.model.families.links import power_of_e
from ogive.model.families.nominal import Nominal
from ogive.model.families.parameters import ParameterGroup
from ogive.numerics.kernels.sampling import draw_by_step
from ogive.numerics.kernels.threads import each
from ogive.numerics.kernels.vectors import apply_by_chunks
from ogive.numerics.matrices.design import Design, lower_products


@dataclass(frozen=True)
class Softmax(Nominal):
    """The multinomial logit, P(class k) = exp(η_k) / Σ exp(η_j).

    Only differences of η matter, so its parameters compare each class with the first.
    """

    name = "softmax"
    title = "softmax"
    export_form = "softmax"
    is_redundant = True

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
        positions = np.arange(self.n_classes)
        return [
            ParameterGroup(classes[k], 1.0 * (positions == k)) for k in range(1, self.n_classes)
        ]

    def log_odds_contrast(self, label: int) -> Floats | None:
        """The vector c with c'η = η_label - η_0, the log-odds against the first class."""
        return np.subtract(*np.eye(self.n_classes)[[label, 0]]) if label else None

    def comparison_title(self, label: str, reference: str | None) -> str:
        return f"{label} against {'the average class' if reference is None else reference}"

    def probabilities(self, eta: Floats) -> Floats:
        out = np.empty(eta.shape)
        apply_by_chunks(_fill_softmax, eta, out)
        return out

    def log_probabilities(self, eta: Floats) -> Floats:
        shifted = eta - eta.max(axis=1, keepdims=True)
        others = np.exp(shifted)
        # The largest term is exactly 1. Leaving it to log1p keeps the digits of small losses.
        others[np.arange(len(eta)), shifted.argmax(axis=1)] = 0.0
        return np.asarray(shifted - np.log1p(others.sum(axis=1, keepdims=True)))

    def risks_and_jacobian(
        self, design: Design, eta: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The derivative of p_k by another class's η_j is -p_k p_j, and all of them sum to zero."""
        p = self.probabilities(eta)
        risks = np.multiply(p.T, weights, order="C")
        jacobian = np.zeros((self.n_classes, self.n_classes, design.width))
        for k in range(1, self.n_classes):
            jacobian[k, :k] = jacobian[:k, k] = -design.sums(risks[k, :, None] * p[:, :k])
        jacobian[np.diag_indices(self.n_classes)] = -jacobian.sum(axis=1)
        return risks, jacobian

    def row_hessians(self, eta: Floats, labels: Ints) -> Floats:
        p = self.probabilities(eta)
        hessians = -p[:, :, None] * p[:, None, :]
        classes = np.arange(self.n_classes)
        hessians[:, classes, classes] = p * (p @ (1 - np.eye(self.n_classes)))  # 1 - p would cancel
        return hessians

    def predicted_classes(self, eta: Floats, threshold: float) -> Ints:
        return np.asarray(eta.argmax(axis=1))

    def null_intercepts(self, class_totals: Floats) -> Floats:
        return self.sum_to_zero(np.log(np.maximum(class_totals, 1e-12 * class_totals.sum())))

    def class_predictors(self, eta: Floats) -> Floats:
        return eta

    def by_linear_predictor(self, by_class: Floats) -> Floats:
        return by_class

    def row_hessian_roots(self, p: Floats) -> Floats:
        identity = np.eye(self.n_classes)
        # Each class's indicator less p, with 1 - p summed from the others so as not to cancel.
        contrasts = identity * (p @ (1 - identity))[:, None, :] - (1 - identity) * p[:, None, :]
        return np.asarray(np.sqrt(p)[..., None] * contrasts)

    def working_weights(self, block: BlockLike, coef: Floats) -> Floats:
        p = self.probabilities(block.linear_predictors(coef))
        return block.weighted(p * (1 - p))

    def logit_hessian(self, design: Design, chosen: Ints, weights: Floats, p: Floats) -> Floats:
        n_pairs = math.comb(self.n_classes, 2)

        def pair_weights(rows: slice) -> Floats:
            return lower_products(p[rows].T * np.sqrt(weights[rows]), has_diagonal=False)

        return self._sum_over_pairs(design.gram_stack(chosen, pair_weights, n_pairs))

    def margin_gram(self, design: Design, labels: Ints, weights: Floats) -> Floats:
        def of_label(label: int) -> Floats:
            chosen = np.flatnonzero(labels == label)
            return design.gram_stack(chosen, lambda rows: weights[chosen[rows]].T, self.n_classes)

        grams = np.array(each(of_label, range(self.n_classes)))
        later, earlier = np.tril_indices(self.n_classes, -1)
        return self._sum_over_pairs(grams[later, earlier] + grams[earlier, later])

    def _sum_over_pairs(self, grams: Floats) -> Floats:
        """The sum of dd' ⊗ G over pairs of classes, where d is the difference of their indicators.

        `grams` has each pair's G, in the order of `np.tril_indices`.
        """
        width = grams.shape[-1]
        matrix = np.zeros((self.n_classes, width, self.n_classes, width))
        later, earlier = np.tril_indices(self.n_classes, -1)
        matrix[later, :, earlier] = matrix[earlier, :, later] = -grams
        # A diagonal block is minus the sum of the others in its row, since 1 - p would cancel.
        for k in range(self.n_classes):
            matrix[k, :, k] = -matrix[k].sum(axis=1)
        return matrix.reshape(self.n_classes * width, -1)

    def hessian(
        self,
        block: BlockLike,
        coef: Floats,
        draws: int | None = None,
        single_precision: bool = False,
    ) -> Floats:
        """The Hessian, to which each row adds a term of weight p_j p_k for each pair of classes.

        With `draws`, it is estimated from terms sampled in proportion to that weight times the
        row's leverage, so rows that are predicted with confidence cost nothing. A small design
        is never sampled.
        """
        design = block.design
        p = self.probabilities(block.linear_predictors(coef))
        if draws is None or design.has_small_softmax_hessian(self.n_classes):
            return self.logit_hessian(design, np.arange(design.n_rows), block.row_weights, p)
        p = np.ascontiguousarray(p.T)
        importance = block.weighted(design.approximate_leverage)
        by_pair = (p * importance) @ p.T
        np.fill_diagonal(by_pair, 0.0)
        rarity = 1 / np.maximum(by_pair.sum(axis=1), 1e-300)  # each class gets its share of draws

        def sampled_gram(pair: tuple[int, int]) -> Floats:
            j, k = pair
            pair_weights = p[j] * p[k]
            step = self.n_classes / draws / (rarity[j] + rarity[k])
            seed = j * self.n_classes + k
            chosen, sampling_weights = draw_by_step(pair_weights * importance, step, seed)
            weights = 1.0 if block.weights is None else block.weights[chosen]
            sampled_weights = sampling_weights * pair_weights[chosen] * weights
            return design.gram(chosen, sampled_weights, single_precision)

        pairs = [(j, k) for j in range(self.n_classes) for k in range(j)]
        return self._sum_over_pairs(np.array(each(sampled_gram, pairs)))


def _fill_softmax(eta: Floats, out: Floats) -> None:
    """Write each row's softmax in `out`."""
    by_class = eta.T.copy()  # NumPy is slow along short rows
    powers = power_of_e(by_class - by_class.max(axis=0))
    out[:] = (powers / powers.sum(axis=0)).T


_NO_LIKELIHOOD: Final = "Separate models for each class have no joint likelihood."


class OneVsRest(Family):
    """A binary model of each class against the rest, with the risks rescaled to sum to 1.

    The models are fitted separately, so this family only predicts and has no likelihood.
    """

    name = "ovr"
    title = "one against the rest"
    export_form = "normalised sigmoids"

    @property
    def n_linear_predictors(self) -> int:
        return self.n_classes

    @property
    def one_vs_rest_classes(self) -> Sequence[int]:
        return range(self.n_classes)

    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        positions = np.arange(self.n_classes)
        return [ParameterGroup(label, 1.0 * (positions == k)) for k, label in enumerate(classes)]

    def comparison_title(self, label: str, reference: str | None) -> str:
        return f"{label} against the rest"

    def probabilities(self, eta: Floats) -> Floats:
        return Softmax(self.n_classes).probabilities(self.link.log_cdf(eta))

    def log_probabilities(self, eta: Floats) -> Floats:
        return Softmax(self.n_classes).log_probabilities(self.link.log_cdf(eta))

    def predicted_classes(self, eta: Floats, threshold: float) -> Ints:
        return np.asarray(eta.argmax(axis=1))

    def loss_derivatives(self, eta: Floats, labels: Ints) -> Floats:
        raise InputError(_NO_LIKELIHOOD)

    def row_hessians(self, eta: Floats, labels: Ints) -> Floats:
        raise InputError(_NO_LIKELIHOOD)
