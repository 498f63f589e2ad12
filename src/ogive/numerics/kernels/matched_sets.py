"""The exact conditional likelihood of matched sets.

A set's rows are decided in turn, each given how many cases are still to be placed. Those chances
come from ratios of successive elementary symmetric polynomials, which cannot overflow. A set costs
rows times cases, as in Gail, Lubin and Rubinstein (1981).
"""

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel

_REACH = 300.0  # in log-odds, beyond which a row is surely in or out


@kernel
def conditional_likelihood(
    scores: Floats,
    starts: Ints,
    cases: Ints,
    rows: Floats,
    losses: Floats,
    chances: Floats,
    halves: Floats,
) -> None:
    """For sets whose rows lie together, with their `cases` first.

    `losses` gets each set's, and `chances` each row's of being a case and of not being one. If the
    design's `rows` are given, `halves` gets H such that rows' H + H' rows is the Hessian.
    """
    width, most, room = rows.shape[1], 0, 0
    for s in range(len(cases)):
        size = starts[s + 1] - starts[s]
        most, room = max(most, size), max(room, (size + 1) * cases[s] + 1)
    odds, ratios, reached = np.empty(most), np.empty(room), np.empty(cases.max() + 1)
    # For each number of cases still needed: the earlier cases' rows, summed, times its chance.
    sums = np.empty((len(reached), width))
    for s in range(len(cases)):
        low, size, count = starts[s], starts[s + 1] - starts[s], cases[s]
        cutoff, least, loss = scores[low], scores[low], 0.0
        for row in range(low, low + size):
            cutoff, least = max(cutoff, scores[row]), min(least, scores[row])
        if cutoff - least > _REACH:  # then the scores near that of the last likely case must count
            cutoff = np.sort(scores[low : low + size])[size - count]
        for j in range(size):
            lead = scores[low + j] - cutoff
            odds[j] = np.exp(min(max(lead, -_REACH), _REACH))
            loss += max(lead - _REACH, 0.0) - (lead if j < count else 0.0)
        for k in range(count + 1):
            ratios[size * count + k], reached[k] = 0.0, k == count
            for c in range(width):
                sums[k, c] = 0.0
        for j in range(size - 1, -1, -1):
            here, later = j * count, (j + 1) * count
            ratios[here] = ratios[later] + odds[j]
            for k in range(1, count):
                fewer = ratios[later + k - 1]
                ratios[here + k] = (ratios[later + k] + odds[j]) * (fewer / (fewer + odds[j]))
        for k in range(count):
            loss += np.log(ratios[k])
        losses[s] = loss
        for j in range(size):
            row, case, control = low + j, 0.0, reached[0]
            for c in range(width):
                halves[row, c] = 0.0
            for need in range(1, count + 1):
                ratio = ratios[(j + 1) * count + need - 1]
                taken, passed = odds[j] / (odds[j] + ratio), ratio / (odds[j] + ratio)
                chance = reached[need]
                case, control = case + chance * taken, control + chance * passed
                for c in range(width):
                    halves[row, c] += taken * sums[need, c]
                    sums[need - 1, c] += taken * (sums[need, c] + chance * rows[row, c])
                    sums[need, c] *= passed
                reached[need - 1] += chance * taken
                reached[need] = chance * passed
            chances[row, 0], chances[row, 1] = case, control
        for row in range(low, low + size if width else low):
            for c in range(width):
                halves[row, c] += chances[row, 0] * (rows[row, c] - sums[0, c]) / 2
