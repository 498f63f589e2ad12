"""The pictures of sweeps: a chart for each, and all their ranges in one."""

from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup

from ogive.report.page.charts import Chart, Ladder, Ruler, date_axis, number_axis, share_axis
from ogive.report.page.columns import Predictors
from ogive.report.page.sweeps import Sweep, Sweeper
from ogive.report.page.wording import listing, percent, say

_BARS, _MOST_RANGES = 24, 6


@dataclass(frozen=True)
class Range:
    """The lowest and highest probability along a column, and the words for where they are."""

    name: Markup
    low: float
    high: float
    ends: Markup


@dataclass(frozen=True)
class Overview:
    """The ranges of the strongest columns, about the `typical` row's probability."""

    axis: Ruler
    ranges: list[Range]
    typical: float | None
    note: Markup


def overview(sweeper: Sweeper, sweeps: list[Sweep]) -> Overview | None:
    """None if no column moves the probability."""
    free = [found for found in sweeps if found.column not in sweeper.tangled]
    if not (ranges := [own for found in free if (own := _range(sweeper, found))][:_MOST_RANGES]):
        return None
    typical, notes = sweeper.typical(sweeps[0].k), []
    axis = share_axis("", np.nanmax([typical, *(own.high for own in ranges)]))
    if is_defined := not np.isnan(typical):
        notes.append(say(f"The upright mark is the typical row, at {percent(typical)}."))
    if related := sweeper.columns.related([found.column for found in free]):
        notes.append(say("In the data, {} seldom vary alone.", listing(related, 4)))
    if tangled := [found.column for found in sweeps if found.column in sweeper.tangled]:
        notes.append(say("Left out, since they cannot vary alone: {}.", listing(tangled)))
    return Overview(axis, ranges, typical if is_defined else None, Markup(" ").join(notes))


def _range(sweeper: Sweeper, found: Sweep) -> Range | None:
    if (line := found.main) is None:
        return None
    # On a level stretch, the value that is nearest to the other end says most.
    lows, highs = (np.flatnonzero(line.y == y) for y in (line.y.min(), line.y.max()))
    first, last = (lows[-1], highs[0]) if lows[0] < highs[0] else (lows[0], highs[-1])
    form = "at {}" if found.levels is None else "for {}"
    ends = [
        (line.y[k].item(), say(form, sweeper.label(found.column, line.x[k].item())))
        for k in (first, last)
    ]
    if not found.split:
        ends += [(p, say(f"if {cause}")) for cause, p in found.gaps.items()]
    (low, start), (high, end) = min(ends), max(ends)
    if low == high:
        return None
    name = say("{}", sweeper.columns.label(found.column))
    if found.split:
        name += say(
            " <small>where {} is {}</small>", sweeper.columns.label(found.split), line.label
        )
    return Range(name, low, high, say(f"{percent(low)} {{}} → {percent(high)} {{}}", start, end))


def effect_charts(columns: Predictors, sweeps: list[Sweep]) -> list[Chart | Ladder]:
    """A chart for each. They share a scale, so that their slopes can be compared."""
    lines = [line for found in sweeps for line in (*found.lines, *found.others)]
    tops = [line.y if line.limits is None else line.limits[1] for line in lines]
    scale = share_axis("Probability", max((np.nan_to_num(top).max() for top in tops), default=1))
    return [_chart(columns, found, scale) for found in sweeps]


def _chart(columns: Predictors, found: Sweep, scale: Ruler) -> Chart | Ladder:
    name, note = found.column, _note(columns, found)
    names = [columns.label(own) for own in (name, found.split) if own]
    title = say("{}, by {}" if found.split else "{}", *names)
    series = sorted([*found.lines, *found.others], key=lambda line: line.style)
    if found.levels is not None:
        return Ladder(
            title, share_axis(scale.title, scale.high, most=3), found.levels, series, note
        )
    low, high = found.points[[0, -1]].tolist()
    x = (date_axis if name in columns.dates else number_axis)("", low, high)
    values, weights = columns.present(name)
    if name not in columns.dates and not (values % 1).any():
        x = replace(x, ticks=[tick for tick in x.ticks if tick[0] % 1 == 0])
    inner_edges = np.linspace(low, high, _BARS + 1)[1:-1]
    totals = np.bincount(np.digitize(values, inner_edges), weights, _BARS)
    return Chart(title, x, scale, series, note, (totals / totals.max()).round(3).tolist())


def _note(columns: Predictors, found: Sweep) -> Markup:
    notes = [say(f"{cause.capitalize()}: {percent(p)}.") for cause, p in found.gaps.items()]
    if others := [other for other in found.partners if other != found.split]:
        notes.append(say("It also interacts with {}.", listing(others)))
    category = columns.terms.category.get(found.column)
    if category and len(category.levels) > len(found.points):
        notes.append(
            say(f"Of {len(category.levels):,} levels: the highest, the lowest and the commonest.")
        )
    return Markup(" ").join(notes)
