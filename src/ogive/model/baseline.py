"""What a two-class model keeps of its training rows, to tell when new ones have drifted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.errors import InputError
from ogive.model.card import binned
from ogive.tables import NumberSummary, Summary
from ogive.terms import Inputs, Terms
from ogive.terms.bins import number_bins
from ogive.terms.inputs import Record

_BANDS, _MOST_LEVELS, _LEAST_SHARE = 10, 20, 1e-4
#: The weight of some rows in each band of the score, and of each column.
Tally = tuple[Floats, dict[str, Floats]]


class Bands(Record):
    """The training rows' shares between some `cuts`, and last the share without a quantity."""

    cuts: list[float]
    shares: list[float]

    def __post_init__(self) -> None:
        if len(self.shares) != len(self.cuts) + 2:
            raise InputError("Its baseline's shares do not match its cuts")

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Bands":
        """Cut at the values' tenths."""
        is_known, cuts = ~np.isnan(values), []
        if is_known.any():
            order = np.argsort(known := values[is_known])
            running = np.cumsum(
                np.ones(len(known)) if weights is None else weights[is_known][order]
            )
            ranks = np.arange(1, _BANDS) * running[-1] / _BANDS
            cuts = np.unique(known[order[np.searchsorted(running, ranks, "right")]]).tolist()
        totals = np.bincount(number_bins(values, cuts, []), weights, len(cuts) + 2)
        return cls(cuts, (totals / totals.sum()).tolist())


@dataclass(frozen=True)
class Stability:
    """Population stability indexes. Under 0.1 is usually read as stable, and over 0.25 as not."""

    score: float
    columns: dict[str, float]


class Baseline(Record):
    """The score's bands are of minus the log-odds, which rise with a card's points.

    A card's columns need no bands, and neither do categories, whose inputs have their shares.
    """

    score: Bands
    numbers: dict[str, Bands]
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
        ranges: dict[str, tuple[float, float]] = {}
        for name, number in terms.number.items():
            if isinstance(whole := summaries.get(name), NumberSummary):
                ends = np.setdiff1d(whole.extremes.values, number.special).tolist()
                ranges |= {name: (ends[0], ends[-1])} if ends else {}
        numbers = {name: Bands.of(_quantities(inputs, name), weights) for name in names}
        return cls(Bands.of(-scores[:, 0], weights), numbers, ranges)

    def _columns(self, terms: Terms, inputs: Inputs) -> Iterator[tuple[str, Floats, Ints]]:
        """Each column's training shares, and the band of each row."""
        for own in binned(terms):
            yield own.column, np.divide(own.rows, sum(own.rows)), own.places(inputs)
        for name in [] if binned(terms) else terms.columns():
            if (bands := self.numbers.get(name)) is not None:
                yield (
                    name,
                    np.array(bands.shares),
                    number_bins(_quantities(inputs, name), bands.cuts, []),
                )
            elif name in terms.category:  # rare levels share a band, or chance would pass for drift
                shares = np.array(terms.category[name].shares)
                ranks = np.argsort(np.argsort(-shares, kind="stable")).clip(max=_MOST_LEVELS)
                unseen = [ranks.max() + 1] * 2
                places = np.append(ranks, unseen)[inputs.codes[name]]
                yield name, np.append(np.bincount(ranks, shares), 0), places

    def tally(self, terms: Terms, inputs: Inputs, scores: Floats, weights: Floats | None) -> Tally:
        """That of some rows. Tallies add up."""
        places = number_bins(-scores[:, 0], self.score.cuts, [])
        return np.bincount(places, weights, len(self.score.shares)) * 1.0, {
            name: np.bincount(places, weights, len(shares)) * 1.0
            for name, shares, places in self._columns(terms, inputs)
        }

    def stability(self, terms: Terms, tally: Tally) -> Stability:
        """How far the tallied rows are from the training rows."""
        nothing = Inputs(0, dict.fromkeys(terms.number, np.empty(0)))
        nothing.codes = dict.fromkeys(terms.category, np.empty(0, np.int32))
        columns = {n: _index(shares, tally[1][n]) for n, shares, _ in self._columns(terms, nothing)}
        return Stability(_index(np.array(self.score.shares), tally[0]), columns)

    def outside(self, inputs: Inputs) -> tuple[int, dict[str, int]]:
        """How many rows have a number beyond its training range: in all, and by column."""
        rows, counts = np.zeros(inputs.n_rows, bool), {}
        for name in self.ranges.keys() & inputs.numbers.keys():
            values, (low, high) = _quantities(inputs, name), self.ranges[name]
            rows |= (own := (values < low) | (values > high))
            counts[name] = int(np.count_nonzero(own))
        return int(np.count_nonzero(rows)), counts


def _quantities(inputs: Inputs, name: str) -> Floats:
    values = inputs.numbers[name]
    return np.where(inputs.gaps[name], np.nan, values) if name in inputs.gaps else values


def _index(shares: Floats, totals: Floats) -> float:
    old, new = (np.maximum(own, _LEAST_SHARE) for own in (shares, totals / totals.sum()))
    return float((new - old) @ np.log(new / old))
