"""Columns that are lined up with blanks, whose cells may be empty or have spaces in them.

How a text file's lines are divided into fields, as its first lines show.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile, zip_longest

import clevercsv

from ogive._util.diagnostic import DataNote
from ogive.tables.formats.header import is_data, is_surely_names, tops
from ogive.tables.formats.raw_table import EDGE_ROWS, NUMERIC
from ogive.tables.notes import ReadingDecision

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


SAMPLE_BYTES = 100_000
_SEPARATORS = "\t;|,"
# A column may be called #, and its cells may be such as #12 or #N/A. Markdown's fence counts too.
_COMMENTS = re.compile(rb"(?:[ \t]*\n|(?:#(?![\d,;|\t]|N/A| of )[^\n]*|```\w*)\n)*+")
_QUOTED_NAMES = re.compile(r'"[^"]*"( +"[^"]*")+\s*')
_ONE_VALUE = re.compile(r"[\d/.-]{8,10} \d\d?:\d\d\S*")


@dataclass(frozen=True)
class Dialect:
    """A space as the separator stands for any run of blanks."""

    separator: str
    #: The usual count of fields.
    width: int = 0
    gutters: Gutters = ()
    quotes_first: bool = False

    def records(
        self, lines: Iterable[str], *, strict: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        """Each record's last line, from 1, and its fields. It may raise `csv.Error`."""
        if self.gutters:
            for number, line in enumerate(lines, 1):
                yield number, cut(line, self.gutters) if line.strip() else []
            return
        written = ""

        def trimmed() -> Iterator[str]:
            nonlocal written
            for written in lines:
                yield written.replace("\t", " ").strip(" \n") + "\n"

        is_spaced = self.separator == " "
        reader = csv.reader(
            trimmed() if is_spaced else lines,
            delimiter=self.separator,
            skipinitialspace=True,
            strict=strict,
        )
        for fields in reader:
            if is_spaced and 0 < len(fields) < self.width:  # a gap may be written as nothing
                singly = _split_at_each_space(written)
                fields = singly if len(singly) == self.width else fields
            yield reader.line_num, fields

    def rows(self, lines: list[str]) -> list[list[str]]:
        """The records of a sample that are not empty or comments, as far as they can be read."""
        rows: list[list[str]] = []
        lines = lines[:1] + [line for line in lines[1:] if not line.startswith(("# ", "#\n"))]
        if self.separator == " ":
            lines = [line.replace('\\"', "'") for line in lines]
        with suppress(csv.Error):
            for _, fields in self.records(lines, strict=False):
                if any(cells := [field.strip() for field in fields]):
                    rows.append(cells)
        return rows


@dataclass(frozen=True)
class Start:
    """A file's text without the `skipped` lines above its header."""

    data: bytes
    dialect: Dialect
    skipped: int
    notes: list[DataNote]


def find_start(data: bytes, separator: str | None) -> Start:
    """The dialect of some UTF-8 text, and the header if that is behind a comment sign."""
    found = _COMMENTS.match(data)
    above = found[0] if found and found.end() < len(data) else b""
    data, skipped = data[len(above) :], above.count(b"\n")
    comments = [line for line in above.decode().split("\n") if line.strip()]
    lines = _sample(data)
    separator = separator or _find_separator(lines)
    dialect, titles = _dialect(lines, separator)
    notes = []
    if header := _commented_header(comments, dialect, lines):
        notes.append(ReadingDecision.HEADER_IN_COMMENT.note())
        data, skipped = f"{header}\n".encode() + data, skipped - 1
        dialect, titles = _dialect([f"{header}\n", *lines], separator)
    if len(comments) > bool(header) or titles:
        notes.append(ReadingDecision.SKIPPED_PREAMBLE.note(line=skipped + titles + 1))
    if titles:
        data = data.split(b"\n", titles)[-1]
    return Start(data, dialect, skipped + titles, notes)


def _sample(data: bytes) -> list[str]:
    # A few lines are needed however long they are. Fixed-width exports pad cells with NUL.
    file = io.BytesIO(data)
    lines = [file.readline(), file.readline(), *file.readlines(SAMPLE_BYTES // 2)]
    return [line.decode().replace("\0", "") for line in lines[:EDGE_ROWS] if line]


def _find_separator(lines: list[str]) -> str:
    """The detector's choice, unless that splits up cells and another fits the header too."""
    if lines and _QUOTED_NAMES.fullmatch(lines[0]):
        return " "
    found = clevercsv.Detector().detect("".join(lines)[:SAMPLE_BYTES], delimiters=_SEPARATORS)
    choice = (found and found.delimiter) or ","  # a single column has no separator
    rows = Dialect(choice).rows(lines)
    if _width(rows) > 1 and is_surely_names([row for row in rows if len(row) == _width(rows)][:20]):
        return choice
    fitting = {mark: _fitting_lines(lines, mark) for mark in (choice, *_SEPARATORS[::-1], " ")}
    if not any(fitting.values()) and _is_ragged_table(Dialect(" ").rows(lines)):
        return " "  # so that the line that does not fit is named
    return max(fitting, key=fitting.__getitem__)


def _is_ragged_table(rows: list[list[str]]) -> bool:
    """Whether each line has more numbers than a lone column's text would."""
    counts = [sum(bool(NUMERIC.fullmatch(cell)) for cell in row) for row in rows[1:]]
    return min(counts, default=0) > 1 and min(map(len, rows)) == len(rows[0]) > 2


def _fitting_lines(lines: list[str], separator: str) -> int:
    """How many of the lines this separator makes into a table."""
    dialect, titles = _dialect(lines, separator)
    rows, width = dialect.rows(lines[titles:]), dialect.width
    if width < 2:
        return 0
    fitting = sum(len(row) == width for row in rows)
    # R leaves the row names without a heading. In a file of one column they must be quoted.
    is_short = len(rows[0]) == width - 1 and (width > 2 or dialect.quotes_first)
    fitting += is_short and separator in " \t"
    if separator != " ":
        return fitting
    has_header = is_short or (is_surely_names(rows) if titles else len(rows[0]) == width)
    has_other_marks = not dialect.quotes_first and re.search(r"[;|]|\D,|,\D", lines[titles])
    is_one_column = width == 2 and (
        _ONE_VALUE.fullmatch(lines[-1].strip())
        or (len(rows) > 2 and len({row[-1] for row in rows[1:]}) == 1 and rows[1][-1].isalpha())
    )
    is_table = has_header and not has_other_marks and not is_one_column
    return fitting if is_table and fitting + (width > 2) >= 0.8 * len(rows) else 0


def _dialect(lines: list[str], separator: str) -> tuple[Dialect, int]:
    """The dialect, and how many lines are titles whose words it would take for fields."""
    quotes_first = 2 * sum(line.startswith('"') for line in lines) > len(lines)
    dialect = Dialect(separator, quotes_first=quotes_first)
    width = _width(rows := dialect.rows(lines))
    if separator != " " or not rows:
        return replace(dialect, width=width), 0
    titles, gutters = find_gutters([line.rstrip() for line in lines])
    if gutters:
        return replace(dialect, width=len(gutters) + 1, gutters=gutters), titles
    if all(len(_split_at_each_space(line)) == len(rows[0]) for line in lines if line.strip()):
        width = len(rows[0])
    dialect = replace(dialect, width=width)
    counts = [len(next(iter(dialect.rows([line])), ())) for line in lines]
    first = counts.index(width) if width in counts else 0
    first -= first > 0 and counts[first - 1] == width - 1 > 0
    return dialect, 0 if is_data(dialect.rows(lines[first:]) or rows) else first


def _commented_header(comments: list[str], dialect: Dialect, lines: list[str]) -> str | None:
    """The last comment with a name for each column, unless the lines have their own header."""
    if not comments or not (rows := dialect.rows(lines)):
        return None
    # Among words alone a first row may pass for names, so a comment that fits still comes first.
    has_own_header = is_data(rows) is False
    if has_own_header and any(top.stands_out for top in tops(rows)):
        return None
    for comment in reversed(comments):
        names = comment.lstrip("# ")
        if not comment.startswith("#") or not re.search(r"\w", names):
            continue
        fields = next(iter(Dialect(dialect.separator).rows([names])), [])
        if has_own_header and (comment != comments[-1] or len(fields) < 2 or ": " in names):
            return None
        if not all(fields[1:]):  # a spreadsheet has padded a title
            continue
        if len(fields) == dialect.width:
            if any(field.startswith("#") for field in fields):  # such as "# calls,# visits"
                return comment
            return names.rjust(len(comment)) if dialect.gutters else names
        if len(fields) == 1 and len(names.split()) == dialect.width:  # numpy leaves it as typed
            return dialect.separator.join(names.split())
        if dialect.separator == " " and len(fields) + 1 == dialect.width and rows[0][0].isdigit():
            return names  # the sign heads the row numbers
    return None


def _width(rows: list[list[str]]) -> int:
    """The usual count of fields; the larger, if two are as common."""
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _split_at_each_space(line: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=" "))
    return []
