"""What a model keeps of its training rows, to tell when new ones have drifted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Final, Literal

import numpy as np
from msgspec import structs

from ogive._util.arrays import Floats, Ints
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive.model.scorecard_scale import binned
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import number_bins
from ogive.model.terms.inputs import SHOWN, Inputs, Record, Unseen
from ogive.tables.notes import OutsideRange
from ogive.tables.summaries import NumberSummary, Summary

_BANDS, _MOST_LEVELS, _LEAST_SHARE = 10, 20, 1e-4
_CHANCE_DRIFT: Final = 16.9  # the 0.95 quantile of chi-squared, for ten bands
_FEW_ROWS = 256
#: The weight of some rows in each band of the score, and of each column.
Tally = tuple[Floats, dict[str, Floats]]


@dataclass(frozen=True)
class Stability:
    """Population stability indexes. Under 0.1 is usually read as stable, and over 0.25 as not."""

    score: float
    columns: dict[str, float]


class Baseline(Record, dict=True):
    """Where the score and the numbers are cut into bands, and the training rows' shares in those.

    The score is minus the log-odds, which rises with a card's points. A model of more classes,
    or an estimator's, has no bands: it keeps only the numbers' `ranges`.
    """

    score_cuts: list[float]
    score_shares: list[float]
    cuts: dict[str, list[float]]
    shares: dict[str, list[float]]
    ranges: dict[str, tuple[float, float]]

    @classmethod
    def of(
        cls,
        terms: Terms,
        inputs: Inputs,
        scores: Floats,
        weights: Floats | None,
        summaries: Mapping[str, Summary],
    ) -> "Baseline":
        """From some training rows, and the summaries of them all."""
        names = [] if binned(terms) else [name for name in terms.columns() if name in terms.number]
        cuts = {name: _tenths(_quantities(inputs, name), weights) for name in names}
        bands = cls(_tenths(-scores[:, 0], weights), [], cuts, {}, _ranges(terms, summaries))
        score, columns = bands.tally(terms, inputs, scores, weights)
        shares = {name: (own / own.sum()).tolist() for name, own in columns.items()}
        return structs.replace(bands, score_shares=(score / score.sum()).tolist(), shares=shares)

    @classmethod
    def of_ranges(cls, terms: Terms, summaries: Mapping[str, Summary]) -> "Baseline":
        """One without bands."""
        return cls([], [], {}, {}, _ranges(terms, summaries))

    def _bands(self, terms: Terms, inputs: Inputs) -> Iterator[tuple[str, Ints, int]]:
        """For each column, the band of each row and the number of bands."""
        bins = {own.column: own for own in binned(terms)}
        for name in terms.columns():
            if name in bins:
                yield name, bins[name].places(inputs), len(bins[name].points)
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

    def tally(self, terms: Terms, inputs: Inputs, scores: Floats, weights: Floats | None) -> Tally:
        """That of some rows. Tallies add up."""
        places = np.searchsorted(self.score_cuts, -scores[:, 0], side="right")
        return np.bincount(places, weights, len(self.score_cuts) + 1) * 1.0, {
            name: np.bincount(bands, weights, count) * 1.0
            for name, bands, count in self._bands(terms, inputs)
        }

    def stability(self, tally: Tally) -> Stability | None:
        """How far the tallied rows are from the training rows, if it has their bands."""
        if not self.score_shares:
            return None
        columns = {name: _index(self.shares.get(name, []), own) for name, own in tally[1].items()}
        return Stability(_index(self.score_shares, tally[0]), columns)

    def outside(self, inputs: Inputs) -> tuple[int, dict[str, int]]:
        """How many rows have a number beyond its training range: in all, and by column."""
        rows, counts = np.zeros(inputs.n_rows, bool), {}
        for name in self.ranges.keys() & inputs.numbers.keys():
            values, (low, high) = _quantities(inputs, name), self.ranges[name]
            rows |= (own := (values < low) | (values > high))
            counts[name] = int(np.count_nonzero(own))
        return int(np.count_nonzero(rows)), counts

    @cached_property
    def _fences(self) -> Floats:
        """Of shape (2, numbers): each range, widened on both sides by its own length."""
        low, high = np.reshape([*self.ranges.values()], (-1, 2)).T
        with np.errstate(over="ignore"):
            return np.array([low - (high - low), high + (high - low)])

    def has_extreme_values(self, inputs: Inputs) -> bool:
        """Whether any number lies beyond its fences. A few rows cost one comparison in all."""
        columns = [inputs.numbers[name] for name in self.ranges if name in inputs.numbers]
        if not columns or len(columns) < len(self.ranges):  # a sparse table is read as a matrix
            return False
        if inputs.n_rows > _FEW_ROWS:
            columns = [np.array([np.fmin.reduce(x), np.fmax.reduce(x)]) for x in columns]
        values = np.array(columns).T
        return bool(((values < self._fences[0]) | (values > self._fences[1])).any())

    def extreme_values(self, inputs: Inputs, terms: Terms) -> dict[str, Unseen]:
        """For each number, its values beyond the fences, as a code such as 999 would be."""
        far = {}
        for name, low, high in zip(self.ranges, *self._fences, strict=True):
            if (values := inputs.numbers.get(name)) is not None:
                shown = terms.number[name].shown
                beyond = values[(values < low) | (values > high)]
                names = tuple(map(shown, np.unique(beyond)[: SHOWN + 1]))
                extent = tuple(map(shown, self.ranges[name]))
                far[name] = Unseen(names, len(beyond), inputs.n_rows, "quantity", extent)
        return far


def _ranges(terms: Terms, summaries: Mapping[str, Summary]) -> dict[str, tuple[float, float]]:
    """Each number's least and greatest value, but for its special codes."""
    ranges: dict[str, tuple[float, float]] = {}
    for name, number in terms.number.items():
        if isinstance(whole := summaries.get(name), NumberSummary):
            ends = [x for x in whole.extremes.values.tolist() if x not in number.special]
            ranges |= {name: (ends[0], ends[-1])} if ends else {}
    return ranges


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
    """Any note on what `Baseline.outside` counted among so many rows."""
    count, by_column = outside
    columns = sorted(filter(by_column.get, by_column), key=lambda name: (-by_column[name], name))
    return [OutsideRange(count, rows, columns=tuple(columns))] if count else []


def _tenths(values: Floats, weights: Floats | None) -> list[float]:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    running = np.cumsum(np.ones(len(order)) if weights is None else weights[order])
    ranks = np.outer(running[-1:], np.arange(1, _BANDS)).ravel() / _BANDS
    cuts = np.unique(values[order[np.searchsorted(running, ranks, side="right")]])
    return [cut for cut in cuts.tolist() if np.isfinite(cut)]


def _quantities(inputs: Inputs, name: str) -> Floats:
    values = inputs.numbers[name]
    return np.where(inputs.missing[name], np.nan, values) if name in inputs.missing else values


def _index(shares: list[float], totals: Floats) -> float:
    if len(shares) != len(totals):
        raise InputError("The model file's baseline does not match its terms.")
    old, new = (np.maximum(own, _LEAST_SHARE) for own in (np.array(shares), totals / totals.sum()))
    return float((new - old) @ np.log(new / old))
