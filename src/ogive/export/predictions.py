"""Predictions as a table, with a row for each input row."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ogive.blocks import summed
from ogive.errors import DataWarning, InputError, option
from ogive.export.columns import output_columns
from ogive.kernels.threads import threads
from ogive.model import Model
from ogive.model.explain import reasons
from ogive.model.model import scored
from ogive.tables import Table
from ogive.tables.marks import DecimalMarks
from ogive.tables.parts import Parts
from ogive.tables.pieces import Piece
from ogive.terms.inputs import Unseen, notices


def prediction_frames(
    model: Model, source: Table | Parts, keep: Sequence[str] = (), n_reasons: int | None = None
) -> Iterator[pl.DataFrame]:
    """The kept columns as text, `prediction`, `p_CLASS` for each class, and any reasons.

    Rows that got no score, or the average level, are counted in warnings at the end.
    """
    answer = partial(_predictions, model, keep, n_reasons)
    blocks: Any
    if isinstance(source, Table):
        blocks = [answer(source)]
    else:
        names = source.named_like([*keep, model.offset, *model.features.columns()])
        blocks = _agreeing(
            source.pieces(names).map(partial(_of_piece, answer, model.number_columns))
        )
    rows, unscored, first = 0, 0, ""
    unseen: dict[str, Unseen] = {}
    for frame, count, place, found in blocks:
        rows, unscored, first = rows + len(frame), unscored + count, first or place
        unseen = summed(unseen, found)
        yield frame
    if not rows:
        raise InputError("There are no rows to predict.")
    lacking = (
        f"{unscored:,} of {rows:,} rows could not be scored, because of gaps or values outside a "
        f"term's domain. The first is {first}."
    )
    for sentence in notices(unseen) + [lacking] * bool(unscored):
        warnings.warn(sentence, DataWarning, stacklevel=2)


def _of_piece(answer: Callable[[Table], Any], numbers: list[str], piece: Piece) -> tuple[Any, Any]:
    table = piece.table()
    return answer(table), DecimalMarks.of(table, numbers)


def _agreeing(blocks: Any) -> Iterator[Any]:
    marks = DecimalMarks()
    for answers, found in blocks:
        marks += found
        yield answers


def _predictions(
    model: Model, keep: Sequence[str], n_reasons: int | None, table: Table
) -> tuple[pl.DataFrame, int, str, dict[str, Unseen]]:
    """The answers, how many rows have none and where the first is, and the unseen values."""
    keep = list(dict.fromkeys(keep))
    names = output_columns(model, keep)
    kept = [table.text(name) for name in keep]
    with threads():
        inputs = model.read(table, quietly=True)
        scores = model.score(table, inputs)
        why = None if n_reasons is None else reasons(model, table, n_reasons, inputs)
        probabilities = model.probabilities(scores)
    answers = [pl.Series(model.class_names).gather(model.choices(scores))]
    answers += [pl.Series(column) for column in probabilities.T]
    if len(unscored := np.flatnonzero(~scored(scores))):
        answers = [column.scatter(unscored, None) for column in answers]
    columns = dict(zip(names, kept + answers, strict=True))
    for k, (column, push) in enumerate(
        zip(why.columns.T, why.pushes.T, strict=True) if why else (), 1
    ):
        if clash := columns.keys() & {f"reason_{k}", f"push_{k}"}:
            raise InputError(
                f"{option('keep', clash.pop())} would clash with the output column of that name."
            )
        columns[f"reason_{k}"] = pl.Series(column.tolist(), dtype=pl.String)
        columns[f"push_{k}"] = pl.Series(push, nan_to_null=True)
    first = table.where(unscored[0]) if len(unscored) else ""
    return pl.DataFrame(columns), len(unscored), first, inputs.unseen
