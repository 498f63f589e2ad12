"""`ogive.evaluate`: how well a fitted model predicts rows whose classes are known.

It reports the metrics, the calibration, and the drift from the training rows. A table in memory is
measured directly. A streamed one, which is read in chunks, is reduced to sums in which the linear
predictors are binned, so that the AUC and the calibration need no second pass.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from ogive._util.arrays import Ints
from ogive._util.checks import require_flag, suggests_keywords
from ogive._util.confidence import DEFAULT_CONFIDENCE, require_confidence
from ogive._util.diagnostic import Diagnostic, without_repeats
from ogive._util.errors import InputError, option
from ogive._util.files import PathLike, paths_among, require_writable
from ogive.api.options.table import OPTIONS
from ogive.api.results_view import ResultAttribute, ResultsView
from ogive.inference.metrics import Decile
from ogive.inference.results import Performance
from ogive.methods.preparation.observations import Roles, dropped_row_notes
from ogive.methods.validation.chunk_totals import ChunkTotals
from ogive.methods.validation.model_checks import check_predictions
from ogive.methods.validation.performance import (
    cluster_roles,
    count_drift,
    labelled_rows,
    measure_new_rows,
    predict_with_notes,
    predictable_rows,
    rows_for_report,
    stability_indices,
    with_clusters,
)
from ogive.model.drift import outside_range_notes
from ogive.model.model import Model, as_model
from ogive.model.preparation_notes import EvaluationWeights
from ogive.model.terms.formula.target import Target
from ogive.model.terms.inputs import Audit, unseen_notes
from ogive.numerics.kernels.threads import threads
from ogive.numerics.matrices.design import spread_over
from ogive.report.gains import require_gains_format, require_one_risk, write_gains
from ogive.solve.objectives.partitioned import subsample_size
from ogive.tables.as_of import DateOrColumn
from ogive.tables.formats.options import ReadingOptions
from ogive.tables.formats.table_chunk import TableChunk, concat_chunks, rows_at
from ogive.tables.frames import is_row, row_columns
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.sources.opening import input_files, opened
from ogive.tables.table import Table


class Evaluation(ResultsView[Performance]):
    """A model's metrics on some rows. Print it for the summary.

    Its attributes are the keys of ``ogive evaluate --json``.
    """

    __slots__ = ()

    lift = ResultAttribute[list[Decile] | None](
        "For two classes, each decile of the rows by falling risk."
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

    def write_table(self, path: PathLike) -> None:
        """Write the gains table: each decile's cut-off, rows, events, event rate and lift.

        Parameters
        ----------
        path : path
            A name that ends in .xlsx, .csv, .tsv, .parquet, .docx, .tex, .md or .html.
        """
        require_writable([path], self._results.files)
        write_gains(self.model, self.metrics, "evaluated rows", path)


@suggests_keywords
def evaluate(
    model: Any,
    data: Any,
    *,
    target: str | None = None,
    as_of: DateOrColumn | None = None,
    cluster: str | Sequence[str] | None = None,
    classical: bool = False,
    confidence: float = DEFAULT_CONFIDENCE,
    report: PathLike | None = None,
    table: PathLike | None = None,
    **reading: Unpack[ReadingOptions],
) -> Evaluation:
    """Measure how well a model predicts a file or a data frame that holds its target.

    Parameters
    ----------
    model : path, Model, Analysis or fitted estimator
        The model to evaluate.
    data : path, data frame or dict of columns
        The rows to predict, with their true classes.
    target : str, optional
        The column of classes, if the model does not name it or it has another name here.
    as_of : date or str, optional
        For a model fitted with `as_of`, the date or column to count these rows' dates from.
    cluster : str or list of str, optional
        The column, or two, of groups whose rows are not independent, if that is not the fit's.
    classical : bool, default False
        Give DeLong's interval of the AUC even if the rows are clustered or weighted.
    confidence : float, default 0.95
        The confidence level of every interval.
    report : path, optional
        Where to write the HTML report.
    table : path, optional
        Where to write the gains table.
    **reading
        The reading options of `ogive.fit`, such as `sheet` or `memory`.

    Returns
    -------
    Evaluation
        The metrics, the lift and the drift. Print it for the summary.
    """
    data = row_columns(data) if is_row(data) else data
    input_paths = [model, *input_files(data)]
    require_writable([report, table], input_paths)
    model = as_model(model).dated(as_of)
    if table is not None:
        require_gains_format(table)
        require_one_risk(model)
    if not isinstance(target, str | None):
        raise InputError(f"{option('target')} must be the name of a column of the data.")
    target = target or model.target
    if target is None:
        raise InputError(f"The model does not name its target. Set the option {option('target')}.")
    model = model if model.target else replace(model, target=target)
    if cluster is not None:
        OPTIONS["cluster"].check(cluster)
    require_flag(option("classical"), classical)
    require_confidence(confidence)
    with threads(), opened(data, whole_path=True, **reading) as source:
        roles = cluster_roles(model, source.names, cluster)
        if isinstance(source, Table):
            result = _evaluate_table(model, source, target, roles, classical, confidence)
        else:
            result = _evaluate_chunks(
                model, source, target, roles, classical, confidence, report is not None
            )
    warnings = check_predictions(model, result.metrics, None, result.stability, result.dropped_rows)
    diagnostics = [*result.diagnostics, *filter(None, [model.assumed]), *warnings]
    evaluation = Evaluation(
        replace(result, diagnostics=diagnostics, files=paths_among(*input_paths))
    )
    if report is not None:
        evaluation.report(report)
    if table is not None:
        evaluation.write_table(table)
    return evaluation


def _evaluate_table(
    model: Model, table: Table, target: str, roles: Roles, classical: bool, confidence: float
) -> Performance:
    """Evaluate a model on a table in memory. The `roles` name any columns of clusters."""
    rows, eta, prediction_notes = predict_with_notes(model, labelled_rows(model, table, target))
    rows = with_clusters(rows, roles)
    report_rows = [rows_for_report("the evaluated rows", rows, eta, len(rows))]
    notes = [*table.notes, *_weights_note(model, table.names), *prediction_notes]
    n_dropped = len(table) - rows.n_table_rows
    metrics = measure_new_rows(model, eta, rows, classical, confidence)
    drift = count_drift(model, rows, eta)
    if drift:
        notes += outside_range_notes(drift.outside, len(rows))
    stability = stability_indices(model, drift)
    return Performance(model, n_dropped, metrics, notes, report_rows, [], stability)


def _weights_note(model: Model, names: Sequence[str]) -> list[Diagnostic]:
    """If the model was fitted with weights, a note on whether these columns include them."""
    if model.weights is None:
        return []
    return [EvaluationWeights(model.weights in names, columns=(model.weights,))]


def _evaluate_chunks(
    model: Model,
    table: ChunkedTable,
    target: str,
    roles: Roles,
    classical: bool,
    confidence: float,
    keeps_subsample: bool,
) -> Performance:
    """Evaluate a model on a streamed table, keeping a subsample of rows if a report needs one."""
    model.require_rowwise_prediction()
    target_columns = Target.among(target, table.names).columns
    names = table.named_like([*target_columns, model.weights, *model.table_columns()])
    # An even subsample needs the number of rows, which may take a pass of its own.
    chunks, n_rows = table.prepared(names, copy.copy) if keeps_subsample else (table.chunks, 0)
    subsample_rows = spread_over(n_rows, subsample_size(len(names), table.budget))
    total = chunks(names).reduce(partial(_chunk_totals, model, target, subsample_rows))
    if total is None:
        raise InputError(f"There are no rows in {table.origin.title}.")
    chunk_totals, audit, subsample = total
    sums, dropped, drift = chunk_totals

    notes = [*without_repeats(table.notes, audit.notes), *_weights_note(model, names)]
    notes += [*unseen_notes(audit.unseen), *dropped_row_notes(dropped, sums.n)]
    if drift:
        notes += outside_range_notes(drift.outside, sums.n)

    metrics = chunk_totals.metrics(model, roles.groups_rows, classical, confidence)

    report_rows = []
    if subsample:
        rows = labelled_rows(model, concat_chunks(subsample).table(), target)
        rows, eta = predictable_rows(model, rows, model.terms.read(rows.table))
        report_rows = [rows_for_report("the evaluated rows", rows, eta, sums.n)]
    stability = stability_indices(model, drift)
    return Performance(model, sum(dropped.values()), metrics, notes, report_rows, [], stability)


def _chunk_totals(
    model: Model, target: str, subsample_rows: Ints, chunk: TableChunk
) -> tuple[ChunkTotals, Audit, list[TableChunk]]:
    """Predict one chunk. Returns its totals, what reading it found, and its rows of the subsample.

    `subsample_rows` are positions in the whole table.
    """
    rows = labelled_rows(model, chunk.table(), target)
    inputs = model.read(rows.table)
    rows, eta = predictable_rows(model, rows, inputs)
    audit = Audit.of(rows.table, inputs.unseen, model.number_columns)
    return ChunkTotals.of(model, rows, eta, inputs), audit, rows_at(subsample_rows, chunk)
