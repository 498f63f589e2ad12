"""What the elastic net's solver may ask of an objective, whatever the family.

The cross-entropy under an L1 or elastic-net penalty.

The elastic net for a family whose linear predictors share their slopes.
"""

from abc import abstractmethod
from typing import Final, Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.parameters import ParameterLayout
from ogive.numerics.matrices.sparse import Sparse
from ogive.numerics.optimize.objective import Point
from ogive.numerics.optimize.proximal import Composite
from ogive.numerics.optimize.quadratic import (
    ApproximateHessian,
    DenseHessian,
    DiagonalHessian,
    SparseHessian,
)
from ogive.solve.objectives.costs import DIAGONAL_ITERATIONS, Costs, cholesky_cost
from ogive.solve.objectives.data import Block, Data, Sample
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.objectives.structured_hessians import ByClass


class ElasticNetObjective(Composite):
    """loss(x) + sum(ridges * x ** 2) / 2 + sum(lassos * |x|), for a linear model of `data`.

    The variables x are `n_slope_sets` rows of coefficients, each with an intercept and then a slope
    for every column, followed by any further parameters. Only the slopes are penalised. The penalty
    can be changed without another pass over the data.
    """

    data: Data
    costs: Costs
    penalty: Penalty
    #: The number of variables.
    size: int
    #: One for each linear predictor, or just one where they share their slopes.
    n_slope_sets: int
    #: The penalty's strengths on one row of coefficients, with 0 for its intercept.
    ridge: Floats
    lasso: Floats
    #: Whether a cheap diagonal curvature has had its turn, so that a dear Hessian is next.
    has_tried_diagonal = False

    @abstractmethod
    def start(self) -> Floats:
        """The best model without slopes."""

    @abstractmethod
    def finite_at(self, x: Floats) -> Point:
        """A fit's first point. If it is not finite, the data are refused with the cause."""

    @abstractmethod
    def on_columns(self, columns: Ints) -> Self:
        """The same objective with the slopes of all other columns held at zero."""

    def penalise(self, penalty: Penalty) -> None:
        """Set the penalty."""
        self.penalty = penalty
        self.ridge[1:] = penalty.ridge  # in place, since preconditioners share it
        self.lasso = np.zeros(len(self.ridge))
        self.lasso[1:] = penalty.lasso
        self.ridges, self.lassos = np.zeros((2, self.size))
        self._rows(self.ridges)[:] = self.ridge
        self._rows(self.lassos)[:] = self.lasso

    def with_penalty(self, point: Point, sign: int = 1) -> Point:
        """Add the penalty to a point of the loss; or take it off, for `sign` -1."""
        ridge_gradient = sign * self.ridges * point.x
        value = point.value + ridge_gradient @ point.x / 2 + sign * self.lassos @ np.abs(point.x)
        return Point(point.x, float(value), point.gradient + ridge_gradient)

    def descent(self, point: Point, step: Floats) -> float:
        moved = np.flatnonzero(step != 0)
        x = point.x[moved]
        step = step[moved]
        # Differences of sizes would round a short step away.
        growth = np.where(x * (x + step) > 0, np.sign(x) * step, np.abs(x + step) - np.abs(x))
        return -float(point.gradient[moved] @ step + self.lassos[moved] @ growth)

    def by_column(self, variables: Floats) -> Floats:
        """The entries of a point or gradient for the slopes, of shape (n_slope_sets, columns)."""
        return self._rows(variables)[:, 1:]

    def positions(self, columns: Ints) -> Ints:
        """Where the variables of `on_columns(columns)` stand among these."""
        width = len(self.ridge)
        end = self.n_slope_sets * width
        in_rows = np.add.outer(np.arange(0, end, width), np.append(0, 1 + columns))
        return np.append(in_rows, np.arange(end, self.size))

    def _rows(self, variables: Floats) -> Floats:
        return variables[: self.n_slope_sets * len(self.ridge)].reshape(self.n_slope_sets, -1)


_ITERATION_OVERHEAD: Final = 2e6  # in entries read: a proximal Newton step's Python and sweeps
_CHEAP: Final = 4  # iterations
_SPARSE_PASSES: Final = 13  # that are as dear as a factorisation which could replace them


class LassoObjective(LogisticObjective, ElasticNetObjective):
    """The elastic net for a family whose linear predictors each have their own slopes."""

    def __init__(
        self, data: Data, penalty: Penalty, fit_intercept: bool = True, sample: Sample | None = None
    ) -> None:
        super().__init__(data, penalty, fit_intercept)
        self.n_slope_sets = self.shape[0]
        self.floor = 1e-300
        self.sample = sample
        self.penalise(penalty)

    def on_columns(self, columns: Ints) -> Self:
        data = self.data.select(columns)
        return type(self)(data, self.penalty.select(columns), self.fit_intercept)

    def evaluate(self, x: Floats) -> Point:
        coef = self._balanced(x.reshape(self.shape))
        loss, gradient = self.data.loss_and_gradient(coef)
        gradient[:, 0] *= self.fit_intercept
        return self.with_penalty(Point(coef.ravel(), loss, gradient.ravel()))

    def _balanced(self, coef: Floats) -> Floats:
        """Shift each column's coefficients, which changes no probability, to the least penalty.

        The best shift is the median of the coefficients and of the points at which the ridge's
        pull could balance the lasso's.
        """
        if not self.family.is_redundant:
            return coef
        classes = len(coef)
        used = np.flatnonzero(coef.any(axis=0) & (self.ridge + self.lasso > 0))
        values, ridge = coef[:, used], self.ridge[used]
        reach = self.lasso[used] / np.maximum(ridge, 1e-200 * self.lasso[used])
        surplus = (classes - 2 * np.arange(classes + 1)[:, None]) / classes
        balances = (ridge > 0) * values.mean(axis=0) + surplus * reach
        balanced = coef.copy()
        balanced[:, used] -= np.sort(np.vstack([values, balances]), axis=0)[classes]
        return balanced

    @property
    def approximation_cost(self) -> float:  # type: ignore[override]
        if self._small_sparse:
            return 1.0
        return self._hessian_cost if self.costs.hessian_pays else DIAGONAL_ITERATIONS

    @property
    def _small_sparse(self) -> Sparse | None:
        """A sparse design whose Hessian is quicker to multiply by than to factorise."""
        size, is_whole = min(self.size, 2000), self.data is self.data.subsample
        pays = _SPARSE_PASSES * self.costs.one_pass < cholesky_cost(size)
        is_apt = pays and is_whole and self.shape[0] == 1
        return self.design if is_apt and isinstance(self.design, Sparse) else None

    @property
    def _hessian_cost(self) -> float:
        costs, solving = self.costs, cholesky_cost(self.size)
        iteration = costs.one_pass + _ITERATION_OVERHEAD + solving
        return (costs.hessian(self.preconditioners.draws) + costs.one_pass) / iteration

    def approximate_hessian(self, x: Floats) -> ApproximateHessian:
        coef = x.reshape(self.shape)
        if design := self._small_sparse:
            curvatures = self.family.working_weights(self.data.subsample, coef)[:, 0]
            return SparseHessian(design.root(curvatures, self.fit_intercept))
        is_dear = self.costs.hessian(self.preconditioners.draws) > _CHEAP * self.costs.iteration
        if not self.costs.hessian_pays or (is_dear and not self.has_tried_diagonal):
            self.has_tried_diagonal = self.costs.hessian_pays
            apart = ByClass(self.data, coef, np.zeros_like(self.ridge), self.fit_intercept)
            means = np.column_stack([np.zeros(len(coef)), apart.means])
            return DiagonalHessian(np.hstack([apart.totals, apart.variation]), means)
        sampled = self.costs.hessian(self.preconditioners.draws)
        exact = self.costs.hessian() < 2 * sampled + _ITERATION_OVERHEAD
        hessian = self.data.hessian(coef, None if exact else self.preconditioners.next_draws())
        if not self.fit_intercept:
            hessian[:: self.shape[1]] = hessian[:, :: self.shape[1]] = 0.0
        return DenseHessian(hessian)


_MOST_IN_FULL: Final = 2500  # variables, beyond which the curvature is a diagonal
_LOSS_PER_ROW: Final = 50  # in entries read, as in `Costs`


class SharedSlopes(ElasticNetObjective):
    """The penalised loss of a family such as the cumulative logit.

    Its variables are the first linear predictor's coefficients, and then each other one's intercept
    less the first's.
    """

    floor = 1e-300
    n_slope_sets = 1

    def __init__(self, data: Data, penalty: Penalty) -> None:
        self.data = data
        self.costs = Costs(data)
        outputs, self._width = data.shape
        self.size = outputs + self._width - 1
        self._groups = data.family.parameter_groups([""] * data.n_classes)
        self._layout = ParameterLayout(self._groups, self._width)
        self.ridge = np.zeros(self._width)
        self.penalise(penalty)
        self._is_full = self.size <= _MOST_IN_FULL
        design = data.subsample.design
        full_cost = design.gram_cost / (design.row_cost + _LOSS_PER_ROW)
        self.approximation_cost = full_cost if self._is_full else DIAGONAL_ITERATIONS

    def on_columns(self, columns: Ints) -> Self:
        return type(self)(self.data.select(columns), self.penalty.select(columns))

    def start(self) -> Floats:
        coef = np.zeros(self.data.shape)
        coef[:, 0] = self.data.family.null_intercepts(self.data.class_totals)
        return self.variables(coef)

    def finite_at(self, x: Floats) -> Point:
        """The point at `x`, or the model without slopes if that is lower.

        Coefficients that were fitted to other rows may give one of these no probability.
        """
        with np.errstate(all="ignore"):
            plain = self.evaluate(self.start())
            given = plain if np.array_equal(x, plain.x) else self.evaluate(x)
        if not np.isfinite(plain.value + plain.gradient.sum()):
            self.data.refuse_not_finite()
        return given if given.value < plain.value else plain

    def coefficients(self, x: Floats) -> Floats:
        """The design's, with a row for each score."""
        coef = np.tile(x[: self._width], (self.data.shape[0], 1))
        coef[1:, 0] += x[self._width :]
        return coef

    def variables(self, coef: Floats) -> Floats:
        """The variables of such coefficients."""
        return np.append(coef[0], coef[1:, 0] - coef[0, 0])

    def _by_variables(self, slopes: Floats) -> Floats:
        """Slopes by the family's parameters, along the first axis, as slopes by the variables."""
        thresholds, others = np.split(slopes, [self.data.shape[0]])
        return np.concatenate([-thresholds.sum(axis=0, keepdims=True), others, -thresholds[1:]])

    def evaluate(self, x: Floats) -> Point:
        coef, layout = self.coefficients(x), self._layout
        loss, slopes = self.data.reduce(
            lambda block: block.family.loss_and_parameter_gradient(block, coef, layout)
        )
        return self.with_penalty(Point(x, loss, self._by_variables(slopes)))

    def _information(self, data: Data, coef: Floats) -> Floats:
        layout = ParameterLayout(self._groups, coef.shape[1])
        found = data.reduce(lambda block: block.family.information(block, coef, layout))
        return np.ascontiguousarray(self._by_variables(self._by_variables(found).T))

    def approximate_hessian(self, x: Floats) -> ApproximateHessian:
        coef = self.coefficients(x)
        if self._is_full:
            return DenseHessian(self._information(self.data, coef))

        def moments(block: Block) -> tuple[Floats, Floats]:
            return block.design.moments(block.family.shared_working_weights(block, coef)[:, None])

        (sums,), (squares,) = self.data.reduce(moments)
        means = np.append(0.0, sums[1:] / sums[0])
        diagonal = np.maximum(squares - means * sums, 1e-13 * squares)
        leads = self._information(self.data.select(np.arange(0)), coef[:, :1]).diagonal()[1:]
        return DiagonalHessian(np.append(diagonal, leads), np.append(means, 0 * leads)[None])
