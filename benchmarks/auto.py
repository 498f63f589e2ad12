"""The term search on a tall and a wide table, beside scikit-learn's boosting at its defaults.

python auto.py [tall|wide]...
"""

import sys

import numpy as np
from measure import best_time, extra_memory
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

import ogive

SHAPES = {"tall": (1_000_000, 30), "wide": (5000, 500)}


def problem(rows, columns, seed=0):
    """Ten lines, three curves and two pairs; the other columns are noise."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    x = X.T
    scores = X[:, :10] @ np.linspace(-0.6, 0.6, 10)
    scores += 0.5 * x[0] ** 2 + np.sin(2 * x[1]) - np.abs(x[2])
    scores += 0.8 * x[3] * x[14] + np.sign(x[5]) * np.tanh(x[26])
    return X, scores + rng.logistic(size=rows) > 0


def warm_up():
    ogive.AutoLogisticRegression().fit(*problem(1000, 30))


def compare(rows, columns):
    X, y = problem(rows, columns)
    X_test, y_test = problem(20_000, columns, seed=1)
    auto = ogive.AutoLogisticRegression()
    memory = extra_memory(lambda: auto.fit(X, y), warm_up)
    warm_up()
    print(
        f"{rows:,} × {columns}: extra memory {memory / 1e6:.0f} MB, table {X.nbytes / 1e6:.0f} MB"
    )
    for model in (auto, HistGradientBoostingClassifier(random_state=0)):
        seconds, _ = best_time(lambda model=model: model.fit(X, y), repeats=1)
        loss = log_loss(y_test, model.predict_proba(X_test))
        print(f"  {type(model).__name__:31} {seconds:5.2f} s, held-out log-loss {loss:.4f}")
    print("  found", ", ".join(auto.terms_), flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or SHAPES:
        compare(*SHAPES[name])
