"""Crossed effects by Krylov methods, against the exact factor and dense matrices."""

import numpy as np
import pandas as pd
import pytest

import ogive
from ogive.model.families.mixed import probes
from ogive.numerics import lanczos


def test_unit_vectors_as_probes_give_the_exact_log_determinant_and_its_gradient():
    matrix = np.corrcoef(np.random.default_rng(0).standard_normal((12, 40)))
    value, vectors, factors = lanczos.log_determinant(matrix.dot, np.eye(12))
    assert value == pytest.approx(np.linalg.slogdet(matrix)[1])
    gradient = vectors * factors @ vectors.T
    np.testing.assert_allclose(gradient, np.linalg.inv(matrix) - np.eye(12), atol=1e-5)


def ratings(rows, people, items):
    rng = np.random.default_rng(0)
    person, item = rng.integers(0, people, rows), rng.integers(0, items, rows)
    x = rng.standard_normal(rows)
    eta = 0.5 * x + rng.normal(0, 0.8, people)[person] + rng.normal(0, 0.5, items)[item]
    return pd.DataFrame(
        {"y": rng.logistic(size=rows) < eta, "x": x, "person": person, "item": item}
    )


@pytest.mark.slow
@pytest.mark.parametrize("rows", [12_000, 2_500], ids=["Laplace", "small groups"])
def test_probes_give_the_fit_of_the_exact_factor(rows, monkeypatch):
    table = ratings(rows, 400, 300)
    exact = ogive.fit("y ~ x + (1 | person) + (1 | item)", table)
    monkeypatch.setattr(probes, "_MOST_EXACT", 0)
    krylov = ogive.fit("y ~ x + (1 | person) + (1 | item)", table)
    assert 0 < abs(krylov.loglik - exact.loglik) < 0.75
    for found, expected in zip(krylov.coefficients, exact.coefficients, strict=True):
        assert found.estimate == pytest.approx(expected.estimate, abs=0.02 * expected.se)
        assert found.se == pytest.approx(expected.se, rel=0.01)
    assert [row.sd for row in krylov.random] == pytest.approx(
        [row.sd for row in exact.random], abs=0.005
    )
    np.testing.assert_allclose(krylov.group_effects().se, exact.group_effects().se, rtol=0.05)


@pytest.mark.slow
def test_there_may_be_more_crossed_effects_than_an_exact_factor_takes():
    analysis = ogive.fit("y ~ x + (1 | person) + (1 | item)", ratings(200_000, 9000, 8500))
    assert analysis.params["x"] == pytest.approx(0.5, abs=0.02)
    assert [row.sd for row in analysis.random] == pytest.approx([0.8, 0.5], abs=0.04)
