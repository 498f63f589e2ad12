"""From a table's columns to the named columns of a design.

An `Encoder` reads one column as variables. A `Factor` makes design columns of variables, a `Term`
multiplies factors, and `Terms` holds a model's encoders and terms. These classes are also the
model file's vocabulary: a closed set, in which no text is ever code.
"""

from ogive.terms.audit import Audit, unseen_notes
from ogive.terms.bins import Bins
from ogive.terms.codes import SpecialCodes, find_codes
from ogive.terms.columns import column_terms, encoder_of_cells, number_terms, with_powers
from ogive.terms.encoders import (
    CategoryEncoder,
    CodedEncoder,
    DateEncoder,
    DenseEncoder,
    Encoder,
    Exporter,
    NumberEncoder,
    Policy,
    encoder_for,
)
from ogive.terms.factors import (
    Apply,
    Category,
    Coded,
    Curve,
    Expression,
    Factor,
    MissingIndicator,
    Number,
    SparseBlock,
)
from ogive.terms.inputs import Inputs
from ogive.terms.matrix import Features, Matrix, matrix_design, small_linear_predictors
from ogive.terms.product import Term
from ogive.terms.random import RandomEffects
from ogive.terms.term import Terms
