"""Keys that warehouses store as decimals or UUIDs keep every digit."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import ogive
from ogive.tables.formats.reader import read_table

LONG = [10**17 + k for k in range(20)]
VAST = [10**30 + k for k in range(20)]
UUIDS = [uuid.UUID(int=2**127 + k) for k in range(20)]
KEYS = {
    "whole": (pa.array(map(Decimal, LONG), pa.decimal128(38, 0)), LONG),
    "scaled": (pa.array(map(Decimal, LONG), pa.decimal128(38, 9)), LONG),
    "vast": (pa.array(map(Decimal, VAST), pa.decimal128(38, 0)), VAST),
    "bignumeric": (pa.array(map(Decimal, LONG), pa.decimal256(76, 38)), LONG),
    "uuid": (pa.array([key.bytes for key in UUIDS], pa.uuid()), UUIDS),
}


@pytest.mark.parametrize(("column", "keys"), KEYS.values(), ids=KEYS)
def test_files_and_frames(tmp_path, column, keys):
    table = pa.table({"id": column.take([*range(20), None])})
    parquet.write_table(table, tmp_path / "t.parquet")
    objects = pd.DataFrame({"id": table["id"].to_pylist()})
    for source in (tmp_path / "t.parquet", table, objects):
        assert read_table(source).text("id").to_list() == [*map(str, keys), None]


def test_polars_and_python_integers():
    for column in (pl.Series(VAST, dtype=pl.Int128), pd.Series(VAST, dtype=object)):
        table = read_table({"id": column})
        assert table.levels("id").levels == tuple(map(str, VAST))
        assert table.numbers("id").tolist() == [1e30] * 20


def test_binary_keys_are_hexadecimal(tmp_path):
    column = pa.array([key.bytes for key in UUIDS], pa.binary(16))
    parquet.write_table(pa.table({"id": column}), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").text("id").to_list() == [key.hex for key in UUIDS]


@pytest.mark.parametrize("kind", ["whole", "uuid"])
def test_as_clusters_and_streamed_categories(tmp_path, kind):
    rng = np.random.default_rng(0)
    group = rng.integers(0, 20, 20_000)
    columns = {"x": rng.normal(size=20_000), "y": rng.logistic(size=20_000) < group / 10 - 1}
    path = tmp_path / "t.parquet"
    parquet.write_table(pa.table(columns | {"id": KEYS[kind][0].take(group)}), path)
    numbered = columns | {"id": group}
    clustered, expected = (ogive.fit("y ~ x", data, cluster="id") for data in (path, numbered))
    assert clustered.coefficients[0].se == pytest.approx(expected.coefficients[0].se)
    streamed = ogive.fit("y ~ C(id)", path, memory="1MB")
    assert streamed.loglik == pytest.approx(ogive.fit("y ~ C(id)", numbered).loglik)
