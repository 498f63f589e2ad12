"""The leverage of sampling units, which says how far a sandwich covariance can be trusted.

In coordinates where the information is the identity, let H be one unit's part of it. An eigenvalue
h of H is the share of the information along its eigenvector that this unit alone holds. There the
fit absorbs that share of the unit's residuals, so the sandwich is too small; and few such units
make it vary as an estimate with few degrees of freedom does. Units with no share over 1/50 do
neither, and are not kept.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats, Ints
from ogive.inference.covariance import Combinations
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood import Likelihood
from ogive.inference.sampling_units import SamplingUnits
from ogive.numerics.matrices.design import Design
from ogive.solve.objectives.data import Block

#: With this many units of equal leverage, the sandwich and the normal distribution cover.
MANY_UNITS = 50
_FEW_UNITS = 64  # whose pairs are affordable
_NEGLIGIBLE = 1e-9  # a share of the information
_WHOLE = 1 - 1e-7
_MOST_CELLS = 2**25  # of eigenvectors in one block; past it, only the heaviest units are kept
_CHUNK = 2**21  # cells of a temporary array

#: Gives a block's units, and for each row the weight of one of its observations.
UnitsOf = Callable[[Block], tuple[SamplingUnits, Floats]]


class _Unit(NamedTuple):
    """One unit's eigenvalues `shares`, and its eigenvectors as the rows of `axes`."""

    code: int
    copies: float
    weight: float
    shares: Floats
    axes: Floats


@dataclass(frozen=True, eq=False)
class Leverage:
    """The eigenvalues and eigenvectors of the units that have a large one.

    `shares`, `axes` and `owners` have a row for each eigenvalue. The other arrays have one for each
    unit, and `owners` indexes those.
    """

    #: R, such that R'R is the information, and its inverse.
    information_root: Floats
    covariance_root: Floats
    shares: Floats
    axes: Floats
    owners: Ints
    #: The units' numbers among the `SamplingUnits`, in rising order if there is one block.
    codes: Ints
    copies: Floats
    #: Each unit's sampling weight, on a scale where the mean is 1. A unit's score has that times
    #: its information for its variance.
    weights: Floats
    #: The same for all the units that were not kept.
    light_weight: float
    #: In a survey, each unit's stratum, and how many units that has.
    strata: tuple[Ints, Ints] | None = None

    @property
    def is_even(self) -> bool:
        """Whether no unit has a large share of anything."""
        return not len(self.shares)

    @property
    def undetermined(self) -> Floats:
        """The directions on which one unit has all the information, and so no residual."""
        return np.asarray(self.covariance_root @ self.axes[self.shares > _WHOLE].T)

    @cached_property
    def _odds(self) -> Floats:
        """h / (1 - h), or zero along a blind direction."""
        is_seen = self.shares <= _WHOLE
        return np.where(is_seen, self.shares / np.where(is_seen, 1 - self.shares, 1.0), 0.0)

    @cached_property
    def _starts(self) -> Ints:
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @cached_property
    def _slices(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise([*self._starts.tolist(), len(self.owners)])]

    def worst_bias(self) -> float:
        """The largest share of any combination's variance that the plain sandwich misses."""
        if self.is_even:
            return 0.0
        factors = (self.copies * np.maximum(self.weights, 1.0))[self.owners]
        losses = np.where(self.shares <= _WHOLE, self.shares**2 * factors, 0.0)
        scaled = self.axes * np.sqrt(losses)[:, None]
        gram = scaled.T @ scaled if len(scaled) > scaled.shape[1] else scaled @ scaled.T
        return float(linalg.eigvalsh(gram, subset_by_index=[len(gram) - 1] * 2)[0])

    def deleted(self, codes: Ints, scores: Floats) -> Floats:
        """Some clusters' scores as a fit without each would find them: (I - H)⁻¹ times the score.

        `linear_predictors` has a row for each of `codes`, which rise.
        """
        axis_codes = self.codes[self.owners]
        used = np.flatnonzero(np.isin(axis_codes, codes))
        rows = np.searchsorted(codes, axis_codes[used])
        along = np.vecdot((scores @ self.covariance_root)[rows], self.axes[used]) * self._odds[used]
        additions = np.zeros_like(scores)
        np.add.at(additions, rows, self.axes[used] * along[:, None])
        return np.asarray(scores + additions @ self.information_root)

    def degrees_of_freedom(self, combinations: Combinations) -> Floats:
        """Satterthwaite's degrees of freedom of each combination's jackknife variance."""
        whitened = np.atleast_2d(combinations @ self.covariance_root)
        if self.is_even:
            return np.full(len(whitened), np.inf)
        lengths = np.linalg.norm(whitened, axis=1, keepdims=True)
        directions = np.nan_to_num(whitened / np.where(lengths > 0, lengths, 1.0))[:, None, :]
        step = max(
            1, _CHUNK // (len(self.shares) + _FEW_UNITS * (_FEW_UNITS + len(self.information_root)))
        )
        chunks = np.split(directions, range(step, len(directions), step))
        return np.concatenate([*map(self._freedoms, chunks)])

    def denominator_df(self, combinations: Floats) -> float:
        """Those of the Wishart matrix that varies as much as several combinations' covariance does
        (Pustejovsky and Tipton, 2018)."""
        if self.is_even:
            return math.inf
        return float(
            self._freedoms(np.linalg.qr((combinations @ self.covariance_root).T).Q.T[None])[0]
        )

    def _freedoms(self, directions: Floats) -> Floats:
        """For sets of q orthonormal directions C, of shape (sets, q, parameters).

        If the model is right, a unit adds G = C H (I - H)⁻¹ C' to the jackknife on average. Scale C
        so that these sum to I. The degrees of freedom are then q (q + 1) over the summed variances
        of the jackknife's entries.
        """
        count = directions.shape[1]
        copies = self.copies[self.owners]
        along = directions @ self.axes.T
        light = np.eye(count) - (along * self.shares * copies) @ along.mT
        along *= np.sqrt(self.weights[self.owners])
        mean = (along * self._odds * copies) @ along.mT + self.light_weight * light
        sizes, turn = np.linalg.eigh(mean)
        along = turn.mT @ along / np.sqrt(sizes.clip(_NEGLIGIBLE))[..., None]
        is_few = np.ceil(self.copies - _NEGLIGIBLE).sum() <= _FEW_UNITS
        variance = self._exact_variance(along) if is_few else self._variance_bound(along)
        variance += self._variance_from_strata(along)
        with np.errstate(divide="ignore"):
            return np.asarray(count * (count + 1) / variance)

    def _by_unit(self, along: Floats, factors: Floats) -> Floats:
        """Each unit's sum of `factors` times the outer products, of shape (sets, units, q, q)."""
        if along.shape[1] == 1:
            return np.add.reduceat(along[:, 0] ** 2 * factors, self._starts, axis=1)[
                ..., None, None
            ]
        return np.stack([(along[..., k] * factors[k]) @ along[..., k].mT for k in self._slices], 1)

    def _exact_variance(self, along: Floats) -> Floats:
        """Bell and McCaffrey's (2002), from the covariances of all pairs of units' terms."""
        sets, count, _ = along.shape
        shifts = np.stack([(along[..., k] * self._odds[k]) @ self.axes[k] for k in self._slices], 1)
        flat = shifts.reshape(sets, -1, shifts.shape[-1])
        pairs = (flat @ flat.mT).reshape(sets, len(self.copies), count, -1, count).swapaxes(2, 3)
        n_pairs = np.outer(self.copies, self.copies) - np.diag(self.copies)
        own = self._by_unit(along, self._odds)
        between = (_product_variance(pairs, pairs) * n_pairs).sum(axis=(1, 2))
        return np.asarray(_product_variance(own, own) @ self.copies + between)

    def _variance_from_strata(self, along: Floats) -> float | Floats:
        """What centring adds: the products of a stratum's different units, over its size less 1."""
        if self.strata is None:
            return 0.0
        strata, sizes = self.strata
        own = self._by_unit(along, self._odds) / (sizes - 1)[:, None, None]
        order = np.argsort(strata, kind="stable")
        starts = np.flatnonzero(np.diff(strata[order], prepend=-1))
        sums = np.add.reduceat(own[:, order], starts, axis=1)
        together = _product_variance(sums, sums).sum(axis=1)
        return np.asarray(together - _product_variance(own, own).sum(axis=1))

    def _variance_bound(self, along: Floats) -> Floats:
        """An upper bound that needs no pairs. It is Welch's formula, and exact, for groups of alike
        units: each unit's square is divided by 1 - h."""
        own = self._by_unit(along, self._odds)
        enlarged = self._by_unit(along, self._odds * (1 + self._odds))
        return np.asarray(_product_variance(own, enlarged) @ self.copies)


def _product_variance(first: Floats, second: Floats) -> Floats:
    """tr(AB) + tr(A) tr(B), over the last two axes."""
    traces = [np.einsum("...ii", matrix) for matrix in (first, second)]
    return np.asarray(np.einsum("...ij,...ji", first, second) + traces[0] * traces[1])


def leverage_of(estimate: Estimate, units_of: UnitsOf) -> Leverage:
    """That of the units of an estimate's rows, in one pass over them."""
    likelihood = estimate.likelihood
    coef = likelihood.coefficients(estimate.point.x)
    pilot = likelihood.data.subsample
    root = _root(estimate, coef)
    whitening = linalg.solve_triangular(root, np.eye(len(root)))
    typical_weight = float(np.average(units_of(pilot)[1], weights=pilot.row_weights))
    candidates, weighted_trace = likelihood.reduce(
        partial(_candidates, coef, whitening, units_of, typical_weight)
    )
    mean_weight = weighted_trace / likelihood.size
    least = (1 + _NEGLIGIBLE) / MANY_UNITS
    kept = [u for u in candidates if u.shares[-1] * max(u.weight / mean_weight, 1) > least]
    copies = np.array([unit.copies for unit in kept])
    weights = np.array([unit.weight for unit in kept]) / mean_weight
    traces = copies * np.array([unit.shares.sum() for unit in kept])
    light_trace = likelihood.size - traces.sum()
    light_weight = (likelihood.size - traces @ weights) / light_trace if light_trace > 1e-6 else 1.0
    return Leverage(
        root,
        whitening,
        np.concatenate([np.empty(0), *(unit.shares for unit in kept)]),
        np.vstack([np.empty((0, len(root))), *(unit.axes for unit in kept)]),
        np.repeat(np.arange(len(kept)), np.array([len(unit.shares) for unit in kept], np.intp)),
        np.array([unit.code for unit in kept], np.intp),
        copies,
        weights,
        float(light_weight),
    )


def _root(estimate: Estimate, coef: Floats) -> Floats:
    """The root of the sum of the rows' information, which for matched sets is approximate."""
    likelihood = estimate.likelihood
    if likelihood.data.family.rows_are_independent:
        return estimate.information_root
    block = likelihood.data.in_memory
    design, curvatures = block.family.row_information(block, coef)
    gram = design.gram(np.arange(block.n_rows), block.weighted(curvatures[:, 0, 0]))
    return np.asarray(linalg.cholesky(likelihood.layout.restrict_matrix(gram)))


def _candidates(
    coef: Floats, whitening: Floats, units_of: UnitsOf, typical_weight: float, rows: Likelihood
) -> tuple[list[_Unit], float]:
    """A block's units whose total leverage is large, and the sum of leverage times weight."""
    block = rows.data.in_memory
    units, observation_weights = units_of(block)
    design, curvatures = block.family.row_information(block, coef)
    curvatures = curvatures * block.row_weights[:, None, None]
    covariance = whitening @ whitening.T
    spreads = Likelihood(block.with_design(design), rows.fit_intercept, rows.layout)
    row_leverages = np.einsum("ijk,ijk->i", curvatures, spreads.predictor_covariances(covariance))
    traces = units.totals(row_leverages)
    weighted_traces = units.totals(row_leverages * observation_weights)
    # Twice as many as are needed, since the mean weight is known only after all blocks.
    sizes = np.maximum(traces, weighted_traces / typical_weight)
    chosen = np.flatnonzero(sizes > 0.5 / MANY_UNITS)
    chosen = chosen[np.argsort(-sizes[chosen], kind="stable")]
    ranks = np.minimum(np.bincount(units.codes)[chosen] * len(coef), rows.size)
    chosen = np.sort(chosen[ranks.cumsum() * rows.size <= _MOST_CELLS])
    curvatures *= units.share_of_a_copy[units.codes, None, None]
    whitened = partial(_whitened_rows, design, curvatures, rows, whitening)
    candidates = [
        _Unit(code, units.copies[code], weighted_traces[code] / traces[code], shares, axes)
        for code, shares, axes in _decompositions(units.codes, chosen, whitened, coef.size)
    ]
    return sorted(candidates, key=lambda unit: unit.code), float(weighted_traces @ units.copies)


def _whitened_rows(
    design: Design, curvatures: Floats, likelihood: Likelihood, whitening: Floats, rows: Ints
) -> Floats:
    """Z of shape (rows times scores, parameters), such that Z'Z is these rows' part of H."""
    sizes, turn = np.linalg.eigh(curvatures[rows])
    roots = (turn * np.sqrt(sizes.clip(0))[:, None, :]).mT
    products = roots[..., None] * design.block(rows)[:, None, None, :]
    flat = products.reshape(len(rows) * roots.shape[1], -1)
    return np.asarray(likelihood.layout.restrict(flat) @ whitening)


def _decompositions(
    codes: Ints, chosen: Ints, whitened: Callable[[Ints], Floats], row_cells: int
) -> Iterator[tuple[int, Floats, Floats]]:
    """Each chosen unit's code, its eigenvalues in rising order, and its eigenvectors as rows."""
    members = np.flatnonzero(np.isin(codes, chosen))
    members = members[np.argsort(codes[members], kind="stable")]
    starts = np.searchsorted(codes[members], chosen)
    sizes = np.diff(starts, append=len(members))
    step = max(1, _CHUNK // (8 * row_cells))
    # Units of one size are decomposed together, since a call for each would take far longer.
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        for batch in np.array_split(alike, min(len(alike), -(-len(alike) * size // step))):
            rows = members[starts[batch, None] + np.arange(size)]
            parts = (whitened(part.ravel()) for part in np.split(rows, range(step, size, step), 1))
            stacks = (part.reshape(len(batch), -1, part.shape[1]) for part in parts)
            for code, shares, axes in zip(chosen[batch], *_eigenpairs(stacks), strict=True):
                if (is_real := shares > _NEGLIGIBLE).any():
                    yield int(code), shares[is_real], axes[is_real]


def _eigenpairs(stacks: Iterator[Floats]) -> tuple[Floats, Floats]:
    """Those of Z'Z for each of some units, given their rows Z in one or more stacks."""
    first = next(stacks)
    gram = sum(stack.mT @ stack for stack in stacks)
    if np.ndim(gram) or first.shape[1] >= first.shape[2]:
        shares, axes = np.linalg.eigh(gram + first.mT @ first)
        return shares, axes.mT
    _, roots, axes = np.linalg.svd(first, full_matrices=False)
    return roots[:, ::-1] ** 2, axes[:, ::-1]
