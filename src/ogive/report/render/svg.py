"""The geometry with which the HTML report's templates draw a chart.

Positions are percentages of the plotting area, or *frame*, so that text keeps its size at any
width. A date is a number of days since 1970.
"""

import base64
import math
import struct
import zlib
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.report.charts import HISTOGRAM_HEIGHT, Axis, Chart, Contour, Regions, Tick, round_values
from ogive.report.formatting import amount, value_label
from ogive.tables.formatting import spell_day

_YEAR: Final = 365.2425  # days
_MAX_CHARACTERS: Final = 24  # in all the labels of an axis, with a space after each


def position(axis: Axis, value: float) -> float:
    """How far along an axis a value lies, in percent, clipped to about nine frames outside."""
    assert axis.limits is not None
    low, high = axis.limits
    if axis.kind == "log":
        low, high, value = (math.log(max(x, 1e-300)) for x in (low, high, value))
    return round(min(max(100 * float(value - low) / float(high - low), -900), 999), 2)


def ticks(axis: Axis, most: int = 5) -> list[Tick]:
    """An axis's own ticks, or else round values that divide it into at most `most` steps.

    An axis of numbers gets fewer steps if its labels would be too long together. One of dates
    ignores `most`.
    """
    if axis.ticks is not None:
        return list(axis.ticks)
    assert axis.limits is not None
    low, high = axis.limits
    if axis.kind == "date":
        return _date_ticks(low, high)
    if axis.kind == "percent":
        return [Tick(share, f"{amount(100 * share)}%") for share in round_values(low, high, most)]
    for steps in range(most, 1, -1):
        chosen = [Tick(x, value_label(x, high - low)) for x in round_values(low, high, steps)]
        if sum(len(tick.label) + 1 for tick in chosen) <= _MAX_CHARACTERS:
            break
    return [tick for tick in chosen if axis.kind != "integer" or tick.value % 1 == 0]


def _date_ticks(low: float, high: float) -> list[Tick]:
    """Ticks on up to two days, on two months or on round years, as the span of dates grows."""
    if high - low <= _YEAR / 3:
        days = np.unique(np.ceil(low + (high - low) * np.array([0.15, 0.8]))).tolist()
        return [Tick(day, spell_day(day)) for day in days if day <= high]
    if high - low < 5 * _YEAR:
        inner = (low + (high - low) * np.array([0.3, 0.9])).astype(np.int64)
        months = inner.astype("datetime64[D]").astype("datetime64[M]")
        days = months.astype("datetime64[D]").astype(float).tolist()
        return [Tick(day, str(month)) for day, month in zip(days, months, strict=True)]
    years = round_values(1970 + low / _YEAR, 1970 + high / _YEAR)
    return [Tick((year - 1970) * _YEAR, f"{year:.0f}") for year in years]


def places(chart: Chart, x: Floats, y: Floats) -> list[tuple[float, float]]:
    """Points as percentages from the top left corner, without those that are undefined."""
    is_known = ~(np.isnan(x) | np.isnan(y))
    return [
        (position(chart.x, across), round(100 - position(chart.y, up), 2))
        for across, up in zip(x[is_known].tolist(), y[is_known].tolist(), strict=True)
    ]


def line(chart: Chart, x: Floats, y: Floats) -> str:
    """The points that are defined, in percent from the top left corner, as SVG lists them."""
    return " ".join(f"{across:g},{down:g}" for across, down in places(chart, x, y))


def band(chart: Chart, x: Floats, limits: Floats) -> str:
    """The outline of a band, as SVG lists points. `limits` has shape (2, len(x))."""
    return line(chart, np.r_[x, x[::-1]], np.r_[limits[0], limits[1, ::-1]])


def whisker(chart: Chart, x: float, limits: Floats) -> str:
    """The two ends of a dot's whisker."""
    return line(chart, np.full(2, x), limits)


def histogram(chart: Chart) -> str:
    """The outline of a chart's histogram, as a path."""
    assert chart.histogram is not None
    low, high, counts = chart.histogram
    left, *edges = (position(chart.x, x) for x in np.linspace(low, high, len(counts) + 1))
    tops = 100 * (1 - HISTOGRAM_HEIGHT * counts / counts.max())
    steps = "".join(f"V{top:.1f}H{edge:g}" for top, edge in zip(tops, edges, strict=True))
    return f"M{left:g} 100{steps}V100Z"


def contour_points(regions: Regions, contour: Contour) -> tuple[Floats, Floats]:
    """The x and y at which a contour crosses the grid. Points 2k and 2k + 1 share a cell.

    This is marching squares: a side is crossed if its corners lie on either side of the level,
    at a place found by linear interpolation.
    """
    height = contour.values - contour.level
    corners = np.stack([height[:-1, :-1], height[:-1, 1:], height[1:, 1:], height[1:, :-1]], -1)
    following = np.roll(corners, -1, axis=-1)
    rows, columns, sides = crossed = np.nonzero((corners > 0) != (following > 0))
    along = corners[crossed] / (corners[crossed] - following[crossed])
    # `sides + along` runs from 0 to 4 round a cell, anticlockwise from its bottom left corner.
    right = np.interp(sides + along, range(5), [0, 1, 1, 0, 0])
    up = np.interp(sides + along, range(5), [0, 0, 1, 1, 0])
    x = np.interp(columns + right, range(len(regions.x)), regions.x)
    return x, np.interp(rows + up, range(len(regions.y)), regions.y)


def image(regions: Regions) -> str:
    """The classes' decision regions as a PNG in a data: URL, so the page needs no other file."""
    pixels = (255 * regions.pixels()[::-1]).round().astype(np.uint8)
    height, width, _ = pixels.shape
    scanlines = b"".join(b"\0" + row.tobytes() for row in pixels)  # 0 means "not filtered"
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0),  # 8-bit RGBA
        b"IDAT" + zlib.compress(scanlines),
        b"IEND",
    ]
    # A chunk is written between its length, which omits the four letters of its type, and its CRC.
    png = b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
