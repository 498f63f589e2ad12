"""Standardised risks, against R's with numerical gradients, and closed forms."""

import numpy as np
import pandas as pd
import pytest
from from_r import EFFECTS, FOLDER, SCALE, STUDY, repeated
from scipy import special, stats

import ogive

SCALES = {
    **{"risk_from": special.logit, "risk_to": special.logit, "risk_difference": float},
    **{"risk_ratio": np.log, "odds_ratio": np.log},
}


def assert_as_in_r(row, expected, tolerance=1e-6):
    middle, low, high = (
        np.array([scale(row[name + end]) for name, scale in SCALES.items()])
        for end in ("", "_low", "_high")
    )
    reach = stats.t.ppf(0.975, expected.get("df", np.inf)) * np.array(expected["se"])
    np.testing.assert_allclose(middle, expected["estimate"], atol=tolerance)
    np.testing.assert_allclose([middle - low, high - middle], [reach, reach], atol=tolerance)


def test_each_ordered_class_has_its_risks():
    found = ogive.fit("pain ~ x * g", STUDY, order=SCALE).contrast("g", "a", "b")
    assert found["class"].tolist() == SCALE
    for k, expected in enumerate(EFFECTS["ordinal"]):
        assert_as_in_r(found.iloc[k], expected)
    assert found.conditional_odds_ratio.isna().all()


def test_groups_keep_their_fitted_effects():
    found = ogive.fit("y ~ x + g + (1 | site)", STUDY, classical=True).contrast("g", "a", "b")
    assert_as_in_r(found.iloc[0], EFFECTS["mixed"], 2e-4)


def test_imputations_are_pooled_on_each_scale():
    analysis = ogive.fit("y ~ x + gappy + g", FOLDER / "imputed.csv", imputations=".imp")
    assert_as_in_r(analysis.contrast("g", "a", "b").iloc[0], EFFECTS["imputed"])


def test_a_survey_weights_its_risks():
    design = {"sampling_weights": "s", "cluster": "site", "strata": "stratum"}
    found = ogive.fit("y ~ x + g", STUDY, classical=True, **design).contrast("g", "a", "b")
    assert_as_in_r(found.iloc[0], EFFECTS["survey"])


def test_a_two_by_two_table_has_the_limits_of_the_textbooks():
    trial = {"arm": ["a", "b"], "ill": [10, 30], "well": [90, 120]}
    row = ogive.fit("cbind(ill, well) ~ arm", trial).contrast("arm").iloc[0]
    z = stats.norm.ppf(0.975)
    katz = np.sqrt(1 / 10 - 1 / 100 + 1 / 30 - 1 / 150)
    assert row.risk_ratio_high == pytest.approx(2 * np.exp(z * katz))
    assert row.risk_difference_low == pytest.approx(0.1 - z * np.sqrt(0.09 / 100 + 0.16 / 150))
    assert row.conditional_odds_ratio == pytest.approx(2.25) == row.odds_ratio


@pytest.mark.parametrize("target", ["y", "pain"])
def test_risks_within_levels_are_mean_predictions(target):
    analysis = ogive.fit(
        f"{target} ~ rcs(x, 3) * g + z + offset(o)" if target == "y" else "pain ~ x * g", STUDY
    )
    for row in analysis.contrast("x", -1, 1.5, by="g").to_dict("records"):
        p = analysis.predict_proba(STUDY[STUDY.g == row["by"]].assign(x=1.5))
        assert row["risk_to"] == pytest.approx(p[:, analysis.classes.index(row["class"])].mean())


def test_counts_are_repeated_rows():
    weighted = ogive.fit("y ~ x * g", STUDY, weights="w")
    plain = ogive.fit("y ~ x * g", repeated(STUDY))
    pd.testing.assert_frame_equal(weighted.contrast("g"), plain.contrast("g"))
    pd.testing.assert_frame_equal(weighted.crude(), plain.crude())


@pytest.mark.slow
def test_a_streamed_file_gives_the_same(tmp_path):
    pd.concat([STUDY] * 60).to_csv(path := tmp_path / "rows.csv", index=False)
    whole, streamed = (
        ogive.fit("y ~ x + g", path, by="ward", contrast="g", memory=size) for size in (None, "1MB")
    )
    pd.testing.assert_frame_equal(whole.contrast("g", by="ward"), streamed.contrast("g", by="ward"))
    pd.testing.assert_frame_equal(whole.crude(), streamed.crude())


def test_matched_sets_have_only_an_odds_ratio():
    analysis = ogive.fit("y ~ x + g", STUDY, matched="set", contrast={"x": (0, 2)})
    (row,) = analysis.contrasts
    assert row.risk_ratio is None
    assert row.conditional_effect.estimate == pytest.approx(
        np.exp(2 * analysis.coefficients[0].estimate)
    )


def test_firths_odds_ratio_has_profile_limits():
    analysis = ogive.fit("y ~ x + g", STUDY[:80], firth=True, intervals="profile", contrast="g=a,b")
    (row,), own = analysis.contrasts, analysis.coefficients[2]
    assert row.conditional_effect.high == pytest.approx(np.exp(own.high))


def test_an_empty_cell_has_the_limits_of_halves_added_to_each():
    trial = {"arm": ["a", "b"], "ill": [6, 0], "well": [14, 20]}
    row = ogive.fit("cbind(ill, well) ~ arm", trial).contrast("arm").iloc[0]
    assert row.risk_ratio == pytest.approx(0.5 / 6.5)
    error = np.sqrt((1 / 0.5 - 1 / 21 + 1 / 6.5 - 1 / 21) * 21 / 20)
    assert row.risk_ratio_high == pytest.approx(0.5 / 6.5 * np.exp(1.959964 * error), rel=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"contrast": "x"}, "not just two values"),
        ({"contrast": "x=1"}, "two different values"),
        ({"contrast": "x=1,high"}, "are numbers"),
        ({"contrast": "g=a,q"}, "'q'"),
        ({"contrast": "w"}, "does not have"),
        ({"contrast": "z=0,1"}, "no value where 'z' is 0"),
        ({"contrast": "g", "C": 1}, "made for prediction"),
    ],
)
def test_a_contrast_without_meaning_is_refused(options, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit("y ~ x + log(z) + g", STUDY[STUDY.z > 0], **options)
