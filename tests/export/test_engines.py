"""Exported models give the answers of `predict`, in real databases and in onnxruntime."""

from datetime import date, datetime
from itertools import combinations_with_replacement, product

import numpy as np
import polars as pl
import pytest
from engines import DATABASES, ENGINES, WITH_DATES, assert_agrees, run_sql, with_days_as_numbers
from handmade import category, curve, every_factor, model_of, rows
from oracles import PENGUINS, problem
from scipy.special import expit

import ogive
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import (
    ARITIES,
    MOST_NESTING,
    OPERATIONS,
    Apply,
    Category,
    Curve,
    Number,
)

pytestmark = pytest.mark.filterwarnings("ignore::ogive.DataWarning")
everywhere = pytest.mark.parametrize("engine", ENGINES)
THREE = ("a", "b", "c")
X, Z = Number("x", "x"), Number("z", "z")
PLAIN = [NumberEncoder("x"), NumberEncoder("z")]


@everywhere
@pytest.mark.parametrize(
    "options",
    [
        {"positive": 0, "threshold": 0.3, "offset": "exposure"},
        {"classes": THREE},
        {"classes": THREE, "multiclass": "ovr", "hidden": (2, 3)},
    ],
    ids=["binary", "softmax", "network"],
)
def test_every_kind_of_term(engine, options):
    model, frame = every_factor(**options), rows()
    if engine not in [*WITH_DATES, "onnx"]:
        model, frame = with_days_as_numbers(model, frame)
    unscored = np.isnan(assert_agrees(engine, model, frame)[:, 0])
    assert 0.1 < unscored.mean() < 0.5


@everywhere
def test_fitted_models(engine):
    penguins = pl.read_csv(PENGUINS, null_values="NA")
    assert_agrees(engine, ogive.fit("sex", PENGUINS), penguins)
    assert_agrees(engine, ogive.fit("species", PENGUINS, C=0.01), penguins)
    matrix, y = problem(classes=3)
    frame = pl.DataFrame(matrix, schema=["x0", "x1", "x2", "x3"])
    assert_agrees(engine, ogive.LogisticRegression(multiclass="ovr").fit(matrix, y), frame)


@everywhere
@pytest.mark.parametrize(
    "options",
    [{}, {"classes": THREE}, {"classes": THREE, "multiclass": "ovr"}, {"hidden": (3,)}],
    ids=["binary", "softmax", "ovr", "network"],
)
def test_extreme_scores(engine, options):
    sizes = [0.0, 5e-324, 1e-200, 30.0, 240.0, 710.0, 750.0, 1e5, 1e150, 1e300]
    values = [sign * size for size in sizes for sign in (1, -1)]
    frame = pl.DataFrame(list(product(values, [0.0, 1e-200, -2000.0])), ["x", "z"], orient="row")
    model = model_of(PLAIN, [], [[X], [Z]], scale=3, **options)
    assert np.isfinite(assert_agrees(engine, model, frame)).all()


@everywhere
def test_overflow_leaves_a_row_unscored_and_underflow_is_zero(engine):
    frame = pl.DataFrame({"x": [1e200, 1e-200, 1.7e308, 2.0], "z": [1e200, 1e-200, 3.0, 3.0]})
    model = model_of(PLAIN, [], [[X], [X, Z]], classes=THREE, scale=30)
    assert np.isnan(assert_agrees(engine, model, frame)[:, 0]).tolist() == [1, 0, 1, 0]


@everywhere
@pytest.mark.parametrize("operation", OPERATIONS)
def test_operations_at_the_edges_of_their_domains(engine, operation):
    values = [0.0, 1e-310, 1e-170, 0.5, -0.5, 2.0, -3.0, 800.0, -800.0, 1e170, -1e170]
    frame = pl.DataFrame(list(product(values, values)), ["x", "z"], orient="row")
    applied = Apply(operation, ["x", "z", 3.0][: ARITIES.get(operation, 2)])
    assert_agrees(engine, model_of(PLAIN, [], [[Number("f", applied)]]), frame)


@everywhere
def test_a_clipped_curve_scores_any_finite_value(engine):
    clipped = Curve("s", "x", [0.0, 1.0], [0.0, 0.0, 1.0], [[[0.0, 0.0], [0.0, 1.0], [1.0, 0.0]]])
    frame = pl.DataFrame({"x": [-1.7e308, 0.5, 1.7e308], "z": [1.0, 2.0, 3.0]})
    assert np.isfinite(assert_agrees(engine, model_of(PLAIN, [], [[clipped, Z]]), frame)).all()


@everywhere
@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        (["New York", "it's", "a.b"], ["new  york ", "\tNEW\xa0YORK\n", "IT’S", "axb", "NewYork"]),
        (["a", "A", "b", "é", "É"], [" a", "A ", "B", "É ", "e\u0301", "\ufeffb"]),
        (["Yes", "yes", "no"], ["YES", "NO", "none", "None", " no\u200b"]),
        (
            ["Zürich", "Москва", "οδός", "東京"],
            ["ZÜRICH", "Zu\u0308rich", "МОСКВА", "ΟΔΌΣ", " 東京"],
        ),
        (["съешь же ещё этих мягких булок", "x²"], ["СЪЕШЬ ЖЕ ЕЩЁ ЭТИХ МЯГКИХ БУЛОК", "X²", "x2"]),
        (["No", "Yes"], ["t", "F", "TRUE", "y", "0", "1.0", "2", "none"]),
        (["F", "M"], ["f", "no", "0", "false"]),
        (["US", "DE"], ["NA", "na", "us", "n/a", "Nan", "NaN", "-", "none"]),
        (["NA", "EU", "+", "null"], ["na", "NULL", "-", "?"]),
        (["1", "2.5", "-3", "0", "many"], ["1.0", "01", "+1", "2.50", "-3.00", "3", "-0", "true"]),
        (
            ["AA", "Aa", "Bb", "mM", "5 mM"],
            [" Aa", "AA ", "aa", "bb", "\tBb", "MM", "5  mM", "5 mm"],
        ),
        (["250.0", "250.00", "345.1"], [" 250.00", "250", "345.10", "345.1 ", "unknown", ".a"]),
        (["007", "7", "12", "1E5", "100000"], ["07", "7.0", "012", " 007", "1e5", ".Z", "._"]),
        ([".c", ".py"], [".C", ".h"]),
        (["x'); DROP TABLE data; --", 'a"b\\', "%s\x1b[0m"], ["X'); drop table data; --"]),
        (["N/E", "S/W", "n e", "n\xe0", "🙂", "🙃"], ["n/e", "N\u202fE", "NE", "N\xc0", "😀"]),
        (["ss", "ab"], ["ß", "áb", "ab\u200b", "\\N", "\\n"]),
        (["${spark.master}", "$5", "a\\b", "a\\"], ["${SPARK.MASTER}", "A\\B", "a\b", "ab"]),
        (["1", "0", "12"], ["1d", "1f", "1st", "0x1", "zero", "12 months", "1.2.3"]),
    ],
)
def test_levels_are_matched_as_predict_matches_them(engine, levels, cells):
    model = model_of([], [category("c", levels)], [[Category("c", "c")]])
    assert_agrees(engine, model, pl.DataFrame({"c": [*levels, *cells, "unseen", "", " ", None]}))


@pytest.mark.parametrize("engine", DATABASES)
def test_a_space_at_the_end_can_tell_levels_apart(engine):
    model = model_of([], [category("c", ["ab", "ab "])], [[Category("c", "c")]])
    query = ogive.to_sql(model, engine)
    _, (bare, padded) = run_sql(engine, query, pl.DataFrame({"c": ["ab", "ab "]}))
    intercept, *effects = model.layers[0][0]
    assert [bare[2], padded[2]] == pytest.approx(expit(np.add(intercept, effects)), rel=1e-9)


@pytest.mark.parametrize("engine", DATABASES)
def test_an_empty_level_is_not_a_gap(engine):
    model = model_of([], [category("c", ["", "ab"])], [[Category("c", "c")]])
    assert_agrees(engine, model, pl.DataFrame({"c": ["", " ", None, "ab"]}))


@everywhere
def test_columns_may_have_other_types_than_in_training(engine):
    inputs = [category("grade", ["1", "2"]), category("paid", ["False", "True"])]
    terms = [[Category("grade", "grade")], [Category("paid", "paid")], [X], [Z]]
    columns = {"grade": [1.0, 2.0, 3.0], "paid": [True, False, None], "x": [True, False, True]}
    frame = pl.DataFrame(columns | {"z": [2**62 + 1, -7, 1]})
    assert_agrees(engine, model_of(PLAIN, inputs, terms), frame, {"grade": "NUMERIC(5, 2)"})


@pytest.mark.parametrize("engine", DATABASES)
def test_levels_are_found_in_a_column_of_doubles_of_any_size(engine):
    model = model_of([], [category("c", ["1e-05", "3", "20000000"])], [[Category("c", "c")]])
    assert_agrees(engine, model, pl.DataFrame({"c": [1e-5, 3.0, 2e7, 4.0, None]}))


@pytest.mark.parametrize(
    ("engine", "kind"),
    [
        ("duckdb", "TEXT COLLATE NOCASE.NOACCENT"),
        ("sqlite", "TEXT COLLATE NOCASE"),
        ("mysql", "VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_swedish_ci"),
        ("mysql", "VARCHAR(9) COLLATE utf8mb4_unicode_ci"),
        ("spark", "STRING COLLATE UNICODE_CI_AI"),
        ("databricks", "STRING COLLATE UTF8_LCASE"),
    ],
)
def test_a_columns_collation_merges_no_levels(engine, kind):
    levels = ["a", "A", "á", "resume", "résumé"]
    model = model_of([], [category("c", levels)], [[Category("c", "c")]])
    assert_agrees(engine, model, pl.DataFrame({"c": [*levels, "RÉSUMÉ", "à"]}), {"c": kind})


@pytest.mark.parametrize("engine", DATABASES)
def test_a_huge_exponent_is_whole(engine):
    model = model_of(PLAIN, [], [[Number("f", Apply("**", ["x", "z"]))]])
    frame = pl.DataFrame({"x": [-1.0, -1.0, -1.0], "z": [1e30, 2.0**52 + 1, 2.0**51 + 0.5]})
    assert np.isnan(assert_agrees(engine, model, frame)[:, 0]).tolist() == [0, 0, 1]


@pytest.mark.parametrize("engine", WITH_DATES)
@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([date(1969, 12, 1), date(1970, 1, 5), None], "DATE"),
        ([datetime(1970, 1, 2, 6, 30, 1, 250_000), None], "TIMESTAMP"),
        (["1970-01-02 06:00:00+02:00", "1970-01-02T06:00:00Z"], "TIMESTAMPTZ"),
        (["1970-01-02", "1970-01-02 06:00", "1970-01-02T06:00:00-03:30", ""], "TEXT"),
    ],
)
def test_dates_are_utc_whatever_their_type_and_the_time_zone(engine, cells, kind):
    model = model_of([DateEncoder("x", 3.0)], [], [[X]])
    assert_agrees(engine, model, pl.DataFrame({"x": cells}), {"x": kind})


# Trino compiles an expression to one method, whose size Java limits.
@pytest.mark.slow
@pytest.mark.parametrize("engine", [engine for engine in ENGINES if engine != "trino"])
def test_thousands_of_terms_and_levels(engine):
    rng = np.random.default_rng(0)
    names, levels = [f"x{j}" for j in range(64)], [f"Shop {k}" for k in range(2400)]
    terms = [[Number(a, a), Number(b, b)] for a, b in combinations_with_replacement(names, 2)]
    terms += [[Category("shop", "shop")], [curve("s", "x0", np.linspace(-2, 2, 99).tolist(), 1, 2)]]
    model = model_of([*map(NumberEncoder, names)], [category("shop", levels)], terms, scale=0.02)
    ends = [sorted(levels)[k] for k in (0, 47, 48, 2303, 2304, 2399)]
    shops = ends + [f"shop {k}" for k in rng.integers(0, 2600, 24)]
    frame = pl.DataFrame(rng.normal(size=(30, 64)), names).with_columns(shop=pl.Series(shops))
    assert_agrees(engine, model, frame)


@everywhere
def test_many_classes_and_the_deepest_expression(engine):
    frame = pl.DataFrame({"x": [0.5, -4.0, None]})
    assert_agrees(engine, model_of(PLAIN[:1], [], [[X]], classes=range(130)), frame)
    nested = "x"
    # The input and the probabilities take the rest of the steps that these dialects allow.
    depth = {"mysql": 54, "spark": 76, "databricks": 76}.get(engine, MOST_NESTING)
    for _ in range(depth // 2):
        nested = Apply("sqrt", [Apply("+", [nested, 1.5])])
    assert_agrees(engine, model_of(PLAIN[:1], [], [[Number("f", nested)]]), frame)
