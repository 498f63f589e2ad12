"""Linear interpolation between the nodes of a grid with one or two axes.

Each row lies between two nodes, or four, and gives each of them a share. Those shares are the
row's entries in a basis matrix B of hat functions, which is never formed. The kernels compute
``B @ table``, ``B.T @ values`` and B'WB.

`u` and `v` hold each row's position on the two axes: 2.25 is a quarter of the way from node 2 to
node 3. `size_v` is the number of nodes on the second axis, which varies fastest in a `table` of
shape (nodes, functions). With one axis, `v` is empty and `size_v` is 1.
"""

from typing import Any

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.kernels.jit import kernel, scalar


@scalar
def _segment(position: float, size: int, like: Floats) -> tuple[Any, Any, Any]:
    """The node before a position, its share and the next node's, in the precision of `like`."""
    node = min(int(position), size - 2)
    share = float(position) - node
    return np.uintp(node), like.dtype.type(1 - share), like.dtype.type(share)


@scalar
def _corners(u: float, v: float, size_u: int, size_v: int, like: Floats) -> tuple[Any, Any]:
    """The four nodes around a position on two axes, and their shares."""
    node_u, left_u, right_u = _segment(u, size_u, like)
    node_v, left_v, right_v = _segment(v, size_v, like)
    one = np.uintp(1)  # unsigned indices are not tested for wrap-around
    stride = np.uintp(size_v)
    low = node_u * stride + node_v
    nodes = low, low + one, low + stride, low + stride + one
    return nodes, (left_u * left_v, left_u * right_v, right_u * left_v, right_u * right_v)


@kernel
def interpolate(u: Floats, v: Floats, size_v: int, table: Floats, out: Floats, first: int) -> None:
    """Add ``B @ table``, each row's values of the functions, to `out` from column `first` on."""
    size_u = len(table) // size_v
    width = np.uintp(table.shape[1])
    start = np.uintp(first)
    one = np.uintp(1)
    if len(v):
        for row in range(len(u)):
            (n0, n1, n2, n3), (s0, s1, s2, s3) = _corners(u[row], v[row], size_u, size_v, table)
            for k in range(width):
                value = (
                    s0 * table[n0, k] + s1 * table[n1, k] + s2 * table[n2, k] + s3 * table[n3, k]
                )
                out[row, start + np.uintp(k)] += value
    elif width == 1:  # the commonest case, which an inner loop would slow threefold
        for row in range(len(u)):
            node, left, right = _segment(u[row], size_u, table)
            out[row, start] += left * table[node, 0] + right * table[node + one, 0]
    else:
        for row in range(len(u)):
            node, left, right = _segment(u[row], size_u, table)
            for k in range(width):
                out[row, start + np.uintp(k)] += (
                    left * table[node, k] + right * table[node + one, k]
                )


@kernel
def accumulate(u: Floats, v: Floats, size_v: int, values: Floats, table: Floats) -> None:
    """Add ``B.T @ values`` to `table`: each row of `values` is shared among the nodes around it."""
    size_u = len(table) // size_v
    width = table.shape[1]
    one = np.uintp(1)
    if len(v):
        for row in range(len(u)):
            nodes, shares = _corners(u[row], v[row], size_u, size_v, table)
            for corner in range(4):
                node, share = nodes[corner], shares[corner]
                if share:  # a category lies on its node, and gives the others nothing
                    for k in range(width):
                        table[node, k] += share * values[row, k]
    elif width == 1:
        for row in range(len(u)):
            before, left, right = _segment(u[row], size_u, table)
            table[before, 0] += left * values[row, 0]
            table[before + one, 0] += right * values[row, 0]
    else:
        for row in range(len(u)):
            before, left, right = _segment(u[row], size_u, table)
            for node, share in ((before, left), (before + one, right)):
                if share:
                    for k in range(width):
                        table[node, k] += share * values[row, k]


@kernel
def add_products(u: Floats, v: Floats, size_v: int, weights: Floats, gram: Floats) -> None:
    """Add B' diag(weights) B to `gram`, of shape (nodes, nodes)."""
    size_u = len(gram) // size_v
    one = np.uintp(1)
    for row in range(len(u)):
        if len(v):
            nodes, shares = _corners(u[row], v[row], size_u, size_v, gram)
            for j in range(4):
                for k in range(4):
                    gram[nodes[j], nodes[k]] += weights[row] * shares[j] * shares[k]
        else:
            node, left, right = _segment(u[row], size_u, gram)
            gram[node, node] += weights[row] * left * left
            gram[node, node + one] += weights[row] * left * right
            gram[node + one, node] += weights[row] * left * right
            gram[node + one, node + one] += weights[row] * right * right
