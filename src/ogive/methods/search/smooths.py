"""A model as a sum of smooths, each a shape on a grid with a prior variance."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.methods.search.axes import Grid
from ogive.methods.search.rows import Rows, node_count
from ogive.numerics.kernels.grids import accumulate as share_out
from ogive.numerics.kernels.threads import each, total

# While the rows' curvature is at most so many times a prior's, the prior dwarfs single rounding.
_MOST_SHARPENING = 1e5
_CHUNK_ENTRIES = 64_000  # of the design, which stay in the cache while every grid reads them


@dataclass(eq=False)
class Smooth:
    """The function whose values at the nodes are `basis @ coef.T`.

    A smooth without a basis is wide: it has a coefficient for each of very many levels, and is
    left out of all matrices.
    """

    grid: Grid
    shape: str
    basis: Floats | None
    variance: float
    coef: Floats
    #: Whether the search added it.
    added: bool = False
    #: The factor by which dependence within clusters overstates what the rows say about it. To
    #: divide the loss by it is to multiply the prior's precision, which leaves other smooths alone.
    design_effect: float = 1.0

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that it reads."""
        return tuple(axis.column for axis in self.grid)

    def values(self, coef: Floats) -> Floats:
        """A row for each node and a column for each score."""
        return coef.T.copy() if self.basis is None else self.basis @ coef.T

    def gather(self, node_sums: Floats) -> Floats:
        """Sums by node as sums by coefficient: `values` transposed."""
        return node_sums.mT if self.basis is None else node_sums.mT @ self.basis


def slices(smooths: Sequence[Smooth]) -> list[slice]:
    """Where each smooth's coefficients stand among all."""
    ends = accumulate((smooth.coef.shape[1] for smooth in smooths), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


def coefficients(smooths: Sequence[Smooth]) -> Floats:
    """All coefficients, with a row for each score."""
    return np.hstack([smooth.coef for smooth in smooths])


def precisions(smooths: Sequence[Smooth]) -> Floats:
    """The strength of each coefficient's prior, against the loss of independent rows."""
    widths = [smooth.coef.shape[1] for smooth in smooths]
    return np.repeat([smooth.design_effect / smooth.variance for smooth in smooths], widths)


def assign(smooths: Sequence[Smooth], coef: Floats) -> None:
    """Give each smooth its part of `coef`."""
    for smooth, place in zip(smooths, slices(smooths), strict=True):
        smooth.coef = coef[:, place]


def node_values(smooths: Sequence[Smooth], coef: Floats) -> dict[Grid, Floats]:
    """The sum of the smooths on each grid."""
    tables: dict[Grid, Floats] = {}
    for smooth, place in zip(smooths, slices(smooths), strict=True):
        tables[smooth.grid] = tables.get(smooth.grid, 0.0) + smooth.values(coef[:, place])
    return tables


def grams(
    rows: Rows,
    smooths: Sequence[Smooth],
    curvatures: Floats,
    grids: Sequence[Grid] = (),
    known: int = 0,
) -> Floats:
    """For each score, the weighted products of the smooths' design columns with themselves, and
    below them those with the nodes of `grids`. The first `known` rows are left out.

    They are in single precision where the priors make that safe.
    """
    places = slices(smooths)
    width = places[-1].stop
    tops = list(accumulate(map(node_count, grids), initial=width - known))
    step = max(128, _CHUNK_ENTRIES // width)
    loosest = max((b.variance for b in smooths if b.shape != "intercept"), default=0)
    is_safe = curvatures.sum(axis=0).max() * loosest < _MOST_SHARPENING
    precision: type = np.float32 if is_safe else np.float64
    bases: list[Floats] = [np.asarray(smooth.basis, precision) for smooth in smooths]

    def of_rows(chosen: Ints, k: int) -> Floats:
        sums = np.zeros((tops[-1], width), precision)
        for low in range(0, len(chosen), 8 * step):
            part = chosen[low : low + 8 * step]
            design: Floats = np.zeros((len(part), width), precision)
            roots = np.sqrt(curvatures[part, k, None], dtype=precision)
            for smooth, basis, place in zip(smooths, bases, places, strict=True):
                rows.interpolate(smooth.grid, basis, design, part, place.start)
            design *= roots
            sums[: tops[0]] += design[:, known:].T @ design
            design *= roots
            located = [rows.on(grid, part) for grid in grids]
            for first in range(0, len(part), step):
                tile = slice(first, first + step)
                for (u, v, size), (top, end) in zip(located, pairwise(tops), strict=True):
                    share_out(u[tile], v[tile], size, design[tile], sums[top:end])
        return sums

    def of_score(k: int) -> Floats:
        chosen = np.flatnonzero(curvatures[:, k])
        # Each share of the rows holds a whole matrix of sums, so there are few.
        shares = np.array_split(chosen, 1 if len(chosen) < 10_000 else 4)
        summed: Floats = total(lambda share: of_rows(share, k), shares)
        return summed

    return np.stack(each(of_score, range(rows.outputs)))
