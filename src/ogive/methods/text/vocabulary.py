"""Learn the vocabulary of each text from the training rows, or from a sample if they are many."""

from functools import partial
from typing import Final

import numpy as np
import polars as pl

from ogive._util.arrays import Floats
from ogive.methods.preparation.observations import Observations
from ogive.methods.preparation.source import Source
from ogive.model.terms.encoders.text import TextEncoder
from ogive.tables.tokens import Tokens

# The most rows, and bytes of text, that a vocabulary is learned from. A word that is too rare to
# recur in so many is in too few rows to matter.
_MOST_ROWS: Final = 200_000
_MOST_BYTES: Final = 30_000_000
_GOLDEN_SHARE: Final = (5**0.5 - 1) / 2


def sampled(rows: Observations, share: float, is_streamed: bool) -> Observations:
    """About a `share` of some rows, evenly spread. It is the same however they are chunked."""
    if share >= 1:
        return rows
    positions = rows.table.row_labels() if is_streamed else rows.table.row_indices()
    return rows.take(np.flatnonzero(positions * _GOLDEN_SHARE % 1 < share))


def text_bytes(source: Source, column: str) -> int:
    """The size of a column's texts in all the rows."""
    return int(source.reduce(partial(_text_bytes, column), []))


def _text_bytes(column: str, rows: Observations) -> int:
    return int(rows.table.text(column).str.len_bytes().cast(pl.Int64).sum())


def learn_vocabulary(source: Source, column: str, n_bytes: int) -> TextEncoder | None:
    """The encoder of a text of `n_bytes` in all. None if no word recurs."""
    share = min(_MOST_ROWS / len(source), _MOST_BYTES / max(n_bytes, 1))
    if not source.is_streamed:  # its table keeps the tokens, which the fit needs again
        rows = sampled(source.rows, share, is_streamed=False)
        return TextEncoder.of_texts(column, rows.table.tokens(column), rows.counts)
    texts, counts = zip(*source.reduce(partial(_sampled_texts, column, share), []), strict=True)
    return TextEncoder.of_texts(column, Tokens.of_series(pl.concat(texts)), np.concatenate(counts))


def _sampled_texts(column: str, share: float, rows: Observations) -> list[tuple[pl.Series, Floats]]:
    rows = sampled(rows, share, is_streamed=True)
    # A selection would keep all of its chunk's text alive.
    return [(pl.Series(rows.table.text(column).to_list(), dtype=pl.String), rows.counts)]
