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

    def __init__(self, pattern: Pattern, events: Ints, weights: Floats) -> None:
        self.pattern, self.events, self.weights = pattern, events, weights
        self._effects = np.zeros(pattern.size)
        self._signs = 1.0 - 2.0 * events
        self._starts = np.append(0, np.bincount(pattern.effects[:, 0]).cumsum())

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

    def by_laplace(self, scores: Floats, loads: Floats) -> Integral:
        """Laplace's approximation about the mode."""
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

    def exactly(self, scores: Floats, loads: Floats) -> Integral:
        """The integral itself, where each row has one effect."""
        mode = self.mode(scores, loads, _LOOSE)
        centres = mode.effects + mode.step
        if not np.isfinite(mode.loss + centres.sum()):
            return Integral(np.inf, np.zeros_like(scores), np.zeros_like(loads))
        curvatures = mode.factor.pivots**2
        loss, by_score, by_load = by_quadrature(
            scores, loads[:, 0], self._signs, self.weights, self._starts, centres, curvatures
        )
        return Integral(loss, by_score, by_load[:, None])


def by_quadrature(
    predictors: Floats,
    loadings: Floats,
    signs: Floats,
    weights: Floats,
    starts: Ints,
    modes: Floats,
    curvatures: Floats,
) -> Integral:
    """For runs of rows that each share one standard normal effect u.

    A row's log-odds are ``predictors + loadings * u``, and `signs` are -1 for an event and
    otherwise 1. Run g has the rows from ``starts[g]`` to ``starts[g + 1]``. Its integrand peaks
    near ``modes[g]``, where its logarithm bends by about ``curvatures[g]``.
    """
    rows = signs * predictors, signs * loadings, weights
    derivatives = np.empty((len(predictors), 2))

    def of_span(span: tuple[int, int]) -> float:
        runs = slice(*span)
        ends = starts[span[0] : span[1] + 1]
        return integrate(*rows, ends, modes[runs], curvatures[runs], derivatives)

    loss = total(of_span, spans(len(modes), 100 * len(predictors) / len(modes)))
    return Integral(loss, signs * derivatives[:, 0], signs * derivatives[:, 1])
