"""What is read without polars is read exactly as it is with it."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from ogive.tables.formats.reader import read_table
from ogive.tables.spelling import NUMBER_MARKERS


def parsed(cells):
    return read_table(pl.DataFrame({"x": cells}))


def shortcut(cell, **options):
    return read_table({"x": [cell]}, **options).plain()


def names(column):
    return [column.levels[code] if code >= 0 else None for code in column.codes]


def test_numerals():
    rng = np.random.default_rng(0)
    values = rng.normal(size=300) * 10.0 ** rng.integers(-3, 14, 300)
    cells = [f"{value:.{rng.choice([0, 1, 2, 4, 17])}f}" for value in values]
    quick = [shortcut(cell).numbers([0]).item() for cell in cells]
    assert_array_equal(quick, parsed(cells).numbers("x"))


@pytest.mark.parametrize("cell", ["1.234", "-12.345", "007", "1,5", "1.", "٣", "1\n", "9" * 16])
def test_a_numeral_in_doubt_is_left_to_the_table(cell):
    assert shortcut(cell).numbers([0]) == np.inf


def test_a_decimal_comma_turns_the_numerals_off():
    assert shortcut("1.5", decimal=",").numbers([0]) == np.inf


def test_timestamps():
    rng = np.random.default_rng(0)
    moments = rng.integers(-(10**15), 3 * 10**15, 300).astype("datetime64[us]")
    cells = [
        np.datetime_as_string(moment, rng.choice(["m", "s", "ms", "us"]))
        + rng.choice(["", "Z", "+05:30", "-08:00"])
        for moment in moments
    ]
    quick = [shortcut(cell).days(0)[0] for cell in cells]
    assert_array_equal(quick, parsed(cells).dates("x"))


@pytest.mark.parametrize("known", [["a", "b"], ["1", "2.5", "10"], ["01", "02"], ["no", "yes"]])
def test_new_levels(known):
    codes = {level: code for code, level in enumerate(known)}
    for cell in ["0", "1", "01", "010", "7", "9" * 20, "4th", "1kg", "10-12", "2024-01-31"]:
        assert names(shortcut(cell).words(0, codes)) == names(parsed([cell]).levels("x", known))


@pytest.mark.parametrize("spelling", [str.lower, str.upper, " {} ".format])
def test_a_column_of_markers(spelling):
    for marker, known in product(sorted(NUMBER_MARKERS), [[], ["+", "0"], ["GB", "US"]]):
        cells = [spelling(marker), None]
        quick, full = read_table({"x": cells}), parsed(cells)
        assert names(quick.levels("x", known)) == names(full.levels("x", known))
        if not known:
            assert type(quick.column("x")) is type(full.column("x"))
            assert_array_equal(quick.numbers("x"), full.numbers("x"))
            assert_array_equal(quick.dates("x"), full.dates("x"))
        assert quick.notes == full.notes
