"""Equations in the coefficients, against NumPy."""

import numpy as np
import pytest
from from_r import STUDY, values
from scipy import stats

import ogive

ANALYSIS = ogive.fit("y ~ x * g + I(z - 1)", STUDY, cov="HC1", classical=True)


@pytest.mark.parametrize(
    ("text", "rows", "sides"),
    [
        ("x", [{"x": 1}], [0]),
        ("2 * (x + x:g[T.b]) / 4 = 0.3", [{"x": 0.5, "x:g[T.b]": 0.5}], [0.3]),
        ("-I(z-1) == 1e-1 - x", [{"I(z - 1)": -1, "x": 1}], [0.1]),
        ("g[T.b] = g[T.c] = 0, g[T.b] + g[T.c] = 0", [{"g[T.b]": 1}, {"g[T.c]": 1}], [0, 0]),
    ],
)
def test_it_is_walds_test(text, rows, sides):
    L = np.array([[row.get(c.term, 0) for c in ANALYSIS.coefficients] for row in rows])
    away = L @ values(ANALYSIS) - sides
    chi2 = away @ np.linalg.solve(L @ ANALYSIS.covariance_table().to_numpy() @ L.T, away)
    found = ANALYSIS.hypothesis(text).iloc[0]
    assert (found.df, found.chi2) == (len(rows), pytest.approx(chi2))
    assert found.p == pytest.approx(stats.chi2.sf(chi2, len(rows)))


def test_few_clusters_give_an_f_test():
    analysis = ogive.fit("y ~ x + g", STUDY, cluster="site", classical=True)
    found = analysis.hypothesis("g[T.b], g[T.c]").iloc[0]
    assert found.p == pytest.approx(stats.f.sf(found.chi2 / 2, 2, 24))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("g[b] = 0", r"Did you mean 'g\[T.b\]'"),
        ("x * x = 1", "not linear"),
        ("x = 1, x = 2", "contradict"),
        ("x - x = 0", "no coefficient left"),
        ("x / 0", "not finite"),
        ("(x = 0", "bracket open"),
        ("2 x = 0", "lacks a sign"),
        ("x =", "its end"),
        ("print(x)", "no coefficient"),
    ],
)
def test_anything_else_is_refused(text, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ANALYSIS.hypothesis(text)


def test_a_long_tail_costs_the_sandwich_no_digits():
    rng = np.random.default_rng(0)
    x = rng.lognormal(4, 1.7, 3000)
    y = rng.random(3000) < np.log1p(x) / 10
    analysis = ogive.fit("y ~ rcs(x, 4)", {"x": x, "y": y}, cov="HC0", tests=True)
    terms = analysis.model.terms
    Q = np.linalg.qr(
        terms.design(terms.read(analysis._results.problem.source.rows.table)).block(np.arange(3000))
    )[0]
    p, b = analysis.predict_proba({"x": x})[:, 1], Q.T @ analysis.decision_function({"x": x})
    bread = np.linalg.inv(Q.T * p * (1 - p) @ Q)
    V = bread @ (Q.T * (y - p) ** 2 @ Q) @ bread
    assert analysis.tests[0].chi2 == pytest.approx(b[1:] @ np.linalg.solve(V[1:, 1:], b[1:]), 1e-7)
