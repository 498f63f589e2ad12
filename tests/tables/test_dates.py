import datetime as dt

import numpy as np
import pytest

from ogive._util.errors import InputError


def days(*parts):
    return (dt.datetime(*parts) - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1)


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.2024", "31-01-24"),
        *("31.01.24", "31 Jan 2024", "31-JAN-24", "31JAN2024", "January 31st, 2024"),
        *("Wed, 31 January 2024", "2024年1月31日", "2024-01-31 00:00:00", "1/31/2024 12:00 AM"),
    ],
)
def test_spellings_of_a_day(written, cell):
    column = written([cell, "NA"]).column("x")
    assert column.is_date
    assert column.values[0] == days(2024, 1, 31)
    assert np.isnan(column.values[1])


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31T18:30:00Z", "2024-01-31 18:30", "1/31/2024 6:30:00 PM"),
        *("2024-02-01T00:00:00.000+05:30", "2024-01-31 13:30:00-0500", "2024-01-31 18:30:00 UTC"),
    ],
)
def test_spellings_of_an_instant(written, cell):
    assert written([cell]).dates("x")[0] == pytest.approx(days(2024, 1, 31, 18, 30), abs=1e-9)


def test_an_ambiguous_order_is_refused_until_something_settles_it(written, read):
    with pytest.raises(InputError, match=r"'03/04/2024' in line 2.*dates='dmy' or dates='mdy'"):
        written(["03/04/2024"]).column("x")
    april, march = days(2024, 4, 3), days(2024, 3, 4)
    assert written(["03/04/2024"], dates="dmy").dates("x", day_first=False)[0] == april
    assert written(["03/04/2024"]).dates("x", day_first=False)[0] == march
    assert written(["03/04/2024", "13/04/2024"]).dates("x", day_first=False)[0] == april
    assert read("x,y\n03/04/2024,04/30/2024\n").dates("x")[0] == march
    assert written(["03.04.2024"]).dates("x")[0] == april


@pytest.mark.parametrize(
    ("cell", "day_first"), [("31/01/2024", True), ("01/31/2024", False), ("2024-01-31", None)]
)
def test_the_order_is_reported(written, cell, day_first):
    assert written([cell]).column("x").day_first is day_first


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["2023-02-27", "2023-02-28", "2023-02-29"], {}, "'2023-02-29' in line 4.*not a date"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], {}, "line 4, which does not agree"),
        (["13/01/2024"], {"dates": "mdy"}, "does not agree with dates='mdy'"),
    ],
)
def test_refusals(written, cells, options, message):
    with pytest.raises(InputError, match=message):
        written(cells, **options).column("x")


def test_two_digit_years_are_remarked(written):
    table = written(["31/01/55"])
    assert table.dates("x")[0] == days(1955, 1, 31)
    assert table.notes[0].values == {"first": 1940, "last": 2039}


def test_digits_are_dates_only_on_request(written):
    assert not written(["20240131"]).column("x").is_date
    assert written(["20240131"]).dates("x")[0] == days(2024, 1, 31)
    assert written(["1.2.10", "1.3.11"]).column("x").levels == ("1.2.10", "1.3.11")
    with pytest.raises(InputError, match="not a date"):
        written(["45322"]).dates("x")


def test_two_digit_years_that_wrap_around_are_refused(written):
    births = [f"1/31/{year}" for year in range(30, 60)]
    with pytest.raises(InputError, match=r"'1/31/39'.*2039.*four digits"):
        written(births).column("x")
    assert written([*births[10:], "1/31/24"]).column("x").is_date
