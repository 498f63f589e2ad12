"""The columns of the data that `ogive predict` copies beside its predictions.

A text format gets each cell as it was written. Parquet and Excel get the type that the source
stores, or, from a text file or a workbook, the type that `tables.written_types` finds.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Final

import polars as pl

from ogive._util.errors import DataWarning, InputError, warn
from ogive.export.writers import as_text
from ogive.model.model import Model
from ogive.model.terms.encoders.base import CodedEncoder
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.tables.labelled_columns import LabelledCells
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.stored_columns import StoredValues
from ogive.tables.table import Table, name_key
from ogive.tables.text_columns import WrittenCells
from ogive.tables.written_types import Reading, TypeEvidence

#: The words for every column, in lower case.
_ALL: Final = ("all", "*", ".", "everything")


def chosen_columns(
    wanted: Iterable[str | None], names: Sequence[str], outputs: Collection[str]
) -> dict[str, str]:
    """Each column to keep, with its name in the output.

    An entry of `wanted` is one of the table's `names`, or else several with commas between, or a
    word for all of them, or None for all. Of all columns, one that has the name of one of the
    `outputs`, such as `score`, becomes `input_score`.
    """
    chosen: dict[str, str] = {}
    for entry in wanted:
        if entry is None or (entry not in names and entry.lower() in _ALL):
            chosen |= {name: _free_name(name, names, outputs) for name in names}
        else:
            parts = [entry] if entry in names else [part.strip() for part in entry.split(",")]
            chosen |= {name: name for name in parts if name not in chosen}
    for name, output_name in chosen.items():
        if name != output_name:
            warn(f"Kept {name!r} as {output_name!r}, since an output has that name.", DataWarning)
    return chosen


def _free_name(name: str, names: Sequence[str], outputs: Collection[str]) -> str:
    if name not in outputs:
        return name
    while name in outputs or name in names:
        name = f"input_{name}"
    return name


@dataclass(frozen=True)
class KeptColumns:
    """Copies some columns from each chunk of a table, with the same type in all chunks."""

    #: Each column of the data, with its name in the output.
    names: Mapping[str, str] = field(default_factory=dict)
    has_types: bool = False
    #: How to read the columns of a text file or a workbook that are not to stay text.
    readings: Mapping[str, Reading] = field(default_factory=dict)

    def with_types(self, model: Model, source: Table | ChunkedTable) -> "KeptColumns":
        """The same columns, typed. A streamed text file is read once more for that."""
        encoders = {name_key(encoder.column): encoder for encoder in model.terms.encoders}
        # For each column that the model reads as dates, the order of day and month in training.
        day_firsts = {
            name: getattr(encoder, "day_first", None)
            for name in self.names
            if (encoder := encoders.get(name_key(name))) and encoder.holds == DateEncoder.holds
        }

        def evidence_in(table: Table, names: Iterable[str]) -> dict[str, TypeEvidence]:
            return {
                name: TypeEvidence.of(cells, name in day_firsts, day_firsts.get(name))
                for name in names
                if (cells := _untyped_cells(table, name, name in day_firsts)) is not None
            }

        evidence = {}
        if isinstance(source, Table):
            evidence = evidence_in(source, self.names)
        else:
            untyped = self.names if source.conventions.separator else day_firsts
            if texts := [name for name in untyped if name in source.texts]:
                chunks = source.chunks(texts)
                evidence = chunks.reduce(lambda chunk: evidence_in(chunk.table(), texts)) or {}
        readings = {}
        for name, column in evidence.items():
            reading = column.reading()
            is_category = isinstance(encoders.get(name_key(name)), CodedEncoder)
            # As levels, 250.1 and 250.10 may be two diagnoses.
            if reading is not None and not (is_category and reading.kind == "decimal"):
                readings[name] = reading
        return replace(self, has_types=True, readings=readings)

    def of(self, table: Table) -> list[pl.Series]:
        """The columns of a whole table, or of one chunk."""
        copy = self._typed if self.has_types else _as_written
        return [copy(table, name) for name in self.names]

    def _typed(self, table: Table, name: str) -> pl.Series:
        if name in self.readings:
            return self.readings[name].apply(table.text(name))
        if table.frame is not None and name in table.frame.columns:
            return table.frame[name]
        cells = table.cells(name)
        if isinstance(cells, LabelledCells) and not cells.is_category:
            return cells.codes.fill_nan(None) if cells.codes.dtype.is_float() else cells.codes
        if isinstance(cells, StoredValues) and cells.missing is None:
            return pl.Series(cells.values, nan_to_null=True)
        return table.text(name)


def _untyped_cells(table: Table, name: str, is_date: bool) -> WrittenCells | None:
    """A column's cells, if they are of a text file or a workbook, or the model reads them as dates.

    Any other format stores types, and its text is meant as text.
    """
    with suppress(InputError):  # a type that no model reads, or an error that copying will raise
        cells = table.cells(name)
        if isinstance(cells, WrittenCells) and (
            is_date or cells.conventions.separator or cells.are_numbers is not None
        ):
            return replace(cells)  # a copy, so that its notes stay apart from the model's
    return None


def _as_written(table: Table, name: str) -> pl.Series:
    """A column as text, even if it is of lists or another type that no model reads."""
    dtype = None if table.frame is None else table.frame.schema.get(name)
    if table.frame is not None and dtype and (dtype.is_nested() or dtype in (pl.Time, pl.Duration)):
        return as_text(table.frame[name])
    return table.text(name)
