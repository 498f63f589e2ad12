"""Texts as sequences of words, in any script.

Case and Unicode form are ignored. A punctuation mark or a symbol, such as ! or an emoji, is a word
of its own. So is each character of a script that is written without spaces, whose real words then
show in pairs of characters. A long run of digits is known only by its length, as ``#####``, so
that telephone and account numbers are alike and none is copied into a model.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

import numpy as np

from ogive._util.arrays import Ints
from ogive.tables.spelling import MARKERS

if TYPE_CHECKING:
    import polars as pl

# Unicode's names of letters begin with their script. In the first group a character is about a
# syllable, and in the second a letter needs the vowel signs that follow it.
_SYLLABIC: Final = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL")
_UNSPACED: Final = ("THAI", "LAO", "KHMER", "MYANMAR")
_LONG_NUMBER: Final = re.compile(r"\d{5,}")
_HIDDEN_NUMBER: Final = re.compile(r"#{5,}")
_MOST_LETTERS: Final = 40  # of a word. Any more are cut off.
_LONGEST_MARKER: Final = 40  # bytes, with any padding
_END: Final = "\0"  # stands between texts while they are split together


class _Spacing(dict[int, str]):
    """A table for `str.translate` that puts a space wherever a word ends."""

    def __missing__(self, code_point: int) -> str:
        return self.setdefault(code_point, _spaced(chr(code_point)))


def _spaced(character: str) -> str:
    """A character with spaces on the sides where it cannot be joined to its neighbour."""
    category = unicodedata.category(character)
    name = unicodedata.name(character, "")
    if character in "'’":
        return "'"
    if category[0] in "PS" or category == "Cn" or character == _END or name.startswith(_SYLLABIC):
        return f" {character} "  # an unassigned character is likely to be a new emoji
    if category == "Lo" and name.startswith(_UNSPACED):
        return f" {character}"
    if category == "Cf" or name.startswith("VARIATION SELECTOR"):
        return ""
    return " " if category[0] in "CZ" else character


_SPACING: Final = _Spacing()


@dataclass(frozen=True, eq=False)
class Tokens:
    """Some texts, each as the words that it has, in order. A missing text has none.

    Text i is ``codes[starts[i]:starts[i + 1]]``, and each code is an index into `words`.
    """

    starts: Ints
    codes: Ints
    words: Sequence[str]

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> "Tokens":
        """Split a few texts, without polars. A marker such as "NA" is a missing text."""
        return cls._split(["" if not t or t.strip().lower() in MARKERS else t for t in texts])

    @classmethod
    def of_series(cls, texts: "pl.Series") -> "Tokens":
        """What `of` gives, sooner: whatever stands between two spaces is looked at only once."""
        import polars as pl

        short = texts.filter(texts.str.len_bytes() <= _LONGEST_MARKER).unique().to_list()
        markers = [text for text in short if text.strip().lower() in MARKERS]
        pieces = texts.replace(markers, "").fill_null("").str.split(" ")
        coded = pieces.explode().cast(pl.Categorical(pl.Categories.random()))
        distinct = coded.unique()
        by_piece = cls._split(distinct.cast(pl.String).to_list())
        codes = distinct.to_physical().to_numpy()
        place_of_code = np.zeros(codes.max(initial=0) + 1, np.intp)
        place_of_code[codes] = np.arange(len(codes))
        in_order = by_piece.take(place_of_code[coded.to_physical().to_numpy()])
        first_pieces = np.append(0, pieces.list.len().to_numpy().cumsum(dtype=np.intp))
        return cls(in_order.starts[first_pieces], in_order.codes, in_order.words)

    @classmethod
    def _split(cls, texts: Sequence[str]) -> "Tokens":
        joined = "".join(text.replace(_END, " ") + _END for text in texts)
        spaced = unicodedata.normalize("NFKC", joined).casefold().translate(_SPACING)
        spaced = _LONG_NUMBER.sub(lambda number: "#" * len(number[0]), spaced)
        stripped = (word.strip("'")[:_MOST_LETTERS] for word in spaced.split())
        code_of = {_END: -1}
        codes = [code_of.setdefault(word, len(code_of) - 1) for word in stripped if word]
        with_ends = np.array(codes, np.int32)
        (ends,) = np.nonzero(with_ends < 0)
        starts = np.append(0, ends - np.arange(len(ends)))
        return cls(starts, with_ends[with_ends >= 0], list(code_of)[1:])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Ints:
        """How many words each text has."""
        return np.diff(self.starts)

    def take(self, rows: Ints | slice) -> "Tokens":
        """The texts at these rows."""
        starts, entries = entries_of_rows(self.starts, rows)
        return Tokens(starts, self.codes[entries], self.words)


def entries_of_rows(starts: Ints, rows: Ints | slice) -> tuple[Ints, Ints]:
    """Select some rows of a ragged array, whose row i is ``entries[starts[i]:starts[i + 1]]``.

    Returns the selection's own `starts`, and the indices of its entries.
    """
    firsts = starts[:-1][rows]
    lengths = np.diff(starts)[rows]
    new_starts = np.zeros(len(lengths) + 1, np.intp)
    np.cumsum(lengths, out=new_starts[1:])
    entries = np.repeat(firsts - new_starts[:-1], lengths)
    entries += np.arange(len(entries))
    return new_starts, entries


def legible(word: str) -> str:
    """A word for a reader, with "(5 digits)" in place of ``#####``."""
    return _HIDDEN_NUMBER.sub(lambda run: f"({len(run[0])} digits)", word) if "#" in word else word


def written_together(first: str, second: str) -> str:
    """Two successive words as they would be written: with a space, if their script has spaces."""
    are_unspaced = not (first[0].isascii() or second[0].isascii()) and all(
        unicodedata.name(word[0], "").startswith(_SYLLABIC + _UNSPACED) for word in (first, second)
    )
    return first + second if are_unspaced else f"{first} {second}"
