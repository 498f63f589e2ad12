import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracles import customers, problem
from scipy import special, stats
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from ogive import AutoLogisticRegression, plots
from ogive.cli.demonstration import circles
from ogive.methods.search import find
from ogive.methods.search.evidence import best_gain
from ogive.methods.search.screen import screen
from ogive.model.effect_curves import effect
from ogive.numerics.kernels import grids
from ogive.tables.columns import Numbers
from ogive.tables.frames import frame_table


def draw(scores, seed=0):
    return scores + np.random.default_rng(seed + 1000).logistic(size=len(scores)) > 0


def curved(rows=2000, seed=0):
    X = np.random.default_rng(seed).standard_normal((rows, 5))
    scores = X[:, 0] ** 2 - 1 + 1.5 * X[:, 1] * X[:, 2] + 0.7 * X[:, 3]
    return X, draw(scores, seed), scores


def messy(rows=3000, classes=2, seed=0):
    """Gaps that matter, a skewed column with outliers, text, a date and constants."""
    rng = np.random.default_rng(seed)
    age, income = rng.uniform(18, 80, rows), rng.lognormal(10, 1, rows)
    plan, hidden = rng.choice(["$\\nope{$", "_basic", "pro"], rows), rng.random(rows) < 0.1
    signal = ((age - 50) / 18) ** 2 + np.where(hidden, 1.5, np.log(income) - 10) - 1
    signal += (plan == "pro") * (age - 50) / 8
    table = pd.DataFrame({"age": age, "income": np.where(hidden, np.nan, income), "plan": plan})
    table.loc[:2, "income"], table.loc[5:30, "plan"] = 1e15, None
    table["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    scores = np.outer(signal, np.linspace(0, 1, classes)) + rng.gumbel(size=(rows, classes))
    return table.assign(one=1.0, same="text", empty=np.nan), scores.argmax(axis=1)


@pytest.fixture(scope="module", params=[2, 3])
def fitted(request):
    table, y = messy(classes=request.param)
    return AutoLogisticRegression().fit(table, y), table, y


@parametrize_with_checks([AutoLogisticRegression()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_circles_get_a_curve_in_both_columns():
    X, X_test, y, y_test = circles()
    model = AutoLogisticRegression().fit(X, y)
    assert sorted(model.terms_) == ["curve(x0)", "curve(x1)"]
    assert model.score(X_test, y_test) >= 0.9


def test_xor_is_found_among_noise_columns():
    accuracies = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((2600, 20))
        y = (X[:, 0] > 0) ^ (X[:, 1] > 0) ^ (rng.random(2600) < 0.1)
        model = AutoLogisticRegression().fit(X[:600], y[:600])
        assert model.terms_[0] == "x0:x1"
        accuracies.append(model.score(X[600:], y[600:]))
    assert np.mean(accuracies) >= 0.85


def test_three_rings_clearly_beat_the_linear_model():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 4))
    y = np.digitize(np.hypot(X[:, 0], X[:, 1]) + 0.15 * rng.standard_normal(3000), [0.9, 1.5])
    auto, linear = (
        log_loss(y[1000:], model.fit(X[:1000], y[:1000]).predict_proba(X[1000:]))
        for model in (AutoLogisticRegression(), ogive.LogisticRegression())
    )
    assert auto < 0.4 * linear


@pytest.mark.parametrize("classes", [2, 4])
def test_a_straight_truth_gets_few_terms(classes):
    fits = [AutoLogisticRegression().fit(*problem(600, 12, classes, seed)) for seed in range(10)]
    assert np.mean([len(fit.terms_) for fit in fits]) <= 1


def test_a_real_curve_too_faint_to_matter_is_left_out():
    X = np.random.default_rng(0).standard_normal((200_000, 3))
    y = draw(X[:, 0] + 0.3 * X[:, 1] ** 2 + 0.025 * X[:, 2] ** 2 - 0.3)
    (term,) = AutoLogisticRegression().fit(X, y).terms_
    assert "x1" in term


def test_a_raw_table_gets_its_true_terms(fitted):
    model, table, y = fitted
    assert {"curve(age)", "curve(income)", "age:plan"} == set(model.terms_[:3])
    names = [term.name for term in model.model_.terms.terms if term.columns() == ["age"]]
    assert names == ["curve(age)"]
    # With a free intercept the fit reproduces the classes' shares, unless export changed it.
    shares = np.bincount(y) / len(y)
    np.testing.assert_allclose(model.predict_proba(table).mean(axis=0), shares, atol=1e-4)


def test_the_model_saves_and_loads(fitted, tmp_path):
    model, table, _ = fitted
    model.save(tmp_path / "model.json")
    loaded = ogive.load(tmp_path / "model.json")
    assert (loaded.predict_proba(table) == model.predict_proba(table)).all()


def test_the_means_are_those_of_the_design(fitted):
    model, table = fitted[0].model_, frame_table(fitted[1])
    design = model.terms.design(model.terms.read(table)).block(np.arange(len(table)))
    np.testing.assert_allclose(model.means, design.mean(axis=0), rtol=1e-5, atol=1e-5)


def test_effects_stay_level_beyond_the_training_range():
    X, y, _ = curved()
    model, edge = AutoLogisticRegression().fit(X, y), np.array([X.min(axis=0), X.max(axis=0)])
    assert (model.decision_function(edge * 1e9) == model.decision_function(edge * 1.01)).all()


def test_units_and_threads_change_nothing():
    X, y, _ = curved(5000)
    first, second = (
        AutoLogisticRegression(n_jobs=n).fit(X, y).decision_function(X) for n in (1, 3)
    )
    assert (first == second).all()
    moved = X * [1e-9, 1e12, 1, 1, 1] + [0, 0, 1e6, 1e6, 0]
    found = AutoLogisticRegression().fit(moved, y).decision_function(moved)
    np.testing.assert_allclose(found, first, atol=1e-3)


def test_whole_weights_count_rows_and_others_are_relative():
    X, y, _ = curved(500)
    counts = np.random.default_rng(0).integers(0, 3, 500)

    def scores(*arguments):
        return AutoLogisticRegression().fit(*arguments).decision_function(X)

    repeated = scores(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(scores(X, y, counts), repeated, atol=1e-6)
    np.testing.assert_allclose(scores(X, y, np.full(500, 1234.5)), scores(X, y), atol=1e-6)


def test_limits_on_terms_are_kept():
    X, y, _ = curved()

    def terms(**settings):
        return AutoLogisticRegression(**settings).fit(X, y).terms_

    assert set(terms()[:2]) == {"x1:x2", "curve(x0)"}
    assert terms(max_terms=0) == []
    assert len(terms(max_terms=1)) == 1
    assert not any(":" in name for name in terms(interactions=False))
    assert "x1:x2" not in terms(forbid_pairs=[("x2", "x1")]) + terms(forbid_pairs=["x2"])
    assert "x1:x2" in terms(forbid_pairs=[("x0", "x1"), "x4"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_terms": -1}, "max_terms must be a whole number"),
        ({"forbid_pairs": [("x0", "age")]}, "names 'age', which is not among the columns"),
        ({"forbid_pairs": [("x0", "x1", "x2")]}, "neither a name nor two names"),
        ({"forbid_pairs": 3}, "neither a name nor two"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ogive.InputError, match=message):
        AutoLogisticRegression(**settings).fit(*problem())


def test_thousands_of_levels_are_shrunk_not_dropped():
    rng = np.random.default_rng(0)
    codes, x, truth = rng.integers(0, 2000, 20_000), rng.normal(size=20_000), rng.normal(size=2000)
    table = pd.DataFrame({"shop": [f"s{code:04}" for code in codes], "x": x})
    model = AutoLogisticRegression().fit(table, draw(truth[codes] + x**2 - 1))
    assert model.terms_ == ["curve(x)"]
    # Under the right amount of shrinkage, the truth regresses on the estimates with slope 1.
    line = stats.linregress(model.coef_[0, :2000], truth)
    assert line.rvalue > 0.7
    assert line.slope == pytest.approx(1, abs=0.15)


def test_terms_from_a_sample_are_fitted_on_all_rows(monkeypatch):
    monkeypatch.setattr(find, "_SAMPLE_ROWS", (2000, 2000))
    X, _, scores = curved(60_000)
    y = draw(scores - 4)
    model = AutoLogisticRegression().fit(X, y)
    assert set(model.terms_) == {"x1:x2", "curve(x0)"}
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=1e-3)
    assert log_loss(y, model.predict_proba(X)) < 1.01 * log_loss(y, special.expit(scores - 4))


def test_the_gain_is_a_ratio_of_gaussian_evidences():
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((40, 3))
    y = Z @ [1.0, -0.5, 0.2] + rng.standard_normal(40)
    gain, variance = best_gain((y @ Z)[None], (Z.T @ Z)[None], 1.0)

    def evidence(v):
        return stats.multivariate_normal(cov=np.eye(40) + v * Z @ Z.T).logpdf(y)

    assert gain == pytest.approx(evidence(variance) - evidence(0))
    assert evidence(variance) > max(evidence(variance / 2), evidence(variance * 2))


@pytest.mark.parametrize(("size_v", "width"), [(1, 1), (1, 3), (4, 2)])
def test_the_kernels_agree_with_a_dense_design(size_v, width):
    rng = np.random.default_rng(0)
    u, v = (np.append(rng.random(48), [0, 1]).astype("f") * (n - 1) for n in (5, size_v))
    hats = [(1 - abs(x[:, None] - np.arange(n))).clip(0) for x, n in ((u, 5), (v, size_v))]
    design = np.einsum("ij,ik->ijk", *hats).reshape(50, -1)
    grid, weights = np.array([[u.ctypes.data, v.ctypes.data, 5, size_v]], np.intp), rng.random(50)
    table, values = rng.random((5 * size_v, width)), np.zeros((50, width))
    sums, gram = np.zeros_like(table), np.zeros((len(table), len(table)))
    filled = np.ones((50, width))
    grids.interpolate(grid, 0, table, values)
    grids.fill_design(grid, 0, table.ravel(), np.array([width]), filled)
    grids.accumulate(grid, 0, values, sums)
    grids.add_products(grid, weights, gram)
    np.testing.assert_allclose(values, design @ table)
    np.testing.assert_allclose(filled, values)
    np.testing.assert_allclose(sums, design.T @ values)
    np.testing.assert_allclose(gram, design.T * weights @ design)


def screened(X, y):
    columns = {f"x{j}": Numbers(values) for j, values in enumerate(X.T)}
    return screen(columns, y.astype(int), ogive.LogisticRegression().fit(X, y).predict_proba(X))


def test_the_screen_names_what_is_missed():
    X = np.random.default_rng(0).standard_normal((50_000, 8))
    assert screened(X[:600], draw(X[:600, 2] ** 2 - 1)).columns == ("x2",)
    assert screened(X, draw(X[:, 1] * X[:, 5])).columns == ("x1", "x5")


@pytest.mark.slow
def test_the_screen_raises_few_false_alarms():
    skewed = np.random.default_rng(0).lognormal(0, 1.5, (50, 1000, 6))
    problems = [(X, draw(0.3 * X[:, 0] - 4, seed)) for seed, X in enumerate(skewed)]
    problems += [problem(400, 10, 2 + seed % 2, seed, strength=2) for seed in range(50)]
    assert sum(screened(*each) is not None for each in problems) <= 2


def test_bands_cover_the_true_curve():
    covered = []
    for seed in range(5):
        X, y, _ = curved(seed=seed)
        model = AutoLogisticRegression().fit(X, y)
        found = effect(model.model_, "x0", model.findings_)
        x = found.scales[0].points
        errors = found.values[:, 0] - (x**2 - np.mean(X[:, 0] ** 2))
        covered.append((abs(errors) < found.half_widths[:, 0])[abs(x) < 2].mean())
        assert found.half_widths[abs(x) < 1].max() < 0.5
        assert found.density.shares.sum() == pytest.approx(1)
    assert np.mean(covered) > 0.9


def test_every_finding_is_drawn_with_its_text_as_it_is(fitted):
    model, figure = fitted[0], Figure()
    panels = plots.findings(model, figure=figure)
    figure.draw_without_rendering()
    assert [ax.get_xlabel() for ax in panels] == [f.columns[0] for f in model.findings_]


def test_any_linear_model_has_curves():
    table = customers()
    analysis = ogive.fit("churn", table)
    slope = next(row for row in analysis.coefficients if row.term == "age")
    x, y = plots.curve(analysis, "age", table, ax=Figure().add_subplot()).lines[0].get_data()
    np.testing.assert_allclose(y, slope.estimate * (x - table.age.mean()), atol=1e-12)
    with pytest.raises(ogive.InputError, match="needs data"):
        plots.curve(analysis, "age")
