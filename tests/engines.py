"""Real databases and a real ONNX runtime, in which to run exported models."""

import os
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import psycopg
import pytest

import ogive

DATABASES = ["duckdb", "sqlite", "postgres"]
ENGINES = [*DATABASES, "onnx"]
_TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Int64: "BIGINT",
    pl.Boolean: "BOOLEAN",
    pl.String: "TEXT",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
}


def connect(name):
    """A fresh connection, whose time zone is far from UTC."""
    if name == "sqlite":
        return closing(sqlite3.connect(":memory:"))
    if name == "duckdb":
        database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    elif address := os.environ.get("OGIVE_TEST_POSTGRES"):
        database = psycopg.connect(address, connect_timeout=10)
    else:
        pytest.skip("OGIVE_TEST_POSTGRES names no server; .ci/with-postgres starts one")
    database.execute("SET TIME ZONE 'Asia/Tokyo'")
    return closing(database)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def run_sql(name, query, frame, table="data", types=None):
    """The names and rows that a query gives on a temporary table."""
    types = {k: _TYPES[v.base_type()] for k, v in frame.schema.items()} | (types or {})
    if name == "sqlite":
        frame = frame.with_columns(pl.selectors.temporal().cast(pl.String))
    with connect(name) as database:
        columns = ", ".join(f"{quoted(column)} {kind}" for column, kind in types.items())
        database.execute(f"CREATE TEMPORARY TABLE {quoted(table)} ({columns})")
        if name == "duckdb":
            database.from_arrow(frame.to_arrow()).insert_into(quoted(table))
        else:
            marks = ", ".join(["?" if name == "sqlite" else "%s"] * frame.width)
            insert = f"INSERT INTO {quoted(table)} VALUES ({marks})"
            database.cursor().executemany(insert, frame.rows())
        result = database.execute(query)
        return [column[0] for column in result.description], result.fetchall()


def run_onnx(graph, frame):
    """The predicted classes and the probabilities."""
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)

    def feed(wanted):
        if len(wanted.shape) == 2:
            return frame.to_numpy()
        column = frame[wanted.name]
        if wanted.type == "tensor(string)":
            return column.cast(pl.String).fill_null("").to_numpy()
        if column.dtype.is_temporal():
            return (column.dt.epoch("us") / 86_400e6).to_numpy()
        return column.cast(pl.Float64).to_numpy()

    labels, probabilities = session.run(None, {i.name: feed(i) for i in session.get_inputs()})
    return [label or None for label in labels], probabilities


def assert_agrees(engine, source, frame, types=None):
    """Require the engine to answer as `predict` does. Returns the probabilities."""
    model = ogive.model.as_model(source)
    if engine == "onnx":
        labels, probabilities = run_onnx(ogive.to_onnx(source), frame)
    else:
        names, rows = run_sql(engine, ogive.to_sql(source, engine), frame, types=types)
        assert names == ["prediction", *(f"p_{label}" for label in model.class_names)]
        assert all(p is None or 0 <= p <= 1 for row in rows for p in row[1:])
        labels = [row[0] for row in rows]
        probabilities = np.array([row[1:] for row in rows], dtype=float)
    np.testing.assert_allclose(probabilities, model.predict_proba(frame), rtol=1e-9, atol=1e-12)
    assert labels == [None if c is None else str(c) for c in model.predict(frame).tolist()]
    return probabilities
