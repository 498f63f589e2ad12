"""`ogive.evaluate`: how well a model predicts rows whose classes are known."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.checks import require_flag, suggests_keywords
from ogive._util.confidence import DEFAULT_CONFIDENCE, require_confidence
from ogive._util.diagnostic import Diagnostic, without_repeats
from ogive._util.errors import InputError, option
from ogive._util.files import PathLike, paths_among, require_writable
from ogive.api import auc
from ogive.api.doubts import check_predictions
from ogive.api.facade import Facade, Shown
from ogive.inference.calibration import calibration
from ogive.inference.metrics import (
    Metrics,
    Tenth,
    Totals,
    bin_scores,
    concordance,
    hit_rate,
    measure,
    metrics_of,
    totals,
)
from ogive.inference.results import Performance, ScoredRows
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
from ogive.model.drift import Baseline, Stability, Tally, outside_range_notes
from ogive.model.model import Model, as_model, has_prediction
from ogive.model.preparation_notes import EvaluationWeights
from ogive.model.terms.design import Terms
from ogive.model.terms.formula.target import Target
from ogive.model.terms.inputs import Audit, Inputs, unseen_notes
from ogive.numerics.kernels.threads import threads
from ogive.numerics.matrices.design import spread_over
from ogive.solve.objectives.partitioned import subsample_size
from ogive.tables.columns import Levels
from ogive.tables.formats.options import ReadingOptions
from ogive.tables.formats.table_chunk import TableChunk, concat_chunks, rows_at
from ogive.tables.formatting import listed
from ogive.tables.frames import is_row, row_columns
from ogive.tables.notes import DropCause, DropReason
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.sources.opening import input_files, opened
from ogive.tables.table import Table

_BASELINE_ROWS = 20_000


class Evaluation(Facade[Performance]):
    """A model's metrics on some rows. Print it for the summary.

    Its attributes are the keys of ``ogive evaluate --json``.
    """

    __slots__ = ()

    lift = Shown[list[Tenth] | None]("For two classes, each tenth of the rows by falling risk.")

    def report(self, path: PathLike) -> None:
        """Write the HTML report: one page that needs no other file, and holds no rows.

        Parameters
        ----------
        path : path
            A name that ends in .html.
        """
        from ogive.report.page.document import write_page

        if not self._results.scored:
            raise InputError("The rows were streamed. Ask for the report in ogive.evaluate itself.")
        write_page(self._results, path)


@suggests_keywords
def evaluate(
    model: Any,
    data: Any,
    *,
    target: str | None = None,
    cluster: str | None = None,
    classical: bool = False,
    confidence: float = DEFAULT_CONFIDENCE,
    report: PathLike | None = None,
    **reading: Unpack[ReadingOptions],
) -> Evaluation:
    """Score a model on a file or a data frame that holds its target.

    Parameters
    ----------
    model : path, Model, Analysis or fitted estimator
        What predicts.
    data : path, data frame or dict of columns
        The rows.
    target : str, optional
        The column of classes, if the model does not name it or it has another name here.
    cluster : str, optional
        The column of groups whose rows are not independent, if that is not the fit's.
    classical : bool, default False
        Whether to give DeLong's interval of the AUC whatever the rows are.
    confidence : float, default 0.95
        The level of every interval.
    report : path, optional
        Where to write the HTML report.
    **reading
        The reading options of `ogive.fit`, such as `sheet` or `memory`.

    Returns
    -------
    Evaluation
        The metrics, the lift and the drift. Print it for the summary.
    """
    data = row_columns(data) if is_row(data) else data
    inputs = [model, *input_files(data)]
    require_writable([report], inputs)
    model = as_model(model)
    if not isinstance(target, str | None):
        raise InputError(f"{option('target')} must be the name of a column of the data.")
    target = target or model.target
    if target is None:
        raise InputError(f"The model does not name its target. Set the option {option('target')}.")
    model = model if model.target else replace(model, target=target)
    require_flag(option("classical"), classical)
    require_confidence(confidence)
    with threads(), opened(data, **reading) as source:
        roles = dependence(model, source.names, cluster)
        if isinstance(source, Table):
            result = _evaluate_table(model, source, target, roles, classical, confidence)
        else:
            result = _evaluate_parts(model, source, target, report is not None, confidence)
            if not classical:
                # Streaming splits clusters, and so leaves no standard error to use.
                metrics = (
                    replace(result.metrics, auc_se=None) if roles.groups_rows else result.metrics
                )
                result = replace(result, metrics=auc.with_independent_rows(metrics))
    warnings = check_predictions(model, result.metrics, None, result.stability, result.dropped_rows)
    diagnostics = [*result.diagnostics, *warnings]
    evaluation = Evaluation(replace(result, diagnostics=diagnostics, files=paths_among(*inputs)))
    if report is not None:
        evaluation.report(report)
    return evaluation


def dependence(model: Model, names: Sequence[str], cluster: str | None = None) -> Roles:
    """The columns among `names` that say which new rows belong together, as in training."""
    if cluster is None and model.cluster in names:
        cluster = model.cluster
    if cluster is not None:
        roles = Roles(cluster=cluster)
        Table.of_names(tuple(names)).require(cluster)
        return roles
    groups = [tuple(key.column for key in grouping.keys) for grouping in _terms(model).random]
    return Roles(groups=tuple(columns for columns in groups if {*columns} <= {*names}))


def in_clusters(rows: Observations, roles: Roles) -> Observations:
    """With the clusters of the `roles`. A row that has none is a cluster of its own."""
    if not roles.groups_rows:
        return rows
    clusters = independent_groups(rows.table, roles.groups or [[str(roles.cluster)]])
    alone = clusters.max(initial=0) + 1 + rows.table.row_indices()
    return replace(rows, clusters=np.where(clusters < 0, alone, clusters))


def _evaluate_table(
    model: Model, table: Table, target: str, roles: Roles, classical: bool, confidence: float
) -> Performance:
    rows, scores, noticed = score_rows(model, labelled_rows(model, table, target))
    rows = in_clusters(rows, roles)
    seen = [kept("the evaluated rows", rows, scores, len(rows))]
    notes = [*table.notes, *_on_weights(model, table.names), *noticed]
    dropped, metrics = (
        len(table) - rows.n_table_rows,
        assess(model, scores, rows, classical, confidence),
    )
    drift = _drift(model, rows, scores)
    notes += outside_range_notes(drift.outside, len(rows)) if drift else []
    return Performance(model, dropped, metrics, notes, seen, [], _stability(model, drift))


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


class _Drift(NamedTuple):
    tally: Tally
    outside: tuple[int, dict[str, int]]


def _drift(model: Model, rows: Observations, scores: Floats) -> _Drift | None:
    if model.baseline is None:
        return None
    terms, baseline = _terms(model), model.baseline
    inputs = terms.read(rows.table)
    return _Drift(baseline.tally(terms, inputs, scores, rows.weights), baseline.outside(inputs))


def _stability(model: Model, drift: _Drift | None) -> Stability | None:
    return model.baseline.stability(drift.tally) if model.baseline and drift else None


def stability(model: Model, rows: Observations, scores: Floats) -> Stability | None:
    """How far some rows are from those of training, if the model keeps a baseline."""
    return _stability(model, _drift(model, rows, scores))


def _on_weights(model: Model, names: Sequence[str]) -> list[Diagnostic]:
    if model.weights is None:
        return []
    return [EvaluationWeights(model.weights in names, columns=(model.weights,))]


class _Tally(NamedTuple):
    """What some pieces add up to. `sample` has their rows for the report."""

    sums: Totals
    dropped: dict[DropCause, int]
    audit: Audit
    sample: list[TableChunk]
    drift: _Drift | None


def _evaluate_parts(
    model: Model, parts: ChunkedTable, target: str, samples: bool, confidence: float
) -> Performance:
    model.require_rowwise_prediction()
    own = Target.among(target, parts.names).columns
    names = parts.named_like([*own, model.weights, *model.table_columns()])
    pieces, count = parts.prepared(names, copy.copy) if samples else (parts.chunks, 0)
    places = spread_over(count, subsample_size(len(names), parts.budget))
    found: _Tally | None = pieces(names).reduce(partial(_tally, model, target, places))
    if found is None:
        raise InputError(f"There are no rows in {parts.origin.title}.")
    sums, dropped, audit, sample, drift = found
    notes = [*without_repeats(parts.notes, audit.notes), *_on_weights(model, names)]
    notes += [*unseen_notes(audit.unseen), *dropped_row_notes(dropped, sums.n)]
    notes += outside_range_notes(drift.outside, sums.n) if drift else []
    metrics, seen = metrics_of(model, sums, confidence), []
    if model.positive_name is not None:
        weights, events = np.concatenate(sums.ranks[0]), np.repeat([True, False], len(bin_scores()))
        used = weights > 0
        metrics = _calibrated(
            metrics, model, np.tile(bin_scores(), 2)[used], events[used], weights[used]
        )
    if sample:
        rows = labelled_rows(model, concat_chunks(sample).table(), target)
        rows, scores = scorable(model, rows, model.terms.read(rows.table))
        seen = [kept("the evaluated rows", rows, scores, sums.n)]
    return Performance(
        model, sum(dropped.values()), metrics, notes, seen, [], _stability(model, drift)
    )


def _tally(model: Model, target: str, places: Ints, piece: TableChunk) -> _Tally:
    rows = labelled_rows(model, piece.table(), target)
    inputs = model.terms.read(rows.table)
    rows, scores = scorable(model, rows, inputs)
    sums = totals(model, scores, rows.labels, rows.weights, binned=True)._replace(
        n=rows.n_table_rows
    )
    audit = Audit.of(rows.table, inputs.unseen, model.number_columns)
    return _Tally(sums, rows.dropped, audit, rows_at(places, piece), _drift(model, rows, scores))


def kept(name: str, rows: Observations, scores: Floats, count: int) -> ScoredRows:
    """What a report needs of `count` rows, of which these may be an even sample."""
    if count == len(scores):
        return ScoredRows(name, rows.table, scores, rows.labels, rows.weights, False, rows.clusters)
    own = np.ones(len(scores)) if rows.weights is None else rows.weights
    weights = own * (count / len(scores))
    name = f"a sample of {len(scores):,} of {name}"
    return ScoredRows(name, rows.table, scores, rows.labels, weights, is_sample=True)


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


def score_rows(
    model: Model, rows: Observations, is_held: bool = False
) -> tuple[Observations, Floats, list[Diagnostic]]:
    """The rows that the model can score, their scores, and notes on what it met."""
    inputs = model.read(rows.table)
    rows, scores = scorable(model, rows, inputs, is_held)
    expected = (
        {grouping.name for grouping in model.terms.random} if is_held and inputs.unseen else ()
    )
    unseen = {name: own for name, own in inputs.unseen.items() if name not in expected}
    return (
        rows,
        scores,
        [*unseen_notes(unseen, is_held), *dropped_row_notes(rows.dropped, len(rows))],
    )


def scorable(
    model: Model, rows: Observations, inputs: Inputs, is_held: bool = False
) -> tuple[Observations, Floats]:
    """The rows that have a score, and their scores."""
    scores = rows.linear_predictors(model, inputs)
    if (is_scored := has_prediction(scores)).all():
        return rows, scores
    reason: DropReason = "unscorable_in_sets" if model.groups.conditioned_on else "unscorable"
    return rows.without(~is_scored, DropCause(reason, held_out=is_held)), scores[is_scored]


def metrics_for(
    model: Model, scores: Floats, rows: Observations, classical: bool, confidence: float
) -> Metrics:
    """Those of some rows. Matched ones are ranked only against others of their set."""
    metrics = replace(
        measure(model, scores, rows.labels, rows.weights, confidence), n=rows.n_table_rows
    )
    if (column := model.groups.conditioned_on) is None:
        return metrics if classical else auc.with_design(metrics, model, scores, rows)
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


def assess(
    model: Model, scores: Floats, rows: Observations, classical: bool, confidence: float
) -> Metrics:
    """The metrics of rows that the model was not fitted on, which include its calibration."""
    metrics = metrics_for(model, scores, rows, classical, confidence)
    if (event := model.family.event) is None:
        return metrics
    return _calibrated(metrics, model, scores[:, 0], rows.labels == event, rows.weights)


def _calibrated(
    metrics: Metrics, model: Model, scores: Floats, events: Mask, weights: Floats | None
) -> Metrics:
    measured = calibration(scores, events, weights, link=model.family.link)
    slope, intercept = (part and part.estimate for part in measured)
    return replace(metrics, calibration_slope=slope, calibration_intercept=intercept)
