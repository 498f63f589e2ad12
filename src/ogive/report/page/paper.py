"""The charts of the curves and contrasts that were asked for."""

from collections.abc import Iterator

import numpy as np

from ogive.report.layout import p_value
from ogive.report.page.charts import (
    MOST_SERIES,
    Chart,
    Ladder,
    Ruler,
    Series,
    date_axis,
    number_axis,
    share_axis,
)
from ogive.report.paper import curve_name, ratio_ticks, risk_groups
from ogive.results import OddsCurve, Results

_FURTHEST = 9.0  # in log-odds


def paper_charts(results: Results, label: str | None) -> Iterator[Chart | Ladder]:
    """One for each curve, and for each column whose risks were compared: of one class, or all."""
    has_one_curve = results.model.family.has_one_risk
    for curve in results.curves:
        if has_one_curve or curve.label == label:
            yield _of_curve(curve, curve_name(results, curve))
    contrasts = [row for row in results.contrasts if label in (None, row.label)]
    for column in dict.fromkeys(row.column for row in contrasts):
        values, series = risk_groups([row for row in contrasts if row.column == column])
        dots = []
        for k, (name, risks) in enumerate([*series.items()][:MOST_SERIES]):
            cells = [own and (own.estimate, own.low, own.high) for own in map(risks.get, values)]
            y, *limits = np.array([own or (None,) * 3 for own in cells], float).T
            dots.append(Series(name, np.arange(len(values)) * 1.0, y, k, np.array(limits)))
        if dots:
            top = max(
                own.high or own.estimate for risks in series.values() for own in risks.values()
            )
            note = (
                f"The first {len(dots)} of {len(series)} groups." if len(series) > len(dots) else ""
            )
            axis = share_axis("Standardised risk", top, 4)
            yield Ladder(results.label_of(column), axis, values, dots, note)


def _of_curve(curve: OddsCurve, title: str) -> Chart:
    with np.errstate(divide="ignore"):
        logs = np.log(curve.ratios).clip(-700, 700)
    shown = logs.ravel().clip(-_FURTHEST, _FURTHEST)  # beyond which a line leaves the frame
    low, high = np.nanmin([*shown, -0.05]), np.nanmax([*shown, 0.05])
    room = 0.05 * (high - low)
    y = Ruler(
        curve.title,
        low - 4 * room,
        high + room,
        ratio_ticks(low - room, high + room),
    )
    x = (date_axis if curve.is_date else number_axis)("", *curve.at[[0, -1]].tolist())
    tests = {"any effect": curve.p_overall, "curvature": curve.p_nonlinear}
    note = " ".join(f"For {name}, p is {p_value(p)}." for name, p in tests.items() if p is not None)
    bars = (curve.shares / curve.shares.max()).round(3).tolist()
    return Chart(title, x, y, [Series("", curve.at, logs[0], 0, logs[1:])], note, bars)
