"""The stepwise search for curves and interactions.

It starts from the *straight* model, which has a line for each number and a value for each level.
Each round tests the candidates, adds the best as new smooths (see smooths.py), refits the
coefficients and prior variances, and drops what no longer pays. A smooth's *gain* is the log
evidence that it brings. `make_monotone` can then constrain the result.

A *grid* is the knots or levels of one column, or of two for a *pair* (an interaction), and a
*shape* is one basis on it. Categories of very many levels are *wide*; the rest is the *core*.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Final

import numpy as np
import scipy

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.limits import require_memory
from ogive.methods.search.axes import CONSTANT, Axis, ColumnAxes, Grid, added_shapes, straight
from ogive.methods.search.candidates import Candidates, Residuals
from ogive.methods.search.design_effects import Sandwich
from ogive.methods.search.evidence import (
    Posterior,
    ScoreTest,
    best_gain_of,
    forward_selection,
    score_tests,
)
from ogive.methods.search.rows import Rows
from ogive.methods.search.smooths import (
    Smooth,
    SmoothObjective,
    assign,
    coefficients,
    grams,
    linear_predictors,
    slices,
)
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.objective import DEFAULT_TOL, Minimum, Preconditioner, minimize
from ogive.solve.linear import Solver, find_minimum

_MOST_ROUNDS: Final = 12
# The share of the straight model's loss that a round must remove, to be followed by another.
_LEAST_PROGRESS: Final = 0.01
_FINALISTS: Final = 10  # smooths that a round considers together
_MOST_CORE_LEVELS: Final = 100  # a category with more is a wide smooth
_MOST_ADDED_COEFFICIENTS: Final = 1200  # for each linear predictor
_GRACE: Final = 0.5  # how far below its threshold the gain of a fitted smooth may fall

# Prior variances: the intercept's is flat, and the straight smooths' is only a start.
_INTERCEPT_VARIANCE: Final = 1e6
_FIRST_VARIANCE: Final = 0.3
_VARIANCE_UPDATES: Final = 3

# A fit during the search ends within this relative tolerance, or this much log evidence.
_LOOSE_TOL: Final = 1e-5
_NEGLIGIBLE_GAIN: Final = 0.03

# The monotone fit.
_MOST_MONOTONE_STEPS: Final = 50
_MOST_HALVINGS: Final = 20
_MONOTONE_TOL: Final = 1e-9
_LEAST_RISE: Final = 1e-10  # in log-odds, so that rounding cannot tilt a flat stretch the wrong way


def straight_smooths(columns: Sequence[ColumnAxes], rows: Rows) -> list[Smooth]:
    """The straight model: the intercept, and each column's line or levels and its indicators."""
    intercepts = rows.intercepts()[:, None]
    smooths = [Smooth((CONSTANT,), "intercept", np.ones((2, 1)), _INTERCEPT_VARIANCE, intercepts)]
    for column in columns:
        for axis in (column.fine, *column.missing_indicators):
            if axis is None:
                continue
            shape = "straight" if axis is column.fine else "indicator"
            basis = straight(axis) if axis.size <= _MOST_CORE_LEVELS else None
            width = axis.size if basis is None else basis.shape[1]
            coef = np.zeros((rows.n_linear_predictors, width))
            smooths.append(Smooth((axis,), shape, basis, _FIRST_VARIANCE, coef))
    width = slices(_core(smooths))[-1].stop
    require_memory(
        80 * rows.n_linear_predictors * width**2, f"A search among {width:,} columns and levels"
    )
    return _core_first(smooths)


def _core(smooths: Sequence[Smooth]) -> list[Smooth]:
    """The smooths that are not wide."""
    return [smooth for smooth in smooths if smooth.basis is not None]


def _width(smooths: Sequence[Smooth]) -> int:
    """How many coefficients some smooths have for each linear predictor."""
    return sum(smooth.coef.shape[1] for smooth in smooths)


def _core_first(smooths: Sequence[Smooth]) -> list[Smooth]:
    return sorted(smooths, key=lambda smooth: smooth.basis is None)


def _added_grids(smooths: Sequence[Smooth]) -> list[Grid]:
    """The distinct grids of the added smooths: one for each curve or pair."""
    return list(dict.fromkeys(smooth.grid for smooth in smooths if smooth.added))


class Search:
    """A model of `rows` as a list of `smooths`, which `run` improves round by round."""

    def __init__(self, rows: Rows, smooths: list[Smooth]) -> None:
        self.rows = rows
        self.smooths = smooths
        #: The rows from which the Hessian is taken. After `extend`, they may be a subsample.
        self.sample = rows
        # The posterior that the last fit started from, which the next round tests against.
        self._latest: Posterior | None = None
        self._residuals: Residuals | None = None
        # The shapes that were pruned, which are not tried again.
        self._dropped: set[tuple[Grid, str]] = set()
        self._shapes = cache(added_shapes)

    def extend(self, rows: Rows, candidates: Candidates) -> None:
        """Go on with all the rows, and drop the smooths that only a sample of them supported."""
        was_sample = len(self.rows) < len(rows)
        intercept = self.smooths[0]
        intercept.coef = intercept.coef + (rows.intercepts() - self.rows.intercepts())[:, None]
        growth = max(1.0, rows.weights.sum() / self.rows.weights.sum())
        for smooth in self.smooths:  # the sample had as many clusters, but thinner ones
            smooth.design_effect = 1 + (smooth.design_effect - 1) * growth
        candidates.straight_loss *= growth
        self.sample = self.rows.reweighted_to(rows)
        self.rows = rows
        self.fit(_LOOSE_TOL / 100)
        if was_sample:
            self._prune(candidates, updates=0)

    def posterior(self) -> Posterior:
        """The posterior around the present coefficients, from a new Hessian."""
        working_weights = self.sample.derivatives(linear_predictors(self.sample, self.smooths))[1]
        gram = grams(self.sample, _core(self.smooths), working_weights)
        return Posterior(self.sample, self.smooths, gram, working_weights)

    def fit(self, tol: float, posterior: Posterior | None = None) -> Minimum:
        """Refit the smooths' coefficients under their present priors.

        A `tol` at or below the default gives a certified minimum, at the default tolerance. A
        `posterior` gives the start and the first preconditioner, which saves a Hessian.
        """
        ready = [posterior] if posterior else []
        start = posterior.mean if posterior else coefficients(self.smooths)
        start = self.rows.family.sum_to_zero(start)  # steps cannot undo a shift of all classes

        def preconditioner_at(coef: Floats) -> Preconditioner:
            assign(self.smooths, coef)
            self._latest = ready.pop() if ready else self.posterior()
            return self._latest.solve

        objective = SmoothObjective(self.rows, self.smooths, preconditioner_at)
        with progress.reporting_to(None):
            if tol > DEFAULT_TOL:
                objective.floor = _NEGLIGIBLE_GAIN / _LOOSE_TOL
                minimum = minimize(objective, start.ravel(), lbfgs, tol)
            else:
                minimum = find_minimum(objective, Solver("lbfgs"), start.ravel())
        assign(self.smooths, minimum.point.x.reshape(self.rows.n_linear_predictors, -1))
        return minimum

    def current(self) -> Posterior:
        """The posterior around the present coefficients, from the last fit's Hessian."""
        posterior = self._latest or self.posterior()
        posterior.mean = coefficients(self.smooths)
        return posterior

    def _fit_variances(self, posterior: Posterior) -> None:
        """Fit any design effects and the prior variances, and then the coefficients to them."""
        if self.rows.clusters is not None:
            derivatives = self.rows.derivatives(linear_predictors(self.rows, self.smooths))
            Sandwich(self.rows, posterior, *derivatives).measure_straight_smooths()
            self.fit(_LOOSE_TOL)
            posterior = self.current()
        for _ in range(_VARIANCE_UPDATES):
            posterior.update_variances()
        self.fit(_LOOSE_TOL, posterior)

    def run(self, candidates: Candidates, max_terms: float) -> None:
        """Add up to `max_terms` curves and pairs, until a round hardly lowers the loss."""
        self.fit(_LOOSE_TOL)
        self._fit_variances(self.posterior())
        straight_loss = candidates.straight_loss = self._loss()
        for count in range(_MOST_ROUNDS if max_terms else 0):
            # Curves go first, or pairs of correlated columns would stand in for them. Under a
            # limit on terms, all compete from the start.
            with_pairs = count > 0 or max_terms < math.inf
            before = candidates.improvement
            if self._grow(candidates, max_terms, with_pairs):
                candidates.improvement = max(0.0, 1 - self._loss() / max(straight_loss, 1e-300))
                self._prune(candidates)
                progress.report("searching: %d terms so far", len(_added_grids(self.smooths)))
            if with_pairs and candidates.improvement - before < _LEAST_PROGRESS:
                break
        self._fit_variances(self.current())

    def _loss(self) -> float:
        rows = self.rows
        return rows.family.loss(linear_predictors(rows, self.smooths), rows.labels, rows.weights)

    def _prune(self, candidates: Candidates, updates: int = 2) -> None:
        """Refit the variances, and drop the added smooths that later ones made needless."""
        posterior = self.posterior()
        for _ in range(updates):
            posterior.update_variances()

        def margin(smooth: Smooth) -> float:
            others = _added_grids([other for other in self.smooths if other is not smooth])
            return posterior.gain([smooth]) - candidates.threshold(smooth.grid, others)

        weak = [smooth for smooth in self.smooths if smooth.added]
        while weak := [smooth for smooth in weak if margin(smooth) < -_GRACE]:
            weakest = min(weak, key=margin)
            weak.remove(weakest)
            self._dropped.add((weakest.grid, weakest.shape))
            posterior = posterior.without(weakest)
            self.smooths = list(posterior.smooths)
        self.fit(_LOOSE_TOL, posterior)

    def _grow(self, candidates: Candidates, max_terms: float, with_pairs: bool) -> bool:
        """Add the smooths whose gains exceed their thresholds, and say whether there were any."""
        rows = self.rows
        core = _core(self.smooths)
        room = _MOST_ADDED_COEFFICIENTS - _width([smooth for smooth in core if smooth.added])

        def threshold(smooth: Smooth, taken: Sequence[Smooth] = ()) -> float:
            present = _added_grids([*core, *taken])
            exceeds_terms = smooth.grid not in present and len(present) >= max_terms
            if exceeds_terms or _width([smooth, *taken]) > room:
                return math.inf
            return candidates.threshold(smooth.grid, present)

        # Shortlist some grids. At the limit on terms, those present can still gain shapes.
        posterior = self.current()
        working_weights = posterior.working_weights
        derivatives, _ = rows.derivatives(linear_predictors(rows, self.smooths))
        grids = _added_grids(core)
        if len(grids) < max_terms:
            self._residuals = Residuals(rows, derivatives, working_weights, self._residuals)
            grids = candidates.shortlist(self._residuals, with_pairs)
        if not grids:
            return False

        # Test each of their shapes alone.
        nodes_by_core = grams(rows, core, working_weights, grids)
        sandwich = None
        if rows.clusters is not None:
            sandwich = Sandwich(rows, posterior, derivatives, working_weights)
        tests = score_tests(rows, posterior, derivatives, grids, nodes_by_core)
        gains = self._candidate_gains(grids, tests, sandwich)
        margins = {smooth: gain - threshold(smooth) for smooth, gain in gains.items()}
        passed = [smooth for smooth in gains if margins[smooth] > 0]
        finalists = _finalists(sorted(passed, key=lambda smooth: -margins[smooth]))
        if not finalists:
            return False

        # Test the finalists together, since they may explain the same thing.
        nodes = dict(zip(grids, rows.on(*grids).slices, strict=True))
        by_smooth = [new.gather(nodes_by_core[:, nodes[new.grid]]).mT for new in finalists]
        cross = np.concatenate(by_smooth, axis=1)
        new_gram = grams(rows, finalists, working_weights)
        explained = cross @ posterior.roots
        information = new_gram - explained @ explained.mT
        gradient = np.hstack(
            [new.gather(rows.on(new.grid).node_sums(derivatives)) for new in finalists]
        )
        taken = forward_selection(finalists, gradient, information, rows.free_share, threshold)

        # Refit, with a Gram matrix that is put together from those products.
        gram = np.block([[posterior.gram, cross.mT], [cross, new_gram]])
        kept = _indices(core + finalists, core + taken)
        self.smooths = _core_first(self.smooths + taken)
        start = Posterior(rows, self.smooths, gram[:, kept][:, :, kept], working_weights)
        self.fit(_LOOSE_TOL, start)
        return bool(taken)

    def _candidate_gains(
        self, grids: list[Grid], tests: Iterable[ScoreTest], sandwich: Sandwich | None
    ) -> dict[Smooth, float]:
        """A new smooth for each shape that the grids do not have and never had, with its gain."""
        rows = self.rows
        used = self._dropped | {(smooth.grid, smooth.shape) for smooth in self.smooths}
        gains = {}
        for grid, test in zip(grids, tests, strict=True):
            bases = {}
            for shape, basis in self._shapes(grid).items():
                if (grid, shape) not in used:
                    coef = np.zeros((rows.n_linear_predictors, basis.shape[1]))
                    bases[Smooth(grid, shape, basis, 1.0, coef, added=True)] = basis
            if sandwich:
                sandwich.measure_candidates(grid, test, list(bases))
            for smooth, basis in bases.items():
                information = basis.T @ test.information @ basis
                gains[smooth] = best_gain_of(
                    smooth, test.gradient @ basis, information, rows.free_share
                )
        return gains


def _finalists(ranked: list[Smooth]) -> list[Smooth]:
    """The best shape of each of the best grids."""
    best: dict[Grid, Smooth] = {}
    for smooth in ranked:
        best.setdefault(smooth.grid, smooth)
    return list(best.values())[:_FINALISTS]


def _indices(smooths: list[Smooth], chosen: list[Smooth]) -> Ints:
    """The positions of the `chosen` smooths' coefficients among those of all `smooths`."""
    coef_slices = dict(zip(smooths, slices(smooths), strict=True))
    return np.concatenate(
        [np.arange(coef_slices[smooth].start, coef_slices[smooth].stop) for smooth in chosen]
    )


def _rises(posterior: Posterior, signs: Mapping[str, int]) -> Floats | None:
    """The matrix from coefficients to the constrained segments' rises, each times its sign.

    None if no column is constrained.
    """
    by_axis: dict[Axis, Floats] = {}
    for smooth, columns in posterior.coef_slices.items():
        axis = smooth.grid[0]
        n_ordered = axis.n_levels if axis.knots is None else axis.size
        if axis.column in signs and n_ordered > 1 and smooth.basis is not None:
            rises = by_axis.setdefault(axis, np.zeros((n_ordered - 1, posterior.mean.size)))
            rises[:, columns] = signs[axis.column] * np.diff(smooth.basis[:n_ordered], axis=0)
    return np.vstack(list(by_axis.values())) if by_axis else None


def _projected(x: Floats, constraints: Floats, posterior: Posterior) -> Floats:
    """The nearest coefficients to `x`, in the posterior's metric, that meet the constraints.

    Lawson and Hanson (1974) reduce this least-distance problem to non-negative least squares.
    """
    root = posterior.roots[0]
    core = posterior.core
    shortfalls = _LEAST_RISE - constraints @ x
    matrix = np.vstack([(constraints[:, :core] @ root).T, shortfalls])
    unit = np.eye(core + 1)[-1]
    multipliers, _ = scipy.optimize.nnls(matrix, unit, maxiter=30 * len(shortfalls))
    residual = matrix @ multipliers - unit
    nearest = x.copy()
    nearest[:core] -= root @ residual[:-1] / residual[-1]
    return nearest


def make_monotone(search: Search, signs: Mapping[str, int]) -> None:
    """Refit a two-class search's coefficients so that some columns' effects are monotone.

    `signs` has 1 for a column whose effect may only rise, and -1 for one whose effect may only
    fall. Each Newton step is projected on those constraints, in the posterior's metric.
    """
    posterior = search.current()
    constraints = _rises(posterior, signs)
    x = coefficients(search.smooths).ravel()
    if constraints is None or (constraints @ x >= 0).all():
        return
    objective = SmoothObjective(search.rows, search.smooths, lambda _: posterior.solve)
    point = objective.evaluate(x)
    value = np.inf  # the start breaks the constraints, so any step is an improvement
    for _ in range(_MOST_MONOTONE_STEPS):
        target = _projected(point.x - posterior.solve(point.gradient), constraints, posterior)
        for halvings in range(_MOST_HALVINGS):
            trial = objective.evaluate(point.x + (target - point.x) / 2**halvings)
            if trial.value < value:
                point = trial
                break
        assign(search.smooths, point.x[None])
        if value - point.value < _MONOTONE_TOL * point.value:
            break
        value = point.value
        posterior = search.posterior()
