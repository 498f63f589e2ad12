"""A table as LaTeX, which compiles on its own and can also be read by `\input`.

Users' text as LaTeX that needs no package, under any engine.
"""

import re
import unicodedata

from ogive._util.errors import DataWarning, warn
from ogive.report.blocks import Row, Table
from ogive.tables.formatting import listed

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


_NAMED = {
    **{"\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum", "|": "textbar"},
    **{"<": "textless", ">": "textgreater", "\u2026": "dots"},
}
_MATH = {
    **{"≤": "le", "≥": "ge", "≠": "ne", "×": "times", "±": "pm", "µ": "mu", "≈": "approx"},
    **{"⩽": "le", "⩾": "ge", "∞": "infty", "√": "surd", "∆": "Delta", "↔": "leftrightarrow"},
    **{"λ": "lambda", "Λ": "Lambda", "ς": "varsigma", "∼": "sim", "∈": "in", "∑": "Sigma"},
}
_SMALL_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa mu nu xi pi rho sigma tau
upsilon phi chi psi omega"""
_CAPITAL_GREEK = "Gamma Delta Theta Xi Pi Sigma Upsilon Phi Psi Omega"
_MATH |= {unicodedata.lookup(f"GREEK SMALL LETTER {n}"): n for n in _SMALL_GREEK.split()}
_MATH |= {unicodedata.lookup(f"GREEK CAPITAL LETTER {n}"): n for n in _CAPITAL_GREEK.split()}
# These are only in the fonts of encoding T1, which LaTeX can switch to without a package.
_IN_T1 = {
    **{"ð": r"\dh", "Ð": r"\DH", "þ": r"\th", "Þ": r"\TH", "đ": r"\dj", "Đ": r"\DJ"},
    **{"ŋ": r"\ng", "Ŋ": r"\NG", "«": r"\guillemotleft", "»": r"\guillemotright"},
    **{"‹": r"\guilsinglleft", "›": r"\guilsinglright", "„": r"\quotedblbase"},
    **{"‚": r"\quotesinglbase"},
    **{unicodedata.normalize("NFC", f"{vowel}\u0328"): rf"\k{{{vowel}}}" for vowel in "aeiouAEIOU"},
}
_SIGNS = {
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    **{sign: rf"\{name}{{}}" for sign, name in _NAMED.items()},
    **{sign: rf"$\{name}$" for sign, name in _MATH.items()},
    **{sign: rf"{{\fontencoding{{T1}}\selectfont{macro}}}" for sign, macro in _IN_T1.items()},
    **{sign: f"{{{sign}}}" for sign in "-`[]*"},  # which would join with their neighbours
    **{"\u2013": "--", "\u2014": "---", "\u2212": "$-$", '"': "''", "′": "$'$", "″": "$''$"},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧοʻʼ", "ABEZHIKMNOPTXo‘’", strict=True)),
}
_ACCENTS = {
    **{"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "=", "\u0306": "u"},
    **{"\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030b": "H", "\u030c": "v", "\u0323": "d"},
    **{"\u0327": "c", "\u0331": "b"},
}
_MATH_ACCENTS = {"\u0301": "acute", "\u0308": "ddot"}
_SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
# What pdfLaTeX typesets as it is: Latin-1, most of Latin Extended-A, and some signs.
_PLAIN = re.compile("[ -~\n\xa0-ĥĨ-ķĹ-ľŁ-ňŌ-ťŨ-žȘ-ț‘’“”†‡•‰€₩₦₱₫№™←↑→↓]")


def escaped(text: str) -> str:
    """LaTeX that prints the text. A sign that has no such form stays as it is."""
    return "".join(map(_escaped_sign, unicodedata.normalize("NFC", text)))


def untypeset(latex: str) -> list[str]:
    """The distinct signs at which pdfLaTeX would stop."""
    return list(dict.fromkeys(_PLAIN.sub("", latex)))


def _escaped_sign(sign: str) -> str:
    if sign in _SIGNS:
        return _SIGNS[sign]
    if sign.isspace() and sign != "\xa0":
        return " "
    if _PLAIN.fullmatch(sign):
        return sign
    kind = unicodedata.decomposition(sign).partition(" ")[0]
    if kind.startswith("<"):  # a form of other signs, such as a subscript or a Roman numeral
        plain = escaped(unicodedata.normalize("NFKC", sign))
        return rf"\{_SCRIPTS[kind]}{{{plain}}}" if kind in _SCRIPTS else plain
    return _with_accents(sign)


def _with_accents(sign: str) -> str:
    letter, *marks = list(unicodedata.normalize("NFD", sign))
    is_math = letter in _MATH
    accents = _MATH_ACCENTS if is_math else _ACCENTS
    latex = rf"\{_MATH[letter]}" if is_math else _SIGNS.get(letter, letter)
    if not (marks and latex.isascii() and accents.keys() >= set(marks)):
        return sign
    for mark in marks:
        latex = rf"\{accents[mark]}{{{latex}}}"
    return f"${latex}$" if is_math else latex
