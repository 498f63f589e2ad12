"""Restricted cubic splines and their curves, against R's rms."""

import numpy as np
import pytest
from from_r import EFFECTS, STUDY, values
from scipy import stats

import ogive

SPLINE = EFFECTS["spline"]


def test_a_spline_has_the_coefficients_and_tests_of_rms():
    analysis = ogive.fit("y ~ rcs(z, 4) + x", STUDY)
    np.testing.assert_allclose(values(analysis), SPLINE["coefficients"], 1e-6)
    curve = analysis.curve("z", 0.5)
    assert curve.loc[0, ["p_overall", "p_nonlinear"]].tolist() == pytest.approx(SPLINE["p"], 1e-5)
    assert curve.query("at == 0.5")[["estimate", "low", "high"]].to_numpy().tolist() == [[1, 1, 1]]
    high = SPLINE["estimate"] + stats.norm.ppf(0.975) * SPLINE["se"]
    assert np.interp(2, curve["at"], np.log(curve.high)) == pytest.approx(high, abs=1e-3)


@pytest.mark.parametrize("count", range(3, 8))
@pytest.mark.parametrize(
    ("name", "x"), {"ties": STUDY.x.clip(0), "few": STUDY.x[:60], "counts": STUDY.m}.items()
)
def test_knots_are_where_rms_puts_them(name, x, count):
    terms = ogive.fit(f"y ~ rcs(x, {count})", {"x": x, "y": STUDY.y[: len(x)]}).model.terms
    np.testing.assert_allclose(terms.terms[0].factors[0].breaks, EFFECTS["knots"][name][count - 3])


def test_a_spline_saves_and_is_straight_beyond_its_knots(tmp_path):
    analysis = ogive.fit("y ~ rcs(z, c(0.2, 1, 3))", STUDY)
    analysis.save(tmp_path / "model.json")
    scores = ogive.load(tmp_path / "model.json").decision_function(far := {"z": [3, 10, 17]})
    np.testing.assert_array_equal(scores, analysis.decision_function(far))
    assert np.diff(scores, 2).item() == pytest.approx(0, abs=1e-10)


def test_a_line_has_no_test_of_curvature():
    analysis = ogive.fit("y ~ x + z", STUDY)
    curve, slope = analysis.curve("x"), analysis.coefficients[1]
    np.testing.assert_allclose(
        np.log(curve.estimate), slope.estimate * (curve["at"] - STUDY.x.median()), atol=1e-12
    )
    assert curve.p_overall[0] == pytest.approx(slope.p)
    assert curve.p_nonlinear.isna().all()


@pytest.mark.parametrize(("column", "cause"), [("x", "interacts with"), ("g", "has levels")])
def test_a_column_without_one_curve_is_refused(column, cause):
    with pytest.raises(ogive.InputError, match=cause):
        ogive.fit("y ~ x * g", STUDY, curve=column)
