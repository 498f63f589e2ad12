"""`ogive.fit` with a bare target."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracles import PENGUINS, customers

import ogive
from ogive import FitError, InputError


def by_term(analysis, field="estimate"):
    return {row.term: getattr(row, field) for row in analysis.coefficients}


def test_penguins_agree_with_statsmodels():
    analysis = ogive.fit("sex", PENGUINS)
    table = pd.read_csv(PENGUINS).dropna()
    table["male"] = (table.pop("sex") == "male").astype(int)
    formula = "male ~ " + " + ".join(table.columns[:-1])
    expected = smf.logit(formula, table).fit(disp=0)
    assert (analysis.n, analysis.dropped_rows, analysis.positive) == (333, 11, "male")
    interval = expected.conf_int()
    fields = [expected.params, expected.bse, expected.pvalues, interval[0], interval[1]]
    for field, values in zip(["estimate", "se", "p", "low", "high"], fields, strict=True):
        assert by_term(analysis, field) == pytest.approx(values.to_dict(), rel=1e-6)
    ours = [analysis.loglik, analysis.aic, analysis.bic, analysis.mcfadden]
    assert ours == pytest.approx([expected.llf, expected.aic, expected.bic, expected.prsquared])


def test_softmax_is_given_against_the_first_class():
    table = customers(classes="abc")
    analysis = ogive.fit("churn", table)
    table["code"] = table.churn.map("abc".index)
    expected = smf.mnlogit("code ~ age + plan + spend + region", table).fit(disp=0, tol=1e-12)
    for row in analysis.coefficients:
        column = "bc".index(row.label)
        assert row.estimate == pytest.approx(expected.params.loc[row.term, column], rel=1e-7)
        assert row.se == pytest.approx(expected.bse.loc[row.term, column], rel=1e-7)
    np.testing.assert_allclose(analysis.predict_proba(table), expected.predict(table), rtol=1e-7)


@pytest.mark.parametrize(
    ("classes", "wanted", "positive"),
    [
        (("no", "yes"), None, "yes"),
        (("no", "Yes"), None, "Yes"),
        ((2, 1), None, "1"),
        ((False, True), None, "True"),
        (("cat", "dog"), None, "dog"),
        (("dog", "cat"), "CAT", "cat"),
        ((1, 0), 0, "0"),
    ],
)
def test_the_positive_class(classes, wanted, positive):
    table, plain = customers(classes=classes), ogive.fit("churn", customers())
    analysis = ogive.fit("churn", table, positive=wanted)
    assert analysis.positive == positive
    assert by_term(analysis) == pytest.approx(by_term(plain))
    column = analysis.classes.index(positive)
    np.testing.assert_allclose(
        analysis.predict_proba(table)[:, column], plain.predict_proba(table)[:, 1]
    )
    assert analysis.metrics.recall == plain.metrics.recall
    assert analysis.metrics.auc == pytest.approx(plain.metrics.auc)


def test_useless_columns_are_left_out_and_listed():
    table, rng = customers(), np.random.default_rng(1)
    extra = {
        "row": rng.permutation(400),
        "customer_id": rng.integers(0, 10**9, 400),
        "email": [f"user{k}@example.org" for k in range(400)],
        "year": 2024,
        "note": np.where(rng.random(400) < 0.1, 1.5, np.nan),
    }
    analysis = ogive.fit("churn", table.assign(**extra))
    assert by_term(analysis) == by_term(ogive.fit("churn", table))
    assert [diagnostic.column for diagnostic in analysis.diagnostics] == list(extra)
    assert "income" in by_term(ogive.fit("churn", table.assign(income=extra["customer_id"])))


def test_dates_become_days_and_rare_levels_are_pooled():
    table = customers(1000)
    days = np.random.default_rng(1).integers(19_000, 20_000, 1000)
    table.loc[:11, "region"] = ["isle", "moor", "cape"] * 4
    analysis = ogive.fit("churn", table.assign(day=pd.to_datetime(days, unit="D")))
    table.loc[:11, "region"] = "zz"
    expected = by_term(ogive.fit("churn", table.assign(day=days)))
    expected["region[T.(other)]"] = expected.pop("region[T.zz]")
    assert by_term(analysis) == pytest.approx(expected)


def test_gaps_are_dropped_for_odds_ratios_and_filled_for_prediction():
    table = customers()
    table.loc[:29, "age"] = np.nan
    table.loc[20:49, "plan"] = None
    dropped = ogive.fit("churn", table)
    assert by_term(dropped) == by_term(ogive.fit("churn", table.dropna()))
    assert dropped.predict(table).tolist()[:51].count(None) == 50
    filled = ogive.fit("churn", table, missing="fill")
    by_hand = table.assign(gap=table.age.isna() * 1.0).fillna(
        {"age": table.age.mean(), "plan": "z"}
    )
    expected = ogive.fit("churn", by_hand).predict_proba(by_hand)
    np.testing.assert_allclose(filled.predict_proba(table), expected)
    assert set(by_term(filled, "p").values()) == {None}
    assert ogive.fit("churn", table, C=1).n == 400


def test_counts_equal_repeated_rows():
    table = customers(150).assign(n=np.random.default_rng(1).integers(0, 4, 150))
    weighted = ogive.fit("churn", table, weights="n")
    repeated = ogive.fit("churn", table.loc[table.index.repeat(table.n)], ignore="n")
    assert by_term(weighted, "se") == pytest.approx(by_term(repeated, "se"))
    assert weighted.bic == pytest.approx(repeated.bic)
    assert weighted.metrics.auc_ci == pytest.approx(repeated.metrics.auc_ci)
    assert weighted.metrics.confusion == repeated.metrics.confusion
    assert f"{table.n.sum()} observations" in str(weighted)


@pytest.mark.parametrize(
    ("change", "keywords", "cause"),
    [
        ({"churn": "no"}, {}, "'churn' has only one class"),
        ({"churn": lambda t: t.spend}, {}, "continuous"),
        ({"w": -1}, {"weights": "w"}, "negative"),
        ({"w": 0.5}, {"weights": "w"}, "in sampling_weights"),
        ({"w": lambda t: 1 * (t.churn == "no")}, {"weights": "w"}, "class 'yes' are all zero"),
        ({}, {"positive": "maybe"}, "'maybe' is not a value"),
        ({}, {"ignore": ["agee"]}, "Did you mean 'age'"),
        ({}, {"ignore": ["age", "plan", "spend", "region"]}, "No column is left"),
    ],
)
def test_refusals_name_the_cause(change, keywords, cause):
    with pytest.raises(InputError, match=cause):
        ogive.fit("churn", customers().assign(**change), **keywords)


@pytest.mark.parametrize("C", [np.inf, 1.0])
def test_a_fit_that_stops_short_is_an_error(C):
    with pytest.raises(FitError, match="did not converge"):
        ogive.fit("churn", customers(), max_iter=1, C=C)
