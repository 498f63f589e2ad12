"""Tile operations on categorical columns held as integer codes."""

from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.intrinsics import add_row
from ogive.numerics.kernels.jit import kernel


class Coded(NamedTuple):
    """For each factor and row, the design column that is non-zero, or -1 for none.

    `values` holds what stands there, in the same shape. It is empty where that is always 1.
    """

    columns: Array
    values: Floats


def _scores(rows: Coded, coef: Floats, start: int, scores: Floats) -> None:
    columns, values = rows
    for factor in range(len(columns)):
        for i in range(len(scores)):
            r = np.uintp(start + i)
            column = columns[factor, r]
            value = (values[factor, r] if len(values) else 1.0) * (column >= 0)
            scores[i] += coef[np.uintp(max(column, 0))] * value


def _sums(rows: Coded, factors: Floats, start: int, sums: Floats) -> None:
    columns, values = rows
    # Rows go outermost, so that additions to one common level do not queue up.
    for i in range(len(factors)):
        r = np.uintp(start + i)
        for factor in range(len(columns)):
            column = columns[factor, r]
            value = (values[factor, r] if len(values) else 1.0) * (column >= 0)
            sums[np.uintp(max(column, 0))] += factors[i] * value


def _class_scores(rows: Coded, coef: Floats, start: int, scores: Floats) -> None:
    columns, values = rows
    for factor in range(len(columns)):
        for i in range(len(scores)):
            column = columns[factor, start + i]
            if column >= 0:
                value = values[factor, start + i] if len(values) else 1.0
                add_row(scores, i, coef, column, value)


def _class_sums(rows: Coded, factors: Floats, start: int, sums: Floats) -> None:
    columns, values = rows
    for factor in range(len(columns)):
        for i in range(len(factors)):
            column = columns[factor, start + i]
            if column >= 0:
                value = values[factor, start + i] if len(values) else 1.0
                add_row(sums, column, factors, i, value)


TILES = {Coded: [(_scores, _sums), (_class_scores, _class_sums)]}


@kernel
def add_gram(rows: Coded, chosen: Ints, weights: Floats, dense: Floats, gram: Floats) -> None:
    """Add the chosen rows' weighted products to the codes' rows of a Gram matrix.

    Its first columns belong to `dense`, which has a row for each chosen one. The codes' own
    columns follow, and only their lower triangle is filled.
    """
    columns, values = rows
    lead = dense.shape[1]
    for i in range(len(chosen)):
        r = chosen[i]
        for factor in range(len(columns)):
            column = columns[factor, r]
            if column < 0:
                continue
            weight = weights[i] * (values[factor, r] if len(values) else 1.0)
            for j in range(lead):
                gram[column, j] += weight * dense[i, j]
            for earlier in range(factor + 1):
                if columns[earlier, r] >= 0:
                    value = values[earlier, r] if len(values) else 1.0
                    gram[column, lead + columns[earlier, r]] += weight * value


@kernel
def add_forms(rows: Coded, chosen: Ints, dense: Floats, matrix: Floats, forms: Floats) -> None:
    """Add the codes' part of each row's quadratic form, with a matrix laid out as in `add_gram`."""
    columns, values = rows
    lead = dense.shape[1]
    for i in range(len(chosen)):
        r = chosen[i]
        for factor in range(len(columns)):
            column = columns[factor, r]
            if column < 0:
                continue
            value = values[factor, r] if len(values) else 1.0
            across = matrix[column, lead + column] * value / 2
            for j in range(lead):
                across += matrix[column, j] * dense[i, j]
            for earlier in range(factor):
                if columns[earlier, r] >= 0:
                    other = values[earlier, r] if len(values) else 1.0
                    across += matrix[column, lead + columns[earlier, r]] * other
            forms[i] += 2 * value * across


@kernel
def mirror(matrix: Floats) -> None:
    """Copy the lower triangle over the upper one."""
    for low in range(0, len(matrix), 16):  # in strips, so that columns are written by cache lines
        for i in range(low, len(matrix)):
            for j in range(low, min(low + 16, i)):
                matrix[j, i] = matrix[i, j]
