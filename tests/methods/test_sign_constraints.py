"""Monotone effects and declared codes, against SciPy's bounded minimiser."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import ogive


def correlated(seed, rows=300):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)) @ rng.normal(size=(4, 4))
    y = X @ rng.normal(0, 0.3, 4) + rng.logistic(size=rows) > 0
    return pd.DataFrame(X, columns=[*"abcd"]).assign(y=1 * y)


@pytest.mark.parametrize("seed", range(8))
def test_signs_give_the_bounded_optimum(seed):
    table = correlated(seed)
    X, signs = np.c_[np.ones(len(table)), table[[*"abcd"]]], 2 * table.y - 1
    bounds = [(None, None), (0, None), (None, 0), (0, None), (None, None)]
    best = optimize.minimize(
        lambda b: -special.log_expit(signs * (X @ b)).sum(), np.zeros(5), bounds=bounds, tol=1e-13
    )
    fit = ogive.fit("y ~ a + b + c + d", table, monotone={"a": "up", "b": "down", "c": "up"})
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-6)
    assert len(fit.coefficients) == np.count_nonzero(best.x)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, "1MB"])
def test_further_results_are_those_of_the_model_without_a_held_term(memory, tmp_path):
    (table := correlated(0, 30_000)).to_csv(tmp_path / "rows.csv", index=False)
    wrong = "down" if ogive.fit("y ~ a + b + c", table).coefficients[1].estimate > 0 else "up"
    options = {"monotone": {"a": wrong}, "memory": memory, "classical": True}
    held = ogive.fit("y ~ a + b + c", tmp_path / "rows.csv", **options)
    plain = ogive.fit("y ~ b + c", table)
    assert held.metrics.log_loss == pytest.approx(plain.metrics.log_loss)
    for result in ("term_tests", "crude"):
        pd.testing.assert_frame_equal(getattr(held, result)(), getattr(plain, result)())


@pytest.mark.parametrize("terms", ["a * b", "I(-a)", "ns(a, 3)"])
def test_a_column_without_one_slope_is_refused(terms):
    with pytest.raises(ogive.InputError, match="No one coefficient"):
        ogive.fit(f"y ~ {terms}", correlated(0), monotone={"a": "up"})


@pytest.mark.parametrize("way", ["up", "down"])
def test_a_found_curve_keeps_its_direction_and_what_it_can_of_the_truth(way):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-2, 2, (2, 6000))
    table = pd.DataFrame({"x": x, "z": z})
    y = x**2 + z + 0.3 * x * z + rng.logistic(size=6000) > 1.3
    model = ogive.AutoLogisticRegression(monotone={"x": way}).fit(table, y)
    for held in (-2.0, 2.0):
        scores = model.decision_function(pd.DataFrame({"x": np.linspace(-3, 3, 400), "z": held}))
        rises = np.diff(scores) * (1 if way == "up" else -1)
        assert rises.min() >= 0
        assert rises.sum() > 1.5


def test_a_declared_code_is_no_quantity():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 9, 4000)
    table = {"x": x, "y": np.where(x == 4, 2, x / 4 - 1) + rng.logistic(size=4000) > 0}
    fit = ogive.fit("y", table, auto=True, special=[4])
    assert fit.model.terms.labels()[1:] == ["x", "x[code 4]"]
    assert fit.decision_function({"x": [3, 4, 5]}) == pytest.approx([-0.25, 2, 0.25], abs=0.25)


def test_a_held_slope_is_not_taken_as_known():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 300))
    table = {"x": x, "z": x + noise / 2, "y": 1 * (rng.logistic(size=300) < noise)}
    bounded, free = (ogive.fit("y ~ x + z", table, monotone=way) for way in ({"x": "up"}, None))
    assert [row.term for row in bounded.coefficients] == ["Intercept", "z"]
    assert bounded.coefficients[1].se == pytest.approx(free.coefficients[2].se)
