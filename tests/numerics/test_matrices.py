"""Designs agree with plain NumPy, for every row count and layout."""

import numpy as np
import pytest
from oracles import loss_and_gradient
from scipy import sparse

from ogive.model.families import family_of
from ogive.numerics.matrices.coded import DenseAndCoded
from ogive.numerics.matrices.dense import Dense, SeparateColumns
from ogive.numerics.matrices.design import Strengths
from ogive.numerics.matrices.explicit import ExplicitMatrix
from ogive.numerics.matrices.sparse import Sparse
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty


def dense(convert):
    def make(rng, rows):
        X = convert(rng.normal(3, 2, (rows, rng.integers(1, 12))))
        return Dense(X).centred(), X.astype(float)

    return make


def coded_design(rng, rows):
    numbers = np.asfortranarray(rng.normal(3, 2, (rows, 2)))
    codes = np.array([rng.integers(-1, 3, rows), rng.integers(3, 7, rows)], np.int32)
    values = rng.standard_normal((2, rows))
    coded = sum(np.eye(8)[c, :7] * v[:, None] for c, v in zip(codes, values, strict=True))
    places = np.array([0, 4, 1, 2, 3, 5, 6, 7, 8])
    X = np.empty((rows, 9))
    X[:, places] = np.hstack([numbers, coded])
    return DenseAndCoded(Dense(numbers), codes, places, values).centred(), X


def compressed(rng, rows):
    """Entries in any order, some repeated, and a column whose mean dwarfs its spread."""
    counts = rng.integers(0, 6, rows)
    starts = np.append(0, np.cumsum(counts + 1))
    columns, values = rng.integers(1, 8, starts[-1]), rng.standard_normal(starts[-1])
    columns[starts[:-1]], values[starts[:-1]] = 0, 1e3 + rng.random(rows)
    X = sparse.csr_array((values, columns, starts), shape=(rows, 8))
    return Sparse.checked(X).centred(), X.toarray()


DESIGNS = {
    "sparse": compressed,
    "rows": dense(np.ascontiguousarray),
    "columns": dense(np.asfortranarray),
    "float32": dense(lambda X: X.astype(np.float32)),
    "strided": dense(lambda X: np.repeat(X, 2, axis=0)[::-2]),
    "integer": dense(lambda X: X.astype(int)),
    "coded": coded_design,
    "explicit": lambda rng, rows: (ExplicitMatrix(X := rng.normal(3, 2, (rows, 5))).centred(), X),
    "separate": lambda rng, rows: (
        SeparateColumns(list((X := rng.normal(3, 2, (rows, 6))).T)).centred(),
        X,
    ),
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", DESIGNS)
def test_operations_match_numpy(kind, classes):
    rng = np.random.default_rng(0)
    for rows in [*range(1, 70), 255, 256, 257, 513, 40_001]:
        design, X = DESIGNS[kind](rng, rows)
        X = X - design.centre
        Z = np.column_stack([np.ones(rows), X])
        y, weights = rng.integers(0, classes, rows), rng.random(rows)
        data = Block(design, y, family_of(classes), weights if rows % 2 else None)
        coef = rng.standard_normal(data.shape)
        loss, gradient = data.loss_and_gradient(coef)
        expected = loss_and_gradient(X, y, coef, weights if rows % 2 else 1.0)
        close = {"rtol": 1e-10, "atol": 1e-10}
        assert loss == pytest.approx(expected[0], rel=1e-11)
        np.testing.assert_allclose(gradient, expected[1], **close)
        np.testing.assert_allclose(
            design.linear_predictors(coef).reshape(rows, -1), Z @ coef.T, **close
        )
        for fused, apart in zip(
            data.family.newton_sums(data, coef), (loss, gradient, data.hessian(coef)), strict=True
        ):
            np.testing.assert_allclose(fused, apart, **close)
        factors = rng.random((rows, len(coef)))
        np.testing.assert_allclose(design.sums(factors), factors.T @ Z, **close)
        np.testing.assert_allclose(
            design.moments(factors), [factors.T @ Z, factors.T @ Z**2], **close
        )
        chosen = np.flatnonzero(rng.random(rows) < 0.7)
        gram = (Z[chosen].T * weights[chosen]) @ Z[chosen]
        np.testing.assert_allclose(design.gram(chosen, weights[chosen]), gram, **close)
        columns = np.flatnonzero(rng.random(X.shape[1]) < 0.6)
        part = design.select(columns).take(chosen).block(np.arange(len(chosen)))
        np.testing.assert_allclose(part[:, 1:], X[np.ix_(chosen, columns)], **close)


@pytest.mark.parametrize("count", [1, 7, 150])
@pytest.mark.parametrize("kind", ["sparse", "rows", "coded", "explicit"])
def test_stacked_grams_and_group_sums_match_numpy(kind, count):
    rng = np.random.default_rng(3)
    for rows in (1, 70, 9000):
        design, X = DESIGNS[kind](rng, rows)
        Z = np.column_stack([np.ones(rows), X - design.centre])
        chosen = np.flatnonzero(rng.random(rows) < 0.7)
        weights = rng.standard_normal((count, len(chosen)))
        stack = design.gram_stack(chosen, lambda part, weights=weights: weights[:, part], count)
        expected = [(Z[chosen].T * weighting) @ Z[chosen] for weighting in weights]
        np.testing.assert_allclose(stack, expected, atol=1e-9)
        groups, factors = rng.integers(0, count, rows), rng.standard_normal(rows)
        expected = (np.eye(count)[groups].T * factors) @ Z
        np.testing.assert_allclose(design.group_sums(groups, count, factors), expected, atol=1e-9)


@pytest.mark.parametrize("collinearity", [0.0, 1e4], ids=["float32 Hessian", "float64 Hessian"])
@pytest.mark.parametrize("has_values", [False, True])
@pytest.mark.parametrize("lasso_share", [0, 1])
def test_compiled_newton_finds_the_minimum_on_coded_columns(has_values, collinearity, lasso_share):
    rng = np.random.default_rng(4)
    rows = 700
    numbers = rng.standard_normal((rows, 20)) + collinearity * rng.standard_normal((rows, 1))
    codes = np.array([rng.integers(-1, 3, rows), rng.integers(3, 30, rows)], np.int32)
    values = rng.standard_normal((2, rows)) if has_values else np.ones((2, rows))
    coded = sum(np.eye(31)[c, :30] * v[:, None] for c, v in zip(codes, values, strict=True))
    design = DenseAndCoded(
        Dense(np.asfortranarray(numbers)),
        codes,
        np.roll(np.arange(50), 20),
        values if has_values else None,
    )
    X = np.hstack([coded, numbers])
    y, weights = rng.integers(0, 2, rows), rng.random(rows)
    ridge = np.append(0.0, rng.uniform(0.5, 2, 50))
    lasso = lasso_share * ridge
    targets = Block(design, y, family_of(2), weights).targets
    result = design.newton(np.zeros(51), targets, Strengths(ridge, lasso), 1e-12, 20)
    coef = result.minimum.point.x
    loss, gradient = loss_and_gradient(X, y, coef[None], weights)
    assert result.minimum.converged
    penalty = ridge @ coef**2 / 2 + lasso @ abs(coef)
    assert result.minimum.point.value == pytest.approx(loss + penalty, rel=1e-10)
    violations = abs(gradient[0] + ridge * coef + lasso * np.sign(coef)) - lasso * (coef == 0)
    assert violations.max() < 1e-6 * (1 + collinearity)
    assert (coef == 0).any() == bool(lasso_share)
    np.testing.assert_allclose(result.sums[1:], weights @ X)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_contiguous_floats_are_not_copied(order, dtype):
    X = np.ones((50, 3), dtype, order)
    assert np.shares_memory(Dense(X).centred().values, X)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", ["rows", "coded"])
def test_derivatives_match_finite_differences(kind, classes):
    rng = np.random.default_rng(1)
    design, _ = DESIGNS[kind](rng, 60)
    offset = rng.standard_normal(60) if classes == 2 else None
    data = Block(design, rng.integers(0, classes, 60), family_of(classes), rng.random(60), offset)
    objective = LogisticObjective(data, Penalty.of(0.5))
    x = 0.3 * rng.standard_normal(objective.size)
    pairs = [(objective.evaluate(x + d), objective.evaluate(x - d)) for d in 1e-6 * np.eye(len(x))]
    gradient = [(up.value - down.value) / 2e-6 for up, down in pairs]
    second_derivatives = [(up.gradient - down.gradient) / 2e-6 for up, down in pairs]
    np.testing.assert_allclose(objective.evaluate(x).gradient, gradient, atol=1e-6)
    hessian = data.hessian(x.reshape(data.shape)) + np.diag(np.tile(objective.ridge, data.shape[0]))
    np.testing.assert_allclose(hessian, second_derivatives, atol=1e-6)


@pytest.mark.parametrize("kind", ["sparse", "rows", "columns", "coded"])
def test_any_number_of_classes_in_either_precision(kind):
    rng = np.random.default_rng(2)
    for classes in (3, 4, 5, 8, 13, 16, 29, 47):
        design, X = DESIGNS[kind](rng, 101)
        X, y, weights = X - design.centre, rng.integers(0, classes, 101), rng.random(101)
        coef = rng.standard_normal((classes, design.width))
        loss, gradient = loss_and_gradient(X, y, coef, weights)
        for in_precision, tol in (design, 1e-11), (design.in_single_precision() or design, 2e-5):
            result = Block(in_precision, y, family_of(classes), weights).loss_and_gradient(coef)
            assert result[0] == pytest.approx(loss, rel=tol)
            np.testing.assert_allclose(result[1], gradient, atol=10 * tol, rtol=tol)
        np.testing.assert_allclose(
            design.linear_predictors(coef), X @ coef[:, 1:].T + coef[:, 0], atol=1e-11
        )


@pytest.mark.parametrize("order", "CF")
def test_a_float32_copy_is_centred_before_it_is_rounded(order):
    rng = np.random.default_rng(3)
    X, y = np.array(1.7e9 + rng.normal(size=(60_000, 20)), order=order), rng.integers(0, 3, 60_000)
    design, coef = Dense(X).centred(), rng.standard_normal((3, 21))
    loss = Block(design.in_single_precision(), y, family_of(3)).loss_and_gradient(coef)[0]
    assert loss == pytest.approx(loss_and_gradient(X - design.centre, y, coef)[0], rel=1e-6)


@pytest.mark.parametrize("offset", [0.0, 10.0, 1e9])
@pytest.mark.parametrize("are_even", [True, False])
def test_rows_products_keep_their_digits_far_from_zero(offset, are_even):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((30, 700)) + offset, np.where(are_even, 2.0, rng.random(700))
    design = Dense(X).centred()
    centred = X - design.centre
    np.testing.assert_allclose(
        design.row_products(weights), centred * weights @ centred.T, atol=1e-8
    )


def test_sparse_chunks_of_rows_share_a_centre_and_keep_their_levels():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 4)) * (rng.random((30, 4)) < 0.5)
    centre, is_numeric = np.array([0.0, 5.0, 0.0, 0.0]), np.array([True, True, False, False])
    first, second = (Sparse(sparse.csr_array(part), numeric=is_numeric) for part in np.split(X, 2))
    both = first.with_centre(centre).followed_by(second.with_centre(2 * centre).with_centre(centre))
    np.testing.assert_allclose(both.block(np.arange(30))[:, 1:], X - centre, atol=1e-14)
    assert both.take(np.arange(5)).select(np.array([1, 2])).is_numeric.tolist() == [True, False]
