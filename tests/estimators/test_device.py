"""Arrays on a device, stood in for by array-api-strict's, which refuse to mix with NumPy's."""

import array_api_strict as xp
import numpy as np
import pytest
from oracles import problem, relative_gap

from ogive import InputError, LogisticRegression
from ogive.design.device import to_host

DEVICE = xp.Device("device1")


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr("ogive.design.device._CHUNK_ENTRIES", 2**14)


@pytest.mark.parametrize("rows", [300, 30_000])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [0.5, np.inf])
def test_the_optimum_is_reached_and_answers_stay_on_the_device(C, classes, rows):
    X, y = problem(rows, 12, classes)
    X[:, 0] = 1.7e9 + 1e5 * X[:, 0]
    X, weights = X.astype(np.float32), np.arange(rows) % 3.0
    there = [xp.asarray(part, device=DEVICE) for part in (X, y, weights)]
    model = LogisticRegression(C=C).fit(*there)
    assert relative_gap(X, y, model, weights) < 1e-8
    for method in (model.predict, model.predict_proba, model.decision_function):
        assert method(there[0]).device == DEVICE
        np.testing.assert_allclose(to_host(method(there[0])), method(X), atol=1e-9)
    assert model.score(*there) == model.score(X, y, weights)


def test_bad_input_is_named():
    X, y = problem(9000)
    with pytest.raises(InputError, match="degree"):
        LogisticRegression(degree=2).fit(xp.asarray(X, device=DEVICE), y)
    X[8000, 1] = np.inf
    with pytest.raises(InputError, match=r"infinity in column 1 \(row 8000\)"):
        LogisticRegression().fit(xp.asarray(X, device=DEVICE), y)
