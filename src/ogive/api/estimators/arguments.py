"""Check the arguments of an estimator's `fit`, and turn them into `Observations`.

X may be an array, a sparse matrix or a data frame. A matrix of numbers stays a bare matrix, which
is the fast route; anything else becomes a `Table` of named columns. Some messages repeat
scikit-learn's wording, which its estimator checks look for.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Any, Final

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

#: Whole-number labels under this are told apart by counting, which is faster than sorting.
_MOST_COUNTED_LABEL: Final = 2**16
#: y may have this many classes even if they average under two rows each. More look continuous.
_PLAUSIBLE_CLASSES: Final = 100


def checked_matrix(X: Any, estimator: Any = None) -> Any:
    """Return X as a two-dimensional array or CSR matrix of floats, or raise ValueError.

    One that is so already, or is on a GPU, skips scikit-learn's slow checks. Values that are not
    finite are refused later. `estimator` is only named in messages.
    """
    X = placed(X)
    is_plain = type(X) is np.ndarray or (issparse(X) and X.format == "csr")
    needs_no_conversion = device_of(X) or (is_plain and X.dtype.kind == "f")
    if needs_no_conversion and X.ndim == 2 and all(X.shape):
        return X
    dtypes = [np.float64, np.float32]
    return check_array(
        to_host(X), "csr", dtype=dtypes, ensure_all_finite=False, estimator=estimator
    )


def has_names(X: Any) -> bool:
    """Whether X is a data frame, in memory or in Dask."""
    return is_frame(X) or is_dask_frame(X)


def _has_text(X: Any) -> bool:
    """Whether X is an array of objects with text or dates, as meta-estimators make of a frame."""
    if not (isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2):
        return False
    with suppress(TypeError, ValueError):  # as for scikit-learn, text of numbers is those numbers
        X.astype(np.float64)
        return False
    return any(issubclass(kind, str | bytes | date) for kind in set(map(type, X.flat)))


def observations(
    X: Any, y: Any, weights: Any, groups: Any, roles: Roles, needs_names: str | None
) -> Observations:
    """Check the arguments of `fit`, all in memory, and gather them as `Observations`.

    Parameters
    ----------
    X, y, weights, groups
        As given to `fit`. Weights that are all whole numbers are taken as counts.
    roles
        Names the column of X that is an offset, if any.
    needs_names
        What needs X to have named columns, such as "degree", in the words of a message; or None.
    """
    cells = _table_or_matrix(X, needs_names)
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

    weights = None if weights is None else _checked_weights(to_dense_host(weights), n_rows)
    are_counts = weights is None or bool((np.rint(weights) == weights).all())
    clusters = None if groups is None else _group_codes(np.asarray(to_dense_host(groups)), n_rows)
    return Observations(cells, outcome, weights, are_counts, clusters)


def _table_or_matrix(X: Any, needs_names: str | None) -> Any:
    """Read X. An array becomes a table of x0, x1 and so on if it has text, or names are needed."""
    if is_frame(X):
        return frame_table(X)
    if _has_text(X):
        return matrix_table(X, Matrix(X.shape[1]).columns())
    matrix = checked_matrix(X)
    if not needs_names:
        return matrix
    if issparse(matrix):
        raise InputError(
            f"{needs_names} does not support sparse input. Pass a dense array, if that fits "
            "in memory."
        )
    matrix = checked_matrix(to_host(matrix))
    return matrix_table(matrix, Matrix(matrix.shape[1]).columns())


def predictors(rows: Observations, roles: Roles) -> ColumnSelection:
    """Select every column of a table but its offset, each with the type that its values show.

    The False beside a name means that its numbers are not to be read as categories. A bare matrix
    has no named columns to select.
    """
    names = rows.table.names if isinstance(rows.cells, Table) else ()
    return {name: False for name in names if name != roles.offset}


def _checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    """Return a finite, non-negative weight for each row. One number stands for all."""
    if np.asarray(sample_weight).dtype.kind == "c":
        raise InputError("sample_weight must be real numbers, but is complex.")
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows but sample_weight has shape {weights.shape}.")
    is_valid = (weights >= 0) & (weights < np.inf)
    if not is_valid.all():
        row = is_valid.argmin()
        raise InputError(
            f"sample_weight must be finite and not negative, but is {weights[row]} in row {row}."
        )
    return weights


def _group_codes(groups: Array, n_rows: int) -> Ints:
    """Number each row's group from 0."""
    if groups.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows but groups has shape {groups.shape}.")
    try:
        return distinct_labels(groups)[1]
    except InputError:
        raise InputError("groups has missing values, or values of mixed types.") from None


def label_vector(y: Any, n_rows: int) -> Array:
    """Return y as an array of shape (n_rows,), or raise an error if it cannot be one."""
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
    """Make the array for `classes_`. Text is held as objects, so that no label is cut short."""
    return np.array(labels, dtype=object if type(labels[0]) is str else None)


def require_classes(labels: Sequence[Any], n_rows: float) -> None:
    """Refuse the distinct `labels` of y if there is only one, or if they look continuous."""
    classes = as_classes(labels)
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {classes.tolist()[0]!r}. A fit needs at least 2 classes."
        )
    has_fractions = classes.dtype.kind == "f" and (classes % 1).any()
    most_classes = min(MOST_CLASSES, max(_PLAUSIBLE_CLASSES, n_rows / 2))
    if has_fractions or len(classes) > most_classes:
        raise InputError(
            f"Unknown label type: y looks continuous, with {len(classes):,} distinct values such "
            f"as {classes.tolist()[1]!r}. Logistic regression predicts classes, and at most "
            f"{MOST_CLASSES:,}."
        )


def distinct_labels(y: Array) -> tuple[Array, Ints]:
    """Return a vector's sorted distinct values, and each entry's index among them.

    It is ``np.unique(y, return_inverse=True)``, but faster, and it refuses missing values.
    """
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise InputError(f"y contains NaN or infinity in row {np.isfinite(y).argmin()}.")
    if y.dtype.kind in "biuf":
        counted = _distinct_small_integers(y)
        if counted is not None:
            return counted
    if y.dtype != object:
        classes = np.unique(y)
        return classes, np.searchsorted(classes, y)

    values = y.tolist()
    try:
        ordered = sorted(set(values))
        if any(label is None or label != label for label in ordered):  # only NaN is not itself
            raise TypeError("a label is missing")
    except TypeError as error:
        raise InputError(f"y has missing labels or labels of mixed types: {error}.") from error
    index = {label: k for k, label in enumerate(ordered)}
    classes = np.array(ordered, dtype=object if isinstance(ordered[0], str) else None)
    return classes, np.fromiter(map(index.__getitem__, values), np.int32, len(values))


def _distinct_small_integers(y: Array) -> tuple[Array, Ints] | None:
    """`distinct_labels` by counting. Returns None unless all are small whole numbers from 0."""
    low = y.min()
    high = float(y.max())
    if not 0 <= low <= high < _MOST_COUNTED_LABEL:
        return None
    integers = y.astype(np.int32)
    if y.dtype.kind == "f" and not (integers == y).all():
        return None
    if low == 0 and high == 1:
        return np.array([0, 1], y.dtype), integers
    occurs = np.bincount(integers) > 0
    return np.flatnonzero(occurs).astype(y.dtype), (np.cumsum(occurs) - 1).take(integers)
