"""Completed tables: those that were stacked in one file, and those that ogive imputes itself."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from ogive.arrays import Floats
from ogive.errors import InputError
from ogive.families.ties import Trials, renumbered
from ogive.fitting.chained import Variable, chained_equations
from ogive.limits import require_memory
from ogive.pipeline.decisions import useful
from ogive.pipeline.observations import Observations
from ogive.pipeline.source import Source
from ogive.pipeline.spec import Spec
from ogive.pipeline.units import values_of
from ogive.tables import Levels, counted
from ogive.terms.formula import Formula
from ogive.terms.signatures import columns_in

_FEWEST, _MOST = 20, 100
_FEW_VALUES = 6


def completed_tables(source: Source) -> list[Source]:
    """One for each number in the column of imputations; without that, just the source."""
    if (column := source.roles.imputations) is None:
        return [source]
    numbers = source.rows.table.levels(column)
    counts = np.bincount(numbers.codes)
    used = np.flatnonzero(counts)
    each = np.split(np.argsort(numbers.codes, kind="stable"), counts[used].cumsum()[:-1])
    dropped = {why: count // len(used) for why, count in source.rows.dropped.items()}
    tables = [source.with_rows(replace(source.rows.take(rows), dropped=dropped)) for rows in each]
    names = [numbers.levels[k] for k in used]
    if names[0] == "0" and len(tables) > 2 and _known_cells(tables[0]) < _known_cells(tables[1]):
        remark = f"Left out the rows whose {column!r} is 0, which are the table before imputation."
        tables, names = [table.saying(remark) for table in tables[1:]], names[1:]
    if len(tables) < 2:
        raise InputError(f"Pooling needs two imputations or more, and {column!r} numbers one.")
    sizes = [table.census.table_rows for table in tables]
    if (other := next((k for k, size in enumerate(sizes) if size != sizes[0]), None)) is not None:
        raise InputError(
            f"The imputations in {column!r} are of unequal size: {names[0]!r} has {sizes[0]:,} "
            f"usable rows, and {names[other]!r} has {sizes[other]:,}. Each must be the whole table."
        )
    return [table.with_present_classes() for table in tables]


def _known_cells(source: Source) -> int:
    return len(source) + sum(column.present for column in source.summaries.values())


def imputed(spec: Spec, source: Source, seed: int) -> list[Source]:
    """Tables in which each gap of a predictor has another row's cell; without gaps, just one."""
    source = useful(source, fills=False) if spec.terms == "decided" else source
    gaps = {name: column.gaps for name, column in source.summaries.items() if column.gaps}
    if not gaps:
        return [source.saying("No predictor has a gap, so nothing was imputed.")]
    if empty := [name for name in gaps if not source.summaries[name].present]:
        raise InputError(f"Column {empty[0]!r} is empty, so there is nothing to impute it from.")
    rows = _one_by_one(source)
    typed = rows.typed(source.columns)
    if source.rows.is_split:
        places = rows.table.places()
        gaps = {name: len(np.unique(places[typed[name].gaps])) for name in gaps}
    is_incomplete = np.logical_or.reduce([typed[name].gaps for name in gaps])
    # White, Royston and Wood's (2011) rule: as many as the percentage of incomplete rows.
    count = min(max(math.ceil(100 * is_incomplete.mean()), _FEWEST), _MOST)
    variables = [
        Variable(name, cells.codes, True)
        if isinstance(cells, Levels)
        else Variable(name, cells.values)
        for name, cells in typed.items()
    ]
    copies = None if rows.repeats is None else renumbered(rows.table.places())
    groups = rows.numbered_clusters() if source.roles.ties_rows else None
    known = _outcomes(rows), np.column_stack([np.empty((len(rows), 0)), *_described(rows, source)])
    draws = chained_equations(variables, *known, _partners(spec, source), copies, groups, seed)
    filled = ", ".join(f"{counted(n, 'gap')} in {name!r}" for name, n in islice(gaps.items(), 10))
    source = source.saying(
        f"Imputed {filled}{' and more' if len(gaps) > 10 else ''}, {count} times, by chained "
        f"equations on the model's other columns and {source.roles.target!r}. That is right if "
        "nothing else explains which values are missing."
    )
    tables = (rows.table.borrowing(donors) for donors in islice(draws, count))
    return [source.with_rows(replace(rows, cells=table)) for table in tables]


def _one_by_one(source: Source) -> Observations:
    """A row for each observation that is counted, since each has gaps of its own.

    So have the trials of a cross-tabulation. Other rows of counts are one place or batch each.
    """
    rows, matched = source.rows, source.roles.matched
    if rows.weights is None or not rows.are_counts:
        return rows
    if rows.repeats is not None and not _is_cross_tabulation(source):
        return rows
    if matched and rows.sets(matched).counts is None and rows.weights.max() > 1:
        raise InputError(
            f"The weights count sets of {matched!r}, each of which has gaps of its own. To impute "
            "them, give every set its own rows."
        )
    require_memory(200 * int(rows.weights.sum()), "Imputing each counted observation")
    single = rows.take(np.arange(len(rows)).repeat(rows.weights.astype(np.intp)))
    return replace(single, weights=None, repeats=None, is_split=True)


def _is_cross_tabulation(source: Source) -> bool:
    """Whether the rows are the distinct combinations of columns that each have few values."""
    rows = source.rows.take(np.unique(source.rows.table.places(), return_index=True)[1])
    columns = [
        np.unique(values_of(own), return_inverse=True)[1]
        for own in rows.typed(source.columns).values()
    ]
    is_coarse = all(own.max() < max(_FEW_VALUES, len(rows) / 2) for own in columns)
    is_distinct = np.unique(columns, axis=1).shape[1] == len(rows)
    return is_coarse and is_distinct and not (source.roles.ties_rows or source.roles.offset)


def _outcomes(rows: Observations) -> Floats:
    """An indicator for each class but the first; for counts, their log-odds, also by size."""
    if rows.repeats is None or rows.weights is None:
        return np.eye(len(rows.outcome.levels))[rows.labels, 1:]
    pooled = Trials(rows.table.places(), rows.repeats).pooled
    successes, failures = (pooled(rows.weights * (rows.labels == k)) + 0.5 for k in (1, 0))
    odds, size = np.log(successes / failures), np.log(successes + failures)
    return np.column_stack([odds, size, (odds - odds.mean()) * (size - size.mean())])


def _described(rows: Observations, source: Source) -> Iterator[Floats]:
    """The offset and the sampling weights, which bear on the model and may on the gaps."""
    for name in (source.roles.offset, source.roles.sampling_weights):
        if name is not None:
            yield rows.table.numbers(name)


def _partners(spec: Spec, source: Source) -> dict[str, set[str]]:
    """For each column, the others that share a term with it."""
    partners: dict[str, set[str]] = {name: set() for name in source.columns}
    for term in spec.terms.terms if isinstance(spec.terms, Formula) else ():
        names = {name for node in term for name in columns_in(node, source.columns)}
        for name in names:
            partners[name] |= names - {name}
    return partners
