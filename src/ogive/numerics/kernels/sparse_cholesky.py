"""The sparse Cholesky factor L of a mixed model's Hessian in its random effects, I + Z'WZ.

Z is the random effects' design matrix, and W holds the working weights. The lower triangle is held
as compressed columns: column j has the `rows` and `values` from ``starts[j]`` to ``starts[j + 1]``,
with the diagonal first and the other rows in rising order. These kernels factor only the first
columns, for which they are given the `starts`. What that leaves is the matter of `schur`.

Those columns must allow no fill-in. If one has entries in rows a < b, and column a is among them,
then column a has an entry in row b.

An observation involves only a few random effects. `effects` has their numbers, and `loadings` their
entries in Z, both of shape (those few, observations). `slots` has, for each pair a <= b of those
effects and each observation, the index of that pair's entry in `values`.
"""

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel, scalar


@kernel
def multiply(effects: Ints, loadings: Floats, vector: Floats) -> Floats:
    """Z times a vector that has an entry for each random effect."""
    out = np.zeros(loadings.shape[1])
    for a in range(len(loadings)):
        for i in range(len(out)):
            out[i] += loadings[a, i] * vector[np.uintp(effects[a, i])]
    return out


@kernel
def add_transposed(effects: Ints, loadings: Floats, vector: Floats, out: Floats) -> None:
    """Add to `out` Z' times a vector that has an entry for each observation."""
    for i in range(len(vector)):
        for a in range(len(loadings)):
            out[np.uintp(effects[a, i])] += loadings[a, i] * vector[i]


@kernel
def assemble(slots: Ints, loadings: Floats, weights: Floats, values: Floats) -> None:
    """Add Z' diag(weights) Z to the matrix's `values`."""
    pair = 0
    for a in range(len(loadings)):
        for b in range(a, len(loadings)):
            for i in range(len(weights)):
                values[np.uintp(slots[pair, i])] += weights[i] * loadings[a, i] * loadings[b, i]
            pair += 1


@kernel
def row_block_products(slots: Ints, loadings: Floats, values: Floats) -> Floats:
    """``M[effects][:, effects] @ loadings[:, i]``, for each observation i and its random effects.

    M is a symmetric matrix with these `values`, such as the effects' covariance. The result has
    the shape of `loadings`.
    """
    out = np.zeros(loadings.shape)
    pair = 0
    for a in range(len(loadings)):
        for b in range(a, len(loadings)):
            for i in range(loadings.shape[1]):
                value = values[np.uintp(slots[pair, i])]
                out[a, i] += value * loadings[b, i]
                if b > a:
                    out[b, i] += value * loadings[a, i]
            pair += 1
    return out


@scalar
def _find(rows: Ints, low: int, high: int, row: int) -> int:
    """Where `row` stands among the rising ``rows[low:high]``, which must hold it."""
    while rows[low] != row:
        middle = (low + high + 1) // 2
        if middle < high and rows[middle] <= row:
            low = middle
        else:
            low += 1
            high = middle
    return low


@kernel
def eliminate(starts: Ints, rows: Ints, values: Floats) -> None:
    """Replace the first columns by those of L."""
    n_columns = len(starts) - 1
    for j in range(n_columns):
        low, high = starts[j], starts[j + 1]
        values[low] = pivot = np.sqrt(values[low])
        for entry in range(low + 1, high):
            values[entry] /= pivot
        # Subtract the column's outer product from the later columns.
        for entry in range(low + 1, high):
            if rows[entry] >= n_columns:
                break
            place, end = starts[rows[entry]], starts[rows[entry] + 1]
            for later in range(entry, high):
                place = _find(rows, place, end, rows[later])
                values[place] -= values[entry] * values[later]
                place += 1


@kernel
def forward(starts: Ints, rows: Ints, values: Floats, vector: Floats) -> None:
    """Begin to solve L x = `vector` in place, through the first columns."""
    for j in range(len(starts) - 1):
        vector[j] = solved = vector[j] / values[starts[j]]
        for entry in range(starts[j] + 1, starts[j + 1]):
            vector[np.uintp(rows[entry])] -= values[entry] * solved


@kernel
def backward(starts: Ints, rows: Ints, values: Floats, vector: Floats) -> None:
    """Finish solving L' x = `vector` in place, once its later entries have been solved for."""
    for j in range(len(starts) - 2, -1, -1):
        rest = vector[j]
        for entry in range(starts[j] + 1, starts[j + 1]):
            rest -= values[entry] * vector[np.uintp(rows[entry])]
        vector[j] = rest / values[starts[j]]


@kernel
def invert(starts: Ints, rows: Ints, factor: Floats, inverse: Floats) -> None:
    """Complete `inverse`: the entries of (L L')⁻¹ that lie in the pattern of the first columns.

    `factor` has L's values. Each column follows from the later ones, by the recurrence of Erisman
    and Tinney (1975), which multiplies it by their inverse. `inverse` must already hold the part of
    those products that lies beyond the first columns, and zeros in the other rows.
    """
    n_columns = len(starts) - 1
    for j in range(n_columns - 1, -1, -1):
        low, high = starts[j], starts[j + 1]
        for entry in range(low + 1, high):
            if rows[entry] >= n_columns:
                break
            place, end = starts[rows[entry]], starts[rows[entry] + 1]
            inverse[entry] += inverse[place] * factor[entry]
            for later in range(entry + 1, high):
                place = _find(rows, place + 1, end, rows[later])
                inverse[entry] += inverse[place] * factor[later]
                inverse[later] += inverse[place] * factor[entry]
        reciprocal = 1 / factor[low]
        diagonal = reciprocal
        for entry in range(low + 1, high):
            inverse[entry] *= -reciprocal
            diagonal -= inverse[entry] * factor[entry]
        inverse[low] = diagonal * reciprocal
