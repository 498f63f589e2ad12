"""Limits for standard deviations and correlations, and two bars before a category."""

import numpy as np
import pandas as pd
import pytest
from from_r import values
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp

import ogive

pytestmark = pytest.mark.filterwarnings("ignore::ogive.DataWarning")

INTERCEPT = "y ~ x + (1 | site)"


def study(sites, each, sd, slope_sd=0.0, seed=0):
    rng = np.random.default_rng(seed)
    site = np.arange(sites).repeat(each)
    x = rng.normal(size=len(site))
    effects = rng.normal([0, 0.5], [sd, slope_sd], (sites, 2))[site]
    y = rng.random(len(site)) < expit(effects[:, 0] + effects[:, 1] * x)
    return pd.DataFrame({"y": 1 * y, "x": x, "site": site, "c": rng.choice([*"abc"], len(site))})


@pytest.mark.parametrize(("sd", "confidence"), [(1.0, 0.95), (1.0, 0.8), (0.0, 0.95)])
def test_classical_limits_are_where_the_profile_likelihood_falls_by_the_cutoff(sd, confidence):
    table = study(20, 10, sd)
    signs, x = (column.to_numpy().reshape(20, 10, 1) for column in (2 * table.y - 1, table.x))
    nodes = np.linspace(-7, 7, 113)
    log_weights = -(nodes**2) / 2 - logsumexp(-(nodes**2) / 2)

    def ratio(sd):
        def loss(coef):
            by_node = log_expit(signs * (coef[0] + coef[1] * x + sd * nodes)).sum(axis=1)
            return -logsumexp(by_node + log_weights, axis=1).sum()

        return 2 * (minimize(loss, [0, 0]).fun + analysis.loglik)

    analysis = ogive.fit(INTERCEPT, table, classical=True, confidence=confidence)
    (row,) = analysis.random
    cutoff = stats.chi2.ppf(confidence, 1)
    assert ratio(row.high) == pytest.approx(cutoff, abs=0.01)
    if sd:
        assert ratio(row.low) == pytest.approx(cutoff, abs=0.01)
    else:
        assert row.low == 0
        assert ratio(0) < cutoff


def test_a_correlations_limits_are_those_of_the_normal_model_if_groups_are_huge():
    rng = np.random.default_rng(1)
    effects = rng.multivariate_normal([0, 0], [[0.5, 0.2], [0.2, 0.3]], 9)
    table = pd.DataFrame({"site": np.arange(9).repeat(2), "x": [0, 1] * 9, "n": 10**5})
    risks = expit(effects[table.site, 0] + effects[table.site, 1] * table.x)
    table["y"] = (table.n * risks).round().astype(int)
    analysis = ogive.fit("y ~ x + (1 + x | site)", table, trials="n")

    # Each variance has the chi-square interval of nine normal values.
    for row, column in zip(analysis.random, effects.T, strict=True):
        expected = np.sqrt(9 * column.var() / stats.chi2.ppf([0.975, 0.025], 8))
        np.testing.assert_allclose([row.low, row.high], expected, 3e-3)
    # The profile of a correlation is -G log(cosh(change in Fisher's z)).
    (pair,) = analysis.correlations
    half_width = np.arcsinh(stats.t.ppf(0.975, 7) / np.sqrt(7))
    expected = np.tanh(np.arctanh(np.corrcoef(effects.T)[0, 1]) + half_width * np.array([-1, 1]))
    np.testing.assert_allclose([pair.low, pair.high], expected, atol=3e-3)


def test_a_slope_that_may_not_vary_can_have_any_correlation():
    analysis = ogive.fit("y ~ x + (1 + x | site)", study(20, 30, 1.0))
    intercept, slope = analysis.random
    assert 0 < intercept.low < intercept.sd < intercept.high
    assert 0 == slope.low <= slope.sd < slope.high
    assert (analysis.correlations[0].low, analysis.correlations[0].high) == (-1, 1)


def test_groups_that_the_coefficients_use_up_set_no_limit():
    analysis = ogive.fit("y ~ x + C(twin) + (1 | site)", study(3, 40, 1.0).eval("twin = site"))
    assert (analysis.random[0].low, analysis.random[0].high) == (0, None)
    assert "0 or more" in str(analysis)


def test_limits_follow_a_columns_units_and_reach_the_summary_and_the_json():
    table = study(25, 40, 1.0, 0.8)
    plain, scaled = (
        ogive.fit("y ~ x + (1 + x | site)", rows, confidence=0.9)
        for rows in (table, table.assign(x=table.x * 1e4))
    )
    slope = plain.random[1]
    np.testing.assert_allclose(
        [scaled.random[1].low, scaled.random[1].high], [slope.low / 1e4, slope.high / 1e4], 1e-3
    )
    assert f"{slope.low:#.4g} to {slope.high:#.4g}" in str(plain)
    assert plain.as_dict()["correlations"][0]["high"] == plain.correlations[0].high


def test_the_only_term_of_a_model_without_an_intercept_has_a_test_and_limits():
    table = study(20, 10, 1.0)
    analysis = ogive.fit("y ~ 0 + x + (1 | site)", table, tests=True, classical=True)
    z = analysis.coefficients[0].estimate / analysis.coefficients[0].se
    assert analysis.tests[0].chi2 == pytest.approx(z**2, 0.15)
    assert 0 < analysis.random[0].low < analysis.random[0].sd < analysis.random[0].high


def test_filled_values_give_no_limits():
    table = study(20, 10, 1.0)
    table.loc[::7, "x"] = np.nan
    analysis = ogive.fit(INTERCEPT, table, missing="fill")
    assert (analysis.random[0].low, analysis.random[0].high) == (None, None)
    assert "profile" not in analysis.methods()


def test_imputations_widen_the_limits_about_the_pooled_estimate():
    tables = [study(20, 30, sd).assign(m=k) for k, sd in enumerate([0.8, 1.0, 1.2])]
    (pooled,) = ogive.fit(INTERCEPT, pd.concat(tables), imputations="m").random
    (single,) = ogive.fit(INTERCEPT, tables[1]).random
    assert pooled.low < single.low < pooled.sd < single.high < pooled.high


@pytest.mark.parametrize(("term", "levels"), [("1 + c", "1bc"), ("0 + c", "abc")])
def test_two_bars_give_each_column_of_a_category_its_own_variance(term, levels, tmp_path):
    table = study(25, 45, 1.0)
    table["y"] ^= (table.c == "b") & (table.site % 3 == 0)
    by_hand = table.assign(**{f"is_{level}": 1 * (table.c == level) for level in "abc"})
    apart = " + ".join("(1 | site)" if k == "1" else f"(0 + is_{k} | site)" for k in levels)
    expected = ogive.fit(f"y ~ c + {apart}", by_hand)
    analysis = ogive.fit(f"y ~ c + ({term} || site)", table, out=tmp_path / "model.json")
    assert analysis.aic == pytest.approx(expected.aic, abs=1e-5)
    np.testing.assert_allclose(values(analysis), values(expected), atol=1e-4)
    for fit in (
        lambda a: [row.se for row in a.coefficients],
        lambda a: [(row.sd, row.low, row.high) for row in a.random],
    ):
        np.testing.assert_allclose(fit(analysis), fit(expected), atol=2e-3)
    assert not analysis.correlations
    rows = by_hand.assign(site=by_hand.site + 20)
    model = ogive.load(tmp_path / "model.json")
    np.testing.assert_allclose(model.predict_proba(rows), expected.predict_proba(rows), atol=1e-4)
    correlated = ogive.fit(f"y ~ c + ({term} | site)", table)
    assert ogive.compare(analysis, correlated).df.iloc[-1] == 3
