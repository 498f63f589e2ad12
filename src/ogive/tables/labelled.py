"""Columns of codes, for which a statistics package has stored labels or declared gaps."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from ogive.tables.columns import Levels, Numbers
from ogive.tables.distinct import factorize
from ogive.tables.notation import Notation
from ogive.tables.spelling import match_levels, regroup, spell, tidy
from ogive.tables.table import Cells


@dataclass
class LabelledCells(Cells):
    """A category by label if every value has one; otherwise the `plain` cells of the `codes`.

    A model reads the column as it did in training, whichever values these rows happen to have.
    """

    needs_polars = True

    plain: Cells
    codes: pl.Series
    labels: Mapping[Any, str]
    #: What was decided about its gaps.
    declared: Sequence[str]

    @cached_property
    def _names(self) -> dict[Any, str]:
        """Each code's level. Codes that share a label stay apart."""
        labels = {code: name for code, label in self.labels.items() if (name := tidy(label))}
        uses = Counter(labels.values())
        return {
            c: name if uses[name] == 1 else f"{name} ({spell(c)})" for c, name in labels.items()
        }

    @cached_property
    def _is_category(self) -> bool:
        if not self._names:
            return False
        values = self.codes.drop_nulls().unique()
        return 0 < len(values) <= len(self._names) and all(v in self._names for v in values)

    def infer(self) -> Numbers | Levels:
        return self._by_label() if self._is_category else self.plain.infer()

    def numbers(self) -> Numbers:
        return self.plain.numbers()

    def dates(self, day_first: bool | None) -> Numbers:
        return self.plain.dates(day_first)

    def levels(self, known: Sequence[str]) -> Levels:
        by_label = len(set(known).intersection(self._names.values()))
        by_code = len(set(known).intersection(map(spell, self._names)))
        if by_label > by_code or (by_label == by_code and self._is_category):
            return match_levels(self._by_label(), known)
        return self.plain.levels(known)

    def _by_label(self) -> Levels:
        places, distinct = factorize(self.codes.cast(pl.String))
        values = distinct.cast(self.codes.dtype).to_list()
        names = {value: self._names.get(value) or spell(value) for value in values}
        return regroup(places, list(names.values()), {names[v]: names[v] for v in sorted(names)})

    def text(self) -> pl.Series:
        return super().text() if self._is_category else self.plain.text()

    @property
    def is_ordered(self) -> bool:
        return True  # by their codes

    def notation(self) -> Notation:
        return self.plain.notation()

    @property
    def remarks(self) -> Sequence[str]:
        return (*self.declared, *self.plain.remarks)
