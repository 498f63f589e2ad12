"""What a careful statistician checks before reading any coefficient, and what would help."""

from collections.abc import Iterator
from typing import Final

import numpy as np
from scipy import special

from ogive._util.arrays import Floats, Ints
from ogive._util.diagnostic import Diagnostic
from ogive.inference.diagnostics import (
    Collinearity,
    Drift,
    LargeCounts,
    Leak,
    LeakByMissingness,
    LooksMatched,
    LooksOrdered,
    ManyDropped,
    Miscalibrated,
    MissedTerm,
    NoBetterThanChance,
    Overfitted,
)
from ogive.inference.metrics import Metrics
from ogive.inference.predictor_checks import collinear_groups, leaks_target, looks_matched
from ogive.inference.results import Fit
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import Network
from ogive.methods.preparation.row_groups import units_of
from ogive.methods.preparation.source import Source
from ogive.methods.preparation.special_codes import with_special_codes
from ogive.methods.preparation.target_classes import looks_ordered
from ogive.methods.search.rows import balanced_sample
from ogive.methods.search.screen import screen, screened_rows
from ogive.model.drift import Stability, drift_level
from ogive.model.model import Model
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import Category, Curve, Number, evaluate
from ogive.model.terms.inputs import Inputs
from ogive.model.terms.matrix import Matrix
from ogive.numerics.matrices.design import spread_over

# The checks read a sample of about this many cells, within these numbers of rows.
_CELLS, _ROWS = 400_000, (1000, 20_000)
_MOST_COLLINEAR_COLUMNS, _MOST_GROUPS = 500, 3
_LARGE_COUNT = 5
_OVERFITTED: Final = 0.1  # a fall in AUC
_MANY_DROPPED: Final = 0.25
# How far a mean probability must lie from its class's share: in log-odds, and in standard errors.
_MISCALIBRATED: Final = 0.4
_CLEARLY: Final = 3.0


def check_columns(model: Model, source: Source, fit: Fit, gappy: list[str]) -> list[Diagnostic]:
    """Columns that give away the target, nearly collinear ones, and matched sets as levels.

    The `gappy` columns gave it away by gaps, whose rows were dropped.
    """
    if isinstance(model.features, Matrix):
        return []
    terms, rows, labels = model.terms, source.rows, source.rows.labels
    inputs = terms.read(rows.table)
    weights = (
        np.ones(len(labels))
        if rows.weights is None
        else rows.weights / source.weight_per_observation
    )
    size = int(np.clip(_CELLS / max(len(terms.columns()), 1), *_ROWS))
    warnings = _leaks(model, inputs, labels, weights, size)
    if gappy:
        warnings.insert(0, LeakByMissingness(columns=tuple(gappy)))
    if len(model.layers) == 1:  # a network has no coefficients to misread
        some = inputs.take(spread_over(len(labels), size))
        warnings += _collinear(terms, some, fit.aliased)
    is_within_sets = model.groups.conditioned_on or (fit.bias and fit.bias.remedy == "conditioning")
    if model.family.event is not None and len(rows) == len(source) and not is_within_sets:
        warnings += _matched(terms, inputs, labels, weights)
    return warnings


def leaks_by_missingness(every: Source, used: Source) -> list[str]:
    """The columns whose gaps mark a class, among `every` row before any was dropped for gaps."""
    if len(used) == len(every):
        return []
    labels, factors = every.rows.labels, np.ones(len(every.class_totals))
    cells = every.rows.typed(used.columns)
    gaps, weights = (
        {name: column.is_missing * 1 for name, column in cells.items()},
        np.ones(len(labels)),
    )
    return [n for n in gaps if gaps[n].any() and leaks_target(gaps[n], labels, weights, factors)]


def _leaks(
    model: Model, inputs: Inputs, labels: Ints, weights: Floats, size: int
) -> list[Diagnostic]:
    count = len(model.classes)
    chosen = np.arange(len(labels))[balanced_sample(labels, count, size)]
    totals = np.bincount(labels, weights, count)
    inputs, labels, weights = inputs.take(chosen), labels[chosen], weights[chosen]
    factors = totals / np.maximum(np.bincount(labels, weights, count), 1e-300)

    def leaks(name: str) -> bool:
        if name in inputs.codes:
            return leaks_target(inputs.codes[name], labels, weights, factors)
        values = np.where(inputs.missing.get(name, False), np.nan, inputs.numbers[name])
        return leaks_target(values, labels, weights, factors)

    columns = tuple(filter(leaks, model.terms.columns()))
    return [Leak(columns=columns)] if columns else []


def _collinear(terms: Terms, inputs: Inputs, aliased: list[str]) -> list[Diagnostic]:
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

    def warning(places: Ints | list[int], vif: float | None) -> Diagnostic:
        concerned = tuple(column for j in places for column in sources[j])
        return Collinearity(tuple(names[j] for j in places), vif, columns=concerned)

    groups = collinear_groups(np.column_stack(values))
    warnings = [warning(group, float(vif)) for group, vif in groups[:_MOST_GROUPS]]
    if rest := [j for group, _ in groups[_MOST_GROUPS:] for j in group]:
        warnings.append(warning(rest, None))
    return warnings


def _matched(terms: Terms, inputs: Inputs, labels: Ints, weights: Floats) -> Iterator[Diagnostic]:
    for name, category in terms.category.items():
        if looks_matched(inputs.codes[name], labels, weights):
            yield LooksMatched(len(category.levels), columns=(name,))


def check_specification(problem: Problem, model: Model, scores: Floats) -> list[Diagnostic]:
    """Notes on doubtful counts, and on what a straight model of ogive's own choosing misses.

    Their cost is bounded, since they read a sample of the rows.
    """
    request = problem.request
    source = problem.source
    roles = source.roles
    notes: list[Diagnostic] = []
    bends = request.degree > 1 or request.builds_own_terms or isinstance(request.method, Network)
    # The term search has no way to help the others.
    is_plain = not (roles.offset or roles.matched or roles.strata or request.is_ordered)
    is_straight = request.terms == "decided" and is_plain and not (bends or problem.imputations)
    if model.family.n_linear_predictors > 2 and not request.is_ordered and looks_ordered(source):
        notes.append(LooksOrdered())
    has_counts = roles.weights and source.rows.repeats is None and not roles.matched
    if not (is_straight or has_counts):
        return notes
    chosen = screened_rows(len(scores), len(source.columns), len(model.classes))
    rows = source.rows.take(chosen)
    typed = with_special_codes(rows.typed(source.columns), problem.model_spec.terms)
    units = units_of(rows, typed, roles)
    is_distinct = len(units) <= len(rows) < 1.1 * len(units.sizes)
    if has_counts and is_distinct and units.repetition >= _LARGE_COUNT:
        notes.append(LargeCounts(columns=(str(roles.weights),)))
    # Class weights tilt the probabilities, which the screen would take for a missed curve.
    if is_straight and request.class_weight is None:
        weights = None if rows.weights is None else rows.weights / source.weight_per_observation
        fitted = model.probabilities(scores[chosen])
        if missed := screen(typed, rows.labels, fitted, weights, units):
            notes.append(MissedTerm(columns=missed.columns))
    return notes


def check_predictions(
    model: Model,
    metrics: Metrics,
    training: Metrics | None,
    stability: Stability | None,
    n_dropped: int,
) -> Iterator[Diagnostic]:
    """Warnings on how well a model predicts.

    Parameters
    ----------
    metrics
        Those that judge the model: of evaluated or held-out rows, or else of the training rows.
    training
        Those of the training rows, if `metrics` are a holdout's.
    stability
        How far the judging rows have drifted from those of training.
    n_dropped
        How many of the table's rows are in neither of the metrics.
    """
    if metrics.auc_ci and metrics.auc_ci[0] <= 0.5 and model.features.columns():
        yield NoBetterThanChance(allows_for_optimism=bool(metrics.auc_optimism))
    elif training and training.auc and metrics.auc and training.auc - metrics.auc > _OVERFITTED:
        yield Overfitted(training.auc, metrics.auc)
    yield from _miscalibration(model, metrics)
    if stability is not None:
        by_drift = sorted(stability.columns.items(), key=lambda item: -item[1])
        shifted = [name for name, index in by_drift if drift_level(index, metrics.n) == "shifted"]
        # Rows of new groups lack the effects that the training rows have, and so must differ.
        in_scores = (
            drift_level(stability.score, metrics.n) == "shifted"
            and not model.groups.has_variance_components
        )
        if shifted or in_scores:
            yield Drift(in_scores, columns=tuple(shifted))
    n_used = metrics.n + (training.n if training else 0)
    if (share := n_dropped / (n_used + n_dropped)) > _MANY_DROPPED:
        yield ManyDropped(share)


def _miscalibration(model: Model, metrics: Metrics) -> Iterator[Miscalibrated]:
    """The first class, if any, whose mean probability is far from its share, and clearly so."""
    total = sum(rates.support for rates in metrics.per_class)
    means = metrics.mean_probabilities or ()
    for k, mean in zip(model.family.reported_classes, means, strict=False):
        share = metrics.per_class[k].support / total
        is_clear = (mean - share) ** 2 > _CLEARLY**2 * mean * (1 - mean) / metrics.n
        if is_clear and 0 < share < 1:
            distance = abs(special.logit(mean) - special.logit(share))
            if distance > _MISCALIBRATED:
                yield Miscalibrated(model.class_names[k], mean, share)
                return
