"""Listing predictions by falling risk: all of them, the first N, or a share such as 10%.

Predictions that outgrow their memory are sorted in *runs*, which wait in a temporary file as
*blocks* of consecutive rows, and are then merged.
"""

import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from typing import Final, NamedTuple

import polars as pl

from ogive._util.errors import InputError, option
from ogive._util.scratch import ScratchFile, Span
from ogive.export.output_columns import require_no_clash
from ogive.model.model import Model

#: The column of each row's position in the data, from 1.
ROW: Final = "row"
#: How many runs are merged at once. A block is that part of a run's memory.
_FAN_IN: Final = 16
_LARGEST_RUN: Final = 2**26


@dataclass(frozen=True)
class Top:
    """How many of the riskiest rows to list: at most a `count`, or a `share` of all."""

    count: int | None = None
    share: Fraction = Fraction(1)

    @classmethod
    def parse(cls, text: str) -> "Top":
        """Read a number of rows, such as 500, or a percentage, such as 2.5%."""
        written = text.strip()
        if re.fullmatch("[0-9]{1,18}", written) and int(written) > 0:
            return cls(count=int(written))
        if percentage := re.fullmatch(r"([0-9]{0,3}\.?[0-9]{1,15}) *%", written):
            share = Fraction(percentage[1]) / 100
            if 0 < share <= 1:
                return cls(share=share)
        raise InputError(
            f"{option('top')} must be a whole number of at least 1, or a percentage above 0 and "
            f"up to 100, such as 10%; not {text!r}."
        )

    def of(self, n_rows: int) -> int:
        """How many to list of `n_rows`. A share is rounded up, as the first decile's rows are."""
        return min(self.count or n_rows, math.ceil(self.share * n_rows))


def ranked(
    model: Model, frames: Iterable[pl.DataFrame], top: Top, budget: int | None = None
) -> Iterator[pl.DataFrame]:
    """Yield the `top` predictions by falling risk, after a first column `row`.

    Tied rows keep their order, and rows without a prediction come last. `budget` is the memory of
    a streamed table, in bytes.
    """
    if model.positive_name is None:
        raise InputError(
            "Rows are ranked by one risk, and so need a model of two classes. Sort the predictions "
            "by a class's probability, or fit that class against the rest, as in I(y == 'a') ~ ."
        )
    # Where the event's probability rounds to 1, the other class's still tells rows apart.
    event_first = sorted(model.class_names, key=lambda name: name != model.positive_name)
    run_bytes = min(budget // 8, _LARGEST_RUN) if budget else None
    sorter = _Sorter([*(f"p_{name}" for name in event_first), ROW])
    runs: list[_Run] = []
    held: list[pl.DataFrame] = []
    n_rows = 0
    block_rows = 1
    for frame in frames:
        require_no_clash([ROW], frame.columns)
        positions = pl.int_range(n_rows + 1, n_rows + 1 + len(frame), eager=True)
        held.append(pl.DataFrame([positions.alias(ROW), *frame]))
        n_rows += len(frame)
        if top.count is not None:
            held = [sorter.in_order(held, top.count)]
        if run_bytes and sum(rows.estimated_size() for rows in held) > run_bytes:
            run = sorter.in_order(held)
            held.clear()
            block_rows = 1 + int(len(run) * run_bytes / run.estimated_size()) // _FAN_IN
            runs.append(sorter.stored([run], block_rows))

    n_listed = top.of(n_rows)
    if not runs:
        yield sorter.in_order(held, n_listed)
        return
    if held:
        runs.append(sorter.stored([sorter.in_order(held)], block_rows))
    while len(runs) > _FAN_IN:
        merged = sorter.stored(sorter.merged(runs[:_FAN_IN], n_listed), block_rows)
        runs = [*runs[_FAN_IN:], merged]
    yield from sorter.merged(runs, n_listed)


class _Block(NamedTuple):
    """Some consecutive rows of a run: the keys of the first, and their bytes in the file."""

    first_keys: tuple[float | None, ...]
    span: Span


_Run = list[_Block]


class _Sorter:
    """Orders rows by their `keys`: the event's probability, the other class's, and `row`."""

    def __init__(self, keys: list[str]) -> None:
        self.keys = keys
        self._file = ScratchFile("sort the predictions")

    def in_order(self, frames: Sequence[pl.DataFrame], count: int | None = None) -> pl.DataFrame:
        """The frames' rows in order, or only the first `count`."""
        rows = pl.concat(frames)
        order = pl.arg_sort_by(self.keys, descending=[True, False, False], nulls_last=True)
        return rows[rows.select(order).to_series()[:count]]

    def stored(self, frames: Iterable[pl.DataFrame], block_rows: int) -> _Run:
        """Write rows that are in order to the end of the file."""
        run = []
        for rows in chain.from_iterable(frame.iter_slices(block_rows) for frame in frames):
            packed = io.BytesIO()
            rows.write_ipc(packed, compression="lz4")
            span = self._file.append(packed.getbuffer())
            run.append(_Block(rows.select(self.keys).row(0), span))
        return run

    def merged(self, runs: Sequence[_Run], count: int) -> Iterator[pl.DataFrame]:
        """Yield the first `count` rows of several runs, in order.

        Blocks are read in the order of their first rows. Whatever precedes the first row of the
        last block read is then final, and at most one block of each run is left waiting.
        """
        blocks = list(chain(*runs))
        schema = dict(zip(self.keys, [pl.Float64, pl.Float64, pl.Int64], strict=True))
        firsts = pl.DataFrame([block.first_keys for block in blocks], schema, orient="row")
        blocks = [blocks[k] for k in self.in_order([firsts.with_row_index()])["index"]]
        waiting: list[pl.DataFrame] = []
        while blocks and count:
            batch, blocks = blocks[:_FAN_IN], blocks[_FAN_IN:]
            rows = self.in_order([*waiting, *map(self._read, batch)], count)
            n_final = rows[ROW].index_of(batch[-1].first_keys[-1]) if blocks else None
            n_final = len(rows) if n_final is None else n_final
            waiting = [rows[n_final:]]
            count -= n_final
            yield rows[:n_final]

    def _read(self, block: _Block) -> pl.DataFrame:
        return pl.read_ipc(self._file.read(block.span))
