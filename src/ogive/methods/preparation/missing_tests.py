"""The columns that a formula tests with is.na(), whose missing values cost the fit no row.

Such a column is filled, as under the option `missing="fill"`: a number by its mean, and a category
by a level of its own. is.na() still sees the cell as it was. So `ifelse(is.na(x), 0, x)` is what it
is in R, and `x + is.na(x)` is the missing-indicator method.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.methods.preparation.automatic_terms import encoder_notes
from ogive.methods.preparation.source import Source
from ogive.model.preparation_notes import FilledValues, MissingLevel, PooledLevels
from ogive.model.terms.default_terms import column_terms
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import Policy
from ogive.model.terms.factors import MissingIndicator, Term
from ogive.model.terms.formula.algebra import Formula
from ogive.model.terms.formula.arithmetic import tested_for_missing
from ogive.model.terms.formula.syntax import Node, columns_in, function_of
from ogive.tables.summaries import Summary


@dataclass(frozen=True)
class MissingTests:
    """How a formula's factors use the `columns` that they test."""

    columns: set[str]
    #: Those that a factor also reads without testing them, and so sees filled.
    seen_filled: set[str]
    #: Those whose test is a factor by itself, and so serves as their indicator.
    indicated: set[str]
    #: Those that no factor but such a test reads.
    only_tested: set[str]

    @classmethod
    def of(cls, factors: Iterable[Node], source: Source) -> Self:
        """Find the tests among a formula's factors."""
        columns: set[str] = set()
        untested: set[str] = set()
        indicated: set[str] = set()
        with_values: set[str] = set()
        for node in factors:
            tested = tested_for_missing(node)
            read = columns_in(node, source.columns).keys()
            columns |= tested
            untested |= read - tested
            if _is_bare_test(node):
                indicated |= tested
            else:
                with_values |= read
        return cls(columns, columns & untested, indicated, columns - with_values)

    def column_terms(
        self, summaries: Mapping[str, Summary], policy: Policy, as_typed: Collection[str]
    ) -> Terms:
        """`default_terms.column_terms`, with the tested columns filled.

        They get an indicator only where the formula sees them filled, and has none of its own.
        """
        if not self.columns:
            return column_terms(summaries, policy, as_typed)
        encoders = []
        terms = []
        for name, summary in summaries.items():
            fills = name in self.columns and summary.n_missing > 0
            own = replace(policy, fill_numbers=True, fill_levels=True) if fills else policy
            if name in self.only_tested:  # all the levels of a category are then alike
                own = replace(own, rare=math.inf)
            base = column_terms({name: summary}, own, as_typed)
            keeps_indicator = not fills or name in self.seen_filled - self.indicated
            encoders += base.encoders
            terms += [term for term in base.terms if keeps_indicator or not _marks_missing(term)]
        return Terms(encoders, terms)

    def notes(self, base: Terms, summaries: Mapping[str, Summary]) -> list[Diagnostic]:
        """The encoders' notes, but for those on filled or pooled values that no term sees."""
        unseen = self.columns - self.seen_filled
        return [
            note
            for note in encoder_notes(base, dict(summaries))
            if not (
                isinstance(note, FilledValues | MissingLevel | PooledLevels)
                and note.column in unseen
            )
        ]


def refuse_imputing_tested(formula: Formula) -> None:
    """Refuse is.na() in a formula whose missing values are to be imputed."""
    factors = chain(*formula.terms, *(term for random in formula.random for term in random.terms))
    if tested := sorted(set().union(*map(tested_for_missing, factors))):
        raise InputError(
            f"{option('missing', 'impute')} leaves no value of {tested[0]!r} missing, so the "
            "formula's is.na() would be false in every row. Choose one way to treat them."
        )


def _is_bare_test(node: Node) -> bool:
    """Whether a factor is is.na(x), perhaps negated or made a number."""
    while node.operator == "!" or node.function in ("I", "as.numeric", "as.integer", "factor"):
        node = node.children[0]
    return function_of(node) == "is.na"


def _marks_missing(term: Term) -> bool:
    factor = term.factors[0]
    return isinstance(factor, MissingIndicator) and not factor.special
