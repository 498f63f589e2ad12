"""The elastic net for a family whose linear predictors share their slopes."""

from typing import Final, Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.parameters import ParameterLayout
from ogive.numerics.optimize.objective import Point
from ogive.numerics.optimize.quadratic import ApproximateHessian, DenseHessian, DiagonalHessian
from ogive.solve.objectives.costs import DIAGONAL_ITERATIONS, Costs
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.elastic_net import ElasticNetObjective
from ogive.solve.objectives.penalty import Penalty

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
        design = data.pilot.design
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
