"""The elastic net for a family whose scores share their slopes."""

import numpy as np

from ogive.arrays import Floats
from ogive.families import Layout, family_of
from ogive.objectives import Block, Data, Penalty
from ogive.optimize import Minimum, Point, minimize
from ogive.optimize.proximal import Composite, ProximalNewton
from ogive.optimize.quadratic import Curvature, DiagonalCurvature, FullCurvature

_MOST_IN_FULL = 2500  # variables
_FIRST_COLUMNS = 200
_TOL = 1e-13  # no duality gap confirms the solver's estimate, so it aims far lower


class SharedSlopes(Composite):
    """Its variables are the first score's coefficients, and then the other intercepts' leads."""

    floor = 1e-300

    def __init__(self, data: Data, penalty: Penalty) -> None:
        self.data, (outputs, self._width) = data, data.shape
        self._groups = data.family.groups([""] * data.n_classes)
        self._layout, size = Layout(self._groups, self._width), outputs + self._width - 1
        self.ridges, self.lassos = np.zeros((2, size))
        self.ridges[1 : self._width], self.lassos[1 : self._width] = penalty.ridge, penalty.lasso
        self._is_full = size <= _MOST_IN_FULL
        design = data.pilot.design
        self.curvature_cost = design.gram_cost / (design.row_cost + 50) if self._is_full else 4.0

    def coefficients(self, x: Floats) -> Floats:
        """The design's, with a row for each score."""
        coef = np.tile(x[: self._width], (self.data.shape[0], 1))
        coef[1:, 0] += x[self._width :]
        return coef

    def variables(self, coef: Floats) -> Floats:
        """The variables of such coefficients."""
        return np.append(coef[0], coef[1:, 0] - coef[0, 0])

    def _by_variables(self, slopes: Floats) -> Floats:
        """Slopes by the family's parameters, along the first axis, as slopes by the variables."""
        thresholds, others = np.split(slopes, [self.data.shape[0]])
        return np.concatenate([-thresholds.sum(axis=0, keepdims=True), others, -thresholds[1:]])

    def evaluate(self, x: Floats) -> Point:
        coef, layout = self.coefficients(x), self._layout
        loss, slopes = self.data.reduce(lambda block: block.family.slopes(block, coef, layout))
        pull = self.ridges * x
        value = loss + pull @ x / 2 + self.lassos @ np.abs(x)
        return Point(x, float(value), self._by_variables(slopes) + pull)

    def descent(self, point: Point, step: Floats) -> float:
        x = point.x
        # Differences of sizes would round a short step away.
        growth = np.where(x * (x + step) > 0, np.sign(x) * step, np.abs(x + step) - np.abs(x))
        return -float(point.gradient @ step + self.lassos @ growth)

    def _information(self, data: Data, coef: Floats) -> Floats:
        layout = Layout(self._groups, coef.shape[1])
        found = data.reduce(lambda block: block.family.information(block, coef, layout))
        return np.ascontiguousarray(self._by_variables(self._by_variables(found).T))

    def curvature(self, x: Floats) -> Curvature:
        coef = self.coefficients(x)
        if self._is_full:
            return FullCurvature(self._information(self.data, coef))

        def moments(block: Block) -> tuple[Floats, Floats]:
            return block.design.moments(block.family.shift_curvatures(block, coef)[:, None])

        (sums,), (squares,) = self.data.reduce(moments)
        means = np.append(0.0, sums[1:] / sums[0])
        diagonal = np.maximum(squares - means * sums, 1e-13 * squares)
        leads = self._information(self.data.select(np.arange(0)), coef[:, :1]).diagonal()[1:]
        return DiagonalCurvature(np.append(diagonal, leads), np.append(means, 0 * leads)[None])


def shared_minimum(
    data: Data, penalty: Penalty, tol: float, max_iter: int, start: Floats | None
) -> tuple[Floats, Minimum]:
    """The coefficients, and how they were reached. A class without weight has no thresholds."""
    family, present = data.family, data.class_totals > 0
    if not present.all():
        smaller = family_of(int(present.sum()), family.name, link=family.link)
        data, start = data.relabelled(smaller, (np.cumsum(present) - 1).clip(0)), None
    objective, plain = SharedSlopes(data, penalty), np.zeros(data.shape)
    plain[:, 0] = data.family.intercepts(data.class_totals)
    with np.errstate(all="ignore"):
        points = [
            objective.evaluate(objective.variables(c)) for c in (plain, start) if c is not None
        ]
    if not np.isfinite(points[0].value + points[0].gradient.sum()):
        data.refuse_not_finite()
    point = min(points, key=lambda point: point.value)
    found = _by_working_sets(objective, penalty, point, min(tol, _TOL), max_iter)
    return family.widened(objective.coefficients(found.point.x), present), found


def _by_working_sets(
    whole: SharedSlopes, penalty: Penalty, point: Point, tol: float, max_iter: int
) -> Minimum:
    """Solve on the columns that are not zero and the steepest others, until none is left out."""
    slopes, history = np.arange(1, whole.data.shape[1]), [point.value]
    is_working = np.zeros(len(slopes), bool)
    while True:
        excess = np.abs(point.gradient[slopes]) - whole.lassos[slopes]
        wanted = np.flatnonzero((excess > 0) & ~is_working)
        room = max(_FIRST_COLUMNS, np.count_nonzero(is_working)) if penalty.has_lasso else None
        is_working[wanted[np.argsort(-excess[wanted])[:room]]] = True
        is_working |= point.x[slopes] != 0
        columns = np.flatnonzero(is_working)
        part = SharedSlopes(whole.data.select(columns), penalty.select(columns))
        places = np.r_[0, 1 + columns, 1 + len(slopes) : len(point.x)]
        found = minimize(part, point.x[places], ProximalNewton(), tol, max_iter + 1 - len(history))
        x, history = np.zeros_like(point.x), history + found.history[1:]
        x[places] = found.point.x
        point = whole.evaluate(x)
        is_complete = (is_working | (np.abs(point.gradient[slopes]) <= whole.lassos[slopes])).all()
        if is_complete or not found.converged:
            return Minimum(point, found.converged, history)
