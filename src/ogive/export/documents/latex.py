r"""A table as LaTeX, which compiles on its own and can also be read by `\input`."""

import unicodedata

from ogive.results.effects import Line, Manuscript

_MOST_ON_A_PAGE = 42  # lines
_NAMED = {
    **{"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "|": "textbar"},
    **{"<": "textless", ">": "textgreater", "\u2026": "dots"},
}
_MATH = {"≤": "le", "≥": "ge", "≠": "ne", "×": "times", "±": "pm", "µ": "mu", "≈": "approx"}
_SIGNS = {
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    **{sign: rf"\{name}{{}}" for sign, name in _NAMED.items()},
    **{sign: rf"$\{name}$" for sign, name in _MATH.items()},
    **{sign: f"{{{sign}}}" for sign in "-`[]*"},  # which would join with their neighbours
    **{"\u2013": "--", "\u2014": "---", "\u2212": "$-$", '"': "''"},
}
_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau phi
chi psi omega"""
_SIGNS |= {
    unicodedata.lookup(f"GREEK SMALL LETTER {name}"): rf"$\{name}$" for name in _GREEK.split()
}
_SIGNS |= {"\u03bb": r"$\lambda$", "\u0394": r"$\Delta$"}
# Inside a document, LaTeX has made its complaint of a missing \begin{document} do nothing.
_START = r"""% Compile this file, or \input it.{needs}
\expandafter\ifx\csname @nodocument\endcsname\relax\def\ogiveend{{}}\else
\documentclass{{article}}\usepackage[margin=2cm]{{geometry}}\usepackage{{longtable}}
\pagestyle{{empty}}\begin{{document}}\def\ogiveend{{\end{{document}}}}\fi"""


def _text(cell: str) -> str:
    return "".join(_SIGNS.get(sign, sign) for sign in unicodedata.normalize("NFC", cell))


def _row(line: Line, width: int) -> str:
    if line.cells:
        return " & ".join([rf"\quad {_text(line.name)}", *map(_text, line.cells)]) + r" \\"
    name = rf"\textit{{{_text(line.name)}}}" if line.kind == "section" else _text(line.name)
    return rf"\multicolumn{{{width}}}{{l}}{{\textbf{{{name}}}}} \\"


def as_latex(table: Manuscript) -> bytes:
    """It needs no package, unless it is longer than a page."""
    width, is_long = len(table.header), len(table.lines) > _MOST_ON_A_PAGE
    is_wide = max((len(line.name) for line in table.lines if line.cells), default=0) > 24
    columns = ("p{4cm}" if is_wide else "l") + "r" * (width - 1)
    caption, note = (
        rf"\caption{{{_text(table.title)}}}",
        rf"{{\footnotesize {_text(table.note)}\par}}",
    )
    head = [r"\hline", " & ".join(map(_text, table.header)) + r" \\", r"\hline"]
    body = [*(_row(line, width) for line in table.lines), r"\hline"]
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
    start = _START.format(needs=r" It then needs \usepackage{longtable}." if is_long else "")
    return "\n".join([start, *parts, r"\ogiveend", ""]).encode()
