"""Generalised estimating equations (Liang and Zeger, 1986) for two classes, under any link.

A GEE estimates the coefficients of the population's mean risk, as a fit of independent rows does,
but weighs a cluster's rows by the inverse of a working correlation R. It solves Σ D'R⁻¹r = 0 over
the clusters, where r holds Pearson's residuals, and D is the design times the roots of the rows'
working weights. A good R gains precision, and the sandwich holds even if R is wrong.

With L'L = R⁻¹, the *whitened* design Z = LD and residuals e = Lr are those of a least-squares
problem. Its information is Z'Z and a cluster's score is its part of Z'e, so the leverage and the
corrections for few or uneven clusters are those of any regression.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive._util.limits import require_memory
from ogive.inference.diagnostics import IndependenceUsed
from ogive.inference.estimate import Estimate
from ogive.inference.influence import Refit, directions_left
from ogive.inference.leverage import Leverage, leverage_of_rows
from ogive.inference.sampling_units import SamplingUnits
from ogive.inference.working_correlation import WorkingCorrelation, summing_matrix
from ogive.solve.objectives.data import Block

_MOST_STEPS: Final = 200
_TOL: Final = 1e-9  # the last step's length, in standard errors, and the last change in α
#: Nearer than this to a singular R, a few contrasts of rows would have nearly all the weight.
_LEAST_MARGIN: Final = 1e-4
_LARGEST_LOG_ODDS: Final = 200.0  # beyond which a residual's square could overflow


class _LeastSquares(NamedTuple):
    """The whitened design Z, of shape (rows, p), and residuals e, of shape (rows,)."""

    design: Floats
    residuals: Floats

    def step(self, directions: Floats) -> tuple[Floats, float]:
        """Fisher scoring's step within the span of `directions`, and its length in standard errors.

        The length is NaN if the information is singular there.
        """
        score = self.residuals @ self.design @ directions
        information = directions.T @ (self.design.T @ self.design) @ directions
        try:
            step = linalg.cho_solve(linalg.cho_factor(information), score)
        except (linalg.LinAlgError, ValueError):
            return np.zeros(len(directions)), np.nan
        return directions @ step, float(np.sqrt(abs(step @ score)))


@dataclass(frozen=True, eq=False)
class _Equations:
    """The rows of a GEE. `weights` gives each the sampling weight of its cluster."""

    block: Block
    #: The working columns, of shape (rows, p).
    columns: Floats
    structure: WorkingCorrelation
    weights: Floats

    def pearson(self, x: Floats) -> tuple[Floats, Floats]:
        """The roots of the rows' working weights at the parameters x, and Pearson's residuals."""
        family = self.block.family
        eta = self.columns @ x
        if self.block.offset is not None:
            eta += self.block.offset
        log_risk, log_complement = family.link.log_tails(eta)
        signs = np.where(self.block.labels == family.event, 1.0, -1.0)
        log_odds_against = (signs * (log_complement - log_risk)).clip(max=_LARGEST_LOG_ODDS)
        return np.sqrt(family.link.information(eta)), signs * np.exp(log_odds_against / 2)

    def whitened(self, alpha: float, roots: Floats, residuals: Floats) -> _LeastSquares:
        """The least-squares problem under the correlation `alpha`, from what `pearson` gives."""
        scales = np.sqrt(self.weights)
        return _LeastSquares(
            self.structure.whitened(alpha, self.columns * (scales * roots)[:, None]),
            self.structure.whitened(alpha, (scales * residuals)[:, None])[:, 0],
        )


@dataclass(frozen=True, kw_only=True)
class GeeEstimate(Estimate):
    """The solution of a GEE. Its `likelihood` only holds the rows: nothing maximises it."""

    equations: _Equations
    #: The working correlation α.
    correlation: float
    #: Why α is 0, if it could not be estimated.
    independence_used: IndependenceUsed | None = None

    @cached_property
    def whitened(self) -> _LeastSquares:
        """The whitened design and residuals at the estimate."""
        return self.equations.whitened(self.correlation, *self.equations.pearson(self.parameters))

    @cached_property
    def information_root(self) -> Floats:
        """The upper triangular R such that R'R is Z'Z."""
        return np.asarray(np.linalg.qr(self.whitened.design, mode="r"))

    def unit_scores(self, units: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield the units' numbers and scores. Each unit must consist of whole clusters."""
        design, residuals = self.whitened
        occupied = np.flatnonzero(np.bincount(units))
        yield occupied, (summing_matrix(units, residuals) @ design)[occupied]

    @property
    def loglik(self) -> float:
        raise InputError("A GEE has no likelihood. Its term_tests() are Wald's, and hold.")


def solve_gee(start: Estimate, structure: WorkingCorrelation, weights: Floats) -> GeeEstimate:
    """Solve a GEE by Fisher scoring, with a new estimate of α before each step.

    Where α cannot be estimated the result is `start` with α = 0, and says why. That is valid too,
    since it is the GEE under independence.

    Parameters
    ----------
    start
        The maximum-likelihood estimate, which must exist, of a binary model in memory.
    weights
        For each row, the sampling weight of its cluster.
    """
    likelihood = start.likelihood
    block = likelihood.data.in_memory
    require_memory(40 * block.n_rows * likelihood.size, "A GEE")
    columns = likelihood.layout.restrict(block.design.block(np.arange(block.n_rows)))
    equations = _Equations(block, np.ascontiguousarray(columns), structure, weights)
    independent = GeeEstimate(
        start.basis, likelihood, start.point, equations=equations, correlation=0.0
    )
    if not structure.has_pairs:
        return replace(independent, independence_used=IndependenceUsed("no_pairs"))
    x = start.parameters
    alpha = 0.0
    for _ in range(_MOST_STEPS):
        roots, residuals = equations.pearson(x)
        previous = alpha
        alpha = structure.improved(alpha, residuals, weights)
        if not structure.margin(alpha) > _LEAST_MARGIN:
            return replace(independent, independence_used=IndependenceUsed("singular"))
        step, length = equations.whitened(alpha, roots, residuals).step(start.covariance_root)
        x = x + step
        if np.isnan(length):
            break
        if max(length, abs(alpha - previous)) < _TOL:
            return replace(independent, point=likelihood.evaluate(x), correlation=alpha)
    return replace(independent, independence_used=IndependenceUsed("no_solution"))


@dataclass(frozen=True)
class GeeInfluence:
    """The `ClusterInfluence` on a GEE's estimate. Its working correlation is held fixed."""

    estimate: GeeEstimate
    n_observations: float

    def leverage(self, clusters: SamplingUnits) -> Leverage:
        """The clusters' shares of the information."""
        estimate = self.estimate
        design = estimate.whitened.design
        return leverage_of_rows(
            design, estimate.information_root, clusters, estimate.equations.weights
        )

    def without_each(self, clusters: Ints, n_clusters: int) -> Iterator[Refit]:
        """Solve the other clusters' equations, along the directions that they still determine."""
        estimate = self.estimate
        for cluster in range(n_clusters):
            is_left_out = clusters == cluster
            lost = estimate.whitened.design[is_left_out]
            directions, undetermined = directions_left(estimate.covariance_root, lost.T @ lost)
            others = replace(estimate.equations, weights=estimate.equations.weights * ~is_left_out)
            yield self._refit(others, directions, undetermined)

    def _refit(self, equations: _Equations, directions: Floats, undetermined: Floats) -> Refit:
        """Fisher scoring from the estimate; or its first step alone, if it finds no solution."""
        x = self.estimate.parameters
        steps = []
        for _ in range(_MOST_STEPS):
            problem = equations.whitened(self.estimate.correlation, *equations.pearson(x))
            step, length = problem.step(directions)
            steps.append(step)
            x = x + step
            if np.isnan(length):
                break
            # On the way to infinity the standard errors grow, so the step is judged by the first.
            if np.linalg.norm(self.estimate.information_root @ step) < _TOL**0.75:
                return Refit(x - self.estimate.parameters, undetermined, diverges=False)
        return Refit(steps[0], undetermined, diverges=True)
