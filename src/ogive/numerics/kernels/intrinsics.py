"""Arithmetic on rows as short as a number of classes, whose loops LLVM would leave scalar.

Matrices are contiguous. Rows whose length is a multiple of `LANES` go fastest.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 4


class _Code:
    """Writes an intrinsic whose first argument is the matrix that it adds to."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder, self.kinds = context, builder, signature.args
        self.arguments = [
            context.make_array(kind)(context, builder, value) if hasattr(kind, "ndim") else value
            for kind, value in zip(self.kinds, arguments, strict=True)
        ]
        self.length = builder.extract_value(self.arguments[0].shape, 1)
        self.number = context.get_value_type(self.kinds[0].dtype)
        self.size = context.get_abi_sizeof(self.number)

    def for_each_block(self, write: Callable[[], None], *widths: int) -> None:
        """Run along a row in blocks of falling widths, which `write` handles one of."""
        low = self.length.type(0)
        for width in widths:
            high = self.builder.and_(self.length, low.type(-width))
            with cgutils.for_range_slice(self.builder, low, high, low.type(width)) as (at, _):
                self._at, self.vector = at, ir.VectorType(self.number, width)
                write()
            low = high

    def _place(self, matrix: Any, row: Any) -> Any:
        first = self.builder.add(self.builder.mul(row, self.length), self._at)
        return self.builder.bitcast(
            self.builder.gep(matrix.data, [first]), self.vector.as_pointer()
        )

    def load(self, matrix: Any, row: Any) -> Any:
        return self.builder.load(self._place(matrix, row), align=self.size)

    def store(self, block: Any, matrix: Any, row: Any) -> None:
        self.builder.store(block, self._place(matrix, row), align=self.size)

    def plus(self, total: Any, factor: Any, block: Any) -> Any:
        """total + factor * block"""
        factors = self.vector(None)
        for lane in range(self.vector.count):
            factors = self.builder.insert_element(factors, factor, self.length.type(lane))
        product = self.builder.fmul(factors, block, flags=["contract"])
        return self.builder.fadd(total, product, flags=["contract"])

    @contextmanager
    def entries(self) -> Iterator[tuple[Any, Any]]:
        """Loop over the column and value of each entry that the last four arguments span."""
        builder, (columns, values, first, end) = self.builder, self.arguments[-4:]
        with cgutils.for_range_slice(builder, first, end, first.type(1)) as (entry, _):
            column, value = (builder.load(builder.gep(a.data, [entry])) for a in (columns, values))
            value = self.context.cast(builder, value, self.kinds[-3].dtype, self.kinds[0].dtype)
            yield builder.zext(column, first.type), value


@intrinsic  # type: ignore[untyped-decorator]
def add_row(_: Any, target: Any, to: Any, source: Any, row: Any, factor: Any) -> Any:
    """target[to] += factor * source[row]"""

    def generate(*arguments: Any) -> None:
        code = _Code(*arguments)
        target, to, source, row, factor = code.arguments

        def write() -> None:
            code.store(code.plus(code.load(target, to), factor, code.load(source, row)), target, to)

        code.for_each_block(write, LANES, 1)

    return types.void(target, types.intp, source, types.intp, target.dtype), generate


@intrinsic  # type: ignore[untyped-decorator]
def gather_rows(
    _: Any, target: Any, to: Any, source: Any, columns: Any, values: Any, first: Any, end: Any
) -> Any:
    """target[to] += values[first:end] @ source[columns[first:end]]"""

    def generate(*arguments: Any) -> None:
        code = _Code(*arguments)
        builder, (target, to, source) = code.builder, code.arguments[:3]

        def write() -> None:
            total = cgutils.alloca_once_value(builder, code.load(target, to))
            with code.entries() as (column, value):
                more = code.plus(builder.load(total), value, code.load(source, column))
                builder.store(more, total)
            code.store(builder.load(total), target, to)

        code.for_each_block(write, 16, 8, LANES, 1)

    return types.void(target, types.intp, source, columns, values, *[types.intp] * 2), generate


@intrinsic  # type: ignore[untyped-decorator]
def scatter_row(
    _: Any, target: Any, source: Any, row: Any, columns: Any, values: Any, first: Any, end: Any
) -> Any:
    """target[columns[first:end]] += outer(values[first:end], source[row])"""

    def generate(*arguments: Any) -> None:
        code = _Code(*arguments)
        target, source, row = code.arguments[:3]

        def write() -> None:
            block = code.load(source, row)
            with code.entries() as (column, value):
                code.store(code.plus(code.load(target, column), value, block), target, column)

        code.for_each_block(write, 16, 8, LANES, 1)

    return types.void(target, source, types.intp, columns, values, *[types.intp] * 2), generate
