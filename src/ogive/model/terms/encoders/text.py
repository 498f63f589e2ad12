"""The encoder of free text, which marks the words and the pairs of words that each text has."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, repeat
from typing import Final, Self, final

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import InputError, option
from ogive.model.terms.encoders.base import SparseEncoder
from ogive.model.terms.inputs import Inputs
from ogive.model.terms.sparse_rows import SparseRows
from ogive.numerics.kernels.threads import each
from ogive.tables.limits import MOST_CHARACTERS, MOST_WORDS
from ogive.tables.short_frames import FEW, ShortFrame
from ogive.tables.summaries import Summary
from ogive.tables.table import Table
from ogive.tables.tokens import Tokens, legible, written_together

#: A word or a pair must be in so many observations to have a coefficient.
_LEAST_COUNT: Final = 2
#: Texts are encoded in chunks of about this many words, whose sorting stays in the cache.
_CHUNK_WORDS: Final = 100_000


@final
class TextEncoder(SparseEncoder, tag="text"):
    """A design column for each of the `words`, and then for each pair of them.

    In a text of n words, known or not, the column is 1 / sqrt(n) if the text has that word or pair,
    however often. Pair j is word ``firsts[j]`` followed by word ``seconds[j]``. Of the `n_texts`
    that it was learned from, `counts` has how many had each column, and `length` is their median n.
    """

    words: list[str]
    firsts: list[int]
    seconds: list[int]
    counts: list[float]
    n_texts: float
    length: float

    holds = "free text"

    def __post_init__(self) -> None:
        n_pairs = len(self.firsts)
        members = self.firsts + self.seconds
        is_sound = (
            0 < len(self.words) == len(self._code_of) <= MOST_WORDS
            and len(self.seconds) == n_pairs <= MOST_WORDS
            and len(self.counts) == self.width
            and 0 < min(self.counts) <= max(self.counts) <= self.n_texts
            and 0 <= min(members, default=0) <= max(members, default=0) < len(self.words)
            and (np.diff(self._pairs) > 0).all()
            and self.length > 0
            and all(self.words)
        )
        if not is_sound:
            raise InputError(f"The words, pairs and counts of {self.column!r} do not match.")

    @classmethod
    def recognises(cls, summary: Summary) -> bool:
        """Never: a text is not summarised, but named as such before any column is typed."""
        return False

    @classmethod
    def of_texts(cls, column: str, texts: Tokens, counts: Floats) -> Self | None:
        """Learn the vocabulary of some texts, each of which stands for `counts` observations.

        It has the words and pairs that recur, or the `MOST_WORDS` commonest of each. The result is
        None if no word does.
        """
        rows = np.repeat(np.arange(len(texts)), texts.lengths)
        codes, word_counts = _recurring(texts.codes, rows, counts)
        if not len(codes):
            return None
        words = [texts.words[code] for code in codes.tolist()]
        order = sorted(range(len(words)), key=words.__getitem__)
        number_of = np.full(len(texts.words), -1)
        number_of[codes[order]] = np.arange(len(words))
        pairs, pair_counts = _recurring(*_pairs(number_of[texts.codes], rows, len(words)), counts)
        firsts, seconds = np.divmod(pairs, len(words))

        has_words = texts.lengths > 0
        totals = np.append(word_counts[order], pair_counts)
        n_texts = max(counts[has_words].sum(), totals.max())  # whatever the rounding
        lengths = texts.lengths[has_words]
        length = np.quantile(lengths, 0.5, weights=counts[has_words], method="inverted_cdf")
        return cls(
            column,
            [words[k] for k in order],
            firsts.tolist(),
            seconds.tolist(),
            totals.tolist(),
            float(n_texts),
            float(length),
        )

    def without_pairs(self) -> "TextEncoder":
        """The encoder of the same single words."""
        counts = self.counts[: len(self.words)]
        return TextEncoder(self.column, self.words, [], [], counts, self.n_texts, self.length)

    @cached_property
    def shares(self) -> Floats:
        """For each design column, the share of the training texts that have it."""
        return np.divide(self.counts, self.n_texts)

    @property
    def width(self) -> int:
        return len(self.words) + len(self.firsts)

    def labels(self) -> list[str]:
        return self._labels

    @cached_property
    def _labels(self) -> list[str]:
        words = list(map(legible, self.words))
        pairs = zip(self.firsts, self.seconds, strict=True)
        return words + [written_together(words[j], words[k]) for j, k in pairs]

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    @cached_property
    def _pairs(self) -> Ints:
        """Each pair as one number, in rising order."""
        return np.array(self.firsts, np.int64) * len(self.words) + np.array(self.seconds, np.int64)

    def block(self, table: Table) -> SparseRows:
        return self._encoded(table.tokens(self.column))

    def read_short(self, table: Table, plain: ShortFrame, position: int, inputs: Inputs) -> None:
        """A few texts are split without polars. The table refuses one that is too long."""
        texts = plain.texts(position) if plain.length <= FEW else None
        if texts is None or max(map(len, texts)) > MOST_CHARACTERS:
            tokens = table.tokens(self.column)
        else:
            tokens = Tokens.of(texts)
        inputs.sparse[self.column] = self._encoded(tokens)

    def _encoded(self, texts: Tokens) -> SparseRows:
        number_of = np.fromiter(map(self._code_of.get, texts.words, repeat(-1)), np.int32)
        lengths = texts.lengths

        def of_chunk(bounds: tuple[int, int]) -> tuple[Ints, Ints]:
            start, stop = bounds
            numbers = number_of[texts.codes[texts.starts[start] : texts.starts[stop]]]
            return self._entries(numbers, lengths[start:stop])

        columns, counts = map(np.concatenate, zip(*each(of_chunk, [*_chunks(texts)]), strict=True))
        values = np.repeat(1 / np.sqrt(np.maximum(lengths, 1)), counts)
        return SparseRows(np.append(0, counts.cumsum()), columns, values, self.width)

    def _entries(self, numbers: Ints, lengths: Ints) -> tuple[Ints, Ints]:
        """The design columns of each text in turn, and how many each text has.

        `numbers` are the texts' words as indices into `words`, with -1 for an unknown one.
        """
        n_rows = len(lengths)
        rows = np.repeat(np.arange(n_rows), lengths)
        cells = (rows * self.width + numbers)[numbers >= 0]
        if self.firsts:
            pairs, pair_rows = _pairs(numbers, rows, len(self.words))
            # Sorted pairs are found several times sooner.
            pairs, pair_rows = np.divmod(np.sort(pairs * n_rows + pair_rows), n_rows)
            places = self._pairs.searchsorted(pairs).clip(max=len(self._pairs) - 1)
            of_pairs = pair_rows * self.width + len(self.words) + places
            cells = np.append(cells, of_pairs[self._pairs[places] == pairs])
        cells.sort()
        cells = cells[_differs_from_last(cells)]
        row_starts = np.arange(n_rows + 1) * self.width
        counts = np.diff(cells.searchsorted(row_starts))
        return (cells - np.repeat(row_starts[:-1], counts)).astype(np.int32), counts

    def export_refusal(self, title: str) -> InputError:
        return InputError(
            f"Column {self.column!r} holds free text, which {title} cannot split into words as "
            f"ogive does. Score with ogive itself, or fit with {option('ignore', self.column)}."
        )


def _chunks(texts: Tokens) -> Iterator[tuple[int, int]]:
    """The bounds of runs of rows that have about `_CHUNK_WORDS` words. There is at least one."""
    firsts = texts.starts.searchsorted(np.arange(_CHUNK_WORDS, len(texts.codes), _CHUNK_WORDS))
    bounds = [0, *firsts.tolist(), len(texts)]
    return pairwise(bounds)


def _pairs(numbers: Ints, rows: Ints, n_words: int) -> tuple[Ints, Ints]:
    """Each two known words that follow one another in a text, as one number, and its row."""
    is_known = numbers >= 0
    is_pair = is_known[:-1] & is_known[1:] & (rows[:-1] == rows[1:])
    pairs = numbers[:-1].astype(np.int64) * n_words + numbers[1:]
    return pairs[is_pair], rows[1:][is_pair]


def _differs_from_last(values: Ints) -> Mask:
    """Which of some sorted values are the first of their kind."""
    is_new = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return is_new


def _recurring(keys: Ints, rows: Ints, counts: Floats) -> tuple[Ints, Floats]:
    """The sorted `keys` that are common enough to keep, and the summed `counts` of their rows."""
    row_bits = len(counts).bit_length()
    cells = np.sort(keys.astype(np.int64) << row_bits | rows)
    cells = cells[_differs_from_last(cells)]
    sorted_keys = cells >> row_bits
    (firsts,) = _differs_from_last(sorted_keys).nonzero()
    if not len(firsts):
        return firsts, np.empty(0)
    totals = np.add.reduceat(counts[cells & (2**row_bits - 1)], firsts)
    (kept,) = np.nonzero(totals >= _LEAST_COUNT)
    if len(kept) > MOST_WORDS:  # ties go out together, so that the rows' order does not matter
        kept = kept[totals[kept] > np.sort(totals[kept])[-MOST_WORDS - 1]]
    return sorted_keys[firsts[kept]], totals[kept]
