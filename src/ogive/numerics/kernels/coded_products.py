"""Products of a design's coded columns with all of its columns: Gram matrices and quadratic forms.

The design is Z = [1, X - centre, C]. `rows` is the dense matrix X, in a layout of the module
`dense`, and `coded` holds the coded columns C. A row has one non-zero for each categorical term, so
its work grows with the number of terms and not of levels. `chosen` holds row numbers.
"""

from typing import Any, Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.codes import Coded, entry
from ogive.numerics.kernels.dense import cell, gather
from ogive.numerics.kernels.intrinsics import LANES, add_row
from ogive.numerics.kernels.jit import kernel

_TILE: Final = 64  # rows whose dense columns are copied at a time
_MIRROR_STRIP: Final = 16  # columns, so that the upper triangle is written by whole cache lines


@kernel
def add_gram(rows: Any, coded: Coded, chosen: Ints, weights: Floats, gram: Floats) -> None:
    """Add C' diag(weights) Z to `gram`, for the `chosen` rows.

    `gram` has a row for each coded column. Of the block C'WC, only the lower triangle is filled.
    """
    n_dense = 1 + len(rows.centre)
    n_terms = len(coded.columns)
    padded_width = -(-n_dense // LANES) * LANES
    weighted_rows = np.zeros((_TILE, padded_width))
    with_dense = np.zeros((len(gram), padded_width))
    columns = np.empty(n_terms, np.uintp)
    values = np.empty(n_terms)
    for low in range(0, len(chosen), _TILE):
        tile = chosen[low : low + _TILE]
        gather(rows, tile, weights[low : low + _TILE], weighted_rows)
        for i in range(len(tile)):
            for term in range(n_terms):
                column, value = entry(coded, term, tile[i])
                add_row(with_dense, column, weighted_rows, i, value)
                columns[term] = np.uintp(n_dense) + column
                values[term] = value
                weighted_value = weighted_rows[i, 0] * value
                for earlier in range(term + 1):
                    gram[column, columns[earlier]] += weighted_value * values[earlier]
    for j in range(len(gram)):
        for k in range(n_dense):
            gram[j, k] += with_dense[j, k]


@kernel
def add_gram_stack(rows: Any, coded: Coded, chosen: Ints, weights: Floats, stack: Floats) -> None:
    """`add_gram` under each column of `weights`, which has the shape (chosen, weightings).

    `stack` has the shape (coded columns, columns of Z, weightings).
    """
    n_dense = 1 + len(rows.centre)
    n_coded, width, n_weightings = stack.shape
    entries = stack.reshape(n_coded * width, n_weightings)
    for i in range(len(chosen)):
        row = chosen[i]
        for term in range(len(coded.columns)):
            column, value = entry(coded, term, row)
            if value == 0:
                continue
            first = np.intp(column) * width
            add_row(entries, first, weights, i, value)
            for j in range(n_dense - 1):
                add_row(entries, first + 1 + j, weights, i, value * cell(rows, row, j))
            for earlier in range(term + 1):
                other, other_value = entry(coded, earlier, row)
                add_row(entries, first + n_dense + np.intp(other), weights, i, value * other_value)


@kernel
def add_forms(coded: Coded, chosen: Ints, dense: Floats, matrix: Floats, forms: Floats) -> None:
    """Add to `forms` all terms of each chosen row's z' M z that involve a coded column.

    `dense` has those rows of [1, X - centre]. M is symmetric, and `matrix` has its rows for the
    coded columns.
    """
    n_dense = dense.shape[1]
    for i in range(len(chosen)):
        for term in range(len(coded.columns)):
            column, value = entry(coded, term, chosen[i])
            # M's row times z, up to the diagonal, which counts half because the sum is doubled.
            product = matrix[column, np.uintp(n_dense) + column] * value / 2
            for j in range(n_dense):
                product += matrix[column, j] * dense[i, j]
            for earlier in range(term):
                other, other_value = entry(coded, earlier, chosen[i])
                product += matrix[column, np.uintp(n_dense) + other] * other_value
            forms[i] += 2 * value * product


@kernel
def add_group_sums(rows: Any, coded: Coded, groups: Ints, factors: Floats, sums: Floats) -> None:
    """``sums[groups[i]] += factors[i] * Z[i]`` for each row i."""
    n_dense = 1 + len(rows.centre)
    for i in range(len(groups)):
        factor = factors[i]
        if factor == 0:  # as most of an ordinal model's derivatives are
            continue
        group = np.uintp(groups[i])
        sums[group, 0] += factor
        for j in range(n_dense - 1):
            sums[group, 1 + j] += factor * cell(rows, i, j)
        for term in range(len(coded.columns)):
            column, value = entry(coded, term, i)
            sums[group, np.uintp(n_dense) + column] += factor * value


@kernel
def mirror(matrix: Floats) -> None:
    """Copy a square matrix's lower triangle over its upper one."""
    for low in range(0, len(matrix), _MIRROR_STRIP):
        for i in range(low, len(matrix)):
            for j in range(low, min(low + _MIRROR_STRIP, i)):
                matrix[j, i] = matrix[i, j]
