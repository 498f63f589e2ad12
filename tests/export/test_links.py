"""Every link's exported expressions, in real engines, against SciPy's distributions."""

from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlglot
from engines import ENGINES, assert_agrees, run_sql
from handmade import model_of
from scipy import stats

import ogive
from ogive.model.families.links import LINKS
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Number

pytestmark = [
    pytest.mark.filterwarnings("ignore::ogive.DataWarning"),
    pytest.mark.parametrize("link", LINKS),
]
everywhere = pytest.mark.parametrize("engine", ENGINES)
DISTRIBUTIONS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
SIZES = [0.0, 5e-324, 1e-200, 1e-9, 36.9, 37.1, 45.0, 240.0, 710.0, 1e5, 1e140]
FAR = [sign * size for size in SIZES for sign in (1, -1)]


def line(link, coefficients, **options):
    """A model of one column, x."""
    model = model_of([NumberEncoder("x")], [], [[Number("x", "x")]], **options)
    family = replace(model.family, link=LINKS[link])
    return replace(model, family=family, layers=[np.array(coefficients, float)])


@everywhere
@pytest.mark.parametrize("positive", [0, 1])
def test_both_tails_keep_their_digits(engine, link, positive):
    x = np.r_[np.linspace(-36, 36, 577), FAR, 1e300, -1e300]
    model = line(link, [[0, 1]], positive=positive)
    probabilities = assert_agrees(engine, model, pl.DataFrame({"x": [*x, None]}))
    with np.errstate(over="ignore"):
        expected = DISTRIBUTIONS[link].cdf(x), DISTRIBUTIONS[link].sf(x)
    exported = probabilities[:-1, positive], probabilities[:-1, 1 - positive]
    np.testing.assert_allclose(exported, expected, rtol=5e-13, atol=1e-280)


@everywhere
def test_ordered_classes_lie_between_thresholds(engine, link):
    thresholds = np.array([-1.0, 0.5, 0.6])
    coefficients = [[-threshold, 1] for threshold in thresholds]
    model = line(link, coefficients, classes=tuple("abcd"), multiclass="ordinal")
    x = np.r_[np.linspace(-9, 9, 37), FAR]
    probabilities = assert_agrees(engine, model, pl.DataFrame({"x": [*x, None]}))
    with np.errstate(over="ignore"):
        expected = DISTRIBUTIONS[link].cdf(thresholds - x[:, None])
    np.testing.assert_allclose(probabilities[:-1, :-1].cumsum(axis=1), expected, atol=1e-13)


@everywhere
def test_one_against_the_rest_is_scaled_even_where_all_risks_vanish(engine, link):
    model = line(link, [[0.2, 1], [0, 1.001], [-1, 0.99]], classes=tuple("abc"), multiclass="ovr")
    frame = pl.DataFrame({"x": [*np.linspace(-60, 9, 24), *FAR]})
    np.testing.assert_allclose(assert_agrees(engine, model, frame).sum(axis=1), 1)


@pytest.fixture(scope="module")
def mixed():
    """For each link, a fit to counts with a random intercept and slope."""
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(20), 8)
    x = rng.normal(size=len(site))
    effects = rng.normal(0, [0.7, 0.4], (20, 2))[site]
    ill = rng.binomial(15, stats.norm.cdf(effects[:, 0] + (0.4 + effects[:, 1]) * x - 0.5))
    table = {"ill": ill, "well": 15 - ill, "x": x, "site": site}
    formula = "cbind(ill, well) ~ x + (1 + x | site)"
    return {link: ogive.fit(formula, table, link=link).model for link in LINKS}


@pytest.mark.slow
@everywhere
def test_new_groups_are_averaged_over(engine, link, mixed):
    x = [0.0, 0.5, -3.0, 4.0, 50.0, -50.0, 1e4, -1e4, None]
    frame = pl.DataFrame({"x": x * 2, "site": [3] * len(x) + [99] * len(x)})
    assert_agrees(engine, mixed[link], frame)


@pytest.mark.slow
def test_reasons_share_the_averaging_as_explain_does(link, mixed):
    data = pl.DataFrame({"x": [0.5, -3.0, 6.0, 1.0], "site": [99, 99, 99, 3]})
    reasons = duckdb.sql(ogive.to_sql(mixed[link], reasons=2)).pl()
    sizes = reasons.select(pl.selectors.float() - pl.selectors.starts_with("p_")).to_numpy()
    expected = mixed[link].explain(data).contributions
    np.testing.assert_allclose(np.sort(sizes), np.sort(expected), atol=1e-9)


@pytest.mark.parametrize("dialect", ["bigquery", "redshift", "snowflake", "spark", "trino"])
def test_other_dialects_agree_once_translated_to_duckdb(link, dialect):
    x = np.r_[np.linspace(-8, 8, 33), -800.0, 800.0]
    query = ogive.to_sql(line(link, [[0, 1]]), dialect)
    (translated,) = sqlglot.transpile(query.replace("TO_VARIANT", ""), dialect, "duckdb")
    with np.errstate(over="ignore"):
        expected = DISTRIBUTIONS[link].cdf(x)
    risks = [row[2] for row in run_sql("duckdb", translated, pl.DataFrame({"x": x}))[1]]
    np.testing.assert_allclose(risks, expected, rtol=5e-13, atol=1e-280)
