"""Where each column's values lie, and how far it moves the model's scores."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from itertools import combinations, compress, product
from typing import TypeVar

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.inference.results import ScoredRows
from ogive.model.model import Model
from ogive.model.scenarios import synthetic_inputs
from ogive.model.terms.factors import Term
from ogive.model.terms.inputs import Inputs
from ogive.numerics.matrices.design import spread_over
from ogive.report.formatting import place
from ogive.tables.formatting import spell_day

# Ranges and rankings need only a sample, which shrinks as the model grows.
_MOST_ROWS, _FEWEST_ROWS, _MOST_ENTRIES = 50_000, 2_000, 10_000_000
_RELATED = 0.9  # a correlation
_NEGLIGIBLE = 1e-9  # in log-odds
Named = TypeVar("Named")


class Predictors:
    """A model's columns over some rows.

    A column's `typical` value is its median, or the code of its commonest level. Strengths have an
    entry for each class.
    """

    def __init__(self, model: Model, rows: ScoredRows, labels: Mapping[str, str] = {}) -> None:
        self.model, self.terms, self.rows = model, model.terms, rows.name
        self._labels = labels
        entries = max(len(self.terms.terms) * len(model.layers[0]), 1)
        size = min(max(_MOST_ENTRIES // entries, _FEWEST_ROWS), _MOST_ROWS)
        chosen = spread_over(len(rows.labels), size)
        self._sets: Ints | None = None
        if column := model.groups.conditioned_on:  # only what differs within a set has any effect
            sets = rows.table.levels(column).codes
            chosen = np.argsort(sets, kind="stable")[:size]
            self._sets = sets[chosen]
        table = rows.table.take(chosen)
        self.inputs = self.terms.read(table)
        self._values = self.inputs.numbers | self.inputs.codes
        self.weights = np.ones(len(table)) if rows.weights is None else rows.weights[chosen]
        self.dates = {name for name, encoder in self.terms.number.items() if encoder.is_calendar}
        self._placed: dict[str, list[tuple[Term, slice]]] = defaultdict(list)
        for term, at in self.terms.placed():
            for name in term.columns():
                self._placed[name].append((term, at))
        sloped = (name for _, varying in self.terms.varying for name in varying.columns())
        self.typical = {name: self._typical(name) for name in (*self._placed, *sloped)}
        self.offset = 0.0 if model.offset is None else float(np.median(table.numbers(model.offset)))
        if not model.groups.has_absolute_risks:  # a row is then paired with a typical row
            self.offset = -self.terms.linear_predictors(self.typical_row(), model.layers[0]).item()
        self._scores = self.terms.linear_predictors(self.inputs, model.layers[0])
        self._log_odds = log_odds(model, self._scores)
        self._strengths = {name: self._strength(self._lost(name)) for name in self._placed}

    def label(self, name: str) -> str:
        """What a heading calls a column."""
        return self._labels.get(name, name)

    def value_text(self, name: str, value: float, span: float) -> str:
        """A date, or a number with enough digits to tell it from others within `span`."""
        return spell_day(value) if name in self.dates else place(value, span)

    def typical_row(self) -> Inputs:
        """One row of the typical values."""
        return synthetic_inputs(
            self.terms, {name: np.full(1, x) for name, x in self.typical.items()}
        )

    def ranked(self, k: int) -> list[str]:
        """The columns that move a class's odds, the strongest first."""
        return _strongest(self._strengths, k)

    def pairs(self, k: int) -> list[tuple[str, str]]:
        """Likewise for two that share a term, by what they do together and neither does alone."""
        return _strongest(self._pair_strengths, k)

    @cached_property
    def _pair_strengths(self) -> dict[tuple[str, str], Floats]:
        every = (pair for term in self.terms.terms for pair in combinations(term.columns(), 2))
        distinct = {frozenset(pair): pair for pair in every}.values()
        return {pair: self._strength(self._lost(*pair)) for pair in distinct}

    def terms_of(self, name: str) -> list[Term]:
        """The terms that read a column, but for the indicators of its gaps."""
        return [term for term, _ in self._placed[name] if not term.is_indicator]

    def present(self, name: str) -> tuple[Floats, Floats]:
        """A numeric column's values and their weights, without stand-ins unless all are."""
        kept = self.known([name])
        return self.inputs.numbers[name][kept], self.weights[kept]

    def known(self, names: list[str]) -> Mask | slice:
        """The rows with neither a filled gap nor a code in some columns; if none, then all."""
        filled = np.zeros(self.inputs.n_rows, bool)
        for name in names:
            filled |= self.inputs.missing.get(name, False)
        return slice(None) if filled.all() else ~filled

    def quantiles(self, name: str, shares: list[float]) -> Floats:
        """Weighted quantiles of a numeric column."""
        values, weights = self.present(name)
        return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))

    def extent(self, name: str) -> Floats:
        """From where to where a number is varied: for matched rows, as far as it does in a set."""
        ends, kept = self.quantiles(name, [0.01, 0.99]), self.known([name])
        if self._sets is None:
            return ends
        reach = 2 * np.quantile(np.abs(self._centred(self.present(name)[0][:, None], kept)), 0.99)
        return np.asarray(ends.clip(self.typical[name] - reach, self.typical[name] + reach))

    def _typical(self, name: str) -> float:
        if name in self.terms.category:
            return float(np.argmax(self.terms.category[name].shares))
        return float(self.quantiles(name, [0.5])[0])

    def _lost(self, *names: str) -> Floats:
        """The part of the rows' scores that goes when any one of some columns is made typical."""
        lost = np.zeros_like(self._scores)
        for term, at in self._placed[names[0]]:
            if not set(names) <= set(own := term.columns()):
                continue
            lookup = self.terms.lookup(term, self.model.layers[0][:, at])
            for are_flat in product((False, True), repeat=len(names)):
                flat = {n: np.full(len(lost), self.typical[n]) for n in compress(names, are_flat)}
                inputs = self.inputs
                if flat:
                    inputs = synthetic_inputs(self.terms, {n: self._values[n] for n in own} | flat)
                with np.errstate(invalid="ignore", over="ignore"):
                    lost += (-1) ** len(flat) * self.terms.contribution(term, lookup, inputs)
        return lost

    def _strength(self, lost: Floats) -> Floats:
        """The spread of what that does to each class's log-odds."""
        with np.errstate(invalid="ignore", over="ignore"):
            change = self._log_odds - log_odds(self.model, self._scores - lost)
        return self.spread(np.where(np.isfinite(change), change, 0.0))

    def spread(self, values: Floats, rows: Mask | slice = slice(None)) -> Floats:
        """The weighted standard deviation of each column of some rows' values."""
        shares = self.weights[rows] / self.weights[rows].sum()
        reach = float(np.abs(values).max()) or 1.0  # so that squares stay finite
        return np.asarray(reach * np.sqrt(shares @ self._centred(values / reach, rows) ** 2))

    def _centred(self, values: Floats, rows: Mask | slice) -> Floats:
        """About their mean, or that of each matched set."""
        weights = self.weights[rows]
        if self._sets is None:
            return np.asarray(values - weights @ values / weights.sum())
        sets = self._sets[rows]
        sums = np.column_stack([np.bincount(sets, weights * own) for own in values.T])
        return np.asarray(values - sums[sets] / np.bincount(sets, weights)[sets, None])

    def related(self, names: list[str]) -> list[str]:
        """Those of some numbers that move closely with another of them."""
        names = [n for n in names if n in self.inputs.numbers and np.ptp(self.inputs.numbers[n])]
        if len(names) < 2:
            return []
        with np.errstate(all="ignore"):
            correlations = np.corrcoef([self.inputs.numbers[name] for name in names])
        return list(compress(names, (np.abs(correlations) > _RELATED).sum(axis=0) > 1))


def log_odds(model: Model, first: Floats) -> Floats:
    """Each class's against all others, from the scores of a model's first layer."""
    scores = model.apply_later_layers(first)
    if (event := model.family.event) is not None:
        return np.asarray(scores.reshape(-1, 1) * np.where(np.arange(2) == event, 1, -1))
    with np.errstate(all="ignore"):
        logs = model.log_probabilities(scores)
        return np.asarray(logs - np.log(-np.expm1(logs)))


def _strongest(strengths: dict[Named, Floats], k: int) -> list[Named]:
    moving = (name for name, strength in strengths.items() if strength[k] > _NEGLIGIBLE)
    return sorted(moving, key=lambda name: -strengths[name][k])
