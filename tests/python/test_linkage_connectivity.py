import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.neighbors import kneighbors_graph

import fast_cluster as fc

ALONG_EDGES = ["single", "complete", "average", "weighted"]
BY_CENTERS = ["centroid", "median", "ward"]
METHODS = ALONG_EDGES + BY_CENTERS


def star(n):
    return sp.coo_array((np.ones(n - 1), (np.zeros(n - 1, int), np.arange(1, n))), (n, n))


def assert_each_merge_is_the_closest_joined_pair(tree, X, graph, method, weights=None):
    """Replays the merges on a full matrix, in which infinity means that no edge joins a pair."""
    n, centers = len(X), np.array(X, float)
    sizes = np.ones(n) if weights is None else np.array(weights, float)
    is_joined = (abs(graph) + abs(graph.T)).toarray() != 0
    np.fill_diagonal(is_joined, False)

    def heights_from(a):
        scale = 2 * sizes[a] * sizes / (sizes[a] + sizes) if method == "ward" else 1
        return np.sqrt(scale * ((centers - centers[a]) ** 2).sum(axis=1))

    D = np.where(is_joined, [heights_from(a) for a in range(n)], np.inf)
    slots = list(range(n))
    for left, right, height, _ in tree.Z:
        a, b = slots[int(left)], slots[int(right)]
        assert height == pytest.approx(D.min(), rel=1e-9, abs=1e-12)
        assert height == pytest.approx(D[a, b], rel=1e-9, abs=1e-12)
        share = 0.5 if method in ("weighted", "median") else sizes[b] / (sizes[a] + sizes[b])
        centers[a] += share * (centers[b] - centers[a])
        sizes[a] += sizes[b]
        union, both = np.minimum(D[a], D[b]), np.isfinite(D[a] + D[b])
        if method in BY_CENTERS:
            union = np.where(np.isfinite(union), heights_from(a), np.inf)
        elif method == "complete":
            union[both] = np.maximum(D[a], D[b])[both]
        elif method != "single":
            union[both] = (1 - share) * D[a, both] + share * D[b, both]
        union[[a, b]] = np.inf
        D[a], D[:, a], D[b], D[:, b] = union, union, np.inf, np.inf
        slots.append(a)


@pytest.mark.parametrize(
    ("method", "metric"),
    [
        ("ward", "euclidean"),
        ("single", "euclidean"),
        ("complete", "manhattan"),
        ("average", "cosine"),
        ("average", "precomputed"),
    ],
)
def test_gives_scikit_learns_tree(method, metric):
    X = np.random.default_rng(0).normal(size=(500, 5))
    graph = kneighbors_graph(X, 6)
    X = squareform(pdist(X)) if metric == "precomputed" else X
    peer = AgglomerativeClustering(
        1, connectivity=graph, linkage=method, metric=metric, compute_distances=True
    ).fit(X)
    tree = fc.linkage(X, method, metric=metric, connectivity=graph)
    np.testing.assert_allclose(tree.Z[:, 2], peer.distances_, rtol=1e-9)
    np.testing.assert_array_equal(tree.Z[:, :2], np.sort(peer.children_))


@given(
    st.sampled_from(METHODS),
    st.integers(1, 40),
    st.sampled_from([0.02, 0.1, 0.6]),
    st.booleans(),
    st.booleans(),
    st.integers(0, 10_000),
)
def test_each_merge_is_the_closest_joined_pair(method, n, density, has_ties, is_weighted, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, (n, 2)) if has_ties else rng.normal(size=(n, 3))
    graph = sp.csr_array(rng.random((n, n)) < density).astype(float)
    weights = rng.uniform(0.1, 9, n) if is_weighted else None
    tree = fc.linkage(X, method, metric="euclidean", connectivity=graph, sample_weight=weights)
    assert_each_merge_is_the_closest_joined_pair(tree, X, graph, method, weights)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["noise", "ties", "weights", "sparse"])
def test_hubs(method, kind):
    rng, n = np.random.default_rng(1), 400
    X = rng.integers(0, 4, (n, 2)) if kind == "ties" else rng.normal(size=(n, 2))
    if kind == "sparse":
        X = rng.random((n, 200)) * (rng.random((n, 200)) < 0.02)
    spokes = np.r_[rng.integers(0, 3, n), rng.integers(0, n, n // 4)]
    ends = np.r_[np.arange(n), rng.integers(0, n, n // 4)]
    graph = sp.csr_array((np.ones(len(ends)), (spokes, ends)), (n, n))
    weights = 10 ** rng.uniform(-2, 2, n) if kind == "weights" else None
    rows = sp.csr_array(X) if kind == "sparse" else X
    tree = fc.linkage(rows, method, connectivity=graph, sample_weight=weights)
    assert_each_merge_is_the_closest_joined_pair(tree, X, graph, method, weights)


@pytest.mark.parametrize("method", METHODS)
def test_a_full_graph_changes_nothing(method):
    X = np.random.default_rng(2).normal(size=(150, 3))
    tree = fc.linkage(X, method, connectivity=np.ones((150, 150), bool))
    np.testing.assert_allclose(tree.Z, fc.linkage(X, method).Z, rtol=1e-10)


@pytest.mark.parametrize("method", ["ward", "centroid", "average"])
def test_a_flat_image_with_specks_and_a_large_star(method):
    image = np.random.default_rng(3).random((200, 200)) < 0.05
    tree = fc.linkage(image.reshape(-1, 1), method, connectivity=grid_to_graph(200, 200))
    regions = tree.cut(height=0)
    assert (np.bincount(regions.labels, image.ravel()) % regions.sizes == 0).all()
    assert regions.sizes.max() > 0.9 * image.size
    X = np.r_[0, np.ones(39_999)][:, None]
    assert (fc.linkage(X, method, connectivity=star(40_000)).Z[:, 3] == np.arange(2, 40_001)).all()


def test_parts_merge_last_at_infinity_and_heights_may_fall():
    graph = np.zeros((5, 5))
    graph[0, 1] = graph[1, 2] = graph[4, 3] = 1
    tree = fc.linkage([[0], [10], [1], [0], [1]], connectivity=graph)
    np.testing.assert_allclose(tree.Z[:, 2], [1, 9, 5.5 * (4 / 3) ** 0.5, np.inf])
    assert tree.cut(k=2).labels.tolist() == [0, 0, 0, 1, 1]
    assert tree.cut(k=3).labels.tolist() == [0, 1, 1, 2, 2]
    assert tree.cut(height=7).labels.tolist() == [0, 1, 2, 3, 3]
    assert (fc.linkage(np.eye(3), connectivity=sp.csr_array((3, 3))).Z[:, 2] == np.inf).all()


def test_every_form_of_a_graph_gives_one_tree():
    X = np.random.default_rng(4).normal(size=(60, 2))
    graph = fc.knn_graph(X, 3)
    matrix = graph.to_scipy()
    forms = [matrix.T, matrix.tocoo(), matrix.tolil(), matrix > 0, -matrix, matrix.toarray()]
    forms += [matrix + sp.eye(60), matrix.tobsr((4, 4)), matrix.toarray().tolist()]
    for method in "ward", "average":
        expected = fc.linkage(X, method, connectivity=graph).Z
        for form in forms:
            np.testing.assert_array_equal(fc.linkage(X, method, connectivity=form).Z, expected)
    np.testing.assert_array_equal(fc.linkage(graph, "average", connectivity=graph).Z, expected)


def test_a_graph_joins_equal_rows():
    X = [[0.0], [0.0], [5.0], [5.0]]
    assert fc.linkage(X, connectivity=fc.knn_graph(X, 1)).Z[:, 2].tolist() == [0, 0, np.inf]


def test_a_nearly_empty_row_bridges_nothing():
    X = np.repeat([[0.0] * 3, [1.0] * 3], 3, axis=0)
    X = np.insert(X, 3, [0.4, np.nan, np.nan], axis=0)
    tree = fc.linkage(X, "single", metric="gower", connectivity=np.eye(7, k=1))
    assert tree.cut(k=2).labels.tolist() == [0, 0, 0, 0, 1, 1, 1]
    np.testing.assert_allclose(tree.Z[-2:, 2], [0.4, np.inf])


def test_threads_change_no_bit():
    X = np.random.default_rng(5).normal(size=(1500, 100))
    one, many = (fc.linkage(X, connectivity=star(1500), n_threads=n).Z for n in (1, 3))
    np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize(
    ("connectivity", "error", "message"),
    [
        (sp.eye(4), ValueError, r"each of the 3 rows of X, but has shape \(4, 4\)"),
        (np.ones((3, 2)), ValueError, r"shape \(3, 2\)"),
        ([1, 0, 1], ValueError, "a Graph or a square matrix"),
        (np.diag([1, np.nan], 1), ValueError, "NaN at row 1, column 2"),
        (sp.eye(3) * 1j, TypeError, "connectivity must hold real numbers"),
        ("grid", (TypeError, ValueError), "connectivity"),
    ],
)
def test_bad_connectivity_is_refused(connectivity, error, message):
    with pytest.raises(error, match=message):
        fc.linkage([[0], [1], [3]], connectivity=connectivity)


def test_centres_need_features():
    with pytest.raises(ValueError, match="compares the clusters' centres"):
        fc.linkage([1.0, 2.0, 3.0], metric="precomputed", connectivity=np.ones((3, 3)))
