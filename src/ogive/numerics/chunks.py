"""What files and clusters have in common.

Chunks that are read anew for each pass.

Chunks that Dask computes. They stay on their workers, and only results travel.
"""

import sys
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import count
from typing import Any, NoReturn

from ogive._util import progress
from ogive._util.errors import InputError, option
from ogive._util.extras import import_optional
from ogive.numerics.kernels.threads import threads, usable_cores

Stage = Callable[[Any], Any]
Combine = Callable[[Any, Any], Any]


def summed(first: Any, second: Any) -> Any:
    """The sum of two results, part by part where they are tuples or dicts."""
    if first is None:
        return second
    if isinstance(first, tuple):
        sums = map(summed, first, second)
        return type(first)(*sums) if hasattr(first, "_fields") else tuple(sums)
    if type(first) is dict:
        return first | {k: summed(first[k], v) if k in first else v for k, v in second.items()}
    return first + second


def through(stages: tuple[Stage, ...], block: Any) -> Any:
    """A block after each stage in turn. None stands for a block without rows."""
    for stage in stages:
        block = None if block is None else stage(block)
    return block


def combined(combine: Combine, results: Iterable[Any]) -> Any:
    """The results that are not None as one, in order; or None."""
    present = (result for result in results if result is not None)
    return reduce(combine, present, next(present, None))


class Chunks(ABC):
    """Functions may be sent to other processes, so they should hold only what they need."""

    @abstractmethod
    def map(self, stage: Stage) -> "Chunks":
        """The blocks after `stage`, which runs anew in each pass."""

    @abstractmethod
    def reduce(self, function: Stage, combine: Combine = summed) -> Any:
        """One pass: `function` of each block, combined in order. None if there are no rows."""

    def persisted(self) -> "Chunks":
        """The same blocks, computed once where there is room to keep them."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Absent, ()  # open files and a cluster's memory cannot travel


class Absent(Chunks):
    """Chunks that can no longer be read."""

    def map(self, stage: Stage) -> "Absent":
        return self

    def reduce(self, function: Stage, combine: Combine = summed) -> NoReturn:
        raise InputError(
            "This needs the rows again. They were streamed or on a cluster, and are not kept "
            "through a pickle or once the cluster is left. Ask for it before then."
        )


@dataclass(frozen=True)
class Streamed(Chunks):
    """While one block is being read, threads work on up to `window` others."""

    read: Callable[[], Generator[Sized, None, None]]
    window: int
    passes: Iterator[int]
    stages: tuple[Stage, ...] = ()

    def map(self, stage: Stage) -> "Streamed":
        return replace(self, stages=(*self.stages, stage))

    def reduce(self, function: Stage, combine: Combine = summed) -> Any:
        with closing(iter(self.map(function))) as results:
            return combined(combine, results)

    def __iter__(self) -> Generator[Any, None, None]:
        number, rows, workers = next(self.passes), 0, min(self.window, usable_cores())
        pending: deque[Future[Any]] = deque()

        def work(block: Sized) -> Any:
            with threads(usable_cores() // workers):
                return through(self.stages, block)

        with ThreadPoolExecutor(workers, "ogive-blocks") as pool, closing(self.read()) as blocks:
            for block in blocks:
                pending.append(pool.submit(work, block))
                rows += len(block)
                progress.report("pass %d: %s rows", number, f"{rows:,}")
                if len(pending) > workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


_FAN_IN = 8


def is_dask(value: object) -> bool:
    """Whether this is a Dask collection, and not just able to wrap one. It does not import Dask."""
    kind = type(value)
    return "dask" in sys.modules and hasattr(kind, "__dask_graph__") and hasattr(kind, "to_delayed")


def is_dask_frame(value: object) -> bool:
    """Whether this is a Dask data frame."""
    return is_dask(value) and hasattr(type(value), "columns") and getattr(value, "ndim", 0) == 2


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Compute on a cluster that is already running."""
    distributed = import_optional("distributed", option("scheduler"))
    try:
        client = distributed.Client(address, timeout=10)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach the scheduler {address!r}: {error}") from None
    with client:
        yield


def _client() -> Any:
    """The connection to a cluster, if there is one."""
    try:
        return sys.modules["distributed"].get_client() if "distributed" in sys.modules else None
    except ValueError:
        return None


def _work(stages: tuple[Stage, ...], block: Any) -> Any:
    with threads(1):  # Dask has a task on each core
        return through(stages, block)


@dataclass(frozen=True)
class Distributed(Chunks):
    """`partitions` are Dask's delayed values, from whose history it rebuilds a lost worker's."""

    partitions: list[Any]
    passes: Iterator[int] = field(default_factory=lambda: count(1))
    stages: tuple[Stage, ...] = ()
    #: The connection through which the partitions were kept.
    keeper: Any = None

    def map(self, stage: Stage) -> "Distributed":
        return replace(self, stages=(*self.stages, stage))

    def _staged(self) -> list[Any]:
        from dask import delayed

        work = delayed(partial(_work, self.stages), pure=False)
        return [work(part) for part in self.partitions] if self.stages else self.partitions

    def reduce(self, function: Stage, combine: Combine = summed) -> Any:
        from dask import delayed

        if self.keeper is not None and self.keeper.status != "running":
            return Absent().reduce(function)
        progress.report("pass %d over %d partitions", next(self.passes), len(self.partitions))
        results = self.map(function)._staged()
        join = delayed(partial(combined, combine), pure=False)
        while len(results) > 1:
            results = [join(results[k : k + _FAN_IN]) for k in range(0, len(results), _FAN_IN)]
        return results[0].compute() if results else None

    def persisted(self, fits_here: bool = False) -> "Distributed":
        from dask import persist

        # Without a cluster, keeping them loads everything into this process.
        if (client := _client()) is None and not fits_here:
            return self
        return Distributed(list(persist(*self._staged())), self.passes, keeper=client)
