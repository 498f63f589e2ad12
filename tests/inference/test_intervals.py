"""Which numbers are given, and which are withheld."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracles import customers, diagnosed
from scipy import special

import ogive


def draw(rng, log_odds):
    return (rng.random(len(log_odds)) < special.expit(np.asarray(log_odds))) * 1


def effects(analysis):
    return analysis.marginal_effects().set_index("term")


def test_noise_beside_a_copy_of_the_target_is_not_significant():
    shop = np.r_[np.zeros(10_000, int), np.repeat(np.arange(1, 280), 3)]
    y = draw(np.random.default_rng(0), np.full(len(shop), -1.0))
    table = pd.DataFrame({"y": y, "refund": y, "shop": [f"s{k:03}" for k in shop]})
    analysis = ogive.fit("y ~ refund + shop", table)
    assert analysis.separated == ["refund"]
    assert analysis.coefficient_table()[2:][["p", "low"]].isna().all(axis=None)


def separated_table():
    rng, g = np.random.default_rng(0), np.repeat(list("abcdefgh"), 30)
    return {"g": g, "x": rng.normal(size=240), "y": (rng.random(240) < 0.5) & (g != "a")}


def test_what_is_too_dear_to_profile_is_withheld_and_not_walds(monkeypatch):
    monkeypatch.setattr("ogive.inference.intervals._PROFILE_BUDGET", 0)
    analysis = ogive.fit("y ~ g + x", separated_table())
    assert analysis.separated == [f"g[T.{level}]" for level in "bcdefgh"]
    assert [row.term for row in analysis.coefficients if row.low or row.high] == ["x"]
    assert {row.p for row in analysis.coefficients} == {None}
    assert diagnosed(analysis, "separated_intervals")[0].firth_is_possible


def test_firths_estimate_never_has_walds_p_values():
    analysis = ogive.fit("y ~ g + x", separated_table(), intervals="wald")
    found = analysis.coefficient_table()
    assert_allclose(found.high, found.estimate + 1.959964 * found.se, rtol=1e-6)
    assert found.p.isna().all()
    assert analysis.marginal_effects().p.isna().all()


def test_limits_on_a_change_in_probability_stay_possible():
    table = pd.DataFrame({"arm": ["a"] * 40 + ["b"] * 2, "y": [1] * 4 + [0] * 36 + [1] * 2})
    effect = effects(ogive.fit("y ~ arm", table)).loc["arm[T.b]"]
    assert effect.estimate == pytest.approx(2.5 / 3 - 4.5 / 41)  # Firth adds a half to each cell
    assert (effect.low, effect.high) == pytest.approx((effect.estimate - 1.959964 * effect.se, 1))


def smokers():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"smoker": draw(rng, np.full(600, -1.5)), "age": rng.normal(size=600)})
    return table.assign(y=draw(rng, -2.5 + 3 * table.smoker + table.age))


def test_a_flags_effect_is_its_change_from_0_to_1():
    table = smokers()
    expected = smf.logit("y ~ smoker + age", table).fit(disp=0).get_margeff(dummy=True)
    found = effects(ogive.fit("y ~ smoker + age", table))
    assert_allclose(found.estimate, expected.margeff, atol=1e-8)
    assert_allclose(found.se, expected.margeff_se, rtol=1e-6)


def test_an_effect_is_averaged_over_the_rows_that_have_a_quantity():
    table = smokers()
    table.loc[:59, "smoker"] = 99
    analysis, known = ogive.fit("y", table), table[60:]
    change = [analysis.predict_proba(known.assign(smoker=v))[:, 1].mean() for v in (0, 1)]
    assert effects(analysis).estimate["smoker"] == pytest.approx(change[1] - change[0])


def test_an_aliased_column_has_no_effect_and_leaves_the_others_theirs():
    table = smokers()
    found = effects(ogive.fit("y ~ age + months + smoker", table.assign(months=12 * table.age)))
    assert found.loc["months"][1:].isna().all()
    expected = effects(ogive.fit("y ~ age + smoker", table))
    pd.testing.assert_frame_equal(found.drop("months"), expected)


@pytest.mark.parametrize("empty", [("c", "m"), ("a", "f"), ("b", "f")], ids="".join)
def test_an_empty_cell_gives_no_number(empty):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"drug": rng.choice(list("abc"), 900), "sex": rng.choice(list("fm"), 900)})
    table = table[(table.drug != empty[0]) | (table.sex != empty[1])]
    table = table.assign(y=draw(rng, 1.5 * (table.sex == "m") - 1.0 * (table.drug == "c") - 0.5))
    analysis = ogive.fit("y ~ drug * sex", table)
    shares = table.groupby(["drug", "sex"]).y.mean().unstack()
    mix = table.sex.value_counts(normalize=True).sort_index().to_numpy()
    expected = [(shares.loc[drug] - shares.loc["a"]).to_numpy() @ mix for drug in "bc"]
    assert_allclose(effects(analysis).estimate, [*expected, np.nan], atol=1e-8)
    cells = pd.MultiIndex.from_product([list("abc"), list("fm")], names=["drug", "sex"])
    limits = analysis.predict_intervals(cells.to_frame())
    assert list(cells[limits.low_1.isna()]) == [empty]


@pytest.mark.parametrize(
    "curve", ["bs(age, df=4)", "ns(age, 3)", "poly(age, 2)", "ns(age, 2):plan"]
)
def test_a_curves_pieces_have_no_odds_ratios(curve):
    analysis = ogive.fit(f"churn ~ {curve} + scale(spend)", customers())
    table = analysis.coefficient_table().set_index("term")
    assert list(table.index[table.odds_ratio.notna()]) == ["Intercept", "scale(spend)"]
    lines = [line for line in str(analysis).splitlines() if line.startswith(curve[:3])]
    assert lines
    assert not any(" to " in line for line in lines)
