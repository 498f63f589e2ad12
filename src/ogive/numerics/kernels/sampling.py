"""Drawing rows in proportion to their importance, evenly along the table."""

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel


def draw_by_step(mass: Floats, step: float, seed: int = 0) -> tuple[Ints, Floats]:
    """Rows drawn with chance min(1, mass / step), and the weights that undo the drawing."""
    chosen = np.empty(len(mass), np.intp)
    chosen = chosen[: _draw(mass, step, seed, chosen)]
    return chosen, np.maximum(1.0, step / mass[chosen])


def draw(mass: Floats, count: float, seed: int = 0) -> tuple[Ints, Floats]:
    """The same for about `count` rows. A count of all takes those that have any mass."""
    if count >= len(mass):
        chosen = np.flatnonzero(mass > 0)
        return chosen, np.ones(len(chosen))
    return draw_by_step(mass, max(mass.sum() / count, 1e-300), seed)


@kernel
def _draw(mass: Floats, step: float, seed: int, chosen: Ints) -> int:
    """Choose each row with chance min(1, mass / step); return how many went into `chosen`.

    One row is drawn from each stretch of `step` mass, so sorted data are covered evenly, and at
    a pseudo-random place in it, so periodic data are too. `seed` fixes those places.
    """
    count = 0
    state = seed
    passed = 0.0
    stretch = 0
    mark = 0.5 * step
    for i in range(len(mass)):
        if mass[i] >= step:
            chosen[count] = i
            count += 1
            continue
        passed += mass[i]
        if passed > mark and mass[i] > 0:
            chosen[count] = i
            count += 1
            stretch += 1
            state = (state * 1103515245 + 12345) & 0x7FFFFFFF
            mark = (stretch + state / 2.0**31) * step
    return count
