"""Terms, the factors that they multiply together, and the expressions that factors compute.

As in R's formulas, a *factor* is one operand of an interaction, and need not be categorical: the
term log(x):group has the factors log(x) and group. Each kind of factor makes design columns from
the variables in `Inputs`:

- `Number` and `Curve`: an expression's value, and a polynomial or spline basis of it.
- `Category` and `Coded`: a column's indicators, and other contrasts or computed categories.
- `MissingIndicator`, `Bins` and `SparseBlock`: missing values, a scorecard's points, and the many
  columns of a sparse encoder.

An `Expression` is a tree of a few fixed operations. All these are saved in the model file as data.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import product
from typing import Final

import msgspec
import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import InputError
from ogive.model.terms.inputs import Inputs, Record, are_among
from ogive.numerics.kernels.vectors import count_at_most
from ogive.tables.formatting import spell


def _comparison(holds: np.ufunc) -> Callable[[Floats, Floats], Floats]:
    """A comparison that gives 1 where it holds and 0 where not. A missing value stays missing."""
    return lambda a, b: np.where(np.isfinite(a) & np.isfinite(b), holds(a, b), np.nan)


def _if(test: Floats, yes: Floats, no: Floats) -> Floats:
    """R's `ifelse`, which is missing where the test is."""
    return np.where(np.isfinite(test), np.where(test != 0, yes, no), np.nan)


def _and(a: Floats, b: Floats) -> Floats:
    """Logical and. As in R and SQL, one false side settles it, even if the other is missing."""
    return np.where((a == 0) | (b == 0), 0.0, np.where(np.isfinite(a + b), 1.0, np.nan))


_COMPARISONS: Final = {"<": np.less, "<=": np.less_equal, "==": np.equal, "!=": np.not_equal}
OPERATIONS: Final[dict[str, Callable[..., Floats]]] = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power},
    **{"min": np.minimum, "max": np.maximum, "if": _if, "and": _and},
    **{sign: _comparison(holds) for sign, holds in _COMPARISONS.items()},
    **{"abs": np.absolute, "exp": np.exp, "log": np.log, "sqrt": np.sqrt},
    **{"floor": np.floor, "sin": np.sin, "cos": np.cos},
}
#: The operation that gives a coded variable's code.
LEVEL: Final = "level"
#: The operation that is 1 where a variable's cell is missing, even if it was filled; or where an
#: expression has no value.
MISSING: Final = "missing"
#: The step functions, whose derivative is zero wherever it exists.
_STEPS: Final = {*_COMPARISONS, "and", "floor", LEVEL, MISSING}
#: The number of arguments of each operation that does not take two.
ARITIES: Final = {
    **dict.fromkeys([LEVEL, MISSING, "abs", "exp", "log", "sqrt", "floor", "sin", "cos"], 1),
    "if": 3,
}
MOST_NESTING: Final = 100


class Apply(Record):
    """An operation on constants, variables (given by name) and other operations."""

    operation: str
    arguments: list["Expression"]

    def __post_init__(self) -> None:
        if self.operation not in (*OPERATIONS, LEVEL, MISSING):
            raise InputError(f"There is no operation {self.operation!r}.")
        if len(self.arguments) != ARITIES.get(self.operation, 2):
            raise InputError(f"{self.operation!r} has the wrong number of arguments.")
        if self.operation == LEVEL and not isinstance(self.arguments[0], str):
            raise InputError(f"{LEVEL!r} needs the name of a column.")


Expression = float | str | Apply


def evaluate(expression: Expression, inputs: Inputs) -> Floats:
    """An expression's value in each row; not finite where it is undefined."""
    if isinstance(expression, str):
        return inputs.numbers[expression]
    if not isinstance(expression, Apply):
        return np.broadcast_to(np.float64(expression), inputs.n_rows)
    if expression.operation == LEVEL:
        return inputs.levels(str(expression.arguments[0]))
    if inputs.anchor and expression.operation in _STEPS:
        inputs = inputs.anchor
    if expression.operation == MISSING:
        (tested,) = expression.arguments
        cells = inputs.cells(tested) if isinstance(tested, str) else evaluate(tested, inputs)
        return np.isnan(cells).astype(np.float64)
    arguments = [evaluate(argument, inputs) for argument in expression.arguments]
    with np.errstate(all="ignore"):
        values: Floats = OPERATIONS[expression.operation](*arguments)
    return values


def codes_of(expression: Expression, inputs: Inputs, count: int) -> Ints:
    """An expression's values as whole numbers under `count`, and `count` for any other."""
    values = evaluate(expression, inputs)
    return np.where((values >= 0) & (values < count), values, count).astype(np.intp)


def readings_of(expression: Expression, depth: int = 0) -> Iterator[tuple[str, bool]]:
    """Each variable that an expression reads, and whether as a coded one."""
    if depth > MOST_NESTING:
        raise InputError(f"An expression is nested more than {MOST_NESTING} deep.")
    if isinstance(expression, str):
        yield expression, False
    elif isinstance(expression, Apply) and expression.operation == LEVEL:
        yield str(expression.arguments[0]), True
    elif isinstance(expression, Apply):
        for argument in expression.arguments:
            yield from readings_of(argument, depth + 1)


def columns_of(expression: Expression) -> list[str]:
    """The variables that an expression reads."""
    return list(dict.fromkeys(name for name, _ in readings_of(expression)))


def has_slope(expression: Expression, column: str) -> bool:
    """Whether an expression moves smoothly with a variable anywhere, and not only by jumps."""
    if not isinstance(expression, Apply):
        return expression == column
    # The test of an `if` only makes it jump.
    moving = expression.arguments[1:] if expression.operation == "if" else expression.arguments
    return expression.operation not in _STEPS and any(
        has_slope(argument, column) for argument in moving
    )


def singles_out(expression: Expression, column: str, value: float, others: Sequence[float]) -> bool:
    """Whether a comparison in an expression tells one value of a variable from all `others`."""
    if not isinstance(expression, Apply) or column not in columns_of(expression):
        return False
    if expression.operation in _COMPARISONS and columns_of(expression) == [column]:
        holds = evaluate(expression, Inputs(1 + len(others), {column: np.array([value, *others])}))
        if (holds[1:] == 1 - holds[0]).all():
            return True
    return any(singles_out(argument, column, value, others) for argument in expression.arguments)


def tests_missing(expression: Expression, column: str) -> bool:
    """Whether an expression asks if a dense variable is missing."""
    if not isinstance(expression, Apply):
        return False
    if expression.operation == MISSING:
        return expression.arguments == [column]
    return any(tests_missing(argument, column) for argument in expression.arguments)


def is_constant(expression: Expression) -> bool:
    """Whether an expression reads no column."""
    return not columns_of(expression)


class _OfExpression(Record):
    """A factor that is computed from an expression. `name` is what results call it."""

    name: str
    expression: Expression

    def labels(self) -> list[str]:
        """The names of its design columns."""
        return [self.name]

    def columns(self) -> list[str]:
        """The variables that it reads."""
        return columns_of(self.expression)


class _OfColumn(Record):
    """A factor of one variable. `name` is what results call it."""

    name: str
    column: str

    def columns(self) -> list[str]:
        """The variables that it reads."""
        return [self.column]


class Number(_OfExpression, tag="number", tag_field="kind"):
    """One design column, which is the value of an expression."""

    def basis(self, inputs: Inputs) -> list[Floats]:
        """Its design columns, each of shape (rows,)."""
        return [evaluate(self.expression, inputs)]


class MissingIndicator(_OfColumn, tag="gap", tag_field="kind"):
    """1 where a dense variable is one of some `special` codes; without any, where it is missing."""

    special: list[float] = msgspec.field(default_factory=list)

    @classmethod
    def of(cls, column: str, codes: Sequence[float] = ()) -> "MissingIndicator":
        """The indicator of some codes, or of missing values, under its usual name."""
        indicator = cls("", column, [*codes])
        indicator.name = f"{column}[{indicator.cause}]"
        return indicator

    @property
    def cause(self) -> str:
        """What the cells are, in a word or two."""
        return f"code {' or '.join(map(spell, self.special))}" if self.special else "missing"

    def marks(self, cells: Floats) -> Mask:
        """Which of a column's cells, as they were written, it indicates."""
        return are_among(cells, self.special) if self.special else np.isnan(cells)

    def labels(self) -> list[str]:
        """The names of its design columns."""
        return [self.name]

    def basis(self, inputs: Inputs) -> list[Floats]:
        """Its design columns, each of shape (rows,)."""
        if (cells := inputs.written.get(self.column)) is not None:
            return [self.marks(cells).astype(np.float64)]
        if self.special:  # synthetic rows have no written cells, and so no codes
            return [np.zeros(inputs.n_rows)]
        return [inputs.missing[self.column].astype(np.float64)]


class Curve(_OfExpression, tag="curve", tag_field="kind"):
    """Piecewise polynomials of an expression: splines, polynomials and the term search's curves.

    A value x lies in segment s, the number of `breaks` that are at most x. Design column j is
    then the sum over powers k of pieces[j][s][k] * (x - origins[s]) ** k.
    """

    breaks: list[float]
    origins: list[float]
    pieces: list[list[list[float]]]

    def __post_init__(self) -> None:
        segments = {len(self.breaks) + 1, len(self.origins), *map(len, self.pieces)}
        powers = {len(piece) for column in self.pieces for piece in column}
        if len(segments) > 1 or len(powers) != 1 or 0 in powers:
            raise InputError(f"The pieces of {self.name!r} do not match its breaks.")
        if self.breaks != sorted(self.breaks):
            raise InputError(f"The breaks of {self.name!r} are not in order.")

    @property
    def is_straight(self) -> bool:
        """Whether it is one column that is linear in the expression, so its slope has a unit."""
        # A line from the search for terms has two breaks, since it is flat beyond the training
        # range, and it bears its column's name.
        is_found_line = len(self.breaks) == 2 and self.name == self.expression
        columns, _, powers = np.shape(self.pieces)
        return columns == 1 and powers == 2 and (not self.breaks or is_found_line)

    def labels(self) -> list[str]:
        """The names of its design columns."""
        if len(self.pieces) == 1:
            return [self.name]
        return [f"{self.name}[{j + 1}]" for j in range(len(self.pieces))]

    def basis(self, inputs: Inputs) -> list[Floats]:
        """Its design columns, by Horner's rule."""
        x = evaluate(self.expression, inputs)
        segment = count_at_most(np.array(self.breaks), x)
        from_origin = x - np.take(self.origins, segment)
        columns = []
        for column in np.array(self.pieces).transpose(0, 2, 1):
            value = column[-1].take(segment)
            for coefficients in column[-2::-1]:
                value = value * from_origin + coefficients.take(segment)
            columns.append(value)
        return columns


class Coded(_OfExpression, tag="coded", tag_field="kind"):
    """Contrasts among bands, comparisons or levels, which an expression numbers from 0.

    Each number has a row of `values`, or None for no prediction. A row has an entry for each design
    column, and `suffixes` complete those columns' names.
    """

    suffixes: list[str]
    values: list[list[float] | None]
    #: The level that the others are each compared with, if there is one.
    reference: str | None = None

    def __post_init__(self) -> None:
        if {len(row) for row in self.values if row is not None} != {len(self.suffixes) or -1}:
            raise InputError(f"The values of {self.name!r} do not match its suffixes.")

    def labels(self) -> list[str]:
        """The names of its design columns."""
        return [f"{self.name}[{suffix}]" if suffix else self.name for suffix in self.suffixes]

    def levels(self) -> dict[int, str]:
        """The level of each number, if they are compared with a `reference`."""
        return {
            code: self.suffixes[row.index(1)].removeprefix("T.") if any(row) else self.reference
            for code, row in enumerate(self.values)
            if row is not None and self.reference is not None
        }

    def table(self) -> Floats:
        """The values, with NaN for no prediction, and a last row of NaN for a missing value."""
        return np.array([row or [np.nan] * len(self.suffixes) for row in [*self.values, None]])

    def basis(self, inputs: Inputs) -> list[Floats]:
        """Its design columns, each of shape (rows,)."""
        codes = codes_of(self.expression, inputs, len(self.values))
        return [column.take(codes) for column in self.table().T]


class Bins(Record, tag="bins", tag_field="kind"):
    """A scorecard's factor: one design column, which holds the points of each row's bin.

    A number's bins are the ranges between its `cuts`, each closed below, then its `codes`, and last
    its missing values. A category has the bin of each level in `groups`, and a last bin for unseen
    levels. `rows` and `events` are the training weights in each bin.
    """

    name: str
    column: str
    points: list[int]
    rows: list[float]
    events: list[float]
    cuts: list[float] = msgspec.field(default_factory=list)
    codes: list[float] = msgspec.field(default_factory=list)
    groups: list[int] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        size = max(self.groups, default=len(self.cuts) + len(self.codes)) + 2
        is_ordered = self.cuts == sorted(set(self.cuts)) and min(self.groups, default=0) >= 0
        if {len(self.points), len(self.rows), len(self.events)} != {size} or not is_ordered:
            raise InputError(f"The points of {self.name!r} do not match its bins.")

    def columns(self) -> list[str]:
        """The variables that it reads."""
        return [self.column]

    def labels(self) -> list[str]:
        """The names of its design columns."""
        return [self.name]

    def bin_indices(self, inputs: Inputs) -> Ints:
        """Each row's bin."""
        if self.groups:
            return np.append(self.groups, [len(self.points) - 1] * 2)[inputs.codes[self.column]]
        return number_bins(inputs.cells(self.column), self.cuts, self.codes)

    def table(self) -> Floats:
        """The points, as a column."""
        return np.array(self.points, np.float64)[:, None]

    def basis(self, inputs: Inputs) -> list[Floats]:
        """Its design columns."""
        return [self.table()[self.bin_indices(inputs), 0]]


def number_bins(cells: Floats, cuts: list[float], codes: list[float]) -> Ints:
    """Each cell's bin: the ranges come first, then the special codes, then the missing values."""
    bin_indices = count_at_most(np.array(cuts), cells)
    for bin_index, code in enumerate(codes, len(cuts) + 1):
        bin_indices[cells == code] = bin_index
    bin_indices[np.isnan(cells)] = len(cuts) + len(codes) + 1
    return bin_indices


class Category(_OfColumn, tag="category", tag_field="kind"):
    """An indicator for each level of a coded variable, except the one numbered `reference`."""

    reference: int | None = None


class SparseBlock(Record, tag="sparse", tag_field="kind"):
    """All the design columns of a `SparseEncoder`. It is always a whole term."""

    name: str
    column: str

    def columns(self) -> list[str]:
        """The dense and coded variables that it reads, which are none."""
        return []


#: A factor whose `basis` computes its design columns, and whose `labels` name them.
DenseFactor = Number | MissingIndicator | Curve | Coded | Bins
Factor = DenseFactor | Category | SparseBlock


class Term(Record):
    """The product of its factors. In its design columns the first factor varies fastest."""

    factors: list[Factor]

    @property
    def name(self) -> str:
        """The term as a formula writes it, such as "age:sex"."""
        return ":".join(factor.name for factor in self.factors)

    @property
    def variable(self) -> str | None:
        """If it is *plain*, which is one dense variable just as it is, that variable's name."""
        factor = self.factors[0]
        if type(factor) is Number and type(factor.expression) is str and len(self.factors) == 1:
            return factor.expression
        return None

    @property
    def categories(self) -> list[Category]:
        """Its `Category` factors, whose indicator columns are never formed."""
        return [factor for factor in self.factors if isinstance(factor, Category)]

    @property
    def dense_factors(self) -> list[DenseFactor]:
        """Its factors whose design columns are computed."""
        return [f for f in self.factors if not isinstance(f, (Category, SparseBlock))]

    @property
    def block(self) -> SparseBlock | None:
        """The sparse block that it is, if it is one."""
        first = self.factors[0]
        return first if isinstance(first, SparseBlock) else None

    @property
    def is_indicator(self) -> bool:
        """Whether it only marks a column's missing values or special codes."""
        return isinstance(self.factors[0], MissingIndicator)

    def columns(self) -> list[str]:
        """The dense and coded variables that it reads."""
        if (variable := self.variable) is not None:
            return [variable]
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns()))

    def tests_missing(self, column: str) -> bool:
        """Whether a factor of it asks, as is.na() does, if a dense variable is missing."""
        computed = (f for f in self.factors if isinstance(f, _OfExpression))
        return any(tests_missing(factor.expression, column) for factor in computed)

    def variables(self) -> list[str]:
        """All the variables that it reads: its `columns`, or else its sparse block's."""
        return self.columns() or [f.column for f in self.factors if isinstance(f, SparseBlock)]

    def bases(self, inputs: Inputs) -> Iterator[Floats]:
        """Each product of its dense factors' columns, the last factor varying fastest."""
        bases = [factor.basis(inputs) for factor in self.dense_factors]
        return (reduce(np.multiply, columns) for columns in product(*bases) if columns)

    def design_columns(self, inputs: Inputs) -> list[Floats]:
        """The same products for a term without categories, with the first varying fastest."""
        if (variable := self.variable) is not None:
            return [inputs.numbers[variable]]
        with np.errstate(invalid="ignore", over="ignore"):
            bases = [factor.basis(inputs) for factor in reversed(self.dense_factors)]
            return [reduce(np.multiply, columns[::-1]) for columns in product(*bases)]
