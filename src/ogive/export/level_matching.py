"""The reader's rules for matching a cell to a level, as tables that another engine can apply."""

import re
import string
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from functools import cached_property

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
UTC_MARKS = ("+00:00", "+0000", "+00", "utc", "z")
# To the day, the minute, the second, and its tenth, thousandth, millionth and billionth.
_MOMENT_LENGTHS = {10, 16, 19, 21, 23, 26, 29}
_USUAL_SPACES = " \t\n\r\xa0\u202f\u3000"
_ALL_SPACES = " " + "".join(c for c in map(chr, range(0x3001)) if c.isspace() and c != " ")
_FULL_WIDTH = "".join(map(chr, range(0xFF01, 0xFF5F)))
_CASED_MARKERS = ("NA", "Na", "Nan", "Nat")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_DECIMAL = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_LONG = re.compile(r"-?[0-9]{16,}")
_SMALL = re.compile(r"-?[0-9](\.[0-9]+)?e-[0-9]{2}")  # as Python writes 0.00001


class Folding:
    """How an engine is to fold the spellings of some names, as `spelling.fold` does.

    Engines differ in what they know of Unicode, so they are told all but ASCII's case. That can
    cost a call for each character. So the rarer spaces and full-width forms are covered only if
    the folding is `thorough`; the latter also for East Asian names, among which they are typed.
    """

    def __init__(self, names: Iterable[str], thorough: bool = False) -> None:
        self._alphabet = set("".join(names))
        self.is_thorough = thorough
        self.spaces = _ALL_SPACES if thorough else _USUAL_SPACES
        self._blanks = str.maketrans(dict.fromkeys(self.spaces, " ") | dict.fromkeys(INVISIBLE, ""))

    @cached_property
    def variants(self) -> dict[str, str]:
        """Other forms of the names' characters, longest first, and what each folds to."""
        alphabet = self._alphabet | set("".join(map(_fold_character, self._alphabet)))
        has_wide_forms = self.is_thorough or any(map(_is_wide, alphabet))
        others = spelling.TYPOGRAPHIC + (_FULL_WIDTH if has_wide_forms else "")
        alphabet |= {other for other in others if _fold_character(other) in alphabet}
        alphabet |= {"ς"} if "σ" in alphabet else set()
        letters = {c for c in alphabet if not c.isascii() and c not in self.spaces + INVISIBLE}
        letters |= {c.upper() for c in letters if len(c.upper()) == 1 and not c.upper().isascii()}
        variants = {}
        for letter in letters:
            apart = unicodedata.normalize("NFD", letter)
            for form in (letter, apart) if unicodedata.combining(apart[-1]) else (letter,):
                variants[form] = _fold_character(letter)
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
        """What a ticked option may be in a cell that is folded and has lost all its spaces."""
        key = without_stop(self.lower(self.tidy(option)))
        return [form.replace(" ", "") for form in (key, f"{key}.") if without_stop(form) == key]


class LevelKeys(Folding):
    """A cell gets its code from `exact`, `cased`, `folded`, `numbers` or `moments`.

    Failing those, it gets the average level.
    """

    def __init__(self, source: CodedEncoder, thorough: bool = False) -> None:
        self.source = source
        self.known = source.spellings()
        super().__init__(self.known, thorough)

    def key(self, text: str) -> str:
        """What an engine makes of a cell, before it looks for a level in `folded`."""
        text = self.tidy(text)
        return text if len(text) < 2 else without_stop(self.lower(text))

    @cached_property
    def exact(self) -> dict[str, int]:
        """Codes by the cell as it is."""
        keys = {self.key(level) for level in self.known}
        words = (word for word in _CASED_MARKERS if word.lower() not in keys)
        unseen = (word for word in words if not marks_missing(word, self._ordinary))
        twins = {twin: self.known[level] for twin, level in letter_twins(self.known).items()}
        return dict.fromkeys(unseen, self.source.average) | twins | self.known

    @cached_property
    def cased(self) -> dict[str, int]:
        """Codes by the cell without its padding, of the levels that `folded` cannot tell."""
        levels = unshared((self.tidy(level), code) for level, code in self.known.items())
        return {k: code for k, code in levels.items() if k and self.folded.get(self.key(k)) != code}

    @cached_property
    def folded(self) -> dict[str, int]:
        """Codes by `key`: of levels that share theirs with no other, and of markers for a gap."""
        gaps = {marker for marker in spelling.DOUBTFUL if marks_missing(marker, self._ordinary)}
        if all(map(_DECIMAL.fullmatch, self.known)) and not self._are_codes:
            gaps |= spelling.NUMBER_MARKERS
        digits = {word: str(number) for word, number in spelling.TRUTHS.items()}
        truths = {word: self.numbers[n] for word, n in digits.items() if n in self.numbers}
        levels = unshared((self.key(level), code) for level, code in self.known.items())
        for level in cased_levels(self.known):
            levels.pop(self.key(level), None)
        answers = {
            self.key(form): self.known[level]
            for word, level in answer_levels(self.known).items()
            for form in (word, word.upper())
            if word.isalpha()
        }
        gaps = {marker for marker in gaps if self.key(marker) not in levels}
        return dict.fromkeys(sorted(gaps), self.source.missing_code) | truths | answers | levels

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Codes by the number that a level spells, written as a plain decimal."""
        if self._are_codes:
            return {}
        meanings = ((spelling.meaning(level), code) for level, code in self.known.items())
        answers = {n: self.known[v] for n, v in answer_levels(self.known).items() if n.isdigit()}
        plain = ((f"{Decimal(n):f}" if _SMALL.fullmatch(n) else n, code) for n, code in meanings)
        return answers | unshared(pair for pair in plain if _DECIMAL.fullmatch(pair[0]))

    @cached_property
    def long_numbers(self) -> dict[str, int]:
        """Codes of the levels that are whole numbers too long for `numbers`, as keys may be."""
        return {level: code for level, code in self.known.items() if _LONG.fullmatch(level)}

    @cached_property
    def moments(self) -> dict[str, int]:
        """Codes by each way to write a level that is a date or a timestamp, in UTC and zoneless."""
        moments = ((parse_moment(level), code) for level, code in self.known.items())
        spelled = ((form, code) for at, code in moments if at for form in _moment_forms(at))
        return unshared(spelled)

    @cached_property
    def _are_codes(self) -> bool:
        return spelling.are_codes(tuple(self.known))

    @cached_property
    def _ordinary(self) -> set[str]:
        return {level for level in self.known if not may_mark_missing(level)}


def _moment_forms(moment: datetime) -> list[str]:
    """A timestamp as text, cut at each of the usual lengths that lose nothing."""
    full = moment.isoformat(" ", "microseconds") + "000"
    needed = len(full.rstrip("0:. "))
    lengths = {*_MOMENT_LENGTHS, needed} if moment.microsecond else _MOMENT_LENGTHS
    return [full[:length] for length in sorted(lengths) if length >= needed]


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF" and character.isalpha()


def _fold_character(character: str) -> str:
    # Of Greek's two small sigmas one is chosen, because a capital could stand for either.
    return (fold(character) or " ").lower().replace("ς", "σ")
