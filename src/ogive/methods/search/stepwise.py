"""The search itself: fit, weigh the candidates, add the best, and drop what no longer pays.

The best model in which some columns' effects only rise, or only fall.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import accumulate

import numpy as np
from scipy import optimize

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.limits import require_memory
from ogive.methods.search import axes as shapes
from ogive.methods.search.axes import CONSTANT, Axis, ColumnAxes, Grid
from ogive.methods.search.candidates import Candidates, Residuals
from ogive.methods.search.design_effects import Sandwich
from ogive.methods.search.evidence import Posterior, ScoreTest, choose, projected, weigh
from ogive.methods.search.rows import Rows, node_count
from ogive.methods.search.smooths import (
    Smooth,
    SmoothObjective,
    assign,
    coefficients,
    grams,
    scores,
    slices,
)
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.objective import DEFAULT_TOL, Metric, Minimum, minimize
from ogive.solve.linear import Solver, find_minimum

_MOST_ROUNDS = 12
_LEAST_PROGRESS = 0.003  # of the straight model's loss, for a round to be followed by another
_FINALISTS = 10  # smooths that a round considers together
_MOST_CORE_LEVELS = 100  # a category with more is a wide smooth
_MOST_ADDED_COEFFICIENTS = 1200  # for each score
_ROUGH_TOL, _NEGLIGIBLE_GAIN = 1e-5, 0.03  # a rough fit ends within either
_GRACE = 0.5  # how far below its threshold the gain of a fitted smooth may fall


def straight_smooths(columns: Sequence[ColumnAxes], rows: Rows) -> list[Smooth]:
    """The intercept, and each column's line or levels and its gaps."""
    smooths = [Smooth((CONSTANT,), "intercept", np.ones((2, 1)), 1e6, rows.intercepts()[:, None])]
    for column in columns:
        for shape, axis in (("straight", column.fine), *(("gap", gap) for gap in column.gaps)):
            if axis is not None:
                basis = shapes.straight(axis) if axis.size <= _MOST_CORE_LEVELS else None
                width = axis.size if basis is None else basis.shape[1]
                smooths.append(Smooth((axis,), shape, basis, 0.3, np.zeros((rows.outputs, width))))
    width = slices(_core(smooths))[-1].stop
    require_memory(80 * rows.outputs * width**2, f"A search among {width:,} columns and levels")
    return _ordered(smooths)


def _core(smooths: Sequence[Smooth]) -> list[Smooth]:
    return [smooth for smooth in smooths if smooth.basis is not None]


def _ordered(smooths: Sequence[Smooth]) -> list[Smooth]:
    return sorted(smooths, key=lambda smooth: smooth.basis is None)


def _grids(smooths: Sequence[Smooth]) -> list[Grid]:
    """The curves and pairs that some smooths make."""
    return list(dict.fromkeys(smooth.grid for smooth in smooths if smooth.added))


class Search:
    """A model of `rows` that grows by rounds."""

    def __init__(self, rows: Rows, smooths: list[Smooth]) -> None:
        self.rows, self.smooths = rows, smooths
        #: The rows from which curvature is taken.
        self.sample = rows
        # The posterior that the last fit started from, which the next round tests against.
        self._latest: Posterior | None = None
        self._residuals: Residuals | None = None
        self._dropped: set[tuple[Grid, str]] = set()
        self._shapes = cache(shapes.added_shapes)

    def extend(self, rows: Rows, candidates: Candidates) -> None:
        """Go on with all the rows, and drop the smooths that only a sample of them supported."""
        was_sample = len(self.rows) < len(rows)
        intercept = self.smooths[0]
        intercept.coef = intercept.coef + (rows.intercepts() - self.rows.intercepts())[:, None]
        growth = max(1.0, rows.weights.sum() / self.rows.weights.sum())
        for smooth in self.smooths:  # the sample had as many clusters, but thinner ones
            smooth.design_effect = 1 + (smooth.design_effect - 1) * growth
        self.rows, self.sample = rows, self.rows.standing_for(rows)
        self.fit(_ROUGH_TOL / 100)
        if was_sample:
            self._prune(candidates, updates=0)

    def posterior(self) -> Posterior:
        """The posterior around the present coefficients."""
        curvatures = self.sample.derivatives(scores(self.sample, self.smooths))[1]
        gram = grams(self.sample, _core(self.smooths), curvatures)
        return Posterior(self.sample, self.smooths, gram, curvatures)

    def fit(self, tol: float, posterior: Posterior | None = None) -> Minimum:
        """Move the coefficients to the minimum: roughly, or with proof at the default `tol`.

        `posterior` saves the first Gram matrix.
        """
        ready = [posterior] if posterior else []
        start = posterior.mean if posterior else coefficients(self.smooths)

        def metric_at(coef: Floats) -> Metric:
            assign(self.smooths, coef)
            self._latest = ready.pop() if ready else self.posterior()
            return self._latest.solve

        objective = SmoothObjective(self.rows, self.smooths, metric_at)
        with progress.reporting_to(None):
            if tol > DEFAULT_TOL:
                objective.floor = _NEGLIGIBLE_GAIN / _ROUGH_TOL
                found = minimize(objective, start.ravel(), lbfgs, tol)
            else:
                found = find_minimum(objective, Solver("lbfgs"), start.ravel())
        assign(self.smooths, found.point.x.reshape(self.rows.outputs, -1))
        return found

    def current(self) -> Posterior:
        """The latest curvature, which saves a Gram matrix, around the present coefficients."""
        posterior = self._latest or self.posterior()
        posterior.mean = coefficients(self.smooths)
        return posterior

    def _settle(self, posterior: Posterior) -> None:
        """Fit the prior variances, and the coefficients to them."""
        if self.rows.clusters is not None:
            derivatives = self.rows.derivatives(scores(self.rows, self.smooths))
            Sandwich(self.rows, posterior, *derivatives).measure_straight_smooths()
            self.fit(_ROUGH_TOL)
            posterior = self.current()
        for _ in range(3):
            posterior.update_variances()
        self.fit(_ROUGH_TOL, posterior)

    def run(self, candidates: Candidates, max_terms: float) -> None:
        """Add smooths until none pays."""
        self.fit(_ROUGH_TOL)
        self._settle(self.posterior())
        straight = self._loss()
        for count in range(_MOST_ROUNDS if max_terms else 0):
            # Curves go first, or pairs of correlated columns would stand in for them. Under a
            # limit on terms, all compete from the start.
            with_pairs = count > 0 or max_terms < math.inf
            before = candidates.improvement
            if self._grow(candidates, max_terms, with_pairs):
                candidates.improvement = max(0.0, 1 - self._loss() / max(straight, 1e-300))
                self._prune(candidates)
                progress.report("searching: %d terms so far", len(_grids(self.smooths)))
            if with_pairs and candidates.improvement - before < _LEAST_PROGRESS:
                break
        self._settle(self.current())

    def _loss(self) -> float:
        rows = self.rows
        return rows.family.loss(scores(rows, self.smooths), rows.labels, rows.weights)

    def _prune(self, candidates: Candidates, updates: int = 2) -> None:
        """Refit the variances, and drop the added smooths that later ones made needless."""
        posterior = self.posterior()
        for _ in range(updates):
            posterior.update_variances()

        def margin(smooth: Smooth) -> float:
            others = _grids([other for other in self.smooths if other is not smooth])
            return posterior.gain([smooth]) - candidates.threshold(smooth.grid, others)

        doubtful = [smooth for smooth in self.smooths if smooth.added]
        while doubtful := [smooth for smooth in doubtful if margin(smooth) < -_GRACE]:
            doubtful.remove(weakest := min(doubtful, key=margin))
            self._dropped.add((weakest.grid, weakest.shape))
            posterior = posterior.without(weakest)
            self.smooths = list(posterior.smooths)
        self.fit(_ROUGH_TOL, posterior)

    def _grow(self, candidates: Candidates, max_terms: float, with_pairs: bool) -> bool:
        """Add the smooths that pay, if there are any."""
        rows, core = self.rows, _core(self.smooths)
        room = _MOST_ADDED_COEFFICIENTS - sum(b.coef.shape[1] for b in core if b.added)

        def threshold(smooth: Smooth, taken: Sequence[Smooth] = ()) -> float:
            present = _grids([*core, *taken])
            full = smooth.grid not in present and len(present) >= max_terms
            if full or sum(b.coef.shape[1] for b in (smooth, *taken)) > room:
                return math.inf
            return candidates.threshold(smooth.grid, present)

        posterior, slopes = self.current(), rows.derivatives(scores(rows, self.smooths))[0]
        curvatures, gram = posterior.curvatures, posterior.gram
        grids = _grids(core)
        if len(grids) < max_terms:
            self._residuals = Residuals(rows, slopes, curvatures, self._residuals)
            grids = candidates.shortlist(self._residuals, with_pairs)
        cross = grams(rows, core, curvatures, grids, known=posterior.core)
        sandwich = None if rows.clusters is None else Sandwich(rows, posterior, slopes, curvatures)
        tests = projected(rows, posterior, (slopes, curvatures), grids, cross)
        gains = self._weigh(grids, tests, sandwich)
        margins = {smooth: gain - threshold(smooth) for smooth, gain in gains.items()}
        ranked = sorted((b for b in gains if margins[b] > 0), key=lambda b: -margins[b])
        finalists = _finalists(ranked)
        if not finalists:
            return False

        ends = list(accumulate(map(node_count, grids)))
        by_grid = dict(zip(grids, np.split(cross, ends[:-1], axis=1), strict=True))
        cross = np.concatenate([b.gather(by_grid[b.grid]).mT for b in finalists], axis=1)
        own = grams(rows, finalists, curvatures)
        explained, gram = cross @ posterior.roots, np.block([[gram, cross.mT], [cross, own]])
        own_slopes = np.hstack([b.gather(rows.node_sums(b.grid, slopes)) for b in finalists])
        information = own - explained @ explained.mT
        taken = choose(finalists, own_slopes, information, rows.freedom, threshold)
        kept = _indices(core + finalists, core + taken)
        self.smooths = _ordered(self.smooths + taken)
        self.fit(_ROUGH_TOL, Posterior(rows, self.smooths, gram[:, kept][:, :, kept], curvatures))
        return bool(taken)

    def _weigh(
        self, grids: list[Grid], tests: Iterable[ScoreTest], sandwich: Sandwich | None
    ) -> dict[Smooth, float]:
        """A smooth for each shape that the grids do not yet have, with its gain."""
        rows, gains = self.rows, {}
        used = self._dropped | {(smooth.grid, smooth.shape) for smooth in self.smooths}
        for grid, test in zip(grids, tests, strict=True):
            bases = {s: basis for s, basis in self._shapes(grid).items() if (grid, s) not in used}
            zeros = {shape: np.zeros((rows.outputs, bases[shape].shape[1])) for shape in bases}
            smooths = [Smooth(grid, s, bases[s], 1.0, zeros[s], added=True) for s in bases]
            if sandwich:
                sandwich.measure_candidates(grid, test, smooths)
            for smooth, basis in zip(smooths, bases.values(), strict=True):
                information = basis.T @ test.information @ basis
                gains[smooth] = weigh(smooth, test.slopes @ basis, information, rows.freedom)
        return gains


def _finalists(ranked: list[Smooth]) -> list[Smooth]:
    """The best shape of each of the best grids."""
    best: dict[Grid, Smooth] = {}
    for smooth in ranked:
        best.setdefault(smooth.grid, smooth)
    return list(best.values())[:_FINALISTS]


def _indices(smooths: list[Smooth], chosen: list[Smooth]) -> Ints:
    places = dict(zip(smooths, slices(smooths), strict=True))
    return np.concatenate([np.arange(places[b].start, places[b].stop) for b in chosen])


_MOST_STEPS, _LEAST_FALL = 50, 1e-9
_MARGIN = 1e-10  # in log-odds, so that rounding cannot tilt a level stretch the wrong way


def make_monotone(search: Search, signs: Mapping[str, int]) -> None:
    """Newton's steps, each projected on the bounds in the posterior's metric."""
    posterior, smooths = search.current(), search.smooths
    by_axis: dict[Axis, Floats] = {}
    for smooth, at in posterior.places.items():
        axis = smooth.grid[0]
        if axis.column in signs and axis.knots is not None and smooth.basis is not None:
            rises = by_axis.setdefault(axis, np.zeros((axis.size - 1, posterior.mean.size)))
            rises[:, at] = signs[axis.column] * np.diff(smooth.basis, axis=0)
    x = coefficients(smooths).ravel()
    if not by_axis or ((bounds := np.vstack([*by_axis.values()])) @ x >= 0).all():
        return
    objective, value = SmoothObjective(search.rows, smooths, lambda _: posterior.solve), np.inf
    point = objective.evaluate(x)
    for _ in range(_MOST_STEPS):
        roots, core = posterior.roots[0], posterior.core
        target = point.x - posterior.solve(point.gradient)
        whitened, short = bounds[:, :core] @ roots, _MARGIN - bounds @ target
        # The least step that meets the bounds, by Lawson and Hanson's (1974) reduction.
        matrix, unit = np.vstack([whitened.T, short]), np.eye(core + 1)[-1]
        residual = matrix @ optimize.nnls(matrix, unit, maxiter=30 * len(short))[0] - unit
        target[:core] -= roots @ residual[:-1] / residual[-1]
        trials = (objective.evaluate(point.x + (target - point.x) / 2**k) for k in range(20))
        point = next((trial for trial in trials if trial.value < value), point)
        assign(smooths, point.x[None])
        if value - point.value < _LEAST_FALL * point.value:
            break
        value, posterior = point.value, search.posterior()
