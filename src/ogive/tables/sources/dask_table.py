"""Tables whose pieces Dask holds: files that its workers read, or a data frame's partitions."""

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
from ogive.tables.formats.file_sets import ChunkedFiles
from ogive.tables.formats.table_chunk import TableChunk, concat_chunks
from ogive.tables.frames import frame_table
from ogive.tables.sources.chunked_table import ChunkedTable, ChunkReader
from ogive.tables.stored_columns import StoredValues
from ogive.tables.table import Origin, Table
from ogive.tables.text_columns import Conventions


@dataclass
class DaskTable(ChunkedTable):
    """`raw` has the pieces, which do not yet know where they start, and None for empty ones."""

    raw: Distributed
    #: Those of the first rows, which are the only ones that are read outside the cluster.
    first_notes: tuple[DataNote, ...] = ()

    @property
    def notes(self) -> tuple[DataNote, ...]:
        return self.first_notes

    def chunks(self, columns: Collection[str]) -> Distributed:
        return self.raw

    def prepared(self, columns: Collection[str], stage: Stage) -> tuple[ChunkReader, int]:
        lengths = compute(*map(delayed(_length), self.raw.partitions))
        placed = map(delayed(_placed), self.raw.partitions, accumulate(lengths, initial=0))
        ready = Distributed(list(placed), self.raw.passes).map(stage).persisted()
        return lambda _: ready, sum(lengths)


@dataclass(frozen=True)
class _Partition(TableChunk):
    """A data frame's rows, with their index."""

    index: Any = None

    def table(self) -> Table:
        table = super().table()
        table.index = self.index
        return table


def _length(chunk: TableChunk | None) -> int:
    return 0 if chunk is None else len(chunk)


def _placed(chunk: TableChunk | None, start: int) -> TableChunk | None:
    """The piece at its place. Such pieces get cut and joined, so any index stays behind."""
    if chunk is None:
        return None
    return replace(
        TableChunk(*(getattr(chunk, field.name) for field in fields(TableChunk))), start=start
    )


def files_on_cluster(files: ChunkedFiles, budget: int) -> ChunkedTable:
    """Workers read the files: a text file, or a row group of a Parquet file, at a time."""
    load = delayed(partial(_load, files), pure=False)
    chunks = [load(path, k) for path in files.paths for k in files.file(path).partitions()]
    raw = Distributed(chunks).persisted()
    described = files.names, files.texts, files.origin, files.conventions
    return DaskTable(*described, budget, raw, files.first_notes)


def _load(files: ChunkedFiles, path: Path, partition: int | None) -> TableChunk | None:
    chunks = list(files.chunks(path, None, partition))
    return concat_chunks(chunks) if chunks else None


def dask_frame(frame: Any, conventions: Conventions, budget: int) -> ChunkedTable:
    """A Dask data frame's partitions."""
    if not is_dask_frame(frame):
        raise InputError("A Dask array or series has no column names. Give a Dask data frame.")
    require_polars("Reading a Dask data frame")
    names, parts = frame_table(frame._meta_nonempty).names, frame.to_delayed()
    levels = _shared_levels(frame, parts)
    convert = delayed(partial(_converted, levels, conventions), pure=False)
    raw = Distributed([convert(part, k) for k, part in enumerate(parts)]).persisted()
    kinds = enumerate(frame.dtypes)
    texts = [names[j] for j, kind in kinds if kind.kind in "OSU" and j not in levels]
    return DaskTable(names, texts, Origin(), conventions, budget, raw)


def _shared_levels(frame: Any, parts: list[Any]) -> dict[int, list[str]]:
    """By place, the levels of each categorical column. Those that Dask does not know are read."""
    places = [j for j, kind in enumerate(frame.dtypes) if kind == "category"]
    unknown = [j for j in places if not frame.iloc[:, j].cat.known]
    kinds = compute(*map(delayed(attrgetter("dtypes")), parts)) if unknown else ()
    return {
        j: _levels([k.iloc[j] for k in (kinds if j in unknown else [frame.dtypes])]) for j in places
    }


def _levels(kinds: list[Any]) -> list[str]:
    """The categories of all partitions, which are sorted if they differ and have no order."""
    united, *others = sorted((kind.categories for kind in kinds), key=len, reverse=True)
    for own in others:
        united = united.union(own, sort=False if kinds[0].ordered else None)
    return list(frame_table({"": pd.Categorical([None], united)}).levels("").levels)


def _converted(
    levels: dict[int, list[str]], conventions: Conventions, frame: Any, k: int
) -> TableChunk | None:
    """Partition `k` as a piece, with the `levels` that all share."""
    if not len(frame):
        return None
    table = frame_table(frame)
    series = [_series(table, frame, j, levels.get(j)).alias(n) for j, n in enumerate(table.names)]
    origin = Origin(positions=range(1, len(frame) + 1), files=[(0, f"partition {k}")])
    return _Partition(pl.DataFrame(series), origin, conventions, index=frame.index)


def _series(table: Table, frame: Any, place: int, levels: list[str] | None) -> pl.Series:
    """A column as it would be read in memory. polars refuses some zones, and periods."""
    column = frame.iloc[:, place]
    if column.dtype.kind in "biuf" or column.dtype == "string":
        return pl.Series(pl.from_pandas(column))
    try:
        cells = table.cells(table.names[place])
    except InputError:
        return pl.Series(pl.from_pandas(column))  # to be refused only if it is used
    if not isinstance(cells, StoredValues):
        return cells.text() if levels is None else cells.text().cast(pl.Enum(levels))
    values = pl.Series(cells.values, nan_to_null=True)
    return values if cells.missing is None else values.set(pl.Series(cells.missing), None)
