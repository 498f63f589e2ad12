"""Pooling, against R's mice; and imputing, against the values that were hidden."""

import numpy as np
import pandas as pd
import pytest
from from_r import FAMILIES, FOLDER, SCALE, STUDY, assert_same_fit, repeated, values
from oracles import diagnosed
from scipy.special import expit

import ogive

FORMULA, R = "y ~ x + gappy + g", FAMILIES["pooled"]
LONG = pd.read_csv(FOLDER / "imputed.csv")
STACKED = LONG[LONG[".imp"] > 0]


def tables(stacked=STACKED):
    return [table for _, table in stacked.groupby(".imp")]


@pytest.mark.parametrize("target", [FORMULA, "y"])
def test_a_long_file_of_mice_pools_as_mice_does(target):
    analysis = ogive.fit(target, FOLDER / "imputed.csv", imputations=".imp", tests=True)
    assert_same_fit(analysis, R, 1e-6)
    np.testing.assert_allclose(values(analysis, "p"), R["p"], 1e-3)
    np.testing.assert_allclose(values(analysis, "low"), R["low"], 1e-4)
    assert (analysis.n, analysis.dropped_rows, analysis.loglik) == (150, 0, None)
    assert analysis.tests[1].p == pytest.approx(analysis.coefficients[2].p)
    np.testing.assert_allclose(analysis.model.layers[0][0], R["estimate"], 1e-6)


@pytest.mark.parametrize("target", [FORMULA, "y", "y ~ ."])
@pytest.mark.parametrize("name", [".imp", "Imputation_", "_mi_m", "_Imputation_", "imp"])
def test_a_stack_is_pooled_unasked(name, target):
    analysis = ogive.fit(target, LONG.rename(columns={".imp": name}))
    assert_same_fit(analysis, R, 1e-6)
    assert analysis.n == 150


def test_a_stacks_bookkeeping_is_no_predictor_of_a_target_with_a_like_name():
    stack = STACKED.rename(columns={"y": "acute_mi"}).assign(_mi=STACKED[".id"] % 2)
    assert "_mi" not in ogive.fit("acute_mi", stack).params.index


def test_statas_style_mlong_repeats_only_the_incomplete_rows():
    incomplete = LONG[".id"][LONG.isna().any(axis=1)]
    mlong = LONG[(LONG[".imp"] == 0) | LONG[".id"].isin(incomplete)]
    assert_same_fit(
        ogive.fit("y", mlong.rename(columns={".imp": "_mi_m", ".id": "_mi_id"})), R, 1e-6
    )


def test_the_table_before_imputation_is_left_out_though_the_model_has_no_gap_in_it():
    count = STACKED[".imp"].nunique()
    assert f"over {count} imputations" in ogive.fit("y ~ x", LONG, imputations=".imp").uncertainty


def test_a_column_that_only_has_such_a_name_is_no_stack():
    flagged = ogive.fit("y", STUDY[["y", "x"]].assign(imp=STUDY.index % 2))
    assert [row.term for row in flagged.coefficients] == ["Intercept", "x", "imp"]
    assert ogive.fit(FORMULA, tables()[0]).loglik is not None


def test_a_stack_is_refused_where_it_cannot_be_pooled():
    with pytest.raises(ogive.InputError, match=r"stack of imputations, numbered by '\.imp'"):
        ogive.fit("y", STACKED, C="cv")
    assert ogive.fit("y", STACKED, C=1.0, ignore=[".imp", ".id"]).n == len(STACKED)


def test_pool_takes_separate_fits():
    fits = [ogive.fit(FORMULA, table) for table in tables()]
    assert_same_fit(ogive.pool(fits), R, 1e-6)
    with pytest.raises(ogive.InputError, match="the same model"):
        ogive.pool([fits[0], ogive.fit("y ~ x", tables()[1])])
    with pytest.raises(ogive.InputError, match="two or more"):
        ogive.pool(fits[:1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("pain ~ x + gappy", {"order": SCALE}),
        ("g ~ x + gappy", {}),
        ("y ~ x + gappy", {"matched": "set"}),
        ("y ~ x + gappy + (1 | site)", {}),
        ("hits ~ x + gappy", {"trials": "m", "cov": "HC1"}),
        ("y ~ x + gappy", {"strata": "stratum", "sampling_weights": "s"}),
    ],
)
def test_every_kind_of_model_pools_and_imputes(formula, options):
    rng = np.random.default_rng(0)
    each = [
        STUDY.assign(gappy=STUDY.gappy.fillna(pd.Series(rng.normal(size=600))), k=k)
        for k in range(3)
    ]
    fits = [ogive.fit(formula, table, **options) for table in each]
    estimates, errors = (
        np.array([values(fit, name) for fit in fits]) for name in ("estimate", "se")
    )
    total = (errors**2).mean(axis=0) + 4 / 3 * estimates.var(axis=0, ddof=1)
    stacked = pd.concat(each).sort_index(kind="stable")
    pooled = ogive.fit(formula, stacked, imputations="k", **options)
    assert_same_fit(pooled, {"estimate": estimates.mean(axis=0), "se": np.sqrt(total)}, 1e-5)
    imputed = ogive.fit(formula, STUDY, missing="impute", **options)
    assert imputed.n == pooled.n
    assert (np.abs(values(imputed) - values(pooled)) < values(pooled, "se")).all()


def test_a_holdout_takes_the_same_rows_of_every_table():
    analysis = ogive.fit(FORMULA, STACKED, imputations=".imp", holdout=0.3)
    held = STACKED[".id"].iloc[analysis._results.scored[1].table.row_indices()]
    assert_same_fit(
        analysis, ogive.fit(FORMULA, STACKED[~STACKED[".id"].isin(held)], imputations=".imp")
    )
    with pytest.raises(ogive.InputError, match="in the same order"):
        ogive.fit(FORMULA, STACKED.sample(frac=1, random_state=0), imputations=".imp", holdout=0.3)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (STACKED[1:], "unequal size: '1' has 149 usable rows, and '2' has 150"),
        (STACKED.assign(x=STACKED.x.mask(STACKED.index == 400)), "unequal size"),
        (STACKED[STACKED[".imp"] == 2], "two imputations or more"),
        (
            STACKED.assign(g=STACKED.g.mask(STACKED.index == 400, "d")),
            "differ in the levels of 'g'",
        ),
    ],
)
def test_refusals_name_their_cause(table, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit(FORMULA, table, imputations=".imp")


def test_separation_in_one_table_withholds_only_what_rests_on_it():
    rare = (STACKED[".id"] <= 12) & ((STACKED.y == 1) | (STACKED[".imp"] > 1))
    analysis = ogive.fit("y ~ x + rare", STACKED.assign(rare=1 * rare), imputations=".imp")
    assert analysis.separated == ["rare"]
    assert [row.p is None for row in analysis.coefficients] == [False, False, True]


def hidden(n=4000, seed=0):
    """Gaps depend on the target and on another column, which misleads the complete rows."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    x, flag = np.exp(0.4 * z + 0.4 * rng.normal(size=n)), rng.random(n) < expit(z)
    y = 1 * (rng.random(n) < expit(x - 1 + 0.5 * z - 0.8 * flag))
    whole = pd.DataFrame({"y": y, "x": x, "z": z, "flag": np.where(flag, "on", "off")})
    chance = expit(-1.5 + 2 * y * z)
    return whole, whole.assign(**{c: whole[c].mask(rng.random(n) < chance) for c in ("x", "flag")})


def test_imputing_mends_what_dropping_gets_wrong():
    whole, gappy = hidden()
    truth, dropped = ogive.fit("y", whole), ogive.fit("y", gappy)
    imputed = ogive.fit("y", gappy, missing="impute")
    errors = values(imputed, "se")
    assert abs(values(dropped) - values(truth))[2] > 10 * errors[2]
    assert (abs(values(imputed) - values(truth)) < 1.5 * errors).all()
    assert (values(truth, "se") < errors).all()
    assert imputed.n == len(whole)


def test_an_interaction_survives():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=6000), rng.integers(0, 2, 6000)
    whole = pd.DataFrame({"x": x, "z": z, "y": rng.random(6000) < expit(x * (2 * z - 1))})
    gappy = whole.assign(x=whole.x.mask(rng.random(6000) < 0.4))
    imputed = ogive.fit("y ~ x * z", gappy, missing="impute")
    assert values(imputed)[3] == pytest.approx(values(ogive.fit("y ~ x * z", whole))[3], abs=0.12)


def curved(kind, n=3000):
    """The log-odds have 0.8 x², and x is missing more often where the outcome is high."""
    rng = np.random.default_rng(0)
    z, site = rng.normal(size=n), np.arange(n) // 3
    x = 0.5 * z + 0.87 * rng.normal(size=n)
    score = 0.8 * x**2 + 0.5 * z - 1
    table = pd.DataFrame({"x": x, "z": z, "site": site, "y": 1 * (rng.logistic(size=n) < score)})
    if kind in ("classes", "ordinal"):
        table["y"] = np.digitize(score + rng.logistic(size=n), [-0.5, 1])
    elif kind == "counts":
        table = table.assign(tries=4, y=rng.binomial(4, expit(score)))
    elif kind == "groups":
        table["y"] = 1 * (rng.logistic(size=n) < score + rng.normal(size=n)[site])
    elif kind == "sets":
        utility = pd.Series(score + rng.gumbel(size=n))
        table["y"] = 1 * (utility == utility.groupby(site).transform("max"))
    elif kind == "survey":
        table["w"] = np.exp(0.4 * rng.normal(size=n) - 0.3 * x - table.y)
    return table, table.assign(x=table.x.mask(rng.random(n) < 0.2 + 0.2 * (table.y > 0)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "terms", "options"),
    [
        ("plain", "x + I(x^2)", {}),
        ("plain", "ns(x, knots=0, Boundary.knots=c(-2, 2))", {}),
        ("plain", "cut(x, c(-Inf, -1, 1, Inf))", {}),
        ("classes", "x + I(x^2)", {}),
        ("ordinal", "x + I(x^2)", {"multiclass": "ordinal"}),
        ("counts", "x + I(x^2)", {"trials": "tries"}),
        ("groups", "x + I(x^2) + (1 | site)", {}),
        ("groups", "x + I(x^2)", {"cluster": "site"}),
        ("sets", "x + I(x^2)", {"matched": "site"}),
        ("survey", "x + I(x^2)", {"sampling_weights": "w"}),
    ],
)
def test_a_curve_survives(kind, terms, options):
    whole, gappy = curved(kind)
    truth = ogive.fit(f"y ~ z + {terms}", whole, **options)
    imputed = ogive.fit(f"y ~ z + {terms}", gappy, missing="impute", **options)
    assert (abs(values(imputed) - values(truth)) < 2 * values(imputed, "se")).all()
    assert (values(imputed, "se") < 1.7 * values(truth, "se")).all()


def test_rows_outside_the_bands_are_dropped_and_are_no_donors():
    table = curved("plain", 600)[1]
    analysis = ogive.fit("y ~ cut(x, c(-1, 0, 1))", table, missing="impute")
    assert analysis.n == (table.x.isna() | table.x.between(-1, 1)).sum()


def test_the_size_of_a_special_code_changes_nothing():
    whole, gappy = hidden(1000)
    fits = [
        ogive.fit("y", gappy.assign(x=gappy.x.mask(gappy.index % 20 == 0, code)), missing="impute")
        for code in (999, 999_999)
    ]
    np.testing.assert_allclose(values(fits[0]), values(fits[1]), 1e-9)
    assert abs(values(fits[0])[1] - values(ogive.fit("y", whole))[1]) < 2 * values(fits[0], "se")[1]


def test_the_scale_of_sampling_weights_changes_nothing():
    options = {"trials": "m", "sampling_weights": "s", "missing": "impute"}
    fits = [
        ogive.fit("hits ~ x + gappy", STUDY.assign(s=STUDY.s * scale), **options)
        for scale in (1, 1234.5)
    ]
    np.testing.assert_allclose(values(fits[0]), values(fits[1]), 1e-8)


def test_cells_are_real_ones_and_a_groups_own_value_is_kept():
    table = STUDY.assign(size=(STUDY.site * 1.5).mask((STUDY.index % 4 == 0) | (STUDY.site == 2)))
    analysis = ogive.fit("y ~ gappy + size", table, missing="impute", cluster="site")
    for source in analysis._results.problem.imputations:
        size, gappy = (source.rows.table.numbers(name) for name in ("size", "gappy"))
        assert (size == STUDY.site * 1.5)[STUDY.site != 2].all()
        assert len(set(size[STUDY.site == 2])) == 1
        assert np.isin(gappy, STUDY.gappy).all()
        assert (gappy == STUDY.gappy)[STUDY.gappy.notna()].all()


def test_a_seed_fixes_it_and_counts_are_repeated_rows():
    weighted = ogive.fit(FORMULA, STUDY, missing="impute", weights="w")
    assert_same_fit(weighted, ogive.fit(FORMULA, repeated(STUDY), missing="impute"))
    assert weighted.n == len(STUDY)
    other = ogive.fit(FORMULA, STUDY, missing="impute", weights="w", seed=1)
    assert values(other)[2] != values(weighted)[2]


def test_the_trials_of_a_cross_tabulation_are_imputed_singly():
    people = hidden()[1].assign(high=lambda table: 1 * (table.z > 0))
    table = people.groupby(["flag", "high"], dropna=False).y.agg(k="sum", n="size").reset_index()
    counted = ogive.fit("k ~ flag + high", table, trials="n", missing="impute")
    single = ogive.fit("y ~ flag + high", people, missing="impute")
    assert (abs(values(counted) - values(single)) < 0.5 * values(single, "se")).all()
    (imputed,) = diagnosed(counted, "imputed")
    assert (imputed.columns, imputed.n_missing) == (("flag",), (2,))


def test_a_table_without_gaps_is_fitted_once():
    analysis = ogive.fit("y ~ x", STUDY, missing="impute")
    assert_same_fit(analysis, ogive.fit("y ~ x", STUDY))
    assert diagnosed(analysis, "imputed")[0].columns == ()


def test_pooled_tests_are_named_as_walds():
    analysis = ogive.fit(FORMULA, FOLDER / "imputed.csv", imputations=".imp", tests=True)
    assert "\nWald tests\n" in repr(analysis)
    assert "Whole terms were tested by Wald tests." in analysis.methods()
