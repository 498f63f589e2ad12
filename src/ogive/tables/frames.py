"""Tables from pandas, polars and Arrow frames, dicts of columns and NumPy matrices."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import time, timedelta
from decimal import Decimal
from functools import lru_cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from ogive._util.arrays import Array, Ints, Mask
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive._util.forks import require_polars
from ogive.tables.columns import Levels, Numbers
from ogive.tables.indexes import index_of, matched_by_index
from ogive.tables.objects import factorize_objects, is_moment, timestamps
from ogive.tables.plain import FEW, SHORT, Plain
from ogive.tables.spelling import sorted_levels, spell
from ogive.tables.stored import LONG_NUMBER, LongNumbers, StoredLevels, StoredValues, categories
from ogive.tables.table import Cells, Origin, Table, require_distinct

if TYPE_CHECKING:
    import polars as pl

    from ogive.tables.written import Conventions

_TEXT: Final = (str, bytes)
_FRAME_CLASSES: Final = {
    "pandas": ("DataFrame",),
    "polars": ("DataFrame", "LazyFrame"),
    "pyarrow": ("Table", "RecordBatch", "RecordBatchReader"),
}
_UNSUPPORTED: Final = (complex, np.complexfloating, time, timedelta, np.timedelta64)
#: The columns in which pandas and Dask hand Arrow a row index that has no name.
UNNAMED_INDEX: Final = re.compile(r"__index_level_\d+__|__null_dask_index__")


def is_frame(obj: object) -> bool:
    """Whether this is a pandas, polars or Arrow table. It imports none of them."""
    return not isinstance(obj, np.ndarray) and _library(obj) is not None


def collected(obj: Any) -> Any:
    """A frame that is lazy, or can be read only once, as one in memory; anything else as it is."""
    match _library(obj):
        case "polars" if hasattr(type(obj), "collect"):
            require_polars("Collecting a lazy frame")
            return obj.collect()
        case "pyarrow" if hasattr(obj, "read_all"):
            return obj.read_all()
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
    """A frame, or a dict of columns, with its types taken at their word.

    Text stays exactly as it is spelled, and booleans are numbers.
    """
    return convert_frame(frame, Origin(), None)


def matrix_table(matrix: Array, names: Sequence[str]) -> Table:
    """The columns of a two-dimensional array, as views where they are float64."""
    if matrix.ndim != 2 or matrix.shape[1] != len(names):
        raise InputError(f"Expected a matrix of {len(names)} columns, not shape {matrix.shape}.")
    origin = Origin()

    def load(position: int) -> Cells:
        return _Converter(names[position], origin, None).convert(matrix[:, position])

    table = Table(names, len(matrix), load, origin)
    if 0 < len(matrix) <= SHORT:
        table.plain = partial(Plain, len(matrix), matrix.T.__getitem__, matrix.T, False)
    return table


def convert_frame(
    frame: Any,
    origin: Origin,
    conventions: "Conventions | None",
    are_numbers: Mapping[str, Mask] = {},
    notes: tuple[DataNote, ...] = (),
) -> Table:
    """A frame as a table. Given `conventions`, its text is read as a file's would be.

    `are_numbers` marks, for columns of text, the cells that a workbook stores as numbers.
    """
    labels, length, fetch, index = _open(frame)
    names = _names(labels)
    if not names or not length:
        raise InputError(f"There are no {'rows' if names else 'columns'} in {origin.title}.")

    def load(conventions: "Conventions | None", position: int) -> Cells:
        name, column = names[position], fetch(labels[position])
        return _Converter(name, origin, conventions, are_numbers.get(name)).convert(column)

    if conventions is not None:  # a copy knows the columns, so that no cycle keeps their memory
        loaders = [partial(load, conventions, position) for position in range(len(names))]
        conventions = replace(conventions, columns=loaders)
    table = Table(names, length, partial(load, conventions), origin, notes)
    table.index = index
    if length <= SHORT:
        reads_text = conventions is not None
        table.plain = lambda: Plain(length, lambda k: fetch(labels[k]), _whole(frame), reads_text)
    return table


def uuids_as_text(column: Any) -> Any:
    """An Arrow column of UUIDs as one of text, in the usual form with hyphens."""
    import pyarrow as pa

    return pa.array([key and str(key) for key in column.to_pylist()], pa.large_string())


def _arrow_codes(column: Any) -> tuple[Ints, list[Any]]:
    """An Arrow dictionary column's codes, with -1 for missing, and the values they stand for."""
    array = column.combine_chunks() if hasattr(column, "chunks") else column
    return np.array(array.indices.cast("int32").fill_null(-1)), array.dictionary.to_pylist()


def _names(labels: list[Any]) -> list[str]:
    return [label if type(label) is str else _name(label) for label in labels]


def _name(label: Any) -> str:
    """As in pandas, a label such as ("age", "") among several levels goes by its first."""
    is_padded = isinstance(label, tuple) and set(label[1:]) == {""}
    return str(label[0] if is_padded else label)


def _whole(frame: Any) -> Array | None:
    """A short frame's columns as one array, where that beats fetching each."""
    whole: Array | None = None
    if _library(frame) == "pandas":
        if len(frame) > 8 and all(dtype.kind in "iuf" for dtype in set(frame.dtypes)):
            whole = frame.to_numpy().T
        elif len(frame) <= FEW:
            whole = frame.to_numpy(object).T
    elif _library(frame) == "polars" and not hasattr(type(frame), "collect"):
        kinds = {kind.__name__ for kind in set(map(type, frame.dtypes))}
        whole = frame.to_numpy().T if kinds <= {"Float64", "Float32", "Int64", "Int32"} else None
    return whole


def _library(obj: object) -> str | None:
    kind: Any = obj.__class__
    return _library_of(kind)


@lru_cache(64)
def _library_of(kind: type) -> str | None:
    for library, classes in _FRAME_CLASSES.items():
        module = sys.modules.get(library)
        if module and any(issubclass(kind, getattr(module, name, ())) for name in classes):
            return library
    return None


def _open(frame: Any) -> tuple[list[Any], int, Callable[[Any], Any], Any]:
    """A frame's column labels, its length, a function that fetches a column, and any index."""
    match _library(frame):
        case "pandas":
            return frame.columns.tolist(), len(frame), frame.__getitem__, frame.index
        case "polars":
            require_polars("Reading a polars frame")
            frame = collected(frame)
            return frame.columns, len(frame), frame.get_column, None
        case "pyarrow":
            frame = collected(frame)
            names = [name for name in frame.schema.names if not UNNAMED_INDEX.fullmatch(name)]
            return names, len(frame), frame.column, None
    if not isinstance(frame, Mapping):
        raise InputError(
            f"Cannot read a table from {type(frame).__name__}. "
            "Give a file's path, a pandas, polars or Arrow table, or a dict of columns."
        )
    index = None
    if set(map(type, frame.values())) != {list}:
        frame, index = matched_by_index(frame)
    return list(frame), _common_length(frame), frame.__getitem__, index


def _is_vector(values: object) -> bool:
    is_sequence = hasattr(values, "__len__") and not isinstance(values, (*_TEXT, Mapping, set))
    return is_sequence and getattr(values, "ndim", 1) == 1


def _common_length(columns: Mapping[Any, Any]) -> int:
    length = None
    for name, values in columns.items():
        if type(values) is not list and not _is_vector(values):
            lists = [other for other in columns if _is_vector(columns[other])]
            if len(lists) == 1 < len(columns) - 1:
                raise InputError(f"Column {lists[0]!r} is a list, in a row of single values.")
            raise InputError(f"Column {name!r} must be a list or a one-dimensional array.")
        if length not in (None, len(values)):
            raise InputError(
                f"Column {name!r} has length {len(values)}, but those before it have {length}."
            )
        length = len(values)
    return length or 0


@dataclass
class _AsLevels(Cells):
    """Cells whose source says that they are categories, whatever they look like."""

    cells: Cells

    def infer(self) -> Levels:
        return self.cells.levels(())

    def numbers(self) -> Numbers:
        return self.cells.numbers()

    def dates(self, day_first: bool | None) -> Numbers:
        return self.cells.dates(day_first)

    def levels(self, known: Sequence[str]) -> Levels:
        return self.cells.levels(known)

    @property
    def notes(self) -> Sequence[DataNote]:
        return self.cells.notes


@dataclass
class _Converter:
    """Turns one column of any library into `Cells`."""

    name: str
    origin: Origin
    conventions: "Conventions | None"
    are_numbers: Mask | None = None

    def convert(self, column: Any) -> Cells:
        if type(column) is np.ndarray and column.dtype.kind in "biufM":
            return self._values(column)
        library = type(column).__module__.partition(".")[0]
        if library == "polars":
            return self._from_polars(column)
        if library == "pyarrow":
            return self._from_arrow(column)
        if library == "pandas" or index_of(column) is not None:
            import pandas as pd

            return self._from_pandas(column if isinstance(column, pd.Series) else pd.Series(column))
        if isinstance(column, np.ma.MaskedArray):
            cells = zip(column.data, np.ma.getmaskarray(column), strict=True)
            return self._from_objects([None if is_masked else cell for cell, is_masked in cells])
        if not hasattr(column, "__array__"):
            return self._from_objects(list(column))
        array = np.asarray(column)
        if array.dtype.kind in "mc":
            raise self._unsupported(array.dtype)
        if array.dtype.kind in "biufM":
            return self._values(array)
        return self._from_objects(array.tolist())

    def _from_arrow(self, column: Any) -> Cells:
        import pyarrow as pa

        kind = column.type
        if pa.types.is_run_end_encoded(kind):
            from pyarrow.compute import run_end_decode

            return self._from_arrow(run_end_decode(column))
        if pa.types.is_dictionary(kind) and not kind.ordered:
            # Only a way to store values, which are in no order. That they are levels stands.
            return _AsLevels(self._from_arrow(column.cast(kind.value_type)))
        if pa.types.is_dictionary(kind):
            codes, labels = _arrow_codes(column)
            return self._categories(codes, self._decoded(labels), sort=False)
        if kind == pa.uuid():
            return self._from_arrow(uuids_as_text(column))
        if isinstance(kind, pa.ExtensionType):  # such as the periods that pandas defines
            import_optional("pandas", f"Reading column {self.name!r} of the type {kind}")
            return self._from_pandas(column.to_pandas())
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            return self._text(*_arrow_codes(column.cast(pa.large_string()).dictionary_encode()))
        if pa.types.is_timestamp(kind):  # its values are in UTC, whatever its zone is called
            return self._values(np.asarray(column.cast(pa.timestamp(kind.unit))))
        if pa.types.is_floating(kind) or pa.types.is_date(kind):
            return self._values(np.asarray(column))
        if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            missing = np.asarray(column.is_null()) if column.null_count else None
            return self._values(np.asarray(column.fill_null(pa.scalar(0).cast(kind))), missing)
        if pa.types.is_temporal(kind) or pa.types.is_nested(kind):
            raise self._unsupported(kind)
        return self._from_objects(column.to_pylist())

    def _from_pandas(self, series: Any) -> Cells:
        import pandas as pd

        dtype = series.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "biufM":
            return self._values(series.to_numpy())
        if isinstance(dtype, pd.ArrowDtype):
            return self._from_arrow(series.array.__arrow_array__())
        if isinstance(dtype, pd.CategoricalDtype):
            labels = self._decoded(dtype.categories.tolist())
            column = categories(series.array.codes, labels, sort=False)
            by_name = dict(zip(column.levels, column.labels, strict=True))
            is_ordered = dtype.ordered or list(by_name) != sorted_levels(by_name)
            return StoredLevels(self.name, self.origin, column, is_ordered)
        stored = getattr(dtype, "numpy_dtype", np.float64)  # of a type that has its own gaps
        if dtype.kind == "f":
            return self._values(series.to_numpy(stored, na_value=np.nan))
        if dtype.kind in "biu":
            zero = False if dtype.kind == "b" else 0
            return self._values(series.to_numpy(stored, na_value=zero), series.isna().to_numpy())
        if isinstance(dtype, pd.PeriodDtype):
            return self._from_pandas(series.dt.to_timestamp())
        if dtype.kind in "mc":
            raise self._unsupported(dtype)
        if dtype.kind == "M":
            in_utc = pd.to_datetime(series, utc=True)
            not_a_time = np.datetime64("NaT", "us")
            return self._values(in_utc.to_numpy("datetime64[us]", na_value=not_a_time))
        if isinstance(dtype, pd.StringDtype):
            codes, distinct = series.array.factorize()
            return self._text(codes, distinct.tolist())
        try:
            codes, distinct = pd.factorize(series.to_numpy(dtype=object))
        except TypeError:
            raise self._unsupported("list or dict") from None
        return self._from_distinct(codes, distinct.tolist())

    def _from_objects(self, objects: list[Any]) -> Cells:
        if all(type(cell) is float for cell in objects):
            return self._values(np.array(objects))
        try:
            codes, distinct = factorize_objects(objects)
        except TypeError:
            raise self._unsupported("list or dict") from None
        return self._from_distinct(codes, distinct)

    def _from_distinct(self, codes: Ints, distinct: list[Any]) -> Cells:
        """Objects of any types, given as codes into the distinct ones, with -1 for missing."""
        kinds = set(map(type, distinct))
        if not kinds:
            return self._values(np.full(len(codes), np.nan))
        if all(map(is_moment, kinds)):
            return self._values(timestamps(codes, distinct))
        if all(issubclass(kind, _UNSUPPORTED) or kind.__name__ == "Interval" for kind in kinds):
            raise self._unsupported(type(distinct[0]).__name__)
        if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
            return self._numeric_objects(codes, distinct)
        return self._text(codes, [spell(value) for value in self._decoded(distinct)])

    def _numeric_objects(self, codes: Ints, distinct: list[Any]) -> Cells:
        values = np.array(distinct)
        values = values.astype(np.float64) if values.dtype == object else values
        cells = self._values(values[codes], codes < 0)
        is_rounded = values.dtype.kind == "f" and LONG_NUMBER <= np.abs(values).max() < np.inf
        if is_rounded and not all(isinstance(value, float) for value in distinct):
            return LongNumbers(cells, codes, distinct)
        return cells

    def _decoded(self, values: Iterable[Any]) -> list[Any]:
        try:
            return [value.decode() if isinstance(value, bytes) else value for value in values]
        except UnicodeDecodeError as error:
            raise InputError(
                f"Column {self.name!r} has bytes that are not UTF-8 text, such as "
                f"{error.object[:20]!r}. Decode it, or leave it out."
            ) from None

    def _from_polars(self, series: "pl.Series") -> Cells:
        import polars as pl

        from ogive.tables.distinct import enum_codes, factorize
        from ogive.tables.written import WrittenCells

        require_polars(f"Reading column {self.name!r}")
        dtype = series.dtype
        if dtype.is_float() or dtype in (pl.Date, pl.Datetime):
            return self._values(series.to_numpy())
        if dtype == pl.Null:
            return self._values(np.full(len(series), np.nan))
        if dtype.is_decimal() or dtype in (pl.Int128, pl.UInt128):
            digits = series.cast(pl.String)  # a direct cast may miss the nearest float
            rounded = digits.cast(pl.Float64)
            if not (rounded.abs() >= LONG_NUMBER).any():
                return self._values(rounded.to_numpy())
            codes, distinct = factorize(digits)
            return self._numeric_objects(codes, list(map(Decimal, distinct)))
        if dtype.is_integer() or dtype == pl.Boolean:
            missing = series.is_null().to_numpy() if series.has_nulls() else None
            return self._values(series.fill_null(strategy="zero").to_numpy(), missing)
        if isinstance(dtype, pl.Enum):
            return self._categories(enum_codes(series), dtype.categories.to_list(), sort=False)
        if dtype == pl.String and self.conventions is not None:
            return WrittenCells(self.name, self.origin, series, self.conventions, self.are_numbers)
        if dtype in (pl.String, pl.Categorical):
            codes, distinct = factorize(series.cast(pl.String))
            return self._categories(codes, distinct.to_list(), sort=True)
        if dtype in (pl.Binary, pl.Object):
            return self._from_objects(series.to_list())
        raise self._unsupported(dtype)

    def _values(self, values: Array, missing: Array | None = None) -> StoredValues:
        return StoredValues(self.name, self.origin, values, missing, self.conventions is not None)

    def _categories(self, codes: Ints, values: Sequence[object], *, sort: bool) -> Cells:
        return StoredLevels(self.name, self.origin, categories(codes, values, sort=sort), not sort)

    def _text(self, codes: Ints, spellings: list[str]) -> Cells:
        if self.conventions is None:
            return self._categories(codes, spellings, sort=True)
        from ogive.tables.distinct import Spellings
        from ogive.tables.words import WordCells, are_words

        as_written = partial(self._written, codes, spellings)
        if are_words(spellings):
            return WordCells(Spellings(self.name, codes, spellings), as_written)
        return as_written()

    def _written(self, codes: Ints, spellings: list[str]) -> Cells:
        import polars as pl

        require_polars(f"Reading the text of column {self.name!r}")
        return self._from_polars(pl.Series([*spellings, None], dtype=pl.String)[codes])

    def _unsupported(self, dtype: object) -> InputError:
        return InputError(
            f"Column {self.name!r} has the unsupported type {dtype}. "
            "Convert it to numbers, dates or text, or leave it out."
        )
