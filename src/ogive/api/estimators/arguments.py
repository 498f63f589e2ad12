"""The arguments of an estimator's `fit`, checked, as observations."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, column_or_1d

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.checks import MOST_CLASSES
from ogive._util.errors import InputError
from ogive.methods.preparation.given_terms import refuse_missing
from ogive.methods.preparation.observations import ColumnSelection, Observations, Roles
from ogive.model.terms.matrix import Matrix
from ogive.numerics.chunks import is_dask_frame
from ogive.numerics.matrices.foreign import (
    device_of,
    labels_to_host,
    placed,
    to_dense_host,
    to_host,
)
from ogive.tables.columns import Levels
from ogive.tables.formatting import spell
from ogive.tables.frames import frame_table, is_frame, matrix_table
from ogive.tables.table import Table


def checked_matrix(X: Any, estimator: Any = None) -> Any:
    """An array or a sparse matrix of numbers. The common kinds skip scikit-learn's slow checks."""
    X = placed(X)
    is_plain = type(X) is np.ndarray or (issparse(X) and X.format == "csr")
    if (device_of(X) or (is_plain and X.dtype.kind == "f")) and X.ndim == 2 and all(X.shape):
        return X
    dtypes = [np.float64, np.float32]
    X = to_host(X)
    return check_array(X, "csr", dtype=dtypes, ensure_all_finite=False, estimator=estimator)


def has_names(X: Any) -> bool:
    """Whether X is a data frame, in memory or in Dask."""
    return is_frame(X) or is_dask_frame(X)


def _has_text(X: Any) -> bool:
    """Whether X is what scikit-learn's wrappers make of a frame with text or dates."""
    if not (isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2):
        return False
    with suppress(TypeError, ValueError):  # as for scikit-learn, text of numbers is those numbers
        X.astype(np.float64)
        return False
    return any(issubclass(kind, str | bytes | date) for kind in set(map(type, X.flat)))


def observations(
    X: Any, y: Any, weights: Any, groups: Any, roles: Roles, needs_names: str | None
) -> Observations:
    """An array becomes a table of x0, x1 and so on, if it has text or something `needs_names`."""
    if is_frame(X):
        cells = frame_table(X)
    elif _has_text(X):
        cells = matrix_table(X, Matrix(X.shape[1]).columns())
    else:
        cells = checked_matrix(X)
    if needs_names and not isinstance(cells, Table):
        if issparse(cells):
            raise InputError(
                f"{needs_names} does not support sparse input. Pass a dense array, if that fits "
                "in memory."
            )
        cells = checked_matrix(to_host(cells))
        cells = matrix_table(cells, Matrix(cells.shape[1]).columns())
    if roles.offset is not None:
        if not is_frame(X) and roles.offset not in cells.names:
            raise InputError(
                f"offset is {roles.offset!r}, but X is an array, as inside BaggingClassifier. "
                f"Its columns are called x0 to {cells.names[-1]}: name the offset among those."
            )
        refuse_missing(cells, roles.offset)
    n_rows = len(cells) if isinstance(cells, Table) else cells.shape[0]
    y, label_type = labels_to_host(y)
    classes, labels = distinct_labels(label_vector(y, n_rows))
    if label_type is not None:
        classes = classes.astype(label_type)
    if len(classes) > MOST_CLASSES:  # refused before each is given a name
        require_classes(classes.tolist(), n_rows)
    names = tuple(map(spell, classes.tolist()))
    outcome = Levels(labels.astype(np.int32, copy=False), names, tuple(classes))
    weights = None if weights is None else _weights(to_dense_host(weights), n_rows)
    are_counts = weights is None or bool((np.rint(weights) == weights).all())
    clusters = None if groups is None else _numbered(np.asarray(to_dense_host(groups)), n_rows)
    return Observations(cells, outcome, weights, are_counts, clusters)


def predictors(rows: Observations, roles: Roles) -> ColumnSelection:
    """Every column of a table but its offset."""
    names = rows.table.names if isinstance(rows.cells, Table) else ()
    return {name: False for name in names if name != roles.offset}


def _weights(sample_weight: Any, n_rows: int) -> Floats:
    if np.asarray(sample_weight).dtype.kind == "c":
        raise InputError("sample_weight must be real numbers, but is complex.")
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows but sample_weight has shape {weights.shape}.")
    if (bad := ~((weights >= 0) & (weights < np.inf))).any():
        row = bad.argmax()
        raise InputError(
            f"sample_weight must be finite and not negative, but is {weights[row]} in row {row}."
        )
    return weights


def _numbered(groups: Array, n_rows: int) -> Ints:
    if groups.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows but groups has shape {groups.shape}.")
    try:
        return distinct_labels(groups)[1]
    except InputError:
        raise InputError("groups has missing values, or values of mixed types.") from None


def label_vector(y: Any, n_rows: int) -> Array:
    """A label for each row."""
    if y is None:
        raise InputError("The fit requires y to be passed, but the target y is None.")
    # Lists go through objects so that a NaN among strings does not become the text "nan".
    if isinstance(y, list | tuple) and len(set(map(type, y))) > 1 and str in map(type, y):
        y = np.array(y, dtype=object)
    y = np.asarray(y)
    if y.ndim != 1 or y.dtype.kind == "c":
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise InputError(f"X has {n_rows} rows but y has {len(y)}: their lengths are inconsistent.")
    return np.asarray(y)


def as_classes(labels: Sequence[Any]) -> Array:
    """The labels as `classes_`."""
    return np.array(labels, dtype=object if type(labels[0]) is str else None)


def require_classes(labels: Sequence[Any], n_rows: float) -> None:
    """Refuse labels that are one class, or look continuous."""
    classes = as_classes(labels)
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {classes.tolist()[0]!r}. A fit needs at least 2 classes."
        )
    fractional = classes.dtype.kind == "f" and (classes % 1).any()
    if fractional or len(classes) > min(MOST_CLASSES, max(100, n_rows / 2)):
        raise InputError(
            f"Unknown label type: y looks continuous, with {len(classes):,} distinct values such "
            f"as {classes.tolist()[1]!r}. Logistic regression predicts classes, and at most "
            f"{MOST_CLASSES:,}."
        )


def distinct_labels(y: Array) -> tuple[Array, Ints]:
    """The sorted values of a vector, and each entry's index among them."""
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise InputError(f"y contains NaN or infinity in row {np.isfinite(y).argmin()}.")
    if y.dtype.kind in "biuf" and 0 <= (low := y.min()) <= (high := float(y.max())) < 2**16:
        small = y.astype(np.int32)  # counting beats sorting
        if y.dtype.kind != "f" or (small == y).all():
            if low == 0 and high == 1:
                return np.array([0, 1], y.dtype), small
            present = np.bincount(small) > 0
            return np.flatnonzero(present).astype(y.dtype), (np.cumsum(present) - 1).take(small)
    if y.dtype != object:
        classes = np.unique(y)
        return classes, np.searchsorted(classes, y)
    values = y.tolist()
    try:
        ordered = sorted(set(values))
        if any(label is None or label != label for label in ordered):
            raise TypeError("a label is missing")
    except TypeError as error:
        raise InputError(f"y has missing labels or labels of mixed types: {error}.") from error
    index = {label: k for k, label in enumerate(ordered)}
    classes = np.array(ordered, dtype=object if isinstance(ordered[0], str) else None)
    return classes, np.fromiter(map(index.__getitem__, values), np.int32, len(values))
