"""The random terms of a mixed model, and the checks that the data can estimate their variances.

A *grouping* is one random term: a set of groups, and the columns whose coefficients vary by group.
In the checks, `labels` and `weights` have an entry for each row, in the groupings' order.
"""

import math
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.model.families.memberships import GroupMembership, is_nested, renumbered


class Grouping:
    """One random term, such as (1 + x | ward), with its rows in the sorted `order`.

    It has `count` groups, each with `width` effects. Its `columns`, of shape (width, rows), are the
    `given_columns` mixed by `whitening`, which makes their weighted mean products the identity.
    `weights` are those of the sorted rows, so that a row of counts stands for all its trials.

    `lower` has the rows and columns of the free entries in the root of its effects' covariance: the
    lower triangle. Uncorrelated effects have only the diagonal, and their columns are only scaled.
    """

    def __init__(self, groups: GroupMembership, order: Ints, weights: Floats) -> None:
        self.name = groups.name
        self.codes = renumbered(groups.codes).take(order)
        self.count = int(self.codes.max()) + 1
        self.width = groups.columns.shape[1]
        self.given_columns = np.ascontiguousarray(groups.columns.take(order, axis=0).T)
        weighted: Floats = self.given_columns * np.sqrt(weights / weights.sum())
        upper = np.asarray(np.linalg.qr(weighted.T, mode="r"))
        lengths = np.linalg.norm(upper, axis=0)
        if len(upper) < self.width or (np.abs(upper.diagonal()) <= 1e-10 * lengths).any():
            raise InputError(
                f"The terms that vary by {self.name!r} are aliased with each other, or are always "
                "zero. Leave one out."
            )
        self.whitening = linalg.solve_triangular(upper, np.diag(np.sign(upper.diagonal())))
        self.lower = np.tril_indices(self.width)
        self.is_correlated = not groups.is_diagonal
        if groups.is_diagonal:
            self.whitening = np.diag(1 / lengths)
            self.lower = np.arange(self.width), np.arange(self.width)
        self.columns: Floats = np.dot(self.whitening.T, self.given_columns)
        self.label = groups.label

    @cached_property
    def example_rows(self) -> Ints:
        """One row of each group."""
        rows = np.empty(self.count, np.intp)
        rows[self.codes] = np.arange(len(self.codes))
        return rows

    def loadings(self, root: Floats) -> Floats:
        """The rows' loadings on standard normal effects, given a root of their covariance."""
        return np.asarray(np.dot(root.T, self.columns))

    def triangle(self, entries: Floats) -> Floats:
        """The lower triangle that has these entries."""
        triangle = np.zeros((self.width, self.width))
        triangle[self.lower] = entries
        return triangle


def _rarer_outcomes(codes: Ints, labels: Ints, weights: Floats) -> Floats:
    """How many observations each group has outside its commonest class."""
    totals = [np.bincount(codes, weights * (labels == k)) for k in range(int(labels.max()) + 1)]
    return np.asarray(np.sort(totals, axis=0)[:-1].sum(axis=0))


def are_small(codes: Ints, labels: Ints, weights: Floats) -> bool:
    """Whether the groups have too few of their rarer outcomes for their effects to look normal.

    That is so if the median group has fewer than four, or if over a tenth of the groups have none.
    """
    rarer = _rarer_outcomes(codes, labels, weights)
    return bool(np.median(rarer) < 4 or np.mean(rarer == 0) > 0.1)


def require_estimable(groupings: list[Grouping], labels: Ints, weights: Floats) -> None:
    """Raise InputError if a variance cannot be estimated, or two cannot be told apart."""
    for grouping in groupings:
        name = grouping.name
        codes = grouping.codes
        if grouping.count < 2:
            raise InputError(f"A random effect needs two groups or more, and {name!r} has one.")
        if np.bincount(codes, weights).max() <= 1:
            raise InputError(
                f"Each group of {name!r} has one observation, which cannot show how groups differ."
            )
        if not _rarer_outcomes(codes, labels, weights).any():
            classes = "both classes" if labels.max() < 2 else "two classes"
            raise InputError(
                f"No group of {name!r} has {classes}, so the variance by {name!r} has no finite "
                "estimate. Fit one row for each group instead."
            )
    for first, second in combinations(groupings, 2):
        if first.count == second.count and is_nested(first.codes, second.codes):
            columns = np.vstack([first.columns, second.columns])
            if np.linalg.matrix_rank(columns @ columns.T, rtol=1e-10) == len(columns):
                continue
            if first.name != second.name:
                raise InputError(
                    f"{first.name!r} and {second.name!r} give the same groups the same effect, so "
                    "their variances cannot be told apart. Leave one out."
                )
            raise InputError(
                f"The terms of {first.label} and {second.label} overlap, so their variances "
                "cannot be told apart. A category's levels add up to the intercept, so write both "
                "in one term, with one bar or two."
            )


def require_identified(groupings: list[Grouping], labels: Ints, weights: Floats) -> None:
    """Refuse more variance parameters than there are correlations between a group's occasions.

    One outcome of 0 or 1 says nothing of its own variance. So if each group is seen at most once
    on each of the same m occasions, the data hold only m (m - 1) / 2 such numbers. With three
    classes or more, the common thresholds also show m - 1 ratios of the occasions' variances.
    """
    for name in dict.fromkeys(grouping.name for grouping in groupings):
        terms = [grouping for grouping in groupings if grouping.name == name]
        if sum(term.width for term in terms) == 1 and np.ptp(terms[0].given_columns) == 0:
            continue  # one occasion, on which `require_estimable` has found a group seen twice
        columns = np.vstack([term.given_columns for term in terms])
        occasions = np.unique(columns.T, axis=0, return_inverse=True)[1]
        count = int(occasions.max()) + 1
        n_ratios = count - 1 if labels.max() > 1 else 0
        if math.comb(count, 2) + n_ratios >= sum(len(term.lower[0]) for term in terms):
            continue
        if np.bincount(terms[0].codes * count + occasions, weights).max() <= 1:
            raise InputError(
                f"Each group of {name!r} has at most one observation at each of {count} values of "
                f"the terms in {' + '.join(term.label for term in terms)}, which cannot show how "
                f"slopes vary. Write (1 | {name})."
            )
