"""Linear interpolation between the nodes of grids with one or two axes.

Each row lies between two nodes, or four, and gives each of them a share. Those shares are the
row's entries in a basis matrix B of hat functions, which is never formed. The kernels compute
``B @ table``, ``B.T @ values`` and B'WB.

A row has a float32 position on each axis: 2.25 is a quarter of the way from node 2 to node 3.
`grids` has four integers for each grid: the addresses of the positions on its axes u and v, and
their numbers of nodes. With one axis, v has one node. A `table` has shape (nodes, functions), with
one grid after another, and v varying fastest. `start` is the first of the rows that are read.
"""

from typing import Any, Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.intrinsics import pointer
from ogive.numerics.kernels.jit import kernel, scalar

_POSITIONS: Final = np.empty(0, np.float32)  # only for its type


@scalar
def _axes(grids: Ints, g: int, start: int) -> tuple[Any, Any, int, int]:
    """Pointers to the positions on the axes of grid g from row `start` on, and the axes' sizes."""
    skipped = start * _POSITIONS.itemsize
    u = pointer(grids[g, 0] + skipped, _POSITIONS)
    v = pointer(grids[g, 1] + skipped, _POSITIONS)
    return u, v, grids[g, 2], grids[g, 3]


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


@scalar
def _add_values(axes: Any, table: Any, width: int, out: Floats, column: int) -> None:
    """Add one grid's ``B @ table`` to `out` from a `column` on. `table` points to its first row."""
    u, v, size_u, size_v = axes
    first = np.uintp(column)
    stride = np.uintp(width)
    if size_v > 1:
        for row in range(len(out)):
            (n0, n1, n2, n3), (s0, s1, s2, s3) = _corners(u[row], v[row], size_u, size_v, out)
            for k in range(stride):
                low = s0 * table[n0 * stride + k] + s1 * table[n1 * stride + k]
                high = s2 * table[n2 * stride + k] + s3 * table[n3 * stride + k]
                out[row, first + k] += low + high
    elif width > 1:
        for row in range(len(out)):
            node, left, right = _segment(u[row], size_u, out)
            before = node * stride
            for k in range(stride):
                out[row, first + k] += left * table[before + k] + right * table[before + stride + k]
    elif size_u > 2:  # an inner loop would slow this threefold
        for row in range(len(out)):
            node, left, right = _segment(u[row], size_u, out)
            out[row, first] += left * table[node] + right * table[node + stride]
    else:  # a line, which needs no look-up
        at_zero = table[0]
        slope = table[1] - at_zero
        for row in range(len(out)):
            out[row, first] += at_zero + slope * u[row]


@kernel
def interpolate(grids: Ints, start: int, table: Floats, out: Floats) -> None:
    """Add ``B @ table`` to `out`: each row's values of the functions, summed over the grids."""
    address = np.intp(table.ctypes.data)
    for g in range(len(grids)):
        _add_values(_axes(grids, g, start), pointer(address, table), table.shape[1], out, 0)
        address += grids[g, 2] * grids[g, 3] * table.strides[0]


@kernel
def fill_design(grids: Ints, start: int, bases: Floats, widths: Ints, out: Floats) -> None:
    """Set `out` to each grid's ``B @ basis``, side by side.

    `bases` has the entries of one basis after another, each of shape (nodes, `widths[g]`).
    """
    out.fill(0)
    address = np.intp(bases.ctypes.data)
    column = 0
    for g in range(len(grids)):
        _add_values(_axes(grids, g, start), pointer(address, bases), widths[g], out, column)
        address += grids[g, 2] * grids[g, 3] * widths[g] * bases.itemsize
        column += widths[g]


@kernel
def accumulate(grids: Ints, start: int, values: Floats, table: Floats) -> None:
    """Add ``B.T @ values`` to `table`: each row of `values` is shared among the nodes around it."""
    width = table.shape[1]
    one = np.uintp(1)
    first = np.uintp(0)  # the grid's first node
    for g in range(len(grids)):
        u, v, size_u, size_v = _axes(grids, g, start)
        if size_v > 1:
            for row in range(len(values)):
                nodes, shares = _corners(u[row], v[row], size_u, size_v, table)
                for corner in range(4):
                    node, share = first + nodes[corner], shares[corner]
                    if share:  # a category lies on its node, and gives the others nothing
                        for k in range(width):
                            table[node, k] += share * values[row, k]
        elif width > 1:
            for row in range(len(values)):
                before, left, right = _segment(u[row], size_u, table)
                for node, share in ((first + before, left), (first + before + one, right)):
                    if share:
                        for k in range(width):
                            table[node, k] += share * values[row, k]
        elif size_u > 2:
            for row in range(len(values)):
                before, left, right = _segment(u[row], size_u, table)
                table[first + before, 0] += left * values[row, 0]
                table[first + before + one, 0] += right * values[row, 0]
        else:  # a line, whose two sums vectorise
            column = pointer(np.intp(values.ctypes.data), values)
            at_zero = at_one = 0.0
            for row in range(len(values)):
                at_zero += (1.0 - u[row]) * column[row]
                at_one += u[row] * column[row]
            table[first, 0] += at_zero
            table[first + one, 0] += at_one
        first += np.uintp(size_u * size_v)


@kernel
def add_products(grids: Ints, weights: Floats, gram: Floats) -> None:
    """Add the first grid's B' diag(weights) B to `gram`, of shape (nodes, nodes)."""
    u, v, size_u, size_v = _axes(grids, 0, 0)
    one = np.uintp(1)
    for row in range(len(weights)):
        if size_v > 1:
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
