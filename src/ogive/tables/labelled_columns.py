"""Columns from Stata, SPSS and SAS files, whose codes may have value labels such as 1 = "Male".

Labels alone do not make a column categorical: an age may label only 99 as "Refused", and a scale
from 0 to 10 only its ends. So the share of values with a label decides.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Final

import numpy as np
import polars as pl

from ogive._util.diagnostic import DataNote, without_repeats
from ogive.tables.columns import Levels, Numbers
from ogive.tables.distinct import factorize
from ogive.tables.formatting import spell
from ogive.tables.notes import ReadingDecision
from ogive.tables.spelling import match_levels, regroup, tidy
from ogive.tables.table import Cells, Notation

# Labels that say that there is no answer, such as "Refused" or "-8 Don't know".
_NONRESPONSE: Final = re.compile(
    r"[-\d. ]*\W*(refus(ed|al)|declined|(do not|don['’]?t) know|dk|n/?a|no (answer|response)"
    r"|missing|unknown|inapplicable|iap|prefer not to (say|answer)"
    r"|not (applicable|answered|ascertained|asked|available|known|recorded|stated))\b.*",
    re.IGNORECASE,
)


@dataclass
class LabelledCells(Cells):
    """A column of codes: categories named by label if most values have one, and else the codes.

    A fitted model reads the column as it did in training, whichever values these rows have.
    """

    needs_polars = True

    #: The same column, read as if it had no labels.
    plain: Cells
    #: The stored value in each row.
    codes: pl.Series
    #: The label of each code that has one.
    labels: Mapping[Any, str]
    #: Notes for the user on how the column was read.
    decisions: Sequence[DataNote]

    @cached_property
    def _names(self) -> dict[Any, str]:
        """Each labelled code's level. Codes that share a label stay apart, as "Other (7)"."""
        labels = {code: name for code, label in self.labels.items() if (name := tidy(label))}
        uses = Counter(labels.values())
        return {
            code: name if uses[name] == 1 else f"{name} ({spell(code)})"
            for code, name in labels.items()
        }

    @cached_property
    def _values(self) -> list[Any]:
        """The distinct codes in use, in order; an empty list if the column has no labels."""
        return self.codes.drop_nulls().unique().sort().to_list() if self._names else []

    @cached_property
    def is_category(self) -> bool:
        """Whether all values have labels, or most of those that are real answers do."""
        if all(value in self._names for value in self._values):
            return bool(self._values)
        are_labelled = [
            value in self._names for value in self._values if value not in self._nonresponse
        ]
        # A scale has labels only at its ends and middle, so no two of them are neighbours.
        has_neighbours = any(first and second for first, second in pairwise(are_labelled))
        return has_neighbours and 2 * sum(are_labelled) > len(are_labelled)

    @cached_property
    def _nonresponse(self) -> list[Any]:
        """The codes in use whose labels say that there is no answer."""
        return [code for code in self._values if _NONRESPONSE.fullmatch(self._names.get(code, ""))]

    def infer(self) -> Numbers | Levels:
        n_labelled = sum(value in self._names for value in self._values)
        counts: dict[str, Any] = {"n_labelled": n_labelled, "n_values": len(self._values)}
        if self.is_category:
            if n_labelled < len(self._values):
                self._note(ReadingDecision.PARTLY_LABELLED_LEVELS, **counts)
            return self._by_label()
        column = self.plain.infer()
        if not isinstance(column, Numbers):
            return column
        if n_labelled > len(self._nonresponse):
            self._note(ReadingDecision.PARTLY_LABELLED_NUMBERS, **counts)
        return self._without_nonresponse(column)

    def numbers(self) -> Numbers:
        return self._without_nonresponse(self.plain.numbers())

    def _without_nonresponse(self, column: Numbers) -> Numbers:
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
        """Levels named by label or by code, whichever matches more of the `known` levels."""
        n_known_labels = len(set(known).intersection(self._names.values()))
        n_known_codes = len(set(known).intersection(map(spell, self._names)))
        is_tie = n_known_labels == n_known_codes
        if n_known_labels > n_known_codes or (is_tie and self.is_category):
            return match_levels(self._by_label(), known)
        return self.plain.levels(known)

    def _by_label(self) -> Levels:
        """The levels in the order of their codes, named by label wherever there is one."""
        row_codes, distinct = factorize(self.codes.cast(pl.String))
        values = distinct.cast(self.codes.dtype).to_list()
        names = {value: self._names.get(value) or spell(value) for value in values}
        return regroup(
            row_codes, list(names.values()), {names[value]: names[value] for value in sorted(names)}
        )

    def text(self) -> pl.Series:
        return super().text() if self.is_category else self.plain.text()

    @property
    def is_ordered(self) -> bool:
        return True  # by their codes

    def notation(self) -> Notation:
        return self.plain.notation()

    @property
    def notes(self) -> Sequence[DataNote]:
        return (*self.decisions, *self.plain.notes)
