"""A scorecard's scale, and its bins as people read them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.checks import require_number
from ogive._util.errors import option
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import Bins
from ogive.model.terms.inputs import Record
from ogive.tables.formatting import spell


class Card(Record):
    """At a score of `points`, the odds against the event are `odds`, and `double` more points
    double them. A row's score is `base` and the points of its bins."""

    points: float
    odds: float
    double: float
    base: int

    def __post_init__(self) -> None:
        require_number(option("points"), self.points, -1e9, 1e9)
        require_number(option("odds"), self.odds, 0, 1e9, above=True)
        require_number(option("double"), self.double, 1, 1e6)

    @property
    def slope(self) -> float:
        """The event's log-odds for each point."""
        return -math.log(2) / self.double

    @property
    def origin(self) -> float:
        """Its log-odds at a score of zero."""
        return -math.log(self.odds) - self.slope * self.points

    def log_odds(self, scores: Floats) -> Floats:
        """Those of the event."""
        return self.origin + self.slope * scores

    def scores(self, log_odds: Floats) -> Floats:
        """The nearest whole scores."""
        return np.rint((log_odds - self.origin) / self.slope)

    def coefficients(self, terms: Terms) -> Floats:
        """The linear model that it is, whose design columns are the points."""
        return np.array([[self.origin + self.slope * self.base] + [self.slope] * len(terms.terms)])


@dataclass(frozen=True)
class Bin:
    """A line of a card. Its `kind` is range, levels, special or gap."""

    column: str
    bin: str
    kind: str
    low: float | None
    high: float | None
    levels: list[str] | list[float] | None
    rows: float
    events: float
    points: int


_Described = tuple[str, str, float | None, float | None, list[str] | list[float] | None]


def binned(terms: Terms) -> list[Bins]:
    """The factors of a card."""
    return [own for term in terms.terms for own in term.factors if isinstance(own, Bins)]


def bins_of(terms: Terms) -> Iterator[Bin]:
    """A card's lines. Values that training never saw have none, unless they are special codes."""
    for own in binned(terms):
        described = _of_levels(terms, own) if own.groups else _of_numbers(terms, own)
        for about, rows, events, points in zip(
            described, own.rows, own.events, own.points, strict=False
        ):
            rows, events = (int(x) if x % 1 == 0 else x for x in (rows, events))
            yield Bin(own.column, *about, rows, events, points)


def _of_levels(terms: Terms, own: Bins) -> Iterator[_Described]:
    source = terms.category[own.column]
    members: list[list[str]] = [[] for _ in own.points[:-1]]
    for level, code in source.spellings().items():
        members[own.groups[code]].append(level)
    for levels in members:
        label = ", ".join(f'"{level}"' if "," in level else level for level in levels)
        if levels:
            yield label, "levels", None, None, levels
        else:
            yield source.levels[source.missing_level or 0], "gap", None, None, None


def _of_numbers(terms: Terms, own: Bins) -> Iterator[_Described]:
    encoder = terms.number[own.column]
    for low, high in zip([None, *own.cuts], [*own.cuts, None], strict=True):
        yield encoder.range_label(low, high), "range", low, high, None
    for code in own.codes:
        yield f"code {spell(code)}", "special", None, None, [code]
    if own.rows[-1]:
        yield "(missing)", "gap", None, None, None
