"""The geometry of a chart. Places are percentages, so text keeps its size at any width."""

import math
from dataclasses import dataclass, field

import numpy as np

from ogive.arrays import Floats
from ogive.report.page.wording import amount, place

_YEAR = 365.2425


@dataclass(frozen=True)
class Axis:
    """A range from `low` to `high`, with labelled values."""

    title: str
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        """How far along a value lies, in percent. Far outside, it is only known to be outside."""
        return round(min(max(100 * (value - self.low) / (self.high - self.low), -900), 999), 2)


def round_step(span: float, most: int = 5) -> float:
    """The smallest round step of which `most` cover the span."""
    power = 10.0 ** math.floor(math.log10(span / most))
    return next(k * power for k in (1, 2, 5, 10) if k * power * most >= span * (1 - 1e-9))


def round_values(low: float, high: float, most: int = 5) -> list[float]:
    """Round values within a range."""
    step = round_step(high - low, most)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [k * step for k in range(first, last + 1)]


def number_axis(title: str, low: float, high: float) -> Axis:
    """An axis of plain numbers."""
    ticks = [(value, place(value, high - low)) for value in round_values(low, high)]
    return Axis(title, low, high, ticks)


def date_axis(title: str, low: float, high: float) -> Axis:
    """An axis of days since 1970."""
    if high - low < 5 * _YEAR:
        days = np.unique(np.ceil(low + (high - low) * np.array([0.15, 0.8]))).tolist()
        return Axis(title, low, high, [(day, place(day, 1, True)) for day in days if day <= high])
    years = round_values(1970 + low / _YEAR, 1970 + high / _YEAR)
    return Axis(title, low, high, [((year - 1970) * _YEAR, f"{year:.0f}") for year in years])


def share_axis(title: str, largest: float = 1.0, most: int = 5) -> Axis:
    """An axis of percentages from 0 to a round value that is at least `largest`."""
    largest = min(max(largest, 1e-6), 1.0)
    step = round_step(largest)
    high = math.ceil(largest / step - 1e-9) * step
    return Axis(title, 0, high, [(v, f"{amount(100 * v)}%") for v in round_values(0, high, most)])


@dataclass(frozen=True, eq=False)
class Series:
    """A line with a band from `low` to `high`, or dots with whiskers.

    `style` is the number of its colour, dashes and marker, or "guide".
    """

    label: str
    x: Floats
    y: Floats
    style: int | str = 0
    low: Floats | None = None
    high: Floats | None = None
    dots: bool = False


@dataclass(frozen=True)
class Chart:
    """`source` names the rows that it shows. `bars` are the relative numbers of rows along x.

    A chart of `levels` has them down its side, so its whiskers lie along x.
    """

    title: str
    source: str
    x: Axis
    y: Axis
    series: list[Series]
    note: str = ""
    bars: list[float] = field(default_factory=list)
    levels: bool = False
    #: The name by which the slider moves its marker.
    cursor: str = ""

    def line(self, series: Series) -> str:
        """The points of a series, as SVG lists them."""
        return self._points(series.x, series.y)

    def band(self, series: Series) -> str:
        """The outline of its band."""
        if series.low is None or series.high is None:
            return ""
        return self._points(np.r_[series.x, series.x[::-1]], np.r_[series.low, series.high[::-1]])

    def whiskers(self, series: Series) -> list[str]:
        """The two ends of each dot's whisker."""
        if series.low is None or series.high is None:
            return []
        ends = np.column_stack([series.low, series.high])
        if self.levels:
            return [self._points(x, np.full(2, y)) for x, y in zip(ends, series.y, strict=True)]
        return [self._points(np.full(2, x), y) for x, y in zip(series.x, ends, strict=True)]

    def places(self, x: Floats, y: Floats) -> list[tuple[float, float]]:
        """Points as percentages from the top left corner, without those that are undefined."""
        known = np.isfinite(x) & np.isfinite(y)
        pairs = zip(x[known].tolist(), y[known].tolist(), strict=True)
        return [(self.x.at(across), round(100 - self.y.at(up), 2)) for across, up in pairs]

    def _points(self, x: Floats, y: Floats) -> str:
        return " ".join(f"{across:g},{down:g}" for across, down in self.places(x, y))
