"""The decorators that compile functions with Numba, and the cache of compiled code on disk.

`kernel` marks a function that both Python and compiled code can call. `scalar` and `generic` mark
functions that only compiled code calls.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, Final, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
_OPTIONS: Final = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}

# Either the module of "from package.module import x", or those of "from package import a, b".
_SIBLING_IMPORT: Final = re.compile(r"^from ogive\.numerics\.kernels(?:\.(\w+)| import (.+))", re.M)


@cache
def _fingerprint(path: Path) -> str:
    """A short hash of a source file, and of all that it imports from this package, at any depth."""
    source = path.read_text("utf-8")
    for module, modules in _SIBLING_IMPORT.findall(source):
        for name in (module or modules).split(", "):
            source += _fingerprint(Path(__file__).with_name(f"{name}.py"))
    return hashlib.sha256(source.encode()).hexdigest()[:8]


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, except that a full or unreadable disk costs only a compilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile a function at its first call. It releases the GIL and is cached on disk."""
    # Numba's cache does not notice an edit to a callee in another file, but it does go by the
    # function's name. With the hash in the name, such an edit makes a new entry.
    function.__qualname__ += f"_{_fingerprint(Path(function.__code__.co_filename))}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache folder is writable
        dispatcher._cache = _OptionalCache(function)  # where cache=True puts Numba's own
    return cast(Function, dispatcher)


def scalar(function: Function) -> Function:
    """Mark a small function that kernels inline, with its arithmetic kept in the written order."""
    options = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
    # Without Numba's runtime it cannot allocate, and so counts no references to its arrays.
    return cast(Function, register_jitable(**options, _nrt=False)(function))


def generic(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for kernels to call, whose body depends on the types of its arguments.

    The decorated function `choose` runs at compile time. It is given the arguments' Numba types,
    not their values, and returns the Python function that is to be compiled for them.
    """

    def placeholder(*arguments: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    overload(placeholder, jit_options=_OPTIONS, strict=False)(choose)
    return placeholder


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel has to be compiled rather than loaded from the cache."""
    pending = [notify]

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
