"""SQLite and DuckDB files: the same result as a CSV file, and never a change to anything."""

import gzip
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive import InputError
from ogive.cli import main
from ogive.tables.formats.reader import read_table
from ogive.tables.formats.table_chunk import concat_chunks
from ogive.tables.sources.opening import opened

CONNECT = {"sqlite": sqlite3.connect, "duckdb": duckdb.connect}
SMALL = "CREATE TABLE t (id INTEGER, y INTEGER); INSERT INTO t VALUES (1, 0), (2, 1), (3, 1);"
ROWS = 12_000


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=CONNECT)
def engine(request):
    return request.param


def create(engine, script=SMALL):
    with closing(CONNECT[engine]("crm.db")) as connection:
        getattr(connection, "executescript", connection.execute)(script)
    return Path("crm.db")


def store(engine, frame):
    with closing(CONNECT[engine]("crm.db")) as connection:
        if engine == "sqlite":
            frame.to_sql("customers", connection, index=False)
        else:
            connection.from_df(frame).create("customers")
    return Path("crm.db")


def folder_contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_same_columns(table, expected):
    assert table.names == expected.names
    for name in expected.names:
        ours, theirs = table.column(name), expected.column(name)
        assert type(ours) is type(theirs), name
        if hasattr(theirs, "levels"):
            assert ours.levels == theirs.levels, name
            assert_array_equal(ours.codes, theirs.codes, name)
        else:
            assert ours.is_date == theirs.is_date, name
            assert_array_equal(ours.values, theirs.values, name)


def estimates(analysis):
    return {row.term: row.estimate for row in analysis.coefficients}


@pytest.fixture(scope="module")
def customers():
    rng = np.random.default_rng(0)
    spend = rng.normal(size=ROWS).round(3)
    return pd.DataFrame(
        {
            "churn": (rng.logistic(size=ROWS) < spend).astype(int),
            "spend": np.where(rng.random(ROWS) < 0.02, np.nan, spend),
            "plan": rng.choice(["basic", "plus", " Plus", "N/A"], ROWS, p=[0.5, 0.4, 0.08, 0.02]),
            "joined": (np.datetime64("2024-01-01") + rng.integers(0, 400, ROWS)).astype(str),
        }
    )


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_a_fit_is_that_of_the_csv_file(engine, customers, memory):
    customers.to_csv("crm.csv", index=False)
    path = store(engine, customers)
    expected = ogive.fit("churn", "crm.csv")
    assert estimates(ogive.fit("churn", path, memory=memory)) == pytest.approx(estimates(expected))
    predicted = expected.predict_proba(path, memory=memory, query="SELECT * FROM customers;")
    assert_allclose(predicted, expected.predict_proba("crm.csv"), rtol=1e-12)
    evaluated = ogive.evaluate(expected, path, memory=memory)
    assert evaluated.metrics.log_loss == pytest.approx(
        ogive.evaluate(expected, "crm.csv").metrics.log_loss
    )


def test_a_streamed_query_runs_once(engine, customers):
    path = store(engine, customers)
    query = "SELECT *, random() AS noise FROM customers ORDER BY random()"
    with opened(path, query=query, memory="1MB") as table:
        path.unlink()
        first, second = (list(table.chunks(table.names)) for _ in range(2))
    assert len(first) > 3
    assert concat_chunks(first).frame.equals(concat_chunks(second).frame)
    assert_array_equal(concat_chunks(first).positions, np.arange(1, ROWS + 1))


@pytest.mark.parametrize("seed", range(4))
def test_loose_types_in_sqlite_are_read_as_their_csv_file_is(seed):
    """Each column changes its type at a random row, and so within a batch or between two."""
    rng = np.random.default_rng(seed)
    pairs = [
        ([1, 2, 950], [1.234, 3.0]),
        ([None], [0.1, 1e-7]),
        ([0.5, 2.0, 950], ["", "N/A", "1.234"]),
        ([1, 2], ["3+", "many"]),
        ([None], ["2024-01-31", "2024-02-01 10:00:00"]),
        ([b"ab", None], ["cd"]),
    ]
    n_rows = 8000
    columns = [
        [pair[row >= turn][pick % len(pair[row >= turn])] for row, pick in enumerate(picks)]
        for pair, turn, picks in zip(
            pairs, rng.integers(10, 4000, 6).tolist(), rng.integers(0, 6, (6, n_rows)), strict=True
        )
    ]
    with closing(sqlite3.connect("crm.db")) as connection, connection:
        connection.execute("CREATE TABLE t (a, b, c, d, e, f)")
        connection.executemany("INSERT INTO t VALUES (?,?,?,?,?,?)", zip(*columns, strict=True))
    columns[-1] = [cell.decode() if isinstance(cell, bytes) else cell for cell in columns[-1]]
    pd.DataFrame(dict(zip("abcdef", columns, strict=True)), dtype=object).to_csv(
        "crm.csv", index=False
    )
    assert_same_columns(read_table("crm.db"), read_table("crm.csv"))
    with opened("crm.db", memory="1MB") as table:
        streamed = concat_chunks(list(table.chunks(table.names))).table()
    assert_same_columns(streamed, read_table("crm.csv"))


def test_a_typo_is_named_with_its_row():
    values = ", ".join(f"({k})" for k in range(100))
    path = create("sqlite", f"CREATE TABLE t (x REAL); INSERT INTO t VALUES {values}, ('1o')")
    with pytest.raises(InputError, match="'x' has '1o' in row 101"):
        read_table(path).column("x")


def test_the_types_of_duckdb_are_read_as_its_own_csv_file_is():
    path = create(
        "duckdb",
        r"""
        CREATE TYPE grade AS ENUM ('low', 'high', 'unused');
        CREATE TABLE t AS SELECT
            (k / 7)::DECIMAL(18, 3) AS amount, 2::HUGEINT ** 0 * k AS power,
            170141183460469231731687303715884105727 - k AS huge,
            340282366920938463463374607431768211455::UHUGEINT - k::UHUGEINT AS huger,
            ['low', 'high', NULL][k % 3 + 1]::grade AS grade,
            TIMESTAMPTZ '2024-01-01 10:00:00+02' + INTERVAL (k) HOUR AS moment,
            DATE '2024-01-01' + k::INTEGER AS day, TIME '10:00' + INTERVAL (k) MINUTE AS clock,
            ('a\xFF' || k % 2)::BLOB AS bytes, [k % 2] AS list, {'a': k % 2} AS record,
            union_value(a := k) AS either, k::BIGNUM AS long, md5(k::TEXT)::UUID AS key,
            NULL AS nothing, k AS "a ""quoted"" name"
        FROM range(40) AS numbers (k);
        COPY t TO 'crm.csv';
        """,
    )
    table = read_table(path)
    assert_same_columns(table, read_table("crm.csv"))
    assert table.text("huge")[0] == str(2**127 - 1)


@pytest.mark.parametrize("value", ["DATE 'infinity'", "TIMESTAMP '-infinity'"])
def test_an_infinite_date_is_refused(value):
    table = read_table(create("duckdb"), query=f"SELECT y, {value} AS until FROM t")
    assert table.numbers("y").tolist() == [0, 1, 1]
    with pytest.raises(InputError, match="'until' has 'infinity' in row 1"):
        table.column("until")


def test_choosing_among_tables_and_views(engine):
    odd = 'Q1 "sales"; --.x'
    path = create(engine, SMALL + 'CREATE VIEW "Q1 ""sales""; --.x" AS SELECT 7 AS z')
    assert read_table(path, sheet=odd).numbers("z").tolist() == [7]
    assert read_table(path, sheet="T").names == ("id", "y")
    with pytest.raises(InputError, match=r"several tables: 'Q1 .*', 't'. Name one with sheet"):
        read_table(path)
    with pytest.raises(InputError, match=r"no table 'u' in crm\.db\. It has 'Q1"):
        read_table(path, sheet="u")
    with pytest.raises(InputError, match="sheet or query, not both"):
        read_table(path, sheet="t", query="SELECT 1")


def test_a_table_in_another_schema():
    path = create("duckdb", SMALL + "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 7 AS z")
    assert read_table(path, sheet="s.t").names == ("z",)
    assert read_table(path, query="FROM crm.s.t").names == ("z",)


def test_the_tables_that_sqlite_keeps_for_itself_do_not_count():
    script = "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT); INSERT INTO t VALUES (4)"
    assert read_table(create("sqlite", script)).names == ("id",)


@pytest.mark.parametrize(
    "name", ["a?mode=rwc #1 %41 it's [é].db", "memory.db", ":memory:", "x.csv"]
)
def test_any_path(engine, name):
    create(engine).rename(name)
    before = folder_contents()
    assert read_table(name).numbers("y").tolist() == [0, 1, 1]
    assert folder_contents() == before


def test_a_compressed_database(engine):
    Path("crm.db.gz").write_bytes(gzip.compress(create(engine).read_bytes()))
    assert read_table("crm.db.gz").numbers("y").tolist() == [0, 1, 1]


def test_the_caller_s_own_connection_keeps_its_lock():
    """Without the lock, another program would take itself for the last, and delete the log."""
    path = create("sqlite", "PRAGMA journal_mode = WAL;" + SMALL)
    script = (
        "import sqlite3; c = sqlite3.connect('crm.db'); c.execute('SELECT * FROM t'); c.close()"
    )
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript("INSERT INTO t VALUES (4, 0)")
        assert len(read_table(path)) == 4
        subprocess.run([sys.executable, "-c", script], check=True)
        assert Path("crm.db-wal").exists()


def test_a_refusal_leaves_the_caller_s_transaction_locked(engine):
    path = create(engine)
    module = {"sqlite": sqlite3, "duckdb": duckdb}[engine]
    timeout = {"sqlite": ", 0", "duckdb": ""}[engine]
    script = f"import {module.__name__} as m; m.connect('crm.db'{timeout}).execute('DROP TABLE t')"
    with closing(module.connect(str(path))) as writer:
        writer.execute({"sqlite": "BEGIN EXCLUSIVE", "duckdb": "BEGIN"}[engine])
        with pytest.raises(InputError, match=r"is locked|open already\. Pass a relation"):
            read_table(path)
        other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert "lock" in other.stderr


def test_a_write_ahead_log_is_read_and_never_created_or_overwritten():
    path = create("sqlite", "PRAGMA journal_mode = WAL;" + SMALL)
    before = folder_contents()
    assert len(read_table(path)) == 3
    assert folder_contents() == before
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript("INSERT INTO t VALUES (4, 0); BEGIN; INSERT INTO t VALUES (5, 0)")
        assert read_table(path).numbers("id").tolist() == [1, 2, 3, 4]
        with pytest.raises(InputError, match="is also an input"):
            ogive.fit("y ~ 1", path, out="crm.db-wal")


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM t",
        "DELETE FROM t RETURNING *",
        "WITH x AS (SELECT 1) INSERT INTO t SELECT 9, 9 FROM x",
        "CREATE TEMP TABLE u AS SELECT * FROM t",
        "SELECT * FROM t; DROP TABLE t",
        "SELECT 1; SELECT 2",
        "ATTACH 'other.db' AS other",
        "VACUUM",
        "-- nothing",
        "",
    ],
)
def test_a_query_that_writes_is_refused(engine, query):
    assert_refused_without_change(create(engine), query)


@pytest.mark.parametrize(
    ("engine", "query"),
    [
        ("sqlite", "VACUUM INTO 'copy.db'"),
        ("sqlite", "VACUUM INTO (SELECT 'copy.db')"),
        ("sqlite", "PRAGMA journal_mode = WAL"),
        ("duckdb", "COPY t TO 'copy.csv'"),
        ("duckdb", "EXPORT DATABASE 'copy'"),
        ("duckdb", "INSTALL 'absent.duckdb_extension'"),
        ("duckdb", "LOAD json"),
        ("duckdb", "PRAGMA threads = 2"),
        ("duckdb", "EXPLAIN ANALYZE DELETE FROM t"),
    ],
)
def test_other_statements_are_refused(engine, query):
    assert_refused_without_change(create(engine), query)


def assert_refused_without_change(path, query):
    before = folder_contents()
    with pytest.raises(InputError, match="query must be one SELECT"):
        read_table(path, query=query)
    assert folder_contents() == before


@pytest.mark.parametrize(
    "query",
    [
        "/* sum; */ SELECT sum(id) AS x FROM t; -- done",
        "WITH RECURSIVE n(x) AS (SELECT 1 UNION SELECT x + 1 FROM n WHERE x < 6) "
        "SELECT max(x) AS x FROM n",
        "SELECT 6 * count(*) AS x FROM json_each('[1]') WHERE 'DROP TABLE t' <> ''",
    ],
)
def test_any_select_is_allowed(engine, query):
    assert read_table(create(engine), query=query).numbers("x").tolist() == [6]


def test_a_query_keeps_its_order(engine):
    table = read_table(create(engine), query="SELECT y FROM t ORDER BY id DESC")
    assert table.numbers("y").tolist() == [1, 1, 0]


def test_a_view_cannot_read_another_file():
    Path("private.csv").write_text("a\n1\n")
    path = create("duckdb", "CREATE VIEW v AS FROM read_csv('private.csv')")
    with pytest.raises(InputError, match="may read only its own database"):
        read_table(path)


def test_a_query_cannot_reach_a_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/rows.csv"
        with pytest.raises(InputError, match="may read only its own database"):
            read_table(create("duckdb"), query=f"FROM read_csv('{address}')")
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM t WHERE y > 1", "no rows in the result of the query on crm.db"),
        ("SELECT * FROM t JOIN t AS u ON t.id = u.id", "Duplicate column names .* 'id', 'y'"),
        ("SELECT nothing_like_it FROM t", "Cannot read the result .*nothing_like_it"),
        ("SELECT '\udcff'", "query must be SQL as text"),
        ("SELEC 1", "Cannot read the result .*syntax error"),
    ],
)
def test_a_query_without_a_table(engine, query, message):
    with pytest.raises(InputError, match=message):
        read_table(create(engine), query=query)


@pytest.mark.parametrize("source", ["rows.csv", {"y": [0, 1]}])
def test_a_query_needs_a_database(source):
    Path("rows.csv").write_text("y\n0\n1\n")
    with pytest.raises(InputError, match=r"query does not apply .* SQLite or DuckDB file"):
        ogive.fit("y", source, query="SELECT 1")


def test_a_locked_database(engine):
    path = create(engine)
    begin = {"sqlite": "BEGIN EXCLUSIVE", "duckdb": "BEGIN"}[engine]
    module = {"sqlite": "sqlite3", "duckdb": "duckdb"}[engine]
    script = f"import {module}; c = {module}.connect('crm.db'); c.execute('{begin}'); input('\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match=r"is locked|lock on file"):
            read_table(path)
        writer.communicate(b"\n")
    assert len(read_table(path)) == 3


@pytest.mark.parametrize("damage", ["cut", "overwritten", "encrypted"])
def test_a_damaged_database(engine, customers, damage):
    data = store(engine, customers).read_bytes()
    half = len(data) // 2
    damaged = {
        "cut": data[:half],
        "overwritten": data[:half] + b"\xff" * (len(data) - half),
        "encrypted": np.random.default_rng(0).bytes(half),
    }[damage]
    Path("crm.db").write_bytes(damaged)
    with pytest.raises(InputError, match=r"crm\.db.*(damaged|[Cc]orrupt)"):
        read_table("crm.db")
    assert folder_contents() == {Path("crm.db"): damaged}


def test_the_commands_take_a_query_and_spare_the_database(engine):
    before = create(engine).read_bytes()
    query = "--query", "SELECT * FROM t WHERE id < 3"
    for *command, status in [
        ("fit", "crm.db", "--formula", "y ~ 1", "--out", "model.json", 0),
        ("evaluate", "model.json", "crm.db", 0),
        ("fit", "crm.db", "--formula", "y ~ 1", "--out", "./crm.db", 2),
        ("predict", "model.json", "crm.db", "--out", "crm.db", 2),
        ("predict", "model.json", "crm.db", "--out", "scores.csv", 0),
    ]:
        result = CliRunner().invoke(main, [*command, *query])
        assert result.exit_code == status, result.output
    assert read_table("scores.csv").numbers("p_1").tolist() == pytest.approx([0.5, 0.5])
    assert Path("crm.db").read_bytes() == before
