"""Notes on a table's rows and columns, each with its sentence. Errors and warnings quote them."""

from typing import Final, Literal

from msgspec import Struct

from ogive._util.diagnostic import DataNote
from ogive.tables.spelling import counted, listed, spell

DropReason = Literal[
    "missing_value",
    "missing_predictor",
    "missing_offset",
    "missing_imputation",
    "missing_stratum",
    "missing_cluster",
    "missing_set",
    "missing_group",
    "undetermined_factor",
    "no_weight",
    "no_trials",
    "coded_target",
    "unknown_class",
    "outside_levels",
    "unscorable",
    "unscorable_in_sets",
]
_UNSCORABLE: Final = "that {held}the model cannot score, because of missing values"
_DROP_CLAUSES: Final[dict[DropReason, str]] = {
    "missing_value": "without a value of {columns}",
    "missing_predictor": "with missing values in {columns}",
    "missing_offset": "without an offset",
    "missing_imputation": "without an imputation's number",
    "missing_stratum": "without a stratum",
    "missing_cluster": "without a cluster",
    "missing_set": "without a matched set",
    "missing_group": "without a group of {columns}",
    "undetermined_factor": "where a missing value leaves {factor} open",
    "no_weight": "whose weight is zero or missing",
    "no_trials": "without trials",
    "coded_target": "whose {columns} is {codes}, which is a code and no answer",
    "unknown_class": "of a class that no training row has",
    "outside_levels": "outside the levels of {factor}",
    "unscorable": _UNSCORABLE,
    "unscorable_in_sets": f"{_UNSCORABLE} or a set with only one class",
}


class DropCause(Struct, frozen=True):
    """Why rows were dropped. Its `str` is a clause that follows the word "rows"."""

    reason: DropReason
    columns: tuple[str, ...] = ()
    #: The formula's factor, or the target's special codes, for the reasons that have one.
    factor: str | None = None
    codes: tuple[float, ...] = ()
    held_out: bool = False

    @property
    def is_missing_value(self) -> bool:
        """Whether the rows lack their outcome or a predictor."""
        return self.reason in ("missing_value", "missing_predictor", "undetermined_factor")

    def __str__(self) -> str:
        return _DROP_CLAUSES[self.reason].format(
            columns=listed(self.columns),
            factor=self.factor or "a factor",
            codes=" or ".join(map(spell, self.codes)),
            held="were held out and " if self.held_out else "",
        )


class DroppedRows(DataNote, frozen=True):
    """So many rows were dropped for one cause."""

    n_rows: int
    cause: DropCause

    def __str__(self) -> str:
        return f"Dropped {counted(self.n_rows, 'row')} {self.cause}."


class AbsentClasses(DataNote, frozen=True):
    """The target has `classes` that no row of the fit has."""

    classes: tuple[str, ...]

    def __str__(self) -> str:
        return f"No row that is used has the class {listed(self.classes)}."


class ConstantColumn(DataNote, frozen=True):
    """A column was left out, since it has one value."""

    def __str__(self) -> str:
        return f"Left out {self.column!r}: it is constant."


class IdentifierColumn(DataNote, frozen=True):
    """A column was left out, since it only tells rows apart."""

    def __str__(self) -> str:
        return f"Left out {self.column!r}: it looks like an identifier."


class MostlyEmptyColumn(DataNote, frozen=True):
    """A column was left out, since most of its values are missing."""

    n_missing: int
    n_rows: int

    def __str__(self) -> str:
        extent = f"{self.n_missing:,} missing values in {self.n_rows:,} rows"
        return f"Left out {self.column!r}: it is mostly empty ({extent})."


class OutsideRange(DataNote, frozen=True):
    """Some new rows have a number outside its training range."""

    n_outside: int
    n_rows: int

    def __str__(self) -> str:
        return (
            f"{self.n_outside:,} of {self.n_rows:,} rows have a number outside its training range, "
            f"in {listed(self.columns)}."
        )


class UnscoredRows(DataNote, frozen=True):
    """Some new rows have no prediction. `first` is the first one's place in its file."""

    n_unscored: int
    n_rows: int
    first: str

    def __str__(self) -> str:
        return (
            f"{self.n_unscored:,} of {self.n_rows:,} rows could not be scored, because of missing "
            f"values or values outside a term's domain. The first is {self.first}."
        )
