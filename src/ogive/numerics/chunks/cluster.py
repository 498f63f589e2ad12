"""Blocks that Dask computes. They stay on their workers, and only results travel."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

from ogive._util import progress
from ogive._util.errors import InputError, option
from ogive._util.extras import import_optional
from ogive.numerics.chunks.base import Absent, Blocks, Combine, Stage, combined, summed, through
from ogive.numerics.kernels.threads import threads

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
class Distributed(Blocks):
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

    def kept(self, fits_here: bool = False) -> "Distributed":
        from dask import persist

        # Without a cluster, keeping them loads everything into this process.
        if (client := _client()) is None and not fits_here:
            return self
        return Distributed(list(persist(*self._staged())), self.passes, keeper=client)
