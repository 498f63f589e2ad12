"""`to_xlsx`: the first sheet, on which rows are pasted and scored, and the workbook as a file."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Final

from xlsxwriter.utility import xl_range

from ogive._util.checks import require_count
from ogive._util.errors import InputError, option
from ogive._util.files import PathLike, replacing, require_suffix, require_writable
from ogive.export.dates import dated_for_export
from ogive.export.output_columns import output_columns
from ogive.export.workbook.inputs import WorkbookExporter
from ogive.export.workbook.probabilities import results
from ogive.export.workbook.sheets import (
    FIRST_SHEET,
    MISSING,
    ROW,
    Cell,
    Computed,
    Listing,
    NumberHeading,
    Sheets,
    Workings,
)
from ogive.export.writers import EXCEL_ROWS, new_workbook, write_cell
from ogive.model.model import Model, as_model
from ogive.tables.as_of import DateOrColumn

#: The most formulas in a workbook, which then takes minutes to write and to open.
MOST_FORMULAS: Final = 5_000_000

_HEADING: Final = {"bold": True, "bottom": 1, "bg_color": "#E7E9EC", "valign": "top"}
_RIGHT: Final[dict[str, Any]] = {"align": "right"}
_INDENTED: Final[dict[str, Any]] = {"align": "left", "indent": 1}
_STYLES: Final[dict[str, dict[str, Any]]] = {
    "title": {"bold": True, "font_size": 14},
    "remark": {"font_color": "#555555"},
    "heading": _HEADING,
    "number heading": _HEADING | _RIGHT,
    "plain": {},
    "date": {"num_format": "yyyy-mm-dd", "bg_color": "#D6E4F5"},
    "step": _HEADING | {"text_wrap": True},
}
#: The first sheet's columns, by what they hold. A heading is aligned as its column is.
_COLUMN_STYLES: Final[dict[str, dict[str, Any]]] = {
    "numbers": _RIGHT,
    "dates": _RIGHT | {"num_format": "yyyy-mm-dd"},
    # As text, a level such as 007, 1-2 or =A stays as it is typed.
    "text": _INDENTED | {"num_format": "@"},
    "prediction": _INDENTED,
    "probability": _RIGHT | {"num_format": "0.0000"},
    "score": _RIGHT | {"num_format": "0"},
}
_OUTPUT_HEADING: Final = _HEADING | {"bg_color": "#D6E4F5"}
_UNSEEN_STYLE: Final = {"bg_color": "#FFEBB0"}
_PROBLEM_STYLE: Final = {"font_color": "#B00020"}
_LEAST_WIDTH: Final = 12
_MOST_WIDTH: Final = 44


def to_xlsx(
    model: Any, path: PathLike, *, rows: int = 1000, as_of: DateOrColumn | None = None
) -> None:
    """Write a workbook for Excel or LibreOffice, whose formulas score the rows pasted into it.

    Its first sheet has the model's raw columns, and then those of `ogive predict`. The second lists
    the coefficients, bins and levels. It has no macros.

    Parameters
    ----------
    model
        A model file, a loaded model, an analysis or a fitted estimator.
    path
        The .xlsx file to write. A failure leaves any earlier file as it was.
    rows
        How many rows the formulas are filled down for.
    as_of
        For a model fitted with `as_of`, the date or column that the formulas count dates back from.
    """
    require_suffix(path, ".xlsx")
    require_writable([path], [model])
    require_count(option("rows"), rows, 1)
    model = dated_for_export(as_model(model), as_of)
    _require_exportable(model)
    sheets = Sheets(model.table_columns())
    _introduce(sheets, model)
    exporter = WorkbookExporter(sheets)
    outputs = _Outputs(sheets, exporter, model)
    _require_size(len(sheets.workings.columns) + len(outputs.formulas), rows)

    with replacing(path) as file, new_workbook(file) as book:
        styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        holds = {column: exporter.holds.get(column, "numbers") for column in sheets.columns}
        _write_first_sheet(book, holds, outputs, rows)
        _write_listing(book, styles, sheets.model)
        _write_workings(book, styles, sheets.workings, rows)
        _write_listing(book, styles, sheets.spellings)


def _require_exportable(model: Model) -> None:
    if not model.groups.predicts_rowwise:
        raise InputError(
            f"A row of a matched set of {model.matched!r} has a probability only beside the others "
            "in it, and a workbook scores each row by itself. Export the model to SQL."
        )
    if not model.table_columns():
        raise InputError("The model reads no column, so a workbook would have nothing to score.")


def _require_size(per_row: int, rows: int) -> None:
    most_rows = min(MOST_FORMULAS // per_row, EXCEL_ROWS - 1)
    if rows > most_rows:
        raise InputError(
            f"The model needs {per_row:,} formulas in each row, and a workbook may hold "
            f"{MOST_FORMULAS:,}. Set {option('rows')} to at most {most_rows:,}."
        )


def _introduce(sheets: Sheets, model: Model) -> None:
    """Head the listings with what they are, and how the workbook is used."""
    subject = "Model" if model.target is None else f"Model of {model.target}"
    sheets.model.add([[subject]], "title")
    remarks = [
        f"Type or paste rows under the headings on the sheet {FIRST_SHEET}. A shaded prediction "
        "has a level that training never saw.",
        f"For more rows, fill the last row down on both {FIRST_SHEET} and {Workings.name}.",
        "Each line that applies to a row adds its number, times any value that it names. "
        "The formulas read the numbers from here.",
    ]
    sheets.model.add(([remark] for remark in remarks), "remark")
    if model.as_of is not None and model.as_of.date is not None:
        sheets.model.begin(["Dates count back from", "", ""], ["As-of date"])
        moment = datetime.fromisoformat(model.as_of.date).replace(tzinfo=None)  # it is in UTC
        line: list[Cell] = ["Type the day of the pasted rows", None, None, moment]
        sheets.as_of = sheets.model.add([line]).cell(3)
    sheets.spellings.add([["How the formulas find a column and a level"]], "title")


class _Outputs:
    """The first sheet's computed columns, which fetch their results from the workings."""

    def __init__(self, sheets: Sheets, exporter: WorkbookExporter, model: Model) -> None:
        prediction, numbers = results(sheets, exporter, model)
        for name in model.never_later:
            exporter.refuse_later_dates(model.terms.dates[name].export(name, exporter))
        #: References to whole columns of the workings.
        self.unseen = _whole_column(exporter.unseen())
        self.problem = _whole_column(exporter.problem())
        problem = _in_row(self.problem)
        is_beyond = f"ISBLANK({_in_row(_whole_column(sheets.workings.row))})"
        fill_down = f'"Fill {Workings.name} down to this row"'
        label = f"IF(LEN({problem})>0,{problem},{_in_row(_whole_column(prediction))})"
        self.formulas = [f"IF({is_beyond},{fill_down},{label})"]
        for number in (_in_row(_whole_column(cell)) for cell in numbers):
            is_given = f"AND(ISNUMBER({number}),LEN({problem})=0)"
            self.formulas.append(f"IF({is_given},{number},{MISSING})")
        self.names = []
        for name in output_columns(model, []):
            while name in sheets.columns:
                name += "_"
            self.names.append(name)
        self.styles = ["prediction", *["probability"] * len(model.classes)]
        if model.card is not None:
            self.styles.append("score")


def _whole_column(cell: str) -> str:
    letters = cell.removesuffix(ROW)
    return f"{Workings.name}!${letters}:${letters}"


def _in_row(column: str) -> str:
    """A column's cell in the formula's own row, even after rows were sorted or deleted."""
    return f"INDEX({column},ROW())"


def _write_first_sheet(book: Any, holds: Mapping[str, str], outputs: _Outputs, rows: int) -> None:
    sheet = book.add_worksheet(FIRST_SHEET)
    sheet.freeze_panes(1, 0)
    first = len(holds)
    columns = [*holds.items(), *zip(outputs.names, outputs.styles, strict=True)]
    for k, (name, style) in enumerate(columns):
        width = _width([name]) if k != first else 2 * _LEAST_WIDTH
        sheet.set_column(k, k, width, book.add_format(_COLUMN_STYLES[style]))
        heading = _COLUMN_STYLES[style] | (_HEADING if k < first else _OUTPUT_HEADING)
        write_cell(sheet, 0, k, name, book.add_format(heading))
    _fill_down(sheet, first, outputs.formulas, rows)
    predictions = xl_range(1, first, rows, first)
    # Excel lets a conditional format see another sheet only through a name.
    marks = [
        ("problem", outputs.problem, _PROBLEM_STYLE),
        ("unseen", outputs.unseen, _UNSEEN_STYLE),
    ]
    for name, column, mark in marks:
        book.define_name(name, f"={column}")
        rule = {"type": "formula", "criteria": f"=LEN({_in_row(name)})>0"}
        sheet.conditional_format(predictions, rule | {"format": book.add_format(mark)})


def _write_workings(book: Any, styles: dict[str, Any], workings: Workings, rows: int) -> None:
    sheet = book.add_worksheet(workings.name)
    sheet.freeze_panes(1, 1)
    sheet.set_column(0, len(workings.columns) - 1, _LEAST_WIDTH + 2)
    sheet.set_row(0, 48)
    for k, (label, _) in enumerate(workings.columns):
        write_cell(sheet, 0, k, label, styles["step"])
    _fill_down(sheet, 0, [formula for _, formula in workings.columns], rows)


def _fill_down(sheet: Any, first_column: int, formulas: Sequence[str], rows: int) -> None:
    """Write formulas below the headings, each with its result for an empty row.

    LibreOffice shows the stored results until something changes, so they must be the true ones.
    """
    for row in range(1, rows + 1):
        number = str(row + 1)
        for column, formula in enumerate(formulas, first_column):
            sheet.write_formula(row, column, f"={formula.replace(ROW, number)}", None, "")


def _write_listing(book: Any, styles: dict[str, Any], listing: Listing) -> None:
    sheet = book.add_worksheet(listing.name)
    sheet.hide_gridlines(2)
    sheet.fit_to_pages(1, 0)
    sheet.ignore_errors({"number_stored_as_text": f"A1:C{EXCEL_ROWS}"})
    tabulated = [cells for style, cells in listing.lines if style in ("heading", "plain")]
    for k in range(max(map(len, tabulated))):
        sheet.set_column(k, k, _width(cells[k] for cells in tabulated if k < len(cells)))
    for row, (style, cells) in enumerate(listing.lines):
        for column, cell in enumerate(cells):
            if isinstance(cell, Computed):
                sheet.write_formula(row, column, f"={cell.formula}", None, cell.result)
            elif isinstance(cell, datetime):
                sheet.write_datetime(row, column, cell, styles["date"])
            elif isinstance(cell, NumberHeading):
                write_cell(sheet, row, column, cell, styles["number heading"])
            elif cell is not None:
                write_cell(sheet, row, column, cell, styles[style])


def _width(cells: Iterable[object]) -> int:
    """The width of a column that shows the text among some cells."""
    longest = max((len(cell) for cell in cells if isinstance(cell, str)), default=0)
    return min(max(longest + 3, _LEAST_WIDTH), _MOST_WIDTH)
