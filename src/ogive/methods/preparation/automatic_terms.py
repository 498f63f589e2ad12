"""What ogive decides about the columns when it is given only a target."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

import numpy as np

from ogive._util.diagnostic import DataNote, Diagnostic, without_repeats
from ogive._util.errors import InputError, option
from ogive.methods.preparation.identifiers import is_identifier
from ogive.methods.preparation.observations import Roles
from ogive.methods.preparation.request import FitRequest, PointsScorecard
from ogive.methods.preparation.source import Source, rare_weight
from ogive.methods.preparation.special_codes import codes_among, declared_codes, describe_codes
from ogive.model.preparation_notes import KindPassedOver
from ogive.model.terms.default_terms import column_terms, with_powers
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders import encoder_for
from ogive.model.terms.encoders.base import Policy
from ogive.tables.columns import Label
from ogive.tables.formatting import listed, spell
from ogive.tables.notes import ConstantColumn, IdentifierColumn, MostlyEmptyColumn
from ogive.tables.spelling import respell
from ogive.tables.summaries import LevelSummary, Summary


def decided_terms(request: FitRequest, source: Source) -> tuple[Source, Terms]:
    """The rows to use, and a term for each useful column."""
    fills = request.missing == "fill" if request.missing else request.is_penalised
    is_card = isinstance(request.method, PointsScorecard)
    source = useful(source, fills, keeps_sparse=is_card)
    if not fills:
        source = useful(source.complete(), fills)
    if not source.columns:
        problem = f"No column is left to predict {source.roles.target!r}."
        causes = (str(note) for note in without_repeats(source.notes) if isinstance(note, DataNote))
        raise InputError(" ".join([problem, *causes]))
    found, rare = (
        with_references(source.summaries, request.reference, source.roles),
        rare_weight(source),
    )
    named = declared_codes(request.special, found)
    is_edited = isinstance(request.method, PointsScorecard) and request.method.bins is not None
    codes = (
        {}
        if request.classical or is_edited
        else codes_among(found, source.weight_per_observation, rare)
    )
    codes = {name: codes[name] for name in codes if name not in named}
    if request.builds_own_terms:  # whose priors let even a rare code have an effect of its own
        codes = {name: replace(codes[name], are_frequent=True) for name in codes}
    as_typed = named_categorical(source) | request.reference.keys()
    if request.builds_own_terms:  # the search builds on the table's own types
        source = source.with_notes(*_kinds_passed_over(found, as_typed))
        as_typed = set(found)
    terms = column_terms(found, Policy(request.is_penalised, fills, fills, rare, codes), as_typed)
    for column in request.reference.keys() & terms.category.keys():
        if request.is_penalised or found[column].levels[0] in terms.category[column].pooled:  # type: ignore[union-attr]
            why = (
                "a fit for prediction keeps every level"
                if request.is_penalised
                else "it is so rare"
            )
            raise InputError(f"{option('reference')} for {column!r} needs a formula, since {why}.")
    source = source.with_notes(*describe_codes(codes, source, is_card))
    if not request.builds_own_terms:  # which fills and pools in its own way
        source = source.with_notes(*describe(terms, found))
    return source, with_powers(terms, request.degree, request.interactions, len(source.rows))


def level_named(wanted: Label, levels: Sequence[str], what: str, column: str) -> int:
    """The place of the level that a cell with this value would have."""
    (name,) = respell([spell(wanted)], levels)
    if name not in levels:
        raise InputError(
            f"{what} {wanted!r} is not a value of {column!r}, which has {listed(levels, 12)}."
        )
    return levels.index(name)


def with_references(
    columns: dict[str, Summary], references: Mapping[str, Label], roles: Roles
) -> dict[str, Summary]:
    """The same summaries, with each predictor's reference as its first level."""
    columns = dict(columns)
    for name in references.keys() - {roles.target}:
        if not isinstance(column := columns.get(name), LevelSummary):
            cause = f"holds numbers. Name it in {option('categorical')} too"
            cause = "is not a column of this model" if column is None else cause
            raise InputError(f"{option('reference')} names {name!r}, which {cause}.")
        column = column.in_order(np.flatnonzero(column.counts[:-1]))
        columns[name] = column.with_first(
            level_named(references[name], column.levels, "The reference", name)
        )
    return columns


def named_categorical(source: Source) -> set[str]:
    """The columns that were asked for as categories."""
    return {name for name, as_levels in source.columns.items() if as_levels}


def _kinds_passed_over(summaries: Mapping[str, Summary], as_typed: Set[str]) -> list[Diagnostic]:
    kinds = {name: encoder_for(summary, name in as_typed) for name, summary in summaries.items()}
    return [
        KindPassedOver(kind.holds, columns=(name,))
        for name, kind in kinds.items()
        if kind.reinterprets
    ]


def useful(source: Source, fills: bool, keeps_sparse: bool = False) -> Source:
    """Without the columns that are constant, identifiers or, unless kept, mostly empty."""
    kept = {}
    notes: list[Diagnostic] = []
    for name, column in source.summaries.items():
        if column.n_observed < column.n_missing and not (keeps_sparse and column.n_observed):
            n_rows = column.n_observed + column.n_missing
            notes.append(MostlyEmptyColumn(column.n_missing, n_rows, columns=(name,)))
        elif column.is_constant and not (fills and column.n_missing):
            notes.append(ConstantColumn(columns=(name,)))
        elif name not in source.roles.categorical and is_identifier(name, column):
            notes.append(IdentifierColumn(columns=(name,)))
        else:
            kept[name] = column
    return source.with_columns(kept).with_notes(*notes)


def describe(terms: Terms, summaries: Mapping[str, Summary]) -> list[Diagnostic]:
    """What each column's encoder has to say of it."""
    return [note for e in terms.encoders for note in e.notes(summaries[e.column])]
