"""The features of a model file of version 1 or 2, which had `numbers` and `categories`.

A date was a number with a flag, and each ticked option was a number of its own.
"""

from itertools import groupby

import msgspec

from ogive._util.errors import InputError
from ogive.model.terms.encoders.base import Encoder
from ogive.model.terms.encoders.categories import CategoryEncoder
from ogive.model.terms.encoders.dates import DateEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.encoders.ticked import TickedEncoder
from ogive.model.terms.inputs import Record
from ogive.model.terms.product import Term
from ogive.model.terms.random import RandomEffects
from ogive.model.terms.term import Terms


class _Tick(Record):
    column: str
    separator: str
    option: str


class _Number(Record):
    column: str
    fill: float | None = None
    is_date: bool = False
    day_first: bool | None = None
    special: list[float] = msgspec.field(default_factory=list)
    stand_in: float = 0.0
    tick: _Tick | None = None

    def encoder(self) -> Encoder:
        if self.is_date:
            return DateEncoder(self.column, self.fill, self.special, self.stand_in, self.day_first)
        return NumberEncoder(self.column, self.fill, self.special, self.stand_in)


class ReleasedTerms(Record, tag="terms", tag_field="kind"):
    """The terms as those versions wrote them."""

    numbers: list[_Number]
    categories: list[CategoryEncoder]
    terms: list[Term]
    random: list[RandomEffects] = msgspec.field(default_factory=list)

    def upgraded(self) -> Terms:
        """Today's terms, which have the same design."""
        encoders: list[Encoder] = []
        # The options of one column were written one after another.
        for source, numbers in groupby(self.numbers, _ticked_source):
            if source is None:
                encoders += [number.encoder() for number in numbers]
            else:
                encoders.append(_ticked(*source, list(numbers)))
        return Terms([*encoders, *self.categories], self.terms, self.random)


def _ticked_source(number: _Number) -> tuple[str, str, float | None] | None:
    tick = number.tick
    return None if tick is None else (tick.column, tick.separator, number.fill)


def _ticked(column: str, separator: str, fill: float | None, numbers: list[_Number]) -> Encoder:
    options = [number.tick.option for number in numbers if number.tick]
    encoder = TickedEncoder(column, fill, separator=separator, options=options)
    names = [number.column for number in numbers]
    if names != encoder.variables() or any(number.special for number in numbers):
        raise InputError(f"The options of {column!r} do not match their names")
    return encoder
