"""Predictions as a table, with a row for each input row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from ogive._util.checks import require_count
from ogive._util.diagnostic import DataNote, without_repeats
from ogive._util.errors import InputError, option
from ogive._util.limits import require_memory
from ogive.export.output_columns import output_columns, reason_columns, reason_sign, require_unkept
from ogive.model.drift import outside_range_notes
from ogive.model.explain import reasons
from ogive.model.model import Model, has_prediction
from ogive.model.terms.inputs import Audit, unseen_notes
from ogive.numerics.chunks import Streamed, summed
from ogive.numerics.kernels.threads import threads
from ogive.tables.notes import UnscoredRows
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.table import Table


class _Answers(NamedTuple):
    """Some rows' predictions, how many rows have none, and where the first of those is."""

    frame: pl.DataFrame
    unscored: int
    first_unscored: str
    audit: Audit
    outside: tuple[int, dict[str, int]]


def prediction_frames(
    model: Model,
    source: Table | ChunkedTable,
    tell: Callable[[DataNote], None],
    keep: Sequence[str] = (),
    n_reasons: int | None = None,
    adverse: bool = False,
) -> Iterator[pl.DataFrame]:
    """The kept columns as text, `prediction`, `p_CLASS` for each class, and any reasons.

    At the end, `tell` hears how many rows got no score or the average level, and other notes.
    """
    answer = partial(
        _answers, model, [*dict.fromkeys(keep)], n_reasons, reason_sign(model, adverse)
    )
    found: Iterable[_Answers]
    if isinstance(source, Table):
        found = [answer(source)]
    else:
        model.require_rowwise_prediction()
        pieces = source.chunks(source.named_like([*keep, *model.table_columns()]))
        found = cast(Streamed, pieces).map(lambda piece: answer(piece.table()))
    rows, unscored, first, audit = 0, 0, "", Audit()
    outside: tuple[int, dict[str, int]] = 0, {}
    for answers in found:
        rows += len(answers.frame)
        unscored += answers.unscored
        first = first or answers.first_unscored
        audit += answers.audit
        outside = summed(outside, answers.outside)
        yield answers.frame
    if not rows:
        raise InputError("There are no rows to predict.")
    notes: list[DataNote] = [*unseen_notes(audit.unseen)]
    if unscored:
        notes.append(UnscoredRows(unscored, rows, first))
    notes += outside_range_notes(outside, rows)
    notes += without_repeats(source.notes, audit.notes)
    for note in notes:
        tell(note)


def ranked(model: Model, frames: Iterable[pl.DataFrame], top: int | None) -> Iterator[pl.DataFrame]:
    """The rows by falling risk, or the `top` ones, led by their `row` in the data, from 1."""
    if model.positive_name is None:
        raise InputError(
            "Rows are ranked by one risk, and so need a model of two classes. Sort the predictions "
            "by a class's probability, or fit that class against the rest, as in I(y == 'a') ~ ."
        )
    if top is not None:
        require_count(option("top"), top, 1)
    # Where one probability rounds to 1, the other still tells rows apart.
    keys = [f"p_{name}" for name in sorted(model.class_names, key=model.positive_name.__ne__)]

    def in_order(frames: list[pl.DataFrame]) -> pl.DataFrame:
        whole = pl.concat(frames)
        order = pl.arg_sort_by(keys, descending=[True, False], nulls_last=True, maintain_order=True)
        return whole[whole.select(order).to_series()[:top]]

    kept, rows = list[pl.DataFrame](), 0
    for frame in frames:
        require_unkept(["row"], frame.columns)
        kept.append(frame.with_row_index("row", rows + 1))
        rows += len(frame)
        if top is not None:
            kept = [in_order(kept)]
        require_memory(
            2 * sum(int(own.estimated_size()) for own in kept), "Sorting the predictions"
        )
    yield in_order(kept)


def _answers(
    model: Model, keep: list[str], n_reasons: int | None, sign: int, table: Table
) -> _Answers:
    names = output_columns(model, keep)
    kept = [table.text(name) for name in keep]
    with threads():
        inputs = model.read(table)
        scores = model.table_linear_predictors(table, inputs)
        why = None
        if n_reasons is not None:
            why = reasons(model.in_points().summands(table, inputs), n_reasons, sign)
        probabilities = model.probabilities(scores)
    answers = [pl.Series(model.class_names).gather(model.predicted_classes(scores))]
    answers += [pl.Series(column) for column in probabilities.T]
    if model.card is not None:
        answers.append(pl.Series(model.card.scores(scores[:, 0])).cast(pl.Int64))
    if len(unscored := np.flatnonzero(~has_prediction(scores))):
        answers = [column.scatter(unscored, None) for column in answers]
    columns = dict(zip(names, kept + answers, strict=True))
    if why is not None:
        for k, (column, push) in enumerate(zip(why.columns.T, why.contributions.T, strict=True), 1):
            named, size = (
                pl.Series(column.tolist(), dtype=pl.String),
                pl.Series(push, nan_to_null=True),
            )
            parts = [named, size.cast(pl.Int64) if model.card else size]
            parts += [_values(table, named)] if sign else []
            columns |= zip(reason_columns(model, sign, k, keep), parts, strict=True)
    first = table.where(unscored[0]) if len(unscored) else ""
    audit = Audit.of(
        table, inputs.unseen, () if model.keeps_sparse(table) else model.number_columns
    )
    outside = model.baseline.outside(inputs) if model.baseline else (0, {})
    return _Answers(pl.DataFrame(columns), len(unscored), first, audit, outside)


def _values(table: Table, columns: pl.Series) -> pl.Series:
    """Each row's cell in the column that is named for it, as it was written."""
    values = columns.clear(len(columns))
    for name in set(columns.unique()).intersection(table.names):
        values = table.text(name).zip_with(columns.eq_missing(name), values)
    return values
