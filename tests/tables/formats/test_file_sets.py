"""Folders whose files store one column in different types, and folders that give columns."""

import datetime as dt
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

import ogive
from ogive import InputError
from ogive.tables.formats.reader import read_table

ROWS = 6000
VALUES = {
    "timestamp": pa.array([dt.datetime(2024, month, 1, 12) for month in (1, 2, 4)]),
    "date": pa.array([dt.date(2024, month, 1) for month in (1, 2, 4)]),
    "boolean": pa.array([True, False, True]),
    "text": pa.array(["a", "b", "c"]),
    "ordered": pa.array(pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], True)),
}
EMPTY = {
    "nan": pa.array([np.nan] * ROWS),
    "text": pa.array([None, ""] * (ROWS // 2)),
    "integer": pa.nulls(ROWS, pa.int32()),
    "null": pa.nulls(ROWS),
}


def save(path, column):
    rng = np.random.default_rng(0)
    table = pa.table({"y": rng.random(len(column)) < 0.4, "x": rng.normal(size=len(column))})
    parquet.write_table(table.append_column("c", column), path)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "memory"), [("0", None), ("0", "1MB"), ("2", "1MB")])
@pytest.mark.parametrize("values", VALUES.values(), ids=VALUES)
def test_an_empty_column_has_no_say(tmp_path, values, name, memory):
    save(tmp_path / "1.parquet", values.take(np.arange(ROWS) % 3))
    expected = ogive.fit("y ~ x + c", tmp_path / "1.parquet").coefficient_table()
    for kind, empty in EMPTY.items():
        save(tmp_path / f"{name}-{kind}.parquet", empty)
    table = ogive.fit("y ~ x + c", tmp_path, memory=memory).coefficient_table()
    assert table.term.tolist() == expected.term.tolist()
    assert_allclose(table.estimate, expected.estimate, rtol=1e-6)


def test_long_keys_stay_whole(tmp_path):
    save(tmp_path / "1.parquet", pa.array([10**17, 10**17 + 1]))
    save(tmp_path / "2.parquet", EMPTY["nan"])
    assert read_table(tmp_path).levels("c").labels == (10**17, 10**17 + 1)


def test_types_that_agree_in_meaning(tmp_path):
    save(tmp_path / "1.parquet", pa.array([dt.date(1970, 1, 2)]))
    save(tmp_path / "2.parquet", pa.array([dt.datetime(1970, 1, 3, 12)]))
    assert read_table(tmp_path).column("c").values.tolist() == [1, 2.5]
    save(tmp_path / "3.parquet", pa.array(["1970-01-05"]))
    assert read_table(tmp_path).column("c").values.tolist() == [1, 2.5, 4]


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize(
    "values", [VALUES["date"], pa.array([[1], [2], [3]])], ids=["date", "list"]
)
def test_a_conflict_matters_only_if_the_column_is_used(tmp_path, values, memory):
    save(tmp_path / "1.parquet", values.take(np.arange(ROWS) % 3))
    save(tmp_path / "2.parquet", pa.array(np.arange(ROWS) / 2))
    assert ogive.fit("y ~ x", tmp_path, memory=memory).n == 2 * ROWS
    with pytest.raises(InputError, match=r"'c' is stored as .*1.parquet and Float64 in"):
        ogive.fit("y ~ x + c", tmp_path, memory=memory)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_one_partition_has_the_columns_of_a_model_that_was_fitted_on_many(tmp_path, suffix):
    for site, y in [("a", [0, 0, 0, 1]), ("b", [0, 1])]:
        (folder := tmp_path / f"site={site}" / "rows").mkdir(parents=True)
        write = getattr(pl.DataFrame({"y": y}), f"write_{suffix.replace('jsonl', 'ndjson')}")
        write(folder / f"part.{suffix}")
    model = ogive.fit("y ~ site", tmp_path)
    for path in (folder.parent, folder, folder / f"*.{suffix}", folder / f"part.{suffix}"):
        assert model.predict_proba(path)[:, 1] == pytest.approx([0.5, 0.5])
        assert ogive.evaluate(model, path).metrics.log_loss == pytest.approx(math.log(2))
        assert read_table(path).names == ("y",)  # a fit has no use for a constant
