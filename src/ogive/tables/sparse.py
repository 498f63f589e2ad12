"""A table whose features are a sparse matrix, as a LIBSVM file's are.

A model without a formula takes the matrix as it is. A single feature can still be read as a dense
column, named x3 for the index 3, so that a formula can refer to it.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Final

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.diagnostic import DataNote, without_repeats
from ogive._util.errors import InputError
from ogive._util.limits import require_memory
from ogive.tables import limits
from ogive.tables.notes import ReadingDecision
from ogive.tables.stored_columns import StoredValues
from ogive.tables.table import Cells, Origin, Table

_FEATURE: Final = re.compile(r"x(0|[1-9][0-9]{0,17})")


class SparseTable(Table):
    """A few dense columns beside a sparse matrix of features.

    The feature of index 3 is the column `x3`, which is all zeros if no row has it. `names` lists
    the features that occur, unless they are too many to be columns.

    Parameters
    ----------
    described : mapping of str to array of shape (n_rows,)
        The columns that are not features: the label, and any query ID.
    matrix : CSR matrix of shape (n_rows, highest index + 1)
        The features.
    origin : Origin
        Where the rows came from.
    """

    def __init__(self, described: Mapping[str, Floats], matrix: Any, origin: Origin) -> None:
        is_used = np.zeros(matrix.shape[1], bool)
        is_used[matrix.indices] = True
        #: The indices that occur.
        self.used = np.flatnonzero(is_used)
        self.described = tuple(described)
        self.n_entries = int(matrix.nnz)
        self._matrix = matrix
        self._feature_notes: list[DataNote] = []
        cells = [StoredValues(name, origin, values) for name, values in described.items()]
        features = [f"x{index}" for index in self.used] if self.has_columns else []
        super().__init__([*described, *features], matrix.shape[0], cells.__getitem__, origin)

    @property
    def has_columns(self) -> bool:
        """Whether the features are few enough to be columns."""
        return len(self.used) <= limits.MAX_NAMED_FEATURES

    @property
    def notes(self) -> tuple[DataNote, ...]:
        return without_repeats(super().notes, self._feature_notes)

    def match_names(self, wanted: Iterable[str]) -> None:
        """Do nothing: a feature that does not occur is a column of zeros, and so never absent."""

    def cells(self, name: str) -> Cells:
        if name not in self._cells and (feature := _FEATURE.fullmatch(name)):
            length, width = self._matrix.shape
            require_memory(8 * length * len(self._cells), "Making columns of the sparse features")
            values = np.zeros(length)
            if (index := int(feature[1])) < width:
                entries = slice(*self._by_column.indptr[index : index + 2])
                values[self._by_column.indices[entries]] = self._by_column.data[entries]
            self._cells[name] = StoredValues(name, self._origin, values)
        return super().cells(name)

    @cached_property
    def _by_column(self) -> Any:
        return self._matrix.tocsc()

    def matrix(self) -> Any:
        """The features of these rows as a CSR matrix, with a column for each index from 0."""
        return self._matrix if self._is_whole else self._matrix[self.row_indices()]

    def window(self, first: int | None, width: int) -> Any:
        """The features of these rows as a fitted model expects them, in shape (n_rows, width).

        `first` is the index of the model's first feature, or None if the model does not know it.
        Features outside the model's range are dropped, with a note.
        """
        first = self._first_index(width) if first is None else first
        if len(unknown := self.used[(self.used < first) | (self.used >= first + width)]):
            examples = [f"x{index}" for index in unknown[:3]]
            self._feature_notes.append(
                ReadingDecision.UNKNOWN_FEATURES.note(n_features=len(unknown), examples=examples)
            )
        matrix = self.matrix()[:, first : first + width]
        matrix.resize((len(self), width))
        return matrix

    def _first_index(self, width: int) -> int:
        """Whether the file's indices count from 0 or 1, for a model of `width` unnamed features."""
        if 0 in self.used[:1]:
            return 0
        if width in self.used[-1:]:
            return 1
        raise InputError(
            f"The model was fitted on a bare matrix, and {self._origin.title} does not show "
            "whether its indices count from 0 or from 1. Load it as a matrix, or add 0:0 to a line "
            f"if they count from 0, and {width}:0 if from 1."
        )
