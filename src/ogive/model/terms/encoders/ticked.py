"""The encoder of multiple-choice answers ("tick all that apply"), such as `post;phone`."""

from typing import Self, final

import numpy as np

from ogive._util.arrays import Floats, Mask
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError
from ogive.model.preparation_notes import TickedOptions
from ogive.model.terms.encoders.base import DenseEncoder, Exporter, Policy, Value
from ogive.model.terms.inputs import SHOWN, Inputs, Unseen
from ogive.tables.multiple_choice import detect_multiple_choice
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
        answers = _Answers(table, self.column, self.separator)
        return [answers.indicator(name) for name in self.options]

    def read(self, table: Table, inputs: Inputs) -> None:
        """Options that training never saw count as not ticked, and are reported."""
        answers = _Answers(table, self.column, self.separator)
        for variable, name in zip(self.variables(), self.options, strict=True):
            self.store(inputs, variable, answers.indicator(name))
        inputs.unseen[self.column] = answers.unseen(self.options)

    def export(self, variable: str, exporter: Exporter[Value]) -> Value:
        name = self.options[self.variables().index(variable)]
        return exporter.ticked(self.column, self.separator, self.options, name)


class _Answers:
    """The cells of such a column, and the spellings of each option that they list."""

    def __init__(self, table: Table, column: str, separator: str) -> None:
        # Taken as text, since a few rows may not show that 1,5 is no decimal.
        cells = table.text(column).fill_null("")
        distinct = cells.unique().to_list()
        markers = {"", *(cell for cell in distinct if cell.replace(" ", "").lower() in MARKERS)}
        self._is_missing: Mask = cells.is_in([*markers]).to_numpy()
        self._separator = separator
        self._enclosed = separator + cells + separator
        self._spellings: dict[str, list[str]] = {}
        for spelling in set(separator.join(set(distinct) - markers).split(separator)) - {""}:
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
        if not spellings:
            return np.zeros_like(self._is_missing)
        wanted = [self._separator + spelling + self._separator for spelling in spellings]
        return self._enclosed.str.contains_any(wanted).to_numpy()


def _key(spelling: str) -> str:
    """An option's spelling without what does not tell options apart, such as spaces and case."""
    return fold(spelling).replace(" ", "").lower()
