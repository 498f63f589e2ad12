"""Each optimisation method finds the minima of textbook functions."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der, rosen_hess

from ogive.numerics.optimize.gradient_methods import LbfgsMemory
from ogive.numerics.optimize.objective import Objective, Point, minimize
from ogive.solve.linear import METHODS


class Function(Objective):
    def __init__(self, value, gradient, hessian):
        self.functions, self.evaluations = (value, gradient, hessian), 0

    def evaluate(self, x):
        self.evaluations += 1
        return Point(x, float(self.functions[0](x)), self.functions[1](x))

    def hessian(self, x):
        return self.functions[2](x).copy()


def quadratic(size=8):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((size, size)))[0]
    A, b = rotation * np.geomspace(1, 50, size) @ rotation.T, rng.standard_normal(size)
    function = Function(lambda x: x @ A @ x / 2 - b @ x, lambda x: A @ x - b, lambda x: A)
    return function, np.linalg.solve(A, b)


@pytest.mark.parametrize("name", METHODS)
def test_each_method_minimises_a_quadratic(name):
    function, best = quadratic()
    minimum = minimize(function, np.zeros(8), METHODS[name], 1e-13)
    assert minimum.converged
    np.testing.assert_allclose(minimum.point.x, best, atol=1e-5)
    assert (np.diff(minimum.history) <= 1e-14).all()


@pytest.mark.parametrize("name", METHODS)
def test_each_method_minimises_rosenbrocks_function(name):
    function = Function(rosen, rosen_der, rosen_hess)
    minimum = minimize(function, np.array([-1.2, 1.0]), METHODS[name], 1e-12, max_iter=100_000)
    assert minimum.converged
    np.testing.assert_allclose(minimum.point.x, 1, atol=1e-4)


def test_scaled_conjugate_gradient_is_conjugate_and_has_no_line_search():
    function, best = quadratic()
    minimum = minimize(function, np.zeros(8), METHODS["scg"], 1e-13, max_iter=8)
    np.testing.assert_allclose(minimum.point.x, best, atol=1e-3)
    assert function.evaluations <= 1 + 2 * 9


def test_the_compact_form_gives_the_textbook_update():
    function, _ = quadratic(50)
    rng, scales = np.random.default_rng(1), np.linspace(0.1, 1, 50)
    memory, points = LbfgsMemory(lambda gradient: scales * gradient, scales), []
    for _ in range(40):  # more than it remembers
        points.append(function.evaluate(rng.standard_normal(50)))
        step = memory.step(points[-1])
    pairs = [(b.x - a.x, b.gradient - a.gradient) for a, b in pairwise(points)][-30:]
    s, y = pairs[-1]
    inverse = np.diag(scales) * (s @ y) / (y @ (scales * y))
    for s, y in pairs:
        away = np.eye(50) - np.outer(s, y) / (s @ y)
        inverse = away @ inverse @ away.T + np.outer(s, s) / (s @ y)
    np.testing.assert_allclose(step, -inverse @ points[-1].gradient, rtol=1e-8)
