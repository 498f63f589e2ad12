"""What a table in pieces offers, wherever the pieces are.

Tables that are read from their files in each pass.
"""

import io
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import IO

import polars as pl

from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive._util.forks import require_polars
from ogive.numerics.chunks import Chunks, Stage, Streamed
from ogive.tables.formats.file_sets import ChunkedFiles
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.table import Origin, name_key
from ogive.tables.text_columns import Conventions

#: Gives the pieces, with at least some columns.
ChunkReader = Callable[[Collection[str]], Chunks]


@dataclass
class ChunkedTable(ABC):
    """`texts` are the columns that the source holds as text. `budget` is in bytes."""

    names: tuple[str, ...]
    texts: Collection[str]
    origin: Origin
    conventions: Conventions
    budget: int

    @abstractmethod
    def chunks(self, columns: Collection[str]) -> Chunks:
        """The pieces, with at least these columns."""

    @abstractmethod
    def prepared(self, columns: Collection[str], stage: Stage) -> tuple[ChunkReader, int]:
        """The pieces after a stage that is too dear to repeat in each pass, and the row count."""

    @property
    @abstractmethod
    def notes(self) -> tuple[DataNote, ...]:
        """What has been decided about the files so far. A piece's table adds its columns'."""

    def named_like(self, wanted: Iterable[str | None]) -> list[str]:
        """The columns that could be the wanted ones, whatever their case."""
        folded = {name_key(name) for name in wanted if name}
        return [name for name in self.names if name_key(name) in folded]


class StreamedTable(ChunkedTable):
    """Text is parsed once, into a temporary file."""

    def __init__(self, files: ChunkedFiles, budget: int) -> None:
        super().__init__(files.names, files.texts, files.origin, files.conventions, budget)
        window = max(1, budget // (8 * files.chunk_bytes))
        self._files, self._streamed = files, partial(Streamed, window=window, passes=count(1))
        self._notes: dict[DataNote, None] = {}

    @property
    def notes(self) -> tuple[DataNote, ...]:
        return tuple(self._notes)

    def _read(self, columns: Collection[str]) -> Generator[TableChunk, None, None]:
        for chunk in self._files.read(columns):
            self._notes |= dict.fromkeys(chunk.notes)
            yield chunk

    def chunks(self, columns: Collection[str]) -> Streamed:
        return self._streamed(partial(self._read, columns))

    def prepared(self, columns: Collection[str], stage: Stage) -> tuple[ChunkReader, int]:
        counts = [self._files.file(path).row_count() for path in self._files.paths]
        if None not in counts:  # there is nothing to parse
            return lambda some: self.chunks(some).map(stage), sum(filter(None, counts))
        spill = _Spill()
        rows = sum(map(spill.append, self.chunks(columns).map(stage)))
        return lambda _: self._streamed(spill.read), rows


class _Spill:
    """Pieces in a temporary file, for as long as anything may read them.

    The file has no name, so not even a crash can leave it behind.
    """

    def __init__(self) -> None:
        self.file: IO[bytes] | None = None
        self.stored: list[tuple[TableChunk, int]] = []

    def append(self, chunk: TableChunk) -> int:
        lines = pl.Series("", chunk.positions)  # no column can have this name
        packed = io.BytesIO()
        chunk.frame.with_columns(lines).write_ipc(packed, compression="lz4")
        try:
            if self.file is None:
                self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self.file.close)
            rest = packed.getbuffer()
            while rest:
                rest = rest[self.file.write(rest) :]
        except OSError as error:
            raise InputError(
                f"Cannot keep the parsed rows in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for them."
            ) from None
        bare = replace(chunk, frame=pl.DataFrame(), origin=replace(chunk.origin, positions=None))
        self.stored.append((bare, packed.tell()))
        return len(chunk)

    def read(self) -> Generator[TableChunk, None, None]:
        assert self.file is not None
        require_polars("Reading a streamed table")
        self.file.seek(0)
        for chunk, size in self.stored:
            frame = pl.read_ipc(self.file.read(size))
            origin = replace(chunk.origin, positions=frame[""].to_numpy())
            yield replace(chunk, frame=frame.drop(""), origin=origin)
