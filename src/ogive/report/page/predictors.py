"""A model's predictor columns over a subsample of rows: typical values, ranges and importance.

The report varies one column at a time in a typical row, with each number at its median and each
category at its commonest level. It shows the most important columns first. A column's importance
for a class is the standard deviation, over the rows, of the change in that class's log-odds when
the column is set to its typical value. That is defined for any model, a network included.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import combinations, compress, product
from typing import Final, TypeVar

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.inference.results import ScoredRows
from ogive.model.model import Model
from ogive.model.scenarios import synthetic_inputs
from ogive.model.terms.factors import Term
from ogive.model.terms.inputs import Inputs
from ogive.numerics.matrices.design import spread_over
from ogive.report.formatting import value_label
from ogive.tables.formatting import counted, spell_day

# Ranges and rankings need only a subsample. It shrinks as the model grows, so that rows times
# terms times linear predictors stays within `_MOST_ENTRIES`.
_MOST_ROWS: Final = 50_000
_FEWEST_ROWS: Final = 2_000
_MOST_ENTRIES: Final = 10_000_000
#: Two numbers with a higher absolute correlation are said to seldom vary alone.
_HIGH_CORRELATION: Final = 0.9
#: A smaller importance, in log-odds, is only rounding.
_NEGLIGIBLE: Final = 1e-9

Key = TypeVar("Key")


class Predictors:
    """The columns that a model reads, summarised over a subsample of some `rows`.

    `labels` holds the user's labels by column. Wherever a method takes `k`, it is a class's index.

    Attributes
    ----------
    source
        A phrase that names the rows, such as "the training rows".
    inputs, weights
        The subsample's values as the model reads them, and its rows' weights.
    dates
        The names of the numeric columns that hold dates.
    typical
        Each column's weighted median, or the code of its commonest level.
    offset
        What the typical row adds to its linear predictor: the median offset, if there is one. For
        matched sets, which have no absolute risks, it is what makes that linear predictor zero.
    """

    def __init__(self, model: Model, rows: ScoredRows, labels: Mapping[str, str] = {}) -> None:
        self.model = model
        self.terms = model.terms
        self.source = rows.name
        self._labels = labels

        entries_per_row = max(len(self.terms.terms) * len(model.layers[0]), 1)
        size = min(max(_MOST_ENTRIES // entries_per_row, _FEWEST_ROWS), _MOST_ROWS)
        subsample = spread_over(len(rows.labels), size)
        #: Each row's matched set, if the model compares rows only within sets.
        self._sets: Ints | None = None
        if set_column := model.groups.conditioned_on:  # then keep the rows of a set together
            sets = rows.table.levels(set_column).codes
            subsample = np.argsort(sets, kind="stable")[:size]
            self._sets = sets[subsample]
        table = rows.table.take(subsample)
        self.inputs = self.terms.read(table)
        self._values = self.inputs.numbers | self.inputs.codes
        self.weights = np.ones(len(table)) if rows.weights is None else rows.weights[subsample]
        self.dates = {name for name, encoder in self.terms.number.items() if encoder.is_calendar}

        #: The terms that read each column, with the slices of their coefficients.
        self._terms_by_column: dict[str, list[tuple[Term, slice]]] = defaultdict(list)
        for term, at in self.terms.placed():
            for name in term.columns():
                self._terms_by_column[name].append((term, at))
        with_random_slopes = [name for _, terms in self.terms.varying for name in terms.columns()]
        names = [*self._terms_by_column, *with_random_slopes]
        self.typical = {name: self._typical(name) for name in names}
        offsets = model.offsets(table)
        self.offset = 0.0 if offsets is None else float(np.median(offsets))
        if not model.groups.has_absolute_risks:
            # A row's probability is then its chance of being the case, paired with the typical row.
            self.offset = -self.terms.linear_predictors(self.typical_row(), model.layers[0]).item()

        self._etas = self.terms.linear_predictors(self.inputs, model.layers[0])
        self._log_odds = log_odds(model, self._etas)
        self._importances = {name: self._importance(name) for name in self._terms_by_column}

    def label(self, name: str) -> str:
        """What a heading calls a column."""
        return self._labels.get(name, name)

    def value_text(self, name: str, value: float, span: float) -> str:
        """A date, or a number with enough digits to tell it from others within `span`."""
        if name in self.dates:
            return spell_day(value)
        number = value_label(value, span)
        return f"{counted(number, 'day')} before" if name in self.terms.dates else number

    def typical_row(self) -> Inputs:
        """One row that has every column at its typical value."""
        values = {name: np.full(1, value) for name, value in self.typical.items()}
        return synthetic_inputs(self.terms, values)

    def ranked(self, k: int) -> list[str]:
        """The columns that move a class's odds, the most important first."""
        return _by_importance(self._importances, k)

    def pairs(self, k: int) -> list[tuple[str, str]]:
        """The pairs of columns that share a term, by the importance of their interaction alone."""
        return _by_importance(self._pair_importances, k)

    def terms_of(self, name: str) -> list[Term]:
        """The terms that read a column, except the indicators of its missing values and codes."""
        return [term for term, _ in self._terms_by_column[name] if not term.is_indicator]

    def complete_rows(self, names: list[str]) -> Mask | slice:
        """The rows with no missing value or code such as 999 in some columns; if none, all."""
        is_filled = np.zeros(self.inputs.n_rows, bool)
        for name in names:
            is_filled |= self.inputs.missing.get(name, False)
        return slice(None) if is_filled.all() else ~is_filled

    def observed(self, name: str) -> tuple[Floats, Floats]:
        """A numeric column's values and their weights, in its `complete_rows`."""
        rows = self.complete_rows([name])
        return self.inputs.numbers[name][rows], self.weights[rows]

    def quantiles(self, name: str, shares: list[float]) -> Floats:
        """Weighted quantiles of a numeric column's observed values."""
        values, weights = self.observed(name)
        return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))

    def extent(self, name: str) -> Floats:
        """The two ends of a number's curve: its 1st and 99th percentiles.

        For matched rows they are no further from the median than rows of one set are apart.
        """
        ends = self.quantiles(name, [0.01, 0.99])
        if self._sets is None:
            return ends
        values, _ = self.observed(name)
        within_sets = self._centred(values[:, None], self.complete_rows([name]))
        half_width = 2 * np.quantile(np.abs(within_sets), 0.99)
        median = self.typical[name]
        return np.asarray(ends.clip(median - half_width, median + half_width))

    def standard_deviations(self, values: Floats, rows: Mask | slice = slice(None)) -> Floats:
        """The weighted standard deviation, within any matched sets, of each column of `values`.

        `values` has a row for each of the subsample's `rows`.
        """
        shares = self.weights[rows] / self.weights[rows].sum()
        scale = float(np.abs(values).max()) or 1.0  # so that squares stay finite
        return np.asarray(scale * np.sqrt(shares @ self._centred(values / scale, rows) ** 2))

    def highly_correlated(self, names: list[str]) -> list[str]:
        """Those of some columns that are numbers and are highly correlated with another of them."""
        numbers = self.inputs.numbers
        names = [name for name in names if name in numbers and np.ptp(numbers[name])]
        if len(names) < 2:
            return []
        with np.errstate(all="ignore"):
            correlations = np.corrcoef([numbers[name] for name in names])
        n_high = (np.abs(correlations) > _HIGH_CORRELATION).sum(axis=0)  # itself included
        return list(compress(names, n_high > 1))

    def _typical(self, name: str) -> float:
        if name in self.terms.category:
            return float(np.argmax(self.terms.category[name].shares))
        return float(self.quantiles(name, [0.5])[0])

    @cached_property
    def _pair_importances(self) -> dict[tuple[str, str], Floats]:
        pairs = (pair for term in self.terms.terms for pair in combinations(term.columns(), 2))
        distinct = {frozenset(pair): pair for pair in pairs}.values()
        return {pair: self._importance(*pair) for pair in distinct}

    def _importance(self, *names: str) -> Floats:
        """For each class, how much its log-odds vary with a column or with a pair's interaction."""
        effect = self._effect(names)
        with np.errstate(invalid="ignore", over="ignore"):
            change = self._log_odds - log_odds(self.model, self._etas - effect)
        return self.standard_deviations(np.where(np.isfinite(change), change, 0.0))

    def _effect(self, names: tuple[str, ...]) -> Floats:
        """The part of each row's linear predictors that is due to some columns jointly.

        With t for a typical value, it is η(a) - η(t) for one column, and for two it is
        η(a, b) - η(t, b) - η(a, t) + η(t, t). Only the terms that read them all contribute.
        """
        effect = np.zeros_like(self._etas)
        for term, at in self._terms_by_column[names[0]]:
            if not set(names) <= set(term.columns()):
                continue
            lookup = self.terms.lookup(term, self.model.layers[0][:, at])
            for are_typical in product((False, True), repeat=len(names)):
                changes = {
                    name: np.full(len(effect), self.typical[name])
                    for name in compress(names, are_typical)
                }
                inputs = self.inputs
                if changes:
                    values = {name: self._values[name] for name in term.columns()}
                    inputs = synthetic_inputs(self.terms, values | changes)
                with np.errstate(invalid="ignore", over="ignore"):
                    effect += (-1) ** len(changes) * self.terms.contribution(term, lookup, inputs)
        return effect

    def _centred(self, values: Floats, rows: Mask | slice) -> Floats:
        """Each column of `values` less its weighted mean, or less that of each matched set."""
        weights = self.weights[rows]
        if self._sets is None:
            return np.asarray(values - weights @ values / weights.sum())
        sets = self._sets[rows]
        sums = np.column_stack([np.bincount(sets, weights * column) for column in values.T])
        return np.asarray(values - sums[sets] / np.bincount(sets, weights)[sets, None])


def log_odds(model: Model, first_layer: Floats) -> Floats:
    """Each class's log-odds against all the others, of shape (rows, classes).

    `first_layer` holds the linear predictors of the model's first layer. For two classes the result
    is the last layer's linear predictor with either sign, which is log-odds only under a logit.
    """
    etas = model.apply_later_layers(first_layer)
    if (event := model.family.event) is not None:
        return np.asarray(etas.reshape(-1, 1) * np.where(np.arange(2) == event, 1, -1))
    with np.errstate(all="ignore"):
        log_probabilities = model.log_probabilities(etas)
        return np.asarray(log_probabilities - np.log(-np.expm1(log_probabilities)))


def _by_importance(importances: dict[Key, Floats], k: int) -> list[Key]:
    """The columns or pairs that matter at all to class `k`, the most important first."""
    important = (key for key, by_class in importances.items() if by_class[k] > _NEGLIGIBLE)
    return sorted(important, key=lambda key: -importances[key][k])
