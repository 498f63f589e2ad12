"""Kernels on the indicator columns of categorical terms, which are held as integer codes.

A categorical term has at most one non-zero in each row, so only that entry's column number, and
perhaps its value, is stored. The two products that the module `passes` needs come first:
``eta += tile @ coef`` and ``sums += tile.T @ factors``, where a tile is a few consecutive rows from
`start` on. The Gram matrix and quadratic forms follow.
"""

from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.intrinsics import add_row
from ogive.numerics.kernels.jit import kernel

_MIRROR_STRIP: Final = 16  # columns, so that the upper triangle is written by whole cache lines


class Coded(NamedTuple):
    """The coded columns of some categorical terms.

    Attributes
    ----------
    columns
        Shape (terms, rows): the coded column that is non-zero, or -1 for none, as in a reference
        level. Later terms have later columns.
    values
        What stands in that column, in the same shape. It is empty if that is always 1.
    """

    columns: Array
    values: Floats


def _predictors(rows: Coded, coef: Floats, start: int, eta: Floats) -> None:
    columns, values = rows
    for term in range(len(columns)):
        for i in range(len(eta)):
            row = np.uintp(start + i)
            column = columns[term, row]
            # The code -1 becomes a zero in column 0, which needs no branch.
            value = (values[term, row] if len(values) else 1.0) * (column >= 0)
            eta[i] += coef[np.uintp(max(column, 0))] * value


def _sums(rows: Coded, factors: Floats, start: int, sums: Floats) -> None:
    columns, values = rows
    # Rows go outermost, so that additions to one common level do not wait for each other.
    for i in range(len(factors)):
        row = np.uintp(start + i)
        for term in range(len(columns)):
            column = columns[term, row]
            value = (values[term, row] if len(values) else 1.0) * (column >= 0)
            sums[np.uintp(max(column, 0))] += factors[i] * value


def _class_predictors(rows: Coded, coef: Floats, start: int, eta: Floats) -> None:
    columns, values = rows
    for term in range(len(columns)):
        for i in range(len(eta)):
            column = columns[term, start + i]
            if column >= 0:
                value = values[term, start + i] if len(values) else 1.0
                add_row(eta, i, coef, column, value)


def _class_sums(rows: Coded, factors: Floats, start: int, sums: Floats) -> None:
    columns, values = rows
    for term in range(len(columns)):
        for i in range(len(factors)):
            column = columns[term, start + i]
            if column >= 0:
                value = values[term, start + i] if len(values) else 1.0
                add_row(sums, column, factors, i, value)


#: For `passes`: the two products for one linear predictor, and then for one of each class.
TILES: Final = {Coded: [(_predictors, _sums), (_class_predictors, _class_sums)]}


@kernel
def add_gram(rows: Coded, chosen: Ints, weights: Floats, dense: Floats, gram: Floats) -> None:
    """Add C' diag(weights) [dense, C] to `gram`, for the `chosen` rows C of the coded columns.

    `dense` has the design's other columns in the same rows, so `gram` has shape
    (coded, dense + coded). Of the block C'WC, only the lower triangle is filled.
    """
    columns, values = rows
    n_dense = dense.shape[1]
    for i in range(len(chosen)):
        row = chosen[i]
        for term in range(len(columns)):
            column = columns[term, row]
            if column < 0:
                continue
            weight = weights[i] * (values[term, row] if len(values) else 1.0)
            for j in range(n_dense):
                gram[column, j] += weight * dense[i, j]
            for earlier in range(term + 1):
                if columns[earlier, row] >= 0:
                    value = values[earlier, row] if len(values) else 1.0
                    gram[column, n_dense + columns[earlier, row]] += weight * value


@kernel
def add_forms(rows: Coded, chosen: Ints, dense: Floats, matrix: Floats, forms: Floats) -> None:
    """Add to `forms` all terms of each chosen row's z' M z that involve a coded column.

    Here z is [dense, coded] and M is symmetric. `matrix` has M's rows for the coded columns, of
    shape (coded, dense + coded).
    """
    columns, values = rows
    n_dense = dense.shape[1]
    for i in range(len(chosen)):
        row = chosen[i]
        for term in range(len(columns)):
            column = columns[term, row]
            if column < 0:
                continue
            value = values[term, row] if len(values) else 1.0
            # M's row times z, up to the diagonal, which counts half because the sum is doubled.
            product = matrix[column, n_dense + column] * value / 2
            for j in range(n_dense):
                product += matrix[column, j] * dense[i, j]
            for earlier in range(term):
                if columns[earlier, row] >= 0:
                    other = values[earlier, row] if len(values) else 1.0
                    product += matrix[column, n_dense + columns[earlier, row]] * other
            forms[i] += 2 * value * product


@kernel
def mirror(matrix: Floats) -> None:
    """Copy a square matrix's lower triangle over its upper one."""
    for low in range(0, len(matrix), _MIRROR_STRIP):
        for i in range(low, len(matrix)):
            for j in range(low, min(low + _MIRROR_STRIP, i)):
                matrix[j, i] = matrix[i, j]
