"""The geometry of a chart. Places are percentages, so text keeps its size at any width."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ogive.arrays import Floats
from ogive.report.layout import round_step
from ogive.report.page.wording import amount, place

MOST_SERIES = 6  # that colours and dashes can tell apart
_YEAR = 365.2425
_MOST_LETTERS = 24  # in all the labels of an axis, with a space after each


@dataclass(frozen=True)
class Ruler:
    """A range from `low` to `high`, with labelled values."""

    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        """How far along a value lies, in percent. Far outside, it is only known to be outside."""
        return round(min(max(100 * (value - self.low) / (self.high - self.low), -900), 999), 2)


def round_values(low: float, high: float, most: int = 5) -> list[float]:
    """Round values within a range."""
    step = round_step(high - low, most)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [k * step for k in range(first, last + 1)]


def number_axis(title: str, low: float, high: float) -> Ruler:
    """An axis of plain numbers."""
    for most in (5, 4, 3, 2):
        ticks = [(value, place(value, high - low)) for value in round_values(low, high, most)]
        if sum(len(label) + 1 for _, label in ticks) <= _MOST_LETTERS:
            break
    return Ruler(title, low, high, ticks)


def date_axis(title: str, low: float, high: float) -> Ruler:
    """An axis of days since 1970."""
    if _YEAR / 3 < high - low < 5 * _YEAR:
        inner = (low + (high - low) * np.array([0.3, 0.9])).astype(np.int64)
        months = inner.astype("datetime64[D]").astype("datetime64[M]")
        days = months.astype("datetime64[D]").astype(float).tolist()
        return Ruler(title, low, high, list(zip(days, map(str, months), strict=True)))
    if high - low < _YEAR:
        days = np.unique(np.ceil(low + (high - low) * np.array([0.15, 0.8]))).tolist()
        return Ruler(title, low, high, [(day, place(day, 1, True)) for day in days if day <= high])
    years = round_values(1970 + low / _YEAR, 1970 + high / _YEAR)
    return Ruler(title, low, high, [((year - 1970) * _YEAR, f"{year:.0f}") for year in years])


def share_axis(title: str, largest: float = 1.0, most: int = 5) -> Ruler:
    """An axis of percentages from 0 to a round value that is at least `largest`."""
    largest = min(max(largest, 1e-6), 1.0)
    step = round_step(largest)
    high = math.ceil(largest / step - 1e-9) * step
    return Ruler(title, 0, high, [(v, f"{amount(100 * v)}%") for v in round_values(0, high, most)])


@dataclass(frozen=True, eq=False)
class Series:
    """A line with a band between two rows of `limits`, or dots with whiskers.

    `style` is the number of its colour, dashes and marker, or "guide".
    """

    label: str
    x: Floats
    y: Floats
    style: int | str = 0
    limits: Floats | None = None
    dots: bool = False
    #: Whether it is only there to be compared with.
    faint: bool = False


@dataclass(frozen=True)
class Chart:
    """`bars` are the relative numbers of rows along x."""

    title: str
    x: Ruler
    y: Ruler
    series: list[Series]
    note: str = ""
    bars: list[float] = field(default_factory=list)
    #: The name by which the slider moves its marker.
    cursor: str = ""

    def band(self, x: Floats, limits: Floats) -> str:
        """The outline of a band."""
        return self.line(np.r_[x, x[::-1]], np.r_[limits[0], limits[1, ::-1]])

    def whisker(self, x: float, limits: Floats) -> str:
        """The two ends of a dot's whisker."""
        return self.line(np.full(2, x), limits)

    def places(self, x: Floats, y: Floats) -> list[tuple[float, float]]:
        """Points as percentages from the top left corner, without those that are undefined."""
        known = np.isfinite(x) & np.isfinite(y)
        pairs = zip(x[known].tolist(), y[known].tolist(), strict=True)
        return [(self.x.at(across), round(100 - self.y.at(up), 2)) for across, up in pairs]

    def line(self, x: Floats, y: Floats) -> str:
        """The same points, as SVG lists them."""
        return " ".join(f"{across:g},{down:g}" for across, down in self.places(x, y))


@dataclass(frozen=True)
class Ladder:
    """A rung for each level, as high as its name needs. Each series has a `y` for each, or NaN."""

    title: str
    axis: Ruler
    levels: list[str]
    series: list[Series]
    note: str = ""

    def marks(self, level: int) -> Iterator[tuple[Series, float, float, list[float]]]:
        """Each series with its place along a rung and down it, and any ends of its whisker."""
        for k, own in enumerate(self.series):
            ends = np.empty(0) if own.limits is None else own.limits[:, level]
            if np.isfinite(own.y[level]):
                down = round(15 + 70 * (k + 0.5) / len(self.series))
                whisker = [self.axis.at(end) for end in ends[np.isfinite(ends)].tolist()]
                yield own, self.axis.at(float(own.y[level])), down, whisker
