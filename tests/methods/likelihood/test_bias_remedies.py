"""Models with so many coefficients that maximum likelihood exaggerates them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from from_r import values
from numpy.testing import assert_allclose
from oracles import diagnosed
from statsmodels.discrete.conditional_models import ConditionalLogit

import ogive


def panel(units=60, waves=4, spread=2.0):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(units), waves)
    table = pd.DataFrame({"unit": unit, "x": rng.normal(size=len(unit))})
    table["year"] = np.tile(np.arange(waves), units)
    table["age"] = table.year + rng.integers(20, 60, units)[unit]
    latent = table.x + rng.normal(0, spread, units)[unit] + rng.logistic(size=len(unit))
    return table.assign(y=1 * (latent > 0), grade=np.digitize(latent, [-1, 1]))


def slope(analysis, term="x"):
    return next(row for row in analysis.coefficients if row.term == term)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_small_levels_get_the_conditional_slope_and_their_best_intercepts():
    table = panel()
    analysis = ogive.fit("y ~ x + factor(unit)", table)
    peer = ConditionalLogit(table.y, table[["x"]], groups=table.unit).fit(disp=0, method="newton")
    assert_allclose([slope(analysis).estimate, slope(analysis).se], [*peer.params, *peer.bse], 1e-4)
    shares = table.assign(p=analysis.predict_proba(table)[:, 1]).groupby("unit")[["y", "p"]].mean()
    varying = shares[shares.y.between(0.1, 0.9)]
    assert_allclose(varying.p, varying.y, atol=0.01)
    assert "conditional likelihood within the levels of unit" in analysis.methods()
    with pytest.warns(ogive.DataWarning, match="no risks"):
        assert analysis.contrast("x", 0, 1).risk_ratio.isna().all()
    with pytest.raises(ogive.InputError, match="levels so small"):
        analysis.marginal_effects()


def test_pairs_as_levels_have_mcnemars_odds_ratio_and_classically_its_square():
    pairs = [(1, 0)] * 30 + [(0, 1)] * 10 + [(1, 1)] * 10 + [(0, 0)] * 10
    table = {"x": np.ravel(pairs), "y": [1, 0] * 60, "pair": np.arange(120) // 2}
    for classical, expected in ((False, 3), (True, 9)):
        analysis = ogive.fit("y ~ x + C(pair)", table, classical=classical)
        assert np.exp(slope(analysis).estimate) == pytest.approx(expected)


def test_columns_that_move_together_within_levels_share_the_conditional_slope():
    table = panel()
    analysis = ogive.fit("y ~ x + age + year + factor(unit)", table)
    matched = ogive.fit("y ~ x + year", table, matched="unit")
    together = slope(analysis, "age").estimate + slope(analysis, "year").estimate
    assert together == pytest.approx(slope(matched, "year").estimate)


def test_clustered_levels_have_the_matched_fits_interval():
    table = panel().assign(site=lambda rows: rows.unit // 5)
    ours = slope(ogive.fit("y ~ x + factor(unit)", table, cluster="site"))
    matched = slope(ogive.fit("y ~ x", table, matched="unit", cluster="site"))
    assert_allclose([ours.low, ours.high], [matched.low, matched.high], rtol=1e-6)


def test_small_levels_of_an_ordinal_target_leave_no_intervals():
    analysis = ogive.fit("grade ~ x + factor(unit)", panel(), multiclass="ordinal")
    assert np.isnan(values(analysis, "low")).all()
    assert diagnosed(analysis, "small_levels_bias")[0].columns == ("unit",)


def wide(rows, columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=1 * (rng.logistic(size=rows) < 1.5 * table.x0))


def test_many_columns_get_firths_estimate_with_the_maximums_likelihood():
    table = wide(300, 40)
    analysis = ogive.fit("y ~ .", table)
    peer = sm.Logit(table.y, sm.add_constant(table.drop(columns="y"))).fit(disp=0)
    firth = ogive.fit("y ~ .", table, firth=True, intervals="wald")
    assert_allclose(values(analysis), values(firth), atol=1e-6)
    assert_allclose(values(analysis, "se"), peer.bse, rtol=1e-6)
    assert analysis.loglik == pytest.approx(peer.llf)
    for options in ({"classical": True}, {"firth": False}):
        assert_allclose(values(ogive.fit("y ~ .", table, **options)), peer.params, atol=1e-7)


def test_a_harmless_bias_leaves_rs_estimate():
    table = wide(3000, 25)
    peer = sm.Logit(table.y, sm.add_constant(table.drop(columns="y"))).fit(disp=0)
    assert_allclose(values(ogive.fit("y ~ .", table)), peer.params, atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}, {"memory": "1MB"}], ids=str)
def test_codes_in_a_confounder_leave_the_slopes_to_the_other_rows(options, tmp_path):
    rng = np.random.default_rng(0)
    z = rng.normal(size=20_000)
    t, y = 1 * (rng.logistic(size=(2, len(z))) < 1.2 * z)
    is_coded = rng.random(len(z)) < 0.1
    table = pd.DataFrame({"y": y, "t": t, "z": np.where(is_coded, 999, z)})
    table["site"] = table.index // 100
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    analysis = ogive.fit("y ~ t + z", path, **options)
    others = ogive.fit("y ~ t + z", table[~is_coded], cluster=options.get("cluster"))
    for name in ("estimate", "se"):
        assert_allclose(values(analysis, name)[:3], values(others, name), rtol=1e-5)
    assert analysis.predict_proba(table[is_coded])[:, 1].mean() == pytest.approx(y[is_coded].mean())


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("cbind(successes, 5 - successes) ~ t + z", {}),
        ("y ~ t + z + (1 | site)", {}),
        ("y ~ t + z", {"matched": "set"}),
        ("y ~ t + z + factor(set)", {}),
        ("y ~ t + z + form", {}),
        ("y ~ t + z + exempt", {}),
    ],
)
def test_so_they_do_in_every_kind_of_model(formula, options):
    rng = np.random.default_rng(0)
    z = rng.normal(size=2400)
    t, y = 1 * (rng.logistic(size=(2, len(z))) < 2 * z)
    is_coded = rng.random(len(z)) < 0.25
    table = pd.DataFrame({"y": y, "t": t, "z": np.where(is_coded, 999, z)})
    table["successes"] = rng.binomial(5, 1 / (1 + np.exp(-2 * z)))
    table["site"] = table.index % 30
    table["set"] = table.index // 20
    # Only coded rows have the reference level of one column, and the other separates three rows.
    table["form"] = np.where(is_coded & (table.site < 15), "a", np.where(table.site % 2, "b", "c"))
    table["exempt"] = 1 * ((table.y == 0) & (table.y.eq(0).cumsum() <= 3))
    expected = slope(ogive.fit(formula, table[~is_coded], **options), "t")
    actual = slope(ogive.fit(formula, table, **options), "t")
    assert (actual.estimate, actual.se) == pytest.approx((expected.estimate, expected.se), 1e-4)
    assert actual.low < 0 < actual.high
    assert (ogive.fit(formula, table, **options).dispersion or 1) < 1.1


def test_a_clustered_joint_test_is_that_of_the_uncoded_rows_whatever_the_reference_level():
    rng = np.random.default_rng(0)
    z = rng.normal(size=600)
    t, y = 1 * (rng.logistic(size=(2, len(z))) < 2 * z)
    is_coded = rng.random(len(z)) < 0.25
    table = pd.DataFrame({"y": y, "t": t, "z": np.where(is_coded, 999, z)})
    table["site"] = rng.choice(12, len(z), p=np.arange(1, 13) / 78)
    table["g"] = rng.choice(["a", "b", "c"], len(z), p=[0.1, 0.3, 0.6])

    def p_of_g(rows):
        analysis = ogive.fit("y ~ t + z + g", rows, cluster="site", tests=True)
        return next(test.p for test in analysis.tests if test.term == "g")

    expected = p_of_g(table[~is_coded])
    assert p_of_g(table) == pytest.approx(expected, 1e-5)
    assert p_of_g(table.replace({"g": {"a": "d"}})) == pytest.approx(expected, 1e-5)


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("size", [5, 17])  # the many levels of 5 rows are absorbed
def test_slopes_from_uncoded_rows_are_also_conditioned_on_small_levels(size):
    rng = np.random.default_rng(0)
    unit = np.arange(1600) // size
    confounder = rng.normal(size=len(unit))
    treated = 1 * (rng.logistic(size=len(unit)) < 2 * confounder)
    level_effect = rng.normal(size=unit.max() + 1)[unit]
    y = 1 * (rng.logistic(size=len(unit)) < 2 * confounder + level_effect)
    is_coded = rng.random(len(unit)) < 0.25
    z = np.where(is_coded, 999, confounder)
    table = pd.DataFrame({"y": y, "t": treated, "z": z, "unit": unit})

    analysis = ogive.fit("y ~ t + z + factor(unit)", table)

    uncoded = table[~is_coded]
    peer = ConditionalLogit(uncoded.y, uncoded[["t", "z"]], groups=uncoded.unit)
    expected = peer.fit(disp=0, method="newton")
    slopes = [slope(analysis, term) for term in ("t", "z")]
    assert_allclose([row.estimate for row in slopes], expected.params, rtol=1e-4)
    assert_allclose([row.se for row in slopes], expected.bse, rtol=1e-3)
    (removed,) = diagnosed(analysis, "bias_removed")
    assert (removed.remedy, removed.columns) == ("conditioning", ("unit",))
    assert diagnosed(analysis, "slopes_from_uncoded_rows")
    assert "conditional likelihood within the levels of unit" in analysis.methods()


def test_the_bias_of_matched_pairs_is_that_of_a_logit_on_their_differences():
    table = wide(1600, 25).assign(pair=np.arange(1600) // 2)
    table["y"] = np.column_stack([first := table.y[::2], 1 - first]).ravel()
    table.loc[1::2, "x0"] = 0.0
    columns = table.filter(like="x")
    differences = columns[::2].to_numpy() - columns[1::2].to_numpy()
    peer = sm.Logit(first.to_numpy(), differences).fit(disp=0)
    p = peer.predict()
    leverages = p * (1 - p) * np.vecdot(differences @ peer.cov_params(), differences)
    bias = peer.cov_params() @ differences.T @ (leverages * (p - 0.5))
    corrected = values(ogive.fit("y ~ .", table, matched="pair"))
    assert np.abs(corrected - (peer.params - bias)).max() < 0.15 * np.abs(bias).max()


def test_two_ordered_classes_lose_the_same_bias_as_a_logit():
    table = wide(600, 40)
    logit = slope(ogive.fit("y ~ .", table), "x0").estimate
    biased = slope(ogive.fit("y ~ .", table, classical=True), "x0").estimate
    for formula, options in [("y ~ .", {"multiclass": "ordinal"}), ("y ~ . - g + (1 | g)", {})]:
        rows = table if options else table.assign(g=table.groupby("y").cumcount() % 10)
        corrected = slope(ogive.fit(formula, rows, **options), "x0").estimate
        assert abs(corrected - logit) < 0.25 * (biased - logit)


def test_a_column_that_is_constant_within_levels_has_no_odds_ratio():
    table = panel(8, 60).assign(size=lambda rows: rows.unit**2)
    analysis = ogive.fit("y ~ x + size + factor(unit)", table)
    assert analysis._results.unestimable == ["size"]
    assert slope(analysis, "size").low is None
    assert slope(analysis).low is not None
