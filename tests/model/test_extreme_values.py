"""A number far outside its training range, as a new code is, gives a warning in Python."""

import numpy as np
import pandas as pd
import pytest

import ogive

AGES = np.resize(np.arange(20, 91), 600)
TABLE = pd.DataFrame({"age": AGES, "y": np.random.default_rng(0).integers(0, 3, 600)})
NOTICE = r"'age' .* \(999\) in {}.* training range of 20 to 90"


@pytest.fixture(params=["analysis", "classes", "loaded", "estimator"])
def model(request, tmp_path):
    if request.param == "estimator":
        return ogive.LogisticRegression().fit(TABLE[["age"]], TABLE.y)
    formula = "y ~ age" if request.param == "classes" else "I(y > 0) ~ age"
    analysis = ogive.fit(formula, TABLE, out=tmp_path / "model.json")
    return ogive.load(tmp_path / "model.json") if request.param == "loaded" else analysis


@pytest.mark.parametrize("others", [0, 1000])
def test_a_far_value_is_pointed_out(model, others):
    with pytest.warns(ogive.DataWarning, match=NOTICE.format(f"1 of {others + 1:,} rows")):
        model.predict_proba(pd.DataFrame({"age": [999] + [40] * others}))


def test_a_value_just_outside_is_not(model, recwarn):
    model.predict_proba(pd.DataFrame({"age": [5, 104]}))
    assert not recwarn


def test_the_rows_of_a_stream_add_up(tmp_path):
    pd.DataFrame({"age": [40] * 199_999 + [999]}).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.warns(ogive.DataWarning, match=NOTICE.format("1 of 200,000 rows")):
        ogive.fit("y", TABLE).predict_proba(tmp_path / "rows.csv", memory="1MB")
