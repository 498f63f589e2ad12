"""The summary of a fit: what it is made of, and its form in a terminal."""

import textwrap
from itertools import groupby

from ogive.metrics import Metrics
from ogive.model import Model
from ogive.report.layout import Grid, count, number, odds_ratio, p_value, printable
from ogive.results import Coefficient, Findings, Performance

MOST_ROWS = 200


def title(model: Model) -> str:
    """What a model predicts."""
    if model.positive_name is None:
        kind = "one against the rest" if model.multiclass == "ovr" else "softmax"
        outcome = f"{len(model.classes)} classes ({kind})"
    else:
        other = model.class_names[1 - model.positive]
        outcome = f"positive class {model.positive_name} (against {other})"
        outcome += f", threshold {model.threshold:g}" if model.threshold != 0.5 else ""
    return f"Model of {model.target or 'the target'}: {outcome}"


def heading(findings: Findings) -> list[str]:
    """What was fitted, to what, and how."""
    rows = [f"{findings.n:,} rows used"]
    rows += [f"{findings.holdout.n:,} held out"] if findings.holdout else []
    rows += [f"{findings.dropped_rows:,} dropped"] if findings.dropped_rows else []
    how = " ".join(filter(None, [findings.method, findings.uncertainty]))
    return [title(findings.model), f"{', '.join(rows)}. {how}"]


def coefficient_grids(findings: Findings) -> list[Grid]:
    """A table of coefficients for each class that has some."""
    by_class = {k: list(rows) for k, rows in groupby(findings.coefficients, lambda c: c.label)}
    others = [label for label in findings.classes if label not in by_class]
    against = others[0] if others else "the rest"
    if not others and findings.model.multiclass == "softmax":
        against = "the average class"
    return [
        _coefficient_grid("" if findings.positive else f"{label} against {against}", rows)
        for label, rows in by_class.items()
    ]


def _coefficient_grid(title: str, rows: list[Coefficient]) -> Grid:
    note = ""
    if len(rows) > MOST_ROWS:
        note = f"{len(rows) - MOST_ROWS:,} more are in the JSON output and the model file."
        rows = sorted(rows, key=lambda row: row.estimate == 0)[:MOST_ROWS]
    columns = {
        "Term": [row.term for row in rows],
        "Estimate": [number(row.estimate) for row in rows],
        "Std. error": [number(row.se) for row in rows],
        "Odds ratio": ["" if row.is_intercept else odds_ratio(row.estimate) for row in rows],
        "95% interval": ["" if row.is_intercept else _interval(row) for row in rows],
        "p": [p_value(row.p) for row in rows],
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    return Grid(title, list(shown), [list(row) for row in zip(*shown.values(), strict=True)], note)


def _interval(row: Coefficient) -> str:
    if row.low is None or row.high is None:
        return ""
    return f"{odds_ratio(row.low)} to {odds_ratio(row.high)}"


def likelihood_line(findings: Findings) -> str:
    """The measures of fit that come from the likelihood."""
    figures = {
        "Log-likelihood {:,.2f}": findings.loglik,
        "AIC {:,.2f}": findings.aic,
        "BIC {:,.2f}": findings.bic,
        "McFadden's R² {:.3f}": findings.mcfadden,
    }
    return ", ".join(form.format(value) for form, value in figures.items() if value is not None)


def metrics_grid(sides: dict[str, Metrics]) -> Grid:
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
    return Grid("", ["Metric", *sides], rows)


def class_grids(metrics: Metrics) -> list[Grid]:
    """The confusion matrix, and each class's precision and recall."""
    labels = [row.label for row in metrics.per_class]
    confusion = [
        [label, *map(count, row)] for label, row in zip(labels, metrics.confusion, strict=True)
    ]
    rates = [
        [
            row.label,
            f"{row.precision:.3f}",
            f"{row.recall:.3f}",
            f"{row.f1:.3f}",
            count(row.support),
        ]
        for row in metrics.per_class
    ]
    return [
        Grid("", ["Actual \\ predicted", *labels], confusion),
        Grid("", ["Class", "Precision", "Recall", "F1", "Support"], rates),
    ]


def sides(findings: Findings) -> dict[str, Metrics]:
    """The metrics, named by the rows that they come from."""
    held_out = {"Held-out rows": findings.holdout} if findings.holdout else {}
    return {"Training rows": findings.metrics} | held_out


def summary(findings: Findings) -> str:
    """The whole summary as plain text."""
    parts = [[line for sentence in heading(findings) for line in wrapped(sentence)]]
    parts += [grid.lines() for grid in coefficient_grids(findings)]
    parts += [wrapped(likelihood_line(findings)), metrics_grid(sides(findings)).lines()]
    return _paragraphs(parts, findings.remarks)


def evaluation_summary(performance: Performance) -> str:
    """An evaluation as plain text."""
    metrics = performance.metrics
    grids = [metrics_grid({f"{metrics.n:,} rows": metrics}), *class_grids(metrics)]
    parts = [wrapped(title(performance.model)), *(grid.lines() for grid in grids)]
    return _paragraphs(parts, performance.remarks)


def _paragraphs(parts: list[list[str]], remarks: list[str]) -> str:
    parts = [*parts, [line for remark in remarks for line in wrapped(remark, "- ")]]
    return "\n\n".join("\n".join(part) for part in parts if part)


def wrapped(text: str, bullet: str = "") -> list[str]:
    """A sentence as lines that fit a terminal."""
    return textwrap.wrap(
        printable(text),
        100,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )
