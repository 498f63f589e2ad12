"""The summary of a fit: what it is made of, and its form in a terminal."""

from collections.abc import Iterator
from itertools import groupby
from typing import TypeVar

from ogive.metrics import Metrics
from ogive.model import Finding, Model
from ogive.report.layout import Passage, Text, TextTable, count, number, odds_ratio, p_value
from ogive.report.paper import f_note, paper_tables
from ogive.report.ranking import card_table, ranking_tables
from ogive.results import Coefficient, Performance, Results

MOST_ROWS = 200
C = TypeVar("C", bound=Coefficient)


def title(model: Model) -> str:
    """What a model predicts."""
    if (event := model.family.event) is None:
        outcome = f"{len(model.classes)} classes ({model.family.title})"
    else:
        other = model.class_names[1 - event]
        outcome = f"positive class {model.positive_name} (against {other})"
        outcome += f", threshold {model.threshold:g}" if model.threshold != 0.5 else ""
    return f"Model of {model.target or 'the target'}: {outcome}"


def heading(results: Results) -> list[str]:
    """What was fitted, to what, and how."""
    rows = [f"{results.n:,} rows used"]
    rows += [f"{results.holdout.n:,} held out"] if results.holdout else []
    rows += [f"{results.dropped_rows:,} dropped"] if results.dropped_rows else []
    how = " ".join(filter(None, [results.method, results.uncertainty]))
    return [title(results.model), f"{', '.join(rows)}. {how}"]


def contrasts(model: Model, coefficients: list[C]) -> dict[str, list[C]]:
    """Each class's coefficients, under a title that says what it is compared with."""
    by_class = {k: list(rows) for k, rows in groupby(coefficients, lambda c: c.label)}
    reference = next((label for label in model.class_names if label not in by_class), None)
    return {model.family.comparison(label, reference): rows for label, rows in by_class.items()}


def coefficient_tables(results: Results) -> list[TextTable]:
    """A table of coefficients for each class that has some."""
    by_title = contrasts(results.model, results.coefficients)
    pieces = results.terms_without_odds
    without_odds = pieces | results.constants
    note = "The pieces of a curve have no odds ratios." if pieces - set(results.unestimable) else ""
    return [_coefficient_table(title, rows, without_odds, note) for title, rows in by_title.items()]


def _coefficient_table(
    title: str, rows: list[Coefficient], without_odds: set[str], note: str
) -> TextTable:
    if len(rows) > MOST_ROWS:
        shown = [row for row in rows if row.estimate or row.is_intercept][:MOST_ROWS]
        zeros = sum(not (row.estimate or row.is_intercept) for row in rows)
        note += f" {len(rows) - len(shown):,} more are in the JSON output and the model file."
        note, rows = note + (f" Of those, {zeros:,} are exactly zero." if zeros else ""), shown
    columns = {
        "Term": [row.term for row in rows],
        "Estimate": [number(row.estimate) for row in rows],
        "Std. error": [number(row.se) for row in rows],
        "Odds ratio": ["" if r.term in without_odds else odds_ratio(r.estimate) for r in rows],
        "95% interval": ["" if row.term in without_odds else _interval(row) for row in rows],
        "p": [p_value(row.p) for row in rows],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    cells = [list(row) for row in zip(*filled.values(), strict=True)]
    return TextTable(title, list(filled), cells, note.strip())


def _interval(row: Coefficient) -> str:
    if row.low is None or row.high is None:
        return ""
    return f"{odds_ratio(row.low)} to {odds_ratio(row.high)}"


def likelihood_line(results: Results) -> str:
    """The measures of fit that come from the likelihood."""
    figures = {
        "Log-likelihood {:,.2f}": results.loglik,
        "AIC {:,.2f}": results.aic,
        "BIC {:,.2f}": results.bic,
        "McFadden's R² {:z.3f}": results.mcfadden,
        "deviance {:,.2f}": results.deviance,
        "dispersion {:.3g}": results.dispersion,
    }
    return ", ".join(form.format(value) for form, value in figures.items() if value is not None)


def metrics_table(model: Model, sides: dict[str, Metrics]) -> TextTable:
    """The overall metrics, with a column for each set of rows."""

    def cells(m: Metrics) -> list[str]:
        auc = "undefined" if m.auc is None else f"{m.auc:.3f}"
        auc += " ({:.3f} to {:.3f})".format(*m.auc_ci) if m.auc_ci else ""
        rates = [f"{rate:.3f}" for rate in (m.accuracy, m.precision, m.recall, m.f1)]
        return [*rates, auc, number(m.log_loss), number(m.brier)]

    names = ["Accuracy", "Precision", "Recall", "F1", "AUC", "Log-loss", "Brier score"]
    if len(next(iter(sides.values())).per_class) > 2:
        names[1:5] = [f"{name} (mean)" for name in names[1:5]]
    rows = [list(row) for row in zip(names, *map(cells, sides.values()), strict=True)]
    if not model.groups.rows_are_scored_apart:  # any model rightly passes over most of a set
        rows[:4] = [["Hit rate", *rows[0][1:]]]
    further = {"KS": "ks", "Gini": "gini"}
    further |= {f"Calibration {part}": f"calibration_{part}" for part in ("slope", "intercept")}
    for name, key in further.items():
        values = [getattr(metrics, key) for metrics in sides.values()]
        if any(value is not None for value in values):
            rows.append([name, *("" if v is None else f"{v:.3f}" for v in values)])
    note = ""
    if optimism := next(iter(sides.values())).auc_optimism:
        note = (
            f"New rows would give an AUC about {optimism:.2g} lower. Its interval allows for that."
        )
    return TextTable("", ["Metric", *sides], rows, note)


def class_tables(metrics: Metrics) -> list[TextTable]:
    """The confusion matrix, and each class's precision and recall."""
    labels = [row.label for row in metrics.per_class]
    confusion, rates = [], []
    for row, counts in zip(metrics.per_class, metrics.confusion, strict=True):
        confusion.append([row.label, *map(count, counts)])
        shares = [f"{share:.3f}" for share in (row.precision, row.recall, row.f1)]
        rates.append([row.label, *shares, count(row.support)])
    matrix = TextTable("", ["Actual \\ predicted", *labels], confusion)
    return [matrix, TextTable("", ["Class", "Precision", "Recall", "F1", "Support"], rates)]


def sides(results: Results) -> dict[str, Metrics]:
    """The metrics, named by the rows that they come from."""
    held_out = {"Held-out rows": results.holdout} if results.holdout else {}
    return {"Training rows": results.metrics} | held_out


def tables_of_tests(results: Results) -> Iterator[TextTable]:
    """Those that were asked for."""
    of_terms = "Wald tests" if results.tests_are_wald else "Likelihood-ratio tests"
    titles = of_terms, "Tests of proportional odds"
    for title, tests in zip(titles, (results.tests, results.proportional_odds), strict=True):
        if tests:
            rows = [[t.term, str(t.df), number(t.chi2), p_value(t.p)] for t in tests]
            yield TextTable(title, ["Term", "df", "Chi-squared", "p"], rows, f_note(results))


def random_tables(results: Results) -> Iterator[TextTable]:
    """How much the groups differ."""
    if results.icc is None:
        return
    rows = [
        [f"{row.term} by {row.group}", f"{row.groups:,}", number(row.sd), _share(row.share)]
        for row in results.random
    ]
    header = ["Term", "Groups", "Std. deviation", "Share of variance"]
    note = f"The intraclass correlation is {results.icc:.3f}."
    if results.correlations:
        note += " A share is of all the effects that are correlated, from its row on."
    yield TextTable("Random effects", header, rows, note)
    if pairs := results.correlations:
        rows = [[f"{c.first} and {c.second}, by {c.group}", _share(c.value)] for c in pairs]
        yield TextTable("", ["Terms", "Correlation"], rows)


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def finding_table(findings: list[Finding]) -> TextTable:
    """The columns and pairs of a term search."""
    rows = [[f.name, f.kind, f"{f.importance:.3f}", f"{f.gain:,.1f}"] for f in findings[:MOST_ROWS]]
    note = "Importance is the spread of a term's log-odds over the rows; gain is in log evidence."
    return TextTable("", ["Term", "Kind", "Importance", "Gain"], rows, note)


def summary_parts(results: Results) -> list[Passage]:
    """What the summary of a fit shows, in order."""
    doubts = [doubt.sentence for doubt in results.doubts]
    parts: list[Passage] = [Text(heading(results)), Text([f"Caution: {text}" for text in doubts])]
    parts += [finding_table(results.findings)] if results.findings else coefficient_tables(results)
    parts += [card_table(results.model)] if results.model.card else []
    parts += [*random_tables(results), *tables_of_tests(results), *paper_tables(results)]
    parts += [Text([likelihood_line(results)]), metrics_table(results.model, sides(results))]
    if results.holdout and (results.model.card or results.is_later):
        parts += ranking_tables(results.holdout, results.stability, "held-out rows")
    parts += [Text([text for text in results.remarks if text not in doubts], bullets=True)]
    is_for_paper = results.table or results.contrasts or results.curves or results.hypotheses
    return [*parts, Text([f"Methods: {results.paragraph}"])] if is_for_paper else parts


def evaluation_parts(performance: Performance) -> list[Passage]:
    """What the summary of an evaluation shows."""
    metrics = performance.metrics
    tables = [metrics_table(performance.model, {f"{metrics.n:,} rows": metrics})]
    tables += class_tables(metrics) if performance.model.groups.rows_are_scored_apart else []
    tables += ranking_tables(metrics, performance.stability)
    return [Text([title(performance.model)]), *tables, Text(performance.remarks, bullets=True)]


def plain_text(parts: list[Passage]) -> str:
    """A summary for a terminal."""
    return "\n\n".join(filter(None, ("\n".join(part.lines()) for part in parts)))


def markup(parts: list[Passage]) -> str:
    """A summary for a notebook, whose MathJax must leave users' dollar signs alone."""
    body = "".join(part.html() for part in parts)
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
