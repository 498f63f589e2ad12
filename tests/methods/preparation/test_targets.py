"""Computed targets, shares and reference levels, whole and streamed."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from from_r import TABLE

import ogive
from ogive import InputError


def estimates(analysis):
    return analysis.coefficient_table().estimate.tolist()


@pytest.fixture(params=["whole", "streamed"])
def fit(request, tmp_path):
    """Fit 100 copies of a table, in their order of x so that the pieces differ."""

    def run(formula, table, **keywords):
        pd.concat([table] * 100).sort_values("x").to_csv(tmp_path / "data.csv", index=False)
        memory = "1MB" if request.param == "streamed" else None
        analysis = ogive.fit(formula, tmp_path / "data.csv", memory=memory, **keywords)
        analysis.save(tmp_path / "model.json")
        return analysis, ogive.evaluate(
            tmp_path / "model.json", tmp_path / "data.csv", memory=memory
        )

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "meaning"),
    [
        ("I(gappy > 0)", (TABLE.gappy > 0).mask(TABLE.gappy.isna())),
        ("k == 'r'", TABLE.k == "r"),
        ("ifelse(k %in% c('p', 'q') & w > 1, 1, 0)", (TABLE.k != "r") & (TABLE.w > 1)),
        ("as.factor(y)", TABLE.y),
        ("relevel(factor(y), ref = '1')", 1 - TABLE.y),
        ("factor(h, levels = c('v', 'u'))", TABLE.h == "u"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_computed_target(fit, target, meaning):
    wanted = smf.logit("t ~ x + z", TABLE.assign(t=meaning.astype(float))).fit(disp=0, tol=1e-12)
    analysis, evaluation = fit(f"{target} ~ x + z", TABLE)
    assert estimates(analysis) == pytest.approx(list(wanted.params), abs=1e-6)
    assert evaluation.metrics.log_loss == pytest.approx(-wanted.llf / wanted.nobs)


def test_a_dot_leaves_out_the_targets_columns():
    for text in ("I(z > 1) ~ .", "z > 1"):
        assert ogive.fit(text, TABLE[["x", "z"]]).model.features.columns() == ["x"]


def test_names_match_whatever_their_case_or_comment_sign():
    analysis = ogive.fit("y", TABLE[["y", "x"]].set_axis(["Y", "# x"], axis=1))
    assert analysis.model.target == "Y"
    assert analysis.predict_proba(TABLE) == pytest.approx(
        ogive.fit("y ~ x", TABLE).predict_proba(TABLE)
    )


@pytest.mark.slow
def test_bands_drop_the_same_rows_when_streamed(fit):
    formula = "y ~ cut(x, c(-1, 0, 1, 5, 9)) + I(z > median(z))"
    analysis, _ = fit(formula, TABLE)
    assert analysis.n == 100 * (TABLE.x > -1).sum()
    assert estimates(analysis) == pytest.approx(estimates(ogive.fit(formula, TABLE)), abs=1e-6)


DOSES = pd.DataFrame({"x": range(8), "trials": [10, 5] * 4, "dead": [0, 1, 3, 2, 6, 4, 9, 5]})
DOSES["share"] = DOSES.dead / DOSES.trials
DOSES["percent"] = (100 * DOSES.dead // DOSES.trials).astype(str) + "%"


@pytest.mark.parametrize("target", ["share", "percent", "dead / trials"])
def test_a_share_with_its_trials_is_a_binomial_fit(fit, target):
    counts = 100 * np.column_stack([DOSES.dead, DOSES.trials - DOSES.dead])
    wanted = sm.GLM(counts, sm.add_constant(DOSES.x), sm.families.Binomial()).fit(tol=1e-12)
    analysis, evaluation = fit(f"{target} ~ x", DOSES, weights="trials")
    assert estimates(analysis) == pytest.approx(list(wanted.params), abs=1e-6)
    assert analysis.coefficient_table().se.tolist() == pytest.approx(list(wanted.bse), rel=1e-5)
    assert (analysis.n, analysis.dropped_rows, evaluation.metrics.n) == (800, 0, 800)
    assert evaluation.metrics.log_loss == pytest.approx(analysis.metrics.log_loss)


@pytest.mark.parametrize("target", ["share", "percent"])
def test_a_share_needs_its_trials(target):
    with pytest.raises(InputError, match="give their trials in weights"):
        ogive.fit(f"{target} ~ x", DOSES)
    with pytest.raises(InputError, match="no share of 3 trials"):
        ogive.fit(f"{target} ~ x", DOSES.assign(trials=3), weights="trials")


def test_rounded_shares_can_be_held_out():
    table = pd.concat([DOSES] * 5).assign(
        trials=30, share=lambda t: ((t.share * 29).round() / 30).round(2)
    )
    assert ogive.fit("share ~ x", table, weights="trials", holdout=0.3).holdout.auc > 0.7


@pytest.mark.slow
def test_references_of_the_target_and_a_predictor(fit):
    codes = TABLE.assign(code=TABLE.k.map({"q": 0, "p": 1, "r": 2}))
    wanted = smf.mnlogit("code ~ C(g, Treatment('c')) + x", codes).fit(disp=0, tol=1e-12)
    analysis, evaluation = fit("k ~ g + x", TABLE, reference={"k": "q", "g": "c"})
    assert list(analysis.classes) == ["q", "p", "r"]
    assert [row.term for row in analysis.coefficients[:4]] == ["Intercept", "g[T.a]", "g[T.b]", "x"]
    assert estimates(analysis) == pytest.approx(
        wanted.params.T.to_numpy().ravel().tolist(), abs=1e-6
    )
    assert evaluation.metrics.log_loss == pytest.approx(-wanted.llf / wanted.nobs)


def test_references_on_the_command_line_under_a_bare_target(cli):
    TABLE[["y", "x", "w"]].to_csv("data.csv", index=False)
    flags = ["--reference", "y=1", "--reference", "w=3", "--categorical", "w", "--json"]
    found = json.loads(cli("fit", "data.csv", "--target", "y", *flags).stdout)
    wanted = smf.logit("I(1 - y) ~ x + C(w, Treatment(3))", TABLE).fit(disp=0, tol=1e-12)
    assert sorted(row["estimate"] for row in found["coefficients"]) == pytest.approx(
        sorted(wanted.params)
    )


@pytest.mark.parametrize(
    ("target", "keywords", "cause"),
    [
        ("y ~ g", {"reference": {"g": "d"}}, "'d' is not a value of 'g'"),
        ("y ~ g", {"reference": {"h": "u"}}, "not a column of this model"),
        ("y ~ ordered(w)", {"reference": {"w": 2}}, "orders or codes"),
        ("y ~ relevel(g, 'c')", {"reference": {"g": "b"}}, "orders or codes"),
        ("y ~ w", {"reference": {"w": 2}}, "holds numbers"),
        ("y ~ g", {"reference": "a"}, "must be a dict"),
        ("y ~ g", {"reference": {"y": 1}, "positive": 1}, "both the reference and the positive"),
        ("y", {"reference": {"g": "b"}, "C": 1}, "keeps every level"),
    ],
)
def test_a_reference_that_cannot_hold_is_refused(target, keywords, cause):
    with pytest.raises(InputError, match=cause):
        ogive.fit(target, TABLE[["y", "g", "h", "w"]], **keywords)
