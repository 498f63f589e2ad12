"""Whether a row is data or names, judged by how its cells resemble those below them.

The headers of survey exports, which take two or three rows.

Find the rows that name a table's columns.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from ogive._util.errors import InputError
from ogive.tables.formats.raw_table import EDGE_ROWS, NUMERIC, RULE, UNCOMPUTED, RawTable
from ogive.tables.formatting import quoted
from ogive.tables.notes import ReadingDecision
from ogive.tables.spelling import NUMBER_MARKERS

Row = Sequence[str]
Rows = Sequence[Row]

_FIGURE = re.compile(r"\d")
_YEAR = re.compile(r"(19|20)\d\d")
_PLAIN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_ENOUGH = 10  # cells, to show a column's habits


@dataclass
class Top:
    """A cell, and the cells below it that are not gaps."""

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
        with_figures = all(map(_FIGURE.search, self.below))
        return bool(self.below) and with_figures and not _FIGURE.search(self.cell)

    @property
    def is_tick(self) -> bool:
        """Whether each cell below that is not a gap repeats it."""
        return set(self.below) == {self.cell}

    @property
    def recurs(self) -> bool:
        """Whether it is one of its column's levels."""
        return self.cell in self.below and not self.is_tick

    @property
    def is_prose(self) -> bool:
        """Whether it is a sentence above others."""
        return self.cell.count(" ") > 2 and 2 * sum(" " in c for c in self.below) > len(self.below)

    @property
    def stands_out(self) -> bool:
        """Whether it would be a surprise as a value of its column."""
        if self.cell in self.below or not self.below:
            return False
        if self.is_number and self._mostly(NUMERIC):
            return self._is_odd_number
        lone = sum(count == 1 for count in Counter(self.below).values())
        return self.is_number or self.heads_numbers or _ENOUGH * lone < len(self.below)

    @property
    def _is_odd_number(self) -> bool:
        if not _PLAIN.fullmatch(self.cell):  # a date, above numbers
            return len(_FIGURE.findall(self.cell)) >= 6 and self._mostly(_PLAIN)
        if _YEAR.fullmatch(self.cell):
            return not self._mostly(_YEAR)
        sizes = [abs(_value(cell)) for cell in self.below if _PLAIN.fullmatch(cell)]
        if len(sizes) < _ENOUGH:
            return False
        size = abs(_value(self.cell))
        is_lone_integer = self.cell.isdigit() and not any(map(float.is_integer, sizes))
        return is_lone_integer or size > 10 * max(sizes) + 1

    def _mostly(self, pattern: re.Pattern[str]) -> bool:
        """Whether the cells below match, but for a typo, a total or a note."""
        odd = sum(not pattern.fullmatch(cell) for cell in self.below)
        return 2 * odd < len(self.below) and odd <= 2 + len(self.below) // 20


def tops(rows: Rows) -> Iterator[Top]:
    """Each cell of the first row that is not a gap. Repeats of that row, as in joined files, go."""
    first, below = rows[0], [row for row in rows[1:] if row != rows[0]]
    for at, cell in enumerate(first):
        if not _is_gap(cell):
            yield Top(cell, [row[at] for row in below if at < len(row) and not _is_gap(row[at])])


def is_surely_names(rows: Rows) -> bool:
    """Whether the first row has a word above a column of numbers."""
    return bool(rows) and any(top.heads_numbers for top in tops(rows))


def is_data(rows: Rows) -> bool | None:
    """Whether the first row is data rather than names; None if as much speaks for either."""
    if is_surely_names(rows):
        return False
    cells = list(tops(rows))
    numbers = [top for top in cells if top.is_number]
    words = [top for top in cells if not top.is_number]
    alike, unlike = sum(top.recurs for top in words), sum(top.stands_out for top in words)
    if not numbers:  # a column is often named after one of its levels
        return alike > 0 and alike + sum(top.is_prose for top in words) > max(1, 3 * unlike)
    if alike > unlike:
        return True
    odd = sum(top.stands_out for top in numbers)
    names = [top.cell for top in numbers]
    if not _count_up(names):
        alike += len(numbers) - odd
    elif len(names) > 3 or names == ["0", "1", "2"]:  # items, years or the positions of pandas
        return False
    unlike += odd
    return None if alike == unlike else alike > unlike


def _count_up(cells: list[str]) -> bool:
    """Whether they are whole numbers, each one more than the last."""
    are_whole = len(cells) > 1 and all(cell.isdecimal() and len(cell) < 10 for cell in cells)
    return are_whole and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def _is_gap(cell: str) -> bool:
    return cell.lower() in NUMBER_MARKERS


def _value(cell: str) -> float:
    return float(cell.replace(",", "."))


_IMPORT_ID = re.compile(r"""\{ ?["']ImportId["']""")
_QUESTION_CODE = re.compile(r"Q(ID)?\d.*|V1")
_RESPONDENT = re.compile(r"respondent[ _]?id", re.IGNORECASE)
# What SurveyMonkey writes below a question that has one column.
_SOLE_PARTS = ("Response", "Open-Ended Response")


@dataclass(frozen=True)
class SurveyHeader:
    """The names, in a header that runs from row `start` to just before row `end`."""

    names: list[str]
    start: int
    end: int
    #: For each column of one option of a question, what it holds where that was ticked.
    ticks: dict[int, str] = field(default_factory=dict)


def survey_header(rows: Rows, start: int) -> SurveyHeader | None:
    """The header of a survey's export, given the row that would otherwise be the header."""
    for index, row in enumerate(rows[1 : start + 3], 1):
        if 2 * sum(bool(_IMPORT_ID.match(cell)) for cell in row) > sum(map(bool, row)):
            first = max(0, index - 2)
            return SurveyHeader(list(rows[first]), first, index + 1)
    # Either row may be so sparse that it was taken for a title.
    for first in range(min(start + 1, len(rows) - 1)):
        if _has_parts(rows[first:]):
            names = _joined_names(rows[first], rows[first + 1])
            return SurveyHeader(names, first, first + 2, _ticks(rows[first:]))
    if len(rows) > start + 2 and _has_questions(rows[start:]):
        return SurveyHeader(list(rows[start]), start, start + 2)
    return None


def _has_questions(rows: Rows) -> bool:
    """Whether the second row words the questions that the first has codes for, as in Qualtrics."""
    names, texts = rows[:2]
    if (
        names == texts
        or rows.count(texts) > rows.count(names)
        or any(map(NUMERIC.fullmatch, texts))
    ):
        return False
    cells = list(tops(rows[1:]))
    if any(top.cell in top.below for top in cells) or 2 * len(cells) <= sum(map(bool, names)):
        return False
    restated = sum(
        bool(name) and name.lower() == text.lower().replace(" ", "")
        for name, text in zip(names, texts, strict=True)
    )
    is_survey = any(map(_QUESTION_CODE.fullmatch, names)) and any(" " in text for text in texts)
    is_survey = is_survey or restated > 0 or any(top.cell.endswith("?") for top in cells)
    return is_survey and restated + sum(top.stands_out for top in cells) > 1


def _has_parts(rows: Rows) -> bool:
    """Whether the second row names the parts of the questions in the first, as in SurveyMonkey."""
    questions, parts = rows[:2]
    if _RESPONDENT.fullmatch(questions[0]) and not parts[0] and not any(parts[1:3]):
        return True
    if rows.count(parts) > rows.count(questions):
        return False
    asked = [part for question, part in zip(questions, parts, strict=True) if question]
    if not set(asked) & set(_SOLE_PARTS) or not set(asked) <= {"", *_SOLE_PARTS} | _leads(rows):
        return False
    # "Response" may be a patient's outcome, or one column's name below a title.
    cells = list(tops(rows[1:]))
    return len(asked) > 1 and not any(top.recurs for top in cells)


def _leads(rows: Rows) -> set[str]:
    """The first parts of the questions that have several."""
    questions, parts = rows[:2]
    return {parts[group[0]] for group in _groups(questions, parts) if len(group) > 1}


def _groups(questions: Row, parts: Row) -> list[list[int]]:
    """The columns of each question, which is written above only the first of them."""
    groups: list[list[int]] = []
    for at, (question, part) in enumerate(zip(questions, parts, strict=True)):
        if groups and part and not question:
            groups[-1].append(at)
        else:
            groups.append([at])
    return groups


def _joined_names(questions: Row, parts: Row) -> list[str]:
    return [
        questions[group[0]]
        if parts[at] in ("", *_SOLE_PARTS)
        else " - ".join(filter(None, [questions[group[0]], parts[at]]))
        for group in _groups(questions, parts)
        for at in group
    ]


def _ticks(rows: Rows) -> dict[int, str]:
    questions, parts, *answers = rows
    ticks: dict[int, str] = {}
    for group in _groups(questions, parts):
        given = {at: {row[at] for row in answers} - {""} for at in group if parts[at]}
        if any(cells == {parts[at]} for at, cells in given.items()):
            # An option that nobody has ticked counts too, but not the text of "Other".
            options = [at for at, cells in given.items() if cells <= {parts[at]}]
            ticks |= {at: parts[at] for at in options if "specify" not in parts[at]}
    return ticks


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
        raw.notes.append(ReadingDecision.SURVEY_HEADER.note(place=raw.place(filled[end - 1])))
    else:
        if (verdict := is_data(rows[start:])) is not False:
            if verdict and not start:
                return _numbered(raw, len(rows[0]))
            if not _names_all_but_one(raw, start):
                raise _no_header(raw, start)
            start -= 1
        names, end, ticks = rows[start], start + 1, {}
    if ticks:
        raw.notes.append(ReadingDecision.SURVEY_OPTIONS.note(options=[names[at] for at in ticks]))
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
    raw.notes.append(ReadingDecision.NO_HEADER.note(place=raw.place(raw.filled[0])))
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
