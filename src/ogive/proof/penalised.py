"""The cheapest gap: from the penalty's own curvature, with a few rows to settle the intercepts."""

import math
from functools import partial

import numpy as np

from ogive.arrays import Floats
from ogive.objectives import Dataset, LogisticObjective
from ogive.optimize import Cholesky, Point
from ogive.proof.dual import carry, penalty_gap


def is_penalised(objective: LogisticObjective) -> bool:
    """Whether every slope has a penalty."""
    return bool((objective.ridge + objective.lasso)[1:].all())


def gap_from_penalty(
    objective: LogisticObjective, point: Point, witnesses: Dataset, enough: float
) -> float:
    """`witnesses` are some of the rows. No pass is spent on a gap that could not be `enough`."""
    if not is_penalised(objective):
        return math.inf
    coef, slopes = objective.coefficients_and_slopes(point)
    divergence = 0.0
    if objective.fit_intercept:
        p = witnesses.probabilities(coef)
        growth = _intercept_growth(witnesses, p, slopes[:, 0])
        divergence, change, failures = carry(witnesses, p, growth)
        if failures:
            return math.inf
        slopes = slopes + change
    slopes, ridge, lasso = slopes[:, 1:], objective.ridge[1:], objective.lasso[1:]
    gap = divergence + penalty_gap(coef[:, 1:], slopes, ridge, lasso)
    if gap <= enough or not lasso.any():
        return gap
    # Shrink all residuals by the share that brings every slope within its lasso.
    cut = 1 - 1 / max(1.0, float((np.abs(slopes) / lasso).max()))
    inside = np.clip((1 - cut) * slopes, -lasso, lasso)
    shrunken = 2 * divergence + penalty_gap(coef[:, 1:], inside, ridge, lasso)
    # By convexity that costs at most its share of the loss. Pearson's bound is lower, for a pass.
    cost = cut * point.value
    if shrunken <= enough < shrunken + cost:
        cost = 2 * cut**2 * float(objective.data.reduce(partial(_odds_against, coef)))
    return min(gap, shrunken + cost)


def _intercept_growth(rows: Dataset, p: Floats, slopes: Floats) -> Floats:
    """How the log-probabilities move under the rows' Newton step for the intercepts alone."""
    if not rows.logit.is_redundant:  # one score, and so nothing to solve
        steps = rows.logit.class_scores(-slopes / (rows.weighted(p[:, 0]) @ p[:, 1]))
        return np.asarray(steps - (p @ steps)[:, None])
    shared = rows.weighted(p).T @ p
    np.fill_diagonal(shared, 0.0)
    totals = shared.sum(axis=1)
    if not totals.all():
        return np.full_like(p, np.nan)
    steps = -Cholesky(np.diag(totals) - shared + totals.min() / len(totals))(slopes)
    growth: Floats = steps - (p @ steps)[:, None]
    return growth


def _odds_against(coef: Floats, block: Dataset) -> float:
    """The summed odds against each row's own class."""
    own = np.take_along_axis(block.probabilities(coef), block.labels[:, None], axis=1)[:, 0]
    return float(block.row_weights @ (1 / np.maximum(own, 1e-200) - 1))
