"""Parameter layouts, and the family that CONTRIBUTING.md adds, run from its text."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import ogive
from ogive.model.families import FAMILIES, family_of
from ogive.model.families.parameters import ParameterGroup, ParameterLayout

GUIDE = (Path(__file__).parents[3] / "CONTRIBUTING.md").read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def stopping(monkeypatch):
    names = {}
    exec(re.search(r"## Adding a family.*?```python\n(.*?)```", GUIDE, re.S)[1], names)
    monkeypatch.setitem(FAMILIES, "stopping", names["Stopping"])


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), 12_000
    made = pd.DataFrame({"x": rng.normal(50, 10, rows), "g": rng.choice(list("abc"), rows)})
    stops = rng.random((rows, 3)) < expit(np.add.outer(made.x.to_numpy() / 20, [-3.5, -3, -2]))
    return made.assign(y=np.c_[stops, np.ones(rows)].argmax(axis=1))


def by_stages(table, formula="x + g", is_robust=False):
    """The same model is a binary one on a row for each class that was reached."""
    stages = [
        table[table.y >= k].assign(stage=k, stop=lambda t, k=k: 1 * (t.y == k)) for k in range(3)
    ]
    long = pd.concat(stages).reset_index(names="row")
    sandwich = {"groups": long.row, "use_correction": False}
    covariance = {"cov_type": "cluster", "cov_kwds": sandwich} if is_robust else {}
    return smf.logit(f"stop ~ 0 + C(stage) + {formula}", long).fit(disp=0, tol=1e-12, **covariance)


NAMES = {f"Stop at {k}": f"C(stage)[{k}]" for k in range(3)}


def column(analysis, name):
    return analysis.coefficient_table().set_index("term")[name].rename(NAMES).sort_index()


@pytest.mark.parametrize("memory", [None, "1MB"])
def test_the_example_has_statsmodels_numbers_whole_and_streamed(table, tmp_path, memory):
    table.to_csv(path := tmp_path / "stages.csv", index=False)
    analysis = ogive.fit("y ~ x + g", path, multiclass="stopping", memory=memory, tests=True)
    expected = by_stages(table)
    np.testing.assert_allclose(column(analysis, "estimate"), expected.params.sort_index(), 1e-7)
    np.testing.assert_allclose(column(analysis, "se"), expected.bse.sort_index(), 1e-7)
    assert analysis.aic == pytest.approx(expected.aic)
    tests = analysis.term_tests().set_index("term")
    assert tests.df.to_dict() == {"x": 1, "g": 2}
    assert tests.chi2["g"] == pytest.approx(2 * (expected.llf - by_stages(table, "x").llf))
    assert re.search(r"Stop at 2 +-[12]\.\d", str(analysis))


def test_the_example_has_robust_errors(table):
    analysis = ogive.fit("y ~ x + g", table, multiclass="stopping", cov="HC0")
    expected = by_stages(table, is_robust=True).bse.sort_index()
    np.testing.assert_allclose(column(analysis, "se"), expected, 1e-7)


def test_the_example_saves_and_has_marginal_effects(table, tmp_path):
    analysis = ogive.fit("y ~ x + g", table, multiclass="stopping", out=tmp_path / "model.json")
    model = ogive.load(tmp_path / "model.json")
    first = by_stages(table).predict(table.assign(stage=0))
    np.testing.assert_allclose(model.predict_proba(table)[:, 0], first, 1e-7)
    slope = analysis.marginal_effects().query("term == 'x'").estimate.iloc[0]
    assert slope == pytest.approx((first * (1 - first)).mean() * column(analysis, "estimate")["x"])


@pytest.mark.parametrize("options", [{"C": 1}, {"firth": True}, {"auto": True}, {"hidden": 3}])
def test_what_needs_a_logit_refuses_the_example(table, options):
    with pytest.raises(ogive.InputError, match="not continuation ratios"):
        ogive.fit("y", table[:500], multiclass="stopping", **options)


@pytest.mark.parametrize("name", ["softmax", "stopping"])
@pytest.mark.parametrize("classes", [2, 4])
def test_derivatives_match_finite_differences(name, classes):
    family, rng = family_of(classes, name), np.random.default_rng(0)
    eta, labels = rng.normal(size=(20, family.n_linear_predictors)), rng.integers(0, classes, 20)
    own = np.arange(20), labels
    for k, step in enumerate(1e-6 * np.eye(family.n_linear_predictors)):
        up, down = eta + step, eta - step
        slope = (family.log_probabilities(down) - family.log_probabilities(up))[own] / 2e-6
        bend = (family.loss_derivatives(up, labels) - family.loss_derivatives(down, labels)) / 2e-6
        np.testing.assert_allclose(family.loss_derivatives(eta, labels)[:, k], slope, atol=1e-8)
        np.testing.assert_allclose(family.row_hessians(eta, labels)[:, k], bend, atol=1e-8)


def test_a_layout_repeats_shared_slopes_in_each_linear_predictor():
    cuts = [
        ParameterGroup("", own, f"Cut {k}", has_slopes=False) for k, own in enumerate(np.eye(2))
    ]
    layout = ParameterLayout([*cuts, ParameterGroup("", -np.ones(2), intercept=None)], width=3)
    coef = layout.coefficients(np.array([1.0, 2, 3, 4]))
    assert coef.tolist() == [[1, -3, -4], [2, -3, -4]]
    assert layout.parameters(coef) == pytest.approx([1, 2, 3, 4])
    assert [term for _, term in layout.names(["", "a", "b"])] == ["Cut 0", "Cut 1", "a", "b"]
