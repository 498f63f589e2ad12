"""Reading Parquet files, whole or in chunks.

pyarrow reads them, since polars loads whole row groups, verifies no checksums and lets distant
dates overflow. Each column is then converted to the polars type that stands for its meaning, such
as text for a UUID, or UTC for a timestamp with a zone.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Final

import polars as pl
import pyarrow as pa
from polars.exceptions import PanicException, PolarsError
from pyarrow import parquet

from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive.tables import limits
from ogive.tables.conversion import uuids_as_text
from ogive.tables.formats.file import File, Selection
from ogive.tables.formats.table_chunk import TableChunk, common_order
from ogive.tables.frames import UNNAMED_INDEX
from ogive.tables.table import require_distinct

# In nanoseconds, the INT96 timestamps of Spark and Hive would end in 2262.
_READING: Final = {"page_checksum_verification": True, "coerce_int96_timestamp_unit": "us"}
# Read through a small buffer, and not a row group at a time.
_STREAMING: Final = {"buffer_size": 2**16, "pre_buffer": False}
_BINARY_TYPES: Final = (pa.binary(), pa.large_binary(), pa.binary_view())
# The most digits that a decimal can have in polars.
_MOST_DIGITS: Final = 38
#: Longer chunks are read no faster, and what is computed from them takes more memory.
_MOST_CHUNK_ROWS: Final = 2**17


class Parquet(File):
    """A Parquet file. Its partitions are its row groups."""

    kind = "a Parquet file"
    stores_types = True

    def whole(self) -> TableChunk:
        with self._opened(pre_buffer=False) as file:
            return self._chunk(file.read(self._names(file)), 1)

    def chunks(
        self, size: int, select: Selection, partition: int | None = None
    ) -> Iterator[TableChunk]:
        row_groups = None if partition is None else [partition]
        with self._opened(**_STREAMING) as file:
            columns = select(self._names(file))
            first_row = 1 + sum(file.metadata.row_group(k).num_rows for k in range(partition or 0))
            # At 8 bytes a cell, and as if there were at least 8 columns.
            rows_per_chunk = min(max(1, size // (8 * max(len(columns), 8))), _MOST_CHUNK_ROWS)
            for batch in filter(len, file.iter_batches(rows_per_chunk, row_groups, columns)):
                yield self._chunk(pa.Table.from_batches([batch]), first_row)
                first_row += len(batch)

    def header(self) -> TableChunk:
        with self._opened() as file:
            return self._chunk(file.read_row_groups([], self._names(file)), 1)

    def cell_bytes(self) -> int | None:
        if not self.contents.is_on_disk:
            return None
        footer = self._footer()
        return int(8 * footer.num_rows * footer.num_columns)

    def row_count(self) -> int:
        return int(self._footer().num_rows)

    def partitions(self) -> range:
        return range(self._footer().num_row_groups)

    def _footer(self) -> Any:
        """The file's metadata, with its numbers of rows, columns and row groups."""
        with self._opened() as file:
            return file.metadata

    def _names(self, file: Any) -> list[str]:
        """The columns' names, without the column that stores an unnamed pandas index."""
        names = [name for name in file.schema_arrow.names if not UNNAMED_INDEX.fullmatch(name)]
        if len(names) > limits.MAX_COLUMNS:
            raise InputError(
                f"There are {len(names):,} columns in {self.origin.title}; "
                f"the limit is {limits.MAX_COLUMNS:,}."
            )
        require_distinct(names, self.origin)
        return names

    def _chunk(self, table: Any, first_row: int) -> TableChunk:
        """An Arrow table as a chunk, whose first row has the number `first_row` in the file."""
        frame = pl.DataFrame(list(map(_series, table.schema, table.columns)))
        origin = replace(self.origin, positions=range(first_row, first_row + len(frame)))
        return TableChunk(frame, origin, self.conventions)

    @contextmanager
    def _opened(self, **settings: Any) -> Iterator[Any]:
        """The file opened by pyarrow, with the errors of reading it turned into InputError."""
        contents = self.contents
        source = contents.path if contents.is_on_disk else pa.BufferReader(contents.read())
        try:
            with parquet.ParquetFile(source, **_READING, **settings) as file:
                yield file
        except (pa.ArrowException, PolarsError, PanicException, OSError, UnicodeError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(f"Cannot read {self.origin.title} as Parquet: {cause}.") from None


def _series(field: Any, cells: Any) -> pl.Series:
    """An Arrow column as a polars one. Only an ordered dictionary of text stays categorical."""
    kind = cells.type
    metadata = field.metadata or {}
    # Arrow knows pandas' periods as a type only if pandas has told it of them.
    if getattr(kind, "extension_name", "") == "pandas.period":
        return _periods(field.name, cells, kind.freq)
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return _periods(
            field.name, cells, json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
        )
    if not pa.types.is_dictionary(kind):
        return pl.Series(field.name, _simplified(cells))
    if any(key.startswith(b"_PL_ENUM") for key in metadata):  # polars' own order
        return pl.DataFrame(pa.table([cells], pa.schema([field]))).to_series()
    values = pl.Series(field.name, _simplified(cells.cast(kind.value_type)))
    if not kind.ordered or values.dtype != pl.String:
        return values
    orders = (_simplified(chunk.dictionary).drop_null().to_pylist() for chunk in cells.chunks)
    return values.cast(common_order(field.name, orders))


def _periods(name: str, cells: Any, frequency: str) -> pl.Series:
    """A column of pandas' periods as the timestamps at which they begin."""
    pd = import_optional("pandas", f"Reading the periods in column {name!r}")
    ordinals = _simplified(cells).fill_null(pd.NaT.value).to_numpy()
    starts = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp()
    return pl.Series(name, starts.to_numpy("datetime64[us]"))


def _simplified(cells: Any) -> Any:
    """An Arrow column in a type that polars reads rightly: no extensions, zones or raw bytes."""
    kind = cells.type
    if kind == pa.uuid():
        return uuids_as_text(cells)
    if isinstance(kind, pa.BaseExtensionType):
        return _simplified(cells.cast(kind.storage_type))
    if pa.types.is_timestamp(kind):  # it holds instants in UTC, whatever zone it names
        return cells.cast(pa.timestamp(kind.unit)) if kind.tz else cells
    if pa.types.is_decimal(kind):
        return _decimals(cells)
    if pa.types.is_float16(kind):
        return cells.cast(pa.float32())
    if pa.types.is_fixed_size_binary(kind):
        return pa.array(
            [cell and _key_as_text(cell) for cell in cells.to_pylist()], pa.large_string()
        )
    if kind in _BINARY_TYPES:
        try:
            return cells.cast(pa.large_string())
        except pa.ArrowInvalid:  # escapes keep different bytes apart
            texts = [cell and cell.decode(errors="backslashreplace") for cell in cells.to_pylist()]
            return pa.array(texts, pa.large_string())
    return cells


def _decimals(cells: Any) -> Any:
    """Decimals with every digit, as far as polars can hold them."""
    if cells.type.precision <= _MOST_DIGITS:
        return cells.cast(pa.decimal128(cells.type.precision, cells.type.scale))
    try:
        return cells.cast(pa.decimal128(_MOST_DIGITS, 0))
    except pa.ArrowInvalid:  # they have fractions, so they are no IDs and may be rounded
        return cells.cast(pa.string()).cast(pa.float64())  # a direct cast may miss the nearest


def _key_as_text(key: bytes) -> str:
    """Bytes of a fixed length: the padded text that they spell, or else in hexadecimal."""
    text = key.rstrip(b"\0").decode(errors="surrogateescape")
    return text if text.isprintable() else key.hex()
