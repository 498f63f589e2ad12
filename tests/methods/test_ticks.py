"""A column of ticked options is an indicator for each."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from from_r import TABLE

import ogive

TICKS = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]])
EACH = TABLE[["y", "x"]].join(pd.DataFrame(TICKS[np.arange(len(TABLE)) % 6], columns=[*"abc"]))
WANTED = smf.logit("y ~ x + a + b + c", EACH).fit(disp=0, tol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize("target", ["y", "y ~ x + heard"])
@pytest.mark.parametrize(
    ("options", "between"), [("123", ","), (["Post", "Radio", "The web"], "; ")]
)
def test_fitted_and_scored_in_a_new_combination(cli, options, between, target, memory):
    heard = [between.join(np.compress(row, [*options])) for row in EACH[[*"abc"]].to_numpy()]
    pd.concat([EACH[["y", "x"]].assign(heard=heard)] * 100).to_csv("data.csv", index=False)
    analysis = ogive.fit(target, "data.csv", memory=memory, out="model.json", report="page.html")
    table = analysis.coefficient_table()
    assert table.term.tolist()[2:] == [f"heard[{option}]" for option in options]
    assert table.estimate.tolist() == pytest.approx(list(WANTED.params), abs=1e-6)
    assert len(analysis.marginal_effects()) == 4

    pd.DataFrame({"x": [0.5], "heard": [between.join(options)]}).to_csv("new.csv", index=False)
    chance = WANTED.predict(pd.DataFrame({"x": [0.5], "a": 1, "b": 1, "c": 1}))[0]
    assert ogive.load("model.json").predict_proba("new.csv")[0, 1] == pytest.approx(chance)
    assert ogive.evaluate("model.json", "data.csv", memory=memory).metrics.n == 100 * len(EACH)


def test_as_a_category_each_combination_is_a_level():
    table = TABLE[["y"]].assign(heard=["post", "web", "post,web", "radio", "post,radio"] * 36)
    assert len(ogive.fit("y", table, categorical="heard").coefficients) == 5
    assert len(ogive.fit("y ~ C(heard)", table).coefficients) == 5


def test_an_option_that_training_never_saw_is_named():
    heard = [";".join(np.compress(row, [*"abc"])) for row in EACH[[*"abc"]].to_numpy()]
    model = ogive.fit("y ~ x + heard", EACH.assign(heard=heard)).model
    new = pd.DataFrame({"x": 0.5, "heard": ["a; Fax", "A;", "a;tv;Fax", "a; Fax"]})
    with pytest.warns(ogive.DataWarning, match=r"\(Fax, tv\) in 3 of 4 rows.* as not ticked"):
        chances = model.predict_proba(new)[:, 1]
    chance = WANTED.predict(pd.DataFrame({"x": [0.5], "a": 1, "b": 0, "c": 0}))[0]
    assert chances == pytest.approx([chance] * 4)


@pytest.mark.parametrize("retyped", ["radio.", "\xa0Radio", "ｒａｄｉｏ", "radio\t"])
def test_a_retyped_option_is_ticked(retyped):
    options = ["post", "radio", "web"]
    heard = [";".join(np.compress(row, options)) for row in EACH[[*"abc"]].to_numpy()]
    heard[3] = f"post;{retyped}"
    table = ogive.fit("y ~ x + heard", EACH.assign(heard=heard)).coefficient_table()
    assert table.estimate.tolist() == pytest.approx(list(WANTED.params), abs=1e-6)
