"""The lines of a text file in batches, for the formats that have a row in each line."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ogive._util.arrays import Ints
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive.tables.formats.encodings import guess_encoding, notes_on_guess
from ogive.tables.formats.file import BATCH_BYTES, Contents


@dataclass(frozen=True)
class Lines:
    """Some lines of a file, with each one's number from 1, and any note on a guessed encoding."""

    texts: list[str]
    numbers: Ints
    notes: tuple[DataNote, ...]

    def where(self, is_kept: list[bool]) -> "Lines":
        """The lines for which `is_kept` is true."""
        if all(is_kept):
            return self
        return Lines(list(compress(self.texts, is_kept)), self.numbers[is_kept], self.notes)

    def numbered(self) -> Iterator[tuple[int, str]]:
        return zip(self.numbers.tolist(), self.texts, strict=True)


def line_batches(contents: Contents, encoding: str | None) -> Iterator[Lines]:
    """The lines that are not blank, in batches, and without the blanks at their ends."""
    notes: tuple[DataNote, ...] = ()
    if encoding is None:
        with contents.open() as file:
            sample = file.read(BATCH_BYTES) + file.readline(BATCH_BYTES)  # not to split a letter
        encoding = "utf-8" if sample.isascii() else guess_encoding(sample) or "utf-8"
        notes = tuple(notes_on_guess(encoding, sample.decode(encoding, "replace")))
    first = 1
    with contents.open() as file, io.TextIOWrapper(file, encoding) as text:
        try:
            while lines := text.readlines(BATCH_BYTES):
                lines[0] = lines[0].removeprefix("\ufeff")
                texts = list(map(str.strip, lines))
                if any(texts):
                    batch = Lines(texts, first + np.arange(len(texts)), notes)
                    yield batch.where(list(map(bool, texts)))
                first += len(lines)
        except UnicodeDecodeError:
            raise InputError(
                f"Cannot read {contents.title} as {encoding}. "
                f"Name its encoding with the option {option('encoding')}."
            ) from None
