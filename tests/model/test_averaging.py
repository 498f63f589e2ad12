"""Risks averaged over unknown random effects, against SciPy's quadrature."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from engines import ENGINES, assert_agrees
from from_r import values
from scipy.integrate import quad
from scipy.special import expit, ndtr

import ogive
from ogive.model.averaging import averaged_predictors, averaged_risk_derivatives
from ogive.model.families.links import LINKS, LOGIT

pytestmark = pytest.mark.filterwarnings("ignore::ogive.DataWarning")


INVERSES = {"logit": expit, "probit": ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}


def mean_risk(predictor, variance, inverse=expit):
    spread = np.sqrt(variance)
    middle = np.clip(-predictor / spread, -9, 9)
    points = np.clip(middle + np.array([-20, 0, 20]) / spread, -9, 9)

    def integrand(z):
        return inverse(min(predictor + spread * z, 700)) * np.exp(-z * z / 2)

    return quad(integrand, -10, 10, points=points)[0] / np.sqrt(2 * np.pi)


def visits(people, size, seed=0):
    """People have intercepts and slopes of x, and are seen at one of eight sites."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), size)
    x = rng.normal(size=len(person))
    site = rng.integers(0, 8, len(person))
    effects = rng.normal(0, [1.2 if size > 10 else 2.5, 0.7], (people, 2))[person]
    shift = rng.normal(0, 0.3, len(person))
    predictors = effects[:, 0] + (0.5 + effects[:, 1]) * x + rng.normal(0, 0.6, 8)[site] + shift
    y = (rng.logistic(size=len(person)) < predictors - 3 * (size < 10)).astype(int)
    kind = rng.choice(["a", "b"], len(person))
    columns = {"x": x, "kind": kind, "shift": shift, "person": person, "site": site}
    return pd.DataFrame({"y": y} | columns)


LARGE, SMALL = visits(30, 60), visits(400, 3)
FORMULA = "y ~ x + offset(shift) + (1 + x | person) + (1 | site)"


@pytest.fixture(scope="module")
def large():
    return ogive.fit(FORMULA, LARGE)


@pytest.fixture(scope="module")
def small():
    return ogive.fit(FORMULA, SMALL)


@pytest.fixture(scope="module")
def rows():
    """Both groups known, each new alone, both new, a far slope, and a missing value."""
    columns = {"person": [1, 999, 1, 999, 999, 999], "site": [2, 2, 99, 99, 99, 2]}
    return pd.DataFrame(columns | {"x": [0.5, 2, -1, 1, 40, np.nan], "shift": 0.2, "kind": "b"})


@pytest.mark.parametrize(
    ("link", "spread", "error"),
    [
        *[("logit", 0.1, 1e-9), ("logit", 4, 1e-8), ("logit", 8, 1e-4), ("logit", 300, 1e-4)],
        *[("probit", 0.1, 1e-9), ("probit", 300, 1e-9)],
        *[("cloglog", 2, 1e-8), ("cloglog", 5.6, 1e-3), ("cloglog", 300, 1e-3)],
    ],
)
def test_the_rule_gives_the_integral_and_its_derivatives(link, spread, error):
    predictors = np.array([-3, -0.4, 0, 0.01, 1.5]) * (1 + spread)
    variances = np.full(5, spread**2.0)
    inverse = INVERSES[link]

    def exact(shift=0.0, factor=1.0):
        return np.array([mean_risk(x + shift, factor * spread**2, inverse) for x in predictors])

    risks = inverse(averaged_predictors(predictors, variances, LINKS[link]))
    np.testing.assert_allclose(risks, exact(), atol=error, rtol=0)
    by_predictor, by_variance = averaged_risk_derivatives(predictors, variances, LINKS[link])
    differences = (exact(1e-3) - exact(-1e-3)) / 2e-3
    np.testing.assert_allclose(by_predictor, differences, atol=max(5e-4, error))
    rises = (exact(0, 1.001) - exact(0, 0.999)) / 0.002
    np.testing.assert_allclose(by_variance * variances, rises, atol=5e-3)


def test_far_linear_predictors_stay_finite():
    predictors = np.array([-2000.0, -30.0, 30.0, 2000.0])
    variances = np.full(4, 4.0)
    far = averaged_predictors(predictors, variances, LOGIT)
    np.testing.assert_allclose(far, [-1998, -28, 28, 1998], atol=1e-5)
    far = averaged_predictors(predictors, variances, LINKS["cloglog"])
    np.testing.assert_allclose(far[:2], [-1998, -28], atol=1e-5)
    assert 3 < far[2] < far[3] < np.inf


def test_each_new_grouping_is_averaged_over(large, rows, tmp_path):
    intercept, slope = values(large)
    effects = large.group_effects().set_index(["group", "level", "term"]).estimate
    of_intercept, of_slope, of_site = (row.sd for row in large.random)
    shared = of_intercept * of_slope * large.correlations[0].value
    x = rows.x.to_numpy()
    fixed = intercept + slope * x + 0.2
    person = effects["person", "1", "Intercept"] + effects["person", "1", "x"] * x
    site = effects["site", "2", "Intercept"]
    variances = of_intercept**2 + 2 * shared * x + (of_slope * x) ** 2
    expected = [
        expit(fixed[0] + person[0] + site),
        mean_risk(fixed[1] + site, variances[1]),
        mean_risk(fixed[2] + person[2], of_site**2),
        mean_risk(fixed[3], variances[3] + of_site**2),
    ]
    large.save(tmp_path / "model.json")
    model = ogive.load(tmp_path / "model.json")
    risks = model.predict_proba(rows)[:, 1]
    np.testing.assert_allclose(risks[:4], expected, atol=1e-8)
    assert risks[4] == pytest.approx(mean_risk(fixed[4], variances[4] + of_site**2), abs=1e-4)
    assert model.predict_proba(rows.iloc[3].to_dict())[0, 1] == pytest.approx(risks[3], 1e-14)
    np.testing.assert_allclose(large.predict_intervals(rows).p_1, risks, 1e-12)
    why = model.explain(rows)
    np.testing.assert_allclose(expit(why.baseline + why.contributions.sum(axis=1)), risks)


def test_predictions_have_the_observed_mean_for_new_and_for_small_groups(small):
    strangers = SMALL.assign(person=-1)
    for table in (SMALL, strangers):
        assert small.predict_proba(table)[:, 1].mean() == pytest.approx(SMALL.y.mean(), abs=0.005)
    typical = ogive.fit("y ~ x + (1 | person)", SMALL, classical=True).predict_proba(strangers)
    assert typical[:, 1].mean() < SMALL.y.mean() / 2


def test_a_standardised_risk_is_the_populations():
    table = SMALL.assign(treated=SMALL.index % 2)
    analysis = ogive.fit("y ~ treated + (1 | person)", table)
    risk = analysis.contrast("treated").iloc[0]
    predicted = analysis.predict_proba(table.assign(treated=1))[:, 1]
    assert risk.risk_to == pytest.approx(predicted.mean())
    population = mean_risk(values(analysis).sum(), analysis.random[0].sd ** 2)
    assert risk.risk_to == pytest.approx(population, abs=0.004)
    # The risk of the untreated is nearly their share of events, whose error has a closed form.
    shares = table[table.treated == 0].groupby("person").y.agg(["sum", "size"])
    mean = shares["sum"].sum() / shares["size"].sum()
    error = np.linalg.norm(shares["sum"] - mean * shares["size"]) / shares["size"].sum()
    assert (risk.risk_from_high - risk.risk_from_low) / 3.92 == pytest.approx(error, rel=0.12)
    new = analysis.predict_intervals({"treated": [0], "person": [-1]}).iloc[0]
    assert (new.high_1 - new.low_1) / 3.92 == pytest.approx(error, rel=0.12)
    assert (new.low_0, new.high_0) == pytest.approx((1 - new.high_1, 1 - new.low_1))
    effect = analysis.marginal_effects().iloc[0]
    assert effect.high == pytest.approx(risk.risk_difference_high)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("size", ["large", "small"])
def test_exports_agree(engine, size, rows, request):
    assert_agrees(engine, request.getfixturevalue(size), pl.from_pandas(rows))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_exports_agree_on_the_slopes_of_a_category(engine, rows):
    analysis = ogive.fit("y ~ x + (1 + kind | person)", LARGE)
    assert_agrees(engine, analysis, pl.from_pandas(rows.assign(kind=[*"abaz", None, "b"])))


def test_reasons_in_sql_share_the_averaging_as_explain_does(small, rows):
    data = rows[:5]
    scored = duckdb.sql(ogive.to_sql(small, reasons=4)).df()
    why = small.explain(data)
    sizes = scored.select_dtypes(float).filter(regex="^(?!p_)").to_numpy()
    np.testing.assert_allclose(np.sort(sizes), np.sort(why.contributions), atol=1e-9)


@pytest.mark.parametrize("field", ["covariance_root", "group_roots"])
def test_roots_of_the_wrong_shape_are_refused(small, field, tmp_path):
    small.save(path := tmp_path / "model.json")
    content = json.loads(path.read_text())
    content["features"]["random"][0][field].pop()
    path.write_text(json.dumps(content))
    with pytest.raises(ogive.InputError, match="covariances of 'person' do not match"):
        ogive.load(path)
