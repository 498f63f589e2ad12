"""A finished table as a document: Word, LaTeX, Markdown, HTML, Excel or CSV.

`write_document` chooses by the file's extension. Each `as_...` function returns the file's bytes.
They serve the table of crude and adjusted effects, ruled as journals print one, whose rows are
sections, headings and their indented members, and the gains table. LaTeX has a module of its own.
"""

import csv
import io
import os
import re
from collections.abc import Callable, Sequence
from html import escape
from pathlib import Path
from typing import Any, Final

from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive._util.files import PathLike, replacing
from ogive.export.writers import write_cell
from ogive.report.blocks import Row, Table
from ogive.report.render.latex import as_latex

Renderer = Callable[[Table], bytes]

#: The widths of the effect table's six columns, which fill a page within margins of 2 cm.
_COLUMN_INCHES: Final = (1.3, 1.42, 1.45, 0.65, 1.45, 0.65)
#: What Markdown would take for markup, or turn into a link.
_MARKDOWN_SPECIALS: Final = re.compile(r"([\\`*_\[\]|#~$^@!]|(?<=\w):(?=//)|(?<=www)\.)")
_MARKDOWN_NAMES: Final = {"section": "***{}***", "heading": "**{}**", "member": "&emsp;{}"}
#: The start of a cell that a spreadsheet would run as a formula. A signed number is none.
_SPREADSHEET_FORMULA: Final = re.compile(r"\s*(?:[=@]|[+-](?![\d.,]*$))")
_CSS: Final = """\
body{font:11pt Georgia,serif;margin:2em}table{border-collapse:collapse;max-width:60em}
caption{text-align:left;font-weight:bold;padding-bottom:.5em}
thead{border-top:2px solid;border-bottom:1px solid}
tbody{border-bottom:2px solid}td,th{padding:.15em .7em;text-align:right;white-space:nowrap}
th:first-child{text-align:left;white-space:normal}.member th{font-weight:normal;padding-left:1.7em}
.section{font-style:italic}tfoot td{text-align:left;white-space:normal;font-size:9pt;max-width:0}"""


def write_document(table: Table, path: PathLike) -> None:
    """Write a table in the format of the file's extension. A failure leaves any earlier file."""
    content = renderer_for(path)(table)
    with replacing(path) as file:
        file.write(content)


def renderer_for(path: PathLike) -> Renderer:
    """The renderer for a file's extension. Raises if there is none, or Word's is not installed."""
    renderers: dict[str, Renderer] = {
        ".docx": as_word,
        ".tex": as_latex,
        ".md": as_markdown,
        ".html": as_html,
        ".xlsx": as_workbook,
        ".csv": as_csv,
    }
    renderer = renderers.get(Path(path).suffix.lower())
    if renderer is None:
        *others, last = renderers
        raise InputError(
            f"Cannot write {os.fspath(path)}: end its name in {', '.join(others)} or {last}."
        )
    if renderer is as_word:
        import_optional("docx", "Writing a Word file")
    return renderer


def _lines(table: Table) -> list[tuple[str, Sequence[str]]]:
    """The header and then each row, as its kind and its texts from left to right."""
    return [("header", table.header), *((row.kind, [row.name, *row.cells]) for row in table.rows)]


def as_markdown(table: Table) -> bytes:
    """A Markdown table with pipes, as GitHub and Pandoc read it, between its title and note."""

    def escaped(text: str) -> str:
        return _MARKDOWN_SPECIALS.sub(r"\\\1", escape(text.strip(), quote=False))

    grid = [list(table.header), [":--"] + ["--:"] * (len(table.header) - 1)]
    for row in table.rows:
        name = _MARKDOWN_NAMES.get(row.kind, "{}").format(escaped(row.name))
        grid.append([name, *map(escaped, table.padded(row))])
    lines = [f"| {' | '.join(cells)} |" for cells in grid]
    title = f"**{escaped(table.title)}**"
    return "\n".join([title, "", *lines, "", escaped(table.note), ""]).encode()


def as_html(table: Table) -> bytes:
    """An HTML page that holds only the table, and needs no other file."""
    width = len(table.header)

    def row_html(row: Row) -> str:
        cells = "".join(f"<td>{escape(cell)}</td>" for cell in row.cells)
        span = "" if row.cells else f' colspan="{width}"'
        return f'<tr class="{row.kind}"><th scope="row"{span}>{escape(row.name)}</th>{cells}</tr>'

    header = "".join(f'<th scope="col">{escape(cell)}</th>' for cell in table.header)
    lines = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f"<title>{escape(table.title)}</title>",
        f"<style>{_CSS}</style></head><body><table><caption>{escape(table.title)}</caption>",
        f"<thead><tr>{header}</tr></thead><tbody>",
        *map(row_html, table.rows),
        f'</tbody><tfoot><tr><td colspan="{width}">{escape(table.note)}</td></tr></tfoot>',
        "</table></body></html>\n",
    ]
    return "\n".join(lines).encode()


def as_csv(table: Table) -> bytes:
    """CSV for a spreadsheet, with the note as its last row.

    An apostrophe keeps a name from being run as a formula, and a byte-order mark says it is UTF-8.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in [*(texts for _, texts in _lines(table)), [table.note]]:
        cells = [f"'{cell}" if _SPREADSHEET_FORMULA.match(cell) else cell for cell in row]
        writer.writerow(cells + [""] * (len(table.header) - len(cells)))
    return text.getvalue().encode("utf-8-sig")


def as_word(table: Table) -> bytes:
    """A Word document with an editable table, whose header repeats on each page."""
    from docx.shared import Inches, Pt

    document = _blank_word_document(table.title)
    title = document.add_paragraph()
    title.add_run(table.title).bold = True
    title.paragraph_format.keep_with_next = True
    grid = document.add_table(0, len(table.header))
    grid.autofit = False
    n_columns = len(table.header)
    widths: Sequence[float] = _COLUMN_INCHES
    if n_columns != len(widths):
        widths = [sum(widths) / n_columns] * n_columns
    for column, inches in zip(grid.columns, widths, strict=True):
        column.width = Inches(inches)
    lines = _lines(table)
    for number, (kind, texts) in enumerate(lines, 1):
        row = grid.add_row()
        cells = row.cells
        _fill_word_cells(cells, kind, texts)
        if kind == "header":
            row._tr.get_or_add_trPr().append(_word_element("tblHeader"))
            _add_borders(cells, ["top", "bottom"])
        elif number == len(lines):
            _add_borders(cells, ["bottom"])
    document.add_paragraph().add_run(table.note).font.size = Pt(8)
    content = io.BytesIO()
    document.save(content)
    return content.getvalue()


def _blank_word_document(title: str) -> Any:
    """A document in a small serif font, without the template's author and comments."""
    import docx
    from docx.shared import Cm, Pt

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    document.core_properties.title = title[:255]  # the most that the property holds
    document.sections[0].left_margin = document.sections[0].right_margin = Cm(2)
    style = document.styles["Normal"]
    style.font.name = "Times New Roman"
    style.font.size = Pt(9)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1.5)
    style.paragraph_format.line_spacing = 1
    return document


def _fill_word_cells(cells: Any, kind: str, texts: Sequence[str]) -> None:
    """Write one row's texts. A heading spans the row, and stays on a page with the next one."""
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Pt

    for column, (cell, text) in enumerate(zip(cells, texts, strict=False)):
        (paragraph,) = cell.paragraphs
        run = paragraph.add_run(text)
        run.bold = kind not in ("member", "plain")
        run.italic = kind == "section"
        paragraph.paragraph_format.keep_with_next = kind != "member"
        if column > 0:
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
        elif kind == "member":
            paragraph.paragraph_format.left_indent = Pt(10)
    if len(texts) == 1:
        cells[0].merge(cells[-1])


def _word_element(name: str, **attributes: str) -> Any:
    """An element of Word's XML, for what python-docx has no interface to."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): value for key, value in attributes.items()})


def _add_borders(cells: Any, sides: list[str]) -> None:
    for cell in cells:
        borders = _word_element("tcBorders")
        cell._tc.get_or_add_tcPr().append(borders)
        borders.extend(_word_element(side, val="single", sz="6", color="000000") for side in sides)


def as_workbook(table: Table) -> bytes:
    """An Excel workbook of one sheet, in which every cell is text."""
    import xlsxwriter

    lines = _lines(table)
    last_row = len(lines)  # the title is row 0, and the header row 1
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet("effects")
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)
        for column, inches in enumerate(_COLUMN_INCHES):
            sheet.set_column(column, column, 16 * inches)  # in characters
        write_cell(sheet, 0, 0, table.title, book.add_format({"bold": True}))
        for row, (kind, texts) in enumerate(lines, 1):
            for column, text in enumerate(texts):
                style = {
                    "bold": kind != "member",
                    "italic": kind == "section",
                    "align": "right" if column else "left",
                    "indent": int(kind == "member" and column == 0),
                    "top": row == 1,
                    "bottom": row in (1, last_row),
                }
                write_cell(sheet, row, column, text, book.add_format(style))
        note_row = last_row + 1
        small_print = book.add_format({"text_wrap": True, "valign": "top", "font_size": 9})
        sheet.merge_range(note_row, 0, note_row, len(table.header) - 1, "", small_print)
        write_cell(sheet, note_row, 0, table.note, small_print)
        # A merged cell does not grow to fit its text: allow 13 points for each 130 characters.
        sheet.set_row(note_row, 13 * (2 + len(table.note) // 130))
    return content.getvalue()
