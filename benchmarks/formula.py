"""A formula fit with standard errors on a million rows, beside statsmodels and glum."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from measure import best_time
from workloads import _correlated, _labels

import ogive

rng = np.random.default_rng(0)
numbers = _correlated(rng, 1_000_000, 10, decay=0.5)
frame = pd.DataFrame(numbers).add_prefix("x")
signal = numbers @ rng.standard_normal(10)
for levels in (5, 20, 50):
    codes = rng.integers(0, levels, len(frame))
    frame[f"c{levels}"] = pd.Categorical.from_codes(codes, [f"v{k:02}" for k in range(levels)])
    signal += rng.standard_normal(levels)[codes]
formula = "y ~ " + " + ".join(frame.columns)
frame["y"] = _labels(rng, signal, 1.5)


def with_glum():
    model = GeneralizedLinearRegressor(family="binomial", alpha=0, formula=formula, drop_first=True)
    return model.fit(frame).std_errors(frame, frame.y, robust=False, expected_information=True)[1]


contenders = {
    "ogive": lambda: ogive.fit(formula, frame).coefficient_table().set_index("term").se["x0"],
    "glum": with_glum,
    "statsmodels": lambda: smf.logit(formula, frame).fit(disp=0).bse["x0"],
}
times = {}
for name, job in contenders.items():
    times[name], error = best_time(job, 1 if name == "statsmodels" else 3)
    ratio = times[name] / times["ogive"]
    print(f"{name}: {times[name]:.2f} s ({ratio:.1f} × ogive), error of x0 {error:.7f}")
