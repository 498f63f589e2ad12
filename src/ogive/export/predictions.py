"""Predictions as a table, with a row for each input row."""

import warnings
from collections.abc import Sequence

import numpy as np
import polars as pl

from ogive.errors import DataWarning, InputError
from ogive.kernels.threads import threads
from ogive.model import Model
from ogive.model.model import scored
from ogive.tables import Table


def prediction_frame(model: Model, table: Table, keep: Sequence[str] = ()) -> pl.DataFrame:
    """The kept columns as text, `prediction`, and `p_CLASS` for each class."""
    labels = model.class_names
    kept = [table.text(name) for name in dict.fromkeys(keep)]
    with threads():
        scores = model.score(table, model.read(table))
        probabilities = model.probabilities(scores)
    answers = pl.DataFrame(
        [pl.Series("prediction", labels).gather(model.choices(scores))]
        + [pl.Series(f"p_{label}", probabilities[:, k]) for k, label in enumerate(labels)]
    )
    if len(unscored := np.flatnonzero(~scored(scores))):
        answers = pl.DataFrame([column.scatter(unscored, None) for column in answers])
        warnings.warn(
            f"{len(unscored):,} of {len(table):,} rows could not be scored, because of gaps or "
            f"values outside a term's domain. The first is {table.where(unscored[0])}.",
            DataWarning,
            stacklevel=2,
        )
    for name in set(keep) & set(answers.columns):
        raise InputError(f"--keep {name} would clash with the output column of that name.")
    return pl.DataFrame([*kept, *answers])
