"""The probability as one column varies and the others stay typical.

Every kind of model has such a curve, also one whose score is not a sum of terms.
"""

from dataclasses import dataclass, replace

import numpy as np
from markupsafe import Markup

from ogive.arrays import Floats
from ogive.inference.probabilities import ProbabilityClaims
from ogive.model import commonest, made_up
from ogive.report.page.charts import Chart, Ruler, Series, date_axis, number_axis, share_axis
from ogive.report.page.columns import Predictors
from ogive.report.page.wording import listing, place, say

MOST_COLUMNS = 12
_MOST_LEVELS, _MOST_LINES = 10, 4
_POINTS, _BARS = 61, 24


@dataclass(frozen=True, eq=False)
class Sweep:
    """A column's `points`, which are numbers or the codes of `levels`, and the lines along them.

    There is a line for each class, or else for each of some values of the column `split`.
    """

    column: str
    points: Floats
    levels: list[str] | None
    lines: list[Series]
    partners: list[str]
    split: str | None


def sweep(
    columns: Predictors, name: str, classes: list[int], claims: ProbabilityClaims | None
) -> Sweep:
    """Vary one column. Two classes leave room for lines at values of its strongest partner."""
    shared = set(columns.partners(name))
    partners = [other for other in columns.ranked if other in shared]
    split = partners[0] if partners and len(classes) == 1 else None
    levels: list[str] | None
    if name in columns.terms.category:
        points, levels = _with_extremes(columns, name, classes, split)
    else:
        points, levels = _points(columns, name)
    lines: list[Series] = []
    for label, held in _settings(columns, split).items():
        x = points if levels else _where_seen(columns, name, points, held)
        p, limits = _predict(columns, {**held, name: x}, claims)
        for k in classes:
            band = None if limits is None else limits[..., k]
            named = label or columns.model.class_names[k]
            lines.append(Series(named, x, p[:, k], len(lines), band))
    return Sweep(name, points, levels, lines, partners, split)


def _points(columns: Predictors, name: str) -> tuple[Floats, list[str] | None]:
    if (category := columns.terms.category.get(name)) is not None:
        codes = commonest(category.shares, _MOST_LEVELS)
        return codes * 1.0, [category.levels[code] for code in codes]
    distinct = np.unique(columns.present(name)[0])
    if len(distinct) <= 2:
        span, is_date = float(np.ptp(distinct)), name in columns.dates
        return distinct, [place(value, span, is_date) for value in distinct.tolist()]
    low, high = columns.quantiles(name, [0.01, 0.99])
    if low == high:
        low, high = distinct[[0, -1]]
    return np.linspace(low, high, _POINTS), None


def _with_extremes(
    columns: Predictors, name: str, classes: list[int], split: str | None
) -> tuple[Floats, list[str]]:
    """A category's levels at which each line is highest and lowest, and then its commonest."""
    category = columns.terms.category[name]
    every, weights = np.arange(len(category.levels)) * 1.0, np.array(category.shares)
    for held in _settings(columns, split).values():
        p = np.nan_to_num(_predict(columns, {**held, name: every}, None)[0][:, classes])
        weights[[*p.argmin(axis=0), *p.argmax(axis=0)]] = 2.0  # more than any share
    codes = commonest(weights, max(_MOST_LEVELS, int(np.count_nonzero(weights == 2))))
    return every[codes], [category.levels[code] for code in codes]


def _where_seen(columns: Predictors, name: str, points: Floats, held: dict[str, float]) -> Floats:
    """The points, within the range that the column has at a partner's level."""
    values = columns.inputs.numbers[name]
    for partner in held.keys() & columns.inputs.codes.keys():
        values = values[columns.inputs.codes[partner] == held[partner]]
    low = max(values.min(initial=np.inf), points[0])
    high = min(values.max(initial=-np.inf), points[-1])
    return np.linspace(low, high, len(points)) if low < high else points


def _settings(columns: Predictors, split: str | None) -> dict[str, dict[str, float]]:
    """The values at which to hold a partner, by their labels."""
    if split is None:
        return {"": {}}
    values, labels = _points(columns, split)
    if split in columns.terms.category and labels:
        shares = np.take(columns.terms.category[split].shares, values.astype(int))
        kept = commonest(shares, _MOST_LINES)
        values, labels = values[kept], [labels[k] for k in kept]
    elif labels is None:
        span, values = float(np.ptp(values)), np.unique(columns.quantiles(split, [0.1, 0.5, 0.9]))
        labels = [place(value, span, split in columns.dates) for value in values.tolist()]
    return {label: {split: values[k]} for k, label in enumerate(labels)}


def _predict(
    columns: Predictors, changes: dict[str, Floats | float], claims: ProbabilityClaims | None
) -> tuple[Floats, Floats | None]:
    """Each class's probability, with its 95% limits where the fit has them."""
    model = columns.model
    inputs = made_up(columns.terms, columns.typical | changes)
    scores = columns.terms.scores(inputs, model.layers[0]) + columns.offset
    defined = np.isfinite(scores).all(axis=1, keepdims=True)
    p = model.probabilities(model.finish(np.where(defined, scores, 0.0)))
    if claims is None or not defined.all():
        return np.where(defined, p, np.nan), None
    offset = None if model.offset is None else np.full(inputs.n_rows, columns.offset)
    _, *limits = claims.intervals(inputs, offset)
    return p, np.array(limits)


def effect_charts(columns: Predictors, sweeps: list[Sweep]) -> list[Chart]:
    """A chart for each column. They share a scale, so that their slopes can be compared."""
    tops = [line.y if line.limits is None else line.limits[1] for s in sweeps for line in s.lines]
    scale = share_axis("Probability", max((np.nan_to_num(top).max() for top in tops), default=1))
    return [_chart(columns, found, scale) for found in sweeps]


def _chart(columns: Predictors, found: Sweep, scale: Ruler) -> Chart:
    name, note = found.column, _note(columns, found)
    if found.levels is None:
        low, high = found.points[[0, -1]].tolist()
        x = (date_axis if name in columns.dates else number_axis)("", low, high)
        values, weights = columns.present(name)
        if name not in columns.dates and not (values % 1).any():
            x = replace(x, ticks=[tick for tick in x.ticks if tick[0] % 1 == 0])
        inner_edges = np.linspace(low, high, _BARS + 1)[1:-1]
        totals = np.bincount(np.digitize(values, inner_edges), weights, _BARS)
        bars = (totals / totals.max()).round(3).tolist()
        return Chart(name, x, scale, found.lines, note, bars)
    rows = np.arange(len(found.levels))
    y = Ruler("", len(rows) - 0.5, -0.5, list(zip(rows.tolist(), found.levels, strict=True)))
    dots = [
        replace(line, x=line.y, y=rows + 0.7 * ((k + 0.5) / len(found.lines) - 0.5), dots=True)
        for k, line in enumerate(found.lines)
    ]
    x = share_axis(scale.title, scale.high, most=4)
    return Chart(name, x, y, dots, note, levels=True)


def _note(columns: Predictors, found: Sweep) -> Markup:
    notes = [say("At these values of {}.", found.split)] if found.split else []
    if others := [other for other in found.partners if other != found.split]:
        notes.append(say("It also interacts with {}.", listing(others)))
    category = columns.terms.category.get(found.column)
    if category and len(category.levels) > len(found.points):
        notes.append(
            say(f"Of {len(category.levels):,} levels: the highest, the lowest and the commonest.")
        )
    return Markup(" ").join(notes)
