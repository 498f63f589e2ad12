"""Deciding whether some direction raises the likelihood for ever.

Write a = (the row's own class's score) - (another class's score) for the margin of a row over a
class. The data are separated if coefficients exist that make no margin negative and some positive.
"""

from functools import partial

import numpy as np

from ogive import progress
from ogive.arrays import Floats, Ints, Mask
from ogive.errors import FitError
from ogive.inference.likelihood import Likelihood
from ogive.objectives.dataset import Dataset, draw
from ogive.optimize import Cholesky, Point

_ZERO_MARGIN = 1e-9
_RUNAWAY_MARGIN = 6.0
_MOST_PRUNED = 40
# Simplex steps times matrix entries: a second or two, for shortening the list of names.
_NAMING_BUDGET = 1e9


def plainly_finite(likelihood: Likelihood, point: Point) -> bool:
    """Whether the gradient g at a fit proves that there is no separation. It costs under a pass.

    Let r be a row's weight times its probability of the other class. Along a separating v,
    -g'v = sum(r a) >= sqrt(sum((r a) ** 2)) >= sqrt(v'Gv), where G sums r ** 2 times the rows'
    outer products over any subset. So g'G⁻¹g < 1 rules separation out.
    """
    data, x = likelihood.data, point.x

    def certifies(matrix: Floats) -> bool:
        factor = Cholesky(matrix)
        invertible = matrix.diagonal().all() and factor.least_pivot > 1e-10
        return bool(invertible and point.gradient @ factor(point.gradient) < 0.25)

    draws = max(data.n_rows // 8, 8 * data.shape[1]) / (data.n_classes - 1)
    if data.n_rows > 4 * draws > 4000:
        some = _residual_gram(Likelihood(data.pilot, likelihood.fit_intercept), x, draws)
        if certifies(some / data.expansion**2):
            return True
    return certifies(likelihood.reduce(lambda block: _residual_gram(block, x, np.inf)))


def _residual_gram(likelihood: Likelihood, x: Floats, draws: float) -> Floats:
    data = likelihood.data.in_memory
    p = data.weighted(data.probabilities(likelihood.coefficients(x)))
    importance = data.design.unusualness if draws < np.inf else 1.0

    def rows_of(j: int, k: int) -> tuple[Ints, Floats]:
        squares = (p[:, k] * (data.labels == j) + p[:, j] * (data.labels == k)) ** 2
        mass = squares * importance
        chosen = draw(mass, max(mass.sum() / draws, 1e-300))[0]
        return chosen, squares[chosen]

    return likelihood.restrict_matrix(data.sum_over_pairs(rows_of))


def _margins(data: Dataset, coef: Floats) -> Floats:
    """Each row's margin over each class."""
    scores = data.design.scores(coef)
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    return np.take_along_axis(scores, data.labels[:, None], axis=1) - scores


class _Margins:
    """Linear programs over the margins, which take in only the rows that turn out to bind.

    Once a separating `direction` is known, further programs are given up past a budget.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.data = likelihood, likelihood.data.in_memory
        rows, classes = self.data.design.n_rows, self.data.n_classes
        self.units = likelihood.restrict(
            np.tile(self.data.design.typical_sizes, self.data.shape[0])
        )
        self.real = np.arange(classes) != self.data.labels[:, None]
        if self.data.weights is not None:
            self.real &= self.data.weights[:, None] > 0
        self.active = np.zeros((rows, classes), bool)
        self.direction, self.budget = np.zeros(likelihood.size), _NAMING_BUDGET

    def of(self, v: Floats) -> Floats:
        """Each row's margin over each class."""
        return _margins(self.data, self.likelihood.coefficients(v / self.units))

    def total(self, pairs: Mask) -> Floats:
        """The vector whose product with v is the sum of some margins."""
        factors = -pairs.astype(np.float64)
        np.put_along_axis(factors, self.data.labels[:, None], pairs.sum(axis=1)[:, None], axis=1)
        sums = self.data.design.sums(factors[:, 1:] if self.data.n_classes == 2 else factors)
        return self.likelihood.restrict(sums) / self.units

    def solve(self, costs: Floats, limits: Floats, least: Floats) -> Floats | None:
        """Minimise costs @ [v₊, v₋], with both within `limits` and each margin at least `least`."""
        from scipy import optimize, sparse

        while True:
            rows, others = np.nonzero(self.active)
            block = sparse.csr_array(self.data.design.block(rows))
            signs = np.eye(self.data.n_classes)[self.data.labels[rows]]
            signs[np.arange(len(rows)), others] = -1
            first = int(not self.likelihood.fit_intercept)
            matrix = sparse.hstack([block[:, first:] * sign[:, None] for sign in signs.T[1:]])
            matrix = sparse.csr_array(matrix * ((limits > 0) / self.units))
            matrix.eliminate_zeros()
            entries = matrix.nnz + 1
            most = int(self.budget / entries) if self.direction.any() else None
            if most is not None and most < 10:
                return None
            found = optimize.linprog(
                costs,
                A_ub=sparse.hstack([-matrix, matrix]),
                b_ub=-least[rows, others],
                bounds=[(0, limit) for limit in np.tile(limits, 2)],
                options={"primal_feasibility_tolerance": 1e-10, "maxiter": most, "presolve": False},
            )
            self.budget -= 0 if most is None else found.nit * entries
            if not found.success:
                return None
            v: Floats = found.x[: len(limits)] - found.x[len(limits) :]
            shortfall = np.where(self.real & ~self.active, least - self.of(v), 0.0).ravel()
            short = np.flatnonzero(shortfall > _ZERO_MARGIN / 10 * np.abs(v).max())
            if not len(short):
                return v
            # The worst rows bind soonest; an even spread keeps them from being all alike.
            count = 2 * len(v) + 100
            worst = short[np.argsort(-shortfall[short], kind="stable")[:count]]
            self.active.reshape(-1)[np.append(worst, short[:: 1 + len(short) // count])] = True

    def shown_by(self, coef: Floats) -> Mask:
        """Margins that a runaway fit proves separable, once its finite part is projected out."""
        v = self.likelihood.variables(coef) * self.units
        level = self.real & (self.of(v) < _RUNAWAY_MARGIN)
        labels = self.data.labels

        def rows_of(j: int, k: int) -> tuple[Ints, Floats]:
            rows = np.flatnonzero(level[:, k] & (labels == j) | level[:, j] & (labels == k))
            return rows, np.ones(len(rows))

        if level.any():
            gram = self.likelihood.restrict_matrix(self.data.sum_over_pairs(rows_of))
            sizes, axes = np.linalg.eigh(gram / np.outer(self.units, self.units))
            flat = axes[:, sizes < 1e-13 * sizes[-1]]
            v = flat @ (v @ flat)
        v /= max(np.abs(v).max(), 1e-300)
        margins = np.where(self.real, self.of(v), 0.0)
        found: Mask = (margins > 10 * _ZERO_MARGIN) & (margins.min() > -_ZERO_MARGIN / 10)
        self.direction = v * found.any()
        return found

    def separable(self, coef: Floats) -> Mask:
        """All margins that a separating direction can make positive, given a fit."""
        found = self.shown_by(coef)
        while (self.real & ~found).any():
            gain = self.total(self.real & ~found)
            gain /= max(np.abs(gain).max(), 1e-300)
            v = self.solve(np.append(-gain, gain), np.ones(len(gain)), np.zeros(found.shape))
            if v is None and found.any():
                break
            if v is None:
                raise FitError("The linear program that decides separation failed.")
            more = self.real & ~found & (self.of(v) > 10 * _ZERO_MARGIN)
            if not more.any():
                break
            found |= more
            self.direction += v
        return found


def separating_columns(likelihood: Likelihood, coef: Floats) -> Ints | None:
    """As few of the design's columns as separate the classes, given a fit; None if none do.

    Rows that are not in memory are judged by a part of them, which takes in the rows that
    contradict it until none do.
    """
    progress.report("checking for separation")
    data, share = likelihood.data, likelihood.data.pilot.n_rows / likelihood.data.n_rows / 4

    def telling(block: Dataset) -> Dataset:
        mass = block.design.unusualness / np.bincount(block.labels)[block.labels]
        return block.take(draw(mass, mass.sum() / (share * block.n_rows + 2 * block.shape[1]))[0])

    part = data.pilot if data.pilot is data else data.reduce(telling, Dataset.followed_by)
    while found := _sparsest_separation(Likelihood(part, likelihood.fit_intercept), coef):
        against = (
            None if part is data else data.reduce(partial(_against, found[1]), Dataset.followed_by)
        )
        if against is None:
            return found[0]
        part = part.followed_by(against)
    return None


def _against(coef: Floats, block: Dataset) -> Dataset | None:
    """The rows with the most negative margins, if there are any."""
    least = np.where(block.row_weights > 0, _margins(block, coef).min(axis=1), 0.0)
    worst = np.argsort(least)[: 2 * coef.size]
    worst = worst[least[worst] < -1e-6]
    return block.take(worst) if len(worst) else None


def _sparsest_separation(likelihood: Likelihood, coef: Floats) -> tuple[Ints, Floats] | None:
    """The separating columns, and coefficients that separate."""
    margins = _Margins(likelihood)
    separable = margins.separable(coef)
    if not separable.any():
        return None
    data = margins.data
    column = likelihood.restrict(np.tile(np.arange(data.design.width), data.shape[0]))
    costs = np.tile(column > 0, 2).astype(np.float64)

    def sparsest(allowed: Mask) -> Floats | None:
        return margins.solve(costs, np.where(allowed, np.inf, 0.0), separable.astype(np.float64))

    def used(v: Floats) -> Ints:
        sizes = np.bincount(column, np.abs(v))[1:]
        order = np.argsort(sizes, kind="stable")
        return np.asarray(1 + order[sizes[order] > 1e-9 * sizes.max(initial=0.0)])

    # Among many columns, those that ran away fastest often suffice, and make a small program.
    leading = used(margins.direction)[-_MOST_PRUNED // 4 :]
    found = sparsest(np.isin(column, [0, *leading])) if data.design.width > _MOST_PRUNED else None
    found = sparsest(np.ones(len(column), bool)) if found is None else found
    v = margins.direction if found is None else found
    needed = used(v)
    for candidate in needed if 1 < len(needed) <= _MOST_PRUNED else []:
        others = needed[needed != candidate]
        fewer = sparsest(np.isin(column, [0, *others])) if len(others) < len(needed) else None
        if fewer is not None:
            needed, v = others, fewer
    return np.sort(needed), likelihood.coefficients(v / margins.units)
