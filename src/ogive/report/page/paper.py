"""The charts of the curves and contrasts that were asked for."""

from collections.abc import Iterator

import numpy as np

from ogive.report.layout import p_value
from ogive.report.page.charts import Chart, Ruler, Series, date_axis, number_axis, share_axis
from ogive.report.page.predictions import MOST_CLASSES
from ogive.report.paper import curve_name, ratio_ticks, risk_groups
from ogive.results import OddsCurve, Results

_FURTHEST = 9.0  # in log-odds


def paper_charts(results: Results) -> Iterator[Chart]:
    """One for each curve, and one for each column whose risks were compared."""
    for curve in results.curves:
        yield _of_curve(curve, curve_name(results, curve))
    for column in dict.fromkeys(row.column for row in results.contrasts):
        values, series = risk_groups([row for row in results.contrasts if row.column == column])
        shown, dots = [*series.items()][:MOST_CLASSES], []
        for k, (name, risks) in enumerate(shown):
            x, *limits = np.array([[r.estimate, r.low, r.high] for r in risks.values()], float).T
            y = np.array([*map(values.index, risks)]) + 0.7 * ((k + 0.5) / len(shown) - 0.5)
            dots.append(Series(name, x, y, k, np.array(limits), dots=True))
        if dots:
            top = max(own.high or own.estimate for _, risks in shown for own in risks.values())
            levels = Ruler("", len(values) - 0.5, -0.5, list(enumerate(values)))
            note = (
                f"The first {len(shown)} of {len(series)} groups."
                if series.keys() - dict(shown)
                else ""
            )
            title = results.label_of(column)
            yield Chart(
                title, share_axis("Standardised risk", top, 4), levels, dots, note, levels=True
            )


def _of_curve(curve: OddsCurve, title: str) -> Chart:
    with np.errstate(divide="ignore"):
        logs = np.log(curve.ratios).clip(-_FURTHEST, _FURTHEST)
    low, high = np.nanmin([*logs.ravel(), -0.05]), np.nanmax([*logs.ravel(), 0.05])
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
