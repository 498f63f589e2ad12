"""The decorators that compile functions with Numba, and the cache of compiled code on disk.

`kernel` marks a function that both Python and compiled code can call. `scalar`, `generic` and
`intrinsic` mark functions that only compiled code calls.

Importing Numba takes longer than a small fit, which calls no kernel. So the decorators only note
their functions, and Numba is imported and told of them at the first call of a kernel.
"""

import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, update_wrapper
from pathlib import Path
from typing import Any, Final, TypeVar, cast

from ogive._util.lazy import LazyModule

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
_OPTIONS: Final = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
# Without Numba's runtime a function cannot allocate, and so counts no references to its arrays.
_SCALAR_OPTIONS: Final = {**_OPTIONS, "fastmath": {"contract"}, "forceinline": True, "_nrt": False}

# Either the module of "from package.module import x", or those of "from package import a, b".
_SIBLING_IMPORT: Final = re.compile(r"^from ogive\.numerics\.kernels(?:\.(\w+)| import (.+))", re.M)

# Calls that tell Numba of a function, and have yet to be made.
_registrations: list[Callable[[], object]] = []
# Calls to make at the next compilation.
_notifications: list[Callable[[], None]] = []


_extending: Final = LazyModule("numba.extending")


@cache
def _fingerprint(path: Path) -> str:
    """A short hash of a source file, and of all that it imports from this package, at any depth."""
    source = path.read_text("utf-8")
    for module, modules in _SIBLING_IMPORT.findall(source):
        for name in (module or modules).split(", "):
            source += _fingerprint(Path(__file__).with_name(f"{name}.py"))
    return hashlib.sha256(source.encode()).hexdigest()[:8]


@cache
def _cache_class() -> type:
    from numba.core.caching import FunctionCache

    class OptionalCache(FunctionCache):  # type: ignore[misc]
        """Numba's cache, except that a full or unreadable disk costs only a compilation."""

        def load_overload(self, signature: Any, context: Any) -> Any:
            compiled = None
            with suppress(OSError):
                compiled = super().load_overload(signature, context)
            if compiled is None:
                _announce_compilation()
            return compiled

        def save_overload(self, signature: Any, compiled: Any) -> None:
            with suppress(OSError):
                super().save_overload(signature, compiled)

    return OptionalCache


def _register(registration: Callable[[], object]) -> None:
    """Tell Numba of a function: now if it is imported already, and otherwise once it is needed."""
    if "numba" in sys.modules:
        registration()
    else:
        _registrations.append(registration)


def _announce_compilation() -> None:
    while _notifications:
        _notifications.pop()()


class _Kernel:
    """A function that is handed to Numba when it is first called, by Python or by a kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._dispatcher or self.dispatcher())(*arguments, **keywords)

    def __reduce__(self) -> str:
        return self._function.__name__  # pickled by name, as functions are

    @property
    def _numba_type_(self) -> Any:
        """What Numba takes it for, where compiled code calls it."""
        return self.dispatcher()._numba_type_

    def dispatcher(self) -> Any:
        """Numba's object for the function, which compiles it for each signature that it meets."""
        import numba
        from numba.core.compiler_lock import global_compiler_lock

        with global_compiler_lock:  # several threads may make the first call
            while _registrations:
                _registrations.pop()()
            if self._dispatcher is None:
                function = self._function
                # Numba's cache does not notice an edit to a callee in another file, but it does go
                # by the function's name. With the hash in the name, such an edit makes a new entry.
                function.__qualname__ += f"_{_fingerprint(Path(function.__code__.co_filename))}"
                dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
                try:
                    dispatcher._cache = _cache_class()(function)  # where cache=True puts Numba's
                except RuntimeError:  # no cache folder is writable
                    _announce_compilation()
                self._dispatcher = dispatcher
        return self._dispatcher


def kernel(function: Function) -> Function:
    """Compile a function at its first call. It releases the GIL and is cached on disk."""
    return cast(Function, _Kernel(function))


def scalar(function: Function) -> Function:
    """Mark a small function that kernels inline, with its arithmetic kept in the written order."""
    _register(lambda: _extending.register_jitable(**_SCALAR_OPTIONS)(function))
    return function


def generic(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for kernels to call, whose body depends on the types of its arguments.

    The decorated function `choose` runs at compile time. It is given the arguments' Numba types,
    not their values, and returns the Python function that is to be compiled for them.
    """

    def placeholder(*arguments: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    _register(lambda: _extending.overload(placeholder, jit_options=_OPTIONS, strict=False)(choose))
    return placeholder


class _Intrinsic:
    """A generator of LLVM instructions, which is handed to Numba when a kernel first uses it."""

    def __init__(self, definition: Callable[..., Any]) -> None:
        update_wrapper(self, definition)
        self._definition = definition

    def __call__(self, *arguments: Any) -> Any:
        raise NotImplementedError("only kernels can call this")

    @cached_property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        declared = _extending.intrinsic(self._definition)
        cpu_target.typing_context.refresh()  # so that it sees the declaration
        return cpu_target.typing_context.resolve_value_type(declared)


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for kernels to call from LLVM instructions. `intrinsics` describes how."""
    return _Intrinsic(definition)


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel has to be compiled rather than loaded from the cache."""
    _notifications.append(notify)
    try:
        yield
    finally:
        with suppress(ValueError):  # it has been called
            _notifications.remove(notify)
