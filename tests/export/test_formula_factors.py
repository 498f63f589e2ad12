"""Comparisons, bands, codings and ticked options score alike in every engine."""

import numpy as np
import polars as pl
import pytest
from engines import ENGINES, assert_agrees
from from_r import TABLE

import ogive

pytestmark = pytest.mark.filterwarnings("ignore::ogive.DataWarning")
HEARD = np.random.default_rng(0).choice(["post", "web", "radio, web", "post, radio"], len(TABLE))
NEW = {
    "x": [0.0, -1.0, 1.0, None, 0.3, 2.5, -0.2],
    "z": [1.0, 0.0, 9.0, 1.0, 9.5, 0.4, 2.0],
    "g": ["a", "B ", "new", "c", "a", None, "c"],
    "heard": ["post, web", "Radio", "", "web", "webinar,post", None, "N/A"],
}


@pytest.mark.parametrize("engine", ENGINES)
def test_an_overflow_inside_a_test_leaves_the_row_unscored(engine):
    analysis = ogive.fit("y ~ I(exp(x) > 1) + sin(exp(z))", TABLE)
    found = assert_agrees(engine, analysis, pl.DataFrame({"x": [0.5, 900, 1], "z": [1.0, 1, 900]}))
    assert np.isnan(found[:, 0]).tolist() == [False, True, True]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("right", "unscored"),
    [
        ("I(x >= 0) * z + I(g == 'a' | z > 2)", [3, 5]),
        ("cut(z, c(0, 1, 2, 9), include.lowest = TRUE) * ns(x, 2)", [3, 4]),
        ("C(g, Sum) * x + ifelse(x > 0, log(x), pmin(z, 1))", [3, 5]),
        ("x + heard", [2, 3, 5, 6]),
        ("z + offset(log(z) + x / 2)", [1, 3]),
        ("z + offset(ifelse(g == 'a', z, 0))", [5]),
        ("ifelse(is.na(x), 0, x) + offset(1 * is.na(g))", []),
    ],
)
def test_a_saved_model_in_each_engine(engine, right, unscored, tmp_path):
    ogive.fit(f"y ~ {right}", TABLE.assign(heard=HEARD), C=1).save(tmp_path / "model.json")
    found = assert_agrees(engine, ogive.load(tmp_path / "model.json"), pl.DataFrame(NEW))
    assert np.flatnonzero(np.isnan(found[:, 0])).tolist() == unscored


@pytest.mark.parametrize("engine", ENGINES)
def test_missing_values_that_the_formula_tests_are_scored(engine):
    table = TABLE.assign(x=TABLE.x.mask(TABLE.index % 5 == 0), g=TABLE.g.mask(TABLE.index % 7 == 0))
    analysis = ogive.fit("y ~ x + is.na(x) * z + is.na(g)", table)
    assert np.isfinite(assert_agrees(engine, analysis, pl.DataFrame(NEW))).all()
