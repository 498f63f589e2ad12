"""The exact curvature as a triangular factor, which keeps its digits beside huge cells.

A Gram matrix squares each cell, and beside 999999999 squared the other rows round to nothing.
Such rows are therefore rotated into the factor one by one, as in a QR factorisation.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.numerics.matrices.design import EXTREME_ROW_LENGTH
from ogive.numerics.optimize.cholesky import Cholesky, stacked_triangle
from ogive.solve.certificate.dual import DualPoint
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.logistic import LogisticObjective

SAFE_PIVOT = 1e-10
# Directions with less than this share of their columns' curvature count as having that much.
_FLAT = 1e-18
_NEGLIGIBLE_RIDGE = 1e-8  # of the curvature
_AFFORDABLE_PRODUCTS = 2e9

Split = tuple[Floats, Floats]


class Root(NamedTuple):
    """An upper triangle R such that R'R is a Hessian, in the coefficients that are `movable`."""

    upper: Floats
    movable: Mask


def exact_root(
    objective: LogisticObjective, rows: Data, dual: DualPoint, columns: Ints, damping: float
) -> Root:
    """For the objective's Hessian over some rows, in some of the columns.

    `columns` begins with the intercept's 0. `damping` is added for a typical size of each column.
    """
    gram, triangle = split_hessian(rows, dual, columns)
    ridge = objective.ridge[columns] + damping * rows.pilot.design.typical_sizes[columns] ** 2
    own = np.maximum(gram.diagonal().reshape(-1, len(columns)) + ridge, 1e-200)
    is_fixed = np.zeros(own.shape, bool)
    is_fixed[:, 0] = not objective.fit_intercept
    if objective.family.is_redundant:
        # Only a penalty can tell a shift of all classes. Without one, the stiffest stays put.
        is_free = (objective.lasso[columns] == 0) & (ridge < _NEGLIGIBLE_RIDGE * own.max(axis=0))
        is_fixed[own.argmax(axis=0), np.arange(len(columns))] |= is_free
    added = (ridge + np.where(is_fixed, 1.0, _FLAT) * own).ravel()
    gram[np.diag_indices_from(gram)] += added
    factor, movable = Cholesky(gram), ~is_fixed.ravel()
    row_products = len(own) * own.size**2
    most = max(_AFFORDABLE_PRODUCTS / rows.n_rows, 100 * rows.pilot.design.gram_cost)
    if factor.least_pivot < SAFE_PIVOT and row_products <= most:
        triangle = split_hessian(rows, dual, columns, longest=0.0)[1]
        return Root(stacked_triangle(triangle, np.diag(np.sqrt(added))), movable)
    upper = factor.upper
    return Root(stacked_triangle(triangle, upper) if len(triangle) else upper, movable)


def split_hessian(
    rows: Data, dual: DualPoint, columns: Ints, longest: float = EXTREME_ROW_LENGTH
) -> Split:
    """The loss's Hessian in two parts: a matrix for the shorter rows, and a factor for the rest."""
    sizes = rows.pilot.design.typical_sizes[columns]
    parts: Split = rows.reduce(partial(_parts, dual, columns, sizes, longest), _together)
    return parts


def _together(first: Split, second: Split) -> Split:
    return first[0] + second[0], stacked_triangle(first[1], second[1])


def _parts(dual: DualPoint, columns: Ints, sizes: Floats, longest: float, block: Block) -> Split:
    rows = dual.rows(block)
    design = block.design.select(columns[1:] - 1) if len(columns) < block.shape[1] else block.design
    is_long: Mask = design.row_lengths(sizes) >= longest
    short, long = np.flatnonzero(~is_long), np.flatnonzero(is_long)
    gram = rows.gram(design, short)
    triangle: Floats = np.empty((0, len(gram)))
    step = max(2 * len(gram), 2**18 // len(gram)) // block.shape[0] + 1
    for low in range(0, len(long), step):
        some = long[low : low + step]
        # Their outer products sum to these rows' Hessian: there is one for each row and score.
        roots = rows.roots(some) * np.sqrt(block.row_weights[some])[:, None, None]
        products = roots[..., None] * design.block(some)[:, None, None, :]
        triangle = stacked_triangle(triangle, products.reshape(-1, len(gram)))
    return gram, triangle
