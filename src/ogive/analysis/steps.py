"""`ogive.fit`: the steps from a table to an analysis."""

from dataclasses import replace
from typing import Any

from ogive import progress
from ogive.analysis.analysis import Analysis
from ogive.analysis.decisions import choose_terms
from ogive.analysis.methods import fit_by_likelihood, fit_with_penalty
from ogive.analysis.observations import observe, positive_class
from ogive.analysis.options import Options
from ogive.files import PathLike, require_writable
from ogive.kernels.threads import threads
from ogive.metrics import measure
from ogive.model import Model
from ogive.tables import read_table

_READING = ("sheet", "encoding", "separator", "decimal", "dates")


def fit(target: str, data: Any, *, out: PathLike | None = None, **keywords: Any) -> Analysis:
    """Fit a model to a file or a data frame. The keywords are the flags of `ogive fit`."""
    reading = {name: keywords.pop(name, None) for name in _READING}
    options = Options(**keywords)
    require_writable([out], [data])
    progress.report("reading")
    table = read_table(data, **reading)
    with threads():
        rows, terms = choose_terms(observe(table, target, options), options)
        positive = positive_class(rows, options.positive)
        blank = Model(terms, rows.classes, [], target, positive)
        inputs = terms.read(rows.table)
        dataset = rows.dataset(terms.design(inputs), positive)
        method = fit_with_penalty if options.penalised else fit_by_likelihood
        fitted = method(blank, dataset, options)
        scores = fitted.model.score(rows.table, inputs)
        metrics = measure(fitted.model, scores, rows.outcome.codes, rows.weights)
    if options.missing == "fill":
        fitted.coefficients = [replace(row, p=None) for row in fitted.coefficients]
    if options.weights:
        rows.remarks.append(f"The weights are counts of {rows.total_weight:,.0f} observations.")
    analysis = Analysis(
        **vars(fitted),
        n=len(rows),
        dropped_rows=len(table) - len(rows),
        metrics=metrics,
        remarks=list(dict.fromkeys(rows.remarks)),
    )
    if out is not None:
        analysis.save(out)
    return analysis
