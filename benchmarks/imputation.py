"""How often the 95% intervals of `missing="impute"` hold the truth, with values missing at random.

    python benchmarks/imputation.py [STUDIES]

Each study has 500 rows. A skewed number, a normal one and a category each lose about a quarter of
their values, by chances that depend on the target and on a complete column.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

import ogive

ROWS = 500
TRUTH = np.array([-1.0, 0.6, -0.5, 0.5, 0.7, -0.4])


def study(seed):
    rng = np.random.default_rng(seed)
    z = rng.standard_normal(ROWS)
    dose, age = (
        np.exp(0.3 * z + 0.5 * rng.standard_normal(ROWS)),
        0.5 * z + rng.standard_normal(ROWS),
    )
    group = np.digitize(z + rng.logistic(size=ROWS), [-0.7, 0.7])
    X = np.column_stack([np.ones(ROWS), dose, age, z, group == 1, group == 2])
    y = 1 * (rng.random(ROWS) < expit(X @ TRUTH))
    table = pd.DataFrame(
        {"y": y, "dose": dose, "age": age, "z": z, "group": np.array([*"abc"])[group]}
    )
    chances = {"dose": y + 0.7 * z - 1.7, "age": 1.2 * y * z - 1.3, "group": 0.8 * z - y - 0.8}
    return table.assign(
        **{k: table[k].mask(rng.random(ROWS) < expit(v)) for k, v in chances.items()}
    )


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for missing in ("drop", "impute"):
        fits = (
            ogive.fit("y ~ dose + age + z + group", study(seed), missing=missing, seed=seed)
            for seed in range(count)
        )
        tables = [fit.coefficient_table().set_index("term") for fit in fits]
        covered = sum((table.low <= TRUTH) & (table.high >= TRUTH) for table in tables) / count
        bias = sum(table.estimate - TRUTH for table in tables) / count
        print(missing, pd.DataFrame({"covered": covered, "bias": bias}).round(3), sep="\n")
