"""Effect curves: a class's probability as one column varies and the others stay typical.

A typical number is at its median, and a typical category at its commonest level. Every kind of
model has such a curve, even a neural network. If the column interacts with others, its "partners",
the curve has a line for each of several values of the most important one. `CurveMaker` computes
the curves, `effect_charts` draws each, and `range_plot` draws the ranges of the strongest few in
one picture. The HTML report's sentences are read off the same numbers.
"""

from collections.abc import Set
from dataclasses import dataclass, replace
from functools import cache
from typing import Final

import numpy as np
from markupsafe import Markup

from ogive._util.arrays import Floats
from ogive.inference.delta_method import DeltaMethod
from ogive.model.effect_curves import commonest
from ogive.model.scenarios import Scenario
from ogive.model.terms.factors import MissingIndicator
from ogive.report.charts import (
    MOST_SERIES,
    Axis,
    Chart,
    Histogram,
    Range,
    RangePlot,
    Series,
    levels_axis,
    percent_axis,
)
from ogive.report.formatting import joined, listing, percent, rounded, say
from ogive.report.page.predictors import Predictors, log_odds

#: How many of a category's levels, and how many values of a number, a curve has.
_MOST_LEVELS: Final = 10
_POINTS: Final = 61
#: How many of a partner's commonest levels get a line, if not all can.
_USUAL_LINES: Final = 3
#: The levels, or the quantiles, of a partner column at which an interaction is looked for.
_MOST_TRIED: Final = 200
_TRIED_SHARES: Final = [0.01, *np.linspace(0.025, 0.975, 39).tolist(), 0.99]
#: The rows that count as near a partner's value: this share of them, and at least so many.
_NEAR_SHARE: Final = 0.05
_NEAR_ROWS: Final = 200
#: The share of the spread between the lines by which a further line must lie outside them.
_LEAST_DISTINCTION: Final = 0.5
_HISTOGRAM_BINS: Final = 24
_MOST_RANGES: Final = 6

#: The partner column and the value at which a line holds it; or empty, if there is none.
Held = tuple[tuple[str, float], ...]


@dataclass(frozen=True, eq=False)
class EffectCurve:
    """One class's probability along one column, in a row that is otherwise typical.

    Attributes
    ----------
    column, k
        The column's name, and the class's index.
    points, levels
        The column's values, or its levels' codes. If it is drawn as dots, `levels` names each.
    lines
        The probabilities: one line, or one for each of some values of the column `split`.
    others
        The other classes' lines, if they are few.
    partners, split
        The columns with which it interacts, and the one of them whose values the lines are for.
    at_missing
        The probability where the column is missing or has a code such as 999, by that cause.
    """

    column: str
    k: int
    points: Floats
    levels: list[str] | None
    lines: list[Series]
    others: list[Series]
    partners: list[str]
    split: str | None
    at_missing: dict[str, float]

    @property
    def finite_lines(self) -> list[Series]:
        """The lines that have a probability at every point."""
        return [line for line in self.lines if np.isfinite(line.y).all()]

    @property
    def main(self) -> Series | None:
        """Of the `finite_lines`, the one with the widest range of probabilities."""
        return max(self.finite_lines, key=lambda line: float(np.ptp(line.y)), default=None)


class CurveMaker:
    """Computes the effect curves of a model's columns. All classes share its cached predictions.

    `inference` gives confidence bands, if the fit has them. A `collinear` column cannot vary alone,
    so it stays typical in the curve of any column that can. `k` is always a class's index.
    """

    def __init__(
        self, columns: Predictors, inference: DeltaMethod | None, collinear: Set[str] = frozenset()
    ) -> None:
        self.columns = columns
        self.model = columns.model
        self.inference = inference
        self.collinear = collinear
        self._line = cache(self._predict_line)
        self._shapes = cache(self._predict_shapes)
        self._points = cache(self._every_point)

    def of_column(self, name: str, k: int) -> EffectCurve:
        """A column's curve, at several values of its most important partner if it has one."""
        pairs = (pair for pair in self.columns.pairs(k) if name in pair)
        partners = [other for pair in pairs for other in pair if other != name]
        free = (
            other for other in partners if other not in self.collinear or name in self.collinear
        )
        return self._curve(name, k, partners, next(free, None))

    def of_pair(self, pair: tuple[str, str], k: int) -> EffectCurve:
        """A pair's curve. A number goes along the axis, or else the category with more levels."""
        categories = self.columns.terms.category
        split, along = sorted(pair, key=lambda n: (n not in categories, len(self._points(n))))
        return self._curve(along, k, [split], split)

    def typical(self, k: int) -> float:
        """A class's probability in the typical row."""
        return float(self._rows({}).probabilities()[0, k])

    def label(self, name: str, value: float) -> str:
        """A value of a column, as text."""
        if (category := self.columns.terms.category.get(name)) is not None:
            return category.levels[int(value)]
        return self.columns.value_text(name, value, float(np.ptp(self._points(name))))

    def _curve(self, name: str, k: int, partners: list[str], split: str | None) -> EffectCurve:
        """The curve along the column `name`, with a line for each chosen value of any `split`."""
        settings: list[Held] = [()]
        if split is not None:
            settings = [((split, value),) for value in self._partner_values(name, split, k)]
        points = self._points(name)
        is_category = name in self.columns.terms.category
        if is_category:
            points = self._with_extremes(name, k, settings)
        levels = [self.label(name, x) for x in points] if is_category or len(points) <= 2 else None
        names = self.model.class_names
        lines: list[Series] = []
        others: list[Series] = []
        shows_other_classes = split is None and 2 < len(names) <= MOST_SERIES
        for held in settings:
            x = points if levels else self._where_seen(name, held)
            p, limits = self._line(name, tuple(x.tolist()), held)
            label = self.label(*held[0]) if held else names[k]
            band = None if limits is None else limits[..., k]
            lines.append(Series(label, x, p[:, k], k if shows_other_classes else len(lines), band))
            if shows_other_classes:
                others = [
                    Series(n, x, p[:, j], j, faint=True) for j, n in enumerate(names) if j != k
                ]
        return EffectCurve(
            name,
            k,
            points,
            levels,
            lines,
            others,
            partners,
            split,
            self._at_missing_values(name, k),
        )

    def _every_point(self, name: str) -> Floats:
        """A category's codes, or round numbers over a column's range."""
        if (category := self.columns.terms.category.get(name)) is not None:
            return np.arange(len(category.levels)) * 1.0
        distinct = np.unique(self.columns.observed(name)[0])
        if len(distinct) <= 2:
            return distinct
        low, high = self.columns.extent(name)
        low, high = (low, high) if low < high else distinct[[0, -1]]
        return self._rounded(name, np.linspace(low, high, _POINTS), high - low)

    def _rounded(self, name: str, values: Floats, span: float) -> Floats:
        """Values as the report writes them, so that a reader who tries one gets its probability."""
        is_whole = not (self.columns.observed(name)[0] % 1).any()
        if is_whole or (name in self.columns.dates and span > _POINTS):
            values = values.round()
        if name in self.columns.dates:
            return np.unique(values)
        return np.unique([rounded(value, span) for value in values.tolist()])

    def _where_seen(self, name: str, held: Held) -> Floats:
        """The points, within the range that the column has at or near a partner's value."""
        points = self._points(name)
        inputs = self.columns.inputs
        values = inputs.numbers[name]
        for partner, value in held:
            if partner in inputs.codes:
                values = values[inputs.codes[partner] == value]
            else:
                distances = np.abs(inputs.numbers[partner] - value)
                nearest = min(max(_NEAR_SHARE, _NEAR_ROWS / len(values)), 1)
                values = values[distances <= np.quantile(distances, nearest)]
        seen = (points >= values.min(initial=np.inf)) & (points <= values.max(initial=-np.inf))
        return points[seen] if held and seen.sum() > 1 else points

    def _with_extremes(self, name: str, k: int, settings: list[Held]) -> Floats:
        """A category's levels at which each line is highest and lowest, and then its commonest."""
        codes = self._points(name)
        priorities = np.array(self.columns.terms.category[name].shares)
        for held in settings:
            p = self._rows({**dict(held), name: codes}).probabilities()[:, k]
            if not np.isnan(p).all():
                priorities[[np.nanargmin(p), np.nanargmax(p)]] = 2.0  # more than any share
        n_extremes = int(np.count_nonzero(priorities == 2))
        return codes[commonest(priorities, max(_MOST_LEVELS, n_extremes))]

    def _tried(self, name: str) -> tuple[Floats, Floats]:
        """The values of a column at which an interaction is looked for, and the usual ones."""
        points = self._points(name)
        if (category := self.columns.terms.category.get(name)) is not None:
            n_usual = MOST_SERIES if len(points) <= MOST_SERIES else _USUAL_LINES
            tried = points[commonest(category.shares, _MOST_TRIED)]
            return tried, points[commonest(category.shares, n_usual)]
        if len(points) <= 2:
            return points, points
        tried, usual = (
            self._rounded(name, self.columns.quantiles(name, shares), float(np.ptp(points)))
            for shares in (_TRIED_SHARES, [0.1, 0.5, 0.9])
        )
        return np.unique([*tried, *usual, points[0], points[-1]]), usual

    def _predict_shapes(self, name: str, split: str) -> Floats:
        """Centred curves of log-odds, of shape (partner's values, column's values, classes)."""
        values, along = np.meshgrid(self._tried(split)[0], self._tried(name)[0], indexing="ij")
        rows = self._rows({split: values.ravel(), name: along.ravel()})
        shapes = log_odds(self.model, rows.linear_predictors()).reshape(*values.shape, -1)
        shapes -= shapes.mean(axis=1, keepdims=True)
        return np.where(np.isfinite(shapes), shapes, 0.0)

    def _partner_values(self, name: str, split: str, k: int) -> list[float]:
        """The values of `split` that get a line.

        They are its usual values, and any at which the curve's shape is unlike theirs.
        """
        tried, usual = self._tried(split)
        shapes = self._shapes(name, split)[..., k]
        is_shown = np.isin(tried, usual)
        while is_shown.sum() < MOST_SERIES:
            low = shapes[is_shown].min(axis=0)
            high = shapes[is_shown].max(axis=0)
            outside = np.maximum(shapes - high, low - shapes).max(axis=1)
            if not outside.max() > _LEAST_DISTINCTION * (high - low).max() + 1e-9:
                break
            is_shown[outside.argmax()] = True
        return list(tried[is_shown].tolist())

    def _at_missing_values(self, name: str, k: int) -> dict[str, float]:
        """A class's probability in the typical row, with the column missing or at each code."""
        terms = self.columns.terms
        indicators = terms.indicators_of(name)
        is_tested = any(term.tests_missing(name) for term in terms.terms)
        # A scorecard has bins in place of indicators, and a formula may have is.na().
        if (self.model.card or is_tested) and name in terms.number:
            cells = self.columns.inputs.cells(name)
            # The empty list of codes stands for a missing value.
            causes = [[], *([code] for code in terms.number[name].special)]
            possible = (MissingIndicator.of(name, codes) for codes in causes)
            indicators = [indicator for indicator in possible if indicator.marks(cells).any()]
        by_cause = {
            indicator.cause: float(self._rows({}).setting_missing(indicator).probabilities()[0, k])
            for indicator in indicators
        }
        return {cause: risk for cause, risk in by_cause.items() if np.isfinite(risk)}

    def _rows(self, changes: dict[str, Floats | float]) -> Scenario:
        """The typical row, with other values in some columns."""
        return Scenario.grid(self.model, self.columns.typical | changes, self.columns.offset)

    def _predict_line(
        self, name: str, points: tuple[float, ...], held: Held
    ) -> tuple[Floats, Floats | None]:
        """Each class's probability, with its confidence limits where the fit has them."""
        rows = self._rows({**dict(held), name: np.array(points)})
        probabilities = rows.probabilities()
        if self.inference is None or np.isnan(probabilities).any():
            return probabilities, None
        return probabilities, self.inference.intervals(rows)


def range_plot(
    curve_maker: CurveMaker, curves: list[EffectCurve], outcome: str
) -> RangePlot | None:
    """The range of the probability of an `outcome` along the strongest columns, if any moves it."""
    columns = curve_maker.columns
    free = [curve for curve in curves if curve.column not in curve_maker.collinear]
    spans = (_range(curve_maker, curve) for curve in free)
    ranges = [span for span in spans if span is not None][:_MOST_RANGES]
    if not ranges:
        return None
    typical = curve_maker.typical(curves[0].k)
    axis = percent_axis("", np.nanmax([typical, *(span.high for span in ranges)]))
    notes = []
    is_defined = not np.isnan(typical)
    if is_defined:
        notes.append(f"The upright mark is the typical row, at {percent(typical)}.")
    if related := columns.highly_correlated([curve.column for curve in free]):
        notes.append(say("In the data, {} seldom vary alone.", listing(related, 4)))
    if collinear := [curve.column for curve in curves if curve.column in curve_maker.collinear]:
        notes.append(say("Left out, since they cannot vary alone: {}.", listing(collinear)))
    within = "in" if columns.model.groups.has_absolute_risks else "paired with"
    caption = say(
        f"The probability that {{}} as one column varies, {within} a typical row.", outcome
    )
    caption += f" Such rows need not exist. From {columns.source}."
    mark = typical if is_defined else None
    return RangePlot("What matters most", caption, axis, ranges, mark, joined(notes))


def _range(curve_maker: CurveMaker, curve: EffectCurve) -> Range | None:
    """The lowest and highest probability along a column, and where they are; None if equal."""
    if (line := curve.main) is None:
        return None
    # On a level stretch, the value that is nearest to the other end says most.
    lows, highs = (np.flatnonzero(line.y == y) for y in (line.y.min(), line.y.max()))
    lowest, highest = (lows[-1], highs[0]) if lows[0] < highs[0] else (lows[0], highs[-1])
    form = "at {}" if curve.levels is None else "for {}"
    ends = [
        (line.y[k].item(), say(form, curve_maker.label(curve.column, line.x[k].item())))
        for k in (lowest, highest)
    ]
    if not curve.split:
        ends += [(p, say(f"if {cause}")) for cause, p in curve.at_missing.items()]
    low, where_low = min(ends)
    high, where_high = max(ends)
    if low == high:
        return None
    name = say("{}", curve_maker.columns.label(curve.column))
    if curve.split:
        name += say(
            " <small>where {} is {}</small>", curve_maker.columns.label(curve.split), line.label
        )
    text = say(f"{percent(low)} {{}} → {percent(high)} {{}}", where_low, where_high)
    return Range(name, low, high, text)


def effect_charts(columns: Predictors, curves: list[EffectCurve]) -> list[Chart]:
    """A chart for each curve. They share a scale, so that their slopes can be compared."""
    lines = [line for curve in curves for line in (*curve.lines, *curve.others)]
    tops = [line.y if line.limits is None else line.limits[1] for line in lines]
    scale = percent_axis("Probability", max((np.nan_to_num(top).max() for top in tops), default=1))
    return [_chart(columns, curve, scale) for curve in curves]


def _chart(columns: Predictors, curve: EffectCurve, probability: Axis) -> Chart:
    """A curve as dots at its levels, or as lines over the histogram of the column's values."""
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
    values, weights = columns.observed(name)
    x = Axis("", "number" if (values % 1).any() else "integer", (low, high))
    if name in columns.dates:
        x = replace(x, kind="date")
    elif name in columns.terms.dates:
        x = replace(x, title=f"Days before {columns.terms.as_of}")
    inner_edges = np.linspace(low, high, _HISTOGRAM_BINS + 1)[1:-1]
    counts = np.bincount(np.digitize(values, inner_edges), weights, _HISTOGRAM_BINS)
    histogram = Histogram(low, high, counts.astype(np.float64))
    return Chart(title, x, probability, series, note=note, histogram=histogram)


def _note(columns: Predictors, curve: EffectCurve) -> Markup:
    """What a chart does not draw: missing values, further partners and further levels."""
    notes = [say(f"It is {percent(p)} if {cause}.") for cause, p in curve.at_missing.items()]
    if others := [other for other in curve.partners if other != curve.split]:
        notes.append(say("It also interacts with {}.", listing(others)))
    category = columns.terms.category.get(curve.column)
    if category and len(category.levels) > len(curve.points):
        notes.append(
            say(f"Of {len(category.levels):,} levels: the highest, the lowest and the commonest.")
        )
    return Markup(" ").join(notes)
