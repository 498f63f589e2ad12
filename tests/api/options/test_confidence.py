"""`confidence` moves every interval, and nothing else."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from oracles import customers
from scipy import stats

import ogive

TABLE = customers(240).assign(
    y=lambda table: 1 * (table.churn == "yes"),
    site=lambda table: table.index % 12,
    gappy=lambda table: table.spend.where(table.index % 9 > 0),
    grade=customers(240, classes="abc").churn,
)
FORMULA = "y ~ age + plan"
PAPER = {"contrast": "plan", "curve": "age", "hypothesis": "age = 0", "crude": True}


def leaves(value, path=()):
    """Each number or text in some JSON, by its path."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def assert_only_the_limits_narrow(usual, narrow):
    usual, narrow = dict(leaves(usual)), dict(leaves(narrow))
    assert usual.keys() == narrow.keys()
    limits = 0
    for path, value in usual.items():
        is_low = path[-1] == "low" or path[-2:] == ("auc_ci", 0)
        is_high = path[-1] == "high" or path[-2:] == ("auc_ci", 1)
        if (is_low or is_high) and value is not None:
            # A curve has no width at its reference.
            is_pinned = path[0] == "curves" and narrow[path] == pytest.approx(1)
            # A standard deviation's interval may reach 0 at both levels.
            is_pinned |= path[0] == "random" and is_low and narrow[path] == value == 0
            assert is_pinned or (narrow[path] > value if is_low else narrow[path] < value), path
            limits += 1
        elif path[-1] == "confidence":
            assert (value, narrow[path]) == (0.95, 0.8)
        else:
            assert narrow[path] == (
                value.replace("95%", "80%") if isinstance(value, str) else value
            ), path
    assert limits


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        (FORMULA, {**PAPER, "holdout": 0.3, "tests": True}),
        (FORMULA, {**PAPER, "cluster": "site"}),
        (FORMULA, {"firth": True, "contrast": "plan"}),
        ("y ~ age + gappy", {"missing": "impute"}),
        ("y ~ age + (1 | site)", {}),
        ("grade ~ age", {"order": "a,b,c", "intervals": "profile"}),
    ],
)
def test_only_the_limits_depend_on_it(formula, keywords):
    usual = ogive.fit(formula, TABLE, **keywords)
    narrow = ogive.fit(formula, TABLE, confidence=0.8, **keywords)
    assert_only_the_limits_narrow(usual.as_dict(), narrow.as_dict())


def test_wald_intervals_agree_with_statsmodels():
    analysis = ogive.fit(FORMULA, TABLE, confidence=0.9, classical=True)
    model = smf.glm(FORMULA, TABLE, family=sm.families.Binomial()).fit(tol=1e-12)
    limits = analysis.coefficient_table().set_index("term")[["low", "high"]]
    np.testing.assert_allclose(limits, model.conf_int(0.1).loc[limits.index], rtol=1e-6)
    predicted = model.get_prediction(TABLE).conf_int(alpha=0.1)
    limits = analysis.predict_intervals(TABLE)[["low_1", "high_1"]]
    np.testing.assert_allclose(limits, predicted, rtol=1e-6)
    for effect in analysis.marginal_effects().itertuples():
        assert effect.high - effect.low == pytest.approx(2 * stats.norm.ppf(0.95) * effect.se)
    # On its own rows a model's calibration is another logit, of the outcome on the log-odds.
    log_odds = sm.add_constant(analysis.decision_function(TABLE))
    slope = sm.Logit(TABLE.y.to_numpy(), log_odds).fit(disp=0).conf_int(0.1)[1]
    np.testing.assert_allclose(analysis.calibration(TABLE).loc["slope"][1:], slope, rtol=1e-6)


def test_profile_limits_are_where_the_likelihood_ratio_reaches_the_level():
    slope = ogive.fit("y ~ age", TABLE, intervals="profile", confidence=0.99).coefficients[1]

    def loglik(value):
        ones, offset = np.ones(len(TABLE)), value * TABLE.age
        return sm.GLM(TABLE.y, ones, sm.families.Binomial(), offset=offset).fit().llf

    for limit in (slope.low, slope.high):
        ratio = 2 * (loglik(slope.estimate) - loglik(limit))
        assert ratio == pytest.approx(stats.chi2.ppf(0.99, 1), rel=1e-5)


@pytest.mark.parametrize("streamed", [[], ["--memory", "1MB"]])
def test_evaluate_takes_it(cli, streamed):
    ogive.fit(FORMULA, TABLE, out="model.json")
    pd.concat([TABLE] * 40).to_csv("rows.csv", index=False)
    flags = ["--confidence", 0.9, "--classical", "--json", *streamed]
    printed = json.loads(cli("evaluate", "model.json", "rows.csv", *flags).stdout)
    metrics = printed["metrics"]
    assert printed["confidence"] == 0.9
    assert metrics["auc_ci"] == pytest.approx(
        stats.norm.interval(0.9, metrics["auc"], metrics["auc_se"])
    )


def test_pooling_keeps_the_level_and_needs_one():
    narrow, usual = (ogive.fit(FORMULA, TABLE, confidence=level) for level in (0.8, 0.95))
    pooled = ogive.pool([usual, usual]), ogive.pool([narrow, narrow])
    assert_only_the_limits_narrow(*(analysis.as_dict() for analysis in pooled))
    with pytest.raises(ogive.InputError, match="the same options"):
        ogive.pool([narrow, usual])


@pytest.mark.parametrize(
    ("level", "message"),
    [(95, "For 95% intervals, give 0.95"), (1, "between 0 and 1"), ("90%", "between 0 and 1")],
)
def test_a_level_that_is_no_probability_is_refused(level, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(FORMULA, TABLE, confidence=level)
    with pytest.raises(ogive.InputError, match=message):
        ogive.evaluate(ogive.fit(FORMULA, TABLE), TABLE, confidence=level)


@pytest.mark.parametrize("keywords", [PAPER, {"auto": True}])
def test_nothing_that_is_written_names_another_level(tmp_path, keywords):
    files = {"report": tmp_path / "report.html"}
    if "crude" in keywords:
        files |= {"table": tmp_path / "table.md", "figure": tmp_path / "figure.svg"}
    target = FORMULA if "crude" in keywords else "y"
    table = TABLE[["y", "age", "plan"]]
    analysis = ogive.fit(target, table, confidence=0.875, **keywords, **files)
    evaluation = ogive.evaluate(analysis, table, confidence=0.875, report=tmp_path / "later.html")
    texts = [path.read_text("utf-8") for path in tmp_path.iterdir()]
    texts += [str(analysis), analysis._repr_html_(), analysis.methods(), str(evaluation)]
    text = " ".join(" ".join(texts).split())
    assert "87.5% " in text
    assert not [word for word in ("interval", "CI", "confidence", "limit") if f"95% {word}" in text]
