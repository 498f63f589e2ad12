"""Special codes: numbers such as -9 or 999 that stand for "refused" or "unknown", not a quantity.

In predictors, codes are detected or declared by the user, and notes say how they were treated.
In the target, a code means that the outcome is unknown, so its rows are dropped. The rule that
recognises a code is `find_codes`.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any, Final, Literal

import numpy as np

from ogive._util.arrays import Floats, Mask
from ogive._util.checks import require_number
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.methods.preparation.observations import ColumnSelection, Observations
from ogive.methods.preparation.request import FitRequest
from ogive.methods.preparation.source import DataSummary, Source, rare_weight
from ogive.model.preparation_notes import CodedTarget, CodesMayBeReal, SpecialCodesFound
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.formula.target import Target
from ogive.model.terms.special_codes import SpecialCodes, find_codes, may_have_codes
from ogive.tables.columns import Label, Levels, Numbers
from ogive.tables.formatting import NONE, listed, spell
from ogive.tables.notes import DropCause
from ogive.tables.summaries import Extremes, NumberSummary, Summary

_LARGEST_FLOAT: Final = np.finfo(float).max


# A class numbered 7, 8 or 9 may well be real. It is a code only if its size is under this share of
# the average class's.
_SMALL_CLASS: Final = 0.6


def detect_codes(
    columns: Mapping[str, Summary], weight_per_observation: float, rare_below: float
) -> dict[str, SpecialCodes]:
    """Find the special codes of each numeric column, and return the columns that have any.

    A column's codes count as rare if together they weigh less than `rare_below`, or are very few.
    """
    extremes = {
        name: column.extremes
        for name, column in columns.items()
        if isinstance(column, NumberSummary) and not column.is_date
    }
    return {
        name: codes
        for name in compress(extremes, may_have_codes(list(extremes.values())))
        if (codes := find_codes(extremes[name], weight_per_observation, rare_below))
    }


def with_special_codes(
    columns: dict[str, Numbers | Levels], terms: Terms
) -> dict[str, Numbers | Levels]:
    """Attach to each numeric column the codes that `terms` give an indicator, grouped as there."""
    coded = dict(columns)
    for name, cells in columns.items():
        if isinstance(cells, Numbers) and name in terms.number and terms.number[name].special:
            groups = tuple(
                tuple(indicator.special)
                for indicator in terms.indicators_of(name)
                if indicator.special
            )
            coded[name] = replace(cells, special=groups)
    return coded


def declared_codes(special: Any, columns: Mapping[str, Summary]) -> dict[str, list[float]]:
    """The codes that the user gave for each numeric column, in ascending order.

    `special` is a list for all numeric columns, or a dict of lists in which "*" means all.
    """
    given = special if isinstance(special, Mapping) else {"*": special}
    if given.keys() <= {"*"} and not np.array(given.get("*", ()), object).size:
        return {}
    numeric_columns = [
        name for name, summary in columns.items() if NumberEncoder.recognises(summary)
    ]
    codes: dict[str, set[float]] = defaultdict(set)
    for name, values in given.items():
        if name not in ("*", *numeric_columns):
            raise InputError(
                f"{option('special')} names {name!r}, which is not among the model's numbers, "
                f"{listed(numeric_columns, 12, NONE)}."
            )
        for value in np.ravel(np.array(values, object)).tolist():
            require_number(
                f"Each code of {option('special')}", value, -_LARGEST_FLOAT, _LARGEST_FLOAT
            )
            for column in numeric_columns if name == "*" else [name]:
                codes[column].add(float(value))
    return {name: sorted(values) for name, values in codes.items()}


def notes_on_codes(
    codes_by_column: Mapping[str, SpecialCodes], source: Source, is_scorecard: bool = False
) -> list[Diagnostic]:
    """Notes on the codes, and on what was done about them.

    A table tends to use the same codes throughout, so columns with the same codes share one note.
    """
    columns_by_codes: dict[object, list[str]] = defaultdict(list)
    for name, codes in codes_by_column.items():
        columns_by_codes[*codes.counts, codes.are_frequent].append(name)
    n_coded = {
        name: max(round(sum(codes_by_column[name].counts.values())), 1) for name in codes_by_column
    }
    if codes_by_column and source.roles.sampling_weights:
        # Sums of sampling weights are no counts of the table's rows.
        n_coded = source.reduce(partial(_count_coded_rows, codes_by_column), codes_by_column)
    notes: list[Diagnostic] = []
    for names in columns_by_codes.values():
        first = codes_by_column[names[0]]
        counts = tuple(n_coded[name] for name in names)
        treatment = _treatment(first, is_scorecard)
        notes.append(
            SpecialCodesFound(
                tuple(first.counts), counts, first.low, first.high, treatment, columns=tuple(names)
            )
        )
    return [*notes, CodesMayBeReal()] if notes else []


def _count_coded_rows(
    codes_by_column: Mapping[str, SpecialCodes], rows: Observations
) -> dict[str, int]:
    """How many rows have a code, in each column."""
    return {
        name: int(np.isin(rows.table.numbers(name), [*codes.counts]).sum())
        for name, codes in codes_by_column.items()
    }


def _treatment(
    codes: SpecialCodes, is_scorecard: bool
) -> Literal["bins", "mean", "indicator", "indicators"]:
    """What the model does with a column's codes. Rare ones are replaced by the column's mean."""
    if is_scorecard:
        return "bins"
    if not codes.are_frequent:
        return "mean"
    return "indicators" if len(codes.groups) > 1 else "indicator"


def without_coded_outcomes(request: FitRequest, source: Source) -> Source:
    """Drop the rows whose target is a special code, or is computed from one.

    A value is no code if an option or the formula names it, or an unordered target is declared
    categorical. The option `classical` takes every number as written, as R and Stata do.
    """
    roles = source.roles
    target = Target.among(str(roles.target), source.rows.table.names)
    is_declared = roles.target in roles.categorical and not request.is_ordered
    if request.classical or is_declared or source.rows.is_split:
        return source
    summaries: dict[str, Summary] = {target.name: source.data_summary.classes}
    if target.expression is not None:
        summaries = source.reduce(partial(DataSummary.of, target.columns), target.columns).columns
    for name, summary in summaries.items():
        codes = [
            code
            for code in _codes_in(summary, source)
            if spell(abs(code)) not in _named_values(request, target)
        ]
        if not codes:
            continue
        column = {name: target.columns[name]}
        remaining = source.reduce(partial(_class_counts_without_codes, column, codes), column)
        if target.expression is not None and np.count_nonzero(remaining) < len(source.class_totals):
            continue  # the expression makes a class of the codes
        source = source.keeping(partial(_without_coded, column, codes), column)
        source = source.with_notes(CodedTarget(tuple(codes), columns=(name,)))
    return source


def are_codes_beside(labels: tuple[Label, ...], classes: tuple[Label, ...]) -> Mask:
    """Which of the `labels` in new rows are special codes, beside a fitted model's `classes`."""
    values = _as_numbers(labels)
    known = _as_numbers(classes)
    all_values = np.union1d(values, known)
    if np.isnan(all_values).any():
        return np.zeros(len(labels), bool)
    # Each value is given the same large count, so that every chunk of a stream decides alike.
    codes = find_codes(Extremes.of(all_values, np.full(len(all_values), 100.0)), 1.0, 0.0)
    return np.isin(values, [*codes.counts] if codes else []) & ~np.isin(values, known)


def _named_values(request: FitRequest, target: Target) -> set[str]:
    """The numbers, without their signs, that the options or the target's expression mention."""
    weighted = request.class_weight if isinstance(request.class_weight, dict) else ()
    given = [
        request.positive,
        request.reference.get(target.name),
        *(request.order or ()),
        *weighted,
    ]
    texts = [spell(value) for value in given if value is not None]
    if target.expression is not None:
        texts.append(target.name)
    return set(re.findall(r"(?<![\w.])\d[\d.]*", " ".join(texts)))


def _codes_in(summary: Summary, source: Source) -> list[float]:
    """The special codes among the values of the target, or of a column that it is computed from."""
    if isinstance(summary, NumberSummary):
        extremes = summary.extremes
    else:
        is_used = summary.counts[:-1] > 0
        values = _as_numbers(summary.labels)[is_used]
        if len(values) <= 2 or np.isnan(values).any():  # a code needs two other values beside it
            return []
        extremes = Extremes.of(values, summary.weights[:-1][is_used])
    codes = find_codes(extremes, source.weight_per_observation, rare_weight(source))
    if codes is None:
        return []
    average_count = extremes.weights.mean() / source.weight_per_observation
    return [
        code
        for code, count in codes.counts.items()
        if not 0 < code < 10 or count < _SMALL_CLASS * average_count
    ]


def _as_numbers(labels: tuple[Label, ...]) -> Floats:
    """Labels as floats, with NaN for a text."""
    return np.array([np.nan if isinstance(label, str) else label for label in labels], np.float64)


def _is_coded(column: ColumnSelection, codes: list[float], rows: Observations) -> Mask:
    """Which rows have one of the codes in `column`, a selection of exactly one column."""
    (cells,) = rows.typed(column).values()
    if isinstance(cells, Levels):
        return np.isin(cells.codes, np.flatnonzero(np.isin(_as_numbers(cells.labels), codes)))
    return np.isin(cells.values, codes)


def _class_counts_without_codes(
    column: ColumnSelection, codes: list[float], rows: Observations
) -> Floats:
    """How many rows of each class have none of the codes."""
    labels = rows.labels[~_is_coded(column, codes, rows)]
    return np.bincount(labels, minlength=len(rows.outcome.levels)).astype(np.float64)


def _without_coded(column: ColumnSelection, codes: list[float], rows: Observations) -> Observations:
    cause = DropCause("coded_target", tuple(column), codes=tuple(codes))
    return rows.without(_is_coded(column, codes, rows), cause)
