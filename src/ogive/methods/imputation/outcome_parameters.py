"""The parameters of the outcome's model, which each sweep of multiple imputation draws anew.

- `Regression` holds the coefficients. Refitting it under bootstrap weights draws them.
- `RandomEffect` holds one effect for each cluster, drawn by Metropolis steps. Without these, a
  cluster's rows would count as independent evidence about a value that they share, and imputed
  rows would vary less between clusters than observed ones.
- `regress_log_weights` models a survey's sampling weights, which may carry information on a missing
  value and on why it is missing.

`eta` stands for linear predictors, of shape (rows, linear predictors).
"""

from collections.abc import Callable
from typing import Final, Protocol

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

PRIOR_VARIANCE: Final = 4.0  # of the linear predictor across the rows, before the data are seen
# A predicted fall in the loss, below which one more Newton step is as good as exact.
_NEARLY_CONVERGED: Final = 0.5
_MOST_STEPS: Final = 50
_MOST_HALVINGS: Final = 30

# The prior of a random effect's variance is inverse chi-squared, worth so many groups with this SD.
_PRIOR_GROUPS: Final = 2
_PRIOR_SD: Final = 0.3
_METROPOLIS_STEPS: Final = 3
_PROPOSAL_SCALE: Final = 2.4  # in posterior standard deviations: the best for a normal target
_INFORMATION: Final = 0.2  # one observation's, on the log-odds: p (1 - p) at a usual p

_LEAST_SD: Final = 0.01  # of a log sampling weight, which the classes and design may fix exactly


class OutcomeLikelihood(Protocol):
    """The outcomes, with their negative log-likelihood as a function of the linear predictors."""

    def loss(self, eta: Floats, weights: Floats) -> float:
        """The negative log-likelihood, with a weight for each row."""

    def derivatives(self, design: Design, eta: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The loss's gradient and Hessian with respect to the flattened coefficients."""


class IndependentRows:
    """Outcomes that are independent, given their linear predictors."""

    def __init__(self, family: Family, labels: Ints) -> None:
        self.family = family
        self.labels = labels

    def loss(self, eta: Floats, weights: Floats) -> float:
        """The weighted log-loss."""
        return self.family.loss(eta, self.labels, weights)

    def derivatives(self, design: Design, eta: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The loss's gradient and Hessian with respect to the flattened coefficients."""
        gradient = design.sums(weights[:, None] * self.family.loss_derivatives(eta, self.labels))
        if isinstance(self.family, Nominal) and self.family.link.is_canonical:
            rows = np.arange(len(weights))
            p = self.family.probabilities(eta)
            hessian = self.family.logit_hessian(design, rows, weights, p)
        else:
            row_hessians = self.family.row_hessians(eta, self.labels)
            hessian = design.grams(
                lambda j, k: weights * row_hessians[:, j, k], self.family.n_linear_predictors
            )
        return gradient.ravel(), hessian


class MatchedRows:
    """Outcomes given each matched set's number of cases. A set's members have one weight."""

    def __init__(self, sets: SetMembership, events: Ints) -> None:
        self.sets = sets
        self.events = events
        self._last: tuple[Floats, SetMembers] | None = None

    def _members(self, weights: Floats) -> SetMembers:
        """The sets' members under these weights, which are prepared once for each array of them."""
        if self._last is None or self._last[0] is not weights:
            self._last = weights, SetMembers(self.sets, self.events, weights)
        return self._last[1]

    def loss(self, eta: Floats, weights: Floats) -> float:
        """The weighted negative log of the conditional likelihood."""
        return self._members(weights).loss_and_derivatives(eta[:, 0])[0]

    def derivatives(self, design: Design, eta: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The loss's gradient and Hessian with respect to the coefficients."""
        members = self._members(weights)
        loss_derivatives = members.loss_and_derivatives(eta[:, 0])[1]
        gradient = design.sums(loss_derivatives * members.row_weights)
        return gradient.ravel(), members.hessian(eta[:, 0], design)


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
        self._to_coefficients = layout.restrict(np.eye(family.n_linear_predictors * width))
        #: Of shape (linear predictors, width), with the intercepts first, for uncentred columns.
        self.coef: Floats = np.zeros(layout.shape)
        self.coef[:, 0] = family.null_intercepts(np.ones(family.n_classes))

    def fit(
        self, design: Design, rows: OutcomeLikelihood, weights: Floats, offsets: Floats
    ) -> None:
        """Move `coef` to the posterior mode, by Newton's method with step halving.

        `weights` has an entry for each row, and `offsets` are added to the linear predictors.
        """
        to_coefficients = self._to_coefficients
        means = design.sums(weights)[0, 1:] / weights.sum()
        design = design.with_centre(means)
        precision = to_coefficients.T @ self._precision(design, weights) @ to_coefficients

        def evaluate(parameters: Floats) -> tuple[Floats, float]:
            coef = (to_coefficients @ parameters).reshape(self.coef.shape)
            eta = design.linear_predictors(coef).reshape(offsets.shape) + offsets
            return eta, rows.loss(eta, weights) + parameters @ precision @ parameters / 2

        parameters = self._layout.parameters(recentred(self.coef, means))
        eta, loss = evaluate(parameters)
        for _ in range(_MOST_STEPS):
            gradient, hessian = rows.derivatives(design, eta, weights)
            gradient = gradient @ to_coefficients + precision @ parameters
            step = -Cholesky(to_coefficients.T @ hessian @ to_coefficients + precision)(gradient)
            is_near = -gradient @ step / 2 < _NEARLY_CONVERGED
            for _ in range(_MOST_HALVINGS):
                trial_eta, trial_loss = evaluate(parameters + step)
                if trial_loss <= loss:
                    parameters = parameters + step
                    eta = trial_eta
                    loss = trial_loss
                    break
                step /= 2
            if is_near:
                break
        self.coef = recentred((to_coefficients @ parameters).reshape(self.coef.shape), -means)

    def _precision(self, centred: Design, weights: Floats) -> Floats:
        """The prior's precision matrix over the flattened coefficients.

        It is proportional to the columns' covariance, and leaves the intercepts free.
        """
        covariance = centred.gram(np.arange(len(weights)), weights) / weights.sum()
        covariance[0, 0] = 0.0
        variances = covariance.diagonal()
        # The small ridge settles columns that are aliased or constant.
        covariance = covariance + np.diag(1e-12 * variances + 1e-9 * (variances < 1e-20))
        n_linear_predictors = self._family.n_linear_predictors
        between_predictors = np.eye(n_linear_predictors) / (
            n_linear_predictors if self._family.shares_slopes else 1
        )
        variance = PRIOR_VARIANCE * self._family.link.log_odds_unit**2
        return np.asarray(np.kron(between_predictors, covariance) * centred.width / variance)


#: Takes linear predictors to each row's weighted log-likelihood.
LogLikelihoods = Callable[[Floats], Floats]


class RandomEffect:
    """A normal effect for each group, which adds ``effect * column * loadings`` to a row's `eta`.

    Parameters
    ----------
    groups
        Each row's group, numbered from 0.
    loadings
        How much the effect counts in each linear predictor.
    column
        Each row's value of the variable whose slope varies; all 1 for a random intercept.
    weights, link
        The rows' weights and the model's link, which tell how informative a group is.
    """

    def __init__(
        self, groups: Ints, loadings: Floats, column: Floats, weights: Floats, link: Link
    ) -> None:
        self.groups = groups
        self.loadings = loadings
        self.column = column
        self.values: Floats = np.zeros(groups.max() + 1)
        self.sd = _PRIOR_SD
        per_observation = _INFORMATION * (LOGIT.latent_variance / link.latent_variance)
        self._information = per_observation * np.bincount(groups, weights * column**2)

    def contribution(self, values: Floats | None = None) -> Floats:
        """What the effects, or other `values`, add to the rows' linear predictors."""
        values = self.values if values is None else values
        return (values[self.groups] * self.column)[:, None] * self.loadings

    def reliabilities(self) -> Floats:
        """For each group, the share of the precision about its effect that its own rows give."""
        return np.asarray(1 - 1 / (1 + self._information * self.sd**2))

    def draw(self, eta: Floats, log_likelihoods: LogLikelihoods, rng: np.random.Generator) -> None:
        """Draw the effects and their standard deviation, and update `eta` in place to match."""
        without_effects = eta - self.contribution()

        def group_log_likelihoods(values: Floats) -> Floats:
            by_row = log_likelihoods(without_effects + self.contribution(values))
            return np.bincount(self.groups, by_row) * 1.0

        # Random-walk Metropolis, for all groups at once. Minus an exponential is a log uniform.
        current = group_log_likelihoods(self.values)
        widths = _PROPOSAL_SCALE / np.sqrt(self._information + self.sd**-2)
        for _ in range(_METROPOLIS_STEPS):
            proposal = self.values + widths * rng.standard_normal(len(widths))
            proposed = group_log_likelihoods(proposal)
            log_ratio = proposed - current - (proposal**2 - self.values**2) / (2 * self.sd**2)
            is_accepted = -rng.exponential(size=len(widths)) < log_ratio
            self.values = np.where(is_accepted, proposal, self.values)
            current = np.where(is_accepted, proposed, current)

        # The variance given the effects, from its conjugate posterior.
        prior_squares = _PRIOR_GROUPS * _PRIOR_SD**2
        squares = self.values @ self.values + prior_squares
        self.sd = float(np.sqrt(squares / rng.chisquare(len(widths) + _PRIOR_GROUPS)))

        # Small groups say little about their own effects, so the deviation would hardly move
        # unless all effects were also rescaled with it (Yu and Meng, 2011).
        total = current.sum()
        for _ in range(_METROPOLIS_STEPS):
            log_factor = (
                _PROPOSAL_SCALE
                * rng.standard_normal()
                / np.sqrt(4 + self._information @ self.values**2)
            )
            factor = float(np.exp(log_factor))
            proposed_total = group_log_likelihoods(factor * self.values).sum()
            log_prior_ratio = prior_squares * (1 - factor**-2) / (2 * self.sd**2)
            log_prior_ratio -= _PRIOR_GROUPS * log_factor
            if -rng.exponential() < proposed_total - total + log_prior_ratio:
                self.values = factor * self.values
                self.sd *= factor
                total = proposed_total
        eta[:] = without_effects + self.contribution()

    def move_to_fixed_effects(self, design: Design, rng: np.random.Generator) -> Floats:
        """Move to the coefficients what group-level columns explain of these random intercepts.

        Returns the change in the coefficients, of shape (linear predictors, design width). No
        linear predictor changes. This is the Gibbs step for those coefficients in the centred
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


def regress_log_weights(
    design: Design, labels: Ints, sampling_weights: Floats, fit_weights: Floats
) -> tuple[Floats, Floats]:
    """Regress a survey's log sampling weights on the design, separately within each class.

    A weight can depend on the outcome, so it is modelled as a further outcome and not as a
    predictor: within a class, its logarithm is normal with a linear mean. A small class borrows
    strength from the others, whose rows together weigh about one row for each coefficient.

    Returns each class's coefficients, of shape (classes, design width), and each row's residual.
    Both are in units of the class's residual standard deviation. The intercepts are left at 0.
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
