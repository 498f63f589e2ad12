"""What each dialect's text must say, which needs no server to check."""

import re

import polars as pl
import pytest
import sqlglot
from engines import assert_same_answers, run_sql, with_days_as_numbers
from handmade import category, every_factor, model_of, rows
from sqlglot import exp

import ogive
from ogive import DataWarning
from ogive.export.sql.dialects import DIALECTS
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Apply, Category, Number

pytestmark = pytest.mark.filterwarnings("ignore::ogive.DataWarning")
TERMS = [[Number("f", Apply("**", ["x", "x"])), Category("c", "c")]]
MODEL = model_of([NumberEncoder("x")], [category("c", ["1", "é", "a\\b", "${c}"])], TERMS)


@pytest.mark.parametrize("dialect", ["bigquery", "databricks", "redshift", "snowflake"])
def test_dialects_that_were_never_run_come_with_a_warning(dialect):
    with pytest.warns(DataWarning, match="do not run SQL"):
        ogive.to_sql(MODEL, dialect)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_nothing_is_left_to_an_editor_or_to_settings_for_escapes(dialect):
    query = ogive.to_sql(MODEL, dialect)
    assert query.replace("\n", "").isprintable()
    assert "\\" not in query


def test_spark_finds_no_variable_in_a_level():
    assert "${" not in ogive.to_sql(MODEL, "spark")


def test_redshift_collates_by_a_function():
    assert """COLLATE(CAST(source."c" AS VARCHAR), 'case_sensitive')""" in ogive.to_sql(
        MODEL, "redshift"
    )


@pytest.mark.parametrize(
    ("dialect", "zero_width_space"),
    [
        ("bigquery", "CHR(8203)"),
        ("databricks", "DECODE(UNHEX('E2808B'), 'UTF-8')"),
        ("mysql", "_utf8mb4 x'E2808B'"),
        ("redshift", "FROM_VARBYTE(FROM_HEX('E2808B'), 'utf8')"),
        ("snowflake", "CHR(8203)"),
        ("spark", "DECODE(UNHEX('E2808B'), 'UTF-8')"),
        ("trino", "CHR(8203)"),
    ],
)
def test_only_a_chr_that_takes_code_points_is_used(dialect, zero_width_space):
    query = ogive.to_sql(MODEL, dialect)
    assert zero_width_space in re.sub(r"\(\s+", "(", query)
    assert bool(re.search(r"\bCHA?R\(", query)) == ("CHR" in zero_width_space)


@pytest.mark.parametrize("dialect", ["redshift", "snowflake"])
def test_no_constant_is_a_decimal(dialect):
    query = sqlglot.parse_one(ogive.to_sql(MODEL, dialect), read=dialect)
    assert all(number.is_int for number in query.find_all(exp.Literal) if number.is_number)


@pytest.mark.parametrize("dialect", ["bigquery", "redshift", "snowflake", "spark", "trino"])
def test_the_query_is_right_when_translated_for_duckdb(dialect):
    """This checks how the pieces are put together, and not the database's reading of them."""

    def for_duckdb(node):
        if isinstance(node, exp.Collate | exp.ToVariant):
            return node.this
        if isinstance(node, exp.Anonymous) and node.name == "FROM_VARBYTE":
            return exp.func("DECODE", node.expressions[0], dialect="duckdb")
        return node

    model, frame = with_days_as_numbers(every_factor(classes=range(3)), rows())
    query = sqlglot.parse_one(ogive.to_sql(model, dialect), read=dialect)
    text = query.transform(for_duckdb).sql("duckdb", unsupported_level=sqlglot.ErrorLevel.IGNORE)
    assert_same_answers(model, frame, *run_sql("duckdb", text, frame))


@pytest.mark.parametrize(
    "settings",
    [
        "NAMES latin1",
        "NAMES utf8mb4 COLLATE utf8mb4_unicode_ci",
        "sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'",
    ],
)
def test_mysql_reads_the_query_alike_in_any_session(settings):
    model = model_of(
        [], [category("c", ["é", "東京", "a\\b"])], [[Category("c", "c")]], ["a", "\\"]
    )
    frame = pl.DataFrame({"c": ["é", "東京", "A\\B", "\\N", "e"]})
    answers = run_sql("mysql", ogive.to_sql(model, "mysql"), frame, first=f"SET {settings}")
    assert_same_answers(model, frame, *answers)
