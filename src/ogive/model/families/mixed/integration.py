"""Integrating a mixed model's likelihood over its effects, by Laplace's method or quadrature.

The effects u are standard normal, and a row's linear predictor is η = x'β + b'u. Here `predictors`
are the fixed parts x'β, of shape (rows,), and `loadings` are the non-zero entries of each b, of
shape (rows, effects of a row). Given u, a row's loss is -log F(η) for an event and -log(1 - F(η))
otherwise.

`Outcomes` has all that depends on the link. The logit's loss is compiled. Any other link's is
interpolated once by piecewise polynomials, to about the last digit, so a link needs no kernel of
its own. `EffectIntegrator` finds the effects' conditional mode, and integrates about it.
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
    by_predictor: Floats
    by_loading: Floats


class Expansion(NamedTuple):
    """The rows' summed loss, and each row's first and second derivatives by η. All are weighted."""

    loss: float
    first: Floats
    second: Floats


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The rows' binary outcomes and weights, and their loss given the random effects.

    `events` are 1 for an event and otherwise 0. Unless a method says otherwise, its `predictors`
    are the whole of η, with the effects.
    """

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
        """The third derivative of each row's weighted loss by η, given the `second`."""
        if not self.link.is_canonical:
            return np.asarray(self.weights * self._tabulated(predictors)[3])
        return -second * np.tanh(predictors / 2)

    def _tabulated(self, predictors: Floats) -> Floats:
        """Each row's unweighted loss and its first three derivatives, of shape (4, rows)."""
        return tabulated.derivatives(_loss_tables(self.link), self.events, predictors)

    def working_weights(self, predictors: Floats) -> Floats:
        """Each row's weight times its expected information about η: F'(η)² / (F(η) (1 - F(η)))."""
        return np.asarray(self.weights * self.link.information(predictors))

    def integral(
        self, predictors: Floats, loadings: Floats, starts: Ints, modes: Floats, precisions: Floats
    ) -> Integral:
        """The integral by quadrature, for groups of rows that each share one standard normal u.

        A row's η is ``predictors + loadings * u``. Group g has the rows from ``starts[g]`` to
        ``starts[g + 1]``. Its integrand peaks near ``modes[g]``, where the second derivative of its
        logarithm is about ``-precisions[g]``.
        """
        is_logit = self.link.is_canonical
        tables = np.empty((0, 0, 0)) if is_logit else _loss_tables(self.link)
        step = _LOGIT_STEP if is_logit else _OTHER_STEP
        rows = predictors, np.ascontiguousarray(loadings), self.events, self.weights
        derivatives = np.empty((len(predictors), 2))

        def of_chunk(bounds: tuple[int, int]) -> float:
            groups = slice(*bounds)
            ends = starts[bounds[0] : bounds[1] + 1]
            return integrate(
                tables, step, *rows, ends, modes[groups], precisions[groups], derivatives
            )

        loss = total(of_chunk, chunk_bounds(len(modes), 100 * len(predictors) / len(modes)))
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


_MOST_STEPS: Final = 200
# The search for the mode stops at a Newton step of this size, in standard deviations. The result is
# corrected for that last step, which leaves an error of about its square. Quadrature needs the mode
# only to centre its nodes, and takes the loose tolerance.
_TIGHT_TOLERANCE: Final = 1e-7
_LOOSE_TOLERANCE: Final = 0.05


class Mode(NamedTuple):
    """The effects u that minimise the rows' loss plus u'u / 2, and the state of the search."""

    effects: Floats
    #: The minimised function's value.
    loss: float
    #: Each row's η, with the effects; and its weighted loss's first and second derivatives by η.
    linear_predictors: Floats
    first: Floats
    second: Floats
    #: The factored Hessian and the gradient by u, and the Newton step that has not been taken.
    factor: PrecisionFactor
    gradient: Floats
    step: Floats
    #: The step's largest entry, in conditional standard deviations of the effects.
    distance: float

    @property
    def is_found(self) -> bool:
        """Whether the search reached the mode. Far from the estimate, the loss may overflow."""
        return bool(np.isfinite(self.loss) and self.distance < 1)


class EffectIntegrator:
    """Integrates the likelihood of some rows, which are sorted by the first random term's groups.

    Each search for the mode starts where the last one ended.
    """

    def __init__(self, pattern: SparsityPattern, outcomes: Outcomes) -> None:
        self.pattern = pattern
        self.outcomes = outcomes
        self._effects = np.zeros(pattern.size)
        self._starts = np.append(0, np.bincount(pattern.effects[:, 0]).cumsum())

    def mode(self, fixed: Floats, loadings: Floats, tol: float = _TIGHT_TOLERANCE) -> Mode:
        """The effects' conditional mode, by Newton's method with step halving.

        `fixed` is the part of each row's η that does not depend on the effects.
        """
        matrix = self.pattern.matrix(loadings)

        def evaluate(effects: Floats) -> tuple[float, Floats, Expansion]:
            predictors = fixed + matrix @ effects
            expansion = self.outcomes.expansion(predictors)
            return expansion.loss + float(effects @ effects) / 2, predictors, expansion

        effects = self._effects
        loss, predictors, expansion = evaluate(effects)
        for _ in range(_MOST_STEPS):
            with np.errstate(invalid="ignore", over="ignore"):
                factor = PrecisionFactor(self.pattern, loadings, expansion.second)
                if not (factor.pivots > 0).all():  # a link with heavy tails has no convex loss
                    factor = PrecisionFactor(
                        self.pattern, loadings, np.maximum(expansion.second, 0.0)
                    )
                gradient = effects + expansion.first @ matrix
                step = -factor.solve(gradient)
                distance = np.abs(step * factor.pivots).max()
            mode = Mode(
                effects,
                loss,
                predictors,
                expansion.first,
                expansion.second,
                factor,
                gradient,
                step,
                distance,
            )
            if not distance > tol:
                break
            for length in 0.5 ** np.arange(40):
                trial = evaluate(effects + length * step)
                if trial[0] <= loss * (1 + 1e-12):
                    break
            effects = effects + length * step
            loss, predictors, expansion = trial
        if mode.is_found:
            self._effects = mode.effects + mode.step
        return mode

    def by_laplace(self, predictors: Floats, loadings: Floats) -> Integral:
        """Laplace's approximation: the loss at the mode, plus half the log-determinant there."""
        mode = self.mode(predictors, loadings)
        pattern = self.pattern
        if not mode.is_found:
            return Integral(np.inf, np.zeros_like(predictors), np.zeros_like(loadings))
        matrix = pattern.matrix(loadings)
        # For each row, the conditional covariance of its η with each of its effects.
        covariances = row_block_products(pattern.slots, loadings, mode.factor.inverse())
        # The determinant moves with each row's working weight: directly, and as the mode follows.
        third = self.outcomes.third_derivatives(mode.linear_predictors, mode.second)
        direct = third * np.einsum("ij,ij->i", covariances, loadings) / 2
        determinant_gradient = direct @ matrix
        shift = mode.factor.solve(determinant_gradient + mode.gradient)
        by_predictor = mode.first + direct - mode.second * (matrix @ shift)
        by_loading = by_predictor[:, None] * mode.effects.take(pattern.effects)
        by_loading -= mode.first[:, None] * shift.take(pattern.effects)
        by_loading += mode.second[:, None] * covariances
        loss = (
            mode.loss
            + np.log(mode.factor.pivots).sum()
            + (determinant_gradient + mode.gradient / 2) @ mode.step
        )
        return Integral(float(loss), by_predictor, by_loading)

    def exactly(self, predictors: Floats, loadings: Floats) -> Integral:
        """The integral by adaptive quadrature, for a model in which each row has one effect."""
        mode = self.mode(predictors, loadings, _LOOSE_TOLERANCE)
        centres = mode.effects + mode.step
        if not mode.is_found:
            return Integral(np.inf, np.zeros_like(predictors), np.zeros_like(loadings))
        precisions = mode.factor.pivots**2
        loss, by_predictor, by_loading = self.outcomes.integral(
            predictors, loadings[:, 0], self._starts, centres, precisions
        )
        return Integral(loss, by_predictor, by_loading[:, None])
