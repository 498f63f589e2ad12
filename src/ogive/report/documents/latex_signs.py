"""Users' text as LaTeX that needs no package, under any engine."""

import re
import unicodedata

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
