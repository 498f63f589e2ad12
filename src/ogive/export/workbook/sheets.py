"""A workbook's sheets while they are being composed, and references to their cells.

Rows are pasted into the first sheet. `Workings` has a column for each intermediate value, and its
row n serves the first sheet's row n. The other two sheets are `Listing`s of constants, to which the
formulas refer. So no formula holds a level, a class or a column's name.

A formula is text, without its "=". A value that is missing or undefined is empty text, never an
error, and `Workings.number` passes that on as arithmetic does a NaN.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Final, Literal, NamedTuple

from xlsxwriter.utility import xl_col_to_name

from ogive._util.errors import InputError
from ogive.export.writers import EXCEL_CHARACTERS, EXCEL_COLUMNS, EXCEL_ROWS
from ogive.tables.formatting import quoted

TITLE: Final = "a workbook"
FIRST_SHEET: Final = "Rows"
#: Stands for the row's number in a formula, until the formula is filled down.
ROW: Final = "\0"
MISSING: Final = '""'
#: Excel allows 8,192 characters in a formula. Parts are joined up to this, and so leave room.
_JOINED_CHARACTERS: Final = 2000
#: The same for nested calls, of which Excel allows 64.
MOST_NESTED_CALLS: Final = 40


class Computed(NamedTuple):
    """A formula in a `Listing`, with its result in the workbook as it is written."""

    formula: str
    result: float


class NumberHeading(str):
    """The heading of a column of numbers, which is aligned as they are."""


Cell = str | float | datetime | Computed | None
Style = Literal["title", "heading", "remark", "plain"]


class Block(NamedTuple):
    """Successive lines of a listing, the first of which is in row `first`."""

    sheet: str
    first: int
    length: int

    def cell(self, column: int, line: int = 0) -> str:
        """A reference to one cell. Columns and lines are counted from 0."""
        return f"{self.sheet}!${xl_col_to_name(column)}${self.first + line}"

    def column(self, column: int) -> str:
        """A reference to one of its columns."""
        return f"{self.cell(column)}:${xl_col_to_name(column)}${self.first + self.length - 1}"


@dataclass
class Listing:
    """A sheet of tables, one below another."""

    name: str
    lines: list[tuple[Style, Sequence[Cell]]] = field(default_factory=list)

    def add(self, lines: Iterable[Sequence[Cell]], style: Style = "plain") -> Block:
        """Append some lines. Raises InputError for what a sheet cannot hold."""
        first = len(self.lines) + 1
        for cells in lines:
            if len(self.lines) == EXCEL_ROWS:
                raise InputError(
                    f"The sheet {self.name} would pass Excel's limit of {EXCEL_ROWS:,} rows. "
                    "Export the model to SQL or ONNX."
                )
            for cell in cells:
                if isinstance(cell, str) and len(cell) > EXCEL_CHARACTERS:
                    raise InputError(
                        f"Excel allows {EXCEL_CHARACTERS:,} characters in a cell, and "
                        f"{quoted(cell)} has {len(cell):,}."
                    )
            self.lines.append((style, cells))
        return Block(self.name, first, len(self.lines) + 1 - first)

    def begin(self, of_words: Sequence[str], of_numbers: Sequence[str]) -> None:
        """Begin a table after an empty line, with the headings of its words and its numbers."""
        self.add([[]])
        self.add([[*of_words, *map(NumberHeading, of_numbers)]], "heading")


class Workings:
    """The sheet of intermediate values. Each method that adds a column returns its cell in a row.

    `inputs` is a reference to the first sheet's columns of raw data.
    """

    name: Final = "Workings"

    def __init__(self, inputs: str) -> None:
        #: Each column's heading and formula.
        self.columns: list[tuple[str, str]] = []
        is_used = f"COUNTBLANK(INDEX({inputs},ROW(),0))<COLUMNS({inputs})"
        #: The row's number, unless the row is empty.
        self.row = self._add("row", f"IF({is_used},ROW(),{MISSING})")

    def value(self, label: str, formula: str) -> str:
        """A column that is computed in every row that is not empty."""
        return self._add(label, f"IF(ISNUMBER({self.row}),{formula},{MISSING})")

    def number(self, label: str, formula: str, needs: Iterable[str]) -> str:
        """A column that is missing unless all that it `needs` are numbers, and where it fails.

        The test cannot be left to the arithmetic, since LibreOffice can be set to take text for 0.
        """
        needed = [*dict.fromkeys(needs)] or [self.row]
        return self._guarded(label, formula, f"COUNT({','.join(needed)})={len(needed)}")

    def over(self, label: str, formula: str, span: str) -> str:
        """The same, for a formula that needs all of a `span` of cells."""
        return self._guarded(label, formula, f"COUNT({span})=COLUMNS({span})")

    def adjacent(self, labels: Iterable[str], cells: Sequence[str]) -> str:
        """A reference to some cells as one span. They are copied unless they are the last added."""
        count = len(self.columns)
        if list(cells) != [_cell(column) for column in range(count)[-len(cells) :]]:
            cells = [self._add(label, cell) for label, cell in zip(labels, cells, strict=True)]
        return f"{cells[0]}:{cells[-1]}"

    def joined(
        self, label: str, operator: Literal["+", "&"], parts: list[str], needs: Sequence[str] = ()
    ) -> str:
        """A formula that adds or concatenates parts. What would make it too long goes to columns.

        Those columns are `number`s that have the `needs`.
        """
        while len(parts) > 1 and sum(map(len, parts)) > _JOINED_CHARACTERS:
            size = max(2, _JOINED_CHARACTERS // max(map(len, parts)))
            groups = [parts[k : k + size] for k in range(0, len(parts), size)]
            parts = [self.number(label, operator.join(group), needs) for group in groups]
        return operator.join(parts)

    def _guarded(self, label: str, formula: str, condition: str) -> str:
        return self._add(label, f"IF({condition},IFERROR({formula},{MISSING}),{MISSING})")

    def _add(self, label: str, formula: str) -> str:
        if len(self.columns) == EXCEL_COLUMNS:
            raise too_many_columns()
        self.columns.append((label[:EXCEL_CHARACTERS], formula))
        return _cell(len(self.columns) - 1)


class Sheets:
    """All but the first sheet, whose first columns hold the raw `columns`."""

    def __init__(self, columns: list[str]) -> None:
        if len(columns) > EXCEL_COLUMNS:
            raise too_many_columns()
        self.columns = columns
        self.inputs = f"{FIRST_SHEET}!$A:${xl_col_to_name(len(columns) - 1)}"
        self.workings = Workings(self.inputs)
        #: Coefficients, bins and levels, for a person to read.
        self.model = Listing("Model")
        #: A reference to the cell with the model's as-of date, if it has one.
        self.as_of = ""
        #: The tables in which a cell's text is looked up.
        self.spellings = Listing("Spellings")


def too_many_columns() -> InputError:
    """The error for a model whose workings do not fit on a sheet."""
    return InputError(
        f"The model's workings would pass Excel's limit of {EXCEL_COLUMNS:,} columns. "
        "Export it to SQL or ONNX."
    )


def _cell(column: int) -> str:
    return f"{xl_col_to_name(column)}{ROW}"


def constant(value: float) -> str:
    """A finite number as a formula writes it."""
    text = repr(float(value)).upper().removesuffix(".0")
    return f"({text})" if text.startswith("-") else text


def characters(text: str) -> str:
    """A few characters as a formula writes them. One that cannot be seen is given by its code."""
    if text.isprintable():
        return '"' + text.replace('"', '""') + '"'
    return "&".join(f"_xlfn.UNICHAR({ord(character)})" for character in text)


def position(text: str, keys: str) -> str:
    """The place of a text in a row or column of `keys`, from 1, or an error if it is not there.

    A plain MATCH would ignore case, take * ? and ~ for wildcards, and fail beyond 255 characters.
    SUMPRODUCT only has EXACT applied to all the keys, and {1} makes an array of even a single one.
    """
    return f"SUMPRODUCT(MATCH(1,EXACT({keys},{text})*{{1}},0))"
