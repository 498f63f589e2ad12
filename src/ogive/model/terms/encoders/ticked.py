"""The encoder of multiple-choice answers ("tick all that apply"), such as `post;phone`."""

from typing import Self, final

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError
from ogive.model.preparation_notes import TickedOptions
from ogive.model.terms.encoders.base import DenseEncoder, Exporter, Policy, Value
from ogive.model.terms.inputs import SHOWN, Inputs, Unseen
from ogive.tables.conversion import factorize_objects
from ogive.tables.multiple_choice import detect_multiple_choice
from ogive.tables.short_frames import ShortFrame
from ogive.tables.spelling import MARKERS, fold, tidy
from ogive.tables.summaries import LevelSummary, Summary
from ogive.tables.table import Table


@final
class TickedEncoder(DenseEncoder, tag="ticked", kw_only=True):
    """A variable `column[option]` for each of `options`: 1 where the cell lists it, and else 0.

    Spaces, case, Unicode form and a stray full stop do not tell options apart.
    """

    separator: str
    options: list[str]

    holds = "ticked options"
    gives_indicators = True

    def __post_init__(self) -> None:
        are_named = self.options and all(name.replace(" ", "") for name in self.options)
        if not (self.separator.strip() and are_named):
            raise InputError(f"The options of {self.column!r} need a separator and a name.")

    @classmethod
    def recognises(cls, summary: Summary) -> bool:
        return (
            isinstance(summary, LevelSummary) and detect_multiple_choice(summary.levels) is not None
        )

    @classmethod
    def learn(cls, column: str, summary: LevelSummary, policy: Policy) -> Self:
        ticks = detect_multiple_choice(summary.levels)
        assert ticks is not None
        fill = 0.0 if policy.fill_levels else None
        return cls(column, fill, separator=ticks.separator.strip(), options=list(ticks.options))

    def variables(self) -> list[str]:
        return [f"{self.column}[{name}]" for name in self.options]

    def notes(self, summary: Summary) -> list[Diagnostic]:
        return [TickedOptions(columns=(self.column,))]

    def values(self, table: Table) -> list[Floats]:
        answers = self._answers(table)
        return [answers.indicator(name) for name in self.options]

    def read(self, table: Table, inputs: Inputs) -> None:
        """Options that training never saw count as not ticked, and are reported."""
        self._store_answers(self._answers(table), inputs)

    def read_short(self, table: Table, plain: ShortFrame, position: int, inputs: Inputs) -> None:
        if (cells := plain.texts(position)) is None:
            self.read(table, inputs)
        else:
            self._store_answers(_Answers(*factorize_objects(cells), self.separator), inputs)

    def _answers(self, table: Table) -> "_Answers":
        # Taken as text, since a few rows may not show that 1,5 is no decimal.
        cells = table.text(self.column).fill_null("")
        distinct = cells.unique()
        codes = cells.replace_strict(distinct, np.arange(len(distinct))).to_numpy()
        return _Answers(codes.astype(np.intp), distinct.to_list(), self.separator)

    def _store_answers(self, answers: "_Answers", inputs: Inputs) -> None:
        for variable, name in zip(self.variables(), self.options, strict=True):
            self.store(inputs, variable, answers.indicator(name))
        inputs.unseen[self.column] = answers.unseen(self.options)

    def export(self, variable: str, exporter: Exporter[Value]) -> Value:
        name = self.options[self.variables().index(variable)]
        return exporter.ticked(self.column, self.separator, self.options, name)


class _Answers:
    """The cells of such a column, as `codes` into the `distinct` ones, and what they list."""

    def __init__(self, codes: Ints, distinct: list[str], separator: str) -> None:
        are_markers = [cell.replace(" ", "").lower() in MARKERS for cell in distinct]
        self._codes = codes
        self._n_distinct = len(distinct)
        self._is_missing: Mask = np.array(are_markers, bool)[codes]
        #: The codes of the cells that list each spelling.
        self._listed_in: dict[str, list[int]] = {}
        for code, cell in enumerate(distinct):
            for spelling in [] if are_markers[code] else filter(None, cell.split(separator)):
                self._listed_in.setdefault(spelling, []).append(code)
        self._spellings: dict[str, list[str]] = {}
        for spelling in self._listed_in:
            self._spellings.setdefault(_key(spelling), []).append(spelling)

    def indicator(self, name: str) -> Floats:
        """1 where an option was ticked and 0 where not, with NaN where the answer is missing."""
        is_ticked = self._listing(self._spellings.get(_key(name), []))
        return np.where(self._is_missing, np.nan, is_ticked)

    def unseen(self, options: list[str]) -> Unseen:
        """The options that the cells list beside the known `options`, and how many rows do."""
        unknown = self._spellings.keys() - {"", *map(_key, options)}
        spellings = [spelling for key in unknown for spelling in self._spellings[key]]
        names = tuple(sorted(set(map(tidy, spellings)))[: SHOWN + 1])
        count = int(self._listing(spellings).sum())
        return Unseen(names, count, len(self._is_missing), "not_ticked")

    def _listing(self, spellings: list[str]) -> Mask:
        """Which cells list any of some spellings."""
        lists_one = np.zeros(self._n_distinct, bool)
        for spelling in spellings:
            lists_one[self._listed_in[spelling]] = True
        return lists_one[self._codes]


def _key(spelling: str) -> str:
    """An option's spelling without what does not tell options apart, such as spaces and case."""
    return fold(spelling).replace(" ", "").lower()
