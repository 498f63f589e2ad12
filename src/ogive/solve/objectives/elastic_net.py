"""Objectives with an elastic-net penalty, in the form that the proximal Newton method needs.

`ElasticNetObjective` is the interface, and handles the penalty. `LassoObjective` implements it for
binary and multinomial models, and `SharedSlopes` for ordinal ones. Each also chooses how to
approximate its Hessian: as a dense matrix or a diagonal.
"""

from abc import abstractmethod
from typing import Final, Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.parameters import ParameterLayout
from ogive.numerics.optimize.objective import Point
from ogive.numerics.optimize.proximal import Composite, absolute_growth
from ogive.numerics.optimize.quadratic import ApproximateHessian, DenseHessian, DiagonalHessian
from ogive.solve.objectives.costs import DIAGONAL_ITERATIONS, Costs, cholesky_cost
from ogive.solve.objectives.data import Block, Data, Sample
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.objectives.structured_hessians import DiagonalPreconditioner

# Costs are in entries read from memory, as in `Costs`.
_ITERATION_OVERHEAD: Final = 2e6  # a proximal Newton step's Python calls and coordinate descent
_CHEAP_HESSIAN: Final = 4  # iterations; a dearer Hessian waits until a diagonal has been tried
_ORDINAL_LOSS_PER_ROW: Final = 50
_MOST_DENSE_VARIABLES: Final = 2500  # beyond which an ordinal model's Hessian is taken as diagonal
_ROUNDING: Final = 1e-13  # a centred sum of squares is at least this share of the uncentred one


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
    #: The number of rows of slopes: one for each linear predictor, or just one where they share
    #: their slopes.
    n_slope_sets: int
    #: The penalty's strengths on one row of coefficients, with 0 for its intercept.
    ridge: Floats
    lasso: Floats
    #: Whether a cheap diagonal Hessian has had its turn, so that a dear Hessian is next.
    has_tried_diagonal = False

    @abstractmethod
    def start(self) -> Floats:
        """The variables of the null model, whose slopes are all zero."""

    @abstractmethod
    def finite_at(self, x: Floats) -> Point:
        """Evaluate a fit's start. Raises InputError, with the cause, if that is not finite."""

    @abstractmethod
    def on_columns(self, columns: Ints) -> Self:
        """The objective on these columns of X, with all other slopes held at zero."""

    def penalise(self, penalty: Penalty) -> None:
        """Change the penalty in place. `ridges` and `lassos` get its strength on each variable."""
        self.penalty = penalty
        self.ridge[1:] = penalty.ridge  # in place, since preconditioners share it
        self.lasso = np.zeros(len(self.ridge))
        self.lasso[1:] = penalty.lasso
        self.ridges, self.lassos = np.zeros((2, self.size))
        self._rows(self.ridges)[:] = self.ridge
        self._rows(self.lassos)[:] = self.lasso

    def with_penalty(self, point: Point, sign: int = 1) -> Point:
        """Add the penalty to a point of the loss; or take it off, for `sign` -1.

        The value includes the lasso. The gradient is that of the smooth part alone.
        """
        ridge_gradient = sign * self.ridges * point.x
        value = point.value + ridge_gradient @ point.x / 2 + sign * self.lassos @ np.abs(point.x)
        return Point(point.x, float(value), point.gradient + ridge_gradient)

    def descent(self, point: Point, step: Floats) -> float:
        """The fall in value that a step promises, with the smooth part taken as linear."""
        moved = np.flatnonzero(step != 0)
        step = step[moved]
        growth = absolute_growth(point.x[moved], step)
        return -float(point.gradient[moved] @ step + self.lassos[moved] @ growth)

    def by_column(self, variables: Floats) -> Floats:
        """The entries of a point or gradient for the slopes, of shape (n_slope_sets, columns)."""
        return self._rows(variables)[:, 1:]

    def positions(self, columns: Ints) -> Ints:
        """The indices, among this objective's variables, of those of `on_columns(columns)`."""
        width = len(self.ridge)
        end = self.n_slope_sets * width
        in_rows = np.add.outer(np.arange(0, end, width), np.append(0, 1 + columns))
        return np.append(in_rows, np.arange(end, self.size))

    def _rows(self, variables: Floats) -> Floats:
        """A view of the rows of coefficients, of shape (n_slope_sets, 1 + columns)."""
        return variables[: self.n_slope_sets * len(self.ridge)].reshape(self.n_slope_sets, -1)


class LassoObjective(LogisticObjective, ElasticNetObjective):
    """The elastic net for a binary or multinomial model, whose classes have their own slopes.

    `sample` is the subsample of any warm start, which the certificate can use again.
    """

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
        coef = self._least_penalised(x.reshape(self.shape))
        loss, gradient = self.data.loss_and_gradient(coef)
        gradient[:, 0] *= self.fit_intercept
        return self.with_penalty(Point(coef.ravel(), loss, gradient.ravel()))

    def _least_penalised(self, coef: Floats) -> Floats:
        """Shift each column's coefficients by one amount for all classes, to the least penalty.

        That changes no softmax probability. Between two adjacent coefficients the penalty is
        quadratic in the shift, with one stationary point. The best shift is the median of the
        coefficients and those points.
        """
        if not self.family.is_redundant:
            return coef
        classes = len(coef)
        used = np.flatnonzero(coef.any(axis=0) & (self.ridge + self.lasso > 0))
        values = coef[:, used]
        ridge = self.ridge[used]
        strength_ratio = self.lasso[used] / np.maximum(ridge, 1e-200 * self.lasso[used])
        # In each interval: the share of the coefficients above it, less the share below.
        surplus = (classes - 2 * np.arange(classes + 1)[:, None]) / classes
        stationary_points = (ridge > 0) * values.mean(axis=0) + surplus * strength_ratio
        shifted = coef.copy()
        shifted[:, used] -= np.sort(np.vstack([values, stationary_points]), axis=0)[classes]
        return shifted

    @property
    def approximation_cost(self) -> float:  # type: ignore[override]
        return self._hessian_cost if self.costs.hessian_pays else DIAGONAL_ITERATIONS

    @property
    def _hessian_cost(self) -> float:
        """What a new sampled Hessian costs, in iterations."""
        costs = self.costs
        solving = cholesky_cost(self.size)
        iteration = costs.one_pass + _ITERATION_OVERHEAD + solving
        return (costs.hessian(self.preconditioners.draws) + costs.one_pass) / iteration

    def approximate_hessian(self, x: Floats) -> ApproximateHessian:
        """The loss's Hessian at `x`, in the best form that is worth its cost."""
        coef = x.reshape(self.shape)
        is_dear = (
            self.costs.hessian(self.preconditioners.draws) > _CHEAP_HESSIAN * self.costs.iteration
        )
        if not self.costs.hessian_pays or (is_dear and not self.has_tried_diagonal):
            self.has_tried_diagonal = self.costs.hessian_pays
            diagonal = DiagonalPreconditioner(
                self.data, coef, np.zeros_like(self.ridge), self.fit_intercept
            )
            means = np.column_stack([np.zeros(len(coef)), diagonal.means])
            return DiagonalHessian(np.hstack([diagonal.totals, diagonal.centred_squares]), means)
        sampled_cost = self.costs.hessian(self.preconditioners.draws)
        is_exact = self.costs.hessian() < 2 * sampled_cost + _ITERATION_OVERHEAD
        hessian = self.data.hessian(coef, None if is_exact else self.preconditioners.next_draws())
        if not self.fit_intercept:
            hessian[:: self.shape[1]] = hessian[:, :: self.shape[1]] = 0.0
        return DenseHessian(hessian)


class SharedSlopes(ElasticNetObjective):
    """The elastic net for an ordinal model, whose linear predictors share their slopes.

    The variables are the first linear predictor's intercept and slopes, and then each other one's
    intercept less the first's.
    """

    floor = 1e-300
    n_slope_sets = 1

    def __init__(self, data: Data, penalty: Penalty) -> None:
        self.data = data
        self.costs = Costs(data)
        n_linear_predictors, self._width = data.shape
        self.size = n_linear_predictors + self._width - 1
        self._groups = data.family.parameter_groups([""] * data.n_classes)
        self._layout = ParameterLayout(self._groups, self._width)
        self.ridge = np.zeros(self._width)
        self.penalise(penalty)
        self._is_dense = self.size <= _MOST_DENSE_VARIABLES
        design = data.subsample.design
        dense_cost = design.gram_cost / (design.row_cost + _ORDINAL_LOSS_PER_ROW)
        self.approximation_cost = dense_cost if self._is_dense else DIAGONAL_ITERATIONS

    def on_columns(self, columns: Ints) -> Self:
        return type(self)(self.data.select(columns), self.penalty.select(columns))

    def start(self) -> Floats:
        coef = np.zeros(self.data.shape)
        coef[:, 0] = self.data.family.null_intercepts(self.data.class_totals)
        return self.variables(coef)

    def finite_at(self, x: Floats) -> Point:
        """The point at `x`, or the model without slopes if that is lower.

        Coefficients that were fitted to other rows may give a row here a probability of zero.
        """
        with np.errstate(all="ignore"):
            null = self.evaluate(self.start())
            given = null if np.array_equal(x, null.x) else self.evaluate(x)
        if not np.isfinite(null.value + null.gradient.sum()):
            self.data.refuse_not_finite()
        return given if given.value < null.value else null

    def coefficients(self, x: Floats) -> Floats:
        """The variables as coefficients, of shape (linear predictors, 1 + columns)."""
        coef = np.tile(x[: self._width], (self.data.shape[0], 1))
        coef[1:, 0] += x[self._width :]
        return coef

    def variables(self, coef: Floats) -> Floats:
        """The inverse of `coefficients`."""
        return np.append(coef[0], coef[1:, 0] - coef[0, 0])

    def _by_variables(self, derivatives: Floats) -> Floats:
        """Convert derivatives in the family's parameters to derivatives in the variables.

        The first axis is converted. The family's parameters are its thresholds, which are minus the
        intercepts, and then the slopes.
        """
        thresholds, slopes = np.split(derivatives, [self.data.shape[0]])
        return np.concatenate([-thresholds.sum(axis=0, keepdims=True), slopes, -thresholds[1:]])

    def evaluate(self, x: Floats) -> Point:
        coef = self.coefficients(x)
        layout = self._layout
        loss, gradient = self.data.reduce(
            lambda block: block.family.loss_and_parameter_gradient(block, coef, layout)
        )
        return self.with_penalty(Point(x, loss, self._by_variables(gradient)))

    def _information(self, data: Data, coef: Floats) -> Floats:
        """The loss's Hessian in the variables, for `data` that may have fewer columns."""
        layout = ParameterLayout(self._groups, coef.shape[1])
        information = data.reduce(lambda block: block.family.information(block, coef, layout))
        return np.ascontiguousarray(self._by_variables(self._by_variables(information).T))

    def approximate_hessian(self, x: Floats) -> ApproximateHessian:
        """The exact Hessian or, for very many variables, its diagonal in centred columns."""
        coef = self.coefficients(x)
        if self._is_dense:
            return DenseHessian(self._information(self.data, coef))

        def moments(block: Block) -> tuple[Floats, Floats]:
            return block.design.moments(block.family.shared_working_weights(block, coef)[:, None])

        (sums,), (squares,) = self.data.reduce(moments)
        means = np.append(0.0, sums[1:] / sums[0])
        diagonal = np.maximum(squares - means * sums, _ROUNDING * squares)
        threshold_diagonal = self._information(
            self.data.select(np.arange(0)), coef[:, :1]
        ).diagonal()[1:]
        return DiagonalHessian(
            np.append(diagonal, threshold_diagonal), np.append(means, 0 * threshold_diagonal)[None]
        )
