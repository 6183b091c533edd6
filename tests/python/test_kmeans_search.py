"""The default search for many centres or long rows, and the kinds of rows that k-means reads."""

import contextlib
import threading

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from support import blobs
from test_kmeans import assert_consistent, awkward

import fast_cluster as fc

# Floats and bytes, on both sides of the number of neighbouring centres, down to a few rows each.
SHAPES = [(8000, 3, 400), (4000, 20, 120), (3000, 67, 50), (2000, 300, 5), (700, 40, 450)]
# So few long rows get the best of two or four searches.
SHAPES += [(900, 300, 7), (50, 700, 3), (12, 3000, 9)]


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize("kind", ["float32", "grid", "far groups", "outliers", "tiny", "huge"])
def test_it_leads_to_a_fixed_point(n, d, k, kind):
    X = awkward(kind, n, d)
    k = min(k, len(np.unique(X, axis=0)))
    fit = fc.kmeans(X, k, tol=0)
    assert_consistent(fit, X)
    assert fit.converged
    assert fit.n_clusters == k
    for cluster, center in enumerate(fit.centers):
        members = X[fit.labels == cluster].astype(float)
        atol = 1e-11 * np.abs(members).max()
        np.testing.assert_allclose(center, members.mean(axis=0), rtol=0, atol=atol)


@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
def test_it_beats_scikit_learn_with_the_same_bits_on_any_threads(n, d, k, weighted):
    X = blobs(n, d, 30, spread=1)
    rng = np.random.default_rng(0)
    w = rng.lognormal(size=n) * (rng.random(n) < 0.9) if weighted else None
    one, three = (fc.kmeans(X, k, sample_weight=w, n_threads=threads) for threads in (1, 3))
    assert one.centers.tobytes() == three.centers.tobytes()
    assert_consistent(one, X, w)
    assert one.inertia <= KMeans(k, random_state=0).fit(X, sample_weight=w).inertia_


@pytest.mark.parametrize(("d", "k", "spread"), [(8, 300, 1e6), (32, 200, 3), (200, 20, 2)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_it_finds_every_cluster(d, k, spread, metric):
    rng = np.random.default_rng(d)
    truth = spread * rng.normal(size=(k, d))
    X = rng.permutation(truth.repeat(rng.integers(2000 // k + 8, 12_000 // k, k), axis=0))
    X += rng.normal(size=X.shape)
    for seed in range(3):
        assert len(set(fc.kmeans(X, k, metric=metric, seed=seed).predict(truth))) == k


def test_it_misses_no_small_distant_group():
    X = np.random.default_rng(0).normal(size=(30_000, 32))
    truth = np.r_[np.zeros((1, 32)), 500 * np.eye(32)[:3]]
    X[:6] += truth[1:].repeat(2, axis=0)
    for seed in range(3):
        assert len(set(fc.kmeans(X, 4, seed=seed).predict(truth))) == 4


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_about_as_many_distinct_rows_as_clusters(metric):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 40))[rng.integers(90, size=4000)]
    assert fc.kmeans(X, 90, metric=metric).inertia < 1e-20
    with pytest.warns(fc.ConvergenceWarning, match="found 90 clusters"):
        assert fc.kmeans(X, 120, metric=metric).inertia < 1e-20


def test_weights_of_any_size():
    X = blobs(3000, 40, 10)
    w = 10 ** np.random.default_rng(0).uniform(-40, 40, len(X))
    fit = fc.kmeans(X, 80, sample_weight=w)
    assert fit.n_clusters == 80
    assert_consistent(fit, X, w)


def test_costly_steps_end_with_exact_labels():
    X = np.random.default_rng(0).standard_normal((9000, 256), np.float32)
    X *= np.arange(1, 257, dtype=np.float32) ** -0.5
    fit = fc.kmeans(X, 500)
    assert fit.converged
    assert_consistent(fit, X)
    assert fit.inertia <= 1.002 * fc.kmeans(X, 500, init=fit.centers).inertia


@pytest.mark.parametrize("kind", ["float32", "grid", "far groups"])
def test_a_thousand_centres_label_exactly(kind):
    X = awkward(kind, 5000, 32)
    w = np.arange(len(X)) % 7 * 1.0
    assert_consistent(fc.kmeans(X, 1000, sample_weight=w, tol=1), X, w)


@pytest.mark.filterwarnings("ignore::fast_cluster.ConvergenceWarning")
def test_labels_follow_one_centre_of_many():
    truth = 4.0 * np.indices((20, 20)).reshape(2, -1).T
    X = np.concatenate([truth - 1, truth + 1])
    init = truth.copy()
    init[7] += 2.5
    for max_iter in (1, 2):
        fit = fc.kmeans(X, 400, init=init, max_iter=max_iter, tol=0)
        np.testing.assert_array_equal(fit.labels, cdist(X, fit.centers, "sqeuclidean").argmin(1))
        assert_consistent(fit, X)


@pytest.mark.parametrize(("d", "k"), [(2, 9), (8, 40), (40, 12)])
@pytest.mark.parametrize(("gap", "deviation"), [(1e6, 1), (1, 1e-9)])
@pytest.mark.filterwarnings("ignore::fast_cluster.ConvergenceWarning")
def test_lloyd_in_tight_groups_equals_a_plain_loop(d, k, gap, deviation):
    rng = np.random.default_rng(d)
    X = gap * rng.normal(size=(3, d))[rng.integers(3, size=3000)]
    X += deviation * rng.normal(size=X.shape)
    centers = X[:k]
    for _ in range(6):
        labels = cdist(X, centers, "sqeuclidean").argmin(axis=1)
        centers = np.array([c + (X[labels == at] - c).mean(axis=0) for at, c in enumerate(centers)])
    fit = fc.kmeans(X, k, init=X[:k], max_iter=6, tol=0)
    np.testing.assert_allclose(fit.centers, centers, rtol=0, atol=1e-4 * deviation)
    np.testing.assert_array_equal(fit.labels, cdist(X, fit.centers, "sqeuclidean").argmin(axis=1))


def narrow(dtype, n, d):
    X = np.clip(20 * blobs(n, d, 12, spread=1), -127, 127)
    if dtype == "bfloat16":
        return X.astype(pytest.importorskip("ml_dtypes").bfloat16)
    return (X + 127 * dtype.startswith("u")).astype(dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize(("n", "d", "k"), [(900, 3, 5), (3000, 70, 40)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_narrow_rows_give_the_answer_of_float32(dtype, n, d, k, metric):
    X = narrow(dtype, n, d)
    wide = X.astype(np.float32)
    fit, expected = fc.kmeans(X, k, metric=metric), fc.kmeans(wide, k, metric=metric)
    np.testing.assert_array_equal(fit.labels, expected.labels)
    np.testing.assert_allclose(fit.centers, expected.centers, atol=1e-11)
    np.testing.assert_array_equal(fit.predict(X), fit.labels)
    np.testing.assert_array_equal(fit.transform(X[:50]), fit.transform(wide[:50]))


@pytest.mark.filterwarnings("ignore::fast_cluster.ConvergenceWarning")
def test_a_memory_map_too_large_to_copy(tmp_path):
    X = np.random.default_rng(0).integers(0, 256, (70_000, 128), np.uint8)
    np.save(tmp_path / "X.npy", X)
    mapped, options = np.load(tmp_path / "X.npy", mmap_mode="r"), {"init": X[:16], "max_iter": 3}
    fit = fc.kmeans(mapped, 16, **options)
    np.testing.assert_array_equal(fit.labels, fc.kmeans(np.float32(X), 16, **options).labels)
    np.testing.assert_array_equal(fit.predict(mapped), fit.labels)


def test_a_bad_float16_is_named():
    X = narrow("float16", 100, 4)
    fit = fc.kmeans(X, 3)
    X[70, 2] = np.inf
    for call in (lambda: fc.kmeans(X, 3), lambda: fit.predict(X)):
        with pytest.raises(ValueError, match="infinity at row 70, column 2"):
            call()


@pytest.mark.parametrize(("n", "d", "k"), [(20, 3, 2), (3000, 70, 50)])
@pytest.mark.parametrize("options", [{}, {"init": "random", "refine": False}])
def test_a_zero_row_is_at_cosine_distance_one(n, d, k, options):
    X, w = blobs(n, d, 5), np.random.default_rng(0).uniform(1, 2, n)
    X[::4] = 0
    fit = fc.kmeans(X, k, metric="cosine", sample_weight=w, **options)
    distances = np.nan_to_num(cdist(X, fit.centers, "cosine"), nan=1)
    np.testing.assert_allclose(np.linalg.norm(fit.centers, axis=1), 1)
    np.testing.assert_allclose(fit.transform(X), distances, atol=1e-12)
    np.testing.assert_array_equal(fit.labels, distances.argmin(axis=1))
    np.testing.assert_array_equal(fit.predict(X), fit.labels)
    assert fit.inertia == pytest.approx(distances.min(axis=1) @ w)


@pytest.mark.parametrize(("n", "d", "k"), [(3000, 4, 10), (120_000, 2, 8), (3000, 40, 80)])
@pytest.mark.parametrize("options", [{}, {"metric": "cosine"}, {"init": "random"}])
@pytest.mark.filterwarnings("ignore::fast_cluster.ConvergenceWarning")
def test_nan_from_another_thread_gives_an_answer_or_an_error(n, d, k, options):
    clean = blobs(n, d, 10, spread=1)
    for delay in (5e-4, 5e-3):
        for spoilt in (np.s_[::97, 0], np.s_[:]):
            X = clean.copy()
            writer = threading.Timer(delay, X.__setitem__, (spoilt, np.nan))
            writer.start()
            with contextlib.suppress(ValueError):
                fit = fc.kmeans(X, k, **options)
                assert 0 <= fit.labels.min() <= fit.labels.max() < fit.n_clusters
                assert np.isfinite(fit.centers).all()
            writer.join()
