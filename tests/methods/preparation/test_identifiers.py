"""Identifiers are told by their values, alike in one block and in many."""

from functools import reduce
from itertools import combinations
from operator import add

import numpy as np
import pytest

import ogive
from ogive.methods.preparation.identifiers import is_identifier
from ogive.tables.columns import Numbers
from ogive.tables.formats.reader import read_table
from ogive.tables.summaries import summarise

IDENTIFIERS = {
    "position": lambda rng, n: np.arange(n),
    "ticket": lambda rng, n: 5000 + rng.permutation(n),
    "filtered": lambda rng, n: np.sort(rng.choice(4 * n, n, replace=False)),
    "by_site": lambda rng, n: np.arange(n) + 10**6 * rng.choice([1, 2, 2, 2, 3], n),
    "one_entered_twice": lambda rng, n: np.maximum(np.arange(n), 1),
    "customer": lambda rng, n: 100_000 + rng.choice(900_000, n, replace=False),
    "AccountNo": lambda rng, n: 4 * 10**9 + rng.choice(10**8, n, replace=False),
    "key": lambda rng, n: rng.choice(10**9, n, replace=False),
    "userId": lambda rng, n: rng.integers(-(2**62), 2**62, n),
    "id": lambda rng, n: rng.choice(10**5, n, replace=False) * 10 ** rng.integers(0, 4, n) + 7,
}
MEASURES = {
    "normal": lambda rng, n: rng.normal(5000, 1200, n).round(),
    "wide": lambda rng, n: rng.normal(5e8, 1e8, n).round(),
    "skewed": lambda rng, n: rng.lognormal(13, 0.7, n).round(),
    "even": lambda rng, n: rng.integers(1000, 3000, n),
    "few": lambda rng, n: rng.integers(0, 12, n),
    "fractions": lambda rng, n: rng.random(n),
    "doses": lambda rng, n: 5 * np.arange(n) if n < 50 else 5 * (np.arange(n) // 2),
}


def verdicts(name, values):
    """Of the whole column, and of the sum of its blocks."""
    values = np.asarray(values, float)
    blocks = [summarise([Numbers(block)], None)[0] for block in np.array_split(values, 7)]
    (whole,) = summarise([Numbers(values)], np.full(len(values), 0.3))
    return [is_identifier(name, summary) for summary in (whole, reduce(add, blocks))]


@pytest.mark.parametrize("rows", [300, 5000])
@pytest.mark.parametrize("name", IDENTIFIERS)
def test_identifiers(name, rows):
    assert verdicts(name, IDENTIFIERS[name](np.random.default_rng(0), rows)) == [True, True]


@pytest.mark.parametrize("rows", [30, 60, 300, 5000])
@pytest.mark.parametrize("kind", MEASURES)
def test_a_measure_stays_whatever_its_name(kind, rows):
    values = MEASURES[kind](np.random.default_rng(0), rows)
    for name in ("price_index", "bmi_index", "index", "key", "copy_number", "income"):
        assert verdicts(name, values) == [False, False], name


def prefixed(rng, n, prefixes, digits):
    return rng.choice(prefixes, n) * 10**digits + rng.integers(
        2 * 10 ** (digits - 1), 10**digits, n
    )


LONG_NUMBERS = {
    "three areas": lambda rng, n: prefixed(rng, n, [408, 415, 510], 7),
    "with a country": lambda rng, n: prefixed(rng, n, [1212, 1646, 1917], 7),
    "a whole country": lambda rng, n: prefixed(rng, n, rng.integers(201, 990, 300), 7),
    "mobiles": lambda rng, n: prefixed(rng, n, [447], 9),
    "cards": lambda rng, n: prefixed(rng, n, [411111, 453201, 552233], 10),
    "some are 0": lambda rng, n: prefixed(rng, n, [408, 510], 7) * (np.arange(n) % 40 > 0),
}
LONG_MEASURES = {
    "seconds": lambda rng, n: rng.integers(1.6e9, 1.7e9, n),
    "two campaigns": lambda rng, n: rng.choice([16, 17], n) * 10**11 + rng.integers(0, 1e9, n),
    "microseconds": lambda rng, n: rng.integers(1.6e15, 1.7e15, n),
    "as digits": lambda rng, n: prefixed(rng, n, [20240105, 20240612], 6),
    "revenue": lambda rng, n: rng.lognormal(22, 1.2, n).round(),
    "one decade": lambda rng, n: (10 ** rng.uniform(9, 10, n)).round(),
    "budget": lambda rng, n: rng.integers(2e9, 6e9, n),
    "rounded": lambda rng, n: rng.integers(2e8, 6e8, n) * 1000,
    "hertz": lambda rng, n: rng.normal(4.3e11, 1e9, n).round(),
    "northing": lambda rng, n: prefixed(rng, n, [54, 57], 5),
}


@pytest.mark.parametrize("rows", [300, 5000])
@pytest.mark.parametrize("kind", LONG_NUMBERS)
def test_telephone_and_card_numbers_whatever_their_name(kind, rows):
    assert verdicts("x", LONG_NUMBERS[kind](np.random.default_rng(0), rows)) == [True, True]


@pytest.mark.parametrize("rows", [100, 5000])
@pytest.mark.parametrize("kind", LONG_MEASURES)
def test_long_measures_stay(kind, rows):
    values = LONG_MEASURES[kind](np.random.default_rng(0), rows)
    for name in ("x", "account_balance", "card_limit", "phone_seconds", "last_contact"):
        assert verdicts(name, values) == [False, False], name


@pytest.mark.parametrize("name", ["phone", "Tel. No", "HomePhone2", "acct_no", "card number"])
def test_a_name_tells_shorter_and_repeated_numbers(name):
    rng = np.random.default_rng(0)
    assert verdicts(name, np.repeat(prefixed(rng, 200, [35, 38], 5), 4)) == [True, True]
    assert verdicts(name, rng.integers(0, 2, 200)) == [False, False]
    assert verdicts(name, rng.lognormal(16, 1, 200).round()) == [False, False]


def test_a_name_counts_only_where_the_values_leave_it_open():
    assert verdicts("row_index", range(20)) == verdicts("id", range(20)) == [True, True]
    assert verdicts("year", range(2000, 2020)) == [False, False]
    assert verdicts("dose", range(0, 1500, 5)) == [False, False]
    assert verdicts("pipe_id", MEASURES["normal"](np.random.default_rng(0), 200)) == [False, False]


def test_repeats_in_other_blocks_count():
    assert verdicts("id", np.tile(np.arange(0, 9000, 3), 7)) == [False, False]


def test_texts():
    def identifies(cells):
        return is_identifier("x", *summarise([read_table({"x": cells}).column("x")], None))

    assert identifies([f"user{k}@example.org" for k in range(100)])
    assert identifies([f"Surname{k}, Name{k % 9}" for k in range(100)])
    assert not identifies([f"shop {k // 4}" for k in range(100)])
    assert not identifies([";".join(some) for some in combinations("abcdefghi", 3)])


def test_a_column_of_names_is_offered_as_free_text():
    names = [f"Surname{chr(97 + k % 26)}{chr(97 + k // 26)}, Mrs. Ann" for k in range(100)]
    table = {"name": names, "code": [f"A {k}" for k in range(100)], "x": np.arange(100) % 7}
    summary = ogive.fit("y", table | {"y": np.arange(100) % 2}).summary()
    notes = " ".join(str(summary).split())
    assert "'name': it looks like an identifier. To use its words, name it in text" in notes
    assert notes.count("looks like an identifier") == 2
    assert notes.count("To use its words") == 1


def test_a_numbering_beyond_the_whole_doubles():
    assert verdicts("n", 2.0**53 + np.arange(3000)) == [True, True]
