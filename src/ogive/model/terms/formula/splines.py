"""Orthogonal polynomials and regression splines, with R's knots and bases.

Each basis is built from the training values, and is then converted to one form, the piecewise
polynomials of `Curve`. So prediction and export need to know no particular kind of spline.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.model.terms.factors import Curve, Expression


@dataclass
class Curves:
    """Builds bases for an expression, given its training `values` and how often each occurs.

    `name` is the call in the formula, such as "ns(age, 3)". The values are kept sorted and
    distinct.
    """

    name: str
    expression: Expression
    values: Floats
    counts: Floats

    def __post_init__(self) -> None:
        self.values, inverse = np.unique(self.values, return_inverse=True)
        self.counts = np.bincount(inverse, self.counts).astype(np.float64)
        self._require_distinct(2)

    def _require_distinct(self, count: int) -> None:
        if len(self.values) < count:
            raise InputError(
                f"{self.name} needs {count} distinct values, and there are {len(self.values)}."
            )

    def _curve(self, breaks: Any, origins: Any, pieces: Any) -> Curve:
        parts = [np.asarray(part, np.float64) for part in (breaks, origins, pieces)]
        if not np.isfinite(pieces).all():
            raise InputError(f"The values in {self.name} are too large or small to compute with.")
        return Curve(self.name, self.expression, *(part.tolist() for part in parts))

    @property
    def mean(self) -> float:
        """The values' mean."""
        return float(np.average(self.values, weights=self.counts))

    def spread(self, centre: float, ddof: bool) -> float:
        """The root mean square about a centre, with the divisor n - 1 if `ddof` and otherwise n."""
        return float(
            np.sqrt(self.counts @ (self.values - centre) ** 2 / (self.counts.sum() - ddof))
        )

    def within(self, ends: list[float]) -> "Curves":
        """A copy with only the values between two ends, which become the boundary knots."""
        if len(ends) != 2 or not np.isfinite(ends).all():
            raise InputError(f"The boundary knots of {self.name} must be two numbers.")
        inside = (self.values >= min(ends)) & (self.values <= max(ends))
        values = np.append(self.values[inside], ends)
        counts = np.append(self.counts[inside], [0, 0])
        return Curves(self.name, self.expression, values, counts)

    def polynomials(self, degree: int, raw: bool) -> Curve:
        """Plain powers, or R's `poly`: orthonormal over the values, by the Stieltjes procedure."""
        if raw:
            return self._curve([], [0.0], np.eye(degree + 1)[1:, None])
        self._require_distinct(degree + 1)
        x = self.values - self.mean
        powers = np.zeros((degree + 1, degree + 1))
        powers[0, 0] = self.counts.sum() ** -0.5
        columns = [np.full_like(x, powers[0, 0])]
        for k in range(1, degree + 1):
            column = x * columns[-1]
            powers[k, 1:] = powers[k - 1, :-1]
            for j in range(max(k - 2, 0), k):
                projection = self.counts @ (column * columns[j])
                column = column - projection * columns[j]
                powers[k] -= projection * powers[j]
            length = np.sqrt(self.counts @ column**2)
            columns.append(column / length)
            powers[k] /= length
        return self._curve([], [self.mean], powers[1:, None])

    def quantiles(self, shares: Floats) -> Floats:
        """The values' quantiles, of R's type 7."""
        ends = np.cumsum(self.counts)
        fractional_ranks = shares * (ends[-1] - 1)
        ranks = np.floor(fractional_ranks) + np.array([[0], [1]])
        low, high = self.values[np.searchsorted(ends[:-1], ranks, "right")]
        return np.asarray(low + (high - low) * (fractional_ranks % 1))

    def _b_splines(self, knots: Floats, degree: int) -> tuple[Any, Floats]:
        """All but the first B-spline, and the knots that begin their segments."""
        from scipy.interpolate import BSpline

        low, high = self.values[[0, -1]]
        if not ((knots >= low) & (knots <= high)).all():
            raise InputError(f"The knots of {self.name} must lie from {low:g} to {high:g}.")
        # Ties can put a quantile on an end, where it would add nothing.
        inner = np.sort(knots[(knots > low) & (knots < high)])
        all_knots = np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])
        splines = BSpline(all_knots, np.eye(len(all_knots) - degree - 1)[:, 1:], degree)
        return splines, np.append(low, np.unique(inner))

    def b_spline(self, knots: Floats, degree: int) -> Curve:
        """R's `bs`. Its outer polynomials carry on beyond the values."""
        splines, starts = self._b_splines(knots, degree)
        return self._curve(starts[1:], starts, _taylor(splines, starts, degree))

    def natural_spline(self, knots: Floats) -> Curve:
        """R's `ns`: cubic, and straight beyond the values."""
        splines, starts = self._b_splines(knots, 3)
        second_derivatives = splines(self.values[[0, -1]], 2)
        splines.c = splines.c @ np.linalg.qr(second_derivatives.T, mode="complete")[0][:, 2:]
        return self._straight_outside(splines, np.append(starts, self.values[-1]))

    def cardinal_spline(self, count: int) -> Curve:
        """patsy's `cr`: for each knot, a natural spline that is 1 there and 0 at the others."""
        from scipy.interpolate import CubicSpline

        self._require_distinct(count)
        knots = np.quantile(self.values, np.linspace(0, 1, count))
        return self._straight_outside(CubicSpline(knots, np.eye(count), bc_type="natural"), knots)

    def harrells_knots(self, count: int) -> Floats:
        """The knots of R's `rms::rcs`: fixed quantiles, moved for ties at an end or few rows."""
        if len(self.values) <= count + 2:
            return self.values[1:-1]
        is_heap = self.counts >= 0.05 * self.counts.sum()
        low, high = (int(is_heap[end] and not is_heap[1:-1].any()) for end in (0, -1))
        inner = slice(2 * low, len(self.values) - 2 * high)
        rest = Curves(self.name, self.expression, self.values[inner], self.counts[inner])
        n_left = count - low - high
        outer = 0.1 if count == 3 else 0.05 if count <= 6 else 0.025
        knots = rest.quantiles(np.linspace(outer if n_left > 2 else 0.5, 1 - outer, n_left))
        if n_left > 1 and 5 <= (rows := rest.counts.sum()) < 100:
            fifth_from_ends = rest.values[np.searchsorted(rest.counts.cumsum(), [5, rows - 4])]
            knots[[0, -1]] = np.where([low, high], knots[[0, -1]], fifth_from_ends)
        return np.concatenate([[self.values[1]] * low, knots, [self.values[-2]] * high])

    def restricted_spline(self, knots: Floats) -> Curve:
        """Harrell's basis of the natural splines: the values, and then nonlinear terms."""
        from scipy.interpolate import CubicSpline

        if len(knots := np.unique(knots)) < 3 or not np.isfinite(knots).all():
            raise InputError(
                f"{self.name} needs three different knots, and has {len(knots)}. If the values "
                "are mostly ties, give the knots, as in rcs(x, c(1, 5, 20))."
            )
        cubes = np.maximum(np.subtract.outer(knots, knots), 0) ** 3
        shares = (knots[-1] - knots[:-2]) / (knots[-1] - knots[-2])
        nonlinear = (cubes[:, :-2] - np.outer(cubes[:, -2], shares)) / np.ptp(knots) ** 2
        splines = CubicSpline(knots, np.column_stack([knots, nonlinear]), bc_type="natural")
        return self._straight_outside(splines, knots)

    def _straight_outside(self, splines: Any, knots: Floats) -> Curve:
        """Cubic splines as a `Curve` that continues linearly beyond the outermost knots."""
        origins = np.append(knots[0], knots)
        pieces = _taylor(splines, origins, 3)
        pieces[:, [0, -1], 2:] = 0.0
        return self._curve(knots, origins, pieces)


def _taylor(splines: Any, origins: Floats, degree: int) -> Floats:
    """Each spline's Taylor coefficients about each origin: (splines, origins, degree + 1)."""
    powers = [splines(origins, k) / math.factorial(k) for k in range(degree + 1)]
    return np.transpose(powers, (2, 1, 0))
