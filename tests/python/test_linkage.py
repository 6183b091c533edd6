import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from support import blobs, run_python

import fast_cluster as fc

ANY_METRIC = ["single", "complete", "average", "weighted"]
EUCLIDEAN = ["centroid", "median", "ward"]
METHODS = ANY_METRIC + EUCLIDEAN
SCIPY_NAMES = {"manhattan": "cityblock"}


def assert_same_tree(tree, Z, rtol=1e-9):
    np.testing.assert_allclose(tree.Z[:, 2], Z[:, 2], rtol=rtol)
    np.testing.assert_array_equal(tree.Z[:, [0, 1, 3]], Z[:, [0, 1, 3]])


def distances_from_union(method, x, y, between, m, k, sizes):
    """From the union of clusters of sizes m and k, whose own distances are x and y."""
    return {
        "single": lambda: np.minimum(x, y),
        "complete": lambda: np.maximum(x, y),
        "average": lambda: (m * x + k * y) / (m + k),
        "weighted": lambda: (x + y) / 2,
        "centroid": lambda: (m * x + k * y) / (m + k) - m * k * between / (m + k) ** 2,
        "median": lambda: (x + y) / 2 - between / 4,
        "ward": lambda: ((m + sizes) * x + (k + sizes) * y - sizes * between) / (m + k + sizes),
    }[method]()


def assert_each_merge_is_closest(tree, distances, method):
    """Replays the merges on a full matrix, by the textbook's update formulas."""
    is_squared = method in EUCLIDEAN
    D = squareform(distances) ** (2 if is_squared else 1)
    n = len(D)
    np.fill_diagonal(D, np.inf)
    sizes, slots, lows = np.ones(n), list(range(n)), D.min(axis=1)
    for left, right, height, size in tree.Z:
        a, b = slots[int(left)], slots[int(right)]
        x, y, between, m, k = D[a], D[b], D[a, b], sizes[a], sizes[b]
        for value in (between, height**2 if is_squared else height):
            assert abs(value - lows.min()) <= 1e-9 * value + 1e-14
        assert size == m + k
        union = distances_from_union(method, x, y, between, m, k, sizes)
        union[[a, b]] = np.inf
        is_stale = np.isfinite(lows) & (union > lows) & ((x == lows) | (y == lows))
        is_stale[[a, b]] = True
        D[a], D[:, a], D[b], D[:, b], sizes[a] = union, union, np.inf, np.inf, size
        lows = np.minimum(lows, union)
        lows[is_stale] = D[is_stale].min(axis=1)
        slots.append(a)


def great_circles(X):
    latitude, longitude = np.radians(X).T
    i, j = np.triu_indices(len(X), 1)
    across = np.cos(latitude[i]) * np.cos(latitude[j])
    along = np.sin((longitude[i] - longitude[j]) / 2) ** 2
    half = np.sin((latitude[i] - latitude[j]) / 2) ** 2 + across * along
    return 2 * 6371.0088 * np.arcsin(np.sqrt(half))


# The shapes reach the square, the table, the tree, the scan, and members with each index.
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("n", "d"),
    [
        (2, 1),
        (3, 2),
        (65, 5),
        (1300, 1),
        (1500, 2),
        (1500, 8),
        (1600, 15),
        (700, 70),
        (2000, 70),
        (90, 900),
    ],
)
def test_scipys_tree(method, n, d):
    X = blobs(n, d, 6, seed=n)
    assert_same_tree(fc.linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", ANY_METRIC)
@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine", "correlation"])
@pytest.mark.parametrize(("n", "d"), [(1100, 4), (400, 40), (900, 40)])
def test_scipys_tree_under_other_metrics(method, metric, n, d):
    X = blobs(n, d, 6)
    distances = pdist(X, SCIPY_NAMES.get(metric, metric))
    tree = fc.linkage(X, method, metric=metric)
    if metric == "chebyshev":
        # Two pairs can share their largest difference, so even random rows have ties.
        assert_each_merge_is_closest(tree, distances, method)
    else:
        assert_same_tree(tree, hierarchy.linkage(distances, method), rtol=1e-6)


@pytest.mark.parametrize("method", ANY_METRIC)
@pytest.mark.parametrize("metric", ["hamming", "jaccard", "gower"])
@pytest.mark.parametrize("n", [150, 780])
def test_metrics_without_coordinates(method, metric, n):
    X = (np.random.default_rng(0).random((n, 30)) < 0.4).astype(float)
    distances = pdist(X, "hamming" if metric == "gower" else metric)
    assert_each_merge_is_closest(fc.linkage(X, method, metric=metric), distances, method)


@pytest.mark.parametrize("method", ["average", "complete"])
def test_many_rows_in_many_dimensions(method):
    """Enough for the table to guess rows in batches, and to drop some of them."""
    X = blobs(4200, 130, 6)
    Z = fc.linkage(fc.distances(X, condensed=True), method, metric="precomputed").Z
    assert_same_tree(fc.linkage(X, method), Z)


@pytest.mark.parametrize("method", ANY_METRIC)
def test_great_circles(method):
    X = np.random.default_rng(0).uniform([-90, -180], [90, 180], (1100, 2))
    Z = hierarchy.linkage(great_circles(X), method)
    assert_same_tree(fc.linkage(X, method, metric="haversine_km"), Z)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "d"), [(2, 2), (90, 3), (2600, 20)])
def test_given_distances(method, n, d):
    distances = pdist(blobs(n, d, 3))
    Z = hierarchy.linkage(distances, method)
    assert_same_tree(fc.linkage(distances, method, metric="precomputed"), Z)
    assert_same_tree(fc.linkage(squareform(distances), method, metric="precomputed"), Z)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n", [200, 700])
def test_given_distances_that_are_no_metric(method, n):
    distances = np.random.default_rng(0).random(n * (n - 1) // 2)
    Z = hierarchy.linkage(distances, method)
    assert_same_tree(fc.linkage(distances, method, metric="precomputed"), Z)


@pytest.mark.parametrize("method", METHODS)
def test_float32_is_read_exactly(method):
    X = blobs(1100, 3, 4).astype(np.float32)
    np.testing.assert_array_equal(fc.linkage(X, method).Z, fc.linkage(X.astype(float), method).Z)
    distances = pdist(X[:50]).astype(np.float32)
    Z = hierarchy.linkage(distances, method)
    assert_same_tree(fc.linkage(distances, method, metric="precomputed"), Z)


@pytest.mark.parametrize("method", METHODS)
@given(
    n=st.integers(2, 40),
    d=st.sampled_from([1, 2, 3, 60]),
    side=st.integers(1, 4),
    seed=st.integers(0, 1000),
)
def test_each_merge_joins_a_closest_pair_among_ties(method, n, d, side, seed):
    X = np.random.default_rng(seed).integers(side, size=(n, d))
    distances = pdist(X)
    for tree in (
        fc.linkage(X, method, metric="euclidean"),
        fc.linkage(distances, method, metric="precomputed"),
    ):
        assert_each_merge_is_closest(tree, distances, method)


def awkward_inputs():
    rng = np.random.default_rng(0)
    return {
        "grid": np.indices((33, 33)).reshape(2, -1).T * 0.1,
        "duplicates": rng.integers(7, size=(1100, 3)),
        "growing gaps": np.cumsum(1.01 ** np.arange(1100))[:, None],
        "one blob": rng.normal(size=(1550, 16)) * rng.lognormal(size=(1550, 1)),
        "corners": np.eye(150),
        "corners of a cube": rng.integers(2, size=(800, 24)),
        "wide duplicates": blobs(90, 20, 4)[rng.integers(90, size=900)],
    }


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", awkward_inputs())
def test_each_merge_joins_a_closest_pair_on_awkward_inputs(method, name):
    X = awkward_inputs()[name]
    assert_each_merge_is_closest(fc.linkage(X, method), pdist(X), method)


@pytest.mark.parametrize("method", ["ward", "average", "centroid"])
def test_many_rows_keep_the_heights_of_their_far_apart_parts(method):
    parts = [blobs(1000, 2, 3, seed) + 1e4 * seed for seed in range(18)]
    X = np.random.default_rng(0).permutation(np.concatenate(parts))
    expected = np.concatenate([hierarchy.linkage(part, method)[:, 2] for part in parts])
    heights = np.sort(fc.linkage(X, method).Z[:, 2])
    np.testing.assert_allclose(heights[: len(expected)], np.sort(expected), rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("d", [2, 60])
def test_tight_groups_far_from_the_origin_and_from_each_other(method, d):
    rng = np.random.default_rng(0)
    X = 1.7e9 * rng.normal(size=(3, d))[rng.integers(3, size=1100)] + rng.normal(size=(1100, d))
    assert_same_tree(fc.linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [2.0**-300, 2.0**300])
@pytest.mark.parametrize("d", [3, 60])
def test_units_do_not_matter(method, scale, d):
    X = blobs(1100, d, 3)
    assert_same_tree(fc.linkage(X * scale, method), fc.linkage(X, method).Z * [1, 1, scale, 1])


@pytest.mark.parametrize("n", [50, 500])
def test_tiny_differences_beside_a_large_column(n):
    X = blobs(n, 1, 3)
    Z = hierarchy.linkage(X, "ward") * [1, 1, 1e-120, 1]
    assert_same_tree(fc.linkage(np.c_[np.ones(n), 1e-120 * X]), Z)


def test_an_inversion():
    tree = fc.linkage([[0, 0], [2, 0], [1, 1.8]], "centroid")
    np.testing.assert_allclose(tree.Z[:, 2], [2, 1.8])
    assert tree.cut(k=2).labels.tolist() == [0, 0, 1]
    assert tree.cut(height=1.9).n_clusters == 3


@pytest.mark.parametrize("method", METHODS)
def test_every_k_gives_k_clusters_among_ties(method):
    tree = fc.linkage([[0], [1], [2], [3]], method)
    assert [len(set(tree.cut(k))) for k in range(1, 5)] == [1, 2, 3, 4]


@pytest.mark.parametrize("method", METHODS)
def test_one_row_and_equal_rows(method):
    assert fc.linkage([[1.0, 2.0]], method).Z.shape == (0, 4)
    tree = fc.linkage(np.full((50_000, 2), 0.1), method)
    assert not tree.Z[:, 2].any()
    assert tree.cut(height=0).n_clusters == 1


def test_a_chain_of_growing_gaps():
    n = 100_000
    X = np.cumsum(np.arange(n, dtype=float))[:, None]
    tree = fc.linkage(X, "single")
    np.testing.assert_array_equal(tree.Z[:, 2], np.arange(1, n))
    assert tree.cut(2).sizes.tolist() == [n - 1, 1]
    # Ward's merges add up to all of the variance.
    added = fc.linkage(X, "ward").Z[:, 2] ** 2 / 2
    assert added.sum() == pytest.approx(n * X.var())


def test_standardize():
    X = blobs(80, 3, 3) * [1, 100, 1e-3]
    assert_same_tree(fc.linkage(X, standardize=True), hierarchy.linkage(X / X.std(axis=0), "ward"))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("d", [3, 50])
def test_the_same_bits_at_any_thread_count(method, d):
    X = np.round(blobs(2500, d, 4), 1)
    one, three = (fc.linkage(X, method, n_threads=n).Z for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_matrix_that_cannot_fit_is_refused_at_once():
    message = run_python(
        """
import resource, numpy as np, fast_cluster as fc
X = np.random.default_rng(0).random((200_000, 20))
resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
try:
    fc.linkage(X, "average", n_threads=1)
except MemoryError as error:
    print(error)
"""
    )
    assert "GB of memory" in message
    assert '"single", "ward", "centroid" and "median" need no matrix' in message


@pytest.mark.parametrize(
    ("X", "arguments", "error", "message"),
    [
        ([[0], [1]], {"method": "wards"}, ValueError, "method must be one of single, complete"),
        ([[0], [1]], {"method": None}, TypeError, "method must be a string"),
        ([[1], [2]], {"metric": "cosine"}, ValueError, 'method "ward" needs Euclidean distances'),
        ([1, 2, 3], {}, ValueError, "precomputed"),
        (1 - np.eye(3), {}, ValueError, "precomputed"),
        ([1, 2], {"metric": "precomputed"}, ValueError, "condensed"),
        ([1, -2, 3], {"metric": "precomputed"}, ValueError, "negative"),
        ([1e-200, 2e-200, 2e-200], {"metric": "precomputed"}, ValueError, "rescale"),
        ([[0], [1e200], [5e200]], {"method": "single"}, ValueError, "rescale"),
        ([[0], [np.nan]], {}, ValueError, "row 1"),
        (np.empty((0, 2)), {}, ValueError, "no rows"),
    ],
)
def test_bad_input_is_refused(X, arguments, error, message):
    with pytest.raises(error, match=message):
        fc.linkage(X, **arguments)


@pytest.mark.parametrize("method", ["ward", "centroid", "average", "complete"])
@pytest.mark.parametrize(("n_days", "ticks"), [(1, 0), (5, 0), (5, 3)])
def test_a_column_of_nanoseconds(method, n_days, ticks):
    """Floats near 1.7e18 are 256 apart, so means in that column are rounded coarsely."""
    rng = np.random.default_rng(0)
    X = rng.normal(0, 300, (1200, 3))
    X[:, 0] = 1.7e18 + 86_400e9 * 3 ** rng.integers(n_days, size=1200) + ticks * X[:, 0]
    X[0, 0] = 0 if ticks else X[0, 0]
    assert_same_tree(fc.linkage(X, method), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", ["ward", "average", "complete", "centroid"])
def test_the_whole_matrix_with_ties(method):
    X = np.random.default_rng(0).integers(2, size=(1100, 130))
    assert_each_merge_is_closest(fc.linkage(X, method), pdist(X), method)


@pytest.mark.parametrize(
    ("method", "n", "d"), [("ward", 3000, 20), ("average", 3000, 8), ("average", 1200, 100)]
)
def test_ties_fall_the_same_way_on_many_threads(method, n, d):
    X = np.random.default_rng(0).integers(3, size=(n, d))
    one, many = (fc.linkage(X, method, n_threads=n_threads).Z for n_threads in (1, 16))
    np.testing.assert_array_equal(one, many)
