"""A Schur complement S = T - C'C, of sparse matrices, and entries of its inverse.

Each sparse matrix comes in compressed rows, as `starts`, `columns` and `values`: row j has the
entries from ``starts[j]`` to ``starts[j + 1]``, in rising columns. `own` is T's upper triangle,
whose rows begin with the diagonal, and `coupling` is C.
"""

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.intrinsics import gather_rows, scatter_row
from ogive.numerics.kernels.jit import kernel

Compressed = tuple[Ints, Ints, Floats]


@kernel
def subtract_gram(coupling: Compressed, matrix: Floats) -> None:
    """Subtract C'C from the upper triangle of a dense matrix."""
    starts, columns, values = coupling
    for j in range(len(starts) - 1):
        for entry in range(starts[j], starts[j + 1]):
            row = matrix[columns[entry]]
            value = values[entry]
            for later in range(entry, starts[j + 1]):
                row[columns[later]] -= value * values[later]


@kernel
def dense_products(coupling: Compressed, matrix: Floats) -> Floats:
    """The entries of C times a dense symmetric `matrix`, where C has entries."""
    starts, columns, values = coupling
    out = np.empty(len(values))
    for j in range(len(starts) - 1):
        for entry in range(starts[j], starts[j + 1]):
            row = matrix[columns[entry]]
            total = 0.0
            for other in range(starts[j], starts[j + 1]):
                total += row[columns[other]] * values[other]
            out[entry] = total
    return out


@kernel
def multiply(own: Compressed, coupling: Compressed, vectors: Floats) -> Floats:
    """S times the columns of `vectors`."""
    out = np.zeros(vectors.shape)
    starts, columns, values = own
    for j in range(len(starts) - 1):
        gather_rows(out, j, vectors, columns, values, starts[j], starts[j + 1])
        scatter_row(out, vectors, j, columns, values, starts[j] + 1, starts[j + 1])
    starts, columns, values = coupling
    sums = np.empty((1, vectors.shape[1]))
    for j in range(len(starts) - 1):
        for k in range(sums.shape[1]):
            sums[0, k] = 0.0
        gather_rows(sums, 0, vectors, columns, values, starts[j], starts[j + 1])
        for k in range(sums.shape[1]):
            sums[0, k] = -sums[0, k]
        scatter_row(out, sums, 0, columns, values, starts[j], starts[j + 1])
    return out


@kernel
def low_rank_entries(
    own: Compressed, coupling: Compressed, vectors: Floats, factors: Floats
) -> Floats:
    """For G = ``vectors * factors @ vectors.T``: G where T has entries, then CG where C has."""
    out = np.empty(len(own[2]) + len(coupling[2]))
    starts, columns, values = own
    for j in range(len(starts) - 1):
        for entry in range(starts[j], starts[j + 1]):
            total = 0.0
            for k in range(len(factors)):
                total += vectors[j, k] * factors[k] * vectors[columns[entry], k]
            out[entry] = total
    products = out[len(values) :]
    starts, columns, values = coupling
    sums = np.empty((1, len(factors)))
    for j in range(len(starts) - 1):
        for k in range(len(factors)):
            sums[0, k] = 0.0
        gather_rows(sums, 0, vectors, columns, values, starts[j], starts[j + 1])
        for k in range(len(factors)):
            sums[0, k] *= factors[k]
        for entry in range(starts[j], starts[j + 1]):
            total = 0.0
            for k in range(len(factors)):
                total += sums[0, k] * vectors[columns[entry], k]
            products[entry] = total
    return out
