"""The features of a model that was fitted on a bare matrix, whose columns have no names.

`Matrix` stands in for `Terms` in such a model, as a scikit-learn estimator's often is. The
functions here check a user's matrix, and multiply it by the coefficients.
"""

from contextlib import nullcontext
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive._util.lazy import issparse, scipy
from ogive.model.terms.design import MOST_COLUMNS, Terms
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Number, Term
from ogive.model.terms.inputs import Record
from ogive.numerics.kernels.threads import threads
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.design import Design
from ogive.numerics.matrices.device import OnDevice
from ogive.numerics.matrices.foreign import device_of, placed
from ogive.numerics.matrices.sparse import Sparse
from ogive.tables.limits import MAX_NAMED_FEATURES
from ogive.tables.sparse import SparseTable


class Matrix(Record, tag="matrix", tag_field="kind", dict=True):
    """Each column is one term. In a table they are called x0, x1 and so on.

    `first_index` is set if they came from a LIBSVM file, whose indices then name them.
    """

    n_columns: Annotated[int, msgspec.Meta(ge=1, le=MOST_COLUMNS)]
    first_index: Literal[0, 1] | None = None

    @property
    def width(self) -> int:
        """The number of coefficients of one linear predictor, with the intercept."""
        return 1 + self.n_columns

    def columns(self) -> list[str]:
        """The columns' names, which are made from their positions."""
        first = self.first_index or 0
        return [f"x{j}" for j in range(first, first + self.n_columns)]

    def matrix_of(self, data: Any) -> Any:
        """The model's columns of a sparse table, as a matrix. Other data are returned unchanged."""
        is_table = isinstance(data, SparseTable)
        return data.window(self.first_index, self.n_columns) if is_table else data

    def labels(self) -> list[str]:
        """The name of each coefficient."""
        return ["Intercept", *self.columns()]

    table_columns = columns  # as in `Terms`: the columns that a table must have

    def as_terms(self) -> Terms:
        """The same features, for a table."""
        if self.first_index is not None and self.n_columns > MAX_NAMED_FEATURES:
            raise InputError(
                f"The model has {self.n_columns:,} sparse features. Reports, explanations, SQL "
                "and tables other than LIBSVM files need them as columns, which is limited to "
                f"{MAX_NAMED_FEATURES:,}."
            )
        return self._terms

    @cached_property
    def _terms(self) -> Terms:
        names = self.columns()
        terms = [Term([Number(name, name)]) for name in names]
        return Terms([NumberEncoder(name) for name in names], terms)


Features = Terms | Matrix


def small_linear_predictors(X: Any, coef: Floats, intercepts: Floats) -> Floats | None:
    """X @ coef.T + intercepts for a small array or CSR matrix, with no copy of `coef`.

    Returns None if X is large or invalid. The caller then uses `matrix_design`, which is faster for
    many rows, and whose checks have the error messages.
    """
    is_dense = type(X) is np.ndarray
    if not (is_dense or (issparse(X) and X.format == "csr")) or X.dtype.kind not in "biuf":
        return None
    if X.shape[1:] != coef.shape[1:] or not X.shape[0]:
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        sums = _dense_sums(X, coef) if is_dense else _sparse_sums(X, coef)
        predictors = None if sums is None else sums + intercepts
    return predictors if predictors is not None and np.isfinite(predictors).all() else None


def _dense_sums(X: Any, coef: Floats) -> Floats | None:
    """X @ coef.T, with each row summed alone; None if X is too large for that to be quicker."""
    if len(X) > 4 and len(X) * (coef.size + 32 * len(coef)) > 2**16:
        return None
    # BLAS would split a long row among its threads, and `threads` limits it to one.
    with threads() if X.shape[1] > 4096 else nullcontext():
        sums: Floats = np.vecmat(np.ascontiguousarray(X, np.float64), coef.T)
    return sums


def _sparse_sums(X: Any, coef: Floats) -> Floats | None:
    """X @ coef.T for a CSR matrix; None if it is empty, large or malformed."""
    starts = X.indptr
    columns = X.indices[: starts[-1]]
    if not 0 < len(columns) <= 2**16 or (starts[1:] < starts[:-1]).any():
        return None
    if columns.min() < 0 or columns.max() >= X.shape[1]:  # SciPy does not check bounds
        return None
    by_column = coef.T
    if not by_column.flags.c_contiguous:  # SciPy would copy every coefficient, used or not
        X = scipy.sparse.csr_array((X.data[: len(columns)], np.arange(len(columns)), starts))
        by_column = by_column[columns]
    sums: Floats = X @ by_column
    return sums


def matrix_design(X: Any) -> Design:
    """The design of an array or a sparse matrix of numbers."""
    X = placed(X)  # a dense matrix stays on its GPU, and anything else goes to the host
    if device := device_of(X):
        return OnDevice(X, device)
    if issparse(X):
        if X.ndim != 2 or X.dtype.kind not in "biuf":
            raise InputError(f"X must be a matrix of real numbers, not {X.shape} of {X.dtype}.")
        return Sparse.checked(X)
    try:
        matrix = np.asarray(X)
        if matrix.dtype == object:
            matrix = matrix.astype(np.float64)
        elif matrix.dtype.kind not in "biuf":
            matrix = matrix.astype(np.float64, casting="safe")
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be an array of real numbers: {error}") from error
    if matrix.ndim != 2:
        raise InputError(f"X must have rows and columns, but its shape is {matrix.shape}.")
    return Dense(matrix)
