"""Cross-validation beside scikit-learn's, and a lasso path beside R's glmnet.

    python benchmarks/paths.py [cv] [glmnet]

The second needs Rscript with glmnet (Debian's r-cran-glmnet).
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import best_time
from sklearn import linear_model
from sklearn.model_selection import StratifiedKFold
from workloads import Workload, _correlated, _labels

import ogive

GLMNET = """
suppressMessages(library(glmnet))
shape <- as.integer(commandArgs(TRUE)[1:2])
X <- matrix(readBin("X", "double", prod(shape)), shape[1])
y <- readBin("y", "double", shape[1])
lambda <- readBin("lambda", "double", 1000)
seconds <- system.time(fit <- glmnet(
  X, y, "binomial", lambda = lambda, standardize = FALSE, thresh = as.double(commandArgs(TRUE)[3])
))[["elapsed"]]
writeBin(c(seconds, as.matrix(coef(fit))), "out")
"""


def cv():
    rng = np.random.default_rng(0)
    X = _correlated(rng, 100_000, 100, decay=0.6)
    y = _labels(rng, X @ rng.standard_normal(100), 2.0)
    folds = list(StratifiedKFold(5).split(X, y))
    shared = {"Cs": np.logspace(-4, 4, 10), "cv": folds, "l1_ratios": (0,)}
    peer = {"scoring": "neg_log_loss", "use_legacy_attributes": False, **shared}
    models = {"ogive": ogive.LogisticRegressionCV(**shared)} | {
        f"scikit-learn {solver}": linear_model.LogisticRegressionCV(solver=solver, **peer)
        for solver in ("lbfgs", "newton-cholesky")
    }
    times = {}
    for name, model in models.items():
        times[name], _ = best_time(lambda model=model: model.fit(X, y), repeats=2)
        print(
            f"{name}: {times[name]:.2f} s ({times[name] / times['ogive']:.1f} × ogive), "
            f"validation log-loss {-model.scores_.mean(axis=0).max():.7f}"
        )


def glmnet():
    rng = np.random.default_rng(0)
    X = _correlated(rng, 50_000, 500, decay=0.3)
    y = _labels(rng, X @ (rng.standard_normal(500) * (rng.random(500) < 0.1)), 3.0)
    Cs = np.geomspace(1, 1e3, 100) / np.abs((y - y.mean()) @ X).max()
    ours, path = best_time(lambda: ogive.regularisation_path(X, y, Cs=Cs), repeats=2)
    print(f"ogive: {ours:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for name, values in {"X": X.T, "y": y, "lambda": 1 / (Cs * len(y))}.items():
            values.astype(np.float64).ravel().tofile(Path(folder, name))
        Path(folder, "run.R").write_text(GLMNET)
        for threshold in ("1e-7", "1e-9"):
            arguments = ["Rscript", "run.R", *map(str, X.shape), threshold]
            subprocess.run(arguments, cwd=folder, check=True)
            seconds, *flat = np.fromfile(Path(folder, "out"))
            coefs = np.reshape(flat, (len(Cs), -1))
            scores = coefs[:, 1:] @ X.T + coefs[:, :1]
            values = [
                Workload(X, y, C, 1.0).objective(score, coef[1:])
                for C, score, coef in zip(Cs, scores, coefs, strict=True)
            ]
            excess = np.array(values) / path.objectives - 1
            print(
                f"glmnet, thresh {threshold}: {seconds:.2f} s ({seconds / ours:.1f} × ogive); its "
                f"objectives exceed ogive's by {excess.min():.1e} to {excess.max():.1e}"
            )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["cv", "glmnet"]:
        {"cv": cv, "glmnet": glmnet}[name]()
