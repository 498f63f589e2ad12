"""Training a small neural network of sigmoid layers.

`NetworkObjective` gives the penalised loss and its gradient, by backpropagation. It has many local
minima, so `fit_network` tries several random starts and finishes the best.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, Final

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive._util.checks import require_count
from ogive._util.errors import InputError, option
from ogive._util.limits import require_memory
from ogive.numerics.kernels.losses import sigmoid
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.objective import Minimum, Objective, Point, Preconditioner, minimize
from ogive.solve.linear import Solution, Solver, fit_linear, recentred
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.penalty import Penalty

#: The relative tolerance. It is far below the differences between a network's local minima.
NETWORK_TOL: Final = 1e-4
_TRIAL_ITERATIONS: Final = 25  # for each random start
_START_SPREAD: Final = 1.5  # about the standard deviation of a unit's input, at a random start


class NetworkObjective(Objective):
    """A network's negative log-likelihood, plus ridge * sum(weights ** 2) / 2.

    `hidden` has the hidden layers' sizes. The variables are each layer's coefficients in turn, of
    shape (units, 1 + inputs) with the unpenalised intercepts first. They act on standardised
    columns in the first layer, and on activations less a half in the others.
    """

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
        parts = [
            rng.normal(0, _START_SPREAD / np.sqrt(width), n * width) for n, width in self.shapes
        ]
        return np.concatenate(parts)

    def layers(self, x: Floats) -> list[Floats]:
        """Each layer's coefficients, as they act on the design's columns and plain activations."""
        first, *others = map(np.reshape, np.split(x, self.ends[:-1]), self.shapes)
        slopes = first[:, 1:] / self.scales
        layers: list[Floats] = [np.column_stack([first[:, 0] - slopes @ self.means, slopes])]
        # Centring the activations on a half keeps intercepts and slopes nearly uncorrelated.
        for layer in others:
            layers.append(np.column_stack([layer[:, 0] - layer[:, 1:].sum(1) / 2, layer[:, 1:]]))
        return layers

    def evaluate(self, x: Floats) -> Point:
        first, *others = self.layers(x)
        eta = self.data.design.linear_predictors(first).reshape(-1, len(first))
        activations = []
        for layer in others:
            activations.append(sigmoid(eta))
            eta = activations[-1] @ layer[:, 1:].T + layer[:, 0]

        # Backwards. `delta` is the loss's derivative in each row's inputs to a layer's units.
        targets = self.data.targets
        delta = eta  # which the next call overwrites
        loss = self.data.nominal.to_loss_derivatives(delta, targets.labels, targets.weights)
        gradients = []
        for layer, activation in zip(reversed(others), reversed(activations), strict=True):
            totals = delta.sum(axis=0)[:, None]
            gradients.append(np.hstack([totals, delta.T @ activation - totals / 2]).ravel())
            delta = delta @ layer[:, 1:]
            delta *= activation  # the sigmoid's derivative is a (1 - a)
            delta *= np.subtract(1.0, activation, out=activation)
        sums = self.data.design.sums(delta)
        sums[:, 1:] = (sums[:, 1:] - sums[:, :1] * self.means) / self.scales

        ridge_gradient = self.ridge * x
        gradient = np.concatenate([sums.ravel(), *reversed(gradients)]) + ridge_gradient
        return Point(x, loss + 0.5 * float(ridge_gradient @ x), gradient)

    def scaling(self) -> Preconditioner:
        """The preconditioner that divides the gradient by the total weight."""
        return lambda gradient: gradient / self.total_weight


def layer_sizes(hidden: Any) -> tuple[int, ...]:
    """The hidden layers' sizes, given as one number or several."""
    is_one = isinstance(hidden, str) or not isinstance(hidden, Iterable)
    sizes = (hidden,) if is_one else tuple(hidden)
    for size in sizes:
        require_count(f"Each size in {option('hidden')}", size, 1)
    return tuple(map(int, sizes))


def default_C(data: Block, hidden: tuple[int, ...]) -> float:
    """The default inverse penalty C.

    It is larger for few rows, which could not otherwise pay for the large weights of a sharp bend.
    """
    return max(3.0, 600 / data.class_totals.sum()) if hidden else 1.0


def fit_network(
    data: Block, hidden: tuple[int, ...], C: float, solver: Solver, restarts: int, seed: int
) -> Solution:
    """Try `restarts` random starts briefly, and take the most promising one to its minimum.

    `hidden` has the hidden layers' sizes, and 1 / `C` is the ridge. Without hidden layers this is a
    linear fit, with the ridge on standardised columns.
    """
    if not hidden:
        return fit_linear(data, Penalty.of(C, scales=data.standardisation()[1]), solver, True)
    sizes = (data.design.width, *hidden, data.n_classes)
    n_weights = sum(a * b for a, b in pairwise(sizes))
    require_memory(8 * (3 * data.design.n_rows * sum(hidden) + 80 * n_weights), "This network")
    data = data.with_design(data.design.centred())
    objective = NetworkObjective(data, hidden, 1 / C)
    rng = np.random.default_rng(seed)
    brief = min(solver.max_iter, _TRIAL_ITERATIONS)
    with progress.reporting_to(None):
        trials = [_descend(objective, objective.start(rng), solver, brief) for _ in range(restarts)]
    best = min(trials, key=lambda trial: trial.point.value)
    if not math.isfinite(best.point.value):
        raise InputError("The values are too large to compute with: their products overflow.")
    minimum = _descend(objective, best.point, solver, solver.max_iter - len(best.history) + 1)
    first, *others = objective.layers(minimum.point.x)
    layers = [recentred(first, -data.design.centre), *others]
    history = best.history + minimum.history[1:]
    return Solution(layers, minimum.point.value, minimum.converged, history, data.means())


def _descend(objective: Objective, start: Floats | Point, solver: Solver, max_iter: int) -> Minimum:
    """Minimise from `start`. Meeting `NETWORK_TOL` counts as convergence if rounding bars more."""
    method = solver.method(lbfgs)
    minimum = minimize(objective, start, method, min(solver.tol, NETWORK_TOL), max_iter)
    if not minimum.converged and solver.tol < NETWORK_TOL and len(minimum.history) <= max_iter:
        # Rounding stalled it short of a very tight `tol`.
        check = minimize(objective, minimum.point, method, NETWORK_TOL, max_iter=1)
        return minimum._replace(converged=check.converged)
    return minimum
