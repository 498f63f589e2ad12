"""Kernels on the indicator columns of categorical terms, which are held as integer codes.

A categorical term has at most one non-zero in each row, so only that entry's column number, and
perhaps its value, is stored. Here are the two products that the module `passes` needs:
``eta += tile @ coef`` and ``sums += tile.T @ factors``, where a tile is a few consecutive rows from
`start` on. `coded_products` has the Gram matrix and quadratic forms.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats
from ogive.numerics.kernels.intrinsics import add_row
from ogive.numerics.kernels.jit import scalar

_FEW_LEVELS: Final = 12  # up to which a vectorised sum for each level beats scattered additions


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


@scalar
def entry(rows: Coded, term: int, row: int) -> tuple[Any, float]:
    """The column and value of a term's non-zero in a row.

    The code -1 becomes a zero in column 0, so that callers need no branch.
    """
    column = rows.columns[term, np.uintp(row)]
    value = rows.values[term, np.uintp(row)] if len(rows.values) else 1.0
    return np.uintp(max(column, 0)), value * (column >= 0)


def _predictors(rows: Coded, coef: Floats, start: int, eta: Floats) -> None:
    for term in range(len(rows.columns)):
        for i in range(len(eta)):
            column, value = entry(rows, term, start + i)
            eta[i] += coef[column] * value


def _sums(rows: Coded, factors: Floats, start: int, sums: Floats) -> None:
    for term in range(len(rows.columns)):
        columns = rows.columns[term, start : start + len(factors)]
        least = np.uint32(len(sums))  # unsigned, so that the code -1 is never the least
        greatest = np.int32(-1)
        for i in range(len(columns)):
            least = min(least, np.uint32(columns[i]))
            greatest = max(greatest, columns[i])
        if len(rows.values) or greatest >= np.intp(least) + _FEW_LEVELS:
            for i in range(len(factors)):
                column, value = entry(rows, term, start + i)
                sums[column] += factors[i] * value
            continue
        # Scattered additions to so few sums would each wait for the last.
        for level in range(np.intp(least), greatest + 1):
            level_sum = 0.0
            for i in range(len(columns)):
                level_sum += factors[i] if columns[i] == np.int32(level) else 0.0
            sums[level] += level_sum


def _class_predictors(rows: Coded, coef: Floats, start: int, eta: Floats) -> None:
    for term in range(len(rows.columns)):
        for i in range(len(eta)):
            column, value = entry(rows, term, start + i)
            add_row(eta, i, coef, column, value)


def _class_sums(rows: Coded, factors: Floats, start: int, sums: Floats) -> None:
    # Rows go outermost, so that additions to one common level do not wait for each other.
    for i in range(len(factors)):
        for term in range(len(rows.columns)):
            column, value = entry(rows, term, start + i)
            add_row(sums, column, factors, i, value)


#: For `passes`: the two products for one linear predictor, and then for one of each class.
TILES: Final = {Coded: [(_predictors, _sums), (_class_predictors, _class_sums)]}
