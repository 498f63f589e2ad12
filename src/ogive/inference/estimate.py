"""The unpenalised estimate, converged until every digit is right, or a finite one in its place."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import FitError, InputError, option
from ogive.inference.covariance import Combinations
from ogive.inference.divergence import EXACT_TOL, descend, fit_by_newton, null_start
from ogive.inference.likelihood import (
    FirthLikelihood,
    Likelihood,
    WeakPriorLikelihood,
    prior_precision,
)
from ogive.inference.separation import Separation, find_separation, is_certified_finite
from ogive.inference.working_coordinates import Basis, find_basis
from ogive.model.families.nominal import as_nominal
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.newton import newton
from ogive.numerics.optimize.objective import DEFAULT_TOL, Point, minimize
from ogive.solve.linear import Solver, find_minimum, recentred
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE, Costs
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

_HARMLESS_SHARE = 0.01  # of a variance
_PERFECT = 1e-6  # a loss
_FIRTH_BUDGET = 6e9  # a few seconds


class NothingToFitError(InputError):
    """The model has no parameter that the data can estimate."""


@dataclass(frozen=True)
class Estimate:
    """A point of the likelihood, in a basis's working coordinates. It is `EstimatingEquations`.

    Under a `separation`, the plain likelihood's point is only where the solver gave up: see
    `finite_estimates`.
    """

    basis: Basis
    likelihood: Likelihood
    point: Point
    separation: Separation | None = None

    @property
    def separating(self) -> Ints | None:
        """The places of the coefficients that separate the classes, if any do."""
        if self.separation is None:
            return None
        return self.basis.places[self.separation.columns]

    @cached_property
    def working_to_values(self) -> Floats:
        """The matrix that takes working coordinates to `values`."""
        return self.likelihood.layout.transformed(self.basis.working_to_coef)

    @property
    def values(self) -> Floats:
        """The family's parameters, for the basis's kept columns as given."""
        return self.working_to_values @ self.point.x

    def value_indices(self, places: Ints) -> Ints:
        """Which of the values belong to some places among the coefficients."""
        return np.flatnonzero(np.isin(self.basis.places[self.likelihood.layout.columns], places))

    def coefficients(self, width: int) -> Floats:
        """The model's coefficients, with zeros for aliased columns."""
        coef = np.zeros((self.likelihood.data.shape[0], width))
        coef[:, self.basis.places] = self.likelihood.coefficients(self.values)
        return coef

    @cached_property
    def information_root(self) -> Floats:
        """The information's Cholesky factor."""
        root = self.likelihood.information_root(self.point.x)
        if not (np.abs(root.diagonal()) > 1e-90).all():
            raise FitError(
                "The fit has no standard errors: some terms concern only rows whose "
                "probabilities round to 0 or 1. Leave such terms out, or add a penalty with "
                f"{option('C')}."
            )
        return root

    @cached_property
    def covariance_root(self) -> Floats:
        """Directions from the estimate that each go one standard error, independently."""
        return np.ascontiguousarray(lapack.dtrtri(self.information_root)[0])

    @cached_property
    def inverse_information(self) -> Floats:
        """The covariance of the working coordinates, if the model is right."""
        return self.covariance_root @ self.covariance_root.T

    @property
    def parameters(self) -> Floats:
        """The working coordinates."""
        return self.point.x

    def bread(self) -> Floats:
        """The root of the inverse information."""
        return self.covariance_root

    def unit_scores(self, units: Ints) -> Iterator[tuple[Ints, Floats]]:
        """A few units at a time: their numbers, and the sum of each one's rows' gradients."""
        likelihood = self.likelihood
        data = likelihood.data.in_memory
        residuals = data.weighted(likelihood.loss_derivatives(self.parameters))
        order = np.argsort(units, kind="stable")
        # The last unit of a run of rows may go on in the next.
        open_code = units[order[:1]]
        open_sum = np.zeros((1, likelihood.size))
        for run in data.design.row_chunks():
            rows = order[run]
            block = data.design.block(rows)
            starts = np.flatnonzero(np.diff(units[rows], prepend=-1))
            codes = units[rows[starts]]
            by_output = [np.add.reduceat(block * r[:, None], starts) for r in residuals[rows].T]
            sums = likelihood.layout.restrict(np.hstack(by_output))
            if codes[0] == open_code[0]:
                sums[0] += open_sum[0]
            else:
                yield open_code, open_sum
            yield codes[:-1], sums[:-1]
            open_code = codes[-1:]
            open_sum = sums[-1:]
        yield open_code, open_sum

    def rests_on_separation(self, combinations: Combinations) -> Mask:
        """Which combinations owe some of their variance to where the likelihood is flat."""
        if self.separation is None or self.separation.flat.shape[1] == len(self.point.x):
            return np.full(combinations.shape[:-1], self.separation is not None)
        whitened = combinations @ self.covariance_root
        along = whitened @ self._flat_axes
        return np.asarray(np.vecdot(along, along) > _HARMLESS_SHARE * np.vecdot(whitened, whitened))

    @cached_property
    def _flat_axes(self) -> Floats:
        assert self.separation is not None
        flat = self.basis.to_working(self.likelihood.layout, self.separation.flat)
        return np.asarray(np.linalg.qr(self.information_root @ flat)[0])

    @property
    def is_firth(self) -> bool:
        """Whether the likelihood carries Firth's penalty."""
        return isinstance(self.likelihood, FirthLikelihood)

    @property
    def is_map(self) -> bool:
        """Whether the likelihood carries a weak prior."""
        return isinstance(self.likelihood, WeakPriorLikelihood)

    @property
    def loglik(self) -> float:
        """The log-likelihood, without any penalty."""
        if type(self.likelihood) is Likelihood:
            return -self.point.value
        return -Likelihood.evaluate(self.likelihood, self.point.x).value

    @property
    def size(self) -> int:
        """How many parameters were estimated, with any beside the `values`."""
        pilot = self.likelihood.data.subsample
        return self.likelihood.size + pilot.family.n_variance_parameters(pilot)

    @cached_property
    def firth_cost(self) -> float:
        """What Firth's estimate costs, in entries read from memory, wherever the rows are."""
        size, flat = self.likelihood.size, self.separation and self.separation.flat.shape[1]
        evaluation = 3 * Costs(self.likelihood.data).factorisation() + size**3 / 20 + 1e6
        # Where most directions are flat, the information is a poor guide to the way.
        return evaluation * 40 * (1 + 4 * (flat or 0) / size)

    def firth(self) -> "Estimate":
        """The estimate of the same model under Firth's (1993) penalty."""
        as_nominal(self.likelihood.data.family, "Firth's estimate")
        penalised = FirthLikelihood(self.likelihood.data, self.likelihood.fit_intercept)
        # A weak prior is finite too, and costs far less for each step.
        start = self.point.x if self.separation is None else self.map_estimate().point.x
        found = minimize(penalised, start, lbfgs, EXACT_TOL / 1e4, max_iter=1000)
        if not minimize(penalised, found.point, lbfgs, DEFAULT_TOL, max_iter=0).converged:
            raise FitError(f"Firth's estimate did not converge. Add a penalty with {option('C')}.")
        return replace(self, likelihood=penalised, point=found.point)

    def map_estimate(self) -> "Estimate":
        """The estimate under a weak normal prior on what separation leaves open."""
        if self.separation is None:
            return self
        basis, fit_intercept = self.basis, self.likelihood.fit_intercept
        plain = Likelihood(basis.columns, fit_intercept)
        by_column = prior_precision(
            basis.columns, plain.layout, self.separation.flat, fit_intercept
        )
        precision = by_column
        if basis.working is not basis.columns:
            precision = basis.working_to_centred.T @ by_column @ basis.working_to_centred
        precision = precision[np.ix_(plain.layout.columns, plain.layout.columns)]
        if not plain.is_nominal:
            shrunk = WeakPriorLikelihood(basis.working, fit_intercept, precision)
            point = descend(shrunk, null_start(shrunk), Solver())
            return replace(self, likelihood=shrunk, point=point)
        # The prior treats all classes alike.
        loadings = np.transpose([group.loadings for group in plain.layout.groups])
        by_class = loadings.T @ basis.columns.nominal.sum_to_zero(loadings)
        precision *= by_class[np.ix_(plain.layout.members, plain.layout.members)]
        shrunk = WeakPriorLikelihood(basis.working, fit_intercept, precision)
        # From afar Newton's method would stall on extreme values, which a ridge's solvers get past.
        is_open = plain.coefficients(np.abs(self.separation.flat).max(axis=1)).max(axis=0) > 0
        ridge = Penalty((is_open * by_column.diagonal())[1:])
        near = find_minimum(LogisticObjective(basis.columns, ridge, fit_intercept), Solver())
        start = basis.to_working(plain.layout, plain.variables(near.point.x))
        # Beside extreme values, rounding ends the last steps before any test of them would.
        point = minimize(shrunk, start, newton, EXACT_TOL).point
        return replace(self, likelihood=shrunk, point=point)

    def without_extreme_separated(self, data: Data) -> tuple[Data, int]:
        """The data with no weight on separated rows that have a huge cell, and their number.

        At infinity they cost nothing whatever the slopes are. Any finite estimate would flatten
        a slope for their sake, though the overlapping rows decide it.
        """
        if self.separation is None or not self.likelihood.is_nominal:
            return data, 0
        basis, flat = self.basis, self.separation.flat
        pilot = data.subsample.centred().design
        direction: Floats = np.zeros(data.shape)
        mixture = flat @ np.random.default_rng(0).uniform(1, 2, flat.shape[1])
        direction[:, basis.places] = self.likelihood.coefficients(mixture)
        moved = pilot.centre.copy()
        moved[basis.places[1:] - 1] -= basis.columns.centre
        direction = recentred(direction, moved)
        centre, sizes = pilot.centre, pilot.typical_sizes

        def weights(block: Block) -> Floats:
            design = block.design.with_centre(centre)
            is_moved = (
                np.abs(design.linear_predictors(direction)).reshape(block.n_rows, -1).max(1) > 1e-9
            )
            return np.where(is_moved & design.has_extreme_value(sizes), 0.0, block.row_weights)

        def tally(block: Block) -> tuple[int, Floats]:
            left = weights(block)
            lost = np.count_nonzero(left < block.row_weights)
            return int(lost), np.bincount(block.labels, left, block.n_classes).astype(float)

        count, totals = data.reduce(tally)
        if not (count and totals.all()):
            return data, 0
        return data.map(lambda block: block.with_weights(weights(block))), count


def _has_huge_cells(data: Data) -> bool:
    sizes = data.subsample.design.typical_sizes
    return bool(data.reduce(lambda block: np.count_nonzero(block.design.has_extreme_value(sizes))))


def _ordinary_spreads(data: Data) -> Floats:
    """Each number's standard deviation in the rows without huge cells, and 1 for each level."""
    sizes = data.subsample.design.typical_sizes
    if not data.subsample.design.has_extreme_value(sizes).all():
        data = data.map(
            lambda d: d.with_weights(d.weighted(1.0 - d.design.has_extreme_value(sizes)))
        )
    return data.standardisation()[1]


def maximum_likelihood(data: Data, fit_intercept: bool, solver: Solver) -> Estimate:
    """Leave out aliased columns, fit, and decide whether the estimate exists."""
    family, size = data.family, data.shape[0] * data.shape[1]
    if family.shares_slopes:
        size = data.shape[0] + data.shape[1] - 1
    if size > MOST_HESSIAN_SIZE:
        raise InputError(
            f"The model has {size:,} coefficients, and standard errors are limited to "
            f"{MOST_HESSIAN_SIZE:,}. Add a penalty with {option('C')}, or leave out columns with "
            "many levels."
        )
    if not family.rows_are_independent:
        data = data.in_memory.with_design(family.informative_design(data.in_memory))
    basis = find_basis(data, fit_intercept)
    if not len(basis.kept):
        lack = "is ever other than zero" if family.has_intercept else "varies within the sets"
        raise NothingToFitError(f"The model has no intercept and no term that {lack}.")
    likelihood = Likelihood(basis.working, fit_intercept)
    if likelihood.is_nominal:
        return _of_nominal(basis, likelihood, solver)
    if family.independent_family is None:
        point, flat = fit_by_newton(likelihood, solver)
        return Estimate(basis, likelihood, point, _separation(basis, likelihood, point, flat))
    same, rows = np.arange(data.n_classes), basis.working.in_memory
    columns, working = (
        own.relabelled(family.independent_family, same) for own in (basis.columns, rows)
    )
    plain = Likelihood(working, fit_intercept)
    start = _of_nominal(replace(basis, columns=columns, working=working), plain, solver)
    coef = family.refined_start(rows, plain.coefficients(start.point.x), fit_intercept)
    point = likelihood.evaluate(likelihood.layout.parameters(coef))
    return Estimate(basis, likelihood, point, start.separation)


def _of_nominal(basis: Basis, likelihood: Likelihood, solver: Solver) -> Estimate:
    data, fit_intercept = likelihood.data, likelihood.fit_intercept
    found = find_minimum(LogisticObjective(data, Penalty(), fit_intercept), solver)
    point = likelihood.evaluate(likelihood.variables(found.point.x))
    if not found.converged:
        raise solver.shortfall(found.history)
    if not is_certified_finite(likelihood, point):
        x = likelihood.layout.parameters(
            likelihood.coefficients(point.x) @ basis.working_to_centred.T
        )
        if separation := find_separation(Likelihood(basis.columns, fit_intercept), x, found.gap):
            return Estimate(basis, likelihood, point, separation)
    if data.n_rows > 50_000 and not data.hessian_is_free:  # passes are cheaper than Hessians
        point = minimize(likelihood, point, lbfgs, EXACT_TOL / 1e5, max_iter=10).point
    return Estimate(basis, likelihood, minimize(likelihood, point, newton, EXACT_TOL).point)


def _separation(
    basis: Basis, likelihood: Likelihood, point: Point, flat: Floats
) -> Separation | None:
    """Given the flat directions in working coordinates."""
    if not flat.size:
        return None
    layout, spreads = likelihood.layout, np.append(1.0, _ordinary_spreads(basis.columns))
    working_to_centred, units = (
        layout.transformed(basis.working_to_centred),
        spreads[layout.columns],
    )
    flat = working_to_centred @ flat
    sizes = np.abs(flat) * units[:, None]
    flat[sizes < 1e-4 * sizes.max(axis=0)] = 0.0
    is_open = flat.any(axis=1) & (layout.columns > 0)
    steepest = np.argsort(-np.abs(working_to_centred @ point.x * units)[is_open], kind="stable")
    columns = np.array([*dict.fromkeys(layout.columns[is_open][steepest].tolist())], np.intp)
    # Where every row is predicted perfectly all columns are open, and a few may be the cause.
    for count in range(1, min(len(columns), 6) if point.value < _PERFECT else 0):
        some = basis.columns.select(np.sort(columns[:count]) - 1)
        reached = fit_by_newton(Likelihood(some, likelihood.fit_intercept), Solver())
        if reached.point.value < _PERFECT:
            return Separation(np.sort(columns[:count]), flat)
    return Separation(np.sort(columns), flat)


def finite_estimates(estimates: list[Estimate]) -> list[Estimate]:
    """In place of estimates of which some do not exist: Firth's if practical, or else `map_estimate`.

    Firth's penalty rewards information, so it would set a slope to zero to keep a row with a huge
    cell informative.
    """
    is_affordable = sum(estimate.firth_cost for estimate in estimates) <= _FIRTH_BUDGET
    is_affordable &= estimates[0].likelihood.is_nominal
    if is_affordable and not _has_huge_cells(estimates[0].basis.columns.centred()):
        with suppress(FitError):
            return [estimate.firth() for estimate in estimates]
    return [estimate.map_estimate() for estimate in estimates]


def separating_places(data: Data, fit_intercept: bool, coef: Floats) -> Ints | None:
    """The places of coefficients that separate the classes, given an unpenalised fit to them.

    Past the size of a Hessian only complete separation is found, and no places are named.
    """
    if coef.size > MOST_HESSIAN_SIZE:
        return np.arange(0) if data.loss_and_gradient(coef)[0] < 0.5 * data.least_weight() else None
    centred = data.centred() if fit_intercept else data
    likelihood = Likelihood(centred, fit_intercept)
    point = likelihood.evaluate(likelihood.variables(recentred(coef, centred.centre)))
    if is_certified_finite(likelihood, point):
        return None
    try:
        return maximum_likelihood(data, fit_intercept, Solver()).separating
    except (FitError, InputError):  # the caller's own fit says what is wrong
        return None
