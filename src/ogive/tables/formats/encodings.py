"""Guessing the encoding of text whose file does not name it, and telling the user of the guess."""

import re
from typing import Final

from ogive._util.diagnostic import DataNote
from ogive.tables.formats.dialect import SAMPLE_BYTES
from ogive.tables.notes import ReadingDecision

# What spreadsheets write. Fewer candidates make for a better guess.
_ENCODINGS: Final = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "big5", "gb18030"),
]
# Any but tabs and line breaks, which may be a sign of binary data or of UTF-16.
_CONTROL_CHARACTER: Final = re.compile(rb"[^\t\n\r -~]")


def guess_encoding(data: bytes) -> str | None:
    """The likeliest of Python's codecs, or None if the bytes are not text."""
    is_ascii = data.isascii()
    if is_ascii and not _CONTROL_CHARACTER.search(data, 0, SAMPLE_BYTES):
        return "ascii"
    import chardet  # which takes longer than reading a small file

    return chardet.detect(
        data,
        max_bytes=SAMPLE_BYTES if is_ascii else len(data),  # a lone accent may come late
        include_encodings=_ENCODINGS,
        compat_names=False,
        no_match_encoding="utf-8",  # which then refuses the text, with its line
    )["encoding"]


def notes_on_guess(encoding: str, text: str) -> list[DataNote]:
    """A note that shows some of the decoded `text`; none for Unicode, which is certain."""
    if encoding.startswith("utf"):
        return []
    sample = re.search(r"\w{0,20}[^\x00-\x7f][\w ]{0,20}", text)
    return [
        ReadingDecision.GUESSED_ENCODING.note(
            encoding=encoding, example=sample[0] if sample else text
        )
    ]
