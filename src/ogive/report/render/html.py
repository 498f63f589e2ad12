"""Sections as one HTML page that needs no other file.

Each block of a section, such as a paragraph or a table, is drawn by the Jinja macro that has its
class's name, in `templates/blocks.html`. The style sheet and the script are inlined.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

import jinja2
from markupsafe import Markup

from ogive._util.files import PathLike, replacing
from ogive.report.blocks import Block, Section, Table
from ogive.report.formatting import printable, short
from ogive.report.render import svg
from ogive.report.render.text import display_width

_NAME_LETTERS: Final = 16  # the least width to which a table's row names wrap
_HEADING_LETTERS: Final = 12


@dataclass(frozen=True)
class Page:
    """A page's sections and what surrounds them.

    Attributes
    ----------
    title, heading
        What the browser calls it, and its first line.
    classes
        The names of the classes among which the reader chooses, by index, for `ByClass` blocks.
    shown_class
        The index of the class that is chosen at first.
    classes_note
        What to say beside the choice.
    """

    title: str
    heading: str
    sections: Sequence[Section]
    footer: str = "Made with ogive."
    classes: Mapping[int, str] = field(default_factory=dict)
    shown_class: int = 0
    classes_note: str = ""


def write_html(page: Page, path: PathLike) -> None:
    """Write a page. A failure leaves any earlier file as it was."""
    loader = jinja2.PackageLoader("ogive.report.render")
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )

    def render(blocks: Sequence[Block]) -> Markup:
        macros = environment.get_template("blocks.html").module
        return Markup().join(getattr(macros, type(block).__name__)(block) for block in blocks)

    environment.globals |= {"render": render, "svg": svg, "least_letters": _least_letters}
    environment.filters["short"] = short
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style = loader.get_source(environment, "page.css")[0]
    script = loader.get_source(environment, "page.js")[0]
    # The content security policy lets only the script with this digest run.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    text = environment.get_template("page.html").render(
        page=page, style=Markup(style), script=Markup(script), digest=digest
    )
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _least_letters(table: Table) -> int:
    """How wide a table is at the least, where names and headings wrap and cells do not."""
    letters = _NAME_LETTERS
    for heading, *cells in zip(table.header[1:], *map(table.padded, table.rows), strict=True):
        longest_word = max(map(display_width, heading.split()), default=0)
        letters += 2 + max([min(longest_word, _HEADING_LETTERS), *map(display_width, cells)])
    return letters
