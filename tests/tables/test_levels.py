from itertools import product

import pytest
from oracles import worded

from ogive import InputError
from ogive.tables.formats.reader import read_table


def cells_of(column):
    return [column.levels[code] if code >= 0 else None for code in column.codes]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["yes", "YES", " yes ", "No"], ["yes", "yes", "yes", "No"]),
        (["a", "A"], ["a", "A"]),
        (["New  York", "New\u00a0York", "café", "cafe\u0301"], ["New York"] * 2 + ["café"] * 2),
        (["DE", "NA", "US", "N/A"], ["DE", "NA", "US", None]),
        (["red", "NA", "", "null", "?"], ["red", None, None, None, None]),
        (["TRUE", "FALSE", "NA"], ["TRUE", "FALSE", None]),
        (["M", "F", "NA"], ["M", "F", None]),
        (["Mild", "None"], ["Mild", "None"]),
        (["yes", "no", "None"], ["yes", "no", None]),
        (["+", "-"], ["+", "-"]),
        (["Na", "Cl"], ["Na", "Cl"]),
        (["00123", "45678"], ["00123", "45678"]),
        (["0", "1", "2", "3+"] * 3, ["0", "1", "2", "3+"] * 3),
    ],
)
def test_text_columns(written, cells, expected):
    column = written(cells).column("x")
    assert cells_of(column) == expected
    assert column.levels == column.labels == tuple(sorted(set(expected) - {None}))


def test_decisions_are_remarked(written):
    table = written(["DE", "DE", "de", "NA"])
    table.column("x")
    assert worded(table.notes) == (
        "Column 'x' has other spellings of a level: 'de'. "
        "They were merged, so 'de' counts as 'DE'.",
        "Column 'x' has 'NA', kept as a level and not read as missing.",
    )


def test_numbers_as_levels_are_canonical_and_in_numeric_order(written):
    column = written(["10", "2.0", "2", "NA"]).levels("x")
    assert (column.levels, column.labels) == (("2", "10"), (2, 10))
    assert column.codes.tolist() == [1, 0, 0, -1]
    assert written(["0,5", "1"]).levels("x").labels == (0.5, 1.0)


def test_long_identifiers_stay_apart(written):
    cells = ["90071992547409921", "90071992547409922"]
    assert cells_of(written(cells).levels("x")) == cells


@pytest.mark.parametrize(
    ("cells", "known", "expected"),
    [
        (["RED ", "green"], ["Red"], ["Red", "green"]),
        (["Yes", "yes", "YES"], ["Yes", "yes"], ["Yes", "yes", "YES"]),
        (["a"], ["A"], ["a"]),
        (["1.0", "2"], ["1", "x"], ["1", "2"]),
        (["123"], ["00123"], ["00123"]),
        (["1.10"], ["1.1", "1.10", "x"], ["1.10"]),
        (["NA"], ["DE", "NA"], ["NA"]),
        (["NA"], ["red"], [None]),
        (["1", "none"], ["1", "None"], ["1", "None"]),
        (["TRUE", "0"], ["False", "True"], ["True", "False"]),
    ],
)
def test_known_levels(written, cells, known, expected):
    assert cells_of(written(cells).levels("x", known)) == expected


def test_many_levels():
    names = [f"k{number}" for number in range(100_000)]
    assert cells_of(read_table({"x": names}).column("x")) == names


@pytest.mark.parametrize(
    "answers",
    [
        ["10%", "20%", "none"],
        ["0%", "5%", "None"],
        ["1", "2", "None"],
        ["10 mg", "20 mg", "null"],
        ["$5", "$9", "nil"],
        ["none", "yes"],
        ["null", "present"],
        ["het", "null", "wild type"],
    ],
)
def test_a_word_for_nothing_is_an_answer(written, answers):
    cells = [*answers, "NA"] * 10
    for table in (written(cells), read_table({"x": cells})):
        for column in (table.column("x"), table.levels("x")):
            assert sorted(column.levels) == sorted(answers)
            assert column.is_missing.sum() == 10


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "None"],
        ["-1.5", "2.5", "none"],
        ["1", "2", "null"],
        ["$5", "$9", "NULL"],
        ["east", "west", "null"],
        [*map(str, range(1, 40)), "None"],
        [*map(str, range(150, 190)), "none"],
    ],
)
def test_a_word_for_nothing_is_missing(written, cells):
    assert written(cells * 10).column("x").is_missing.sum() == 10


def test_python_s_none_among_many_keys_is_no_cluster(written):
    assert written([*map(str, range(1, 40)), "None"] * 3).levels("x").is_missing.sum() == 3


def test_none_among_many_amounts_could_be_zero(written):
    table = written([*map(str, range(1, 40)), "none"] * 3)
    with pytest.raises(InputError, match=r"'none' in line 41.*zero or a missing value"):
        table.column("x")
    assert not table.levels("x").is_missing.any()


@pytest.mark.parametrize("level", [">50K", "No", "18-25", "50%", "(other)"])
def test_a_stray_full_stop(written, level):
    table = written([level, level, f"{level}.", "else"] * 10)
    assert set(table.column("x").levels) == {level, "else"}
    assert written([f"{level}."]).levels("x", [level, "else"]).levels == (level,)


KEYS = [
    [f"0057000000Qz{block}{last}" for block in "kmnp" for last in "ABCDEabcde"],
    [f"{letter}{digit}" for letter in "AaBb" for digit in range(5)],
    [f"{digit}{letter}" for letter in "Aa" for digit in range(5)],
    [f"u-17{first}{last}" for first in "xX" for last in "abAB"],
    ["".join(letters) for letters in product("aAbB", repeat=3)],
]


@pytest.mark.parametrize("keys", KEYS)
@pytest.mark.parametrize("uneven", [False, True])
def test_keys_that_differ_in_case_stay_apart(written, keys, uneven):
    cells = [key for k, key in enumerate(keys) for _ in range(1 if uneven and k == 1 else 12)]
    assert set(written(cells).levels("x").levels) == set(keys)
    assert written([keys[0]]).levels("x", keys[1:]).levels == (keys[0],)


@pytest.mark.parametrize(
    "names", [["Site1", "Site2"], ["Type 1", "Type 2"], ["9FAB03CE7D", "77D0E1FA2B"]]
)
def test_numbered_names_in_two_cases_are_merged(written, names):
    cells = [*names, *map(str.lower, names)] * 10
    assert written(cells).column("x").levels == tuple(sorted(names))


def test_a_slip_in_a_short_code_is_merged(written):
    assert written(["A1", "B2"] * 30 + ["a1"]).column("x").levels == ("A1", "B2")


def test_a_moment_matches_its_other_spellings(written):
    cells = ["2024-01-01 00:00:00", "2024-01-01T00:00:00.000Z", "2024-02-01 17:30+09"]
    known = ["2024-01-01", "2024-02-01 08:30:00"]
    assert written(cells).levels("x", known).codes.tolist() == [0, 0, 1]


def test_letters_that_all_come_with_a_stop_and_without(written):
    assert written(["Y", "N", "Y", "N", "Y.", "N."] * 10).column("x").levels == ("N", "Y")
    assert written(["Y."]).levels("x", ["N", "Y"]).levels == ("Y",)


def test_an_inner_letter_can_be_a_code(written):
    vowels = ["hid", "hId", "had", "hAd", "hEd"]
    assert set(written(vowels * 12).levels("x").levels) == set(vowels)
    assert len(written(["eBay", "ebay", "iPhone", "iphone"] * 12).levels("x").levels) == 2
