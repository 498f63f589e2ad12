"""Microseconds to score one row or a small batch, beside scikit-learn's equivalent.

Arguments choose the cases whose names contain them.
"""

import sys
import tempfile
import timeit
import warnings

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer

import ogive

METHODS = ("predict_proba", "predict", "decision_function")
BATCHES = (10, 100, 1000)

warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
X = rng.standard_normal((10_000, 20))
numeric = pd.DataFrame(X).add_prefix("n")
words = {f"c{k}": rng.choice([f"v{j}" for j in range(k)], len(X)) for k in (3, 5, 8, 20, 50)}
mixed = numeric.iloc[:, :15].assign(**words)
signal = np.sin(2 * X[:, :4]).sum(axis=1) + (X[:, 4:8] * X[:, 8:12]).sum(axis=1)
y = signal + X[:, 12] * (mixed.c3 == "v1").to_numpy() + rng.logistic(size=len(X)) > 0


def encoded(numbers="passthrough"):
    columns = make_column_transformer((OneHotEncoder(), list(words)), remainder=numbers)
    return make_pipeline(columns, LogisticRegression()).fit(mixed, y)


def of_matrix(matrix, labels):
    ours, peer = ogive.LogisticRegression(), LogisticRegression(max_iter=10)
    ours.fit(matrix, labels), peer.fit(matrix, labels)
    for count in (1, *BATCHES):
        yield f"{count:,}", ours, matrix[:count], peer, matrix[:count]


def of_sparse(classes):
    matrix = sparse.random_array((2000, 100_000), density=5e-4, format="csr", rng=rng)
    return of_matrix(matrix, rng.integers(classes, size=2000))


def of_frame(ours, frame, peer):
    ours.fit(frame, y)
    row = frame.iloc[:1]
    yield "1, Series", ours, frame.iloc[0], peer, row
    in_polars = pl.DataFrame(row.to_dict("list"))
    yield "1, polars", ours, in_polars, peer, in_polars
    for count in (1, *BATCHES):
        yield f"{count:,}, pandas", ours, frame.iloc[:count], peer, frame.iloc[:count]


def of_dict():
    records = mixed.to_dict("records")
    peer = make_pipeline(DictVectorizer(), LogisticRegression()).fit(records, y)
    ours = ogive.LogisticRegression().fit(mixed, y)
    yield "1", ours, records[0], peer, records[:1]
    unseen = records[0] | {"c5": "new"}
    yield "1, an unseen level", ours, unseen, peer, [unseen]


def of_dates():
    """Calendar days, which each prediction checks against those of training."""
    days = rng.integers(0, 900, len(X))
    frame = numeric.iloc[:, :19].assign(
        seen=pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")
    )
    as_days = FunctionTransformer(lambda rows: rows.assign(seen=rows.seen.astype("int64") / 1e18))
    ours = ogive.LogisticRegression().fit(frame, y)
    peer = make_pipeline(as_days, LogisticRegression()).fit(frame, y)
    yield "1, dict", ours, frame.iloc[0].to_dict(), peer, frame.iloc[:1]
    for count in (1, *BATCHES):
        yield f"{count:,}, pandas", ours, frame.iloc[:count], peer, frame.iloc[:count]


def of_auto_array():
    ours, peer = ogive.AutoLogisticRegression(), HistGradientBoostingClassifier(random_state=0)
    ours.fit(X, y), peer.fit(X, y)
    for count in (1, *BATCHES):
        yield f"{count:,}", ours, X[:count], peer, X[:count]


CASES = {
    "Array": lambda: of_matrix(X, y),
    "Sparse, 2 classes": lambda: of_sparse(2),
    "Sparse, 20 classes": lambda: of_sparse(20),
    "Frame of numbers": lambda: of_frame(
        ogive.LogisticRegression(), numeric, LogisticRegression().fit(numeric, y)
    ),
    "Frame with text": lambda: of_frame(ogive.LogisticRegression(), mixed, encoded()),
    "Dict": of_dict,
    "Frame with a date": of_dates,
    "Auto, beside splines": lambda: of_frame(
        ogive.AutoLogisticRegression(), mixed, encoded(SplineTransformer())
    ),
    "Auto, beside boosting": of_auto_array,
}


def microseconds(model, method, rows):
    timer = timeit.Timer(lambda: getattr(model, method)(rows))
    calls = max(1, int(0.003 / min(timer.repeat(2, 1))))
    return 1e6 * min(timer.repeat(7, calls)) / calls


print("Microseconds, and how many times faster than the peer.\n")
print("| Case | Rows | Peer's `predict_proba` | Loaded model's | Estimator's ", end="")
print("| Its `predict` | Its `decision_function` |\n|---|---|--:|--:|--:|--:|--:|")
for name, case in CASES.items():
    if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
        continue
    loaded = None
    for label, ours, rows, peer, peer_rows in case():
        if loaded is None:
            with tempfile.TemporaryDirectory() as folder:
                ours.save(f"{folder}/model.json")
                loaded = ogive.load(f"{folder}/model.json")
        theirs = {method: microseconds(peer, method, peer_rows) for method in METHODS}
        cells = [name, label, f"{theirs['predict_proba']:,.0f}"]
        for model, method in [(loaded, "predict_proba"), *((ours, method) for method in METHODS)]:
            time = microseconds(model, method, rows)
            cells.append(f"{time:,.0f} ({theirs[method] / time:.1f}×)")
        print("|", " | ".join(cells), "|", flush=True)
