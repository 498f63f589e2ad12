"""A table whose features are a sparse matrix, as a LIBSVM file's are."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.diagnostic import DataNote, without_repeats
from ogive._util.errors import InputError
from ogive._util.limits import require_memory
from ogive.tables import limits
from ogive.tables.notes import ReadingDecision
from ogive.tables.stored_columns import StoredValues
from ogive.tables.table import Cells, Origin, Table

_FEATURE = re.compile(r"x(0|[1-9][0-9]{0,17})")


class SparseTable(Table):
    """The `described` columns, such as the label, and a CSR matrix with a column for each index.

    The feature of index 3 is the column `x3`, which is all zeros if no row has it. `names` lists
    the features that occur, unless they are too many to be columns.
    """

    def __init__(self, described: Mapping[str, Floats], matrix: Any, origin: Origin) -> None:
        is_used = np.zeros(matrix.shape[1], bool)
        is_used[matrix.indices] = True
        #: The indices that occur.
        self.used = np.flatnonzero(is_used)
        self.described = tuple(described)
        self.n_entries = int(matrix.nnz)
        self._matrix = matrix
        self._noticed: list[DataNote] = []
        cells = [StoredValues(name, origin, values) for name, values in described.items()]
        features = [f"x{index}" for index in self.used] if self.has_columns else []
        super().__init__([*described, *features], matrix.shape[0], cells.__getitem__, origin)

    @property
    def has_columns(self) -> bool:
        """Whether the features are few enough to be columns."""
        return len(self.used) <= limits.MAX_NAMED_FEATURES

    @property
    def notes(self) -> tuple[DataNote, ...]:
        return without_repeats(super().notes, self._noticed)

    def match_names(self, wanted: Iterable[str]) -> None:
        """No feature is absent, so none needs another to stand in for it."""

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
        """These rows, with a column for each index from 0."""
        return self._matrix if self._is_whole else self._matrix[self.row_indices()]

    def window(self, first: int | None, width: int) -> Any:
        """These rows, in the `width` columns of a model whose first has the index `first`."""
        first = self._first_index(width) if first is None else first
        if len(others := self.used[(self.used < first) | (self.used >= first + width)]):
            examples = [f"x{index}" for index in others[:3]]
            self._noticed.append(
                ReadingDecision.UNKNOWN_FEATURES.note(n_features=len(others), examples=examples)
            )
        matrix = self.matrix()[:, first : first + width]
        matrix.resize((len(self), width))
        return matrix

    def _first_index(self, width: int) -> int:
        """A model of a bare matrix knows no indices, so the file must show how it counts."""
        if 0 in self.used[:1]:
            return 0
        if width in self.used[-1:]:
            return 1
        raise InputError(
            f"The model was fitted on a bare matrix, and {self._origin.title} does not show "
            "whether its indices count from 0 or from 1. Load it as a matrix, or add 0:0 to a line "
            f"if they count from 0, and {width}:0 if from 1."
        )
