"""Arrow's columns as polars', and the tables that come as Arrow batches: streams and Feather files.

Each column is converted to the polars type that stands for its meaning, such as text for a UUID,
or UTC for a timestamp with a zone.
"""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Final

import polars as pl
import pyarrow as pa
from polars.exceptions import PanicException, PolarsError

from ogive._util.extras import import_optional
from ogive.tables.conventions import Conventions
from ogive.tables.conversion import uuids_as_text
from ogive.tables.formats.file import OnePassFile
from ogive.tables.formats.names import column_names
from ogive.tables.formats.table_chunk import TableChunk, common_order
from ogive.tables.frames import UNNAMED_INDEX
from ogive.tables.table import Origin

#: What reading a damaged file can raise.
READ_ERRORS: Final = (pa.ArrowException, PolarsError, PanicException, OSError, UnicodeError)
_BINARY_TYPES: Final = (pa.binary(), pa.large_binary(), pa.binary_view())
# The most digits that a decimal can have in polars.
_MOST_DIGITS: Final = 38
# A larger batch is converted in slices, which bounds the memory of its copies.
_LARGEST_SLICE: Final = 2**23


class Feather(OnePassFile):
    """A file in Arrow's own format, which Feather is from its second version, or a saved stream."""

    kind = "an Arrow file"

    def scan(self, memory: int) -> Iterator[TableChunk]:
        try:
            with self.contents.on_disk() as path, pa.OSFile(str(path)) as file:
                yield from batch_chunks(self._batches(file), self.origin, self.conventions)
        except READ_ERRORS as error:
            raise self.unreadable(error) from None

    def _batches(self, file: Any) -> Iterator[Any]:
        if self.contents.head.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(file)
        for batch in batches:
            batch.validate(full=True)  # a damaged offset would point outside its buffer
            yield batch


def batch_bytes(batch: Any) -> int:
    """Roughly what a record batch's cells take in memory, at 8 bytes each or more."""
    # Its `nbytes` fails on string views in pyarrow 22.
    return int(max(pa.ipc.get_record_batch_size(batch), 8 * math.prod(batch.shape)))


def batch_chunks(
    batches: Iterable[Any], origin: Origin, conventions: Conventions, *, categories: bool = False
) -> Iterator[TableChunk]:
    """Arrow's record batches as chunks, with their rows numbered from 1.

    A dictionary without an order gives its values, as in a Parquet file. With `categories` it is
    categorical whatever they look like, as in a frame.
    """
    first_row = 1
    for batch in filter(len, batches):
        batch = batch.drop_columns(list(filter(UNNAMED_INDEX.fullmatch, batch.schema.names)))
        batch = batch.rename_columns(column_names(batch.schema.names, origin))
        step = max(1, _LARGEST_SLICE * len(batch) // batch_bytes(batch))
        for start in range(0, len(batch), step):
            frame, refusals = _frame(pa.table(batch.slice(start, step)), categories)
            rows = replace(origin, positions=range(first_row, first_row + len(frame)))
            first_row += len(frame)
            yield TableChunk(frame, rows, conventions, refusals=refusals)


def _frame(table: Any, categories: bool) -> tuple[pl.DataFrame, dict[str, str]]:
    """An Arrow table as a frame, and the refusal of each column that is left empty in it."""
    columns = []
    refusals = {}
    for field, cells in zip(table.schema, table.columns, strict=True):
        kind = cells.type
        if (
            pa.types.is_nested(kind)
            or pa.types.is_interval(kind)
            or isinstance(kind, pa.OpaqueType)
        ):
            columns.append(pl.Series(field.name).clear(len(cells)))
            refusals[field.name] = (
                f"Column {field.name!r} has the unsupported type {kind}. "
                "Convert it to numbers, dates or text, or leave it out."
            )
            continue
        series = as_series(field, cells)
        if categories and pa.types.is_dictionary(kind) and series.dtype != pl.Enum:
            series = series.cast(pl.String).cast(pl.Categorical)
        columns.append(series)
    return pl.DataFrame(columns), refusals


def as_series(field: Any, cells: Any) -> pl.Series:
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
    is_enum = pa.types.is_dictionary(kind) and any(key.startswith(b"_PL_ENUM") for key in metadata)
    # Only as a table does polars find its own order, and in 1.36 convert a list of texts soundly.
    if is_enum or isinstance(kind, pa.ListType | pa.LargeListType | pa.StructType):
        return pl.DataFrame(pa.table([cells], pa.schema([field]))).to_series()
    if not pa.types.is_dictionary(kind):
        return pl.Series(field.name, _simplified(cells))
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
    if pa.types.is_run_end_encoded(kind):
        from pyarrow.compute import run_end_decode

        return _simplified(run_end_decode(cells))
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
