"""Adam, the stochastic gradient method of Kingma and Ba (2015), on mini-batches of rows.

It soon comes near a minimum, but the batches' noise keeps it from settling there. So it has no test
of convergence, and its caller decides when to stop.
"""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.optimize.objective import Objective

# A step is at most about _RATE * (|x| + _LEAST_SIZE) in each variable x. Steps in proportion to
# size let the large weights of a sharp bend grow quickly, while needless ones stay small.
_RATE: Final = 0.05
_LEAST_SIZE: Final = 0.1
# The share of each running mean that is kept at a step: the gradient's, and its square's.
_MOMENTUM: Final = 0.98
_SQUARES_MEMORY: Final = 0.99
_LEAST_STEPS: Final = 100  # in a round


def adam(
    batches: Sequence[Objective], start: Floats, rng: np.random.Generator
) -> Iterator[tuple[Floats, float]]:
    """Step with Nesterov's momentum, and after each round yield the mean point and the mean value.

    Each of `batches` estimates the whole objective. A round is the fewest passes over all of them,
    in random order, that take 100 steps. The mean of its points has far less noise than the last.
    """
    x = start.copy()
    mean_gradient = np.zeros_like(x)
    mean_square = np.zeros_like(x)
    n_passes = -(-_LEAST_STEPS // len(batches))
    n_steps = 0
    while True:
        order = np.concatenate([rng.permutation(len(batches)) for _ in range(n_passes)])
        sum_of_points = np.zeros_like(x)
        sum_of_values = 0.0
        for index in order:
            _, value, gradient = batches[index].evaluate(x)
            n_steps += 1
            mean_gradient += (1 - _MOMENTUM) * (gradient - mean_gradient)
            mean_square += (1 - _SQUARES_MEMORY) * (gradient**2 - mean_square)
            ahead = _MOMENTUM * mean_gradient + (1 - _MOMENTUM) * gradient
            # Both means started at zero, which biases them towards it.
            unbias = (1 - _SQUARES_MEMORY**n_steps) ** 0.5 / (1 - _MOMENTUM ** (n_steps + 1))
            x -= _RATE * unbias * (abs(x) + _LEAST_SIZE) * ahead / np.sqrt(mean_square + 1e-300)
            sum_of_points += x
            sum_of_values += value
        yield sum_of_points / len(order), sum_of_values / len(order)
