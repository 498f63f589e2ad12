"""`find_terms`: from typed columns to a fitted model with curves and pairs.

Standard errors for the band about a column's effect, which allow for its bias.

The posterior takes the chosen shape as right. Where a faint curve was passed over, or a sharp one
smoothed, its band misses the truth in up to a quarter of studies. So each column is refitted by one
Newton step, freely and without a prior. How far that moves it estimates the bias.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.methods.independent_units import Units
from ogive.methods.search.axes import ALL, CONSTANT, Axis, Chosen, ColumnAxes, learn_column
from ogive.methods.search.candidates import Candidates
from ogive.methods.search.design_effects import dispersion
from ogive.methods.search.evidence import Posterior
from ogive.methods.search.rows import Rows, balanced_sample
from ogive.methods.search.smooths import Smooth, scores
from ogive.methods.search.stepwise import Search, make_monotone, straight_smooths
from ogive.methods.search.to_terms import as_terms, name_of
from ogive.model.effect_curves import Density, Finding
from ogive.model.families.nominal import Nominal
from ogive.model.terms.design import Terms
from ogive.numerics.kernels.threads import each
from ogive.numerics.optimize.objective import DEFAULT_TOL
from ogive.solve.linear import Solution
from ogive.tables.columns import Levels, Numbers

Typed = Mapping[str, Numbers | Levels]

# Terms are chosen on a sample of about this many cells, within these numbers of rows.
_SAMPLE_CELLS, _SAMPLE_ROWS = 1_500_000, (10_000, 50_000)


@dataclass
class Found:
    """A model's terms, their coefficients, and findings by falling importance."""

    terms: Terms
    solution: Solution
    findings: list[Finding]
    #: How many independent observations or clusters the evidence came from.
    n_units: int
    #: How many observations the rows count as, before each column's own design effect.
    evidence: float
    design_effects: dict[str, float]


def find_terms(
    columns: Typed,
    labels: Ints,
    family: Nominal,
    weights: Floats | None,
    units: Units,
    *,
    max_terms: int | None,
    allowed: Callable[[list[ColumnAxes]], Candidates],
    rare: float,
    signs: Mapping[str, int],
) -> Found:
    """Fit each column, and add the curves and pairs that the evidence supports.

    Levels that weigh less than `rare` are pooled. Evidence comes from the `units`, but the
    coefficients are those of the rows as they are weighted. `signs` bound some columns' slopes.
    """
    given = np.ones(len(labels)) if weights is None else weights
    weights = units.discounted(given)
    scale = _to_effective_size(weights, units)
    kept, (given, weights) = _merged(units, given, weights * scale)
    if kept is not ALL:
        columns, labels = {name: cells.take(kept) for name, cells in columns.items()}, labels[kept]
    clusters = units.groups[kept] if units.are_clusters else None
    size = int(np.clip(_SAMPLE_CELLS / (len(columns) * family.n_linear_predictors), *_SAMPLE_ROWS))
    chosen = balanced_sample(labels, family.n_classes, size, not family.link.is_canonical)
    learned = each(
        lambda name: learn_column(name, columns[name], weights, chosen, rare * scale),
        list(columns),
        parallel=len(labels) > 20_000,
    )

    def searched(weights: Floats) -> Search:
        candidates = allowed(learned)
        sample = Rows(labels, family, weights, chosen, clusters)
        search = Search(sample, straight_smooths(learned, sample))
        search.run(candidates, math.inf if max_terms is None else max_terms)
        if len(sample) < len(labels) or units.has_copies:
            as_given = given * (weights.sum() / given.sum())
            search.extend(Rows(labels, family, as_given), candidates)
        return search

    search, factor = searched(weights), 1.0
    if units.patterns is not None:
        # Only what the curves and pairs leave can be blamed on copies.
        derivatives = search.rows.exact_derivatives(scores(search.rows, search.smooths))
        fitted = search.current().degrees_of_freedom()
        factor = dispersion(
            search.rows, derivatives, fitted, units.patterns[kept], units.overdispersion
        )
        search = search if factor == 1 else searched(weights / factor)
    found = search.fit(DEFAULT_TOL, search.current())
    make_monotone(search, signs)
    terms, coef, means = as_terms(learned, search.smooths, search.rows)
    solution = Solution([coef], found.point.value, found.converged, found.history, means)
    n_units, effects = round(len(units) / factor), dict.fromkeys(columns, 1.0)
    for smooth in search.smooths[1:]:
        effects |= {name: max(effects[name], smooth.design_effect) for name in smooth.columns}
    evidence = float(weights.sum()) if units.are_clusters else n_units
    return Found(terms, solution, _findings(search, columns), n_units, evidence, effects)


def _merged(units: Units, *weights: Floats) -> tuple[Chosen, list[Floats]]:
    """One row for each set of equal rows that has weight, and their summed weights.

    A table and its table of counts thus give the same search, whatever the sample.
    """
    if units.are_clusters or units.are_rows:
        kept: Chosen = ALL if weights[0].all() else np.flatnonzero(weights[0])
        return kept, [each_row[kept] for each_row in weights]
    sums = [np.bincount(units.groups, each_row).astype(np.float64) for each_row in weights]
    first, present = np.unique(units.groups, return_index=True)[1], sums[0] > 0
    return first[present], [summed[present] for summed in sums]


def _to_effective_size(weights: Floats, units: Units) -> float:
    """The factor after which weights sum to Kish's (1965) effective number of observations.

    A row's weight is shared among the observations that it counts, so plain counts get 1.
    """
    relative = weights / weights.max()
    squares = relative @ (relative / np.where(units.counts > 0, units.counts, 1.0))
    if units.has_copies:  # a unit's weight is shared among its copies
        sums = np.bincount(units.groups, relative, len(units.sizes))
        squares = sums @ (sums / np.maximum(units.sizes, 1))
    return float(relative.sum() / squares / weights.max())


def _findings(search: Search, columns: Typed) -> list[Finding]:
    groups: dict[tuple[str, ...], list[Smooth]] = {}
    for smooth in search.smooths:
        if smooth.grid != (CONSTANT,):
            groups.setdefault(smooth.columns, []).append(smooth)
    posterior = search.current()
    bands = Bands(search.rows, search.smooths)
    findings = [
        _finding(smooths, search.sample, posterior, bands, columns) for smooths in groups.values()
    ]
    return sorted(findings, key=lambda finding: -finding.importance)


def _finding(
    smooths: Sequence[Smooth], rows: Rows, posterior: Posterior, bands: Bands, columns: Typed
) -> Finding:
    """What the smooths of one column or pair amount to."""
    values, shares = scores(rows, smooths), rows.weights / rows.weights.sum()
    importance = math.sqrt((shares @ (values - shares @ values) ** 2).mean())
    grid, added = smooths[0].grid, any(smooth.added for smooth in smooths)
    cells = [columns[axis.column] for axis in grid]
    places, extents = [], list[Floats | int]()
    for axis, column in zip(grid, cells, strict=True):
        if isinstance(column, Numbers):
            places.append(column.take(rows.chosen).quantities)
            extents.append(np.zeros(2) if axis.knots is None else axis.knots)
        else:
            places.append(rows.places(axis))
            extents.append(axis.size)
    density = Density.of(places, extents, rows.weights)
    name, names, gain = name_of(grid, added), smooths[0].columns, posterior.gain(smooths)
    if len(grid) == 2:
        return Finding(name, names, "pair", importance, gain, density)
    errors = posterior.errors([smooth for smooth in smooths if smooth.grid == grid], grid[0].mass)
    errors = bands.errors(grid[0], errors, max(smooth.design_effect for smooth in smooths))
    straight = "line" if isinstance(cells[0], Numbers) else "levels"
    kind = "curve" if added else straight
    return Finding(name, names, kind, importance, gain, density, grid[0].knots, errors)  # type: ignore[arg-type]


_DEGREE = 5  # of the polynomial in its ranks that refits a number
_NEIGHBOURHOOD = 0.12  # the share of the rows over which a number's squared bias is smoothed
_FLAT_PRIOR = 0.1  # a precision, which only keeps a level without events finite


class Bands:
    """For the model of some smooths, on the rows that they were fitted to."""

    def __init__(self, rows: Rows, smooths: Sequence[Smooth]) -> None:
        self._rows = rows
        self._gradients, self._curvatures = rows.exact_derivatives(scores(rows, smooths))

    def errors(self, axis: Axis, posterior_errors: Floats, design_effect: float) -> Floats:
        """sqrt(error² + bias²), of shape (nodes, scores). The error is the larger of two fits'."""
        gradient = self._rows.node_sums((axis,), self._gradients)
        refit = self._of_levels if axis.knots is None else self._of_number
        squared_biases, variances = refit(axis, gradient)
        variances *= self._rows.freedom * design_effect
        return np.asarray(np.sqrt(np.maximum(variances, posterior_errors**2) + squared_biases))

    def _of_levels(self, axis: Axis, gradient: Floats) -> tuple[Floats, Floats]:
        """Each level's squared step and its variance, both against the levels' mean."""
        variances = 1 / (self._rows.node_sums((axis,), self._curvatures) + _FLAT_PRIOR)
        steps = -gradient * variances
        centred = variances * (1 - 2 * axis.mass[:, None]) + axis.mass**2 @ variances
        return (steps - axis.mass @ steps) ** 2, centred.clip(0)

    def _of_number(self, axis: Axis, gradient: Floats) -> tuple[Floats, Floats]:
        """The same at each node. The squares are smoothed, or the band would pinch at each zero."""
        ranks = axis.mass.cumsum() - axis.mass / 2
        basis = np.polynomial.legendre.legvander(2 * ranks - 1, min(_DEGREE, axis.size - 1))
        grams = basis.T @ self._rows.node_grams((axis,), self._curvatures) @ basis
        covariances = np.linalg.inv(grams + _FLAT_PRIOR * np.eye(basis.shape[1]))
        centred = basis - axis.mass @ basis
        steps = -centred @ np.matvec(covariances, gradient.T @ basis).T
        kernel = np.exp(-(((ranks[:, None] - ranks) / _NEIGHBOURHOOD) ** 2) / 2) * axis.mass
        smoothed = kernel @ steps**2 / kernel.sum(axis=1, keepdims=True).clip(1e-300)
        return smoothed, np.vecdot(centred @ covariances, centred).T
