"""Training a small neural network of sigmoid layers.

Its loss has many local minima, so `fit_network` tries several random starts and finishes the best.
A small table's fit is taken to its minimum. A large table can spare rows for validation, so its fit
starts on mini-batches, and stops early: once it predicts those rows no better.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import Any, Final

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive._util.checks import require_count
from ogive._util.errors import InputError, option
from ogive.numerics.optimize.adam import adam
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.objective import Goal, Minimum, Objective, Point, minimize
from ogive.solve.linear import Solution, Solver, fit_linear, recentred
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.network import NetworkObjective, suits_dense_copy
from ogive.solve.objectives.penalty import Penalty

#: The relative tolerance. It is far below the differences between a network's local minima.
NETWORK_TOL: Final = 1e-4
_TRIAL_ITERATIONS: Final = 25  # for each random start
# The costs of a pass, in rows times weights, from which float32 and early stopping pay.
_SINGLE_PRECISION_COST: Final = 1_000_000
_EARLY_STOPPING_COST: Final = 8_000_000

# Early stopping needs so many rows: in all, outside the largest class, and for each weight. With
# more weights, the validation loss rises and then falls again, and the minimum predicts better.
_LEAST_ROWS: Final = 10_000
_LEAST_MINORITY_ROWS: Final = 500
_LEAST_ROWS_PER_WEIGHT: Final = 5
_VALIDATION_SHARE: Final = 0.08
_BATCH_ROWS: Final = 1024
_LBFGS_ROUND: Final = 10  # iterations
_LEAST_IMPROVEMENT: Final = 1e-3  # of the validation loss, as a share, that counts as progress
# A method stops after this many rounds without progress, or this share of its rounds if more.
_ADAM_PATIENCE: Final = 4
_LBFGS_PATIENCE: Final = 1
_PATIENCE_SHARE: Final = 0.3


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
    """Try `restarts` random starts briefly, and train the most promising one.

    `hidden` has the hidden layers' sizes, and 1 / `C` is the ridge. Without hidden layers this is a
    linear fit, with the ridge on standardised columns. A named solver or a tighter tolerance always
    gives a minimum over all rows, in double precision.
    """
    if not hidden:
        return fit_linear(data, Penalty.of(C, scales=data.standardisation()[1]), solver, True)
    data = data.with_design(data.design.centred())
    rng = np.random.default_rng(seed)
    rows = np.flatnonzero(data.row_weights)
    is_default = solver.name == "auto" and solver.tol >= NETWORK_TOL
    n_weights = sum(a * b for a, b in pairwise((data.design.width, *hidden, data.n_classes)))
    cost = len(rows) * n_weights
    precision = np.float32 if is_default and cost >= _SINGLE_PRECISION_COST else np.float64

    if is_default and cost >= _EARLY_STOPPING_COST and _can_stop_early(data, n_weights):
        objective = NetworkObjective(data, hidden, 1 / C, rng.permutation(rows), precision)
        starts = [objective.start(rng) for _ in range(restarts)]
        minimum = _stop_early(objective, len(rows), starts, solver.max_iter, rng)
    else:
        objective = NetworkObjective(data, hidden, 1 / C, rows, precision)
        minimum = _best_minimum(objective, [objective.start(rng) for _ in range(restarts)], solver)
    if not math.isfinite(minimum.point.value):
        raise InputError("The values are too large to compute with: their products overflow.")
    first, *others = objective.layers(minimum.point.x)
    layers = [recentred(first, -data.design.centre), *others]
    return Solution(layers, minimum.point.value, minimum.converged, minimum.history, data.means())


def _best_minimum(objective: Objective, starts: list[Floats], solver: Solver) -> Minimum:
    """Give each start a few iterations, and take the lowest to its minimum."""
    brief = min(solver.max_iter, _TRIAL_ITERATIONS)
    with progress.reporting_to(None):
        trials = [_descend(objective, start, solver, brief) for start in starts]
    best = min(trials, key=lambda trial: trial.point.value)
    minimum = _descend(objective, best.point, solver, solver.max_iter - len(best.history) + 1)
    return minimum._replace(history=best.history + minimum.history[1:])


def _descend(objective: Objective, start: Floats | Point, solver: Solver, max_iter: int) -> Minimum:
    """Minimise from `start`. Meeting `NETWORK_TOL` counts as convergence if rounding bars more."""
    method = solver.method(lbfgs)
    minimum = minimize(objective, start, method, min(solver.tol, NETWORK_TOL), max_iter)
    if not minimum.converged and solver.tol < NETWORK_TOL and len(minimum.history) <= max_iter:
        # Rounding stalled it short of a very tight `tol`.
        check = minimize(objective, minimum.point, method, NETWORK_TOL, max_iter=1)
        return minimum._replace(converged=check.converged)
    return minimum


def _effective_rows(weights: Floats) -> float:
    """Kish's (1965) effective number of rows, which unequal weights lower."""
    relative = weights / weights.max(initial=1e-300)
    return float(relative.sum() ** 2 / max(relative @ relative, 1.0))


def _can_stop_early(data: Block, n_weights: int) -> bool:
    """Whether the rows can be cut into mini-batches, and a small share of them can judge a fit."""
    is_minority = data.labels != data.class_totals.argmax()
    return (
        suits_dense_copy(data.design)
        and _effective_rows(data.row_weights)
        >= max(_LEAST_ROWS, _LEAST_ROWS_PER_WEIGHT * n_weights)
        and _effective_rows(data.row_weights[is_minority]) >= _LEAST_MINORITY_ROWS
    )


class _EarlyStopping:
    """Follows rounds of training, and keeps the `best` point by the loss on validation rows.

    `history` has the training objective at the start and after each round, of which there are at
    most `max_rounds`.
    """

    def __init__(self, validation: NetworkObjective, start: Point, max_rounds: int) -> None:
        self._validation = validation
        self._max_rounds = max_rounds
        self._least_loss = math.inf
        self.best = start.x
        self.history = [start.value]

    def follow(self, rounds: Iterator[tuple[Floats, float]], patience: int) -> bool:
        """Take points and their values while they make progress. False if `max_rounds` ended it."""
        last_progress = 0
        loss_to_beat = (1 - _LEAST_IMPROVEMENT) * self._least_loss
        for count, (x, value) in enumerate(rounds, 1):
            if len(self.history) > self._max_rounds:
                return False
            self.history.append(value)
            progress.report("iteration %d: objective %.10g", len(self.history) - 1, value)
            loss = self._validation.evaluate(x).value - self._validation.penalty(x)
            if loss < self._least_loss:
                self._least_loss = loss
                self.best = x
            if loss < loss_to_beat:
                last_progress = count
                loss_to_beat = (1 - _LEAST_IMPROVEMENT) * loss
            elif count - last_progress >= max(patience, _PATIENCE_SHARE * count):
                break
        return True


def _stop_early(
    objective: NetworkObjective,
    n_rows: int,
    starts: list[Floats],
    max_rounds: int,
    rng: np.random.Generator,
) -> Minimum:
    """Train by Adam and then by L-BFGS, each while it lowers the loss on the last of the `n_rows`.

    Those rows must be in random order. Each start gets one round of Adam, and the lowest goes on.
    L-BFGS is for sharp boundaries, whose large weights mini-batches are too noisy to settle.
    """
    n_training = round((1 - _VALIDATION_SHARE) * n_rows)
    training = objective.part(0, n_training)
    ends = np.linspace(0, n_training, round(n_training / _BATCH_ROWS) + 1).astype(int)
    batches = [objective.part(*bounds) for bounds in pairwise(ends.tolist())]

    runs = [adam(batches, start, rng) for start in starts]
    trials = [next(run) for run in runs]
    chosen = int(np.argmin([value for _, value in trials]))
    validation = objective.part(n_training, n_rows)
    stopping = _EarlyStopping(validation, training.evaluate(starts[chosen]), max_rounds)
    converged = stopping.follow(chain([trials[chosen]], runs[chosen]), _ADAM_PATIENCE)

    # With a tolerance of zero, only validation or rounding stops it.
    steps = lbfgs(training, training.evaluate(stopping.best), Goal(0.0, lambda _: True))
    rounds = ((x, value) for x, value, _ in islice(steps, _LBFGS_ROUND - 1, None, _LBFGS_ROUND))
    with np.errstate(over="ignore", invalid="ignore"):  # a line search rejects such trials
        converged = converged and stopping.follow(rounds, _LBFGS_PATIENCE)
    return Minimum(objective.evaluate(stopping.best), converged, stopping.history)
