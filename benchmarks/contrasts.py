"""A standardised risk ratio with its interval, beside the fit that it comes from.

python benchmarks/contrasts.py
"""

from functools import partial

import numpy as np
import pandas as pd
from measure import best_time

import ogive

ROWS, NUMBERS = 1_000_000, [f"x{j}" for j in range(10)]

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((ROWS, len(NUMBERS))), columns=NUMBERS)
    table["region"] = pd.Categorical.from_codes(rng.integers(0, 8, ROWS), [*"abcdefgh"])
    table["treated"] = 1 * (table.x0 + rng.logistic(size=ROWS) > 0)
    table["y"] = 1 * (0.5 * table.treated + 0.4 * table.x0 + rng.logistic(size=ROWS) > 1)
    for treatment in ("treated", "treated * (rcs(x0, 4) + region)"):
        formula = f"y ~ {treatment} + region + {' + '.join(NUMBERS[1:])}"
        fit, analysis = best_time(partial(ogive.fit, formula, table))
        contrast, _ = best_time(partial(analysis.contrast, "treated"))
        print(f"{treatment}: fit {fit:.3f} s, contrast {contrast:.3f} s, {contrast / fit:.2f} × it")
