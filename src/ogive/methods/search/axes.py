"""Each column as an axis of nodes: knots for a number, levels for a category.

The shapes that an effect can take, each a Gaussian prior over the values at a grid's nodes.

A shape is a matrix B: the values are B z, with independent z of one variance. Each is centred and
scaled, so that this variance is about that of the effect over the rows, in squared log-odds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.model.terms.default_terms import encoder_of_cells
from ogive.model.terms.encoders.base import DenseEncoder
from ogive.model.terms.encoders.categories import CategoryEncoder
from ogive.model.terms.factors import MissingIndicator
from ogive.tables.columns import Levels, Numbers

CURVE_SEGMENTS, PAIR_SEGMENTS = 48, 7
_TAIL = 0.005  # the share of rows at each end that may be outliers
_FENCE = 0.1  # how far past the other rows an end may lie, as a share of their range

Chosen = Ints | slice
ALL = slice(None)


@dataclass(eq=False)
class Axis:
    """`locate` gives rows' places, counted in nodes. `mass` is each node's share of the rows."""

    column: str
    locate: Callable[[Chosen], Floats]
    mass: Floats
    knots: Floats | None = None
    #: Shapes that have been worked out for it, by the function that made them.
    shapes: dict[object, Any] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.mass)

    @cached_property
    def unit_knots(self) -> Floats:
        """The knots from 0 to 1, whatever the column's units."""
        assert self.knots is not None
        halves = self.knots / 2  # whose differences cannot overflow
        unit: Floats = (halves - halves[0]) / (halves[-1] - halves[0])
        return unit


Grid = tuple[Axis, ...]
#: The intercept's axis, on whose first node every row lies.
CONSTANT = Axis("", lambda chosen: np.zeros(1), np.array([1.0, 0.0]))


@dataclass(eq=False)
class ColumnAxes:
    """A column's axes: for its own effect, for pairs, and for each indicator of gaps or codes.

    A constant has none.
    """

    source: DenseEncoder | CategoryEncoder
    fine: Axis | None = None
    coarse: Axis | None = None
    gaps: dict[Axis, MissingIndicator] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """As the table has it."""
        return self.source.column


def learn_column(
    name: str, cells: Numbers | Levels, weights: Floats, sample: Chosen = ALL, rare: float = 0.0
) -> ColumnAxes:
    """The axes of a column. Knots come from the rows in `sample`, and levels from all."""
    if isinstance(cells, Levels):
        return _category(name, cells, weights, rare)
    quantities = cells.quantities
    values, mass = _distinct(quantities[sample], weights[sample])
    if len(values) < 2:  # the sample can miss a rare value
        values, mass = _distinct(quantities, weights)
    fill = float(_quantiles(values, mass, np.array([0.5]))[0]) if len(values) else 0.0
    column = ColumnAxes(encoder_of_cells(name, cells, fill))
    for gap in (MissingIndicator.of(name, codes) for codes in ((), *cells.special)):
        marked = gap.marks(cells.values)
        if 0 < (share := float(weights[marked].sum() / weights.sum())) < 1:
            column.gaps[_indicator_axis(name, marked, share)] = gap
    if len(values) > 1:
        values, mass = _distinct(np.clip(values, *_ends(values, mass)), mass)
        column.fine, column.coarse = (
            _numeric_axis(name, quantities, fill, _knots(values, mass, segments), values, mass)
            for segments in (CURVE_SEGMENTS, PAIR_SEGMENTS)
        )
    return column


def _indicator_axis(name: str, marked: Mask, share: float) -> Axis:
    return Axis(name, lambda chosen: marked[chosen] * 1.0, np.array([1 - share, share]))


def _category(name: str, cells: Levels, weights: Floats, rare: float) -> ColumnAxes:
    source = CategoryEncoder.of_cells(name, cells, weights, fills_missing=True, rare=rare)
    if len(source.levels) < 2:
        return ColumnAxes(source)
    known = source.spellings()
    # Levels without a code have no rows.
    nodes = np.array(
        [known.get(level, 0) for level in cells.levels] + [source.missing_level or 0], float
    )
    axis = Axis(name, lambda chosen: nodes.take(cells.codes[chosen]), np.array(source.shares))
    return ColumnAxes(source, axis, axis)


def _distinct(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The values that occur, in order, and the weight of each."""
    present = ~np.isnan(values)
    distinct, index = np.unique(values[present], return_inverse=True)
    return distinct, np.bincount(index, weights[present]).astype(np.float64)


def _quantiles(values: Floats, mass: Floats, shares: Floats) -> Floats:
    running = np.cumsum(mass)
    found: Floats = values[np.searchsorted(running, shares * running[-1] * (1 - 1e-12))]
    return found


def _ends(values: Floats, mass: Floats) -> tuple[float, float]:
    """The range of a column without its outliers."""
    low, high = _quantiles(values, mass, np.array([_TAIL, 1 - _TAIL])).tolist()
    if low == high:  # nearly constant, so the rare values are all that it has to say
        return values[0], values[-1]
    margin = _FENCE * high - _FENCE * low
    return max(values[0], low - margin), min(values[-1], high + margin)


def _knots(values: Floats, mass: Floats, segments: int) -> Floats:
    """Quantiles, among which no tied value counts for more than one segment."""
    if len(values) <= segments + 1:
        return values
    for _ in range(20):
        mass = np.minimum(mass, mass.sum() / segments)
    shares = np.linspace(0, 1, segments + 1)
    # The outer segments are the widest, so they get fewer rows: halfway to Chebyshev's spacing.
    shares = (shares + np.sin(np.pi / 2 * shares) ** 2) / 2
    knots: Floats = np.unique([values[0], *_quantiles(values, mass, shares[1:-1]), values[-1]])
    return knots


def _numeric_axis(
    name: str, cells: Floats, fill: float, knots: Floats, values: Floats, mass: Floats
) -> Axis:
    nodes = np.arange(len(knots), dtype=np.float64)

    def locate(chosen: Chosen) -> Floats:
        some = cells[chosen]
        return np.asarray(np.interp(np.where(np.isnan(some), fill, some), knots, nodes))

    before, share = segments_of(np.interp(values, knots, nodes), len(knots))
    totals = np.bincount(before, mass * (1 - share), len(knots))
    totals += np.bincount(before + 1, mass * share, len(knots))
    return Axis(name, locate, totals / totals.sum(), knots)


def segments_of(places: Floats, size: int) -> tuple[Ints, Floats]:
    """The node before each place, and the share of the node after it."""
    before = np.minimum(places.astype(np.intp), size - 2)
    return before, places - before


_NEIGHBOURS = 0.3  # the correlation between the rises over adjacent segments of a curve
_FARTHEST = 3.0  # the most prior standard deviations at any node
_BROAD = 10  # parts of a curve that are one shape; the finer ones must earn their place apart
_LEAST_SHARE = 0.002  # of a surface's variance, for one of its parts to be kept


Kept = TypeVar("Kept")


def _once(make: Callable[[Axis], Kept]) -> Callable[[Axis], Kept]:
    """Keep the result with the axis, so that it lives no longer than the search."""

    @wraps(make)
    def kept(axis: Axis) -> Kept:
        if make not in axis.shapes:
            axis.shapes[make] = make(axis)
        return cast(Kept, axis.shapes[make])

    return kept


def _standard(axis: Axis, basis: Floats) -> Floats:
    centred = basis.reshape(axis.size, -1)
    centred = centred - axis.mass @ centred
    squares = (centred**2).sum(axis=1)
    # Without the second bound, a rare value would be expected to have a huge effect.
    scaled: Floats = centred / np.sqrt(max(axis.mass @ squares, squares.max() / _FARTHEST**2))
    return np.ascontiguousarray(scaled)


@_once
def straight(axis: Axis) -> Floats:
    """A line through a number's knots, or a free value for each level of a category."""
    if axis.knots is not None:
        return _standard(axis, axis.unit_knots)
    return _standard(axis, np.eye(axis.size)[:, axis.size == 2 :])


def _walk(axis: Axis, correlation: float) -> Floats:
    """A random walk over a number's knots, which as quantiles make it blind to skew."""
    if axis.knots is None:
        return straight(axis)
    steps = np.arange(axis.size - 1)
    rises = np.linalg.cholesky(correlation ** np.abs(steps[:, None] - steps))
    return _standard(axis, np.vstack([np.zeros(len(steps)), rises.cumsum(axis=0)]))


@_once
def flexible(axis: Axis) -> Floats:
    """Any curve, or any values for a category's levels."""
    return _walk(axis, _NEIGHBOURS)


def _splines(axis: Axis) -> dict[str, Floats]:
    """Any curve. Over many knots, its broad course and its detail each have their own variance."""
    basis = flexible(axis)
    if axis.size <= 1.4 * _BROAD:
        return {"spline": basis}
    parts = basis @ np.linalg.eigh((basis.T * axis.mass) @ basis)[1]
    return {
        "spline": _standard(axis, parts[:, -_BROAD:]),
        "detail": _standard(axis, parts[:, :-_BROAD]),
    }


def _square(axis: Axis) -> Floats:
    return _standard(axis, straight(axis) ** 2)


def _logarithm(axis: Axis) -> Floats:
    unit = axis.unit_knots
    return _standard(axis, np.log(unit + max(unit[1] / 2, 1e-300)))


@_once
def _components(axis: Axis) -> tuple[Floats, Floats]:
    """A plain random walk as uncorrelated parts, and each one's share of its variance."""
    basis = _walk(axis, 0.0)
    if axis.knots is None:
        return basis, np.full(basis.shape[1], basis.shape[1] ** -0.5)
    shares, turns = np.linalg.eigh((basis.T * axis.mass) @ basis)
    return basis @ turns, shares


def _surface(first: Axis, second: Axis) -> Floats:
    """The product of two random walks, less the ripples that the prior all but rules out."""
    bases, shares = zip(_components(first), _components(second), strict=True)
    return np.ascontiguousarray(np.kron(*bases)[:, np.kron(*shares) > _LEAST_SHARE])


def added_shapes(grid: Grid) -> dict[str, Floats]:
    """What the search may add on a grid. A simple shape needs less evidence than a free one."""
    if len(grid) == 1:
        (axis,) = grid
        others = {"log": _logarithm(axis), **_splines(axis)} if axis.size > 3 else {}
        return {"square": _square(axis), **others}
    first, second = grid
    shapes = {"product": np.kron(straight(first), straight(second))}
    if any(axis.knots is not None and axis.size > 2 for axis in grid):
        shapes["surface"] = _surface(first, second)
    return shapes
