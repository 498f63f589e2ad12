"""Putting dense, coded and sparse blocks of columns side by side, as one design matrix.

A *coded* block has at most one non-zero in each row, as a category's indicators have, so it is
stored as that entry's column number. The kinds of block that are present decide which class of
design holds them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.matrices.coded import DenseAndCoded
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.design import Design
from ogive.numerics.matrices.explicit import ExplicitMatrix
from ogive.numerics.matrices.sparse import Sparse


def assembled(
    dense: Dense,
    codes: Array,
    values: Floats | None,
    sparse: Sequence[Any],
    indices: Ints,
    is_explicit: bool,
) -> Design:
    """The design that holds some blocks most cheaply.

    Parameters
    ----------
    dense
        The dense columns.
    codes, values
        Of shape (coded blocks, rows): each row's non-zero column in each block or -1, counting
        through all the blocks, and what stands there. No `values` means 1.
    sparse
        CSR arrays.
    indices
        The index in the design, not counting the intercept, of each dense, then each coded, and
        then each sparse column.
    is_explicit
        Whether the design is so small that it is best held as a plain matrix.
    """
    if sparse:
        n_dense = dense.width - 1
        n_coded = len(indices) - n_dense - sum(block.shape[1] for block in sparse)
        blocks = [csr_array(dense.matrix()), _compressed(codes, values, n_coded), *sparse]
        order = np.argsort(indices)
        matrix = hstack(blocks, format="csr", dtype=np.float64)[:, order]
        is_numeric = order < n_dense
        if is_explicit:
            return ExplicitMatrix(matrix.toarray(), numeric=is_numeric)
        return Sparse(matrix, numeric=is_numeric)
    if not len(codes):
        return ExplicitMatrix(dense.matrix()) if is_explicit else dense
    design = DenseAndCoded(dense, codes, indices, values)
    return ExplicitMatrix(design.matrix(), numeric=design.is_numeric) if is_explicit else design


def _compressed(codes: Array, values: Floats | None, width: int) -> Any:
    """The coded blocks as one CSR array."""
    is_stored = codes >= 0
    rows = np.nonzero(is_stored)[1]
    entries = np.ones(len(rows)) if values is None else values[is_stored]
    return csr_array((entries, (rows, codes[is_stored])), shape=(codes.shape[1], width))
