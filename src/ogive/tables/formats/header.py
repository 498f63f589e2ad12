"""Finding the rows that name a table's columns.

`find_header`, in the last section, is the way in. It looks for the first full row below any
titles, and asks whether that row holds names or data. The test compares each of its cells with the
cells below: a word above numbers is a name, and a value that recurs below is data. Exports from
Qualtrics and SurveyMonkey have headers of two or three rows, which get rules of their own.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Final

import numpy as np

from ogive._util.errors import InputError
from ogive.tables.formats.raw_table import EDGE_ROWS, NUMERIC, RULE, UNCOMPUTED, RawTable
from ogive.tables.formatting import quoted
from ogive.tables.notes import ReadingDecision
from ogive.tables.spelling import NUMBER_MARKERS

# ---- Is a row names or data? ----

Row = Sequence[str]
Rows = Sequence[Row]

_DIGIT: Final = re.compile(r"\d")
_YEAR: Final = re.compile(r"(19|20)\d\d")
_SIMPLE_NUMBER: Final = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
# With fewer cells below it, a column does not show what its values are like.
_MIN_CELLS: Final = 10


@dataclass
class ColumnTop:
    """A `cell` that may be a column's name, and the cells `below` it that are not missing."""

    cell: str
    below: list[str]

    @cached_property
    def is_number(self) -> bool:
        """Whether it is a number, or a date in figures."""
        return bool(NUMERIC.fullmatch(self.cell))

    @property
    def heads_numbers(self) -> bool:
        """Whether it is a word above numbers, or above such cells as 12 kg or P017."""
        if self.is_number or self.cell in self.below:
            return False
        if self._mostly(NUMERIC):
            return True
        with_figures = all(map(_DIGIT.search, self.below))
        return bool(self.below) and with_figures and not _DIGIT.search(self.cell)

    @property
    def is_only_value(self) -> bool:
        """Whether every cell below repeats it, as under the name of a survey's tick box."""
        return set(self.below) == {self.cell}

    @property
    def recurs(self) -> bool:
        """Whether it comes again below among other values, as one of the column's levels would."""
        return self.cell in self.below and not self.is_only_value

    @property
    def is_prose(self) -> bool:
        """Whether it is a sentence above other sentences, as in a column of free text."""
        n_phrases = sum(" " in cell for cell in self.below)
        return self.cell.count(" ") > 2 and 2 * n_phrases > len(self.below)

    @property
    def stands_out(self) -> bool:
        """Whether it would be a surprise as a value of its column."""
        if self.cell in self.below or not self.below:
            return False
        if self.is_number and self._mostly(NUMERIC):
            return self._is_odd_number
        # Where few values occur only once, a value that never recurs is unusual.
        n_singletons = sum(count == 1 for count in Counter(self.below).values())
        return self.is_number or self.heads_numbers or _MIN_CELLS * n_singletons < len(self.below)

    @property
    def _is_odd_number(self) -> bool:
        """Whether it is unlike the numbers below: a date, a year, a lone integer or far larger."""
        if not _SIMPLE_NUMBER.fullmatch(self.cell):  # a date, above numbers
            return len(_DIGIT.findall(self.cell)) >= 6 and self._mostly(_SIMPLE_NUMBER)
        if _YEAR.fullmatch(self.cell):
            return not self._mostly(_YEAR)
        sizes = [abs(_as_float(cell)) for cell in self.below if _SIMPLE_NUMBER.fullmatch(cell)]
        if len(sizes) < _MIN_CELLS:
            return False
        size = abs(_as_float(self.cell))
        is_lone_integer = self.cell.isdigit() and not any(map(float.is_integer, sizes))
        return is_lone_integer or size > 10 * max(sizes) + 1

    def _mostly(self, pattern: re.Pattern[str]) -> bool:
        """Whether the cells below match, but for a typo, a total or a note."""
        odd = sum(not pattern.fullmatch(cell) for cell in self.below)
        return 2 * odd < len(self.below) and odd <= 2 + len(self.below) // 20


def column_tops(rows: Rows) -> Iterator[ColumnTop]:
    """Each cell of the first row that is not missing, with the cells below it.

    Repeats of the first row, as in files that were concatenated, are left out.
    """
    first = rows[0]
    rest = [row for row in rows[1:] if row != first]
    for position, cell in enumerate(first):
        if not _is_missing(cell):
            below = (row[position] for row in rest if position < len(row))
            yield ColumnTop(cell, [value for value in below if not _is_missing(value)])


def is_surely_names(rows: Rows) -> bool:
    """Whether the first row has a word above a column of numbers."""
    return bool(rows) and any(top.heads_numbers for top in column_tops(rows))


def is_data(rows: Rows) -> bool | None:
    """Whether the first row is data rather than names; None if the evidence is even.

    A word above a column of numbers settles it as names. Otherwise the cells vote: for data if they
    resemble their column, and for names if they stand out.
    """
    if is_surely_names(rows):
        return False
    tops = list(column_tops(rows))
    numbers = [top for top in tops if top.is_number]
    words = [top for top in tops if not top.is_number]
    for_data = sum(top.recurs for top in words)
    for_names = sum(top.stands_out for top in words)
    if not numbers:  # a column is often named after one of its levels, so ask for more
        n_prose = sum(top.is_prose for top in words)
        return for_data > 0 and for_data + n_prose > max(1, 3 * for_names)
    if for_data > for_names:
        return True
    n_odd_numbers = sum(top.stands_out for top in numbers)
    names = [top.cell for top in numbers]
    if not _count_up(names):
        for_data += len(numbers) - n_odd_numbers
    elif len(names) > 3 or names == ["0", "1", "2"]:  # items, years or the positions of pandas
        return False
    for_names += n_odd_numbers
    return None if for_data == for_names else for_data > for_names


def _count_up(cells: list[str]) -> bool:
    """Whether they are whole numbers, each one more than the last."""
    are_whole = len(cells) > 1 and all(cell.isdecimal() and len(cell) < 10 for cell in cells)
    return are_whole and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def _is_missing(cell: str) -> bool:
    return cell.lower() in NUMBER_MARKERS


def _as_float(cell: str) -> float:
    return float(cell.replace(",", "."))


# ---- The headers of surveys ----

# A cell in the last row of a Qualtrics header, such as {"ImportId":"QID1"}.
_IMPORT_ID: Final = re.compile(r"""\{ ?["']ImportId["']""")
_QUESTION_CODE: Final = re.compile(r"Q(ID)?\d.*|V1")
_RESPONDENT: Final = re.compile(r"respondent[ _]?id", re.IGNORECASE)
# What SurveyMonkey writes below a question that has one column.
_SOLE_PARTS: Final = ("Response", "Open-Ended Response")


@dataclass(frozen=True)
class SurveyHeader:
    """The column names of a survey, whose header runs from row `start` to just before `end`."""

    names: list[str]
    start: int
    end: int
    #: For each tick-box column, by position, the text that it has where the box was ticked.
    ticks: dict[int, str] = field(default_factory=dict)


def _survey_header(rows: Rows, start: int) -> SurveyHeader | None:
    """The header if the rows are a Qualtrics or SurveyMonkey export, and else None.

    `start` is the row that would otherwise be taken for the header.
    """
    # Newer Qualtrics exports: a row of names, one of questions, and one of import IDs.
    for index, row in enumerate(rows[1 : start + 3], 1):
        if 2 * sum(bool(_IMPORT_ID.match(cell)) for cell in row) > sum(map(bool, row)):
            first = max(0, index - 2)
            return SurveyHeader(list(rows[first]), first, index + 1)
    # SurveyMonkey: a row of questions and one of their parts (options or sub-questions).
    # Either row may be so sparse that it was taken for a title.
    for first in range(min(start + 1, len(rows) - 1)):
        if _has_parts(rows[first:]):
            names = _joined_names(rows[first], rows[first + 1])
            return SurveyHeader(names, first, first + 2, _tick_boxes(rows[first:]))
    # Older Qualtrics exports: a row of names and one of questions.
    if len(rows) > start + 2 and _has_questions(rows[start:]):
        return SurveyHeader(list(rows[start]), start, start + 2)
    return None


def _has_questions(rows: Rows) -> bool:
    """Whether the second row has the text of the first's question codes, as in Qualtrics."""
    names, texts = rows[:2]
    if (
        names == texts
        or rows.count(texts) > rows.count(names)
        or any(map(NUMERIC.fullmatch, texts))
    ):
        return False
    tops = list(column_tops(rows[1:]))
    if any(top.cell in top.below for top in tops) or 2 * len(tops) <= sum(map(bool, names)):
        return False
    n_restated = sum(
        bool(name) and name.lower() == text.lower().replace(" ", "")
        for name, text in zip(names, texts, strict=True)
    )
    is_survey = any(map(_QUESTION_CODE.fullmatch, names)) and any(" " in text for text in texts)
    is_survey = is_survey or n_restated > 0 or any(top.cell.endswith("?") for top in tops)
    return is_survey and n_restated + sum(top.stands_out for top in tops) > 1


def _has_parts(rows: Rows) -> bool:
    """Whether the second row names the parts of the questions in the first, as in SurveyMonkey."""
    questions, parts = rows[:2]
    if _RESPONDENT.fullmatch(questions[0]) and not parts[0] and not any(parts[1:3]):
        return True
    if rows.count(parts) > rows.count(questions):
        return False
    below_questions = [part for question, part in zip(questions, parts, strict=True) if question]
    if set(below_questions).isdisjoint(_SOLE_PARTS):
        return False
    if not set(below_questions) <= {"", *_SOLE_PARTS} | _first_parts(rows):
        return False
    # "Response" may be a patient's outcome, or one column's name below a title.
    tops = list(column_tops(rows[1:]))
    return len(below_questions) > 1 and not any(top.recurs for top in tops)


def _first_parts(rows: Rows) -> set[str]:
    """The first parts of the questions that have several."""
    questions, parts = rows[:2]
    return {parts[group[0]] for group in _question_columns(questions, parts) if len(group) > 1}


def _question_columns(questions: Row, parts: Row) -> list[list[int]]:
    """The positions of each question's columns. A question stands above only its first."""
    groups: list[list[int]] = []
    for position, (question, part) in enumerate(zip(questions, parts, strict=True)):
        if groups and part and not question:
            groups[-1].append(position)
        else:
            groups.append([position])
    return groups


def _joined_names(questions: Row, parts: Row) -> list[str]:
    """Each column's name: "question - part", or just the question if it has no named parts."""
    names = []
    for positions in _question_columns(questions, parts):
        question = questions[positions[0]]
        for position in positions:
            if parts[position] in ("", *_SOLE_PARTS):
                names.append(question)
            else:
                names.append(" - ".join(filter(None, [question, parts[position]])))
    return names


def _tick_boxes(rows: Rows) -> dict[int, str]:
    """The tick-box columns by position, each with the option's text that marks a tick."""
    questions, parts, *answers = rows
    ticks: dict[int, str] = {}
    for group in _question_columns(questions, parts):
        values = {
            position: {row[position] for row in answers} - {""}
            for position in group
            if parts[position]
        }
        if any(cells == {parts[position]} for position, cells in values.items()):
            # An option that nobody has ticked counts too, but not the text of "Other".
            options = [position for position, cells in values.items() if cells <= {parts[position]}]
            ticks |= {
                position: parts[position]
                for position in options
                if "specify" not in parts[position]
            }
    return ticks


# ---- Finding the header ----


@dataclass(frozen=True)
class Header:
    """A table's header."""

    #: Each field's name, or "" if it has none.
    names: list[str]
    #: The index of the last row above the data, or -1 if the data start at once.
    last: int
    #: The cells of the header's rows, to recognise repeats in files that were concatenated.
    rows: list[tuple[str | None, ...]] = field(default_factory=list)
    #: For each tick-box column of a survey, by position, the text that marks a tick.
    ticks: dict[int, str] = field(default_factory=dict)


def find_header(raw: RawTable) -> Header:
    """Find the header among the first rows, and add notes on what was skipped to `raw`.

    If the data start at once, the names are all empty. Raises InputError if it is unclear whether
    the first full row is a header, or if that row is data and has a title above it.
    """
    filled = raw.filled[:EDGE_ROWS]
    origin = raw.origin
    if not len(filled):
        raise InputError(f"There is nothing to read: {origin.title} is empty.")
    rows = [raw.row(row) for row in filled]
    start = _first_full_row(rows)
    if survey := _survey_header(rows, start):
        names = survey.names
        start = survey.start
        end = survey.end
        ticks = survey.ticks
        raw.notes.append(ReadingDecision.SURVEY_HEADER.note(place=raw.place(filled[end - 1])))
    else:
        looks_like_data = is_data(rows[start:])
        if looks_like_data is not False:  # it is data, or may be
            if looks_like_data and not start:
                return _numbered(raw, len(rows[0]))
            if not _names_all_but_one(raw, start):
                raise _no_header_error(raw, start)
            start -= 1
        names = rows[start]
        end = start + 1
        ticks = {}
    if ticks:
        raw.notes.append(
            ReadingDecision.SURVEY_OPTIONS.note(options=[names[position] for position in ticks])
        )
    if start:
        title = raw.longest_cell(filled[0])
        raw.notes.append(
            ReadingDecision.SKIPPED_TITLE.note(place=raw.place(filled[start]), example=title)
        )
    if UNCOMPUTED in names:
        raise InputError(
            f"The header of {origin.title} has a formula that has not been computed. "
            "Open the workbook in a spreadsheet program, and save it."
        )
    repeatable = [raw.cells.row(int(row)) for row in filled[start:end]]
    if raw.field_counts is not None:
        names = names[: raw.field_counts[filled[start:end]].max()]
    if len(rows) > end + 1 and _is_rule(rows[end]):
        raw.notes.append(ReadingDecision.SKIPPED_RULE.note(place=raw.place(filled[end])))
        end += 1
    return Header(names, int(filled[end - 1]), repeatable, ticks)


def _first_full_row(rows: Rows) -> int:
    """Which row would hold the column names, below any title, export details or group names."""
    filled = np.array([[bool(cell) for cell in row] for row in rows])
    has_numbers = np.array([any(map(NUMERIC.fullmatch, row)) for row in rows])
    n_filled = filled.sum(axis=1)
    widest = np.sort(n_filled)[-2 if len(rows) > 5 else -1]  # one ragged line does not count
    # A row index has no name, so an empty first cell counts as a name.
    n_named = n_filled + (~filled[:, 0] & filled[-1, 0])
    # Take the first row that is over half full, unless the first full one is plainly the header.
    first = int(np.argmax(2 * n_named > widest))
    for index in range(first, len(rows) - 1):
        if n_named[index] >= widest:
            is_header = not has_numbers[index] and has_numbers[index + 1]
            return index if is_header and not is_data(rows[index:]) else first
    return first


def _is_rule(row: list[str]) -> bool:
    """Whether the row is a line such as database clients draw. A lone dash is a missing value."""
    return all(map(RULE.fullmatch, filter(None, row))) and max(map(len, row)) > 2


def _names_all_but_one(raw: RawTable, start: int) -> bool:
    """Whether the line above is R's header for a single column with row names."""
    if not start or raw.field_counts is None or not raw.quotes_first:
        return False
    above, first = raw.field_counts[raw.filled[start - 1 : start + 1]]
    return bool(above + 1 == first)


def _numbered(raw: RawTable, width: int) -> Header:
    """The header of a table that has none. Its columns get numbered names later."""
    if raw.field_counts is not None:
        width = raw.field_counts[raw.filled[0]]
    raw.notes.append(ReadingDecision.NO_HEADER.note(place=raw.place(raw.filled[0])))
    return Header([""] * width, -1)


def _no_header_error(raw: RawTable, start: int) -> InputError:
    row = raw.filled[start]
    cells = [cell for cell in raw.row(row) if cell]
    example = quoted(next(filter(NUMERIC.fullmatch, cells), cells[0]))
    return InputError(
        f"There seems to be no header in {raw.origin.title}: {raw.place(row)}, the first that is "
        f"full, could be data, with cells such as {example}. Put the column names above it, or "
        "if it has them, start each name with a letter."
    )
