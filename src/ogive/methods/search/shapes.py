"""The shapes that an effect can take, each a Gaussian prior over the values at a grid's nodes.

A shape is a matrix B: the values are B z, with independent z of one variance. Each is centred and
scaled, so that this variance is about that of the effect over the rows, in squared log-odds.
"""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, cast

import numpy as np

from ogive._util.arrays import Floats
from ogive.methods.search.axes import Axis, Grid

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
