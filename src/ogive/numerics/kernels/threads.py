"""The thread pool: cutting rows into chunks, and running a function on all chunks in parallel.

`chunk_bounds` cuts by the size of the work alone, and `total` adds results in a fixed order, so no
result depends on the number of threads. Inside `threads`, BLAS is limited to one thread, since
this pool already has a thread on each core.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import Any, Final, TypeVar

import numpy as np

from ogive._util.errors import InputError
from ogive._util.lazy import LazyModule
from ogive._util.limits import allowed_cores

threadpoolctl: Final = LazyModule("threadpoolctl")

Item = TypeVar("Item")
Result = TypeVar("Result")
#: A chunk's first row, and the row after its last.
Bounds = tuple[int, int]
# BLAS libraries, each with the number of threads that it had before it was limited to one.
_BlasCounts = list[tuple[Any, int]]

_LEAST_CHUNK_COST: Final = 250_000  # multiply-adds that repay waking a thread
_WORK_PER_OVERHEAD: Final = 16  # a chunk's work is at least this many times its overhead
_MOST_CHUNKS: Final = 64  # and so also the most threads

# glibc hands freed arrays back to the system, and each pass would page them in anew, until it has
# once seen an allocation this large.
np.empty(2**25 - 2**16, np.uint8)

_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=None)


@cache
def usable_cores() -> int:
    """Cores that this process may use, within its affinity, its quota and any limit on threads.

    That limit is NUMBA_NUM_THREADS or else OMP_NUM_THREADS, which joblib sets in its workers.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    setting = os.environ.get("NUMBA_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    limit = int(setting) if setting.isdigit() else _MOST_CHUNKS
    return max(1, math.ceil(min(cores or 1, allowed_cores(), limit)))


class _Shared:
    """What all fits in a process share: the workers, and the limit on BLAS's own threads."""

    def __init__(self) -> None:
        self.workers = ThreadPoolExecutor(_MOST_CHUNKS, thread_name_prefix="ogive")
        self.lock = threading.Lock()
        #: How many `threads` contexts are open. The last one to close restores `blas_counts`.
        self.open_contexts = 0
        self.blas_counts: _BlasCounts = []


_shared = _Shared()


def _reset_after_fork() -> None:
    global _shared
    _shared = _Shared()
    usable_cores.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)  # a fork copies no threads


@cache
def _blas_libraries(by_thread: bool) -> list[Any]:
    """The loaded BLAS libraries whose thread count is set `by_thread`, or else for the process."""
    import scipy.linalg  # noqa: F401  (loads SciPy's BLAS before threadpoolctl looks for it)

    def is_set_by_thread(blas: Any) -> bool:
        return bool(blas.internal_api == "mkl" or blas.info().get("threading_layer") == "openmp")

    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    return [blas for blas in libraries if is_set_by_thread(blas) == by_thread]


def _release_control() -> None:
    """Newer threadpoolctl heeds only the first thread to set OpenBLAS's count, until this call."""
    getattr(threadpoolctl.OpenBLASController, "clear_controlling_thread", lambda: None)()


def _limit_to_one_thread(libraries: list[Any]) -> _BlasCounts:
    """Set BLAS libraries to one thread. Return those that changed, with their earlier counts."""
    changed = []
    for blas in libraries:
        count = blas.get_num_threads()
        if count != 1:
            blas.set_num_threads(1)
            if blas.get_num_threads() == 1:  # else another thread's limit is in force
                changed.append((blas, count))
    if changed:
        _release_control()
    return changed


def _restore(counts: _BlasCounts) -> None:
    for blas, count in counts:
        blas.set_num_threads(count)
    if counts:
        _release_control()


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """A context in which `each` and `total` use `n_jobs` threads, and BLAS uses one.

    A negative `n_jobs` counts back from all cores, so -1 is all of them. None keeps the number of
    an enclosing context, or else means all cores.
    """
    if n_jobs == 0:
        raise InputError("n_jobs must not be 0; leave it out to use all cores.")
    if n_jobs is not None and n_jobs < 0:
        n_jobs = max(1, usable_cores() + 1 + n_jobs)
    shared = _shared
    with shared.lock:
        if not shared.open_contexts:
            shared.blas_counts = _limit_to_one_thread(_blas_libraries(False))
        shared.open_contexts += 1
    counts_in_this_thread = _limit_to_one_thread(_blas_libraries(True))
    token = _thread_count.set(n_jobs or _thread_count.get())
    try:
        yield
    finally:
        _thread_count.reset(token)
        _restore(counts_in_this_thread)
        with shared.lock:
            shared.open_contexts -= 1
            if not shared.open_contexts:
                _restore(shared.blas_counts)


def chunk_bounds(n_rows: int, row_cost: float, overhead: float = 0) -> list[Bounds]:
    """Cut rows into chunks of equal size, each large enough to be worth a thread.

    Parameters
    ----------
    n_rows
        The number of rows, or of any other items of equal cost.
    row_cost
        The work for one row, in multiply-adds.
    overhead
        The work that one more chunk adds, such as allocating and adding up its own result.
    """
    affordable = n_rows * row_cost / (_LEAST_CHUNK_COST + _WORK_PER_OVERHEAD * overhead)
    if affordable < 2 or n_rows < 2:
        return [(0, n_rows)]
    most = int(min(affordable, _MOST_CHUNKS, n_rows))
    count = 1 << (most.bit_length() - 1)  # a power of two shares out evenly
    return list(pairwise(n_rows * k // count for k in range(count + 1)))


def each(
    function: Callable[[Item], Result], items: Sequence[Item], parallel: bool = True
) -> list[Result]:
    """``[function(item) for item in items]``, computed by the pool if `parallel`.

    The calling thread works too, so it notices Ctrl-C.
    """
    if len(items) == 1:
        return [function(items[0])]
    n_workers = min(len(items), _thread_count.get() or usable_cores()) - 1
    if n_workers < 1 or not parallel:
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

    futures = [_shared.workers.submit(copy_context().run, work) for _ in range(n_workers)]
    work()
    for future in futures:
        if not future.cancel():
            future.result()
    return results


def total(function: Callable[[Item], Any], items: Sequence[Item]) -> Any:
    """The sum of `function` over the items, computed by the pool and added in the items' order.

    The first result is added to in place, so `function` must return a number or a new array.
    """
    if len(items) == 1:
        return function(items[0])
    first, *others = each(function, items)
    for other in others:
        first += other
    return first
