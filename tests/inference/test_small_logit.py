"""Newton's steps on a small logit give statsmodels' maximum, and no answer where there is none."""

import numpy as np
import pytest
import statsmodels.api as sm

from ogive.inference.small_logit import regular_maximum
from ogive.model.families.binary import Binary
from ogive.numerics.matrices.explicit import ExplicitMatrix
from ogive.solve.objectives.data import Block

RNG = np.random.default_rng(0)
X = RNG.standard_normal((300, 3))
Y = (RNG.logistic(size=300) < X @ [1.0, -0.5, 0.0] - 1).astype(int)
COUNTS = RNG.integers(0, 4, 300).astype(float)
OFFSET = RNG.normal(1, 0.5, 300)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(("weights", "offset"), [(None, None), (COUNTS, OFFSET)])
def test_the_maximum_is_that_of_statsmodels(fit_intercept, positive, weights, offset):
    rows = Block(ExplicitMatrix(X), Y, Binary(positive=positive), weights, offset)
    point, hessian = regular_maximum(rows, fit_intercept, 100)
    design = sm.add_constant(X) if fit_intercept else X
    events = 1.0 * (positive == Y)
    model = sm.GLM(events, design, sm.families.Binomial(), offset, freq_weights=weights)
    expected = model.fit(tol=1e-14)
    np.testing.assert_allclose(point.x, expected.params, rtol=1e-10)
    np.testing.assert_allclose(hessian, -model.hessian(expected.params, observed=False), rtol=1e-9)
    assert point.value == pytest.approx(-expected.llf, rel=1e-13)


IS_FIRST_EVENT = np.arange(300) == Y.argmax()


@pytest.mark.parametrize(
    "column",
    [Y + 0.1 * X[:, 0] ** 2 * Y, IS_FIRST_EVENT, ~IS_FIRST_EVENT, X.sum(axis=1), np.zeros(300)],
    ids=["separated", "one pure level", "a pure reference level", "aliased", "constant"],
)
def test_there_is_no_answer_without_one_finite_maximum(column):
    rows = Block(ExplicitMatrix(np.column_stack([X, column])), Y, Binary())
    assert regular_maximum(rows, True, 100) is None
