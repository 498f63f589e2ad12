"""Effects under links other than the logit, against statsmodels and closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import ogive

Z = stats.norm.ppf(0.975)
LINKS = {"probit": sm.families.links.Probit(), "cloglog": sm.families.links.CLogLog()}
FORMULA = "y ~ x + treated"
each_link = pytest.mark.parametrize("link", LINKS)


def study():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=400), "treated": rng.integers(0, 2, 400)})
    table["site"] = rng.integers(0, 20, 400)
    latent = 0.6 * table.x + 0.5 * table.treated + rng.normal(size=400)
    table["y"] = (latent > 0.6).astype(int)
    table["grade"] = np.digitize(latent, [-0.5, 0.6])
    table["clustered"] = (latent + rng.normal(size=20)[table.site] > 0.6).astype(int)
    return table


STUDY = study()


def fit(link, formula=FORMULA, **options):
    return ogive.fit(formula, STUDY, link=link, classical=True, **options)


def glm(link, formula=FORMULA):
    """Its errors are from the expected information, as R's are."""
    return smf.glm(formula, STUDY, family=sm.families.Binomial(LINKS[link])).fit(tol=1e-13)


def test_marginal_effects_are_those_of_statsmodels_probit():
    expected = smf.probit(FORMULA, STUDY).fit(disp=False, tol=1e-12)
    expected._results.normalized_cov_params = glm("probit").cov_params().to_numpy()
    margins = expected.get_margeff(dummy=True)
    effects = fit("probit").marginal_effects()
    np.testing.assert_allclose(effects.estimate, margins.margeff, rtol=1e-6)
    np.testing.assert_allclose(effects.se, margins.margeff_se, rtol=1e-5)


@each_link
def test_a_predictions_interval_goes_through_the_link(link):
    rows = STUDY[:9]
    expected = glm(link).get_prediction(rows).summary_frame()
    expected = expected[["mean", "mean_ci_lower", "mean_ci_upper"]].to_numpy()
    intervals = fit(link).predict_intervals(rows)
    np.testing.assert_allclose(intervals[["p_1", "low_1", "high_1"]], expected, rtol=1e-6)
    np.testing.assert_allclose(intervals[["p_0", "high_0", "low_0"]], 1 - expected, rtol=1e-6)


@each_link
def test_standardised_risks_have_the_delta_methods_limits(link):
    expected = glm(link)
    function = LINKS[link]
    designs = [np.column_stack([np.ones(400), STUDY.x, np.full(400, value)]) for value in (0, 1)]

    def measures(coefficients):
        risks = np.array([function.inverse(design @ coefficients).mean() for design in designs])
        changes = [np.diff(scale(risks))[0] for scale in (np.asarray, np.log, function)]
        return np.array([*function(risks), *changes])

    coefficients = expected.params.to_numpy()
    steps = 1e-6 * np.eye(3)
    jacobian = np.array([measures(coefficients + h) - measures(coefficients - h) for h in steps])
    covariance = jacobian.T @ expected.cov_params().to_numpy() @ jacobian / 2e-6**2
    limits = measures(coefficients) + Z * np.outer([0, -1, 1], np.sqrt(covariance.diagonal()))

    row = fit(link).contrast("treated").iloc[0]
    effect = ("hazard_ratio", np.log) if link == "cloglog" else ("probit_difference", np.asarray)
    scales = {"risk_from": function, "risk_to": function, "risk_difference": np.asarray}
    scales |= dict([("risk_ratio", np.log), effect])
    for (name, scale), wanted in zip(scales.items(), limits.T, strict=True):
        given = row[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
        np.testing.assert_allclose(scale(given), wanted, atol=1e-6)
    assert effect[1](row[f"conditional_{effect[0]}"]) == pytest.approx(coefficients[2], abs=1e-7)


@each_link
def test_tables_and_curves_exponentiate_only_a_ratio(link):
    shown = np.exp if link == "cloglog" else np.asarray
    analysis = fit(link, contrast="treated", curve="x=0", crude=True, hypothesis="x = treated")
    adjusted = glm(link)
    row = analysis.crude(per={"x": 2}).iloc[0]
    assert row.crude == pytest.approx(shown(2 * glm(link, "y ~ x").params.x), rel=1e-6)
    limits = shown(2 * adjusted.conf_int().loc["x"].to_numpy())
    np.testing.assert_allclose([row.adjusted_low, row.adjusted_high], limits, rtol=1e-6)
    curve = analysis.curve("x", 0)
    np.testing.assert_allclose(curve.estimate, shown(curve["at"] * adjusted.params.x), rtol=1e-6)
    ratios = analysis.coefficient_table().columns[7:].tolist()
    assert ratios == (["hazard_ratio", "hazard_low", "hazard_high"] if link == "cloglog" else [])
    assert not any("odds" in key for key in analysis.as_dict()["contrasts"][0])


@each_link
def test_ordered_classes_effects_are_the_derivatives_of_their_predictions(link):
    analysis = fit(link, "grade ~ x + treated", multiclass="ordinal")
    after, before = (analysis.predict_proba(STUDY.assign(x=STUDY.x + h)) for h in (1e-6, -1e-6))
    effects = analysis.marginal_effects()
    np.testing.assert_allclose(effects.estimate[:3], (after - before).mean(axis=0) / 2e-6, 1e-6)
    # The lowest class's risk is F(threshold - x'b), whose error has a closed form.
    coefficients = analysis.coefficient_table().estimate.to_numpy()
    gradient = np.array([1, 0, -1.5, -1])
    predictor = gradient @ coefficients
    error = np.sqrt(gradient @ analysis.covariance_table().to_numpy() @ gradient)
    risk = LINKS[link].inverse(predictor)
    half_width = Z * error * LINKS[link].inverse_deriv(predictor) / (risk * (1 - risk))
    expected = stats.logistic.cdf(stats.logistic.ppf(risk) + half_width * np.array([0, -1, 1]))
    row = analysis.predict_intervals({"x": [1.5], "treated": [1]}).iloc[0]
    np.testing.assert_allclose(row[["p_0", "low_0", "high_0"]], expected, rtol=1e-6)
    key = "inverse_hazard_ratio" if link == "cloglog" else "probit_difference"
    contrast = analysis.contrast("treated").iloc[1]
    shown = np.exp if link == "cloglog" else np.asarray
    assert contrast[f"conditional_{key}"] == pytest.approx(shown(coefficients[3]))
    assert np.isnan(contrast[key])


def test_a_new_groups_probit_is_shrunk_by_the_groups_variance():
    analysis = ogive.fit("clustered ~ treated + (1 | site)", STUDY, link="probit")
    intercept = analysis.coefficients[0].estimate
    expected = stats.norm.cdf(intercept / np.sqrt(1 + analysis.random[0].sd ** 2))
    with pytest.warns(ogive.DataWarning, match="new groups"):
        new = analysis.predict_intervals({"treated": [0], "site": [99]}).iloc[0]
    assert new.p_1 == pytest.approx(expected)
    # That risk is nearly the untreated rows' share of events, whose error has a closed form.
    sites = STUDY[STUDY.treated == 0].groupby("site").clustered.agg(["sum", "size"])
    share = sites["sum"].sum() / sites["size"].sum()
    error = np.linalg.norm(sites["sum"] - share * sites["size"]) / sites["size"].sum()
    assert (new.high_1 - new.low_1) / (2 * Z) == pytest.approx(error, rel=0.15)
