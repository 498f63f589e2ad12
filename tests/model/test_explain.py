from dataclasses import replace

import numpy as np
import pytest
from oracles import customers, problem

import ogive
from ogive.model.explain import reasons


@pytest.mark.parametrize("classes", [("no", "yes"), ("a", "b", "c")])
@pytest.mark.parametrize("settings", [{}, {"C": 1, "degree": 2}, None])
def test_contributions_average_zero_and_sum_to_the_score(classes, settings):
    table = customers(classes=classes)
    if settings is None:
        model = ogive.AutoLogisticRegression().fit(table.drop(columns="churn"), table.churn).model_
    else:
        model = ogive.fit("churn", table, **settings).model
    found = model.explain(table)
    total = found.baseline + found.contributions.sum(axis=1)
    np.testing.assert_allclose(total, model.decision_function(table), rtol=0, atol=1e-12)
    np.testing.assert_allclose(found.contributions.mean(axis=0), 0, atol=1e-6)


def test_a_line_contributes_its_slope_times_the_distance_from_the_mean():
    X, y = problem()
    fit = ogive.LogisticRegression().fit(X, y)
    found = replace(fit.model_, means=np.append(1, X.mean(axis=0))).explain(X[:9])
    assert found.terms == ["x0", "x1", "x2", "x3"]
    np.testing.assert_allclose(found.contributions, (X[:9] - X.mean(axis=0)) * fit.coef_)


def test_an_offset_is_a_contribution():
    table = customers().assign(exposure=np.linspace(-9, 9, 400))
    model = replace(ogive.fit("churn", table, ignore=["exposure"]).model, offset="exposure")
    found = model.explain(table)
    total = found.baseline + found.contributions.sum(axis=1)
    np.testing.assert_allclose(total, model.decision_function(table))
    assert reasons(model.summands(table), 1).columns[0, 0] == "exposure"


def test_reasons_rank_columns_which_share_their_products():
    table = customers()
    model = ogive.fit("churn", table, C=1, degree=2).model
    found = model.explain(table)
    part = dict(zip(found.terms, found.contributions.T, strict=True))
    pushes = {name: part[name] for name in ("plan", "region")} | {
        name: part[name] + part[f"I({name} ** 2)"] + part["age:spend"] / 2
        for name in ("age", "spend")
    }
    given = reasons(model.summands(table), 2)
    for row in range(len(table)):
        hardest = sorted(pushes, key=lambda name: -abs(pushes[name][row]))[:2]
        assert given.columns[row].tolist() == hardest
        np.testing.assert_allclose(
            given.contributions[row], [pushes[name][row] for name in hardest]
        )


def test_with_several_classes_pushes_are_towards_the_prediction():
    table = customers(classes=("a", "b", "c"))
    model = ogive.fit("churn", table).model
    moved = model.decision_function(table) - model.explain(table).baseline
    winner = model.classes == model.predict(table)[:, None]
    lead = moved[winner] - moved[~winner].reshape(-1, 2).mean(axis=1)
    np.testing.assert_allclose(reasons(model.summands(table), 99).contributions.sum(axis=1), lead)


def test_a_row_that_cannot_be_scored_has_no_reasons():
    table = customers()
    model = ogive.fit("churn", table).model
    table.loc[1, "spend"] = np.nan
    given = reasons(model.summands(table[:3]), 2)
    assert [names[0] is None for names in given.columns] == [False, True, False]
    assert np.isnan(model.explain(table).contributions[1]).tolist() == [False, False, True, False]


def test_what_cannot_be_explained_is_refused():
    X, y = problem()
    with pytest.raises(ogive.InputError, match="network's output is not a sum"):
        ogive.NeuralNetwork(hidden=2, restarts=1).fit(X, y).model_.explain(X)
    with pytest.raises(ogive.InputError, match="number of reasons"):
        reasons(ogive.AutoLogisticRegression().fit(X, y).model_.summands(X), 0)
