"""Several computations on the same chunks, which share each pass over them.

Reading a chunk costs more than most of what is then computed from it. `in_shared_passes` gives each
task a `Chunks` of its own, whose `reduce` waits until every other task has asked for a pass too, or
has ended. One real pass then answers them all, so the tasks together take as many passes as the
longest of them. A task can be any code, such as a solver, and need not know of the others.

Each task has a thread, but only to keep its place: one task runs at a time, in a fixed order.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue
from typing import Any, Final, NamedTuple, NoReturn, TypeVar

from ogive._util import progress
from ogive.numerics.chunks import Chunks, Combine, Stage, apply_stages, combine_all, summed

Result = TypeVar("Result")

#: Sent to a task in place of a pass's result, to end it.
_CANCEL: Final = object()


class _Request(NamedTuple):
    """What one task wants of a pass: each chunk after `stages`, and those results combined."""

    stages: tuple[Stage, ...]
    combine: Combine


@dataclass(frozen=True)
class _SharedChunks(Chunks):
    """One task's view of the chunks. It asks for a pass, and waits for the reply."""

    requests: SimpleQueue[_Request | None]
    replies: SimpleQueue[Any]
    stages: tuple[Stage, ...] = ()

    def map(self, stage: Stage) -> "_SharedChunks":
        return replace(self, stages=(*self.stages, stage))

    def __iter__(self) -> NoReturn:
        raise TypeError("Tasks share only whole passes, so their chunks cannot be iterated.")

    def reduce(self, function: Stage, combine: Combine = summed) -> Any:
        self.requests.put(_Request((*self.stages, function), combine))
        if (reply := self.replies.get()) is _CANCEL:
            raise CancelledError
        return reply


def in_shared_passes(chunks: Chunks, tasks: Sequence[Callable[[Chunks], Result]]) -> list[Result]:
    """Compute ``[task(chunks) for task in tasks]``, with one pass for all that want one.

    An error in a task or a pass ends the other tasks, and is raised here.
    """
    requests: SimpleQueue[_Request | None] = SimpleQueue()
    views = [_SharedChunks(requests, SimpleQueue()) for _ in tasks]
    futures: list[Future[Result]] = []
    waiting: dict[int, _Request] = {}

    def run(number: int) -> Result:
        try:
            with progress.reporting_to(None):
                return tasks[number](views[number])
        finally:
            requests.put(None)

    def let_run(number: int) -> None:
        """Wait until the running task wants a pass, or has ended."""
        if (request := requests.get()) is None:
            futures[number].result()  # raises its error, if it had one
        else:
            waiting[number] = request

    with ThreadPoolExecutor(len(tasks), "ogive-tasks") as pool:
        try:
            for number in range(len(tasks)):
                futures.append(pool.submit(copy_context().run, run, number))
                let_run(number)
            while waiting:
                numbers = list(waiting)
                served = [waiting.pop(number) for number in numbers]
                results = chunks.reduce(partial(_serve, served), partial(_combine, served))
                for number, result in zip(numbers, results or [None] * len(served), strict=True):
                    views[number].replies.put(result)
                    let_run(number)
        finally:
            for view in views:
                view.replies.put(_CANCEL)
    return [future.result() for future in futures]


def _serve(requests: list[_Request], chunk: Any) -> list[Any]:
    """Each request's result for one chunk."""
    return [apply_stages(request.stages, chunk) for request in requests]


def _combine(requests: list[_Request], earlier: list[Any], later: list[Any]) -> list[Any]:
    """Combine the results of earlier and later chunks, each as its request says."""
    pairs = zip(requests, earlier, later, strict=True)
    return [combine_all(request.combine, pair) for request, *pair in pairs]
