"""The likelihood's integral over standard normal effects, and its slopes by scores and loads."""

from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Floats
from ogive.model.families.mixed.curvature import Factor, Pattern
from ogive.model.families.mixed.outcomes import Expansion, Integral, Outcomes
from ogive.numerics.kernels.sparse_cholesky import row_block_products

_MOST_STEPS = 200
# Of Newton's step for the effects. The last is allowed for, which leaves about its square.
_TIGHT, _LOOSE = 1e-7, 0.05


class Mode(NamedTuple):
    """The likeliest effects, the rows' weighted derivatives there, and the step that is left."""

    effects: Floats
    loss: float
    linear_predictors: Floats
    residuals: Floats
    curvatures: Floats
    factor: Factor
    gradient: Floats
    step: Floats
    #: The step's largest entry, in standard deviations of the effects.
    distance: float

    @property
    def is_found(self) -> bool:
        """Whether the search reached the mode. Far from the estimate, the loss may overflow."""
        return bool(np.isfinite(self.loss) and self.distance < 1)


class EffectIntegrator:
    """For some rows, which come sorted by the pattern's first grouping.

    Each search for the mode starts where the last one ended.
    """

    def __init__(self, pattern: Pattern, outcomes: Outcomes) -> None:
        self.pattern = pattern
        self.outcomes = outcomes
        self._effects = np.zeros(pattern.size)
        self._starts = np.append(0, np.bincount(pattern.effects[:, 0]).cumsum())

    def mode(self, fixed: Floats, loads: Floats, tol: float = _TIGHT) -> Mode:
        """By Newton's method, whose steps are halved until they help."""
        matrix = self.pattern.matrix(loads)

        def at(effects: Floats) -> tuple[float, Floats, Expansion]:
            scores = fixed + matrix @ effects
            rows = self.outcomes.expansion(scores)
            return rows.loss + float(effects @ effects) / 2, scores, rows

        effects = self._effects
        loss, scores, rows = at(effects)
        for _ in range(_MOST_STEPS):
            with np.errstate(invalid="ignore", over="ignore"):
                factor = Factor(self.pattern, loads, rows.second)
                if not (factor.pivots > 0).all():  # a link with heavy tails has no convex loss
                    factor = Factor(self.pattern, loads, np.maximum(rows.second, 0.0))
                gradient = effects + rows.first @ matrix
                step = -factor.solve(gradient)
                distance = np.abs(step * factor.pivots).max()
            mode = Mode(
                effects, loss, scores, rows.first, rows.second, factor, gradient, step, distance
            )
            if not distance > tol:
                break
            for length in 0.5 ** np.arange(40):
                if (trial := at(effects + length * step))[0] <= loss * (1 + 1e-12):
                    break
            effects, (loss, scores, rows) = effects + length * step, trial
        if mode.is_found:
            self._effects = mode.effects + mode.step
        return mode

    def by_laplace(self, scores: Floats, loads: Floats) -> Integral:
        """Laplace's approximation about the mode."""
        mode, pattern = self.mode(scores, loads), self.pattern
        if not mode.is_found:
            return Integral(np.inf, np.zeros_like(scores), np.zeros_like(loads))
        matrix, own = (
            pattern.matrix(loads),
            row_block_products(pattern.slots, loads, mode.factor.inverse()),
        )
        # The determinant moves with each row's curvature: directly, and as the mode follows.
        third = self.outcomes.third_derivatives(mode.linear_predictors, mode.curvatures)
        direct = third * np.einsum("ij,ij->i", own, loads) / 2
        pull = direct @ matrix
        shift = mode.factor.solve(pull + mode.gradient)
        by_score = mode.residuals + direct - mode.curvatures * (matrix @ shift)
        by_loading = by_score[:, None] * mode.effects.take(pattern.effects)
        by_loading -= mode.residuals[:, None] * shift.take(pattern.effects)
        by_loading += mode.curvatures[:, None] * own
        loss = mode.loss + np.log(mode.factor.pivots).sum() + (pull + mode.gradient / 2) @ mode.step
        return Integral(float(loss), by_score, by_loading)

    def exactly(self, scores: Floats, loads: Floats) -> Integral:
        """The integral itself, where each row has one effect."""
        mode = self.mode(scores, loads, _LOOSE)
        centres = mode.effects + mode.step
        if not mode.is_found:
            return Integral(np.inf, np.zeros_like(scores), np.zeros_like(loads))
        curvatures = mode.factor.pivots**2
        loss, by_score, by_loading = self.outcomes.integral(
            scores, loads[:, 0], self._starts, centres, curvatures
        )
        return Integral(loss, by_score, by_loading[:, None])
