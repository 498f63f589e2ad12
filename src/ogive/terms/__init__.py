"""From typed columns to named blocks of a design.

These classes are also the model file's vocabulary: a closed set, in which no text is ever code.
"""

from ogive.terms.audit import Audit, unseen_notes
from ogive.terms.bins import Bins
from ogive.terms.codes import SpecialCodes, find_codes
from ogive.terms.columns import column_terms, number_terms, with_powers
from ogive.terms.factors import (
    Apply,
    Category,
    Coded,
    Curve,
    Expression,
    Factor,
    MissingIndicator,
    Number,
)
from ogive.terms.inputs import CategoryEncoder, Inputs, NumberEncoder
from ogive.terms.matrix import Features, Matrix, matrix_design, small_linear_predictors
from ogive.terms.product import Term
from ogive.terms.random import RandomEffects
from ogive.terms.term import Terms
