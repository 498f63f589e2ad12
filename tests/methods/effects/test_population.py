"""What risks and marginal effects are averaged over, against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ogive


def cohort(rows=1200):
    rng = np.random.default_rng(0)
    site = np.arange(rows) // 10
    x = 2 * rng.normal(size=rows // 10)[site] + rng.normal(size=rows)
    table = pd.DataFrame({"x": x, "t": rng.integers(0, 2, rows), "site": site, "region": site // 2})
    return table.assign(y=1 * (rng.logistic(size=rows) < table.x + table.t), w=1.0)


def risk_variance(analysis):
    row = analysis.contrast("t").iloc[0]
    width = special.logit(row.risk_to_high) - special.logit(row.risk_to)
    return (width / stats.norm.ppf(0.975) * row.risk_to * (1 - row.risk_to)) ** 2


def test_a_standardised_risk_varies_with_the_rows_too():
    table = cohort()
    default, fixed = (ogive.fit("y ~ t + x", table, classical=c) for c in (False, True))
    risks = default.predict_proba(table.assign(t=1))[:, 1]
    assert risk_variance(default) - risk_variance(fixed) == pytest.approx(risks.var() / len(risks))


def test_a_surveys_risk_varies_with_its_units():
    table = cohort(6000)
    design = {"sampling_weights": "w", "cluster": "site", "strata": "region"}
    default, fixed = (ogive.fit("y ~ t + x", table, classical=c, **design) for c in (False, True))
    totals = default.predict_proba(table.assign(t=1))[:, 1].reshape(300, 2, 10).sum(axis=2)
    expected = (np.diff(totals) ** 2).sum() / len(table) ** 2
    assert risk_variance(default) - risk_variance(fixed) == pytest.approx(expected, rel=0.03)


def test_a_steep_marginal_effect_varies_with_the_rows_too():
    table = cohort().assign(y=lambda rows: 1 * (rows.x + np.sin(np.arange(len(rows))) / 2 > 0))
    default, fixed = (ogive.fit("y ~ x", table, classical=c) for c in (False, True))
    slopes = default.predict_proba(table).prod(axis=1) * default.coefficients[1].estimate
    added = default.marginal_effects().se ** 2 - fixed.marginal_effects().se ** 2
    assert added.item() == pytest.approx(slopes.var() / len(slopes), rel=1e-4)


TRIAL = pd.DataFrame(
    {"t": [0, 0, 0, 1, 1, 1], "k": [*"abcabc"], "n": [1940, 40, 20, 1800, 120, 80]}
).assign(y=lambda rows: 1 * (rows.k == "b"))


@pytest.mark.parametrize("target", ["y", "k"])
def test_class_weights_leave_the_risks_as_they_are(target):
    weighted, plain = (
        ogive.fit(f"{target} ~ t", TRIAL, weights="n", class_weight=kind)
        for kind in ("balanced", None)
    )
    columns = ["risk_to", "risk_ratio", "risk_ratio_low", "risk_difference_high"]
    assert_allclose(weighted.contrast("t")[columns], plain.contrast("t")[columns], rtol=0.005)
    assert_allclose(weighted.marginal_effects().estimate, plain.marginal_effects().estimate)


def test_class_weights_that_cannot_be_undone_leave_no_risks():
    analysis = ogive.fit("k ~ t", TRIAL, weights="n", class_weight="balanced", order="a,b,c")
    with pytest.raises(ogive.InputError, match="class_weight"):
        analysis.contrast("t")


@pytest.mark.parametrize("options", [{"link": "cloglog"}, {"order": [0, 1, 2]}], ids=str)
def test_class_weights_that_change_the_slopes_leave_no_intervals(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    cuts = [2, 4] if "order" in options else [2]
    table = {"x": x, "y": np.digitize(x + rng.logistic(size=len(x)), cuts)}
    plain = ogive.fit("y ~ x", table, **options).coefficients[-1]
    weighted = ogive.fit("y ~ x", table, class_weight="balanced", **options)
    assert not plain.low < weighted.coefficients[-1].estimate < plain.high
    assert weighted.coefficients[-1].low is None
    assert "class_weights_bias" in [note.code for note in weighted.diagnostics]
    classical = ogive.fit("y ~ x", table, class_weight="balanced", classical=True, **options)
    assert classical.coefficients[-1].low is not None


def test_filled_values_leave_no_intervals_unless_nothing_was_missing():
    table = cohort()
    filled = ogive.fit(
        "y ~ t + x", table.assign(x=table.x.where(table.index % 3 > 0)), missing="fill"
    )
    assert filled.coefficient_table()[["se", "low", "p"]].isna().all(axis=None)
    with pytest.warns(ogive.DataWarning, match="impute"):
        assert filled.contrast("t").risk_ratio_low.isna().all()
    assert filled.marginal_effects().low.isna().all()
    assert ogive.fit("y ~ t + x", table, missing="fill").coefficient_table().p.notna().all()


def test_a_mean_risk_over_clusters_with_their_own_intercepts_has_an_interval():
    table = cohort(6000).assign(site=lambda rows: rows.index // 200)
    default = ogive.fit("y ~ t + factor(site)", table, cluster="site")
    risks = table.assign(p=default.predict_proba(table.assign(t=1))[:, 1]).groupby("site").p.mean()
    assert 1 < risk_variance(default) / (risks.var() / 30) < 1.6
