"""The rows' likelihood given their random effects, which is all that depends on the link.

A row's loss is -log F(η) for an event and -log(1 - F(η)) otherwise. The logit's is compiled. Any
other link's is interpolated once by polynomial pieces, to about the last digit, so a link needs no
kernel of its own.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.links import Link
from ogive.numerics.kernels import losses, tabulated
from ogive.numerics.kernels.quadrature import integrate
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
