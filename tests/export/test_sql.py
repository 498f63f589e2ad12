"""Names, refusals and the export command."""

import sys
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import pytest
from engines import DATABASES, ENGINES, assert_agrees, quoted, run_onnx, run_sql
from handmade import category, model_of
from oracles import PENGUINS

import ogive
from ogive import InputError
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Apply, Category, Number


def linear(*columns, **options):
    terms = [[Number(name, name)] for name in columns]
    return model_of([*map(NumberEncoder, columns)], [], terms, **options)


@pytest.mark.parametrize("engine", ENGINES)
def test_names_and_labels_stay_text(engine):
    columns = ['a"; DROP TABLE data; --', "select", "prediction", "score_1", "x", "é ü\\"]
    model = linear(*columns, classes=("it's", '"<b>"', "=1+1\n\\"))
    assert_agrees(engine, model, pl.DataFrame(np.eye(6) * 9, columns))


@pytest.mark.filterwarnings("ignore:ogive's tests do not run SQL in Databricks")
@pytest.mark.parametrize("engine", DATABASES)
@pytest.mark.parametrize("written", ["order", "Step_1", '"A.b"', "a; DROP b"])
def test_table_names_and_kept_columns(engine, written):
    table = written.lower() if engine == "postgres" and written == "Step_1" else written.strip('"')
    written = quoted(table, engine) if written.startswith('"') else written
    query = ogive.to_sql(linear("x"), engine, written, keep=["id"])
    names, rows = run_sql(engine, query, pl.DataFrame({"x": [1.0], "id": ["007"]}), table)
    assert (names[0], rows[0][0]) == ("id", "007")


@pytest.mark.filterwarnings("ignore:ogive's tests do not run SQL")
@pytest.mark.parametrize(
    ("dialect", "written", "meant"),
    [
        ("PostgreSQL", 'Sales."Leads"', '"sales"."Leads"'),
        ("mysql", "Sales.order", "`Sales`.`order`"),
        ("snowflake", 'sales."Leads"', '"SALES"."Leads"'),
        ("bigquery", "my-shop.sales.Leads", "`my-shop`.`sales`.`Leads`"),
        ("bigquery", "`my-shop.sales.Leads`", "`my-shop`.`sales`.`Leads`"),
    ],
)
def test_a_table_may_be_in_a_schema(dialect, written, meant):
    assert f"FROM {meant} AS source" in ogive.to_sql(linear("x"), dialect, written)


def test_sqlite_does_not_take_text_for_zero():
    model = model_of([NumberEncoder("x", 2.0)], [], [[Number("x", "x")]])
    query, cells = ogive.to_sql(model, "sqlite"), pl.DataFrame({"x": ["2", "", "NA", "two"]})
    _, rows = run_sql("sqlite", query, cells)
    assert rows[0] == rows[1] == rows[2] != rows[3] == (None, None, None)
    with pytest.raises(Exception, match="no such column"):
        run_sql("sqlite", query, cells.rename({"x": "y"}))


@pytest.mark.parametrize(
    ("model", "dialect", "cause"),
    [
        (linear("x"), "oracle7", "no dialect 'oracle7'"),
        (linear("x", "X"), "sqlite", "cannot tell the columns 'x' and 'X' apart"),
        (linear("x", classes=("a", "b" * 70)), "postgres", "p_bbb.*63 bytes"),
        (linear(*(f"x{j}" for j in range(2001))), "sqlite", "2,001 columns.*allows 2,000"),
        (model_of([NumberEncoder("x")], [], [[Number("x", "x")] * 21]), "postgres", "'x:x:x"),
        (linear("x", hidden=(1,) * 20), "mysql", "needs 6. steps.*MySQL allows 60"),
        (
            model_of([DateEncoder("d")], [], [[Number("d", "d")]]),
            "mysql",
            "column 'd'",
        ),
        (
            model_of([], [category("c", "ab")], [[Category("c", "c", 0)] * 10]),
            "duckdb",
            "limit is 1,000,000. The largest term is 'c:c",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The model takes 'd' as a day of the calendar")
def test_what_sql_cannot_express_is_named(model, dialect, cause):
    with pytest.raises(InputError, match=cause):
        ogive.to_sql(model, dialect)


def test_what_terms_share_is_computed_once():
    x, c = Number("log(x)", Apply("log", ["x"])), Category("c", "c")
    model = model_of([NumberEncoder("x")], [category("c", "ab")], [[x], [c], [x, c], [x, x]])
    query = ogive.to_sql(model)
    assert [query.count(text) for text in ('source."x"', 'source."c"', "LN(")] == [1, 1, 1]
    operators = [node.op_type for node in ogive.to_onnx(model).graph.node]
    assert [operators.count(name) for name in ("Log", "LabelEncoder")] == [1, 1]


def test_a_model_of_only_an_intercept():
    assert_agrees("sqlite", linear(), pl.DataFrame({"x": [1.0, 2.0]}))
    with pytest.raises(InputError, match="reads no column"):
        ogive.to_onnx(linear())


def test_the_command(cli, monkeypatch):
    cli("fit", PENGUINS, "--target", "sex", "--out", "model.json")
    penguins = pl.read_csv(PENGUINS, null_values="NA")
    expected = ogive.load("model.json").predict_proba(penguins)
    export = ["export", "model.json", "--to"]
    query = cli(*export, "sql", "--dialect", "sqlite", "--table", "birds").stdout
    _, rows = run_sql("sqlite", query, penguins, "birds")
    np.testing.assert_allclose(np.array([row[1:] for row in rows], float), expected, rtol=1e-9)
    cli(*export, "onnx", "--out", "model.onnx")
    np.testing.assert_allclose(run_onnx(onnx.load("model.onnx"), penguins)[1], expected, rtol=1e-9)
    assert cli(*export, "onnx").stdout_bytes == Path("model.onnx").read_bytes()

    assert "never writes over" in cli(*export, "sql", "--out", "model.json", status=2).stderr
    assert "--table does not apply" in cli(*export, "onnx", "--table", "t", status=2).stderr
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "ogive[onnx]" in cli(*export, "onnx", status=2).stderr
