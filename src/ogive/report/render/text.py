"""Sections for a terminal and for a notebook. Neither shows pictures or controls."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from markupsafe import Markup, escape

from ogive.report.blocks import (
    Block,
    ByClass,
    Folded,
    Group,
    Notes,
    Paragraph,
    Row,
    Section,
    Statements,
    Statistics,
    Table,
)
from ogive.report.formatting import printable, say

_LINE_WIDTH: Final = 100


def as_text(sections: Iterable[Section]) -> str:
    """Sections in a fixed-width font, with a blank line between blocks."""
    passages = (
        "\n".join(_table_lines(block) if isinstance(block, Table) else _note_lines(block))
        for section in sections
        for block in _notes_and_tables(section.blocks)
    )
    return "\n\n".join(filter(None, passages))


def as_notebook(sections: Iterable[Section]) -> str:
    """Sections as HTML that needs no style sheet."""
    body = "".join(
        _table_html(block) if isinstance(block, Table) else _notes_html(block)
        for section in sections
        for block in _notes_and_tables(section.blocks)
    )
    # The classes keep MathJax from reading users' dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _notes_and_tables(blocks: Iterable[Block]) -> Iterator[Notes | Table]:
    """Reduce a section's parts to the two kinds that need no layout. Charts are left out."""
    for block in blocks:
        match block:
            case Notes(items, "warnings"):
                yield Notes(["Caution: " + text for text in items], "lines")
            case Notes() | Table():
                yield block
            case Paragraph(text):
                yield Notes([text], "lines")
            case Statements(items):
                yield Notes(list(items.values()))
            case Statistics(items):
                yield Notes([say("{}: {}. ", name, value) + text for name, value, text in items])
            case Group(blocks=inner) | Folded(blocks=inner):
                yield from _notes_and_tables(inner)
            case ByClass(by_class, shown):
                yield from _notes_and_tables(by_class[shown])


def _note_lines(notes: Notes) -> list[str]:
    wrapper = textwrap.TextWrapper(_LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
    if notes.style == "bullets":
        wrapper.initial_indent = "- "
        wrapper.subsequent_indent = "  "
    texts = (text.striptags() if isinstance(text, Markup) else text for text in notes.items)
    return [line for text in texts for line in wrapper.wrap(printable(text))]


def _table_lines(table: Table) -> list[str]:
    grid = [table.header, *([_indented(row), *table.padded(row)] for row in table.rows)]
    grid = [[printable(cell) for cell in line] for line in grid]
    widths = [max(map(display_width, column)) for column in zip(*grid, strict=True)]

    def aligned(line: Sequence[str]) -> str:
        pads = [" " * (w - display_width(cell)) for w, cell in zip(widths, line, strict=True)]
        cells = [pad + cell for pad, cell in zip(pads[1:], line[1:], strict=True)]
        return "  ".join([line[0] + pads[0], *cells]).rstrip()

    header, *body = map(aligned, grid)
    rule = "-" * (sum(widths) + 2 * len(widths) - 2)
    note = _note_lines(Notes([table.note], "lines"))
    return [line for line in (printable(table.title), header, rule, *body, *note) if line]


def _indented(row: Row) -> str:
    return f"  {row.name}" if row.kind == "member" else row.name


def display_width(text: str) -> int:
    """How many columns of a terminal some text takes. East Asian letters take two."""
    widths = (unicodedata.east_asian_width(c) for c in text if not unicodedata.combining(c))
    return sum(2 if width in "WF" else 1 for width in widths)


def _notes_html(notes: Notes) -> str:
    tag = "li" if notes.style == "bullets" else "p"
    items = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in notes.items if text)
    return f"<ul>{items}</ul>" if notes.style == "bullets" and items else items


def _table_html(table: Table) -> str:
    def line(tag: str, name: str, cells: Sequence[str]) -> str:
        first = f'<{tag} style="text-align:left;white-space:pre-wrap">{escape(name)}</{tag}>'
        rest = "".join(f'<{tag} style="text-align:right">{escape(c)}</{tag}>' for c in cells)
        return f"<tr>{first}{rest}</tr>"

    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    head = line("th", table.header[0], table.header[1:])
    body = "".join(line("td", _indented(row), table.padded(row)) for row in table.rows)
    note = _notes_html(Notes([table.note], "lines"))
    return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>{note}"
