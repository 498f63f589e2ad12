"""The penalised cross-entropy of a network of sigmoid layers, by backpropagation.

Training a network from several random starts.
"""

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
from ogive.numerics.kernels.losses import sigmoid
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.objective import Metric, Minimum, Objective, Point, minimize
from ogive.solve.linear import Solution, Solver, fit_linear, recentred
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.penalty import Penalty


class NetworkObjective(Objective):
    """Its variables are each layer's coefficients in turn, the first on standardised inputs."""

    def __init__(self, data: Block, hidden: tuple[int, ...], ridge: float) -> None:
        self.data = data
        sizes = [data.design.width - 1, *hidden, data.shape[0]]
        self.shapes = [(units, 1 + inputs) for inputs, units in pairwise(sizes)]
        self.ends = np.cumsum([units * width for units, width in self.shapes])
        self.means, self.scales = data.standardisation()
        is_slope = [np.tile(np.arange(width) > 0, units) for units, width in self.shapes]
        self.ridge = ridge * np.concatenate(is_slope)
        self.total_weight = float(data.class_totals.sum())
        self.floor = 1e-3 * self.total_weight

    def start(self, rng: np.random.Generator) -> Floats:
        """Random coefficients that put each unit on the bend of its sigmoid."""
        parts = [rng.normal(0, 1.5 / np.sqrt(width), n * width) for n, width in self.shapes]
        return np.concatenate(parts)

    def layers(self, x: Floats) -> list[Floats]:
        """Each layer's coefficients, the first for the design's columns."""
        first, *others = map(np.reshape, np.split(x, self.ends[:-1]), self.shapes)
        slopes = first[:, 1:] / self.scales
        layers: list[Floats] = [np.column_stack([first[:, 0] - slopes @ self.means, slopes])]
        # Activations are centred on a half, which keeps intercepts and slopes from fighting.
        for layer in others:
            layers.append(np.column_stack([layer[:, 0] - layer[:, 1:].sum(1) / 2, layer[:, 1:]]))
        return layers

    def evaluate(self, x: Floats) -> Point:
        first, *others = self.layers(x)
        scores = self.data.design.linear_predictors(first).reshape(-1, len(first))
        activations = []
        for layer in others:
            activations.append(sigmoid(scores))
            scores = activations[-1] @ layer[:, 1:].T + layer[:, 0]
        loss = self.data.nominal.to_loss_derivatives(error := scores, *self.data.targets[:2])
        parts = []
        for layer, active in zip(reversed(others), reversed(activations), strict=True):
            totals = error.sum(axis=0)[:, None]
            parts.append(np.hstack([totals, error.T @ active - totals / 2]).ravel())
            error = error @ layer[:, 1:]
            error *= active
            error *= np.subtract(1.0, active, out=active)
        sums = self.data.design.sums(error)
        sums[:, 1:] = (sums[:, 1:] - sums[:, :1] * self.means) / self.scales
        pull = self.ridge * x
        gradient = np.concatenate([sums.ravel(), *reversed(parts)]) + pull
        return Point(x, loss + 0.5 * float(pull @ x), gradient)

    def scaling(self) -> Metric:
        """The objective divided by the total weight."""
        return lambda gradient: gradient / self.total_weight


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
