"""Two classes, with one linear predictor η and P(event) = F(η).

Any link is computed in NumPy. The canonical one has compiled passes as well, which read the design
once for the linear predictors, the loss and its derivatives.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.base import BlockLike
from ogive.model.families.links import LogLoss, power_of_e
from ogive.model.families.nominal import Nominal, PairRows
from ogive.model.families.parameters import ParameterGroup
from ogive.numerics.kernels.sampling import draw
from ogive.numerics.kernels.vectors import apply_by_chunks
from ogive.numerics.matrices.design import Design


@dataclass(frozen=True)
class Binary(Nominal):
    """`positive` is the class of the event."""

    n_classes: int = 2
    positive: int = 1
    name, title, export_form, is_redundant = "softmax", "two classes", "sigmoid", False

    @property
    def n_linear_predictors(self) -> int:
        return 1

    @property
    def event(self) -> int:
        return self.positive

    @property
    def reported_classes(self) -> list[int]:
        return [self.positive]

    def log_odds_contrast(self, label: int) -> Floats | None:
        return np.ones(1) if label == self.positive else None

    def linear_predictor_names(self, classes: Sequence[str]) -> list[str]:
        return [classes[self.positive]]

    def parameter_groups(self, classes: Sequence[str]) -> list[ParameterGroup]:
        return [ParameterGroup(classes[self.positive], np.ones(1))]

    def kernel_labels(self, labels: Ints) -> Ints:
        return labels if self.positive else 1 - labels

    def probabilities(self, scores: Floats) -> Floats:
        if not self.link.is_canonical:
            return np.exp(self.log_probabilities(scores))
        out = np.empty((len(scores), 2))
        log_odds_of_second = scores[:, 0] if self.positive else -scores[:, 0]
        apply_by_chunks(_both_probabilities, np.ascontiguousarray(log_odds_of_second), out)
        return out

    def log_probabilities(self, scores: Floats) -> Floats:
        out = np.empty((len(scores), 2))

        def fill(eta: Floats, rows: Floats) -> None:
            rows[:, self.positive], rows[:, 1 - self.positive] = self.link.log_tails(eta)

        apply_by_chunks(fill, scores[:, 0], out)
        return out

    def loss(self, scores: Floats, labels: Ints, weights: Floats | None) -> float:
        if not self.link.is_symmetric:
            return super().loss(scores, labels, weights)
        logs = self.link.log_cdf(scores[:, 0] * (2 * self.kernel_labels(labels) - 1))
        return -float(logs.sum() if weights is None else logs @ weights)

    def row_losses(self, scores: Floats, labels: Ints) -> LogLoss:
        """Each row's loss and its derivatives, before its weight, each of shape (rows,).

        Where the loss need not be convex, the second derivative is replaced by its expectation,
        which is never negative. Newton's method is then Fisher scoring.
        """
        parts = np.empty((3, len(scores)))

        def fill(eta: Floats, classes: Ints, out: Floats) -> None:
            out.T[:] = self.link.loss(eta, classes == self.positive)
            if not self.link.is_log_concave:
                out[:, 2] = self.link.information(eta)

        apply_by_chunks(fill, scores[:, 0], labels, parts.T)
        return LogLoss(*parts)

    def loss_derivatives(self, scores: Floats, labels: Ints) -> Floats:
        if self.link.is_canonical:
            return super().loss_derivatives(scores, labels)
        return self.row_losses(scores, labels).first[:, None]

    def row_hessians(self, scores: Floats, labels: Ints) -> Floats:
        if self.link.is_canonical:
            return self.expected_row_hessians(scores, labels)
        return self.link.loss(scores[:, 0], labels == self.positive).second[:, None, None]

    def expected_row_hessians(self, scores: Floats, labels: Ints) -> Floats:
        return self.link.information(scores)[:, :, None]

    @property
    def has_expected_information(self) -> bool:
        return not self.link.is_canonical

    def margin_weights(self, scores: Floats, labels: Ints) -> Floats:
        if self.link.is_canonical:
            return super().margin_weights(scores, labels)
        return np.where(
            labels[:, None] == np.arange(2), 0.0, np.abs(self.loss_derivatives(scores, labels))
        )

    def determinant_derivatives(self, scores: Floats, covariances: Floats) -> Floats:
        return self._times_leverage(self.link.log_information_derivative, scores, covariances)

    def bias_derivatives(self, scores: Floats, covariances: Floats) -> Floats:
        return self._times_leverage(self.link.log_density_derivative, scores, covariances)

    @np.errstate(over="ignore", invalid="ignore")  # in rows without information
    def _times_leverage(
        self, function: Callable[[Floats], Floats], scores: Floats, covariances: Floats
    ) -> Floats:
        leverages = self.link.information(scores) * covariances[:, 0]
        return np.where(leverages == 0, 0.0, leverages * function(scores))

    def to_loss_derivatives(self, scores: Floats, kernel_labels: Ints, weights: Floats) -> float:
        if self.link.is_canonical:
            return super().to_loss_derivatives(scores, kernel_labels, weights)
        eta = scores.reshape(-1)
        losses = self.link.loss(eta, kernel_labels == 1)
        factors = weights if len(weights) else 1.0
        eta[:] = factors * losses.first
        return float((factors * losses.value).sum())

    def loss_and_gradient(self, block: BlockLike, coef: Floats) -> tuple[float, Floats]:
        if self.link.is_canonical:
            return super().loss_and_gradient(block, coef)
        return _summed(block, self.row_losses(block.linear_predictors(coef), block.labels))

    def predicted_classes(self, scores: Floats, threshold: float) -> Ints:
        happens = self.probabilities(scores)[:, self.positive] >= threshold
        return self.kernel_labels(happens.astype(np.intp))

    def null_intercepts(self, totals: Floats) -> Floats:
        totals = np.maximum(totals, 1e-12 * totals.sum())
        return self.link.quantile(totals[[self.positive]] / totals.sum())

    def class_predictors(self, scores: Floats) -> Floats:
        both = np.zeros((*scores.shape[:-1], 2))
        both[..., self.positive] = scores[..., 0]
        return both

    def by_linear_predictor(self, by_class: Floats) -> Floats:
        return by_class[..., self.positive, None]

    def row_hessian_roots(self, p: Floats) -> Floats:
        return np.sqrt(p[:, 0] * p[:, 1])[:, None, None]

    def working_weights(self, block: BlockLike, coef: Floats) -> Floats:
        scores = block.linear_predictors(coef)
        if not self.link.is_canonical:
            return block.weighted(self.row_losses(scores, block.labels).second[:, None])
        apply_by_chunks(lambda eta: np.copyto(eta, self.link.information(eta)), scores)
        return block.weighted(scores)

    def sum_over_pairs(self, design: Design, rows_of: PairRows, rough: bool = False) -> Floats:
        return design.gram(*rows_of(0, 1), rough)

    def hessian(
        self, block: BlockLike, coef: Floats, draws: int | None = None, rough: bool = False
    ) -> Floats:
        """Draws favour the rows that matter most, so confidently predicted ones cost nothing."""
        weights = self.working_weights(block, coef)[:, 0]
        if draws is None:
            return block.design.gram(np.arange(len(weights)), weights)
        chosen, factors = draw(weights * block.design.approximate_leverage, draws, seed=1)
        return block.design.gram(chosen, factors * weights[chosen], rough)

    def newton_sums(self, block: BlockLike, coef: Floats) -> tuple[float, Floats, Floats]:
        if self.link.is_canonical:
            return block.design.newton_sums(coef, block.targets)
        losses = self.row_losses(block.linear_predictors(coef), block.labels)
        hessian = block.design.gram(np.arange(len(block.labels)), block.weighted(losses.second))
        return *_summed(block, losses), hessian


@np.errstate(over="ignore", invalid="ignore")  # a line search rejects such a point
def _summed(block: BlockLike, losses: LogLoss) -> tuple[float, Floats]:
    """A block's weighted loss, and its gradient by the coefficients."""
    gradient = block.design.sums(block.weighted(losses.first))
    return float(block.weighted(losses.value).sum()), gradient


def _both_probabilities(log_odds: Floats, out: Floats) -> None:
    """Both follow from the odds of the less likely class, without losing digits."""
    lesser = power_of_e(-np.abs(log_odds))
    larger = 1 / (1 + lesser)
    lesser *= larger
    out[:, 0] = np.where(log_odds > 0, lesser, larger)
    out[:, 1] = np.where(log_odds > 0, larger, lesser)
