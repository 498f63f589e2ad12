"""Tables from pandas, polars and Arrow frames, Arrow streams, dicts of columns and NumPy matrices.

This module recognises the container and finds its columns, without importing any frame library.
`conversion` then converts each column when it is first used.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from itertools import compress
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from ogive._util.arrays import Array, Mask
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive._util.forks import require_polars
from ogive.tables.conversion import ColumnConverter
from ogive.tables.indexes import matched_by_index
from ogive.tables.number_blocks import NO_BLOCK, NumberBlock, as_slice_if_consecutive
from ogive.tables.short_frames import FEW, SHORT, ShortFrame
from ogive.tables.stored_columns import StoredValues
from ogive.tables.table import Cells, Origin, Table, require_distinct

if TYPE_CHECKING:
    from ogive.tables.conventions import Conventions

_TEXT: Final = (str, bytes)
_FRAME_CLASSES: Final = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
    "pyarrow": ("Table", "RecordBatch"),
}
# These have Arrow's stream interface too, but are single columns.
_COLUMN_CLASSES: Final = {"Series", "ChunkedArray"}
# polars' plain numbers. Its integers count as floats, since they may have missing values.
_POLARS_NUMBERS: Final = {"Float32": np.float32} | dict.fromkeys(
    ["Float64", "Int64", "Int32", "Int16", "Int8", "UInt32", "UInt16", "UInt8"], np.float64
)
#: The columns in which pandas and Dask hand Arrow a row index that has no name.
UNNAMED_INDEX: Final = re.compile(r"__index_level_\d+__|__null_dask_index__")


def is_frame(obj: object) -> bool:
    """Whether this is a pandas, polars or Arrow table, or an Arrow stream. Nothing is imported."""
    return not isinstance(obj, np.ndarray) and _library(obj) is not None


def is_stream(obj: object) -> bool:
    """Whether this gives its rows through Arrow's stream interface, and is no frame in memory."""
    return _library(obj) == "stream"


def stream_reader(stream: Any) -> Any:
    """Open an Arrow stream as a `pyarrow.RecordBatchReader`. Some can be opened only once."""
    pa = import_optional("pyarrow", f"Reading a {type(stream).__name__}")
    with explaining_stream_errors():
        return pa.RecordBatchReader.from_stream(stream)


@contextmanager
def explaining_stream_errors() -> Iterator[None]:
    """Turn the failure of a stream's producer into an InputError."""
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(f"Cannot read the Arrow stream: {cause}.") from error


def collected(obj: Any) -> Any:
    """Load a lazy polars frame or an Arrow stream into memory. Return anything else as it is."""
    match _library(obj):
        case "polars" if hasattr(type(obj), "collect"):
            require_polars("Collecting a lazy frame")
            return obj.collect()
        case "stream":
            with stream_reader(obj) as reader, explaining_stream_errors():
                return reader.read_all()
    return obj


def is_row(obj: object) -> bool:
    """Whether this is one row: a pandas Series, or a dict of single values."""
    if isinstance(obj, dict):
        kinds = set(map(type, obj.values()))
        return all(issubclass(kind, _TEXT) or not hasattr(kind, "__iter__") for kind in kinds)
    return isinstance(obj, getattr(sys.modules.get("pandas"), "Series", ()))


def row_columns(row: Any) -> dict[Any, list[Any]]:
    """One row as a dict of columns."""
    if isinstance(row, dict):
        return {name: [cell] for name, cell in row.items()}
    names = _names(row.index.tolist())
    require_distinct(names, Origin())
    return {name: [cell] for name, cell in zip(names, row.to_numpy(), strict=True)}


def frame_table(frame: Any) -> Table:
    """A table from a frame or a dict of columns, trusting the stored types.

    Text is not parsed and stays exactly as it is spelled. Booleans are numbers.
    """
    return convert_frame(frame, Origin(), None)


def matrix_table(matrix: Array, names: Sequence[str]) -> Table:
    """A table from an (n_rows, n_columns) array, whose columns are not copied if float64."""
    if matrix.ndim != 2 or matrix.shape[1] != len(names):
        raise InputError(f"Expected a matrix of {len(names)} columns, not shape {matrix.shape}.")
    origin = Origin()

    def load(position: int) -> Cells:
        return ColumnConverter(names[position], origin, None).convert(matrix[:, position])

    table = Table(names, len(matrix), load, origin)
    if 0 < len(matrix) <= SHORT:
        table.plain = partial(ShortFrame, len(matrix), matrix.T.__getitem__, matrix.T, False)
        if matrix.dtype.kind in "iuf":
            table.load_block = partial(_number_block, matrix, origin)
    return table


def convert_frame(
    frame: Any,
    origin: Origin,
    conventions: "Conventions | None",
    are_numbers: Mapping[str, Mask] = {},
    notes: tuple[DataNote, ...] = (),
) -> Table:
    """A table from a frame or a dict of columns.

    Parameters
    ----------
    frame : data frame or mapping
        The columns, in pandas, polars, Arrow or a dict.
    origin : Origin
        Where the rows came from, for messages.
    conventions : Conventions or None
        If given, text is parsed as a file's would be. If None, text is categories as spelled.
    are_numbers : mapping of str to mask of shape (n_rows,)
        For columns of text, the cells that a workbook stores as numbers.
    notes : tuple of DataNote
        What was decided in reading the file.
    """
    labels, length, fetch, index = _open(frame)
    names = _names(labels)
    if not names or not length:
        raise InputError(f"There are no {'rows' if names else 'columns'} in {origin.title}.")

    is_pandas = _library(frame) == "pandas"

    def load(conventions: "Conventions | None", position: int) -> Cells:
        name = names[position]
        column = _pandas_array(frame, position) if is_pandas else None
        if column is None:
            column = fetch(labels[position])
        return ColumnConverter(name, origin, conventions, are_numbers.get(name)).convert(column)

    if conventions is not None:
        # The conventions use the columns as evidence on decimal marks and dates. A copy gets them,
        # and the loaders keep the original, so that no reference cycle holds on to the frame.
        loaders = [partial(load, conventions, position) for position in range(len(names))]
        conventions = replace(conventions, columns=loaders)
    table = Table(names, length, partial(load, conventions), origin, notes)
    table.index = index
    if length <= SHORT:
        reads_text = conventions is not None and conventions.decimal != ","
        table.plain = lambda: ShortFrame(
            length, lambda k: fetch(labels[k]), _as_one_array(frame), reads_text
        )
        if is_pandas or _is_eager_polars(frame):
            table.load_block = partial(_number_block, frame, origin)
    return table


def _pandas_array(frame: Any, position: int) -> Any:
    """The array behind a pandas column of numbers, categories or text; otherwise None.

    Making a Series of each column takes a sixth of a small fit, and pandas has no public way to
    avoid that. So this asks for its private one, and does without if a version lacks it.
    """
    get_array = getattr(type(frame), "_get_column_array", None)
    array = get_array and get_array(frame, position)
    if type(array) is np.ndarray:
        return array if array.dtype.kind in "biuf" else None
    return array if type(array).__name__ in ("Categorical", "ArrowStringArray") else None


def _number_block(
    source: Any, origin: Origin, positions: list[int], names: list[str]
) -> NumberBlock:
    """Fetch those of some columns that a pandas or polars frame, or a matrix, stores as numbers."""
    dtypes = _number_types(source)
    is_number = [dtypes[position] is not None for position in positions]
    positions = list(compress(positions, is_number))
    if not positions:
        return NO_BLOCK
    columns = getattr(source, "iloc", source)[:, as_slice_if_consecutive(positions)]
    values = columns if isinstance(columns, np.ndarray) else columns.to_numpy()
    return NumberBlock.of(
        list(compress(names, is_number)),
        values.T,
        [dtypes[position] for position in positions],
        partial(StoredValues, origin=origin),
    )


def _number_types(source: Any) -> list[Any]:
    """A NumPy type for each column that holds plain numbers, and None for each other column."""
    if isinstance(source, np.ndarray):
        return [source.dtype] * source.shape[1]
    if _library(source) == "polars":
        return [_POLARS_NUMBERS.get(type(dtype).__name__) for dtype in source.dtypes]
    return [
        dtype if isinstance(dtype, np.dtype) and dtype.kind in "iuf" else None
        for dtype in source.dtypes.tolist()
    ]


def _names(labels: list[Any]) -> list[str]:
    return [label if type(label) is str else _name(label) for label in labels]


def _name(label: Any) -> str:
    """A column's label as text. As in pandas, the multi-level label ("age", "") is just "age"."""
    is_padded = isinstance(label, tuple) and set(label[1:]) == {""}
    return str(label[0] if is_padded else label)


def _as_one_array(frame: Any) -> Array | None:
    """A short frame's cells in shape (n_columns, n_rows), or None if fetching each is faster."""
    by_column: Array | None = None
    if _library(frame) == "pandas":
        if len(frame) > 8 and all(dtype.kind in "iuf" for dtype in set(frame.dtypes)):
            by_column = frame.to_numpy().T
        elif len(frame) <= FEW:
            by_column = frame.to_numpy(object).T
    elif _is_eager_polars(frame):
        kinds = {kind.__name__ for kind in set(map(type, frame.dtypes))}
        if kinds <= {"Float64", "Float32", "Int64", "Int32"}:
            by_column = frame.to_numpy().T
    return by_column


def _is_eager_polars(frame: Any) -> bool:
    return _library(frame) == "polars" and not hasattr(type(frame), "collect")


def _library(obj: object) -> str | None:
    """Which frame library the object is a table of: "pandas", "polars", "pyarrow" or None.

    It is "stream" for any other table that has Arrow's stream interface.
    """
    kind: Any = obj.__class__
    return _library_of(kind)


@lru_cache(64)
def _library_of(kind: type) -> str | None:
    for library, classes in _FRAME_CLASSES.items():
        module = sys.modules.get(library)
        if module and any(issubclass(kind, getattr(module, name, ())) for name in classes):
            return library
    is_column = any(base.__name__ in _COLUMN_CLASSES for base in kind.__mro__)
    return "stream" if hasattr(kind, "__arrow_c_stream__") and not is_column else None


def _open(frame: Any) -> tuple[list[Any], int, Callable[[Any], Any], Any]:
    """A frame's column labels, its length, a function that fetches a column, and any index."""
    match _library(frame):
        case "pandas":
            return frame.columns.tolist(), len(frame), frame.__getitem__, frame.index
        case "polars":
            require_polars("Reading a polars frame")
            frame = collected(frame)
            return frame.columns, len(frame), frame.get_column, None
        case "pyarrow" | "stream":
            frame = collected(frame)
            names = [name for name in frame.schema.names if not UNNAMED_INDEX.fullmatch(name)]
            return names, len(frame), frame.column, None
    if not isinstance(frame, Mapping):
        raise InputError(
            f"Cannot read a table from {type(frame).__name__}. "
            "Give a file's path, a pandas, polars or Arrow table, an Arrow stream, or a dict of "
            "columns."
        )
    index = None
    if set(map(type, frame.values())) != {list}:
        frame, index = matched_by_index(frame)
    return list(frame), _common_length(frame), frame.__getitem__, index


def _is_vector(values: object) -> bool:
    is_sequence = hasattr(values, "__len__") and not isinstance(values, (*_TEXT, Mapping, set))
    return is_sequence and getattr(values, "ndim", 1) == 1


def _common_length(columns: Mapping[Any, Any]) -> int:
    """The length of a dict's columns. Raises InputError unless all are vectors of one length."""
    length = None
    for name, values in columns.items():
        if type(values) is not list and not _is_vector(values):
            lists = [other for other in columns if _is_vector(columns[other])]
            if len(lists) == 1 and len(columns) > 2:
                raise InputError(f"Column {lists[0]!r} is a list, in a row of single values.")
            raise InputError(f"Column {name!r} must be a list or a one-dimensional array.")
        if length not in (None, len(values)):
            raise InputError(
                f"Column {name!r} has length {len(values)}, but those before it have {length}."
            )
        length = len(values)
    return length or 0
