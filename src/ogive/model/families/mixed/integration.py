"""The rows' likelihood given their random effects, which is all that depends on the link.

A row's loss is -log F(η) for an event and -log(1 - F(η)) otherwise. The logit's is compiled. Any
other link's is interpolated once by polynomial pieces, to about the last digit, so a link needs no
kernel of its own.

The likelihood's integral over standard normal effects, and its slopes by scores and loads.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.links import Link
from ogive.model.families.mixed.precision import PrecisionFactor, SparsityPattern
from ogive.numerics.kernels import losses, tabulated
from ogive.numerics.kernels.quadrature import integrate
from ogive.numerics.kernels.sparse_cholesky import row_block_products
from ogive.numerics.kernels.threads import chunk_bounds, total

# No polynomial follows a loss that grows exponentially. Beyond this the table is constant.
_LARGEST_LOSS: Final = 1e30
# Steps of the trapezoid rule in η that leave a relative error near 1e-10. A tail that is lighter
# than the logistic's gives a group whose outcomes all agree a sharper edge.
_LOGIT_STEP: Final = 0.45
_OTHER_STEP: Final = 0.2


class Integral(NamedTuple):
    """Minus the logarithm of the likelihood's integral over the effects, and its derivatives."""

    loss: float
    #: By each row's linear predictor, and by each of its loadings.
    by_score: Floats
    by_loading: Floats


class Expansion(NamedTuple):
    """The rows' summed loss, and each row's first and second derivatives by η. All are weighted."""

    loss: float
    first: Floats
    second: Floats


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Rows of two classes. `events` are 1 for an event and otherwise 0."""

    link: Link
    events: Ints
    weights: Floats

    def take(self, rows: Ints) -> "Outcomes":
        """Some of the rows."""
        return replace(self, events=self.events[rows], weights=self.weights[rows])

    def expansion(self, predictors: Floats) -> Expansion:
        """The loss to second order, about each row's linear predictor."""
        if not self.link.is_canonical:
            values, first, second, _ = self.weights * self._tabulated(predictors)
            return Expansion(float(values.sum()), first, second)
        first = predictors.copy()
        second = predictors.copy()
        loss = losses.to_loss_derivatives(first, self.events, self.weights)
        losses.to_working_weights(second, self.weights)
        return Expansion(loss, first, second)

    def third_derivatives(self, predictors: Floats, second: Floats) -> Floats:
        """Those of each row's weighted loss by η, given its `second` derivatives."""
        if not self.link.is_canonical:
            return np.asarray(self.weights * self._tabulated(predictors)[3])
        return -second * np.tanh(predictors / 2)

    def _tabulated(self, predictors: Floats) -> Floats:
        return tabulated.derivatives(_loss_tables(self.link), self.events, predictors)

    def working_weights(self, predictors: Floats) -> Floats:
        """Each row's weight times its expected information about η: F'(η)² / (F(η) (1 - F(η)))."""
        return np.asarray(self.weights * self.link.information(predictors))

    def integral(
        self, predictors: Floats, loadings: Floats, starts: Ints, modes: Floats, curvatures: Floats
    ) -> Integral:
        """By quadrature, for runs of rows that each share one standard normal effect u.

        A row's η is ``predictors + loadings * u``. Run g has the rows from ``starts[g]`` to
        ``starts[g + 1]``. Its integrand peaks near ``modes[g]``, where the second derivative of
        its logarithm is about ``-curvatures[g]``.
        """
        is_logit = self.link.is_canonical
        tables = np.empty((0, 0, 0)) if is_logit else _loss_tables(self.link)
        step = _LOGIT_STEP if is_logit else _OTHER_STEP
        rows = predictors, np.ascontiguousarray(loadings), self.events, self.weights
        derivatives = np.empty((len(predictors), 2))

        def of_span(span: tuple[int, int]) -> float:
            runs = slice(*span)
            ends = starts[span[0] : span[1] + 1]
            return integrate(tables, step, *rows, ends, modes[runs], curvatures[runs], derivatives)

        loss = total(of_span, chunk_bounds(len(modes), 100 * len(predictors) / len(modes)))
        return Integral(loss, derivatives[:, 0], derivatives[:, 1])


@cache
def _loss_tables(link: Link) -> Floats:
    """The loss of a row without and with the event, as `kernels.tabulated` takes them.

    Each piece is the polynomial through the loss at its Chebyshev points.
    """
    ends = tabulated.piece_ends()
    centres = (ends[1:] + ends[:-1]) / 2
    half_widths = np.diff(ends)[:, None] / 2
    nodes = np.polynomial.chebyshev.chebpts1(tabulated.DEGREE + 1)
    points = centres[:, None] + half_widths * nodes
    powers = np.arange(tabulated.DEGREE, -1, -1)
    tables = []
    for log_probability in (link.log_survival, link.log_cdf):
        with np.errstate(all="ignore"):
            values = -log_probability(points)
        values[~(values < _LARGEST_LOSS).all(axis=1)] = _LARGEST_LOSS
        coefficients = np.linalg.solve(np.vander(nodes), values.T).T / half_widths**powers
        tables.append(np.column_stack([centres, coefficients]))
    return np.array(tables)


_MOST_STEPS = 200
# Of Newton's step for the effects. The last is allowed for, which leaves about its square.
_TIGHT, _LOOSE = 1e-7, 0.05


class Mode(NamedTuple):
    """The likeliest effects, the rows' weighted derivatives there, and the step that is left."""

    effects: Floats
    loss: float
    linear_predictors: Floats
    first: Floats
    second: Floats
    factor: PrecisionFactor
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

    def __init__(self, pattern: SparsityPattern, outcomes: Outcomes) -> None:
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
                factor = PrecisionFactor(self.pattern, loads, rows.second)
                if not (factor.pivots > 0).all():  # a link with heavy tails has no convex loss
                    factor = PrecisionFactor(self.pattern, loads, np.maximum(rows.second, 0.0))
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
        third = self.outcomes.third_derivatives(mode.linear_predictors, mode.second)
        direct = third * np.einsum("ij,ij->i", own, loads) / 2
        pull = direct @ matrix
        shift = mode.factor.solve(pull + mode.gradient)
        by_score = mode.first + direct - mode.second * (matrix @ shift)
        by_loading = by_score[:, None] * mode.effects.take(pattern.effects)
        by_loading -= mode.first[:, None] * shift.take(pattern.effects)
        by_loading += mode.second[:, None] * own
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
