"""Fitting a linear model's coefficients: the one path behind every front door."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Final, NamedTuple, TypeVar

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive._util.checks import require_choice, require_count, require_number
from ogive._util.errors import FitError, InputError, option
from ogive.model.families import family_of
from ogive.numerics.optimize.gradient_methods import (
    bfgs,
    gradient_descent,
    lbfgs,
    scaled_conjugate_gradient,
)
from ogive.numerics.optimize.newton import newton
from ogive.numerics.optimize.objective import DEFAULT_TOL, Method, Minimum, Point, minimize
from ogive.solve.certificate.certifier import Proof
from ogive.solve.certificate.duality_gap import gap_from_penalty
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.elastic_net import LassoObjective, SharedSlopes
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.reduced import RowSpan, Smaller, row_span_cost, smaller_problem
from ogive.solve.working_set import ElasticNetSolver

METHODS: Final[dict[str, Method]] = {
    "newton": newton,
    "lbfgs": lbfgs,
    "bfgs": bfgs,
    "scg": scaled_conjugate_gradient,
    "gd": gradient_descent,
}
_MOST_FUSED_STEPS: Final = 20
_MOST_ROUGH_STEPS: Final = 200
_CHEAP_HESSIAN: Final = 4e6  # in the units of `Costs`: a millisecond or so
AnyData = TypeVar("AnyData", bound=Data)


@dataclass(frozen=True)
class Solver:
    """How to minimise. `tol` can only tighten the default accuracy."""

    name: str = "auto"
    tol: float = DEFAULT_TOL
    max_iter: int = 10_000
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        require_choice(option("solver"), self.name, ["auto", *METHODS])
        require_number("tol", self.tol, 0)
        require_count(option("max_iter"), self.max_iter, 0)
        if self.learning_rate is not None:
            require_number(option("learning_rate"), self.learning_rate, 0, above=True)
            if self.name != "gd":
                raise InputError(f"{option('learning_rate')} needs {option('solver', 'gd')}.")

    def accuracy_for_lasso(self) -> float:
        """The tolerance for the proximal Newton method; other named solvers are refused."""
        if self.name not in ("auto", "newton"):
            raise InputError(
                f"The solver {self.name!r} needs a smooth objective, so it cannot handle an L1 "
                f"penalty. Use 'auto' or 'newton', or set {option('l1_ratio')} to 0."
            )
        return min(self.tol, DEFAULT_TOL)

    def method(self, automatic: Method) -> Method:
        """The named method, or else `automatic`."""
        if self.learning_rate is not None:
            return partial(gradient_descent, learning_rate=self.learning_rate)
        return METHODS.get(self.name, automatic)

    def shortfall(self, history: Sequence[float]) -> FitError:
        """Why a fit that did not converge stopped."""
        if len(history) > self.max_iter:
            cause = f"at {option('max_iter', int(self.max_iter))}. Raise {option('max_iter')}"
            cause += "." if self.name == "auto" else ", or leave the solver at 'auto'."
        else:
            cause = "because rounding errors hide the way down. Some columns are nearly dependent."
        return FitError(f"The fit did not converge: it stopped short of the optimum {cause}")


@dataclass(frozen=True)
class Solution:
    """The layers of a model for the columns as given, and how the solver reached them."""

    layers: list[Floats]
    objective: float
    converged: bool
    history: list[float] = field(repr=False)
    #: The design's weighted means.
    means: Floats | None = field(default=None, repr=False)

    @property
    def coef(self) -> Floats:
        """A linear model's coefficients: a row for each score, with the intercept first."""
        return self.layers[0]

    @property
    def iterations(self) -> int:
        """How many steps the solver took."""
        return len(self.history) - 1


def fit_linear(
    data: Data,
    penalty: Penalty,
    solver: Solver,
    fit_intercept: bool,
    start: Floats | None = None,
    smaller: Smaller | None = None,
) -> Solution:
    """Minimise the penalised cross-entropy, by way of any `smaller` problem that is at hand."""
    if data.family.shares_slopes:
        return _fit_shared(data, penalty, solver, start)
    fits = []
    for part, coef in parts_from(data, start):
        part = part.centred() if fit_intercept else part
        if coef is not None:
            coef = recentred(coef, part.centre)
            coef[:, 0] *= fit_intercept
            coef = (coef if penalty.has_lasso else part.nominal.sum_to_zero(coef)).ravel()
        found = _either_minimum(part, penalty, solver, fit_intercept, coef, smaller)
        coef = uncentred(found.point.x, part, penalty)
        fits.append(
            Solution([coef], found.point.value, found.converged, found.history, part.means())
        )
    return side_by_side(fits)


def _fit_shared(data: Data, penalty: Penalty, solver: Solver, start: Floats | None) -> Solution:
    if solver.name not in ("auto", "newton"):
        raise InputError(f"A penalised fit of {data.family.title} needs the solver 'auto'.")
    data = data.centred()
    family = data.family
    is_observed = data.class_totals > 0
    if not is_observed.all():  # a class without weight has no thresholds
        reduced = family_of(int(is_observed.sum()), family.name, link=family.link)
        data = data.relabelled(reduced, (np.cumsum(is_observed) - 1).clip(0))
        start = None
    objective = SharedSlopes(data, penalty)
    x = None if start is None else objective.variables(recentred(start, data.centre))
    minimum = ElasticNetSolver(objective, x).fit(penalty, solver.tol, solver.max_iter)
    coef = family.expanded(objective.coefficients(minimum.point.x), is_observed)
    layers = [recentred(coef, -data.centre)]
    return Solution(layers, minimum.point.value, minimum.converged, minimum.history, data.means())


def parts_from(data: AnyData, coef: Floats | None) -> Iterator[tuple[AnyData, Floats | None]]:
    """The data of each model that is fitted separately, with its rows of any coefficients."""
    parts = data.parts()
    own = [None] * len(parts) if coef is None else np.split(coef, len(parts))
    return zip(parts, own, strict=True)


def uncentred(x: Floats, data: Data, penalty: Penalty) -> Floats:
    """The coefficients for the columns as given. Sums over classes that are free become zero."""
    coef = recentred(x.reshape(data.shape), -data.centre)
    free = slice(1 if penalty.has_lasso else None)
    coef[:, free] = data.nominal.sum_to_zero(coef[:, free])
    return coef


def side_by_side(fits: Sequence[Solution]) -> Solution:
    """Separate fits as one, whose objective is their sum."""
    if len(fits) == 1:
        return fits[0]
    longest = max(len(fit.history) for fit in fits)
    history = sum(np.pad(fit.history, (0, longest - len(fit.history)), "edge") for fit in fits)
    coef, converged = np.vstack([fit.coef for fit in fits]), all(fit.converged for fit in fits)
    objective = sum(fit.objective for fit in fits)
    return Solution([coef], objective, converged, np.asarray(history).tolist(), fits[0].means)


def recentred(coef: Floats, centre: Floats) -> Floats:
    """The same model's coefficients after `centre` is subtracted from the columns."""
    moved = coef.copy()
    moved[:, 0] += coef[:, 1:] @ centre
    return moved


def _either_minimum(
    data: Data,
    penalty: Penalty,
    solver: Solver,
    fit_intercept: bool,
    start: Floats | None = None,
    smaller: Smaller | None = None,
) -> Minimum:
    if not penalty.has_lasso:
        return find_minimum(LogisticObjective(data, penalty, fit_intercept), solver, start, smaller)
    tol, sample = solver.accuracy_for_lasso(), None
    if start is None and (size := sample_size(data)):
        sample = data.sample(size)
        with progress.reporting_to(None), suppress(InputError):  # all rows will name a bad one
            rough = ElasticNetSolver(LassoObjective(sample.reweighted(), penalty, fit_intercept))
            start = rough.approach(penalty, _sample_tol(sample.rows), max_iter=50).point.x
    objective = LassoObjective(data, penalty, fit_intercept, sample)
    fitter = ElasticNetSolver(objective, start)
    fitter.point, patience = _past_huge_cells(objective, fitter.point)
    return fitter.fit(penalty, tol, solver.max_iter, patience)


class Task(NamedTuple):
    """A smooth objective to minimise from `start`, and any smaller problem that is at hand."""

    objective: LogisticObjective
    start: Floats
    tol: float
    max_iter: int
    smaller: Smaller | None


def find_minimum(
    objective: LogisticObjective,
    solver: Solver,
    start: Floats | None = None,
    smaller: Smaller | None = None,
) -> Minimum:
    """Minimise a smooth objective from `start`, or from the best start that is cheap to find."""
    start = _cheap_start(objective, solver) if start is None else start
    tol, method = min(solver.tol, DEFAULT_TOL), solver.method(_automatic(objective))
    proof, history = Proof(objective, tol), []
    task = Task(objective, start, tol, solver.max_iter, smaller)
    if solver.name == "auto" and (near := _first_shortcut(task)):
        point, history = near.point, near.history[:-1]
        if near.converged and (proved := proof.at_once(near)):
            return proved
    else:
        point = objective.finite_at(start)
    most = left = solver.max_iter - len(history)
    # The textbook methods are slow by nature, and are left to go at their own pace.
    if solver.name not in ("gd", "scg", "bfgs"):
        point, patience = _past_huge_cells(objective, point)
        most = min(most, patience, proof.most_iterations)
    found = proof.finish(minimize(objective, point, method, tol, most, proof.confirms), left)
    return found._replace(history=history + found.history)


def _fused_newton(task: Task) -> Minimum | None:
    """For a small binary logit with an intercept: all of Newton's steps in one compiled call."""
    objective = task.objective
    is_binary_logit = objective.family.link.is_canonical and objective.shape[0] == 1
    if not (is_binary_logit and objective.fit_intercept and _is_small(objective)):
        return None
    rows = objective.data.subsample
    steps = min(task.max_iter, _MOST_FUSED_STEPS)
    fused = rows.design.newton(task.start, rows.targets, objective.ridge, task.tol, steps)
    if fused is None:
        return None
    if not fused.minimum.converged:
        return fused.minimum if len(fused.minimum.history) > 1 else None
    rows.known_sums = fused.sums
    with np.errstate(all="ignore"):
        gap = gap_from_penalty(objective, fused.minimum.point, fused.working_sums, 0)
    return fused.minimum._replace(gap=gap)


def _fewer_columns(task: Task) -> Minimum | None:
    """For a wide ridge: a problem with the same minimum, where making it is sure to pay."""
    smaller = task.smaller or smaller_problem(task.objective)
    if smaller is None:
        return None
    return _by_smaller(task.objective, smaller, task.start, task.tol, task.max_iter, [])


def _deferred_row_span(task: Task) -> Minimum | None:
    """For a wide ridge whose row span is dear: L-BFGS, until it has cost half as much as that."""
    objective = task.objective
    passes = row_span_cost(objective) / 2
    if passes == math.inf:
        return None
    near = _by_lbfgs(task, _in_float32(objective) or objective, passes)
    if near.converged or len(near.history) > task.max_iter:
        return _in_float64(task, near)
    x = near.point.x.astype(np.float64)
    return _by_smaller(objective, RowSpan(objective), x, task.tol, task.max_iter, near.history[:-1])


def _single_precision(task: Task) -> Minimum | None:
    """For several classes under a firm ridge: L-BFGS in float32, which reads half the bytes."""
    rough = _in_float32(task.objective)
    return None if rough is None else _in_float64(task, _by_lbfgs(task, rough))


#: Quicker ways to the minimum of rows in memory, or near it, in the order in which they are tried.
#: Each returns None where it does not apply, or else ends at a point of the whole objective, in
#: double precision. `find_minimum` proves that point or goes on from it.
SHORTCUTS: Final[Sequence[Callable[[Task], Minimum | None]]] = (
    _fused_newton,
    _fewer_columns,
    _deferred_row_span,
    _single_precision,
)


def _first_shortcut(task: Task) -> Minimum | None:
    if task.objective.data is task.objective.data.subsample:
        for shortcut in SHORTCUTS:
            if near := shortcut(task):
                return near
    return None


def _in_float32(objective: LogisticObjective) -> LogisticObjective | None:
    return None if _is_small(objective) else objective.rough()


def _in_float64(task: Task, near: Minimum) -> Minimum:
    """Where `_by_lbfgs` ended, on the task's own objective and by its own tolerance."""
    converged = near.converged and task.tol == DEFAULT_TOL
    return _exactly(task.objective, near.point.x.astype(np.float64), converged, near.history)


def _by_lbfgs(task: Task, objective: LogisticObjective, most_passes: float = math.inf) -> Minimum:
    """L-BFGS on the task's objective or its float32 copy, to the default tolerance at best."""
    proof = Proof(task.objective, DEFAULT_TOL)
    steps = int(min(task.max_iter, most_passes, proof.most_iterations, _MOST_ROUGH_STEPS))
    return minimize(objective, task.start, lbfgs, DEFAULT_TOL, steps, proof.confirms)


def _by_smaller(
    whole: LogisticObjective, smaller: Smaller, x: Floats, tol: float, most: int, past: list[float]
) -> Minimum:
    """Go on until the penalty's own gap proves the minimum, since that holds in any coordinates."""
    small, most = smaller.objective(whole), most - len(past)
    start = smaller.narrowed(x.reshape(whole.shape)).ravel()
    point, converged, history, _ = find_minimum(small, Solver(tol=tol, max_iter=most), start)
    if converged and not (is_proved := Proof(small, tol).holds_by_penalty)(point):
        left = min(most + 1 - len(history), 100)
        point, converged, more, _ = minimize(small, point, lbfgs, tol, left, is_proved)
        history += more[1:]
    x = smaller.widened(point.x.reshape(small.shape)).ravel()
    return _exactly(whole, x, converged, past + history)


def _exactly(
    objective: LogisticObjective, x: Floats, converged: bool, history: list[float]
) -> Minimum:
    """A path that ends at `x`, whose earlier values may be off by rounding."""
    point = objective.finite_at(x)
    falling = np.maximum.accumulate([point.value, *history[-2::-1]])[::-1]
    return Minimum(point, converged, falling.tolist())


def _is_small(objective: LogisticObjective) -> bool:
    return objective.costs.hessian() < _CHEAP_HESSIAN


def _automatic(objective: LogisticObjective) -> Method:
    return newton if _is_small(objective) else lbfgs


def _past_huge_cells(objective: LogisticObjective, point: Point) -> tuple[Point, int]:
    """The fit to any rows that stand in for the data, and the iterations to allow after it.

    Among huge cells, exact steps do better than a solver's, where they can be afforded.
    """
    if (rows := objective.data.stand_in(point.x.reshape(objective.shape))) is None:
        return point, sys.maxsize
    with progress.reporting_to(None):
        found = _either_minimum(rows, objective.penalty, Solver(), objective.fit_intercept)
    patience = 2 if objective.size <= MOST_HESSIAN_SIZE else sys.maxsize
    return objective.evaluate(found.point.x), patience


def sample_size(data: Data) -> int:
    """How many rows a fit for a warm start needs; 0 where there are none to spare."""
    rows = data.n_rows
    size = max(rows // 24, 40 * math.prod(data.shape), 4000)
    return size if 4 * size <= rows else 0


def _sample_tol(sample: Block) -> float:
    """A sample's own minimum is off by about this much, so more accuracy would be wasted."""
    return 0.1 * math.prod(sample.shape) / sample.design.n_rows


def _cheap_start(objective: LogisticObjective, solver: Solver) -> Floats:
    """The fit to a sample if there are rows to spare; otherwise the model without slopes."""
    if solver.name != "auto" or not (size := sample_size(objective.data)):
        return objective.start()
    objective.sample = objective.data.sample(size)
    sample = objective.sample.reweighted()
    small = LogisticObjective(sample, objective.penalty, objective.fit_intercept)
    tol = _sample_tol(sample)
    with progress.reporting_to(None):
        found = minimize(small, small.start(), _automatic(small), tol, max_iter=50)
    lacks_class = (sample.class_totals < 1e-3 * objective.data.class_totals).any()
    if lacks_class or not math.isfinite(found.point.value + found.point.gradient.sum()):
        return objective.start()
    objective.preconditioners.inherited = small.preconditioners.bequest(
        found.point, objective.costs
    )
    return found.point.x
