"""For crossed effects, the choice between an exact factor and Krylov methods with random probes.

Krylov methods are used where they are much quicker, and a trial shows that their noise is small.
The trial looks only at the groups, the columns that the effects multiply, and the rows' weights.
So models that differ in their fixed terms get the same probes, and their likelihoods the same
noise, which cancels in a test. A *grouping* is one random term, and A is the effects' precision.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.limits import require_memory
from ogive.model.families.memberships import is_nested
from ogive.model.families.mixed.groupings import Grouping
from ogive.model.families.mixed.precision import PrecisionFactor, SparsityPattern
from ogive.model.families.mixed.schur import DENSE_SHARE, KrylovSchur
from ogive.numerics.lanczos import draw_probes

# The numbers of crossed effects that are always exact; and that can be, in seconds for each factor.
_ALWAYS_EXACT: Final = 500
_MOST_EXACT: Final = 8000
_PROBE_COUNTS: Final = (16, 64, 256)
# The noise that is allowed: in a variance's estimate, as a share of its standard error; in any
# effect's conditional standard deviation, relative to that; and in the log-likelihood.
_ESTIMATE_NOISE: Final = 0.02
_EFFECT_NOISE: Final = 0.03
_LIKELIHOOD_NOISE: Final = 0.25
# The trial's working weight times an effect's variance: as under a standard deviation near 1.5.
_TRIAL_WEIGHT: Final = 0.4

# What an evaluation of the likelihood costs, in nanoseconds. The exact route's: for the cube of the
# crossed effects, and for a product of two entries, in sparse and in dense matrices.
_PER_CUBE: Final = 0.03
_PER_SPARSE_PRODUCT: Final = 2.0
_PER_DENSE_PRODUCT: Final = _PER_SPARSE_PRODUCT * DENSE_SHARE**2
# Krylov's for a probe and an entry of A, doubled, since the exact route is worth some waiting.
_PER_PROBE: Final = 15.0


def choose_probes(
    pattern: SparsityPattern, groupings: Sequence[Grouping], weights: Floats, prefers_exact: bool
) -> Floats | None:
    """The probes for a pattern's crossed effects, or None if they should be factored exactly.

    `weights` are the rows'. If it `prefers_exact`, only effects that are too many get probes.
    """
    size = pattern.n_crossed
    if size > _MOST_EXACT:
        counts = list(_PROBE_COUNTS)
    elif size <= _ALWAYS_EXACT or prefers_exact:
        counts = []
    else:
        affordable = _exact_cost(pattern) / (_PER_PROBE * len(pattern.rows))
        counts = [count for count in _PROBE_COUNTS if count < affordable]
    probes = None
    for count in counts:
        probes, is_precise = _trial(pattern, groupings, weights, count)
        if is_precise:
            return probes
    if size > _MOST_EXACT:
        return probes
    require_memory(32 * size**2, "The random effects")
    return None


def _exact_cost(pattern: SparsityPattern) -> float:
    """What forming the crossed effects' dense matrix, factoring it and inverting it cost."""
    size = pattern.n_crossed
    sparse = _PER_SPARSE_PRODUCT * np.square(pattern.coupling_lengths).sum()
    dense = _PER_DENSE_PRODUCT * pattern.split * size**2
    return float(_PER_CUBE * size**3 + min(sparse, dense))


def _trial(
    pattern: SparsityPattern, groupings: Sequence[Grouping], weights: Floats, count: int
) -> tuple[Floats, bool]:
    """Draw `count` probes, and say whether their results agree well with a second draw's."""
    loadings = np.vstack([grouping.columns for grouping in groupings])
    order = _related_together(groupings[pattern.n_nested :])
    rng = np.random.default_rng(0)

    def factor(probes: Floats) -> PrecisionFactor:
        return PrecisionFactor(pattern.with_probes(probes), loadings, _TRIAL_WEIGHT * weights)

    matrix = factor(np.empty((len(order), 0))).crossed
    assert isinstance(matrix, KrylovSchur)
    draws = [draw_probes(matrix.scaled_product, order, count, rng) for _ in range(2)]
    first, second = map(factor, draws)
    variances = first.inverse().take(pattern.starts[:-1])
    # A difference between two draws has twice the variance of one draw's error.
    errors = (variances - second.inverse().take(pattern.starts[:-1])) / np.sqrt(2)
    of_determinant = (first.log_determinant() - second.log_determinant()) / np.sqrt(2)
    by_grouping = (np.split(values, pattern.firsts[1:-1]) for values in (variances, errors))
    is_precise = (
        max(map(_estimate_noise, *by_grouping)) <= _ESTIMATE_NOISE
        and np.abs(errors / variances).max() / 2 <= _EFFECT_NOISE
        and abs(of_determinant) / 2 <= _LIKELIHOOD_NOISE
    )
    return draws[0], bool(is_precise)


def _estimate_noise(variances: Floats, errors: Floats) -> float:
    """How far `errors` in a grouping's diagonal v of A⁻¹ move its estimate, in standard errors.

    The log-determinant adds Σ(1 - v) to the score of the logarithm of the grouping's standard
    deviation, whose information is about 2 Σ(1 - v)².
    """
    # The errors' sum may be small by luck, but hardly their sum of squares.
    error = max(abs(errors.sum()), np.sqrt(2 * errors @ errors))
    return float(error / np.sqrt(2 * np.sum((1 - variances) ** 2)))


def _related_together(groupings: Sequence[Grouping]) -> Ints:
    """An order of some groupings' effects, in which those within one outermost group are adjacent.

    Such effects are strongly correlated, as a group's intercept and its slope are.
    """
    firsts = np.cumsum([0, *(grouping.count for grouping in groupings)])
    keys = []
    for inner in groupings:
        k = max(k for k, outer in enumerate(groupings) if is_nested(inner.codes, outer.codes))
        keys.append(np.repeat(firsts[k] + groupings[k].codes[inner.example_rows], inner.width))
    return np.argsort(np.concatenate(keys), kind="stable")
