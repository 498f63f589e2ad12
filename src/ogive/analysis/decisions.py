"""What ogive decides about the columns when it is given only a target."""

import re
from collections.abc import Sequence

import numpy as np

from ogive.analysis.codes import codes_among, describe_codes
from ogive.analysis.observations import Columns, Observations
from ogive.analysis.options import Options
from ogive.errors import InputError
from ogive.tables.spelling import counted, listed
from ogive.tables.summaries import LevelSummary, Summary
from ogive.terms import Terms
from ogive.terms.columns import column_terms
from ogive.terms.polynomial import with_powers

# A level is rare if it has both fewer observations and a smaller share than these.
_RARE_COUNT, _RARE_SHARE = 10, 0.01
IDENTIFIER = "it looks like an identifier"
_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid|key|index|rownames?)$|[a-z]I[Dd]$|^(?i:id)[\W_]"
)

Summaries = dict[str, Summary]


def candidates(names: Sequence[str], target: str, options: Options) -> Columns:
    """The columns that nothing else has claimed."""
    claimed = {target, *options.ignore, *options.special_columns}
    return {name: name in options.categorical for name in names if name not in claimed}


def complete_rows(
    rows: Observations, columns: Columns, found: Summaries
) -> tuple[Observations, Summaries]:
    """Drop the rows with a gap in any of the columns that were found, and summarise the rest."""
    if not (gappy := {name: columns[name] for name in found if found[name].gaps}):
        return rows, found
    rows = rows.complete(gappy)
    return rows, rows.summaries({name: columns[name] for name in found})


def choose_terms(
    rows: Observations, columns: Columns, options: Options
) -> tuple[Observations, Terms]:
    """The rows to use and a term for each useful column."""
    fills = options.missing == "fill" if options.missing else options.predictive
    found = _useful(rows, rows.summaries(columns), options, fills)
    if not fills:
        rows, found = complete_rows(rows, columns, found)
        found = _useful(rows, found, options, fills)
    if not found:
        raise InputError(
            " ".join([f"No column is left to predict {rows.target!r}.", *rows.remarks])
        )
    rare = rare_weight(rows, options)
    codes = codes_among(found, rows.unit(options), rare)
    coded = {name: codes[name] for name in codes if codes[name].are_frequent}
    rows.remarks.extend(describe_codes(codes, coded))
    terms = column_terms(
        found,
        all_levels=options.predictive,
        fill_numbers=fills,
        fill_levels=fills,
        rare=rare,
        codes=coded,
    )
    if not options.auto:  # the search fills and pools in its own way
        rows.remarks.extend(describe(terms, found))
    return rows, with_powers(terms, options.degree, options.interactions, len(rows.table))


def rare_weight(rows: Observations, options: Options) -> float:
    """The weight under which a level is pooled."""
    return min(_RARE_COUNT * rows.unit(options), _RARE_SHARE * rows.total_weight)


def _useful(rows: Observations, columns: Summaries, options: Options, fills: bool) -> Summaries:
    useful = {}
    for name, cells in columns.items():
        if reason := _uselessness(name, cells, name in options.categorical, fills):
            rows.remarks.append(f"Left out {name!r}: {reason}.")
        else:
            useful[name] = cells
    return useful


def _uselessness(name: str, column: Summary, wanted: bool, fills: bool) -> str | None:
    present, gaps = column.present, column.gaps
    if present < gaps:
        return f"it is mostly empty ({gaps:,} gaps in {present + gaps:,} rows)"
    if column.is_constant and not (fills and gaps):
        return "it is constant"
    named = bool(_IDENTIFIER_NAME.search(name))
    if isinstance(column, LevelSummary):
        once = np.count_nonzero(column.counts[:-1] == 1)
        identifies = bool(once > max(present / 2, 0 if named else 10))
    else:
        numbered = present >= 50 and column.high - column.low < 2 * present
        is_distinct = column.distinct >= present * (0.9 if named else 1)
        identifies = (named or numbered) and is_distinct and not column.is_date
    return IDENTIFIER if identifies and not wanted else None


def describe(terms: Terms, columns: Summaries) -> list[str]:
    """Sentences on the dates, fills and pooled levels in some terms."""
    remarks = []
    for number in terms.numbers:
        if number.is_date:
            remarks.append(f"{number.column!r} is a date, counted in days since 1970-01-01.")
        if number.fill is not None and (gaps := columns[number.column].gaps):
            remarks.append(
                f"Filled {counted(gaps, 'gap')} in {number.column!r} with "
                f"{number.fill:.6g}, and added an indicator."
            )
    for category in terms.categories:
        if category.pool is not None:
            remarks.append(
                f"Pooled {len(category.pooled):,} rare levels of {category.column!r} as "
                f"{category.levels[category.pool]}: {listed(category.pooled)}."
            )
        if category.gap is not None:
            remarks.append(
                f"Gaps in {category.column!r} are a level of their own, "
                f"{category.levels[category.gap]}."
            )
    return remarks
