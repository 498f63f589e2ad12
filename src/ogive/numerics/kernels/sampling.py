"""Subsamples of rows, drawn with probability about proportional to each row's importance.

The rows' importances are laid end to end and cut into equal strata, and one row is drawn from each
stratum. So a sorted table is covered evenly. The place within a stratum is pseudo-random, so a
periodic table is too. The same `seed` gives the same rows.
"""

from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel, scalar

# A linear congruential generator of 31 bits.
_MULTIPLIER: Final = 1103515245
_INCREMENT: Final = 12345
_MASK_BITS: Final = 31
_MASK: Final = 2**_MASK_BITS - 1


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

    It returns the rows in rising order, and their inverse-probability weights.
    """
    chosen = np.empty(len(importance), np.intp)
    count = _choose_rows(importance, step, seed, chosen)
    chosen = chosen[:count]
    return chosen, np.maximum(1.0, step / importance[chosen])


@kernel
def _choose_rows(importance: Floats, step: float, seed: int, chosen: Ints) -> int:
    """Put in `chosen` each row of importance `step` or more, and one from each stratum of the rest.

    It returns their number. This is Deville's systematic sampling. A row that straddles two strata
    is drawn at most once, and its chance in the second makes up for that.
    """
    count = 0
    state = (seed * _MULTIPLIER + _INCREMENT) & _MASK
    place = state / (_MASK + 1) * step  # of the draw, within the current stratum
    start = 0.0  # of the row, likewise
    for i in range(len(importance)):
        is_drawn = importance[i] >= step  # for certain, so it takes no part in the strata
        if not is_drawn:
            end = start + importance[i]
            is_drawn = start <= place < end
            if end >= step:
                end -= step
                chance = 0.0 if is_drawn else end / start
                state = (state * _MULTIPLIER + _INCREMENT) & _MASK
                uniform = state / (_MASK + 1)
                if uniform < chance:
                    is_drawn = True
                    place = np.inf
                else:
                    place = end + (step - end) * (uniform - chance) / (1 - chance)
            start = end
        if is_drawn:
            chosen[count] = i
            count += 1
    return count


@scalar
def shuffle(order: Ints, seed: int) -> None:
    """Permute `order` in place, by Fisher and Yates's method. Only kernels can call this."""
    state = seed
    for last in range(len(order) - 1, 0, -1):
        state = (state * _MULTIPLIER + _INCREMENT) & _MASK
        other = (state * (last + 1)) >> _MASK_BITS
        order[last], order[other] = order[other], order[last]
