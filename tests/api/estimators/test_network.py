import numpy as np
import pytest
from oracles import customers, problem
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from ogive.cli.demonstration import XOR, circles
from ogive.model.families import family_of
from ogive.numerics.matrices.dense import Dense
from ogive.solve.network import NetworkObjective
from ogive.solve.objectives.data import Block


@parametrize_with_checks([ogive.NeuralNetwork(hidden=4, restarts=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_a_linear_model_cannot_learn_xor():
    np.testing.assert_allclose(ogive.LogisticRegression().fit(*XOR).predict_proba(XOR[0]), 0.5)


def test_the_network_learns_xor_from_every_seed():
    for seed in range(50):
        assert ogive.NeuralNetwork(random_state=seed).fit(*XOR).score(*XOR) == 1


@pytest.mark.parametrize("solver", ["auto", "bfgs", "scg", "newton", "gd"])
def test_the_network_learns_the_circles(solver):
    X, X_test, y, y_test = circles()
    assert ogive.NeuralNetwork(solver=solver).fit(X, y).score(X_test, y_test) >= 0.85


@pytest.mark.parametrize("classes", [2, 3])
def test_backpropagation_agrees_with_finite_differences(classes):
    X, y = problem(rows=50, classes=classes)
    rng = np.random.default_rng(0)
    data = Block(Dense(X * 30 + 5).centred(), y, family_of(classes), rng.random(50))
    objective = NetworkObjective(data, (4, 3), 0.5)
    x = objective.start(rng)
    slopes = [
        (objective.evaluate(x + step).value - objective.evaluate(x - step).value) / 2e-6
        for step in 1e-6 * np.eye(len(x))
    ]
    np.testing.assert_allclose(objective.evaluate(x).gradient, slopes, atol=1e-6)


def test_with_no_hidden_layer_it_is_logistic_regression():
    X, y = problem(classes=3)
    expected = ogive.LogisticRegression().fit(scale(X), y).predict_proba(scale(X))
    found = ogive.NeuralNetwork(hidden=()).fit(X * 100, y).predict_proba(X * 100)
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_network_saves_and_loads(tmp_path):
    table = customers()
    table.loc[::7, "age"] = np.nan
    analysis = ogive.fit("churn", table, hidden=[4, 3], out=tmp_path / "m.json")
    loaded = ogive.load(tmp_path / "m.json")
    assert len(loaded.layers) == 3
    assert (loaded.predict_proba(table) == analysis.predict_proba(table)).all()
