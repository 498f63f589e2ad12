"""Progress reports from long computations.

A computation calls `report` at each iteration or chunk. That does nothing unless a caller has
installed a listener with `reporting_to`, such as one that prints the line.
"""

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
    """Send ``template % values`` to the listener. Without one, it is not even formatted."""
    listener = _listener.get()
    if listener:
        listener(template % values)
