import datetime as dt
import io
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from ogive._util.errors import InputError
from ogive.tables.formats.reader import read_table
from ogive.tables.frames import frame_table, is_frame, matrix_table

NAN = np.nan
COLUMNS = {
    "float": [0.5, None, 2.0],
    "int": [10, None, 2],
    "bool": [True, None, False],
    "text": ["b ", None, "NA"],
    "day": [dt.date(1970, 1, 3), None, dt.date(1969, 12, 31)],
    "stamp": [dt.datetime(1970, 1, 1, 12, tzinfo=dt.UTC), None, None],
    "decimal": [Decimal("1.5"), None, Decimal("2.0")],
    "empty": [None, None, None],
}
MAKERS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "arrow": pa.table,
}


@pytest.fixture(params=MAKERS)
def make(request):
    return MAKERS[request.param]


def test_types_are_taken_at_their_word(make):
    table = frame_table(make(COLUMNS))
    numbers = {
        "float": [0.5, NAN, 2],
        "int": [10, NAN, 2],
        "bool": [1, NAN, 0],
        "day": [2, NAN, -1],
        "stamp": [0.5, NAN, NAN],
        "decimal": [1.5, NAN, 2],
        "empty": [NAN] * 3,
    }
    for name, values in numbers.items():
        assert_array_equal(table.column(name).values, values)
        assert table.column(name).is_date == (name in ("day", "stamp"))
    assert table.column("text").levels == ("NA", "b ")
    assert table.column("text").codes.tolist() == [1, -1, 0]
    assert table.levels("text", ["B", "b"]).levels == ("NA", "b")
    assert repr(table.levels("int").labels) == "(2, 10)"
    assert repr(table.levels("bool").labels) == "(False, True)"
    assert table.levels("empty").is_missing.all()
    assert table.text("day").to_list() == ["1970-01-03", None, "1969-12-31"]
    with pytest.raises(InputError, match="'b ' in row 1, which is text"):
        table.numbers("text")
    with pytest.raises(InputError, match="not a date"):
        table.dates("int")


def test_read_table_reads_text_as_in_a_file(make):
    table = read_table(make(COLUMNS | {"price": ["1,5", "n/a", "2"]}))
    assert table.column("text").codes.tolist() == [0, -1, -1]
    assert table.column("bool").labels == (False, True)
    assert_array_equal(table.column("price").values, [1.5, NAN, 2])


def test_parquet(read):
    saved = io.BytesIO()
    pd.DataFrame({"x": [1.5, 2.5, 3]}, index=[4, 9, 2]).to_parquet(saved)
    table = read(saved.getvalue())
    assert (table.names, table.numbers("x").tolist()) == (("x",), [1.5, 2.5, 3])
    with pytest.raises(InputError, match="as Parquet"):
        read(saved.getvalue()[:-20])


def test_time_zones_become_utc(make):
    stamps = pd.to_datetime(["1970-01-01 21:00"]).tz_localize("Asia/Tokyo").to_pydatetime()
    assert frame_table(make({"x": list(stamps)})).dates("x").tolist() == [0.5]


def test_categories_keep_their_order():
    order, cells = ["low", "mid", "high"], ["high", None, "low"]
    frame = pd.DataFrame({"x": pd.Categorical(cells, order, ordered=True)})
    for source in (frame, pa.table(frame), {"x": pl.Series(cells, dtype=pl.Enum(order))}):
        column = frame_table(source).column("x")
        assert (column.levels, column.codes.tolist()) == (tuple(order), [2, -1, 0])
    for unordered in (
        pl.Series(order, dtype=pl.Categorical),
        pa.array(order).dictionary_encode(),
    ):
        assert frame_table({"x": unordered}).column("x").levels == ("high", "low", "mid")


def test_float_columns_are_not_copied():
    matrix = np.arange(6.0).reshape(3, 2)
    assert np.shares_memory(matrix_table(matrix, ["a", "b"]).numbers("b"), matrix)
    table = frame_table(pd.DataFrame(matrix, copy=False))
    assert table.names == ("0", "1")
    assert np.shares_memory(table.take(slice(1, 3)).column("1").values, matrix)


def test_a_matrix_of_objects():
    table = matrix_table(np.array([[1, "a"], [2.5, 3]], dtype=object), ["x", "y"])
    assert table.column("x").values.tolist() == [1, 2.5]
    assert table.column("y").levels == ("3", "a")


def test_float32_levels_are_spelled_shortly():
    assert frame_table({"x": np.float32([0.1])}).levels("x").levels == ("0.1",)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"x": [1, np.inf]}, "'inf' in row 2, which is infinite"),
        ({"x": [[1], [2]]}, "unsupported type"),
        ({"x": [1j]}, "unsupported type complex"),
        (pl.DataFrame({"x": [dt.timedelta(1)]}), "unsupported type Duration"),
        ({"x": [1], "y": [1, 2]}, "'y' has length 2"),
        ({"x": 1}, "must be a list"),
        ({"x": []}, "no rows"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "Duplicate"),
        ([1, 2], "Cannot read a table from list"),
    ],
)
def test_refusals(source, message):
    with pytest.raises(InputError, match=message):
        read_table(source).column("x")


def test_options_that_cannot_apply_are_refused():
    table = read_table({"x": [1]})
    assert read_table(table) is table
    with pytest.raises(InputError, match="encoding does not apply"):
        read_table({"x": [1]}, encoding="utf-8")
    with pytest.raises(InputError, match="dates does not apply"):
        read_table(table, dates="dmy")


def test_is_frame():
    assert all(is_frame(make({"x": [1]})) for make in (pd.DataFrame, pl.DataFrame, pa.table))
    assert not any(map(is_frame, (np.ones((1, 1)), [[1]], {"x": [1]}, pd.Series([1]))))


def test_pandas_and_arrow_input_never_loads_polars():
    script = """
import sys
import pandas as pd, pyarrow as pa
from ogive.tables.frames import frame_table
frame = pd.DataFrame({"x": [1.0], "y": ["a"], "z": pd.Categorical(["b"])})
for table in map(frame_table, (frame, pa.table(frame))):
    [(table.column(name), table.levels(name, ["A"])) for name in table.names]
assert "polars" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
