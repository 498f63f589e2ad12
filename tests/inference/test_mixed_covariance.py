"""A mixed model's errors and degrees of freedom, against the t tests that large groups allow."""

import numpy as np
import pandas as pd
import pytest
from from_r import assert_same_fit, repeated
from oracles import diagnosed
from scipy import stats
from scipy.special import expit, logit

import ogive

TRIALS = 100_000  # so many that a row's log-odds are as good as observed


def counts(predictors, **columns):
    events = np.round(TRIALS * expit(predictors))
    return pd.DataFrame({"events": events, "others": TRIALS - events} | columns)


def log_odds(table):
    return logit(table.events / TRIALS).to_numpy()


def assert_is_t_test(row, test):
    assert (row.low, row.high) == pytest.approx(test.confidence_interval(), rel=0.01, abs=0.005)
    assert row.p == pytest.approx(test.pvalue, rel=0.02)


@pytest.mark.parametrize("groups", [4, 6, 20])
def test_a_column_between_groups_gets_the_t_test_of_their_means(groups):
    treated = np.arange(groups) % 2
    effects = np.random.default_rng(groups).normal(0, 0.6, groups)
    table = counts(effects + 0.5 * treated, treated=treated, site=np.arange(groups))
    formula = "cbind(events, others) ~ treated + (1 | site)"
    analysis = ogive.fit(formula, table, tests=True)
    test = stats.ttest_ind(log_odds(table)[1::2], log_odds(table)[::2])
    assert_is_t_test(analysis.coefficients[1], test)
    assert analysis.tests[0].p == pytest.approx(test.pvalue, rel=0.02)
    assert_is_t_test(ogive.fit(formula, table, intervals="profile").coefficients[1], test)
    assert "Satterthwaite" in analysis.methods()
    classical = ogive.fit(formula, table, classical=True).coefficients[1]
    assert classical.high - classical.estimate == pytest.approx(1.959964 * classical.se)


def test_a_category_between_groups_gets_the_f_test():
    arm = np.tile([*"abc"], 3)
    effects = np.random.default_rng(0).normal(0, 0.4, 9)
    table = counts(effects + (arm == "c"), arm=arm, site=np.arange(9))
    analysis = ogive.fit("cbind(events, others) ~ arm + (1 | site)", table, tests=True)
    expected = stats.f_oneway(*log_odds(table).reshape(3, 3).T).pvalue
    assert analysis.tests[0].p == pytest.approx(expected, rel=0.02)


def test_a_column_with_a_random_slope_gets_the_paired_t_test():
    site = np.repeat(np.arange(6), 2)
    after = np.arange(12) % 2
    table = counts(np.random.default_rng(0).normal(0.5 * after, 0.5), after=after, site=site)
    analysis = ogive.fit("cbind(events, others) ~ after + (1 + after | site)", table)
    test = stats.ttest_rel(log_odds(table)[1::2], log_odds(table)[::2])
    assert_is_t_test(analysis.coefficients[1], test)


def test_nested_groups_give_each_column_the_test_of_its_own_level():
    rng = np.random.default_rng(1)
    site = np.repeat(np.arange(6), 2)
    after = np.arange(12) % 2
    predictors = rng.normal(0, 0.8, 6)[site] + rng.normal(0.4 * after, 0.2)
    table = counts(predictors, treated=site % 2, after=after, site=site)
    analysis = ogive.fit("cbind(events, others) ~ treated + after + (1 | site/after)", table)
    by_site = log_odds(table).reshape(6, 2)
    means = by_site.mean(axis=1)
    assert_is_t_test(analysis.coefficients[1], stats.ttest_ind(means[1::2], means[::2]))
    assert_is_t_test(analysis.coefficients[2], stats.ttest_rel(by_site[:, 1], by_site[:, 0]))


def test_overdispersed_counts_get_the_test_of_their_scatter_within_groups():
    rng = np.random.default_rng(2)
    site = np.repeat(np.arange(8), 2)
    after = np.arange(16) % 2
    predictors = rng.normal(0, 0.15, 8)[site] + rng.normal(0.05 * after, 0.04)
    table = counts(predictors, after=after, site=site)
    analysis = ogive.fit("cbind(events, others) ~ after + (1 | site)", table)
    test = stats.ttest_rel(log_odds(table)[1::2], log_odds(table)[::2])
    assert_is_t_test(analysis.coefficients[1], test)
    assert "overdispersion" in analysis.uncertainty


def test_overdispersion_also_counts_among_many_groups():
    rng = np.random.default_rng(5)
    site = np.repeat(np.arange(300), 2)
    after = np.arange(600) % 2
    table = counts(
        rng.normal(0, 0.15, 300)[site] + rng.normal(0, 0.04, 600), after=after, site=site
    )
    analysis = ogive.fit("cbind(events, others) ~ after + (1 | site)", table)
    error = stats.sem(log_odds(table)[1::2] - log_odds(table)[::2])
    assert analysis.coefficients[1].se == pytest.approx(error, rel=0.02)


def test_frequency_weights_repeat_overdispersed_rows():
    rng = np.random.default_rng(3)
    trials = rng.integers(5, 40, 48)
    events = rng.binomial(trials, rng.beta(3, 4, 48))
    columns = {"x": rng.normal(size=48), "site": np.arange(48) % 6, "w": rng.integers(1, 4, 48)}
    table = pd.DataFrame({"events": events, "others": trials - events} | columns)
    formula = "cbind(events, others) ~ x + (1 | site)"
    weighted = ogive.fit(formula, table, weights="w")
    expanded = ogive.fit(formula, repeated(table))
    assert_same_fit(weighted, expanded, 1e-5)
    assert weighted.coefficients[1].high == pytest.approx(expanded.coefficients[1].high, 1e-5)


@pytest.fixture
def wards():
    rng = np.random.default_rng(4)
    site = np.repeat(np.arange(4), 100)
    x = rng.normal(size=400)
    y = (rng.logistic(size=400) < x + rng.normal(size=4)[site]).astype(int)
    return pd.DataFrame({"y": y, "x": x, "treated": site % 2, "site": site})


def test_a_column_within_groups_keeps_its_normal_interval(wards):
    default, classical = (
        ogive.fit("y ~ x + treated + (1 | site)", wards, classical=switch).coefficients[1]
        for switch in (False, True)
    )
    assert (default.low, default.high) == pytest.approx((classical.low, classical.high), abs=0.005)


def test_a_column_that_uses_up_the_groups_has_no_interval(wards):
    analysis = ogive.fit("y ~ x + treated + (1 | site)", wards[wards.site < 2], tests=True)
    assert [row.low is None for row in analysis.coefficients] == [True, False, True]
    assert [test.p is None for test in analysis.tests] == [False, True]
    assert diagnosed(analysis, "groups_exhausted")


def test_a_trial_in_four_groups_covers():
    site = np.repeat(np.arange(4), 100)
    covered = []
    for rng in map(np.random.default_rng, range(60)):
        y = (rng.logistic(size=400) < rng.normal(size=4)[site]).astype(int)
        table = {"y": y, "treated": site % 2, "site": site}
        treated = ogive.fit("y ~ treated + (1 | site)", table).coefficients[1]
        covered.append(treated.low < 0 < treated.high)
    assert np.mean(covered) >= 0.9
