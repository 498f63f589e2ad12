"""The special codes among a table's columns, and what the user is told of them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.checks import require_number
from ogive.errors import InputError, option
from ogive.tables import Levels, Numbers, NumberSummary, Summary, counted, listed, spell
from ogive.terms import SpecialCodes, Terms, find_codes

_MOST = np.finfo(float).max


def codes_among(
    columns: Mapping[str, Summary], unit: float, rare: float
) -> dict[str, SpecialCodes]:
    """The codes of each numeric column that has any."""
    return {
        name: codes
        for name, column in columns.items()
        if isinstance(column, NumberSummary) and not column.is_date
        if (codes := find_codes(column.extremes, unit, rare))
    }


def with_codes(columns: dict[str, Numbers | Levels], terms: Terms) -> dict[str, Numbers | Levels]:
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
    numbers = [
        n for n, own in columns.items() if isinstance(own, NumberSummary) and not own.is_date
    ]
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


def describe_codes(found: Mapping[str, SpecialCodes], is_card: bool = False) -> list[str]:
    """Remarks on the codes, and on what was done about them.

    A table tends to use the same codes throughout, so columns that do share a remark.
    """
    alike: dict[object, list[str]] = defaultdict(list)
    for name, codes in found.items():
        alike[*codes.counts, codes.are_frequent].append(name)
    remarks = [
        f"{_sighting(names, found)} {_treatment(found[names[0]], is_card)}"
        for names in alike.values()
    ]
    if found:
        remarks.append(
            f"If a code is a real quantity, {option('classical', True)} takes every number as "
            "written, and so does I(column) in a formula."
        )
    return remarks


def _sighting(names: list[str], found: Mapping[str, SpecialCodes]) -> str:
    codes = found[names[0]]
    *others, last = map(spell, codes.counts)
    values = f"{', '.join(others)} or {last}" if others else last
    counts = [max(round(sum(found[name].counts.values())), 1) for name in names]
    extent = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
    seen = f"{values} in {counted(extent, 'observation')}"
    if len(names) > 1:
        return f"{listed(names, len(names))} are {seen} each, apart from their other values."
    low, high = (spell(x) if x.is_integer() else f"{x:.6g}" for x in (codes.low, codes.high))
    return f"{names[0]!r} is {seen}, and otherwise {low} to {high}."


def _treatment(codes: SpecialCodes, is_card: bool) -> str:
    several = len(codes.counts) > 1
    taken = "Took those as codes" if several else "Took that as a code"
    if is_card:
        return f"{taken}, with {'a bin each' if several else 'a bin of its own'}."
    if not codes.are_frequent:
        return f"{taken}, too rare for an indicator, and used the mean of the other values."
    return f"{taken}, with {'indicators' if len(codes.groups) > 1 else 'an indicator'}."
