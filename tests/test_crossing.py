"""Every pair of features, used together, gives the right answer or a clear refusal."""

from itertools import combinations, product

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from engines import assert_agrees
from scipy import sparse, special

import ogive
from ogive import InputError

ROWS = 1500
PENALTIES = {
    "none": {},
    "ridge": {"C": 0.05},
    "lasso": {"C": 0.05, "l1_ratio": 1.0},
    "elastic": {"C": 0.05, "l1_ratio": 0.4},
    "cv": {"C": "cv"},
}
TERMS = {
    "bare": {},
    "formula": {},
    "degree": {"degree": 2},
    "auto": {"auto": True},
    "hidden": {"hidden": 2},
}
WIDTHS = {"bare": 5, "formula": 7, "degree": 8}
SHARED = {"classes": [2, 3], "saved": [False, True], "engine": ["duckdb", "sqlite", "onnx"]}
ANALYSES = SHARED | {
    "source": ["frame", "csv", "parquet", "streamed", "dask"],
    "penalty": list(PENALTIES),
    "terms": list(TERMS),
    "weights": [None, "weights", "sampling_weights"],
}
ESTIMATORS = SHARED | {
    "source": ["array", "sparse", "table"],
    "penalty": list(PENALTIES),
    "terms": ["bare", "degree"],
    "weights": [False, True],
}


def refusal(case):
    """The words of the error that a combination must meet, if any."""
    terms, penalty, source = case["terms"], case["penalty"], case["source"]
    if terms == "auto" and penalty != "none":
        return "auto cannot go with C"
    if terms == "hidden" and penalty not in ("none", "ridge"):
        return "hidden cannot go with"
    if source in ("streamed", "dask") and (terms in ("auto", "hidden") or penalty == "cv"):
        return "needs all rows in memory"
    return "sparse" if (source, terms) == ("sparse", "degree") else None


def covering(choices):
    """Combinations that meet each pair of choices, in one that is allowed wherever there is one."""
    cases = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    cases = [cases[k] for k in np.random.default_rng(0).permutation(len(cases))]
    chosen, met = [], set()
    for refused in (False, True):
        pool = [(c, set(combinations(c.items(), 2))) for c in cases if bool(refusal(c)) == refused]
        while (best := max(pool, key=lambda entry: len(entry[1] - met)))[1] - met:
            chosen.append(pytest.param(best[0], id="-".join(map(str, best[0].values()))))
            met |= best[1]
    return chosen


def make_table(classes):
    """The rows, and their true probabilities."""
    rng = np.random.default_rng(classes)
    x, z, g = rng.normal(size=ROWS), rng.gamma(4, 5, ROWS), rng.choice(list("abc"), ROWS)
    scores = [0 * x, x + 0.6 * x**2 - 0.04 * z + (g == "b"), 0.03 * z - x - (g == "c")]
    truth = special.softmax(np.column_stack(scores[:classes]), axis=1)
    y = np.array(list("pqr"))[(rng.random((ROWS, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    return pd.DataFrame({"x": x, "z": z, "g": g, "w": rng.integers(1, 4, ROWS), "y": y}), truth


def column(table, name):
    """A design column, from its name alone."""
    known = {"Intercept": 1.0, "x": table.x, "z": table.z, "log(z)": np.log(table.z)}
    known |= {"I(x ** 2)": table.x**2, "I(z ** 2)": table.z**2}
    known |= {f"g[{t}{level}]": table.g == level for level in "abc" for t in ("", "T.")}
    return np.prod([np.ones(ROWS) * known[factor] for factor in name.split(":")], axis=0)


def assert_optimal(X, coef, table, weights, C, ratio, scales=1.0):
    """Require the conditions for a minimum. Returns the probabilities."""
    scores = X @ coef.T
    p = special.softmax(scores if len(coef) > 1 else np.c_[0 * scores, scores], axis=1)
    residuals = (p - pd.get_dummies(table.y).to_numpy()) * weights[:, None]
    scales = scales * (np.arange(X.shape[1]) > 0)
    slopes = (residuals.T @ X)[-len(coef) :] + (1 - ratio) / C * scales**2 * coef
    lasso = ratio / C * scales
    excess = np.where(coef == 0, np.abs(slopes) - lasso, np.abs(slopes + lasso * np.sign(coef)))
    assert (excess / np.sqrt(weights @ X**2)).max() < 1e-3
    return p


def assert_errors(analysis, X, p, table, weights, are_counts):
    """Require the information's standard errors, or the sandwich's for sampling weights."""
    p, count = p[:, 1:], p.shape[1] - 1
    spread = p[:, :, None] * (np.eye(count) - p[:, None, :])
    information = np.einsum("i,ijk,ia,ib->jakb", weights, spread, X, X, optimize=True)
    covariance = np.linalg.inv(information.reshape(count * X.shape[1], -1))
    if not are_counts:
        residuals = (p - pd.get_dummies(table.y).to_numpy()[:, 1:]) * weights[:, None]
        pulls = (residuals[:, :, None] * X[:, None, :]).reshape(ROWS, -1) @ covariance
        covariance = pulls.T @ pulls
    errors = [row.se for row in analysis.coefficients]
    np.testing.assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=1e-6)


def assert_travels(fitted, expected, rows, case, folder):
    """Require the same probabilities from the fit or its file, and from its export."""
    if case["saved"]:
        fitted.save(folder / "model.json")
        fitted = ogive.load(folder / "model.json")
    found = assert_agrees(case["engine"], fitted, pl.from_pandas(rows))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def given_as(source, table, folder):
    if source in ("frame", "dask"):
        return table if source == "frame" else dd.from_pandas(table, npartitions=3)
    if source == "parquet":
        table.to_parquet(folder / "t.parquet")
        return folder / "t.parquet"
    # A constant column makes the file too large for the budget.
    table.assign(note="n" * 50).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


@pytest.mark.parametrize("case", covering(ANALYSES))
def test_analyses(case, tmp_path):
    table, truth = make_table(case["classes"])
    target = "y ~ x * g + log(z)" if case["terms"] == "formula" else "y"
    options = PENALTIES[case["penalty"]] | TERMS[case["terms"]]
    options |= {case["weights"]: "w"} if case["weights"] else {"ignore": "w"}
    budget = {"memory": "1MB"} if case["source"] == "streamed" else {}
    data = given_as(case["source"], table, tmp_path)
    if words := refusal(case):
        with pytest.raises(InputError, match=words):
            ogive.fit(target, data, **options, **budget)
        return
    analysis = ogive.fit(target, data, **options, **budget)
    weights = table.w.to_numpy(float) if case["weights"] else np.ones(ROWS)
    weights /= weights.mean() if case["weights"] == "sampling_weights" else 1.0
    if case["terms"] in ("auto", "hidden"):
        p = ogive.fit(target, table, **options).predict_proba(table)
        shares = pd.get_dummies(table.y).mean().to_numpy()
        assert special.rel_entr(truth, p).sum() < special.rel_entr(truth, shares).sum() / 2
    else:
        names = analysis.model.features.labels()
        assert len(names) - (case["penalty"] != "none" and target == "y") == WIDTHS[case["terms"]]
        X = np.column_stack([column(table, name) for name in names])
        deviations = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
        is_standardised = target == "y" or case["penalty"] == "cv"
        is_number = [is_standardised and not name.startswith("g[") for name in names]
        scales = np.where(is_number, deviations, 1.0)
        C, ratio = analysis.C or np.inf, options.get("l1_ratio", 0.0)
        assert case["penalty"] == "cv" or options.get("C", np.inf) == C
        p = assert_optimal(X, analysis.model.layers[0], table, weights, C, ratio, scales)
        if case["penalty"] == "none":
            assert_errors(analysis, X, p, table, weights, case["weights"] != "sampling_weights")
    losses = -np.log(p[pd.get_dummies(table.y).to_numpy()])
    assert analysis.n == ROWS
    assert analysis.metrics.log_loss == pytest.approx(np.average(losses, weights=weights))
    assert_travels(analysis, p, table, case, tmp_path)


@pytest.mark.parametrize("case", covering(ESTIMATORS))
def test_estimators(case, tmp_path):
    table = make_table(case["classes"])[0]
    matrix = table[["x", "z"]].to_numpy()
    forms = {"array": matrix, "sparse": sparse.csr_array(matrix), "table": table[["x", "z", "g"]]}
    data, weights = forms[case["source"]], table.w.to_numpy(float) if case["weights"] else None
    options = TERMS[case["terms"]]
    if case["penalty"] == "cv":
        estimator = ogive.LogisticRegressionCV(**options)
    else:
        estimator = ogive.LogisticRegression(**{"C": np.inf} | PENALTIES[case["penalty"]] | options)
    if words := refusal(case):
        with pytest.raises(InputError, match=words):
            estimator.fit(data, table.y, weights)
        return
    estimator.fit(data, table.y, weights)
    names = [n.replace("x0", "x").replace("x1", "z") for n in estimator.model_.features.labels()]
    X = np.column_stack([column(table, name) for name in names])
    C = float(np.ravel(estimator.C_)[0]) if case["penalty"] == "cv" else estimator.C
    ratio = PENALTIES[case["penalty"]].get("l1_ratio", 0.0)
    coef = np.c_[estimator.intercept_, estimator.coef_]
    p = assert_optimal(X, coef, table, np.ones(ROWS) if weights is None else weights, C, ratio)
    np.testing.assert_allclose(estimator.predict_proba(data), p, atol=1e-9)
    rows = data if case["source"] == "table" else pd.DataFrame(matrix, columns=["x0", "x1"])
    assert_travels(estimator, p, rows, case, tmp_path)
