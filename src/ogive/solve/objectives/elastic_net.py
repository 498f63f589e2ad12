"""What the elastic net's solver may ask of an objective, whatever the family."""

from abc import abstractmethod
from typing import Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.optimize.objective import Point
from ogive.numerics.optimize.proximal import Composite
from ogive.solve.objectives.costs import Costs
from ogive.solve.objectives.data import Data
from ogive.solve.objectives.penalty import Penalty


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
