"""From typed columns to named blocks of a design.

These classes are also the model file's vocabulary: a closed set, in which no text is ever code.
"""

from ogive.terms.factors import Apply, Category, Curve, Expression, Factor, Gap, Number
from ogive.terms.inputs import CategoryInput, Inputs, NumberInput
from ogive.terms.matrix import Features, Matrix
from ogive.terms.term import Term, Terms

__all__ = [
    "Apply",
    "Category",
    "CategoryInput",
    "Curve",
    "Expression",
    "Factor",
    "Features",
    "Gap",
    "Inputs",
    "Matrix",
    "Number",
    "NumberInput",
    "Term",
    "Terms",
]
