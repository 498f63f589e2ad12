"""The less common types of pandas, Arrow, polars and Dask are read as what they stand for."""

import datetime as dt
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from large import assert_same_fit
from numpy.testing import assert_array_equal
from oracles import customers

import ogive
from ogive._util.errors import InputError
from ogive.tables.formats.reader import read_table
from ogive.tables.frames import frame_table

INDIA = dt.timezone(dt.timedelta(hours=5, minutes=30))
NOON = pd.Series(pd.to_datetime(["1970-01-01 17:30", None])).dt.tz_localize(INDIA)
MONTHS = pd.Series(pd.PeriodIndex(["1970-02", None], freq="M"))
ORDERED = pa.array(pd.Categorical(["a", None, "b"], ["b", "a"], ordered=True))


def backed(array):
    return pd.Series(pd.arrays.ArrowExtensionArray(array))


@pytest.mark.parametrize("read", [frame_table, read_table])
@pytest.mark.parametrize(
    ("column", "value", "is_date"),
    [
        (NOON, 0.5, True),
        (pa.array(NOON), 0.5, True),
        (backed(pa.array(NOON)), 0.5, True),
        (MONTHS, 31, True),
        (MONTHS.astype(object), 31, True),
        (pa.array(MONTHS), 31, True),
        (backed(pa.array([dt.date(9999, 12, 31), None])), 2_932_896, True),
        (backed(pa.array([Decimal("1.25"), None])), 1.25, False),
        (backed(pa.array([2**63, None], pa.uint64())), 2.0**63, False),
        (pa.chunked_array([[], [7], [None]], pa.int8()), 7, False),
        (pc.run_end_encode(pa.array([1.5, None])), 1.5, False),
        (pl.Series([Decimal("1.25"), None], dtype=pl.Object), 1.25, False),
    ],
)
def test_a_value_and_a_gap(read, column, value, is_date):
    found = read({"x": column}).column("x")
    assert_array_equal(found.values, [value, np.nan])
    assert found.is_date == is_date


def test_decimals_among_other_numbers():
    assert frame_table({"x": [Decimal("0.5"), 2, 1.5]}).column("x").values.tolist() == [0.5, 2, 1.5]


@pytest.mark.parametrize("read", [frame_table, read_table])
@pytest.mark.parametrize(
    "column",
    [
        ["é".encode(), None, b"b"],
        ["é".encode(), None, "b"],
        pd.Categorical(["é".encode(), None, b"b"]),
        pl.Series(["é".encode(), None, b"b"]),
        pa.array(["é".encode(), None, b"b"]),
        pa.array(["é", None, "b"], pa.string_view()),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (["é", None], ["b"])]),
        pa.array(["é", None, "b"]).dictionary_encode(null_encoding="encode"),
        backed(pa.array(["é", None, "b"]).dictionary_encode()),
    ],
)
def test_text_however_it_is_stored(read, column):
    found = read({"x": column}).column("x")
    assert (found.levels, found.codes.tolist()) == (("b", "é"), [1, -1, 0])


def test_bytes_that_are_no_text_are_refused():
    with pytest.raises(InputError, match="'x' has bytes that are not UTF-8"):
        read_table({"x": [b"\xff\xd8"]}).column("x")


def test_dictionaries_are_levels_with_the_gaps_of_text_and_any_order():
    for column in (ORDERED, pa.chunked_array([ORDERED]), backed(ORDERED)):
        assert read_table({"x": column}).column("x").levels == ("b", "a")
    words = read_table({"x": pa.array(["no", "N/A", "no ", "yes"]).dictionary_encode()})
    assert words.column("x").codes.tolist() == [0, -1, 0, 1]
    for cells in ([10, 2], ["10", "2"]):
        assert read_table({"x": pa.array(cells).dictionary_encode()}).column("x").levels == (
            "2",
            "10",
        )


def test_names():
    labels = pd.MultiIndex.from_tuples([("y", ""), ("x", "mean"), ("x", 2)])
    table = read_table(pd.DataFrame([[1, 2, 3]], columns=labels))
    assert table.names == ("y", "('x', 'mean')", "('x', 2)")
    assert [table.numbers(name)[0] for name in table.names] == [1, 2, 3]
    table = read_table(pd.DataFrame([[1, 2, 3]], columns=[2, 0.5, dt.date(2024, 1, 1)]))
    assert [table.numbers(name)[0] for name in ("2", "0.5", "2024-01-01")] == [1, 2, 3]
    filtered = pa.table(pd.DataFrame({"x": [1, 2, 3]}, index=[4, 9, 2]))
    for source in (filtered, filtered.to_batches()[0], filtered.to_reader()):
        assert read_table(source).names == ("x",)


def test_series_are_matched_by_index():
    x, y = pd.Series([1, 2, 3], list("abc")), pd.Series([30, 10, 20], list("cab"))
    assert read_table({"x": x, "y": y}).numbers("y").tolist() == [10, 20, 30]
    assert read_table({"y": y, "z": [1, 2, 3]}).numbers("y").tolist() == [30, 10, 20]
    for columns, cause in [
        ({"x": x, "y": y.reset_index(drop=True)}, "with other labels"),
        ({"x": x, "y": y[:2]}, "with other labels"),
        ({"x": x.set_axis([0, 0, 1]), "y": y.set_axis([0, 1, 0])}, "whose labels repeat"),
        ({"x": x, "y": y, "z": [1, 2, 3]}, "could follow either"),
    ]:
        with pytest.raises(InputError, match=f"'x' and 'y' each have their own index, .*{cause}"):
            read_table(columns)


def test_a_dask_frame_is_read_as_in_memory(tmp_path):
    rng, table = np.random.default_rng(0), customers(600)
    stamps = pd.Series(pd.to_datetime(rng.integers(10**9, 2 * 10**9, 600), unit="s"))
    table = table.assign(
        plan=pd.Categorical(table.plan, ["pro", "basic", "plus"], ordered=True),
        region=table.region.str.encode("utf-8"),
        spend=table.spend.astype(str).map(Decimal),
        age=table.age.astype("Int64").mask(table.index < 5),
        seen=stamps.dt.tz_localize(INDIA),
        month=stamps.sample(frac=1, random_state=0, ignore_index=True).dt.to_period("M"),
        unused=[[1]] * 600,
    )
    formula = "churn ~ plan + region + spend + age + seen + month"
    expected = ogive.fit(formula, table)
    with dask.config.set({"dataframe.convert-string": False}):
        assert_same_fit(ogive.fit(formula, dd.from_pandas(table, 3)), expected)
    for k in range(2):
        table[["churn", "plan", "seen"]][k::2].to_parquet(tmp_path / f"{k}.parquet", index=False)
    formula = "churn ~ plan + seen"
    assert_same_fit(ogive.fit(formula, dd.read_parquet(tmp_path)), ogive.fit(formula, table))


def test_categories_that_dask_does_not_know_stay_categories():
    table, formula = customers(600).assign(ward=np.repeat([10, 9, 2], 200)), "churn ~ ward + plan"
    kinds = {"ward": "category", "plan": "category"}
    found = ogive.fit(formula, dd.from_pandas(table, 3).astype(kinds))
    assert found.coefficient_table().term[1:3].tolist() == ["ward[T.9]", "ward[T.10]"]
    assert_same_fit(found, ogive.fit(formula, table.astype(kinds)))
