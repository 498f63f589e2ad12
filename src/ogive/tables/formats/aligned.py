"""Columns that are lined up with blanks, whose cells may be empty or have spaces in them."""

import re
from itertools import pairwise, takewhile, zip_longest

from ogive.tables.formats.raw import NUMERIC

#: Between each two columns, where the blanks that all lines have start and end.
Gutters = tuple[tuple[int, int], ...]

_MOST_TITLES = 10
_BEFORE_TIME = re.compile(r"(?<=\d\d[-/.]\d\d) (?=\d\d?:\d\d)")
_TWO_CELLS = re.compile(r"\S  +\S|(^| )[-+]?[\d.]+ [-+]?[\d.]+( |$)")


def find_gutters(lines: list[str]) -> tuple[int, Gutters]:
    """The header's line, and the gutters of the table that it starts, if that is aligned."""
    if any('"' in line or "\t" in line for line in lines):
        return 0, ()
    worded = [
        top
        for top, line in enumerate(lines[: min(_MOST_TITLES, len(lines) - 1)])
        if re.search(r"\w", line) and not any(map(NUMERIC.fullmatch, line.split()))
    ]
    found = [(top, _gutters(list(takewhile(str.strip, lines[top:])))) for top in worded or [0]]
    return max(found, key=lambda pair: len(pair[1]))


def cut(line: str, gutters: Gutters) -> list[str]:
    """The line's cells, or its words if it does not keep to the columns."""
    if line.startswith("#"):
        return line.split()
    cuts = [0]
    for start, end in gutters:
        if line[start:end].strip():  # a cell that is longer than the first ones reaches into it
            if not (blanks := re.findall(r"\s+", line[start:end])):
                return line.split()
            start = line.index(max(blanks, key=len), start)
        cuts.append(start)
    return [line[start:end].strip() for start, end in pairwise([*cuts, len(line)])]


def _gutters(lines: list[str]) -> Gutters:
    lines = [line for line in lines if not line.startswith("#")]
    if len(lines) < 2 or not any("  " in line for line in lines):
        return ()
    has_a_word_a_cell = len({len(line.split()) for line in lines}) == 1
    if not has_a_word_a_cell:
        lines = [_BEFORE_TIME.sub("T", line) for line in lines]
    gutters = tuple((left[1], right[0]) for left, right in pairwise(_spans(lines)))
    header, *rows = (cut(line, gutters) for line in lines)
    if has_a_word_a_cell and header != lines[0].split():
        return ()
    # A row's name, such as "Plot 1 2", has no heading.
    are_single = not any(_TWO_CELLS.search(cell) for row in rows for cell in row[not header[0] :])
    return gutters if are_single and all(header[1:]) else ()


def _spans(lines: list[str]) -> list[tuple[int, int]]:
    """Where each column starts and ends."""
    header, body = lines[0], _inked(lines[1:])
    runs = [run.span() for run in re.finditer(r"\S+", _inked([header, body]))]
    spans: list[tuple[int, int]] = []
    is_open = False
    for index, (start, end) in enumerate(runs):
        if is_open:
            start = spans.pop()[0]
        is_named, is_filled = header[start:end].strip(), body[start:end].strip()
        is_next_close = index + 1 < len(runs) and runs[index + 1][0] == end + 1
        is_open = False
        # A run that lacks a name or cells is one word of a longer name or cell.
        if not start and not is_named:
            pass  # row names
        elif spans and not is_named and not header[:end].strip():
            start = spans.pop()[0]  # more of them
        elif not (is_named and is_filled):
            is_open = is_next_close
            if not is_open and spans and spans[-1][1] == start - 1:
                start = spans.pop()[0]
        spans.append((start, end))
    return spans


def _inked(lines: list[str]) -> str:
    """A line with a mark wherever any of them has one."""
    return "".join(
        "x" if "".join(marks).strip() else " " for marks in zip_longest(*lines, fillvalue=" ")
    )
