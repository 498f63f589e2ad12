"""Unordered classes, in which each linear predictor has slopes of its own.

A row's own class gains as its margins over the others grow. Certificates of convergence, the
search for separation, Firth's estimate and the fast penalised solvers all rest on that form.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.model.families.base import BlockLike, Family
from ogive.numerics.kernels import losses
from ogive.numerics.matrices.design import Design

#: Given two classes, some rows and their weights.
PairRows = Callable[[int, int], tuple[Ints, Floats]]


class Nominal(Family):
    """Under the canonical link, the probabilities are the softmax of `class_predictors`."""

    #: Whether adding one vector to every score's coefficients changes nothing.
    is_redundant: ClassVar[bool]

    @abstractmethod
    def class_predictors(self, scores: Floats) -> Floats:
        """A score for each class, along the last axis."""

    @abstractmethod
    def by_linear_predictor(self, by_class: Floats) -> Floats:
        """Slopes by the classes' scores, along the last axis, as slopes by the family's own."""

    @abstractmethod
    def working_weights(self, block: BlockLike, coef: Floats) -> Floats:
        """The weighted second derivative of each row's loss along each of its scores."""

    @abstractmethod
    def sum_over_pairs(self, design: Design, rows_of: PairRows, rough: bool = False) -> Floats:
        """The sum of weight * v v', where v is a row under one class minus it under another."""

    @abstractmethod
    def row_hessian_roots(self, p: Floats) -> Floats:
        """For each row of probabilities, a square matrix R such that R'R is its curvature."""

    def sum_to_zero(self, coef: Floats) -> Floats:
        return coef - coef.mean(axis=0) if self.is_redundant else coef

    def identified(self, coef: Floats) -> Floats:
        """The coefficients of the same model that its groups can make."""
        return coef - coef[0] if self.is_redundant else coef

    def class_derivatives(self, p: Floats, labels: Ints) -> Floats:
        """Probabilities less each row's own class's indicator."""
        residuals, own = p.copy(), (np.arange(len(p)), labels)
        residuals[own] = 0.0
        residuals[own] = -residuals.sum(axis=1)  # 1 - p would cancel
        return residuals

    def margin_weights(self, scores: Floats, labels: Ints) -> Floats:
        """How steeply each row's loss falls as its margin over each class grows."""
        pulls = self.probabilities(scores)
        pulls[np.arange(len(labels)), labels] = 0.0
        return pulls

    def loss_derivatives(self, scores: Floats, labels: Ints) -> Floats:
        return self.by_linear_predictor(self.class_derivatives(self.probabilities(scores), labels))

    def row_hessians(self, scores: Floats, labels: Ints) -> Floats:
        roots = self.row_hessian_roots(self.probabilities(scores))
        return roots.mT @ roots

    def determinant_derivatives(self, scores: Floats, covariances: Floats) -> Floats:
        """The derivatives of the information's log-determinant by each row's scores, unweighted.

        `covariances`, of shape (rows, scores, scores), are those of the rows' estimated scores.
        """
        p = self.probabilities(scores)
        # That by a class's score is its probability times the excess of `away` over its mean.
        cross = np.vecdot(covariances, self.by_linear_predictor(p)[:, None, :])
        away = self.class_predictors(covariances.diagonal(axis1=1, axis2=2) - 2 * cross)
        return self.by_linear_predictor(p * (away - np.vecdot(p, away)[:, None]))

    def bias_derivatives(self, scores: Floats, covariances: Floats) -> Floats:
        """Twice what Firth (1993) adds to each row's score to remove the bias of order 1/n.

        Under the canonical link they are the `determinant_derivatives`.
        """
        return self.determinant_derivatives(scores, covariances)

    def to_loss_derivatives(self, scores: Floats, kernel_labels: Ints, weights: Floats) -> float:
        """Return the weighted loss, and turn the scores into its slopes, in one fused pass."""
        as_stored = scores.reshape(-1) if self.n_linear_predictors == 1 else scores
        return losses.to_loss_derivatives(as_stored, kernel_labels, weights)

    def loss_and_gradient(self, block: BlockLike, coef: Floats) -> tuple[float, Floats]:
        return block.design.loss_and_gradient(coef, block.targets)


def as_nominal(family: Family, what: str = "This") -> Nominal:
    """The family, if it has the form that `what` needs."""
    if not isinstance(family, Nominal):
        raise InputError(
            f"{what} needs one joint model with slopes for each class, and not {family.title}."
        )
    return family
