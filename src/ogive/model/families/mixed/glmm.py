"""The marginal likelihood in the coefficients and the variance parameters together.

A grouping's effects are a lower triangle times standard normal ones, on whitened columns. The
triangles' entries are free of sign, so a variance of zero is an ordinary minimum and not a bound.

The family of a model with random effects.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np
from scipy import linalg, sparse

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.errors import FitError, InputError, option
from ogive.model.families.base import BlockLike, Family
from ogive.model.families.grouped import GroupedFamily
from ogive.model.families.links import LOGIT, Link
from ogive.model.families.memberships import GroupMembership, is_nested, renumbered
from ogive.model.families.mixed.integration import EffectIntegrator, Integral, Outcomes
from ogive.model.families.mixed.linearised import LinearisedModel
from ogive.model.families.mixed.precision import SparsityPattern
from ogive.model.families.mixed.propagation import CorrectedPropagation, Posterior
from ogive.model.families.variance_components import (
    ConditionalDistribution,
    Integration,
    VarianceComponent,
)
from ogive.numerics.kernels.sparse_cholesky import row_block_products
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.objective import Goal, Metric, Objective, Point, Steps, minimize

_TOL = 1e-10  # in log-likelihood, which is about 1e-5 of a standard error
_NUDGE = 1e-4  # standard errors
_ZERO, _RUNAWAY = 1e-4, 50.0  # standard deviations, on the logit's scale
# Several effects can fit a small group exactly. The likelihood then creeps up for ever, and by this
# standard deviation the latent error is under 1% of the variance.
_RUNAWAY_OF_SEVERAL = 20.0


class Grouping:
    """One random term, in the rows' sorted `order`. Its `columns` are whitened.

    `weights` are those of the sorted rows, so that a row of counts stands for all its trials.
    """

    def __init__(self, groups: GroupMembership, order: Ints, weights: Floats) -> None:
        self.name, self.codes = groups.name, renumbered(groups.codes).take(order)
        self.count, self.width = int(self.codes.max()) + 1, groups.columns.shape[1]
        self.given_columns = groups.columns[order]
        weighted: Floats = self.given_columns * np.sqrt(weights / weights.sum())[:, None]
        upper = np.asarray(np.linalg.qr(weighted, mode="r"))
        lengths = np.linalg.norm(upper, axis=0)
        if len(upper) < self.width or (np.abs(upper.diagonal()) <= 1e-10 * lengths).any():
            raise InputError(
                f"The terms that vary by {self.name!r} are aliased with each other, or are always "
                "zero. Leave one out."
            )
        self.whitening = linalg.solve_triangular(upper, np.diag(np.sign(upper.diagonal())))
        self.columns = self.given_columns @ self.whitening
        self.lower = np.tril_indices(self.width)
        self.label = groups.label

    @cached_property
    def first_rows(self) -> Ints:
        """One row of each group."""
        return np.asarray(np.unique(self.codes, return_index=True)[1])

    def triangle(self, entries: Floats) -> Floats:
        """The lower triangle that has these entries."""
        triangle = np.zeros((self.width, self.width))
        triangle[self.lower] = entries
        return triangle


class MarginalLikelihood(Objective):
    """Its variables are the design's coefficients, from `first_column` on, and then the triangles."""

    preconditioner_cost, noise = 8.0, 1e-13

    def __init__(
        self,
        block: BlockLike,
        groups: Sequence[GroupMembership],
        link: Link,
        integration: Integration | None = None,
        is_classical: bool = False,
    ) -> None:
        self.block = block
        counts = [np.count_nonzero(np.bincount(own.codes)) for own in groups]
        self._by_size = np.argsort(np.negative(counts), kind="stable")
        self._order = np.argsort(groups[self._by_size[0]].codes, kind="stable")
        events, weights = block.targets.labels[self._order], block.row_weights[self._order]
        self.groupings = [Grouping(groups[k], self._order, weights) for k in self._by_size]
        _require_estimable(self.groupings, events, weights)
        pattern = SparsityPattern(
            [g.codes for g in self.groupings], [g.width for g in self.groupings]
        )
        self.integrals = EffectIntegrator(pattern, Outcomes(link, events, weights))
        #: Whether the mode misrepresents the effects. The classical methods take it even so.
        self.has_small_groups = not is_classical and any(
            _are_small(grouping.codes, events, weights) for grouping in self.groupings
        )
        if self.has_small_groups:
            _require_identified(self.groupings, weights)
        self.integration = integration or self._best_integration()
        self._own = _slices([len(g.lower[0]) for g in self.groupings])
        self._loads = _slices([g.width for g in self.groupings])
        self._is_diagonal = np.concatenate([np.equal(*g.lower) for g in self.groupings])
        #: The triangles' entries, where the last search left them.
        self.variance_parameters: Floats = self._is_diagonal * 1.0
        self.first_column = 0
        self._last: Point | None = None
        self._hessian: tuple[Floats, Floats, Floats] | None = None

    def _best_integration(self) -> Integration:
        if sum(grouping.width for grouping in self.groupings) == 1:
            return Integration.QUADRATURE
        return Integration.PROPAGATION if self.has_small_groups else Integration.LAPLACE

    @cached_property
    def _propagation(self) -> CorrectedPropagation:
        codes = [grouping.codes for grouping in self.groupings]
        columns = [grouping.given_columns for grouping in self.groupings]
        return CorrectedPropagation(self.integrals, codes, columns)

    def _integral(self, predictors: Floats, loadings: Floats) -> Integral:
        match self.integration:
            case Integration.QUADRATURE:
                return self.integrals.exactly(predictors, loadings)
            case Integration.PROPAGATION:
                return self._propagation(predictors, loadings)
            case Integration.LAPLACE:
                return self.integrals.by_laplace(predictors, loadings)

    def slack(self, point: Point, tol: float) -> float:
        return max(tol, 1e-15 * point.value)

    def unpack(self, x: Floats) -> tuple[Floats, Floats, list[Floats]]:
        """The rows' fixed scores and loads, and the triangles."""
        coef, entries = np.split(x, [-len(self.variance_parameters)])
        scores = self.block.linear_predictors(np.append(np.zeros(self.first_column), coef)[None])[
            :, 0
        ]
        triangles = [
            g.triangle(entries[at]) for g, at in zip(self.groupings, self._own, strict=True)
        ]
        loads = np.hstack([g.columns @ t for g, t in zip(self.groupings, triangles, strict=True)])
        return scores.take(self._order), loads, triangles

    def evaluate(self, x: Floats) -> Point:
        if self._last is not None and np.array_equal(self._last.x, x):
            return self._last
        if not np.abs(x[-len(self.variance_parameters) :]).max() < 4 * _RUNAWAY:
            return Point(x, np.inf, np.zeros_like(x))
        loss, by_score, by_loading = self._integral(*self.unpack(x)[:2])
        slopes = [self.block.design.sums(self.unsorted(by_score))[0, self.first_column :]]
        for grouping, at in zip(self.groupings, self._loads, strict=True):
            slopes.append((grouping.columns.T @ by_loading[:, at])[grouping.lower])
        self._last = Point(x, loss, np.concatenate(slopes))
        return self._last

    def unsorted(self, values: Floats) -> Floats:
        """A value for each sorted row, in the block's own order."""
        unsorted = np.empty_like(values)
        unsorted[self._order] = values
        return unsorted

    def indicators(self, groupings: Sequence[Grouping]) -> sparse.csr_array:
        """Z, with a column for each effect of some groupings, in the block's own order."""
        pattern = self.integrals.pattern
        columns = np.hstack([grouping.columns for grouping in self.groupings])
        whole = pattern.matrix(columns)[np.argsort(self._order)]
        is_chosen = [grouping in groupings for grouping in self.groupings]
        return whole[:, np.flatnonzero(np.repeat(is_chosen, np.diff(pattern.firsts)))]

    def linearised(self, loadings: Floats, weights: Floats) -> LinearisedModel:
        """The linear model under some loadings and working weights of the sorted rows."""
        design = self.block.design
        return LinearisedModel(design, self._order, self.integrals.pattern, loadings, weights)

    def _rough_weights(self, predictors: Floats, loadings: Floats) -> Floats:
        """The rows' second derivatives near the mode, but none below zero."""
        return np.maximum(self.integrals.mode(predictors, loadings, 0.1).second, 0.0)

    def rough_hessian(self, x: Floats) -> Floats:
        """As if the model were linear about the mode, and the triangles' entries independent."""
        scores, loads, _ = self.unpack(x)
        weights = self._rough_weights(scores, loads)
        fixed = self.linearised(loads, weights).information[
            self.first_column :, self.first_column :
        ]
        return np.asarray(linalg.block_diag(fixed, np.diag(self.rough_diagonal(x))))

    def rough_diagonal(self, x: Floats) -> Floats:
        """The part of that for the triangles' entries."""
        scores, loads, triangles = self.unpack(x)
        curvatures = self._rough_weights(scores, loads)
        diagonal = []
        for grouping, triangle in zip(self.groupings, triangles, strict=True):
            for row in grouping.lower[0]:
                seen = np.bincount(grouping.codes, curvatures * grouping.columns[:, row] ** 2)
                variance = triangle[row] @ triangle[row]
                shares = seen / (1 + seen * variance)
                diagonal.append(2 * (shares**2).sum() * variance + shares.sum() / 20 + 1e-3)
        return np.array(diagonal)

    def preconditioner(self, point: Point) -> Metric:
        return Cholesky(self.rough_hessian(point.x))

    def hessian(self, x: Floats) -> Floats:
        """By differences of the gradient, along directions of about one standard error."""
        if self._hessian is not None:
            # Away from the minimum the Hessian may be indefinite, so it cannot measure the move.
            at, upper, hessian = self._hessian
            if np.linalg.norm(upper @ (x - at)) < _NUDGE:
                return hessian
        upper, gradient = Cholesky(self.rough_hessian(x)).upper, self.evaluate(x).gradient
        directions = linalg.solve_triangular(upper, np.eye(len(x)))
        changes = []
        for done, direction in enumerate(directions.T, 1):
            progress.report("standard error %d of %d", done, len(x))
            changes.append(self.evaluate(x + _NUDGE * direction).gradient - gradient)
        whitened = np.array(changes) @ directions / _NUDGE
        hessian = np.asarray(upper.T @ (whitened + whitened.T) @ upper / 2)
        self._hessian = x, upper, hessian
        return hessian

    def minimise(self, coef: Floats, fit_intercept: bool) -> Floats:
        """The coefficients of the minimum, from those of a model without random effects."""
        self.first_column, self._last, self._hessian = int(not fit_intercept), None, None
        is_propagated = self.integration is Integration.PROPAGATION
        most = _RUNAWAY_OF_SEVERAL if is_propagated else _RUNAWAY
        most *= min(self.integrals.outcomes.link.latent_variance / LOGIT.latent_variance, 1) ** 0.5

        def until_runaway(objective: Objective, start: Point, goal: Goal) -> Steps:
            steps = lbfgs(objective, start, goal)
            point = start
            while np.abs(point.x[-len(self.variance_parameters) :]).max() <= most:
                try:
                    yield (point := next(steps))
                except StopIteration as end:
                    return bool(end.value)
            return False

        start = np.append(coef[0, self.first_column :], self.variance_parameters)
        found = minimize(self, start, until_runaway if is_propagated else lbfgs, _TOL, 1000)
        slopes, self.variance_parameters = np.split(found.point.x, [-len(self.variance_parameters)])
        for grouping, at in zip(self.groupings, self._own, strict=True):
            if np.abs(self.variance_parameters[at]).max() > most:
                raise InputError(
                    f"The variance by {grouping.name!r} has no finite estimate: the terms separate "
                    "the classes within each of its groups. Try fewer terms, fixed or random."
                )
        if not found.converged:
            raise FitError("The random effects' fit did not converge. Try fewer random terms.")
        return np.append(np.zeros(self.first_column), slopes)[None]

    def profiled(self, coef: Floats) -> Point:
        """The point with the best triangles for some coefficients."""
        held = _Held(self, coef[0, self.first_column :])
        start = self.variance_parameters
        if self._last is None or not np.array_equal(self._last.x, held.whole(start)):
            # The slope at a variance of zero is zero, whether or not that is the minimum.
            start = np.where(self._is_diagonal & (np.abs(start) < 0.02), 0.02, start)
        with progress.reporting_to(None):
            found = minimize(held, start, lbfgs, 10 * _TOL, 200)
        if np.isfinite(found.point.value):
            self.variance_parameters = found.point.x
        return self.evaluate(held.whole(found.point.x))

    def covariance_derivatives(self, x: Floats) -> Floats:
        """The Jacobian of the groupings' covariances by the triangles' entries.

        The covariances are of the columns as given, flattened, in the order they were given in.
        """
        jacobians = []
        for grouping, at, triangle in zip(
            self.groupings, self._own, self.unpack(x)[2], strict=True
        ):
            jacobian = np.zeros((grouping.width**2, len(self.variance_parameters)))
            root = grouping.whitening @ triangle
            for k, (row, column) in enumerate(zip(*grouping.lower, strict=True), at.start):
                half = np.outer(grouping.whitening[:, row], root[:, column])
                jacobian[:, k] = (half + half.T).ravel()
            jacobians.append(jacobian)
        return np.vstack([jacobians[k] for k in np.argsort(self._by_size)])

    def variance_components(self, coef: Floats) -> list[VarianceComponent]:
        """One for each grouping, in the order in which they were given."""
        x = self.profiled(coef).x.copy()
        entries = x[-len(self.variance_parameters) :]
        entries[np.abs(entries) < _ZERO] = 0.0
        scores, loads, triangles = self.unpack(x)
        found = list(self._variations(scores, loads, triangles))
        return [found[k] for k in np.argsort(self._by_size)]

    def _variations(
        self, scores: Floats, loads: Floats, triangles: list[Floats]
    ) -> Iterator[VarianceComponent]:
        mode, pattern = self.integrals.mode(scores, loads), self.integrals.pattern
        inverse = mode.factor.inverse()
        parts = zip(self.groupings, self._loads, triangles, strict=True)
        posterior = self._posterior(scores, loads) if self.has_small_groups else None
        for grouping, at, triangle in parts:
            root = grouping.whitening @ triangle
            places = pattern.effects[grouping.first_rows, at]
            covariances = pattern.blocks(inverse, grouping.first_rows)[:, at, at]
            conditional = None
            if posterior is not None:
                blocks = pattern.blocks(posterior.covariances, grouping.first_rows)[:, at, at]
                roots = root @ np.linalg.cholesky(blocks)
                conditional = ConditionalDistribution(posterior.means[places] @ root.T, roots)
            yield VarianceComponent(
                root,
                variance=float((triangle**2).sum()),
                is_singular=bool(np.linalg.svd(triangle, compute_uv=False).min() < 10 * _ZERO),
                effects=mode.effects[places] @ root.T,
                standard_errors=np.sqrt(np.vecdot(root @ covariances, root)),
                integration=self.integration,
                conditional=conditional,
            )

    def _posterior(self, predictors: Floats, loadings: Floats) -> Posterior:
        """The effects' distribution, as a model that takes its groupings apart should hold it.

        Given the outcomes, a ward's effect and its site's are negatively correlated. So their
        covariances are scaled to add up, over all rows, to the variance of the effects' sum.
        """
        means, covariances = self._propagation.whole.posterior(predictors, loadings)

        def variance_of(effects: slice) -> float:
            chosen = np.zeros_like(loadings)
            chosen[:, effects] = loadings[:, effects]
            products = row_block_products(self.integrals.pattern.slots, chosen, covariances)
            return float(self.integrals.outcomes.weights @ np.vecdot(products, chosen))

        apart = sum(map(variance_of, self._loads))
        return Posterior(means, covariances * (variance_of(slice(None)) / apart if apart else 1))


class _Held(Objective):
    """The same function of the triangles alone."""

    preconditioner_cost, noise = MarginalLikelihood.preconditioner_cost, MarginalLikelihood.noise

    def __init__(self, joint: MarginalLikelihood, coef: Floats) -> None:
        self.joint, self.coef, self.slack = joint, coef, joint.slack  # type: ignore[method-assign]

    def whole(self, entries: Floats) -> Floats:
        return np.append(self.coef, entries)

    def evaluate(self, x: Floats) -> Point:
        point = self.joint.evaluate(self.whole(x))
        return Point(x, point.value, point.gradient[len(self.coef) :])

    def preconditioner(self, point: Point) -> Metric:
        return Cholesky(np.diag(self.joint.rough_diagonal(self.whole(point.x))))


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]


def _are_small(codes: Ints, events: Ints, weights: Floats) -> bool:
    """Whether the groups have too few of their rarer outcome for their effects to look normal.

    They do if the median group has fewer than four, or if over a tenth of the groups have none.
    """
    rarer = np.minimum(*(np.bincount(codes, weights * (events == k)) for k in (0, 1)))
    return bool(np.median(rarer) < 4 or np.mean(rarer == 0) > 0.1)


def _require_estimable(groupings: list[Grouping], events: Ints, weights: Floats) -> None:
    for grouping in groupings:
        name, codes = grouping.name, grouping.codes
        if grouping.count < 2:
            raise InputError(f"A random effect needs two groups or more, and {name!r} has one.")
        if np.bincount(codes, weights).max() <= 1:
            raise InputError(
                f"Each group of {name!r} has one observation, which cannot show how groups differ."
            )
        sides = [np.bincount(codes, weights * (events == k)) for k in (0, 1)]
        if not np.minimum(*sides).any():
            raise InputError(
                f"No group of {name!r} has both classes, so the variance by {name!r} has no finite "
                "estimate. Fit one row for each group instead."
            )
    for first, second in combinations(groupings, 2):
        if first.count == second.count and is_nested(first.codes, second.codes):
            both = np.hstack([first.columns, second.columns])
            if np.linalg.matrix_rank(both.T @ both, rtol=1e-10) == both.shape[1]:
                continue
            if first.name != second.name:
                raise InputError(
                    f"{first.name!r} and {second.name!r} give the same groups the same effect, so "
                    "their variances cannot be told apart. Leave one out."
                )
            raise InputError(
                f"The terms of {first.label} and {second.label} overlap, so their variances "
                "cannot be told apart. That happens to a category before ||, since its levels add "
                "up to the intercept. Write one bar, or give the levels columns of 0 and 1."
            )


def _require_identified(groupings: list[Grouping], weights: Floats) -> None:
    """Refuse more variance parameters than there are correlations between a group's occasions.

    One outcome of 0 or 1 says nothing of its own variance. So if each group is seen at most once
    on each of the same m occasions, the data hold only m (m - 1) / 2 such numbers.
    """
    for name in dict.fromkeys(grouping.name for grouping in groupings):
        terms = [grouping for grouping in groupings if grouping.name == name]
        columns = np.hstack([term.given_columns for term in terms])
        occasions = np.unique(columns, axis=0, return_inverse=True)[1]
        count = int(occasions.max()) + 1
        if math.comb(count, 2) >= sum(len(term.lower[0]) for term in terms):
            continue
        if np.bincount(terms[0].codes * count + occasions, weights).max() <= 1:
            raise InputError(
                f"Each group of {name!r} has at most one observation at each of {count} values of "
                f"the terms in {' + '.join(term.label for term in terms)}, which cannot show how "
                f"slopes vary. Write (1 | {name})."
            )


@dataclass(frozen=True)
class GLMM(GroupedFamily):
    """Its loss is at the best variance parameters for the coefficients.

    So the inverse of its Hessian is the coefficients' part of the inverse in all parameters, and
    tests and profile intervals allow for the variances unasked.
    """

    #: How the effects are integrated out. By default the groups decide.
    integration: Integration | None = None
    #: Whether to keep to lme4's methods: Laplace's approximation, however small the groups are.
    is_classical: bool = False
    name, title = "mixed", "random effects"
    loss_error = 1e-8

    def __post_init__(self) -> None:
        if not self.link.is_log_concave:
            raise InputError(
                f"Under the {self.link.name} link a group's likelihood can have several modes, so "
                f"its random effects cannot be integrated. Choose another {option('link')}."
            )

    def comparable(self, block: BlockLike, larger: BlockLike) -> Family:
        """An exact likelihood less an approximate one would be mostly the approximation's error."""
        integration = larger.prepared.integration
        is_alike = block.prepared.integration is integration
        return self if is_alike else replace(self, integration=integration)

    @property
    def independent_family(self) -> Family:
        return self.rows

    def prepare(self, block: BlockLike) -> MarginalLikelihood:
        groups = [kind for kind in block.memberships if isinstance(kind, GroupMembership)]
        return MarginalLikelihood(block, groups, self.link, self.integration, self.is_classical)

    def n_variance_parameters(self, block: BlockLike) -> int:
        return len(block.prepared.variance_parameters)

    def refined_start(self, block: BlockLike, coef: Floats, fit_intercept: bool) -> Floats:
        return np.asarray(block.prepared.minimise(coef, fit_intercept))

    def variance_components(self, block: BlockLike, coef: Floats) -> list[VarianceComponent]:
        return list(block.prepared.variance_components(coef))

    def loss_and_gradient(self, block: BlockLike, coef: Floats) -> tuple[float, Floats]:
        joint: MarginalLikelihood = block.prepared
        point = joint.profiled(coef)
        slopes = np.append(
            np.zeros(joint.first_column), point.gradient[: -len(joint.variance_parameters)]
        )
        return point.value, slopes[None]

    def hessian(
        self, block: BlockLike, coef: Floats, draws: int | None = None, rough: bool = False
    ) -> Floats:
        joint: MarginalLikelihood = block.prepared
        whole, count = joint.hessian(joint.profiled(coef).x), len(joint.variance_parameters)
        cross, own = whole[:-count, -count:], whole[-count:, -count:]
        # A triangle with a zero on its diagonal can turn without changing anything.
        profiled = whole[:-count, :-count] - cross @ np.linalg.pinv(own, 1e-7, True) @ cross.T
        return np.pad(profiled, (joint.first_column, 0))
