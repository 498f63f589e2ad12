"""`ChunkedTable`, the interface of a table too large for memory, and its streamed form.

A `StreamedTable` reads its chunks from disk in each pass over the data. Parsing text is slow, so
text files are parsed once into a compressed temporary file, which later passes read instead. The
form that Dask holds is in `dask_table`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Generator, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import count

from ogive._util.diagnostic import DataNote
from ogive.numerics.chunks import Chunks, Stage, Streamed
from ogive.tables.conventions import Conventions
from ogive.tables.formats.file_sets import ChunkedFiles
from ogive.tables.formats.snapshot import Snapshot
from ogive.tables.formats.spill import Spill
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.table import Origin, name_key

#: Given some columns' names, gives the table's chunks with at least those columns.
ChunkReader = Callable[[Collection[str]], Chunks]


@dataclass
class ChunkedTable(ABC):
    """A table that is only available as a collection of `TableChunk`s."""

    names: tuple[str, ...]
    #: The columns that are stored as text, whose type has yet to be inferred.
    texts: Collection[str]
    origin: Origin
    conventions: Conventions
    #: The memory that may be used, in bytes.
    budget: int

    @abstractmethod
    def chunks(self, columns: Collection[str]) -> Chunks:
        """The chunks, with at least these columns."""

    @abstractmethod
    def prepared(self, columns: Collection[str], stage: Stage) -> tuple[ChunkReader, int]:
        """Apply the function `stage` to each chunk, for passes that must not parse text again.

        Returns a reader of the resulting chunks, and the table's number of rows.
        """

    @property
    @abstractmethod
    def notes(self) -> tuple[DataNote, ...]:
        """What has been decided about the files so far. Notes on columns are in each chunk."""

    def named_like(self, wanted: Iterable[str | None]) -> list[str]:
        """The columns that could be the wanted ones, whatever their case."""
        folded = {name_key(name) for name in wanted if name}
        return [name for name in self.names if name_key(name) in folded]


class StreamedTable(ChunkedTable):
    """A table whose chunks are read from files in each pass, within `budget` bytes."""

    def __init__(self, files: ChunkedFiles | Snapshot, budget: int) -> None:
        super().__init__(files.names, files.texts, files.origin, files.conventions, budget)
        # How many chunks may be in work at once.
        window = max(1, budget // (8 * files.chunk_bytes))
        self._files = files
        self._streamed = partial(Streamed, window=window, passes=count(1))
        self._notes: dict[DataNote, None] = {}

    @property
    def notes(self) -> tuple[DataNote, ...]:
        return tuple(self._notes)

    def _read(self, columns: Collection[str]) -> Generator[TableChunk, None, None]:
        """One pass over the files, which collects their notes on the way."""
        for chunk in self._files.read(columns):
            self._notes |= dict.fromkeys(chunk.notes)
            yield chunk

    def chunks(self, columns: Collection[str]) -> Streamed:
        return self._streamed(partial(self._read, columns))

    def prepared(self, columns: Collection[str], stage: Stage) -> tuple[ChunkReader, int]:
        if (n_rows := self._files.row_count()) is not None:  # there is nothing to parse
            return lambda wanted: self.chunks(wanted).map(stage), n_rows
        spill = Spill()
        n_rows = sum(map(spill.append, self.chunks(columns).map(stage)))
        return lambda _: self._streamed(spill.read), n_rows
