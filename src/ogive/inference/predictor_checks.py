"""Signs in the columns themselves that a fit will mislead. Each is set to fire only with cause."""

import numpy as np
from scipy.sparse import csgraph

from ogive._util.arrays import Array, Floats, Ints

_LEAST_EVIDENCE = 10  # observations outside the commonest class
_LEAK_ERRORS = 0.05  # as a share of the errors of always answering the commonest class
_LEAK_PURITY, _LEAK_COVERAGE, _LEAK_ROWS = 0.995, 0.5, 30
_BINS = 32
_COLLINEAR_INFLATION = 100
_PARTNER = 0.3  # a standardised coefficient
_OUTLYING = 50  # times the width of the middle four fifths of a column
_LEAST_SETS, _LARGEST_SET = 10, 12


def leaks_target(column: Array, labels: Ints, weights: Floats, factors: Floats) -> bool:
    """Whether one column all but settles the class, or one of its states marks a rarer class.

    The column holds levels' codes, or numbers with NaN for gaps. The rows are a sample, in which
    each class stands for `factors` times its weight.
    """
    if column.dtype.kind != "f":
        table = _cross_table(column, labels, weights, len(factors))
        return _settles(table, factors) or _marks(table, factors)
    present = ~np.isnan(column)
    if not present.any():
        return False
    ordered = np.sort(column[present])
    by_bin = _cross_table(_bins(column, ordered, labels), labels, weights, len(factors))
    # An amount such as a refund is zero, or empty, unless the event happened.
    values, counts = np.unique(ordered, return_counts=True)
    states = np.where(present, column != values[counts.argmax()], 2)
    by_state = _cross_table(states, labels, weights, len(factors))
    return _settles(by_bin, factors) or _marks(by_state, factors)


def _bins(column: Floats, ordered: Floats, labels: Ints) -> Ints:
    """Quantiles, cut also at the ends of each class so that a threshold is met exactly."""
    count = int(labels.max()) + 1
    lows, highs = np.full(count, np.inf), np.full(count, -np.inf)
    np.fmin.at(lows, labels, column)
    np.fmax.at(highs, labels, column)
    quantiles, repeats = np.unique(ordered[:: max(len(ordered) // _BINS, 8)], return_counts=True)
    ends = np.nextafter(np.append(highs, quantiles[repeats > 1]), np.inf)
    edges = np.unique([*quantiles, *lows, *ends, np.inf])  # gaps sort after infinity
    return np.searchsorted(edges, column, side="right")


def _cross_table(states: Ints, labels: Ints, weights: Floats, n_classes: int) -> Floats:
    cells = states.astype(np.intp) * n_classes + labels
    table = np.bincount(cells, weights, (int(states.max()) + 1) * n_classes)
    return table.astype(np.float64).reshape(-1, n_classes)


def _settles(table: Floats, factors: Floats) -> bool:
    """By Goodman and Kruskal's (1954) lambda, leaving each row out of its own prediction."""
    whole = table * factors
    totals = whole.sum(axis=0)
    commonest = totals.argmax()
    if table.sum() - table[:, commonest].sum() < _LEAST_EVIDENCE:
        return False
    # An observation that has a state to itself says nothing about that state.
    is_lone = table.sum(axis=1) < 1.5
    right = np.where(is_lone, whole[:, commonest], whole.max(axis=1)).sum()
    return bool(totals.sum() - right <= _LEAK_ERRORS * (totals.sum() - totals[commonest]))


def _marks(table: Floats, factors: Floats) -> bool:
    """Whether most of a class but the commonest is in states that no other class has."""
    whole = table * factors
    is_pure = (whole >= _LEAK_PURITY * whole.sum(axis=1, keepdims=True)) & (table >= _LEAK_ROWS)
    totals = whole.sum(axis=0)
    is_marked = (whole * is_pure).sum(axis=0) > _LEAK_COVERAGE * totals
    return bool(is_marked[totals < totals.max()].any())


def collinear_groups(matrix: Floats) -> list[tuple[Ints, float]]:
    """Sets of columns that nearly determine each other, with their largest variance inflation.

    The worst comes first. Rows with wild cells are left out, as they would decide alone.
    """
    low, middle, high = np.quantile(matrix, [0.1, 0.5, 0.9], axis=0)
    reach = np.where(high > low, _OUTLYING * (high - low), np.inf)
    matrix = matrix[(np.abs(matrix - middle) <= reach).all(axis=1)]
    varying = np.flatnonzero(np.ptp(matrix, axis=0) > 0) if len(matrix) else np.arange(0)
    rows, size = len(matrix), len(varying)
    if size < 2 or rows < 2 * size + _LEAST_EVIDENCE:
        return []
    centred = matrix[:, varying] - middle[varying]
    correlations = np.corrcoef(centred / np.abs(centred).max(axis=0), rowvar=False)
    inverse = np.linalg.inv(correlations + 1e-10 * np.eye(size))
    # Many columns explain a part of any other by chance.
    inflation = inverse.diagonal() * (rows - size) / (rows - 1)
    is_inflated = inflation > _COLLINEAR_INFLATION
    is_partner = is_inflated[:, None] & (np.abs(inverse) > _PARTNER * inverse.diagonal()[:, None])
    components = csgraph.connected_components(is_partner, directed=False)[1]
    groups = [np.flatnonzero(components == k) for k in np.unique(components[is_inflated])]
    found = [(varying[group], float(inflation[group].max())) for group in groups if len(group) > 1]
    return sorted(found, key=lambda pair: -pair[1])


def looks_matched(codes: Ints, labels: Ints, weights: Floats) -> bool:
    """Whether a category's levels are small, and have both of two classes far beyond chance."""
    table = _cross_table(codes, labels, weights, 2)
    table = table[table.any(axis=1)]
    sizes, share = table.sum(axis=1), table[:, 1].sum() / table.sum()
    if len(table) < _LEAST_SETS or np.median(sizes) > _LARGEST_SET:
        return False
    unmixed = np.count_nonzero(~table.all(axis=1))
    by_chance = float((share**sizes + (1 - share) ** sizes).sum())
    return bool(unmixed <= by_chance / 4 - 1 and unmixed < by_chance - 2.5 * np.sqrt(by_chance) + 1)
