"""Tables whose chunks Dask holds: files that its workers read, or a Dask data frame.

Each partition becomes one `TableChunk`, which stays on its worker.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import accumulate
from operator import attrgetter
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
from dask import compute, delayed

from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive._util.forks import require_polars
from ogive.numerics.chunks import Distributed, Stage, is_dask_frame
from ogive.tables.conventions import Conventions
from ogive.tables.formats.file_sets import ChunkedFiles
from ogive.tables.formats.table_chunk import TableChunk, concat_chunks
from ogive.tables.frames import frame_table
from ogive.tables.sources.chunked_table import ChunkedTable, ChunkReader
from ogive.tables.stored_columns import StoredValues
from ogive.tables.table import Origin, Table


@dataclass
class DaskTable(ChunkedTable):
    """A table with one chunk for each of Dask's partitions."""

    #: The chunks, with None for an empty partition. Their `start` is not set yet.
    raw: Distributed
    #: The notes on the first rows, which are the only ones that are read outside the cluster.
    first_notes: tuple[DataNote, ...] = ()

    @property
    def notes(self) -> tuple[DataNote, ...]:
        return self.first_notes

    def chunks(self, columns: Collection[str]) -> Distributed:
        return self.raw

    def prepared(self, columns: Collection[str], stage: Stage) -> tuple[ChunkReader, int]:
        lengths = compute(*map(delayed(_length), self.raw.partitions))
        placed = map(delayed(_with_start), self.raw.partitions, accumulate(lengths, initial=0))
        ready = Distributed(list(placed), self.raw.passes).map(stage).persisted()
        return lambda _: ready, sum(lengths)


@dataclass(frozen=True)
class _Partition(TableChunk):
    """A chunk from a data frame's partition, which keeps the pandas index of its rows."""

    index: Any = None

    def table(self) -> Table:
        table = super().table()
        table.index = self.index
        return table


def _length(chunk: TableChunk | None) -> int:
    return 0 if chunk is None else len(chunk)


def _with_start(chunk: TableChunk | None, start: int) -> TableChunk | None:
    """The chunk with its `start` set. It will be cut and joined, so it loses any pandas index."""
    if chunk is None:
        return None
    values = {field.name: getattr(chunk, field.name) for field in fields(TableChunk)}
    return replace(TableChunk(**values), start=start)


def files_on_cluster(files: ChunkedFiles, budget: int) -> ChunkedTable:
    """Have Dask's workers read the files, each text file or Parquet row group as a partition."""
    load = delayed(partial(_load, files), pure=False)
    chunks = [
        load(path, partition) for path in files.paths for partition in files.file(path).partitions()
    ]
    raw = Distributed(chunks).persisted()
    return DaskTable(
        files.names, files.texts, files.origin, files.conventions, budget, raw, files.first_notes
    )


def _load(files: ChunkedFiles, path: Path, partition: int | None) -> TableChunk | None:
    """Read one partition of a file as a single chunk, or None if it has no rows."""
    chunks = list(files.chunks(path, None, partition))
    return concat_chunks(chunks) if chunks else None


def dask_frame(frame: Any, conventions: Conventions, budget: int) -> ChunkedTable:
    """A Dask data frame as a `ChunkedTable`, with its partitions converted on the workers."""
    if not is_dask_frame(frame):
        raise InputError("A Dask array or series has no column names. Give a Dask data frame.")
    require_polars("Reading a Dask data frame")
    names = frame_table(frame._meta_nonempty).names
    partitions = frame.to_delayed()
    levels = _shared_levels(frame, partitions)
    convert = delayed(partial(_converted, levels, conventions), pure=False)
    raw = Distributed([convert(partition, k) for k, partition in enumerate(partitions)]).persisted()
    dtypes = enumerate(frame.dtypes)
    texts = [names[j] for j, dtype in dtypes if dtype.kind in "OSU" and j not in levels]
    return DaskTable(names, texts, Origin(), conventions, budget, raw)


def _shared_levels(frame: Any, partitions: list[Any]) -> dict[int, list[str]]:
    """The levels of each categorical column, by its position.

    Where Dask does not know a column's categories, they are fetched from all partitions.
    """
    categorical = [j for j, dtype in enumerate(frame.dtypes) if dtype == "category"]
    unknown = [j for j in categorical if not frame.iloc[:, j].cat.known]
    partition_dtypes = compute(*map(delayed(attrgetter("dtypes")), partitions)) if unknown else ()
    levels = {}
    for j in categorical:
        sources = partition_dtypes if j in unknown else [frame.dtypes]
        levels[j] = _levels([dtypes.iloc[j] for dtypes in sources])
    return levels


def _levels(dtypes: list[Any]) -> list[str]:
    """The union of some categorical types' levels, sorted if they differ and have no order."""
    united, *others = sorted((dtype.categories for dtype in dtypes), key=len, reverse=True)
    for categories in others:
        united = united.union(categories, sort=False if dtypes[0].ordered else None)
    return list(frame_table({"": pd.Categorical([None], united)}).levels("").levels)


def _converted(
    levels: dict[int, list[str]], conventions: Conventions, frame: Any, k: int
) -> TableChunk | None:
    """Partition number `k` as a chunk, with the `levels` that all share; None if it is empty."""
    if not len(frame):
        return None
    table = frame_table(frame)
    series = [
        _series(table, frame, j, levels.get(j)).alias(name) for j, name in enumerate(table.names)
    ]
    origin = Origin(positions=range(1, len(frame) + 1), files=[(0, f"partition {k}")])
    return _Partition(pl.DataFrame(series), origin, conventions, index=frame.index)


def _series(table: Table, frame: Any, position: int, levels: list[str] | None) -> pl.Series:
    """One column of a pandas partition as a polars Series.

    All but numbers and plain text go through `table`, the same partition as it would be read in
    memory, since polars refuses periods and some time zones.
    """
    column = frame.iloc[:, position]
    if column.dtype.kind in "biuf" or column.dtype == "string":
        return pl.Series(pl.from_pandas(column))
    try:
        cells = table.cells(table.names[position])
    except InputError:
        return pl.Series(pl.from_pandas(column))  # to be refused only if it is used
    if not isinstance(cells, StoredValues):
        return cells.text() if levels is None else cells.text().cast(pl.Enum(levels))
    values = pl.Series(cells.values, nan_to_null=True)
    return values if cells.missing is None else values.set(pl.Series(cells.missing), None)
