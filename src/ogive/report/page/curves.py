"""Effect curves: a class's probability as one column varies and the others stay typical.

Every kind of model has such a curve, also one whose score is not a sum of terms. The page's
sentences, its charts and its first picture are all read off these numbers.

The pictures of effect curves: a chart for each, and all their ranges in one.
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

_MOST_LEVELS: Final = 10
_POINTS: Final = 61
_USUAL_LINES: Final = 3
#: The levels, or the quantiles, of a partner column at which an interaction is looked for.
_MOST_TRIED: Final = 200
_TRIED_SHARES: Final = [0.01, *np.linspace(0.025, 0.975, 39).tolist(), 0.99]
#: The rows that count as near a partner's value: this share of them, and at least so many.
_NEAR_SHARE: Final = 0.05
_NEAR_ROWS: Final = 200
#: The share of the spread between the lines by which a further line must lie outside them.
_TELLING: Final = 0.5

#: A partner and its value; or nothing.
Held = tuple[tuple[str, float], ...]


@dataclass(frozen=True, eq=False)
class EffectCurve:
    """A column's `points`, which are numbers or the codes of `levels`, and the lines along them.

    There is one line, or one for each of some values of the column `split`.
    """

    column: str
    #: The class.
    k: int
    points: Floats
    levels: list[str] | None
    lines: list[Series]
    #: The other classes' lines, if they are few.
    others: list[Series]
    partners: list[str]
    split: str | None
    #: The probability where the column has a missing value or a special code, by its cause.
    gaps: dict[str, float]

    @property
    def whole_lines(self) -> list[Series]:
        """Those that are defined throughout."""
        return [line for line in self.lines if np.isfinite(line.y).all()]

    @property
    def main(self) -> Series | None:
        """The whole line that moves most."""
        return max(self.whole_lines, key=lambda line: float(np.ptp(line.y)), default=None)


class CurveMaker:
    """Makes the curves of any class, which share their predictions.

    `inference` gives bands. `tangled` columns cannot vary alone, so others hold them at typical
    values.
    """

    def __init__(
        self, columns: Predictors, inference: DeltaMethod | None, tangled: Set[str] = frozenset()
    ) -> None:
        self.columns = columns
        self.model = columns.model
        self.inference = inference
        self.tangled = tangled
        self._line = cache(self._predict_line)
        self._shapes = cache(self._predict_shapes)
        self._points = cache(self._every_point)

    def of_column(self, name: str, k: int) -> EffectCurve:
        """At several values of its strongest partner, if it has one."""
        pairs = (pair for pair in self.columns.pairs(k) if name in pair)
        partners = [other for pair in pairs for other in pair if other != name]
        free = (other for other in partners if other not in self.tangled or name in self.tangled)
        return self._curve(name, k, partners, next(free, None))

    def of_pair(self, pair: tuple[str, str], k: int) -> EffectCurve:
        """A number goes along the axis, or else the category with more levels."""
        categories = self.columns.terms.category
        lines, along = sorted(pair, key=lambda n: (n not in categories, len(self._points(n))))
        return self._curve(along, k, [lines], lines)

    def typical(self, k: int) -> float:
        """The probability in the typical row."""
        return float(self._rows({}).probabilities()[0, k])

    def label(self, name: str, value: float) -> str:
        """A value of a column, as text."""
        if (category := self.columns.terms.category.get(name)) is not None:
            return category.levels[int(value)]
        return self.columns.value_text(name, value, float(np.ptp(self._points(name))))

    def _curve(self, name: str, k: int, partners: list[str], split: str | None) -> EffectCurve:
        settings: list[Held] = [()]
        if split is not None:
            settings = [((split, value),) for value in self._telling_values(name, split, k)]
        points = self._points(name)
        is_category = name in self.columns.terms.category
        if is_category:
            points = self._with_extremes(name, k, settings)
        levels = [self.label(name, x) for x in points] if is_category or len(points) <= 2 else None
        names = self.model.class_names
        lines: list[Series] = []
        others: list[Series] = []
        is_compared = split is None and 2 < len(names) <= MOST_SERIES
        for held in settings:
            x = points if levels else self._where_seen(name, held)
            p, limits = self._line(name, tuple(x.tolist()), held)
            label = self.label(*held[0]) if held else names[k]
            band = None if limits is None else limits[..., k]
            lines.append(Series(label, x, p[:, k], k if is_compared else len(lines), band))
            if is_compared:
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
        distinct = np.unique(self.columns.present(name)[0])
        if len(distinct) <= 2:
            return distinct
        low, high = self.columns.extent(name)
        low, high = (low, high) if low < high else distinct[[0, -1]]
        return self._rounded(name, np.linspace(low, high, _POINTS), high - low)

    def _rounded(self, name: str, values: Floats, span: float) -> Floats:
        """Values as the page writes them, so that a reader who tries one gets its probability."""
        is_whole = not (self.columns.present(name)[0] % 1).any()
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
        every = self._points(name)
        weights = np.array(self.columns.terms.category[name].shares)
        for held in settings:
            p = self._rows({**dict(held), name: every}).probabilities()[:, k]
            if not np.isnan(p).all():
                weights[[np.nanargmin(p), np.nanargmax(p)]] = 2.0  # more than any share
        return every[commonest(weights, max(_MOST_LEVELS, int(np.count_nonzero(weights == 2))))]

    def _tried(self, name: str) -> tuple[Floats, Floats]:
        """The values of a column at which an interaction is looked for, and the usual ones."""
        points = self._points(name)
        if (category := self.columns.terms.category.get(name)) is not None:
            usual = MOST_SERIES if len(points) <= MOST_SERIES else _USUAL_LINES
            return points[commonest(category.shares, _MOST_TRIED)], points[
                commonest(category.shares, usual)
            ]
        if len(points) <= 2:
            return points, points
        tried, shown = (
            self._rounded(name, self.columns.quantiles(name, shares), float(np.ptp(points)))
            for shares in (_TRIED_SHARES, [0.1, 0.5, 0.9])
        )
        return np.unique([*tried, *shown, points[0], points[-1]]), shown

    def _predict_shapes(self, name: str, split: str) -> Floats:
        """Centred curves on the link's scale, of shape (partner's values, column's, classes)."""
        values, along = np.meshgrid(self._tried(split)[0], self._tried(name)[0], indexing="ij")
        rows = self._rows({split: values.ravel(), name: along.ravel()})
        odds = log_odds(self.model, rows.linear_predictors()).reshape(*values.shape, -1)
        odds -= odds.mean(axis=1, keepdims=True)
        return np.where(np.isfinite(odds), odds, 0.0)

    def _telling_values(self, name: str, split: str, k: int) -> list[float]:
        """A partner's usual values, and any at which the column acts as it does at none of them."""
        tried, usual = self._tried(split)
        shapes = self._shapes(name, split)[..., k]
        is_shown = np.isin(tried, usual)
        while is_shown.sum() < MOST_SERIES:
            low = shapes[is_shown].min(axis=0)
            high = shapes[is_shown].max(axis=0)
            outside = np.maximum(shapes - high, low - shapes).max(axis=1)
            if not outside.max() > _TELLING * (high - low).max() + 1e-9:
                break
            is_shown[outside.argmax()] = True
        return list(tried[is_shown].tolist())

    def _at_missing_values(self, name: str, k: int) -> dict[str, float]:
        terms = self.columns.terms
        indicators = terms.indicators_of(name)
        if self.model.card and name in terms.number:  # its bins serve as indicators
            cells = self.columns.inputs.cells(name)
            causes = [], *zip(terms.number[name].special)
            every = (MissingIndicator.of(name, codes) for codes in causes)
            indicators = [indicator for indicator in every if indicator.marks(cells).any()]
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
