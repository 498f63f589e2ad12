"""Figures for a journal: a forest plot, dose-response curves, and risks by group."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ogive.errors import InputError
from ogive.files import PathLike, replacing
from ogive.report.figures.style import add_legend, axes, colour, line, marker, plain
from ogive.report.layout import p_value
from ogive.report.paper import lines_of, ratio_text, ratio_ticks, risk_groups
from ogive.results import Contrast, Measure, OddsCurve, OddsTable, Results

_WIDTH, _LINE = 6.7, 0.2  # inches: a page's text, and a row of a forest
_FURTHEST = 1e4
_STYLE: Any = {
    "font.size": 8.5,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "ogive",
}
_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def _bare(ax: Axes, *sides: str) -> None:
    for side in ("top", "right", *sides):
        ax.spines[side].set_visible(False)


def _ratio_axis(axis: Axis, values: Any, below: float = 0.05) -> None:
    """A logarithmic one that holds 1 and the values, with a share of room `below` them."""
    logs = np.log(np.clip([*values, 0.98, 1.02], 1 / _FURTHEST, _FURTHEST))
    low, high = np.nanmin(logs), np.nanmax(logs)
    ticks, name = ratio_ticks(low - 0.05 * (high - low), high + 0.05 * (high - low)), axis.axis_name  # type: ignore[attr-defined]
    ends = math.exp(low - below * (high - low)), math.exp(high + 0.05 * (high - low))
    axis.axes.set(**{f"{name}scale": "log", f"{name}lim": ends})
    axis.set_ticks(np.exp([at for at, _ in ticks]), [label for _, label in ticks])
    axis.set_minor_locator(NullLocator())


def _reach(measure: Measure) -> list[list[float]] | None:
    if measure.low is None or measure.high is None:
        return None
    return [[measure.estimate - measure.low], [min(measure.high, 1e300) - measure.estimate]]


def draw_forest(table: OddsTable, ax: Axes | None = None) -> Axes:
    """Adjusted odds ratios beside crude ones, with the adjusted in figures."""
    lines, ends, legend = list(lines_of(table)), [], {}
    if ax is None:
        ax = axes(None)
        ax.figure.set_size_inches(_WIDTH + 1, 1.2 + 1.3 * _LINE * len(lines))  # type: ignore[union-attr]
    place = partial(
        ax.annotate, xycoords=ax.get_yaxis_transform(), textcoords="offset points", va="center"
    )
    for y, (_, row) in enumerate(lines):
        if row is None:
            continue
        text = "1 (reference)" if row.is_reference else ratio_text(row.adjusted)
        place(text, (1, y), (8, 0), annotation_clip=False)
        if row.is_reference:
            ax.plot(1, y, "s", c=colour(0), ms=4)
        styles = {
            "Adjusted": (row.adjusted, 0.13, "s", colour(0), None),
            "Crude": (row.crude, -0.2, "o", "0.45", "white"),
        }
        for name, (own, shift, shape, shade, fill) in styles.items():
            if own is not None:
                ends += [x for x in (own.estimate, own.low, own.high) if x is not None]
                style: Any = {"fmt": shape, "c": shade, "mfc": fill, "ms": 4, "lw": 1}
                legend[name] = ax.errorbar(own.estimate, y + shift, xerr=_reach(own), **style)
    place("Adjusted OR (95% CI)", (1, -1), (8, 0), annotation_clip=False, weight="bold")
    ax.axvline(1, color="0.3", lw=0.6, zorder=0)
    _ratio_axis(ax.xaxis, ends)
    ax.set_yticks(range(len(lines)), [plain(_wrapped(own.name)) for own, _ in lines])
    for label, (shown, _) in zip(ax.get_yticklabels(), lines, strict=True):
        label.set_fontweight("normal" if shown.cells else "bold")
        label.set_fontstyle("italic" if shown.kind == "section" else "normal")
    ax.set(ylim=(len(lines) - 0.4, -0.6), xlabel="Odds ratio (log scale)")
    ax.tick_params(axis="y", length=0)
    add_legend(
        ax, [*legend.items()], loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False
    )
    _bare(ax, "left")
    return ax


def _wrapped(name: str, most: int = 45) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-(most // 2) :]}"


def draw_curves(curves: list[OddsCurve], labels: Mapping[str, str], ax: Axes | None = None) -> Axes:
    """One column's curves, over the spread of its values."""
    ax, first, legend = axes(ax), curves[0], []
    for k, curve in enumerate(curves):
        ax.fill_between(curve.at, *curve.ratios[1:], fc=colour(k), alpha=0.18, lw=0)
        tests = {"any effect": curve.p_overall, "curvature": curve.p_nonlinear}
        said = [
            f"p for {name} {'' if p < 0.001 else '= '}{p_value(p)}"
            for name, p in tests.items()
            if p is not None
        ]
        text = ": ".join(filter(None, [curve.label if len(curves) > 1 else "", "; ".join(said)]))
        legend.append((text, ax.plot(curve.at, curve.ratios[0], **line(k))[0]))
    ax.axhline(1, color="0.3", lw=0.6, zorder=0)
    ax.plot(first.reference, 1, "o", c="black", ms=4)
    _ratio_axis(ax.yaxis, np.concatenate([curve.ratios.ravel() for curve in curves]), below=0.25)
    edges = np.linspace(first.at[0], first.at[-1], len(first.shares) + 1)
    floor: Any = {"transform": ax.get_xaxis_transform(), "color": "0.78", "zorder": 0}
    ax.bar(
        edges[:-1], 0.14 * first.shares / first.shares.max(), np.diff(edges), align="edge", **floor
    )
    if any(text for text, _ in legend):
        add_legend(
            ax, legend, loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0
        )
    ax.set(xlabel=plain(labels.get(first.column, first.column)), xlim=first.at[[0, -1]])
    ax.set_ylabel(f"{first.title} (95% CI)")
    if first.is_date:  # matplotlib too counts days from 1970
        ax.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=7))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    _bare(ax)
    return ax


def draw_risks(
    rows: list[Contrast], by: str | None, labels: Mapping[str, str], ax: Axes | None = None
) -> Axes:
    """One column's standardised risks, with a series for each level of `by` and each class."""
    values, series = risk_groups(rows)
    if not series:
        raise InputError("The contrast has no standardised risks to draw.")
    ax, legend = axes(ax), []
    for k, (name, risks) in enumerate(series.items()):
        shift = 0.5 * ((k + 0.5) / len(series) - 0.5)
        style: Any = {"fmt": marker(k), "c": colour(k), "ms": 5, "lw": 1, "capsize": 2}
        for value, risk in risks.items():
            dot = ax.errorbar(values.index(value) + shift, risk.estimate, _reach(risk), **style)
        legend.append((name, dot))
    is_crowded = len(values) * max(map(len, values)) > 60
    turn: Any = {"rotation": 35, "ha": "right"} if is_crowded else {}
    ax.set_xticks(range(len(values)), [plain(_wrapped(value)) for value in values], **turn)
    ax.set(xlim=(-0.6, len(values) - 0.4), xlabel=plain(labels.get(rows[0].column, rows[0].column)))
    has_limits = any(own.low is not None for risks in series.values() for own in risks.values())
    ax.set(ylim=(0, None), ylabel="Standardised risk" + " (95% CI)" * has_limits)
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    if len(series) > 1:
        title = "Class" if by is None else plain(labels.get(by, by))
        place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}
        add_legend(ax, legend, title=title, frameon=False, **place)
    _bare(ax)
    return ax


def forest(
    analysis: Any, per: Mapping[str, float] | None = None, *, ax: Axes | None = None
) -> Axes:
    """An analysis's adjusted and crude odds ratios, for a rise of 1 or of the step in `per`."""
    return draw_forest(_analysis(analysis).odds_table(per), ax)


def dose_response(
    analysis: Any, column: str, reference: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The odds ratio along a column against a value, by default its median, with the 95% band."""
    return draw_curves(_analysis(analysis).odds_curves(column, reference), analysis.labels, ax)


def risks(
    analysis: Any, column: str, *values: Any, by: str | None = None, ax: Axes | None = None
) -> Axes:
    """The standardised risk at each level of a column, or at two values, within any levels `by`."""
    return draw_risks(
        _analysis(analysis).contrast_rows(column, values, by), by, analysis.labels, ax
    )


def _analysis(source: Any) -> Any:
    if not isinstance(source, Results):
        raise InputError(f"This plot needs a result of ogive.fit, not {type(source).__name__}.")
    return source


def write_figure(results: Results, path: PathLike) -> None:
    """A panel for the table, each curve and each contrast that the results have."""
    panels: list[tuple[float, Callable[[Axes], Axes]]] = []
    if results.table is not None:
        height = 0.9 + _LINE * len([*lines_of(results.table)])
        panels.append((height, partial(draw_forest, results.table)))
    curves: dict[tuple[str, float], list[OddsCurve]] = {}
    for curve in results.curves:
        curves.setdefault((curve.column, curve.reference), []).append(curve)
    panels += [(3.2, partial(draw_curves, own, results.labels)) for own in curves.values()]
    for column in dict.fromkeys(
        row.column for row in results.contrasts if row.risk_from or row.risk_to
    ):
        rows = [row for row in results.contrasts if row.column == column]
        panels.append((2.8, partial(draw_risks, rows, results.by, results.labels)))
    if not panels:
        raise InputError("There is nothing to draw: ask for crude odds ratios, a curve or risks.")
    heights, kind = [height for height, _ in panels], Path(path).suffix.lower()[1:]
    with matplotlib.rc_context(_STYLE):
        figure = Figure((_WIDTH, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(panels), squeeze=False, height_ratios=heights)[:, 0]
        for k, (part, (_, draw)) in enumerate(zip(parts, panels, strict=True)):
            draw(part.subplots())
            if 1 < len(panels) <= 26:
                part.text(0.005, 0.99, chr(ord("A") + k), va="top", weight="bold", size=11)
        with replacing(path) as file:
            dots = min(400, 30_000 / sum(heights))
            figure.savefig(file, format=kind, dpi=dots, metadata=_METADATA.get(kind))
