"""Online k-means against a plain loop."""

import copy
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import blobs

import fast_cluster as fc


def plain_loop(X, start, forget, weights=None):
    centers, counts = start.astype(float), np.zeros(len(start))
    for x, w in zip(X.astype(float), np.ones(len(X)) if weights is None else weights, strict=True):
        if w == 0:
            continue
        j = ((centers - x) ** 2).sum(axis=1).argmin()
        counts[j] += w
        if forget is None:
            centers[j] += (x - centers[j]) / (counts[j] / w)
        else:
            centers[j] += (forget if w == 1 else 1 - (1 - forget) ** w) * (x - centers[j])
    return centers, counts


def assert_same_state(a, b):
    np.testing.assert_equal(a._get_state(), b._get_state())


@pytest.mark.parametrize(
    ("d", "k"), [(1, 1), (3, 5), (16, 32), (9, 70), (30, 150), (101, 65), (150, 7), (150, 20)]
)
@pytest.mark.parametrize("forget", [None, 0.05, 1.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_rules_as_written(d, k, forget, dtype):
    X = blobs(900, d, 6, spread=1).astype(dtype)
    stream = fc.OnlineKMeans(k, forget=forget, init=X[-k:]).update(X)
    centers, counts = plain_loop(X, X[-k:], forget)
    np.testing.assert_array_equal(stream.centers, centers)
    np.testing.assert_array_equal(stream.counts, counts)
    assert stream.n_seen == len(X)

    w = np.random.default_rng(0).choice([0, 0.3, 1, 4], len(X))
    stream = fc.OnlineKMeans(k, forget=forget, init=X[-k:]).update(X, sample_weight=w)
    centers, counts = plain_loop(X, X[-k:], forget, w)
    np.testing.assert_allclose(stream.centers, centers, atol=1e-12)
    np.testing.assert_array_equal(stream.counts, counts)
    nearest = ((X[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(stream.predict(X), nearest)


@pytest.mark.parametrize(("d", "k"), [(2, 40), (200, 9), (200, 40)])
def test_ties_and_far_groups(d, k):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (500, d)) + 1e9 * rng.integers(0, 3, (500, 1))
    stream = fc.OnlineKMeans(k, forget=1, init=X[:k]).update(X)
    np.testing.assert_array_equal(stream.centers, plain_loop(X, X[:k], 1)[0])


@pytest.mark.parametrize(("d", "k"), [(3, 4), (130, 5), (130, 33)])
@pytest.mark.parametrize("forget", [None, 0.1])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_chunks_pickles_and_looks_change_nothing(d, k, forget, init):
    X, rng = blobs(2000, d, k), np.random.default_rng(0)
    w = rng.choice([0, 1, 2.5], len(X), p=[0.1, 0.6, 0.3])
    whole = fc.OnlineKMeans(k, forget=forget, init=init, seed=3).update(X, sample_weight=w)
    pieces = fc.OnlineKMeans(k, forget=forget, init=init, seed=3)
    for at, rows in enumerate(np.split(np.arange(len(X)), np.sort(rng.integers(0, 2000, 150)))):
        pieces = pickle.loads(pickle.dumps(pieces.update(X[rows], sample_weight=w[rows])))
        if at % 40 == 39:
            assert pieces.centers.shape == (k, d)
    assert_same_state(whole, pieces)
    assert whole.counts.sum() == w.sum()


@pytest.mark.parametrize("repeats", [1, 400])
def test_the_start_of_a_stream(repeats):
    stream = fc.OnlineKMeans(2)
    for x in [100, 101, 200, 201] * repeats:
        stream.update([x])
    np.testing.assert_allclose(np.sort(stream.centers[:, 0]), [100.5, 200.5])


def test_it_is_usable_after_k_rows():
    stream = fc.OnlineKMeans(3).update([]).update([[0, 0], [5, 5]]).update([])
    with pytest.raises(ValueError, match=r"needs k=3 rows .* has seen 2"):
        stream.predict([[0, 0]])
    assert sorted(stream.update([[9, 0]]).predict([[0, 0], [5, 5], [9, 0]])) == [0, 1, 2]
    assert repr(stream) == "OnlineKMeans(k=3, forget=None, n_seen=3)"


@pytest.mark.parametrize("forget", [None, 0.5])
def test_a_constant_start_wastes_no_centre(forget):
    stream = fc.OnlineKMeans(3, forget=forget).update(np.full(2000, 7.0))
    assert stream.centers.tolist() == [[7]] * 3
    assert stream.counts.tolist() == [2000, 0, 0]
    assert stream.update([20, 7, -9, 22]).centers.tolist() == [[7], [21], [-9]]


def test_memory_is_constant():
    X, stream = blobs(5000, 4, 5), fc.OnlineKMeans(5)
    assert len({len(pickle.dumps(stream.update(X))) for _ in range(4)}) == 1
    assert len(pickle.dumps(stream)) < 1500


@pytest.mark.parametrize("n_before", [0, 10, 2000])
def test_a_refused_chunk_changes_nothing(n_before):
    X = blobs(3000, 2, 3)
    stream = fc.OnlineKMeans(3).update(X[:n_before])
    before = copy.deepcopy(stream)
    with pytest.raises(ValueError, match="row 3000"):
        stream.update(np.vstack([X, [[0, np.nan]]]))
    with pytest.raises(ValueError, match="non-negative"):
        stream.update(X[:2], sample_weight=[1, -1])
    if n_before:
        with pytest.raises(ValueError, match="3 columns"):
            stream.update(np.ones((4, 3)))
    assert_same_state(stream, before)
    assert stream._schema == before._schema


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_an_interrupted_chunk_changes_nothing():
    X = blobs(2_000_000, 1, 3)
    stream = fc.OnlineKMeans(100_000, init=X[:100_000])
    before = copy.deepcopy(stream)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            stream.update(X)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert_same_state(stream, before)


def test_threads_take_turns():
    X, stream = blobs(3000, 4, 5), fc.OnlineKMeans(5)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: stream.update(X).predict(X), range(20)))
    assert stream.n_seen == stream.counts.sum() == 20 * len(X)


@pytest.mark.parametrize(
    "damage",
    [
        {"k": 4},
        {"k": -1},
        {"n_columns": 0},
        {"n_spare": 3},
        {"forget": 2.0},
        {"rows": np.full(6, np.nan)},
        {"rows": "text"},
        {"weights": -np.ones(3)},
    ],
)
def test_a_damaged_state_is_refused(damage):
    state, schema = fc.OnlineKMeans(3).update(blobs(2000, 2, 3))._snapshot()
    with pytest.raises(ValueError, match=r"stream|model|forget"):
        fc.OnlineKMeans._from_state(state | damage, schema)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be"),
        ({"forget": 0}, "forget must be"),
        ({"forget": 1.5}, "forget must be"),
        ({"init": [[0, 1]]}, "init must have shape"),
        ({"init": [0, np.inf]}, "init has infinity"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fc.OnlineKMeans(**{"k": 2} | options)


def test_first_rows_too_small_to_square_are_refused():
    with pytest.raises(ValueError, match="rescale"):
        fc.OnlineKMeans(2).update(1e-200 * np.arange(2000))
