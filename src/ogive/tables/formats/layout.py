"""Cutting the table out of a file's cells: the rows between the header and any footer.

Real files have more than a table in them: empty rows, a header that repeats, and below the data
footnotes, totals or a count of rows. These are removed, each with a note for the user. A column
without a name is given one, or dropped if it is empty. `find_table` does this for a whole file, and
`find_chunks` for one that is streamed.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Final

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Ints
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive.tables.conventions import Conventions
from ogive.tables.formats.header import find_header
from ogive.tables.formats.raw_table import (
    EDGE_ROWS,
    NUMERIC,
    UNCOMPUTED,
    RawTable,
    are_blank,
    concat_raw,
)
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.notes import ReadingDecision
from ogive.tables.table import Origin, require_distinct
from ogive.tables.text_columns import WrittenCells

# The non-empty rows held back from a chunk in case they are the footer: the footnotes, and the
# closing lines and totals above them.
_MARGIN: Final = EDGE_ROWS + 5

_ROW_COUNT: Final = re.compile(r"\((\d+) rows?( affected)?\)")
_TOTAL: Final = re.compile(
    r"((grand )?totals?|sum|summe|gesamt|totale|totaal|итого|всего|合计|合計):?", re.IGNORECASE
)


def find_table(raw: RawTable, conventions: Conventions) -> TableChunk:
    """The table in a whole file's cells, as one chunk under its column names."""
    layout = _Layout(raw, conventions, sample_size=None)
    return layout.chunk(raw, layout.last_rows(raw, ()), is_last=True)


def find_chunks(
    read: Callable[[], Iterable[RawTable]], conventions: Conventions
) -> Iterator[TableChunk]:
    """The table in a text file's cells, chunk by chunk.

    `read` gives the file's cells in chunks, lazily and from the start. The file is read a second
    time only to check a final row of totals against the rows before it.
    """

    def earlier(layout: _Layout) -> Iterator[tuple[RawTable, Ints]]:
        return ((raw, layout.rows(raw)) for raw, is_last in _with_margins(read()) if not is_last)

    layout = None
    for raw, is_last in _with_margins(read()):
        layout = layout or _Layout(raw, conventions, sample_size=EDGE_ROWS)
        body = layout.last_rows(raw, earlier(layout)) if is_last else layout.rows(raw)
        if len(chunk := layout.chunk(raw, body, is_last)):
            yield chunk


def _with_margins(chunks: Iterable[RawTable]) -> Iterator[tuple[RawTable, bool]]:
    """Regroup the chunks so that the first has the whole header and the last the whole footer.

    Each comes with whether it is the last.
    """
    waiting: list[RawTable] = []
    n_filled = 0
    for chunk in chunks:
        if n_filled > 3 * _MARGIN:
            raw = concat_raw(waiting)
            above, rest = raw.cut(int(raw.filled[-_MARGIN]))
            yield above, False
            waiting = [rest]
            n_filled = _MARGIN
        waiting.append(chunk)
        n_filled += len(chunk.filled)
    yield concat_raw(waiting), True


class _Layout:
    """Turns a file's raw chunks into `TableChunk`s. It must be given them in order.

    The header is found in `first`. Which columns exist is decided from the first `sample_size` rows
    of data, or from all if that is None. Throughout, `body` holds the indices of a raw chunk's rows
    that are data.
    """

    def __init__(self, first: RawTable, conventions: Conventions, sample_size: int | None) -> None:
        self._conventions = replace(conventions, separator=first.separator)
        self._sample_size = sample_size
        self._header = find_header(first)
        self._header_line = first.positions[self._header.last] if self._header.last >= 0 else 0
        self._is_single_column = len(self._header.names) == first.cells.width == 1
        #: The header's name for each field of a line, or "".
        self._fields = self._header.names
        #: The commonest number of fields in a line of data.
        self._usual_count = 0
        self._row_names: str | None = None
        #: The final name of each field that is kept as a column, by position.
        self._names: dict[int, str] = {}
        self._n_rows = 0
        self._n_empty_rows = 0
        self._n_stray_cells = 0
        #: Where the first empty row, repeated header and stray cell were met.
        self._first_places: dict[str, str] = {}

    def rows(self, raw: RawTable) -> Ints:
        """The body of a chunk: its non-empty rows below the header, without repeats of that."""
        body = raw.filled[np.searchsorted(raw.filled, self._first_body_row(raw)) :]
        for cells in self._header.rows:
            if len(repeats := _rows_like(cells, raw, body)):
                self._first_places.setdefault("repeat", raw.place(repeats[0]))
                body = np.setdiff1d(body, repeats, assume_unique=True)
        return body

    def last_rows(self, raw: RawTable, earlier: Iterable[tuple[RawTable, Ints]]) -> Ints:
        """The last chunk's body without the footer. `earlier` has each other chunk and its body."""
        body = self.rows(raw)
        if len(self._fields) > 1:
            body = _without_footnotes(raw, body)
        body = _without_closing_lines(raw, body, self._n_rows)
        body = _without_total(raw, body, earlier if self._n_rows else (), self._conventions)
        if not self._n_rows + len(body):
            raise InputError(f"There are column names but no rows in {raw.origin.title}.")
        return body

    def chunk(self, raw: RawTable, body: Ints, is_last: bool) -> TableChunk:
        """The rows `body` of a raw chunk, under their column names."""
        if not self._names:
            self._settle_columns(raw, body[: self._sample_size])
        body = self._settle_empty_rows(raw, body, is_last)
        origin = replace(raw.origin, positions=raw.positions[body], row_names=self._row_names)
        columns = _columns(raw, body)
        if raw.field_counts is not None and len(body):
            self._require_fit(replace(raw, origin=origin), raw.field_counts[body], columns)
        if self._sample_size:
            self._count_strays(raw, body, columns)
        for position in self._header.ticks:
            columns[position] = _as_indicator(columns[position], self._header.ticks[position])
        frame = pl.DataFrame({name: columns[position] for position, name in self._names.items()})
        are_numbers = {}
        if raw.are_numbers is not None:
            are_numbers = {
                name: raw.are_numbers[body, position] for position, name in self._names.items()
            }
        self._n_rows += len(body)
        notes = (*raw.notes, *(self._closing_notes(raw) if is_last else ()))
        return TableChunk(frame, origin, self._conventions, notes=notes, are_numbers=are_numbers)

    def _first_body_row(self, raw: RawTable) -> int:
        return int(np.searchsorted(raw.positions, self._header_line, side="right"))

    def _settle_columns(self, raw: RawTable, sample: Ints) -> None:
        """Name the columns. One with neither a name nor a value in the `sample` rows is dropped."""
        columns = _columns(raw, sample)
        if raw.field_counts is not None and len(sample):
            width = len(self._fields)
            usual_count = int(np.bincount(raw.field_counts[sample]).argmax())
            header_is_one_short = usual_count == width + 1 and not are_blank(columns[width]).all()
            if header_is_one_short and self._header.rows and _are_row_names(columns[0], raw):
                self._fields = ["", *self._fields]  # R's write.table gives them no heading
                self._row_names = self._names[0] = self._free_name("index")
                raw.notes.append(ReadingDecision.ROW_NAMES.note(self._row_names))
            self._usual_count = usual_count
        for position, name in enumerate(self._fields):
            # Without a header, keep empty columns, but for one that a trailing separator makes.
            is_numbered = not self._header.rows and position + 1 < len(self._fields)
            if position in self._names:
                continue
            if name or is_numbered or not are_blank(columns[position]).all():
                self._names[position] = name or self._new_name(raw, position)
        require_distinct(list(self._names.values()), raw.origin)

    def _new_name(self, raw: RawTable, position: int) -> str:
        """A name for a column without one: "column_3", or "index" for the first under a header."""
        if not self._header.rows:
            return f"column_{position + 1}"
        name = self._free_name(f"column_{position + 1}" if self._names else "index")
        raw.notes.append(ReadingDecision.UNNAMED_COLUMN.note(name, position=position + 1))
        return name

    def _free_name(self, name: str) -> str:
        """The name, with underscores added until no other column has it."""
        while name in self._fields:
            name += "_"
        return name

    def _settle_empty_rows(self, raw: RawTable, body: Ints, is_last: bool) -> Ints:
        """The body, with its empty rows if the table has one column, as they are missing values.

        In a wider table they are skipped. They are counted for a note, since skipping them shifts
        the predictions against the file's lines.
        """
        first = self._first_body_row(raw) if self._header.rows else raw.filled[0]
        last = body[-1] if is_last and len(body) else len(raw.cells) - 1
        if self._is_single_column and is_last and last == raw.filled[-1]:
            # At the end of the file, a line "" is a missing value, and a blank line is no row.
            last = raw.cells.to_series().is_not_null().arg_true()[-1]
        if last - first + 1 == len(body):
            return body
        empty = np.setdiff1d(np.arange(first, last + 1), raw.filled, assume_unique=True)
        if self._is_single_column:
            return np.union1d(body, empty)
        if len(empty):
            self._n_empty_rows += len(empty)
            self._first_places.setdefault("empty", raw.place(empty[0]))
        return body

    def _require_fit(self, raw: RawTable, counts: Ints, columns: list[pl.Series]) -> None:
        """Refuse a line with more or fewer fields than the header."""
        width = len(self._fields)
        usual_count = self._usual_count
        fits = counts == width
        beyond_header = columns[width:usual_count]
        covers_all_names = usual_count > max(self._names)
        if covers_all_names and all(are_blank(column).all() for column in beyond_header):
            fits |= counts == usual_count  # the lines and the header differ by a closing separator
        if fits.all():
            return
        row = int(fits.argmin())
        advice = "The line may be cut short."
        if counts[row] > width:
            advice = "A cell that contains the separator needs quotes."
        raise InputError(
            f"The {'header' if self._header.rows else 'first line'} of {raw.origin.title} has "
            f"{width} fields, but {raw.origin.where(row)} has {counts[row]}. {advice} "
            f"If the separator was misjudged, set the option {option('separator')}."
        )

    def _count_strays(self, raw: RawTable, body: Ints, columns: list[pl.Series]) -> None:
        """Count the cells in unnamed columns that were empty in the sample, and so were dropped.

        A streamed table cannot gain a column later.
        """
        for position, column in enumerate(columns[: len(self._fields)]):
            if position not in self._names and len(strays := body[~are_blank(column)]):
                self._n_stray_cells += len(strays)
                self._first_places.setdefault(
                    "stray", f"{raw.place(strays[0])} of column {position + 1}"
                )

    def _closing_notes(self, raw: RawTable) -> Iterator[DataNote]:
        """The notes on what was skipped in all chunks. Too many stray cells raise InputError."""
        if place := self._first_places.get("repeat"):
            yield ReadingDecision.SKIPPED_REPEATED_HEADER.note(place=place)
        if place := self._first_places.get("empty"):
            yield ReadingDecision.SKIPPED_EMPTY_ROWS.note(n_rows=self._n_empty_rows, place=place)
        if place := self._first_places.get("stray"):
            if 2 * self._n_stray_cells >= self._n_rows:
                raise InputError(
                    f"A column of {raw.origin.title} has no name, and its cells start only in "
                    f"{place}. Name it in the header."
                )
            yield ReadingDecision.SKIPPED_STRAY_CELLS.note(place=place)


def _columns(raw: RawTable, rows: Ints) -> list[pl.Series]:
    """The columns at these rows, without a copy if the rows are consecutive."""
    is_unbroken = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    cells = raw.cells.slice(int(rows[0]), len(rows)) if is_unbroken else raw.cells[rows]
    return cells.get_columns()


def _rows_like(cells: tuple[str | None, ...], raw: RawTable, rows: Ints) -> Ints:
    """Those of `rows` that repeat a header row's `cells`. A single name is too little to tell."""
    named = [(position, cell) for position, cell in enumerate(cells) if cell]
    if len(named) < 2:
        return rows[:0]
    for position, cell in reversed(named):
        if len(rows):
            same = raw.cells.to_series(position).eq_missing(cell).arg_true().to_numpy()
            nearest = np.searchsorted(rows, same).clip(max=len(rows) - 1)
            rows = rows[nearest[rows[nearest] == same]]
    return rows


def _are_row_names(column: pl.Series, raw: RawTable) -> bool:
    """Whether these cells name the rows, and the header has not merely lost or split a field."""
    # They must be distinct, and then be quoted, or integers, or text not separated by commas.
    if column.has_nulls() or column.n_unique() < len(column):
        return False
    if raw.quotes_first or len(column) < 3:
        return raw.quotes_first
    if not column.cast(pl.Int64, strict=False).has_nulls():
        return True
    return raw.separator != "," and column.cast(pl.Float64, strict=False).has_nulls()


def _as_indicator(column: pl.Series, ticked: str) -> pl.Series:
    """A survey's tick-box column as "1" where it has the text `ticked`, and "0" where empty."""
    tidied = column.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
    return tidied.fill_null("").replace({ticked: "1", "": "0"})


def _without_footnotes(raw: RawTable, body: Ints) -> Ints:
    """The body without footnotes: final rows of one phrase each, that follow an empty row."""
    end = len(body)
    for index in range(len(body) - 1, max(0, len(body) - EDGE_ROWS), -1):
        if not _is_phrase(raw, body[index], body[0]):
            break
        if body[index] - body[index - 1] > 1:
            end = index
    if end < len(body):
        example = raw.longest_cell(body[end])
        raw.notes.append(
            ReadingDecision.SKIPPED_FOOTNOTES.note(place=raw.place(body[end]), example=example)
        )
    return body[:end]


def _is_phrase(raw: RawTable, row: int, row_of_data: int) -> bool:
    """Whether a row is one phrase of text. `row_of_data` is a normal row to compare it with."""
    cells = [cell for cell in raw.row(row) if cell]
    if len(cells) == 1 or raw.separator != " ":
        return len(cells) == 1 and " " in cells[0]
    # Where spaces separate, its words have become cells. It has fewer numbers than data have.
    data = [cell for cell in raw.row(row_of_data) if cell]
    if not any(map(NUMERIC.fullmatch, data)):
        return False
    n_numbers = sum(bool(NUMERIC.fullmatch(cell)) for cell in cells)
    return not n_numbers or (len(cells) != len(data) and 2 * n_numbers < len(cells))


def _without_closing_lines(raw: RawTable, body: Ints, n_earlier: int) -> Ints:
    """The body without a closing Markdown fence, or a database client's "(25 rows)".

    Such a count must be right, given the `n_earlier` rows in the chunks before.
    """
    if len(body) and _row_text(raw, body[-1]) == "```":
        raw.notes.append(ReadingDecision.SKIPPED_CODE_FENCE.note(place=raw.place(body[-1])))
        body = body[:-1]
    count = _ROW_COUNT.fullmatch(_row_text(raw, body[-1])) if len(body) else None
    if count and count[1] == str(n_earlier + len(body) - 1):
        raw.notes.append(ReadingDecision.SKIPPED_ROW_COUNT.note(place=raw.place(body[-1])))
        body = body[:-1]
    return body


def _row_text(raw: RawTable, row: int) -> str:
    return " ".join(filter(None, raw.row(row)))


def _without_total(
    raw: RawTable, body: Ints, earlier: Iterable[tuple[RawTable, Ints]], conventions: Conventions
) -> Ints:
    """The body without a last row that is labelled as a total and has the sum of some column.

    The `earlier` chunks, each with its body, are read only if there is such a label.
    """
    if len(body) < 3:
        return body
    last = raw.row(body[-1])
    if not _TOTAL.fullmatch(next(filter(None, last))):
        return body
    columns = [position for position, cell in enumerate(last) if NUMERIC.search(cell)]
    totals = np.array(
        [_cells_as_numbers(raw, body, position, conventions)[-1] for position in columns]
    )
    sums = np.zeros(len(columns))
    for chunk, rows in chain(earlier, [(raw, body)]):
        for k, position in enumerate(columns):
            sums[k] += np.nansum(_cells_as_numbers(chunk, rows, position, conventions))
    # The sums include the last row itself.
    adds_up = np.isclose(sums - totals, totals, rtol=1e-3) & (totals != 0)
    if not adds_up.any() and UNCOMPUTED not in last:
        return body
    raw.notes.append(ReadingDecision.SKIPPED_TOTALS.note(place=raw.place(body[-1])))
    return body[:-1]


def _cells_as_numbers(raw: RawTable, rows: Ints, position: int, conventions: Conventions) -> Floats:
    """Some cells of a column as numbers; all NaN if they cannot be read so."""
    if position < raw.cells.width and len(rows):
        cells = raw.cells.to_series(position)[rows]
        stored = None if raw.are_numbers is None else raw.are_numbers[rows, position]
        with suppress(InputError):
            return WrittenCells("", Origin(), cells, conventions, stored).numbers().values
    return np.full(len(rows), np.nan)
