"""What the user says about a source, where its content leaves something open."""

import re
from dataclasses import dataclass
from typing import Literal, TypedDict

from ogive._util.errors import InputError, option

_SEPARATOR_NAMES = {
    **{"tab": "\t", r"\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"},
    **dict.fromkeys(["space", "whitespace", r"\s", r"\s+"], " "),
}


class ReadingOptions(TypedDict, total=False):
    """The options that say how to read a table, for whatever takes one. See `ogive.fit`."""

    sheet: str | int | None
    encoding: str | None
    separator: str | None
    decimal: Literal[".", ","] | None
    dates: Literal["dmy", "mdy"] | None
    memory: str | float | None
    scheduler: str | None


@dataclass(frozen=True)
class ParserSettings:
    """`sheet` is a name or a number from 1, `decimal` is "." or ",", and `dates` "dmy" or "mdy"."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None

    def __post_init__(self) -> None:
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
        """Refuse all but the named options, and those about cells, which any source may need."""
        allowed = (*names, "decimal", "dates")
        refuse_options(source, **{k: v for k, v in vars(self).items() if k not in allowed})


def refuse_options(source: str, **options: object) -> None:
    """Refuse each option that is given, as it does not apply to the source."""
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
