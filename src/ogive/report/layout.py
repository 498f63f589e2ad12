"""Numbers and tables as text."""

import math
import textwrap
import unicodedata
from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class TextTable:
    """A table of text. The first column is aligned left, and the others right."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def lines(self) -> list[str]:
        """The table in a fixed-width font."""
        rows = [[printable(cell) for cell in row] for row in (self.header, *self.rows)]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

        def aligned(row: list[str]) -> str:
            first, *pads = (" " * (w - _width(cell)) for w, cell in zip(widths, row, strict=True))
            others = [pad + cell for pad, cell in zip(pads, row[1:], strict=True)]
            return "  ".join([row[0] + first, *others]).rstrip()

        header, *body = map(aligned, rows)
        rule = "-" * (sum(widths) + 2 * len(widths) - 2)
        lines = [printable(self.title), header, rule, *body, *Text([self.note]).lines()]
        return [line for line in lines if line]

    @property
    def letters(self) -> int:
        """How wide it is at the least, where names and headings wrap and cells do not."""
        widths = [max(map(_width, column)) for column in zip(*self.rows, strict=True)]
        words = [max(map(_width, title.split()), default=0) for title in self.header]
        return 16 + sum(
            2 + max(cell, min(word, 12)) for cell, word in zip(widths[1:], words[1:], strict=False)
        )

    def html(self) -> str:
        """The table as markup."""

        def row(cells: list[str], tag: str) -> str:
            first, *others = map(escape, cells)
            rest = "".join(f'<{tag} style="text-align:right">{cell}</{tag}>' for cell in others)
            name = f'<{tag} style="text-align:left;white-space:pre-wrap">{first}</{tag}>'
            return f"<tr>{name}{rest}</tr>"

        caption = f"<caption>{escape(self.title)}</caption>" if self.title else ""
        body = "".join(row(cells, "td") for cells in self.rows)
        table = f"{caption}<thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody>"
        return f"<table>{table}</table>{Text([self.note]).html()}"


@dataclass(frozen=True)
class Text:
    """Sentences that each begin a line."""

    sentences: list[str]
    bullets: bool = False

    def lines(self) -> list[str]:
        """The sentences, wrapped to fit a terminal."""
        wrapper = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False)
        if self.bullets:
            wrapper.initial_indent, wrapper.subsequent_indent = "- ", "  "
        return [line for sentence in self.sentences for line in wrapper.wrap(printable(sentence))]

    def html(self) -> str:
        """The sentences as markup."""
        tag = "li" if self.bullets else "p"
        items = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in self.sentences if text)
        return f"<ul>{items}</ul>" if self.bullets and items else items


Passage = TextTable | Text


def printable(text: str) -> str:
    """Text with control characters spelled out, so that a terminal does not obey them."""
    if text.isprintable():
        return text
    return "".join(repr(c)[1:-1] if unicodedata.category(c) == "Cc" else c for c in text)


def _width(text: str) -> int:
    widths = (unicodedata.east_asian_width(c) for c in text if not unicodedata.combining(c))
    return sum(2 if width in "WF" else 1 for width in widths)


def number(value: float | None, digits: int = 4) -> str:
    """A value to some significant digits."""
    if value is None:
        return ""
    return "0" if value == 0 else f"{value:#.{digits}g}".rstrip(".")


def round_step(span: float, most: int = 5) -> float:
    """The smallest round step of which `most` cover the span."""
    power = 10.0 ** math.floor(math.log10(span / most))
    return next(k * power for k in (1, 2, 5, 10) if k * power * most >= span * (1 - 1e-9))


def count(value: float) -> str:
    """A count, which weights can make fractional."""
    if value == round(value):
        return f"{value:,.0f}"
    return f"{value:,.1f}" if value >= 10 else number(value, 3)


def odds_ratio(log_odds: float) -> str:
    """exp of a coefficient, with enough digits to show how a ratio near 1 differs from it."""
    if abs(log_odds) > 700:
        return ">1e+304" if log_odds > 0 else "<1e-304"
    near_one = min(2 - math.floor(math.log10(abs(log_odds))), 12) if abs(log_odds) > 1e-13 else 0
    return number(math.exp(log_odds), max(4, near_one))


def p_value(p: float | None) -> str:
    """A p-value as journals print it."""
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"
