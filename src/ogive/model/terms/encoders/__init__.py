"""Encoders, which turn each kind of column into variables. `base` has their interface.

Each kind is one file, and one entry of `ENCODERS`.
"""

from typing import Any

import msgspec

from ogive._util.errors import InputError
from ogive.model.terms.encoders.base import Encoder
from ogive.model.terms.encoders.categories import CategoryEncoder
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.encoders.recency import RecencyEncoder
from ogive.model.terms.encoders.text import TextEncoder
from ogive.model.terms.encoders.ticked import TickedEncoder
from ogive.tables.summaries import Summary

#: A column gets the first that recognises it. The last three together recognise every column.
ENCODERS: list[type[Encoder]] = [
    TextEncoder,
    TickedEncoder,
    RecencyEncoder,
    DateEncoder,
    NumberEncoder,
    CategoryEncoder,
]


def encoder_for(summary: Summary, as_typed: bool = False) -> type[Encoder]:
    """The class of encoder for a column; if `as_typed`, only one of numbers, dates or levels."""
    for encoder in ENCODERS:
        if not (as_typed and encoder.reinterprets) and encoder.recognises(summary):
            return encoder
    raise AssertionError("No encoder recognises the column.")


def decode_encoder(_: type, entry: Any) -> Encoder:
    """msgspec's `dec_hook` for an entry of a model file's `encoders`.

    The entry's `kind` only picks one of `ENCODERS`, against whose fields it is then checked.
    """
    kind = entry.get("kind") if isinstance(entry, dict) else None
    for encoder in ENCODERS:
        if encoder.kind() == kind:
            return msgspec.convert(entry, encoder)
    raise InputError(f"There is no kind of column {kind!r}")
