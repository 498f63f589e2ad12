"""The thread pool. Work is cut by its size alone, so no result depends on the thread count."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before threadpoolctl looks for it)
from threadpoolctl import OpenBLASController, ThreadpoolController

from ogive._util.errors import InputError
from ogive._util.limits import allowed_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_GRAIN = 250_000  # multiply-adds that repay waking a thread
_MOST_SPANS = 64

# glibc hands freed arrays back to the system, and each pass would page them in anew, until it has
# once seen an allocation this large.
np.empty(2**25 - 2**16, np.uint8)

_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=None)


@cache
def usable_cores() -> int:
    """Cores that this process may use, within its affinity, its quota and any limit of joblib's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("NUMBA_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    most = int(limit) if limit.isdigit() else _MOST_SPANS
    return max(1, math.ceil(min(cores or 1, allowed_cores(), most)))


class _Shared:
    """What all fits in a process share: the workers, and the hold on BLAS's own threads."""

    def __init__(self) -> None:
        self.workers = ThreadPoolExecutor(_MOST_SPANS, thread_name_prefix="ogive")
        self.lock = threading.Lock()
        self.holders = 0
        self.held: list[tuple[Any, int]] = []


_shared = _Shared()


def _start_afresh() -> None:
    global _shared
    _shared = _Shared()
    usable_cores.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)  # a fork copies no threads


@cache
def _blas_libraries(by_thread: bool) -> list[Any]:
    """Those in which each thread has its own count, or those in which the process has one."""
    return [
        blas
        for blas in ThreadpoolController().select(user_api="blas").lib_controllers
        if by_thread
        == (blas.internal_api == "mkl" or blas.info().get("threading_layer") == "openmp")
    ]


# Newer threadpoolctl heeds only the first thread to set OpenBLAS's count, until that lets go.
_let_go = getattr(OpenBLASController, "clear_controlling_thread", lambda: None)


def _hold(libraries: list[Any]) -> list[tuple[Any, int]]:
    """Set them to one thread. Gives those that this changed, with the counts that they had."""
    held = []
    for blas in libraries:
        if (count := blas.get_num_threads()) != 1:
            blas.set_num_threads(1)
            if blas.get_num_threads() == 1:  # else another thread's limit is in force
                held.append((blas, count))
    if held:
        _let_go()
    return held


def _restore(held: list[tuple[Any, int]]) -> None:
    for blas, count in held:
        blas.set_num_threads(count)
    if held:
        _let_go()


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Run on `n_jobs` threads (negative counts back from all cores), with BLAS held to one."""
    if n_jobs == 0:
        raise InputError("n_jobs must not be 0; leave it out to use all cores.")
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(1, usable_cores() + 1 + n_jobs)
    shared = _shared
    with shared.lock:
        if not shared.holders:
            shared.held = _hold(_blas_libraries(False))
        shared.holders += 1
    own = _hold(_blas_libraries(True))
    token = _thread_count.set(n_jobs or _thread_count.get())
    try:
        yield
    finally:
        _thread_count.reset(token)
        _restore(own)
        with shared.lock:
            shared.holders -= 1
            if not shared.holders:
                _restore(shared.held)


def chunk_bounds(rows: int, row_cost: float, overhead: float = 0) -> list[tuple[int, int]]:
    """Cut rows into spans that each cost far more than `overhead`, the price of one more."""
    worth = rows * row_cost / (_GRAIN + 16 * overhead)
    if worth < 2 or rows < 2:
        return [(0, rows)]
    affordable = int(min(worth, _MOST_SPANS, rows))
    count = 1 << (affordable.bit_length() - 1)  # a power of two shares out evenly
    return list(pairwise(rows * k // count for k in range(count + 1)))


def each(
    function: Callable[[Item], Result], items: Sequence[Item], parallel: bool = True
) -> list[Result]:
    """`function` of every item, in order. The caller works too, so it notices Ctrl-C."""
    if len(items) == 1:
        return [function(items[0])]
    helpers = min(len(items), _thread_count.get() or usable_cores()) - 1
    if helpers < 1 or not parallel:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = iter(range(len(items)))

    def work() -> None:
        token = _thread_count.set(1)  # the cores are taken: nested calls run in place
        try:
            for index in waiting:
                results[index] = function(items[index])
        finally:
            _thread_count.reset(token)
            for _ in waiting:  # after an error, leave the others nothing to start
                pass

    futures = [_shared.workers.submit(copy_context().run, work) for _ in range(helpers)]
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def total(function: Callable[[Item], Any], items: Sequence[Item]) -> Any:
    """The sum of `function` over the items, added in their order. It may alter the results."""
    if len(items) == 1:
        return function(items[0])
    first, *others = each(function, items)
    for other in others:
        first += other
    return first
