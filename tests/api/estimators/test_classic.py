"""Powers, one against the rest, thresholds, holdouts and metrics."""

import json

import numpy as np
import pandas as pd
import pytest
from oracles import customers, problem
from sklearn import linear_model, metrics
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import PolynomialFeatures

import ogive

TIGHT = {"solver": "newton-cholesky", "tol": 1e-12}


def test_powers_match_scikit_learns_expansion(tmp_path):
    X, y = problem(columns=3)
    model = ogive.LogisticRegression(degree=3).fit(X, y)
    expanded = PolynomialFeatures(3, include_bias=False).fit_transform(X)
    peer = linear_model.LogisticRegression(**TIGHT).fit(expanded, y)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-7)
    assert model.coef_names_[3:5] == ["I(x0 ** 2)", "x0:x1"]
    model.save(tmp_path / "m.json")
    assert (ogive.load(tmp_path / "m.json").predict_proba(X) == model.predict_proba(X)).all()


def test_powers_leave_categories_alone():
    analysis = ogive.fit("churn", customers(), degree=2, interactions=False)
    assert [row.term for row in analysis.coefficients][-2:] == ["I(age ** 2)", "I(spend ** 2)"]


def test_an_expansion_too_large_is_refused_with_its_size():
    with pytest.raises(ogive.InputError, match=r"96,560,645 terms.* GB"):
        ogive.LogisticRegression(degree=5).fit(*problem(rows=1000, columns=100))


def test_one_against_the_rest_matches_scikit_learn():
    X, y = problem(classes=4)
    model = ogive.LogisticRegression(multiclass="ovr").fit(X, y)
    peer = OneVsRestClassifier(linear_model.LogisticRegression(**TIGHT)).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-8)
    assert (model.predict(X) == peer.predict(X)).all()
    model.intercept_ -= 1e4
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert (model.predict(X) == peer.predict(X)).all()


def test_the_threshold_is_kept_in_the_file(cli):
    customers().to_csv("c.csv", index=False)
    cli("fit", "c.csv", "--target", "churn", "--threshold", 0.3, "--positive", "no", "--out", "m")
    cli("predict", "m", "c.csv", "--out", "p.csv")
    predicted = pd.read_csv("p.csv")
    assert predicted.p_no.between(0.3, 0.5).any()
    assert ((predicted.prediction == "no") == (predicted.p_no >= 0.3)).all()


def test_nothing_is_learned_from_held_out_rows():
    table = customers()
    table.loc[::9, "age"] = np.nan
    first = ogive.fit("churn", table, holdout=0.25, seed=3, C=1)
    assert (first.n, first.holdout.n) == (300, 100)
    share = (table.churn == "yes").sum() / 4
    assert abs(first.holdout.per_class[1].support - share) < 1
    unchanged = 0
    for row in range(24):
        altered = table.copy()
        altered.loc[row, ["age", "plan", "spend"]] = [1e4, "new", np.nan]
        other = ogive.fit("churn", altered, holdout=0.25, seed=3, C=1)
        if other.model.features == first.model.features:
            assert other.coefficients == first.coefficients
            assert other.holdout != first.holdout
            unchanged += 1
    assert 2 <= unchanged <= 12
    assert ogive.fit("churn", table, holdout=0.25, seed=4, C=1).holdout != first.holdout


@pytest.mark.parametrize("classes", [("no", "yes"), ("a", "b", "c")])
def test_evaluate_agrees_with_scikit_learn(cli, classes):
    new = customers(seed=1, classes=classes)
    new.to_csv("new.csv", index=False)
    analysis = ogive.fit("churn", customers(classes=classes), out="m.json")
    found = json.loads(cli("evaluate", "m.json", "new.csv", "--json").stdout)["metrics"]
    y, p, chosen = new.churn, analysis.predict_proba(new), analysis.predict(new)
    assert found["confusion"] == metrics.confusion_matrix(y, chosen).tolist()
    rates = metrics.precision_recall_fscore_support(y, chosen, zero_division=0)
    for name, expected in zip(["precision", "recall", "f1", "support"], rates, strict=True):
        np.testing.assert_allclose([row[name] for row in found["per_class"]], expected)
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, chosen))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    assert found["brier"] == pytest.approx(metrics.brier_score_loss(y, p))
    ranks = p[:, 1] if len(classes) == 2 else p
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, ranks, multi_class="ovr"))
    assert "Actual \\ predicted" in cli("evaluate", "m.json", "new.csv").stdout


def test_evaluate_refuses_a_class_that_the_model_lacks():
    analysis = ogive.fit("churn", customers())
    with pytest.raises(ogive.InputError, match="'maybe'"):
        ogive.evaluate(analysis, customers(classes=("no", "maybe")))
