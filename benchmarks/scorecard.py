"""A scorecard beside optbinning's: seconds, held-out log-loss and bins.

    python benchmarks/scorecard.py

optbinning pins its own libraries, so it may need an environment of its own, with ogive in it too.
"""

from functools import partial

import numpy as np
import optbinning
import pandas as pd
from measure import best_time
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import ogive


def loans(rows, seed):
    """Twenty correlated, skewed numbers, some with gaps, and three categories."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((rows, 20)) + 0.6 * rng.standard_normal((rows, 1))
    levels = rng.integers(0, 12, (rows, 3))
    risk = np.tanh(z[:, :12]) @ np.linspace(-0.4, 0.7, 12) + 0.3 * np.sin(levels).sum(axis=1)
    X = pd.DataFrame(np.where(rng.random(z.shape) < np.linspace(0, 0.1, 20), np.nan, np.exp(z)))
    X[["a", "b", "c"]] = np.array([*"abcdefghijkl"])[levels]
    return X.rename(columns=str), 1 * (risk + rng.logistic(size=rows) > 2)


def theirs(X, y):
    process = optbinning.BinningProcess([*X], categorical_variables=["a", "b", "c"])
    return optbinning.Scorecard(process, LogisticRegression()).fit(X, y, metric_missing="empirical")


if __name__ == "__main__":
    X_new, y_new = loans(50_000, seed=1)
    for rows in (1000, 10_000, 100_000):
        X, y = loans(rows, seed=0)
        ours, card = best_time(partial(ogive.Scorecard().fit, X, y))
        seconds, peer = best_time(partial(theirs, X, y))
        losses = (log_loss(y_new, model.predict_proba(X_new)) for model in (card, peer))
        bins = (card.card_.rows > 0).sum(), (peer.table("detailed").Count > 0).sum()
        print(
            f"{rows:,} rows: ogive {ours:.2f} s, optbinning {seconds:.2f} s, {seconds / ours:.1f} ×"
        )
        print("  log-loss {:.4f} and {:.4f}; bins {} and {}".format(*losses, *bins))
