"""Effect curves: what a column, or a pair of columns, adds to the linear predictor.

`effect` sums the terms of just those columns on a grid of their values, and centres the sum on its
training mean, as in the partial-effect plot of an additive model. The result also has the rows'
distribution and any confidence band, and is ready to draw.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, Literal

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.confidence import DEFAULT_CONFIDENCE, critical_value
from ogive._util.errors import InputError
from ogive.model.model import Model
from ogive.model.scenarios import Scenario, synthetic_inputs
from ogive.model.terms.design import Terms
from ogive.model.terms.inputs import Inputs
from ogive.numerics.kernels.vectors import count_at_most
from ogive.tables.formatting import listed

# By the number of columns: the grid's points, and the histogram's bins, along a numeric axis.
_POINTS: Final = {1: 200, 2: 60}
_BINS: Final = {1: 40, 2: 14}
_MOST_LEVELS: Final = 30


@dataclass(frozen=True, eq=False)
class Density:
    """A histogram of one or two columns: the share of the rows in each cell.

    `edges` has each numeric column's bin edges. A category has a cell for each level, and None.
    """

    edges: list[Floats | None]
    shares: Floats

    @classmethod
    def of(
        cls, values: Sequence[Floats], extents: Sequence[Floats | int], weights: Floats | None
    ) -> "Density":
        """The histogram of some columns' `values`, given each one's range or number of levels.

        The outermost bins also take the values beyond the range. Missing values are left out.
        """
        edges: list[Floats | None] = []
        shape = []
        cells: Ints = np.zeros(len(values[0]), np.intp)
        is_counted = np.ones(len(cells), bool)
        for column, extent in zip(values, extents, strict=True):
            if isinstance(extent, int):
                edges.append(None)
                shape.append(extent)
                bins: Ints = column.astype(np.intp)
                is_counted &= (bins >= 0) & (bins < extent)
            else:
                shape.append(_BINS[len(values)])
                edges.append(ends := np.linspace(extent[0], extent[-1], shape[-1] + 1))
                bins = count_at_most(ends[1:-1], column)
                is_counted &= ~np.isnan(column)
            cells = cells * shape[-1] + bins
        counts = is_counted if weights is None else is_counted * weights
        totals = np.bincount(cells * is_counted, counts, math.prod(shape)).reshape(shape)
        return cls(edges, totals / max(totals.sum(), 1e-300))


@dataclass(frozen=True, eq=False)
class Finding:
    """What the term search learned about one column or pair.

    `importance` is the standard deviation of its contribution to the linear predictor, over the
    training rows. `gain` is the log marginal likelihood that the model would lose without it. A
    column's `errors` are the root mean squared errors at its `knots` or levels, for each linear
    predictor.
    """

    name: str
    columns: tuple[str, ...]
    kind: Literal["line", "levels", "curve", "pair"]
    importance: float
    gain: float
    density: Density = field(repr=False)
    knots: Floats | None = field(default=None, repr=False)
    errors: Floats | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class EffectAxis:
    """The `points` along one column at which an effect is given: numbers, or codes of `levels`."""

    column: str
    points: Floats
    levels: list[str] | None = None
    is_date: bool = False


@dataclass(frozen=True, eq=False)
class Effect:
    """The contribution of one or two columns to the linear predictors, less its training mean.

    Attributes
    ----------
    scales
        The grid along each column.
    classes
        The name of each linear predictor.
    values
        The contribution, with an axis for each of `scales` and a last one for `classes`.
    density
        The rows' distribution over those columns.
    half_widths
        Those of a pointwise confidence band, in the shape of `values`; or None.
    missing
        The contribution of a missing value and of each special code, where they have terms of their
        own, under a name such as "missing" or "code 999".
    """

    scales: list[EffectAxis]
    classes: list[str]
    values: Floats
    density: Density
    half_widths: Floats | None
    missing: dict[str, Floats]


def effect(
    model: Model,
    columns: str | Sequence[str],
    findings: Sequence[Finding] = (),
    data: Any = None,
    confidence: float = DEFAULT_CONFIDENCE,
) -> Effect:
    """The sum of the terms that read just this column, or just these two.

    The range and density come from the term search's `findings`, or else from `data`. Only a single
    column among the `findings` gets a confidence band.
    """
    names = [columns] if isinstance(columns, str) else list(columns)
    coef, means = model.linear_parts()
    terms = model.terms
    own_terms = [(term, at) for term, at in terms.placed() if set(term.columns()) == set(names)]
    if not own_terms or len(set(names)) != len(names) or len(names) > 2:
        raise InputError(f"The model has no term of just {listed(names)}, as one column or two.")
    finding = next(
        (candidate for candidate in findings if set(candidate.columns) == set(names)), None
    )
    if finding is None and data is None:
        raise InputError(f"The effect of {listed(names)} needs data to take its range from.")
    names = list(finding.columns) if finding else names
    density = finding.density if finding else _density(terms, names, terms.read(model.table(data)))
    scales, density = _scales(terms, names, density, finding)

    def centred_contribution(inputs: Inputs) -> Floats:
        out = np.zeros((inputs.n_rows, len(coef)))
        for term, at in own_terms:
            out += terms.contribution(term, terms.lookup(term, coef[:, at]), inputs)
            out -= coef[:, at] @ means[at]
        return out

    mesh = np.meshgrid(*(scale.points for scale in scales), indexing="ij")
    grid = synthetic_inputs(
        terms, {name: points.ravel() for name, points in zip(names, mesh, strict=True)}
    )
    shape = (*mesh[0].shape, -1)
    half_widths = None
    missing = {}
    if finding and finding.errors is not None:
        knots = np.arange(len(finding.errors)) if finding.knots is None else finding.knots
        errors = [np.interp(scales[0].points, knots, column) for column in finding.errors.T]
        half_widths = critical_value(confidence) * np.column_stack(errors)
    for indicator in terms.indicators_of(names[0]) if len(names) == 1 else []:
        row = Scenario(model, Inputs(1)).setting_missing(indicator)
        missing[indicator.cause] = centred_contribution(row.inputs)[0]
    values = centred_contribution(grid).reshape(shape)
    return Effect(scales, model.linear_predictor_names, values, density, half_widths, missing)


def _density(terms: Terms, names: list[str], inputs: Inputs) -> Density:
    """The histogram of some columns over their whole range, without their missing values."""
    values: list[Floats] = []
    extents: list[Floats | int] = []
    for name in names:
        if name in terms.category:
            values.append(inputs.codes[name].astype(np.float64))
            extents.append(len(terms.category[name].levels))
            continue
        values.append(np.where(inputs.missing.get(name, False), np.nan, inputs.numbers[name]))
        if np.isnan(values[-1]).all():
            raise InputError(f"Column {name!r} is empty.")
        extents.append(np.array([np.nanmin(values[-1]), np.nanmax(values[-1])]))
    return Density.of(values, extents, None)


def _scales(
    terms: Terms, names: list[str], density: Density, finding: Finding | None
) -> tuple[list[EffectAxis], Density]:
    """Each column's grid, and the density over it. Only a category's commonest levels are kept."""
    scales = []
    shares = density.shares
    for axis, (name, edges) in enumerate(zip(names, density.edges, strict=True)):
        if edges is None:
            source = terms.category[name]
            codes = commonest(source.shares, _MOST_LEVELS)
            scales.append(EffectAxis(name, codes * 1.0, [source.levels[code] for code in codes]))
            shares = shares.take(codes, axis=axis)
            continue
        points = np.linspace(edges[0], edges[-1], _POINTS[len(names)])
        if finding and finding.knots is not None:
            points = np.union1d(points, finding.knots)
        scales.append(EffectAxis(name, points, is_date=terms.number[name].is_calendar))
    return scales, replace(density, shares=shares)


def commonest(shares: Floats | list[float], most: int) -> Ints:
    """The indices of the `most` largest shares, in ascending order of index."""
    return np.sort(np.argsort(np.negative(shares), kind="stable")[:most])
