"""What the binary and the multinomial family share: unordered classes with separate slopes.

Each class has a predictor, and a row's *margin* over another class is its own class's predictor
less that one's. The row's loss falls as its margins grow. Proofs of convergence, the search for
separation, Firth's estimate and the fast penalised solvers all rest on that form.

Arrays are as in `base`: `eta` is (rows, K) for K linear predictors, and the probabilities `p` are
(rows, classes). A `block` is some labelled rows in memory.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.model.families.base import BlockLike, Family
from ogive.numerics.kernels import losses
from ogive.numerics.matrices.design import Design


class Nominal(Family):
    """A family whose probabilities, under the logit, are the softmax of `class_predictors`."""

    #: Whether adding one vector to the coefficients of every linear predictor changes nothing.
    is_redundant: ClassVar[bool]

    @abstractmethod
    def class_predictors(self, eta: Floats) -> Floats:
        """η as a predictor for each class, along the last axis. A binary non-event gets 0."""

    @abstractmethod
    def by_linear_predictor(self, by_class: Floats) -> Floats:
        """Derivatives by the `class_predictors`, along the last axis, as derivatives by η."""

    @abstractmethod
    def working_weights(self, block: BlockLike, coef: Floats) -> Floats:
        """The diagonal of each row's Hessian by η, times the row's weight: (rows, K)."""

    @abstractmethod
    def logit_hessian(self, design: Design, chosen: Ints, weights: Floats, p: Floats) -> Floats:
        """The Hessian by ``coef.ravel()`` of the `chosen` rows, given their weights and p."""

    @abstractmethod
    def margin_gram(self, design: Design, labels: Ints, weights: Floats) -> Floats:
        """The sum of weight * vv' over all margins, where v is one's gradient by ``coef.ravel()``.

        `weights` has the shape (rows, classes), and is zero at each row's own class.
        """

    @abstractmethod
    def row_hessian_roots(self, p: Floats) -> Floats:
        """For each row, a matrix R of shape (K, K) such that R'R is the logit's Hessian by η."""

    def sum_to_zero(self, coef: Floats) -> Floats:
        return coef - coef.mean(axis=0) if self.is_redundant else coef

    def identified(self, coef: Floats) -> Floats:
        """Equivalent coefficients with the first class as the reference, if they are redundant."""
        return coef - coef[0] if self.is_redundant else coef

    def class_derivatives(self, p: Floats, labels: Ints) -> Floats:
        """p - y, where y indicates each row's class: the logit's derivatives by each class."""
        derivatives = p.copy()
        observed = (np.arange(len(p)), labels)
        derivatives[observed] = 0.0
        derivatives[observed] = -derivatives.sum(axis=1)  # 1 - p would cancel
        return derivatives

    def margin_weights(self, eta: Floats, labels: Ints) -> Floats:
        """Minus the derivative of each row's loss by its margin over each class: (rows, classes).

        Under the logit it is that class's probability. It is 0 for the row's own class.
        """
        weights = self.probabilities(eta)
        weights[np.arange(len(labels)), labels] = 0.0
        return weights

    def loss_derivatives(self, eta: Floats, labels: Ints) -> Floats:
        return self.by_linear_predictor(self.class_derivatives(self.probabilities(eta), labels))

    def row_hessians(self, eta: Floats, labels: Ints) -> Floats:
        roots = self.row_hessian_roots(self.probabilities(eta))
        return roots.mT @ roots

    def determinant_derivatives(self, eta: Floats, covariances: Floats) -> Floats:
        """The derivatives of the information's log-determinant by each row's η, unweighted.

        `covariances`, of shape (rows, K, K), are those of each row's estimated η. Half the
        log-determinant is the logarithm of Jeffreys's prior.
        """
        p = self.probabilities(eta)
        # The derivative by class c's predictor is p_c (v_c - sum(p * v)), where v_c is the variance
        # of that predictor less the p-weighted mean of all. A term common to all c is left out of
        # v.
        cross = np.vecdot(covariances, self.by_linear_predictor(p)[:, None, :])
        variances = self.class_predictors(covariances.diagonal(axis1=1, axis2=2) - 2 * cross)
        return self.by_linear_predictor(p * (variances - np.vecdot(p, variances)[:, None]))

    def bias_derivatives(self, eta: Floats, covariances: Floats) -> Floats:
        """Twice what Firth (1993) adds to each row's score function to remove bias of order 1/n.

        Under the canonical link they are the `determinant_derivatives`.
        """
        return self.determinant_derivatives(eta, covariances)

    def to_loss_derivatives(self, eta: Floats, kernel_labels: Ints, weights: Floats) -> float:
        """Overwrite `eta` with the loss's weighted derivatives, and return the loss, in one pass.

        `weights` is empty where every row counts once.
        """
        as_stored = eta.reshape(-1) if self.n_linear_predictors == 1 else eta
        return losses.to_loss_derivatives(as_stored, kernel_labels, weights)

    def loss_and_gradient(self, block: BlockLike, coef: Floats) -> tuple[float, Floats]:
        return block.design.loss_and_gradient(coef, block.targets)


def as_nominal(family: Family, what: str = "This") -> Nominal:
    """The family, if it is `Nominal`. Otherwise raise InputError, saying that `what` needs one."""
    if not isinstance(family, Nominal):
        raise InputError(
            f"{what} needs one joint model with slopes for each class, and not {family.title}."
        )
    return family
