"""Merged cells, errors and formulas in workbooks."""

import io
import zipfile

import openpyxl
import pytest
import xlsxwriter
from numpy import nan
from numpy.testing import assert_array_equal

from ogive import InputError


def workbook(rows, merged=()):
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    sheet = book.create_sheet("R&D")
    for row in rows:
        sheet.append(row)
    for cell in (cell for row in sheet.iter_rows() for cell in row):
        if str(cell.value).startswith("#"):
            cell.data_type = "e"
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_merged_cell_holds_its_value_in_every_row(read):
    rows = [
        [],
        [None, "Doses"],
        [None, "site", "dose", "y"],
        [],
        [None, "east", 1.234, 1],
        [None, None, None, 0],
        [None, None, 2, 1],
        [None, None, None, 1],
        [None, "west", 3, 0],
    ]
    merged = ["B2:D2", "B3:B4", "C3:C4", "D3:D4", "B5:B7", "C5:C6", "B9:B12"]
    table = read(workbook(rows, merged), decimal=",")
    assert table.text("site").to_list() == ["east", "east", "east", None, "west"]
    assert_array_equal(table.numbers("dose"), [1.234, 1.234, 2, nan, 3])


def test_a_header_of_two_rows_with_merged_cells(read):
    rows = [["site", "Dose", None, "y"], [None, "am", "pm", None], ["east", 1, 2, 0]]
    table = read(workbook(rows, ["A1:A2", "B1:C1", "D1:D2"]))
    assert (table.names, len(table)) == (("site", "am", "pm", "y"), 1)


def test_merged_cells_in_opendocument(read):
    def cell(text, attributes=""):
        return (
            f'<table:table-cell office:value-type="string" {attributes}>'
            f"<text:p>{text}</text:p></table:table-cell>"
        )

    rows = [
        cell("site") + cell("y"),
        cell("east", 'table:number-rows-spanned="2"') + cell("1"),
        "<table:covered-table-cell/>" + cell("0"),
    ]
    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        '<table:table table:name="A">'
        + "".join(f"<table:table-row>{margin}{row}</table:table-row>" for row in rows)
        + "</table:table></office:spreadsheet></office:body></office:document-content>"
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", content)
    assert read(file.getvalue()).text("site").to_list() == ["east", "east"]


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#GETTING_DATA"])
def test_errors_are_gaps(read, error):
    content = workbook([["x", "site"], [1, error], [error, "east"], [3, "east"]])
    for table in (read(content), read(f"x,site\n1,{error}\n{error},east\n3,east\n")):
        assert_array_equal(table.column("x").values, [1, nan, 3])
        assert table.column("site").codes.tolist() == [-1, 0, 0]


def with_formulas(*values):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "half"])
        for row, value in enumerate(values, 1):
            sheet.write(row, 0, row)
            sheet.write_formula(row, 1, f"=A{row + 1}/2", None, value)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [workbook([["x", "half"], [1, "=A2/2"], [2, 1]]), with_formulas(0, 0)],
    ids=["no value", "made-up zeros"],
)
def test_a_formula_that_was_not_computed_refuses_its_column_alone(read, content):
    table = read(content)
    assert table.numbers("x").tolist() == [1, 2]
    with pytest.raises(
        InputError, match="'half' has a formula that has not been computed, in row 2"
    ):
        table.column("half")


def test_computed_formulas_give_their_values(read):
    assert_array_equal(read(with_formulas(0, 1, "#DIV/0!")).numbers("half"), [0, 1, nan])


def test_uncomputed_totals_are_skipped_and_names_refused(read):
    rows = [["firm", "x"], ["BP", 1], ["Shell", 2], ["Total", "=SUM(B2:B3)"]]
    assert read(workbook(rows)).numbers("x").tolist() == [1, 2]
    with pytest.raises(InputError, match=r"header .* has a formula"):
        read(workbook([["firm", "=Z1"], *rows[1:]]))
