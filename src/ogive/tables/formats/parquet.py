"""Reading Parquet files, whole or in chunks.

pyarrow reads them, since polars loads whole row groups, verifies no checksums and lets distant
dates overflow.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Final

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from ogive._util.errors import InputError
from ogive.tables.formats.arrow import READ_ERRORS, as_series
from ogive.tables.formats.file import File, Selection
from ogive.tables.formats.names import require_within_width
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.frames import UNNAMED_INDEX
from ogive.tables.table import require_distinct

# In nanoseconds, the INT96 timestamps of Spark and Hive would end in 2262.
_READING: Final = {"page_checksum_verification": True, "coerce_int96_timestamp_unit": "us"}
# Read through a small buffer, and not a row group at a time.
_STREAMING: Final = {"buffer_size": 2**16, "pre_buffer": False}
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
        require_within_width(len(names), self.origin)
        require_distinct(names, self.origin)
        return names

    def _chunk(self, table: Any, first_row: int) -> TableChunk:
        """An Arrow table as a chunk, whose first row has the number `first_row` in the file."""
        frame = pl.DataFrame(list(map(as_series, table.schema, table.columns)))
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
        except READ_ERRORS as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(f"Cannot read {self.origin.title} as Parquet: {cause}.") from None
