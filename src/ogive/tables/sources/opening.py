"""Opening files or a frame: read whole if a fit would have room in memory, and else in chunks."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from typing import Any, Final

from ogive._util.checks import require_keywords
from ogive._util.errors import InputError, option
from ogive._util.files import is_path
from ogive._util.forks import require_polars
from ogive._util.limits import FIT_MEMORY_FACTOR, free_memory
from ogive.numerics.chunks import connected, is_dask
from ogive.tables.conventions import Conventions
from ogive.tables.formats.database import JOURNAL_SUFFIXES
from ogive.tables.formats.file_sets import LARGEST_CHUNK, MatchedFiles
from ogive.tables.formats.listing import list_files
from ogive.tables.formats.options import ParserSettings, refuse_options
from ogive.tables.formats.reader import read_table
from ogive.tables.formats.snapshot import Snapshot, read_ahead, stacked
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.frames import convert_frame, explaining_stream_errors, is_stream, stream_reader
from ogive.tables.sources.chunked_table import ChunkedTable, StreamedTable
from ogive.tables.table import Origin, Table

#: The keywords that `opened` accepts.
READING_OPTIONS: Final = (*(field.name for field in fields(ParserSettings)), "memory", "scheduler")
# The smallest `memory` that a user may set, in bytes.
_LEAST_BUDGET: Final = 10**6
_PREFIXES: Final = ("", "k", "m", "g", "t")
# Below this many bytes, the system is not even asked how much memory is free.
_SURELY_FITS: Final = 2**20


def parse_size(size: str | float) -> int:
    """The bytes in a size such as 2GB, 500 MiB or 1e9."""
    match = re.fullmatch(r"([\d.]+(?:e\+?\d{1,2})?) *([kmgt]?)(i?)b?", str(size).strip().lower())
    try:
        number, prefix, binary = match.groups() if match else ("", "", "")
        count = int(float(number) * (1024 if binary else 1000) ** _PREFIXES.index(prefix))
    except ValueError:
        raise InputError(f"{option('memory')} must be a size such as 2GB, not {size!r}.") from None
    if count < _LEAST_BUDGET:
        raise InputError(f"{option('memory')} must be at least 1MB, not {size!r}.")
    return count


def input_files(source: Any) -> list[Any]:
    """The files that reading `source` would open, so that a command does not write over them."""
    if not is_path(source):
        return [source]
    paths = list_files(source).paths
    journals = (f"{path.resolve()}{suffix}" for path in paths for suffix in JOURNAL_SUFFIXES)
    return [*paths, *filter(os.path.exists, journals)]


@contextmanager
def opened(
    source: Any,
    memory: str | float | None = None,
    scheduler: str | None = None,
    *,
    whole_path: bool = False,
    **reading: Any,
) -> Iterator[Table | ChunkedTable]:
    """Open a source as a `Table` in memory, or as a `ChunkedTable` if it is large or on Dask.

    Parameters
    ----------
    source : path, data frame, Arrow stream or dict of columns
        A file, folder or glob, "-" for standard input, a frame in memory, a Dask data frame, or
        anything with `__arrow_c_stream__`.
    memory : str or float, optional
        The budget, such as "2GB". Files and streams whose fit would need more are streamed, if
        their format allows. The default is half of the free memory.
    scheduler : str, optional
        The Dask scheduler whose workers are to read the files. The connection lasts until the
        context ends.
    whole_path : bool
        Whether every folder such as day=2024-06-10 in the path gives a column, as a model's new
        rows need. A fit has no use for those that all its files share.
    **reading
        The fields of `ParserSettings`.
    """
    require_keywords(reading, READING_OPTIONS)
    budget = None if memory is None else parse_size(memory)
    if is_stream(source):
        refuse_options("an Arrow stream", scheduler=scheduler)
        yield _open_stream(source, ParserSettings(**reading), budget or free_memory() // 2)
        return
    if not (is_path(source) or is_dask(source)):
        refuse_options("standard input or a frame in memory", memory=memory, scheduler=scheduler)
        yield read_table(source, **reading)
        return
    options = ParserSettings(**reading)
    with nullcontext() if scheduler is None else connected(scheduler):
        if is_path(source):
            matched = MatchedFiles(source, options, whole_path)
            yield _open_files(matched, budget, on_cluster=scheduler is not None)
            return
        from ogive.tables.sources.dask_table import dask_frame

        options.allow_only("a data frame")
        conventions = Conventions(options.decimal, options.dates)
        yield dask_frame(source, conventions, budget or free_memory() // 2)


def _open_files(
    matched: MatchedFiles, budget: int | None, *, on_cluster: bool
) -> Table | ChunkedTable:
    """Read files whole if a fit on them stays within `budget` bytes, and else in chunks."""
    if matched.is_one_pass:
        if on_cluster:
            raise InputError(
                f"{option('scheduler')} needs CSV or Parquet files, not {matched.title}."
            )
        budget = budget or free_memory() // 2
        chunks, fits = read_ahead(
            matched.scan(budget), TableChunk.n_bytes, budget // FIT_MEMORY_FACTOR
        )
        if fits:
            return stacked(chunks, matched.title).table()
        return StreamedTable(Snapshot(chunks, matched.title, _chunk_bytes(budget)), budget)
    needed_bytes = FIT_MEMORY_FACTOR * (matched.cell_bytes or 0)
    if not on_cluster and needed_bytes < _SURELY_FITS:
        return matched.table()
    budget = budget or free_memory() // 2
    if not on_cluster and needed_bytes <= budget:
        return matched.table()
    files = matched.in_chunks(_chunk_bytes(budget), absolute=on_cluster)
    if on_cluster:
        from ogive.tables.sources.dask_table import files_on_cluster

        return files_on_cluster(files, budget)
    return StreamedTable(files, budget)


def _open_stream(stream: Any, options: ParserSettings, budget: int) -> Table | ChunkedTable:
    """Read an Arrow stream once: into memory if a fit stays within `budget`, and else to disk."""
    options.allow_only("an Arrow stream")
    conventions = Conventions(options.decimal, options.dates)
    origin = Origin("the Arrow stream")
    with stream_reader(stream) as reader, explaining_stream_errors():
        import pyarrow as pa

        from ogive.tables.formats.arrow import batch_bytes, batch_chunks

        batches, fits = read_ahead(reader, batch_bytes, budget // FIT_MEMORY_FACTOR)
        if fits:
            if not len(table := pa.Table.from_batches(batches, reader.schema)):
                raise InputError(f"There are no rows in {origin.title}. Was it read before?")
            return convert_frame(table, origin, conventions)
        require_polars("Streaming a large Arrow stream")
        chunks = batch_chunks(batches, origin, conventions, categories=True)
        return StreamedTable(Snapshot(chunks, origin.title, _chunk_bytes(budget)), budget)


def _chunk_bytes(budget: int) -> int:
    """A chunk's size. Several are in work at once, and each is copied as it is parsed."""
    return min(budget // 16, LARGEST_CHUNK)
