"""Random bits that depend on a key and a seed alone."""

import numpy as np

from ogive._util.arrays import Array
from ogive.numerics.kernels.jit import kernel


@kernel
def scrambled(keys: Array, seed: np.uint64) -> Array:
    """64 bits for each unsigned key, whose high ones are SplitMix64's at that step."""
    result = np.empty(len(keys), np.uint64)
    for i in range(len(keys)):
        bits = keys[i] * np.uint64(0x9E3779B97F4A7C15) + seed
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        result[i] = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return result
