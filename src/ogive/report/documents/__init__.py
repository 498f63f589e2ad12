"""A finished table, as a document in the format that its file's name asks for."""

import os
from collections.abc import Callable
from pathlib import Path

from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive._util.files import PathLike, replacing
from ogive.report.blocks import Table
from ogive.report.documents.latex import as_latex
from ogive.report.documents.office import as_word, as_workbook
from ogive.report.documents.plain import as_csv, as_html, as_markdown

Renderer = Callable[[Table], bytes]
_RENDERERS: dict[str, Renderer] = {
    **{".docx": as_word, ".tex": as_latex, ".md": as_markdown},
    **{".html": as_html, ".xlsx": as_workbook, ".csv": as_csv},
}


def renderer_for(path: PathLike) -> Renderer:
    """The one for a file's extension. Raises InputError if there is none, or it needs an extra."""
    if (found := _RENDERERS.get(Path(path).suffix.lower())) is None:
        *others, last = _RENDERERS
        raise InputError(
            f"Cannot write {os.fspath(path)}: end its name in {', '.join(others)} or {last}."
        )
    if found is as_word:
        import_optional("docx", "Writing a Word file")
    return found


def write_document(table: Table, path: PathLike) -> None:
    """Write it all at once, or not at all."""
    content = renderer_for(path)(table)
    with replacing(path) as file:
        file.write(content)
