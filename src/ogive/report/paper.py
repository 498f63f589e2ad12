"""Contrasts, hypotheses, curves and odds ratios, in the words and digits of a paper."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

from ogive.report.layout import TextTable, count, number, p_value, printable, round_step
from ogive.results import Contrast, Measure, OddsCurve, OddsTable, Results, TableRow
from ogive.results.effects import Line, Manuscript
from ogive.tables import spell

_NONE = "\u2014"
_AXIS_LETTERS = 33  # that fit along the shortest axis of odds ratios


def _ratio(value: float, decimals: int) -> str:
    if not 1e-4 <= value < 1e5:
        return "<0.0001" if value < 1 else ">99,999"
    if value >= 100 and decimals == 2:
        return f"{value:,.0f}"
    return f"{value:.{max(decimals, 1 - math.floor(math.log10(value)))}f}"


def ratio_text(measure: Measure | None) -> str:
    """To two decimals, or to as many as keep its limits apart."""
    if measure is None:
        return _NONE
    if measure.low is None or measure.high is None:
        return _ratio(measure.estimate, 2)
    width = measure.high - measure.low
    decimals = min(max(2, math.ceil(math.log10(4 / width))), 8) if 0 < width < 1 else 2
    middle, low, high = (_ratio(x, decimals) for x in (measure.estimate, measure.low, measure.high))
    return f"{middle} ({low}\u2013{high})"


def percent_text(measure: Measure | None) -> str:
    """In percent, or percentage points, to one decimal or to two digits."""
    if measure is None:
        return _NONE
    values = [100 * x for x in (measure.estimate, measure.low, measure.high) if x is not None]
    decimals = min(max(1, 1 - math.floor(math.log10(max(map(abs, values)) or 1))), 6)
    middle, *limits = (f"{x:.{decimals}f}" for x in values)
    return f"{middle} ({' to '.join(limits)})" if len(limits) == 2 else middle


def ratio_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Round odds ratios between two logarithms, with their places on that scale."""
    step = round_step(math.exp(min(high, 3)) - math.exp(min(low, 0)), 8)
    choices = [[1 + k * step for k in range(-9, 9) if 1 + k * step > 1e-9]] if high < 1.2 else []
    for leads in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5)):
        choices.append([k * 10.0**power for power in range(-9, 9) for k in leads])
    choices += [[base**power for power in range(-9, 10)] for base in (10.0, 100.0, 1e3, 1e6)]
    for ratios in choices:  # the finest whose labels stay apart
        ticks = [(math.log(r), f"{r:,.6g}") for r in ratios if low <= math.log(r) <= high]
        letter = (high - low) / _AXIS_LETTERS
        if all(
            b - a > letter * (1 + len(left + right) / 2)
            for (a, left), (b, right) in pairwise(ticks)
        ):
            break
    return ticks


def risk_groups(rows: list[Contrast]) -> tuple[list[str], dict[str, dict[str, Measure]]]:
    """One column's values, and their risks in a series for each level of `by` and each class."""
    series: dict[str, dict[str, Measure]] = {}
    has_classes = len({row.label for row in rows}) > 1
    for row in rows:
        parts = [] if row.by is None else [spell(row.by)]
        name = ", ".join([*parts, row.label] if has_classes else parts)
        for value, risk in ((row.start, row.risk_from), (row.end, row.risk_to)):
            if risk is not None:
                series.setdefault(name, {})[spell(value)] = risk
    return [*dict.fromkeys(spell(value) for row in rows for value in (row.start, row.end))], series


def _counts(row: TableRow) -> str:
    if row.events is None:
        return count(round(row.n))
    share = f" ({100 * row.events / row.n:.1f})" if row.n else ""
    return f"{round(row.events):,}/{round(row.n):,}{share}"


def _cells(row: TableRow) -> list[str]:
    if row.is_reference:
        return [_counts(row), "1 (reference)", "", "1 (reference)", ""]
    pairs = (
        (ratio_text(own), p_value(own.p if own else None)) for own in (row.crude, row.adjusted)
    )
    return [_counts(row), *(cell for pair in pairs for cell in pair)]


def lines_of(table: OddsTable) -> Iterator[tuple[Line, TableRow | None]]:
    """The table's lines, each with the row that it shows, unless it is a heading."""
    for label, of_class in groupby(table.shown, lambda row: row.label):
        if label in table.comparisons:
            yield Line("section", table.comparisons[label]), None
        for column, rows in groupby(of_class, lambda row: row.column):
            yield Line("heading", table.names[column]), None
            for row in rows:
                name = table.steps[column] if row.level is None else row.level
                yield Line("row", name, _cells(row)), row


def manuscript(table: OddsTable) -> Manuscript:
    """The table as it is to be printed."""
    counts = "N" if table.rows and table.rows[0].events is None else "Events/N (%)"
    header = ["Variable", counts, "Crude OR (95% CI)", "p", "Adjusted OR (95% CI)", "p"]
    lines = [replace(line, name=printable(line.name)) for line, _ in lines_of(table)]
    return Manuscript(printable(table.title), header, lines, printable(" ".join(table.notes)))


def compared(row: Contrast) -> str:
    """What a contrast compares."""
    return f"{spell(row.end)} against {spell(row.start)}"


def _contrast_table(results: Results, rows: list[Contrast], title: str) -> TextTable:
    """A column for each class or level, since a contrast has more measures than fit across."""
    first, higher = rows[0], ", this class or higher" if results.model.family.is_ordered else ""
    lines = {
        f"Risk at {spell(first.start)}, %": [percent_text(row.risk_from) for row in rows],
        f"Risk at {spell(first.end)}, %": [percent_text(row.risk_to) for row in rows],
        "Risk difference, points": [percent_text(row.risk_difference) for row in rows],
        "Risk ratio": [ratio_text(row.risk_ratio) for row in rows],
        "Marginal odds ratio": [ratio_text(row.marginal_effect) for row in rows],
        f"Conditional odds ratio{higher}": [ratio_text(row.conditional_effect) for row in rows],
    }
    header = ["Measure", *(f"Class {r.label}" if r.by is None else spell(r.by) for r in rows)]
    shown = [[name, *cells] for name, cells in lines.items() if {*cells} != {_NONE}]
    return TextTable(title, header, shown or [["Not estimable", *[_NONE] * len(rows)]])


def contrast_tables(results: Results) -> Iterator[TextTable]:
    """One for each pair of values; and for each class, if there are levels of `by` too."""
    groups: dict[str, list[Contrast]] = {}
    for row in results.contrasts:
        title = f"{results.label_of(row.column)}: {compared(row)}"
        if results.by is not None:
            title += f", by {results.label_of(results.by)}"
            title += "" if results.positive else f", for the class {row.label}"
        has_limits = not (results.inference and results.inference.withheld)
        groups.setdefault(f"{title}, with 95% intervals" if has_limits else title, []).append(row)
    for title, rows in groups.items():
        for low in range(0, len(rows), 4):
            yield _contrast_table(results, rows[low : low + 4], title)


def f_note(results: Results) -> str:
    """Where the errors rest on few units, tests do not use the chi-squared distribution."""
    if results.inference is None or not (covariance := results.inference.covariance).uses_t:
        return ""
    second = covariance.freedom_name or f"{covariance.freedom:,.0f} degrees of freedom"
    lacking = "There is none if the errors rest on too few units."
    if covariance.scales_likelihood:
        lacking = "A likelihood ratio is first scaled to the standard errors."
    return f"The p-values are from F, with {second} in its denominator. {lacking}"


def hypothesis_table(results: Results) -> TextTable:
    """With the left side less the right of each that is one equation."""
    rows = [
        [
            *(own.hypothesis, number(own.estimate)),
            "" if own.low is None else f"{number(own.low)} to {number(own.high)}",
            *(str(own.df), number(own.chi2), p_value(own.p)),
        ]
        for own in results.hypotheses
    ]
    header = ["Hypothesis", "Difference", "95% interval", "df", "Chi-squared", "p"]
    return TextTable("", header, rows, f_note(results))


def curve_name(results: Results, curve: OddsCurve) -> str:
    """Its column, and its class if the others have curves of their own."""
    has_class = results.positive is None and curve.label
    return results.label_of(curve.column) + (f", for {curve.label}" if has_class else "")


def curve_table(results: Results) -> TextTable:
    """The tests of each curve."""
    rows = []
    for curve in results.curves:
        tests = map(p_value, (curve.p_overall, curve.p_nonlinear))
        rows.append([curve_name(results, curve), curve.place(curve.reference), *tests])
    return TextTable("", ["Curve", "Reference", "p, any effect", "p, curvature"], rows)


def paper_tables(results: Results) -> Iterator[TextTable]:
    """All that were asked for, as a summary shows them."""
    if results.table is not None:
        own = manuscript(results.table)
        rows = [
            [f"  {line.name}", *line.cells] if line.cells else [line.name, *[""] * 5]
            for line in own.lines
        ]
        yield TextTable(own.title, own.header, rows, own.note)
    yield from contrast_tables(results)
    if results.hypotheses:
        yield hypothesis_table(results)
    if results.curves:
        yield curve_table(results)
