"""How a categorical cell finds its level, as lookup tables that an export can apply.

`ogive predict` takes " north", "NORTH" and "North." for the level "North", and "1.0" for "1". An
exported model must do the same without Python. So the engine (a database, an ONNX runtime or a
spreadsheet) only folds a cell, which means normalising its spaces, case and Unicode forms as
`Folding` describes, and looks the result up in the tables of `LevelKeys`. The rules themselves are
in `tables.spelling`.
"""

import re
import string
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Final

from ogive.model.terms.encoders.base import CodedEncoder
from ogive.tables import spelling
from ogive.tables.spelling import (
    INVISIBLE,
    answer_levels,
    fold,
    letter_twins,
    marks_missing,
    may_mark_missing,
    parse_moment,
    unshared,
    without_stop,
)
from ogive.tables.variant_spellings import cased_levels

#: How engines say that a timestamp is in UTC, in lower case and longest first.
UTC_MARKS: Final = ("+00:00", "+0000", "+00", "utc", "z")
#: The lengths of a timestamp to the day, the minute, the second, and 1, 3, 6 and 9 decimals.
_TIMESTAMP_LENGTHS: Final = {10, 16, 19, 21, 23, 26, 29}
# Both lists of spaces start with the ordinary one.
_USUAL_SPACES: Final = " \t\n\r\xa0\u202f\u3000"
_ALL_SPACES: Final = " " + "".join(c for c in map(chr, range(0x3001)) if c.isspace() and c != " ")
_FULL_WIDTH: Final = "".join(map(chr, range(0xFF01, 0xFF5F)))
#: Spellings of missing-value markers that may be real values, such as Namibia's code or sodium.
_CASED_MARKERS: Final = ("NA", "Na", "Nan", "Nat")
_ASCII_LOWER: Final = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_DECIMAL: Final = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_LONG_INTEGER: Final = re.compile(r"-?[0-9]{16,}")
_SMALL_SCIENTIFIC: Final = re.compile(r"-?[0-9](\.[0-9]+)?e-[0-9]{2}")  # as Python writes 0.00001


class Folding:
    """How an engine is to normalise the spellings of some `names`, as `spelling.fold` does.

    Engines differ in what they know of Unicode, so they are told every replacement but ASCII's
    case. That can cost a call for each character. So the rarer spaces and the full-width forms are
    covered only if the folding is `thorough`. Full-width forms are also covered if any name has
    East Asian letters, since those who type such letters type these forms too.
    """

    def __init__(self, names: Iterable[str], thorough: bool = False) -> None:
        self._alphabet = set("".join(names))
        self.is_thorough = thorough
        self.spaces = _ALL_SPACES if thorough else _USUAL_SPACES
        self._blanks = str.maketrans(dict.fromkeys(self.spaces, " ") | dict.fromkeys(INVISIBLE, ""))

    @cached_property
    def variants(self) -> dict[str, str]:
        """What each non-ASCII form of the names' characters folds to, such as "É" to "é".

        The longest forms come first, which is the order in which to replace them.
        """
        alphabet = self._alphabet | set("".join(map(_fold_character, self._alphabet)))
        has_wide_forms = self.is_thorough or any(map(_is_wide, alphabet))
        lookalikes = spelling.TYPOGRAPHIC + (_FULL_WIDTH if has_wide_forms else "")
        alphabet |= {c for c in lookalikes if _fold_character(c) in alphabet}
        if "σ" in alphabet:
            alphabet.add("ς")
        letters = {c for c in alphabet if not c.isascii() and c not in self.spaces + INVISIBLE}
        letters |= {c.upper() for c in letters if len(c.upper()) == 1 and not c.upper().isascii()}
        variants = {}
        for letter in letters:
            variants[letter] = _fold_character(letter)
            decomposed = unicodedata.normalize("NFD", letter)
            if unicodedata.combining(decomposed[-1]):  # the accent may be typed on its own
                variants[decomposed] = variants[letter]
        ordered = sorted(variants.items(), key=lambda pair: (-len(pair[0]), pair))
        return {form: folded for form, folded in ordered if form != folded}

    def tidy(self, text: str) -> str:
        """The text without padding, doubled spaces or invisible marks."""
        return " ".join(filter(None, text.translate(self._blanks).split(" ")))

    def lower(self, text: str) -> str:
        """Tidy text with its `variants` replaced, in lower case."""
        if not text.isascii():
            for form, folded in self.variants.items():
                text = text.replace(form, folded)
        return text.translate(_ASCII_LOWER)

    def option_keys(self, option: str) -> list[str]:
        """How an option may read in a multiple-choice cell that is folded and has no spaces."""
        key = without_stop(self.lower(self.tidy(option)))
        return [form.replace(" ", "") for form in (key, f"{key}.") if without_stop(form) == key]


class LevelKeys(Folding):
    """The tables from a cell's text to the code that an `encoder` gives it.

    An engine tries `exact`, `cased` and `folded` in turn, and then the tables of numbers and
    timestamps. A cell that is in none is an unseen level, and gets the code `encoder.average`,
    whose coefficient is the mean of the levels'.
    """

    def __init__(self, encoder: CodedEncoder, thorough: bool = False) -> None:
        self.encoder = encoder
        #: The code of each spelling that the model knows.
        self.known = encoder.spellings()
        super().__init__(self.known, thorough)

    def key(self, text: str) -> str:
        """What an engine makes of a cell before it looks in `folded`. One letter keeps its case."""
        text = self.tidy(text)
        return text if len(text) < 2 else without_stop(self.lower(text))

    @cached_property
    def exact(self) -> dict[str, int]:
        """Codes by the cell as it is."""
        keys = {self.key(level) for level in self.known}
        unseen = [
            word
            for word in _CASED_MARKERS
            if word.lower() not in keys and not marks_missing(word, self._ordinary_levels)
        ]
        # Y. for the level Y, or N for the level N.
        twins = {twin: self.known[level] for twin, level in letter_twins(self.known).items()}
        return dict.fromkeys(unseen, self.encoder.average) | twins | self.known

    @cached_property
    def cased(self) -> dict[str, int]:
        """Codes by the tidy cell in its own case, for the levels that `folded` does not settle."""
        levels = unshared((self.tidy(level), code) for level, code in self.known.items())
        return {
            text: code
            for text, code in levels.items()
            if text and self.folded.get(self.key(text)) != code
        }

    @cached_property
    def folded(self) -> dict[str, int]:
        """Codes by `key`.

        They are of the levels that share their key with no other and may be matched in any case, of
        other words for yes, no, true and false, and of markers for a missing value.
        """
        levels = unshared((self.key(level), code) for level, code in self.known.items())
        for level in cased_levels(self.known):
            levels.pop(self.key(level), None)
        yes_and_no = {
            self.key(form): self.known[level]
            for word, level in answer_levels(self.known).items()
            for form in (word, word.upper())
            if word.isalpha()
        }
        true_and_false = {
            word: self.numbers[str(number)]
            for word, number in spelling.TRUTHS.items()
            if str(number) in self.numbers
        }
        markers = {
            word for word in spelling.POSSIBLE_MARKERS if marks_missing(word, self._ordinary_levels)
        }
        if all(map(_DECIMAL.fullmatch, self.known)) and not self._are_codes:
            markers |= spelling.NUMBER_MARKERS
        markers = {marker for marker in markers if self.key(marker) not in levels}
        missing = dict.fromkeys(sorted(markers), self.encoder.missing_code)
        return missing | true_and_false | yes_and_no | levels

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Codes by the number that a level spells, as a plain decimal. No and yes are 0 and 1."""
        if self._are_codes:
            return {}
        zero_and_one = {
            digit: self.known[level]
            for digit, level in answer_levels(self.known).items()
            if digit.isdigit()
        }
        decimals = []
        for level, code in self.known.items():
            number = spelling.meaning(level)
            if _SMALL_SCIENTIFIC.fullmatch(number):
                number = f"{Decimal(number):f}"
            if _DECIMAL.fullmatch(number):
                decimals.append((number, code))
        return zero_and_one | unshared(decimals)

    @cached_property
    def long_numbers(self) -> dict[str, int]:
        """Codes of the levels that are whole numbers too long for a double, as identifiers are."""
        return {level: code for level, code in self.known.items() if _LONG_INTEGER.fullmatch(level)}

    @cached_property
    def timestamps(self) -> dict[str, int]:
        """Codes by each way to write a level that is a date or a timestamp, in UTC and zoneless."""
        parsed = ((parse_moment(level), code) for level, code in self.known.items())
        return unshared(
            (form, code) for time, code in parsed if time for form in _timestamp_forms(time)
        )

    @cached_property
    def _are_codes(self) -> bool:
        """Whether two levels spell one number, as 01 and 1 do, so that numbers are mere labels."""
        return spelling.are_codes(tuple(self.known))

    @cached_property
    def _ordinary_levels(self) -> set[str]:
        """The levels that could not be taken for markers of a missing value."""
        return {level for level in self.known if not may_mark_missing(level)}


def _timestamp_forms(time: datetime) -> list[str]:
    """A timestamp as text, cut at each of the usual lengths that lose nothing."""
    full = time.isoformat(" ", "microseconds") + "000"
    needed = len(full.rstrip("0:. "))
    lengths = {*_TIMESTAMP_LENGTHS, needed} if time.microsecond else _TIMESTAMP_LENGTHS
    return [full[:length] for length in sorted(lengths) if length >= needed]


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF" and character.isalpha()


def _fold_character(character: str) -> str:
    # Of Greek's two small sigmas one is chosen, because a capital could stand for either.
    return (fold(character) or " ").lower().replace("ς", "σ")
