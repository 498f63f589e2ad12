"""Fits give the same bits however they are run, and stop when asked."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from oracles import problem
from threadpoolctl import threadpool_info

from ogive import LogisticRegression

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def fitted_bits(n_jobs=None):
    return b"".join(
        LogisticRegression(n_jobs=n_jobs).fit(*problem(40_000, 30, classes)).coef_.tobytes()
        for classes in (2, 3)
    )


def test_the_thread_count_changes_no_bit():
    assert fitted_bits(1) == fitted_bits(2) == fitted_bits(7) == fitted_bits(-1)


def test_several_threads_at_once_leave_blas_as_it_was():
    expected, before = fitted_bits(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fitted_bits, [2] * 4)) == {expected}
    assert threadpool_info() == before


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork():
    expected = fitted_bits(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fitted_bits, [2]).get(timeout=120) == expected


@pytest.mark.slow
def test_under_joblib():
    X, y = problem(40_000, 30)
    expected = LogisticRegression().fit(X, y).coef_
    for model in joblib.Parallel(2)(joblib.delayed(LogisticRegression().fit)(X, y) for _ in "ab"):
        np.testing.assert_array_equal(model.coef_, expected)


def test_without_a_writable_cache_folder():
    script = """
        import numba.core.caching, numpy
        def refuse(self):
            raise PermissionError
        numba.core.caching._CacheLocator.ensure_cache_path = refuse
        from ogive.numerics.kernels import losses
        from ogive.model.families.binary import Binary
        print(losses.sigmoid(numpy.zeros((1, 2))), losses.sigmoid.dispatcher().stats.cache_path)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.check_output(command, text=True).strip() == "[[0.5 0.5]] None"


@posix
def test_without_room_in_the_cache_folder(tmp_path):
    script = """
        import numpy, resource
        from ogive.numerics.kernels import losses
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        print(losses.sigmoid(numpy.zeros((1, 2))))
    """
    command = [sys.executable, "-B", "-c", textwrap.dedent(script)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output(command, text=True, env=environment).strip() == "[[0.5 0.5]]"


@pytest.mark.slow
@posix
def test_ctrl_c_stops_a_fit_and_the_next_one_works():
    script = """
        import numpy as np, ogive
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        X = np.random.default_rng(0).standard_normal((100_000, 20))
        y = X[:, 0] > 0
        endless = ogive.LogisticRegression(solver="gd", learning_rate=1e-9, max_iter=10**9)
        try:
            endless.set_params(verbose=1).fit(X, y)
        except KeyboardInterrupt:
            print(hasattr(endless, "coef_"), ogive.LogisticRegression().fit(X, y).converged_)
    """
    command = [sys.executable, "-u", "-c", textwrap.dedent(script)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert "iteration" in child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[0].endswith("False True\n")
        finally:
            child.kill()
