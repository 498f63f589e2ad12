"""Keeping a streamed table's chunks on disk between passes."""

import io
import tempfile
import weakref
from collections.abc import Generator
from dataclasses import replace
from typing import IO

import polars as pl

from ogive._util.errors import InputError
from ogive._util.forks import require_polars
from ogive.tables.formats.table_chunk import TableChunk


class Spill:
    """Chunks in a temporary file, which lasts for as long as anything may read them.

    The file has no name, so not even a crash can leave it behind.
    """

    def __init__(self) -> None:
        self.file: IO[bytes] | None = None
        #: Each chunk without its rows, and the number of bytes that these take in the file.
        self.stored: list[tuple[TableChunk, int]] = []

    def append(self, chunk: TableChunk) -> int:
        """Write a chunk to the end of the file, and return its number of rows."""
        lines = pl.Series("", chunk.positions)  # no column can have this name
        packed = io.BytesIO()
        chunk.frame.with_columns(lines).write_ipc(packed, compression="lz4")
        try:
            if self.file is None:
                self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self.file.close)
            unwritten = packed.getbuffer()
            while unwritten:
                unwritten = unwritten[self.file.write(unwritten) :]
        except OSError as error:
            raise InputError(
                f"Cannot keep the parsed rows in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for them."
            ) from None
        without_rows = replace(
            chunk, frame=pl.DataFrame(), origin=replace(chunk.origin, positions=None)
        )
        self.stored.append((without_rows, packed.tell()))
        return len(chunk)

    def read(self) -> Generator[TableChunk, None, None]:
        """Read the chunks back, in order."""
        assert self.file is not None
        require_polars("Reading a streamed table")
        self.file.seek(0)
        for chunk, size in self.stored:
            frame = pl.read_ipc(self.file.read(size))
            origin = replace(chunk.origin, positions=frame[""].to_numpy())
            yield replace(chunk, frame=frame.drop(""), origin=origin)
