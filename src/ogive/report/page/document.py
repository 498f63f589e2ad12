"""From the result of a fit or an evaluation to the page."""

import base64
import hashlib
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from ogive import progress
from ogive.files import PathLike, replacing, require_writable
from ogive.inference.probabilities import ProbabilityClaims
from ogive.kernels.threads import threads
from ogive.metrics import Metrics
from ogive.report import summary
from ogive.report.layout import TextTable, number, p_value, printable
from ogive.report.page import sentences
from ogive.report.page.columns import Predictors
from ogive.report.page.effects import MOST_COLUMNS, effect_charts, sweep
from ogive.report.page.forest import coefficient_rows, forests
from ogive.report.page.paper import paper_charts
from ogive.report.page.performance import performance_charts, stops
from ogive.report.page.predictions import MOST_CLASSES, Predictions
from ogive.report.page.wording import short
from ogive.report.paper import paper_tables
from ogive.report.ranking import card_table, ranking_tables
from ogive.results import Performance, Results

_MOST_REMARKS = 60
_MOST_IN_MATRIX = 20


def write_page(result: Results | Performance, path: PathLike) -> None:
    """Write the report. A failure leaves any earlier file as it was."""
    require_writable([path], result.files)
    progress.report("writing the report")
    with threads():
        page = _render(_content(result))
    with replacing(path) as file:
        file.write(page.encode(errors="backslashreplace"))


def _content(result: Results | Performance) -> dict[str, Any]:
    model, fit = result.model, result if isinstance(result, Results) else None
    sides = summary.sides(fit) if fit else {"Evaluated rows": result.metrics}
    # The page judges the model on the last rows: those held out, if there are any.
    (side, metrics), rows = [*sides.items()][-1], result.scored[-1]
    measured = f"the {side.lower()}"  # metrics cover them all, also where `rows` is a sample
    found = Predictions(model, rows)
    columns = Predictors(model, result.scored[0])
    claims = None  # the source of bands, where Wald's intervals hold
    if fit and fit.inference and fit.inference.is_regular and model.matched is None:
        claims = ProbabilityClaims(model, fit.inference)
    sweeps = [sweep(columns, name, found.classes, claims) for name in columns.ranked[:MOST_COLUMNS]]
    tangled = _tangled(fit) if fit else set()
    headline = [one for one in sweeps if tangled.isdisjoint([one.column, one.split])]
    listed = coefficient_rows(columns, fit)
    by_name = {row.term: row for row in listed} if model.family.has_one_risk else {}
    categories = (factor for term in columns.terms.terms for factor in term.categories)
    doubts = [doubt.sentence for doubt in fit.doubts] if fit else []
    remarks = result.remarks if fit else [*result.remarks, *sentences.on_gaps(columns)]
    return {
        "model": model,
        "fit": fit,
        "result": result,
        "rows": rows,
        "columns": columns,
        "purpose": sentences.purpose(found),
        "verdict": sentences.verdict(model, metrics, measured),
        "statements": sentences.statements(columns, headline, by_name, fit),
        "cautions": list(sentences.cautions(fit, model)),
        "doubts": doubts,
        "remarks": [text for text in remarks if text not in doubts],
        "forests": forests(model, listed),
        "contrasts": len({row.label for row in listed}),
        "lacks_reference": any(factor.reference is None for factor in categories),
        "effects": effect_charts(columns, sweeps),
        "paper_tables": list(paper_tables(fit)) if fit else [],
        "paper_charts": list(paper_charts(fit)) if fit else [],
        "card": model.card and card_table(model),
        "ranking": list(ranking_tables(metrics, result.stability)),
        "has_bands": claims is not None,
        "sides": sides,
        "class_tables": _class_tables(metrics),
        "class_rows": measured,
        "charts": list(performance_charts(found)),
        "stops": list(stops(found)),
        "first_stop": int(np.searchsorted(found.thresholds, model.threshold)),
    }


def _tangled(fit: Results) -> set[str]:
    """Columns of which a sentence would describe rows that do not exist.

    One of a collinear pair cannot move alone, and an interaction may have an empty cell.
    """
    terms, labels = fit.model.terms, fit.model.terms.labels()
    collinear = {name for d in fit.doubts if d.kind == "collinear" for name in d.columns}
    return collinear | {
        name
        for term, at in terms.placed()
        if len(term.categories) > 1 and not set(fit.aliased).isdisjoint(labels[at])
        for name in term.columns()
    }


def _class_tables(metrics: Metrics) -> list[TextTable]:
    """Two classes have the slider in their place, and very many have no room for the matrix."""
    if len(metrics.per_class) == 2:
        return []
    confusion, rates = summary.class_tables(metrics)
    return [rates] if len(metrics.per_class) > _MOST_IN_MATRIX else [confusion, rates]


def _render(content: dict[str, Any]) -> str:
    loader = jinja2.PackageLoader("ogive.report.page")
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"short": short, "number": number, "p_value": p_value}
    style, script = (loader.get_source(environment, name)[0] for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assets = {"style": Markup(style), "script": Markup(script), "digest": digest}
    limits = {"most_classes": MOST_CLASSES, "most_remarks": _MOST_REMARKS}
    return environment.get_template("page.html").render(content | assets | limits, summary=summary)
