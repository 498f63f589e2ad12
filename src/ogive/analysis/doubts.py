"""What a careful statistician checks before reading any coefficient, and what would help."""

from collections.abc import Iterator

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.design import spread_over
from ogive.diagnostics import collinear_groups, gives_away, looks_matched
from ogive.errors import option, spelled
from ogive.model import Model
from ogive.pipeline import Problem, Source, units_of, with_codes
from ogive.pipeline.order import looks_ordered
from ogive.pipeline.spec import Network
from ogive.results import Doubt, Fit
from ogive.search import balanced_sample, screen, screened_rows
from ogive.tables import listed
from ogive.terms import Category, Curve, Inputs, Matrix, Number, Terms
from ogive.terms.factors import evaluate

# The checks read a sample of about this many cells, within these numbers of rows.
_CELLS, _ROWS = 400_000, (1000, 20_000)
_MOST_COLLINEAR_COLUMNS, _MOST_GROUPS = 500, 3
_LARGE_COUNT = 5


def find_doubts(model: Model, source: Source, fit: Fit, gappy: list[str]) -> list[Doubt]:
    """Columns that give away the target, nearly collinear ones, and matched sets as levels.

    The `gappy` columns gave it away by gaps, whose rows were dropped.
    """
    if isinstance(model.features, Matrix):
        return []
    terms, rows, labels = model.terms, source.rows, source.rows.labels
    inputs = terms.read(rows.table)
    weights = np.ones(len(labels)) if rows.weights is None else rows.weights / source.unit
    size = int(np.clip(_CELLS / max(len(terms.columns()), 1), *_ROWS))
    doubts = _leaks(model, inputs, labels, weights, size)
    if gappy:
        sentence = (
            f"Gaps in {listed(gappy, 10)} give away {model.target!r}, so dropping their rows has "
            "removed most of a class. Leave out any column that was recorded after the outcome."
        )
        doubts.insert(0, Doubt("leak", tuple(gappy), sentence))
    if len(model.layers) == 1:  # a network has no coefficients to misread
        some = inputs.take(spread_over(len(labels), size))
        doubts += _collinear(terms, some, fit.aliased)
    is_within_sets = model.groups.conditioned_on or (fit.bias and fit.bias.remedy == "conditioning")
    if model.family.event is not None and len(rows) == len(source) and not is_within_sets:
        doubts += _matched(terms, inputs, labels, weights)
    return doubts


def leaking_gaps(every: Source, used: Source) -> list[str]:
    """The columns whose gaps mark a class, among `every` row before any was dropped for gaps."""
    if len(used) == len(every):
        return []
    labels, factors = every.rows.labels, np.ones(len(every.class_totals))
    cells = every.rows.typed(used.columns)
    gaps, weights = {name: column.gaps * 1 for name, column in cells.items()}, np.ones(len(labels))
    return [n for n in gaps if gaps[n].any() and gives_away(gaps[n], labels, weights, factors)]


def _leaks(model: Model, inputs: Inputs, labels: Ints, weights: Floats, size: int) -> list[Doubt]:
    count = len(model.classes)
    chosen = np.arange(len(labels))[balanced_sample(labels, count, size)]
    totals = np.bincount(labels, weights, count)
    inputs, labels, weights = inputs.take(chosen), labels[chosen], weights[chosen]
    factors = totals / np.maximum(np.bincount(labels, weights, count), 1e-300)

    def leaks(name: str) -> bool:
        if name in inputs.codes:
            return gives_away(inputs.codes[name], labels, weights, factors)
        values = np.where(inputs.missing.get(name, False), np.nan, inputs.numbers[name])
        return gives_away(values, labels, weights, factors)

    if not (names := list(filter(leaks, model.terms.columns()))):
        return []
    subject, it = f"{names[0]!r} gives", "it"
    if len(names) > 1:
        subject, it = f"{listed(names, 10)} each give", "one"
    sentence = (
        f"{subject} away {model.target!r} almost perfectly. If {it} was recorded after the "
        "outcome, leave it out: the model will not do so well in use, and the other columns' "
        "effects are hidden."
    )
    return [Doubt("leak", tuple(names), sentence)]


def _collinear(terms: Terms, inputs: Inputs, aliased: list[str]) -> list[Doubt]:
    """Each column counts once, so that powers and products do not raise the alarm."""
    columns: dict[tuple[str, ...], tuple[str, Floats]] = {}
    labels, left_out = terms.labels(), set(aliased)
    for term, at in terms.placed():
        factor, *others = term.factors
        if others or left_out.issuperset(labels[at]) or tuple(term.columns()) in columns:
            continue
        if isinstance(factor, Number | Curve):
            name = factor.expression if isinstance(factor.expression, str) else factor.name
            columns[tuple(term.columns())] = name, evaluate(factor.expression, inputs)
        elif isinstance(factor, Category) and len(terms.category[factor.column].levels) == 2:
            columns[factor.column,] = factor.column, inputs.codes[factor.column] * 1.0
    if not 1 < len(columns) <= _MOST_COLLINEAR_COLUMNS:
        return []
    sources, (names, values) = list(columns), zip(*columns.values(), strict=True)
    doubts, groups = [], collinear_groups(np.column_stack(values))
    for group, inflation in groups[:_MOST_GROUPS]:
        extent = f"of {inflation:,.0f}" if inflation < 1e6 else "over a million"
        sentence = (
            f"{listed([names[j] for j in group], 10)} are nearly collinear, with a variance "
            f"inflation {extent}. The data can hardly tell them apart, so their separate "
            "coefficients mean little. Keep one, or combine them."
        )
        doubts.append(Doubt("collinear", tuple(n for j in group for n in sources[j]), sentence))
    if rest := [j for group, _ in groups[_MOST_GROUPS:] for j in group]:
        sentence = f"More nearly collinear columns are {listed([names[j] for j in rest], 10)}."
        doubts.append(Doubt("collinear", tuple(n for j in rest for n in sources[j]), sentence))
    return doubts


def _matched(terms: Terms, inputs: Inputs, labels: Ints, weights: Floats) -> Iterator[Doubt]:
    for name, category in terms.category.items():
        if looks_matched(inputs.codes[name], labels, weights):
            sentence = (
                f"The {len(category.levels):,} levels of {name!r} look like matched sets: they are "
                "small, and have both classes. A coefficient for each set exaggerates the other "
                "odds ratios, and for pairs squares them. Leave the term out, and give "
                f"{option('matched', name)}."
            )
            yield Doubt("matched", (name,), spelled(sentence))


def hints(problem: Problem, model: Model, scores: Floats) -> list[str]:
    """Remarks on doubtful counts, and on what a straight model of ogive's own choosing misses.

    Their cost is bounded, since they read a sample of the rows.
    """
    spec, source, roles, remarks = problem.spec, problem.source, problem.source.roles, []
    bends = spec.degree > 1 or spec.finds_shapes or isinstance(spec.method, Network)
    # The term search has no way to help the others.
    is_plain = not (roles.offset or roles.matched or roles.strata or spec.is_ordered)
    is_straight = spec.terms == "decided" and is_plain and not (bends or problem.imputations)
    if model.family.outputs > 2 and not spec.is_ordered and looks_ordered(source):
        remarks.append(
            f"The classes have an order. {option('multiclass', 'ordinal')} uses it, and gives one "
            "odds ratio for each term."
        )
    has_counts = roles.weights and source.rows.repeats is None and not roles.matched
    if not (is_straight or has_counts):
        return remarks
    chosen = screened_rows(len(scores), len(source.columns), len(model.classes))
    rows = source.rows.take(chosen)
    typed = with_codes(rows.typed(source.columns), problem.outline.terms)
    units = units_of(rows, typed, roles)
    is_distinct = len(units) <= len(rows) < 1.1 * len(units.sizes)
    if has_counts and is_distinct and units.repetition >= _LARGE_COUNT:
        remarks.append(
            f"The counts in {roles.weights!r} are large, though the rows are all different. If "
            f"they are survey weights, give them as {option('sampling_weights')}: counts claim "
            "as many observations."
        )
    # Class weights tilt the probabilities, which the screen would take for a missed curve.
    if is_straight and spec.class_weight is None:
        weights = None if rows.weights is None else rows.weights / source.unit
        fitted = model.probabilities(scores[chosen])
        if missed := screen(typed, rows.labels, fitted, weights, units):
            remarks.append(f"{missed} Try {option('auto', True)}, which finds curves and pairs.")
    return remarks
