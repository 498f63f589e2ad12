"""Labelled rows in blocks that are streamed from files or spread over a cluster."""

import math
from collections.abc import Callable
from typing import Any, NoReturn, final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.model.families.base import Family
from ogive.numerics.chunks import Chunks, Combine, summed
from ogive.numerics.matrices.design import not_finite
from ogive.solve.objectives.data import Block, Data, Sample

_READING_COST = 40  # of an entry, in entries read from memory


def subsample_size(columns: int, budget: int) -> int:
    """How many rows a pilot has, given the bytes that a fit may use."""
    return max(2000, min(200_000, budget // (100 * columns)))


@final
class Partitioned(Data):
    """`blocks` holds datasets. `subsample` is an even sample, whose weights stand for all rows."""

    def __init__(self, blocks: Chunks, pilot: Block, n_rows: int, class_totals: Floats) -> None:
        self.blocks, self._pilot = blocks, pilot
        self.n_rows, self.class_totals = n_rows, class_totals
        self.family, self.shape = pilot.family, pilot.shape
        products = pilot.design.gram_cost * math.comb(self.n_classes, 2)
        is_cheap = products < _READING_COST * (pilot.design.row_cost + 4)
        self.hessian_is_free = is_cheap and math.prod(self.shape) <= 500
        self._column_sums: Floats | None = None
        self._last: tuple[Floats, tuple[Any, ...]] | None = None

    @classmethod
    def of(cls, blocks: Chunks, sample: Block, n_rows: int, totals: Floats) -> "Partitioned":
        """Given an even sample that has its rows' own weights."""
        pilot = sample.with_weights(sample.row_weights * (n_rows / sample.n_rows))
        return cls(blocks, pilot, n_rows, totals)

    @property
    def subsample(self) -> Block:
        return self._pilot

    @property
    def in_memory(self) -> Block:
        raise InputError("Work on single rows needs them in memory, not streamed or on a cluster.")

    def map(self, change: Callable[[Block], Block]) -> "Partitioned":
        blocks, pilot = self.blocks.map(change), change(self.subsample)
        return Partitioned(blocks, pilot, self.n_rows, self.class_totals)

    def reduce(self, function: Callable[[Block], Any], combine: Combine = summed) -> Any:
        return self.blocks.reduce(function, combine)

    def centred(self) -> "Partitioned":
        centre = self.subsample.centred().centre
        return self.map(lambda block: block.with_design(block.design.with_centre(centre)))

    def relabelled(self, family: Family, labels: Ints) -> "Partitioned":
        changed = self.map(lambda block: block.relabelled(family, labels))
        totals = np.bincount(labels, self.class_totals, family.n_classes)
        changed.class_totals = totals.astype(float)
        return changed

    def column_sums(self) -> Floats:
        if self._column_sums is None:
            self._column_sums = self.reduce(Block.column_sums)
        return self._column_sums

    def sample(self, size: int) -> Sample:
        return self.subsample_with_factors

    @property
    def subsample_with_factors(self) -> Sample:
        own = self.subsample.with_weights(self.subsample.row_weights / self.expansion)
        return Sample(own, self.expansion)

    def stand_in(self, coef: Floats) -> Block | None:
        """The pilot's ordinary rows and every long one. A fit to them saves hundreds of passes."""
        pilot, sizes, most = (
            self.subsample,
            self.subsample.design.typical_sizes,
            self.subsample.n_rows,
        )
        is_huge = pilot.design.has_extreme_value(sizes)
        ordinary = pilot.take(np.flatnonzero(~is_huge)) if is_huge.any() else pilot
        loss, gradient = self.loss_and_gradient(coef)
        is_steep = (np.abs(gradient) > 10 * self.class_totals.sum() * sizes).any()
        if not (ordinary.n_rows and (is_steep or loss > 1.5 * ordinary.loss_and_gradient(coef)[0])):
            return None

        def long_rows(block: Block) -> Block | None:
            rows = np.flatnonzero(block.design.has_extreme_value(sizes))[:most]
            return block.with_weights(block.row_weights).take(rows) if len(rows) else None

        def both(first: Block, second: Block) -> Block:
            return first.followed_by(second) if first.n_rows < most else first

        found: Block | None = self.reduce(long_rows, both)
        return None if found is None else ordinary.followed_by(found)

    def _sums(self, coef: Floats) -> tuple[Any, ...]:
        """The loss, its gradient and, if that is free, its Hessian. The last are remembered."""
        if self._last is None or not np.array_equal(self._last[0], coef):
            is_fused, is_first = self.hessian_is_free, self._column_sums is None

            def of_block(block: Block) -> tuple[Any, ...]:
                columns = block.column_sums() if is_first else 0.0  # which saves a pass later
                if is_fused:
                    return columns, *block.family.newton_sums(block, coef)
                return columns, *block.loss_and_gradient(coef), 0.0

            columns, *sums = self.reduce(of_block)
            self._last = coef.copy(), tuple(sums)
            if is_first:
                self._column_sums = columns
        return self._last[1]

    def loss_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        loss, gradient, _ = self._sums(coef)
        return loss, gradient.copy()

    def hessian(self, coef: Floats, draws: int | None = None, rough: bool = False) -> Floats:
        if self.hessian_is_free:
            return np.array(self._sums(coef)[2])
        share = None if draws is None else draws / self.n_rows

        def of_block(block: Block) -> Floats:
            own = None if share is None else max(1000, int(share * block.n_rows))
            return block.hessian(coef, own, rough)

        return np.asarray(self.reduce(of_block))

    def refuse_not_finite(self) -> NoReturn:
        def search(block: Block) -> tuple[int, Any]:
            return block.n_rows, block.design.first_not_finite()

        def earlier(first: tuple[int, Any], second: tuple[int, Any]) -> tuple[int, Any]:
            moved = second[1] and (first[0] + second[1][0], *second[1][1:])
            return first[0] + second[0], first[1] or moved

        raise not_finite(self.reduce(search, earlier)[1])
