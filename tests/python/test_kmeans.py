"""k-means against scikit-learn, brute force and known answers."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from support import blobs, run_python

import fast_cluster as fc

unconverged = pytest.mark.filterwarnings("ignore::fast_cluster.ConvergenceWarning")

# Both sides of each switch: sorted or not, differences, products or bytes, groups of blocks.
SHAPES = [
    (50, 1, 3),
    (700, 5, 20),
    (3000, 8, 11),
    (5000, 2, 12),
    (6000, 2, 400),
    (4000, 16, 40),
    (4000, 17, 40),
    (3000, 47, 100),
    (3001, 67, 100),
    (1500, 300, 30),
    (4000, 100, 130),
]


def assert_consistent(fit, X, weights=None):
    squared = cdist(X.astype(float).reshape(len(X), -1), fit.centers, "sqeuclidean")
    own = squared[np.arange(len(X)), fit.labels]
    assert (own <= squared.min(axis=1) * (1 + 1e-13)).all()
    np.testing.assert_array_equal(fit.predict(X), fit.labels)
    total = own.sum() if weights is None else own @ weights
    assert fit.inertia == pytest.approx(total, rel=1e-9, abs=0)


@unconverged
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("max_iter", [1, 4, 60])
def test_lloyd_equals_scikit_learn(n, d, k, weighted, max_iter):
    X = blobs(n, d, max(k // 3, 2), seed=n, spread=1.5)
    w = np.random.default_rng(1).uniform(0.1, 3, n) if weighted else None
    peer = KMeans(k, init=X[:k], n_init=1, max_iter=max_iter, tol=0).fit(X, sample_weight=w)
    fit = fc.kmeans(X, k, init=X[:k], max_iter=max_iter, tol=0, sample_weight=w)
    np.testing.assert_array_equal(fit.labels, peer.labels_)
    np.testing.assert_allclose(fit.centers, peer.cluster_centers_, atol=1e-10)
    assert fit.inertia == pytest.approx(peer.inertia_, rel=1e-10)
    assert fit.n_iter <= max_iter


def awkward(kind, n, d):
    rng = np.random.default_rng(n)
    X = blobs(n, d, 6, seed=d)
    if kind == "float32":
        return X.astype(np.float32)
    if kind == "grid":
        return np.round(X * (8 if d < 3 else 0.5))
    if kind == "far groups":
        return X + 1e9 * rng.integers(3, size=(n, 1))
    if kind == "outliers":
        X[rng.integers(n, size=3)] *= np.array([[1e8], [1e30], [1e90]])
        return X
    return X * {"tiny": 1e-95, "huge": 1e95}[kind]


@pytest.mark.parametrize(
    ("n", "d", "k"), [(60, 2, 4), (2500, 2, 30), (1500, 20, 15), (1200, 130, 32)]
)
@pytest.mark.parametrize("kind", ["float32", "grid", "far groups", "outliers", "tiny", "huge"])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_converged_fit_is_a_fixed_point(n, d, k, kind, init):
    X = awkward(kind, n, d)
    fit = fc.kmeans(X, k, init=init, refine=init != "random", tol=0)
    assert_consistent(fit, X)
    assert fit.converged
    assert fit.sizes.min() > 0
    assert fit.n_clusters == k
    for cluster, center in enumerate(fit.centers):
        members = X[fit.labels == cluster].astype(float)
        atol = 1e-11 * np.abs(members).max()
        np.testing.assert_allclose(center, members.mean(axis=0), rtol=0, atol=atol)


@unconverged
@pytest.mark.parametrize("d", [2, 20, 140])
@pytest.mark.parametrize("n", [5, 3000])
def test_ties_go_to_the_lowest_centre(d, n):
    rng = np.random.default_rng(d)
    centers = np.unique(rng.integers(0, 4, (40, d)) * 2.0, axis=0)
    fit = fc.kmeans(centers, len(centers), init=centers)
    X = (centers[rng.integers(len(centers), size=(2, n))]).mean(axis=0)
    np.testing.assert_array_equal(fit.predict(X), cdist(X, centers, "sqeuclidean").argmin(axis=1))


@pytest.mark.parametrize(
    "X",
    [1.7e9 + np.array([0, 1, 2, 10, 11, 12]), np.float32(5e6 + np.array([0, 1, 2, 20, 21, 22]))],
)
def test_far_from_the_origin(X):
    fit = fc.kmeans(X, 2)
    assert fit.sizes.tolist() == [3, 3]
    assert fit.inertia == 4
    assert_consistent(fit, X)


def test_long_float32_sums():
    fit = fc.kmeans(np.full(300_000, 1000.1, np.float32), 1)
    assert fit.centers.tolist() == [[float(np.float32(1000.1))]]
    assert fit.inertia == 0


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_weightless_row_is_labelled_but_absent(init):
    for seed in range(10):
        fit = fc.kmeans([0, 1, 10, 11, 500], 2, init=init, sample_weight=[1, 1, 1, 1, 0], seed=seed)
        assert sorted(fit.centers[:, 0]) == [0.5, 10.5]
        assert fit.labels[4] == fit.labels[3]


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"metric": "cosine"}])
def test_weights_repeat_rows(options):
    X = blobs(2000, 4, 8)
    w = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = fc.kmeans(X, 15, init=X[:15], sample_weight=w, tol=0, **options)
    repeated = fc.kmeans(X.repeat(w, axis=0), 15, init=X[:15], tol=0, **options)
    np.testing.assert_allclose(weighted.centers, repeated.centers, atol=1e-12)
    assert weighted.inertia == pytest.approx(repeated.inertia)


def test_a_heavy_row_leaves_no_trace_in_the_cluster_that_it_left():
    X, w = np.array([0.1, 0.2, 0.3, 6, 7.0]), np.array([1, 1, 1, 1e20, 1e40])
    fit = fc.kmeans(X, 3, init=[5, 7.5, 99], sample_weight=w)
    np.testing.assert_allclose(np.sort(fit.centers[:, 0]), [0.2, 6, 7], rtol=1e-12)
    assert_consistent(fit, X, w)


def test_an_empty_cluster_is_refilled():
    fit = fc.kmeans([0, 1, 10, 11], 3, init=[0, 10, 99])
    assert fit.sizes.min() == 1
    assert fit.inertia == 0.5
    X = blobs(2000, 3, 5)
    assert fc.kmeans(X, 20, init=np.full((20, 3), 1e6)).sizes.min() > 0


def test_a_refill_looks_past_many_copies_of_the_farthest_row():
    centers = 10.0 * np.arange(298)
    X = np.concatenate([np.full(280, 4.0), centers, centers + 1])
    with pytest.warns(fc.ConvergenceWarning):
        fit = fc.kmeans(X, 300, init=[*centers, 1e6, 2e6], max_iter=1)
    assert fit.centers[-2:, 0].tolist() == [4, 1]


@pytest.mark.parametrize("init", ["k-means++", "random", [0, 1, 2, 3]])
@pytest.mark.parametrize("copies", [6, 60_000])
def test_fewer_distinct_rows_than_k(init, copies):
    X = np.repeat([0.1, 0.7], copies)
    with pytest.warns(fc.ConvergenceWarning, match="found 2 clusters"):
        fit = fc.kmeans(X, 4, init=init)
    assert sorted(fit.centers[:, 0]) == [0.1, 0.7]
    assert fit.sizes.tolist() == [copies] * 2
    assert fit.inertia == 0
    assert fit.converged
    assert fit.n_iter <= 3


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_directions_than_k(init):
    X = np.tile([[1.0, 3.0, 0.7], [-2, 1, 5]], (50, 1)) * np.linspace(0.1, 9, 100)[:, None]
    with pytest.warns(fc.ConvergenceWarning, match="found 2 clusters"):
        assert fc.kmeans(X, 4, init=init, metric="cosine").converged


def test_it_does_not_stop_early():
    X = np.concatenate([np.linspace(0, 1, 200), 1e4 + np.linspace(0, 1, 200)])
    assert fc.kmeans(X, 3, init=[0, 0.01, 1e4]).inertia == pytest.approx(21.04, abs=0.01)


def test_max_iter_counts_updates():
    X = blobs(500, 2, 3)
    for max_iter in (0, 2):
        with pytest.warns(fc.ConvergenceWarning, match=f"max_iter={max_iter}"):
            fit = fc.kmeans(X, 9, init=X[:9], max_iter=max_iter)
        assert fit.n_iter == max_iter
        assert not fit.converged
        assert np.array_equal(fit.centers, X[:9]) == (max_iter == 0)
        assert_consistent(fit, X)


def test_mixed_dtypes():
    X = np.random.default_rng(0).integers(0, 255, (300, 3))
    for trained in (np.float32, np.float64, np.uint8):
        fit = fc.kmeans(X.astype(trained), 5)
        assert fit.centers.dtype == np.float64
        assert fit.labels.dtype == np.int32
        for new in (np.float32, np.float64, np.uint8):
            np.testing.assert_array_equal(fit.predict(X.astype(new)), fit.labels)


@pytest.mark.parametrize(("d", "k"), [(3, 5), (150, 30)])
def test_spherical_equals_a_plain_loop(d, k):
    X = blobs(1500, d, 8, spread=1)
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    fit, centers = fc.kmeans(X, k, init=X[:k], metric="cosine", tol=0), unit[:k]
    for _ in range(fit.n_iter):
        centers = np.eye(k)[(unit @ centers.T).argmax(axis=1)].T @ unit
        centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    distances = cdist(X, centers, "cosine")
    np.testing.assert_allclose(fit.centers, centers, atol=1e-12)
    np.testing.assert_allclose(fit.transform(X), distances, atol=1e-12)
    np.testing.assert_array_equal(fit.predict(7 * X), distances.argmin(axis=1))
    assert fit.inertia == pytest.approx(distances.min(axis=1).sum())


def test_opposite_rows_have_a_unit_centre():
    fit = fc.kmeans([[1, 0], [-1, 0]], 1, metric="cosine")
    assert np.abs(fit.centers).tolist() == [[1, 0]]
    assert fit.inertia == 2


def test_standardize():
    X = blobs(600, 3, 4) * [1e-3, 1, 1e5]
    scales = X.std(axis=0)
    fit = fc.kmeans(X, 4, init=X[:4], standardize=True)
    plain = fc.kmeans(X / scales, 4, init=X[:4] / scales)
    np.testing.assert_allclose(fit.centers, plain.centers * scales)
    np.testing.assert_allclose(fit.transform(X), cdist(X / scales, plain.centers))
    np.testing.assert_array_equal(fit.predict(X), plain.labels)
    assert fit.inertia == pytest.approx(plain.inertia)


def test_transform_and_empty_input():
    X = blobs(333, 7, 5)
    fit = fc.kmeans(X, 70)
    np.testing.assert_allclose(fit.transform(X), cdist(X, fit.centers), atol=1e-13)
    assert fit.transform(X[:0]).shape == (0, 70)
    assert fit.predict(X[:0]).shape == (0,)


def test_restarts_keep_the_best():
    X = blobs(1000, 2, 30, spread=20)
    inertias = [fc.kmeans(X, 30, init="random", refine=False, n_init=n).inertia for n in (1, 4, 30)]
    assert inertias[0] >= inertias[1] >= inertias[2]
    assert inertias[2] < inertias[0]


@pytest.mark.parametrize(("n", "d", "k"), [(120_000, 3, 14), (8000, 100, 48)])
def test_the_same_bits_at_any_thread_count(n, d, k):
    X = blobs(n, d, k, spread=2)
    one, three = (fc.kmeans(X, k, seed=5, n_threads=threads) for threads in (1, 3))
    assert one.centers.tobytes() == three.centers.tobytes()
    assert one.inertia == three.inertia
    assert_consistent(three, X)


def test_every_instruction_set_gives_the_same_labels():
    code = """
import numpy as np, fast_cluster as fc
for d in (3, 20, 140):
    X = np.random.default_rng(d).normal(size=(2000, d))
    print(fc.kmeans(X, 30, init=X[:30], tol=0).labels.tolist())
"""
    assert len({run_python(code, FAST_CLUSTER_SIMD=name) for name in ("", "avx2", "baseline")}) == 1


def test_pickle_and_damaged_states():
    X = blobs(100, 2, 3)
    fit = fc.kmeans(X, 3, standardize=True)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.labels)
    assert "n_clusters=3" in repr(fit)
    for damage in (np.full((3, 2), np.nan), np.zeros((0, 2)), np.zeros((3, 5)), "text"):
        with pytest.raises(ValueError, match="model"):
            fc.KMeansResult(fit._state | {"scaled_centers": damage}, fit._schema).predict(X)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 5}, ValueError, "k must be at most the number of rows, 4, but is 5"),
        ({"k": 2.0}, TypeError, "k must be an integer"),
        ({"init": np.ones((3, 2))}, ValueError, r"init must have shape \(2, 2\)"),
        ({"init": np.ones((2, 2, 1))}, ValueError, "init must be centres by columns"),
        ({"init": [[0, 1], [np.nan, 1]]}, ValueError, "init has a missing value"),
        ({"init": "best"}, ValueError, "init must be"),
        ({"init": np.zeros((2, 2)), "metric": "cosine"}, ValueError, "row 0 of init is all zero"),
        ({"sample_weight": [1, 1, -1, 1]}, ValueError, "non-negative"),
        ({"sample_weight": [0, 0, 0, 0]}, ValueError, "all zero"),
        ({"metric": "manhattan"}, ValueError, "euclidean or cosine"),
        ({"tol": np.nan}, ValueError, "tol must be"),
        ({"n_init": 0}, ValueError, "n_init must be"),
        ({"n_init": 2**60}, MemoryError, "centres"),
        ({"refine": 1}, TypeError, "refine must be"),
        ({"X": [[0, 0], [0, 0]], "metric": "cosine"}, ValueError, "X is all zero"),
        ({"X": [0, 1e200, 5e200]}, ValueError, "rescale"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        fc.kmeans(**{"X": np.arange(1, 9).reshape(4, 2), "k": 2} | options)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e200])
@pytest.mark.parametrize("rows", [[70_001], slice(70_001, None), slice(None)])
@pytest.mark.parametrize("d", [2, 9])
def test_predict_names_the_first_bad_row_among_many(value, rows, d):
    X = blobs(150_000, d, 3)
    fit = fc.kmeans(X[:100], 3)
    X[rows, 1] = value
    with pytest.raises(ValueError, match=f"at row {np.arange(len(X))[rows][0]}, column 1"):
        fit.predict(X)
