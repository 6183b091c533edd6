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


class Logger:
    def __init__(self):
        self.text = ""

    def write(self, text):
        self.text += text

    def flush(self):
        pass


class BrokenPipe(Logger):
    def isatty(self):
        return True

    def write(self, text):
        raise BrokenPipeError


def closed():
    with io.TextIOWrapper(io.BytesIO()) as stream:
        return stream


@pytest.mark.parametrize("progress", [None, True])
@pytest.mark.parametrize("make", [lambda: None, closed, Logger, BrokenPipe, object])
def test_no_state_of_stderr_stops_a_call(monkeypatch, make, progress):
    stream = make()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_runner, "_QUIET_SECONDS", 0)
    with _runner.Runner("fit", None, progress) as runner:
        runner.report("linking", 1, 4)
    assert fc.kmeans([0, 1, 9], 2, progress=progress).n_clusters == 2
    if make is Logger:
        assert ("fit: linking" in stream.text) == bool(progress)


def test_an_error_gives_its_row_and_column():
    with pytest.raises(ValueError, match="row 1, column 0") as caught:
        fc.kmeans([[0, 1], [float("nan"), 2]], 1)
    assert (caught.value.row, caught.value.column) == (1, 0)


# `during` runs where a signal handler would, at the first look for signals of a long update.
STREAM_IN_USE = """
import os, signal, threading, numpy as np, fast_cluster as fc
from fast_cluster._runner import Runner
X = np.random.default_rng(0).random((100_000, 16))
stream = fc.{}.update(X[:5000])

def update_with(during):
    pending = [during]
    Runner.report = lambda *_: pending and pending.pop()()
    rows = X
    while pending:
        global n_before
        n_before = stream.n_seen
        stream.update(rows)
        rows = np.r_[rows, rows]
"""
STREAMS = pytest.mark.parametrize("stream", ["BirchTree()", "OnlineKMeans(100)"])


@needs_posix
@STREAMS
def test_a_signal_handler_saves_the_stream_as_it_was_before_the_update(stream, tmp_path):
    code = f"""
def handler(*_):
    stream.save({str(tmp_path / "stream")!r})
    try:
        stream.update(X[:1])
    except RuntimeError as error:
        print(error)
signal.signal(signal.SIGTERM, handler)
update_with(lambda: signal.raise_signal(signal.SIGTERM))
print(fc.load({str(tmp_path / "stream")!r}).n_seen == n_before < stream.n_seen)
"""
    refusal, is_right = run_python(STREAM_IN_USE.format(stream) + code).splitlines()
    assert "may read or save it, but not change it" in refusal
    assert is_right == "True"


@needs_posix
@STREAMS
def test_a_child_forked_during_an_update_can_go_on(stream):
    code = """
turns = threading.Barrier(2)
thread = threading.Thread(target=update_with, args=(lambda: (turns.wait(), turns.wait()),))
thread.start()
turns.wait()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(stream.update(X[:9]).update(X[:9000]).n_seen != n_before + 9009)
turns.wait()
print(os.wait()[1])
"""
    assert run_python(STREAM_IN_USE.format(stream) + code) == "0\n"
