"""Durations and times of day are seconds, in workbooks and in text."""

import datetime as dt
import io
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from ogive import InputError

SECONDS = [0, 59.5, 3000, 86_400, 90_000, 5_270_400, 34_560_001, -3600, *range(100, 110)]


def workbook(cells, epoch=CALENDAR_WINDOWS_1900):
    book = openpyxl.Workbook()
    book.epoch = epoch
    for row in [["n", "x"], *([1, cell] for cell in cells)]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def lines(cells):
    return "n\tx\n" + "".join(f"1\t{cell}\n" for cell in cells)


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_in_excel(read, epoch):
    table = read(workbook([dt.timedelta(seconds=count) for count in SECONDS], epoch))
    assert table.column("x").values.tolist() == SECONDS
    assert table.text("x")[4] == "25:00:00"


def test_early_dates_stay_dates(read):
    column = read(workbook([dt.date(1900, 3, 1), dt.date(1905, 1, 1)])).column("x")
    assert column.is_date
    assert column.values[1] == (dt.date(1905, 1, 1) - dt.date(1970, 1, 1)).days


def test_in_opendocument(read):
    cell = '<table:table-cell office:value-type="{}" office:{}-value="{}"><text:p>x</text:p>'
    cells = [cell.format("string", "string", "x")]
    cells += [cell.format("time", "time", t) for t in ("PT00H05M00S", "PT26H00M01.5S", "-PT1H")]
    rows = "".join(f"<table:table-row>{c}</table:table-cell></table:table-row>" for c in cells)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="A">{rows}</table:table>')
    assert read(file.getvalue()).numbers("x").tolist() == [300, 93_601.5, -3600]


@pytest.mark.parametrize("kind", [dt.timedelta, pd.Timedelta])
def test_as_python_and_pandas_write_them(read, kind):
    table = read(lines(kind(seconds=count) for count in SECONDS))
    assert table.column("x").values.tolist() == SECONDS


def test_times_of_day(read):
    table = read(lines(["08:30", "12:15 AM", "1:00 pm"] * 5))
    assert table.numbers("x")[:3].tolist() == [30_600, 900, 46_800]
    assert len(table.column("x").levels) == 3  # a few are time slots


@pytest.mark.parametrize("others", [map(str, range(50)), [f"1:{m:02}:00" for m in range(50)]])
def test_a_time_that_is_unlike_the_other_cells_is_refused(read, others):
    with pytest.raises(InputError, match="'59:30'"):
        read(lines([*others, "59:30"])).column("x")
