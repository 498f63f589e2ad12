"""`ogive.fit`: the steps from a table to an analysis."""

from dataclasses import replace
from typing import Any

from ogive import progress
from ogive.analysis.analysis import Analysis
from ogive.analysis.decisions import choose_terms
from ogive.analysis.evaluation import score_rows
from ogive.analysis.holdout import split
from ogive.analysis.methods import choose_method
from ogive.analysis.observations import observe, positive_class
from ogive.analysis.options import Options
from ogive.checks import require_threshold
from ogive.files import PathLike, require_writable
from ogive.kernels.threads import threads
from ogive.metrics import measure
from ogive.model import Model
from ogive.tables import Table, read_table

_READING = ("sheet", "encoding", "separator", "decimal", "dates")


def fit(target: str, data: Any, *, out: PathLike | None = None, **keywords: Any) -> Analysis:
    """Fit a model to a file or a data frame. The keywords are the flags of `ogive fit`."""
    reading = {name: keywords.pop(name, None) for name in _READING}
    options = Options(**keywords)
    require_writable([out], [data])
    progress.report("reading")
    table = read_table(data, **reading)
    with threads():
        analysis = _analyse(table, target, options)
    if out is not None:
        analysis.save(out)
    return analysis


def _analyse(table: Table, target: str, options: Options) -> Analysis:
    rows, held = observe(table, target, options), None
    if options.holdout is not None:
        rows, held = split(rows, options.holdout, options.seed)
    rows, terms = choose_terms(rows, options)
    require_threshold(options.threshold, len(rows.classes))
    positive = positive_class(rows, options.positive)
    blank = Model(terms, rows.classes, [], target, positive, options.threshold, options.multiclass)
    blank.weights = options.weights
    inputs = terms.read(rows.table)
    data = rows.dataset(terms.design(inputs), positive)
    blank.means = data.means()
    fitted = choose_method(options)(blank, data, options)
    model = fitted.model
    if options.missing == "fill":
        fitted.coefficients = [replace(row, p=None) for row in fitted.coefficients]
    if options.weights:
        rows.remarks.append(f"The weights are counts of {rows.total_weight:,.0f} observations.")
    metrics = measure(model, model.score(rows.table, inputs), rows.outcome.codes, rows.weights)
    holdout = None
    if held is not None:
        held, scores = score_rows(model, held.with_classes_of(rows), "Among the held-out rows: ")
        holdout = measure(model, scores, held.outcome.codes, held.weights)
    fitted.remarks = list(dict.fromkeys(rows.remarks + fitted.remarks))
    return Analysis(
        **vars(fitted),
        n=len(rows),
        dropped_rows=len(table) - len(rows) - len(held or ()),
        metrics=metrics,
        holdout=holdout,
    )
