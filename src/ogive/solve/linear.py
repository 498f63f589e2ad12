"""Fitting a linear model's coefficients under a given penalty.

`fit_linear` is the entry point. It centres the columns if there is an intercept. A lasso or an
ordinal model then goes to `ColumnLasso` or `ElasticNetSolver`. Any other goes to `find_minimum`,
which takes a warm start from a subsample, tries the `SHORTCUTS`, and otherwise runs an optimiser.
Except for an ordinal model, a duality gap decides whether the fit has converged.
"""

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
from ogive.numerics.matrices.design import Strengths
from ogive.numerics.optimize.gradient_methods import (
    bfgs,
    gradient_descent,
    lbfgs,
    scaled_conjugate_gradient,
)
from ogive.numerics.optimize.newton import NEGLIGIBLE, newton
from ogive.numerics.optimize.objective import (
    DEFAULT_TOL,
    Method,
    Minimum,
    Point,
    minimize,
    never_rising,
)
from ogive.solve.certificate.certifier import Certifier, proved_tol
from ogive.solve.certificate.duality_gap import gap_from_penalty
from ogive.solve.column_lasso import ColumnLasso, is_solved_by_columns
from ogive.solve.dual_ascent import dual_ascent, suits_dual_ascent
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.elastic_net import LassoObjective, SharedSlopes
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.reduced import ReducedProblem, RowSpan, reduced_problem, row_span_cost
from ogive.solve.working_set import ElasticNetSolver

_CHEAP_HESSIAN: Final = 4e6  # in the units of `Costs`: a millisecond or so
# The most iterations of some shortcuts.
_MOST_FUSED_STEPS: Final = 20
_MOST_SHORTCUT_STEPS: Final = 200
_MOST_EXTRA_REDUCED_STEPS: Final = 100
_LEAST_POLISHING_STEPS: Final = 8  # that are allowed, beside as many as a Hessian costs

# A warm start uses the largest of: one row in so many, so many per coefficient, and so many rows.
_SAMPLE_STRIDE: Final = 24
_ROWS_PER_COEFFICIENT: Final = 40
_LEAST_SAMPLE_ROWS: Final = 4000
_LEAST_SAMPLE_SAVING: Final = 4  # the factor by which the data must have more rows than that
_MOST_SAMPLE_STEPS: Final = 50
# The share of each class's weight that the subsample must stand for.
_LEAST_CLASS_COVERAGE: Final = 1e-3


#: The optimisers that can be asked for by name.
METHODS: Final[dict[str, Method]] = {
    "newton": newton,
    "lbfgs": lbfgs,
    "bfgs": bfgs,
    "scg": scaled_conjugate_gradient,
    "gd": gradient_descent,
}
AnyData = TypeVar("AnyData", bound=Data)


@dataclass(frozen=True)
class Solver:
    """The settings of a minimisation.

    Parameters
    ----------
    name : str
        "auto", or a key of `METHODS`.
    tol : float
        The tolerance, relative to the objective. It can only tighten the default accuracy.
    max_iter : int
        The most iterations.
    learning_rate : float, optional
        A fixed step length, for "gd" only.
    """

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
        """The error that says why a fit with this `history` of objectives did not converge."""
        if len(history) > self.max_iter:
            cause = f"at {option('max_iter', int(self.max_iter))}. Raise {option('max_iter')}"
            cause += "." if self.name == "auto" else ", or leave the solver at 'auto'."
        else:
            cause = "because rounding errors hide the way down. Some columns are nearly dependent."
        return FitError(f"The fit did not converge: it stopped short of the optimum {cause}")


@dataclass(frozen=True)
class Solution:
    """A fitted model's coefficients for the uncentred columns, and how they were reached.

    `layers` has one matrix for a linear model, and one more for each hidden layer of a network.
    `objective` is the penalised loss at the end, and `history` has its value at the start and after
    each iteration.
    """

    layers: list[Floats]
    objective: float
    converged: bool
    history: list[float] = field(repr=False)
    #: The design's weighted means.
    means: Floats | None = field(default=None, repr=False)
    #: Each row's linear predictor, on a path whose solver has them at hand.
    eta: Floats | None = field(default=None, repr=False)

    @property
    def coef(self) -> Floats:
        """A linear model's coefficients, of shape (linear predictors, 1 + columns)."""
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
    reduced: ReducedProblem | None = None,
) -> Solution:
    """Minimise a linear model's penalised negative log-likelihood.

    Parameters
    ----------
    data, penalty, solver
        The rows with their family, the penalty on the slopes, and the solver's settings.
    fit_intercept : bool
        If False, the intercepts are held at zero. An ordinal model always has them.
    start : array of shape (linear predictors, 1 + columns), optional
        Coefficients to start from, for the uncentred columns.
    reduced : ReducedProblem, optional
        An equivalent problem with fewer columns, if one was already built for these rows.
    """
    if data.family.shares_slopes:
        return _fit_shared_slopes(data, penalty, solver, start)
    fits = []
    for problem, problem_start in separate_problems(data, start):
        centred = problem.centred() if fit_intercept else problem
        x = None
        if problem_start is not None:
            coef = recentred(problem_start, centred.centre)
            coef[:, 0] *= fit_intercept
            x = (coef if penalty.has_lasso else centred.nominal.sum_to_zero(coef)).ravel()
        minimum = _penalised_minimum(centred, penalty, solver, fit_intercept, x, reduced)
        layers = [uncentred(minimum.point.x, centred, penalty)]
        fits.append(
            Solution(
                layers, minimum.point.value, minimum.converged, minimum.history, centred.means()
            )
        )
    return stacked_solutions(fits)


def _fit_shared_slopes(
    data: Data, penalty: Penalty, solver: Solver, start: Floats | None
) -> Solution:
    """`fit_linear` for an ordinal family, whose linear predictors share their slopes."""
    if solver.name not in ("auto", "newton"):
        raise InputError(f"A penalised fit of {data.family.title} needs the solver 'auto'.")
    data = data.centred()
    family = data.family
    is_observed = data.class_totals > 0
    if not is_observed.all():  # a class without weight has no thresholds
        observed_family = family_of(int(is_observed.sum()), family.name, link=family.link)
        data = data.relabelled(observed_family, (np.cumsum(is_observed) - 1).clip(0))
        start = None
    objective = SharedSlopes(data, penalty)
    x = None if start is None else objective.variables(recentred(start, data.centre))
    minimum = ElasticNetSolver(objective, x).fit(penalty, solver.tol, solver.max_iter)
    coef = family.expanded(objective.coefficients(minimum.point.x), is_observed)
    layers = [recentred(coef, -data.centre)]
    return Solution(layers, minimum.point.value, minimum.converged, minimum.history, data.means())


def separate_problems(
    data: AnyData, coef: Floats | None
) -> Iterator[tuple[AnyData, Floats | None]]:
    """Pair each separately fitted model's data with its rows of `coef`, or with None.

    There is one model per class for one-vs-rest, and otherwise only one.
    """
    problems = data.parts()
    starts = [None] * len(problems) if coef is None else np.split(coef, len(problems))
    return zip(problems, starts, strict=True)


def uncentred(x: Floats, data: Data, penalty: Penalty) -> Floats:
    """Convert an optimiser's vector, for centred `data`, to coefficients of the original columns.

    A softmax's coefficients are shifted to sum to zero over the classes. Under a lasso only the
    intercepts are, since a shift of the slopes would change the penalty.
    """
    coef = recentred(x.reshape(data.shape), -data.centre)
    free = slice(1 if penalty.has_lasso else None)
    coef[:, free] = data.nominal.sum_to_zero(coef[:, free])
    return coef


def stacked_solutions(fits: Sequence[Solution]) -> Solution:
    """One-vs-rest fits as one solution: their coefficients stacked, their objectives summed."""
    if len(fits) == 1:
        return fits[0]
    longest = max(len(fit.history) for fit in fits)
    history = sum(np.pad(fit.history, (0, longest - len(fit.history)), "edge") for fit in fits)
    coef = np.vstack([fit.coef for fit in fits])
    converged = all(fit.converged for fit in fits)
    objective = sum(fit.objective for fit in fits)
    return Solution([coef], objective, converged, np.asarray(history).tolist(), fits[0].means)


def recentred(coef: Floats, centre: Floats) -> Floats:
    """The same model's coefficients after `centre` is subtracted from the columns."""
    moved = coef.copy()
    moved[:, 0] += coef[:, 1:] @ centre
    return moved


def _penalised_minimum(
    data: Data,
    penalty: Penalty,
    solver: Solver,
    fit_intercept: bool,
    start: Floats | None = None,
    reduced: ReducedProblem | None = None,
) -> Minimum:
    """Minimise by `find_minimum`, or by the elastic net's solver if there is a lasso."""
    if not penalty.has_lasso:
        return find_minimum(LogisticObjective(data, penalty, fit_intercept), solver, start, reduced)
    tol = solver.accuracy_for_lasso()
    if is_solved_by_columns(data, penalty):
        return _by_columns(data.in_memory, penalty, fit_intercept, start, tol, solver.max_iter)
    sample = None
    if start is None and (size := sample_size(data)):
        sample = data.sample(size)
        # A bad value is left to the full fit, which can name its row.
        with progress.reporting_to(None), suppress(InputError):
            on_sample = ElasticNetSolver(
                LassoObjective(sample.reweighted(), penalty, fit_intercept)
            )
            start = on_sample.approach(
                penalty, _sample_tol(sample.rows), _MOST_SAMPLE_STEPS
            ).point.x
    objective = LassoObjective(data, penalty, fit_intercept, sample)
    elastic_net = ElasticNetSolver(objective, start)
    elastic_net.point, patience = _start_past_extreme_values(objective, elastic_net.point)
    return elastic_net.fit(penalty, tol, solver.max_iter, patience)


def _by_columns(
    data: Block,
    penalty: Penalty,
    fit_intercept: bool,
    start: Floats | None,
    tol: float,
    max_iter: int,
) -> Minimum:
    """Minimise an elastic net by `_fused_newton`, and by `ColumnLasso` where that falls short."""
    objective = LassoObjective(data, penalty, fit_intercept)
    earlier: list[float] = []
    x = objective.start() if start is None else start
    if near := _fused_newton(Task(objective, x, tol, max_iter, None)):
        if near.converged and near.gap <= proved_tol(tol) * near.point.value:
            return near
        start = near.point.x
        earlier = near.history[:-1]
    minimum = ColumnLasso(data, fit_intercept, start).fit(penalty, tol, max_iter - len(earlier))
    return minimum._replace(history=never_rising(earlier + minimum.history))


class Task(NamedTuple):
    """What a shortcut is given: an objective, a start, limits, and any reduced problem."""

    objective: LogisticObjective
    start: Floats
    tol: float
    max_iter: int
    reduced: ReducedProblem | None


def find_minimum(
    objective: LogisticObjective,
    solver: Solver,
    start: Floats | None = None,
    reduced: ReducedProblem | None = None,
) -> Minimum:
    """Minimise a smooth objective, and certify the result.

    `start` is a vector of the objective's variables. By default it is a fit to a subsample, or the
    null model.
    """
    if start is None:
        start = _warm_start(objective, solver)
    tol = min(solver.tol, DEFAULT_TOL)
    method = solver.method(_automatic_method(objective))
    certifier = Certifier(objective, tol)
    task = Task(objective, start, tol, solver.max_iter, reduced)
    near = _first_shortcut(task) if solver.name == "auto" else None
    if near is None:
        point = objective.finite_at(start)
        history = []
    elif near.converged and (certified := certifier.certify_cheaply(near)):
        return certified
    else:
        point = near.point
        history = near.history[:-1]

    remaining = solver.max_iter - len(history)
    allowed = remaining
    # The textbook methods are slow by nature, and are left to go at their own pace. The others hand
    # over to the certifier's exact steps if they take too long.
    if solver.name not in ("gd", "scg", "bfgs"):
        point, patience = _start_past_extreme_values(objective, point)
        allowed = min(remaining, patience, certifier.most_iterations)
    reached = minimize(objective, point, method, tol, allowed, certifier.confirms)
    minimum = certifier.finish(reached, remaining)
    return minimum._replace(history=history + minimum.history)


def polished(objective: LogisticObjective, point: Point) -> Point:
    """Go on from a minimum that `find_minimum` found, until a Newton step would be negligible.

    Standard errors then need only one exact Hessian. The steps are L-BFGS's, with the fit's last
    preconditioner. Where Hessians are cheap, the point is returned as it is.
    """
    if _is_small(objective):
        return point
    objective.preconditioners.inherited = objective.preconditioners.latest
    steps = _LEAST_POLISHING_STEPS + int(objective.costs.hessian() / objective.costs.iteration)
    return minimize(objective, point, lbfgs, NEGLIGIBLE / 10, steps).point


def _fused_newton(task: Task) -> Minimum | None:
    """For a small binary logit with an intercept: all of Newton's steps in one compiled call."""
    objective = task.objective
    is_binary_logit = objective.family.link.is_canonical and objective.shape[0] == 1
    if not (is_binary_logit and objective.fit_intercept and _is_small(objective)):
        return None
    rows = objective.data.subsample
    steps = min(task.max_iter, _MOST_FUSED_STEPS)
    penalty = Strengths(objective.ridge, objective.lasso)
    fused = rows.design.newton(task.start, rows.targets, penalty, task.tol, steps)
    if fused is None:
        return None
    if not fused.minimum.converged:
        return fused.minimum if len(fused.minimum.history) > 1 else None
    rows.known_sums = fused.sums
    with np.errstate(all="ignore"):
        gap = gap_from_penalty(objective, fused.minimum.point, fused.working_sums, 0)
    return fused.minimum._replace(gap=gap)


def _dual_ascent(task: Task) -> Minimum | None:
    """For a ridge on a sparse matrix: coordinate ascent in the dual, to the default tolerance."""
    objective = task.objective
    is_wanted = task.max_iter > 0 and task.reduced is None and not _is_small(objective)
    if not (is_wanted and suits_dual_ascent(objective)):
        return None
    near = dual_ascent(objective, task.start)
    return near and near._replace(converged=near.converged and task.tol == DEFAULT_TOL)


def _fewer_columns(task: Task) -> Minimum | None:
    """For a ridge on many columns: fit a reduced problem, where building it is sure to pay."""
    reduced = task.reduced or reduced_problem(task.objective)
    if reduced is None:
        return None
    return _by_reduced_problem(task, reduced, task.start, [])


def _deferred_row_span(task: Task) -> Minimum | None:
    """For a ridge on many columns, whose `RowSpan` is dear and may not be needed.

    L-BFGS goes first, until it has cost half as much as the row span would.
    """
    objective = task.objective
    passes = row_span_cost(objective) / 2
    if passes == math.inf:
        return None
    near = _by_lbfgs(task, _in_float32(objective) or objective, passes)
    if near.converged or len(near.history) > task.max_iter:
        return _in_float64(task, near)
    x = near.point.x.astype(np.float64)
    return _by_reduced_problem(task, RowSpan(objective), x, near.history[:-1])


def _single_precision(task: Task) -> Minimum | None:
    """For several classes under a firm ridge: L-BFGS in float32, which reads half the bytes."""
    objective = _in_float32(task.objective)
    return None if objective is None else _in_float64(task, _by_lbfgs(task, objective))


#: Quicker ways to or near the minimum, for rows in memory, in the order in which they are tried.
#: Each returns None where it does not apply, or else ends at a point of the whole objective, in
#: double precision. `find_minimum` proves that point or goes on from it.
SHORTCUTS: Final[Sequence[Callable[[Task], Minimum | None]]] = (
    _fused_newton,
    _dual_ascent,
    _fewer_columns,
    _deferred_row_span,
    _single_precision,
)


def _first_shortcut(task: Task) -> Minimum | None:
    """The result of the first of the `SHORTCUTS` that applies, or None."""
    if task.objective.data.is_in_memory:
        for shortcut in SHORTCUTS:
            if near := shortcut(task):
                return near
    return None


def _in_float32(objective: LogisticObjective) -> LogisticObjective | None:
    """The objective's float32 copy, or None if that is unsafe or the problem is too small."""
    return None if _is_small(objective) else objective.in_single_precision()


def _in_float64(task: Task, near: Minimum) -> Minimum:
    """Restate a result of `_by_lbfgs` on the task's float64 objective, and by its tolerance."""
    converged = near.converged and task.tol == DEFAULT_TOL
    return _ending_at(task.objective, near.point.x.astype(np.float64), converged, near.history)


def _by_lbfgs(task: Task, objective: LogisticObjective, most_passes: float = math.inf) -> Minimum:
    """L-BFGS on the task's objective or its float32 copy, to the default tolerance at best."""
    certifier = Certifier(task.objective, DEFAULT_TOL)
    steps = int(min(task.max_iter, most_passes, certifier.most_iterations, _MOST_SHORTCUT_STEPS))
    return minimize(objective, task.start, lbfgs, DEFAULT_TOL, steps, certifier.confirms)


def _by_reduced_problem(
    task: Task, reduced: ReducedProblem, x: Floats, earlier: list[float]
) -> Minimum:
    """Minimise a reduced problem from `x`, and restate the result on the full objective.

    It goes on until the penalty's own gap proves the minimum, since that gap holds in any
    coordinates. `earlier` is the history of the iterations that led to `x`.
    """
    full = task.objective
    small = reduced.objective(full)
    max_iter = task.max_iter - len(earlier)
    start = reduced.from_full(x.reshape(full.shape)).ravel()
    minimum = find_minimum(small, Solver(tol=task.tol, max_iter=max_iter), start)
    history = minimum.history
    if minimum.converged:
        is_proved = Certifier(small, task.tol).holds_by_penalty
        if not is_proved(minimum.point):
            steps = min(max_iter + 1 - len(history), _MOST_EXTRA_REDUCED_STEPS)
            minimum = minimize(small, minimum.point, lbfgs, task.tol, steps, is_proved)
            history = history + minimum.history[1:]
    x = reduced.to_full(minimum.point.x.reshape(small.shape)).ravel()
    return _ending_at(full, x, minimum.converged, earlier + history)


def _ending_at(
    objective: LogisticObjective, x: Floats, converged: bool, history: list[float]
) -> Minimum:
    """A result at `x`, evaluated afresh on `objective`.

    The `history` came from another form of it, and may be off by rounding. It is adjusted so that
    it never rises, and ends at the exact value.
    """
    point = objective.finite_at(x)
    return Minimum(point, converged, never_rising([*history[:-1], point.value]))


def _is_small(objective: LogisticObjective) -> bool:
    """Whether an exact Hessian is so cheap that Newton's method is the quickest."""
    return objective.costs.hessian() < _CHEAP_HESSIAN


def _automatic_method(objective: LogisticObjective) -> Method:
    return newton if _is_small(objective) else lbfgs


def _start_past_extreme_values(objective: LogisticObjective, point: Point) -> tuple[Point, int]:
    """A better start for data in chunks that have extreme values, and the iterations to allow.

    The start is the fit to `Data.extreme_value_subset`. Among extreme values, the certifier's exact
    Newton steps do better than a solver's, so the solver gets only two iterations, unless the
    Hessian is too large to hold. Other data keep their `point`, with no limit.
    """
    rows = objective.data.extreme_value_subset(point.x.reshape(objective.shape))
    if rows is None:
        return point, sys.maxsize
    with progress.reporting_to(None):
        minimum = _penalised_minimum(rows, objective.penalty, Solver(), objective.fit_intercept)
    patience = 2 if objective.size <= MOST_HESSIAN_SIZE else sys.maxsize
    return objective.evaluate(minimum.point.x), patience


def sample_size(data: Data) -> int:
    """How many rows to fit for a warm start; 0 where the data have too few for that to pay."""
    for_coefficients = _ROWS_PER_COEFFICIENT * math.prod(data.shape)
    size = max(data.n_rows // _SAMPLE_STRIDE, for_coefficients, _LEAST_SAMPLE_ROWS)
    return size if _LEAST_SAMPLE_SAVING * size <= data.n_rows else 0


def _sample_tol(sample: Block) -> float:
    """The tolerance for a warm start. More accuracy would be lost in its sampling error."""
    return 0.1 * math.prod(sample.shape) / sample.design.n_rows


def _warm_start(objective: LogisticObjective, solver: Solver) -> Floats:
    """The fit to a subsample if the solver is "auto" and rows are many; otherwise the null model.

    The objective keeps the subsample and its preconditioner, for use in the full fit.
    """
    if solver.name != "auto" or not (size := sample_size(objective.data)):
        return objective.start()
    objective.sample = objective.data.sample(size)
    sample = objective.sample.reweighted()
    small = LogisticObjective(sample, objective.penalty, objective.fit_intercept)
    tol = _sample_tol(sample)
    with progress.reporting_to(None):
        minimum = minimize(small, small.start(), _automatic_method(small), tol, _MOST_SAMPLE_STEPS)
    lacks_class = (sample.class_totals < _LEAST_CLASS_COVERAGE * objective.data.class_totals).any()
    if lacks_class or not math.isfinite(minimum.point.value + minimum.point.gradient.sum()):
        return objective.start()
    objective.preconditioners.inherited = small.preconditioners.for_warm_start(
        minimum.point, objective.costs
    )
    return minimum.point.x
