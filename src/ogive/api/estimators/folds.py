"""scikit-learn's folds and scorers, made to keep units whole and to work on any classes."""

import copy
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing

from ogive._util.arrays import Array, Floats, Ints
from ogive.methods.independent_units import Units
from ogive.methods.preparation.source import Source
from ogive.solve.path import Fold, usable_folds


def folds(
    cv: Any, random_state: Any, X: Any, groups: Any, source: Source
) -> tuple[Iterator[Fold], Units | None]:
    """The folds of a splitter or a number, and any units that were found for them."""
    if isinstance(cv, numbers.Integral):
        if groups is None:
            return _stratified(source, int(cv), random_state), source.units
        cv = StratifiedGroupKFold(cv, random_state is not None, random_state)
    rows, outcome = np.arange(len(source)), source.rows.outcome
    splits = check_cv(cv).split(X, np.array(outcome.labels)[outcome.codes], groups)
    return (Fold.of_rows(rows[train], rows[test], len(rows)) for train, test in splits), None


def _stratified(source: Source, count: int, random_state: Any) -> Iterator[Fold]:
    """Stratified folds of the units; fewer if no class has so many.

    Unless rows belong together or share out their counts, they are the folds of the rows.
    """
    units, rows = source.units, source.rows
    is_grouped = units.has_copies or units.are_clusters or units.counts.max() > 1
    if not is_grouped or (units.are_rows and units.sizes.max() == 1):
        units = Units.of_rows(rows.labels, np.ones(len(rows)))
    if random_state is None and units.sizes.max() > 1:
        random_state = 0  # equal rows stand together, and would leave together
    count = min(count, max(2, int(np.bincount(units.labels, units.sizes).max())))
    splitter = StratifiedKFold(count, shuffle=random_state is not None, random_state=random_state)

    def deal(labels: Ints) -> Ints:
        fold = np.empty(len(labels), np.intp)
        for k, (_, test) in enumerate(splitter.split(labels, labels)):
            fold[test] = k
        return fold

    parts = units.split(deal, np.full(count, 1 / count), 0)
    return usable_folds(parts, units.counts, rows.labels, rows.weights)


def score_by(scoring: Any, estimator: Any, X: Any, y: Array, weights: Floats | None) -> float:
    """A fitted estimator's score on the rows X with the classes y.

    A scorer that is given by name takes `classes_[1]` as the positive class, and allows y to lack
    some classes. Any other scorer is called as it is.
    """
    scorer = check_scoring(estimator, scoring)
    if isinstance(scoring, str):
        if len(estimator.classes_) == 2:
            estimator, y = _with_classes_as_codes(estimator, y)
        # A metric learns the classes from y, so each absent one gets a row without weight.
        absent = estimator.classes_[~np.isin(estimator.classes_, y)]
        if len(absent):
            weights = np.ones(len(y)) if weights is None else weights
            weights = np.append(weights, np.zeros(len(absent)))
            X = rows_of(X, np.append(np.arange(len(y)), np.zeros(len(absent), np.intp)))
            y = np.append(y, absent)
    if weights is None:
        return float(scorer(estimator, X, y))
    return float(scorer(estimator, X, y, sample_weight=weights))


def rows_of(X: Any, positions: Ints) -> Any:
    """Some rows of an array, a sparse matrix or a frame."""
    return _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, positions)


def _with_classes_as_codes(estimator: Any, y: Array) -> tuple[Any, Ints]:
    """A copy whose two classes are 0 and 1, since metrics take 1 as positive; and y to match."""
    code_of = {label: code for code, label in enumerate(estimator.classes_.tolist())}
    labels, positions = np.unique(y, return_inverse=True)
    codes = np.array([code_of.setdefault(label, len(code_of)) for label in labels.tolist()])
    coded = copy.copy(estimator)
    coded.classes_ = np.arange(2)
    return coded, codes[positions.ravel()]
