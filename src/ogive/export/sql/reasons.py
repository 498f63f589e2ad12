"""Each row's reasons, found by taking the hardest push again and again."""

from collections.abc import Iterator

from ogive._util.checks import require_count
from ogive._util.errors import InputError
from ogive.export.sql.scores import SqlScores
from ogive.export.sql.steps import StepChain
from ogive.export.sql.trees import Node, case, greatest, literal, lookup
from ogive.model.explain import LEAST_PUSH
from ogive.model.model import Model


def reason_trees(
    steps: StepChain, writer: SqlScores, model: Model, score: Node, count: int, sign: int
) -> Iterator[list[Node]]:
    """For each reason: its column, its size, and the row's own value. The model is in points."""
    require_count("The number of reasons", count, 1)
    if not model.family.has_one_risk:
        raise InputError(
            "Reasons in SQL explain one risk: that of two classes, or of ordered ones."
        )
    trees = writer.pushes(*model.linear_parts())
    pushes = [steps.name(tree, f"{name} push") for name, tree in trees.items()]
    known = set(model.table_columns())
    cells = {
        k: steps.define(f"{name} value", steps.dialect.text, x=steps.cell(name))
        for k, name in enumerate(trees)
        if sign and name in known
    }
    template = {-1: "-x", 0: "ABS(x)", 1: "x"}[sign]
    sizes = [steps.define("size", template, x=push) for push in pushes]
    for _ in range(min(count, len(pushes))):
        top = steps.name(greatest([size.copy() for size in sizes]), "top")
        first = case([(size.copy(), literal(k)) for k, size in enumerate(sizes)], of=top)
        choice = "CASE WHEN score IS NOT NULL AND top > least THEN x END"
        least = LEAST_PUSH if sign else -0.5
        place = steps.define("reason", choice, score=score, top=top, least=least, x=first)
        yield [
            lookup(place, {k: literal(name) for k, name in enumerate(trees)}),
            lookup(place, {k: push.copy() for k, push in enumerate(pushes)}),
            lookup(place, {k: cell.copy() for k, cell in cells.items()}),
        ]
        taken = "CASE WHEN place = k THEN -1 ELSE x END"
        sizes = [steps.define("size", taken, place=place, k=k, x=x) for k, x in enumerate(sizes)]
