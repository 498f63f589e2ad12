"""Decide which columns are free text, before any column is typed.

Typing a text as a category would keep every cell as a level. So a text is named in `Roles.text`,
and is no candidate predictor. `methods.text` adds its words once the other terms are known.
"""

from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.methods.preparation.observations import ColumnSelection, Roles
from ogive.methods.preparation.request import FitRequest
from ogive.model.preparation_notes import TextLeftOut
from ogive.model.terms.formula.algebra import Formula
from ogive.model.terms.formula.syntax import Node, columns_in
from ogive.tables.formats.table_chunk import concat_chunks
from ogive.tables.free_text import JUDGED_ROWS, is_free_text, may_be_phrases
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.table import Table


def with_text_columns(
    table: Table | ChunkedTable, request: FitRequest, roles: Roles, predictors: ColumnSelection
) -> tuple[FitRequest, Roles, ColumnSelection, list[Diagnostic]]:
    """Take the columns of free text out of the predictors, and out of any formula.

    Those that were named as text, and any others that are found, become `Roles.text` if the request
    can use words. Otherwise the found ones are left out, each with one of the returned notes.
    """
    in_expressions = _in_expressions(request, predictors)
    _require_alone(roles, in_expressions)
    exempt = {*roles.text, *request.reference, *in_expressions}
    candidates = [name for name in predictors if not (predictors[name] or name in exempt)]
    found = _free_text_among(table, candidates)
    texts = (*roles.text, *found)
    if not texts:
        return request, roles, predictors, []

    predictors = {name: predictors[name] for name in predictors if name not in texts}
    if isinstance(request.terms, Formula):
        terms = [term for term in request.terms.terms if not _is_one_of(term, texts)]
        request = replace(request, terms=replace(request.terms, terms=terms))
    if request.can_use_words:
        return request, replace(roles, text=texts), predictors, []
    notes: list[Diagnostic] = [TextLeftOut(request.is_penalised, columns=(name,)) for name in found]
    return request, roles, predictors, notes


def _is_one_of(term: tuple[Node, ...], columns: Collection[str]) -> bool:
    return len(term) == 1 and term[0].is_name and term[0].value in columns


def _in_expressions(request: FitRequest, columns: Collection[str]) -> set[str]:
    """The columns that a formula uses other than as a term of their own."""
    if not isinstance(formula := request.terms, Formula):
        return set()
    terms = [term for term in formula.terms if not _is_one_of(term, columns)]
    terms += [term for random in formula.random for term in random.terms]
    return {name for term in terms for node in term for name in columns_in(node, columns)}


def _require_alone(roles: Roles, in_expressions: Collection[str]) -> None:
    """Refuse a column that was named as text, and has another use as well."""
    for name in roles.text:
        if name in in_expressions:
            raise InputError(
                f"{name!r} is free text, whose words have no one value to transform or multiply. "
                "Write it as a term of its own."
            )
        others = {roles.target, roles.period, *roles.design_columns}
        if name in {*others, *roles.ignore, *roles.categorical}:
            raise InputError(f"{option('text')} names {name!r}, which has another role already.")


def _free_text_among(table: Table | ChunkedTable, names: list[str]) -> list[str]:
    """Those of some columns that their first rows show to be free text."""
    if isinstance(table, ChunkedTable):
        names = [name for name in names if name in table.texts]
        if not names or (first_rows := _first_rows(table, names)) is None:
            return []
        table = first_rows
    table.fetch_together(names)
    suspects = [name for name in names if may_be_phrases(table.first_texts(name))]
    return [
        name
        for name in suspects
        if is_free_text(name, table.text(name).head(JUDGED_ROWS).drop_nulls().to_list())
    ]


def _first_rows(table: ChunkedTable, names: list[str]) -> Table | None:
    """At least `JUDGED_ROWS` of a table's first rows, or all that it has."""
    taken = []
    with closing(iter(table.chunks(names))) as chunks:
        for chunk in filter(None, chunks):
            taken.append(chunk)
            if sum(map(len, taken)) >= JUDGED_ROWS:
                break
    return concat_chunks(taken).table() if taken else None
