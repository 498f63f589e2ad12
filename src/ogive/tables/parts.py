"""Tables that stay in pieces: streamed from files, or held by Dask."""

import io
import tempfile
import weakref
from collections.abc import Callable, Collection, Generator, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, count
from typing import IO, Any

import polars as pl

from ogive.blocks import Blocks, Streamed
from ogive.blocks.base import Stage
from ogive.blocks.cluster import Distributed
from ogive.errors import InputError
from ogive.tables.pieces import Files, Piece, joined_pieces
from ogive.tables.spelling import spell
from ogive.tables.table import Origin
from ogive.tables.written import Conventions

Pieces = Callable[[Collection[str]], Blocks]


@dataclass
class Parts:
    """`pieces` gives blocks with at least some columns. `budget` is in bytes."""

    names: tuple[str, ...]
    #: The columns that the source holds as text.
    texts: Collection[str]
    origin: Origin
    conventions: Conventions
    budget: int
    pieces: Pieces
    #: Gives the same after a stage that is too dear to repeat in each pass, and counts the rows.
    prepared: Callable[[Collection[str], Stage], tuple[Pieces, int]]

    @property
    def remarks(self) -> list[str]:
        """What has been decided in reading."""
        return self.origin.remarks

    def named_like(self, wanted: Iterable[str | None]) -> list[str]:
        """The columns that could be the wanted ones, whatever their case."""
        folded = {name.lower() for name in wanted if name}
        return [name for name in self.names if name.lower() in folded]


def streamed(files: Files, budget: int) -> Parts:
    """Files that are read in each pass. Text is parsed once, into a temporary file."""
    window, passes = max(1, budget // (8 * files.piece_bytes)), count(1)

    def pieces(columns: Collection[str]) -> Streamed:
        return Streamed(partial(files.read, columns), window, passes)

    def prepared(columns: Collection[str], stage: Stage) -> tuple[Pieces, int]:
        if files.is_parquet:
            rows = sum(files.metadata(path).num_rows for path in files.paths)
            return lambda some: pieces(some).map(stage), rows
        spill = _Spill()
        rows = sum(map(spill.append, pieces(columns).map(stage)))
        return lambda _: Streamed(spill.read, window, passes), rows

    return Parts(
        files.names, files.texts, files.origin, files.conventions, budget, pieces, prepared
    )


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
        self.file.seek(0)
        for piece, size in self.stored:
            frame = pl.read_ipc(self.file.read(size))
            origin = replace(piece.origin, positions=frame[""].to_numpy())
            yield replace(piece, frame=frame.drop(""), origin=origin)


def _on_cluster(parts: list[Any]) -> tuple[Pieces, Any]:
    """Given delayed pieces, or None for empty ones, which do not know where they start."""
    from dask import compute, delayed

    raw = Distributed(parts).kept()

    def prepared(_: Collection[str], stage: Stage) -> tuple[Pieces, int]:
        lengths = compute(*(delayed(_length)(part) for part in raw.parts))
        starts = zip(raw.parts, accumulate(lengths, initial=0), strict=False)
        placed = [delayed(_placed)(part, start) for part, start in starts]
        ready = Distributed(placed, raw.passes).map(stage).kept()
        return lambda _: ready, sum(lengths)

    return lambda _: raw, prepared


def _length(piece: Piece | None) -> int:
    return 0 if piece is None else len(piece)


def _placed(piece: Piece | None, start: int) -> Piece | None:
    return piece and replace(piece, start=start)


def files_on_cluster(files: Files, budget: int) -> Parts:
    """Workers read the files: a text file, or a row group of a Parquet file, at a time."""
    from dask import delayed

    load, parts = delayed(partial(_load, files), pure=False), []
    for path in files.paths:
        groups = range(files.metadata(path).num_row_groups) if files.is_parquet else [None]
        parts += [load(path, group) for group in groups]
    return Parts(
        files.names, files.texts, files.origin, files.conventions, budget, *_on_cluster(parts)
    )


def _load(files: Files, path: Any, group: int | None) -> Piece | None:
    pieces = list(files.pieces(path, None, None if group is None else [group]))
    return joined_pieces(pieces) if pieces else None


def dask_frame(frame: Any, conventions: Conventions, budget: int) -> Parts:
    """A Dask data frame's partitions."""
    from dask import delayed

    if not hasattr(frame, "columns"):
        raise InputError("A Dask array has no column names. Give a Dask data frame.")
    ordered = {n for n, kind in frame.dtypes.items() if kind == "category" and frame[n].cat.known}
    convert = delayed(partial(_partition, ordered, conventions), pure=False)
    parts = [convert(part, k) for k, part in enumerate(frame.to_delayed())]
    texts = [str(n) for n, kind in frame.dtypes.items() if kind.kind in "OU" and n not in ordered]
    names = tuple(map(str, frame.columns))
    return Parts(names, texts, Origin(), conventions, budget, *_on_cluster(parts))


def _partition(
    ordered: set[Any], conventions: Conventions, frame: Any, number: int
) -> Piece | None:
    def converted(name: Any) -> Any:
        column = frame[name]
        if name not in ordered:
            plain = column.astype(object) if column.dtype == "category" else column
            return pl.Series(str(name), pl.from_pandas(plain))
        levels = [spell(label) for label in column.cat.categories.tolist()]
        return pl.Series(str(name), [*levels, None], pl.Enum(levels))[column.cat.codes.to_numpy()]

    origin = Origin(positions=range(1, len(frame) + 1), files=[(0, f"partition {number}")])
    return (
        Piece(pl.DataFrame([converted(name) for name in frame]), origin, conventions)
        if len(frame)
        else None
    )
