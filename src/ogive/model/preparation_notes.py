"""Notes on what was done to the columns, the formula and the rows before the fit.

Each class is one kind of note, and its fields are the facts. All notes also have the `columns` that
they concern. The package `report` turns them into sentences.
"""

from typing import Literal

from ogive._util.diagnostic import Diagnostic
from ogive.tables.as_of import AsOf

# Columns


class TickedOptions(Diagnostic, frozen=True):
    """A column holds answers to "tick all that apply", and each option got an indicator."""


class TextAsWords(Diagnostic, frozen=True):
    """A column of free text has a coefficient for each of so many words and pairs of words."""

    n_words: int
    n_pairs: int


class TextLeftOut(Diagnostic, frozen=True):
    """A column of free text was left out of a fit for inference, or of a card or a network."""

    is_for_prediction: bool


class TextDoesNotHelp(Diagnostic, frozen=True):
    """A column of free text was left out, since the folds were predicted no better with it."""


class KindPassedOver(Diagnostic, frozen=True):
    """The search for terms took a column as a category, though it `holds`, say, ticked options."""

    holds: str


class DateAsDays(Diagnostic, frozen=True):
    """A date enters the model as a day of the calendar."""


class DateAsRecency(Diagnostic, frozen=True):
    """A date enters the model as the days before `as_of`."""

    as_of: AsOf


class DatesAfterAsOf(Diagnostic, frozen=True):
    """Some training dates come after `as_of`, by up to `most_days`, and may leak the outcome."""

    as_of: AsOf
    most_days: float

    severity = "warning"


class FilledValues(Diagnostic, frozen=True):
    """A number's missing values were filled with `fill`, written as a number or a date."""

    n_missing: int
    fill: str


class MissingLevel(Diagnostic, frozen=True):
    """A category's missing values are a `level` of their own."""

    level: str


class PooledLevels(Diagnostic, frozen=True):
    """A category's `rare` levels were pooled as one `level`."""

    level: str
    rare: tuple[str, ...]


class SpecialCodesFound(Diagnostic, frozen=True):
    """Some columns share `codes`, such as 999 for "not known", which were not taken as amounts."""

    codes: tuple[float, ...]
    #: How many observations of each column have a code.
    counts: tuple[int, ...]
    #: The range of the first column's other values.
    low: float
    high: float
    treatment: Literal["bins", "mean", "indicator", "indicators"]


class CodesMayBeReal(Diagnostic, frozen=True):
    """The predictors' special codes were detected, not declared, so they may be real amounts."""


class CodedTarget(Diagnostic, frozen=True):
    """Rows were dropped for special `codes` in a column of the target, which may be real values."""

    codes: tuple[float, ...]


class KeptSparse(Diagnostic, frozen=True):
    """The features stayed a sparse matrix, and so were neither standardised nor checked."""

    n_features: int


class Standardised(Diagnostic, frozen=True):
    """The penalty falls on standardised numbers."""


class Imputed(Diagnostic, frozen=True):
    """Each column's `n_missing` values were imputed. `columns` is empty if none was missing."""

    n_missing: tuple[int, ...] = ()
    n_imputations: int = 0


# Formulas, whose operators are not arithmetic


class FormulaComparison(Diagnostic, frozen=True):
    """A whole sum stands on one side of a comparison."""

    expression: str


class FormulaRemovesNothing(Diagnostic, frozen=True):
    """A formula subtracts a `term` that it does not have."""

    term: str


class FormulaIdentity(Diagnostic, frozen=True):
    """An `expression` such as x * x or x ^ 2 stands for the single `term` x."""

    expression: str
    term: str


class FormulaNesting(Diagnostic, frozen=True):
    """With two numbers, `outer` / `inner` nests them, where a ratio was probably meant."""

    outer: str
    inner: str


# Rows


class CountWeights(Diagnostic, frozen=True):
    """The weights count observations."""

    n_observations: float


class ClassWeights(Diagnostic, frozen=True):
    """The classes' weights were multiplied by these `factors`."""

    factors: tuple[float, ...]


class EvaluationWeights(Diagnostic, frozen=True):
    """The model was trained with weights, which the evaluated rows have or lack."""

    are_present: bool


class RepeatedRows(Diagnostic, frozen=True):
    """Rows repeat more than chance explains, and one `step` kept their copies together."""

    n_observations: float
    n_independent: int
    step: Literal["folds", "holdout", "search", "scorecard"]


class DiscountedRows(Diagnostic, frozen=True):
    """Equal rows agree too often in outcome, so the search for terms counted them as fewer."""

    n_observations: int
    n_effective: int


class UnimputedTable(Diagnostic, frozen=True):
    """A stack of imputations has the original table as number 0, which was left out."""


class Subset(Diagnostic, frozen=True):
    """Only the rows that meet a `condition` were used, and `n_others` fail it."""

    condition: str
    n_others: int
    #: Whether they are a domain of a survey, in whose design the others still count.
    is_domain: bool


class SingleUnitStrata(Diagnostic, frozen=True):
    """Some `strata` have one sampling unit, which was centred on the mean of all units."""

    strata: tuple[str, ...]


class HeldOutAfter(Diagnostic, frozen=True):
    """The rows after the `last` value of a column were held out."""

    last: str


class HoldoutOfImputations(Diagnostic, frozen=True):
    """Rows were held out of tables whose imputation may have used their outcomes."""


class HoldoutSplitsCounts(Diagnostic, frozen=True):
    """Some rows of counts were split, with observations both in training and in the holdout."""


class GroupsAbsorbed(Diagnostic, frozen=True):
    """A grouping's effects are absorbed. `n_dropped` more groups were left with one outcome."""

    n_groups: int
    n_dropped: int


class CategoryAbsorbed(Diagnostic, frozen=True):
    """Some categories of a formula have so many small levels that their effects are absorbed."""
