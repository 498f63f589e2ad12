"""Find the rows that name a table's columns."""

from dataclasses import dataclass, field

import numpy as np

from ogive._util.errors import InputError
from ogive.tables.formats.likeness import Rows, is_data
from ogive.tables.formats.raw import EDGE_ROWS, NUMERIC, RULE, UNCOMPUTED, RawTable
from ogive.tables.formats.surveys import survey_header
from ogive.tables.reading_notes import Reading
from ogive.tables.spelling import quoted


@dataclass(frozen=True)
class Header:
    """A name or "" for each field. `last` is the last row that is not data, or -1."""

    names: list[str]
    last: int
    #: The cells of each of its rows, which joined files repeat.
    rows: list[tuple[str | None, ...]] = field(default_factory=list)
    #: For each column of one option of a survey's question, what it holds where that was ticked.
    ticks: dict[int, str] = field(default_factory=dict)


def find_header(raw: RawTable) -> Header:
    """The header among the first rows, or numbered names if the data start at once."""
    filled, origin = raw.filled[:EDGE_ROWS], raw.origin
    if not len(filled):
        raise InputError(f"There is nothing to read: {origin.title} is empty.")
    rows = [raw.row(row) for row in filled]
    start = _first_full_row(rows)
    if survey := survey_header(rows, start):
        names, start, end, ticks = survey.names, survey.start, survey.end, survey.ticks
        raw.notes.append(Reading.SURVEY_HEADER.note(place=raw.place(filled[end - 1])))
    else:
        if (verdict := is_data(rows[start:])) is not False:
            if verdict and not start:
                return _numbered(raw, len(rows[0]))
            if not _names_all_but_one(raw, start):
                raise _no_header(raw, start)
            start -= 1
        names, end, ticks = rows[start], start + 1, {}
    if ticks:
        raw.notes.append(Reading.SURVEY_OPTIONS.note(options=[names[at] for at in ticks]))
    if start:
        title = raw.longest_cell(filled[0])
        raw.notes.append(Reading.SKIPPED_TITLE.note(place=raw.place(filled[start]), example=title))
    if UNCOMPUTED in names:
        raise InputError(
            f"The header of {origin.title} has a formula that has not been computed. "
            "Open the workbook in a spreadsheet program, and save it."
        )
    repeatable = [raw.cells.row(int(row)) for row in filled[start:end]]
    if raw.field_counts is not None:
        names = names[: raw.field_counts[filled[start:end]].max()]
    if len(rows) > end + 1 and _is_rule(rows[end]):
        raw.notes.append(Reading.SKIPPED_RULE.note(place=raw.place(filled[end])))
        end += 1
    return Header(names, int(filled[end - 1]), repeatable, ticks)


def _first_full_row(rows: Rows) -> int:
    """Which row would hold the column names, below any title, export details or group names."""
    filled = np.array([[bool(cell) for cell in row] for row in rows])
    has_numbers = np.array([any(map(NUMERIC.fullmatch, row)) for row in rows])
    sizes = filled.sum(axis=1)
    widest = np.sort(sizes)[-2 if len(rows) > 5 else -1]  # one ragged line does not count
    # A row index has no name, so an empty first cell counts as a name.
    named = sizes + (~filled[:, 0] & filled[-1, 0])
    first = int(np.argmax(2 * named > widest))
    for index in range(first, len(rows) - 1):
        if named[index] >= widest:
            is_header = not has_numbers[index] and has_numbers[index + 1]
            return index if is_header and not is_data(rows[index:]) else first
    return first


def _is_rule(row: list[str]) -> bool:
    """Database clients draw one below the header. A lone dash is a gap."""
    return all(map(RULE.fullmatch, filter(None, row))) and max(map(len, row)) > 2


def _names_all_but_one(raw: RawTable, start: int) -> bool:
    """Whether the line above is R's header for a single column with row names."""
    if not start or raw.field_counts is None or not raw.quotes_first:
        return False
    above, first = raw.field_counts[raw.filled[start - 1 : start + 1]]
    return bool(above + 1 == first)


def _numbered(raw: RawTable, width: int) -> Header:
    if raw.field_counts is not None:
        width = raw.field_counts[raw.filled[0]]
    raw.notes.append(Reading.NO_HEADER.note(place=raw.place(raw.filled[0])))
    return Header([""] * width, -1)


def _no_header(raw: RawTable, start: int) -> InputError:
    row = raw.filled[start]
    cells = [cell for cell in raw.row(row) if cell]
    example = quoted(next(filter(NUMERIC.fullmatch, cells), cells[0]))
    return InputError(
        f"There seems to be no header in {raw.origin.title}: {raw.place(row)}, the first that is "
        f"full, could be data, with cells such as {example}. Put the column names above it, or "
        "if it has them, start each name with a letter."
    )
