"""The one way in for files and frames. A file's format is told by its content."""

import gzip
import io
import os
import sys
import zipfile
import zlib
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ogive.errors import InputError, option
from ogive.tables import limits
from ogive.tables.frames import convert_frame
from ogive.tables.table import Origin, Table

if TYPE_CHECKING:
    import polars as pl

    from ogive.tables.written import Conventions

_GZIP = b"\x1f\x8b"
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}
OTHER_FORMATS = {
    *(".json", ".jsonl", ".ndjson", ".xml", ".html", ".pdf", ".pkl", ".pickle", ".npy", ".npz"),
    *(".feather", ".arrow", ".dta", ".sav", ".sas7bdat", ".rds", ".rdata", ".bz2", ".xz", ".zst"),
}


def read_table(
    source: Any,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
) -> Table:
    """Read a file, standard input ("-"), a data frame or a dict of columns.

    The options settle what the source leaves open: `sheet` is a name or a number from 1,
    `decimal` is "." or ",", and `dates` is "dmy" or "mdy". One that cannot apply is refused.

    >>> table = read_table({"price": ["$1,200.50", "n/a"], "paid": ["yes", " Yes"]})
    >>> table.column("price").values.tolist()
    [1200.5, nan]
    >>> table.column("paid").levels
    ('Yes',)
    """
    if isinstance(source, Table):
        options = {"sheet": sheet, "encoding": encoding, "separator": separator}
        refuse_options("a table that is already read", **options, decimal=decimal, dates=dates)
        return source
    from ogive.tables.layout import grid_table

    conventions = conventions_of({"decimal": decimal, "dates": dates})
    if not isinstance(source, str | os.PathLike):
        refuse_options("a data frame", sheet=sheet, encoding=encoding, separator=separator)
        return convert_frame(source, Origin(), conventions)
    origin = Origin("standard input" if source == "-" else os.fspath(source))
    data = _read_bytes(source, origin)
    if data.startswith(b"PAR1") and b"\0" in data[:1000]:  # a column may be called PAR1
        refuse_options("a Parquet file", sheet=sheet, encoding=encoding, separator=separator)
        return convert_frame(_read_parquet(data, origin), origin, conventions)
    if data.startswith(_WORKBOOK):
        from ogive.tables.workbook import read_workbook

        refuse_options("a workbook", encoding=encoding, separator=separator)
        return grid_table(read_workbook(data, origin, sheet), origin, conventions)
    from ogive.tables.delimited import read_delimited

    refuse_options("a text file", sheet=sheet)
    origin.unit = "line"
    grid, conventions.separator = read_delimited(data, origin, encoding, _character(separator))
    return grid_table(grid, origin, conventions)


def conventions_of(options: dict[str, Any]) -> "Conventions":
    """What the reading options say about the cells."""
    from ogive.tables.written import Conventions

    decimal, dates = options.get("decimal"), options.get("dates")
    if decimal not in (None, ".", ","):
        raise InputError(f"{option('decimal')} must be '.' or ',', not {decimal!r}.")
    if dates not in (None, "dmy", "mdy"):
        raise InputError(f"{option('dates')} must be dmy or mdy, not {dates!r}.")
    return Conventions(decimal, dates, _character(options.get("separator")))


def refuse_options(source: str, **options: object) -> None:
    """Refuse each option that is given, as it does not apply to the source."""
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{option(name)} does not apply to {source}.")


def _character(separator: str | None) -> str | None:
    if separator is None:
        return None
    character = _SEPARATOR_NAMES.get(separator, separator)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise InputError(
            f"{option('separator')} must be one ASCII character or 'tab', not {separator!r}."
        )
    return character


def _read_bytes(source: str | os.PathLike[str], origin: Origin) -> bytes:
    path = Path(os.path.expanduser(source))
    if path.suffix.lower() in OTHER_FORMATS:
        raise InputError(
            f"Cannot read {origin.title}: {path.suffix} files are not supported. "
            "Save the table as CSV, Excel or Parquet."
        )
    try:
        data = sys.stdin.buffer.read() if source == "-" else path.read_bytes()
        data = _unpack(data, origin)
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {origin.title}: {cause}.") from None
    if not data:
        raise InputError(f"There is nothing to read: {origin.title} is empty.")
    return data


def _packed_file(data: bytes) -> IO[bytes] | gzip.GzipFile | None:
    """The file inside a gzip file, or inside a zip archive of one file, which no workbook is."""
    if data.startswith(_GZIP):
        return gzip.GzipFile(fileobj=io.BytesIO(data))
    if not data.startswith(_WORKBOOK) or not zipfile.is_zipfile(io.BytesIO(data)):
        return None
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX/")]
    return archive.open(names[0]) if len(names) == 1 else None


def _unpack(data: bytes, origin: Origin) -> bytes:
    if (packed := _packed_file(data)) is None:
        return data
    unpacked = io.BytesIO()
    with packed:
        while block := packed.read(1 << 24):
            if unpacked.tell() + len(block) > limits.MAX_UNPACKED_BYTES:
                raise InputError(
                    f"Unpacked, {origin.title} is over the limit of "
                    f"{limits.MAX_UNPACKED_BYTES:,} bytes. Unpack it first."
                )
            unpacked.write(block)
    return unpacked.getvalue()


def _read_parquet(data: bytes, origin: Origin) -> "pl.DataFrame":
    import polars as pl

    try:
        if (width := len(pl.read_parquet_schema(data))) > limits.MAX_COLUMNS:
            raise InputError(
                f"There are {width:,} columns in {origin.title}; "
                f"the limit is {limits.MAX_COLUMNS:,}."
            )
        frame = pl.read_parquet(data)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"Cannot read {origin.title} as Parquet: {cause}.") from None
    # pandas saves a filtered frame's unnamed row index as a column.
    return frame.drop("__index_level_0__", strict=False)
