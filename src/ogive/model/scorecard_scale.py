"""A credit scorecard's scale of points, and its bins as the lines of a printed card.

A scorecard cuts each column into bins, and gives each bin whole points. A row's *score* is its
total of points, which is linear in the log-odds: more points mean less risk.
"""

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
    """The linear scale between a scorecard's points and the event's log-odds.

    At a score of `points`, the odds against the event are `odds`, and `double` more points double
    them. A row's score is `base` plus the points of its bins.
    """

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
        """The change in the event's log-odds for each further point."""
        return -math.log(2) / self.double

    @property
    def origin(self) -> float:
        """The event's log-odds at a score of zero."""
        return -math.log(self.odds) - self.slope * self.points

    def log_odds(self, scores: Floats) -> Floats:
        """The event's log-odds at some scores."""
        return self.origin + self.slope * scores

    def scores(self, log_odds: Floats) -> Floats:
        """The whole scores that are nearest to some log-odds of the event."""
        return np.rint((log_odds - self.origin) / self.slope)

    def coefficients(self, terms: Terms) -> Floats:
        """The card as a logistic model, of shape (1, 1 + terms), whose columns are the points."""
        return np.array([[self.origin + self.slope * self.base] + [self.slope] * len(terms.terms)])


@dataclass(frozen=True)
class Bin:
    """One line of a printed card: a bin's label, its training rows and events, and its points.

    Its `kind` is "range", for numbers from `low` up to `high`; "levels"; "special", for a special
    code; or "gap", which is the saved name for missing values.
    """

    column: str
    bin: str
    kind: str
    low: float | None
    high: float | None
    levels: list[str] | list[float] | None
    rows: float
    events: float
    points: int


#: The fields of a `Bin` from `bin` to `levels`.
_Described = tuple[str, str, float | None, float | None, list[str] | list[float] | None]


def binned(terms: Terms) -> list[Bins]:
    """The binned factors among some terms. Only a scorecard has any."""
    return [factor for term in terms.terms for factor in term.factors if isinstance(factor, Bins)]


def bins_of(terms: Terms) -> Iterator[Bin]:
    """A card's lines. Values that training never saw have none, unless they are special codes."""
    for factor in binned(terms):
        described = _of_levels(terms, factor) if factor.groups else _of_numbers(terms, factor)
        for description, rows, events, points in zip(
            described, factor.rows, factor.events, factor.points, strict=False
        ):
            rows, events = (int(x) if x % 1 == 0 else x for x in (rows, events))
            yield Bin(factor.column, *description, rows, events, points)


def _of_levels(terms: Terms, factor: Bins) -> Iterator[_Described]:
    """Describe each bin of a category. A bin with no level is that of the missing values."""
    source = terms.category[factor.column]
    members: list[list[str]] = [[] for _ in factor.points[:-1]]
    for level, code in source.spellings().items():
        members[factor.groups[code]].append(level)
    for levels in members:
        label = ", ".join(f'"{level}"' if "," in level else level for level in levels)
        if levels:
            yield label, "levels", None, None, levels
        else:
            yield source.levels[source.missing_level or 0], "gap", None, None, None


def _of_numbers(terms: Terms, factor: Bins) -> Iterator[_Described]:
    """Describe each bin of a number: its ranges, its special codes and any missing values."""
    encoder = terms.number[factor.column]
    for low, high in zip([None, *factor.cuts], [*factor.cuts, None], strict=True):
        yield encoder.range_label(low, high), "range", low, high, None
    for code in factor.codes:
        yield f"code {spell(code)}", "special", None, None, [code]
    if factor.rows[-1]:
        yield "(missing)", "gap", None, None, None
