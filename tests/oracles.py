"""Answers in plain NumPy, which share no code with ogive, and seeded problems to ask about."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, special

from ogive._util.errors import spelled

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def problem(rows=300, columns=4, classes=2, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    scores = strength * X @ rng.standard_normal((columns, classes)) / np.sqrt(columns)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def customers(rows=400, seed=0, classes=("no", "yes")):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows).astype(float),
            "plan": rng.choice(["basic", "plus", "pro"], rows),
            "spend": rng.lognormal(5, 0.6, rows).round(2),
            "region": rng.choice(["east", "north", "south", "west"], rows),
        }
    )
    signal = 0.03 * (table.age - 50) + 0.8 * (table.plan == "pro") - 0.004 * (table.spend - 170)
    scores = np.outer(signal, np.linspace(0, 1, len(classes)))
    return table.assign(
        churn=np.take(list(classes), (scores + rng.gumbel(size=scores.shape)).argmax(1))
    )


def all_scores(X, coef):
    scores = X @ coef[:, 1:].T + coef[:, 0]
    return np.column_stack([np.zeros(len(scores)), scores]) if len(coef) == 1 else scores


def loss_and_gradient(X, y, coef, weights=1.0):
    logs = special.log_softmax(all_scores(X, coef), axis=1)
    residuals = ((np.exp(logs) - np.eye(logs.shape[1])[y]).T * weights).T[:, -len(coef) :]
    gradient = np.column_stack([residuals.sum(axis=0), (X.T @ residuals).T])
    return -np.sum(weights * logs[np.arange(len(y)), y]), gradient


def coefficients(model):
    return np.column_stack([model.intercept_, model.coef_])


def objective(X, y, coef, C=1.0, l1_ratio=0.0, weights=1.0):
    slopes = coef[:, 1:]
    penalty = l1_ratio * np.abs(slopes).sum() + (1 - l1_ratio) / 2 * (slopes**2).sum()
    return loss_and_gradient(X, y, coef, weights)[0] + penalty / C


def relative_gap(X, y, model, weights=1.0):
    """How much lower damped Newton steps can take a ridge fit's objective."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
    coef, C = coefficients(model), model.C
    centre = np.median(X, axis=0)
    X, coef = X - centre, np.column_stack([coef[:, 0] + coef[:, 1:] @ centre, coef[:, 1:]])
    first = value = objective(X, y, coef, C, weights=weights)
    Z = np.column_stack([np.ones(len(X)), X])
    ridge = np.tile(np.append(0, np.full(X.shape[1], 1 / C)), len(coef))
    for _ in range(3):
        p = special.softmax(all_scores(X, coef), axis=1).T[-len(coef) :]
        H = np.block(
            [
                [(Z.T * (weights * a * ((j == k) - b))) @ Z for k, b in enumerate(p)]
                for j, a in enumerate(p)
            ]
        ) + np.diag(ridge)
        gradient = loss_and_gradient(X, y, coef, weights)[1].ravel() + ridge * coef.ravel()
        unit = np.sqrt(np.maximum(H.diagonal(), 1e-300))
        step = np.linalg.lstsq(H / unit / unit[:, None], gradient / unit, rcond=1e-14)[0] / unit
        trials = [coef - length * step.reshape(coef.shape) for length in (1, 0.3, 0.01)]
        value, coef = min(
            [(value, coef), *((objective(X, y, c, C, weights=weights), c) for c in trials)],
            key=lambda pair: pair[0],
        )
    return first / value - 1


def duality_gap(X, y, coef, C, l1_ratio, weights=1.0):
    """A proven bound on an elastic-net fit's relative distance from the minimum."""
    p = special.softmax(all_scores(X, coef), axis=1)
    gradient = loss_and_gradient(X, y, coef, weights)[1][:, 1:]
    lasso, ridge = l1_ratio / C, (1 - l1_ratio) / C
    shrunk = 1.0 if ridge else min(1.0, lasso / np.abs(gradient).max())
    dual_p = shrunk * p + (1 - shrunk) * np.eye(p.shape[1])[y]
    dual = np.sum(weights * special.entr(dual_p).sum(axis=1))
    if ridge:
        dual -= (np.maximum(np.abs(gradient) - lasso, 0) ** 2).sum() / (2 * ridge)
    return abs(1 - dual / objective(X, y, coef, C, l1_ratio, weights))


def documents(rows, words, classes=2, seed=0, length=20):
    """Sparse counts of words, a few of them common, and labels that some of them foretell."""
    rng = np.random.default_rng(seed)
    share = 1 / (np.arange(words) + 3.0)
    drawn = rng.choice(words, rows * length, p=share / share.sum())
    parts = (np.ones(len(drawn)), drawn, np.arange(rows + 1) * length)
    X = sparse.csr_array(parts, shape=(rows, words))
    truth = rng.standard_normal((words, classes)) * (rng.random((words, 1)) < 0.3)
    scores = X @ truth
    return X, (scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)


def diagnosed(result, code):
    """The diagnostics of a fit or an evaluation that have a code."""
    return [diagnostic for diagnostic in result.diagnostics if diagnostic.code == code]


def worded(notes):
    """The sentences of a table's notes."""
    return tuple(spelled(str(note)) for note in notes)
