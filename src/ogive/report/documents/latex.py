r"""A table as LaTeX, which compiles on its own and can also be read by `\input`."""

import re

from ogive._util.errors import DataWarning, warn
from ogive.report.blocks import Row, Table
from ogive.report.documents.latex_signs import escaped, untypeset
from ogive.tables.spelling import listed

_MOST_ON_A_PAGE = 42  # lines
# Inside a document, LaTeX has made its complaint of a missing \begin{document} do nothing.
_START = r"""% Compile this file, or \input it.{needs}
\expandafter\ifx\csname @nodocument\endcsname\relax\def\ogiveend{{}}\else
\documentclass{{article}}\usepackage[margin=2cm]{{geometry}}\usepackage{{longtable}}{fonts}
\pagestyle{{empty}}\begin{{document}}\def\ogiveend{{\end{{document}}}}\fi"""
_CYRILLIC = re.compile("[\u0400-\u04ff]")
_CYRILLIC_FONTS = r"\usepackage[T2A]{fontenc}"


def _row(line: Row, width: int) -> str:
    if line.cells:
        return " & ".join([rf"\quad {escaped(line.name)}", *map(escaped, line.cells)]) + r" \\"
    name = rf"\textit{{{escaped(line.name)}}}" if line.kind == "section" else escaped(line.name)
    return rf"\multicolumn{{{width}}}{{l}}{{\textbf{{{name}}}}} \\"


def as_latex(table: Table) -> bytes:
    """It needs no package, unless it is longer than a page or has Cyrillic letters."""
    width, is_long = len(table.header), len(table.rows) > _MOST_ON_A_PAGE
    is_wide = max((len(line.name) for line in table.rows if line.cells), default=0) > 24
    columns = ("p{4cm}" if is_wide else "l") + "r" * (width - 1)
    caption, note = (
        rf"\caption{{{escaped(table.title)}}}",
        rf"{{\footnotesize {escaped(table.note)}\par}}",
    )
    head = [r"\hline", " & ".join(map(escaped, table.header)) + r" \\", r"\hline"]
    body = [*(_row(line, width) for line in table.rows), r"\hline"]
    if is_long:
        parts = [r"{\small", rf"\begin{{longtable}}{{{columns}}}", rf"{caption} \\", *head]
        parts += [
            r"\endfirsthead",
            *head,
            r"\endhead",
            *body,
            r"\end{longtable}}",
            rf"\noindent{note}",
        ]
    else:
        parts = [r"\begin{table}[htbp]\small", caption, r"\smallskip\centerline{%"]
        parts += [
            rf"\begin{{tabular}}{{{columns}}}",
            *head,
            *body,
            r"\end{tabular}}\smallskip",
            note,
        ]
        parts += [r"\end{table}"]
    content = "\n".join(parts)
    fonts = _CYRILLIC_FONTS if _CYRILLIC.search(content) else ""
    packages = (r"\usepackage{longtable}" if is_long else "") + fonts
    if signs := untypeset(_CYRILLIC.sub("", content)):
        warn(
            f"pdfLaTeX has no glyphs for {listed(signs)}. Input the table into a document for "
            "XeLaTeX or LuaLaTeX with a font that has them, or write it as .docx.",
            DataWarning,
        )
    start = _START.format(needs=packages and f" It then needs {packages}.", fonts=fonts)
    return "\n".join([start, content, r"\ogiveend", ""]).encode()
