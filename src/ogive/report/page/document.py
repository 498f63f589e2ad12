"""From the result of a fit or an evaluation to the page."""

import base64
import hashlib
from dataclasses import replace
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from ogive import progress
from ogive.files import PathLike, replacing, require_suffix, require_writable
from ogive.inference.delta import DeltaMethod
from ogive.kernels.threads import threads
from ogive.metrics import Metrics
from ogive.model import Model
from ogive.report import summary
from ogive.report.layout import TextTable, number, p_value, printable
from ogive.report.page import headline, sentences
from ogive.report.page.columns import Predictors
from ogive.report.page.forest import Forest, coefficient_rows, forests
from ogive.report.page.performance import stops
from ogive.report.page.predictions import MOST_CLASSES, Predictions
from ogive.report.page.sweeps import Sweeper
from ogive.report.page.views import View, view_of
from ogive.report.page.wording import amount, outcome, percent, short
from ogive.report.paper import paper_tables
from ogive.report.ranking import card_table, ranking_tables
from ogive.results import Performance, Results

_MOST_REMARKS, _MOST_TYPICAL, _MOST_HEADING_LETTERS = 60, 40, 90


def write_page(result: Results | Performance, path: PathLike) -> None:
    """Write the report. A failure leaves any earlier file as it was."""
    require_writable([path], result.files)
    require_suffix(path, ".html", ".htm")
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
    found = Predictions(model, rows, result.confidence)
    columns = Predictors(model, result.scored[0], fit.labels if fit else {})
    claims = None  # the source of bands, where Wald's intervals hold
    if fit and fit.inference and fit.inference.is_regular and model.groups.has_absolute_risks:
        claims = DeltaMethod(model, fit.inference)
    sweeper = Sweeper(columns, claims, _tangled(fit) if fit else set())
    listed = coefficient_rows(columns, fit)
    views = [view_of(k, sweeper, found, listed, fit) for k in found.classes]
    # A search's few straight terms would stand for a model that they are only a part of.
    has_odds = any(not row.is_intercept for row in listed) and not (fit and fit.findings)
    odds = forests(model, listed, [view.label for view in views]) if has_odds else {}
    categories = (factor for term in columns.terms.terms for factor in term.categories)
    doubts = list(headline.doubts(result, found, metrics))
    remarks = [*result.remarks, *(sentences.on_gaps(columns) if model.card or not fit else ())]
    has_slider = model.family.event is not None and model.groups.has_absolute_risks
    return {
        "model": model,
        "fit": fit,
        "result": result,
        "rows": rows,
        "measured": f"the {side.lower()}",  # metrics cover them all, also where `rows` is a sample
        "columns": columns,
        "typical": {
            name: sweeper.label(name, columns.typical[name])
            for name in columns.ranked(views[0].k)[:_MOST_TYPICAL]
        },
        "views": views,
        "first": _first_view(views, found, odds),
        "purpose": headline.purpose(found),
        "figures": list(headline.figures(found, metrics)),
        "doubts": doubts,
        "cautions": list(sentences.cautions(fit, model)),
        "remarks": [text for text in remarks if text not in doubts],
        "forests": odds,
        "lacks_reference": fit and any(factor.reference is None for factor in categories),
        "paper_tables": list(paper_tables(fit)) if fit else [],
        "card": model.card and card_table(model, most_letters=900),
        "has_bands": claims is not None,
        "metrics": metrics,
        "metrics_table": _metrics_table(model, sides),
        "class_tables": _class_tables(metrics),
        "ranking": list(ranking_tables(metrics, result.stability)),
        "slider": _slider(found) if has_slider else None,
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


def _first_view(views: list[View], found: Predictions, odds: dict[str, Forest]) -> View:
    """The highest of ordered classes; otherwise the commonest that is not a reference."""
    if found.model.family.is_ordered:
        return views[-1]
    return max(views, key=lambda view: (view.label in odds, found.shares[view.k]))


def _metrics_table(model: Model, sides: dict[str, Metrics]) -> TextTable:
    table = summary.metrics_table(model, sides)
    at_threshold, others = table.rows[:4], table.rows[4:]
    note = f"{table.note} Lower is better for log-loss and the Brier score.".strip()
    if not model.groups.rows_are_scored_apart:
        note += " The hit rate is the share of cases that it ranks at the top of their sets."
    elif model.positive_name:
        note += f" Accuracy, precision, recall and F1 are at the threshold {model.threshold:g}."
    table = replace(table, title="Measures", note=note)
    if model.groups.rows_are_scored_apart and headline.ranking_leads(model, [*sides.values()][-1]):
        return replace(table, rows=others + at_threshold)
    return table


def _class_tables(metrics: Metrics) -> list[TextTable]:
    """Two classes have the slider in their place, and very many have no room for the matrix."""
    if len(metrics.per_class) == 2:
        return []
    confusion, rates = summary.class_tables(metrics)
    if len(metrics.per_class) > MOST_CLASSES:
        return [rates]
    if sum(map(len, confusion.header)) > _MOST_HEADING_LETTERS:
        rows = [[f"{k}. {name}", *cells] for k, (name, *cells) in enumerate(confusion.rows, 1)]
        header = [confusion.header[0], *map(str, range(1, len(rows) + 1))]
        confusion = replace(confusion, header=header, rows=rows)
    return [rates, confusion]


def _slider(found: Predictions) -> dict[str, Any]:
    return {
        "stops": list(stops(found, found.thresholds)),
        "cheapest": list(stops(found, found.cheapest_thresholds(found.classes[0]))),
        "first": int(np.searchsorted(found.thresholds, found.model.threshold)),
    }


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
    environment.filters |= {
        "short": short,
        "number": number,
        "p_value": p_value,
        "percent": percent,
        "amount": amount,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = (loader.get_source(environment, name)[0] for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    assets = {"style": Markup(style), "script": Markup(script), "digest": digest}
    limits = {"most_remarks": _MOST_REMARKS}
    return environment.get_template("page.html").render(
        content | assets | limits, summary=summary, outcome=outcome
    )
