"""Sandwiches and jackknives at the defaults, against plain NumPy and the textbook's cases."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from from_r import values
from numpy.testing import assert_allclose
from scipy import special, stats

import ogive


def trial(sizes, treated, seed=0):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(sizes)), sizes)
    table = pd.DataFrame({"site": site, "t": 1 * (site < treated), "x": rng.normal(size=len(site))})
    return table.assign(y=1 * (rng.logistic(size=len(site)) < 0.5 * table.x))


def freedoms(analysis):
    critical = (values(analysis, "high") - values(analysis)) / values(analysis, "se")
    return special.stdtridf(0.975, critical)


def whitened(table, analysis):
    """The weighted design, and Pearson's residuals."""
    p = analysis.predict_proba(table)[:, 1]
    root = np.sqrt(p * (1 - p))
    return sm.add_constant(table[["t", "x"]]).to_numpy() * root[:, None], (table.y - p) / root


def deletion_maps(table, X):
    """For each site, the matrix that takes the rows' errors to the shift of leaving it out."""
    annihilator = np.eye(len(X)) - X @ np.linalg.solve(X.T @ X, X.T)
    for rows in table.groupby("site").indices.values():
        rest = np.delete(X, rows, axis=0)
        yield np.linalg.solve(rest.T @ rest, X[rows].T @ annihilator[rows])


@pytest.mark.parametrize(("sizes", "treated"), [([20] * 8, 3), ([150, 90] + [15] * 10, 6)])
def test_degrees_of_freedom_are_satterthwaites(sizes, treated):
    table = trial(sizes, treated)
    analysis = ogive.fit("y ~ t + x", table, cluster="site")
    maps = np.array([*deletion_maps(table, whitened(table, analysis)[0])])
    eigenvalues = np.linalg.eigvalsh(np.einsum("gji,hji->jgh", maps, maps))
    expected = eigenvalues.sum(axis=1) ** 2 / (eigenvalues**2).sum(axis=1)
    assert_allclose(freedoms(analysis), expected, rtol=1e-4)
    assert analysis.hypothesis("t").p.item() == pytest.approx(analysis.coefficients[1].p)
    classical = ogive.fit("y ~ t + x", table, cluster="site", classical=True)
    assert_allclose(values(analysis, "se"), values(classical, "se"))


@pytest.mark.parametrize("count", [10, 80])
def test_groups_of_alike_clusters_have_welchs_degrees_of_freedom(count):
    """Also where the clusters are too many for their pairs to be formed."""
    arms = np.repeat(np.arange(count) // 5, 10)
    events = np.tile([3, 4, 5, 6, 7], count // 5).repeat(10) > np.tile(np.arange(10), count)
    table = pd.DataFrame({"y": 1 * events, "arm": arms, "site": np.arange(10 * count) // 10})
    found = freedoms(ogive.fit("y ~ factor(arm)", table, cluster="site"))
    assert_allclose(found[:2], [4, 8], rtol=1e-4)


def test_a_large_cluster_among_many_brings_the_jackknife():
    table = trial([400] + [10] * 59, 30)
    analysis = ogive.fit("y ~ t + x", table, cluster="site")
    X, residuals = whitened(table, analysis)
    shifts = np.array([*deletion_maps(table, X)]) @ residuals.to_numpy()
    assert "jackknife standard errors over 60 clusters" in analysis.methods()
    assert_allclose(values(analysis, "se"), np.sqrt(59 / 60 * (shifts**2).sum(axis=0)), rtol=0.02)


def test_many_even_clusters_keep_statas_numbers():
    table = trial([20] * 400, 200)
    analysis = ogive.fit("y ~ t + x", table, cluster="site")
    peer = sm.Logit(table.y, sm.add_constant(table[["t", "x"]]))
    peer = peer.fit(disp=0, cov_type="cluster", cov_kwds={"groups": table.site})
    assert_allclose(analysis.coefficient_table()[["low", "high"]], peer.conf_int(), rtol=1e-6)


def test_statas_sandwich_on_few_clusters_can_be_had():
    table = trial([20] * 12, 6)
    analysis = ogive.fit("y ~ t + x", table, cluster="site", cov="HC1", classical=True)
    peer = sm.Logit(table.y, sm.add_constant(table[["t", "x"]]))
    peer = peer.fit(disp=0, cov_type="cluster", cov_kwds={"groups": table.site})
    assert_allclose(analysis.coefficient_table()[["low", "high"]], peer.conf_int(), rtol=1e-6)
    with pytest.raises(ogive.InputError, match="classical"):
        ogive.fit("y ~ t + x", table, cluster="site", cov="HC1")


@pytest.mark.parametrize("design", [{}, {"strata": "region"}, {"sampling_weights": "w"}], ids=str)
def test_a_coefficient_of_one_cluster_has_no_error(design):
    table = trial([20] * 60, 1).assign(region=lambda rows: rows.site // 4, w=2.0)
    analysis = ogive.fit("y ~ t + x", table, cluster="site", **design)
    assert np.isnan(values(analysis, "se")).tolist() == [False, True, False]
    with pytest.warns(ogive.DataWarning, match="one cluster"):
        assert np.isnan(analysis.contrast("t").risk_ratio_low.item())


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC3"])
def test_a_saturated_table_of_counts_has_no_sandwich(kind):
    arms = {"arm": ["a", "b"], "ill": [30, 36], "well": [70, 64]}
    assert np.isnan(values(ogive.fit("cbind(ill, well) ~ arm", arms, cov=kind), "se")).all()


def test_a_joint_test_on_alike_clusters_is_hotellings():
    rng = np.random.default_rng(0)
    cell = np.tile(np.arange(3).repeat(20), 12)
    events = rng.integers(5, 16, 36).repeat(20) > np.tile(np.arange(20), 36)
    table = pd.DataFrame(
        {"y": 1 * events, "g": np.array([*"abc"])[cell], "site": np.arange(720) // 60}
    )
    test = ogive.fit("y ~ g", table, cluster="site").hypothesis("g[T.b], g[T.c]").iloc[0]
    assert test.p == pytest.approx(stats.f.sf(test.chi2 * 10 / (2 * 11), 2, 10))


def test_a_surveys_domain_has_only_its_own_degrees_of_freedom():
    table = trial([30] * 30, 15).assign(region=lambda rows: rows.site // 2)
    table["y"] = table.y.where(table.region < 3)
    design = {"cluster": "site", "strata": "region"}
    analysis = ogive.fit("y ~ x", table, **design)
    assert (freedoms(analysis) <= 3 + 1e-6).all()
    classical = ogive.fit("y ~ x", table, classical=True, **design)
    assert_allclose(values(analysis, "se"), values(classical, "se"))


def test_pairs_in_clusters_have_the_leverage_of_their_differences():
    """A matched pair's likelihood is a logit of its difference, without an intercept."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 2))
    first = 1 * (rng.logistic(size=90) < x[:, 0] - x[:, 1])
    site = np.minimum(np.arange(90) // 6, 9)
    pairs = {"y": np.column_stack([first, 1 - first]).ravel(), "x": x.ravel()}
    pairs |= {"pair": np.arange(180) // 2, "site": site.repeat(2)}
    matched = ogive.fit("y ~ x", pairs, matched="pair", cluster="site")
    plain = ogive.fit("y ~ x - 1", {"y": first, "x": x @ [1, -1], "site": site}, cluster="site")
    assert_allclose(freedoms(matched), freedoms(plain), rtol=1e-5)
