"""A piecewise polynomial function of one number, given as a table.

It lets a kernel evaluate a function that is written only in NumPy, such as a link's loss. Pieces
are a quarter wide near zero and widen in proportion to |x|, so about 2,000 cover every linear
predictor. A table has a row for each piece: its centre, and then the coefficients of the powers of
x - centre, from the highest down.
"""

import math
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.numerics.kernels.intrinsics import bits
from ogive.numerics.kernels.jit import kernel, scalar

#: The degree of each piece's polynomial.
DEGREE: Final = 9
# A piece is numbered by the exponent and the leading five binary digits of |x| + 8.
_SHIFT: Final = 8.0
_PIECES_PER_DOUBLING: Final = 32
_DROPPED_BITS: Final = 52 - 5
_DOUBLINGS: Final = 30
_PIECES_PER_SIDE: Final = _DOUBLINGS * _PIECES_PER_DOUBLING
#: An x whose size is beyond this is clipped to it.
LARGEST: Final = _SHIFT * 2.0**_DOUBLINGS - 2 * _SHIFT

#: A value with its first three derivatives.
Taylor = tuple[float, float, float, float]


def piece_ends() -> Floats:
    """Where the pieces begin and end, in rising order."""
    doublings, parts = np.divmod(np.arange(_PIECES_PER_SIDE + 1), _PIECES_PER_DOUBLING)
    positive = _SHIFT * 2.0**doublings * (1 + parts / _PIECES_PER_DOUBLING) - _SHIFT
    return np.concatenate([-positive[:0:-1], positive])


@scalar
def _locate(table: Floats, x: float) -> tuple[int, float]:
    """The piece that holds x, and x less its centre. NaN stays NaN, in the last piece."""
    size = abs(x) if abs(x) < LARGEST else LARGEST
    from_zero = (bits(size + _SHIFT) - bits(_SHIFT)) >> _DROPPED_BITS
    piece = _PIECES_PER_SIDE - 1 - from_zero if x < 0 else _PIECES_PER_SIDE + from_zero
    bounded = -LARGEST if x < -LARGEST else LARGEST if x > LARGEST else x
    return piece, bounded - table[piece, 0]


@scalar
def taylor(table: Floats, x: float) -> Taylor:
    """The function and its first three derivatives at x, by Horner's rule."""
    piece, distance = _locate(table, x)
    value = first = second = third = 0.0
    for power in range(DEGREE + 1):
        third = third * distance + second
        second = second * distance + first
        first = first * distance + value
        value = value * distance + table[piece, 1 + power]
    return value, first, 2 * second, 6 * third


@scalar
def interval(tables: Floats, lower: float, upper: float) -> tuple[Taylor, Taylor]:
    """-log(F(upper) - F(lower)), in a part for each end, given tables of -log(1 - F) and -log F.

    The parts' values add up to it. A part's first derivative is the whole's by that end. Its second
    and third are the derivatives of that one as both ends move together.

    The difference is of the smaller tails. With W and N minus the logarithms of the wider and the
    narrower of those, the result is W - log(1 - exp(W - N)).
    """
    is_left = lower + upper < 0
    table = tables[int(is_left)]
    w, w1, w2, w3 = taylor(table, upper if is_left else lower)
    n, n1, n2, n3 = taylor(table, lower if is_left else upper)
    # Where the table has become constant, the wider tail's loss is already all but infinite.
    odds = 1 / math.expm1(n - w) if n > w else 0.0
    # The first two derivatives of minus those odds, as both ends move.
    rate = odds * (1 + odds) * (n1 - w1)
    bend = odds * (1 + odds) * (n2 - w2) - rate * (1 + 2 * odds) * (n1 - w1)
    share = 1 + odds
    wider = w, w1 * share, w2 * share - w1 * rate, w3 * share - 2 * w2 * rate - w1 * bend
    narrower = (
        math.log1p(odds),
        -n1 * odds,
        n1 * rate - n2 * odds,
        n1 * bend + 2 * n2 * rate - n3 * odds,
    )
    return (narrower, wider) if is_left else (wider, narrower)


@kernel
def derivatives(tables: Floats, choices: Ints, points: Floats, pairs: Mask) -> Floats:
    """The value and three derivatives of ``tables[choices[i]]`` at ``points[i]``, for each i.

    The result has shape (4, points). `pairs` is empty, or marks each point that is the lower end of
    an `interval` whose upper end is the next point.
    """
    out = np.empty((4, len(points)))
    i = 0
    while i < len(points):
        if len(pairs) and pairs[i]:
            of_lower, parts = interval(tables, points[i], points[i + 1])
            out[0, i], out[1, i], out[2, i], out[3, i] = of_lower
            i += 1
        else:
            parts = taylor(tables[choices[i]], points[i])
        out[0, i], out[1, i], out[2, i], out[3, i] = parts
        i += 1
    return out
