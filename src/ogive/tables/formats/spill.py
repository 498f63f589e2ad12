"""Keeping a streamed table's chunks on disk between passes."""

import io
from collections.abc import Generator
from dataclasses import replace

import polars as pl

from ogive._util.forks import require_polars
from ogive._util.scratch import ScratchFile, Span
from ogive.tables.formats.table_chunk import TableChunk


class Spill:
    """Chunks in a temporary file."""

    def __init__(self) -> None:
        self._file = ScratchFile("keep the parsed rows")
        #: Each chunk without its rows, and where these are in the file.
        self.stored: list[tuple[TableChunk, Span]] = []

    def append(self, chunk: TableChunk) -> int:
        """Write a chunk to the end of the file, and return its number of rows."""
        lines = pl.Series("", chunk.positions)  # no column can have this name
        packed = io.BytesIO()
        chunk.frame.with_columns(lines).write_ipc(packed, compression="lz4")
        without_rows = replace(
            chunk, frame=pl.DataFrame(), origin=replace(chunk.origin, positions=None)
        )
        self.stored.append((without_rows, self._file.append(packed.getbuffer())))
        return len(chunk)

    def read(self) -> Generator[TableChunk, None, None]:
        """Read the chunks back, in order."""
        require_polars("Reading a streamed table")
        for chunk, span in self.stored:
            frame = pl.read_ipc(self._file.read(span))
            origin = replace(chunk.origin, positions=frame[""].to_numpy())
            yield replace(chunk, frame=frame.drop(""), origin=origin)
