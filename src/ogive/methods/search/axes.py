"""How the term search represents a column's effect: by its values at the nodes of an axis.

An *axis* is a column reduced to a few *nodes*: knots at quantiles for a number, and the levels for
a category. Each row has a *position* on it, counted in nodes, so that 2.5 is halfway between two
knots. An effect is linear between the nodes. A *grid* is one axis, or two for an interaction.

A *shape* is a Gaussian prior for the values at a grid's nodes, such as a line or a random walk. It
is a basis matrix B: the values are B z, with independent z of one variance. Each is centred and
scaled, so that this variance is about that of the effect over the rows, in squared log-odds.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, Final, TypeVar, cast

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.model.terms.default_terms import encoder_of_cells
from ogive.model.terms.encoders.base import DenseEncoder
from ogive.model.terms.encoders.categories import CategoryEncoder
from ogive.model.terms.factors import MissingIndicator
from ogive.numerics.kernels.vectors import count_at_most
from ogive.tables.columns import Levels, Numbers

#: The most segments that the knots cut a number's range into: for a curve, and for an interaction.
CURVE_SEGMENTS: Final = 48
PAIR_SEGMENTS: Final = 7
_TAIL: Final = 0.005  # the share of rows at each end that may be outliers
_FENCE: Final = 0.1  # how far past the other rows an end may lie, as a share of their range
_HALF_OVERFLOW: Final = np.finfo(float).max / 2

_STEP_CORRELATION: Final = 0.3  # between the rises over adjacent segments of a curve
# The limit on a shape's prior standard deviation at any node. Over the rows it is at most 1.
_MOST_NODE_SD: Final = 3.0
# So many leading principal components of a curve are one shape. The rest need their own evidence.
_BROAD_COMPONENTS: Final = 10
_LEAST_SHARE: Final = 0.002  # of a surface's variance, for one of its components to be kept


#: Some of the rows, as an index into them.
Chosen = Ints | slice
ALL: Final = slice(None)


@dataclass(eq=False)
class Axis:
    """A column reduced to nodes.

    Attributes
    ----------
    column : str
        The column's name.
    locate : callable
        Given some rows of the table, returns their positions on the axis.
    mass : array of shape (nodes,)
        Each node's share of the rows' weight.
    knots : array of shape (nodes,), or None
        A number's values at the nodes. None for a category or an indicator.
    ends : Axis or None
        The same number's axis with only the first knot and the last.
    n_levels : int
        How many of a category's nodes are levels, and so come before that of missing values.
    """

    column: str
    locate: Callable[[Chosen], Floats]
    mass: Floats
    knots: Floats | None = None
    ends: "Axis | None" = None
    n_levels: int = 0
    #: Shapes that have been worked out for it, by the function that made them.
    shapes: dict[object, Any] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.mass)

    @cached_property
    def unit_knots(self) -> Floats:
        """The knots, rescaled to run from 0 to 1."""
        assert self.knots is not None
        halves = self.knots / 2  # whose differences cannot overflow
        unit: Floats = (halves - halves[0]) / (halves[-1] - halves[0])
        return unit


#: One axis for a column's own effect, or two for an interaction.
Grid = tuple[Axis, ...]
#: The intercept's axis, on whose first node every row lies.
CONSTANT: Final = Axis("", lambda chosen: np.zeros(1), np.array([1.0, 0.0]))


@dataclass(eq=False)
class ColumnAxes:
    """The axes of one column, and the encoder (`source`) that reads it.

    `fine` is for the column's own effect, and `coarse` for its interactions; a constant column has
    neither. A number also has an axis of two nodes for each indicator of missing values or of
    special codes, such as 999 for "unknown".
    """

    source: DenseEncoder | CategoryEncoder
    fine: Axis | None = None
    coarse: Axis | None = None
    missing_indicators: dict[Axis, MissingIndicator] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The column's name in the table."""
        return self.source.column


def learn_column(
    name: str, cells: Numbers | Levels, weights: Floats, sample: Chosen = ALL, rare: float = 0.0
) -> ColumnAxes:
    """Build a column's axes. Knots come from the rows in `sample`, and levels from all rows.

    A number's missing values are placed at its median. Levels that weigh less than `rare` are
    pooled.
    """
    if isinstance(cells, Levels):
        return _category(name, cells, weights, rare)
    quantities = cells.quantities
    values, mass = _distinct(quantities[sample], weights[sample])
    if len(values) < 2:  # the sample can miss a rare value
        values, mass = _distinct(quantities, weights)
    median = float(_quantiles(values, mass, np.array([0.5]))[0]) if len(values) else 0.0
    column = ColumnAxes(encoder_of_cells(name, cells, median))

    for codes in ((), *cells.special):  # no codes stands for the missing values
        indicator = MissingIndicator.of(name, codes)
        marked = indicator.marks(cells.values)
        share = float(weights[marked].sum() / weights.sum())
        if 0 < share < 1:
            column.missing_indicators[_indicator_axis(name, marked, share)] = indicator

    if len(values) > 1:
        low, high = _trimmed_range(values, mass)
        values, mass = _merged(np.clip(values, low, high), mass)
        column.fine, column.coarse, ends = (
            _numeric_axis(name, quantities, median, knots, values, mass)
            for knots in (
                _knots(values, mass, CURVE_SEGMENTS),
                _knots(values, mass, PAIR_SEGMENTS),
                values[[0, -1]],
            )
        )
        column.fine.ends = ends
    return column


def _indicator_axis(name: str, marked: Mask, share: float) -> Axis:
    return Axis(name, lambda chosen: marked[chosen] * 1.0, np.array([1 - share, share]))


def _category(name: str, cells: Levels, weights: Floats, rare: float) -> ColumnAxes:
    """A category's one axis, which has a node for each level."""
    source = CategoryEncoder.of_cells(name, cells, weights, fills_missing=True, rare=rare)
    if len(source.levels) < 2:
        return ColumnAxes(source)
    known = source.spellings()
    # The node of each code, and last that of missing values. Unknown levels have no rows.
    nodes = np.array(
        [known.get(level, 0) for level in cells.levels] + [source.missing_level or 0], float
    )
    axis = Axis(name, lambda chosen: nodes.take(cells.codes[chosen]), np.array(source.shares))
    axis.n_levels = axis.size - (source.missing_level is not None)
    return ColumnAxes(source, axis, axis)


def _distinct(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The values that occur, in order, and the weight of each."""
    if (weights == weights[0]).all():  # sorting is several times quicker than ordering
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values = values[order]
        weights = weights[order]
    n_present = np.searchsorted(values, np.nan)  # missing values come last
    return _merged(values[:n_present], weights[:n_present])


def _merged(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Sorted values without their repeats, and the total weight of each."""
    is_last = np.ones(len(values), bool)
    is_last[:-1] = values[1:] != values[:-1]
    last = np.flatnonzero(is_last)
    return values.take(last), np.diff(weights.cumsum().take(last), prepend=0.0)


def _quantiles(values: Floats, mass: Floats, shares: Floats) -> Floats:
    """Weighted quantiles of sorted `values`, each of which is one of those values."""
    running = np.cumsum(mass)
    quantiles: Floats = values[np.searchsorted(running, shares * running[-1] * (1 - 1e-12))]
    return quantiles


def _trimmed_range(values: Floats, mass: Floats) -> tuple[float, float]:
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
    for _ in range(20):  # capping lowers the total, and so the cap
        cap = mass.sum() / segments
        if mass.max() <= cap:
            break
        mass = np.minimum(mass, cap)
    shares = np.linspace(0, 1, segments + 1)
    # The outer segments are the widest, so they get fewer rows: halfway to Chebyshev's spacing.
    shares = (shares + np.sin(np.pi / 2 * shares) ** 2) / 2
    knots: Floats = np.unique([values[0], *_quantiles(values, mass, shares[1:-1]), values[-1]])
    return knots


def _numeric_axis(
    name: str, cells: Floats, fill: float, knots: Floats, values: Floats, mass: Floats
) -> Axis:
    """A number's axis on these knots. `values` and `mass` give its distribution."""
    scale = 0.5 if abs(knots).max() > _HALF_OVERFLOW else 1.0  # so that differences are finite
    lows = scale * knots[:-1]
    widths = scale * knots[1:] - lows

    def locate(chosen: Chosen) -> Floats:
        inside = np.clip(cells[chosen], knots[0], knots[-1])
        inside[np.isnan(inside)] = min(max(fill, knots[0]), knots[-1])
        segments = count_at_most(knots[1:-1], inside) if len(knots) > 2 else 0
        positions: Floats = segments + (scale * inside - lows[segments]) / widths[segments]
        return positions

    # The values are sorted and include the knots, so each segment has a run of them.
    starts = np.searchsorted(values, knots[:-1])
    lengths = np.append(starts[1:], len(values)) - starts
    shares = (scale * values - lows.repeat(lengths)) / widths.repeat(lengths)
    to_next = np.add.reduceat(mass * shares, starts)
    totals = np.append(np.add.reduceat(mass, starts) - to_next, 0) + np.append(0, to_next)
    return Axis(name, locate, totals / totals.sum(), knots)


Result = TypeVar("Result")


def _cached_on_axis(make: Callable[[Axis], Result]) -> Callable[[Axis], Result]:
    """Cache a function's result on the axis, so that it lives no longer than the search."""

    @wraps(make)
    def cached(axis: Axis) -> Result:
        if make not in axis.shapes:
            axis.shapes[make] = make(axis)
        return cast(Result, axis.shapes[make])

    return cached


def _standardised(axis: Axis, basis: Floats) -> Floats:
    """Centre a basis over the rows, and scale it to give the effect a variance of at most 1."""
    centred = basis.reshape(axis.size, -1)
    centred = centred - axis.mass @ centred
    squares = (centred**2).sum(axis=1)
    # Without the second bound, a rare value would be expected to have a huge effect.
    scaled: Floats = centred / np.sqrt(max(axis.mass @ squares, squares.max() / _MOST_NODE_SD**2))
    return np.ascontiguousarray(scaled)


@_cached_on_axis
def straight(axis: Axis) -> Floats:
    """The basis of a line through a number's knots, or of a free value for each level."""
    if axis.knots is not None:
        return _standardised(axis, axis.unit_knots)
    first_level = 1 if axis.size == 2 else 0  # two levels need only one coefficient
    return _standardised(axis, np.eye(axis.size)[:, first_level:])


def _random_walk(axis: Axis, correlation: float) -> Floats:
    """The basis of a random walk over a number's knots, with AR(1) steps.

    The knots are quantiles, so skewness does not matter. A category gets its free values.
    """
    if axis.knots is None:
        return straight(axis)
    steps = np.arange(axis.size - 1)
    rises = np.linalg.cholesky(correlation ** np.abs(steps[:, None] - steps))
    return _standardised(axis, np.vstack([np.zeros(len(steps)), rises.cumsum(axis=0)]))


@_cached_on_axis
def flexible(axis: Axis) -> Floats:
    """The basis of any curve of a number, or of any values for a category's levels."""
    return _random_walk(axis, _STEP_CORRELATION)


def _splines(axis: Axis) -> dict[str, Floats]:
    """Shapes for any curve. Over many knots, its broad course and its detail are two shapes."""
    basis = flexible(axis)
    if axis.size <= 1.4 * _BROAD_COMPONENTS:
        return {"spline": basis}
    components = basis @ np.linalg.eigh((basis.T * axis.mass) @ basis)[1]
    return {
        "spline": _standardised(axis, components[:, -_BROAD_COMPONENTS:]),
        "detail": _standardised(axis, components[:, :-_BROAD_COMPONENTS]),
    }


def _square(axis: Axis) -> Floats:
    return _standardised(axis, straight(axis) ** 2)


def _logarithm(axis: Axis) -> Floats:
    """The basis of the logarithm of the distance from just below the first knot."""
    unit = axis.unit_knots
    return _standardised(axis, np.log(unit + max(unit[1] / 2, 1e-300)))


@_cached_on_axis
def _components(axis: Axis) -> tuple[Floats, Floats]:
    """A plain random walk's principal components, and each one's share of its variance.

    A category gets its k free values instead, each with a nominal share of 1 / sqrt(k).
    """
    basis = _random_walk(axis, 0.0)
    if axis.knots is None:
        return basis, np.full(basis.shape[1], basis.shape[1] ** -0.5)
    shares, eigenvectors = np.linalg.eigh((basis.T * axis.mass) @ basis)
    return basis @ eigenvectors, shares


def _surface(first: Axis, second: Axis) -> Floats:
    """The product of two random walks, without the components that have hardly any variance."""
    first_basis, first_shares = _components(first)
    second_basis, second_shares = _components(second)
    is_kept = np.kron(first_shares, second_shares) > _LEAST_SHARE
    return np.ascontiguousarray(np.kron(first_basis, second_basis)[:, is_kept])


def added_shapes(grid: Grid) -> dict[str, Floats]:
    """The bases of the shapes that the search may add on a grid, by name.

    Simple shapes are offered beside free ones, because they need less evidence.
    """
    if len(grid) == 1:
        (axis,) = grid
        others = {"log": _logarithm(axis), **_splines(axis)} if axis.size > 3 else {}
        return {"square": _square(axis), **others}
    first, second = grid
    shapes = {"product": np.kron(straight(first), straight(second))}
    if any(axis.knots is not None and axis.size > 2 for axis in grid):
        shapes["surface"] = _surface(first, second)
    return shapes
