"""Random effects on the outcome, which the chain draws along with the missing values.

Without them, rows of one cluster would count as independent evidence about a value that they
share, and imputed rows would show less variation between clusters than the others.
"""

from collections.abc import Callable

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.links import LOGIT, Link
from ogive.numerics.matrices.design import Design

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
