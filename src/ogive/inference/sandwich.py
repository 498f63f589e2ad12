"""Sandwich, clustered and survey covariances, which hold even if rows vary more than modelled.

Each is R's and Stata's if that is `classical`, or if no unit has much leverage. Otherwise intervals
use t with the degrees of freedom that the leverage leaves, and the jackknife replaces a sandwich
that would be a tenth too small.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np

from ogive import progress
from ogive.arrays import Floats, Ints, Mask
from ogive.errors import InputError
from ogive.families.ties import Trials
from ogive.inference.covariance import Covariance, tail
from ogive.inference.estimate import Combinations, Estimate
from ogive.inference.influence import deletion_residuals
from ogive.inference.leverage import MANY_UNITS, Leverage, leverage_of
from ogive.inference.likelihood import Likelihood, Subspace
from ogive.inference.runaway import EXACT_TOL
from ogive.inference.units import SamplingUnits
from ogive.objectives import Block, Data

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

    def freedoms(self, combinations: Combinations, estimate: Estimate) -> float | Floats:
        if self.leverage.is_even:
            return self.freedom
        freedoms = self._within_design(self.leverage.freedoms(combinations))
        return freedoms.reshape(combinations.shape[:-1])

    def joint_freedom(self, combinations: Floats, estimate: Estimate) -> float:
        if len(combinations) >= self.n_units:
            return 0.0
        if self.leverage.is_even and self.design_freedom + 1 >= MANY_UNITS * len(combinations):
            return self.freedom
        return float(self._within_design(np.array(self.leverage.joint_freedom(combinations))))

    def wald_p(self, chi2: float, combinations: Floats, estimate: Estimate) -> float:
        """By Hotelling's T², since inverting a noisy covariance inflates the statistic."""
        count = len(combinations)
        freedom = self.joint_freedom(combinations, estimate)
        if math.isinf(freedom):
            return tail(chi2, count, freedom)
        left = freedom - count + 1
        return tail(chi2 * left / freedom, count, left) if left > 0 else math.nan


def _adjusted(
    usual: Covariance, leverage: Leverage, n_units: float, design_freedom: float, unit: str
) -> Adjusted:
    """The same errors, with degrees of freedom by leverage and none that rest on one `unit`."""
    if not leverage.is_even:
        usual = replace(
            usual,
            freedom=max(design_freedom, 1),
            freedom_name="Satterthwaite's degrees of freedom",
        )
    if usual.blind is None and (blind := leverage.blind).size:
        usual = replace(usual, blind=blind, remarks=[_on_one(unit)])
    return Adjusted(
        **{field.name: getattr(usual, field.name) for field in fields(usual)},
        leverage=leverage,
        n_units=n_units,
        design_freedom=design_freedom,
    )


def _on_one(unit: str) -> str:
    return (
        f"A coefficient that rests on one {unit} has no standard error: the fit leaves that "
        f"{unit} no residual to estimate it from."
    )


def _is_too_small(leverage: Leverage, factor: float) -> bool:
    """Whether the sandwich, times its small-sample `factor`, is biased for any combination."""
    return factor * (1 - leverage.worst_bias()) < _LEAST_VARIANCE


def _trials(block: Block) -> Trials | None:
    return next((kind for kind in block.memberships if isinstance(kind, Trials)), None)


def observations(data: Data, each: Floats | None) -> float:
    """How many there are. A row of successes and failures is one."""
    if _trials(data.pilot):
        return float(data.reduce(lambda block: _trials(block).count))  # type: ignore[union-attr]
    return float(data.n_rows if each is None else (data.class_totals / each).sum())


def _observation_weights(each: Floats | None, block: Block) -> Floats:
    """For each row, the sampling or class weight of one of its observations."""
    if each is not None:
        return np.asarray(each[block.labels])
    trials = _trials(block)
    return block.row_weights if trials is None else trials.pooled(block.row_weights)


def _rows_as_units(each: Floats | None, block: Block) -> tuple[SamplingUnits, Floats]:
    weights = _observation_weights(each, block)
    if trials := _trials(block):
        return SamplingUnits.of_trials(trials), weights
    counts = np.divide(block.row_weights, weights, np.ones(len(weights)), where=weights > 0)
    return SamplingUnits.of_rows(counts), weights


def sandwich(estimate: Estimate, kind: str, each: Floats | None, classical: bool) -> Covariance:
    """White's (1980) HC0, or MacKinnon and White's (1985) HC1 or HC3.

    Where rows stand for several observations, `each` is the weight of one in each class.
    """
    likelihood = estimate.likelihood
    n = observations(likelihood.data, each)
    factor = n / (n - likelihood.size) if kind == "HC1" and n > likelihood.size else 1.0
    leverage = None if classical else leverage_of(estimate, partial(_rows_as_units, each))
    remarks = []
    if leverage is not None and kind != "HC3" and _is_too_small(leverage, factor):
        remarks = [f"Some rows have so much leverage that {kind} would be too small: HC3 is used."]
        kind = "HC3"
        factor = 1.0
    bread = estimate.inverse_information if kind == "HC3" else None
    meat = likelihood.reduce(partial(_row_meat, estimate.point.x, bread, each))
    matrix = factor * _enclosed(meat, estimate)
    usual = Covariance(matrix, f"sandwich ({kind}) errors", uses_likelihood=False)
    if leverage is None:
        return usual
    adjusted = _adjusted(usual, leverage, n, n - 1, "row")
    return replace(adjusted, remarks=[*remarks, *adjusted.remarks])


def _enclosed(meat: Floats, estimate: Estimate) -> Floats:
    """Between two inverse informations, whose roots lose half as many digits as they would."""
    root = estimate.whitening
    return root @ (root.T @ meat @ root) @ root.T


def _row_meat(x: Floats, bread: Floats | None, each: Floats | None, rows: Likelihood) -> Floats:
    """The sum of each row's gradient times its transpose; as if it were left out, given `bread`."""
    data = rows.data.in_memory
    unit_weights = data.row_weights if each is None else each[data.labels]
    if trials := _trials(data):
        unit_weights = trials.pooled(data.row_weights) / trials.repeats
    if bread is None:
        residuals = rows.residuals(x)
    else:
        residuals, leverages, _ = deletion_residuals(rows, x, bread, unit_weights)
        if trials:  # a row of counts with a coefficient to itself has only rounding left
            residuals[leverages > 1 - 1e-7] = 0.0
    if trials:
        pooled = trials.pooled(data.weighted(residuals[:, 0]))
        residuals = (pooled / unit_weights / trials.repeats)[:, None]
    weights = data.row_weights * unit_weights
    outputs = data.shape[0]
    meat = data.design.grams(lambda j, k: weights * residuals[:, j] * residuals[:, k], outputs)
    return rows.layout.restrict_matrix(meat)


def _cluster_leverage(estimate: Estimate, units: SamplingUnits, each: Floats | None) -> Leverage:
    return leverage_of(estimate, lambda block: (units, _observation_weights(each, block)))


def clustered(
    estimate: Estimate, units: SamplingUnits, each: Floats | None, classical: bool, kind: str | None
) -> Covariance:
    """Liang and Zeger's (1986) errors, for any dependence within clusters.

    Few clusters get the jackknife, unless `classical` errors of some `kind` are asked for: HC0
    times G / (G - 1), HC1 as Stata has it, or HC3 for the jackknife.
    """
    count = len(units)
    if count < 2:
        raise InputError("Clustered errors need two clusters or more, and there is one.")
    leverage = None if classical else _cluster_leverage(estimate, units, each)
    n = observations(estimate.likelihood.data, each)
    factor = count / (count - 1)
    if kind != "HC0":
        factor *= (n - 1) / max(n - estimate.likelihood.size, 1)
    if kind == "HC3" or (kind is None and count < MANY_UNITS):
        usual = _jackknife(estimate, units.codes, count)
    elif leverage is not None and _is_too_small(leverage, factor):
        matrix = (count - 1) / count * _enclosed(_cluster_meat(estimate, units, leverage), estimate)
        name = f"one-step jackknife errors over {count:,} clusters"
        usual = Covariance(matrix, name, uses_likelihood=False)
    else:
        matrix = factor * _enclosed(_cluster_meat(estimate, units), estimate)
        name = f"sandwich errors over {count:,} clusters"
        usual = Covariance(matrix, name, uses_likelihood=False)
    return usual if leverage is None else _adjusted(usual, leverage, count, count - 1, "cluster")


def by_design(
    estimate: Estimate, units: SamplingUnits, each: Floats | None, classical: bool
) -> Covariance:
    """Binder's (1983) errors for a stratified sample of units.

    A unit that has no row still counts in the variance, with a total of zero.
    """
    assert units.strata is not None
    n_strata = len(np.unique(units.strata))
    design = f"{len(units):,} sampling units in {n_strata:,} strat{'a' if n_strata > 1 else 'um'}"
    name = f"survey errors over {design}"
    if classical:
        matrix = _enclosed(_cluster_meat(estimate, units), estimate)
        return Covariance(matrix, name, len(units) - n_strata, uses_likelihood=False)
    leverage = _cluster_leverage(estimate, units, each)
    strata = units.strata[leverage.codes], units.stratum_sizes[leverage.codes]
    leverage = replace(leverage, strata=strata)
    count = len(units.occupied)
    if count > 1 and _is_too_small(leverage, count / (count - 1)):
        # The strata's factors make up for an even leverage already.
        meat = _cluster_meat(estimate, units, leverage) * (1 - 1 / count) ** 2
        name = f"one-step jackknife errors over {design}"
    else:
        meat = _cluster_meat(estimate, units)
    freedom = max(units.freedom, 1)
    usual = Covariance(_enclosed(meat, estimate), name, freedom, uses_likelihood=False)
    return _adjusted(usual, leverage, count, freedom, "sampling unit")


def _cluster_meat(
    estimate: Estimate, units: SamplingUnits, leverage: Leverage | None = None
) -> Floats:
    """The sum of each cluster's score times its transpose, about the mean of any stratum.

    Given their `leverage`, the scores are those that a fit without the cluster would find.
    """
    size = estimate.likelihood.size
    meat = np.zeros((size, size))
    strata = units.strata
    sizes = None if strata is None else units.stratum_sizes
    stratum_sums = np.zeros((0 if strata is None else strata.max() + 1, size))
    for codes, scores in _cluster_scores(estimate, units.codes):
        if leverage is not None:
            scores = leverage.deleted(codes, scores)
        if strata is not None and sizes is not None:
            scores = scores / np.sqrt(sizes[codes] - 1)[:, None]
            np.add.at(stratum_sums, strata[codes], scores)
            scores *= np.sqrt(sizes[codes])[:, None]
        meat += scores.T @ scores
    return np.asarray(meat - stratum_sums.T @ stratum_sums)


def _cluster_scores(estimate: Estimate, clusters: Ints) -> Iterator[tuple[Ints, Floats]]:
    """A few clusters at a time: their numbers, and a row with the sum of each one's gradients."""
    likelihood = estimate.likelihood
    data = likelihood.data.in_memory
    residuals = data.weighted(likelihood.residuals(estimate.point.x))
    order = np.argsort(clusters, kind="stable")
    # The last cluster of a run of rows may go on in the next.
    open_code = clusters[order[:1]]
    open_sum = np.zeros((1, likelihood.size))
    for run in data.design.runs():
        rows = order[run]
        block = data.design.block(rows)
        starts = np.flatnonzero(np.diff(clusters[rows], prepend=-1))
        codes = clusters[rows[starts]]
        sums = np.hstack([np.add.reduceat(block * r[:, None], starts) for r in residuals[rows].T])
        sums = likelihood.layout.restrict(sums)
        if codes[0] == open_code[0]:
            sums[0] += open_sum[0]
        else:
            yield open_code, open_sum
        yield codes[:-1], sums[:-1]
        open_code = codes[-1:]
        open_sum = sums[-1:]
    yield open_code, open_sum


def _jackknife(estimate: Estimate, clusters: Ints, count: int) -> Covariance:
    """CV3 (MacKinnon, Nielsen and Webb, 2023). With few clusters, the sandwich is too narrow."""
    fits = [_without(estimate, clusters == k, f"{k + 1} of {count}") for k in range(count)]
    shifts, blind, diverged = zip(*fits, strict=True)
    remarks = []
    if any(directions.size for directions in blind):
        remarks.append(_on_one("cluster"))
    if any(diverged):
        remarks.append(
            f"For {sum(diverged)} of the clusters, the other rows are separated, so the jackknife "
            "takes one Newton step in place of that fit."
        )
    matrix = (count - 1) / count * np.transpose(shifts) @ np.array(shifts)
    name = f"jackknife errors over {count} clusters"
    return Covariance(matrix, name, count - 1, np.hstack(blind), remarks, uses_likelihood=False)


def _without(estimate: Estimate, left_out: Mask, which: str) -> tuple[Floats, Floats, bool]:
    """How the estimate moves, the directions that the other rows do not determine, and whether
    they would send it to infinity."""
    progress.report("jackknife: cluster %s", which)
    data, fit_intercept = estimate.likelihood.data.in_memory, estimate.likelihood.fit_intercept
    x, whitening = estimate.point.x, estimate.whitening
    layout = estimate.likelihood.layout
    own = Likelihood(data.take(np.flatnonzero(left_out)), fit_intercept, layout).hessian(x)
    shares, turn = np.linalg.eigh(np.eye(len(x)) - whitening.T @ own @ whitening)
    seen = shares > 1e-7
    rest = Likelihood(data.with_weights(data.weighted(1.0 - left_out)), fit_intercept, layout)
    space = Subspace(rest, x, whitening @ turn[:, seen] / np.sqrt(shares[seen]))
    point, found = space.lowest(EXACT_TOL)
    if len(found.history) > 12 and np.linalg.eigvalsh(space.hessian(found.point.x))[0] < 1e-6:
        step = space.directions @ space.evaluate(np.zeros_like(found.point.x)).gradient
        return -step, whitening @ turn[:, ~seen], True
    return point.x - x, whitening @ turn[:, ~seen], False
