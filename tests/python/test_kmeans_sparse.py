"""k-means on sparse rows, against the same rows written out."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import fast_cluster as fc
from fast_cluster.sklearn import KMeans

pytestmark = pytest.mark.filterwarnings("ignore:.*max_iter")
both_metrics = pytest.mark.parametrize("metric", ["euclidean", "cosine"])


def documents(n: int = 600, d: int = 1203, n_topics: int = 6, seed: int = 0) -> Any:
    """Row i has eight of the 20 words of topic ``i % n_topics``, and four of any."""
    rng = np.random.default_rng(seed)
    words = rng.choice(d, (n_topics, 20), replace=False)[np.arange(n) % n_topics]
    columns = np.hstack([rng.permuted(words, axis=1)[:, :8], rng.integers(d, size=(n, 4))])
    entries = rng.uniform(0.5, 1.5, 12 * n), (np.repeat(np.arange(n), 12), columns.ravel())
    return sparse.csr_array(entries, shape=(n, d))


def with_zero_rows(X: Any) -> Any:
    return sparse.vstack([X, sparse.csr_array((5, X.shape[1]))], format="csr")


def assert_same_fit(X: Any, k: int, **options: Any) -> None:
    fit, dense = fc.kmeans(X, k, **options), fc.kmeans(X.toarray(), k, **options)
    assert_array_equal(fit.labels, dense.labels)
    assert_allclose(fit.centers, dense.centers, rtol=1e-10, atol=1e-12 * abs(dense.centers).max())
    assert (fit.n_iter, fit.converged) == (dense.n_iter, dense.converged)
    assert fit.inertia == pytest.approx(dense.inertia, rel=1e-8)
    assert_array_equal(fit.predict(X), fit.labels)
    assert_allclose(fit.transform(X), fit.transform(X.toarray()), rtol=1e-11)


@both_metrics
@pytest.mark.parametrize("k", [1, 7, 30])
@pytest.mark.parametrize("max_iter", [0, 2, 300])
def test_a_given_start_takes_the_dense_steps(metric: str, k: int, max_iter: int) -> None:
    X = with_zero_rows(documents())
    assert_same_fit(X, k, init=X[:k], metric=metric, max_iter=max_iter, tol=0)


@both_metrics
@pytest.mark.parametrize("standardize", [False, True])
def test_weights_and_signs(metric: str, standardize: bool) -> None:
    X, rng = with_zero_rows(documents()), np.random.default_rng(1)
    X.data *= rng.choice([-1, 1], X.nnz)
    weights = rng.integers(4, size=X.shape[0]) * rng.random(X.shape[0])
    init = rng.normal(0, 0.01, (40, X.shape[1]))
    assert_same_fit(X, 40, init=init, metric=metric, sample_weight=weights, standardize=standardize)


def test_empty_clusters_are_refilled() -> None:
    X = documents()
    assert_same_fit(X, 5, init=X[[0, 0, 1, 1, 1]])


def test_random_starts_are_the_dense_ones() -> None:
    assert_same_fit(documents(), 9, init="random", refine=False, n_init=3, seed=4)


@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_any_magnitude(scale: float) -> None:
    X = documents() * scale
    assert_same_fit(X, 6, init=X[:6])
    assert adjusted_rand_score(fc.kmeans(X, 6).labels, np.arange(600) % 6) == 1


def test_a_column_far_from_zero() -> None:
    X = sparse.hstack([documents(), np.full((600, 1), 1e9)], format="csr")
    assert_same_fit(X, 8, init=X[:8])
    assert adjusted_rand_score(fc.kmeans(X, 6).labels, np.arange(600) % 6) == 1


def test_a_row_of_huge_weight() -> None:
    X, weights = documents(), np.r_[2.0**70, np.ones(599)]
    assert_same_fit(X, 6, init=X[:6], sample_weight=weights)


@pytest.mark.parametrize("k", [10, 100])
def test_ties_go_to_the_lowest_centre(k: int) -> None:
    X = documents(n_topics=50).sign()
    fit = fc.kmeans(X, k, init=X[:k], max_iter=0)
    assert_array_equal(fit.labels, cdist(X.toarray(), fit.centers, "sqeuclidean").argmin(axis=1))


@both_metrics
@pytest.mark.parametrize("init", ["k-means++", "random", "rows"])
@pytest.mark.parametrize("k", [6, 40])
def test_the_search_finds_the_topics(metric: str, init: str, k: int) -> None:
    X = documents(2000, 3000, k)
    start = X[: k * k : k] if init == "rows" else init
    fit = fc.kmeans(with_zero_rows(X), k, init=start, refine=True, metric=metric)
    assert adjusted_rand_score(fit.labels[:2000], np.arange(2000) % k) == 1
    assert_array_equal(fit.labels, fit.predict(with_zero_rows(X).toarray()))


@both_metrics
def test_seeds_are_distinct_rows_with_weight(metric: str) -> None:
    X, weights = with_zero_rows(documents()), np.r_[np.ones(20), np.zeros(585)]
    fit = fc.kmeans(X, 20, refine=False, max_iter=0, sample_weight=weights, metric=metric)
    assert sorted(fit.labels[:20]) == list(range(20))
    assert fit.inertia == 0


@both_metrics
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_rows_than_clusters(metric: str, init: str) -> None:
    X = documents()[np.arange(300) % 3]
    with pytest.warns(UserWarning, match="distinct"):
        fit = fc.kmeans(X, 5, metric=metric, init=init)
    assert fit.sizes.tolist() == [100] * 3
    assert fit.inertia == pytest.approx(0, abs=1e-20)


def test_a_matrix_of_zeros() -> None:
    X = sparse.csr_array((300, 3000))
    with pytest.warns(UserWarning, match="distinct"):
        assert fc.kmeans(X, 2).sizes.tolist() == [300]
    with pytest.raises(ValueError, match="all zero"):
        fc.kmeans(X, 2, metric="cosine")


@both_metrics
def test_the_same_bits_at_any_thread_count(metric: str) -> None:
    X = documents(20_000, 5000, 30)
    one, many = (fc.kmeans(X, 50, metric=metric, n_threads=n) for n in (1, 3))
    assert_array_equal(one.centers, many.centers)
    assert one.inertia == many.inertia


def test_rows_too_wide_to_write_out() -> None:
    X = documents(20_000, 4_000_000, 3)
    for labels in (
        fc.kmeans(X, 3).labels,
        fc.OnlineKMeans(3).update(X[:500]).update(X[500:]).predict(X),
        KMeans(3, random_state=0).fit(X).predict(X),
    ):
        assert adjusted_rand_score(labels, np.arange(20_000) % 3) == 1


def test_refusals() -> None:
    with pytest.raises(ValueError, match="max_size need dense rows"):
        fc.kmeans(documents(), 6, max_size=100)
    with pytest.raises(MemoryError, match="centres"):
        fc.kmeans(sparse.eye_array(5000, 2**31), 5000)


def test_choose_k_and_the_estimator() -> None:
    X = documents()
    assert fc.choose_k(X, range(4, 9), metric="cosine").k == 6
    model, dense = (KMeans(8, init=X[:8].toarray()).fit(rows) for rows in (X, X.toarray()))
    assert_array_equal(model.labels_, dense.labels_)
    assert model.n_iter_ == dense.n_iter_
    assert model.score(X) == pytest.approx(-dense.inertia_)


@pytest.mark.parametrize("forget", [None, 0.3, 1.0])
@pytest.mark.parametrize("d", [200, 1203])
def test_a_stream_follows_the_dense_rule(forget: float | None, d: int) -> None:
    X = with_zero_rows(documents(1500, d))
    weights = np.random.default_rng(2).integers(3, size=1505)
    stream, dense = (fc.OnlineKMeans(7, init=X[:7], forget=forget) for _ in range(2))
    dense.update(X.toarray(), sample_weight=weights)
    stream.update(X[:900], sample_weight=weights[:900])
    stream.update(X[900:950].toarray(), sample_weight=weights[900:950])
    stream.update(X[950:], sample_weight=weights[950:])
    assert_array_equal(stream.counts, dense.counts)
    assert_allclose(stream.centers, dense.centers, atol=1e-12)
    assert_array_equal(stream.predict(X), stream.predict(X.toarray()))


@pytest.mark.parametrize("forget", [None, 0.01])
def test_a_stream_ignores_chunks_and_checkpoints(forget: float | None, tmp_path: Path) -> None:
    X = documents(1500)
    stream = fc.OnlineKMeans(6, forget=forget).update(X[:3].toarray())
    for first, last in [(3, 4), (4, 700), (700, 1100), (1100, 1101), (1101, 1500)]:
        rows = X[first:last]
        stream.update(rows.toarray() if first == 4 else rows).save(tmp_path / "stream")
        stream = pickle.loads(pickle.dumps(fc.load(tmp_path / "stream")))
    assert_array_equal(stream.centers, fc.OnlineKMeans(6, forget=forget).update(X).centers)
    assert stream.counts.tolist() == [250] * 6


def test_a_stream_keeps_spare_centres_for_new_rows() -> None:
    X = documents()[np.r_[np.arange(1100) % 2, 2, 2, 0]]
    stream = fc.OnlineKMeans(4).update(X)
    assert sorted(stream.counts) == [0, 2, 550, 551]
    assert_array_equal(stream.centers[stream.predict(X)], X.toarray())
