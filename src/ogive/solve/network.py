"""Training a network from several random starts."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive._util.checks import require_count
from ogive._util.errors import InputError, option
from ogive._util.limits import require_memory
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.objective import Minimum, Objective, Point, minimize
from ogive.solve.linear import Solution, Solver, fit_linear, recentred
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.network import NetworkObjective
from ogive.solve.objectives.penalty import Penalty

# Far below the differences between a network's local minima.
NETWORK_TOL = 1e-4
_TRIAL_ITERATIONS = 25


def layer_sizes(hidden: Any) -> tuple[int, ...]:
    """The hidden layers' sizes, given as one number or several."""
    is_one = isinstance(hidden, str) or not isinstance(hidden, Iterable)
    sizes = (hidden,) if is_one else tuple(hidden)
    for size in sizes:
        require_count(f"Each size in {option('hidden')}", size, 1)
    return tuple(map(int, sizes))


def default_strength(data: Block, hidden: tuple[int, ...]) -> float:
    """C for a network. A handful of rows could not pay for the large weights of a sharp bend."""
    return max(3.0, 600 / data.class_totals.sum()) if hidden else 1.0


def fit_network(
    data: Block, hidden: tuple[int, ...], C: float, solver: Solver, restarts: int, seed: int
) -> Solution:
    """Try each start briefly, and take the most promising one to its minimum."""
    if not hidden:
        return fit_linear(data, Penalty.of(C, scales=data.standardisation()[1]), solver, True)
    sizes = (data.design.width, *hidden, data.n_classes)
    weights = sum(a * b for a, b in pairwise(sizes))
    require_memory(8 * (3 * data.design.n_rows * sum(hidden) + 80 * weights), "This network")
    data = data.with_design(data.design.centred())
    objective = NetworkObjective(data, hidden, 1 / C)
    rng = np.random.default_rng(seed)
    brief = min(solver.max_iter, _TRIAL_ITERATIONS)
    with progress.reporting_to(None):
        trials = [_descend(objective, objective.start(rng), solver, brief) for _ in range(restarts)]
    best = min(trials, key=lambda trial: trial.point.value)
    if not math.isfinite(best.point.value):
        raise InputError("The values are too large to compute with: their products overflow.")
    found = _descend(objective, best.point, solver, solver.max_iter - len(best.history) + 1)
    first, *others = objective.layers(found.point.x)
    layers = [recentred(first, -data.design.centre), *others]
    history = best.history + found.history[1:]
    return Solution(layers, found.point.value, found.converged, history, data.means())


def _descend(objective: Objective, start: Floats | Point, solver: Solver, most: int) -> Minimum:
    method = solver.method(lbfgs)
    found = minimize(objective, start, method, min(solver.tol, NETWORK_TOL), most)
    if not found.converged and solver.tol < NETWORK_TOL and len(found.history) <= most:
        # Rounding stalled it short of a very tight `tol`.
        check = minimize(objective, found.point, method, NETWORK_TOL, max_iter=1)
        return found._replace(converged=check.converged)
    return found
