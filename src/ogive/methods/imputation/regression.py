"""The regression of the outcome, which each sweep of the chain fits again."""

from typing import Protocol

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.base import Family
from ogive.model.families.matched import SetMembers
from ogive.model.families.memberships import SetMembership
from ogive.model.families.nominal import Nominal
from ogive.model.families.parameters import ParameterLayout
from ogive.numerics.matrices.design import Design
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.solve.linear import recentred

PRIOR_VARIANCE = 4.0  # of the linear predictor across the rows, before the data are seen
_NEAR = 0.5  # a fall in the loss, within which one more Newton step is as good as exact
_MOST_STEPS, _MOST_HALVINGS = 50, 30


class Rows(Protocol):
    """Outcomes, with their negative log-likelihood. `linear_predictors` has shape (rows, outputs)."""

    def loss(self, scores: Floats, weights: Floats) -> float: ...

    def derivatives(self, design: Design, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The gradient and the Hessian, by the flattened coefficients."""


class IndependentRows:
    """Outcomes that are independent, given their linear predictors."""

    def __init__(self, family: Family, labels: Ints) -> None:
        self.family = family
        self.labels = labels

    def loss(self, scores: Floats, weights: Floats) -> float:
        """The weighted log-loss."""
        return self.family.loss(scores, self.labels, weights)

    def derivatives(self, design: Design, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Its gradient and Hessian, by the flattened coefficients."""
        gradient = design.sums(weights[:, None] * self.family.loss_derivatives(scores, self.labels))
        if isinstance(self.family, Nominal) and self.family.link.is_canonical:
            rows = np.arange(len(weights))
            p = self.family.probabilities(scores).T
            hessian = self.family.sum_over_pairs(design, lambda j, k: (rows, weights * p[j] * p[k]))
        else:
            curvatures = self.family.row_hessians(scores, self.labels)
            hessian = design.grams(
                lambda j, k: weights * curvatures[:, j, k], self.family.n_linear_predictors
            )
        return gradient.ravel(), hessian


class MatchedRows:
    """Outcomes given each matched set's number of cases. A set's members have one weight."""

    def __init__(self, sets: SetMembership, events: Ints) -> None:
        self.sets = sets
        self.events = events
        self._last: tuple[Floats, SetMembers] | None = None

    def _members(self, weights: Floats) -> SetMembers:
        if self._last is None or self._last[0] is not weights:
            self._last = weights, SetMembers(self.sets, self.events, weights)
        return self._last[1]

    def loss(self, scores: Floats, weights: Floats) -> float:
        """The weighted negative log of the conditional likelihood."""
        return self._members(weights).loss_and_derivatives(scores[:, 0])[0]

    def derivatives(self, design: Design, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Its gradient and Hessian, by the coefficients."""
        members = self._members(weights)
        residuals = members.loss_and_derivatives(scores[:, 0])[1]
        gradient = design.sums(residuals * members.row_weights)
        return gradient.ravel(), members.hessian(scores[:, 0], design)


class Regression:
    """Coefficients under a weak g-prior (Zellner, 1986), which no change of units affects.

    The prior keeps them finite under separation. It also offsets the bias away from zero that
    bootstrap weights add in a small sample, which the chain would otherwise compound.
    """

    def __init__(self, family: Family, width: int, has_intercept: bool) -> None:
        self._family = family
        layout = ParameterLayout(
            family.parameter_groups([""] * family.n_classes), width, has_intercept
        )
        self._layout = layout
        #: Takes the family's parameters to the flattened coefficients.
        self._spread = layout.restrict(np.eye(family.n_linear_predictors * width))
        #: Of shape (outputs, width), with the intercepts first, for the columns as given.
        self.coef: Floats = np.zeros(layout.shape)
        self.coef[:, 0] = family.null_intercepts(np.ones(family.n_classes))

    def fit(self, design: Design, rows: Rows, weights: Floats, offsets: Floats) -> None:
        """Move `coef` to the posterior mode. `offsets` are added to the linear predictors."""
        spread = self._spread
        means = design.sums(weights)[0, 1:] / weights.sum()
        design = design.with_centre(means)
        precision = spread.T @ self._precision(design, weights) @ spread

        def at(parameters: Floats) -> tuple[Floats, float]:
            coef = (spread @ parameters).reshape(self.coef.shape)
            scores = design.linear_predictors(coef).reshape(offsets.shape) + offsets
            return scores, rows.loss(scores, weights) + parameters @ precision @ parameters / 2

        parameters = self._layout.parameters(recentred(self.coef, means))
        scores, loss = at(parameters)
        for _ in range(_MOST_STEPS):
            gradient, hessian = rows.derivatives(design, scores, weights)
            gradient = gradient @ spread + precision @ parameters
            step = -Cholesky(spread.T @ hessian @ spread + precision)(gradient)
            is_near = -gradient @ step / 2 < _NEAR
            for _ in range(_MOST_HALVINGS):
                trial_scores, trial_loss = at(parameters + step)
                if trial_loss <= loss:
                    parameters = parameters + step
                    scores, loss = trial_scores, trial_loss
                    break
                step /= 2
            if is_near:
                break
        self.coef = recentred((spread @ parameters).reshape(self.coef.shape), -means)

    def _precision(self, centred: Design, weights: Floats) -> Floats:
        """The prior's, by the flattened coefficients."""
        covariance = centred.gram(np.arange(len(weights)), weights) / weights.sum()
        covariance[0, 0] = 0.0
        variances = covariance.diagonal()
        # The small ridge settles columns that are aliased or constant.
        covariance = covariance + np.diag(1e-12 * variances + 1e-9 * (variances < 1e-20))
        outputs = self._family.n_linear_predictors
        between_outputs = np.eye(outputs) / (outputs if self._family.shares_slopes else 1)
        variance = PRIOR_VARIANCE * self._family.link.log_odds_unit**2
        return np.asarray(np.kron(between_outputs, covariance) * centred.width / variance)
