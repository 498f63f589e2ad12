"""Subsamples of rows, drawn with probability about proportional to each row's importance.

The rows' importances are laid end to end and cut into equal strata, and one row is drawn from each
stratum. So a sorted table is covered evenly. The place within a stratum is pseudo-random, so a
periodic table is too. The same `seed` gives the same rows.
"""

from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel

# A linear congruential generator of 31 bits.
_MULTIPLIER: Final = 1103515245
_INCREMENT: Final = 12345
_MASK: Final = 0x7FFFFFFF


def draw(importance: Floats, count: float, seed: int = 0) -> tuple[Ints, Floats]:
    """Draw about `count` distinct rows, and return them with their inverse-probability weights.

    There are fewer if a few rows hold much of the importance, since each is drawn only once.
    If `count` is at least the number of rows, all rows of positive importance are taken.
    """
    if count >= len(importance):
        chosen = np.flatnonzero(importance > 0)
        return chosen, np.ones(len(chosen))
    return draw_by_step(importance, max(importance.sum() / count, 1e-300), seed)


def draw_by_step(importance: Floats, step: float, seed: int = 0) -> tuple[Ints, Floats]:
    """Draw each row with probability ``min(1, importance / step)``.

    It returns the rows in rising order, and their inverse-probability weights. Where two strata
    would draw one row, the second takes the next row instead. That favours small rows after large
    ones, so the sample serves for preconditioners and warm starts, and not for estimates.
    """
    chosen = np.empty(len(importance), np.intp)
    count = _choose_rows(importance, step, seed, chosen)
    chosen = chosen[:count]
    return chosen, np.maximum(1.0, step / importance[chosen])


@kernel
def _choose_rows(importance: Floats, step: float, seed: int, chosen: Ints) -> int:
    """Put in `chosen` each row of importance `step` or more, and one from each stratum of the rest.

    It returns their number.
    """
    count = 0
    state = seed
    cumulative = 0.0
    stratum = 0
    next_draw = 0.5 * step
    for i in range(len(importance)):
        if importance[i] >= step:  # certain to be drawn, so it takes no part in the strata
            chosen[count] = i
            count += 1
            continue
        cumulative += importance[i]
        if cumulative > next_draw and importance[i] > 0:
            chosen[count] = i
            count += 1
            stratum += 1
            state = (state * _MULTIPLIER + _INCREMENT) & _MASK
            next_draw = (stratum + state / 2.0**31) * step
    return count
