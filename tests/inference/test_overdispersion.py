"""Overdispersed counts, against statsmodels' quasi-binomial and sandwich errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from from_r import values
from numpy.testing import assert_allclose
from oracles import diagnosed
from scipy import special, stats

import ogive


def litters(rows, spread=1.0):
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, rows))
    dead = rng.binomial(40, special.expit(0.5 * x + spread * rng.normal(size=rows)))
    return pd.DataFrame({"x": x, "z": z, "dead": dead, "alive": 40 - dead})


def glm(table, columns):
    counts = table[["dead", "alive"]].to_numpy()
    return sm.GLM(counts, sm.add_constant(table[columns]), sm.families.Binomial()).fit(tol=1e-12)


def test_few_rows_get_the_errors_and_f_tests_of_quasibinomial():
    table = litters(12)
    analysis = ogive.fit("cbind(dead, alive) ~ x + z", table, tests=True)
    peer, smaller = glm(table, ["x", "z"]), glm(table, ["x"])
    dispersion = peer.pearson_chi2 / 9
    errors = peer.bse * np.sqrt(dispersion)
    assert_allclose(values(analysis, "se"), errors, rtol=1e-6)
    assert_allclose(values(analysis, "high"), peer.params + stats.t.ppf(0.975, 9) * errors, 1e-6)
    expected = stats.f.sf((smaller.deviance - peer.deviance) / dispersion, 1, 9)
    assert analysis.tests[1].p == pytest.approx(expected)
    nested = ogive.fit("cbind(dead, alive) ~ x", table)
    assert ogive.compare(nested, analysis).p[1] == pytest.approx(expected)
    assert "quasi-binomial standard errors" in analysis.methods()


def test_a_profile_interval_ends_where_the_scaled_test_rejects():
    table = litters(12)
    analysis = ogive.fit("cbind(dead, alive) ~ x + z", table, intervals="profile")
    held = table.assign(fixed=analysis.coefficients[2].high * table.z)
    at_limit = ogive.fit("cbind(dead, alive) ~ x", held, offset="fixed")
    ratio = 2 * (analysis.loglik - at_limit.loglik) / analysis.dispersion
    assert ratio == pytest.approx(stats.f.ppf(0.95, 1, 9), rel=1e-5)


def test_many_rows_get_the_sandwich():
    table = litters(60)
    analysis = ogive.fit("cbind(dead, alive) ~ x", table)
    robust = ogive.fit("cbind(dead, alive) ~ x", table, cov="HC3", classical=True)
    assert_allclose(values(analysis, "se"), values(robust, "se"))
    assert diagnosed(analysis, "overdispersion")


def test_binomial_counts_and_classical_fits_keep_rs_errors():
    for table, classical in ((litters(200, 0.0), False), (litters(60), True)):
        analysis = ogive.fit("cbind(dead, alive) ~ x", table, classical=classical)
        assert_allclose(values(analysis, "se"), glm(table, ["x"]).bse, rtol=1e-6)


def test_separated_counts_allow_for_overdispersion_too():
    table = litters(30).assign(flag=np.arange(30) < 2)
    table.loc[table.flag, ["dead", "alive"]] = [0, 40]
    default, classical = (
        ogive.fit("cbind(dead, alive) ~ x + flag", table, classical=classical).coefficients[1]
        for classical in (False, True)
    )
    assert default.high - default.low > 2 * (classical.high - classical.low)


def test_binomial_counts_in_groups_have_the_interval_of_their_trials():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"site": np.arange(16) // 2, "t": np.arange(16) % 2})
    table["n"] = np.repeat([60, 2000, 900, 300, 200, 400, 100, 80], 2)
    risks = special.expit(0.7 * table.t + rng.normal(0, 0.5, 8)[table.site])
    table["ill"] = (table.n * risks).round()
    people = pd.concat([table.assign(y=1, k=table.ill), table.assign(y=0, k=table.n - table.ill)])
    counted = ogive.fit("ill ~ t + (1 | site)", table, trials="n")
    expected = ogive.fit("y ~ t + (1 | site)", people, weights="k")
    assert_allclose(values(counted, "high"), values(expected, "high"), rtol=1e-4)


def test_a_scaled_test_gives_the_f_of_its_p_value():
    rng = np.random.default_rng(0)
    x = rng.normal(size=12)
    table = {"x": x, "k": rng.binomial(50, rng.beta(2, 2, 12)), "n": np.full(12, 50)}
    analysis = ogive.fit("k ~ x", table, trials="n", tests=True)
    (test,) = analysis.tests
    # As R's drop1(test = "F") of a quasi-binomial fit, but with Pearson's dispersion.
    assert (test.f, test.denominator_df) == pytest.approx((test.chi2 / analysis.dispersion, 10))
    assert test.p == pytest.approx(stats.f.sf(test.f, 1, 10))
    assert "Denominator df" in str(analysis)
    assert list(analysis.term_tests().f) == [test.f]
