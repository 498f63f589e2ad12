"""Every kind of term in the one form that both SQL and ONNX are written from.

A curve is a segment, which picks coefficients as a level does, times the powers of a number. So
each term is a table of polynomials, in which a row's levels and segments pick the entry.
"""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar, cast

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.model.model import Model
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Bins, Category, Coded, Curve, MissingIndicator, Number, Term
from ogive.model.terms.random_effects import RandomEffects

#: A bare input is the offset, whose gaps are never filled, even if a term fills them.
Variable = Number | MissingIndicator | Curve | NumberEncoder
Selector = Category | Curve | Coded | Bins | RandomEffects
F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Summand:
    """What one term adds to the scores.

    `table` is indexed by cell, by monomial and by score, and is NaN where a cell has no score.
    The cell counts the combinations of the `selectors`' codes, whose numbers are `sizes`, the last
    varying fastest. Each of `monomials` has a power for each of `variables`. As a variable, a
    curve is the distance from its segment's origin.
    """

    name: str
    columns: list[str]
    selectors: list[Selector]
    sizes: list[int]
    variables: list[Variable]
    monomials: list[tuple[int, ...]]
    table: Floats


def summands(model: Model, target: str, most_numbers: int) -> Iterator[Summand]:
    """The first layer's terms, random effects and offset, unless too large for the `target`."""
    terms, coef = model.terms, model.layers[0]
    if not all(np.isfinite(layer).all() for layer in model.layers):
        raise InputError("The model has coefficients that are not finite.")
    for encoder in terms.sparse.values():
        raise encoder.export_refusal(target)
    counts = [len(coef) * _table_rows(terms, term) for term in terms.terms]
    count = sum(counts) + sum(layer.size for layer in model.layers[1:])
    for grouping, varying in terms.varying:
        groups = len(grouping.table) * (1 + grouping.table.shape[1] * bool(grouping.group_roots))
        count += groups * (1 + sum(_table_rows(varying, term) for term in varying.terms))
    if count > most_numbers:
        largest = f" The largest term is {terms.terms[np.argmax(counts)].name!r}." if counts else ""
        raise InputError(
            f"As {target} the model would hold {count:,} numbers; "
            f"the limit is {most_numbers:,}.{largest}"
        )
    for term, at in terms.placed():
        with np.errstate(all="ignore"):
            summand = _summand(terms, term, coef[:, at])
        yield summand
    for grouping, varying in terms.varying:
        yield from _by_group(grouping, varying, grouping.table)
    if (name := model.offset) is not None:
        yield Summand(
            name, [name], [], [], [NumberEncoder(name)], [(1,)], np.ones((1, 1, len(coef)))
        )


def loadings(terms: Terms) -> Iterator[tuple[RandomEffects, list[Summand]]]:
    """For each standard normal effect that a prediction is averaged over, its grouping and what
    adds up to a row's loading on it. The squares of all loadings add up to the row's variance."""
    for grouping, varying in terms.varying:
        for column in grouping.roots.transpose(2, 0, 1):
            if column.any():
                yield grouping, list(_by_group(grouping, varying, column))


def _by_group(grouping: RandomEffects, varying: Terms, effects: Floats) -> Iterator[Summand]:
    """The random terms times some `effects`, which have a row for each group and for a new one.

    The groups stand in for scores while each table is made, and then become its first axis.
    """
    count = len(effects)
    effects = np.pad(effects, ((0, 0), (grouping.first, 0)))
    if grouping.has_intercept:
        yield Summand(
            grouping.label, [grouping.name], [grouping], [count], [], [()], effects[:, :1, None]
        )
    for term, at in varying.placed():
        with np.errstate(all="ignore"):
            own = _summand(varying, term, effects[:, at])
        table = own.table.transpose(2, 0, 1).reshape(-1, len(own.monomials), 1)
        selectors, sizes = [grouping, *own.selectors], [count, *own.sizes]
        yield replace(
            own,
            name=grouping.label,
            columns=[grouping.name],
            selectors=selectors,
            sizes=sizes,
            table=table,
        )


def once(method: F) -> F:
    """Keep a writer's results in its `written`, so that what terms share is written once."""

    def remembered(writer: Any, *arguments: Any) -> Any:
        key = method.__name__ + repr(arguments)  # factors cannot be hashed
        if key not in writer.written:
            writer.written[key] = method(writer, *arguments)
        return deepcopy(writer.written[key])

    return cast(F, remembered)


def _table_rows(terms: Terms, term: Term) -> int:
    levels = math.prod(terms.code_counts(term))
    levels *= math.prod(len(f.values) + 1 for f in term.factors if isinstance(f, Coded))
    levels *= math.prod(len(f.points) for f in term.factors if isinstance(f, Bins))
    curves = (f for f in term.factors if isinstance(f, Curve))
    return levels * math.prod(len(f.origins) * len(f.pieces[0][0]) for f in curves)


def _summand(terms: Terms, term: Term, coef: Floats) -> Summand:
    lookup = terms.lookup(term, coef)
    selectors: list[Selector] = [*term.categories]
    sizes = terms.code_counts(term)
    variables: list[Variable] = [f for f in term.dense_factors if not isinstance(f, Coded | Bins)]
    powers: list[range] = []
    table = lookup.reshape(math.prod(sizes), 1, -1)
    for factor in term.factors:
        if isinstance(factor, Number | MissingIndicator):
            powers.append(range(1, 2))
        if not isinstance(factor, Curve | Coded | Bins):
            continue
        polynomials = (
            np.array(factor.pieces) if isinstance(factor, Curve) else factor.table().T[..., None]
        )
        width, segments, count = polynomials.shape
        cells, monomials, _ = table.shape
        by_column = table.reshape(cells, monomials, width, -1)
        table = np.einsum("cmwr,wsp->csmpr", by_column, polynomials)
        table = table.reshape(cells * segments, monomials * count, -1)
        selectors.append(factor)
        sizes.append(segments)
        if isinstance(factor, Curve):
            powers.append(range(count))
    return Summand(
        term.name, term.columns(), selectors, sizes, variables, list(product(*powers)), table
    )
