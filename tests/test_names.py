"""A name that is bound twice takes its second meaning everywhere, and no linter says so."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def bound_twice(body):
    """The names that the plain assignments and definitions of a module or class repeat."""
    names = []
    for statement in body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            nodes = [node for target in targets for node in ast.walk(target)]
            names += [n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store]
        elif isinstance(statement, ast.ClassDef | ast.FunctionDef):
            decorators = " ".join(map(ast.unparse, statement.decorator_list))
            if not any(word in decorators for word in ("overload", "setter", "deleter")):
                names.append(statement.name)
    return [name for name, count in Counter(names).items() if count > 1 and name != "_"]


def test_a_second_binding_is_noticed():
    assert bound_twice(ast.parse("A, B = 1, 2\nC = {}\nC[0] = 1\nA: int = 3").body) == ["A"]


def test_no_module_or_class_binds_a_name_twice():
    repeated = {}
    for path in [*ROOT.glob("src/**/*.py"), *ROOT.glob("tests/**/*.py")]:
        module = ast.parse(path.read_text("utf-8"))
        for scope in [module, *(n for n in ast.walk(module) if isinstance(n, ast.ClassDef))]:
            if names := bound_twice(scope.body):
                repeated[path.name, getattr(scope, "name", "")] = names
    assert not repeated
