"""Tables that are read from their files in each pass."""

import io
import tempfile
import weakref
from collections.abc import Collection, Generator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import IO

import polars as pl

from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive._util.forks import require_polars
from ogive.numerics.chunks import Stage, Streamed
from ogive.tables.formats.folders import Files
from ogive.tables.formats.piece import Piece
from ogive.tables.sources.parts import Parts, Pieces


class StreamedParts(Parts):
    """Text is parsed once, into a temporary file."""

    def __init__(self, files: Files, budget: int) -> None:
        super().__init__(files.names, files.texts, files.origin, files.conventions, budget)
        window = max(1, budget // (8 * files.piece_bytes))
        self._files, self._streamed = files, partial(Streamed, window=window, passes=count(1))
        self._notes: dict[DataNote, None] = {}

    @property
    def notes(self) -> tuple[DataNote, ...]:
        return tuple(self._notes)

    def _read(self, columns: Collection[str]) -> Generator[Piece, None, None]:
        for piece in self._files.read(columns):
            self._notes |= dict.fromkeys(piece.notes)
            yield piece

    def pieces(self, columns: Collection[str]) -> Streamed:
        return self._streamed(partial(self._read, columns))

    def prepared(self, columns: Collection[str], stage: Stage) -> tuple[Pieces, int]:
        counts = [self._files.file(path).row_count() for path in self._files.paths]
        if None not in counts:  # there is nothing to parse
            return lambda some: self.pieces(some).map(stage), sum(filter(None, counts))
        spill = _Spill()
        rows = sum(map(spill.append, self.pieces(columns).map(stage)))
        return lambda _: self._streamed(spill.read), rows


class _Spill:
    """Pieces in a temporary file, for as long as anything may read them.

    The file has no name, so not even a crash can leave it behind.
    """

    def __init__(self) -> None:
        self.file: IO[bytes] | None = None
        self.stored: list[tuple[Piece, int]] = []

    def append(self, piece: Piece) -> int:
        lines = pl.Series("", piece.positions)  # no column can have this name
        packed = io.BytesIO()
        piece.frame.with_columns(lines).write_ipc(packed, compression="lz4")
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
        bare = replace(piece, frame=pl.DataFrame(), origin=replace(piece.origin, positions=None))
        self.stored.append((bare, packed.tell()))
        return len(piece)

    def read(self) -> Generator[Piece, None, None]:
        assert self.file is not None
        require_polars("Reading a streamed table")
        self.file.seek(0)
        for piece, size in self.stored:
            frame = pl.read_ipc(self.file.read(size))
            origin = replace(piece.origin, positions=frame[""].to_numpy())
            yield replace(piece, frame=frame.drop(""), origin=origin)
