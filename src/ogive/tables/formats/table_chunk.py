"""`TableChunk`, some rows of a table as a polars frame, and the ways to combine chunks.

Chunks are what most file readers produce, and what is streamed or sent to Dask's workers. Their
text is not parsed yet: `TableChunk.table` gives a `Table` that infers each column's type.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import pairwise

import numpy as np
import polars as pl

from ogive._util.arrays import Ints, Mask
from ogive._util.diagnostic import DataNote, without_repeats
from ogive._util.errors import InputError
from ogive.tables.conventions import Conventions
from ogive.tables.frames import convert_frame
from ogive.tables.table import Cells, Notation, Origin, Table


@dataclass(frozen=True)
class TableChunk:
    """Some rows of a table, or all of them, as the file or data frame holds them."""

    frame: pl.DataFrame
    origin: Origin
    conventions: Conventions
    #: The number of rows in all earlier chunks.
    start: int = 0
    #: What was decided in reading these rows.
    notes: tuple[DataNote, ...] = ()
    #: For a workbook's columns, which cells it stores as numbers.
    are_numbers: dict[str, Mask] = field(default_factory=dict)
    #: For the columns of text that have become numbers or dates, how they were written.
    notations: dict[str, Notation] = field(default_factory=dict)
    #: For the columns that cannot be read, why not. It matters only if they are used.
    refusals: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def positions(self) -> Ints:
        """Each row's number in its file."""
        numbers = self.origin.positions
        if isinstance(numbers, range):
            return np.arange(numbers.start, numbers.stop)
        return np.asarray(numbers)

    def n_bytes(self) -> int:
        """Roughly what its cells take in memory, at 8 bytes each or more."""
        return int(max(self.frame.estimated_size(), 8 * math.prod(self.frame.shape)))

    def rows(self, part: slice) -> "TableChunk":
        """Some of the rows, which keep their numbers in the file."""
        origin = replace(self.origin, positions=self.positions[part])
        return replace(self, frame=self.frame[part], origin=origin)

    def table(self) -> Table:
        """The rows as a `Table`, whose columns are typed from this chunk's cells alone."""
        if self.refusals:
            return _refusing(replace(self, refusals={}).table(), self.refusals)
        table = convert_frame(
            self.frame, self.origin, self.conventions, self.are_numbers, self.notes
        )
        table.frame = self.frame
        return table

    def informed_conventions(self) -> Conventions:
        """The conventions, with this chunk's columns as evidence on decimal marks and dates."""
        table = cache(self.table)
        loaders = [partial(lambda name: table().cells(name), name) for name in self.frame.columns]
        return replace(self.conventions, columns=loaders)


def rows_at(indices: Ints, chunk: TableChunk) -> list[TableChunk]:
    """Cut a chunk to its rows among `indices`, which are sorted and count through the whole table.

    The result is a list of one chunk or none, so that the results of all chunks add up with `+`.
    """
    low, high = np.searchsorted(indices, [chunk.start, chunk.start + len(chunk)])
    rows = indices[low:high] - chunk.start
    origin = replace(chunk.origin, positions=chunk.positions[rows])
    return [replace(chunk, frame=chunk.frame[rows], origin=origin)] if len(rows) else []


def _refusing(table: Table, refusals: dict[str, str]) -> Table:
    """The table, with an InputError in place of each column that `refusals` has a message for."""

    def load(position: int) -> Cells:
        if (name := table.names[position]) in refusals:
            raise InputError(refusals[name])
        return table.cells(name)

    return Table(table.names, len(table), load, table.origin, table.notes)


def is_empty(cells: pl.Series) -> bool:
    """Whether a column has nothing but nulls, NaN or empty text."""
    present = cells.drop_nulls()
    if cells.dtype.is_float():
        return present.is_nan().all()
    return (present == "").all() if cells.dtype == pl.String else present.is_empty()


def _without_guessed_types(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """The frames, with no type for an empty column whose type differs in another frame."""
    schemas = [frame.schema for frame in frames]
    disputed = [name for name in schemas[0] if len({schema[name] for schema in schemas}) > 1]
    return [
        frame.with_columns(pl.lit(None).alias(name) for name in disputed if is_empty(frame[name]))
        for frame in frames
    ]


def concat_chunks(chunks: Sequence[TableChunk]) -> TableChunk:
    """Stack chunks into one, keeping each row's file and line, and all the notes."""
    files = []
    start = 0
    for chunk in chunks:
        files += [(start + row, name) for row, name in chunk.origin.files]
        start += len(chunk)
    positions = np.concatenate([chunk.positions for chunk in chunks])
    origin = replace(chunks[0].origin, positions=positions, files=files)
    frames = _without_guessed_types([chunk.frame for chunk in chunks])
    frame = pl.concat(frames, how="vertical_relaxed")
    notes = without_repeats(*(chunk.notes for chunk in chunks))
    return replace(chunks[0], frame=frame, origin=origin, notes=notes)


def common_type(dtypes: list[pl.DataType]) -> pl.DataType | None:
    """A type that holds the values of all these with their meaning, or None if none does."""
    if len(dtypes) < 2 or all(isinstance(dtype, pl.Enum) for dtype in dtypes):
        return dtypes[0] if dtypes else pl.Null()
    typed = [dtype for dtype in dtypes if dtype not in (pl.String, pl.Enum)]
    are_dates = all(dtype in (pl.Date, pl.Datetime) for dtype in typed)
    if not (are_dates or all(dtype.is_numeric() or dtype == pl.Boolean for dtype in typed)):
        return None
    if len(typed) < len(dtypes):
        return pl.String()  # which is then typed as a CSV file's cells are
    if are_dates:
        return pl.Datetime("us")
    samples = [pl.DataFrame(schema={"cells": dtype}) for dtype in dtypes]
    return pl.concat(samples, how="vertical_relaxed").dtypes[0]


def common_order(name: str, orders: Iterable[Sequence[str]]) -> pl.Enum:
    """One order for the levels of the column `name` that agrees with each of `orders`.

    Those come from its chunks or files, each of which may lack some levels. Raises InputError if
    they contradict each other.
    """
    from graphlib import CycleError, TopologicalSorter

    sorter: TopologicalSorter[str] = TopologicalSorter()
    for order in dict.fromkeys(map(tuple, orders)):
        for level in order:
            sorter.add(level)
        for earlier, later in pairwise(order):
            sorter.add(later, earlier)
    try:
        return pl.Enum(list(sorter.static_order()))
    except CycleError:
        raise InputError(
            f"Column {name!r} is ordered, but its chunks put the levels in different orders. "
            "Save them all with the same categories."
        ) from None
