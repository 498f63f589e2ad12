"""Setting rows aside before anything is learned."""

import numpy as np

from ogive.analysis.observations import Observations
from ogive.errors import InputError


def split(rows: Observations, fraction: float, seed: int) -> tuple[Observations, Observations]:
    """Training and held-out rows, with the same share of every class."""
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    by_class = shuffled[np.argsort(rows.outcome.codes[shuffled], kind="stable")]
    counts = np.bincount(rows.outcome.codes)
    # Rounding the running total keeps the whole as near the fraction as each class is.
    quotas = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0)
    rank = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    held = np.zeros(len(rows), bool)
    held[by_class] = rank < np.repeat(np.minimum(quotas, counts - 1), counts)
    if not held.any():
        raise InputError(f"--holdout {fraction:g} of {len(rows):,} rows leaves none to hold out.")
    return rows.take(np.flatnonzero(~held)), rows.take(np.flatnonzero(held))
