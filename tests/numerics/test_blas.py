"""Limiting BLAS to one thread leaves its count, and the right to set that, as they were."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from ogive.numerics.kernels import threads as pool


def counts():
    return {blas["num_threads"] for blas in threadpool_info() if blas["user_api"] == "blas"}


@pytest.fixture
def other():
    """Another thread, which outlives each call."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda function, *arguments: thread.submit(function, *arguments).result()


@pytest.fixture
def _three_threads():
    """A count that no thread has a claim on, as when a process starts."""
    libraries = pool._blas_libraries(by_thread=False)
    if not libraries:
        pytest.skip("this BLAS has a count for each thread")
    before = [(blas, blas.get_num_threads()) for blas in libraries]
    pool._restore([(blas, 3) for blas in libraries])
    yield
    pool._restore(before)


@pytest.mark.usefixtures("_three_threads")
def test_holds_that_overlap_and_end_in_another_thread(other):
    second = pool.threads()
    with pool.threads():
        other(second.__enter__)
    assert counts() == {1}
    other(second.__exit__, None, None, None)
    assert counts() == {3}


@pytest.mark.usefixtures("_three_threads")
def test_any_thread_can_set_a_limit_afterwards(other):
    def limited():
        with threadpool_limits(2, "blas"):
            return counts()

    with pool.threads():
        assert counts() == {1}
    assert other(limited) == {2}
    assert counts() == {3}


def test_a_count_for_each_thread_is_restored_in_each(other, monkeypatch):
    class ByThread(threading.local):
        count = 4

        def get_num_threads(self):
            return self.count

        def set_num_threads(self, count):
            self.count = count

    blas = ByThread()
    monkeypatch.setattr(pool, "_blas_libraries", lambda by_thread: [blas] if by_thread else [])
    second = pool.threads()
    with pool.threads():
        other(second.__enter__)
        assert (blas.count, other(blas.get_num_threads)) == (1, 1)
    other(second.__exit__, None, None, None)
    assert (blas.count, other(blas.get_num_threads)) == (4, 4)
