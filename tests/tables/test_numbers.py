import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import worded

from ogive._util.errors import InputError

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2.5 ", "-3e2", "+4", ".5"], [1, 2.5, -300, 4, 0.5]),
        (["1", "", "NA", "n/a", "#DIV/0!", "-", "NaN", "None", "?"], [1] + [NAN] * 8),
        (["1,5", "2", "1.234,5", "1\u00a0234,5", "1,5E3"], [1.5, 2, 1234.5, 1234.5, 1500]),
        (["1,234.5", "1'234.5", "12,34,567", "1 234"], [1234.5, 1234.5, 1234567, 1234]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1.234", "2.345", "950", "800", "75"], [1234, 2345, 950, 800, 75]),
        (["$1,200", "-$5", "$-6", "($7)", "$ -"], [1200, -5, -6, -7, 0]),
        (["12,50 €", "3 €"], [12.5, 3]),
        (["12%", "0", "7.5 %"], [12, 0, 7.5]),
        (["70 kg", "82.5kg"], [70, 82.5]),
        (["−1", "2-", "(3)", "４"], [-1, -2, -3, 4]),
        (["", "NA"], [NAN, NAN]),
        (["5", "07", "12.5"], [5, 7, 12.5]),
    ],
)
def test_spellings(written, cells, values):
    assert_array_equal(written(cells).column("x").values, values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "12o0", "4"], "'x' has '12o0' in line 4, which is not a number"),
        ([*range(500), *["refused"] * 200], "'refused' in line 502.*200 such cells"),
        (["1", "inf"], "'inf' in line 3, which is infinite"),
        (["1.5", "1e999"], "infinite"),
        (["1,234", "5,678"], "ambiguous.*decimal='.'"),
        (["1.5", "2.5", "3,5"], "'3,5' in line 4, which does not agree"),
        (["$1", "€2"], "'€2' in line 3.*same unit"),
        (["12%", "0.15"], "'0.15' in line 3.*same unit"),
        (["1", "2", "1$2"], "not a number"),
    ],
)
def test_refusals(written, cells, message):
    with pytest.raises(InputError, match=message):
        written(cells).column("x")


def test_a_late_decimal_and_a_late_marker_count(written):
    values = written([*range(3000), "0.5", " NA"]).column("x").values
    assert_array_equal(values[-3:], [2999, 0.5, NAN])


def test_the_flag_settles_the_decimal_mark(written):
    assert written(["1,234"], decimal=",").numbers("x")[0] == 1.234
    assert written(["1,234"], decimal=".").numbers("x")[0] == 1234
    assert written(["1.234"], decimal=",").numbers("x")[0] == 1234
    with pytest.raises(InputError, match="does not agree with decimal=','"):
        written(["1.5"], decimal=",").column("x")


def test_the_rest_of_the_file_settles_the_decimal_mark(read):
    table = read("x;y\n1.234;0,5\n")
    assert table.numbers("x")[0] == 1234
    assert "'1.234', read as 1234" in worded(table.notes)[0]
    assert read('x,y\n"1,234",2\n').numbers("x")[0] == 1234
    with pytest.raises(InputError, match="decimal="):
        read("x;y\n1.234;2\n").numbers("x")


def test_percent_signs_are_remarked(written):
    table = written(["12%"])
    table.column("x")
    assert worded(table.notes) == ("Column 'x' is in %: '12%' was read as 12.",)


def test_a_typo_matters_only_when_its_column_is_read(written):
    assert written(["1", "2", "oops"]).numbers("n").sum() == 3


def test_numbers_reads_truth_values_and_refuses_other_words(written):
    assert_array_equal(written(["TRUE", "false", "NA"]).numbers("x"), [1, 0, NAN])
    assert_array_equal(written(["007", "010"]).numbers("x"), [7, 10])
    with pytest.raises(InputError, match="'red' in line 2"):
        written(["red"]).numbers("x")
