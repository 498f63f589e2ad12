"""Signs in the predictors that a fit will mislead: leakage, collinearity and hidden matching.

Each check's thresholds are set so that it fires only with clear cause. A column's *states* are its
levels; or for a number its bins, or whether it is its commonest value, another one or missing.
"""

from typing import Final

import numpy as np

from ogive._util.arrays import Array, Floats, Ints

#: The fewest observations that a check needs: outside the commonest class for a leak, and beyond
#: two for each column for collinearity.
_LEAST_EVIDENCE: Final = 10

# A column leaks if it leaves at most this share of the errors of always naming the commonest class.
_LEAK_ERRORS: Final = 0.05
# It also leaks if states this pure, of this many rows each, hold this share of a rarer class.
_LEAK_PURITY: Final = 0.995
_LEAK_ROWS: Final = 30
_LEAK_COVERAGE: Final = 0.5
_BINS: Final = 32  # the quantile bins that a numeric column is cut into

_COLLINEAR_INFLATION: Final = 100  # the variance inflation factor over which a column is collinear
_PARTNER: Final = 0.3  # with each column that has this standardised coefficient in its regression
_OUTLYING: Final = 50  # an extreme value's distance from the median, in interdecile ranges

# Matched sets are at least this many, and their median size is at most this.
_LEAST_SETS: Final = 10
_LARGEST_SET: Final = 12


def leaks_target(column: Array, labels: Ints, weights: Floats, factors: Floats) -> bool:
    """Whether one column all but determines the class, or some of its states mark a rarer class.

    That suggests target leakage: the column was recorded after the outcome.

    Parameters
    ----------
    column
        Levels' codes, or numbers with NaN for missing values, in a sample of the rows.
    labels, weights
        Each sampled row's class and weight.
    factors
        For each class, the factor by which its weight in the sample stands for the whole table's.
    """
    if column.dtype.kind != "f":
        table = _cross_table(column, labels, weights, len(factors))
        return _predicts_class(table, factors) or _marks_rare_class(table, factors)
    is_known = ~np.isnan(column)
    if not is_known.any():
        return False
    ordered = np.sort(column[is_known])
    by_bin = _cross_table(_bins(column, ordered, labels), labels, weights, len(factors))
    # An amount such as a refund is zero, or empty, unless the event happened.
    values, counts = np.unique(ordered, return_counts=True)
    states = np.where(is_known, column != values[counts.argmax()], 2)
    by_state = _cross_table(states, labels, weights, len(factors))
    return _predicts_class(by_bin, factors) or _marks_rare_class(by_state, factors)


def _bins(column: Floats, ordered: Floats, labels: Ints) -> Ints:
    """Each row's quantile bin, given the column's sorted values.

    Bins are also cut at the ends of each class's range, so that a threshold is met exactly.
    """
    count = int(labels.max()) + 1
    lows = np.full(count, np.inf)
    highs = np.full(count, -np.inf)
    np.fmin.at(lows, labels, column)
    np.fmax.at(highs, labels, column)
    quantiles, repeats = np.unique(ordered[:: max(len(ordered) // _BINS, 8)], return_counts=True)
    ends = np.nextafter(np.append(highs, quantiles[repeats > 1]), np.inf)
    edges = np.unique([*quantiles, *lows, *ends, np.inf])  # NaN sorts after infinity
    return np.searchsorted(edges, column, side="right")


def _cross_table(states: Ints, labels: Ints, weights: Floats, n_classes: int) -> Floats:
    """The weight of each state of a column in each class, of shape (states, classes)."""
    cells = states.astype(np.intp) * n_classes + labels
    table = np.bincount(cells, weights, (int(states.max()) + 1) * n_classes)
    return table.astype(np.float64).reshape(-1, n_classes)


def _predicts_class(table: Floats, factors: Floats) -> bool:
    """Whether Goodman and Kruskal's (1954) lambda is at least 0.95, given a `_cross_table`.

    Lambda is the share of the errors of always answering the commonest class that knowing the state
    avoids.
    """
    population = table * factors
    totals = population.sum(axis=0)
    commonest = totals.argmax()
    if table.sum() - table[:, commonest].sum() < _LEAST_EVIDENCE:
        return False
    # An observation that has a state to itself says nothing about that state.
    is_singleton = table.sum(axis=1) < 1.5
    n_right = np.where(is_singleton, population[:, commonest], population.max(axis=1)).sum()
    return bool(totals.sum() - n_right <= _LEAK_ERRORS * (totals.sum() - totals[commonest]))


def _marks_rare_class(table: Floats, factors: Floats) -> bool:
    """Whether most of some class, not the commonest, is in states almost free of other classes."""
    population = table * factors
    is_pure = (population >= _LEAK_PURITY * population.sum(axis=1, keepdims=True)) & (
        table >= _LEAK_ROWS
    )
    totals = population.sum(axis=0)
    is_marked = (population * is_pure).sum(axis=0) > _LEAK_COVERAGE * totals
    return bool(is_marked[totals < totals.max()].any())


def collinear_groups(matrix: Floats) -> list[tuple[Ints, float]]:
    """Sets of columns that nearly determine each other, with each set's largest variance inflation.

    `matrix` has the shape (rows, columns). The worst set comes first. Rows with extreme values are
    left out, as they would decide the correlations alone.
    """
    low, median, high = np.quantile(matrix, [0.1, 0.5, 0.9], axis=0)
    limit = np.where(high > low, _OUTLYING * (high - low), np.inf)
    matrix = matrix[(np.abs(matrix - median) <= limit).all(axis=1)]
    varying = np.flatnonzero(np.ptp(matrix, axis=0) > 0) if len(matrix) else np.arange(0)
    n_rows = len(matrix)
    n_columns = len(varying)
    if n_columns < 2 or n_rows < 2 * n_columns + _LEAST_EVIDENCE:
        return []
    centred = matrix[:, varying] - median[varying]
    correlations = np.corrcoef(centred / np.abs(centred).max(axis=0), rowvar=False)
    inverse = np.linalg.inv(correlations + 1e-10 * np.eye(n_columns))
    # 1 / (1 - adjusted R²), since many columns explain a part of any other by chance.
    inflation = inverse.diagonal() * (n_rows - n_columns) / (n_rows - 1)
    is_inflated = inflation > _COLLINEAR_INFLATION
    if not is_inflated.any():
        return []
    from scipy.sparse import csgraph  # slow to import, and seldom needed

    is_partner = is_inflated[:, None] & (np.abs(inverse) > _PARTNER * inverse.diagonal()[:, None])
    components = csgraph.connected_components(is_partner, directed=False)[1]
    groups = [np.flatnonzero(components == k) for k in np.unique(components[is_inflated])]
    inflated_groups = [
        (varying[group], float(inflation[group].max())) for group in groups if len(group) > 1
    ]
    return sorted(inflated_groups, key=lambda pair: -pair[1])


def looks_matched(codes: Ints, labels: Ints, weights: Floats) -> bool:
    """Whether a category's levels look like matched sets of a binary outcome.

    They do if they are small, and far fewer of them have only one class than independent rows would
    give. `codes` gives each row's level.
    """
    if codes.max() + 1 < _LEAST_SETS:
        return False
    table = _cross_table(codes, labels, weights, 2)
    table = table[table.any(axis=1)]
    sizes = table.sum(axis=1)
    event_share = table[:, 1].sum() / table.sum()
    if len(table) < _LEAST_SETS or np.median(sizes) > _LARGEST_SET:
        return False
    n_unmixed = np.count_nonzero(~table.all(axis=1))
    expected = float((event_share**sizes + (1 - event_share) ** sizes).sum())
    return bool(
        n_unmixed <= expected / 4 - 1 and n_unmixed < expected - 2.5 * np.sqrt(expected) + 1
    )
