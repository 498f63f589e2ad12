"""Labelled rows, wherever they are: in memory as one block, streamed from files, or in Dask."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError
from ogive.methods.independent_units import Units
from ogive.methods.preparation.observations import (
    ColumnSelection,
    Observations,
    Roles,
    dropped_row_notes,
)
from ogive.methods.preparation.row_groups import cell_values, units_of
from ogive.model.model import ModelSpecification
from ogive.numerics.chunks import Absent, Chunks
from ogive.numerics.matrices.design import spread_over
from ogive.solve.objectives.data import Data
from ogive.solve.objectives.partitioned import Partitioned
from ogive.tables.columns import Levels
from ogive.tables.notes import AbsentClasses, DropCause
from ogive.tables.summaries import LevelSummary, Summary
from ogive.tables.table import Table

_FEW_VALUES = 6
# A level is rare if it has both fewer observations and a smaller share than these.
_RARE_COUNT, _RARE_SHARE = 10, 0.01
#: Gives blocks of `Observations` with at least some columns, each with its own classes.
Read = Callable[[Collection[str]], Chunks]
Keep = Callable[[Observations], Observations]


class _Summaries(dict[str, Summary]):
    """Columns' summaries, whose sum names a column that is refused."""

    def __add__(self, other: "_Summaries") -> "_Summaries":
        sums = _Summaries()
        for name, column in self.items():
            try:
                sums[name] = column + other[name]
            except InputError as error:
                raise InputError(f"Column {name!r} has {error}.") from None
        return sums


class DataSummary(NamedTuple):
    """What one pass learns of the rows. It adds up across blocks."""

    classes: LevelSummary
    dropped: dict[DropCause, int]
    columns: dict[str, Summary]
    n_table_rows: int

    @classmethod
    def of(cls, columns: ColumnSelection, rows: Observations) -> "Census":
        """The census of one block."""
        summaries = _Summaries(rows.summaries(columns) if columns else {})
        return cls(
            LevelSummary.of(rows.outcome, rows.weights), rows.dropped, summaries, rows.n_table_rows
        )


@dataclass(frozen=True, eq=False)
class Source:
    """`rows` has all the rows, or an even sample of those that `read` gives in blocks."""

    roles: Roles
    #: The predictors; none for a bare matrix.
    columns: ColumnSelection
    rows: Observations
    data_summary: DataSummary
    read: Read | None = None
    #: Gives so many rows with some columns, from the whole table before any were dropped.
    spread: Callable[[int, Sequence[str]], Table] | None = None
    #: What was decided about the rows and columns.
    notes: tuple[Diagnostic, ...] = ()

    @classmethod
    def of(cls, roles: Roles, columns: ColumnSelection, rows: Observations) -> "Source":
        """Rows in memory. Their columns are summarised only if that is asked for."""
        return cls(roles, columns, rows, DataSummary.of({}, rows))

    def __len__(self) -> int:
        return self.data_summary.classes.present

    def __getstate__(self) -> dict[str, Any]:
        gone = {"read": None if self.read is None else _unreadable, "spread": None}
        return vars(self) | gone

    @property
    def total_weight(self) -> float:
        """The weight of all rows."""
        return float(self.data_summary.classes.weights.sum())

    @property
    def weight_per_observation(self) -> float:
        """The weight that counts as one observation."""
        return self.total_weight / len(self) if self.roles.sampling_weights else 1.0

    @property
    def class_totals(self) -> Floats:
        """The weight of each class."""
        return self.data_summary.classes.weights[:-1][self.data_summary.classes.counts[:-1] > 0]

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """Each predictor's summary."""
        found = self.data_summary.columns or self.rows.summaries(self.columns)
        return {name: found[name] for name in self.columns}

    @cached_property
    def units(self) -> Units:
        """The units of independence among `rows`."""
        return units_of(self.rows, self.rows.typed(self.columns), self.roles)

    @cached_property
    def is_cross_tabulation(self) -> bool:
        """Whether rows of counts are the distinct combinations of columns with few values each.

        Their trials are then the observations. Otherwise each row is a sampled place or batch.
        """
        if self.roles.groups_rows or self.roles.offset:
            return False
        rows = self.rows.take(np.unique(self.rows.table.row_indices(), return_index=True)[1])
        patterns = np.zeros(len(rows), np.int64)
        for column in rows.typed(self.columns).values():
            distinct, codes = np.unique(cell_values(column), return_inverse=True)
            if len(distinct) > max(_FEW_VALUES, len(rows) / 2):
                return False
            patterns = np.unique(patterns * len(distinct) + codes, return_inverse=True)[1]
        return bool(patterns.max() + 1 == len(rows))

    def with_notes(self, *notes: Diagnostic) -> "Source":
        """The same, with further notes."""
        return replace(self, notes=(*self.notes, *notes))

    def with_rows(self, rows: Observations) -> "Source":
        """Other rows in memory, in the same roles."""
        return replace(Source.of(self.roles, self.columns, rows), notes=self.notes)

    def with_columns(self, summaries: dict[str, Summary]) -> "Source":
        """The same rows, with only some of the predictors."""
        columns = {name: self.columns[name] for name in summaries}
        return replace(
            self, columns=columns, data_summary=self.data_summary._replace(columns=summaries)
        )

    def complete(self, spared: Collection[str] = ()) -> "Source":
        """The rows without a gap in any predictor but the `spared`."""
        needed = (name for name, found in self.summaries.items() if found.n_missing)
        gappy = {name: self.columns[name] for name in needed if name not in spared}
        if not gappy:
            return self
        return self.keeping(partial(Observations.complete, columns=gappy), gappy)

    def keeping(self, keep: Keep, columns: Collection[str]) -> "Source":
        """The rows that a function of some columns keeps of each block."""
        rows = keep(self.rows)
        if self.read is None:
            return replace(
                self, rows=rows, data_summary=DataSummary.of({}, rows)
            ).with_present_classes()
        read = partial(_kept_blocks, self.read, keep, tuple(columns))
        data_summary = read(self.columns).reduce(partial(DataSummary.of, self.columns))
        return replace(self, rows=rows, data_summary=data_summary, read=read).with_present_classes()

    def in_order(self, places: Sequence[int]) -> "Source":
        """The same rows, with their classes in another order."""
        seen = self.data_summary.classes
        classes = seen.in_order(np.flatnonzero(seen.counts[:-1])).in_order(places)
        data_summary = self.data_summary._replace(classes=classes)
        return replace(self, rows=self.rows.with_classes(classes.cells), data_summary=data_summary)

    def with_present_classes(self) -> "Source":
        """Forget the classes that no row has, and say what was dropped. Two must remain."""
        seen = self.data_summary.classes
        notes = dropped_row_notes(self.data_summary.dropped, len(self))
        kept = np.flatnonzero(seen.counts[:-1])
        if len(kept) < 2:
            raise InputError(
                f"The target {self.roles.target!r} has only one class, {seen.levels[kept[0]]!r}, "
                f"in the rows used. A fit needs two or more. {' '.join(map(str, notes))}".strip()
            )
        if not len(self.rows):
            raise InputError(
                "Too few rows are complete to stream the table. Leave out gappy columns."
            )
        levels, labels = tuple(seen.levels[k] for k in kept), tuple(seen.labels[k] for k in kept)
        if lost := sorted(set(seen.levels) - set(levels)):
            notes.append(AbsentClasses(tuple(lost)))
        rows = self.rows.with_classes(Levels(np.empty(0, np.int32), levels, labels))
        return replace(self, rows=rows).with_notes(*notes)

    def reduce(self, function: Callable[[Observations], Any], columns: Collection[str]) -> Any:
        """The sum of `function` over the blocks, which have at least some columns."""
        return function(self.rows) if self.read is None else self._blocks(columns).reduce(function)

    def data(self, model_spec: ModelSpecification, factors: Floats | None) -> Data:
        """The rows under a model's terms, with any factor on each class's weights."""
        block = self.rows.block(model_spec, factors, is_whole=self.read is None)
        totals = self.class_totals * (1.0 if factors is None else factors)
        if self.read is None:
            block.class_totals = totals
            return block
        blocks = self._blocks(self.columns)
        blocks = blocks.map(
            partial(Observations.block, model_spec=model_spec, factors=factors, is_whole=False)
        )
        # A matrix's design is a view, which would only be stored twice.
        blocks = blocks.persisted() if self.columns else blocks
        return Partitioned.of(blocks, block, len(self), totals)

    def _blocks(self, columns: Collection[str]) -> Chunks:
        assert self.read is not None
        return self.read(columns).map(partial(_numbered, self.rows.outcome.take(slice(0))))


def rare_weight(source: Source) -> float:
    """The weight under which a level is pooled."""
    return min(_RARE_COUNT * source.weight_per_observation, _RARE_SHARE * source.total_weight)


def evenly(table: Table, size: int, columns: Sequence[str]) -> Table:
    """`Source.spread` for a table in memory."""
    return table.take(spread_over(len(table), size))


def _numbered(classes: Levels, rows: Observations) -> Observations | None:
    return rows.with_classes(classes) if len(rows) else None


def _kept_blocks(read: Read, keep: Keep, needed: Sequence[str], columns: Collection[str]) -> Chunks:
    return read(list(dict.fromkeys([*columns, *needed]))).map(keep)


def _unreadable(columns: Collection[str]) -> Chunks:
    return Absent()
