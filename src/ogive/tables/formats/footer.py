"""What stands below a table's last row: notes, a count of the rows, and totals."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.tables.formats.raw import EDGE_ROWS, NUMERIC, UNCOMPUTED, RawTable
from ogive.tables.reading_notes import Reading
from ogive.tables.table import Origin
from ogive.tables.written import Conventions, WrittenCells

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
            Reading.SKIPPED_FOOTNOTES.note(place=raw.place(body[end]), example=example)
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
    if len(body) and _text(raw, body[-1]) == "```":
        raw.notes.append(Reading.SKIPPED_CODE_FENCE.note(place=raw.place(body[-1])))
        body = body[:-1]
    count = _ROW_COUNT.fullmatch(_text(raw, body[-1])) if len(body) else None
    if count and count[1] == str(earlier + len(body) - 1):
        raw.notes.append(Reading.SKIPPED_ROW_COUNT.note(place=raw.place(body[-1])))
        body = body[:-1]
    return body


def _text(raw: RawTable, row: int) -> str:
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
    totals = np.array([_numbers(raw, body, at, conventions)[-1] for at in columns])
    sums = sum(
        np.array([np.nansum(_numbers(run, rows, at, conventions)) for at in columns])
        for run, rows in chain(earlier, [(raw, body)])
    )
    adds_up = np.isclose(sums - totals, totals, rtol=1e-3) & (totals != 0)
    if not adds_up.any() and UNCOMPUTED not in last:
        return body
    raw.notes.append(Reading.SKIPPED_TOTALS.note(place=raw.place(body[-1])))
    return body[:-1]


def _numbers(raw: RawTable, rows: Ints, at: int, conventions: Conventions) -> Floats:
    """Some cells of a column as numbers, or as gaps if they cannot be read so."""
    if at < raw.cells.width and len(rows):
        cells = raw.cells.to_series(at)[rows]
        stored = None if raw.are_numbers is None else raw.are_numbers[rows, at]
        with suppress(InputError):
            return WrittenCells("", Origin(), cells, conventions, stored).numbers().values
    return np.full(len(rows), np.nan)
