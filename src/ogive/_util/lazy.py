"""Ways to work with a library without importing it before it is needed.

A saved model predicts with NumPy alone. So the modules that it is made of take `scipy` from here,
for their methods that serve fitting. Modules that only fit or report import SciPy as usual.
"""

import sys
from collections.abc import Callable
from copy import copy
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Final, cast

# By library, the functions to call when it is imported.
_waiting: dict[str, list[Callable[[], None]]] = {}


class LazyModule:
    """Stands for a module, which is imported when one of its names is first read."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # tools such as doctest probe every global for these
            raise AttributeError(name)
        return vars(self).setdefault(name, getattr(import_module(self._module), name))


#: SciPy in turn imports each of its subpackages, such as `scipy.sparse`, on first use.
scipy: Final = LazyModule("scipy")


def issparse(value: object) -> bool:
    """`scipy.sparse.issparse`, without an import: no such matrix exists before its module does."""
    return "scipy.sparse" in sys.modules and bool(scipy.sparse.issparse(value))


def after_import(library: str, action: Callable[[], None]) -> None:
    """Call `action` now if a top-level package is imported, and else as soon as something does."""
    if sys.modules.get(library):
        action()
        return
    if library not in _waiting:
        sys.meta_path.insert(0, _Watcher(library))
    _waiting.setdefault(library, []).append(action)


class _Watcher:
    """A finder that leaves one package to the others, and calls what waits once it has loaded."""

    def __init__(self, library: str) -> None:
        self._library = library

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != self._library:
            return None
        later_finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path) for finder in later_finders)
        spec: Any = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = copy(spec.loader)  # an archive's loader serves other modules too
            spec.loader.exec_module = partial(self._execute, spec.loader.exec_module)
        return cast(ModuleSpec | None, spec)

    def _execute(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        for action in _waiting[self._library]:
            action()
