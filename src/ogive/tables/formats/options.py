"""The user's options for reading a table, for what its content leaves open.

`ReadingOptions` only types the keywords that public functions accept. `ParserSettings` holds the
validated values of those that concern parsing.
"""

import re
from dataclasses import dataclass
from typing import Final, Literal, TypedDict

from ogive._util.errors import InputError, option

_SEPARATOR_NAMES: Final = {
    **{"tab": "\t", r"\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"},
    **dict.fromkeys(["space", "whitespace", r"\s", r"\s+"], " "),
}


class ReadingOptions(TypedDict, total=False):
    """The keywords for reading, in any function that takes a table. See `ogive.fit`."""

    sheet: str | int | None
    query: str | None
    encoding: str | None
    separator: str | None
    decimal: Literal[".", ","] | None
    dates: Literal["dmy", "mdy"] | None
    memory: str | float | None
    scheduler: str | None


@dataclass(frozen=True)
class ParserSettings:
    """Validated options for parsing a file or a frame. None leaves a setting to be detected.

    Attributes
    ----------
    sheet : str or int
        A workbook's sheet, by its name or its number from 1; or a database's table or view.
    query : str
        One SELECT statement, whose result on a database is the table.
    encoding : str
        The name of one of Python's codecs.
    separator : str
        One ASCII character. A name such as "tab" or an escape such as "^A" is converted to it.
    decimal : {".", ","}
        The decimal mark.
    dates : {"dmy", "mdy"}
        Whether the day or the month comes first.
    """

    sheet: str | int | None = None
    query: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
        # Bytes that the terminal could not decode come as surrogates, which no database takes.
        is_text = isinstance(self.query, str) and not re.search("[\0\ud800-\udfff]", self.query)
        if self.query is not None and not is_text:
            raise InputError(f"{option('query')} must be SQL as text, not {self.query!r}.")
        if self.query is not None and self.sheet is not None:
            raise InputError(f"Give {option('sheet')} or {option('query')}, not both.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy"):
            raise InputError(f"{option('dates')} must be dmy or mdy, not {self.dates!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            named = option("encoding", self.encoding)
            raise InputError(f"{named} is not a known text encoding.") from None
        if (given := self.separator) is not None:
            character = _unescaped(given)
            if len(character) != 1 or not character.isascii() or character in '"\r\n':
                raise InputError(
                    f"{option('separator')} must be one ASCII character, its escape such as \\x01 "
                    f"or ^A, 'tab' or 'space', not {given!r}."
                )
            object.__setattr__(self, "separator", character)

    def allow_only(self, source: str, *names: str) -> None:
        """Refuse any option that is set, other than `names`, `decimal` and `dates`.

        Those two apply to any data. `source` is what the message calls it, such as "a workbook".
        """
        if self.query is not None and "query" not in names:
            raise InputError(
                f"{option('query')} does not apply to {source}. It needs a SQLite or DuckDB file."
            )
        allowed = (*names, "decimal", "dates")
        inapplicable = {name: value for name, value in vars(self).items() if name not in allowed}
        refuse_options(source, **inapplicable)


def refuse_options(source: str, **options: object) -> None:
    """Raise InputError if any of `options` is not None, saying it does not apply to `source`."""
    for name, value in options.items():
        if value is not None:
            raise InputError(f"{option(name)} does not apply to {source}.")


def _unescaped(separator: str) -> str:
    """The character that a name or an escape stands for, since few can be typed in a shell."""
    if code := re.fullmatch(r"(?:\\x|0x|\\u00)([0-9a-fA-F]{2})", separator):
        return chr(int(code[1], 16))
    if code := re.fullmatch(r"\\([0-7]{1,3})", separator):
        return chr(int(code[1], 8))
    if code := re.fullmatch(r"(?:\^|ctrl-)([a-z\[-_])", separator.lower()):
        return chr(ord(code[1]) % 32)
    return _SEPARATOR_NAMES.get(separator.lower(), separator)
