"""What files and clusters have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, NoReturn

from ogive._util.errors import InputError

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


class Blocks(ABC):
    """Functions may be sent to other processes, so they should hold only what they need."""

    @abstractmethod
    def map(self, stage: Stage) -> "Blocks":
        """The blocks after `stage`, which runs anew in each pass."""

    @abstractmethod
    def reduce(self, function: Stage, combine: Combine = summed) -> Any:
        """One pass: `function` of each block, combined in order. None if there are no rows."""

    def kept(self) -> "Blocks":
        """The same blocks, computed once where there is room to keep them."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Absent, ()  # open files and a cluster's memory cannot travel


class Absent(Blocks):
    """Blocks that can no longer be read."""

    def map(self, stage: Stage) -> "Absent":
        return self

    def reduce(self, function: Stage, combine: Combine = summed) -> NoReturn:
        raise InputError(
            "This needs the rows again. They were streamed or on a cluster, and are not kept "
            "through a pickle or once the cluster is left. Ask for it before then."
        )
