"""Lets long computations say how far they are, to whoever listens."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[str], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    """Send this thread's reports to `listener`, or nowhere."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report(template: str, *values: object) -> None:
    """Tell the listener, if there is one, `template % values`."""
    if listener := _listener.get():
        listener(template % values)
