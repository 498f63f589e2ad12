"""Drift: what a model keeps of its training rows, to tell when new rows differ from them.

The prediction and each column are cut into bands, at their deciles or by level. The population
stability index, Σ (new - old) log(new / old) over the bands' shares, compares new rows with the
training rows. The numbers' training ranges are kept too, to warn of extrapolation. A value is
*extreme* if it lies beyond *fences*, which stand so far outside that range that rows like the
training rows seldom pass them.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Final, Literal

import numpy as np
from msgspec import field, structs

from ogive._util.arrays import Floats, Ints
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive.model.scorecard_scale import binned
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import number_bins
from ogive.model.terms.inputs import SHOWN, Inputs, Record, Unseen, are_among
from ogive.tables.notes import OutsideRange
from ogive.tables.number_blocks import stacked
from ogive.tables.summaries import N_EXTREMES, NumberSummary, Summary

_N_BANDS: Final = 10
_MOST_LEVELS: Final = 20  # that have bands of their own
_LEAST_SHARE: Final = 1e-4  # keeps the index finite if a band is empty
_CHANCE_DRIFT: Final = 16.9  # the 0.95 quantile of chi-squared, for ten bands
_FEW_ROWS: Final = 256  # beyond which it is quicker to compare only each column's extremes
#: A tail runs from a column's last value to that of the row of this rank. If it is exponential, as
#: many new rows again go `_TAIL_LENGTHS` such lengths further out about one time in 1,540.
_TAIL_RANK: Final = N_EXTREMES
_TAIL_LENGTHS: Final = 3
_MOST_RANGES: Final = 100  # the farthest that a fence stands, in lengths of the training range
_TAIL_ROWS: Final = 2048  # enough to show how heavy a tail is
#: A column's least and greatest value, or its two fences.
Ends = tuple[float, float]
#: The weight of some rows in each band of the score, and of each column.
Tally = tuple[Floats, dict[str, Floats]]


@dataclass(frozen=True)
class Stability:
    """Population stability indexes. Under 0.1 is usually read as stable, and over 0.25 as not."""

    score: float
    columns: dict[str, float]


class Baseline(Record, dict=True):
    """The bands of the score and of each column, and the training rows' shares in them.

    The *score* is minus the linear predictor, so that it rises with a scorecard's points. `cuts`
    has the band edges of the numeric columns, and `ranges` their least and greatest values. A model
    that is not binary, or a scikit-learn estimator's, has no bands: it keeps only the `ranges`.
    A number's fences stand one length of its range outside it, unless `fences` has others.
    """

    score_cuts: list[float]
    score_shares: list[float]
    cuts: dict[str, list[float]]
    shares: dict[str, list[float]]
    ranges: dict[str, Ends]
    fences: dict[str, Ends] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        terms: Terms,
        inputs: Inputs,
        eta: Floats,
        weights: Floats | None,
        summaries: Mapping[str, Summary],
    ) -> "Baseline":
        """The baseline of some training rows, given the column `summaries` of all of them."""
        names = [] if binned(terms) else [name for name in terms.columns() if name in terms.number]
        names += terms.sparse
        cuts = {name: _deciles(_quantities(inputs, name), weights) for name in names}
        bands = cls([], [], cuts, {}, *_ranges_and_fences(terms, summaries))
        _, columns = bands.tally(terms, inputs, eta, weights)
        shares = {name: (totals / totals.sum()).tolist() for name, totals in columns.items()}
        return structs.replace(bands, shares=shares).with_scores(eta, weights)

    def with_scores(self, eta: Floats, weights: Floats | None) -> "Baseline":
        """The same baseline, with the score's bands taken from some rows' linear predictors."""
        bands = structs.replace(self, score_cuts=_deciles(-eta[:, 0], weights))
        totals = bands._score_totals(eta, weights)
        return structs.replace(bands, score_shares=(totals / totals.sum()).tolist())

    def _score_totals(self, eta: Floats, weights: Floats | None) -> Floats:
        score_bands = np.searchsorted(self.score_cuts, -eta[:, 0], side="right")
        return np.bincount(score_bands, weights, len(self.score_cuts) + 1) * 1.0

    @classmethod
    def of_ranges(cls, terms: Terms, summaries: Mapping[str, Summary]) -> "Baseline":
        """A baseline that has only the numbers' ranges, and no bands."""
        return cls([], [], {}, {}, *_ranges_and_fences(terms, summaries))

    @classmethod
    def of_numbers(cls, columns: Mapping[str, Floats]) -> "Baseline":
        """The same, from columns that have no dates, special codes or missing values."""
        lows, highs = _column_ranges(list(columns.values())).tolist()
        ranges = dict(zip(columns, zip(lows, highs, strict=True), strict=True))
        fences = {}
        for name, values in columns.items():
            ordered = np.sort(values[:: 1 + len(values) // _TAIL_ROWS])
            if len(ordered) >= 2 * _TAIL_RANK:
                inner = ordered.item(_TAIL_RANK - 1), ordered.item(-_TAIL_RANK)
                if wider := _heavy_tailed_fences(ranges[name], inner):
                    fences[name] = wider
        return cls([], [], {}, {}, ranges, fences)

    def _bands(self, terms: Terms, inputs: Inputs) -> Iterator[tuple[str, Ints, int]]:
        """For each column, the band of each row and the number of bands."""
        bins = {factor.column: factor for factor in binned(terms)}
        for name in [*terms.columns(), *terms.sparse]:
            if name in bins:
                yield name, bins[name].bin_indices(inputs), len(bins[name].points)
            elif (cuts := self.cuts.get(name)) is not None:
                yield name, number_bins(_quantities(inputs, name), cuts, []), len(cuts) + 2
            elif name in terms.category:  # rare levels share a band, or chance would pass for drift
                category = terms.category[name]
                order = np.argsort(np.negative(category.shares), kind="stable")
                ranks = np.argsort(order).clip(max=_MOST_LEVELS)
                spare = ranks.max() + 1
                # Where training had rare levels, some new ones are to be expected.
                new = min(spare, _MOST_LEVELS) if category.pool is None else ranks[category.pool]
                yield name, np.append(ranks, [new, spare])[inputs.codes[name]], spare + 1

    def tally(self, terms: Terms, inputs: Inputs, eta: Floats, weights: Floats | None) -> Tally:
        """The weight of some rows in each band. The tallies of several chunks add up."""
        by_column = {
            name: np.bincount(bands, weights, count) * 1.0
            for name, bands, count in self._bands(terms, inputs)
        }
        return self._score_totals(eta, weights), by_column

    def stability(self, tally: Tally) -> Stability | None:
        """The stability indexes of the tallied rows; None for a baseline without bands."""
        if not self.score_shares:
            return None
        of_score, by_column = tally
        columns = {
            name: _stability_index(self.shares.get(name, []), totals)
            for name, totals in by_column.items()
        }
        return Stability(_stability_index(self.score_shares, of_score), columns)

    def outside(self, inputs: Inputs) -> tuple[int, dict[str, int]]:
        """How many rows have a number beyond its training range: in all, and by column."""
        rows = np.zeros(inputs.n_rows, bool)
        counts = {}
        for name in self.ranges.keys() & inputs.numbers.keys():
            values = _quantities(inputs, name)
            low, high = self.ranges[name]
            is_outside = (values < low) | (values > high)
            rows |= is_outside
            counts[name] = int(np.count_nonzero(is_outside))
        return int(np.count_nonzero(rows)), counts

    @cached_property
    def _fences(self) -> Floats:
        """The limits for extreme values, of shape (2, numbers)."""
        low, high = np.fromiter(chain(*self.ranges.values()), np.float64).reshape(-1, 2).T
        with np.errstate(over="ignore"):
            fences = np.array([low - (high - low), high + (high - low)])
        for k, name in enumerate(self.ranges):
            if name in self.fences:
                fences[:, k] = self.fences[name]
        return fences

    def has_extreme_values(self, inputs: Inputs) -> bool:
        """Whether any number lies beyond its fences. A few rows cost one comparison in all."""
        columns = [inputs.numbers[name] for name in self.ranges if name in inputs.numbers]
        if not columns or len(columns) < len(self.ranges):  # a sparse table is read as a matrix
            return False
        values = _column_ranges(columns) if inputs.n_rows > _FEW_ROWS else np.array(columns).T
        return bool(((values < self._fences[0]) | (values > self._fences[1])).any())

    def extreme_values(self, inputs: Inputs, terms: Terms) -> dict[str, Unseen]:
        """For each number, its values beyond the fences, as a code such as 999 would be.

        Dates are left to `new_dates`.
        """
        extreme = {}
        for name, low, high in zip(self.ranges, *self._fences, strict=True):
            if (values := inputs.numbers.get(name)) is not None and name not in terms.dates:
                shown = terms.number[name].shown
                beyond = values[(values < low) | (values > high)]
                names = tuple(map(shown, np.unique(beyond)[: SHOWN + 1]))
                extent = tuple(map(shown, self.ranges[name]))
                extreme[name] = Unseen(names, len(beyond), inputs.n_rows, "quantity", extent)
        return extreme


def _ranges_and_fences(
    terms: Terms, summaries: Mapping[str, Summary]
) -> tuple[dict[str, Ends], dict[str, Ends]]:
    """Each number's least and greatest value but for codes such as 999, and any unusual fences."""
    ranges: dict[str, Ends] = {}
    fences: dict[str, Ends] = {}
    for name, number in terms.number.items():
        if not isinstance(summary := summaries.get(name), NumberSummary):
            continue
        values = summary.extremes.values
        weights = summary.extremes.weights
        n_rows = weights * (
            summary.n_observed / (weights.sum() + summary.extremes.inner_weight or 1)
        )
        if number.special:
            is_quantity = ~are_among(values, number.special)
            values = values[is_quantity]
            n_rows = n_rows[is_quantity]
        if not len(values):
            continue
        low, high = ranges[name] = values.item(0), values.item(-1)
        if number.is_calendar:
            fences[name] = _calendar_fences(values, n_rows)
            continue
        wider = None
        if summary.n_observed >= 2 * _TAIL_RANK:
            inner = _at_rank(values, n_rows), _at_rank(values[::-1], n_rows[::-1])
            wider = _heavy_tailed_fences((low, high), inner)
        if summary.as_of is not None:
            lower, upper = wider or (low - (high - low), high + (high - low))
            # If no training date came after the as-of date, any that does is extreme.
            fences[name] = lower if low < 0 else 0.0, upper
        elif wider:
            fences[name] = wider
    return ranges, fences


def _at_rank(values: Floats, n_rows: Floats, rank: int = _TAIL_RANK) -> float:
    """The value at some `rank`, given a column's first distinct values and their rows."""
    return float(values.item(n_rows[:rank].cumsum()[:-1].searchsorted(rank)))


def _heavy_tailed_fences(ends: Ends, inner: Ends) -> Ends | None:
    """Wider fences for a column with a heavy tail, as incomes have; None for any other.

    `inner` has the values at `_TAIL_RANK` from its `ends`. A heavy tail grows by factors and not by
    steps, so its length is the factor by which it stretches the range.
    """
    low, high = ends
    span = high - low
    if not 0 < span < math.inf:
        return None
    shares = (high - inner[0]) / span, (inner[1] - low) / span
    down, up = (max(2, 1 / max(share**_TAIL_LENGTHS, 1 / _MOST_RANGES)) for share in shares)
    fences = high - down * span, low + up * span
    return fences if max(down, up) > 2 and math.isfinite(fences[1] - fences[0]) else None


def _calendar_fences(days: Floats, n_rows: Floats) -> Ends:
    """Fences for calendar days, given the first and last distinct `days` and their rows.

    They stand close, and the later one closest, since time moves every new row that way. Where
    many rows share the last day, the next day is already beyond it.
    """
    first, last = days.item(0), days.item(-1)
    tails = (
        _at_rank(days, n_rows) - first,
        last - _at_rank(days[::-1], n_rows[::-1], _TAIL_RANK // 2),
    )
    before, after = (min(_TAIL_LENGTHS * tail, last - first) for tail in tails)
    end_of_day = math.nextafter(math.floor(last + after) + 1, -math.inf)
    return float(math.floor(first - before)), end_of_day


def _column_ranges(columns: Sequence[Floats]) -> Floats:
    """Each column's least and greatest value that is not missing, of shape (2, len(columns))."""
    ranges = [(np.fmin.reduce(x, axis=1), np.fmax.reduce(x, axis=1)) for x in stacked(columns)]
    return np.concatenate(ranges, axis=1) if ranges else np.empty((2, 0))


def drift_level(
    index: float, n_rows: int
) -> Literal["stable", "within chance", "moving", "shifted"]:
    """The customary class of a population stability index, unless so few rows explain it."""
    if index < 0.1:
        return "stable"
    if index * n_rows < _CHANCE_DRIFT:
        return "within chance"
    return "moving" if index < 0.25 else "shifted"


def outside_range_notes(outside: tuple[int, dict[str, int]], rows: int) -> list[DataNote]:
    """A note on the counts from `Baseline.outside`, among so many `rows`, if any is positive."""
    count, by_column = outside
    columns = sorted(filter(by_column.get, by_column), key=lambda name: (-by_column[name], name))
    return [OutsideRange(count, rows, columns=tuple(columns))] if count else []


def _deciles(values: Floats, weights: Floats | None) -> list[float]:
    """The distinct, finite weighted deciles of the values that are not missing."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    running = np.cumsum(np.ones(len(order)) if weights is None else weights[order])
    ranks = np.outer(running[-1:], np.arange(1, _N_BANDS)).ravel() / _N_BANDS
    cuts = np.unique(values[order[np.searchsorted(running, ranks, side="right")]])
    return [cut for cut in cuts.tolist() if np.isfinite(cut)]


def _quantities(inputs: Inputs, name: str) -> Floats:
    """A numeric column, with NaN for its missing values and special codes.

    A sparse block gives each row's first entry, which tells a text's length, or NaN if it has none.
    """
    if (block := inputs.sparse.get(name)) is not None:
        firsts = np.append(block.values, np.nan)[block.starts[:-1]]
        return np.where(np.diff(block.starts) > 0, firsts, np.nan)
    values = inputs.numbers[name]
    return np.where(inputs.missing[name], np.nan, values) if name in inputs.missing else values


def _stability_index(shares: list[float], totals: Floats) -> float:
    """The population stability index of new rows' `totals` against the training `shares`."""
    if len(shares) != len(totals):
        raise InputError("The model file's baseline does not match its terms.")
    old = np.maximum(shares, _LEAST_SHARE)
    new = np.maximum(totals / totals.sum(), _LEAST_SHARE)
    return float((new - old) @ np.log(new / old))
