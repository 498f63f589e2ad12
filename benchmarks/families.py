"""Random effects, ordinal targets and matched sets beside R, and their growth with the rows.

    python benchmarks/families.py [intercept] [crossed] [ordinal] [matched]
        [judges] [judges_and_items]

It needs Rscript with lme4, glmmTMB, ordinal and survival (in Debian, r-cran-lme4 and so on). Both
sides start from a data frame, and end with standard errors. ogive's time is all of `ogive.fit`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import best_time

import ogive

COLUMNS = [f"x{j}" for j in range(10)]
TERMS = " + ".join(COLUMNS)
PATIENCE = 180  # seconds for a peer
PEER = """
suppressMessages(library({package}))
d <- read.csv("table.csv")
for (name in intersect(c("a", "b"), names(d))) d[[name]] <- factor(d[[name]])
seconds <- system.time({{m <- {call}; v <- vcov(m)}})[["elapsed"]]
cat(seconds, format(c(logLik(m)), digits = 15))
"""


def _columns(rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, len(COLUMNS))) + 0.5 * rng.standard_normal((rows, 1))
    latent = X @ np.linspace(-0.5, 0.5, len(COLUMNS)) + rng.logistic(size=rows)
    return rng, pd.DataFrame(X, columns=COLUMNS), latent


def _mixed(rows, levels, thresholds=(0.5,)):
    rng, table, latent = _columns(rows)
    for (name, count), spread in zip(levels.items(), (1.0, 0.5), strict=False):
        table[name] = rng.integers(0, count, rows)
        latent += spread * rng.standard_normal(count)[table[name]]
    formula = f"y ~ {TERMS}" + "".join(f" + (1 | {name})" for name in levels)
    peers = {
        "glmmTMB": f"glmmTMB({formula}, d, binomial)",
        "lme4": f"glmer({formula}, d, binomial)",
    }
    return table.assign(y=np.digitize(latent, thresholds)), formula, {}, peers


def intercept(scale):
    """R's fits are Laplace's, which is their fastest, and so fall short of the likelihood."""
    return _mixed(200_000 * scale, {"a": 10_000 * scale})


def crossed(scale):
    """The smaller grouping stays as it is, since its cost is cubic for every method."""
    return _mixed(100_000 * scale, {"a": 5000 * scale, "b": 500})


def ordinal(scale):
    _, table, latent = _columns(500_000 * scale)
    peers = {"ordinal": f"clm(factor(y) ~ {TERMS}, data = d)"}
    options = {"multiclass": "ordinal"}
    return table.assign(y=np.digitize(latent, [-2, -0.5, 0.5, 2])), f"y ~ {TERMS}", options, peers


def _ratings(rows, levels):
    table, formula, _, _ = _mixed(rows, levels, thresholds=[-2, -0.5, 0.5, 2])
    peers = {"ordinal": f"clmm({formula.replace('y ~', 'factor(y) ~')}, data = d)"}
    return table, formula, {"multiclass": "ordinal"}, peers


def judges(scale):
    """Ratings with a random intercept. R's fit is Laplace's, which is its fastest."""
    return _ratings(3000 * scale, {"a": 150 * scale})


def judges_and_items(scale):
    """Ratings with crossed random intercepts."""
    return _ratings(3000 * scale, {"a": 100 * scale, "b": 30})


def matched(scale):
    """Sets of five rows, with one case or two."""
    rng, table, latent = _columns(500_000 * scale)
    ranks = (-latent.reshape(-1, 5)).argsort(axis=1).argsort(axis=1)
    cases = ranks < rng.integers(1, 3, (len(ranks), 1))
    table = table.assign(y=1 * cases.ravel(), set=np.arange(len(table)) // 5)
    peers = {"survival": f"clogit(y ~ {TERMS} + strata(set), d)"}
    return table, f"y ~ {TERMS}", {"matched": "set"}, peers


def in_r(table, package, call):
    """Its seconds, and its log-likelihood."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        command = ["Rscript", "-e", PEER.format(package=package, call=call)]
        done = subprocess.run(
            command, cwd=folder, check=True, capture_output=True, text=True, timeout=PATIENCE
        )
    return map(float, done.stdout.split()[-2:])


def timed(table, formula, options):
    return best_time(lambda: ogive.fit(formula, table, **options))


if __name__ == "__main__":
    jobs = [intercept, crossed, ordinal, judges, judges_and_items, matched]
    for job in [globals()[name] for name in sys.argv[1:]] or jobs:
        *problem, peers = job(1)
        ours, analysis = timed(*problem)
        print(
            f"{job.__name__}: ogive {ours:.3f} s, log-likelihood {analysis.loglik:.4f}", flush=True
        )
        print(
            f"  ten times the rows: {timed(*job(10)[:3])[0] / ours:.1f} times the time", flush=True
        )
        for package, call in peers.items():
            try:
                seconds, loglik = in_r(problem[0], package, call)
            except subprocess.TimeoutExpired:
                print(f"  {package} was stopped after {PATIENCE} s", flush=True)
                continue
            print(
                f"  {package} {seconds:.1f} s, {seconds / ours:.1f} × ogive, {loglik:.4f}",
                flush=True,
            )
