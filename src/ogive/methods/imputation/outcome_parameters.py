"""The regression of the outcome, which each sweep of the chain fits again.

Random effects on the outcome, which the chain draws along with the missing values.

Without them, rows of one cluster would count as independent evidence about a value that they
share, and imputed rows would show less variation between clusters than the others.

A survey's sampling weights, which may tell of a missing value and of why it is missing.

A weight can depend on the outcome, so it is modelled as a further outcome and not as a predictor.
Within each class its logarithm is normal, with a mean that is linear in the model's design.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.base import Family
from ogive.model.families.links import LOGIT, Link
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


#: Given linear predictors of shape (rows, outputs), each row's weighted log-likelihood.
LogLikelihoods = Callable[[Floats], Floats]

# The variance's prior is inverse chi-squared, worth this many groups with this deviation.
_PRIOR_GROUPS, _PRIOR_SD = 2, 0.3
_METROPOLIS_STEPS = 3
_INFORMATION = 0.2  # about the log-odds in one observation: p (1 - p) at a usual p


class RandomEffect:
    """A normal effect for each group, which adds effect * column * loadings to a row's predictors.

    `column` is 1 for a random intercept. `loadings` has an entry for each linear predictor.
    """

    def __init__(
        self, groups: Ints, loadings: Floats, column: Floats, weights: Floats, link: Link
    ) -> None:
        self.groups = groups
        self.loadings = loadings
        self.column = column
        self.values: Floats = np.zeros(groups.max() + 1)
        self.sd = _PRIOR_SD
        of_one = _INFORMATION * (LOGIT.latent_variance / link.latent_variance)
        self._information = of_one * np.bincount(groups, weights * column**2)

    def added(self, values: Floats | None = None) -> Floats:
        """What the effects, or other `values`, add to the rows' linear predictors."""
        values = self.values if values is None else values
        return (values[self.groups] * self.column)[:, None] * self.loadings

    def reliabilities(self) -> Floats:
        """For each group, the share of the precision about its effect that its own rows give."""
        return np.asarray(1 - 1 / (1 + self._information * self.sd**2))

    def draw(
        self, scores: Floats, log_likelihoods: LogLikelihoods, rng: np.random.Generator
    ) -> None:
        """Update the effects and their deviation, and in place the `linear_predictors` that include them."""
        others = scores - self.added()

        def by_group(values: Floats) -> Floats:
            return np.bincount(self.groups, log_likelihoods(others + self.added(values))) * 1.0

        present = by_group(self.values)
        widths = 2.4 / np.sqrt(self._information + self.sd**-2)
        for _ in range(_METROPOLIS_STEPS):
            proposal = self.values + widths * rng.standard_normal(len(widths))
            proposed = by_group(proposal)
            log_ratio = proposed - present - (proposal**2 - self.values**2) / (2 * self.sd**2)
            is_accepted = -rng.exponential(size=len(widths)) < log_ratio
            self.values = np.where(is_accepted, proposal, self.values)
            present = np.where(is_accepted, proposed, present)

        prior_squares = _PRIOR_GROUPS * _PRIOR_SD**2
        squares = self.values @ self.values + prior_squares
        self.sd = float(np.sqrt(squares / rng.chisquare(len(widths) + _PRIOR_GROUPS)))

        # Small groups say little about their own effects, so the deviation would hardly move
        # unless all effects were also rescaled with it (Yu and Meng, 2011).
        total = present.sum()
        for _ in range(_METROPOLIS_STEPS):
            log_factor = (
                2.4 * rng.standard_normal() / np.sqrt(4 + self._information @ self.values**2)
            )
            factor = float(np.exp(log_factor))
            proposed_total = by_group(factor * self.values).sum()
            log_prior_ratio = prior_squares * (1 - factor**-2) / (2 * self.sd**2)
            log_prior_ratio -= _PRIOR_GROUPS * log_factor
            if -rng.exponential() < proposed_total - total + log_prior_ratio:
                self.values = factor * self.values
                self.sd *= factor
                total = proposed_total
        scores[:] = others + self.added()

    def hand_over(self, design: Design, rng: np.random.Generator) -> Floats:
        """Move the part of random intercepts that columns of whole groups explain to those columns.

        Returns the change in the coefficients, of shape (outputs, design width). No linear
        predictor changes. This is the Gibbs step for those coefficients in the centred
        parameterisation, without which large groups would hold them still.
        """
        by_group = design.block(np.unique(self.groups, return_index=True)[1])
        is_shared = np.ones(design.width, bool)
        for rows in design.row_chunks():
            is_shared &= (design.block(rows) == by_group[self.groups[rows]]).all(axis=0)
        columns = by_group[:, is_shared]
        sizes = np.abs(columns).max(axis=0).clip(1e-300)
        noisy = self.values + self.sd * rng.standard_normal(len(self.values))
        change = np.zeros(design.width)
        change[is_shared] = np.linalg.lstsq(columns / sizes, noisy)[0] / sizes
        self.values = self.values - by_group @ change
        return np.outer(self.loadings, change)


_LEAST_SD = 0.01  # of the log weight, which the classes and the design may fix exactly


def regress_log_weights(
    design: Design, labels: Ints, sampling_weights: Floats, fit_weights: Floats
) -> tuple[Floats, Floats]:
    """Each class's coefficients, of shape (classes, design width), and each row's residual.

    Both are in units of the class's residual standard deviation. The intercepts are left at 0.
    A small class borrows strength from the others, which count as one row for each coefficient.
    """
    design = design.centred()
    indicators = np.eye(labels.max() + 1)[labels]
    response = np.log(sampling_weights)
    coef = np.zeros((indicators.shape[1], design.width))
    standardised = np.empty(len(labels))
    for label, is_in_class in enumerate(indicators.T == 1):
        weights = fit_weights * np.where(is_in_class, 1.0, min(1, design.width / len(labels)))
        by_class = indicators * weights[:, None]
        totals = by_class.sum(axis=0)
        class_sums = design.sums(by_class)[:, 1:]
        gram = design.gram(np.arange(len(labels)), weights)[1:, 1:]
        within = gram - class_sums.T @ (class_sums / totals[:, None])
        deviations = response - (response @ by_class / totals)[labels]
        solve = Cholesky(within + np.diag(1e-9 * gram.diagonal()))
        slopes = np.append(0.0, solve(design.sums(weights * deviations)[0, 1:]))
        residuals = response - design.linear_predictors(slopes[None])
        residuals -= (residuals @ by_class / totals)[labels]
        sd = np.sqrt(np.average(residuals**2, weights=weights)) + _LEAST_SD
        coef[label] = slopes / sd
        standardised[is_in_class] = residuals[is_in_class] / sd
    return coef, standardised
