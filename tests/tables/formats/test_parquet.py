"""Parquet files, and folders of files: partitioned, or kept as Delta tables."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

import ogive
from ogive import InputError
from ogive.tables.formats.reader import read_table
from ogive.tables.formats.table_chunk import concat_chunks
from ogive.tables.sources.opening import opened

ORDER = ["low", "mid", "high"]


@pytest.fixture(params=["whole", "streamed"])
def stored(request, tmp_path):
    """Save some rows, repeated often enough to be streamed, and read the first back."""

    def stored(table, **options):
        longer = table.take(np.arange(30_000) % len(table))
        parquet.write_table(longer, tmp_path / "t.parquet", row_group_size=7000, **options)
        if request.param == "whole":
            return read_table(tmp_path / "t.parquet").take(slice(len(table)))
        with opened(tmp_path / "t.parquet", memory="1MB") as parts:
            return concat_chunks(list(parts.chunks(parts.names))).table().take(slice(len(table)))

    return stored


def put(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), path)


def test_only_an_ordered_dictionary_is_more_than_text(stored):
    frame = pd.DataFrame({"o": pd.Categorical(["high", None, "low"], ORDER, ordered=True)})
    frame["u"] = pd.Categorical(["b", "N/A", "a "], ["b", "a ", "N/A"])
    table = stored(pa.Table.from_pandas(frame))
    assert (table.column("o").levels, table.column("o").codes.tolist()) == ((*ORDER,), [2, -1, 0])
    assert (table.column("u").levels, table.column("u").codes.tolist()) == (("a", "b"), [1, -1, 0])


@pytest.mark.parametrize("keeps_schema", [False, True])
def test_far_dates_in_int96(stored, keeps_schema):
    days = np.array(["9999-12-31", "0001-01-01", "2020-02-02"], "datetime64[D]")
    table = pa.table({"d": days.astype("datetime64[us]")})
    found = stored(table, use_deprecated_int96_timestamps=True, store_schema=keeps_schema)
    assert_allclose(found.dates("d"), days.astype(int))


def test_zones_bytes_and_decimals(stored):
    columns = {
        "seen": pa.array([43_200_000, None], pa.timestamp("ms", "+05:30")),
        "bytes": pa.array(["Zürich".encode(), b""]),
        "raw": pa.array([b"\xff\x01", b"\xfe\x01"], pa.binary(2)),
        "price": pa.array([Decimal("0.30"), None], pa.decimal128(9, 2)),
        "vast": pa.array([Decimal("1.1"), Decimal(0)], pa.decimal256(60, 20)),
        "unused": pa.array([[1], [2, 3]]),
    }
    table = stored(pa.table(columns))
    assert_array_equal(table.dates("seen"), [0.5, np.nan])
    assert table.text("bytes").to_list() == ["Zürich", ""]
    assert len(table.column("raw").levels) == 2
    assert_array_equal(table.numbers("price"), [0.3, np.nan])
    assert table.numbers("vast").tolist() == [1.1, 0]


def test_periods_are_dates(stored):
    frame = pd.DataFrame({"p": pd.PeriodIndex(["1970-02", None], freq="M")})
    assert_array_equal(stored(pa.Table.from_pandas(frame)).dates("p"), [31, np.nan])


def test_only_a_named_index_is_a_column(stored):
    index = pd.MultiIndex.from_arrays([[5, 3], [1, 1], ["a", "b"]], names=[None, None, "shop"])
    frame = pd.DataFrame({"x": [1, 2], "__null_dask_index__": [0, 1]}, index)
    assert stored(pa.Table.from_pandas(frame)).names == ("x", "shop")


def test_an_enum_of_polars_keeps_its_order(tmp_path):
    cells = pl.Series("o", ["high", "low"] * 15_000, pl.Enum(ORDER))
    pl.DataFrame([cells, cells.cast(pl.Categorical).alias("u")]).write_parquet(tmp_path / "t.pq")
    table = read_table(tmp_path / "t.pq")
    assert (table.column("o").levels, table.column("u").levels) == ((*ORDER,), ("high", "low"))
    with opened(tmp_path / "t.pq", memory="1MB") as parts:
        assert list(parts.chunks(["o"]))[-1].table().column("o").levels == (*ORDER,)


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_files_that_each_lack_a_level_share_one_order(tmp_path, memory):
    rng, shares = np.random.default_rng(0), {}
    for k, levels in enumerate([ORDER[1:], ORDER[:2]]):
        grade = pd.Categorical(rng.choice(levels, 10_000), levels, ordered=True)
        shares[k] = pd.DataFrame({"y": rng.random(10_000) < 0.3 + 0.2 * k, "grade": grade})
        shares[k].to_parquet(tmp_path / f"{k}.parquet")
    found = ogive.fit("y", tmp_path, memory=memory).coefficient_table()
    assert found.term.tolist() == ["Intercept", "grade[T.mid]", "grade[T.high]"]
    chances = pd.concat(shares).groupby("grade").y.mean()[ORDER].to_numpy()
    odds = np.log(chances / (1 - chances))
    assert_allclose(found.estimate, odds - [0, odds[0], odds[0]], atol=1e-6)

    grade = pd.Categorical(["low"], ORDER[::-1], ordered=True)
    pd.DataFrame({"y": [True], "grade": grade}).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(InputError, match="'grade' is ordered, but"):
        ogive.fit("y", tmp_path, memory=memory)


@pytest.mark.parametrize("pattern", ["", "*", "*/*", "**/*.parquet"])
def test_partitions_and_side_files(tmp_path, pattern):
    for k, value in enumerate(["N%2FE %3D", "__HIVE_DEFAULT_PARTITION__"]):
        put(tmp_path / f"a%3Db={value}" / "part-0.parquet", x=[k])
        (tmp_path / f"a%3Db={value}" / ".part-0.parquet.crc").write_bytes(b"crc")
        (tmp_path / f"a%3Db={value}" / "_committed_1").write_text("{}")
    (tmp_path / "_SUCCESS").touch()
    put(tmp_path / "_temporary" / "part-1.parquet", x=[9])
    table = read_table(tmp_path / pattern)
    assert table.numbers("x").tolist() == [0, 1]
    assert table.text("a=b").to_list() == ["N/E =", None]


def test_one_partition_in_a_file_without_a_suffix(tmp_path):
    put(tmp_path / "year=2024" / "month=3" / "000000_0", x=[1])
    table = read_table(tmp_path)
    assert [table.numbers(name).tolist() for name in table.names] == [[1], [2024], [3]]


def test_a_model_predicts_the_folder_that_it_was_fitted_on(tmp_path):
    put(tmp_path / "g=a" / "0.parquet", y=[0, 0, 0, 1])
    put(tmp_path / "g=b" / "0.parquet", y=[0, 1])
    chances = ogive.fit("y ~ g", tmp_path).predict_proba(tmp_path)[:, 1]
    assert_allclose(chances, [0.25] * 4 + [0.5] * 2)


def commit(folder, mode="append", configuration=None, **columns):
    """Add a version to a Delta table, with rows in its partition g=a b."""
    rows = pa.table({"g": ["a b"], **columns})
    settings = {"partition_by": "g", "schema_mode": "merge", "configuration": configuration}
    write_deltalake(folder, rows, mode=mode, **settings)


def test_a_delta_table_has_only_its_current_files(tmp_path):
    commit(tmp_path, x=[0])
    commit(tmp_path, "overwrite", x=[1])
    for source in (tmp_path, tmp_path / "g=a%20b", tmp_path / "g=*" / "*.parquet"):
        table = read_table(source)
        assert table.numbers("x").tolist() == [1]
        assert table.notes[0].values["version"] == 1
    assert read_table(tmp_path).text("g").to_list() == ["a b"]


def test_a_delta_table_that_has_gained_a_column_is_refused_by_name(tmp_path):
    commit(tmp_path, x=[0])
    commit(tmp_path, x=[1], z=[1])
    with pytest.raises(InputError, match=r"Delta table .* differ in the columns 'z'"):
        read_table(tmp_path)


def test_a_delta_checkpoint_stands_for_the_commits_before_it(tmp_path):
    commit(tmp_path, x=[0])
    commit(tmp_path, "overwrite", x=[1])
    DeltaTable(tmp_path).create_checkpoint()
    commit(tmp_path, x=[2])
    (tmp_path / "_delta_log" / f"{0:020}.json").unlink()
    assert sorted(read_table(tmp_path).numbers("x")) == [1, 2]


def edit_log(folder, old, new):
    log = folder / "_delta_log" / f"{0:020}.json"
    assert old in log.read_text()
    log.write_text(log.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: edit_log(folder, "/part-", "/other-"), "not in its folder"),
        (lambda folder: edit_log(folder, '"add":', '"add":3,'), ""),
        (lambda folder: DeltaTable(folder).delete(), "no rows"),
    ],
    ids=["lost file", "damaged log", "emptied"],
)
def test_delta_tables_that_are_refused(tmp_path, spoil, cause):
    commit(tmp_path, x=[0])
    spoil(tmp_path)
    with pytest.raises(InputError, match=f"Cannot read the Delta table .*{cause}"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"delta.enableDeletionVectors": "true"}, "deletionVectors"),
        ({"delta.columnMapping.mode": "name"}, "columnMapping"),
    ],
)
def test_delta_features_that_change_what_a_file_means_are_refused(tmp_path, setting, cause):
    commit(tmp_path, configuration=setting, x=[0])
    with pytest.raises(InputError, match=f"Delta table .*{cause}"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("mark", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x.commit", "Hudi")]
)
def test_other_versioned_tables_are_refused(tmp_path, mark, name):
    put(tmp_path / "data" / "0.parquet", x=[1])
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).write_text("{}")
    for source in (tmp_path, tmp_path / "data"):
        with pytest.raises(InputError, match=f"{name} table"):
            read_table(source)
