"""Time and memory of absorbed effects, at a size and at a tenth of it.

    python benchmarks/panels.py [--rows 10000000]

Each table has ten rows to a firm, twenty years and eight predictors. The exit status is 1 if ten
times the rows take over 13 times as long, or if a fit adds three times its table's memory.
"""

import argparse
import sys
from functools import partial

import numpy as np
import pandas as pd
from measure import best_time, extra_memory

import ogive

COLUMNS, YEARS, FIRM_SIZE = 8, 20, 10
FORMULA = f"y ~ {' + '.join(f'x{j}' for j in range(COLUMNS))} | firm + year"
FITS = {"plain": {"classical": True}, "default": {}, "clustered": {"cluster": "firm"}}


def panel(rows):
    rng = np.random.default_rng(0)
    firm = np.arange(rows) // FIRM_SIZE
    year = rng.integers(0, YEARS, rows)
    effect = rng.normal(0, 0.8, firm[-1] + 1)[firm]
    X = rng.standard_normal((COLUMNS, rows)) + 0.5 * effect
    eta = rng.normal(0, COLUMNS**-0.5, COLUMNS) @ X + effect + rng.normal(0, 0.5, YEARS)[year]
    columns = {f"x{j}": x for j, x in enumerate(X)}
    return pd.DataFrame(columns | {"firm": firm, "year": year, "y": rng.logistic(size=rows) < eta})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    tenth, whole = panel(rows // 10), panel(rows)
    print("| Fit | Seconds | Time / a tenth's | Extra memory / table |\n|---|--:|--:|--:|")
    missed = False
    for name, options in FITS.items():
        fit = partial(ogive.fit, FORMULA, **options)
        short = best_time(partial(fit, tenth))[0]
        long = best_time(partial(fit, whole), 1)[0]
        memory = extra_memory(partial(fit, whole)) / whole.memory_usage().sum()
        print(f"| {name} | {long:.1f} | {long / short:.1f} | {memory:.1f} |", flush=True)
        missed |= long > 13 * short or memory >= 3
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
