"""Threads, forks, signals and progress bars."""

import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from support import blobs, run_python

import fast_cluster as fc
from fast_cluster import _fast_cluster, _runner

X = blobs(60_000, 2, 10)
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def fit(**options):
    return fc.dbscan(X, 0.1, 10, **options)


def test_several_python_threads_at_once():
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: fit(n_threads=n % 3 + 1), range(18)))
    for result in results:
        assert_array_equal(result, results[0])


@needs_posix
def test_a_forked_child_gets_the_same_result():
    code = """
import os, signal, numpy as np, fast_cluster as fc
X = np.random.default_rng(0).random((300_000, 2))
labels = fc.dbscan(X, 0.003, 10, n_threads=2).labels
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int((fc.dbscan(X, 0.003, 10, n_threads=2) != labels).any()))
print(os.wait()[1])
"""
    assert run_python(code) == "0\n"


@needs_posix
@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_stops_a_long_call(n_threads):
    # The timer thread can fire only if the call has released the GIL.
    code = f"""
import os, signal, threading, numpy as np, fast_cluster as fc
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).random((1_500_000, 24), dtype=np.float32)
threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    fc.dbscan(X, 3, 5, metric="manhattan", n_threads={n_threads})
except KeyboardInterrupt:
    print(fc.dbscan(X[:9000], 99, 5, n_threads={n_threads}).n_clusters)
"""
    assert run_python(code) == "1\n"


def test_thread_limits(monkeypatch):
    monkeypatch.delenv("RAYON_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "5,1")
    assert _fast_cluster.default_threads() == 5
    with threadpoolctl.threadpool_limits(1):
        assert _fast_cluster.default_threads() == 1
    monkeypatch.setenv("RAYON_NUM_THREADS", "3")
    assert _fast_cluster.default_threads() == 3


def test_progress_can_be_forced_and_is_otherwise_quiet(capsys):
    fit()
    fit(progress=False)
    assert capsys.readouterr() == ("", "")
    fit(progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "dbscan" in err
    assert "100%" in err


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_slow_call_shows_a_bar_only_in_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with _runner.Runner("fit", None, None) as runner:
        runner.report("linking", 1, 4)
        assert stream.getvalue() == ""
        monkeypatch.setattr(_runner, "_QUIET_SECONDS", 0)
        runner.report("linking", 1, 4)
    assert ("fit: linking" in stream.getvalue()) == is_terminal
