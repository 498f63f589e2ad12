"""The likelihood's integral by expectation propagation (Minka, 2001), for small groups.

Laplace's approximation takes the effects' density at its mode, which is far from its mean where a
group has few events. Expectation propagation matches means and variances instead.

A *cell* is the rows that share all their groups and the columns that the effects multiply. Its
likelihood depends on one number, s = b'u, where u holds the standard normal effects and b the
cell's loadings. Each cell has a *site*, exp(shift * s - precision * s**2 / 2), that stands in for
that likelihood. The other sites give s a normal *cavity* distribution. Against it, the cell's own
likelihood is integrated by quadrature, and the site is set to give the same mean and variance.
So the innermost groups of nested intercepts, being cells, are integrated by quadrature.

A row's linear predictor is its fixed part, in `predictors`, plus b'u. Its *loadings* are the
non-zero entries of b, and B stacks all rows' b. The *loss* is minus the log-likelihood, and a name
such as `by_loading` is the loss's derivative with respect to the loadings. `mode.first` and
`mode.second` are each row's first two derivatives of it by the linear predictor, at the mode. A
*grouping* is one random term.
"""

import operator
from collections import deque
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.mixed.integration import EffectIntegrator, Integral, Quadrature
from ogive.model.families.mixed.precision import PrecisionFactor, SparsityPattern

_MOST_SWEEPS: Final = 200
_REMEMBERED_SWEEPS: Final = 6
_TOLERANCE: Final = 1e-9  # of a site's change, relative to the standard deviation of its cell's s
_LEAST_VARIANCE: Final = 1e-10  # a site's precision is found by dividing by the cavity's variance


class Posterior(NamedTuple):
    """The normal distribution that approximates the standard effects, given the outcomes."""

    #: The mean of each effect.
    means: Floats
    #: Their covariances, but only where the rows' `SparsityPattern` has entries.
    covariances: Floats


class _Sweep(NamedTuple):
    """One update of all sites. Sites have shape (2, cells): precisions, and then shifts."""

    sites: Floats
    #: Each site's change, in units that make it comparable between cells.
    change: Floats
    loss: float
    #: The loss's derivatives by each row's linear predictor, and by each cell's loadings.
    by_row: Floats
    by_loading: Floats
    posterior: Posterior


class Cells(NamedTuple):
    """Cell c has the rows ``order[starts[c] : starts[c + 1]]``."""

    order: Ints
    starts: Ints

    @classmethod
    def of(cls, keys: Floats) -> "Cells":
        """Group the rows into cells, within which all `keys`, of shape (keys, rows), are equal."""
        keys = keys[np.ptp(keys, axis=1) > 0]
        order = np.lexsort(keys[::-1])
        changes = np.flatnonzero(np.diff(keys.take(order, axis=1)).any(axis=0))
        return cls(order, np.concatenate([[0], changes + 1, [len(order)]]))


class CorrectedPropagation:
    """Propagation over all effects, with quadrature for the first effect of the first grouping.

    Where a small group has several cells, as two ratings of one subject by different raters do,
    propagation alone estimates a standard deviation of 2.8 as about 2.5. That error is measured in
    a model with the first effect alone, which quadrature solves exactly, and is taken off. In that
    model all other effects are offsets, at their joint mode. So the result is exact where those
    have no variance.

    `codes` has each grouping's group for each row, and `columns` what its effects multiply, with
    shape (effects of one group, rows). The rows are sorted by the first grouping.
    """

    def __init__(
        self, integrator: EffectIntegrator, codes: list[Ints], columns: list[Floats]
    ) -> None:
        cells = Cells.of(np.vstack([*codes, *columns]))
        self._integrator = integrator
        #: The uncorrected propagation over all the effects.
        self.whole = Propagation(integrator, cells)
        self._first_by_quadrature = EffectIntegrator(
            SparsityPattern(codes[:1], [1]), integrator.outcomes
        )
        self._first_by_propagation = Propagation(self._first_by_quadrature, cells)
        # Propagation over the first effect is exact if each of its groups is a single cell.
        self._needs_correction = len(cells.starts) - 1 > self._first_by_quadrature.pattern.size

    def __call__(self, predictors: Floats, loadings: Floats) -> Integral:
        """The integral, for fixed predictors (rows,) and loadings (effects of a row, rows)."""
        propagated = self.whole(predictors, loadings)
        if not (self._needs_correction and np.isfinite(propagated.loss)):
            return propagated
        correction = self._correction(predictors, loadings)
        return Integral._make(map(operator.add, propagated, correction))

    def _correction(self, predictors: Floats, loadings: Floats) -> Integral:
        """Quadrature less propagation, in the model that has only the first effect."""
        pattern = self._integrator.pattern
        mode = self._integrator.mode(predictors, loadings)
        effects = (mode.effects + mode.step).take(pattern.effects)
        first_loadings = loadings[:1]
        other_loadings = np.vstack([np.zeros_like(predictors), loadings[1:]])
        shifted = predictors + pattern.product(other_loadings, mode.effects + mode.step)
        exact = self._first_by_quadrature.exactly(shifted, first_loadings)
        approximate = self._first_by_propagation(shifted, first_loadings)
        if not np.isfinite(exact.loss + approximate.loss):
            return Integral(np.inf, np.zeros_like(predictors), np.zeros_like(loadings))

        by_shifted = exact.by_predictor - approximate.by_predictor
        by_loading = by_shifted * effects
        by_loading[:1] = exact.by_loading - approximate.by_loading
        # The offsets follow the mode, whose derivatives come from its own equation u + B'r = 0,
        # where r is `mode.first`.
        adjoint = mode.factor.solve(pattern.sums(other_loadings, by_shifted))
        through_mode = -mode.second * pattern.product(loadings, adjoint)
        by_loading += through_mode * effects - mode.first * adjoint.take(pattern.effects)
        return Integral(exact.loss - approximate.loss, by_shifted + through_mode, by_loading)


class Propagation:
    """Expectation propagation for the rows of `integrator`, starting from the last call's sites."""

    def __init__(self, integrator: EffectIntegrator, cells: Cells) -> None:
        self._integrator = integrator
        self._order = cells.order
        self._starts = cells.starts
        self._cell_of_row = np.repeat(np.arange(len(cells.starts) - 1), np.diff(cells.starts))
        self._first_rows = cells.order[cells.starts[:-1]]
        self._pattern = integrator.pattern.take(self._first_rows)
        self._outcomes = integrator.outcomes.take(self._order)
        # Under a log-concave likelihood, only rounding could give a site a negative precision.
        self._least_precision = 0.0 if integrator.outcomes.link.is_log_concave else -np.inf
        self._sites: Floats | None = None

    def __call__(self, predictors: Floats, loadings: Floats) -> Integral:
        """The integral, for fixed predictors (rows,) and loadings (effects of a row, rows).

        The approximation is stationary in the sites, so its derivatives hold them fixed.
        """
        by_predictor = np.zeros_like(predictors)
        by_loading = np.zeros_like(loadings)
        if (sweep := self._converged(predictors, loadings)) is None:
            return Integral(np.inf, by_predictor, by_loading)
        by_predictor[self._order] = sweep.by_row
        by_loading[:, self._first_rows] = sweep.by_loading  # a cell's rows have the same columns
        return Integral(sweep.loss, by_predictor, by_loading)

    def posterior(self, predictors: Floats, loadings: Floats) -> Posterior:
        """The effects' distribution, at a point where the integral is finite."""
        sweep = self._converged(predictors, loadings)
        assert sweep is not None
        return sweep.posterior

    def _converged(self, predictors: Floats, loadings: Floats) -> _Sweep | None:
        """The fixed point, from the last sites or else from Laplace's. None if neither finds it."""
        sweep = None if self._sites is None else self._iterate(self._sites, predictors, loadings)
        if sweep is None:
            sweep = self._iterate(self._laplace_sites(predictors, loadings), predictors, loadings)
        if sweep is not None:
            self._sites = sweep.sites
        return sweep

    def _laplace_sites(self, predictors: Floats, loadings: Floats) -> Floats:
        """The second-order expansion of each cell's log-likelihood about the mode."""
        mode = self._integrator.mode(predictors, loadings, tol=0.1)
        precisions = np.maximum(mode.second, 0.0)
        shifts = precisions * (mode.linear_predictors - predictors) - mode.first
        return np.array([self._cell_sums(rows[self._order]) for rows in (precisions, shifts)])

    def _cell_sums(self, values: Floats) -> Floats:
        """The sum in each cell of values whose rows are in the cells' order."""
        return np.add.reduceat(values, self._starts[:-1])

    def _iterate(self, sites: Floats, predictors: Floats, loadings: Floats) -> _Sweep | None:
        """Sweep until the sites settle. None if they do not.

        Anderson's (1965) acceleration starts each sweep from that mixture of the last few results
        whose changes cancel best.
        """
        predictors = predictors[self._order]
        loadings = loadings.take(self._first_rows, axis=1)
        recent: deque[_Sweep] = deque(maxlen=_REMEMBERED_SWEEPS)
        for _ in range(_MOST_SWEEPS):
            with np.errstate(all="ignore"):
                sweep = self._sweep(sites, predictors, loadings)
            if sweep is None:
                return None
            if np.abs(sweep.change).max() < _TOLERANCE:
                return sweep
            recent.append(sweep)
            sites = sweep.sites
            if len(recent) > 1:
                steps = np.diff([earlier.change for earlier in recent], axis=0)
                shares = np.linalg.lstsq(steps @ steps.T, steps @ sweep.change, rcond=1e-12)[0]
                moves = np.diff([earlier.sites for earlier in recent], axis=0)
                mixed = sites - np.tensordot(shares, moves, 1)
                sites = np.where(mixed[0] >= self._least_precision, mixed, sites)
        return None

    def _sweep(self, sites: Floats, predictors: Floats, loadings: Floats) -> _Sweep | None:
        """All sites updated at once, from the same posterior. None if anything overflows."""
        pattern = self._pattern
        precisions, shifts = sites
        factor = PrecisionFactor(pattern, loadings, precisions)
        effects = factor.solve(pattern.sums(loadings, shifts))
        if not np.isfinite(effects.sum() + factor.pivots.sum()):
            return None
        covariances = factor.inverse()
        means = pattern.product(loadings, effects)
        with_effects, variances = pattern.covariances(loadings, covariances)

        # Take each cell's own site out of the posterior of its s, which leaves the cavity.
        cavity_share = 1 - precisions * variances  # the cavity's share of the precision of s
        cavity_means = (means - variances * shifts) / cavity_share
        cavity_variances = variances / cavity_share + _LEAST_VARIANCE
        deviations = np.sqrt(cavity_variances)
        modes = (means - cavity_means) / deviations
        if not np.isfinite(modes.sum()):
            return None

        cells = self._cell_of_row
        loss, by_row, by_deviation = Quadrature(
            self._outcomes,
            predictors + cavity_means[cells],
            deviations[cells],
            self._starts,
            modes,
            1 / cavity_share,
        ).integral()
        # The log-integral's first two derivatives by the cavity's mean give the new site.
        first = -self._cell_sums(by_row)
        minus_second = np.maximum(
            first**2 + self._cell_sums(by_deviation) / deviations, self._least_precision
        )
        updated = np.array([minus_second, first + minus_second * cavity_means])
        updated /= 1 - cavity_variances * minus_second

        # Each site is scaled to have the same integral against its cavity as the likelihood has.
        precision_ratios = 1 + precisions * cavity_variances
        exponents = shifts * (2 * cavity_means + cavity_variances * shifts)
        exponents -= precisions * cavity_means**2
        loss += (exponents / precision_ratios - np.log(precision_ratios)).sum() / 2
        loss += (factor.log_determinant() - shifts @ means) / 2

        by_loading = precisions * with_effects
        by_loading -= (shifts - precisions * means) * effects.take(pattern.effects)
        in_precision, in_shift = updated - sites
        in_moments = in_precision * variances, (in_shift - means * in_precision) * variances**0.5
        # A cell of very many trials outweighs its cavity, which leaves its site fewer digits.
        change = (np.minimum(1e3 * cavity_share, 1.0) * in_moments).ravel()
        if not np.isfinite(loss + change.sum()):
            return None
        posterior = Posterior(effects, covariances)
        return _Sweep(updated, change, float(loss), by_row, by_loading, posterior)
