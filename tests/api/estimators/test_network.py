import numpy as np
import pytest
from oracles import customers, problem
from scipy import sparse, special
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from ogive.cli.demonstration import XOR, circles
from ogive.model.families import family_of
from ogive.numerics.matrices.dense import Dense
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.network import NetworkObjective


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


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_the_loss_is_that_of_sigmoid_layers(precision):
    X, y = problem(rows=1500, classes=3)
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 3, 1500) * 1.0
    rows = rng.permutation(np.flatnonzero(weights))
    data = Block(Dense(X), y, family_of(3), weights)
    objective = NetworkObjective(data, (300, 3), 0.0, rows, precision)  # wide, for several chunks
    x = objective.start(rng)
    activations = X
    for layer in objective.layers(x):
        eta = layer[:, 0] + activations @ layer[:, 1:].T
        activations = special.expit(eta)
    losses = -weights * special.log_softmax(eta, axis=1)[np.arange(1500), y]
    assert objective.evaluate(x).value == pytest.approx(losses.sum(), rel=1e-6)
    from_part = losses[rows[100:300]].mean() * len(rows)
    assert objective.part(100, 300).evaluate(x).value == pytest.approx(from_part, rel=1e-6)


def test_a_sparse_matrix_gives_the_fit_of_its_dense_copy():
    X = sparse.random_array((300, 200), density=0.01, format="csr", rng=0)
    y = X[:, :100].sum(axis=1) > X[:, 100:].sum(axis=1)
    found, expected = (
        ogive.NeuralNetwork(3).fit(matrix, y).predict_proba(matrix) for matrix in (X, X.toarray())
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_large_table_stops_early_near_the_truth_on_any_threads():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40_000, 12))
    truth = special.expit(X[:, 0] * X[:, 1] + np.abs(X[:, 2]) - 1)
    y = rng.random(40_000) < truth
    train = np.argsort(y[:20_000])  # sorted classes must not mislead the batches
    one, three = (ogive.NeuralNetwork(32, n_jobs=n).fit(X[train], y[train]) for n in (1, 3))
    found = one.predict_proba(X[20_000:])
    assert (found == three.predict_proba(X[20_000:])).all()
    assert one.converged_
    assert one.n_iter_ < 30
    assert log_loss(y[20_000:], found) < 1.02 * log_loss(y[20_000:], truth[20_000:])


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
