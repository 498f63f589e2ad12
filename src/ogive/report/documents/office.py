"""A table as a Word document or a workbook, ruled as journals print one."""

import io
from typing import Any

from ogive.export.writers import write_cell
from ogive.report.blocks import Table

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
