"""Deciding whether a table is read whole or stays in pieces."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ogive.blocks.cluster import connected, is_dask
from ogive.checks import require_keywords
from ogive.errors import InputError, option
from ogive.limits import free_memory
from ogive.tables.reader import conventions_of, read_table, refuse_options
from ogive.tables.table import Origin, Table

if TYPE_CHECKING:
    from ogive.tables.parts import Parts

READING_OPTIONS = ("sheet", "encoding", "separator", "decimal", "dates", "memory", "scheduler")
_LEAST_BUDGET, _LARGEST_PIECE = 10**6, 2**26
_SURELY_FITS = 2**20
# A table in memory, with its design and a fit's vectors, takes about this many times its cells.
_GROWTH = 5
_GZIP_RATIO = 5


def parse_size(size: str | float) -> int:
    """The bytes in a size such as 2GB, 500 MiB or 1e9."""
    parts = re.fullmatch(r"([\d.]+(?:e\+?\d{1,2})?) *([kmgt]?)(i?)b?", str(size).strip().lower())
    try:
        number, prefix, binary = parts.groups() if parts else ("", "", "")
        count = int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
    except ValueError:
        raise InputError(f"{option('memory')} must be a size such as 2GB, not {size!r}.") from None
    if count < _LEAST_BUDGET:
        raise InputError(f"{option('memory')} must be at least 1MB, not {size!r}.")
    return count


def input_files(source: Any) -> list[Any]:
    """What a command reads, and so must not write over."""
    if not isinstance(source, str | os.PathLike) or source == "-" or os.path.isfile(source):
        return [source]
    from ogive.tables.pieces import find_files

    return find_files(source)


@contextmanager
def opened(
    source: Any, memory: str | float | None = None, scheduler: str | None = None, **reading: Any
) -> Iterator["Table | Parts"]:
    """The table if it fits in `memory`, by default half of what is free; otherwise its parts."""
    require_keywords(reading, READING_OPTIONS)
    budget = None if memory is None else parse_size(memory)
    is_path = isinstance(source, str | os.PathLike) and source != "-"
    with ExitStack() as stack:
        if not (is_path or is_dask(source)):
            refuse_options(
                "standard input or a frame in memory", memory=memory, scheduler=scheduler
            )
            yield read_table(source, **reading)
            return
        if scheduler is not None:
            stack.enter_context(connected(scheduler))
        if is_path:
            yield _open_files(source, budget, scheduler is not None, reading)
            return
        from ogive.tables.parts import dask_frame

        refuse_options(
            "a data frame", **{k: reading.get(k) for k in ("sheet", "encoding", "separator")}
        )
        yield dask_frame(source, conventions_of(reading), budget or free_memory() // 2)


def _open_files(
    source: Any, budget: int | None, on_cluster: bool, reading: dict[str, Any]
) -> "Table | Parts":
    paths = [Path(os.path.expanduser(path)) for path in input_files(source)]
    needs = [_memory_needed(path) for path in paths]
    if len(paths) == 1 and not on_cluster:
        need = needs[0] or 0
        if need < _SURELY_FITS or need <= (budget or free_memory() // 2):
            return read_table(paths[0], **reading)
    for path in (path for path, need in zip(paths, needs, strict=True) if need is None):
        raise InputError(f"Only CSV and Parquet files can be read in parts, and not {path}.")
    from ogive.tables.parts import files_on_cluster, streamed
    from ogive.tables.pieces import Files, joined_pieces

    refuse_options("CSV or Parquet files", sheet=reading.get("sheet"))
    budget, origin = budget or free_memory() // 2, Origin(os.fspath(source))
    paths = [path.absolute() for path in paths] if on_cluster else paths
    piece_bytes = min(budget // 16, _LARGEST_PIECE)
    files = Files(paths, origin, conventions_of(reading), piece_bytes, reading.get("encoding"))
    if on_cluster:
        return files_on_cluster(files, budget)
    if sum(filter(None, needs)) > budget:
        return streamed(files, budget)
    if not (pieces := list(files.read())):
        raise InputError(f"There are no rows in {origin.title}.")
    return joined_pieces(pieces).table()


def _memory_needed(path: Path) -> int | None:
    """Roughly, in bytes; None for what can only be read whole."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            head, size = file.read(4), path.stat().st_size
        if head == b"PAR1":
            from pyarrow import parquet

            footer = parquet.read_metadata(path)
            return int(_GROWTH * 8 * footer.num_rows * footer.num_columns)
    except (OSError, ValueError):
        return 0  # the reader will name the fault
    if head in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return None
    return 2 * _GROWTH * size * (_GZIP_RATIO if head.startswith(b"\x1f\x8b") else 1)
