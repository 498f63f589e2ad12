"""A small made-up table, and the answers on it that r/make.R stores."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).with_name("r")
TABLE = pd.read_csv(FOLDER / "table.csv")
R = json.loads((FOLDER / "answers.json").read_text(encoding="utf-8"))
PLAIN = "y ~ x + z + g"

# The same from r/families.R.
STUDY = pd.read_csv(FOLDER / "study.csv", keep_default_na=False, na_values=[""])
FAMILIES = json.loads((FOLDER / "families.json").read_text(encoding="utf-8"))
EFFECTS = json.loads((FOLDER / "effects.json").read_text(encoding="utf-8"))  # of r/effects.R
SCALE = ["none", "mild", "bad", "worst"]


def values(analysis, name="estimate"):
    return np.array([getattr(row, name) for row in analysis.coefficients], float)


def assert_same_fit(analysis, expected, rtol=1e-7):
    """`expected` is one of R's answers, or another analysis."""
    if not isinstance(expected, dict):
        expected = {name: values(expected, name) for name in ("estimate", "se")}
    np.testing.assert_allclose(values(analysis, "se"), expected["se"], rtol)
    np.testing.assert_allclose(values(analysis), expected["estimate"], rtol, rtol)
    if "loglik" in expected:
        np.testing.assert_allclose(analysis.loglik, expected["loglik"], atol=10 * rtol)


def repeated(table, column="w"):
    return table.loc[table.index.repeat(table[column])]
