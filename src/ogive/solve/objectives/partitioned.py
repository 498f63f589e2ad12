"""Training data that are too large for memory: streamed from files, or spread over a cluster.

Every exact sum is a pass over all chunks, and a pass is expensive. So each pass computes as much as
it can, and a subsample in memory answers whatever need not be exact.
"""

import math
from collections.abc import Callable
from typing import Any, Final, NoReturn, final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.model.families.base import Family
from ogive.numerics.chunks import Chunks, Combine, summed
from ogive.numerics.matrices.design import not_finite
from ogive.solve.objectives.data import Block, Data, Sample

_READING_COST: Final = 40  # of an entry from a file, in entries read from memory
_ROW_OVERHEAD: Final = 4  # entries: a row's label and the like
_MOST_FREE_HESSIAN_SIZE: Final = 500  # coefficients
_LEAST_DRAWS_PER_CHUNK: Final = 1000  # for a sampled Hessian

_LEAST_SUBSAMPLE_ROWS: Final = 2000
_MOST_SUBSAMPLE_ROWS: Final = 200_000
_BYTES_PER_SUBSAMPLE_CELL: Final = 100  # of the budget, most of which is needed for other things

# Signs of extreme values outside the subsample: a gradient so many times what typical values could
# give, or a loss so many times the subsample's estimate.
_STEEP_GRADIENT: Final = 10
_EXCESS_LOSS: Final = 1.5


def subsample_size(columns: int, budget: int) -> int:
    """How many rows to keep in memory, given the `budget` of bytes that a fit may use."""
    affordable = budget // (_BYTES_PER_SUBSAMPLE_CELL * columns)
    return max(_LEAST_SUBSAMPLE_ROWS, min(_MOST_SUBSAMPLE_ROWS, affordable))


@final
class Partitioned(Data):
    """`Data` whose rows are visited chunk by chunk.

    Parameters
    ----------
    blocks : Chunks
        The chunks, each a `Block`.
    subsample : Block
        Evenly spaced rows, whose weights have been expanded to stand for all rows.
    n_rows : int
        The number of rows in all chunks.
    class_totals : array of shape (classes,)
        Each class's total weight in all chunks.
    """

    def __init__(self, blocks: Chunks, subsample: Block, n_rows: int, class_totals: Floats) -> None:
        self.blocks = blocks
        self._subsample = subsample
        self.n_rows = n_rows
        self.class_totals = class_totals
        self.family = subsample.family
        self.shape = subsample.shape
        products = subsample.design.gram_cost * math.comb(self.n_classes, 2)
        is_cheap = products < _READING_COST * (subsample.design.row_cost + _ROW_OVERHEAD)
        self.hessian_is_free = is_cheap and math.prod(self.shape) <= _MOST_FREE_HESSIAN_SIZE
        self._column_sums: Floats | None = None
        # The coefficients of the last pass, and its sums.
        self._last: tuple[Floats, tuple[Any, ...]] | None = None

    @classmethod
    def of(cls, blocks: Chunks, sample: Block, n_rows: int, totals: Floats) -> "Partitioned":
        """Build from an evenly spaced `sample` whose rows still have their original weights."""
        subsample = sample.with_weights(sample.row_weights * (n_rows / sample.n_rows))
        return cls(blocks, subsample, n_rows, totals)

    @property
    def subsample(self) -> Block:
        return self._subsample

    @property
    def in_memory(self) -> Block:
        raise InputError("Work on single rows needs them in memory, not streamed or on a cluster.")

    def map(self, change: Callable[[Block], Block]) -> "Partitioned":
        blocks = self.blocks.map(change)
        subsample = change(self.subsample)
        return Partitioned(blocks, subsample, self.n_rows, self.class_totals)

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
        rows = self.subsample.with_weights(self.subsample.row_weights / self.expansion)
        return Sample(rows, self.expansion)

    def extreme_value_subset(self, coef: Floats) -> Block | None:
        """The subsample's ordinary rows, and the rows of all chunks that have extreme values.

        A fit to them in memory saves hundreds of passes. No more extreme rows are gathered once
        they are as many as the subsample's. The result is None unless the loss or gradient at
        `coef` suggests that there are such rows.
        """
        subsample = self.subsample
        sizes = subsample.design.typical_sizes
        most_rows = subsample.n_rows
        is_extreme = subsample.design.has_extreme_value(sizes)
        ordinary = subsample.take(np.flatnonzero(~is_extreme)) if is_extreme.any() else subsample
        loss, gradient = self.loss_and_gradient(coef)
        if not ordinary.n_rows:
            return None
        is_steep = (np.abs(gradient) > _STEEP_GRADIENT * self.class_totals.sum() * sizes).any()
        if not (is_steep or loss > _EXCESS_LOSS * ordinary.loss_and_gradient(coef)[0]):
            return None

        def extreme_rows(block: Block) -> Block | None:
            rows = np.flatnonzero(block.design.has_extreme_value(sizes))[:most_rows]
            return block.with_weights(block.row_weights).take(rows) if len(rows) else None

        def concatenated(first: Block, second: Block) -> Block:
            return first.followed_by(second) if first.n_rows < most_rows else first

        extreme: Block | None = self.reduce(extreme_rows, concatenated)
        return None if extreme is None else ordinary.followed_by(extreme)

    def _sums(self, coef: Floats) -> tuple[Any, ...]:
        """The loss, its gradient and its Hessian, in one pass.

        The Hessian is 0 unless `hessian_is_free`. A second call with the same `coef` needs no pass.
        """
        if self._last is None or not np.array_equal(self._last[0], coef):
            with_hessian = self.hessian_is_free
            needs_column_sums = self._column_sums is None

            def of_block(block: Block) -> tuple[Any, ...]:
                column_sums = block.column_sums() if needs_column_sums else 0.0  # saves a pass
                if with_hessian:
                    return column_sums, *block.family.newton_sums(block, coef)
                return column_sums, *block.loss_and_gradient(coef), 0.0

            column_sums, *sums = self.reduce(of_block)
            self._last = coef.copy(), tuple(sums)
            if needs_column_sums:
                self._column_sums = column_sums
        return self._last[1]

    def loss_and_gradient(self, coef: Floats) -> tuple[float, Floats]:
        loss, gradient, _ = self._sums(coef)
        return loss, gradient.copy()

    def hessian(
        self, coef: Floats, draws: int | None = None, single_precision: bool = False
    ) -> Floats:
        if self.hessian_is_free:
            return np.array(self._sums(coef)[2])
        share = None if draws is None else draws / self.n_rows

        def of_block(block: Block) -> Floats:
            chunk_draws = (
                None if share is None else max(_LEAST_DRAWS_PER_CHUNK, int(share * block.n_rows))
            )
            return block.hessian(coef, chunk_draws, single_precision)

        return np.asarray(self.reduce(of_block))

    def refuse_not_finite(self) -> NoReturn:
        def search(block: Block) -> tuple[int, Any]:
            """A chunk's number of rows, and its first bad value as (row, ...) or None."""
            return block.n_rows, block.design.first_not_finite()

        def earlier(first: tuple[int, Any], second: tuple[int, Any]) -> tuple[int, Any]:
            first_rows, bad_value = first
            second_rows, later = second
            if not bad_value and later:
                bad_value = (first_rows + later[0], *later[1:])
            return first_rows + second_rows, bad_value

        _, bad_value = self.reduce(search, earlier)
        raise not_finite(bad_value)
