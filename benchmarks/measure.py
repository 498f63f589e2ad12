"""What the benchmarks share."""

import ctypes
import multiprocessing
import sys
import threading
import time

import psutil


def best_time(job, repeats=3):
    """The least seconds that `job` takes, and what it returns."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def extra_memory(job, warm_up=lambda: None):
    """How many bytes `job` adds to resident memory at its peak, in a process of its own."""

    def watch(pipe):
        warm_up()
        if sys.platform == "linux":  # or the job would reuse freed pages unseen
            ctypes.CDLL(None).malloc_trim(0)
        process, done = psutil.Process(), threading.Event()
        before = peak = process.memory_info().rss
        threading.Thread(target=lambda: (job(), done.set())).start()
        while not done.wait(0.0005):
            peak = max(peak, process.memory_info().rss)
        pipe.send(peak - before)

    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=watch, args=(writer,))
    child.start()
    child.join()
    return reader.recv()
