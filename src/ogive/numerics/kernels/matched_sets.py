"""The exact conditional likelihood of matched sets, with any number of cases in a set.

Given that a set has m cases, the probability that they are the observed ones is the product of
their odds exp(eta), divided by e_m: the sum of that product over all subsets of m rows, which is
an elementary symmetric polynomial of the odds.

The recursion keeps only the ratios e_(k+1) / e_k, which cannot overflow. From them follows the
probability that each row in turn is a case, given how many cases are still to be placed. A set
costs rows times cases, as in Gail, Lubin and Rubinstein (1981).
"""

from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel

# A row whose log-odds are further than this from its set's reference is surely a case or a control.
_MOST_LOG_ODDS: Final = 300.0


@kernel
def conditional_likelihood(
    eta: Floats,
    starts: Ints,
    cases: Ints,
    design_rows: Floats,
    losses: Floats,
    probabilities: Floats,
    hessian_halves: Floats,
) -> None:
    """Fill in each set's loss, each row's probability of being a case, and terms of the Hessian.

    Parameters
    ----------
    eta
        The linear predictors. A set's rows lie together, with its cases first.
    starts, cases
        Set s has the rows from ``starts[s]`` to ``starts[s + 1]``, and ``cases[s]`` cases.
    design_rows
        The design matrix X in the same order. It has no columns if the Hessian is not wanted.
    losses
        Gets minus each set's conditional log-likelihood.
    probabilities
        Shape (rows, 2). It gets each row's probability of being a case, and of being a control,
        given the number of cases in its set.
    hessian_halves
        In the shape of X. It gets an H such that X'H + H'X is the loss's Hessian.
    """
    width = design_rows.shape[1]
    largest_set = 0
    most_ratios = 0
    for s in range(len(cases)):
        size = starts[s + 1] - starts[s]
        largest_set = max(largest_set, size)
        most_ratios = max(most_ratios, (size + 1) * cases[s] + 1)
    odds = np.empty(largest_set)
    # At j * n_cases + k: the ratio e_(k+1) / e_k over the set's rows from j on.
    ratios = np.empty(most_ratios)
    # At k: the probability that k cases are still to be placed before the current row.
    p_needing = np.empty(cases.max() + 1)
    # At k: that probability times the expected sum of the earlier cases' rows of X.
    case_sums = np.empty((len(p_needing), width))

    for s in range(len(cases)):
        low = starts[s]
        size = starts[s + 1] - starts[s]
        n_cases = cases[s]

        # Odds are relative to the largest. If they range too widely, they are relative to the
        # m-th largest, since the rows near the last likely case are those that must not be clipped.
        reference = eta[low]
        smallest = eta[low]
        loss = 0.0
        for row in range(low, low + size):
            reference = max(reference, eta[row])
            smallest = min(smallest, eta[row])
        if reference - smallest > _MOST_LOG_ODDS:
            reference = np.sort(eta[low : low + size])[size - n_cases]
        for j in range(size):
            log_odds = eta[low + j] - reference
            odds[j] = np.exp(min(max(log_odds, -_MOST_LOG_ODDS), _MOST_LOG_ODDS))
            loss += max(log_odds - _MOST_LOG_ODDS, 0.0) - (log_odds if j < n_cases else 0.0)

        # Backwards through the rows, for the ratios. Their product over the whole set is e_m.
        for k in range(n_cases + 1):
            ratios[size * n_cases + k] = 0.0
            p_needing[k] = k == n_cases
            for c in range(width):
                case_sums[k, c] = 0.0
        for j in range(size - 1, -1, -1):
            here, later = j * n_cases, (j + 1) * n_cases
            ratios[here] = ratios[later] + odds[j]
            for k in range(1, n_cases):
                fewer = ratios[later + k - 1]
                ratios[here + k] = (ratios[later + k] + odds[j]) * (fewer / (fewer + odds[j]))
        for k in range(n_cases):
            loss += np.log(ratios[k])
        losses[s] = loss

        # Forwards through the rows, for their probabilities and their products with earlier cases.
        for j in range(size):
            row = low + j
            p_case = 0.0
            p_control = p_needing[0]
            for c in range(width):
                hessian_halves[row, c] = 0.0
            for needed in range(1, n_cases + 1):
                ratio = ratios[(j + 1) * n_cases + needed - 1]
                p_taken, p_passed = odds[j] / (odds[j] + ratio), ratio / (odds[j] + ratio)
                p_state = p_needing[needed]
                p_case = p_case + p_state * p_taken
                p_control = p_control + p_state * p_passed
                for c in range(width):
                    hessian_halves[row, c] += p_taken * case_sums[needed, c]
                    case_sums[needed - 1, c] += p_taken * (
                        case_sums[needed, c] + p_state * design_rows[row, c]
                    )
                    case_sums[needed, c] *= p_passed
                p_needing[needed - 1] += p_state * p_taken
                p_needing[needed] = p_state * p_passed
            probabilities[row, 0], probabilities[row, 1] = p_case, p_control

        # The Hessian is the covariance of the cases' sum of rows, whose mean is now case_sums[0].
        for row in range(low, low + size if width else low):
            for c in range(width):
                hessian_halves[row, c] += (
                    probabilities[row, 0] * (design_rows[row, c] - case_sums[0, c]) / 2
                )
