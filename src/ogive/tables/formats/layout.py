"""Find the table among a file's cells, whether they come all at once or in runs of rows.

What stands below a table's last row: notes, a count of the rows, and totals.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Ints
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive.tables.formats.header import find_header
from ogive.tables.formats.raw_table import (
    EDGE_ROWS,
    NUMERIC,
    UNCOMPUTED,
    RawTable,
    are_blank,
    joined,
)
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.notes import ReadingDecision
from ogive.tables.table import Origin, require_distinct
from ogive.tables.text_columns import Conventions, WrittenCells

_MARGIN = EDGE_ROWS + 5  # the notes, and the closing lines and totals above them


def find_table(raw: RawTable, conventions: Conventions) -> TableChunk:
    """The table's rows, under its column names."""
    layout = _Layout(raw, conventions, sample_size=None)
    return layout.chunk(raw, layout.last_rows(raw, ()), is_last=True)


def find_chunks(
    read: Callable[[], Iterable[RawTable]], conventions: Conventions
) -> Iterator[TableChunk]:
    """The same table from a text file's runs of lines, which `read` can give more than once."""

    def earlier(layout: _Layout) -> Iterator[tuple[RawTable, Ints]]:
        return ((raw, layout.rows(raw)) for raw, is_last in _with_margins(read()) if not is_last)

    layout = None
    for raw, is_last in _with_margins(read()):
        layout = layout or _Layout(raw, conventions, sample_size=EDGE_ROWS)
        body = layout.last_rows(raw, earlier(layout)) if is_last else layout.rows(raw)
        if len(chunk := layout.chunk(raw, body, is_last)):
            yield chunk


def _with_margins(runs: Iterable[RawTable]) -> Iterator[tuple[RawTable, bool]]:
    """The runs, cut so that the first has the whole header and the last has the whole footer."""
    waiting: list[RawTable] = []
    filled = 0
    for run in runs:
        if filled > 3 * _MARGIN:
            raw = joined(waiting)
            above, rest = raw.cut(int(raw.filled[-_MARGIN]))
            yield above, False
            waiting, filled = [rest], _MARGIN
        waiting.append(run)
        filled += len(run.filled)
    yield joined(waiting), True


class _Layout:
    """Makes pieces of a file's runs, in order. Only `sample_size` rows decide on the columns."""

    def __init__(self, first: RawTable, conventions: Conventions, sample_size: int | None) -> None:
        self._conventions = replace(conventions, separator=first.separator)
        self._sample_size = sample_size
        self._header = find_header(first)
        self._above = first.positions[self._header.last] if self._header.last >= 0 else 0
        self._is_lone = len(self._header.names) == first.cells.width == 1
        self._fields = self._header.names
        self._usual_count = 0
        self._row_names: str | None = None
        self._names: dict[int, str] = {}
        self._length = self._empty = self._strays = 0
        #: Where the first empty row, repeated header and stray cell were met.
        self._firsts: dict[str, str] = {}

    def rows(self, raw: RawTable) -> Ints:
        """The filled rows below the header, but for its repeats in files that were joined."""
        body = raw.filled[np.searchsorted(raw.filled, self._start(raw)) :]
        for cells in self._header.rows:
            if len(repeats := _rows_like(cells, raw, body)):
                self._firsts.setdefault("repeat", raw.place(repeats[0]))
                body = np.setdiff1d(body, repeats, assume_unique=True)
        return body

    def last_rows(self, raw: RawTable, earlier: Iterable[tuple[RawTable, Ints]]) -> Ints:
        """The `rows` of the last run that stand above the footer."""
        body = self.rows(raw)
        if len(self._fields) > 1:
            body = without_notes(raw, body)
        body = without_closing_lines(raw, body, self._length)
        body = without_total(raw, body, earlier if self._length else (), self._conventions)
        if not self._length + len(body):
            raise InputError(f"There are column names but no rows in {raw.origin.title}.")
        return body

    def chunk(self, raw: RawTable, body: Ints, is_last: bool) -> TableChunk:
        """These rows under their column names."""
        if not self._names:
            self._settle_columns(raw, body[: self._sample_size])
        body = self._settle_empty_rows(raw, body, is_last)
        origin = replace(raw.origin, positions=raw.positions[body], row_names=self._row_names)
        columns = _columns(raw, body)
        if raw.field_counts is not None and len(body):
            self._require_fit(replace(raw, origin=origin), raw.field_counts[body], columns)
        if self._sample_size:
            self._count_strays(raw, body, columns)
        for at in self._header.ticks:
            columns[at] = _as_indicator(columns[at], self._header.ticks[at])
        frame = pl.DataFrame({name: columns[at] for at, name in self._names.items()})
        are_numbers = {}
        if raw.are_numbers is not None:
            are_numbers = {name: raw.are_numbers[body, at] for at, name in self._names.items()}
        self._length += len(body)
        notes = (*raw.notes, *(self._closing_notes(raw) if is_last else ()))
        return TableChunk(frame, origin, self._conventions, notes=notes, are_numbers=are_numbers)

    def _start(self, raw: RawTable) -> int:
        return int(np.searchsorted(raw.positions, self._above, side="right"))

    def _settle_columns(self, raw: RawTable, sample: Ints) -> None:
        columns = _columns(raw, sample)
        if raw.field_counts is not None and len(sample):
            width, usual = len(self._fields), int(np.bincount(raw.field_counts[sample]).argmax())
            is_short = usual == width + 1 and not are_blank(columns[width]).all()
            if is_short and self._header.rows and _are_row_names(columns[0], raw):
                self._fields = ["", *self._fields]  # R's write.table gives them no heading
                self._row_names = self._names[0] = self._free_name("index")
                raw.notes.append(ReadingDecision.ROW_NAMES.note(self._row_names))
            self._usual_count = usual
        for at, name in enumerate(self._fields):
            # Without a header, only the last field can be a closing separator's.
            is_numbered = not self._header.rows and at + 1 < len(self._fields)
            if at not in self._names and (name or is_numbered or not are_blank(columns[at]).all()):
                self._names[at] = name or self._new_name(raw, at)
        require_distinct(list(self._names.values()), raw.origin)

    def _new_name(self, raw: RawTable, at: int) -> str:
        if not self._header.rows:
            return f"column_{at + 1}"
        name = self._free_name(f"column_{at + 1}" if self._names else "index")
        raw.notes.append(ReadingDecision.UNNAMED_COLUMN.note(name, position=at + 1))
        return name

    def _free_name(self, name: str) -> str:
        while name in self._fields:
            name += "_"
        return name

    def _settle_empty_rows(self, raw: RawTable, body: Ints, is_last: bool) -> Ints:
        """Empty rows are gaps in a lone column. Elsewhere they go, which shifts predictions."""
        first = self._start(raw) if self._header.rows else raw.filled[0]
        last = body[-1] if is_last and len(body) else len(raw.cells) - 1
        if self._is_lone and is_last and last == raw.filled[-1]:
            # At the end, two quotes are a cell and a bare line is not.
            last = raw.cells.to_series().is_not_null().arg_true()[-1]
        if last - first + 1 == len(body):
            return body
        empty = np.setdiff1d(np.arange(first, last + 1), raw.filled, assume_unique=True)
        if self._is_lone:
            return np.union1d(body, empty)
        if len(empty):
            self._empty += len(empty)
            self._firsts.setdefault("empty", raw.place(empty[0]))
        return body

    def _require_fit(self, raw: RawTable, counts: Ints, columns: list[pl.Series]) -> None:
        """Refuse a line with more or fewer fields than the header."""
        width, usual = len(self._fields), self._usual_count
        fits = counts == width
        if usual > max(self._names) and all(are_blank(c).all() for c in columns[width:usual]):
            fits |= counts == usual  # the lines and the header differ by a closing separator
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
        """A stream cannot gain a column, so cells in one that seemed unused are only counted."""
        for at, column in enumerate(columns[: len(self._fields)]):
            if at not in self._names and len(strays := body[~are_blank(column)]):
                self._strays += len(strays)
                self._firsts.setdefault("stray", f"{raw.place(strays[0])} of column {at + 1}")

    def _closing_notes(self, raw: RawTable) -> Iterator[DataNote]:
        if place := self._firsts.get("repeat"):
            yield ReadingDecision.SKIPPED_REPEATED_HEADER.note(place=place)
        if place := self._firsts.get("empty"):
            yield ReadingDecision.SKIPPED_EMPTY_ROWS.note(n_rows=self._empty, place=place)
        if place := self._firsts.get("stray"):
            if 2 * self._strays >= self._length:
                raise InputError(
                    f"A column of {raw.origin.title} has no name, and its cells start only in "
                    f"{place}. Name it in the header."
                )
            yield ReadingDecision.SKIPPED_STRAY_CELLS.note(place=place)


def _columns(raw: RawTable, rows: Ints) -> list[pl.Series]:
    is_unbroken = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    cells = raw.cells.slice(int(rows[0]), len(rows)) if is_unbroken else raw.cells[rows]
    return cells.get_columns()


def _rows_like(cells: tuple[str | None, ...], raw: RawTable, rows: Ints) -> Ints:
    """Those of the rows that have the same cells, if these are at least two."""
    named = [(at, cell) for at, cell in enumerate(cells) if cell]
    if len(named) < 2:
        return rows[:0]
    for at, cell in reversed(named):
        if len(rows):
            same = raw.cells.to_series(at).eq_missing(cell).arg_true().to_numpy()
            places = np.searchsorted(rows, same).clip(max=len(rows) - 1)
            rows = rows[places[rows[places] == same]]
    return rows


def _are_row_names(column: pl.Series, raw: RawTable) -> bool:
    """Whether these cells name the rows, and the header has not merely lost or split a field."""
    if column.has_nulls() or column.n_unique() < len(column):
        return False
    if raw.quotes_first or len(column) < 3:
        return raw.quotes_first
    if not column.cast(pl.Int64, strict=False).has_nulls():
        return True
    return raw.separator != "," and column.cast(pl.Float64, strict=False).has_nulls()


def _as_indicator(column: pl.Series, ticked: str) -> pl.Series:
    tidied = column.str.normalize("NFC").str.replace_all(r"\s+", " ").str.strip_chars()
    return tidied.fill_null("").replace({ticked: "1", "": "0"})


_ROW_COUNT = re.compile(r"\((\d+) rows?( affected)?\)")
_TOTAL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt|totale|totaal|итого|всего|合计|合計):?", re.IGNORECASE
)


def without_notes(raw: RawTable, body: Ints) -> Ints:
    """Notes stand below the table, after an empty row, with a phrase in each row."""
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
    cells = [cell for cell in raw.row(row) if cell]
    if len(cells) == 1 or raw.separator != " ":
        return len(cells) == 1 and " " in cells[0]
    # Its words have become cells.
    data = [cell for cell in raw.row(row_of_data) if cell]
    numbers, usual = (sum(bool(NUMERIC.fullmatch(cell)) for cell in r) for r in (cells, data))
    return usual > 0 and (not numbers or (len(cells) != len(data) and 2 * numbers < len(cells)))


def without_closing_lines(raw: RawTable, body: Ints, earlier: int) -> Ints:
    """Markdown closes its fence, and a database client counts the rows. `earlier` ones count."""
    if len(body) and _row_text(raw, body[-1]) == "```":
        raw.notes.append(ReadingDecision.SKIPPED_CODE_FENCE.note(place=raw.place(body[-1])))
        body = body[:-1]
    count = _ROW_COUNT.fullmatch(_row_text(raw, body[-1])) if len(body) else None
    if count and count[1] == str(earlier + len(body) - 1):
        raw.notes.append(ReadingDecision.SKIPPED_ROW_COUNT.note(place=raw.place(body[-1])))
        body = body[:-1]
    return body


def _row_text(raw: RawTable, row: int) -> str:
    return " ".join(filter(None, raw.row(row)))


def without_total(
    raw: RawTable, body: Ints, earlier: Iterable[tuple[RawTable, Ints]], conventions: Conventions
) -> Ints:
    """A last row labelled as a total goes if it has the sum of some column.

    The `earlier` runs of rows are read only if there is such a label.
    """
    if len(body) < 3:
        return body
    last = raw.row(body[-1])
    if not _TOTAL.fullmatch(next(filter(None, last))):
        return body
    columns = [at for at, cell in enumerate(last) if NUMERIC.search(cell)]
    totals = np.array([_cells_as_numbers(raw, body, at, conventions)[-1] for at in columns])
    sums = sum(
        np.array([np.nansum(_cells_as_numbers(run, rows, at, conventions)) for at in columns])
        for run, rows in chain(earlier, [(raw, body)])
    )
    adds_up = np.isclose(sums - totals, totals, rtol=1e-3) & (totals != 0)
    if not adds_up.any() and UNCOMPUTED not in last:
        return body
    raw.notes.append(ReadingDecision.SKIPPED_TOTALS.note(place=raw.place(body[-1])))
    return body[:-1]


def _cells_as_numbers(raw: RawTable, rows: Ints, at: int, conventions: Conventions) -> Floats:
    """Some cells of a column as numbers, or as gaps if they cannot be read so."""
    if at < raw.cells.width and len(rows):
        cells = raw.cells.to_series(at)[rows]
        stored = None if raw.are_numbers is None else raw.are_numbers[rows, at]
        with suppress(InputError):
            return WrittenCells("", Origin(), cells, conventions, stored).numbers().values
    return np.full(len(rows), np.nan)
