"""The table that `ogive predict` writes: a row of predictions for each row of the data.

A large file is predicted chunk by chunk, so the table comes as a stream of polars frames, which
`export.writers` can write without holding them all.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Final, NamedTuple, cast

import numpy as np
import polars as pl

from ogive._util.checks import require_count
from ogive._util.diagnostic import DataNote, without_repeats
from ogive._util.errors import InputError
from ogive.export.kept_columns import KeptColumns, chosen_columns
from ogive.export.output_columns import (
    output_columns,
    reason_columns,
    reason_sign,
    require_no_clash,
)
from ogive.export.ranking import ROW, Top, ranked
from ogive.export.reason_sentences import reason_sentences
from ogive.export.writers import Sheet
from ogive.model.drift import outside_range_notes
from ogive.model.explain import reasons
from ogive.model.model import Model, has_prediction
from ogive.model.terms.inputs import Audit, unseen_notes
from ogive.numerics.chunks import Streamed, summed
from ogive.numerics.kernels.threads import threads
from ogive.tables.notes import UnscoredRows
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.table import Table

#: No more reasons' names than this are looked for among a table's columns.
_MOST_RANKS: Final = 1000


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
    keep: Sequence[str | None] = (),
    n_reasons: int | None = None,
    adverse: bool = False,
    top: Top | None = None,
    has_types: bool = False,
) -> Iterator[pl.DataFrame]:
    """The table as frames: `keep`, `prediction`, each `p_CLASS`, any score, and any reasons.

    Parameters
    ----------
    tell
        Called after the last prediction with each note on the data, such as how many rows got no
        prediction or had an unseen level.
    keep
        Columns of the data to copy through, as `chosen_columns` takes them.
    n_reasons
        How many columns to name in each row: those that contribute most to its prediction.
    adverse
        Whether only columns that raise the risk count as reasons.
    top
        How many of the riskiest rows to list. None lists all rows in their own order.
    has_types
        Whether the kept columns have their types, and are not text.
    """
    sign = reason_sign(model, adverse)
    outputs = [*([ROW] if top else []), *output_columns(model, [])]
    if n_reasons is not None:
        require_count("The number of reasons", n_reasons, 1)
        for rank in range(1, 1 + min(n_reasons, _MOST_RANKS)):
            outputs += [*reason_columns(model, sign, rank, []), _sentence_column(rank)]
    kept = KeptColumns(chosen_columns(keep, source.names, outputs))
    if has_types and kept.names:
        kept = kept.with_types(model, source)
    frames = _predicted_frames(model, source, tell, kept, n_reasons, sign)
    if top is None:
        return frames
    return ranked(model, frames, top, None if isinstance(source, Table) else source.budget)


def prediction_sheet(model: Model, n_reasons: int | None) -> Sheet:
    """How a workbook shows the table: probabilities and contributions to three decimals."""
    ranks = range(1, 1 + min(n_reasons or 0, _MOST_RANKS))
    names = [*(f"p_{name}" for name in model.class_names), *(f"push_{rank}" for rank in ranks)]
    return Sheet("predictions", dict.fromkeys(names, "0.000"))


def _sentence_column(rank: int) -> str:
    return f"why_{rank}"


def _predicted_frames(
    model: Model,
    source: Table | ChunkedTable,
    tell: Callable[[DataNote], None],
    kept: KeptColumns,
    n_reasons: int | None,
    sign: int,
) -> Iterator[pl.DataFrame]:
    """Yield a frame for each chunk, and then `tell` the notes."""
    predict = partial(_predict_chunk, model, kept, n_reasons, sign)
    predicted: Iterable[_PredictedChunk]
    if isinstance(source, Table):
        predicted = [predict(source)]
    else:
        model.require_rowwise_prediction()
        for name in kept.names:
            Table.of_names(source.names, source.origin).require(name)
        chunks = source.chunks(source.named_like([*kept.names, *model.table_columns()]))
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


def _predict_chunk(
    model: Model, kept: KeptColumns, n_reasons: int | None, sign: int, table: Table
) -> _PredictedChunk:
    """Predict one chunk of rows. `sign` is `reason_sign`'s."""
    keep = list(kept.names.values())
    names = output_columns(model, keep)
    copied = kept.of(table)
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
    columns = dict(zip(names, copied + computed, strict=True))

    if strongest is not None:
        sentences = {}
        by_rank = zip(strongest.columns.T, strongest.contributions.T, strict=True)
        for rank, (column_names, contributions) in enumerate(by_rank, 1):
            reason = pl.Series(column_names.tolist(), dtype=pl.String)
            contribution = pl.Series(contributions, nan_to_null=True)
            series = [reason, contribution.cast(pl.Int64) if model.card else contribution]
            if sign:
                series.append(_named_cells(table, reason))
            columns |= zip(reason_columns(model, sign, rank, keep), series, strict=True)
            sentences[_sentence_column(rank)] = reason_sentences(
                model, table, inputs, reason, contributions, computed[0]
            )
        require_no_clash(list(sentences), keep)
        columns |= sentences  # last, since the columns before them are also those of SQL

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
