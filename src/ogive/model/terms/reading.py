"""Reading a short frame, where each call costs more than all its arithmetic."""

from collections.abc import Sequence

import numpy as np

from ogive.model.terms.encoders.base import DenseEncoder, Encoder
from ogive.model.terms.inputs import Inputs
from ogive.tables.plain import Plain
from ogive.tables.table import Table


class ShortReader:
    """Reads the plain dense columns as a single matrix, and then the others one by one."""

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        self._stacked: list[DenseEncoder] = []
        self._others: list[Encoder] = []
        for encoder in encoders:
            if isinstance(encoder, DenseEncoder) and not encoder.reinterprets:
                self._stacked.append(encoder)
            else:
                self._others.append(encoder)
        self._stacked_columns = [encoder.column for encoder in self._stacked]
        self._other_columns = [encoder.column for encoder in self._others]
        self._fills = np.array([encoder.fill for encoder in self._stacked], np.float64)[:, None]
        rows = list(enumerate(self._stacked))
        self._filled = {encoder.column: k for k, encoder in rows if encoder.fill is not None}
        self._not_numbers = [k for k, encoder in rows if not encoder.reads_numbers]
        self._with_codes = [k for k, encoder in rows if encoder.special]

    def read(self, table: Table, plain: Plain) -> Inputs | None:
        """What the encoders' `read` would give, or None if the table lacks a column.

        Only a column with an unusual cell is typed by the table.
        """
        places = table.positions(self._stacked_columns)
        other_places = table.positions(self._other_columns)
        if -1 in places + other_places:
            return None
        cells = plain.numbers(places)
        for k in self._not_numbers:
            cells[k] = self._stacked[k].plain_values(plain, places[k])
        if (is_unusual := np.isinf(cells)).any():
            for k in np.flatnonzero(is_unusual.any(axis=1)).tolist():
                (cells[k],) = self._stacked[k].values(table)
        is_missing = np.isnan(cells)
        values = np.where(is_missing, self._fills, cells) if self._filled else cells
        inputs = Inputs(
            plain.length,
            dict(zip(self._stacked_columns, values, strict=True)),
            {name: is_missing[k] for name, k in self._filled.items()},
        )
        for k in self._with_codes:
            self._stacked[k].store(inputs, self._stacked_columns[k], cells[k])
        for encoder, place in zip(self._others, other_places, strict=True):
            encoder.read_short(table, plain, place, inputs)
        return inputs
