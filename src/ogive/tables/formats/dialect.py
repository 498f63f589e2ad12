"""Detecting how a text file's lines divide into fields, from a sample of its first lines.

`find_start` is the way in. It skips leading comments, finds the separator, and returns the
`Dialect`. CleverCSV proposes the separator, and rivals are compared by how many lines they make
into rows of equal width. Columns may also be aligned with blanks, as in R's printed tables. They
are then cut at their gutters: the character positions that are blank in every line.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile, zip_longest
from typing import Final

from ogive._util.diagnostic import DataNote
from ogive.tables.formats.header import column_tops, is_data, is_surely_names
from ogive.tables.formats.raw_table import EDGE_ROWS, NUMERIC
from ogive.tables.notes import ReadingDecision

# ---- Columns that are aligned with blanks ----

#: The (start, end) positions of the blank strip between each two aligned columns.
Gutters = tuple[tuple[int, int], ...]

# How many of the first lines are tried as the header of an aligned table.
_MOST_TITLES: Final = 10
# The space between a date and its time, which does not separate columns.
_BEFORE_TIME: Final = re.compile(r"(?<=\d\d[-/.]\d\d) (?=\d\d?:\d\d)")
# Text that must be two cells: words with a wide space between them, or two numbers.
_TWO_CELLS: Final = re.compile(r"\S  +\S|(^| )[-+]?[\d.]+ [-+]?[\d.]+( |$)")


def _find_gutters(lines: list[str]) -> tuple[int, Gutters]:
    """The index of the header's line and the table's gutters; no gutters if it is not aligned.

    Each of the first lines that has words but no numbers is tried as the header, and the one
    that gives the most columns wins.
    """
    if any('"' in line or "\t" in line for line in lines):
        return 0, ()
    possible_headers = [
        index
        for index, line in enumerate(lines[: min(_MOST_TITLES, len(lines) - 1)])
        if re.search(r"\w", line) and not any(map(NUMERIC.fullmatch, line.split()))
    ]
    candidates = [
        (index, _gutters(list(takewhile(str.strip, lines[index:]))))
        for index in possible_headers or [0]
    ]
    return max(candidates, key=lambda candidate: len(candidate[1]))


def _cut_at_gutters(line: str, gutters: Gutters) -> list[str]:
    """An aligned line's cells, or its words if it does not keep to the columns."""
    if line.startswith("#"):
        return line.split()
    cuts = [0]
    for start, end in gutters:
        if line[start:end].strip():  # a cell longer than the sample's extends into the gutter
            if not (blanks := re.findall(r"\s+", line[start:end])):
                return line.split()
            start = line.index(max(blanks, key=len), start)
        cuts.append(start)
    return [line[start:end].strip() for start, end in pairwise([*cuts, len(line)])]


def _gutters(lines: list[str]) -> Gutters:
    """The gutters of lines that start with a header, or () if they are not an aligned table."""
    lines = [line for line in lines if not line.startswith("#")]
    if len(lines) < 2 or not any("  " in line for line in lines):
        return ()
    has_equal_word_counts = len({len(line.split()) for line in lines}) == 1
    if not has_equal_word_counts:
        lines = [_BEFORE_TIME.sub("T", line) for line in lines]
    gutters = tuple((left[1], right[0]) for left, right in pairwise(_spans(lines)))
    header, *rows = (_cut_at_gutters(line, gutters) for line in lines)
    if has_equal_word_counts and header != lines[0].split():
        return ()
    # A first column without a heading has row names, which may be such as "Plot 1 2".
    first_column = 0 if header[0] else 1
    has_joined_cells = any(_TWO_CELLS.search(cell) for row in rows for cell in row[first_column:])
    return gutters if not has_joined_cells and all(header[1:]) else ()


def _spans(lines: list[str]) -> list[tuple[int, int]]:
    """The (start, end) of each column.

    A column is a strip of positions that some line has a character in. A strip with only a name or
    only cells is joined to a neighbour one space away, as one word of a longer name or cell.
    """
    header = lines[0]
    body = _overlay(lines[1:])
    strips = [strip.span() for strip in re.finditer(r"\S+", _overlay([header, body]))]
    spans: list[tuple[int, int]] = []
    joins_next = False
    for index, (start, end) in enumerate(strips):
        if joins_next:
            start = spans.pop()[0]
        is_named = header[start:end].strip()
        is_filled = body[start:end].strip()
        is_next_close = index + 1 < len(strips) and strips[index + 1][0] == end + 1
        joins_next = False
        if not start and not is_named:
            pass  # row names
        elif spans and not is_named and not header[:end].strip():
            start = spans.pop()[0]  # a further word of the row names
        elif not (is_named and is_filled):
            joins_next = is_next_close
            if not joins_next and spans and spans[-1][1] == start - 1:
                start = spans.pop()[0]
        spans.append((start, end))
    return spans


def _overlay(lines: list[str]) -> str:
    """A line with an "x" at each position where any of the lines is not blank."""
    return "".join(
        "x" if "".join(marks).strip() else " " for marks in zip_longest(*lines, fillvalue=" ")
    )


# ---- Detecting the dialect ----

#: The size of the sample from which a file's encoding and dialect are detected.
SAMPLE_BYTES: Final = 100_000
_SEPARATORS: Final = "\t;|,"
# Leading blank lines, comments and Markdown fences. Not every # starts a comment: a column may be
# called #, and its cells may be such as #12 or #N/A.
_COMMENTS: Final = re.compile(rb"(?:[ \t]*\n|(?:#(?![\d,;|\t]|N/A| of )[^\n]*|```\w*)\n)*+")
# The share of lines that must have the usual width, for a space to count as the separator.
_MIN_FITTING_SHARE: Final = 0.8
# A header as R's write.table gives it: "a" "b" "c".
_QUOTED_NAMES: Final = re.compile(r'"[^"]*"( +"[^"]*")+\s*')
# A date and a time, which are one value despite the space.
_TIMESTAMP: Final = re.compile(r"[\d/.-]{8,10} \d\d?:\d\d\S*")


@dataclass(frozen=True)
class Dialect:
    """How a file's lines divide into fields."""

    #: The character between fields. A space stands for any number of blanks.
    separator: str
    #: The usual count of fields.
    width: int = 0
    #: Where to cut the lines instead, if the columns are aligned.
    gutters: Gutters = ()
    #: Whether most lines start with a quote, as they do with R's row names.
    quotes_first: bool = False

    def records(
        self, lines: Iterable[str], *, strict: bool = True
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield the number of each record's last line, from 1, and the record's fields.

        A quoted field may span several lines. Bad quoting raises `csv.Error`, if `strict`.
        """
        if self.gutters:
            for number, line in enumerate(lines, 1):
                yield number, _cut_at_gutters(line, self.gutters) if line.strip() else []
            return
        written = ""  # the latest line, before it was trimmed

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
            if is_spaced and 0 < len(fields) < self.width:  # an empty cell leaves two spaces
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
    """The beginning of a text file, ready to be split."""

    #: The text without its leading comments, and without titles that would pass for fields.
    data: bytes
    dialect: Dialect
    #: What to add to a line's number in `data` to get its number in the file.
    skipped: int
    notes: list[DataNote]


def find_start(data: bytes, separator: str | None) -> Start:
    """Detect the dialect of UTF-8 text, and skip its preamble.

    `separator` is the user's, or None to detect it. A header that stands in a comment is restored
    as the first line.
    """
    preamble = _COMMENTS.match(data)
    above = preamble[0] if preamble and preamble.end() < len(data) else b""
    data = data[len(above) :]
    skipped = above.count(b"\n")
    comments = [line for line in above.decode().split("\n") if line.strip()]
    lines = _sample(data)
    separator = separator or _find_separator(lines)
    dialect, n_titles = _dialect(lines, separator)
    notes = []
    if header := _commented_header(comments, dialect, lines):
        notes.append(ReadingDecision.HEADER_IN_COMMENT.note())
        data = f"{header}\n".encode() + data
        skipped -= 1
        dialect, n_titles = _dialect([f"{header}\n", *lines], separator)
    n_skipped_comments = len(comments) - (1 if header else 0)
    if n_skipped_comments or n_titles:
        notes.append(ReadingDecision.SKIPPED_PREAMBLE.note(line=skipped + n_titles + 1))
    if n_titles:
        data = data.split(b"\n", n_titles)[-1]
    return Start(data, dialect, skipped + n_titles, notes)


def _sample(data: bytes) -> list[str]:
    """The first lines, decoded."""
    # A few lines are needed however long they are. Fixed-width exports pad cells with NUL.
    file = io.BytesIO(data)
    lines = [file.readline(), file.readline(), *file.readlines(SAMPLE_BYTES // 2)]
    return [line.decode().replace("\0", "") for line in lines[:EDGE_ROWS] if line]


def _find_separator(lines: list[str]) -> str:
    """The proposed separator if it gives a clear header; else the one that fits the most lines."""
    if lines and _QUOTED_NAMES.fullmatch(lines[0]):
        return " "
    choice = _proposed_separator("".join(lines)[:SAMPLE_BYTES])
    rows = Dialect(choice).rows(lines)
    width = _width(rows)
    if width > 1 and is_surely_names([row for row in rows if len(row) == width][:20]):
        return choice
    # In a tie, the earlier of these wins.
    fitting = {mark: _fitting_lines(lines, mark) for mark in (choice, *_SEPARATORS[::-1], " ")}
    if not any(fitting.values()) and _is_ragged_table(Dialect(" ").rows(lines)):
        return " "  # so that the error names the line that does not fit
    return max(fitting, key=fitting.__getitem__)


def _proposed_separator(sample: str) -> str:
    """The only separator that occurs, or CleverCSV's choice among several; by default a comma."""
    occurring = [mark for mark in _SEPARATORS if mark in sample]
    if len(occurring) < 2:
        return occurring[0] if occurring else ","
    import clevercsv  # which takes longer than reading a small file

    detected = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    return (detected and detected.delimiter) or ","  # a single column has no separator


def _is_ragged_table(rows: list[list[str]]) -> bool:
    """Whether rows of unequal length are a table, with several numbers each, and not prose."""
    counts = [sum(bool(NUMERIC.fullmatch(cell)) for cell in row) for row in rows[1:]]
    return min(counts, default=0) > 1 and min(map(len, rows)) == len(rows[0]) > 2


def _fitting_lines(lines: list[str], separator: str) -> int:
    """How many lines this separator splits into the usual number of fields.

    It is 0 if they do not form a table. A space must pass stricter tests than other separators,
    since it splits any prose.
    """
    dialect, n_titles = _dialect(lines, separator)
    rows = dialect.rows(lines[n_titles:])
    width = dialect.width
    if width < 2:
        return 0
    n_fitting = sum(len(row) == width for row in rows)
    # R leaves the row names without a heading. Beside a single column, they count only if quoted.
    lacks_first_name = len(rows[0]) == width - 1 and (width > 2 or dialect.quotes_first)
    if lacks_first_name and separator in " \t":
        n_fitting += 1
    if separator != " ":
        return n_fitting
    has_header = lacks_first_name or (is_surely_names(rows) if n_titles else len(rows[0]) == width)
    has_other_marks = not dialect.quotes_first and re.search(r"[;|]|\D,|,\D", lines[n_titles])
    # One column can look like two: a date with its time, or a number with its unit.
    is_one_column = width == 2 and (
        _TIMESTAMP.fullmatch(lines[-1].strip())
        or (len(rows) > 2 and len({row[-1] for row in rows[1:]}) == 1 and rows[1][-1].isalpha())
    )
    is_table = has_header and not has_other_marks and not is_one_column
    n_forgiven = 1 if width > 2 else 0
    return n_fitting if is_table and n_fitting + n_forgiven >= _MIN_FITTING_SHARE * len(rows) else 0


def _dialect(lines: list[str], separator: str) -> tuple[Dialect, int]:
    """The dialect for a separator, and the number of title lines above the table.

    Titles are counted only if the separator is a space, which would take their words for fields.
    """
    quotes_first = 2 * sum(line.startswith('"') for line in lines) > len(lines)
    dialect = Dialect(separator, quotes_first=quotes_first)
    rows = dialect.rows(lines)
    width = _width(rows)
    if separator != " " or not rows:
        return replace(dialect, width=width), 0
    n_titles, gutters = _find_gutters([line.rstrip() for line in lines])
    if gutters:
        return replace(dialect, width=len(gutters) + 1, gutters=gutters), n_titles
    if all(len(_split_at_each_space(line)) == len(rows[0]) for line in lines if line.strip()):
        width = len(rows[0])
    dialect = replace(dialect, width=width)
    # The table starts at the first line of the usual width, if that line is a header.
    counts = [len(next(iter(dialect.rows([line])), ())) for line in lines]
    first = counts.index(width) if width in counts else 0
    if first > 0 and counts[first - 1] == width - 1 > 0:
        first -= 1  # a header without a name for the row names
    return dialect, 0 if is_data(dialect.rows(lines[first:]) or rows) else first


def _commented_header(comments: list[str], dialect: Dialect, lines: list[str]) -> str | None:
    """The last comment with a name for each column, unless the lines have their own header."""
    if not comments or not (rows := dialect.rows(lines)):
        return None
    # Among words alone a first row may pass for names, so a comment that fits still comes first.
    has_own_header = is_data(rows) is False
    if has_own_header and any(top.stands_out for top in column_tops(rows)):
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
        if len(fields) == 1 and len(names.split()) == dialect.width:  # np.savetxt's, as typed
            return dialect.separator.join(names.split())
        if dialect.separator == " " and len(fields) + 1 == dialect.width and rows[0][0].isdigit():
            return names  # the # itself heads a column of row numbers
    return None


def _width(rows: list[list[str]]) -> int:
    """The usual count of fields; the larger, if two are as common."""
    counts = Counter(len(row) for row in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _split_at_each_space(line: str) -> list[str]:
    """A line's fields if every single space separates, so that two enclose an empty field."""
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=" "))
    return []
