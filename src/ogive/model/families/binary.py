"""Binary regression: two classes, with one linear predictor η and P(event) = F(η).

Any link is computed in NumPy, or for many rows from tables. The logit has kernels of its own, which
read the design once for the linear predictors, the loss and its derivatives. `base.Family` and
`nominal.Nominal` describe the methods and the shapes of their arrays. A *block* is some rows in
memory, with their design matrix, labels and weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.model.families.base import BlockLike
from ogive.model.families.links import LOGIT, LogLoss, power_of_e
from ogive.model.families.nominal import Nominal
from ogive.model.families.parameters import ParameterGroup
from ogive.model.families.tabulated_losses import tabulated_information, tabulated_loss
from ogive.numerics.kernels.sampling import draw
from ogive.numerics.kernels.vectors import apply_by_chunks
from ogive.numerics.matrices.design import Design

_LEAST_TABULATED_ROWS: Final = 100_000


@dataclass(frozen=True)
class Binary(Nominal):
    """The Bernoulli likelihood. The event is the class numbered `positive`, 0 or 1."""

    n_classes: int = 2
    positive: int = 1
    # The default value of `multiclass`, which a model file records for two classes too.
    name = "softmax"
    title = "two classes"
    export_form = "sigmoid"
    is_redundant = False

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

    def probabilities(self, eta: Floats) -> Floats:
        if not self.link.is_canonical:
            return np.exp(self.log_probabilities(eta))
        out = np.empty((len(eta), 2))
        log_odds_of_second = eta[:, 0] if self.positive else -eta[:, 0]
        apply_by_chunks(_fill_probabilities, np.ascontiguousarray(log_odds_of_second), out)
        return out

    def log_probabilities(self, eta: Floats) -> Floats:
        out = np.empty((len(eta), 2))

        def fill(eta: Floats, rows: Floats) -> None:
            rows[:, self.positive], rows[:, 1 - self.positive] = self.link.log_tails(eta)

        apply_by_chunks(fill, eta[:, 0], out)
        return out

    def risks_and_jacobian(
        self, design: Design, eta: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        risks, rates = np.empty((2, len(eta)))

        def fill(eta: Floats, weights: Floats, risks: Floats, rates: Floats) -> None:
            cdf, density = self.link.cdf_and_density(eta)
            np.multiply(weights, cdf, out=risks)
            np.multiply(weights, density, out=rates)

        apply_by_chunks(fill, eta[:, 0], weights, risks, rates)
        return risks[None], design.sums(rates)[None]

    def loss(self, eta: Floats, labels: Ints, weights: Floats | None) -> float:
        if not self.link.is_symmetric:
            return super().loss(eta, labels, weights)
        # Under a symmetric link, a non-event's probability is F(-η).
        logs = self.link.log_cdf(eta[:, 0] * (2 * self.kernel_labels(labels) - 1))
        return -float(logs.sum() if weights is None else logs @ weights)

    def row_losses(self, eta: Floats, labels: Ints) -> LogLoss:
        """Each row's loss and its derivatives, before its weight, each of shape (rows,).

        Where the loss need not be convex, the second derivative is replaced by its expectation,
        which is never negative. Newton's method is then Fisher scoring.
        """
        loss_arrays = np.empty((3, len(eta)))
        loss = partial(tabulated_loss, self.link) if self._tables_pay(eta) else self.link.loss

        def fill(eta: Floats, classes: Ints, out: Floats) -> None:
            out.T[:] = loss(eta, classes == self.positive)
            if not self.link.is_log_concave:
                out[:, 2] = self.link.information(eta)

        apply_by_chunks(fill, eta[:, 0], labels, loss_arrays.T)
        return LogLoss(*loss_arrays)

    def _tables_pay(self, eta: Floats) -> bool:
        """Whether there are rows enough to be worth a kernel that reads the loss from tables."""
        return not self.link.is_canonical and len(eta) > _LEAST_TABULATED_ROWS

    def loss_derivatives(self, eta: Floats, labels: Ints) -> Floats:
        if not self.link.is_canonical:
            return self.row_losses(eta, labels).first[:, None]
        derivatives = np.empty((len(eta), 1))
        apply_by_chunks(_fill_residuals, eta[:, 0], labels == self.positive, derivatives[:, 0])
        return derivatives

    def row_hessians(self, eta: Floats, labels: Ints) -> Floats:
        if self.link.is_canonical:
            return self.expected_row_hessians(eta, labels)
        return self.link.loss(eta[:, 0], labels == self.positive).second[:, None, None]

    def expected_row_hessians(self, eta: Floats, labels: Ints) -> Floats:
        if not self._tables_pay(eta):
            return self.link.information(eta)[:, :, None]
        information = np.empty(len(eta))

        def fill(eta: Floats, out: Floats) -> None:
            out[:] = tabulated_information(self.link, eta)

        apply_by_chunks(fill, eta[:, 0], information)
        return information[:, None, None]

    @property
    def has_expected_information(self) -> bool:
        return not self.link.is_canonical

    def margin_weights(self, eta: Floats, labels: Ints) -> Floats:
        if self.link.is_canonical:
            return super().margin_weights(eta, labels)
        is_observed = labels[:, None] == np.arange(2)
        return np.where(is_observed, 0.0, np.abs(self.loss_derivatives(eta, labels)))

    def determinant_derivatives(self, eta: Floats, covariances: Floats) -> Floats:
        """Each row's leverage h times w'/w, where w(η) is its expected information."""
        return self._times_leverage(self.link.log_information_derivative, eta, covariances)

    def bias_derivatives(self, eta: Floats, covariances: Floats) -> Floats:
        """Each row's leverage h times F''/F'."""
        return self._times_leverage(self.link.log_density_derivative, eta, covariances)

    @np.errstate(over="ignore", invalid="ignore")  # in rows without information
    def _times_leverage(
        self, function: Callable[[Floats], Floats], eta: Floats, covariances: Floats
    ) -> Floats:
        """A function of η times each row's unweighted leverage, w(η) var(η)."""
        leverages = self.link.information(eta) * covariances[:, 0]
        return np.where(leverages == 0, 0.0, leverages * function(eta))

    def to_loss_derivatives(self, eta: Floats, kernel_labels: Ints, weights: Floats) -> float:
        if self.link.is_canonical:
            return super().to_loss_derivatives(eta, kernel_labels, weights)
        eta = eta.reshape(-1)  # a view, so the caller's array is overwritten
        losses = self.link.loss(eta, kernel_labels == 1)
        factors = weights if len(weights) else 1.0
        eta[:] = factors * losses.first
        return float((factors * losses.value).sum())

    def loss_and_gradient(self, block: BlockLike, coef: Floats) -> tuple[float, Floats]:
        if self.link.is_canonical:
            return super().loss_and_gradient(block, coef)
        losses = self.row_losses(block.linear_predictors(coef), block.labels)
        return _loss_and_gradient(block, losses)

    def predicted_classes(self, eta: Floats, threshold: float) -> Ints:
        is_event = self.probabilities(eta)[:, self.positive] >= threshold
        return self.kernel_labels(is_event.astype(np.intp))

    def null_intercepts(self, class_totals: Floats) -> Floats:
        # The floor keeps the intercept finite if a class has no weight.
        class_totals = np.maximum(class_totals, 1e-12 * class_totals.sum())
        return self.link.quantile(class_totals[[self.positive]] / class_totals.sum())

    def class_predictors(self, eta: Floats) -> Floats:
        by_class = np.zeros((*eta.shape[:-1], 2))
        by_class[..., self.positive] = eta[..., 0]
        return by_class

    def by_linear_predictor(self, by_class: Floats) -> Floats:
        return by_class[..., self.positive, None]

    def row_hessian_roots(self, p: Floats) -> Floats:
        return np.sqrt(p[:, 0] * p[:, 1])[:, None, None]

    def working_weights(self, block: BlockLike, coef: Floats) -> Floats:
        eta = block.linear_predictors(coef)
        if not self.link.is_canonical:
            return block.weighted(self.row_losses(eta, block.labels).second[:, None])
        apply_by_chunks(lambda chunk: np.copyto(chunk, self.link.information(chunk)), eta)
        return block.weighted(eta)

    def logit_hessian(self, design: Design, chosen: Ints, weights: Floats, p: Floats) -> Floats:
        return design.gram(chosen, weights * p[:, 0] * p[:, 1])

    def margin_gram(self, design: Design, labels: Ints, weights: Floats) -> Floats:
        row_weights = weights[:, 0] + weights[:, 1]
        chosen = np.flatnonzero(row_weights > 0)
        return design.gram(chosen, row_weights[chosen])

    def hessian(
        self,
        block: BlockLike,
        coef: Floats,
        draws: int | None = None,
        single_precision: bool = False,
    ) -> Floats:
        """X'WX. A subsample draws rows in proportion to working weight times leverage.

        So rows that are predicted with confidence, which add almost nothing, cost nothing.
        """
        weights = self.working_weights(block, coef)[:, 0]
        if draws is None:
            return block.design.gram(np.arange(len(weights)), weights)
        chosen, sampling_weights = draw(weights * block.design.approximate_leverage, draws, seed=1)
        return block.design.gram(chosen, sampling_weights * weights[chosen], single_precision)

    def newton_sums(self, block: BlockLike, coef: Floats) -> tuple[float, Floats, Floats]:
        if self.link.is_canonical:
            return block.design.newton_sums(coef, block.targets)
        losses = self.row_losses(block.linear_predictors(coef), block.labels)
        hessian = block.design.gram(np.arange(len(block.labels)), block.weighted(losses.second))
        return *_loss_and_gradient(block, losses), hessian


@np.errstate(over="ignore", invalid="ignore")  # a line search rejects such a point
def _loss_and_gradient(block: BlockLike, losses: LogLoss) -> tuple[float, Floats]:
    """A block's weighted loss, and its gradient by the coefficients."""
    gradient = block.design.sums(block.weighted(losses.first))
    return float(block.weighted(losses.value).sum()), gradient


def _fill_residuals(log_odds: Floats, is_event: Mask, out: Floats) -> None:
    """Write p - y in `out`. That is the other class's probability, with a sign."""
    signs = 1.0 - 2.0 * is_event
    np.multiply(signs, LOGIT.cdf_and_density(signs * log_odds)[0], out=out)


def _fill_probabilities(log_odds: Floats, out: Floats) -> None:
    """Write 1 - p and p in the columns of `out`.

    Both come from the odds of the less likely class, so that neither loses digits.
    """
    lesser = power_of_e(-np.abs(log_odds))
    larger = 1 / (1 + lesser)
    lesser *= larger
    out[:, 0] = np.where(log_odds > 0, lesser, larger)
    out[:, 1] = np.where(log_odds > 0, larger, lesser)
