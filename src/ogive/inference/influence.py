"""How much single rows and correlated terms weigh on an estimate.

What leaving out one sampling unit would do to an estimate.

The plain sandwich needs only `EstimatingEquations`. Its corrections for few or uneven units also
need this.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints, Mask
from ogive.inference.divergence import EXACT_TOL
from ogive.inference.estimate import Estimate
from ogive.inference.leverage import Leverage, leverage_of
from ogive.inference.likelihood import Likelihood, Subspace
from ogive.inference.sampling_units import SamplingUnits
from ogive.model.families.memberships import Trials
from ogive.solve.objectives.data import Block, Data


def deletion_residuals(
    likelihood: Likelihood, x: Floats, covariance: Floats, weights: float | Floats
) -> tuple[Floats, Floats, Floats]:
    """Each row's residuals were `weights` of it left out, its leverage, and its scores' covariance.

    With one score the first is residual / (1 - h).
    """
    data, unit = likelihood.data.in_memory, np.eye(likelihood.data.shape[0])
    spreads = likelihood.predictor_covariances(covariance)
    curvatures = data.family.expected_row_hessians(
        data.linear_predictors(likelihood.coefficients(x)), data.labels
    )
    residuals = likelihood.loss_derivatives(x)
    hats = np.reshape(weights, (-1, 1, 1)) * curvatures @ spreads
    # A row that a coefficient has to itself has a leverage of 1.
    deleted = np.linalg.solve(unit * (1 + 1e-14) - hats, residuals[..., None])[..., 0]
    return deleted, np.trace(hats, axis1=1, axis2=2), spreads


def leverage_and_cook(estimate: Estimate) -> tuple[Floats, Floats]:
    """Each row's leverage and Cook's distance, as R's `hatvalues` and `cooks.distance`."""
    likelihood, x, data = estimate.likelihood, estimate.point.x, estimate.likelihood.data.in_memory
    covariance = estimate.inverse_information
    deleted, leverage, spreads = deletion_residuals(likelihood, x, covariance, data.row_weights)
    deleted = data.weighted(deleted)
    return leverage, np.einsum("ij,ijk,ik->i", deleted, spreads, deleted) / estimate.likelihood.size


def variance_inflation(estimate: Estimate, groups: list[Ints]) -> Floats:
    """Fox and Monette's (1992) factor for each group of values; intercepts are in none."""
    roots = estimate.working_to_values[np.concatenate(groups)] @ estimate.covariance_root
    # A group's factor is the determinant of its covariance, times that of its part of the inverse.
    triangle = np.linalg.qr(roots.T, mode="r")
    sides, ends = (triangle, lapack.dtrtri(triangle)[0].T), np.cumsum([*map(len, groups)])

    def log_volume(columns: Floats) -> float:
        return 2 * float(np.log(np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))).sum())

    by_side = [[*map(log_volume, np.split(side, ends[:-1], axis=1))] for side in sides]
    return np.asarray(np.exp(np.sum(by_side, axis=0)))


class Refit(NamedTuple):
    """The result of solving the equations without some rows."""

    #: The change in the parameters.
    shift: Floats
    #: A column for each direction that the other rows do not determine.
    undetermined: Floats
    #: Whether the other rows would send the estimate to infinity. `shift` is then one Newton step.
    diverges: bool


class Influence(Protocol):
    """How an estimate of p parameters depends on each of its observations or clusters."""

    @property
    def n_observations(self) -> float:
        """How many there are. A row of successes and failures is one."""

    def observation_meat(self, left_out: bool) -> Floats:
        """Σ ψψ' over the observations, of shape (p, p), which need not all be in memory.

        If `left_out`, each score is the one that a fit without its observation would find (HC3).
        """

    def leverage(self, clusters: SamplingUnits | None = None) -> Leverage:
        """That of some clusters, or else of the observations."""

    def without(self, rows: Mask) -> Refit:
        """The fit without some rows."""


@dataclass(frozen=True)
class LikelihoodInfluence:
    """The `Influence` on a likelihood's estimate.

    Where rows stand for several observations, `each` is the weight of one in each class.
    """

    estimate: Estimate
    each: Floats | None

    @cached_property
    def n_observations(self) -> float:
        """How many there are."""
        return observations(self.estimate.likelihood.data, self.each)

    def observation_meat(self, left_out: bool) -> Floats:
        """Σ ψψ', in one pass over the rows."""
        estimate = self.estimate
        bread = estimate.inverse_information if left_out else None
        of_block = partial(_row_meat, estimate.parameters, bread, self.each)
        return np.asarray(estimate.likelihood.reduce(of_block))

    def leverage(self, clusters: SamplingUnits | None = None) -> Leverage:
        """From each unit's share of the information."""
        each = self.each
        if clusters is None:
            return leverage_of(self.estimate, partial(_rows_as_units, each))
        return leverage_of(
            self.estimate, lambda block: (clusters, _observation_weights(each, block))
        )

    def without(self, rows: Mask) -> Refit:
        """The maximum of the other rows' likelihood, along the directions that they determine."""
        likelihood = self.estimate.likelihood
        data = likelihood.data.in_memory
        start = self.estimate.parameters
        whitening = self.estimate.covariance_root
        of_rows = partial(
            Likelihood, fit_intercept=likelihood.fit_intercept, layout=likelihood.layout
        )
        lost = of_rows(data.take(np.flatnonzero(rows))).hessian(start)
        shares, axes = np.linalg.eigh(np.eye(len(start)) - whitening.T @ lost @ whitening)
        is_seen = shares > 1e-7
        undetermined = whitening @ axes[:, ~is_seen]
        rest = of_rows(data.with_weights(data.weighted(1.0 - rows)))
        space = Subspace(rest, start, whitening @ axes[:, is_seen] / np.sqrt(shares[is_seen]))
        point, search = space.find_minimum(EXACT_TOL)
        if len(search.history) > 12 and np.linalg.eigvalsh(space.hessian(search.point.x))[0] < 1e-6:
            step = space.directions @ space.evaluate(np.zeros_like(search.point.x)).gradient
            return Refit(-step, undetermined, diverges=True)
        return Refit(point.x - start, undetermined, diverges=False)


def _trials(block: Block) -> Trials | None:
    return next((kind for kind in block.memberships if isinstance(kind, Trials)), None)


def observations(data: Data, each: Floats | None) -> float:
    """How many there are. A row of successes and failures is one."""
    if _trials(data.subsample):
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


def _row_meat(x: Floats, bread: Floats | None, each: Floats | None, rows: Likelihood) -> Floats:
    """The sum of each row's gradient times its transpose; as if it were left out, given `bread`."""
    data = rows.data.in_memory
    unit_weights = data.row_weights if each is None else each[data.labels]
    if trials := _trials(data):
        unit_weights = trials.pooled(data.row_weights) / trials.repeats
    if bread is None:
        residuals = rows.loss_derivatives(x)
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
