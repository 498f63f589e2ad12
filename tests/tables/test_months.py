"""Months and quarters are dates; codes, seasons and ranges are not."""

from datetime import date

import pytest
from oracles import worded

from ogive._util.errors import InputError


def days(year, month):
    return (date(year, month, 1) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    "cells",
    [
        *("Oct-2011;Jan-2012", "Oct 2011;Jan. 2012", "October 2011;January, 2012"),
        *("OCT2011;JAN2012", "Oct-11;Jan-12", "OCT11;JAN12", "Oct '11;Jan '12"),
        *("2011-10;2012-01", "2011/10;2012/1", "10/2011;1/2012", "10-2011;01-2012"),
        *("2011m10;2012m1", "2011M10;2012M01", "2011-Oct;2012 JAN", "2011年10月;2012年1月"),
        *("2011Q4;2012q1", "2011-Q4;2012 Q1", "Q4 2011;Q1-2012"),
    ],
)
def test_a_period_is_its_first_day(written, cells):
    first, second = cells.split(";")
    table = written([first, second, "NA"])
    column = table.column("x")
    assert column.is_date
    assert column.values[:2].tolist() == [days(2011, 10), days(2012, 1)]
    assert f"periods such as {first!r}, each read as its first day" in worded(table.notes)[0]


@pytest.mark.parametrize(
    "cells",
    [
        ["10-14", "15-19", "5-9"],
        ["2011-12", "2012-13", "2013-14"],
        ["2007/08", "2008/09", "2009/10", "2010/11"],
        ["1999-00", "2000-01", "2001-02"],
        ["2000-04", "2005-09", "2010-12"],
        ["1234-01", "5678-02"],
        [f"2020-{week:02}" for week in range(1, 53)],
        ["Jan-01", "Mar-15", "Dec-31"],
        ["Dec 11", "Jan 12"],
        ["Q1", "Q2", "Dec", "May"],
    ],
    ids=lambda cells: cells[0],
)
def test_lookalikes_are_levels(written, cells):
    assert written(cells * 3).column("x").levels == tuple(sorted(cells))


def test_one_month_of_each_year_is_no_season(written):
    column = written(["2009-12", "2010-12", "2011-12"]).column("x")
    assert column.values.tolist() == [days(year, 12) for year in (2009, 2010, 2011)]


def test_a_model_of_dates_reads_a_lone_month(written):
    assert written(["2011-12"]).dates("x").tolist() == [days(2011, 12)]


def test_a_mistyped_month_is_refused(written):
    with pytest.raises(InputError, match="'Dek-2011' in line 4, which is not a date"):
        written(["Oct-2011", "Nov-2011", "Dek-2011"]).column("x")
