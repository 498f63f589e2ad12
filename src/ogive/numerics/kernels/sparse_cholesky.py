"""The sparse Cholesky factor L of a mixed model's Hessian in its random effects, I + Z'WZ.

Z is the random effects' design matrix, and W holds the working weights. The first columns of the
lower triangle are held as compressed columns: column j has the `rows` and `values` from
``starts[j]`` to ``starts[j + 1]``, with the diagonal first and the other rows in rising order. The
remaining effects form the dense `tail`, a view of the end of `values` of which only the upper
triangle is used. The caller factors that with LAPACK.

The pattern must allow no fill-in. If a column has entries in rows a < b, and column a is a sparse
one, then column a has an entry in row b.

An observation involves only a few random effects. `loadings`, of shape (observations, those few),
has its non-zeros in Z. `slots` has, for each observation and each pair a <= b of its effects, the
index of that pair's entry in `values`.
"""

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel


@kernel
def assemble(slots: Ints, loadings: Floats, weights: Floats, values: Floats) -> None:
    """Add Z' diag(weights) Z to the matrix's `values`."""
    for i in range(len(loadings)):
        pair = 0
        for a in range(loadings.shape[1]):
            for b in range(a, loadings.shape[1]):
                values[slots[i, pair]] += weights[i] * loadings[i, a] * loadings[i, b]
                pair += 1


@kernel
def row_block_products(slots: Ints, loadings: Floats, values: Floats) -> Floats:
    """``M[effects][:, effects] @ loadings[i]``, for each observation i and its random effects.

    M is a symmetric matrix with these `values`, such as the effects' covariance. The result has
    the shape of `loadings`.
    """
    out = np.zeros(loadings.shape)
    for i in range(len(loadings)):
        pair = 0
        for a in range(loadings.shape[1]):
            out[i, a] += values[slots[i, pair]] * loadings[i, a]
            pair += 1
            for b in range(a + 1, loadings.shape[1]):
                out[i, a] += values[slots[i, pair]] * loadings[i, b]
                out[i, b] += values[slots[i, pair]] * loadings[i, a]
                pair += 1
    return out


@kernel
def eliminate(starts: Ints, rows: Ints, values: Floats, tail: Floats) -> None:
    """Replace the sparse columns by those of L, and the `tail` by their Schur complement."""
    n_sparse = len(starts) - 1
    for j in range(n_sparse):
        low, high = starts[j], starts[j + 1]
        values[low] = np.sqrt(values[low])
        for entry in range(low + 1, high):
            values[entry] /= values[low]
        # Subtract the column's outer product from the later columns.
        for entry in range(low + 1, high):
            if rows[entry] >= n_sparse:
                for later in range(entry, high):
                    tail[rows[entry] - n_sparse, rows[later] - n_sparse] -= (
                        values[entry] * values[later]
                    )
                continue
            place = starts[rows[entry]]
            for later in range(entry, high):
                while rows[place] != rows[later]:
                    place += 1
                values[place] -= values[entry] * values[later]


@kernel
def forward(starts: Ints, rows: Ints, values: Floats, vector: Floats) -> None:
    """Begin to solve L x = `vector` in place, through the sparse columns. The tail comes after."""
    for j in range(len(starts) - 1):
        vector[j] /= values[starts[j]]
        for entry in range(starts[j] + 1, starts[j + 1]):
            vector[rows[entry]] -= values[entry] * vector[j]


@kernel
def backward(starts: Ints, rows: Ints, values: Floats, vector: Floats) -> None:
    """Finish solving L' x = `vector` in place, once the tail's entries have been solved for."""
    for j in range(len(starts) - 2, -1, -1):
        rest = vector[j]
        for entry in range(starts[j] + 1, starts[j + 1]):
            rest -= values[entry] * vector[rows[entry]]
        vector[j] = rest / values[starts[j]]


@kernel
def invert(starts: Ints, rows: Ints, factor: Floats, inverse: Floats, tail: Floats) -> None:
    """Fill `inverse` with the entries of (L L')⁻¹ that lie in the pattern of the sparse columns.

    `factor` has L's values, and `tail` the inverse's dense block. Each column follows from the
    later ones, by the recurrence of Erisman and Tinney (1975).
    """
    n_sparse = len(starts) - 1
    for j in range(n_sparse - 1, -1, -1):
        low, high = starts[j], starts[j + 1]
        # Multiply the inverse of the later columns, which is symmetric, by this column of L.
        inverse[low:high] = 0.0
        for entry in range(low + 1, high):
            is_in_tail = rows[entry] >= n_sparse
            total = 0.0
            place = 0 if is_in_tail else starts[rows[entry]]
            for later in range(entry, high):
                if is_in_tail:
                    known = tail[rows[entry] - n_sparse, rows[later] - n_sparse]
                else:
                    while rows[place] != rows[later]:
                        place += 1
                    known = inverse[place]
                total += known * factor[later]
                inverse[later] += known * factor[entry] if later > entry else 0.0
            inverse[entry] += total
        diagonal = 1 / factor[low]
        for entry in range(low + 1, high):
            inverse[entry] /= -factor[low]
            diagonal -= inverse[entry] * factor[entry]
        inverse[low] = diagonal / factor[low]
