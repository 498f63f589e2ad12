"""Predictions as a table, with a row for each input row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from ogive.blocks import Streamed
from ogive.errors import InputError
from ogive.export.columns import output_columns, require_unkept
from ogive.kernels.threads import threads
from ogive.model import Model, reasons, scored
from ogive.sources.parts import Parts
from ogive.tables import Table, said_once
from ogive.terms import Audit, notices


class _Answers(NamedTuple):
    """Some rows' predictions, how many rows have none, and where the first of those is."""

    frame: pl.DataFrame
    unscored: int
    first_unscored: str
    audit: Audit


def prediction_frames(
    model: Model,
    source: Table | Parts,
    tell: Callable[[str], None],
    keep: Sequence[str] = (),
    n_reasons: int | None = None,
) -> Iterator[pl.DataFrame]:
    """The kept columns as text, `prediction`, `p_CLASS` for each class, and any reasons.

    At the end, `tell` hears how many rows got no score or the average level, and the remarks.
    """
    keep = list(dict.fromkeys(keep))
    found: Iterable[_Answers]
    if isinstance(source, Table):
        found = [_answers(model, source, keep, n_reasons)]
    else:
        model.require_rows_apart()
        pieces = source.pieces(source.named_like([*keep, *model.table_columns()]))
        found = cast(Streamed, pieces).map(lambda p: _answers(model, p.table(), keep, n_reasons))
    rows, unscored, first, audit = 0, 0, "", Audit()
    for answers in found:
        rows += len(answers.frame)
        unscored += answers.unscored
        first = first or answers.first_unscored
        audit += answers.audit
        yield answers.frame
    if not rows:
        raise InputError("There are no rows to predict.")
    for sentence in notices(audit.unseen):
        tell(sentence)
    if unscored:
        tell(
            f"{unscored:,} of {rows:,} rows could not be scored, because of gaps or values outside "
            f"a term's domain. The first is {first}."
        )
    for sentence in said_once(source.remarks, audit.remarks):
        tell(sentence)


def _answers(model: Model, table: Table, keep: list[str], n_reasons: int | None) -> _Answers:
    names = output_columns(model, keep)
    kept = [table.text(name) for name in keep]
    with threads():
        inputs = model.read(table)
        scores = model.score(table, inputs)
        why = None if n_reasons is None else reasons(model.summands(table, inputs), n_reasons)
        probabilities = model.probabilities(scores)
    answers = [pl.Series(model.class_names).gather(model.choices(scores))]
    answers += [pl.Series(column) for column in probabilities.T]
    if len(unscored := np.flatnonzero(~scored(scores))):
        answers = [column.scatter(unscored, None) for column in answers]
    columns = dict(zip(names, kept + answers, strict=True))
    if why is not None:
        for k, (column, push) in enumerate(zip(why.columns.T, why.pushes.T, strict=True), 1):
            require_unkept([f"reason_{k}", f"push_{k}"], keep)
            columns[f"reason_{k}"] = pl.Series(column.tolist(), dtype=pl.String)
            columns[f"push_{k}"] = pl.Series(push, nan_to_null=True)
    first = table.where(unscored[0]) if len(unscored) else ""
    audit = Audit.of(
        table, inputs.unseen, () if model.keeps_sparse(table) else model.number_columns
    )
    return _Answers(pl.DataFrame(columns), len(unscored), first, audit)
