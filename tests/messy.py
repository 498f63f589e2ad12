"""Seeded problems with the faults of real tables, and their minima in plain NumPy.

`python tests/messy.py 2000` fits that many, and counts the false claims of convergence.
"""

import sys
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
from oracles import coefficients
from scipy import optimize, sparse, special

import ogive

SMOOTH_SOLVERS = ["auto", "auto", "auto", "newton", "lbfgs", "bfgs", "scg", "gd"]


class Messy(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    settings: dict
    is_sparse: bool


def messy(seed):
    """Huge cells, mixed units, rare columns and extreme weights, under some solver and penalty."""
    rng = np.random.default_rng(seed)
    rows, columns = int(rng.choice([60, 200, 500])), int(rng.integers(2, 7))
    classes = int(rng.choice([2, 2, 3, 4]))
    X = rng.standard_normal((rows, columns))
    X[:, 1] += rng.choice([0, 3]) * X[:, 0]
    scores = X @ rng.standard_normal((columns, classes)) * rng.choice([0.3, 1])
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[:classes] = np.arange(classes)
    if rng.random() < 0.4:
        X[:, -1] *= rng.random(rows) < 4 / rows
    if rng.random() < 0.5:
        X *= 10.0 ** rng.uniform(-4, 4, columns)
        X[:, 0] += rng.choice([0, 1e3]) * X[:, 0].std()
    for _ in range(rng.choice([0, 1, 1, 2])):
        code = rng.choice([999_999_999, 999_999_999, -99_999_999, 999_999])
        struck = rng.choice(rows, rng.choice([1, 2, 4, 8, rows // 10]), replace=False)
        if rng.random() < 0.25:  # a section of the form was skipped
            X[struck, : rng.integers(2, columns + 1)] = code
        else:
            X[struck, rng.integers(0, columns, len(struck))] = code
    weights = np.ones(rows)
    if rng.random() < 0.3:
        weights = rng.lognormal(0, rng.choice([1, 4]), rows)
        weights[rng.integers(classes, rows, 3)] = [0, 1e6, 1e-6]
    C, l1_ratio = rng.choice([0.01, 1, 1, 1000, np.inf]), rng.choice([0, 0, 0.5, 1])
    l1_ratio *= np.isfinite(C)
    settings = {
        "C": float(C),
        "l1_ratio": float(l1_ratio),
        "solver": str(rng.choice(["auto", "newton"] if l1_ratio else SMOOTH_SOLVERS)),
        "fit_intercept": bool(rng.random() < 0.9),
    }
    return Messy(X, y, weights, settings, rng.random() < 0.2)


def all_scores(A, coef):
    scores = A @ coef.T
    return np.column_stack([np.zeros(len(A), A.dtype), scores]) if len(coef) == 1 else scores


def value(problem, coef):
    """The documented objective, in extended precision."""
    X, y, weights, settings, _ = problem
    scores = all_scores(np.column_stack([np.ones(len(X)), X]).astype(np.longdouble), coef)
    losses = np.logaddexp.reduce(scores - scores[np.arange(len(y)), y, None], axis=1)
    ratio, w = settings["l1_ratio"], coef[:, 1:]
    return float(weights @ losses + (ratio * abs(w) + (1 - ratio) / 2 * w**2).sum() / settings["C"])


def descend(problem, coef, roundings):
    """Newton's steps through a singular value decomposition, each with an exact line search.

    |w| is rounded off near zero, by each of `roundings` in turn. Nothing here stops early.
    """
    X, y, weights, settings, _ = problem
    A = np.column_stack([np.full(len(X), float(settings["fit_intercept"])), X])
    unit = np.eye(y.max() + 1)
    strength = np.append(0, np.ones(X.shape[1])) / settings["C"]
    lasso, ridge = strength * settings["l1_ratio"], strength * (1 - settings["l1_ratio"])
    reach = np.maximum(abs(A).max(axis=0), 1.0)

    def residuals(scores):
        others = special.softmax(scores, axis=1) * (1 - unit[y])
        return weights[:, None] * (others - unit[y] * others.sum(axis=1, keepdims=True))

    for rounding in roundings:
        width = rounding / reach ** min(1, -np.log10(rounding) / 8)

        def pull(coef, width=width):
            return ridge * coef + lasso * coef / np.hypot(coef, width)

        scores = all_scores(A, coef)
        p = special.softmax(scores, axis=1)
        gradient = (residuals(scores).T @ A)[-len(coef) :] + pull(coef)
        contrasts = unit * (p @ (1 - unit))[:, None] - (1 - unit) * p[:, None]
        contrasts = (np.sqrt(weights[:, None] * p)[..., None] * contrasts)[..., -len(coef) :]
        root = np.vstack(
            [
                (contrasts[..., None] * A[:, None, None]).reshape(-1, coef.size),
                np.diag(np.sqrt(ridge + lasso / np.hypot(coef, width)).ravel()),
            ]
        )
        norms = np.maximum(np.linalg.norm(root, axis=0), 1e-100)
        _, sizes, axes = np.linalg.svd(np.linalg.qr(root / norms, mode="r"))
        axes, sizes = axes[sizes > 1e-13 * sizes[0]], sizes[sizes > 1e-13 * sizes[0]]
        step = -((axes @ (gradient.ravel() / norms) / sizes**2) @ axes / norms).reshape(coef.shape)
        step[:, 0] *= settings["fit_intercept"]
        change = all_scores(A, step)

        def slope(t, scores=scores, change=change, coef=coef, step=step):
            loss = np.vdot(residuals(scores + t * change), change)
            return loss + np.vdot(pull(coef + t * step), step)

        if slope(0) < 0:
            length = 4.0 if slope(4) <= 0 else optimize.brentq(slope, 0, 4, xtol=1e-18, disp=False)
            coef = coef + length * step
    return coef


def minimum(problem, claimed):
    """The lowest value that is reached from nothing, or from a claimed minimum."""
    with np.errstate(all="ignore"):
        fresh = descend(problem, np.zeros_like(claimed), np.geomspace(1e-1, 1e-9, 80))
        onward = descend(problem, claimed, np.geomspace(1e-6, 1e-9, 40))
        return np.nanmin([value(problem, fresh), value(problem, onward)])


def outcome(problem):
    """Whether the fit claims convergence, and its relative distance from the minimum."""
    X = sparse.csr_array(problem.X) if problem.is_sparse else problem.X
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = ogive.LogisticRegression(max_iter=2000, **problem.settings)
        coef = coefficients(model.fit(X, problem.y, problem.weights))
    least = minimum(problem, coef)
    # Separated classes have no minimum without a penalty, only a floor of zero.
    scale = max(least, problem.weights[problem.weights > 0].min() * np.isinf(model.C))
    return model.converged_, (value(problem, coef) - least) / scale


if __name__ == "__main__":
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        claims, excess = outcome(problem := messy(seed))
        verdict = "false claim" if excess > 1e-6 else "converged"
        verdict = verdict if claims else f"stopped short and said so ({problem.settings['solver']})"
        tally[verdict] += 1
        if verdict != "converged":
            print(f"seed {seed}: {verdict}, {excess:.1e} above the minimum, {problem.settings}")
    print(dict(tally))
