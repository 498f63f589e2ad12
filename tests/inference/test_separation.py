"""Whether the classes are separated, by what, and what stands in for the estimate."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracles import problem
from scipy import optimize, special
from sklearn.datasets import load_digits

import ogive


def is_separated(X, y):
    """By one linear program over all rows: can the margins, none negative, sum to over zero?"""
    rows = np.column_stack([np.ones(len(X)), X])
    signs = np.eye(y.max() + 1)[y][:, None] - np.eye(y.max() + 1)
    margins = (signs[..., 1:, None] * rows[:, None, None]).reshape(len(X) * signs.shape[1], -1)
    found = optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return -found.fun > 1e-7


def frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


@pytest.fixture
def no_firth(monkeypatch):
    monkeypatch.setattr("ogive.inference.estimate._FIRTH_BUDGET", 0)


@pytest.mark.parametrize("seed", range(40))
def test_the_verdict_and_the_names_match_a_linear_program(seed, no_firth):
    rng = np.random.default_rng(seed)
    X, y = problem(int(rng.integers(15, 60)), 4, 2 + seed % 2, seed, strength=rng.choice([1, 4]))
    X[:, 3] = np.arange(len(X)) < rng.integers(1, 5)
    y = np.unique(y, return_inverse=True)[1]
    named = [int(name[1]) for name in ogive.fit("y ~ .", frame(X * [1, 1e4, 1e-3, 1], y)).separated]
    assert bool(named) == is_separated(X, y)
    assert not named or is_separated(X[:, named], y)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(6))
def test_huge_cells_neither_fake_nor_hide_separation(seed, classes, no_firth):
    X, y = problem(400, 4, classes, seed)
    rng = np.random.default_rng(seed)
    X[rng.choice(400, 1 + seed, replace=False), rng.integers(0, 4, 1 + seed)] = 999_999_999
    assert ogive.fit("y ~ .", frame(X, y), classical=True).separated == []
    flag = (y == 1) & (rng.random(400) < 0.1)
    assert ogive.fit("y ~ .", frame(X, y).assign(flag=flag * 1), classical=True).separated == [
        "flag"
    ]


def test_one_contrary_row_with_a_huge_cell_ends_a_separation():
    X, y = problem(400, 2)
    flag = (y == 1) & (np.arange(400) < 40)
    contrary = np.flatnonzero(y == 0)[0]
    flag[contrary], X[[contrary, np.flatnonzero((y == 1) & ~flag)[0]], 0] = True, 999_999_999
    assert ogive.fit("y ~ .", frame(X, y).assign(flag=flag * 1), classical=True).separated == []


def shops(count=40):
    rng = np.random.default_rng(0)
    shop, price = np.repeat(np.arange(count), 12), rng.normal(size=12 * count)
    y = rng.random(len(shop)) < special.expit(rng.normal(-1, 0.7, count)[shop] - 0.5 * price)
    y[:6] = [0, 1] * 3
    return pd.DataFrame({"shop": [f"s{k:03}" for k in shop], "price": price, "y": y * 1})


def test_the_weak_prior_is_the_documented_one_and_is_named(no_firth):
    table = shops()
    pure = table.groupby("shop").y.nunique().loc[lambda counts: counts == 1].index
    analysis = ogive.fit("y ~ shop + price", table, classical=True)
    assert analysis.separated == [f"shop[T.{level}]" for level in pure]
    assert "prior" in analysis.method
    found = analysis.coefficient_table().set_index("term")
    X = smf.logit("y ~ shop + price", table).exog
    # The projection of the linear predictor on the separated levels, as in docs/statistics.md.
    open_columns = X[:, found.index.isin(analysis.separated)]
    u = np.linalg.qr(open_columns - open_columns.mean(axis=0))[0] * np.sqrt(len(X))
    coordinates = u.T @ X / len(X)
    precision = coordinates.T @ ((u.T * (u**2).sum(axis=1)) @ u / len(X)) @ coordinates / 2.5**2
    p = special.expit(X @ found.estimate)
    np.testing.assert_allclose(X.T @ (table.y - p), precision @ found.estimate, atol=1e-5)
    information = (X.T * p * (1 - p)) @ X + precision
    np.testing.assert_allclose(found.se, np.sqrt(np.linalg.inv(information).diagonal()), rtol=1e-6)
    assert list(found.index[found.p.isna()]) == list(found.index[found.low.isna()])
    assert list(found.index[found.p.isna()]) == analysis.separated
    # The other rows decide the price alone, as in the limit of the likelihood.
    limit = smf.logit("y ~ shop + price", table[~table.shop.isin(pure)]).fit(disp=0)
    assert found.estimate["price"] == pytest.approx(limit.params["price"], abs=0.01)
    smaller = smf.logit("y ~ shop", table[~table.shop.isin(pure)]).fit(disp=0)
    assert analysis.term_tests().chi2[1] == pytest.approx(2 * (limit.llf - smaller.llf), rel=1e-4)


@pytest.mark.parametrize("options", [{"firth": True}, {"intervals": "profile"}], ids=str)
def test_firths_estimate_can_be_insisted_on(options, no_firth):
    table = pd.DataFrame({"arm": [0] * 40 + [1] * 2, "y": [1] * 4 + [0] * 36 + [1] * 2})
    slope = ogive.fit("y ~ arm", table, **options).coefficients[1].estimate
    assert slope == pytest.approx(np.log(2.5 / 0.5) - np.log(4.5 / 36.5))


def test_the_digits_get_the_prior_at_the_defaults():
    analysis = ogive.fit("target", load_digits(as_frame=True).frame)
    assert "prior" in analysis.method
    assert analysis.metrics.accuracy > 0.99
    assert analysis.coefficient_table()[["p", "low", "high"]].isna().all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["threshold", "flag"])
def test_a_stream_decides_as_memory_does(tmp_path, kind, no_firth):
    X, y = problem(20_000, 3)
    table = frame(X, X[:, 1] > 0.5 if kind == "threshold" else y)
    if kind == "flag":
        table["flag"] = np.isin(np.arange(len(y)), np.flatnonzero(y)[[5, 7000]]) * 1
    table.to_parquet(tmp_path / "t.parquet")
    whole = ogive.fit("y ~ .", table)
    streamed = ogive.fit("y ~ .", tmp_path / "t.parquet", memory="1MB")
    assert streamed.separated == whole.separated == ["x1" if kind == "threshold" else "flag"]
    np.testing.assert_allclose(streamed.model.layers[0], whole.model.layers[0], atol=1e-4)


def test_columns_that_levels_imply_are_aliased():
    table = shops().assign(size=lambda t: t.shop.str[-1].astype(int) * 1.5)
    analysis = ogive.fit("y ~ shop + size + price", table, intervals="wald")
    assert analysis.aliased == ["size"]


def test_a_huge_cell_does_not_pin_a_slope_under_separation():
    X, y = problem(100, 2, strength=2)
    flag = ((y == 1) & (np.arange(100) < 20)) * 1
    clean = ogive.fit("y ~ .", frame(X, y).assign(flag=flag))
    slope = clean.coefficients[1]
    X[np.flatnonzero((y == (slope.estimate > 0)) & (flag == 0))[0], 0] = 987_654_321
    analysis = ogive.fit("y ~ .", frame(X, y).assign(flag=flag))
    assert ("Firth" in clean.method, "prior" in analysis.method) == (True, True)
    assert analysis.coefficients[1].estimate == pytest.approx(slope.estimate, abs=slope.se / 2)


def test_a_rare_amount_is_not_a_huge_cell():
    X, y = problem(3000, 2)
    amount = np.zeros(3000)
    amount[np.flatnonzero(y)[[3, 4]]] = 25_000, 40_000
    assert "Firth" in ogive.fit("y ~ .", frame(X, y).assign(amount=amount)).method
