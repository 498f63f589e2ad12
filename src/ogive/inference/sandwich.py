"""Sandwich, clustered and survey covariances, which hold even if rows vary more than modelled.

Each is R's and Stata's if that is `classical`, or if no unit has much leverage. Otherwise intervals
use t with the degrees of freedom that the leverage leaves, and the jackknife replaces a sandwich
that would be a tenth too small.

Counts that vary more than independent trials would, and standard errors that allow for it.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Literal

import numpy as np
from scipy import special

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError
from ogive.inference.covariance import (
    Combinations,
    Covariance,
    EstimatingEquations,
    sandwich_product,
    tail_probability,
)
from ogive.inference.diagnostics import HighLeverage, JackknifeSeparation, RestsOnOneUnit
from ogive.inference.estimate import Estimate
from ogive.inference.fit_description import OverClusters, QuasiBinomial, RowSandwich
from ogive.inference.influence import Influence, LikelihoodInfluence
from ogive.inference.leverage import MANY_UNITS, Leverage
from ogive.inference.likelihood import Likelihood
from ogive.inference.sampling_units import SamplingUnits
from ogive.model.families.memberships import Trials
from ogive.solve.objectives.data import Block

_LEAST_VARIANCE = 0.9  # of the true one, below which a 95% interval covers under 93.7%


@dataclass(frozen=True, kw_only=True)
class SatterthwaiteCovariance(Covariance):
    """A sandwich or jackknife whose degrees of freedom follow from its units' leverage."""

    leverage: Leverage
    #: How many units have rows, and the degrees of freedom that their strata leave.
    n_units: float
    design_freedom: float

    def _within_design(self, degrees_of_freedom: Floats) -> Floats:
        return np.asarray(np.clip(degrees_of_freedom, 1.0, max(self.design_freedom, 1.0)))

    def degrees_of_freedom(
        self, combinations: Combinations, estimate: EstimatingEquations
    ) -> float | Floats:
        if self.leverage.is_even:
            return self.df
        degrees_of_freedom = self._within_design(self.leverage.degrees_of_freedom(combinations))
        return degrees_of_freedom.reshape(combinations.shape[:-1])

    def denominator_df(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        if len(combinations) >= self.n_units:
            return 0.0
        if self.leverage.is_even and self.design_freedom + 1 >= MANY_UNITS * len(combinations):
            return self.df
        return float(self._within_design(np.array(self.leverage.denominator_df(combinations))))

    def wald_p(self, chi2: float, combinations: Floats, estimate: EstimatingEquations) -> float:
        """By Hotelling's T², since inverting a noisy covariance inflates the statistic."""
        count = len(combinations)
        freedom = self.denominator_df(combinations, estimate)
        if math.isinf(freedom):
            return tail_probability(chi2, count, freedom)
        left = freedom - count + 1
        return tail_probability(chi2 * left / freedom, count, left) if left > 0 else math.nan


def _adjusted(
    usual: Covariance,
    leverage: Leverage,
    n_units: float,
    design_freedom: float,
    unit: Literal["row", "cluster", "sampling unit"],
) -> SatterthwaiteCovariance:
    """The same errors, with degrees of freedom by leverage and none that rest on one `unit`."""
    if not leverage.is_even:
        usual = replace(usual, df=max(design_freedom, 1), df_method="satterthwaite")
    if usual.undetermined is None and (undetermined := leverage.undetermined).size:
        usual = replace(usual, undetermined=undetermined, diagnostics=[RestsOnOneUnit(unit)])
    return SatterthwaiteCovariance(
        **{field.name: getattr(usual, field.name) for field in fields(usual)},
        leverage=leverage,
        n_units=n_units,
        design_freedom=design_freedom,
    )


def _is_too_small(leverage: Leverage, factor: float) -> bool:
    """Whether the sandwich, times its small-sample `factor`, is biased for any combination."""
    return factor * (1 - leverage.worst_bias()) < _LEAST_VARIANCE


def sandwich(
    equations: EstimatingEquations, influence: Influence, kind: str, classical: bool
) -> Covariance:
    """White's (1980) HC0, or MacKinnon and White's (1985) HC1 or HC3."""
    n = influence.n_observations
    size = len(equations.parameters)
    factor = n / (n - size) if kind == "HC1" and n > size else 1.0
    leverage = None if classical else influence.leverage()
    diagnostics: list[Diagnostic] = []
    if leverage is not None and kind != "HC3" and _is_too_small(leverage, factor):
        diagnostics.append(HighLeverage(replaced=kind))
        kind = "HC3"
        factor = 1.0
    matrix = factor * sandwich_product(
        influence.observation_meat(left_out=kind == "HC3"), equations
    )
    usual = Covariance(matrix, RowSandwich(kind), uses_likelihood=False, is_robust=True)
    if leverage is None:
        return usual
    adjusted = _adjusted(usual, leverage, n, n - 1, "row")
    return replace(adjusted, diagnostics=[*diagnostics, *adjusted.diagnostics])


def clustered(
    equations: EstimatingEquations,
    units: SamplingUnits,
    influence: Influence,
    classical: bool,
    kind: str | None,
) -> Covariance:
    """Liang and Zeger's (1986) errors, for any dependence within clusters.

    Few clusters get the jackknife, unless `classical` errors of some `kind` are asked for: HC0
    times G / (G - 1), HC1 as Stata has it, or HC3 for the jackknife.
    """
    count = len(units)
    if count < 2:
        raise InputError("Clustered errors need two clusters or more, and there is one.")
    leverage = None if classical else influence.leverage(units)
    n = influence.n_observations
    factor = count / (count - 1)
    if kind != "HC0":
        factor *= (n - 1) / max(n - len(equations.parameters), 1)
    if kind == "HC3" or (kind is None and count < MANY_UNITS):
        usual = _jackknife(influence, units.codes, count)
    elif leverage is not None and _is_too_small(leverage, factor):
        matrix = (count - 1) / count * cluster_sandwich(equations, units, leverage)
        usual = Covariance(
            matrix, OverClusters("one_step_jackknife", count), uses_likelihood=False, is_robust=True
        )
    else:
        matrix = factor * cluster_sandwich(equations, units)
        usual = Covariance(
            matrix, OverClusters("sandwich", count), uses_likelihood=False, is_robust=True
        )
    return usual if leverage is None else _adjusted(usual, leverage, count, count - 1, "cluster")


def survey_covariance(
    equations: EstimatingEquations, units: SamplingUnits, influence: Influence, classical: bool
) -> Covariance:
    """Binder's (1983) errors for a stratified sample of units.

    A unit that has no row still counts in the variance, with a total of zero.
    """
    assert units.strata is not None
    n_strata = len(np.unique(units.strata))
    kind = OverClusters("sandwich", len(units), n_strata)
    if classical:
        matrix = cluster_sandwich(equations, units)
        return Covariance(
            matrix, kind, len(units) - n_strata, uses_likelihood=False, is_robust=True
        )
    leverage = influence.leverage(units)
    strata = units.strata[leverage.codes], units.stratum_sizes[leverage.codes]
    leverage = replace(leverage, strata=strata)
    count = len(units.occupied)
    if count > 1 and _is_too_small(leverage, count / (count - 1)):
        # The strata's factors make up for an even leverage already.
        matrix = cluster_sandwich(equations, units, leverage) * (1 - 1 / count) ** 2
        kind = OverClusters("one_step_jackknife", len(units), n_strata)
    else:
        matrix = cluster_sandwich(equations, units)
    freedom = max(units.df, 1)
    usual = Covariance(matrix, kind, freedom, uses_likelihood=False, is_robust=True)
    return _adjusted(usual, leverage, count, freedom, "sampling unit")


def cluster_sandwich(
    equations: EstimatingEquations, units: SamplingUnits, leverage: Leverage | None = None
) -> Floats:
    """B (Σ ψψ') B over the clusters, with their scores taken about the mean of any stratum.

    Given their `leverage`, the scores are those that a fit without the cluster would find.
    """
    size = len(equations.parameters)
    meat = np.zeros((size, size))
    strata = units.strata
    sizes = None if strata is None else units.stratum_sizes
    stratum_sums = np.zeros((0 if strata is None else strata.max() + 1, size))
    for codes, scores in equations.unit_scores(units.codes):
        if leverage is not None:
            scores = leverage.deleted(codes, scores)
        if strata is not None and sizes is not None:
            scores = scores / np.sqrt(sizes[codes] - 1)[:, None]
            np.add.at(stratum_sums, strata[codes], scores)
            scores *= np.sqrt(sizes[codes])[:, None]
        meat += scores.T @ scores
    return sandwich_product(meat - stratum_sums.T @ stratum_sums, equations)


def _jackknife(influence: Influence, clusters: Ints, count: int) -> Covariance:
    """CV3 (MacKinnon, Nielsen and Webb, 2023). With few clusters, the sandwich is too narrow."""
    fits = []
    for cluster in range(count):
        progress.report("jackknife: cluster %d of %d", cluster + 1, count)
        fits.append(influence.without(clusters == cluster))
    shifts, undetermined, diverged = zip(*fits, strict=True)
    diagnostics: list[Diagnostic] = []
    if any(directions.size for directions in undetermined):
        diagnostics.append(RestsOnOneUnit("cluster"))
    if any(diverged):
        diagnostics.append(JackknifeSeparation(sum(diverged)))
    matrix = (count - 1) / count * np.transpose(shifts) @ np.array(shifts)
    kind = OverClusters("jackknife", count)
    return Covariance(
        matrix,
        kind,
        count - 1,
        np.hstack(undetermined),
        diagnostics,
        uses_likelihood=False,
        is_robust=True,
    )


# Binomial intervals cover 93.8% at the first dispersion, and 91.4% at the second.
_SLIGHT, _MARKED = 1.1, 1.3
_FEWEST_TO_JUDGE = 5  # residual degrees of freedom, under which only a test can decide
_FEWEST_FOR_SANDWICH = 20


@dataclass(frozen=True)
class Dispersion:
    """How much rows of counts vary, over what independent trials would."""

    #: Pearson's statistic over its degrees of freedom.
    pearson: float
    df: int
    #: The same with each row weighted by its trials less one. Correlated trials show most in large
    #: rows, which also weigh most on the coefficients.
    by_trials: float
    mean_trials: float

    @property
    def is_significant(self) -> bool:
        """Whether Pearson's test finds it at 5%."""
        return bool(special.chdtrc(self.df, self.pearson * self.df) < 0.05)

    @property
    def is_excessive(self) -> bool:
        """Whether binomial standard errors would mislead.

        Waiting for the test would leave intervals short too often where rows are few.
        """
        if self.mean_trials <= 1:  # a single trial has no variance but the binomial one
            return False
        if self.is_significant and min(self.pearson, self.by_trials) > _SLIGHT:
            return True
        return self.df >= _FEWEST_TO_JUDGE and self.by_trials > _MARKED


def overdispersed(estimate: Estimate, dispersion: Dispersion) -> Covariance:
    """A sandwich over the rows where they can bear one, and otherwise quasi-binomial errors."""
    is_plain = type(estimate.likelihood) is Likelihood
    if is_plain and dispersion.df >= _FEWEST_FOR_SANDWICH:
        covariance = sandwich(
            estimate, LikelihoodInfluence(estimate, np.ones(2)), "HC3", classical=False
        )
        if covariance.undetermined is None:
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
    matrix = sandwich_product(meat, estimate)
    return Covariance(matrix, QuasiBinomial(), dispersion.df, is_robust=True)


def _inflated(dispersion: Dispersion, block: Block) -> Block:
    (trials,) = (kind for kind in block.memberships if isinstance(kind, Trials))
    sizes = trials.pooled(block.row_weights) / trials.repeats
    excess = max(dispersion.pearson, dispersion.by_trials) - 1
    factors = 1 + excess * np.maximum((sizes - 1) / (dispersion.mean_trials - 1), 1.0)
    return block.with_weights(block.row_weights * factors)
