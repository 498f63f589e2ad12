"""Sandwich, clustered and survey covariances, which hold even if rows vary more than modelled."""

from functools import partial

import numpy as np

from ogive import progress
from ogive.arrays import Floats, Ints, Mask
from ogive.errors import InputError
from ogive.families.ties import Trials
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate
from ogive.inference.influence import deletion_residuals
from ogive.inference.likelihood import Likelihood, Subspace
from ogive.inference.runaway import EXACT_TOL
from ogive.objectives import Block, Data

FEW_CLUSTERS = 50


def _trials(block: Block) -> Trials | None:
    return next((ties for ties in block.ties if isinstance(ties, Trials)), None)


def observations(data: Data, each: Floats | None) -> float:
    """How many there are. A row of successes and failures is one."""
    if _trials(data.pilot):
        return float(data.reduce(lambda block: _trials(block).count))  # type: ignore[union-attr]
    return float(data.n_rows if each is None else (data.class_totals / each).sum())


def sandwich(estimate: Estimate, kind: str, each: Floats | None) -> Covariance:
    """White's (1980) HC0, or MacKinnon and White's (1985) HC1 or HC3.

    Where rows stand for several observations, `each` is the weight of one in each class.
    """
    likelihood, x, bread = estimate.likelihood, estimate.point.x, estimate.inverse_information
    meat = likelihood.reduce(partial(_meat, x, bread if kind == "HC3" else None, each))
    n = observations(likelihood.data, each)
    factor = n / (n - likelihood.size) if kind == "HC1" else 1.0
    return Covariance(
        factor * _enclosed(meat, estimate), f"sandwich ({kind}) errors", uses_likelihood=False
    )


def _enclosed(meat: Floats, estimate: Estimate) -> Floats:
    """Between two inverse informations, whose roots lose half as many digits as they would."""
    root = estimate.whitening
    return root @ (root.T @ meat @ root) @ root.T


def _meat(x: Floats, bread: Floats | None, each: Floats | None, likelihood: Likelihood) -> Floats:
    """The sum of each row's gradient times its transpose; as if it were left out, given `bread`."""
    data = likelihood.data.in_memory
    own = data.row_weights if each is None else each[data.labels]
    if trials := _trials(data):
        own = trials.pooled(data.row_weights) / trials.repeats
    if bread is None:
        residuals = likelihood.residuals(x)
    else:
        residuals = deletion_residuals(likelihood, x, bread, own)[0]
    if trials:
        residuals = (trials.pooled(data.weighted(residuals[:, 0])) / own / trials.repeats)[:, None]
    weights = data.row_weights * own
    outputs = data.shape[0]
    meat = data.design.grams(lambda j, k: weights * residuals[:, j] * residuals[:, k], outputs)
    return likelihood.layout.restrict_matrix(meat)


def clustered(estimate: Estimate, clusters: Ints, each: Floats | None) -> Covariance:
    """Liang and Zeger's (1986) errors, for any dependence within clusters numbered from 0."""
    count, likelihood = int(clusters.max()) + 1, estimate.likelihood
    if count < 2:
        raise InputError("Clustered errors need two clusters or more, and there is one.")
    if count < FEW_CLUSTERS:
        return _jackknife(estimate, clusters, count)
    n = observations(likelihood.data, each)
    factor = count / (count - 1) * (n - 1) / (n - likelihood.size)
    matrix = factor * _enclosed(_cluster_meat(estimate, clusters), estimate)
    return Covariance(matrix, f"sandwich errors over {count:,} clusters", uses_likelihood=False)


def by_design(estimate: Estimate, units: Ints, strata: Ints) -> Covariance:
    """Binder's (1983) errors, given each row's sampling unit and the stratum of every unit.

    A unit that has no row still counts, with a total of zero.
    """
    sizes = np.bincount(strata)
    own = sizes[strata[units]]
    meat = _cluster_meat(estimate, units, np.sqrt(own / (own - 1)))
    meat -= _cluster_meat(estimate, strata[units], np.sqrt(1 / (own - 1)))
    count = int(np.count_nonzero(sizes))
    description = (
        f"survey errors over {len(strata):,} sampling units in {count:,} "
        f"{'strata' if count > 1 else 'stratum'}"
    )
    return Covariance(
        _enclosed(meat, estimate), description, len(strata) - count, uses_likelihood=False
    )


def _cluster_meat(estimate: Estimate, clusters: Ints, factors: Floats | None = None) -> Floats:
    """The sum of each cluster's gradient times its transpose, with any factor on each row's."""
    likelihood, data = estimate.likelihood, estimate.likelihood.data.in_memory
    residuals = data.weighted(likelihood.residuals(estimate.point.x))
    residuals = residuals if factors is None else residuals * factors[:, None]
    order = np.argsort(clusters, kind="stable")
    meat, unfinished, last = np.zeros((likelihood.size,) * 2), np.zeros(likelihood.size), -1
    for run in data.design.runs():
        rows = order[run]
        block, labels = data.design.block(rows), clusters[rows]
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        sums = np.hstack([np.add.reduceat(block * r[:, None], starts) for r in residuals[rows].T])
        sums = likelihood.layout.restrict(sums)
        if labels[0] == last:
            sums[0] += unfinished
        else:
            meat += np.outer(unfinished, unfinished)
        meat += sums[:-1].T @ sums[:-1]
        unfinished, last = sums[-1], labels[-1]
    return meat + np.outer(unfinished, unfinished)


def _jackknife(estimate: Estimate, clusters: Ints, count: int) -> Covariance:
    """CV3 (MacKinnon, Nielsen and Webb, 2023). With few clusters, the sandwich is too narrow."""
    fits = [_without(estimate, clusters == k, f"{k + 1} of {count}") for k in range(count)]
    shifts, blind, diverged = zip(*fits, strict=True)
    remarks = []
    if any(directions.size for directions in blind):
        remarks.append("A coefficient that rests on one cluster has no clustered error.")
    if any(diverged):
        remarks.append(
            f"For {sum(diverged)} of the clusters, the other rows are separated, so the jackknife "
            "takes one Newton step in place of that fit."
        )
    matrix = (count - 1) / count * np.transpose(shifts) @ np.array(shifts)
    description = f"jackknife errors over {count} clusters"
    return Covariance(
        matrix, description, count - 1, np.hstack(blind), remarks, uses_likelihood=False
    )


def _without(estimate: Estimate, left_out: Mask, which: str) -> tuple[Floats, Floats, bool]:
    """How the estimate moves, the directions that the other rows do not determine, and whether
    they would send it to infinity."""
    progress.report("jackknife: cluster %s", which)
    data, fit_intercept = estimate.likelihood.data.in_memory, estimate.likelihood.fit_intercept
    x, whitening = estimate.point.x, estimate.whitening
    own = Likelihood(data.take(np.flatnonzero(left_out)), fit_intercept).hessian(x)
    shares, turn = np.linalg.eigh(np.eye(len(x)) - whitening.T @ own @ whitening)
    seen = shares > 1e-7
    rest = Likelihood(data.with_weights(data.weighted(1.0 - left_out)), fit_intercept)
    space = Subspace(rest, x, whitening @ turn[:, seen] / np.sqrt(shares[seen]))
    point, found = space.lowest(EXACT_TOL)
    if len(found.history) > 12 and np.linalg.eigvalsh(space.hessian(found.point.x))[0] < 1e-6:
        step = space.directions @ space.evaluate(np.zeros_like(found.point.x)).gradient
        return -step, whitening @ turn[:, ~seen], True
    return point.x - x, whitening @ turn[:, ~seen], False
