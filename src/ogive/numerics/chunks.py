"""Passes over data that are not all in memory: map a function over chunks of rows, and add up.

`Chunks` is the interface. `Streamed` reads its chunks anew from files in each pass, and
`Distributed` leaves them on Dask's workers as partitions. A chunk can be any object, such as a
table or a design matrix with its labels. Results are combined in the chunks' order, so they do not
depend on the number of threads or workers.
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
from typing import Any, Final, NoReturn

from ogive._util import progress
from ogive._util.errors import InputError, option
from ogive._util.extras import import_optional
from ogive.numerics.kernels.threads import threads, usable_cores

#: A function of one chunk. It returns None if no rows remain.
Stage = Callable[[Any], Any]
#: Joins the results of earlier and of later chunks into one.
Combine = Callable[[Any, Any], Any]

_FAN_IN: Final = 8  # results that one of Dask's tasks combines
_CONNECTION_TIMEOUT: Final = 10  # seconds


def summed(first: Any, second: Any) -> Any:
    """``first + second``, field by field in tuples and key by key in dicts; None + x is x."""
    if first is None:
        return second
    if isinstance(first, tuple):
        sums = map(summed, first, second)
        is_named_tuple = hasattr(first, "_fields")
        return type(first)(*sums) if is_named_tuple else tuple(sums)
    if type(first) is dict:
        return first | {
            key: summed(first[key], value) if key in first else value
            for key, value in second.items()
        }
    return first + second


def apply_stages(stages: tuple[Stage, ...], chunk: Any) -> Any:
    """A chunk after each stage in turn. None stands for a chunk without rows, and stays None."""
    for stage in stages:
        chunk = None if chunk is None else stage(chunk)
    return chunk


def combine_all(combine: Combine, results: Iterable[Any]) -> Any:
    """Combine the results that are not None, in order. It is None if all of them are."""
    present = (result for result in results if result is not None)
    return reduce(combine, present, next(present, None))


class Chunks(ABC):
    """A sequence of chunks of rows, which can be passed over many times.

    The functions that it is given may be sent to other processes, so they should hold only what
    they need.
    """

    @abstractmethod
    def map(self, stage: Stage) -> "Chunks":
        """The chunks after `stage`. Nothing runs now: the stage runs anew in each pass."""

    @abstractmethod
    def reduce(self, function: Stage, combine: Combine = summed) -> Any:
        """One pass: `function` of each chunk, combined in order. None if there are no rows."""

    @abstractmethod
    def __iter__(self) -> Generator[Any, None, None]:
        """Bring the chunks here one by one, for a reader that needs only the first few."""

    def persisted(self) -> "Chunks":
        """The same chunks, computed once and kept in memory if there is room, as on a cluster."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Absent, ()  # open files and a cluster's memory cannot be pickled


class Absent(Chunks):
    """Chunks that can no longer be read, as after a pickle. A pass raises InputError."""

    def map(self, stage: Stage) -> "Absent":
        return self

    def __iter__(self) -> NoReturn:
        self.reduce(len)

    def reduce(self, function: Stage, combine: Combine = summed) -> NoReturn:
        raise InputError(
            "This needs the rows again. They were streamed or on a cluster, and are not kept "
            "through a pickle or once the cluster is left. Ask for it before then."
        )


@dataclass(frozen=True)
class Streamed(Chunks):
    """Chunks that are read anew for each pass. Iterating gives them after their stages, in order.

    Attributes
    ----------
    read
        Starts a reading of all chunks.
    window
        The most chunks that threads work on while the next is being read. It bounds the memory.
    passes
        Numbers the passes, for reports of progress.
    stages
        The functions that each chunk goes through.
    """

    read: Callable[[], Generator[Sized, None, None]]
    window: int
    passes: Iterator[int]
    stages: tuple[Stage, ...] = ()

    def map(self, stage: Stage) -> "Streamed":
        return replace(self, stages=(*self.stages, stage))

    def reduce(self, function: Stage, combine: Combine = summed) -> Any:
        with closing(iter(self.map(function))) as results:
            return combine_all(combine, results)

    def __iter__(self) -> Generator[Any, None, None]:
        pass_number = next(self.passes)
        n_workers = min(self.window, usable_cores())
        n_rows = 0
        pending: deque[Future[Any]] = deque()

        def work(chunk: Sized) -> Any:
            with threads(usable_cores() // n_workers):
                return apply_stages(self.stages, chunk)

        with ThreadPoolExecutor(n_workers, "ogive-chunks") as pool, closing(self.read()) as chunks:
            for chunk in chunks:
                pending.append(pool.submit(work, chunk))
                n_rows += len(chunk)
                progress.report("pass %d: %s rows", pass_number, f"{n_rows:,}")
                if len(pending) > n_workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


# Dask


def is_dask(value: object) -> bool:
    """Whether this is a Dask collection, and not just able to wrap one. It does not import Dask."""
    kind = type(value)
    return "dask" in sys.modules and hasattr(kind, "__dask_graph__") and hasattr(kind, "to_delayed")


def is_dask_frame(value: object) -> bool:
    """Whether this is a Dask data frame, and not a series or an array."""
    return is_dask(value) and hasattr(type(value), "columns") and getattr(value, "ndim", 0) == 2


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A context in which Dask computes on the running cluster whose scheduler is at `address`."""
    distributed = import_optional("distributed", option("scheduler"))
    try:
        client = distributed.Client(address, timeout=_CONNECTION_TIMEOUT)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach the scheduler {address!r}: {error}") from None
    with client:
        yield


def _current_client() -> Any:
    """The connection to a cluster, or None if there is none."""
    try:
        return sys.modules["distributed"].get_client() if "distributed" in sys.modules else None
    except ValueError:
        return None


def _apply_on_one_thread(stages: tuple[Stage, ...], partition: Any) -> Any:
    with threads(1):  # Dask has a task on each core
        return apply_stages(stages, partition)


@dataclass(frozen=True)
class Distributed(Chunks):
    """Chunks that are Dask's partitions. They stay on their workers, and only results travel.

    Attributes
    ----------
    partitions
        Dask's delayed values. From their history it can rebuild those of a worker that is lost.
    passes
        Numbers the passes, for reports of progress.
    stages
        The functions that each partition goes through.
    keeper
        The client of the cluster on which the partitions were persisted, if they were.
    """

    partitions: list[Any]
    passes: Iterator[int] = field(default_factory=lambda: count(1))
    stages: tuple[Stage, ...] = ()
    keeper: Any = None

    def map(self, stage: Stage) -> "Distributed":
        return replace(self, stages=(*self.stages, stage))

    def _after_stages(self) -> list[Any]:
        """A delayed value for each partition after all the stages."""
        from dask import delayed

        if not self.stages:
            return self.partitions
        work = delayed(partial(_apply_on_one_thread, self.stages), pure=False)
        return [work(partition) for partition in self.partitions]

    def __iter__(self) -> Generator[Any, None, None]:
        return (partition.compute() for partition in self._after_stages())

    def reduce(self, function: Stage, combine: Combine = summed) -> Any:
        from dask import delayed

        if self.keeper is not None and self.keeper.status != "running":
            return Absent().reduce(function)
        progress.report("pass %d over %d partitions", next(self.passes), len(self.partitions))
        results = self.map(function)._after_stages()
        join = delayed(partial(combine_all, combine), pure=False)
        while len(results) > 1:  # a tree whose shape depends only on the number of partitions
            results = [join(results[k : k + _FAN_IN]) for k in range(0, len(results), _FAN_IN)]
        return results[0].compute() if results else None

    def persisted(self, fits_here: bool = False) -> "Distributed":
        """The same partitions, computed once and kept in the workers' memory.

        Without a cluster that would be this process's memory, so it is done only if `fits_here`.
        """
        from dask import persist

        client = _current_client()
        if client is None and not fits_here:
            return self
        return Distributed(list(persist(*self._after_stages())), self.passes, keeper=client)
