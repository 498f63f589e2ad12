"""Writing predictions as CSV, Parquet or Excel, in the format that the file's name asks for.

The table comes as a stream of polars frames with the same columns, and is written frame by frame.
A further extension .gz, .bz2 or .xz compresses it.
"""

import bz2
import gzip
import io
import lzma
import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Final

import polars as pl

from ogive._util.errors import DataWarning, InputError, warn
from ogive._util.extras import import_optional
from ogive._util.files import FORMAT_SUFFIXES, PathLike, replacing
from ogive._util.forks import require_polars
from ogive.tables.formatting import quoted

Frames = Iterable[pl.DataFrame]
Writer = Callable[[Frames, BinaryIO], None]
Compressor = Callable[[BinaryIO], Any]

EXCEL_ROWS: Final = 1_048_576
EXCEL_COLUMNS: Final = 16_384
EXCEL_CHARACTERS: Final = 32_767

#: How many cells are turned into text at once.
_CELLS_IN_CHUNK: Final = 1_000_000
#: Text that a spreadsheet would run as a formula.
_FORMULA: Final = r"^\s*(?:[=@].|[+-].*[(|!])"
_COMPRESSORS: Final[dict[str, Compressor]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb", preset=1),
}


def write_table(frames: Frames, path: PathLike) -> None:
    """Write one or more frames with the same columns as one file, all at once or not at all.

    The frames are taken one at a time, and only after the path has been found acceptable.
    """
    require_polars(f"Writing {os.fspath(path)}")
    write = writer_for(path)
    with replacing(path) as file:
        write(frames, file)


def writer_for(path: PathLike, names_format: bool = False) -> Writer:
    """The function that writes frames in the format of a file's extension.

    An unknown extension gets CSV, unless `names_format` demands a known one. It is an error to ask
    for a format that ogive reads but cannot write, or for Parquet without pyarrow installed.
    """
    name = Path(os.fspath(path).lower())
    compressor = _COMPRESSORS.get(name.suffix)
    suffix = Path(name.stem).suffix if compressor else name.suffix
    if suffix not in _WRITERS and (names_format or suffix in FORMAT_SUFFIXES):
        raise InputError(
            f"Cannot write {os.fspath(path)}: end its name in .csv, .tsv, .parquet or .xlsx."
        )
    write = _WRITERS.get(suffix, _write_csv)
    if write is _write_parquet:
        import_optional("pyarrow", f"Writing the Parquet file {os.fspath(path)}")
    return partial(_write_compressed, compressor, write) if compressor else write


def csv_blocks(frames: Frames, separator: str = ",") -> Iterator[str]:
    """Yield the table as CSV: the header, and then a bounded number of cells at a time."""
    for k, frame in enumerate(frames):
        if k == 0:
            yield frame.clear().write_csv(separator=separator)
        for rows in frame.iter_slices(1 + _CELLS_IN_CHUNK // frame.width):
            yield rows.write_csv(include_header=False, separator=separator)


def _write_csv(frames: Frames, file: BinaryIO, separator: str = ",") -> None:
    for text in csv_blocks(_warning_of_formulas(frames), separator):
        file.write(text.encode())


def _warning_of_formulas(frames: Frames) -> Iterator[pl.DataFrame]:
    """Pass the frames on, with one warning if a spreadsheet would run a cell as a formula.

    CSV cannot mark a cell as text, and changing the cell would spoil it as a key.
    """
    has_warned = False
    for frame in frames:
        formula = None if has_warned else _first_text(frame, lambda t: t.str.contains(_FORMULA))
        if formula:
            has_warned = True
            warn(
                f"A spreadsheet would run {quoted(formula)} as a formula. "
                "To open the results in one, write them to an .xlsx file, where text stays text.",
                DataWarning,
            )
        yield frame


def _first_text(frame: pl.DataFrame, condition: Callable[[pl.Series], pl.Series]) -> str | None:
    """The first column name or cell of text that meets a condition."""
    texts = [pl.Series(frame.columns), *frame.select(pl.selectors.string())]
    return next((cell for text in texts for cell in text.filter(condition(text))), None)


def _write_compressed(
    compressor: Compressor, write: Writer, frames: Frames, file: BinaryIO
) -> None:
    with compressor(file) as compressed:
        write(frames, compressed)


def _write_parquet(frames: Frames, file: BinaryIO) -> None:
    # polars cannot append to a Parquet file, and hides why a write has failed.
    from pyarrow import parquet

    tables = (frame.to_arrow() for frame in frames)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema, compression="zstd") as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _write_excel(frames: Frames, file: BinaryIO) -> None:
    import xlsxwriter

    # After a failure xlsxwriter leaves its archive open, and would write to the file again later.
    archive = io.BytesIO()
    with TemporaryDirectory(prefix="ogive-") as folder:
        options = {"constant_memory": True, "tmpdir": folder, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(archive, options) as book:
                sheet = book.add_worksheet("predictions")
                sheet.freeze_panes(1, 0)
                for row, cells in enumerate(_excel_rows(frames)):
                    for column, cell in enumerate(cells):
                        write_cell(sheet, row, column, cell)
        except xlsxwriter.exceptions.FileCreateError as error:
            cause = error.args[0]
            # The traceback holds the open zip file, which must be closed before its buffer is.
            traceback.clear_frames(cause.__traceback__)
            raise cause from None
    file.write(archive.getvalue())


def _excel_rows(frames: Frames) -> Iterator[Iterable[Any]]:
    """Yield the header and the rows, but refuse what does not fit, which xlsxwriter would drop."""
    advice = "Write CSV or Parquet instead."
    n_rows = 0
    for k, frame in enumerate(frames):
        if frame.width > EXCEL_COLUMNS:
            raise InputError(
                f"Excel allows {EXCEL_COLUMNS:,} columns, and there are {frame.width:,}. {advice}"
            )
        n_rows += len(frame)
        if n_rows >= EXCEL_ROWS:
            raise InputError(f"Excel allows {EXCEL_ROWS - 1:,} rows below the header. {advice}")
        if cell := _first_text(frame, lambda text: text.str.len_chars() > EXCEL_CHARACTERS):
            raise InputError(
                f"Excel allows {EXCEL_CHARACTERS:,} characters in a cell, and {quoted(cell)} "
                f"has {len(cell):,}. {advice}"
            )
        if k == 0:
            yield frame.columns
        yield from frame.iter_rows()


def write_cell(sheet: Any, row: int, column: int, cell: str | float | None, *style: Any) -> None:
    """Write one cell of an xlsxwriter sheet. Text stays text, even if it looks like a formula."""
    if not isinstance(cell, str):
        sheet.write(row, column, cell, *style)
    elif cell.startswith("<r>") and cell.endswith("</r>"):
        # xlsxwriter takes such a string for its own markup, unless it comes in fragments.
        sheet.write_rich_string(row, column, cell[0], cell[1], cell[2:], *style)
    else:
        sheet.write_string(row, column, cell, *style)


_WRITERS: Final[dict[str, Writer]] = {
    ".csv": _write_csv,
    ".tsv": partial(_write_csv, separator="\t"),
    ".tab": partial(_write_csv, separator="\t"),
    ".psv": partial(_write_csv, separator="|"),
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
    ".xlsx": _write_excel,
}
