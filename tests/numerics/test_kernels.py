"""Kernels agree with plain NumPy."""

import numpy as np
from scipy import special

from ogive.model.families.binary import Binary
from ogive.model.families.multiclass import Softmax
from ogive.numerics.kernels.jit import kernel
from ogive.numerics.kernels.losses import EXP_FLOOR, exp, log1p
from ogive.numerics.kernels.sampling import draw_by_step


def test_exp_and_log1p_are_within_four_units_in_the_last_place():
    @kernel
    def both(x, y):
        return [exp(value) for value in x], [log1p(value) for value in y]

    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(EXP_FLOOR, 0, 50_000), -np.logspace(-20, 1, 50_000), [0]])
    y = np.concatenate([rng.random(50_000), np.logspace(-140, 6, 50_000), [0, 1]])
    exact = np.exp(x.astype(np.longdouble)), np.log1p(y.astype(np.longdouble))
    for ours, truth in zip(both(x, y), exact, strict=True):
        assert (np.abs(ours - truth) <= 4 * np.spacing(truth.astype(float))).all()


def test_extreme_linear_predictors_keep_their_digits():
    eta = np.array([-1e300, -800, -40, 0, 40, 800, 1e300])
    p, logs = Binary().probabilities(eta[:, None]), Binary().log_probabilities(eta[:, None])
    np.testing.assert_allclose(p, special.expit(np.outer(eta, [-1, 1])), rtol=1e-15)
    np.testing.assert_allclose(logs, special.log_expit(np.outer(eta, [-1, 1])), rtol=1e-15)
    as_softmax = np.column_stack([np.zeros(7), eta])
    np.testing.assert_allclose(Softmax(2).probabilities(as_softmax), p, rtol=1e-15)
    np.testing.assert_allclose(Softmax(2).log_probabilities(as_softmax), logs, rtol=1e-15)


def test_draws_stand_for_all_rows_and_keep_the_heavy_ones():
    importance = np.tile([1.0, 3.0, 0.0, 1.0], 25_000)
    importance[77] = 1e4
    chosen, factors = draw_by_step(importance, 40.0)
    assert 77 in chosen
    np.testing.assert_allclose(np.bincount(chosen % 4, factors), [25e3, 25e3, 0, 25e3], rtol=0.1)


def test_a_small_row_after_a_large_one_is_drawn_at_its_own_rate():
    importance = np.tile([0.9, 0.01, 0.3, 0.7, 0.02], 200_000)
    chosen, _ = draw_by_step(importance, 1.0)
    assert (np.diff(chosen) > 0).all()
    np.testing.assert_allclose(np.bincount(chosen % 5) / 200_000, importance[:5], rtol=0.06)
