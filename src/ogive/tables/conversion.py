"""Converting one column of NumPy, pandas, polars, Arrow or plain Python into `Cells`.

`Cells` hold a column as it was stored, and can read it as numbers, dates or categories.
`ColumnConverter.convert` dispatches on the column's library and then on its type. Numbers and dates
become `StoredValues`, categoricals `StoredLevels`, and text that is to be parsed `WrittenCells` or
`WordCells`. Lists, durations, times of day and complex numbers are refused. Most other Python
objects are taken as their text.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from ogive._util.arrays import Array, Ints, Mask
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive._util.forks import require_polars
from ogive.tables.columns import Levels, Numbers
from ogive.tables.conventions import Conventions
from ogive.tables.formatting import spell
from ogive.tables.free_text import are_many_sentences
from ogive.tables.indexes import index_of
from ogive.tables.spelling import sorted_levels
from ogive.tables.stored_columns import (
    LONG_NUMBER,
    LongNumbers,
    StoredLevels,
    StoredValues,
    categories,
)
from ogive.tables.table import Cells, Origin
from ogive.tables.word_cells import MarkerCells, Spellings, WordCells, are_only_markers, are_words

if TYPE_CHECKING:
    import polars as pl

_UNSUPPORTED: Final = (complex, np.complexfloating, time, timedelta, np.timedelta64)


def uuids_as_text(column: Any) -> Any:
    """An Arrow column of UUIDs as one of text, in the usual form with hyphens."""
    import pyarrow as pa

    return pa.array([key and str(key) for key in column.to_pylist()], pa.large_string())


def _arrow_codes(column: Any) -> tuple[Ints, list[Any]]:
    """An Arrow dictionary column's codes, with -1 for missing, and the values they stand for."""
    array = column.combine_chunks() if hasattr(column, "chunks") else column
    indices = array.indices
    if indices.null_count:
        indices = indices.cast("int32").fill_null(-1)
    return indices.to_numpy().astype(np.int32), array.dictionary.to_pylist()


@dataclass
class _AsLevels(Cells):
    """Cells that were stored as categories, and so are inferred to be, whatever they look like."""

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
class ColumnConverter:
    """Turns one column of any library into `Cells`.

    In NumPy's codes for a type's kind, which recur below, b is boolean, i and u are integers, f is
    float, M is a timestamp, m a duration and c a complex number.
    """

    name: str
    origin: Origin
    #: If given, text is parsed as a file's would be. If None, text is categories as spelled.
    conventions: Conventions | None
    #: Which cells a workbook stores as numbers.
    are_numbers: Mask | None = None

    def convert(self, column: Any) -> Cells:
        """The cells of a Series, an array or any other sequence."""
        if type(column) is np.ndarray and column.dtype.kind in "biufM":
            return self._values(column)
        library = type(column).__module__.partition(".")[0]
        if library == "polars":
            return self._from_polars(column)
        if library == "pyarrow":
            return self._from_arrow(column)
        if library == "pandas" or index_of(column) is not None:
            return self._from_pandas(column)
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
            # It is categorical, but the order of its dictionary means nothing.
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

    def _from_pandas(self, column: Any) -> Cells:
        """Convert a Series, an index, or one of pandas' arrays."""
        import pandas as pd

        dtype = getattr(column, "dtype", None)
        array = getattr(column, "array", column)
        if isinstance(dtype, pd.StringDtype) and dtype.storage != "python":
            return self._text(*_arrow_codes(array.__arrow_array__().dictionary_encode()))
        if isinstance(dtype, pd.CategoricalDtype):
            labels = self._decoded(dtype.categories.tolist())
            levels = categories(array.codes, labels, sort=False)
            by_name = dict(zip(levels.levels, levels.labels, strict=True))
            is_ordered = dtype.ordered or list(by_name) != sorted_levels(by_name)
            return StoredLevels(self.name, self.origin, levels, is_ordered, not dtype.ordered)
        if isinstance(dtype, pd.ArrowDtype):
            return self._from_arrow(array.__arrow_array__())
        series = column if isinstance(column, pd.Series) else pd.Series(column)
        dtype = series.dtype
        if isinstance(dtype, np.dtype) and dtype.kind in "biufM":
            return self._values(series.to_numpy())
        stored = getattr(dtype, "numpy_dtype", np.float64)  # of a nullable type, such as Int64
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
        """Convert a list of Python objects, which may be of mixed types."""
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
        """Convert numbers held as objects, keeping the digits that a double would round away."""
        values = np.array(distinct)
        values = values.astype(np.float64) if values.dtype == object else values
        cells = self._values(values[codes], codes < 0)
        is_rounded = values.dtype.kind == "f" and LONG_NUMBER <= np.abs(values).max() < np.inf
        if is_rounded and not all(isinstance(value, float) for value in distinct):
            return LongNumbers(cells, codes, distinct)
        return cells

    def _decoded(self, values: Iterable[Any]) -> list[Any]:
        """The values, with any bytes decoded as UTF-8."""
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
        from ogive.tables.text_columns import WrittenCells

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
        """Convert text that is given as codes into its distinct spellings."""
        if self.conventions is None:
            return self._categories(codes, spellings, sort=True)
        as_written = partial(self._written, codes, spellings)
        if not are_many_sentences(spellings) and are_words(spellings):
            return WordCells(Spellings(self.name, codes, spellings), as_written)
        if are_only_markers(spellings):
            return MarkerCells(Spellings(self.name, codes, spellings), as_written)
        return as_written()

    def _written(self, codes: Ints, spellings: list[str]) -> Cells:
        """Hand coded text to polars, to be parsed as a file's column would be."""
        import polars as pl

        require_polars(f"Reading the text of column {self.name!r}")
        return self._from_polars(pl.Series([*spellings, None], dtype=pl.String)[codes])

    def _unsupported(self, dtype: object) -> InputError:
        return InputError(
            f"Column {self.name!r} has the unsupported type {dtype}. "
            "Convert it to numbers, dates or text, or leave it out."
        )


def factorize_objects(values: Sequence[Any]) -> tuple[Ints, list[Any]]:
    """Number the distinct values in order of appearance, as `pandas.factorize` does.

    Returns each value's code, which is -1 where it is missing, and the distinct values.
    Raises TypeError if a value cannot be hashed.
    """
    code_of = dict.fromkeys(values, -1)
    distinct = [value for value in code_of if not _is_missing(value)]
    code_of.update(zip(distinct, range(len(distinct)), strict=True))
    return np.fromiter(map(code_of.__getitem__, values), np.intp, len(values)), distinct


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves. pandas' NA refuses to be compared.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_moment(kind: type) -> bool:
    """Whether values of this type are dates, times on a date, or pandas' periods."""
    return issubclass(kind, date | np.datetime64) or kind.__name__ == "Period"


def timestamps(codes: Ints, moments: Sequence[Any]) -> Array:
    """The coded moments as datetime64[us] in UTC, with NaT for -1. A period is its start."""
    return np.array([*map(_in_utc, moments), None], "datetime64[us]")[codes]


def _in_utc(moment: Any) -> Any:
    """A time with a zone as a naive one in UTC, or a pandas period as its start."""
    if isinstance(moment, datetime) and moment.tzinfo is not None:
        return moment.astimezone(UTC).replace(tzinfo=None)
    return getattr(moment, "start_time", moment)
