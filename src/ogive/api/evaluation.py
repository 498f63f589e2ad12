"""`ogive.evaluate`: how well a model predicts rows whose classes are known."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from ogive._util.arrays import Ints
from ogive._util.checks import require_flag, suggests_keywords
from ogive._util.confidence import DEFAULT_CONFIDENCE, require_confidence
from ogive._util.diagnostic import Diagnostic, without_repeats
from ogive._util.errors import InputError, option
from ogive._util.files import PathLike, paths_among, require_writable
from ogive.api.results_view import ResultAttribute, ResultsView
from ogive.inference.metrics import Decile, Totals, bin_scores, metrics_of, totals
from ogive.inference.results import Performance
from ogive.methods.preparation.observations import Roles, dropped_row_notes
from ogive.methods.validation import auc
from ogive.methods.validation.model_checks import check_predictions
from ogive.methods.validation.performance import (
    DriftCounts,
    cluster_roles,
    count_drift,
    labelled_rows,
    measure_new_rows,
    predict_with_notes,
    predictable_rows,
    rows_for_report,
    stability_indices,
    with_calibration,
    with_clusters,
)
from ogive.model.drift import outside_range_notes
from ogive.model.model import Model, as_model
from ogive.model.preparation_notes import EvaluationWeights
from ogive.model.terms.formula.target import Target
from ogive.model.terms.inputs import Audit, unseen_notes
from ogive.numerics.kernels.threads import threads
from ogive.numerics.matrices.design import spread_over
from ogive.solve.objectives.partitioned import subsample_size
from ogive.tables.formats.options import ReadingOptions
from ogive.tables.formats.table_chunk import TableChunk, concat_chunks, rows_at
from ogive.tables.frames import is_row, row_columns
from ogive.tables.notes import DropCause
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.sources.opening import input_files, opened
from ogive.tables.table import Table


class Evaluation(ResultsView[Performance]):
    """A model's metrics on some rows. Print it for the summary.

    Its attributes are the keys of ``ogive evaluate --json``.
    """

    __slots__ = ()

    lift = ResultAttribute[list[Decile] | None](
        "For two classes, each tenth of the rows by falling risk."
    )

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
        roles = cluster_roles(model, source.names, cluster)
        if isinstance(source, Table):
            result = _evaluate_table(model, source, target, roles, classical, confidence)
        else:
            result = _evaluate_parts(model, source, target, report is not None, confidence)
            if not classical:
                # Streaming splits clusters, and so leaves no standard error to use.
                metrics = (
                    replace(result.metrics, auc_se=None) if roles.groups_rows else result.metrics
                )
                result = replace(result, metrics=auc.with_delong_interval(metrics))
    warnings = check_predictions(model, result.metrics, None, result.stability, result.dropped_rows)
    diagnostics = [*result.diagnostics, *warnings]
    evaluation = Evaluation(replace(result, diagnostics=diagnostics, files=paths_among(*inputs)))
    if report is not None:
        evaluation.report(report)
    return evaluation


def _evaluate_table(
    model: Model, table: Table, target: str, roles: Roles, classical: bool, confidence: float
) -> Performance:
    rows, scores, noticed = predict_with_notes(model, labelled_rows(model, table, target))
    rows = with_clusters(rows, roles)
    seen = [rows_for_report("the evaluated rows", rows, scores, len(rows))]
    notes = [*table.notes, *_on_weights(model, table.names), *noticed]
    dropped, metrics = (
        len(table) - rows.n_table_rows,
        measure_new_rows(model, scores, rows, classical, confidence),
    )
    drift = count_drift(model, rows, scores)
    notes += outside_range_notes(drift.outside, len(rows)) if drift else []
    return Performance(model, dropped, metrics, notes, seen, [], stability_indices(model, drift))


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
    drift: DriftCounts | None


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
        metrics = with_calibration(
            metrics, model, np.tile(bin_scores(), 2)[used], events[used], weights[used]
        )
    if sample:
        rows = labelled_rows(model, concat_chunks(sample).table(), target)
        rows, scores = predictable_rows(model, rows, model.terms.read(rows.table))
        seen = [rows_for_report("the evaluated rows", rows, scores, sums.n)]
    return Performance(
        model, sum(dropped.values()), metrics, notes, seen, [], stability_indices(model, drift)
    )


def _tally(model: Model, target: str, places: Ints, piece: TableChunk) -> _Tally:
    rows = labelled_rows(model, piece.table(), target)
    inputs = model.terms.read(rows.table)
    rows, scores = predictable_rows(model, rows, inputs)
    sums = totals(model, scores, rows.labels, rows.weights, binned=True)._replace(
        n=rows.n_table_rows
    )
    audit = Audit.of(rows.table, inputs.unseen, model.number_columns)
    return _Tally(
        sums, rows.dropped, audit, rows_at(places, piece), count_drift(model, rows, scores)
    )
