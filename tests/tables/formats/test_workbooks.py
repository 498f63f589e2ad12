import datetime as dt
import io

import openpyxl
import pytest
from numpy.testing import assert_array_equal
from oracles import worded

from ogive._util.errors import InputError
from ogive.tables import limits


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def test_cells_keep_their_values_and_rows(read):
    rows = [
        [],
        [None, "Report"],
        [None, "x", "day", "paid", "code"],
        [None, 1.25e-12, dt.date(1970, 1, 3), True, "007"],
        [None, "#N/A", dt.datetime(1970, 1, 3, 12), False, "010"],
    ]
    table = read(workbook(Data=rows))
    assert_array_equal(table.column("x").values, [1.25e-12, float("nan")])
    assert table.column("day").values.tolist() == [2, 2.5]
    assert table.column("paid").levels == ("False", "True")
    assert table.column("code").levels == ("007", "010")
    assert table.text("day")[0] == "1970-01-03"
    assert table.where(1) == "row 5"


def test_stored_numbers_do_not_depend_on_the_decimal_mark(read):
    content = workbook(Data=[["x", "y"], [1.234, "2,5"], ["2,5", "1.234"]])
    for decimal in (None, ","):
        table = read(content, decimal=decimal)
        assert table.numbers("x").tolist() == [1.234, 2.5]
        assert table.numbers("y").tolist() == [2.5, 1234]


def test_choosing_a_sheet(read):
    content = workbook(Notes=[["Read"], ["me"]], Old=[["a", "b"], [1, 2]], New=[["c"], [3]])
    assert read(content).names == ("a", "b")
    assert "Sheet 'Old' was read" in worded(read(content).notes)[0]
    assert read(content, sheet="new").names == read(content, sheet=3).names == ("c",)
    with pytest.raises(InputError, match=r"no sheet 'Nwe'.*'Notes', 'Old', 'New'"):
        read(content, sheet="Nwe")
    with pytest.raises(InputError, match=r"no column 'c'.*sheet option"):
        read(content).column("c")


def test_refusals(read):
    content = workbook(Data=[["a"], [1]])
    with pytest.raises(InputError, match="empty"):
        read(workbook(Data=[]))
    with pytest.raises(InputError, match="as a workbook"):
        read(content[:-100])
    with pytest.raises(InputError, match="separator does not apply"):
        read(content, separator=";")


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_SHEET_CELLS"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match="over the limit of 3"):
        read(workbook(Data=[["a", "b"], [1, 2]]))
