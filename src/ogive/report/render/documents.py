"""A finished table, as a document in the format that its file's name asks for.

A table as Markdown, HTML or CSV.

A table as a Word document or a workbook, ruled as journals print one.
"""

import csv
import io
import os
import re
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive._util.files import PathLike, replacing
from ogive.export.writers import write_cell
from ogive.report.blocks import Row, Table
from ogive.report.render.latex import as_latex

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


_MARKDOWN = re.compile(r"([\\`*_\[\]|#~$^@!]|(?<=\w):(?=//)|(?<=www)\.)")
_SPREADSHEET_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.,]*$))")
_STYLE = """body{font:11pt Georgia,serif;margin:2em}table{border-collapse:collapse;max-width:60em}
caption{text-align:left;font-weight:bold;padding-bottom:.5em}
thead{border-top:2px solid;border-bottom:1px solid}
tbody{border-bottom:2px solid}td,th{padding:.15em .7em;text-align:right;white-space:nowrap}
th:first-child{text-align:left;white-space:normal}.member th{font-weight:normal;padding-left:1.7em}
.section{font-style:italic}tfoot td{text-align:left;white-space:normal;font-size:9pt;max-width:0}"""


def as_markdown(table: Table) -> bytes:
    """With pipes, as GitHub and Pandoc read it."""

    def text(cell: str) -> str:
        return _MARKDOWN.sub(r"\\\1", escape(cell.strip(), quote=False))

    def row(line: Row) -> list[str]:
        marks = {"section": "***{}***", "heading": "**{}**", "member": "&emsp;{}"}[line.kind]
        return [
            marks.format(text(line.name)),
            *map(text, table.padded(line)),
        ]

    rule = [":--", *["--:"] * (len(table.header) - 1)]
    rows = (
        f"| {' | '.join(cells)} |" for cells in [list(table.header), rule, *map(row, table.rows)]
    )
    return "\n".join([f"**{text(table.title)}**", "", *rows, "", text(table.note), ""]).encode()


def as_html(table: Table) -> bytes:
    """A page of its own."""
    width = len(table.header)

    def row(line: Row) -> str:
        cells = "".join(f"<td>{escape(cell)}</td>" for cell in line.cells)
        span = "" if line.cells else f' colspan="{width}"'
        return f'<tr class="{line.kind}"><th scope="row"{span}>{escape(line.name)}</th>{cells}</tr>'

    header = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in table.header)
    parts = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f"<title>{escape(table.title)}</title>",
        f"<style>{_STYLE}</style></head><body><table><caption>{escape(table.title)}</caption>",
        f"<thead><tr>{header}</tr></thead><tbody>",
        *map(row, table.rows),
        f'</tbody><tfoot><tr><td colspan="{width}">{escape(table.note)}</td></tr></tfoot>',
        "</table></body></html>\n",
    ]
    return "\n".join(parts).encode()


def as_csv(table: Table) -> bytes:
    """An apostrophe keeps a spreadsheet from running a name, and a mark tells it the encoding."""
    width, text = len(table.header), io.StringIO()
    rows = [table.header, *([line.name, *line.cells] for line in table.rows), [table.note]]
    for row in rows:
        cells = [f"'{cell}" if _SPREADSHEET_FORMULA.match(cell) else cell for cell in row]
        csv.writer(text, lineterminator="\n").writerow(cells + [""] * (width - len(cells)))
    return text.getvalue().encode("utf-8-sig")


_INCHES = 1.3, 1.42, 1.45, 0.65, 1.45, 0.65  # which fill a page within margins of 2 cm


def as_word(table: Table) -> bytes:
    """A real table, whose header repeats on each page."""
    import docx
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Cm, Inches, Pt

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.core_properties.title = table.title[:255]
    document.sections[0].left_margin = document.sections[0].right_margin = Cm(2)
    style = document.styles["Normal"]
    style.font.name, style.font.size = "Times New Roman", Pt(9)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1.5)
    style.paragraph_format.line_spacing = 1
    title = document.add_paragraph()
    title.add_run(table.title).bold = title.paragraph_format.keep_with_next = True
    grid = document.add_table(0, len(table.header))
    grid.autofit = False
    for column, width in zip(grid.columns, _INCHES, strict=True):
        column.width = Inches(width)
    lines = [("header", table.header), *((own.kind, [own.name, *own.cells]) for own in table.rows)]
    for number, (kind, texts) in enumerate(lines, 1):
        cells = (row := grid.add_row()).cells
        for k, (cell, text) in enumerate(zip(cells, texts, strict=False)):
            (paragraph,) = cell.paragraphs
            run = paragraph.add_run(text)
            run.bold, run.italic = kind != "member", kind == "section"
            paragraph.paragraph_format.keep_with_next = kind != "member"
            if k:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            elif kind == "member":
                paragraph.paragraph_format.left_indent = Pt(10)
        if len(texts) == 1:
            cells[0].merge(cells[-1])
        if kind == "header":
            row._tr.get_or_add_trPr().append(_element("tblHeader"))
        if number in (1, len(lines)):
            _rule(cells, ["top", "bottom"] if number == 1 else ["bottom"])
    document.add_paragraph().add_run(table.note).font.size = Pt(8)
    document.save(content := io.BytesIO())
    return content.getvalue()


def _element(name: str, **values: str) -> Any:
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): value for key, value in values.items()})


def _rule(cells: Any, sides: list[str]) -> None:
    for cell in cells:
        cell._tc.get_or_add_tcPr().append(borders := _element("tcBorders"))
        borders.extend(_element(side, val="single", sz="6", color="000000") for side in sides)


def as_workbook(table: Table) -> bytes:
    """One sheet, in which every cell is text."""
    import xlsxwriter

    last, width = len(table.rows) + 1, len(table.header)
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet("effects")
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)
        for k, inches in enumerate(_INCHES):
            sheet.set_column(k, k, 16 * inches)
        write_cell(sheet, 0, 0, table.title, book.add_format({"bold": True}))
        lines = [
            ("header", table.header),
            *((own.kind, [own.name, *own.cells]) for own in table.rows),
        ]
        for row, (kind, texts) in enumerate(lines, 1):
            for k, text in enumerate(texts):
                style: dict[str, Any] = {
                    "bold": kind != "member",
                    "italic": kind == "section",
                    "align": "right" if k else "left",
                }
                style |= {
                    "indent": int(kind == "member" and not k),
                    "top": row == 1,
                    "bottom": row in (1, last),
                }
                write_cell(sheet, row, k, text, book.add_format(style))
        small = book.add_format({"text_wrap": True, "valign": "top", "font_size": 9})
        sheet.merge_range(last + 1, 0, last + 1, width - 1, "", small)
        write_cell(sheet, last + 1, 0, table.note, small)
        sheet.set_row(last + 1, 13 * (2 + len(table.note) // 130))
    return content.getvalue()
