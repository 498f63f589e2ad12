"""The functions that a formula may call, and how their arguments are matched."""

import math
from collections.abc import Collection
from typing import Final

from ogive._util.errors import InputError, option
from ogive.model.terms.syntax import Node

#: Of numbers, row by row. A keyword ends in "?" if it can be left out.
_ARITHMETIC: Final = {
    **dict.fromkeys(["I", "as.numeric", "as.integer", "abs", "sign", "floor", "ceiling"], "x"),
    **dict.fromkeys(["exp", "expm1", "log2", "log10", "log1p", "sqrt", "square"], "x"),
    **dict.fromkeys(["sin", "cos"], "x"),
    **dict.fromkeys(["pmin", "pmax", "power"], "x y"),
    "log": "x base?",
    "ifelse": "test yes no",
}
#: Of a whole column, which give constants.
SUMMARIES: Final = {
    **dict.fromkeys(["mean", "median", "sd", "min", "max"], "x na.rm?"),
    "quantile": "x probs? na.rm?",
}
#: Whose columns depend on the training values.
CURVES: Final = {
    "poly": "x degree? raw?",
    "bs": "x df? knots? degree? intercept? Boundary.knots?",
    "ns": "x df? knots? intercept? Boundary.knots?",
    "cr": "x df?",
    "rcs": "x parms?",
    "center": "x",
    "scale": "x center? scale?",
    "standardize": "x",
}
CATEGORIES: Final = {
    "C": "x contr? base? ref? levels?",
    "factor": "x levels? labels? ref? ordered?",
    "as.factor": "x",
    "as.character": "x",
    "relevel": "x ref",
}
ORDERED: Final = {"ordered": "x levels? labels?", "as.ordered": "x"}
CODINGS: Final = {
    "contr.treatment": "n? base?",
    **dict.fromkeys(["contr.sum", "contr.helmert", "contr.poly", "contr.sdif", "contr.SAS"], "n?"),
    "Treatment": "ref?",
    "Sum": "omit?",
    **dict.fromkeys(["Helmert", "Poly", "Diff"], ""),
}
_ROW_WISE: Final = _ARITHMETIC | CURVES | CATEGORIES | ORDERED
_ROW_WISE["cut"] = "x breaks labels? include.lowest? right? dig.lab? ordered_result?"
_SIGNATURES: Final = (
    _ROW_WISE | SUMMARIES | CODINGS | {"seq": "from to? by? length.out?", "as.Date": "x"}
)
_SYNONYMS = {"where": "ifelse", "minimum": "pmin", "maximum": "pmax", "ceil": "ceiling"}
_SYNONYMS |= {"absolute": "abs", "as.double": "as.numeric"}
_KEYWORDS: Final = {
    "reference": "ref",
    "bins": "breaks",
    "include_lowest": "include.lowest",
    "nk": "parms",
}
_INSTEAD: Final = {
    "is.na": f"Make a column of it, or for predictors give {option('missing', 'fill')}",
    "interaction": "Write a:b",
    "offset": "An offset is a term of its own",
    "strata": "Matched sets are a term of their own",
    "cbind": "Counts go on the left",
    "s": "For a curve, write ns(x, df=4)",
}
CONSTANTS: Final[dict[str, bool | float]] = {
    **dict.fromkeys(["TRUE", "True", "T"], True),
    **dict.fromkeys(["FALSE", "False", "F"], False),
    **dict.fromkeys(["Inf", "np.inf", "math.inf"], math.inf),
    **dict.fromkeys(["pi", "np.pi", "math.pi"], math.pi),
}


def function_of(node: Node) -> str | None:
    """What a node calls, by R's name."""
    return node.function and _SYNONYMS.get(node.function, node.function)


def bound(call: Node) -> dict[str, Node]:
    """A call's arguments by name. As in R, a keyword may be cut short."""
    function = str(function_of(call))
    if function not in _SIGNATURES:
        advice = _INSTEAD.get(function, f"It has {', '.join(_ROW_WISE)}")
        raise InputError(
            f"A formula cannot use the function {call.value!r} in {call.text}. {advice}."
        )
    parameters = _SIGNATURES[function].split()
    keys = [parameter.rstrip("?") for parameter in parameters]
    given = {}
    for keyword, node in call.keywords.items():
        keyword = _KEYWORDS.get(keyword, keyword)
        fitting = [keyword] if keyword in keys else [key for key in keys if key.startswith(keyword)]
        if len(fitting) != 1 or fitting[0] in given:
            raise InputError(f"{call.text} takes no argument {keyword!r}.")
        given[fitting[0]] = node
    if len(call.arguments) > len(free := [key for key in keys if key not in given]):
        raise InputError(f"{call.text} has too many arguments.")
    given |= zip(free, call.arguments, strict=False)
    given = {key: node for key, node in given.items() if node.text not in ("NULL", "None")}
    if missing := [key for key in parameters if key[-1] != "?" and key not in given]:
        raise InputError(f"{call.text} needs the argument {missing[0]!r}.")
    return given


def columns_in(node: Node, names: Collection[str], is_data: bool = True) -> dict[str, bool]:
    """The columns that a factor reads, and whether each is to be read as levels.

    Among a function's settings, T is true even if a column has that name.
    """
    node.text  # noqa: B018  (which refuses a tree too deep to walk)
    if node.is_name:
        is_column = node.kind == "quoted" or node.value in names or node.value not in CONSTANTS
        return {node.value: False} if is_data and is_column else {}
    function = function_of(node)
    if function in (None, "c", "cbind"):
        parts = [(child, is_data) for child in node.children]
    else:
        given = bound(node)
        is_plain = function in _ARITHMETIC
        if function in CATEGORIES | ORDERED and given["x"].is_name:
            return dict.fromkeys(columns_in(given["x"], names, is_data), True)
        reads = {"x": is_data or function in SUMMARIES}
        parts = [(child, reads.get(key, is_data and is_plain)) for key, child in given.items()]
    columns: dict[str, bool] = {}
    for child, reads_data in parts:
        for name, as_levels in columns_in(child, names, reads_data).items():
            columns[name] = columns.get(name, False) or as_levels
    return columns
