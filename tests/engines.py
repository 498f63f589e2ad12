"""Real databases and a real ONNX runtime, in which to run exported models."""

import dataclasses
import os
import sqlite3
import uuid
import warnings
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import psycopg
import pytest
from sqlglot import exp

import ogive
from ogive.model.model import as_model
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder

WITH_DATES = ["duckdb", "sqlite", "postgres"]
DATABASES = [*WITH_DATES, "mysql", "spark", "databricks", "trino"]
ENGINES = [*DATABASES, "onnx"]
_TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Int64: "BIGINT",
    pl.Boolean: "BOOLEAN",
    pl.String: "TEXT",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
}


def setting(engine):
    """Where the engine is. The test is skipped unless the environment says."""
    variable = f"OGIVE_TEST_{engine.upper()}"
    return os.environ.get(variable) or pytest.skip(f"{variable} is not set; see docs/export.md")


def connect(name):
    """A fresh connection. Where dates are exported, its time zone is far from UTC."""
    if name == "sqlite":
        return closing(sqlite3.connect(":memory:"))
    if name == "mysql":
        socket = setting(name)
        import pymysql

        return closing(pymysql.connect(unix_socket=socket, user="root", database="ogive"))
    if name == "trino":
        address = setting(name)
        import trino

        schema = f"test_{uuid.uuid4().hex}"
        return closing(trino.dbapi.connect(address, user="ogive", catalog="memory", schema=schema))
    if name == "duckdb":
        database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    else:
        database = psycopg.connect(setting(name), connect_timeout=10)
    database.execute("SET TIME ZONE 'Asia/Tokyo'")
    return closing(database)


def quoted(name, engine):
    mark = "`" if engine in ("mysql", "spark", "databricks") else '"'
    return mark + name.replace(mark, mark * 2) + mark


def run_sql(name, query, frame, table="data", types=None, first=None):
    """The names and rows that a query gives on a temporary table, after the statement `first`."""
    types = {k: _TYPES[v.base_type()] for k, v in frame.schema.items()} | (types or {})
    if name in ("spark", "databricks"):
        return _run_in_spark(name, query, frame, table, types)
    if name == "sqlite":
        frame = frame.with_columns(pl.selectors.temporal().cast(pl.String))
    elif name == "mysql":  # which has no NaN
        frame = frame.fill_nan(None)
    elif name == "trino":
        types = {column: _in_dialect(kind, name) for column, kind in types.items()}
    columns = ", ".join(f"{quoted(column, name)} {kind}" for column, kind in types.items())
    with connect(name) as database:
        cursor = database if name == "duckdb" else database.cursor()
        _load(name, cursor, frame, quoted(table, name), columns)
        if first:
            cursor.execute(first)
        cursor.execute(query)
        rows = [tuple(row) for row in cursor.fetchall()]
        return [column[0] for column in cursor.description], rows


def _load(name, cursor, frame, table, columns):
    if name == "trino":  # which has no temporary tables
        cursor.execute(f"CREATE SCHEMA {cursor.connection.schema}")
    cursor.execute(f"CREATE {'' if name == 'trino' else 'TEMPORARY'} TABLE {table} ({columns})")
    marks = ", ".join(["%s" if name in ("postgres", "mysql") else "?"] * frame.width)
    if name == "duckdb":
        cursor.from_arrow(frame.to_arrow()).insert_into(table)
    elif name == "trino":  # one statement, so that the rows keep their order
        rows = ", ".join([f"ROW({marks})"] * len(frame))
        cells = [cell for row in frame.rows() for cell in row]
        cursor.execute(f"INSERT INTO {table} VALUES {rows}", cells).fetchall()
    else:
        cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", frame.rows())


def _in_dialect(kind, name):
    return exp.DataType.build(kind).sql(name) if "COLLATE" not in kind else kind


@cache
def _spark():
    master = setting("spark")
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": False, "spark.driver.host": "127.0.0.1"}
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def _run_in_spark(name, query, frame, table, types):
    """Spark stands in for Databricks, in the ANSI mode that is the default there."""
    spark = _spark()
    spark.conf.set("spark.sql.ansi.enabled", name == "databricks")
    casts = [f"CAST({quoted(k, name)} AS {_in_dialect(v, name)})" for k, v in types.items()]
    rows = spark.createDataFrame(frame.to_arrow(compat_level=pl.CompatLevel.oldest()))
    # A checkpoint keeps the planner from computing the answers itself, as it does for constants.
    rows = rows.selectExpr(*casts).toDF(*types).localCheckpoint()
    rows.createOrReplaceTempView(quoted(table, name))
    result = spark.sql(query)
    return result.columns, [tuple(row) for row in result.collect()]


def with_days_as_numbers(model, frame):
    """The same model and rows, for a dialect that refuses dates."""
    terms = model.terms
    encoders = [
        NumberEncoder(e.column, e.fill) if isinstance(e, DateEncoder) else e for e in terms.encoders
    ]
    days = pl.selectors.temporal().dt.epoch("us") / 86_400e6
    terms = Terms(encoders, terms.terms)
    return dataclasses.replace(model, features=terms), frame.with_columns(days)


def run_onnx(graph, frame):
    """The predicted classes, the probabilities and a card's scores."""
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

    labels, *numbers = session.run(None, {i.name: feed(i) for i in session.get_inputs()})
    return [label or None for label in labels], *numbers


def assert_agrees(engine, source, frame, types=None):
    """Require the engine to answer as `predict` does. Returns the probabilities."""
    model = as_model(source)
    if engine == "onnx":
        return _assert_predicted(model, frame, *run_onnx(ogive.to_onnx(source), frame))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ogive's tests do not run SQL in Databricks")
        query = ogive.to_sql(source, engine)
    return assert_same_answers(model, frame, *run_sql(engine, query, frame, types=types))


def assert_same_answers(model, frame, names, rows):
    """The same, for the result of a query."""
    assert names == ["prediction", *(f"p_{label}" for label in model.class_names)]
    assert all(p is None or 0 <= p <= 1 for row in rows for p in row[1:])
    probabilities = np.array([row[1:] for row in rows], dtype=float)
    return _assert_predicted(model, frame, [row[0] for row in rows], probabilities)


def _assert_predicted(model, frame, labels, probabilities):
    np.testing.assert_allclose(probabilities, model.predict_proba(frame), rtol=1e-9, atol=1e-12)
    assert labels == [None if c is None else str(c) for c in model.predict(frame).tolist()]
    return probabilities
