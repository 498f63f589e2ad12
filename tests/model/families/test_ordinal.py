"""Proportional odds, against R's ordinal package and plain NumPy."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from engines import ENGINES, assert_agrees
from from_r import FAMILIES, SCALE, STUDY, assert_same_fit, repeated, values
from oracles import diagnosed
from scipy.special import expit

import ogive

FORMULA, R = "pain ~ x + z + g", FAMILIES["ordinal"]


@pytest.fixture(scope="module")
def analysis():
    return ogive.fit(FORMULA, STUDY, order=SCALE, tests=True)


def test_it_has_the_numbers_of_clm(analysis):
    assert_same_fit(analysis, R)
    assert [row.term for row in analysis.coefficients[:3]] == ["none|mild", "mild|bad", "bad|worst"]
    np.testing.assert_allclose(analysis.term_tests().chi2, R["tests"], 1e-6)
    np.testing.assert_allclose(analysis.proportional_odds_tests().chi2, R["odds"], 1e-6)
    assert [test.df for test in analysis.proportional_odds] == [2, 2, 4]
    np.testing.assert_allclose(analysis.predict_proba(STUDY[:5]), R["p"], 1e-7)
    assert analysis.coefficient_table().odds_ratio.isna().tolist() == [True] * 3 + [False] * 4


def test_weights_and_an_offset_are_those_of_clm():
    analysis = ogive.fit("pain ~ x + g + offset(o)", STUDY, order=SCALE, weights="w")
    assert_same_fit(analysis, FAMILIES["ordinal_weighted"])


def test_a_survey_has_the_errors_of_svyolr():
    design = {"sampling_weights": "s", "cluster": "site", "strata": "stratum"}
    analysis = ogive.fit("pain ~ x + g", STUDY, order=SCALE, **design)
    slopes_first = {k: np.roll(v, 3) for k, v in FAMILIES["survey_ordinal"].items()}
    assert_same_fit(analysis, slopes_first, 1e-4)


@pytest.mark.slow
def test_a_streamed_fit_is_the_whole_one(tmp_path):
    table = pd.concat([STUDY] * 30).sort_values("pain")
    table.to_csv(path := tmp_path / "long.csv", index=False)
    options = {"order": SCALE, "tests": True, "weights": "w"}
    whole, streamed = (ogive.fit(FORMULA, path, memory=m, **options) for m in (None, "1MB"))
    assert streamed._results.problem.source.read is not None
    assert_same_fit(streamed, whole)
    for ours, theirs in zip(streamed.proportional_odds, whole.proportional_odds, strict=True):
        assert ours.chi2 == pytest.approx(theirs.chi2, 1e-6)
    assert streamed.metrics.log_loss == pytest.approx(whole.metrics.log_loss)


def test_the_order_can_come_from_the_table_or_the_formula(tmp_path):
    frame = STUDY.assign(pain=pd.Categorical(STUDY.pain, SCALE, ordered=True))
    frame.to_parquet(parquet := tmp_path / "study.parquet")
    frame.to_stata(stata := tmp_path / "study.dta", write_index=False)
    numbered = STUDY.assign(pain=frame.pain.cat.codes * 5 - 2.5)
    for data in (frame, parquet, stata, numbered):
        assert_same_fit(ogive.fit(FORMULA, data, multiclass="ordinal"), R)
    listed = f"ordered(pain, levels={SCALE}) ~ x + z + g"
    assert_same_fit(ogive.fit(listed, STUDY, multiclass="ordinal"), R)
    assert diagnosed(ogive.fit(FORMULA, frame), "looks_ordered")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"multiclass": "ordinal"}, "their order is not known"),
        ({"order": "none,mild,bad"}, "has 'worst', which order lacks"),
        ({"order": "none,mild,bad,wrost"}, "It lists 'wrost', which no row has"),
        ({"order": [*SCALE, "mild"]}, "lists 'mild' more than once"),
        ({"order": SCALE, "multiclass": "ovr"}, "order needs multiclass='ordinal'"),
        ({"order": SCALE, "positive": "bad"}, "always those of a higher class"),
        ({"order": SCALE, "firth": True}, "plain logit only"),
    ],
)
def test_refusals_name_their_cause(options, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit(FORMULA, STUDY, **options)


def test_a_listed_class_may_be_absent_and_two_classes_are_the_plain_model():
    analysis = ogive.fit("y ~ x", STUDY, order=[-1, 0, 1])
    plain = ogive.fit("y ~ x", STUDY)
    np.testing.assert_allclose(values(analysis), values(plain) * [-1, 1], 1e-8)
    assert analysis.coefficients[0].term == "0|1"
    assert diagnosed(analysis, "absent_classes")[0].classes == ("-1",)


def test_aliased_terms_and_huge_cells_change_nothing_else():
    table = STUDY.assign(twice=2 * STUDY.x + 1, year=1.7e9 + STUDY.z)
    huge = table[table.pain == "worst"][:1].assign(x=1e12, twice=2e12 + 1)
    analysis = ogive.fit("pain ~ x + twice + year + g", pd.concat([table, huge]), order=SCALE)
    assert analysis.aliased == ["twice"]
    assert not analysis.separated
    np.testing.assert_allclose(values(analysis)[3:], R["estimate"][3:], 1e-5)
    np.testing.assert_allclose(values(analysis, "se")[3:], R["se"][3:], 1e-5)


def test_a_separating_level_is_named_and_the_rest_stand():
    table = STUDY.assign(rare=1 * ((STUDY.pain == "worst") & (STUDY.index < 40)))
    analysis = ogive.fit("pain ~ x + rare", table, order=SCALE, tests=True)
    rest = ogive.fit("pain ~ x", table[table.rare == 0], order=SCALE)
    assert analysis.separated == ["rare"]
    assert analysis.coefficients[-1].p is None
    assert analysis.coefficients[-1].low > 0
    assert 2 < analysis.coefficients[-1].estimate < 8
    assert analysis.coefficients[3].estimate == pytest.approx(rest.coefficients[3].estimate, 0.02)
    assert analysis.tests[1].chi2 == pytest.approx(
        2 * (rest.loglik - ogive.fit("pain ~ x", table, order=SCALE).loglik), 1e-6
    )


def test_complete_separation_names_its_one_cause():
    table = STUDY.assign(rank=np.digitize(STUDY.x, [-0.505, 0.505]))
    assert ogive.fit("rank ~ z + x + g", table, multiclass="ordinal").separated == ["x"]


def test_thresholds_that_cross_have_no_test():
    table = STUDY[(STUDY.g != "c") | (STUDY.pain != "mild")]
    analysis = ogive.fit(FORMULA, table, order=SCALE, tests=True)
    assert [test.p is None for test in analysis.proportional_odds] == [False, False, True]


def test_counts_are_repeated_rows_under_a_sandwich():
    options = {"order": SCALE, "cov": "HC3"}
    weighted = ogive.fit(FORMULA, STUDY, weights="w", **options)
    assert_same_fit(weighted, ogive.fit(FORMULA, repeated(STUDY), **options))


def test_marginal_effects_and_reasons_follow_the_one_score(analysis, cli):
    above = expit(analysis.decision_function(STUDY))
    slope = (above * (1 - above)).mean(axis=0)[-1] * values(analysis)[3]
    effects = analysis.marginal_effects().set_index(["class", "term"])
    assert effects.estimate["worst", "x"] == pytest.approx(slope, 1e-6)
    analysis.save("model.json")
    STUDY.assign(x=9).to_csv("new.csv")
    first = pl.read_csv(cli("predict", "model.json", "new.csv", "--reasons", 1).stdout.encode())[0]
    assert first["reason_1"].item() == "x"
    assert first["push_1"].item() == pytest.approx((9 - STUDY.x.mean()) * values(analysis)[3])


@pytest.mark.parametrize("engine", ENGINES)
def test_exports_agree(analysis, engine):
    rows = pl.from_pandas(STUDY[["x", "z", "g"]][:40])
    odd = pl.DataFrame({"x": [None, 900.0, -900.0], "z": [1.0] * 3, "g": ["a", "b", "c"]})
    assert np.isnan(assert_agrees(engine, analysis, pl.concat([rows, odd]))[40]).all()


def test_a_file_with_crossed_thresholds_is_refused(analysis, tmp_path):
    analysis.save(path := tmp_path / "model.json")
    np.testing.assert_array_equal(ogive.load(path).predict(STUDY), analysis.predict(STUDY))
    content = json.loads(path.read_text())
    content["layers"][0].reverse()
    path.write_text(json.dumps(content))
    with pytest.raises(ogive.InputError, match="not those of proportional odds"):
        ogive.load(path)


def test_cross_validation_chooses_a_penalty_though_a_fold_lacks_a_class():
    table = STUDY[
        (STUDY.pain != "mild") | (STUDY.pain.ne("mild").groupby(STUDY.pain).cumcount() == 0)
    ]
    analysis = ogive.fit("pain ~ x + z + g", table, order=SCALE, C="cv", l1_ratio=1, classical=True)
    fixed = ogive.fit("pain ~ x + z + g", table, order=SCALE, C=analysis.C, l1_ratio=1)
    np.testing.assert_allclose(values(analysis), values(fixed), atol=1e-6)
    assert values(analysis)[3] > 0.2
