"""The table that `ogive predict` writes: a row of predictions for each row of the data.

A large file is predicted chunk by chunk, so the table comes as a stream of polars frames, which
`export.writers` can write without holding them all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from ogive._util.checks import require_count
from ogive._util.diagnostic import DataNote, without_repeats
from ogive._util.errors import InputError, option
from ogive._util.limits import require_memory
from ogive.export.output_columns import (
    output_columns,
    reason_columns,
    reason_sign,
    require_no_clash,
)
from ogive.model.drift import outside_range_notes
from ogive.model.explain import reasons
from ogive.model.model import Model, has_prediction
from ogive.model.terms.inputs import Audit, unseen_notes
from ogive.numerics.chunks import Streamed, summed
from ogive.numerics.kernels.threads import threads
from ogive.tables.notes import UnscoredRows
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.table import Table


class _PredictedChunk(NamedTuple):
    """A chunk's predictions, and the counts from which notes are made after the last chunk."""

    frame: pl.DataFrame
    #: How many rows have no prediction, and where in the data the first of them is.
    n_unpredicted: int
    first_unpredicted: str
    #: The levels that training never saw, and the notes on reading the columns.
    audit: Audit
    #: How many rows lie outside the training data's range, in all and by column.
    outside: tuple[int, dict[str, int]]


def prediction_frames(
    model: Model,
    source: Table | ChunkedTable,
    tell: Callable[[DataNote], None],
    keep: Sequence[str] = (),
    n_reasons: int | None = None,
    adverse: bool = False,
) -> Iterator[pl.DataFrame]:
    """Yield a frame for each chunk: `keep`, `prediction`, each `p_CLASS`, any score and reasons.

    Parameters
    ----------
    tell
        Called after the last frame with each note on the data, such as how many rows got no
        prediction or had an unseen level.
    keep
        Columns of the data to copy through, as text.
    n_reasons
        How many columns to name in each row: those that contribute most to its prediction.
    adverse
        Whether only columns that raise the risk count as reasons.
    """
    sign = reason_sign(model, adverse)
    predict = partial(_predict_chunk, model, list(dict.fromkeys(keep)), n_reasons, sign)
    predicted: Iterable[_PredictedChunk]
    if isinstance(source, Table):
        predicted = [predict(source)]
    else:
        model.require_rowwise_prediction()
        chunks = source.chunks(source.named_like([*keep, *model.table_columns()]))
        predicted = cast(Streamed, chunks).map(lambda chunk: predict(chunk.table()))

    n_rows = 0
    n_unpredicted = 0
    first_unpredicted = ""
    audit = Audit()
    outside: tuple[int, dict[str, int]] = (0, {})
    for chunk in predicted:
        n_rows += len(chunk.frame)
        n_unpredicted += chunk.n_unpredicted
        first_unpredicted = first_unpredicted or chunk.first_unpredicted
        audit += chunk.audit
        outside = summed(outside, chunk.outside)
        yield chunk.frame
    if not n_rows:
        raise InputError("There are no rows to predict.")

    notes: list[DataNote] = [*filter(None, [model.assumed]), *unseen_notes(audit.unseen)]
    if n_unpredicted:
        notes.append(UnscoredRows(n_unpredicted, n_rows, first_unpredicted))
    notes += outside_range_notes(outside, n_rows)
    notes += without_repeats(source.notes, audit.notes)
    for note in notes:
        tell(note)


def ranked(model: Model, frames: Iterable[pl.DataFrame], top: int | None) -> Iterator[pl.DataFrame]:
    """Yield one frame of the predictions by falling risk, or of the `top` riskiest.

    Its first column, `row`, is each one's position in the data, from 1.
    """
    if model.positive_name is None:
        raise InputError(
            "Rows are ranked by one risk, and so need a model of two classes. Sort the predictions "
            "by a class's probability, or fit that class against the rest, as in I(y == 'a') ~ ."
        )
    if top is not None:
        require_count(option("top"), top, 1)
    # Where the event's probability rounds to 1, the other class's still tells rows apart.
    event_first = sorted(model.class_names, key=lambda name: name != model.positive_name)
    keys = [f"p_{name}" for name in event_first]

    def in_order(frames: list[pl.DataFrame]) -> pl.DataFrame:
        table = pl.concat(frames)
        order = pl.arg_sort_by(keys, descending=[True, False], nulls_last=True, maintain_order=True)
        return table[table.select(order).to_series()[:top]]

    held: list[pl.DataFrame] = []
    n_rows = 0
    for frame in frames:
        require_no_clash(["row"], frame.columns)
        held.append(frame.with_row_index("row", n_rows + 1))
        n_rows += len(frame)
        if top is not None:
            held = [in_order(held)]
        n_bytes = sum(int(rows.estimated_size()) for rows in held)
        require_memory(2 * n_bytes, "Sorting the predictions")
    yield in_order(held)


def _predict_chunk(
    model: Model, keep: list[str], n_reasons: int | None, sign: int, table: Table
) -> _PredictedChunk:
    """Predict one chunk of rows. `sign` is `reason_sign`'s."""
    names = output_columns(model, keep)
    kept = [table.text(name) for name in keep]
    with threads():
        inputs = model.read(table)
        etas = model.table_linear_predictors(table, inputs)
        strongest = None
        if n_reasons is not None:
            strongest = reasons(model.in_points().summands(table, inputs), n_reasons, sign)
        probabilities = model.probabilities(etas)

    computed = [pl.Series(model.class_names).gather(model.predicted_classes(etas))]
    computed += [pl.Series(column) for column in probabilities.T]
    if model.card is not None:
        computed.append(pl.Series(model.card.scores(etas[:, 0])).cast(pl.Int64))
    unpredicted = np.flatnonzero(~has_prediction(etas))
    if len(unpredicted):
        computed = [column.scatter(unpredicted, None) for column in computed]
    columns = dict(zip(names, kept + computed, strict=True))

    if strongest is not None:
        by_rank = zip(strongest.columns.T, strongest.contributions.T, strict=True)
        for rank, (column_names, contributions) in enumerate(by_rank, 1):
            reason = pl.Series(column_names.tolist(), dtype=pl.String)
            contribution = pl.Series(contributions, nan_to_null=True)
            series = [reason, contribution.cast(pl.Int64) if model.card else contribution]
            if sign:
                series.append(_named_cells(table, reason))
            columns |= zip(reason_columns(model, sign, rank, keep), series, strict=True)

    first_unpredicted = table.where(unpredicted[0]) if len(unpredicted) else ""
    number_columns = () if model.keeps_sparse(table) else model.number_columns
    audit = Audit.of(table, inputs.unseen, number_columns)
    outside = model.baseline.outside(inputs) if model.baseline else (0, {})
    frame = pl.DataFrame(columns)
    return _PredictedChunk(frame, len(unpredicted), first_unpredicted, audit, outside)


def _named_cells(table: Table, column_names: pl.Series) -> pl.Series:
    """For each row i, the text of its cell in the column ``column_names[i]``."""
    cells = column_names.clear(len(column_names))
    for name in set(column_names.unique()).intersection(table.names):
        cells = table.text(name).zip_with(column_names.eq_missing(name), cells)
    return cells
