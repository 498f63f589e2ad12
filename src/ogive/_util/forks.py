"""Keeping a forked process from waiting for ever on polars.

A fork copies no threads. ogive's own pool starts afresh in the child, but polars cannot restart
its pool, and would hand work to threads that are not there. So hooks note at each fork whether
polars had threads, and `require_polars` then raises an error in the child instead of hanging.
"""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Final

from ogive._util.errors import FitError

_THREADS: Final = Path("/proc/self/task")
_POLARS_THREAD: Final = re.compile(rb"polars-\d|async-executor")

_had_threads_at_fork = False
_has_lost_threads = False


def require_polars(task: str) -> None:
    """Raise FitError in a process that was forked after polars had started its threads.

    `task` says what needs polars, as in "Reading data.csv".
    """
    if _has_lost_threads:
        raise FitError(
            f"{task} needs polars, which would hang in this process: it was forked after polars "
            'had started its threads. Start workers with multiprocessing.get_context("spawn") or '
            '"forkserver", or fork them before any file is read.'
        )


def _polars_has_threads() -> bool:
    if "polars" not in sys.modules:
        return False
    if not _THREADS.is_dir():  # only Linux shows the names of threads
        return True
    for thread in _THREADS.iterdir():
        with suppress(OSError):  # the thread has just ended
            if _POLARS_THREAD.match((thread / "comm").read_bytes()):
                return True
    return False


def _before_fork() -> None:
    global _had_threads_at_fork
    _had_threads_at_fork = _polars_has_threads()


def _in_child() -> None:
    global _has_lost_threads
    _has_lost_threads |= _had_threads_at_fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
