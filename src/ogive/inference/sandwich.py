"""Sandwich, clustered and survey covariances, which hold even if rows vary more than modelled.

Each is R's and Stata's if that is `classical`, or if no unit has much leverage. Otherwise intervals
use t with the degrees of freedom that the leverage leaves, and the jackknife replaces a sandwich
that would be a tenth too small.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Literal

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError
from ogive.inference.covariance import Covariance, tail
from ogive.inference.deletion import Influence
from ogive.inference.equations import Combinations, EstimatingEquations, enclosed
from ogive.inference.estimation_facts import OverClusters, RowSandwich
from ogive.inference.findings import HighLeverage, JackknifeSeparation, RestsOnOneUnit
from ogive.inference.leverage import MANY_UNITS, Leverage
from ogive.inference.units import SamplingUnits

_LEAST_VARIANCE = 0.9  # of the true one, below which a 95% interval covers under 93.7%


@dataclass(frozen=True, kw_only=True)
class Adjusted(Covariance):
    """A sandwich or jackknife whose degrees of freedom follow from its units' leverage."""

    leverage: Leverage
    #: How many units have rows, and the degrees of freedom that their strata leave.
    n_units: float
    design_freedom: float

    def _within_design(self, freedoms: Floats) -> Floats:
        return np.asarray(np.clip(freedoms, 1.0, max(self.design_freedom, 1.0)))

    def freedoms(self, combinations: Combinations, estimate: EstimatingEquations) -> float | Floats:
        if self.leverage.is_even:
            return self.freedom
        freedoms = self._within_design(self.leverage.freedoms(combinations))
        return freedoms.reshape(combinations.shape[:-1])

    def joint_freedom(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        if len(combinations) >= self.n_units:
            return 0.0
        if self.leverage.is_even and self.design_freedom + 1 >= MANY_UNITS * len(combinations):
            return self.freedom
        return float(self._within_design(np.array(self.leverage.joint_freedom(combinations))))

    def wald_p(self, chi2: float, combinations: Floats, estimate: EstimatingEquations) -> float:
        """By Hotelling's T², since inverting a noisy covariance inflates the statistic."""
        count = len(combinations)
        freedom = self.joint_freedom(combinations, estimate)
        if math.isinf(freedom):
            return tail(chi2, count, freedom)
        left = freedom - count + 1
        return tail(chi2 * left / freedom, count, left) if left > 0 else math.nan


def _adjusted(
    usual: Covariance,
    leverage: Leverage,
    n_units: float,
    design_freedom: float,
    unit: Literal["row", "cluster", "sampling unit"],
) -> Adjusted:
    """The same errors, with degrees of freedom by leverage and none that rest on one `unit`."""
    if not leverage.is_even:
        usual = replace(usual, freedom=max(design_freedom, 1), freedom_method="satterthwaite")
    if usual.blind is None and (blind := leverage.blind).size:
        usual = replace(usual, blind=blind, diagnostics=[RestsOnOneUnit(unit)])
    return Adjusted(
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
    matrix = factor * enclosed(influence.observation_meat(left_out=kind == "HC3"), equations)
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


def by_design(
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
    freedom = max(units.freedom, 1)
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
    return enclosed(meat - stratum_sums.T @ stratum_sums, equations)


def _jackknife(influence: Influence, clusters: Ints, count: int) -> Covariance:
    """CV3 (MacKinnon, Nielsen and Webb, 2023). With few clusters, the sandwich is too narrow."""
    fits = []
    for cluster in range(count):
        progress.report("jackknife: cluster %d of %d", cluster + 1, count)
        fits.append(influence.without(clusters == cluster))
    shifts, blind, diverged = zip(*fits, strict=True)
    diagnostics: list[Diagnostic] = []
    if any(directions.size for directions in blind):
        diagnostics.append(RestsOnOneUnit("cluster"))
    if any(diverged):
        diagnostics.append(JackknifeSeparation(sum(diverged)))
    matrix = (count - 1) / count * np.transpose(shifts) @ np.array(shifts)
    kind = OverClusters("jackknife", count)
    return Covariance(
        matrix,
        kind,
        count - 1,
        np.hstack(blind),
        diagnostics,
        uses_likelihood=False,
        is_robust=True,
    )
