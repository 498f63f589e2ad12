"""The headers of survey exports, which take two or three rows."""

import re
from dataclasses import dataclass, field

from ogive.tables.formats.likeness import Row, Rows, tops
from ogive.tables.formats.raw import NUMERIC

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
