"""Functions that are linear between the nodes of a grid with one or two axes.

A row's place on an axis is a number: 2.25 is a quarter of the way from node 2 to node 3. A grid of
one axis has no places on the second, whose size is then 1. The second axis varies fastest.
"""

from typing import Any

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.kernels.jit import kernel, scalar


@scalar
def _segment(place: float, size: int, like: Floats) -> tuple[Any, Any, Any]:
    """The node before a place, and its share and the next one's, in an array's precision."""
    node = min(int(place), size - 2)
    share = float(place) - node
    return np.uintp(node), like.dtype.type(1 - share), like.dtype.type(share)


@scalar
def _cell(u: float, v: float, size_u: int, size_v: int, like: Floats) -> tuple[Any, Any]:
    """The four nodes around a place, and their shares."""
    i, r, s = _segment(u, size_u, like)
    j, q, t = _segment(v, size_v, like)
    one, stride = np.uintp(1), np.uintp(size_v)
    low = i * stride + j
    nodes = low, low + one, low + stride, low + stride + one
    return nodes, (r * q, r * t, s * q, s * t)


@kernel
def interpolate(u: Floats, v: Floats, size_v: int, table: Floats, out: Floats, first: int) -> None:
    """Add each row's values of the functions in `table` to `out`, from column `first` on."""
    size_u, width = len(table) // size_v, np.uintp(table.shape[1])
    start, one = np.uintp(first), np.uintp(1)
    if len(v):
        for row in range(len(u)):
            (a, b, c, d), (p, q, r, s) = _cell(u[row], v[row], size_u, size_v, table)
            for k in range(width):
                value = p * table[a, k] + q * table[b, k] + r * table[c, k] + s * table[d, k]
                out[row, start + np.uintp(k)] += value
    elif width == 1:  # the commonest case, which an inner loop would slow threefold
        for row in range(len(u)):
            a, r, s = _segment(u[row], size_u, table)
            out[row, start] += r * table[a, 0] + s * table[a + one, 0]
    else:
        for row in range(len(u)):
            a, r, s = _segment(u[row], size_u, table)
            for k in range(width):
                out[row, start + np.uintp(k)] += r * table[a, k] + s * table[a + one, k]


@kernel
def accumulate(u: Floats, v: Floats, size_v: int, values: Floats, table: Floats) -> None:
    """Share out each row of `values` among the nodes around it: `interpolate` transposed."""
    size_u, width, one = len(table) // size_v, table.shape[1], np.uintp(1)
    if len(v):
        for row in range(len(u)):
            nodes, shares = _cell(u[row], v[row], size_u, size_v, table)
            for corner in range(4):
                node, share = nodes[corner], shares[corner]
                if share:  # a category lies on its node
                    for k in range(width):
                        table[node, k] += share * values[row, k]
    elif width == 1:
        for row in range(len(u)):
            a, r, s = _segment(u[row], size_u, table)
            table[a, 0] += r * values[row, 0]
            table[a + one, 0] += s * values[row, 0]
    else:
        for row in range(len(u)):
            a, r, s = _segment(u[row], size_u, table)
            for node, share in ((a, r), (a + one, s)):
                if share:
                    for k in range(width):
                        table[node, k] += share * values[row, k]


@kernel
def add_products(u: Floats, v: Floats, size_v: int, weights: Floats, gram: Floats) -> None:
    """Add the weighted products of the nodes' shares to a Gram matrix."""
    size_u, one = len(gram) // size_v, np.uintp(1)
    for row in range(len(u)):
        if len(v):
            nodes, shares = _cell(u[row], v[row], size_u, size_v, gram)
            for j in range(4):
                for k in range(4):
                    gram[nodes[j], nodes[k]] += weights[row] * shares[j] * shares[k]
        else:
            a, r, s = _segment(u[row], size_u, gram)
            gram[a, a] += weights[row] * r * r
            gram[a, a + one] += weights[row] * r * s
            gram[a + one, a] += weights[row] * r * s
            gram[a + one, a + one] += weights[row] * s * s
