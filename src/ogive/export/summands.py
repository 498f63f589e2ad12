"""Every kind of term in the one form from which SQL, ONNX and workbooks are written.

A term is a product of factors. A categorical factor selects coefficients by its level, and a
numeric one multiplies them. A spline does both: its segment selects the coefficients of a
polynomial in x. So any term is a table of polynomials, in which a row's levels and segments select
the entry. For example, `region:age` has an entry b * age for each region.
"""

import math
from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.model.model import Model
from ogive.model.terms.default_terms import number_terms
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import (
    Bins,
    Category,
    Coded,
    Curve,
    Expression,
    MissingIndicator,
    Number,
    Term,
)
from ogive.model.terms.random_effects import RandomEffects

Writer = TypeVar("Writer")


class Offset(NamedTuple):
    """The offset. It has encoders of its own, in `terms`, which fill no missing value."""

    name: str
    expression: Expression
    terms: Terms

    def read_by(self, writer: Writer) -> Writer:
        """A copy of an export's writer that reads the columns as the offset does."""
        reader = copy(writer)
        vars(reader).update(_terms=self.terms, memo={})
        return reader


#: A polynomial's variable.
Variable = Number | MissingIndicator | Curve | Offset
#: What gives each row an integer code, which selects among a table's entries.
Selector = Category | Curve | Coded | Bins | RandomEffects
Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Summand:
    """What one term adds to the linear predictors.

    A row adds the sum over m of ``table[cell, m] * prod(variables ** monomials[m])``.

    Attributes
    ----------
    name, columns
        The term's name, and the columns to which its contribution is credited.
    selectors, sizes
        What gives a row its codes, and how many codes each has. The row's `cell` numbers their
        combinations, with the last varying fastest.
    variables, monomials
        Each monomial has a power for each variable, and the last has the highest powers. As a
        variable, a curve is the distance from its segment's origin.
    table
        Shape (cells, monomials, linear predictors). It is NaN where a cell has no prediction.
    """

    name: str
    columns: list[str]
    selectors: list[Selector]
    sizes: list[int]
    variables: list[Variable]
    monomials: list[tuple[int, ...]]
    table: Floats


def summands(model: Model, target: str, most_numbers: int) -> Iterator[Summand]:
    """Yield the terms (a network's first layer), then the random effects, then the offset.

    Raises InputError, which names the `target` format, if the model cannot be exported or its
    tables would hold more than `most_numbers`.
    """
    terms = model.terms
    coef = model.layers[0]
    if not all(np.isfinite(layer).all() for layer in model.layers):
        raise InputError("The model has coefficients that are not finite.")
    if terms.sparse:
        raise next(iter(terms.sparse.values())).export_refusal(target)
    _require_size(model, target, most_numbers)
    for term, at in terms.placed():
        with np.errstate(all="ignore"):
            summand = _summand(terms, term, coef[:, at])
        yield summand
    for grouping, varying in terms.varying:
        for summand in _by_group(grouping, varying, grouping.table):
            yield replace(summand, table=summand.table.repeat(len(coef), axis=-1))
    if (name := model.offset) is not None:
        ones = np.ones((1, 1, len(coef)))
        own = model.offset_terms or number_terms([name])
        offset = Offset(name, cast(Number, own.terms[0].factors[0]).expression, own)
        yield Summand(name, [name], [], [], [offset], [(1,)], ones)


def loadings(terms: Terms) -> Iterator[tuple[RandomEffects, list[Summand]]]:
    """Yield a random-effects term and a row's loading, for each effect that risks average over.

    What is unknown of a group's effects is Lu, where LL' is their covariance and u is standard
    normal. A row with the random design z therefore has the loading z'L[:, j] on u[j], which is the
    sum of the summands yielded. The squares of all its loadings add up to its variance.
    """
    for grouping, varying in terms.varying:
        for root_column in grouping.roots.transpose(2, 0, 1):
            if root_column.any():
                yield grouping, list(_by_group(grouping, varying, root_column))


def memoised(method: Method) -> Method:
    """Cache a method's results in its object's `memo`, so that what terms share is written once.

    Each call gets a copy, since a node of SQL can be in only one tree.
    """

    def cached(writer: Any, *arguments: Any) -> Any:
        key = method.__name__ + repr(arguments)  # factors cannot be hashed
        if key not in writer.memo:
            writer.memo[key] = method(writer, *arguments)
        return deepcopy(writer.memo[key])

    return cast(Method, cached)


def _require_size(model: Model, target: str, most_numbers: int) -> None:
    """Refuse a model whose tables would be too large, before any of them is built."""
    terms = model.terms
    by_term = [len(model.layers[0]) * _table_entries(terms, term) for term in terms.terms]
    count = sum(by_term) + sum(layer.size for layer in model.layers[1:])
    for grouping, varying in terms.varying:
        n_groups, n_effects = grouping.table.shape
        n_loadings = n_effects if grouping.group_roots else 0
        per_group = 1 + sum(_table_entries(varying, term) for term in varying.terms)
        count += n_groups * (1 + n_loadings) * per_group
    if count > most_numbers:
        message = (
            f"As {target} the model would hold {count:,} numbers; the limit is {most_numbers:,}."
        )
        if by_term:
            message += f" The largest term is {terms.terms[np.argmax(by_term)].name!r}."
        raise InputError(message)


def _table_entries(terms: Terms, term: Term) -> int:
    """Cells times monomials: the size of a term's table for one linear predictor."""
    n_cells = math.prod(terms.code_counts(term))
    n_cells *= math.prod(len(f.values) + 1 for f in term.factors if isinstance(f, Coded))
    n_cells *= math.prod(len(f.points) for f in term.factors if isinstance(f, Bins))
    curves = (factor for factor in term.factors if isinstance(factor, Curve))
    return n_cells * math.prod(len(curve.origins) * len(curve.pieces[0][0]) for curve in curves)


def _summand(terms: Terms, term: Term, coef: Floats) -> Summand:
    """A term's table, from its coefficients of shape (linear predictors, design columns).

    It starts with a cell for each combination of categorical levels. Each curve, contrast or set of
    bins is then multiplied out: its design columns give way to its segments and powers.
    """
    selectors: list[Selector] = [*term.categories]
    sizes = terms.code_counts(term)
    variables: list[Variable] = [f for f in term.dense_factors if not isinstance(f, Coded | Bins)]
    powers: list[range] = []
    table = terms.lookup(term, coef).reshape(math.prod(sizes), 1, -1)
    for factor in term.factors:
        if isinstance(factor, Number | MissingIndicator):
            powers.append(range(1, 2))
        if not isinstance(factor, Curve | Coded | Bins):
            continue
        # A contrast or a bin is a constant on each of its "segments".
        polynomials = (
            np.array(factor.pieces) if isinstance(factor, Curve) else factor.table().T[..., None]
        )
        n_columns, n_segments, n_powers = polynomials.shape
        n_cells, n_monomials, _ = table.shape
        by_column = table.reshape(n_cells, n_monomials, n_columns, -1)
        # Cell, monomial, the factor's column (w), the rest; and segment, power.
        table = np.einsum("cmwr,wsp->csmpr", by_column, polynomials)
        table = table.reshape(n_cells * n_segments, n_monomials * n_powers, -1)
        selectors.append(factor)
        sizes.append(n_segments)
        if isinstance(factor, Curve):
            powers.append(range(n_powers))
    monomials = list(product(*powers))
    return Summand(term.name, term.columns(), selectors, sizes, variables, monomials, table)


def _by_group(grouping: RandomEffects, varying: Terms, effects: Floats) -> Iterator[Summand]:
    """A random intercept and the random slopes of `varying`, with the group as first selector.

    `effects` are their coefficients, with a row for each known group and a last for a new one.
    """
    n_groups = len(effects)
    effects = np.pad(effects, ((0, 0), (grouping.first, 0)))
    if grouping.has_intercept:
        intercepts = effects[:, :1, None]
        yield Summand(grouping.label, [grouping.name], [grouping], [n_groups], [], [()], intercepts)
    for term, at in varying.placed():
        # The groups stand in for linear predictors at first, and then move to the first axis.
        with np.errstate(all="ignore"):
            summand = _summand(varying, term, effects[:, at])
        yield replace(
            summand,
            name=grouping.label,
            columns=[grouping.name],
            selectors=[grouping, *summand.selectors],
            sizes=[n_groups, *summand.sizes],
            table=summand.table.transpose(2, 0, 1).reshape(-1, len(summand.monomials), 1),
        )
