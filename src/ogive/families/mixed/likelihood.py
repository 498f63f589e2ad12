"""The marginal likelihood in the coefficients and the variance parameters together.

A grouping's effects are a lower triangle times standard normal ones, on whitened columns. The
triangles' entries are free of sign, so a variance of zero is an ordinary minimum and not a bound.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

import numpy as np
from scipy import linalg

from ogive import progress
from ogive.arrays import Floats, Ints
from ogive.errors import FitError, InputError
from ogive.families.base import BlockLike
from ogive.families.mixed.curvature import Pattern
from ogive.families.mixed.integral import Integrals
from ogive.families.ties import Groups, is_nested, renumbered
from ogive.families.variation import Variation
from ogive.kernels.elimination import own_products
from ogive.optimize import Cholesky, Metric, Objective, Point, lbfgs, minimize

_TOL = 1e-10  # in log-likelihood, which is about 1e-5 of a standard error
_NUDGE = 1e-4  # standard errors
_ZERO, _RUNAWAY = 1e-4, 50.0  # standard deviations in log-odds


class _Grouping:
    def __init__(self, groups: Groups, order: Ints) -> None:
        self.name, self.codes = groups.name, renumbered(groups.codes).take(order)
        self.count, self.width = int(self.codes.max()) + 1, groups.columns.shape[1]
        upper = np.linalg.qr(groups.columns, mode="r") / np.sqrt(len(order))
        lengths = np.linalg.norm(upper, axis=0)
        if len(upper) < self.width or (np.abs(upper.diagonal()) <= 1e-10 * lengths).any():
            raise InputError(
                f"The terms that vary by {self.name!r} are aliased with each other, or are always "
                "zero. Leave one out."
            )
        self.whitening = linalg.solve_triangular(upper, np.diag(np.sign(upper.diagonal())))
        self.columns = groups.columns[order] @ self.whitening
        self.lower = np.tril_indices(self.width)

    def triangle(self, entries: Floats) -> Floats:
        triangle = np.zeros((self.width, self.width))
        triangle[self.lower] = entries
        return triangle


class Joint(Objective):
    """Its variables are the design's coefficients, from `first` on, and then the triangles."""

    preconditioner_cost, noise = 8.0, 1e-13

    def __init__(self, block: BlockLike, groups: Sequence[Groups], is_exact: bool) -> None:
        self.block = block
        counts = [np.count_nonzero(np.bincount(own.codes)) for own in groups]
        self._by_size = np.argsort(np.negative(counts), kind="stable")
        self._order = np.argsort(groups[self._by_size[0]].codes, kind="stable")
        self.groupings = [_Grouping(groups[k], self._order) for k in self._by_size]
        events, weights = block.targets.labels[self._order], block.row_weights[self._order]
        _require_estimable(self.groupings, events, weights)
        pattern = Pattern([g.codes for g in self.groupings], [g.width for g in self.groupings])
        self.integrals = Integrals(pattern, events, weights, is_exact)
        self._own = _slices([len(g.lower[0]) for g in self.groupings])
        self._loads = _slices([g.width for g in self.groupings])
        self._is_diagonal = np.concatenate([np.equal(*g.lower) for g in self.groupings])
        #: The triangles' entries, where the last search left them.
        self.entries: Floats = self._is_diagonal * 1.0
        self.first = 0
        self._last: Point | None = None
        self._hessian: tuple[Floats, Floats] | None = None

    def slack(self, point: Point, tol: float) -> float:
        return max(tol, 1e-15 * point.value)

    def _parts(self, x: Floats) -> tuple[Floats, Floats, list[Floats]]:
        """The rows' fixed scores and loads, and the triangles."""
        coef, entries = np.split(x, [-len(self.entries)])
        scores = self.block.scores(np.append(np.zeros(self.first), coef)[None])[:, 0]
        triangles = [
            g.triangle(entries[at]) for g, at in zip(self.groupings, self._own, strict=True)
        ]
        loads = np.hstack([g.columns @ t for g, t in zip(self.groupings, triangles, strict=True)])
        return scores.take(self._order), loads, triangles

    def evaluate(self, x: Floats) -> Point:
        if self._last is not None and np.array_equal(self._last.x, x):
            return self._last
        if not np.abs(x[-len(self.entries) :]).max() < 4 * _RUNAWAY:
            return Point(x, np.inf, np.zeros_like(x))
        loss, by_score, by_load = self.integrals(*self._parts(x)[:2])
        unsorted = np.empty_like(by_score)
        unsorted[self._order] = by_score
        slopes = [self.block.design.sums(unsorted)[0, self.first :]]
        for grouping, at in zip(self.groupings, self._loads, strict=True):
            slopes.append((grouping.columns.T @ by_load[:, at])[grouping.lower])
        self._last = Point(x, loss, np.concatenate(slopes))
        return self._last

    def rough_hessian(self, x: Floats) -> Floats:
        """As if the model were linear about the mode, and the triangles' entries independent."""
        (scores, loads, _), design = self._parts(x), self.block.design
        mode, back = self.integrals.mode(scores, loads, 0.1), np.argsort(self._order)
        curvatures, pattern = mode.curvatures.take(back), self.integrals.pattern
        weighted = pattern.matrix(loads * mode.curvatures[:, None])[back]
        cross = np.zeros((pattern.size, design.width))
        for rows in design.runs():
            part = weighted[rows[0] : rows[-1] + 1].tocsc()
            used = np.flatnonzero(np.diff(part.indptr))
            cross[used] += part[:, used].T @ design.block(rows)
        fixed = design.gram(np.arange(len(back)), curvatures)
        fixed -= np.array([mode.factor.solve(column) for column in cross.T]) @ cross
        own = np.diag(self.rough_diagonal(x))
        return np.asarray(linalg.block_diag(fixed[self.first :, self.first :], own))

    def rough_diagonal(self, x: Floats) -> Floats:
        """The part of that for the triangles' entries."""
        scores, loads, triangles = self._parts(x)
        curvatures, diagonal = self.integrals.mode(scores, loads, 0.1).curvatures, []
        for grouping, triangle in zip(self.groupings, triangles, strict=True):
            for row in grouping.lower[0]:
                seen = np.bincount(grouping.codes, curvatures * grouping.columns[:, row] ** 2)
                variance = triangle[row] @ triangle[row]
                shares = seen / (1 + seen * variance)
                diagonal.append(2 * (shares**2).sum() * variance + shares.sum() / 20 + 1e-3)
        return np.array(diagonal)

    def preconditioner(self, point: Point) -> Metric:
        return Cholesky(self.rough_hessian(point.x))

    def hessian(self, x: Floats) -> Floats:
        """By differences of the gradient, along directions of about one standard error."""
        if self._hessian is not None:
            moved = x - self._hessian[0]
            if moved @ self._hessian[1] @ moved < _NUDGE**2:
                return self._hessian[1]
        upper, gradient = Cholesky(self.rough_hessian(x)).upper, self.evaluate(x).gradient
        directions = linalg.solve_triangular(upper, np.eye(len(x)))
        changes = []
        for done, direction in enumerate(directions.T, 1):
            progress.report("standard error %d of %d", done, len(x))
            changes.append(self.evaluate(x + _NUDGE * direction).gradient - gradient)
        whitened = np.array(changes) @ directions / _NUDGE
        self._hessian = x, upper.T @ (whitened + whitened.T) @ upper / 2
        return self._hessian[1]

    def least(self, coef: Floats, fit_intercept: bool) -> Floats:
        """The coefficients of the minimum, from those of a model without random effects."""
        self.first, self._last, self._hessian = int(not fit_intercept), None, None
        found = minimize(self, np.append(coef[0, self.first :], self.entries), lbfgs, _TOL, 1000)
        slopes, self.entries = np.split(found.point.x, [-len(self.entries)])
        for grouping, at in zip(self.groupings, self._own, strict=True):
            if np.abs(self.entries[at]).max() > _RUNAWAY:
                raise InputError(
                    f"The variance by {grouping.name!r} has no finite estimate: the terms separate "
                    "the classes within each of its groups."
                )
        if not found.converged:
            raise FitError("The random effects' fit did not converge. Try fewer random terms.")
        return np.append(np.zeros(self.first), slopes)[None]

    def profiled(self, coef: Floats) -> Point:
        """The point with the best triangles for some coefficients."""
        held = _Held(self, coef[0, self.first :])
        start = self.entries
        if self._last is None or not np.array_equal(self._last.x, held.whole(start)):
            # The slope at a variance of zero is zero, whether or not that is the minimum.
            start = np.where(self._is_diagonal & (np.abs(start) < 0.02), 0.02, start)
        with progress.reporting_to(None):
            found = minimize(held, start, lbfgs, 10 * _TOL, 200)
        if np.isfinite(found.point.value):
            self.entries = found.point.x
        return self.evaluate(held.whole(found.point.x))

    def variations(self, coef: Floats) -> list[Variation]:
        """One for each grouping, in the order in which they were given."""
        x = self.profiled(coef).x.copy()
        entries = x[-len(self.entries) :]
        entries[np.abs(entries) < _ZERO] = 0.0
        scores, loads, triangles = self._parts(x)
        found = list(self._variations(scores, loads, triangles))
        return [found[k] for k in np.argsort(self._by_size)]

    def _variations(
        self, scores: Floats, loads: Floats, triangles: list[Floats]
    ) -> Iterator[Variation]:
        mode, pattern = self.integrals.mode(scores, loads), self.integrals.pattern
        inverse = mode.factor.inverse()
        for grouping, at, triangle in zip(self.groupings, self._loads, triangles, strict=True):
            rows = np.unique(grouping.codes, return_index=True)[1]  # one of each group
            root, errors = grouping.whitening @ triangle, []
            for combination in root:
                picked = np.zeros((len(rows), loads.shape[1]))
                picked[:, at] = combination
                errors.append(
                    own_products(pattern.slots[rows], picked, inverse)[:, at] @ combination
                )
            effects = mode.effects[pattern.effects[rows, at]] @ root.T
            is_singular = bool(np.linalg.svd(triangle, compute_uv=False).min() < 10 * _ZERO)
            variance = float((triangle**2).sum())
            yield Variation(root @ root.T, variance, is_singular, effects, np.sqrt(errors).T)


class _Held(Objective):
    """The same function of the triangles alone."""

    preconditioner_cost, noise = Joint.preconditioner_cost, Joint.noise

    def __init__(self, joint: Joint, coef: Floats) -> None:
        self.joint, self.coef, self.slack = joint, coef, joint.slack  # type: ignore[method-assign]

    def whole(self, entries: Floats) -> Floats:
        return np.append(self.coef, entries)

    def evaluate(self, x: Floats) -> Point:
        point = self.joint.evaluate(self.whole(x))
        return Point(x, point.value, point.gradient[len(self.coef) :])

    def preconditioner(self, point: Point) -> Metric:
        return Cholesky(np.diag(self.joint.rough_diagonal(self.whole(point.x))))


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]


def _require_estimable(groupings: list[_Grouping], events: Ints, weights: Floats) -> None:
    for grouping in groupings:
        name, codes = grouping.name, grouping.codes
        if grouping.count < 2:
            raise InputError(f"A random effect needs two groups or more, and {name!r} has one.")
        if np.bincount(codes, weights).max() <= 1:
            raise InputError(
                f"Each group of {name!r} has one observation, which cannot show how groups differ."
            )
        sides = [np.bincount(codes, weights * (events == k)) for k in (0, 1)]
        if not np.minimum(*sides).any():
            raise InputError(
                f"No group of {name!r} has both classes, so the variance by {name!r} has no finite "
                "estimate. Fit one row for each group instead."
            )
    for first, second in combinations(groupings, 2):
        if first.count == second.count and is_nested(first.codes, second.codes):
            both = np.hstack([first.columns, second.columns])
            if np.linalg.matrix_rank(both.T @ both, rtol=1e-10) < both.shape[1]:
                raise InputError(
                    f"{first.name!r} and {second.name!r} give the same groups the same effect, so "
                    "their variances cannot be told apart. Leave one out."
                )
