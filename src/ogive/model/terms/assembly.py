"""Putting dense, coded and sparse blocks of columns side by side, as one design matrix.

A *coded* block has at most one non-zero in each row, as a category's indicators have, so it is
stored as that entry's column number. The kinds of block that are present decide which class of
design holds them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.lazy import scipy
from ogive.model.terms.sparse_rows import SparseRows
from ogive.numerics.matrices.coded import DenseAndCoded
from ogive.numerics.matrices.dense import Dense, of_columns
from ogive.numerics.matrices.design import Design
from ogive.numerics.matrices.explicit import ExplicitMatrix
from ogive.numerics.matrices.sparse import Sparse
from ogive.tables.number_blocks import MIN_WIDE_COLUMNS
from ogive.tables.short_frames import SHORT


def assembled(
    columns: Sequence[Floats],
    codes: Array,
    values: Floats | None,
    sparse: Sequence[SparseRows],
    indices: Ints,
    is_explicit: bool,
) -> Design:
    """The design that holds some blocks most cheaply.

    Parameters
    ----------
    columns
        The dense columns, each of shape (rows,).
    codes, values
        Of shape (coded blocks, rows): each row's non-zero column in each block or -1, counting
        through all the blocks, and what stands there. No `values` means 1.
    sparse
        The sparse blocks.
    indices
        The index in the design, not counting the intercept, of each dense, then each coded, and
        then each sparse column.
    is_explicit
        Whether the design is so small that it is best held as a plain matrix.
    """
    n_dense = len(columns)
    n_rows = codes.shape[1]
    if is_explicit and not sparse:
        return _explicit(columns, codes, values, indices)
    is_short_and_wide = n_dense >= MIN_WIDE_COLUMNS and n_rows <= SHORT
    dense = Dense(np.array(columns).T) if is_short_and_wide else of_columns(columns, n_rows)
    if sparse:
        n_coded = len(indices) - n_dense - sum(block.width for block in sparse)
        blocks = [scipy.sparse.csr_array(dense.matrix()), _compressed(codes, values, n_coded)]
        blocks += [block.as_scipy() for block in sparse]
        blocks = [block for block in blocks if block.shape[1]]
        matrix = scipy.sparse.hstack(blocks, "csr", np.float64) if blocks[1:] else blocks[0]
        order = np.argsort(indices)
        if (order != np.arange(len(order))).any():
            matrix = matrix[:, order]
        is_numeric = order < n_dense
        if is_explicit:
            return ExplicitMatrix(matrix.toarray(), numeric=is_numeric)
        return Sparse(matrix, numeric=is_numeric)
    return DenseAndCoded(dense, codes, indices, values) if len(codes) else dense


def _explicit(
    columns: Sequence[Floats], codes: Array, values: Floats | None, indices: Ints
) -> ExplicitMatrix:
    """The dense and coded blocks as one matrix, with the indicators written out."""
    n_rows = codes.shape[1]
    width = len(indices)
    by_column = np.zeros((width + 1, n_rows))  # a spare last column takes the entries of code -1
    is_numeric = np.zeros(width, bool)
    for index, column in zip(indices.tolist(), columns, strict=False):
        by_column[index] = column
        is_numeric[index] = True
    if len(codes):
        starts = n_rows * np.concatenate([indices[len(columns) :], [width]])
        entries = starts.take(codes, mode="wrap") + np.arange(n_rows)
        by_column.ravel()[entries] = 1.0 if values is None else values
    return ExplicitMatrix(by_column[:width].T, numeric=is_numeric)


def _compressed(codes: Array, values: Floats | None, width: int) -> Any:
    """The coded blocks as one CSR array."""
    is_stored = codes >= 0
    rows = np.nonzero(is_stored)[1]
    entries = np.ones(len(rows)) if values is None else values[is_stored]
    return scipy.sparse.csr_array(
        (entries, (rows, codes[is_stored])), shape=(codes.shape[1], width)
    )
