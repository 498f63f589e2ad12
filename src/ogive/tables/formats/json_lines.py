"""Reading JSON Lines, in which each line is an object and a row.

The columns are all the keys that occur. An object inside another gives columns such as `user.age`.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from types import NoneType
from typing import Any, Final

import msgspec
import polars as pl

from ogive._util.errors import InputError
from ogive.tables.formats.file import OnePassFile
from ogive.tables.formats.loose_types import loose_column
from ogive.tables.formats.names import column_names, require_within_width
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.formats.text_lines import Lines, line_batches
from ogive.tables.formatting import quoted
from ogive.tables.table import Origin

_DECODER: Final = msgspec.json.Decoder(dict)


class JsonLines(OnePassFile):
    """A JSON Lines file, also known as NDJSON."""

    kind = "a JSON Lines file"
    takes = ("encoding",)
    unit = "line"
    has_header = False

    def scan(self, memory: int) -> Iterator[TableChunk]:
        names: list[str] = []
        for lines in line_batches(self.contents, self.options.encoding):
            try:
                records = self._records(lines)
                if not names and len(records) == 1:
                    self._refuse_document(records[0])
                columns = list(_columns(records, "", self.origin))
            except RecursionError:
                raise self.unreadable("its values are nested too deeply") from None
            except UnicodeError:  # which Python's parser lets through
                raise self.unreadable("it has half of a surrogate pair") from None
            # Empty objects are rows too, and a frame needs a column to have any.
            columns = columns or [pl.Series(name).clear(len(records)) for name in names]
            names = column_names([cells.name for cells in columns], self.origin)
            frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
            origin = replace(self.origin, positions=lines.numbers)
            yield TableChunk(frame, origin, self.conventions, notes=lines.notes)

    def _records(self, lines: Lines) -> list[dict[str, Any]]:
        with suppress(msgspec.DecodeError):
            return list(map(_DECODER.decode, lines.texts))
        return [self._record(number, text) for number, text in lines.numbered()]

    def _record(self, number: int, text: str) -> dict[str, Any]:
        """One line, by Python's slower parser, which also takes the NaN that Python writes."""
        try:
            record = json.loads(text)
        except ValueError:
            record = None
        if type(record) is not dict:
            raise self.unreadable(f"line {number} is not one JSON object: {quoted(text)}")
        return record

    def _refuse_document(self, record: dict[str, Any]) -> None:
        """Refuse a whole table in one line, such as pandas writes by default."""
        if all(isinstance(value, dict | list) for value in record.values()):
            raise InputError(
                f"Cannot read {self.origin.title}: its format is JSON, which is not supported. "
                "Save the table as JSON Lines, with an object for each row."
            )


def _columns(records: list[dict[str, Any]], prefix: str, origin: Origin) -> Iterator[pl.Series]:
    """A column for each key, or for each key of the objects that it holds."""
    keys: Collection[str] = records[0]
    if len(set().union(*records)) > len(keys):  # keeping their order is slower
        keys = dict.fromkeys(chain.from_iterable(records))
    require_within_width(len(keys), origin)
    for key in keys:
        values = [record.get(key) for record in records]
        kinds = set(map(type, values))
        if dict in kinds:
            objects = [value if type(value) is dict else {} for value in values]
            yield from _columns(objects, f"{prefix}{key}.", origin)
            values = [None if type(value) is dict else value for value in values]
            if any(objects) and kinds <= {dict, NoneType}:
                continue
            kinds.remove(dict)
        yield loose_column(prefix + key, values, kinds)
