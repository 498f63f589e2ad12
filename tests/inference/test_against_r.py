"""Agreement with R, whose answers on a small made-up table are stored by r/make.R."""

import numpy as np
import pandas as pd
import pytest
from from_r import PLAIN, TABLE, R
from numpy.testing import assert_allclose

import ogive

NEW = pd.DataFrame(
    {"x": [-5, 0.3, 6], "z": [0.01, 1, 12], "year": 2025, "g": "b", "h": "v", "gappy": 0}
)


@pytest.mark.parametrize("formula", R["formulas"])
def test_formulas(formula, tmp_path):
    analysis, expected = ogive.fit(formula, TABLE, out=tmp_path / "m.json"), R["formulas"][formula]
    assert_allclose(analysis.coefficient_table().estimate, expected["coef"], rtol=1e-6)
    assert analysis.loglik == pytest.approx(expected["loglik"], rel=1e-10)
    assert_allclose(
        ogive.load(tmp_path / "m.json").decision_function(NEW), expected["new"], rtol=1e-6
    )


def test_intervals_tests_and_diagnostics():
    analysis = ogive.fit(PLAIN, TABLE, intervals="profile", tests=True, classical=True)
    expected = R["plain"]
    assert_allclose(analysis.coefficient_table()[["low", "high"]], expected["profile"], atol=1e-7)
    assert_allclose(analysis.term_tests().chi2, expected["chi2"], rtol=1e-8)
    assert_allclose(analysis.influence().T, [expected["leverage"], expected["cook"]], rtol=1e-7)
    assert_allclose(analysis.variance_inflation().vif, expected["vif"], rtol=1e-7)
    low, high = analysis.metrics.auc_ci
    assert_allclose([low, analysis.metrics.auc, high], expected["auc"], rtol=1e-9)
    assert_allclose(
        analysis.predict_intervals(NEW)[["low_1", "high_1"]], expected["limits"], rtol=1e-7
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((kind, {"cov": kind}) for kind in ("HC0", "HC1", "HC3")),
        ("id", {"cluster": "id"}),
        ("site", {"cluster": "site"}),
        ("survey", {"sampling_weights": "s"}),
        ("survey_HC3", {"sampling_weights": "s", "cov": "HC3"}),
        ("counted_HC3", {"weights": "w", "cov": "HC3"}),
        ("counted_id", {"weights": "w", "cluster": "id"}),
    ],
)
def test_errors(name, options):
    errors = ogive.fit(PLAIN, TABLE, **options).coefficient_table().se
    assert_allclose(errors, R["errors"][name], rtol=2e-6)


def test_offset_and_counts():
    analysis, expected = ogive.fit("y ~ x + h", TABLE, offset="o", weights="w"), R["offset"]
    assert_allclose(analysis.coefficient_table().estimate, expected["coef"], rtol=1e-8)
    assert analysis.mcfadden == pytest.approx(1 - expected["deviance"] / expected["null"])


@pytest.mark.parametrize(
    ("formula", "culprit", "keys"),
    [
        ("y ~ x + rare + g", "rare", ("coef", "se")),
        ("k ~ x + only", "only", ("softmax", "softmax_se")),
    ],
)
def test_separation_brings_firths_estimate(formula, culprit, keys):
    analysis = ogive.fit(formula, TABLE)
    table = analysis.coefficient_table()
    assert analysis.separated == [culprit]
    assert_allclose(table[["estimate", "se"]].T, [R["firth"][key] for key in keys], rtol=1e-6)
    assert np.array_equal(table.p < 0.05, table.low * table.high > 0)
