"""Counts that vary more than independent trials would, and standard errors that allow for it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from ogive.inference.covariance import Covariance
from ogive.inference.deletion import LikelihoodInfluence
from ogive.inference.equations import enclosed
from ogive.inference.estimate import Estimate
from ogive.inference.estimation_facts import QuasiBinomial
from ogive.inference.likelihood import Likelihood
from ogive.inference.sandwich import sandwich
from ogive.model.families.memberships import Trials
from ogive.solve.objectives.data import Block

# Binomial intervals cover 93.8% at the first dispersion, and 91.4% at the second.
_SLIGHT, _MARKED = 1.1, 1.3
_FEWEST_TO_JUDGE = 5  # residual degrees of freedom, under which only a test can decide
_FEWEST_FOR_SANDWICH = 20


@dataclass(frozen=True)
class Dispersion:
    """How much rows of counts vary, over what independent trials would."""

    #: Pearson's statistic over its degrees of freedom.
    pearson: float
    freedom: int
    #: The same with each row weighted by its trials less one. Correlated trials show most in large
    #: rows, which also weigh most on the coefficients.
    by_trials: float
    mean_trials: float

    @property
    def is_significant(self) -> bool:
        """Whether Pearson's test finds it at 5%."""
        return bool(special.chdtrc(self.freedom, self.pearson * self.freedom) < 0.05)

    @property
    def is_excessive(self) -> bool:
        """Whether binomial standard errors would mislead.

        Waiting for the test would leave intervals short too often where rows are few.
        """
        if self.mean_trials <= 1:  # a single trial has no variance but the binomial one
            return False
        if self.is_significant and min(self.pearson, self.by_trials) > _SLIGHT:
            return True
        return self.freedom >= _FEWEST_TO_JUDGE and self.by_trials > _MARKED


def overdispersed(estimate: Estimate, dispersion: Dispersion) -> Covariance:
    """A sandwich over the rows where they can bear one, and otherwise quasi-binomial errors."""
    is_plain = type(estimate.likelihood) is Likelihood
    if is_plain and dispersion.freedom >= _FEWEST_FOR_SANDWICH:
        covariance = sandwich(
            estimate, LikelihoodInfluence(estimate, np.ones(2)), "HC3", classical=False
        )
        if covariance.blind is None:
            return replace(covariance, uses_likelihood=True)
    return _quasi_binomial(estimate, dispersion)


def _quasi_binomial(estimate: Estimate, dispersion: Dispersion) -> Covariance:
    """V (sum of φ H) V over the rows, where H is a row's information and V the inverse of all.

    φ is the dispersion, as in R's quasibinomial. For a row with more trials than most it is
    1 + ρ (trials - 1), which is how correlated trials vary (Williams, 1982).
    """
    likelihood = estimate.likelihood
    data = likelihood.data.map(partial(_inflated, dispersion))
    meat = Likelihood(data, likelihood.fit_intercept).information(estimate.point.x)
    meat += likelihood.precision
    matrix = enclosed(meat, estimate)
    return Covariance(matrix, QuasiBinomial(), dispersion.freedom, is_robust=True)


def _inflated(dispersion: Dispersion, block: Block) -> Block:
    (trials,) = (kind for kind in block.memberships if isinstance(kind, Trials))
    sizes = trials.pooled(block.row_weights) / trials.repeats
    excess = max(dispersion.pearson, dispersion.by_trials) - 1
    factors = 1 + excess * np.maximum((sizes - 1) / (dispersion.mean_trials - 1), 1.0)
    return block.with_weights(block.row_weights * factors)
