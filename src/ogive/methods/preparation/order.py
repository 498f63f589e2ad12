"""The order of an ordinal target's classes. The alphabet is never taken for one."""

from collections import Counter

from ogive._util.errors import InputError, option
from ogive.methods.preparation.source import Source
from ogive.methods.preparation.spec import FitRequest
from ogive.model.terms.formula.syntax import ORDERED, bound, function_of
from ogive.model.terms.formula.target import Target
from ogive.tables.columns import Label
from ogive.tables.formatting import listed, spell
from ogive.tables.notes import AbsentClasses
from ogive.tables.spelling import respell
from ogive.tables.table import Table

_SPELLED = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905


def has_declared_order(source: Source) -> bool:
    """Whether the file, the frame or the formula puts the target's levels in an order."""
    if source.roles.target is None or not isinstance(table := source.rows.cells, Table):
        return False
    target = Target.among(source.roles.target, table.names)
    if (call := target.expression) is None:
        return target.name in table.names and table.cells(target.name).is_ordered
    if call.function is None or target.counts:
        return False
    return function_of(call) == "cut" or "levels" in bound(call)


def looks_ordered(source: Source) -> bool:
    """Whether it has such an order, or the formula at least calls it ordered."""
    call = Target.among(str(source.roles.target), source.rows.table.names).expression
    is_called = call and call.function and (call.function in ORDERED or "ordered" in call.keywords)
    return bool(is_called) or has_declared_order(source)


def in_order(request: FitRequest, source: Source) -> Source:
    """The rows with their classes from the lowest up."""
    target, outcome = source.roles.target or "y", source.rows.outcome
    if request.positive is not None or target in request.reference:
        given = option("reference" if request.positive is None else "positive")
        raise InputError(
            f"{given} cannot go with an ordinal target, whose odds are always those of a higher "
            f"class. To turn the scale round, reverse {option('order')}."
        )
    if request.order is not None:
        return _as_listed(source, list(request.order), target)
    words = [label.lower() for label in outcome.labels if isinstance(label, str)]
    if words and set(words) <= set(_SPELLED):
        return source.in_order(sorted(range(len(words)), key=lambda k: _SPELLED.index(words[k])))
    if len(words) > 2 and not has_declared_order(source):
        raise InputError(
            f"The classes of {target!r} are text, so their order is not known: "
            f"{listed(outcome.levels, 12)}. List them from the lowest up in {option('order')}."
        )
    return source


def _as_listed(source: Source, order: list[Label], target: str) -> Source:
    levels = source.rows.outcome.levels
    names = respell(map(spell, order), levels)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{option('order')} lists {listed(repeated)} more than once.")
    absent = [name for name in names if name not in levels]
    if lacking := [level for level in levels if level not in names]:
        others = f" It lists {listed(absent)}, which no row has." if absent else ""
        if any("," in level for level in lacking):
            others += ' A class with a comma goes in double quotes, as in "(0,5]","(5,9]".'
        raise InputError(
            f"The target {target!r} has {listed(lacking)}, which {option('order')} lacks.{others}"
        )
    if absent:
        source = source.with_notes(AbsentClasses(tuple(absent)))
    return source.in_order([levels.index(name) for name in names if name in levels])
