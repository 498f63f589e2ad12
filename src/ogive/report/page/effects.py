"""The pictures of effect curves: a chart for each, and all their ranges in one."""

from dataclasses import replace
from typing import Final

import numpy as np
from markupsafe import Markup

from ogive.report.charts import Axis, Chart, Histogram, Range, RangePlot, levels_axis, percent_axis
from ogive.report.formatting import joined, listing, percent, say
from ogive.report.page.columns import Predictors
from ogive.report.page.curves import CurveMaker, EffectCurve

_HISTOGRAM_BINS: Final = 24
_MOST_RANGES: Final = 6


def range_plot(
    curve_maker: CurveMaker, curves: list[EffectCurve], outcome: str
) -> RangePlot | None:
    """The range of the probability of an `outcome` along the strongest columns, if any moves it."""
    columns = curve_maker.columns
    free = [curve for curve in curves if curve.column not in curve_maker.tangled]
    ranges = [span for curve in free if (span := _range(curve_maker, curve))][:_MOST_RANGES]
    if not ranges:
        return None
    typical = curve_maker.typical(curves[0].k)
    axis = percent_axis("", np.nanmax([typical, *(span.high for span in ranges)]))
    notes = []
    if is_defined := not np.isnan(typical):
        notes.append(f"The upright mark is the typical row, at {percent(typical)}.")
    if related := columns.related([curve.column for curve in free]):
        notes.append(say("In the data, {} seldom vary alone.", listing(related, 4)))
    if tangled := [curve.column for curve in curves if curve.column in curve_maker.tangled]:
        notes.append(say("Left out, since they cannot vary alone: {}.", listing(tangled)))
    within = "in" if columns.model.groups.has_absolute_risks else "paired with"
    caption = say(
        f"The probability that {{}} as one column varies, {within} a typical row.", outcome
    )
    caption += f" Such rows need not exist. From {columns.rows}."
    mark = typical if is_defined else None
    return RangePlot("What matters most", caption, axis, ranges, mark, joined(notes))


def _range(curve_maker: CurveMaker, found: EffectCurve) -> Range | None:
    if (line := found.main) is None:
        return None
    # On a level stretch, the value that is nearest to the other end says most.
    lows, highs = (np.flatnonzero(line.y == y) for y in (line.y.min(), line.y.max()))
    first, last = (lows[-1], highs[0]) if lows[0] < highs[0] else (lows[0], highs[-1])
    form = "at {}" if found.levels is None else "for {}"
    ends = [
        (line.y[k].item(), say(form, curve_maker.label(found.column, line.x[k].item())))
        for k in (first, last)
    ]
    if not found.split:
        ends += [(p, say(f"if {cause}")) for cause, p in found.gaps.items()]
    (low, start), (high, end) = min(ends), max(ends)
    if low == high:
        return None
    name = say("{}", curve_maker.columns.label(found.column))
    if found.split:
        name += say(
            " <small>where {} is {}</small>", curve_maker.columns.label(found.split), line.label
        )
    return Range(name, low, high, say(f"{percent(low)} {{}} → {percent(high)} {{}}", start, end))


def effect_charts(columns: Predictors, curves: list[EffectCurve]) -> list[Chart]:
    """A chart for each. They share a scale, so that their slopes can be compared."""
    lines = [line for found in curves for line in (*found.lines, *found.others)]
    tops = [line.y if line.limits is None else line.limits[1] for line in lines]
    scale = percent_axis("Probability", max((np.nan_to_num(top).max() for top in tops), default=1))
    return [_chart(columns, found, scale) for found in curves]


def _chart(columns: Predictors, curve: EffectCurve, probability: Axis) -> Chart:
    name = curve.column
    names = [columns.label(column) for column in (name, curve.split) if column]
    title = say("{}, by {}" if curve.split else "{}", *names)
    note = _note(columns, curve)
    series = sorted([*curve.lines, *curve.others], key=lambda line: line.style)
    if len(series) == 1:  # which needs no legend
        series = [replace(series[0], label="")]
    if curve.levels is not None:
        return Chart(title, levels_axis("", curve.levels), probability, series, note=note)
    low, high = curve.points[[0, -1]].tolist()
    values, weights = columns.present(name)
    x = Axis("", "number" if (values % 1).any() else "integer", (low, high))
    if name in columns.dates:
        x = replace(x, kind="date")
    inner_edges = np.linspace(low, high, _HISTOGRAM_BINS + 1)[1:-1]
    counts = np.bincount(np.digitize(values, inner_edges), weights, _HISTOGRAM_BINS)
    histogram = Histogram(low, high, counts.astype(np.float64))
    return Chart(title, x, probability, series, note=note, histogram=histogram)


def _note(columns: Predictors, found: EffectCurve) -> Markup:
    notes = [say(f"{cause.capitalize()}: {percent(p)}.") for cause, p in found.gaps.items()]
    if others := [other for other in found.partners if other != found.split]:
        notes.append(say("It also interacts with {}.", listing(others)))
    category = columns.terms.category.get(found.column)
    if category and len(category.levels) > len(found.points):
        notes.append(
            say(f"Of {len(category.levels):,} levels: the highest, the lowest and the commonest.")
        )
    return Markup(" ").join(notes)
