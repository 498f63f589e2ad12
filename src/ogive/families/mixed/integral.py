"""The likelihood's integral over standard normal effects, and its slopes by scores and loads."""

from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.families.mixed.curvature import Factor, Pattern
from ogive.kernels import losses
from ogive.kernels.elimination import own_products
from ogive.kernels.quadrature import integrate
from ogive.kernels.threads import spans, total

_MOST_STEPS = 200
# Of Newton's step for the effects. The last is allowed for, which leaves about its square.
_TIGHT, _LOOSE = 1e-7, 0.05


class Integral(NamedTuple):
    """Minus its logarithm, and that's slopes by each row's score and by each of its loads."""

    loss: float
    by_score: Floats
    by_load: Floats


class Mode(NamedTuple):
    """The likeliest effects, the rows' weighted derivatives there, and the step that is left."""

    effects: Floats
    loss: float
    scores: Floats
    residuals: Floats
    curvatures: Floats
    factor: Factor
    gradient: Floats
    step: Floats


class Integrals:
    """For some rows, which come sorted by the pattern's first grouping.

    Each search for the mode starts where the last one ended.
    """

    def __init__(
        self, pattern: Pattern, events: Ints, weights: Floats, is_exact: bool = True
    ) -> None:
        self.pattern, self.events, self.weights = pattern, events, weights
        self._effects = np.zeros(pattern.size)
        #: The integral can be exact only where each row has one effect.
        self.is_exact = is_exact and pattern.effects.shape[1] == 1
        self._signs = 1.0 - 2.0 * events
        self._starts = np.append(0, np.bincount(pattern.effects[:, 0]).cumsum())

    def __call__(self, scores: Floats, loads: Floats) -> Integral:
        return (self._by_quadrature if self.is_exact else self._by_laplace)(scores, loads)

    def mode(self, fixed: Floats, loads: Floats, tol: float = _TIGHT) -> Mode:
        """By Newton's method, whose steps are halved until they help."""
        matrix = self.pattern.matrix(loads)

        def at(effects: Floats) -> tuple[float, Floats, Floats]:
            scores = fixed + matrix @ effects
            loss = losses.residuals(residuals := scores.copy(), self.events, self.weights)
            return loss + float(effects @ effects) / 2, scores, residuals

        effects = self._effects
        loss, scores, residuals = at(effects)
        for _ in range(_MOST_STEPS):
            losses.to_curvatures(curvatures := scores.copy(), self.weights)
            factor, gradient = Factor(self.pattern, loads, curvatures), effects + residuals @ matrix
            step = -factor.solve(gradient)
            mode = Mode(effects, loss, scores, residuals, curvatures, factor, gradient, step)
            if not np.abs(step * factor.pivots).max() > tol:
                break
            for length in 0.5 ** np.arange(40):
                if (trial := at(effects + length * step))[0] <= loss * (1 + 1e-12):
                    break
            effects, (loss, scores, residuals) = effects + length * step, trial
        if np.isfinite(step).all():
            self._effects = effects + step
        return mode

    def _by_laplace(self, scores: Floats, loads: Floats) -> Integral:
        mode, pattern = self.mode(scores, loads), self.pattern
        matrix, own = (
            pattern.matrix(loads),
            own_products(pattern.slots, loads, mode.factor.inverse()),
        )
        # The determinant moves with each row's curvature: directly, and as the mode follows.
        direct = -mode.curvatures * np.tanh(mode.scores / 2) * np.einsum("ij,ij->i", own, loads) / 2
        pull = direct @ matrix
        shift = mode.factor.solve(pull + mode.gradient)
        by_score = mode.residuals + direct - mode.curvatures * (matrix @ shift)
        by_load = by_score[:, None] * mode.effects.take(pattern.effects)
        by_load -= mode.residuals[:, None] * shift.take(pattern.effects)
        by_load += mode.curvatures[:, None] * own
        loss = mode.loss + np.log(mode.factor.pivots).sum() + (pull + mode.gradient / 2) @ mode.step
        return Integral(float(loss), by_score, by_load)

    def _by_quadrature(self, scores: Floats, loads: Floats) -> Integral:
        mode, signs = self.mode(scores, loads, _LOOSE), self._signs
        rows = signs * scores, signs * loads[:, 0], self.weights
        centres, curvatures = mode.effects + mode.step, mode.factor.pivots**2
        slopes = np.empty((len(scores), 2))

        def of_span(span: tuple[int, int]) -> float:
            some, starts = slice(*span), self._starts[span[0] : span[1] + 1]
            return integrate(*rows, starts, centres[some], curvatures[some], slopes)

        if not np.isfinite(mode.loss + centres.sum()):
            return Integral(np.inf, 0 * signs, np.zeros_like(loads))
        loss = total(of_span, spans(len(centres), 100 * len(scores) / len(centres)))
        return Integral(loss, signs * slopes[:, 0], (signs * slopes[:, 1])[:, None])
