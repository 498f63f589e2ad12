"""A streamed fit beside a bare read and beside its validation, and a cluster beside dask-ml.

python benchmarks/scale.py stream FOLDER    # writes 8 GB there, once
python benchmarks/scale.py holdout FOLDER   # the same files, and a CSV of a tenth of the rows
python benchmarks/scale.py cluster
"""

import os
import pickle
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from measure import best_time
from pyarrow import parquet
from scipy import special
from workloads import Workload, _correlated, _labels

FILES, ROWS, COLUMNS = 10, 5_000_000, 20


def write(path, seed):
    rng = np.random.default_rng(seed)
    truth = np.random.default_rng(0).standard_normal(COLUMNS) / 3
    X = rng.standard_normal((COLUMNS, ROWS))
    X[1:] += 0.5 * X[:-1]
    y = rng.random(ROWS) < special.expit(truth @ X - 1)
    parquet.write_table(pa.table({f"x{j}": x for j, x in enumerate(X)} | {"y": y * 1}), path)


def bare_read(paths):
    for path in paths:
        with parquet.ParquetFile(path) as file:
            for group in range(file.num_row_groups):
                file.read_row_group(group)


def command(source, *flags):
    """The seconds and peak resident bytes of the whole command."""
    start = time.perf_counter()
    arguments = [sys.executable, "-m", "ogive", "fit", source, "--target", "y", "--memory", "1GB"]
    child = subprocess.Popen([*arguments, *flags], stdout=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert child.returncode == 0
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def files_in(folder):
    """The Parquet files' paths. Writing them ends the run, as a child's peak starts at ours."""
    paths = [Path(folder, f"{k}.parquet") for k in range(FILES)]
    if missing := [(seed, path) for seed, path in enumerate(paths, 1) if not path.exists()]:
        Path(folder).mkdir(exist_ok=True)
        for seed, path in missing:
            write(path, seed)
        sys.exit("Wrote the files. Run this again to measure.")
    return paths


def stream(folder):
    paths = files_in(folder)
    command(paths[0])  # compiles any kernels
    for some, source in [(paths[:1], paths[0]), (paths, folder)]:
        read = best_time(lambda some=some: bare_read(some), 3)[0]  # and warms the file cache
        seconds, peak = command(source)
        read = min(read, best_time(lambda some=some: bare_read(some), 1)[0])
        print(
            f"{len(some) * ROWS:,} rows: {seconds:.1f} s, {seconds / read:.1f} bare reads of "
            f"{read:.1f} s, peak {peak / 1e9:.2f} GB"
        )


def holdout(folder):
    paths = files_in(folder)
    text = Path(f"{Path(folder)}.csv")
    if not text.exists():
        pl.read_parquet(paths[0]).write_csv(text, float_precision=6)
        sys.exit(f"Wrote {text}. Run this again to measure.")
    held_out = ("--holdout", "0.3")
    jobs = [
        (f"{FILES * ROWS:,} rows of Parquet", folder, [held_out]),
        (f"{ROWS:,} rows of Parquet", paths[0], [held_out, ("-C", "cv")]),
        (f"{ROWS:,} rows of CSV", text, [held_out]),
    ]
    for title, source, validations in jobs:
        for flags in validations:
            command(paths[0], *flags)  # compiles any kernels
            runs = np.array([[command(source), command(source, *flags)] for _ in range(3)])
            plain, seconds = runs[..., 0].min(axis=0)
            plain_peak, peak = runs[..., 1].max(axis=0) / 1e9
            print(
                f"{title}, {' '.join(flags)}: {seconds:.1f} s, {seconds / plain:.2f} plain fits of "
                f"{plain:.1f} s, peak {peak:.2f} GB against {plain_peak:.2f}",
                flush=True,
            )


def cluster():
    import dask.array as da
    from dask_ml import linear_model
    from distributed import Client, LocalCluster, wait

    import ogive
    from ogive.model.families.binary import Binary
    from ogive.numerics.kernels.threads import threads
    from ogive.numerics.matrices.dense import Dense
    from ogive.solve.objectives.data import Block

    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    X = _correlated(rng, 4_000_000, COLUMNS, decay=0.5)
    work = Workload(X, _labels(rng, X @ rng.standard_normal(COLUMNS), 2.0))
    best = ogive.LogisticRegression(tol=1e-14).fit(work.X, work.y).history_[-1]
    block = Block(Dense(work.X), work.y, Binary())
    with threads(1):
        seconds, sums = best_time(lambda: Binary().newton_sums(block, np.zeros(block.shape)))
    per_row, message = seconds / len(X) * 1e9, len(pickle.dumps(sums))
    print(f"a pass: {per_row:.0f} ns a row on one core, and {message} bytes from each block")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as local, Client(local):
        X, y = (da.from_array(part, 500_000).persist() for part in (work.X, work.y))
        wait([X, y])

        def timed(model):
            seconds = best_time(lambda: model.fit(X, y), 2)[0]
            coef = np.ravel(model.coef_)
            return seconds, work.objective(work.X @ coef + model.intercept_, coef) / best - 1

        ogive.LogisticRegression().fit(X, y)  # the workers load their kernels
        ours, gap = timed(ogive.LogisticRegression())
        print(f"ogive: {ours:.2f} s, relative gap {gap:.0e}", flush=True)
        for solver in ("newton", "lbfgs"):
            for tol in (1e-1, 1e-2, 1e-4, 1e-6):
                seconds, gap = timed(linear_model.LogisticRegression(solver=solver, tol=tol))
                ratio = f"{seconds / ours:.1f} × ogive"
                print(
                    f"dask-ml {solver}, tol {tol:g}: {seconds:.2f} s, {ratio}, gap {gap:.0e}",
                    flush=True,
                )
                if gap < 1e-6 or seconds > 20 * ours:
                    break


if __name__ == "__main__":
    {"stream": stream, "holdout": holdout, "cluster": cluster}[sys.argv[1]](*sys.argv[2:])
