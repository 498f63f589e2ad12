"""The title and the footnote of a paper's table of crude and adjusted effects.

The footnote lets the table stand alone: it spells out the abbreviations, says how the models were
fitted and on which rows, and gives the reason for every missing estimate or interval.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Final

from ogive.inference.reported_effects import EffectScale, EffectTable, TableRow
from ogive.inference.results import Results
from ogive.model.preparation_notes import ClassWeights
from ogive.report.wording.paragraph import how_estimated, rows_used
from ogive.report.wording.words import capitalised, joined, with_article

#: Names of an event that a title need not state.
_PLAIN_EVENTS: Final = ("1", "true", "yes")


def table_title(results: Results, table: EffectTable) -> str:
    """The title of the table of crude and adjusted effects, which names the outcome."""
    model = results.model
    outcome = table.target_name
    if model.family.shares_slopes:  # an ordinal model
        outcome = f"a higher class of {outcome}"
    elif model.positive_name is not None and model.positive_name.lower() not in _PLAIN_EVENTS:
        other = model.class_names[1 - model.family.reported_classes[0]]
        outcome = f"{outcome} ({model.positive_name} against {other})"
    return f"Crude and adjusted {table.scale.name}s for {outcome}"


def footnote(results: Results, table: EffectTable) -> Iterator[str]:
    """The sentences beneath the table of crude and adjusted effects."""
    rows = table.shown
    separating = table.separating_columns

    def names(columns: Iterable[str]) -> str:
        return joined([*map(results.label_of, dict.fromkeys(columns))])

    model = results.model
    scale = EffectScale.of(model.family)
    effect = scale.abbreviation if scale.is_ratio else scale.name
    in_both = [] if model.offset is None else [f"the offset {results.label_of(model.offset)}"]
    in_both += [] if model.groups.rows_are_independent else [f"the {model.groups.title}"]
    yield (f"{effect}, {scale.name}; " if scale.is_ratio else "") + "CI, confidence interval."
    yield (
        f"Crude {effect}s are from a model of each variable alone; adjusted {effect}s, of all "
        "together."
    )
    if in_both:
        yield f"Both models have {joined(in_both)}."
    if model.groups.has_variance_components:
        yield f"The {effect}s therefore hold within a group."
    yield from how_estimated(results)
    yield rows_used(results)
    if results.study.sampling_weights or results.find(ClassWeights):
        yield "Counts are of the sample, and are not weighted."
    if results.study.n_tables > 1:
        yield "Counts are means over the imputations."
    if separating and not results.separated:
        yield (
            f"Alone, {names(separating)} separated the outcomes; a penalty keeps its {effect} "
            "finite."
        )
    compared = [row for row in rows if not row.is_reference]
    lacking = [row for row in compared if row.adjusted is None]
    for columns, cause in _why_not_adjusted(results, lacking, table.aliased_columns):
        if columns:
            yield f"No adjusted {effect} is given for {names(columns)}, whose effect {cause}."
    if without_crude := names(row.column for row in compared if row.crude is None):
        yield f"No crude {effect} can be estimated for {without_crude}."
    measures = (measure for row in rows for measure in (row.crude, row.adjusted))
    if any(measure and measure.low is None for measure in measures):
        if results.inference and results.inference.withheld:  # no interval at all is reported
            cause = "a biased estimate"
        elif separating or results.separated:
            cause = "separated outcomes"
        else:
            cause = "one cluster or row"
        yield f"{capitalised(with_article(effect))} without a CI rests on {cause}."


def _why_not_adjusted(
    results: Results, rows: list[TableRow], aliased: Collection[str]
) -> list[tuple[list[str], str]]:
    """The variables of the table's `rows` that lack an adjusted effect, grouped by the reason.

    A variable has no single effect if it is in an interaction, or is a number that enters as a
    curve, such as a spline. One that is `aliased` with others has no estimate.
    """
    interacting = []
    unestimable = []
    curved = []
    for row in rows:
        if row.column not in aliased and results.model.terms.partners(row.column):
            interacting.append(row.column)
        elif row.column in aliased or row.level is not None:
            unestimable.append(row.column)
        else:
            curved.append(row.column)
    return [
        (interacting, "depends on another variable"),
        (unestimable, "cannot be estimated"),
        (curved, "is curved"),
    ]
