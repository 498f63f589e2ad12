"""Matched sets and discrete choice, by the likelihood given each set's number of cases."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import InputError, option
from ogive._util.limits import require_memory
from ogive.model.families.base import BlockLike, Family
from ogive.model.families.grouped import GroupedFamily
from ogive.model.families.memberships import SetMembership, renumbered
from ogive.numerics.kernels.matched_sets import conditional_likelihood
from ogive.numerics.kernels.threads import each, total
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.design import Design
from ogive.numerics.matrices.explicit import ExplicitMatrix, is_small, of_matrix

#: Of one set: its members times its cases, or its controls if they are fewer.
MOST_STEPS = 10**8
_RUN = 2**17  # cells of a design that are held at a time


class SetMembers:
    """The members of the sets that have both outcomes, set by set.

    Each set begins with its rarer outcome, and where that is not the event its scores change sign.
    """

    def __init__(self, sets: SetMembership, events: Ints, weights: Floats | None = None) -> None:
        codes, counts = renumbered(sets.codes), sets.counts
        sizes = np.bincount(codes, counts).astype(np.int64)
        cases = np.bincount(codes, events if counts is None else events * counts).astype(np.int64)
        is_flipped, fewer = 2 * cases > sizes, np.minimum(cases, sizes - cases)
        if (steps := (sizes * 1.0 * fewer).max()) > MOST_STEPS:
            worst = (sizes * 1.0 * fewer).argmax()
            raise InputError(
                f"A matched set has {sizes[worst]:,} members and {cases[worst]:,} cases, and their "
                f"product is limited to {MOST_STEPS:,}. Sets so large can be levels of a term."
            )
        require_memory(8 * steps + 64 * sizes[fewer > 0].sum(), "The matched sets")
        is_first = events != is_flipped.take(codes)
        order = np.argsort(2 * codes + ~is_first, kind="stable")
        order = order[(fewer > 0).take(codes.take(order))]
        #: The row of each member.
        self.rows = order if counts is None else order.repeat(counts[order].astype(np.intp))
        self.cases, self.sizes = fewer[fewer > 0], sizes[fewer > 0]
        self.starts = np.append(0, self.sizes.cumsum())
        self.signs = np.where(is_flipped[fewer > 0], -1.0, 1.0).repeat(self.sizes)
        self._is_first, self._n_rows = is_first.take(self.rows), len(codes)
        #: Each set's weight, which is the least of its members'.
        self.weights = np.ones(len(self.cases))
        if weights is not None and len(self.rows):
            own = (weights if counts is None else weights / np.maximum(counts, 1)).take(self.rows)
            self.weights = np.minimum.reduceat(own, self.starts[:-1])
        #: The same for each row, times its members.
        self.row_weights = np.bincount(self.rows, self.weights.repeat(self.sizes), len(codes))

    def _runs(self, width: int) -> list[slice]:
        """Runs of whole sets."""
        marks = np.arange(0, self.starts[-1], max(_RUN // width, 2 * width))
        ends = np.unique([*np.searchsorted(self.starts, marks), len(self.cases)])
        return [slice(*pair) for pair in pairwise(ends.tolist())]

    def _span(self, run: slice) -> slice:
        return slice(self.starts[run.start], self.starts[run.stop])

    def _decided(
        self, scores: Floats, run: slice, design: Design | None = None
    ) -> tuple[Floats, ...]:
        """The sets' losses and their members' chances; and with a design, its rows and halves."""
        starts, span = self.starts[run.start : run.stop + 1], self._span(run)
        own = scores.take(self.rows[span]) * self.signs[span]
        rows = np.empty((len(own), 0)) if design is None else design.block(self.rows[span])
        out = np.empty(len(starts) - 1), np.empty((len(own), 2)), np.empty_like(rows)
        conditional_likelihood(own, starts - starts[0], self.cases[run], rows, *out)
        return *out, rows

    def _by_row(
        self, scores: Floats, of_chances: Callable[[Floats, Mask], Floats], blank: float
    ) -> tuple[float, Floats]:
        """The loss, and for each row a signed function of its members' chances."""
        out = np.full(self._n_rows, blank)

        def of_run(run: slice) -> float:
            (losses, chances, *_), span = self._decided(scores, run), self._span(run)
            out[self.rows[span]] = of_chances(chances, self._is_first[span]) * self.signs[span]
            return float(losses @ self.weights[run])

        return sum(each(of_run, self._runs(4))), out

    def loss_and_derivatives(self, scores: Floats) -> tuple[float, Floats]:
        """The loss, and its slope by the score of one member of each row."""
        return self._by_row(scores, lambda p, first: np.where(first, -p[:, 1], p[:, 0]), 0.0)

    def losses(self, scores: Floats) -> Floats:
        """Each set's unweighted loss, in one of its rows, and 0 in the others."""
        out = np.zeros(self._n_rows)
        for run in self._runs(4):
            out[self.rows[self.starts[run]]] = self._decided(scores, run)[0]
        return out

    def log_odds(self, scores: Floats) -> Floats:
        """Those of each row's being a case; NaN in a set with only one outcome."""
        return self._by_row(scores, lambda p, _: np.log(p.clip(1e-300)) @ [1, -1], np.nan)[1]

    def hessian(self, scores: Floats, design: Design) -> Floats:
        """The sum over sets of the covariance of their cases' summed rows."""

        def of_run(run: slice) -> Floats:
            _, _, halves, rows = self._decided(scores, run, design)
            if (self.weights[run] != 1).any():
                halves *= self.weights[run].repeat(self.sizes[run])[:, None]
            return rows.T @ halves

        if not len(self.cases):  # as in a cluster whose sets each have one outcome
            return np.zeros((design.width, design.width))
        runs = self._runs(design.width)
        shares = [runs[k::8] for k in range(min(8, len(runs)))]  # which bounds the matrices held
        half: Floats = total(lambda some: sum(map(of_run, some)), shares)
        return half + half.T


def log_odds_within(scores: Floats, sets: SetMembership, events: Ints | None = None) -> Floats:
    """Each row's log-odds of being a case, given its set's `events`, or else that it has one."""
    if events is not None:
        return SetMembers(sets, events).log_odds(scores)
    one = np.zeros(len(scores), np.intp)
    one[np.unique(sets.codes, return_index=True)[1]] = 1
    found = SetMembers(sets, one).log_odds(scores)
    return np.where(np.isnan(found), np.inf, found)  # a row that is alone in its set


class ConditionalLogit(GroupedFamily):
    """Each set has its own intercept, which drops out (Breslow and Day, 1980; McFadden, 1974)."""

    name, title = "matched", "matched sets"
    has_intercept = False

    @classmethod
    def over(cls, family: Family, **settings: Any) -> Self:
        if not family.link.is_canonical:
            raise InputError(
                "Matched sets exist only under the logit link: under the "
                f"{family.link.name} link, conditioning on a set's number of cases does not remove "
                f"its intercept. Leave out {option('link')}, or give the sets random intercepts."
            )
        return super().over(family, **settings)

    def prepare(self, block: BlockLike) -> SetMembers:
        (sets,) = block.memberships
        assert isinstance(sets, SetMembership)
        return SetMembers(sets, block.targets.labels, block.weights)

    def informative_design(self, block: BlockLike) -> Design:
        """Each row less the first of its set, and zeros in the sets with only one outcome."""
        members, design = block.prepared, block.design
        if not len(members.rows):
            raise InputError("No matched set has both classes, so the sets tell nothing.")
        require_memory(8 * design.n_rows * design.width, "Comparing the rows of matched sets")
        firsts, matrix = np.arange(design.n_rows), np.empty((design.n_rows, design.width - 1))
        firsts[members.rows] = members.rows[members.starts[:-1]].repeat(members.sizes)

        def fill(rows: Ints) -> None:
            own, first = design.block(rows)[:, 1:], design.block(firsts[rows])[:, 1:]
            differences = np.subtract(own, first, out=matrix[rows[0] : rows[-1] + 1])
            differences[np.abs(differences) <= 1e-14 * np.abs(own)] = 0.0  # mere rounding

        each(fill, list(design.row_chunks()))
        return (
            ExplicitMatrix(matrix, numeric=design.is_numeric)
            if is_small(*matrix.shape)
            else Dense(matrix)
        )

    def block_loss_derivatives(self, block: BlockLike, coef: Floats) -> Floats:
        return np.asarray(
            block.prepared.loss_and_derivatives(self.linear_predictors_in(block, coef))[1][:, None]
        )

    def row_information(self, block: BlockLike, coef: Floats) -> tuple[Design, Floats]:
        """Each row about its set's mean. It is exact for pairs, and close for other sets."""
        members, (sets,) = block.prepared, block.memberships
        chances = np.abs(self.block_loss_derivatives(block, coef)[:, 0])
        sizes = np.bincount(sets.codes, np.bincount(members.rows, minlength=len(chances)))
        variances = chances * (1 - chances) * (sizes / np.maximum(sizes - 1, 1))[sets.codes]
        weights = block.weighted(variances)
        rows = block.design.block(np.arange(len(weights)))[:, 1:]
        totals = np.maximum(np.bincount(sets.codes, weights), 1e-300)
        for column in rows.T:
            column -= (np.bincount(sets.codes, weights * column) / totals)[sets.codes]
        return of_matrix(rows), variances[:, None, None]

    def loss_and_gradient(self, block: BlockLike, coef: Floats) -> tuple[float, Floats]:
        members = block.prepared
        loss, residuals = members.loss_and_derivatives(self.linear_predictors_in(block, coef))
        return loss, block.design.sums(residuals * members.row_weights)

    def hessian(
        self, block: BlockLike, coef: Floats, draws: int | None = None, rough: bool = False
    ) -> Floats:
        return np.asarray(
            block.prepared.hessian(self.linear_predictors_in(block, coef), block.design)
        )
