"""A table that is awkward to read in blocks, and what its fits must share."""

import numpy as np
import pandas as pd
from oracles import customers


def awkward(rows=9000, classes=("no", "yes")):
    """Sorted by label, with gaps, and with a level and a spelling that only the last rows have."""
    rng = np.random.default_rng(1)
    table = customers(rows, classes=classes).sort_values("churn", ignore_index=True)
    table.loc[rng.choice(rows, 40), "spend"] = np.nan
    table.loc[rng.choice(rows, 20), "plan"] = None
    table.loc[rng.choice(rows, 10), "churn"] = None
    table.loc[rows - 60 :, "region"] = "abroad"
    table.loc[rows - 60 :, "churn"] = np.resize(classes, 60)
    table.loc[rows - 80 : rows - 61, "region"] = "NORTH"
    return table.assign(
        count=rng.integers(0, 4, rows),
        joined=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        id=[f"c{k}" for k in range(rows)],
    )


def assert_same_fit(found, expected, atol=1e-7):
    columns = ["estimate", "se", "low", "high"]
    ours, theirs = found.coefficient_table(), expected.coefficient_table()
    assert ours.term.tolist() == theirs.term.tolist()
    np.testing.assert_allclose(ours[columns], theirs[columns], rtol=1e-6, atol=atol)
    np.testing.assert_allclose(found.model.means, expected.model.means, rtol=1e-9, atol=1e-12)
    for key in ("n", "dropped_rows", "classes", "separated", "aliased"):
        assert getattr(found, key) == getattr(expected, key)
    assert_same_metrics(found.metrics, expected.metrics)


def assert_same_metrics(found, expected):
    np.testing.assert_allclose(found.confusion, expected.confusion)
    for key in ("log_loss", "brier", "auc", "calibration_slope"):
        values = np.array([getattr(found, key), getattr(expected, key)], float)
        np.testing.assert_allclose(
            *values, rtol=1e-4 if key in ("auc", "calibration_slope") else 1e-7
        )
