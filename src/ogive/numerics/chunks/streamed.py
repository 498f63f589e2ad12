"""Blocks that are read anew for each pass."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from ogive._util import progress
from ogive.numerics.chunks.base import Blocks, Combine, Stage, combined, summed, through
from ogive.numerics.kernels.threads import threads, usable_cores


@dataclass(frozen=True)
class Streamed(Blocks):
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
