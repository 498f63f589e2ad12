"""Cholesky's factor of the random effects' curvature: sparse columns, and then a dense tail.

A column lists its diagonal first and its other rows in rising order. Each of those rows' own
columns has all the later ones, so the factor has no entries but the matrix's own. The tail holds
its upper triangle.
"""

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel


@kernel
def assemble(slots: Ints, loads: Floats, weights: Floats, values: Floats) -> None:
    """Add each row's weighted products of its `loads`, which have a slot for each pair."""
    for i in range(len(loads)):
        pair = 0
        for a in range(loads.shape[1]):
            for b in range(a, loads.shape[1]):
                values[slots[i, pair]] += weights[i] * loads[i, a] * loads[i, b]
                pair += 1


@kernel
def row_block_products(slots: Ints, loads: Floats, values: Floats) -> Floats:
    """Each row's `loads` times the part of a symmetric matrix that belongs to its own effects."""
    out = np.zeros(loads.shape)
    for i in range(len(loads)):
        pair = 0
        for a in range(loads.shape[1]):
            out[i, a] += values[slots[i, pair]] * loads[i, a]
            pair += 1
            for b in range(a + 1, loads.shape[1]):
                out[i, a] += values[slots[i, pair]] * loads[i, b]
                out[i, b] += values[slots[i, pair]] * loads[i, a]
                pair += 1
    return out


@kernel
def eliminate(starts: Ints, rows: Ints, values: Floats, tail: Floats) -> None:
    """Factor the sparse columns in place, which leaves their Schur complement in the tail."""
    split = len(starts) - 1
    for j in range(split):
        low, high = starts[j], starts[j + 1]
        values[low] = np.sqrt(values[low])
        for e in range(low + 1, high):
            values[e] /= values[low]
        for e in range(low + 1, high):
            if rows[e] >= split:
                for f in range(e, high):
                    tail[rows[e] - split, rows[f] - split] -= values[e] * values[f]
                continue
            at = starts[rows[e]]
            for f in range(e, high):
                while rows[at] != rows[f]:
                    at += 1
                values[at] -= values[e] * values[f]


@kernel
def forward(starts: Ints, rows: Ints, values: Floats, vector: Floats) -> None:
    """Substitute through the sparse columns."""
    for j in range(len(starts) - 1):
        vector[j] /= values[starts[j]]
        for e in range(starts[j] + 1, starts[j + 1]):
            vector[rows[e]] -= values[e] * vector[j]


@kernel
def backward(starts: Ints, rows: Ints, values: Floats, vector: Floats) -> None:
    """The same with their transpose."""
    for j in range(len(starts) - 2, -1, -1):
        rest = vector[j]
        for e in range(starts[j] + 1, starts[j + 1]):
            rest -= values[e] * vector[rows[e]]
        vector[j] = rest / values[starts[j]]


@kernel
def invert(starts: Ints, rows: Ints, factor: Floats, inverse: Floats, tail: Floats) -> None:
    """The inverse where the factor has entries, given its `tail` (Erisman and Tinney, 1975)."""
    split = len(starts) - 1
    for j in range(split - 1, -1, -1):
        low, high = starts[j], starts[j + 1]
        inverse[low:high] = 0.0
        for e in range(low + 1, high):
            is_tail, own = rows[e] >= split, 0.0
            at = 0 if is_tail else starts[rows[e]]
            for f in range(e, high):
                if is_tail:
                    entry = tail[rows[e] - split, rows[f] - split]
                else:
                    while rows[at] != rows[f]:
                        at += 1
                    entry = inverse[at]
                own += entry * factor[f]
                inverse[f] += entry * factor[e] if f > e else 0.0
            inverse[e] += own
        diagonal = 1 / factor[low]
        for e in range(low + 1, high):
            inverse[e] /= -factor[low]
            diagonal -= inverse[e] * factor[e]
        inverse[low] = diagonal / factor[low]
