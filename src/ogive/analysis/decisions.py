"""What ogive decides about the columns when it is given only a target."""

import re

import numpy as np

from ogive.analysis.observations import Observations
from ogive.analysis.options import Options
from ogive.errors import InputError
from ogive.tables import Levels, Numbers
from ogive.tables.spelling import listed
from ogive.terms import Terms
from ogive.terms.columns import column_terms
from ogive.terms.polynomial import with_powers

# A level is rare if it has both fewer observations and a smaller share than these.
_RARE_COUNT, _RARE_SHARE = 10, 0.01
_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_])(?i:id|uuid|key|index|rownames?)$|[a-z]I[Dd]$|^(?i:id)[\W_]"
)

Columns = dict[str, Numbers | Levels]


def typed(rows: Observations, names: list[str], options: Options) -> Columns:
    """Some columns, as their cells or the user say they are."""
    table = rows.table
    return {n: table.levels(n) if n in options.categorical else table.column(n) for n in names}


def candidates(rows: Observations, options: Options) -> list[str]:
    """The columns that nothing else has claimed."""
    for name in (*options.ignore, *options.categorical):
        rows.table.require(name)
    claimed = {rows.target, *options.ignore, *options.special_columns}
    return [name for name in rows.table.names if name not in claimed]


def complete_rows(rows: Observations, columns: Columns) -> Observations:
    """Drop the rows with a gap in any of the columns."""
    gaps = {name: mask for name, cells in columns.items() if (mask := cells.gaps).any()}
    if not gaps:
        return rows
    incomplete = np.logical_or.reduce(list(gaps.values()))
    return rows.without(incomplete, f"with gaps in {listed(list(gaps))}").with_present_classes()


def choose_terms(rows: Observations, options: Options) -> tuple[Observations, Terms]:
    """The rows to use and a term for each useful column."""
    fills = options.missing == "fill" if options.missing else options.predictive
    columns = _useful(rows, typed(rows, candidates(rows, options), options), options, fills)
    if not fills:
        rows = complete_rows(rows, columns)
        columns = _useful(rows, typed(rows, list(columns), options), options, fills)
    if not columns:
        raise InputError(
            " ".join([f"No column is left to predict {rows.target!r}.", *rows.remarks])
        )
    terms = column_terms(
        columns,
        rows.weights,
        all_levels=options.predictive,
        fill_numbers=fills,
        fill_levels=fills,
        rare=rare_weight(rows),
    )
    if not options.auto:  # the search fills and pools in its own way
        rows.remarks.extend(describe(terms, columns))
    return rows, with_powers(terms, options.degree, options.interactions, len(rows))


def rare_weight(rows: Observations) -> float:
    """The weight under which a level is pooled."""
    return min(_RARE_COUNT, _RARE_SHARE * rows.total_weight)


def _useful(rows: Observations, columns: Columns, options: Options, fills: bool) -> Columns:
    useful = {}
    for name, cells in columns.items():
        if reason := _uselessness(name, cells, name in options.categorical, fills):
            rows.remarks.append(f"Left out {name!r}: {reason}.")
        else:
            useful[name] = cells
    return useful


def _uselessness(name: str, cells: Numbers | Levels, wanted: bool, fills: bool) -> str | None:
    gaps = cells.gaps
    values = cells.codes if isinstance(cells, Levels) else cells.values
    values = values[~gaps] if gaps.any() else values
    if 2 * len(values) < len(gaps):
        return f"it is mostly empty ({gaps.sum():,} gaps in {len(gaps):,} rows)"
    if values.min() == values.max() and not (fills and gaps.any()):
        return "it is constant"
    if wanted or (isinstance(cells, Numbers) and cells.is_date):
        return None
    named = bool(_IDENTIFIER_NAME.search(name))
    if isinstance(cells, Levels):
        once = np.count_nonzero(np.bincount(values) == 1)
        identifies = bool(once > max(len(values) / 2, 0 if named else 10))
    else:
        numbered = len(values) >= 50 and values.max() - values.min() < 2 * len(values)
        whole = (named or numbered) and not (values % 1).any()
        identifies = whole and len(np.unique(values)) >= len(values) * (0.9 if named else 1)
    return "it looks like an identifier" if identifies else None


def describe(terms: Terms, columns: Columns) -> list[str]:
    """Sentences on the dates, fills and pooled levels in some terms."""
    remarks = []
    for number in terms.numbers:
        if number.is_date:
            remarks.append(f"{number.column!r} is a date, counted in days since 1970-01-01.")
        if number.fill is not None and (gaps := columns[number.column].gaps.sum()):
            remarks.append(
                f"Filled {gaps:,} gap{'s' * int(gaps > 1)} in {number.column!r} with "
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
