"""`ogive.evaluate`: how well a model predicts rows whose classes are known."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive.analysis.observations import Observations, read_weights
from ogive.arrays import Floats
from ogive.errors import InputError
from ogive.files import PathLike, paths_among, require_writable
from ogive.inference.calibration import calibration
from ogive.kernels.threads import threads
from ogive.metrics import Metrics, measure
from ogive.model import Model, as_model
from ogive.model.model import scored
from ogive.report.summary import evaluation_parts, markup, plain_text
from ogive.results import Performance, ScoredRows
from ogive.tables import Levels, Table, read_table
from ogive.tables.spelling import listed


@dataclass(repr=False, eq=False)
class Evaluation(Performance):
    """A model's metrics on some rows. Print it for the summary."""

    def __repr__(self) -> str:
        return plain_text(evaluation_parts(self))

    def _repr_html_(self) -> str:
        return markup(evaluation_parts(self))

    def report(self, path: PathLike) -> None:
        """Write the HTML report: one page that needs no other file, and holds no rows."""
        from ogive.page import write_page

        write_page(self, path)


def evaluate(
    model: Any,
    data: Any,
    *,
    target: str | None = None,
    report: PathLike | None = None,
    **reading: Any,
) -> Evaluation:
    """Score a model on a file or a data frame that holds its target.

    `model` is a model file, a loaded model, an analysis or a fitted estimator. `target` names the
    column of classes, if the model does not or it has another name here. `report` is a path
    for the HTML report.
    """
    require_writable([report], [model, data])
    files = paths_among(model, data)
    model, table = as_model(model), read_table(data, **reading)
    with threads():
        rows, scores = score_rows(model, labelled_rows(model, table, target))
        metrics = assess(model, scores, rows)
    seen = [kept("the evaluated rows", rows, scores)]
    result = Evaluation(model, len(table) - len(rows), metrics, list(table.remarks), seen, files)
    if report is not None:
        result.report(report)
    return result


def kept(name: str, rows: Observations, scores: Floats) -> ScoredRows:
    """What a report needs of some rows. Nothing is copied."""
    return ScoredRows(name, rows.table, scores, rows.outcome.codes, rows.weights)


def labelled_rows(model: Model, table: Table, target: str | None = None) -> Observations:
    """The rows that have one of the model's classes, weighted as in training."""
    target = target or model.target
    if target is None:
        raise InputError("The model does not name its target. Give the column with --target.")
    table.match_names(filter(None, [target, model.offset, *model.features.columns()]))
    weights = None
    if model.weights in table.names:
        weights = read_weights(table, model.weights, model.weights_are_counts)
        table.remarks.append(f"Rows are weighted by {model.weights!r}, as in training.")
    elif model.weights is not None:
        table.remarks.append(f"There are no weights {model.weights!r} here, so rows count once.")
    return Observations(table, target, _outcome(model, table, target), weights).usable()


def _outcome(model: Model, table: Table, target: str) -> Levels:
    known = tuple(model.class_names)
    cells = table.levels(target, known)
    codes = np.array([*(known.index(v) if v in known else -2 for v in cells.levels), -1], np.int32)
    for row in np.flatnonzero(codes[cells.codes] == -2)[:1]:
        raise InputError(
            f"Column {target!r} has {cells.levels[cells.codes[row]]!r} in {table.where(row)}, "
            f"but the model's classes are {listed(known, 12)}."
        )
    return Levels(codes[cells.codes], known, tuple(model.classes.tolist()))


def score_rows(model: Model, rows: Observations, which: str = "") -> tuple[Observations, Floats]:
    """The rows that the model can score, and their scores."""
    inputs = model.terms.read(rows.table)
    rows.remarks.extend(which + notice for notice in inputs.notices)
    scores = model.score(rows.table, inputs)
    why = f"that {'were held out and ' if which else ''}the model cannot score, because of gaps"
    return rows.without(~scored(scores), why), scores[scored(scores)]


def assess(model: Model, scores: Floats, rows: Observations) -> Metrics:
    """The metrics of rows that the model was not fitted on, which include its calibration."""
    metrics = measure(model, scores, rows.outcome.codes, rows.weights)
    if model.positive_name is None:
        return metrics
    found = calibration(scores, rows.outcome.codes == model.positive, rows.weights)
    slope, intercept = (part and part.estimate for part in found)
    return replace(metrics, calibration_slope=slope, calibration_intercept=intercept)
