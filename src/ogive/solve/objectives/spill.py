"""Keep a streamed sparse design in a temporary file, since making it costs more than a pass."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ogive._util.arrays import Array
from ogive._util.scratch import ScratchFile, Span
from ogive.model.families.base import Family
from ogive.numerics.chunks import Streamed
from ogive.numerics.matrices.sparse import Sparse
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.partitioned import Partitioned


@dataclass
class _StoredBlock:
    """The arrays of a block with a sparse design. An empty one stands for None."""

    values: Array
    columns: Array
    starts: Array
    labels: Array
    weights: Array
    offset: Array

    @classmethod
    def of(cls, block: Block) -> "_StoredBlock":
        assert isinstance(block.design, Sparse)
        matrix = block.design.matrix
        _, weights, offset = block.targets
        return cls(matrix.data, matrix.indices, matrix.indptr, block.labels, weights, offset)

    def __len__(self) -> int:
        return len(self.labels)

    def arrays(self) -> list[Array]:
        return [np.ascontiguousarray(array) for array in vars(self).values()]

    def block(self, n_columns: int, family: Family) -> Block:
        matrix = csr_array((self.values, self.columns, self.starts), (len(self), n_columns))
        weights, offset = (array if len(array) else None for array in (self.weights, self.offset))
        return Block(Sparse(matrix), self.labels, family, weights, offset)


class _Spill:
    """Blocks in a temporary file."""

    def __init__(self, blocks: Streamed) -> None:
        self._file = ScratchFile("keep the encoded rows")
        self._stored = [
            [(self._file.append(array.data), array.dtype, array.shape) for array in block.arrays()]
            for block in filter(None, blocks.map(_StoredBlock.of))
        ]

    def read(self) -> Generator[_StoredBlock, None, None]:
        for arrays in self._stored:
            yield _StoredBlock(*(self._array(*stored) for stored in arrays))

    def _array(self, span: Span, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Array:
        # The copy is writable, as compiled passes expect.
        return np.frombuffer(self._file.read(span), dtype).reshape(shape).copy()


def spilled(data: Data) -> Data:
    """The same rows, read back from a file if they are streamed and have a sparse design."""
    is_sparse = isinstance(data.subsample.design, Sparse)
    if not (is_sparse and isinstance(data, Partitioned) and isinstance(data.blocks, Streamed)):
        return data
    as_block = partial(_StoredBlock.block, n_columns=data.shape[1] - 1, family=data.family)
    stored = Streamed(_Spill(data.blocks).read, data.blocks.window, data.blocks.passes)
    return Partitioned(stored.map(as_block), data.subsample, data.n_rows, data.class_totals)
