"""Drawing rows in proportion to their importance, evenly along the table."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.kernels import sampling


def draw_by_step(mass: Floats, step: float, seed: int = 0) -> tuple[Ints, Floats]:
    """Rows drawn with chance min(1, mass / step), and the weights that undo the drawing."""
    chosen = np.empty(len(mass), np.intp)
    chosen = chosen[: sampling.draw(mass, step, seed, chosen)]
    return chosen, np.maximum(1.0, step / mass[chosen])


def draw(mass: Floats, count: float, seed: int = 0) -> tuple[Ints, Floats]:
    """The same for about `count` rows. An infinite count takes all that have any mass."""
    return draw_by_step(mass, max(mass.sum() / count, 1e-300), seed)
