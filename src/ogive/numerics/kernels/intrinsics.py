"""Operations that kernels need and Numba lacks, written directly as LLVM instructions.

There are casts between bits, floats and pointers; a prefetch; and SIMD arithmetic on matrix rows
as short as a number of classes, whose loops LLVM would otherwise leave scalar.

An `intrinsic` runs at compile time. It gets a typing context, which callers do not pass, and the
types of its arguments. It returns its signature and a function that generates its instructions.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final

from ogive._util.lazy import LazyModule
from ogive.numerics.kernels.jit import intrinsic

ir: Final = LazyModule("llvmlite.ir")
types: Final = LazyModule("numba.core.types")
cgutils: Final = LazyModule("numba.core.cgutils")

CACHE_LINE: Final = 64  # bytes
#: Numbers in one SIMD instruction. Rows whose length is a multiple of this go fastest.
LANES: Final = 4


@intrinsic
def bits(_: Any, value: Any) -> Any:
    """The bits of a float64, as an int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.int64(types.float64), generate


@intrinsic
def from_bits(_: Any, value: Any) -> Any:
    """The float64 that has the bits of an int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), generate


@intrinsic
def pointer(_: Any, address: Any, like: Any) -> Any:
    """An integer address as a pointer to numbers of the same type as the array `like`."""
    pointer_type = types.CPointer(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer_type))

    return pointer_type(address, like), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to load the cache line at an address. It is only a hint, so any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte_pointer = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [byte_pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], function_type)
        flags = [flag(0), flag(2), flag(1)]  # for reading; moderate locality; the data cache
        builder.call(function, [builder.inttoptr(arguments[0], byte_pointer), *flags])

    return types.void(types.intp), generate


class _RowCode:
    """Generates SIMD instructions on the rows of C-ordered matrices that are equally wide.

    The intrinsic's first argument must be the matrix that it adds to. A block is as many adjacent
    entries of a row as one vector instruction takes.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context = context
        self.builder = builder
        self.types = signature.args
        self.arguments = [
            context.make_array(kind)(context, builder, value) if hasattr(kind, "ndim") else value
            for kind, value in zip(self.types, arguments, strict=True)
        ]
        self.row_length = builder.extract_value(self.arguments[0].shape, 1)
        self.number_type = context.get_value_type(self.types[0].dtype)
        self.alignment = context.get_abi_sizeof(self.number_type)

    def for_each_block(self, write: Callable[[], None], *widths: int) -> None:
        """Loop along a row in blocks of the first width, then of the next for the rest, and so on.

        `write` generates the loop's body, for one block. Widths are falling powers of two.
        """
        low = self.row_length.type(0)
        for width in widths:
            high = self.builder.and_(self.row_length, low.type(-width))  # rounds down to a multiple
            with cgutils.for_range_slice(self.builder, low, high, low.type(width)) as (column, _):
                self._column = column
                self._block_type = ir.VectorType(self.number_type, width)
                write()
            low = high

    def _address(self, matrix: Any, row: Any) -> Any:
        first = self.builder.add(self.builder.mul(row, self.row_length), self._column)
        address = self.builder.gep(matrix.data, [first])
        return self.builder.bitcast(address, self._block_type.as_pointer())

    def load(self, matrix: Any, row: Any) -> Any:
        """Read the current block of a row."""
        return self.builder.load(self._address(matrix, row), align=self.alignment)

    def store(self, block: Any, matrix: Any, row: Any) -> None:
        """Write the current block of a row."""
        self.builder.store(block, self._address(matrix, row), align=self.alignment)

    def multiply_add(self, total: Any, factor: Any, block: Any) -> Any:
        """``total + factor * block``, where `factor` is one number."""
        factors = self._block_type(None)
        for lane in range(self._block_type.count):
            factors = self.builder.insert_element(factors, factor, self.row_length.type(lane))
        product = self.builder.fmul(factors, block, flags=["contract"])
        return self.builder.fadd(total, product, flags=["contract"])

    @contextmanager
    def sparse_entries(self) -> Iterator[tuple[Any, Any]]:
        """Loop over the column and value of each entry of a sparse row.

        The intrinsic's last four arguments must be `columns`, `values`, `first` and `end`.
        """
        builder = self.builder
        columns, values, first, end = self.arguments[-4:]
        with cgutils.for_range_slice(builder, first, end, first.type(1)) as (entry, _):
            column = builder.load(builder.gep(columns.data, [entry]))
            value = builder.load(builder.gep(values.data, [entry]))
            value = self.context.cast(builder, value, self.types[-3].dtype, self.types[0].dtype)
            yield builder.zext(column, first.type), value


@intrinsic
def add_row(_: Any, target: Any, to: Any, source: Any, row: Any, factor: Any) -> Any:
    """``target[to] += factor * source[row]``"""

    def generate(*arguments: Any) -> None:
        code = _RowCode(*arguments)
        target, to, source, row, factor = code.arguments

        def write() -> None:
            block = code.multiply_add(code.load(target, to), factor, code.load(source, row))
            code.store(block, target, to)

        code.for_each_block(write, LANES, 1)

    return types.void(target, types.intp, source, types.intp, target.dtype), generate


@intrinsic
def gather_rows(
    _: Any, target: Any, to: Any, source: Any, columns: Any, values: Any, first: Any, end: Any
) -> Any:
    """``target[to] += values[first:end] @ source[columns[first:end]]``"""

    def generate(*arguments: Any) -> None:
        code = _RowCode(*arguments)
        builder = code.builder
        target, to, source = code.arguments[:3]

        def write() -> None:
            total = cgutils.alloca_once_value(builder, code.load(target, to))
            with code.sparse_entries() as (column, value):
                block = code.multiply_add(builder.load(total), value, code.load(source, column))
                builder.store(block, total)
            code.store(builder.load(total), target, to)

        code.for_each_block(write, 16, 8, LANES, 1)

    return types.void(target, types.intp, source, columns, values, types.intp, types.intp), generate


@intrinsic
def scatter_row(
    _: Any, target: Any, source: Any, row: Any, columns: Any, values: Any, first: Any, end: Any
) -> Any:
    """``target[columns[first:end]] += outer(values[first:end], source[row])``"""

    def generate(*arguments: Any) -> None:
        code = _RowCode(*arguments)
        target, source, row = code.arguments[:3]

        def write() -> None:
            block = code.load(source, row)
            with code.sparse_entries() as (column, value):
                updated = code.multiply_add(code.load(target, column), value, block)
                code.store(updated, target, column)

        code.for_each_block(write, 16, 8, LANES, 1)

    return types.void(target, source, types.intp, columns, values, types.intp, types.intp), generate
