"""What a reader of the table of odds ratios needs to know."""

from collections.abc import Iterable, Iterator

from ogive.effects.fitted import Fitted
from ogive.effects.paragraph import how_estimated, joined, rows_used
from ogive.results import Results, TableRow


def footnote(
    fit: Fitted, results: Results, rows: list[TableRow], separating: list[str]
) -> Iterator[str]:
    """The `separating` columns separate the outcomes when they are alone."""

    def names(columns: Iterable[str]) -> str:
        return joined([*map(results.label_of, dict.fromkeys(columns))])

    model = fit.model
    kept = {
        f"the offset {results.label_of(str(model.offset))}": model.offset,
        f"the {model.groups.title}": not model.groups.rows_are_independent,
    }
    beside = joined([name for name, is_kept in kept.items() if is_kept])
    yield "OR, odds ratio; CI, confidence interval."
    yield "Crude ORs are from a model of each variable alone; adjusted ORs, of all together."
    if beside:
        yield f"Both models have {beside}."
    if model.groups.has_variance_components:
        yield "The ORs therefore hold within a group."
    yield from how_estimated(fit.problem, results)
    yield rows_used(fit.problem, results)
    if not fit.rows.are_counts or fit.problem.class_factors is not None:
        yield "Counts are of the sample, and are not weighted."
    if fit.problem.imputations:
        yield "Counts are means over the imputations."
    if separating and not results.separated:
        yield f"Alone, {names(separating)} separated the outcomes; a penalty keeps its OR finite."
    compared = [row for row in rows if not row.is_reference]
    by_cause: dict[str, list[str]] = {}
    for row in compared:
        if row.adjusted is None:
            by_cause.setdefault(_cause(fit, row), []).append(row.column)
    for cause, columns in by_cause.items():
        yield f"No adjusted OR is given for {names(columns)}, whose effect {cause}."
    if lacking := names(row.column for row in compared if row.crude is None):
        yield f"No crude OR can be estimated for {lacking}."
    if any(own and own.low is None for row in rows for own in (row.crude, row.adjusted)):
        cause = "separated outcomes" if separating or results.separated else "one cluster or row"
        cause = "a biased estimate" if fit.inference.withheld else cause
        yield f"An OR without a CI rests on {cause}."


def _cause(fit: Fitted, row: TableRow) -> str:
    if row.column not in fit.left_out and fit.terms.partners(row.column):
        return "depends on another variable"
    is_lost = row.column in fit.left_out or row.level is not None
    return "cannot be estimated" if is_lost else "is curved"
