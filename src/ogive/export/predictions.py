"""Predictions as a table, with a row for each input row."""

import warnings
from collections.abc import Sequence

import numpy as np
import polars as pl

from ogive.errors import DataWarning
from ogive.export.columns import output_columns
from ogive.kernels.threads import threads
from ogive.model import Model
from ogive.model.model import scored
from ogive.tables import Table


def prediction_frame(model: Model, table: Table, keep: Sequence[str] = ()) -> pl.DataFrame:
    """The kept columns as text, `prediction`, and `p_CLASS` for each class."""
    keep = list(dict.fromkeys(keep))
    names = output_columns(model, keep)
    kept = [table.text(name) for name in keep]
    with threads():
        scores = model.score(table, model.read(table))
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
    return pl.DataFrame(dict(zip(names, kept + answers, strict=True)))
