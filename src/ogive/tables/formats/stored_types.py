"""One type for each column of a table that is stored in several files.

A writer that sees no value in a column has to guess its type, so such a file has no say.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ogive.tables.formats.file import File
from ogive.tables.formats.piece import Piece, is_empty

_PIECE_BYTES = 2**22


@dataclass(frozen=True)
class SharedTypes:
    """For the columns whose files differ: the type that all get, or why they have none."""

    types: dict[str, pl.DataType]
    refusals: dict[str, str]

    @classmethod
    def of(cls, files: Sequence[File]) -> "SharedTypes":
        """Compare the files' types. Only columns whose types differ are read."""
        shared = cls({}, {})
        if len(files) < 2:
            return shared
        schemas = [(file, file.header().frame.schema) for file in files]
        for name in schemas[0][1]:
            stored = [(file, schema[name]) for file, schema in schemas if name in schema]
            if len({dtype for _, dtype in stored}) > 1:
                shared._settle(name, stored)
        return shared

    def _settle(self, name: str, stored: list[tuple[File, pl.DataType]]) -> None:
        examples: dict[pl.DataType, Path] = {}  # for each type, a file that has values of it
        for file, dtype in stored:
            if dtype not in examples and _has_values(file, name):
                examples[dtype] = file.contents.path
        common = _common_type(list(examples))
        if common is None:
            places = " and ".join(f"{kind} in {path}" for kind, path in examples.items())
            self.refusals[name] = (
                f"Column {name!r} is stored as {places}. Save it with one type, or leave it out."
            )
        self.types[name] = pl.Null() if common is None else common

    def apply(self, piece: Piece) -> Piece:
        """The piece with these types. An ordered category keeps its own levels."""
        columns = []
        for cells in piece.frame:
            dtype = self.types.get(cells.name)
            if dtype is None:
                continue
            if dtype == pl.Null or is_empty(cells):
                columns.append(pl.Series(cells.name, dtype=dtype).clear(len(cells)))
            elif not isinstance(dtype, pl.Enum):
                columns.append(_cast(cells, dtype))
        if not columns:
            return piece
        return replace(piece, frame=piece.frame.with_columns(columns), refusals=self.refusals)


def _has_values(file: File, name: str) -> bool:
    pieces = file.pieces(_PIECE_BYTES, lambda _: [name])
    return not all(is_empty(piece.frame[name]) for piece in pieces)


def _common_type(dtypes: list[pl.DataType]) -> pl.DataType | None:
    """A type that holds the values of all these with their meaning, or None if none does."""
    if len(dtypes) < 2 or all(isinstance(dtype, pl.Enum) for dtype in dtypes):
        return dtypes[0] if dtypes else pl.Null()
    typed = [dtype for dtype in dtypes if dtype not in (pl.String, pl.Enum)]
    are_dates = all(dtype in (pl.Date, pl.Datetime) for dtype in typed)
    if not (are_dates or all(dtype.is_numeric() or dtype == pl.Boolean for dtype in typed)):
        return None
    if len(typed) < len(dtypes):
        return pl.String()  # which is then typed as a CSV file's cells are
    if are_dates:
        return pl.Datetime("us")
    samples = [pl.DataFrame(schema={"cells": dtype}) for dtype in dtypes]
    return pl.concat(samples, how="vertical_relaxed").dtypes[0]


def _cast(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(dtype)
