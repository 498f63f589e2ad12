"""Class labels and weights, as the estimators are given them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from ogive.arrays import Array, Floats, Ints
from ogive.checks import MOST_CLASSES
from ogive.errors import InputError


def encode_labels(y: Any, n_rows: int) -> tuple[Array, Ints]:
    """The sorted classes, and each row's index among them."""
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
    classes, labels = distinct_labels(y)
    require_classes(classes, n_rows)
    return classes, labels


def require_classes(classes: Array, n_rows: float) -> None:
    """Refuse labels that are one class, or that look continuous."""
    if len(classes) < 2:
        raise InputError(
            f"y has only one class, {classes.tolist()[0]!r}. A fit needs at least 2 classes."
        )
    fractional = any(isinstance(label, float) and label % 1 for label in classes.tolist())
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
    if y.dtype.kind in "biuf" and 0 <= (low := y.min()) <= (high := y.max()) < 2**16:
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


def row_weights(
    sample_weight: Any, class_weight: Any, classes: Array, labels: Ints
) -> Floats | None:
    """Each row's weight times its class's; None where all are 1."""
    if sample_weight is None and class_weight is None:
        return None
    weights = sample_weights(sample_weight, len(labels))
    factors = class_factors(class_weight, classes, np.bincount(labels, weights, len(classes)))
    return weights if class_weight is None else weights * factors.take(labels)


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Floats:
    """Each class's factor on its rows' weights, given their totals."""
    factors = np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        factors = np.array([class_weight.get(label, 1.0) for label in classes.tolist()], float)
        unknown = set(class_weight) - set(classes.tolist())
        if unknown and len(class_weight) - len(unknown) < len(classes):
            raise InputError(f"class_weight names {unknown.pop()!r}, which is not a class of y.")
        if not ((factors >= 0) & np.isfinite(factors)).all():
            raise InputError("class_weight must be finite and not negative.")
    elif isinstance(class_weight, str) and class_weight == "balanced":
        factors = totals.sum() / max(1, np.count_nonzero(totals)) / np.where(totals > 0, totals, 1)
    elif class_weight is not None:
        raise InputError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}.")
    if not (totals * factors).any():
        raise InputError("The weights of every class are all zero.")
    return factors


def sample_weights(sample_weight: Any, n_rows: int) -> Floats:
    """A weight for each row, checked."""
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=np.float64)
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
