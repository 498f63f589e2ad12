"""The negative log-likelihood, in the parameters that the data can identify.

The weak normal prior that keeps an estimate finite under separation.

It is a prior on the linear predictor, not on the coefficients as they happen to be coded, so it
does not depend on any number's units or origin, or on which level is the reference. Only the part
of the linear predictor that the overlapping rows leave open is shrunk, towards its mean.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from ogive._util import progress
from ogive._util.arrays import Floats, Mask
from ogive._util.limits import require_memory
from ogive.model.families.nominal import Nominal
from ogive.model.families.parameters import ParameterLayout
from ogive.numerics.chunks import Combine, summed
from ogive.numerics.optimize.cholesky import Cholesky, stacked_triangle
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.objective import Metric, Minimum, Objective, Point, minimize
from ogive.solve.certificate.duality_gap import DualPoint
from ogive.solve.certificate.exact_steps import SAFE_PIVOT, split_hessian
from ogive.solve.objectives.data import Block, Data, are_indicators


class Likelihood(Objective):
    """Its variables are the family's parameters."""

    #: What a prior adds to the Hessian.
    precision: float | Floats = 0.0

    def __init__(
        self, data: Data, fit_intercept: bool, layout: ParameterLayout | None = None
    ) -> None:
        self.data, self.fit_intercept = data, fit_intercept
        groups = data.family.parameter_groups([""] * data.n_classes)
        self.layout = layout or ParameterLayout(groups, data.shape[1], fit_intercept)
        self.size = self.layout.size
        #: Whether the data's own passes serve, which a logit fuses.
        self.is_nominal = isinstance(data.family, Nominal)
        # The last Hessian and the last information, each with its point. A covariance reuses them.
        self._last: dict[bool, tuple[Floats, Floats]] = {}

    def reduce(self, function: Callable[["Likelihood"], Any], combine: Combine = summed) -> Any:
        """The sum of `function` over each block's likelihood, where rows can be read singly."""
        like = partial(Likelihood, fit_intercept=self.fit_intercept, layout=self.layout)
        return self.data.reduce(lambda block: function(like(block)), combine)

    def coefficients(self, x: Floats) -> Floats:
        """The design's coefficients."""
        return self.layout.coefficients(x)

    def variables(self, coef: Floats) -> Floats:
        """The variables of the same model as a nominal family's coefficients."""
        return self.layout.parameters(self.data.nominal.identified(coef.reshape(self.data.shape)))

    def evaluate(self, x: Floats) -> Point:
        coef, layout = self.coefficients(x), self.layout
        if not self.is_nominal:
            return Point(
                x,
                *self.data.reduce(
                    lambda block: block.family.loss_and_parameter_gradient(block, coef, layout)
                ),
            )
        loss, gradient = self.data.loss_and_gradient(coef)
        return Point(x, loss, layout.restrict(gradient.ravel()))

    def hessian(self, x: Floats) -> Floats:
        return self._remembered(x, is_expected=False)

    def information(self, x: Floats) -> Floats:
        """The matrix whose inverse is the model's covariance.

        As in R, it is the Hessian's expectation for two classes, and otherwise the Hessian.
        """
        return self._remembered(x, self.data.family.has_expected_information)

    def _remembered(self, x: Floats, is_expected: bool) -> Floats:
        last = self._last.get(is_expected)
        if last is None or not np.array_equal(last[0], x):
            last = x.copy(), self._summed(self.coefficients(x), self.layout, is_expected)
            self._last[is_expected] = last
        return last[1] + self.precision

    def _summed(self, coef: Floats, layout: ParameterLayout, is_expected: bool) -> Floats:
        if is_expected:
            return layout.restrict_matrix(self.data.reduce(partial(_expected_hessian, coef)))
        if self.is_nominal:
            return layout.restrict_matrix(self.data.hessian(coef))
        return np.asarray(
            self.data.reduce(lambda rows: rows.family.information(rows, coef, layout))
        )

    def preconditioner(self, point: Point) -> Metric:
        return Cholesky(self.hessian(point.x))

    def slack(self, point: Point, tol: float) -> float:
        return max(super().slack(point, tol), self.data.family.loss_error)

    def information_root(self, x: Floats) -> Floats:
        """R such that R'R is the information, also where huge cells leave that no digits."""
        information = self.information(x)
        upper, failed = lapack.dpotrf(information)
        if not failed and (upper.diagonal() ** 2 > SAFE_PIVOT * information.diagonal()).all():
            return np.asarray(upper)
        if not self.is_nominal:
            return np.asarray(Cholesky(information).upper)
        columns = np.arange(self.data.shape[1])
        dual = DualPoint(self.coefficients(x), is_expected=True)
        gram, triangle = split_hessian(self.data, dual, columns)
        # A column that only long rows have gets nothing from the others.
        gram = self.layout.restrict_matrix(gram) + self.precision + 1e-200 * np.eye(self.size)
        upper = Cholesky(gram).upper
        return stacked_triangle(self.layout.restrict(triangle), upper)

    def loss_derivatives(self, x: Floats) -> Floats:
        """The slopes of each row's own loss by its scores, before its weight."""
        data = self.data.in_memory
        return data.family.block_loss_derivatives(data, self.coefficients(x))

    def log_determinant_gradient(self, x: Floats, covariance: Floats) -> Floats:
        """The gradient of the information's log-determinant, given the information's inverse."""
        return self._over_rows(self.data.nominal.determinant_derivatives, x, covariance)

    def bias_adjustment(self, x: Floats, covariance: Floats) -> Floats:
        """Twice Firth's adjustment of the score, given the information's inverse."""
        return self._over_rows(self.data.nominal.bias_derivatives, x, covariance)

    def _over_rows(
        self, derivatives: Callable[[Floats, Floats], Floats], x: Floats, covariance: Floats
    ) -> Floats:
        data = self.data.in_memory
        by_row = derivatives(
            data.linear_predictors(self.coefficients(x)), self.predictor_covariances(covariance)
        )
        return np.asarray(self.layout.restrict(data.design.sums(data.weighted(by_row)).ravel()))

    def predictor_covariances(self, covariance: Floats) -> Floats:
        """For each row, the covariance matrix of its scores."""
        blocks, outputs = self.layout.expand_matrix(covariance), self.data.shape[0]
        require_memory(24 * self.data.n_rows * outputs**2, "The rows' leverages")
        out = np.zeros((self.data.n_rows, outputs, outputs))
        for j, k in combinations_with_replacement(range(outputs), 2):
            if (block := blocks[j, :, k]).any():
                forms = self.data.in_memory.design.quadratic_forms((block + block.T) / 2)
                out[:, j, k] = out[:, k, j] = forms
        return out


def _expected_hessian(coef: Floats, block: Block) -> Floats:
    design, curvatures = block.family.row_information(block, coef)
    return design.grams(lambda j, k: block.weighted(curvatures[:, j, k]), len(coef))


class FirthLikelihood(Likelihood):
    """Less half the log-determinant of the information. Its minimum is always finite.

    That is Jeffreys's prior. Under a link that is not canonical it keeps the estimate finite
    (Kosmidis and Firth, 2021), but removes only part of the bias. `hessian` is the information,
    which is near enough to steer a quasi-Newton method.
    """

    preconditioner_cost = 1.0

    def hessian(self, x: Floats) -> Floats:
        return self.information(x)

    def evaluate(self, x: Floats) -> Point:
        try:
            factor = linalg.cho_factor(self.hessian(x))
        except (linalg.LinAlgError, ValueError):
            return Point(x, np.inf, np.zeros_like(x))
        covariance, plain = linalg.cho_solve(factor, np.eye(self.size)), super().evaluate(x)
        slopes = self.reduce(lambda block: block.log_determinant_gradient(x, covariance))
        value = plain.value - float(np.log(factor[0].diagonal()).sum())
        return Point(x, value, plain.gradient - slopes / 2)


class WeakPriorLikelihood(Likelihood):
    """Plus a normal prior about zero."""

    def __init__(self, data: Data, fit_intercept: bool, precision: Floats) -> None:
        super().__init__(data, fit_intercept)
        self.precision = precision

    def evaluate(self, x: Floats) -> Point:
        plain, pull = super().evaluate(x), np.dot(self.precision, x)
        return Point(x, plain.value + float(pull @ x) / 2, plain.gradient + pull)


class Subspace(Objective):
    """A likelihood at anchor + directions @ u.

    If the anchor `is_near` the estimate, the directions should have about unit curvature there.
    """

    def __init__(
        self, whole: Likelihood, anchor: Floats, directions: Floats, is_near: bool = True
    ) -> None:
        self.whole, self.anchor, self.directions = whole, anchor, directions
        self.preconditioner_cost = 5.0
        self._is_first = is_near
        #: The whole likelihood at the last point that was evaluated.
        self.last = Point(anchor, np.inf, anchor)

    def evaluate(self, x: Floats) -> Point:
        self.last = self.whole.evaluate(self.anchor + self.directions @ x)
        return Point(x, self.last.value, self.last.gradient @ self.directions)

    def hessian(self, x: Floats) -> Floats:
        whole = self.whole.hessian(self.anchor + self.directions @ x)
        return self.directions.T @ whole @ self.directions

    def preconditioner(self, point: Point) -> Metric:
        is_first, self._is_first = self._is_first, False
        return self.scaling() if is_first else Cholesky(self.hessian(point.x))

    def find_minimum(self, tol: float) -> tuple[Point, Minimum]:
        """The whole likelihood at the subspace's minimum, and how the search went."""
        with progress.reporting_to(None):
            found = minimize(self, np.zeros(self.directions.shape[1]), lbfgs, tol, max_iter=500)
        if found.point.value != self.last.value:
            self.evaluate(found.point.x)
        return self.last, found


#: In log-odds: the prior's standard deviation for a level, or for a number's standard deviation.
PRIOR_SD = 2.5
_RANK = 1e-9  # a squared sine, under which one direction lies in the span of others


def prior_precision(
    columns: Data, layout: ParameterLayout, flat: Floats, fit_intercept: bool
) -> Floats:
    """The precision of one linear predictor's coefficients, of shape (width, width).

    `flat` has a column for each open direction of the `layout`'s parameters. Let u be a row's
    coordinates in those directions, with unit covariance over the rows, and a the linear
    predictor's. Directions that involve numbers have Zellner's (1986) prior, |a|² / SPREAD². Those
    of levels alone have a' mean(|u|² u u') a / SPREAD², as firm for a rare level as for any.
    """
    rows = _ordinary_rows(columns)
    gram = rows.reduce(_gram)
    total = gram[0, 0]
    means = gram[0] / total if fit_intercept else np.zeros(len(gram))
    covariance = gram[1:, 1:] / total - np.outer(means[1:], means[1:])
    directions = _orthonormal(_open_slopes(layout, flat), covariance)
    of_levels, of_numbers = _split(directions, covariance, _are_numbers(columns))
    # As coefficients of the design, whose intercept subtracts the mean.
    centred = np.vstack([-means[1:] @ of_levels, of_levels])
    readers = covariance @ of_numbers
    precision = readers @ readers.T
    if of_levels.size:
        kurtosis = centred.T @ rows.reduce(partial(_leverage_gram, centred @ centred.T)) @ centred
        readers = covariance @ of_levels
        precision += readers @ (kurtosis / total) @ readers.T
    spread = PRIOR_SD * columns.family.link.log_odds_unit
    return np.asarray(np.pad(precision, (1, 0)) / spread**2)


def _ordinary_rows(columns: Data) -> Data:
    """Without weight on rows with extreme values. Matched rows are taken about their set's mean."""
    if not columns.family.has_intercept:
        block = columns.in_memory
        design, variances = block.family.row_information(block, np.zeros(block.shape))
        columns = block.with_design(design).with_weights(block.weighted(variances[:, 0, 0]))
    sizes = columns.subsample.design.typical_sizes
    if columns.subsample.design.has_extreme_value(sizes).all():
        return columns
    return columns.map(
        lambda d: d.with_weights(d.weighted(1.0 - d.design.has_extreme_value(sizes)))
    )


def _are_numbers(columns: Data) -> Mask:
    """Which columns are not indicators. In matched sets they hold differences, so -1 too."""
    if columns.family.has_intercept:
        means, spreads = columns.spreads()
        return ~are_indicators(means + columns.centre, spreads**2)
    rows = columns.in_memory.design.block(np.arange(columns.n_rows))[:, 1:]
    return np.asarray(~np.isin(rows, (-1, 0, 1)).all(axis=0))


def _gram(block: Block) -> Floats:
    rows = np.flatnonzero(block.row_weights)
    return block.design.gram(rows, block.row_weights[rows])


def _leverage_gram(form: Floats, block: Block) -> Floats:
    return _gram(block.with_weights(block.weighted(block.design.quadratic_forms(form).clip(0))))


def _open_slopes(layout: ParameterLayout, flat: Floats) -> Floats:
    """A column for the slopes of each class in each open direction."""
    by_class = []
    for group in np.unique(layout.members[layout.columns > 0]):
        slopes = flat[(layout.members == group) & (layout.columns > 0)]
        by_class.append(slopes[:, slopes.any(axis=0)])
    return np.hstack([np.empty((layout.shape[1] - 1, 0)), *by_class])


def _orthonormal(directions: Floats, covariance: Floats) -> Floats:
    """A basis of their span, whose linear predictors are uncorrelated and have unit variance."""
    products = directions.T @ covariance @ directions
    lengths = np.sqrt(products.diagonal().clip(1e-300))
    sizes, turn = np.linalg.eigh(products / np.outer(lengths, lengths))
    is_real = sizes > _RANK * 1e-3
    return np.asarray(directions / lengths @ turn[:, is_real] / np.sqrt(sizes[is_real]))


def _split(directions: Floats, covariance: Floats, is_numeric: Mask) -> tuple[Floats, Floats]:
    """The span of orthonormal directions, as the part that levels alone make and the rest."""
    if not directions[is_numeric].any():
        return directions, directions[:, :0]
    levels = np.flatnonzero(~is_numeric & (covariance.diagonal() > 0))
    along = (covariance @ directions)[levels]
    explained = along.T @ linalg.lstsq(covariance[np.ix_(levels, levels)], along)[0]
    shares, turn = np.linalg.eigh(explained)
    is_levels = shares > 1 - 1e3 * _RANK
    return directions @ turn[:, is_levels], directions @ turn[:, ~is_levels]
