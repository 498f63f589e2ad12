"""What may be claimed from an estimate. Every error, interval and p-value is decided here.

| Where | What is withheld |
|---|---|
| A quantity rests on one cluster | Its error, and all that follows from it |
| Missing values were filled, or small levels leave a bias | All errors, intervals and tests |
| Firth's estimate | Wald's p-values; those given are from the penalised likelihood |
| A quantity rests on separated rows | Wald's limits and p-value |
| Sandwich, survey or pooled errors | Likelihood-ratio tests and profile intervals |
"""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse, special

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.confidence import DEFAULT_CONFIDENCE, critical_value
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.inference.bias import Bias
from ogive.inference.covariance import Combinations, Covariance
from ogive.inference.diagnostics import (
    FilledValuesBias,
    SeparatedIntervals,
    SmallLevelsBias,
    UnboundedProfile,
    Withheld,
)
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood_ratio import likelihood_ratio_at_zero, profile_interval
from ogive.inference.rubins_rules import Pooled

# In entries read from memory: some seconds of profiling that nobody asked for.
_PROFILE_BUDGET = 1.5e10
# Against the cost of the estimate itself.
_P_VALUE_COST, _INTERVAL_COST = 0.4, 1.2
_MOST_PROFILED = 10  # under a prior, where a mixed model costs far more than its count of entries
_LEAST_ADDED = 0.1  # of a variance; without it an interval still covers 93.8%


class IntervalEstimates(NamedTuple):
    """Estimates with their standard errors, p-values and confidence limits, or NaN."""

    estimate: Floats
    se: Floats
    p: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class CoefficientTable:
    """The claims on each of an estimate's values, and how each was reached."""

    estimates: IntervalEstimates
    #: The values whose intervals are the profile likelihood's. Any others are Wald's.
    profiled: Ints
    #: The values whose p-values are from the likelihood ratio. Any others are Wald's.
    ratio_tested: Ints
    diagnostics: list[Diagnostic]


@dataclass(frozen=True)
class Inference:
    """An estimate and its covariance. `intervals` is what the user asked for, if anything."""

    estimate: Estimate
    covariance: Covariance
    has_filled_values: bool = False
    intervals: Literal["wald", "profile"] | None = None
    bias: Bias | None = None
    confidence: float = DEFAULT_CONFIDENCE

    @property
    def withheld(self) -> Withheld | None:
        """Why there are no standard errors, intervals or tests at all."""
        if self.has_filled_values:
            return FilledValuesBias()
        if self.bias and self.bias.column is not None and self.bias.remedy is None:
            return SmallLevelsBias(columns=(self.bias.column,))
        return None

    @property
    def is_regular(self) -> bool:
        """Whether Wald's intervals can bear a claim about anything in the model."""
        return self.estimate.separation is None and not self.withheld

    @property
    def matrix(self) -> Floats:
        """The covariance of the estimate's values."""
        working_to_values = self.estimate.working_to_values
        return working_to_values @ self.covariance.full_matrix(self.estimate) @ working_to_values.T

    def require_likelihood(self, what: str) -> None:
        """Refuse `what`, a likelihood-ratio test, if the likelihood is not to be trusted."""
        if not self.covariance.uses_likelihood:
            raise InputError(
                f"{what} rests on the likelihood, which this fit's errors do not. Its "
                "term_tests() are Wald's, and hold."
            )
        self.require_tests(what)

    def require_tests(self, what: str) -> None:
        """Refuse `what`, a test of any kind, if its p-value would be wrong."""
        match self.withheld:
            case FilledValuesBias():
                raise InputError(
                    f"{what} is not valid after filling missing values, which leaves a confounder "
                    f"partly unadjusted. Give {option('missing', 'impute')}."
                )
            case SmallLevelsBias(column=column):
                raise InputError(
                    f"{what} is not valid with an intercept for each small level of {column!r}. "
                    f"Merge the levels, or give them as {option('cluster')} or as "
                    f"{option('matched')} sets in place of a term."
                )

    def wald(
        self,
        values: Floats,
        combinations: Combinations,
        is_bounded: bool = False,
        row_variances: float | Floats = 0.0,
    ) -> IntervalEstimates:
        """For values whose slopes by the working coordinates are `combinations`.

        Firth's errors serve for a quantity that `is_bounded`, as probabilities are, even under
        separation: the likelihood's long tail is then no more than a step to the bound.
        `row_variances` is what the sampling of the rows adds to a mean over them.
        """
        if np.any(row_variances):
            errors = self.covariance.standard_errors_of_means(
                combinations, self.estimate, row_variances
            )
        else:
            errors = self.covariance.standard_errors(combinations, self.estimate)
        degrees_of_freedom = self.covariance.degrees_of_freedom(combinations, self.estimate)
        errors = _with_rows(errors, row_variances)
        return self._by_errors(values, combinations, errors, degrees_of_freedom, is_bounded)

    def _by_errors(
        self,
        values: Floats,
        combinations: Combinations,
        errors: Floats,
        degrees_of_freedom: float | Floats,
        is_bounded: bool = False,
    ) -> IntervalEstimates:
        estimate = self.estimate
        if self.withheld:
            errors = np.full_like(errors, np.nan)
        trusted = np.where(estimate.rests_on_separation(combinations), np.nan, errors)
        with np.errstate(divide="ignore", invalid="ignore"):
            p = np.asarray(2 * special.stdtr(degrees_of_freedom, -np.abs(values / trusted)))
        if estimate.is_firth:
            p = np.full_like(p, np.nan)
        is_insisted = self.intervals == "wald" or (is_bounded and estimate.is_firth)
        reach = critical_value(self.confidence, degrees_of_freedom) * (
            errors if is_insisted else trusted
        )
        return IntervalEstimates(values, errors, p, values - reach, values + reach)

    def estimates(self) -> list[Estimate]:
        """That of each completed table; without imputations, just the one."""
        estimate = self.estimate
        points = self.covariance.points if isinstance(self.covariance, Pooled) else []
        return [replace(estimate, point=estimate.point._replace(x=x)) for x in points] or [estimate]

    def delta_method(
        self, values: Floats, combinations: Floats, row_variances: Floats
    ) -> IntervalEstimates:
        """By the delta method, given risks or their contrasts, and their slopes, under each of the
        `estimates`."""
        mean, slopes = values.mean(axis=0), combinations.mean(axis=0)
        claims = self.wald(mean, slopes, True, row_variances)
        if isinstance(self.covariance, Pooled):
            errors, degrees_of_freedom = self.covariance.of_each(
                values, combinations, self.estimate
            )
            errors = _with_rows(errors, row_variances) + 0 * claims.se
            claims = self._by_errors(mean, slopes, errors, degrees_of_freedom)
        return claims

    def uses_profile(self, count: int) -> bool:
        """Whether so many further intervals would be the profile likelihood's."""
        if self.intervals is not None or not self.estimate.is_firth:
            return self.intervals == "profile"
        work = count * (_INTERVAL_COST + _P_VALUE_COST) * self.estimate.firth_cost
        return self.estimate.separation is None or work <= _PROFILE_BUDGET

    def linear(self, values: Floats, combinations: Floats, has_p: bool = True) -> IntervalEstimates:
        """For values that are the combinations but for constants, as the coefficients' are made."""
        claims, estimate = self.wald(values, combinations), self.estimate
        for j in np.flatnonzero(claims.se > 0) if self.uses_profile(len(values)) else ():
            progress.report("profile interval %d of %d", j + 1, len(values))
            limits = np.array(self._profile(combinations[j]))
            claims.low[j], claims.high[j] = limits + values[j] - combinations[j] @ estimate.point.x
            if estimate.is_firth and has_p:
                claims.p[j] = self.joint_test(values[[j]], combinations[[j]])[1]
        return claims

    def _profile(self, combination: Floats) -> tuple[float, float]:
        cutoff = self.covariance.profile_cutoff(combination, self.estimate, self.confidence)
        return profile_interval(self.estimate, combination, cutoff)

    def likelihood_ratio_p(self, chi2: float, count: int, combinations: Floats) -> float:
        """The p-value of a likelihood ratio against the model in which `combinations` are zero."""
        return self.covariance.likelihood_ratio_p(chi2, count, combinations, self.estimate)

    def joint_test(self, values: Floats, combinations: Floats) -> tuple[float, float]:
        """The chi-squared that some such values are all zero, and its p; NaN if it has none.

        It is Wald's, or under Firth's estimate the penalised likelihood's.
        """
        estimate = self.estimate
        if self.withheld or not len(values):
            return math.nan, math.nan
        if estimate.is_firth:
            chi2 = likelihood_ratio_at_zero(estimate, combinations, values)
            return chi2, self.likelihood_ratio_p(chi2, len(values), combinations)
        if estimate.rests_on_separation(combinations).any():
            return math.nan, math.nan
        return self.covariance.joint_test(values, combinations, estimate)

    def coefficients(self) -> CoefficientTable:
        """The best claims that are affordable, unless others were asked for."""
        estimate = self.estimate
        each: Combinations = estimate.working_to_values
        # Thousands of levels are mostly a coordinate each, which saves products of whole matrices.
        each = sparse.csr_array(each) if np.count_nonzero(each) < each.size / 50 else each
        claims = self.wald(estimate.values, each)
        profiled, tested = self._affordable()
        for done, j in enumerate(profiled, 1):
            progress.report("profile interval %d of %d", done, len(profiled))
            claims.low[j], claims.high[j] = self._profile(estimate.working_to_values[j])
        for done, j in enumerate(tested, 1):
            progress.report("likelihood-ratio test %d of %d", done, len(tested))
            combination = estimate.working_to_values[[j]]
            claims.p[j] = self.likelihood_ratio_p(
                likelihood_ratio_at_zero(estimate, combination), 1, combination
            )
        return CoefficientTable(claims, profiled, tested, self._diagnose(claims, profiled))

    def _diagnose(self, claims: IntervalEstimates, profiled: Ints) -> list[Diagnostic]:
        """Why some of the coefficients' standard errors or intervals are lacking."""
        if self.withheld:
            return [self.withheld]
        diagnostics = list(self.covariance.diagnostics)
        lacking = np.isnan(claims.low + claims.high) & ~np.isnan(claims.se)
        if n_unbounded := int(np.count_nonzero(lacking[profiled])):
            diagnostics.append(UnboundedProfile(n_unbounded))
        if n_separated := int(np.count_nonzero(lacking)) - n_unbounded:
            has_firth = self.estimate.likelihood.is_nominal and self.covariance.uses_likelihood
            diagnostics.append(SeparatedIntervals(n_separated, len(claims.low), has_firth))
        return diagnostics

    def _affordable(self) -> tuple[Ints, Ints]:
        """The values that get profile intervals, and those that get likelihood-ratio p-values."""
        estimate = self.estimate
        every = np.arange(len(estimate.values))
        none = every[:0]
        testable = every if estimate.is_firth else none
        if self.withheld or self.intervals == "wald":
            return none, none
        if not (estimate.is_firth or self.intervals):
            return self._open_under_prior(), none
        if self.intervals == "profile" or estimate.separating is None:
            return every, testable
        separating = estimate.value_indices(np.append(0, estimate.separating))
        both = np.intersect1d(separating, testable)
        plans = (every, testable), (separating, testable), (separating, both)
        for profiled, tested in plans:
            work = _INTERVAL_COST * len(profiled) + _P_VALUE_COST * len(tested)
            if work * estimate.firth_cost <= _PROFILE_BUDGET:
                return profiled, tested
        return none, none

    def _open_under_prior(self) -> Ints:
        """The few values that rest on separated rows, where Firth's estimate is no option."""
        estimate = self.estimate
        if (
            not estimate.is_map
            or estimate.likelihood.is_nominal
            or not self.covariance.uses_likelihood
        ):
            return np.arange(0)
        is_open = estimate.rests_on_separation(estimate.working_to_values)
        count = np.count_nonzero(is_open)
        is_affordable = _INTERVAL_COST * count * estimate.firth_cost <= _PROFILE_BUDGET
        return np.flatnonzero(is_open & is_affordable & (count <= _MOST_PROFILED))


def _with_rows(errors: Floats, row_variances: float | Floats) -> Floats:
    """Standard errors with the rows' sampling variance, where leaving that out would mislead."""
    matters = row_variances > _LEAST_ADDED * errors**2
    return np.sqrt(errors**2 + np.where(matters, row_variances, 0.0)) if matters.any() else errors
