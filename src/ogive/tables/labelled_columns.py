"""Columns of codes, for which a statistics package has stored labels or declared gaps."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from ogive._util.diagnostic import DataNote, without_repeats
from ogive.tables.columns import Levels, Numbers
from ogive.tables.distinct import factorize
from ogive.tables.formatting import spell
from ogive.tables.notes import ReadingDecision
from ogive.tables.spelling import match_levels, regroup, tidy
from ogive.tables.table import Cells, Notation

_NONRESPONSE = re.compile(
    r"[-\d. ]*\W*(refus(ed|al)|declined|(do not|don['’]?t) know|dk|n/?a|no (answer|response)"
    r"|missing|unknown|inapplicable|iap|prefer not to (say|answer)"
    r"|not (applicable|answered|ascertained|asked|available|known|recorded|stated))\b.*",
    re.IGNORECASE,
)


@dataclass
class LabelledCells(Cells):
    """A category by label if most values have one; otherwise the `plain` cells of the `codes`.

    A model reads the column as it did in training, whichever values these rows happen to have.
    """

    needs_polars = True

    plain: Cells
    codes: pl.Series
    labels: Mapping[Any, str]
    #: What has been decided about the column.
    decisions: Sequence[DataNote]

    @cached_property
    def _names(self) -> dict[Any, str]:
        """Each code's level. Codes that share a label stay apart."""
        labels = {code: name for code, label in self.labels.items() if (name := tidy(label))}
        uses = Counter(labels.values())
        return {
            c: name if uses[name] == 1 else f"{name} ({spell(c)})" for c, name in labels.items()
        }

    @cached_property
    def _values(self) -> list[Any]:
        """The distinct codes, in order."""
        return self.codes.drop_nulls().unique().sort().to_list() if self._names else []

    @cached_property
    def _is_category(self) -> bool:
        if all(value in self._names for value in self._values):
            return bool(self._values)
        are_labelled = [v in self._names for v in self._values if v not in self._nonresponse]
        # A scale has labels only at its ends and middle, so no two of them are neighbours.
        has_neighbours = any(first and second for first, second in pairwise(are_labelled))
        return has_neighbours and 2 * sum(are_labelled) > len(are_labelled)

    @cached_property
    def _nonresponse(self) -> list[Any]:
        """The codes in use whose labels say that there is no answer."""
        return [v for v in self._values if _NONRESPONSE.fullmatch(self._names.get(v, ""))]

    def infer(self) -> Numbers | Levels:
        labelled = sum(value in self._names for value in self._values)
        counts: dict[str, Any] = {"n_labelled": labelled, "n_values": len(self._values)}
        if self._is_category:
            if labelled < len(self._values):
                self._note(ReadingDecision.PARTLY_LABELLED_LEVELS, **counts)
            return self._by_label()
        column = self.plain.infer()
        if not isinstance(column, Numbers):
            return column
        if labelled > len(self._nonresponse):
            self._note(ReadingDecision.PARTLY_LABELLED_NUMBERS, **counts)
        return self._answered(column)

    def numbers(self) -> Numbers:
        return self._answered(self.plain.numbers())

    def _answered(self, column: Numbers) -> Numbers:
        """The numbers, in which a code such as 99 for "Refused" is a missing value."""
        if not self._nonresponse:
            return column
        labels = [f"{spell(code)}: {self._names[code]}" for code in self._nonresponse]
        self._note(ReadingDecision.NONRESPONSE_LABELS, labels=labels)
        is_missing = self.codes.is_in(self._nonresponse).fill_null(False).to_numpy()
        return replace(column, values=np.where(is_missing, np.nan, column.values))

    def _note(self, kind: ReadingDecision, /, **values: Any) -> None:
        self.decisions = without_repeats(self.decisions, [kind.note(self.codes.name, **values)])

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
    def notes(self) -> Sequence[DataNote]:
        return (*self.decisions, *self.plain.notes)
