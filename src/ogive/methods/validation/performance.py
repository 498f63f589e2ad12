"""x."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Mask
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError
from ogive.inference.calibration import calibration
from ogive.inference.metrics import Metrics, concordance, hit_rate, measure
from ogive.inference.results import ScoredRows
from ogive.methods.preparation.binomial_counts import (
    FAILURE_AND_SUCCESS,
    counted_outcome,
    shares_of,
    split_counts,
    split_shares,
)
from ogive.methods.preparation.observations import Observations, Roles, dropped_row_notes
from ogive.methods.preparation.reading import read_weights
from ogive.methods.preparation.row_groups import independent_groups
from ogive.methods.preparation.source import Source
from ogive.methods.preparation.special_codes import are_codes_beside
from ogive.methods.validation import auc
from ogive.model.drift import Baseline, Stability, Tally
from ogive.model.model import Model, has_prediction
from ogive.model.terms.design import Terms
from ogive.model.terms.formula.target import Target
from ogive.model.terms.inputs import Inputs, unseen_notes
from ogive.numerics.matrices.design import spread_over
from ogive.tables.columns import Levels
from ogive.tables.formatting import listed
from ogive.tables.notes import DropCause, DropReason
from ogive.tables.table import Table

_BASELINE_ROWS = 20_000


def labelled_rows(model: Model, table: Table, target: str) -> Observations:
    """The rows that have one of the model's classes, weighted as in training."""
    table.match_names([target, *model.table_columns()])
    weights = None
    if model.weights in table.names:
        weights = read_weights(table, model.weights, model.weights_are_counts)
    known, meant = tuple(model.class_names), Target.among(target, table.names)
    if meant.counts and known == FAILURE_AND_SUCCESS.levels:
        rows = Observations(table, counted_outcome(meant, table), weights, model.weights_are_counts)
        return split_counts(rows.labelled(target), meant)
    cells = meant.levels(table, known)
    may_be_shares = weights is not None and known == FAILURE_AND_SUCCESS.levels
    if may_be_shares and (shares := shares_of(cells)) is not None:
        return split_shares(Observations(table, cells, weights).labelled(target), shares, target)
    outcome = _outcome(model, table, target, cells)
    return Observations(table, outcome, weights, model.weights_are_counts).labelled(target)


def _outcome(model: Model, table: Table, target: str, cells: Levels) -> Levels:
    known = tuple(model.class_names)
    codes = np.array([*(known.index(v) if v in known else -2 for v in cells.levels), -1], np.int32)
    codes[:-1][are_codes_beside(cells.labels, tuple(model.classes.tolist()))] = -1
    if (is_unknown := codes[cells.codes] == -2).any():
        row = int(is_unknown.argmax())
        raise InputError(
            f"Column {target!r} has {cells.levels[cells.codes[row]]!r} in {table.where(row)}, "
            f"but the model's classes are {listed(known, 12)}."
        )
    return Levels(codes[cells.codes], known, tuple(model.classes.tolist()))


def cluster_roles(model: Model, names: Sequence[str], cluster: str | None = None) -> Roles:
    """The columns among `names` that say which new rows belong together, as in training."""
    if cluster is None and model.cluster in names:
        cluster = model.cluster
    if cluster is not None:
        roles = Roles(cluster=cluster)
        Table.of_names(tuple(names)).require(cluster)
        return roles
    groups = [tuple(key.column for key in grouping.keys) for grouping in _terms(model).random]
    return Roles(groups=tuple(columns for columns in groups if {*columns} <= {*names}))


def with_clusters(rows: Observations, roles: Roles) -> Observations:
    """With the clusters of the `roles`. A row that has none is a cluster of its own."""
    if not roles.groups_rows:
        return rows
    clusters = independent_groups(rows.table, roles.groups or [[str(roles.cluster)]])
    alone = clusters.max(initial=0) + 1 + rows.table.row_indices()
    return replace(rows, clusters=np.where(clusters < 0, alone, clusters))


def predictable_rows(
    model: Model, rows: Observations, inputs: Inputs, is_held: bool = False
) -> tuple[Observations, Floats]:
    """The rows that have a score, and their scores."""
    scores = rows.linear_predictors(model, inputs)
    if (is_scored := has_prediction(scores)).all():
        return rows, scores
    reason: DropReason = "unscorable_in_sets" if model.groups.conditioned_on else "unscorable"
    return rows.without(~is_scored, DropCause(reason, held_out=is_held)), scores[is_scored]


def predict_with_notes(
    model: Model, rows: Observations, is_held: bool = False
) -> tuple[Observations, Floats, list[Diagnostic]]:
    """The rows that the model can score, their scores, and notes on what it met."""
    inputs = model.read(rows.table)
    rows, scores = predictable_rows(model, rows, inputs, is_held)
    expected = (
        {grouping.name for grouping in model.terms.random} if is_held and inputs.unseen else ()
    )
    unseen = {name: own for name, own in inputs.unseen.items() if name not in expected}
    return (
        rows,
        scores,
        [*unseen_notes(unseen, is_held), *dropped_row_notes(rows.dropped, len(rows))],
    )


def rows_for_report(name: str, rows: Observations, scores: Floats, count: int) -> ScoredRows:
    """What a report needs of `count` rows, of which these may be an even sample."""
    if count == len(scores):
        return ScoredRows(name, rows.table, scores, rows.labels, rows.weights, False, rows.clusters)
    own = np.ones(len(scores)) if rows.weights is None else rows.weights
    weights = own * (count / len(scores))
    name = f"a sample of {len(scores):,} of {name}"
    return ScoredRows(name, rows.table, scores, rows.labels, weights, is_sample=True)


def measure_rows(
    model: Model, scores: Floats, rows: Observations, classical: bool, confidence: float
) -> Metrics:
    """Those of some rows. Matched ones are ranked only against others of their set."""
    metrics = replace(
        measure(model, scores, rows.labels, rows.weights, confidence), n=rows.n_table_rows
    )
    if (column := model.groups.conditioned_on) is None:
        return (
            metrics if classical else auc.with_design_based_interval(metrics, model, scores, rows)
        )
    sets, events = rows.sets(column), rows.labels == model.family.event
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    # A weight that counts sets counts each of a set's pairs once.
    members = np.sqrt(weights) if sets.counts is None else weights
    area = concordance(scores[:, 0], events, members, rows.table.levels(column).codes)
    gini = None if area is None else 2 * area - 1
    counts = np.ones(len(rows)) if sets.counts is None else weights
    hits = hit_rate(scores[:, 0], events, counts, sets.codes, weights) if events.any() else 0.0
    return replace(
        metrics, accuracy=hits, auc=area, auc_se=None, auc_ci=None, gini=gini, ks=None, lift=None
    )


def measure_new_rows(
    model: Model, scores: Floats, rows: Observations, classical: bool, confidence: float
) -> Metrics:
    """The metrics of rows that the model was not fitted on, which include its calibration."""
    metrics = measure_rows(model, scores, rows, classical, confidence)
    if (event := model.family.event) is None:
        return metrics
    return with_calibration(metrics, model, scores[:, 0], rows.labels == event, rows.weights)


def with_calibration(
    metrics: Metrics, model: Model, scores: Floats, events: Mask, weights: Floats | None
) -> Metrics:
    measured = calibration(scores, events, weights, link=model.family.link)
    slope, intercept = (part and part.estimate for part in measured)
    return replace(metrics, calibration_slope=slope, calibration_intercept=intercept)


def _terms(model: Model) -> Terms:
    """Those whose columns are watched for drift. A matrix has too many, and no names."""
    return model.features if isinstance(model.features, Terms) else Terms([], [])


def with_baseline(model: Model, source: Source, rows: Observations, scores: Floats) -> Model:
    """A model with its baseline. Only a card's needs all rows, whose scores tie."""
    if model.family.event is None:
        return replace(model, baseline=Baseline.of_ranges(_terms(model), source.summaries))
    if model.card is None and len(rows) > _BASELINE_ROWS:
        chosen = spread_over(len(rows), _BASELINE_ROWS)
        rows, scores = rows.take(chosen), scores[chosen]
    terms = _terms(model)
    found = Baseline.of(terms, terms.read(rows.table), scores, rows.weights, source.summaries)
    return replace(model, baseline=found)


class DriftCounts(NamedTuple):
    tally: Tally
    outside: tuple[int, dict[str, int]]


def count_drift(model: Model, rows: Observations, scores: Floats) -> DriftCounts | None:
    if model.baseline is None:
        return None
    terms, baseline = _terms(model), model.baseline
    inputs = terms.read(rows.table)
    return DriftCounts(
        baseline.tally(terms, inputs, scores, rows.weights), baseline.outside(inputs)
    )


def stability_indices(model: Model, drift: DriftCounts | None) -> Stability | None:
    return model.baseline.stability(drift.tally) if model.baseline and drift else None


def drift_from_training(model: Model, rows: Observations, scores: Floats) -> Stability | None:
    """How far some rows are from those of training, if the model keeps a baseline."""
    return stability_indices(model, count_drift(model, rows, scores))
