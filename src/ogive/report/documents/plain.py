"""A table as Markdown, HTML or CSV."""

import csv
import io
import re
from html import escape

from ogive.report.blocks import Row, Table

_MARKDOWN = re.compile(r"([\\`*_\[\]|#~$^@!]|(?<=\w):(?=//)|(?<=www)\.)")
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.,]*$))")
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
        cells = [f"'{cell}" if _FORMULA.match(cell) else cell for cell in row]
        csv.writer(text, lineterminator="\n").writerow(cells + [""] * (width - len(cells)))
    return text.getvalue().encode("utf-8-sig")
