"""Predictions as a table, with a row for each input row."""

import warnings
from collections.abc import Sequence

import numpy as np
import polars as pl

from ogive.errors import DataWarning, InputError
from ogive.export.columns import output_columns
from ogive.kernels.threads import threads
from ogive.model import Model
from ogive.model.explain import reasons
from ogive.model.model import scored
from ogive.tables import Table


def prediction_frame(
    model: Model, table: Table, keep: Sequence[str] = (), n_reasons: int | None = None
) -> pl.DataFrame:
    """The kept columns as text, `prediction`, `p_CLASS` for each class, and any reasons."""
    keep = list(dict.fromkeys(keep))
    names = output_columns(model, keep)
    kept = [table.text(name) for name in keep]
    with threads():
        inputs = model.read(table)
        scores = model.score(table, inputs)
        why = None if n_reasons is None else reasons(model, table, n_reasons, inputs)
        probabilities = model.probabilities(scores)
    answers = [pl.Series(model.class_names).gather(model.choices(scores))]
    answers += [pl.Series(column) for column in probabilities.T]
    if len(unscored := np.flatnonzero(~scored(scores))):
        answers = [column.scatter(unscored, None) for column in answers]
        warnings.warn(
            f"{len(unscored):,} of {len(table):,} rows could not be scored, because of gaps or "
            f"values outside a term's domain. The first is {table.where(unscored[0])}.",
            DataWarning,
            stacklevel=2,
        )
    columns = dict(zip(names, kept + answers, strict=True))
    for k, (column, push) in enumerate(
        zip(why.columns.T, why.pushes.T, strict=True) if why else (), 1
    ):
        if clash := columns.keys() & {f"reason_{k}", f"push_{k}"}:
            raise InputError(
                f"--keep {clash.pop()} would clash with the output column of that name."
            )
        columns[f"reason_{k}"] = pl.Series(column.tolist(), dtype=pl.String)
        columns[f"push_{k}"] = pl.Series(push, nan_to_null=True)
    return pl.DataFrame(columns)
