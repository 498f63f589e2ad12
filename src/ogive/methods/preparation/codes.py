"""The special codes among a table's columns, and what the user is told of them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from ogive._util.checks import require_number
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.methods.preparation.observations import Observations
from ogive.methods.preparation.source import Source
from ogive.model.preparation_notes import CodesMayBeReal, SpecialCodesFound
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.special_codes import SpecialCodes, find_codes
from ogive.tables.columns import Levels, Numbers
from ogive.tables.formatting import listed
from ogive.tables.summaries import NumberSummary, Summary

_MOST = np.finfo(float).max


def codes_among(
    columns: Mapping[str, Summary], unit: float, rare: float
) -> dict[str, SpecialCodes]:
    """The codes of each numeric column that has any."""
    return {
        name: codes
        for name, column in columns.items()
        if isinstance(column, NumberSummary) and NumberEncoder.recognises(column)
        if (codes := find_codes(column.extremes, unit, rare))
    }


def with_special_codes(
    columns: dict[str, Numbers | Levels], terms: Terms
) -> dict[str, Numbers | Levels]:
    """The columns, each knowing the codes that some terms give it."""
    coded = dict(columns)
    for name, cells in columns.items():
        if isinstance(cells, Numbers) and name in terms.number and terms.number[name].special:
            groups = tuple(tuple(gap.special) for gap in terms.indicators_of(name) if gap.special)
            coded[name] = replace(cells, special=groups)
    return coded


def declared_codes(special: Any, columns: Mapping[str, Summary]) -> dict[str, list[float]]:
    """The codes that the user gave for each numeric column."""
    given = special if isinstance(special, Mapping) else {"*": special}
    numbers = [name for name, summary in columns.items() if NumberEncoder.recognises(summary)]
    found: dict[str, set[float]] = defaultdict(set)
    for name, values in given.items():
        if name not in ("*", *numbers):
            raise InputError(
                f"{option('special')} names {name!r}, which is not among the model's numbers, "
                f"{listed(numbers, 12)}."
            )
        for value in np.ravel(np.array(values, object)).tolist():
            require_number(f"Each code of {option('special')}", value, -_MOST, _MOST)
            for own in numbers if name == "*" else [name]:
                found[own].add(float(value))
    return {name: sorted(values) for name, values in found.items()}


def describe_codes(
    found: Mapping[str, SpecialCodes], source: Source, is_card: bool = False
) -> list[Diagnostic]:
    """Notes on the codes, and on what was done about them.

    A table tends to use the same codes throughout, so columns that do share a note.
    """
    alike: dict[object, list[str]] = defaultdict(list)
    for name, codes in found.items():
        alike[*codes.counts, codes.are_frequent].append(name)
    n_coded = {name: max(round(sum(found[name].counts.values())), 1) for name in found}
    if found and source.roles.sampling_weights:  # whose sums count nothing in the table
        n_coded = source.reduce(partial(_coded_rows, found), found)
    notes: list[Diagnostic] = []
    for names in alike.values():
        first = found[names[0]]
        counts = tuple(n_coded[name] for name in names)
        treatment = _treatment(first, is_card)
        notes.append(
            SpecialCodesFound(
                tuple(first.counts), counts, first.low, first.high, treatment, columns=tuple(names)
            )
        )
    return [*notes, CodesMayBeReal()] if notes else []


def _coded_rows(found: Mapping[str, SpecialCodes], rows: Observations) -> dict[str, int]:
    """How many rows have a code, in each column."""
    return {
        name: int(np.isin(rows.table.numbers(name), [*codes.counts]).sum())
        for name, codes in found.items()
    }


def _treatment(
    codes: SpecialCodes, is_card: bool
) -> Literal["bins", "mean", "indicator", "indicators"]:
    if is_card:
        return "bins"
    if not codes.are_frequent:
        return "mean"
    return "indicators" if len(codes.groups) > 1 else "indicator"
