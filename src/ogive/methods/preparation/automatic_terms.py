"""Choose a model's terms when the user gives only a target, and no formula.

Columns that are constant, mostly empty or identifiers are left out. Each other column gets a term,
with rare levels pooled, special codes (such as 999 for "unknown") recognised and missing values
dropped or filled. Every such decision is recorded as a note on the `Source`, which holds the rows.
The helpers for reference levels also serve formulas.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from ogive._util.diagnostic import DataNote, Diagnostic, without_repeats
from ogive._util.errors import InputError, option
from ogive.methods.preparation.identifiers import has_words, is_identifier
from ogive.methods.preparation.observations import Roles
from ogive.methods.preparation.request import FitRequest, PointsScorecard
from ogive.methods.preparation.source import Source, rare_weight
from ogive.methods.preparation.special_codes import declared_codes, detect_codes, notes_on_codes
from ogive.model.preparation_notes import KindPassedOver, TextLeftOut
from ogive.model.terms.default_terms import column_terms, with_powers
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders import encoder_for
from ogive.model.terms.encoders.base import Policy
from ogive.model.terms.special_codes import SpecialCodes
from ogive.tables.columns import Label
from ogive.tables.formatting import listed, spell
from ogive.tables.notes import ConstantColumn, IdentifierColumn, MostlyEmptyColumn
from ogive.tables.spelling import respell
from ogive.tables.summaries import LevelSummary, Summary


def decided_terms(request: FitRequest, source: Source) -> tuple[Source, Terms]:
    """The rows to use, and a term for each useful column.

    Unless the option `missing` says otherwise, a penalised fit fills missing values, and an
    unpenalised one drops the incomplete rows.
    """
    fills_missing = request.missing == "fill" if request.missing else request.is_penalised
    is_scorecard = isinstance(request.method, PointsScorecard)
    source = with_useful_columns(source, fills_missing)
    if not fills_missing:
        # A column may be constant among the complete rows.
        source = with_useful_columns(source.complete(), fills_missing)
    if not (source.columns or source.roles.text):
        complaint = f"No column is left to predict {source.roles.target!r}."
        causes = (str(note) for note in without_repeats(source.notes) if isinstance(note, DataNote))
        advice = (
            f"To predict from the words of {note.column!r}, add {option('text', note.column)}."
            for note in source.notes
            if isinstance(note, TextLeftOut) and not note.is_for_prediction
        )
        raise InputError(" ".join([complaint, *causes, *advice]))

    summaries = with_references(source.summaries, request.reference, source.roles)
    rare_below = rare_weight(source)
    codes = _undeclared_codes(request, source, summaries)

    # These columns keep the type that their cells have, and are never read as multiple choice.
    as_typed = named_categorical(source) | request.reference.keys()
    if request.builds_own_terms:  # the search builds on the table's own types
        source = source.with_notes(*_kinds_passed_over(summaries, as_typed))
        as_typed = set(summaries)
    policy = Policy(request.penalises_terms, fills_missing, fills_missing, rare_below, codes)
    terms = column_terms(summaries, policy, as_typed)
    _require_usable_references(request, terms, summaries)

    source = source.with_notes(*notes_on_codes(codes, source, is_scorecard))
    if not request.builds_own_terms:  # which fills and pools in its own way
        source = source.with_notes(*encoder_notes(terms, summaries))
    return source, with_powers(terms, request.degree, request.interactions, len(source.rows))


def _undeclared_codes(
    request: FitRequest, source: Source, summaries: Mapping[str, Summary]
) -> dict[str, SpecialCodes]:
    """Detect special codes in the columns for which the user declared none.

    The option `classical` takes every number as written, as R and Stata do.
    """
    declared = declared_codes(request.special, summaries)
    method = request.method
    has_edited_bins = isinstance(method, PointsScorecard) and method.bins is not None
    if request.classical or has_edited_bins:
        return {}
    detected = detect_codes(summaries, source.weight_per_observation, rare_weight(source))
    codes = {name: detected[name] for name in detected if name not in declared}
    if request.builds_own_terms:  # the search's priors let even a rare code have its own effect
        return {name: replace(codes[name], are_frequent=True) for name in codes}
    return codes


def _require_usable_references(
    request: FitRequest, terms: Terms, summaries: Mapping[str, Summary]
) -> None:
    """Refuse a reference level that the automatic terms would not use as one."""
    for column in request.reference.keys() & terms.category.keys():
        summary = summaries[column]
        assert isinstance(summary, LevelSummary)
        if request.penalises_terms:
            why = "a fit for prediction keeps every level"
        elif summary.levels[0] in terms.category[column].pooled:
            why = "it is so rare"
        else:
            continue
        raise InputError(f"{option('reference')} for {column!r} needs a formula, since {why}.")


def level_named(wanted: Label, levels: Sequence[str], what: str, column: str) -> int:
    """The index among `levels` of a value that the user named, such as 1, "1" or "1.0".

    If it is not there, the InputError calls the value `what`, as in "The reference".
    """
    (name,) = respell([spell(wanted)], levels)
    if name not in levels:
        raise InputError(
            f"{what} {wanted!r} is not a value of {column!r}, which has {listed(levels, 12)}."
        )
    return levels.index(name)


def with_references(
    columns: dict[str, Summary], references: Mapping[str, Label], roles: Roles
) -> dict[str, Summary]:
    """Reorder the columns' summaries so that each requested reference level comes first."""
    columns = dict(columns)
    for name in references.keys() - {roles.target}:
        column = columns.get(name)
        if not isinstance(column, LevelSummary):
            cause = f"holds numbers. Name it in {option('categorical')} too"
            cause = "is not a column of this model" if column is None else cause
            raise InputError(f"{option('reference')} names {name!r}, which {cause}.")
        # Only levels that some row has can be named. The last count is that of missing values.
        column = column.in_order(np.flatnonzero(column.counts[:-1]))
        columns[name] = column.with_first(
            level_named(references[name], column.levels, "The reference", name)
        )
    return columns


def named_categorical(source: Source) -> set[str]:
    """The columns that were asked for as categories."""
    return {name for name, as_levels in source.columns.items() if as_levels}


def _kinds_passed_over(summaries: Mapping[str, Summary], as_typed: Set[str]) -> list[Diagnostic]:
    """A note on each column of a kind, such as multiple choice, that the term search cannot use."""
    kinds = {name: encoder_for(summary, name in as_typed) for name, summary in summaries.items()}
    return [
        KindPassedOver(kind.holds, columns=(name,))
        for name, kind in kinds.items()
        if kind.reinterprets
    ]


def with_useful_columns(source: Source, fills_missing: bool) -> Source:
    """Leave out, with a note, the columns that are mostly empty, constant or identifiers.

    If missing values are to be filled, a mostly empty column costs no rows, and is kept. So is a
    constant column that has some, since being missing may predict.
    """
    kept = {}
    notes: list[Diagnostic] = []
    for name, column in source.summaries.items():
        if column.n_observed < column.n_missing and not (fills_missing and column.n_observed):
            n_rows = column.n_observed + column.n_missing
            notes.append(MostlyEmptyColumn(column.n_missing, n_rows, columns=(name,)))
        elif column.is_constant and not (fills_missing and column.n_missing):
            notes.append(ConstantColumn(columns=(name,)))
        elif name not in source.roles.categorical and is_identifier(name, column):
            notes.append(IdentifierColumn(has_words(column), columns=(name,)))
        else:
            kept[name] = column
    return source.with_columns(kept).with_notes(*notes)


def encoder_notes(terms: Terms, summaries: Mapping[str, Summary]) -> list[Diagnostic]:
    """The notes on how each column was encoded, such as which of its levels were pooled."""
    return [note for encoder in terms.encoders for note in encoder.notes(summaries[encoder.column])]
