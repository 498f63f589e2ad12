"""Arrow streams and Feather files, which are read once and streamed if they are large."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import ogive
from ogive import InputError
from ogive.tables.sources.chunked_table import StreamedTable
from ogive.tables.sources.opening import opened

ROWS = 8000
FORMULA = "y ~ x + site + ward + grade"


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    grades = pa.array(rng.integers(0, 3, ROWS, np.int8))
    return pa.table(
        {
            "y": rng.logistic(size=ROWS) < x,
            "x": pa.array(x, mask=rng.random(ROWS) < 0.01),
            "site": pa.array(rng.choice(["north", "south", "N/A"], ROWS)).dictionary_encode(),
            "ward": pa.array(rng.choice(["10", "20", "30"], ROWS)).dictionary_encode(),
            "grade": pa.DictionaryArray.from_arrays(grades, ["low", "mid", "high"], ordered=True),
            "tags": [[1]] * ROWS,
        }
    )


class OnlyAStream:
    """A table that has nothing but the interface, and can be read only once."""

    def __init__(self, rows):
        self._readers = [rows.to_reader(700)]

    def __arrow_c_stream__(self, requested_schema=None):
        return self._readers.pop().__arrow_c_stream__(requested_schema)


def estimates(analysis):
    return {row.term: row.estimate for row in analysis.coefficients}


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("stream", [OnlyAStream, pa.Table.to_reader])
def test_a_stream_is_its_table(rows, stream, memory):
    expected = ogive.fit(FORMULA, rows)
    fitted = ogive.fit(FORMULA, stream(rows), memory=memory)
    assert estimates(fitted) == pytest.approx(estimates(expected))
    reading = {"memory": memory} if memory else {}
    assert_allclose(expected.predict_proba(stream(rows), **reading), expected.predict_proba(rows))
    evaluated = ogive.evaluate(expected, stream(rows), **reading)
    assert evaluated.metrics.log_loss == pytest.approx(expected.metrics.log_loss)
    with pytest.raises(InputError, match="'tags' has the unsupported type list"):
        ogive.fit("y ~ tags", stream(rows), memory=memory)


def test_a_large_stream_is_cut_into_chunks(rows):
    with opened(rows.to_reader(), memory="1MB") as table:
        assert isinstance(table, StreamedTable)
        lengths = [len(chunk) for chunk in table.chunks(["x"])]
    assert sum(lengths) == ROWS
    assert max(lengths) < ROWS / 4


def test_a_duckdb_relation(rows):
    expected = ogive.fit("y ~ x", rows)
    with duckdb.connect() as connection:
        relation = connection.from_arrow(rows.select(["y", "x"])).filter("x IS NOT NULL")
        for memory in (None, "1MB"):
            fitted = ogive.fit("y", relation.order("random()"), memory=memory)
            assert estimates(fitted) == pytest.approx(estimates(expected))
        y = rows.drop_null()["y"].to_numpy()
        estimator = ogive.LogisticRegression(C=np.inf).fit(relation.select("x"), y)
        risks = expected.predict_proba(relation)
        assert_allclose(estimator.predict_proba(relation.select("x")), risks, rtol=1e-6)


def test_a_stream_that_was_read_before_or_breaks_off(rows):
    reader = rows.to_reader()
    reader.read_all()
    with pytest.raises(InputError, match=r"no rows in the Arrow stream\. Was it read before"):
        ogive.fit("y", reader)

    def batches():
        yield from rows.to_batches()
        raise ConnectionError("the server went away")

    for memory in (None, "1MB"):
        with pytest.raises(InputError, match=r"Cannot read the Arrow stream.*server went away"):
            ogive.fit("y", pa.RecordBatchReader.from_batches(rows.schema, batches()), memory=memory)


def test_a_column_is_no_table():
    with pytest.raises(InputError, match="Cannot read a table from Series"):
        ogive.fit("y", pl.Series("y", [0, 1]))


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_feather_file_is_read_as_parquet_is(rows, tmp_path, writer, memory):
    from pyarrow.parquet import write_table

    write_table(rows, tmp_path / "rows.parquet")
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with writer(str(tmp_path / "rows"), rows.schema, options=options) as file:
        file.write_table(rows, 3000)
    fitted = ogive.fit(FORMULA, tmp_path / "rows", memory=memory)
    expected = ogive.fit(FORMULA, tmp_path / "rows.parquet")
    assert estimates(fitted) == pytest.approx(estimates(expected))

    (tmp_path / "cut").write_bytes((tmp_path / "rows").read_bytes()[:-5000])
    with pytest.raises(InputError, match=r"Cannot read .*cut"):
        ogive.fit(FORMULA, tmp_path / "cut", memory=memory)


def test_feather_files_must_agree_on_their_columns(tmp_path):
    pl.DataFrame({"y": [0, 1], "a": ["u", "v"]}).write_ipc(tmp_path / "1.feather")
    pl.DataFrame({"y": [0, 1], "b": ["u", "v"]}).write_ipc(tmp_path / "2.feather")
    with pytest.raises(InputError, match="differ in the columns 'a', 'b'"):
        ogive.fit("y", tmp_path)
