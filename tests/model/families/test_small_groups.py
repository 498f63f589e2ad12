"""Random effects of small groups, against integrals that are taken by brute force."""

import numpy as np
import pandas as pd
import pytest
from from_r import values
from scipy.optimize import minimize
from scipy.special import expit

import ogive

NODES = np.linspace(-5.4, 5.4, 37)
WEIGHTS = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()


def outcomes(rng, predictors):
    return (rng.logistic(size=len(predictors)) < predictors).astype(int)


@pytest.fixture(scope="module")
def eyes():
    """Two for each person. Clinics, readers and `noise` have no effect."""
    rng = np.random.default_rng(1)
    person = np.repeat(np.arange(300), 2)
    left = np.arange(600) % 2
    logistic = rng.logistic(size=600)
    y = (logistic < -2.5 + 0.5 * left + rng.normal(0, 2, 300)[person]).astype(int)
    others = {"reader": rng.integers(0, 10, 600), "noise": rng.normal(size=600)}
    return pd.DataFrame({"y": y, "left": left, "person": person, "clinic": person % 15} | others)


@pytest.mark.parametrize(
    "random", ["(1 | clinic/person)", "(1 | reader) + (1 | person)", "(1 + noise || person)"]
)
def test_a_second_effect_without_variance_changes_nothing(eyes, random):
    exact = ogive.fit("y ~ left + (1 | person)", eyes)
    larger = ogive.fit(f"y ~ left + {random}", eyes)
    assert "expectation propagation" in larger.method
    assert "expectation propagation" in larger.methods()
    assert sorted(row.sd for row in larger.random) == pytest.approx([0, 2.7841], abs=1e-3)
    assert larger.loglik == pytest.approx(exact.loglik, abs=1e-6)
    np.testing.assert_allclose(values(larger), values(exact), atol=1e-4)
    classical = ogive.fit(f"y ~ left + {random}", eyes, classical=True)
    assert max(row.sd for row in classical.random) > 8


def test_nested_pairs_have_the_estimate_of_the_double_integral():
    rng = np.random.default_rng(0)
    pair = np.repeat(np.arange(300), 2)
    family = pair // 3
    x = rng.normal(size=600)
    y = outcomes(rng, x - 1 + rng.normal(0, 2, 300)[pair] + rng.normal(0, 1.5, 100)[family])

    def loss(parameters):
        intercept, slope, outer, inner = parameters
        predictors = (intercept + slope * x)[:, None, None] + outer * NODES[:, None] + inner * NODES
        of_pairs = expit((2 * y - 1)[:, None, None] * predictors).reshape(300, 2, 37, 37).prod(1)
        return -np.log((of_pairs @ WEIGHTS).reshape(100, 3, 37).prod(1) @ WEIGHTS).sum()

    table = {"y": y, "x": x, "family": family, "pair": pair}
    analysis = ogive.fit("y ~ x + (1 | family/pair)", table)
    estimates = [*values(analysis), *(row.sd for row in analysis.random)]
    exact = minimize(loss, estimates, method="L-BFGS-B", tol=1e-7)
    np.testing.assert_allclose(estimates, exact.x, rtol=0.03)
    assert analysis.loglik == pytest.approx(-exact.fun, abs=0.3)


def test_slopes_of_triples_have_the_estimate_of_the_double_integral():
    rng = np.random.default_rng(2)
    person = np.repeat(np.arange(200), 3)
    x = rng.normal(size=600)
    effects = rng.normal(0, [2, 1.5], (200, 2))[person]
    y = outcomes(rng, -1.5 + effects[:, 0] + (0.8 + effects[:, 1]) * x)

    def loss(parameters):
        intercept, slope, spread, shared, apart = parameters
        slopes = slope + shared * NODES[:, None] + apart * NODES
        predictors = intercept + spread * NODES[:, None] + x[:, None, None] * slopes
        of_people = expit((2 * y - 1)[:, None, None] * predictors).reshape(200, 3, 37, 37).prod(1)
        return -np.log(of_people @ WEIGHTS @ WEIGHTS).sum()

    analysis = ogive.fit("y ~ x + (1 + x | person)", {"y": y, "x": x, "person": person})
    spreads = [row.sd for row in analysis.random]
    start = [*values(analysis), spreads[0], 0, spreads[1]]
    exact = minimize(loss, start, method="L-BFGS-B", tol=1e-7).x
    np.testing.assert_allclose(values(analysis), exact[:2], rtol=0.03)
    np.testing.assert_allclose(spreads, [exact[2], np.hypot(*exact[3:])], rtol=0.05)


def test_slopes_that_fit_every_small_group_exactly_are_refused():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(60), 3)
    x = np.tile([-1.0, 0.0, 1.0], 60)
    effects = rng.normal(size=(60, 2))[person]
    table = {"y": 0.3 + effects[:, 0] + effects[:, 1] * x > 0, "x": x, "person": person}
    with pytest.raises(ogive.InputError, match="'person' has no finite estimate"):
        ogive.fit("y ~ x + (1 + x | person)", table)


def test_the_gradient_is_that_of_the_approximation(eyes):
    analysis = ogive.fit("y ~ left + (1 + noise | person) + (1 | reader)", eyes)
    joint = analysis._results.inference.estimate.likelihood.data.subsample.prepared
    point = np.array([-2.0, 0.3, 1.8, 0.4, 0.9, 0.6])
    steps = 1e-5 * np.eye(len(point))
    rises = [joint.evaluate(point + h).value - joint.evaluate(point - h).value for h in steps]
    np.testing.assert_allclose(joint.evaluate(point).gradient, np.divide(rises, 2e-5), atol=1e-5)


def test_large_groups_keep_laplaces_approximation():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40), 24)
    x = rng.normal(size=960)
    effects = rng.normal(0, 0.8, (40, 2))[person]
    table = {"y": outcomes(rng, effects[:, 0] + effects[:, 1] * x), "x": x, "person": person}
    analysis = ogive.fit("y ~ x + (1 + x | person)", table)
    assert "Laplace" in analysis.method
    assert analysis.loglik == ogive.fit("y ~ x + (1 + x | person)", table, classical=True).loglik


@pytest.mark.parametrize("classical", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_separated_level_has_a_finite_estimate_beside_random_slopes(seed, classical):
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(12), 20)
    flag = rng.integers(0, 2, 240)
    y = outcomes(rng, rng.normal(0, 0.8, 12)[site] - 0.5 * flag)
    table = {"y": y, "flag": flag, "rare": (1 - y) * (np.arange(240) % 9 == 0), "site": site}
    analysis = ogive.fit("y ~ flag + rare + (1 + flag | site)", table, classical=classical)
    assert analysis.separated == ["rare"]
    assert -6 < values(analysis)[2] < -1
