"""The special ways to core distances and spanning trees, against a matrix of all distances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import Delaunay
from sklearn.metrics import adjusted_rand_score
from support import blobs

import fast_cluster as fc


def rows(kind, n, d):
    X = blobs(n, d, 5, seed=d)
    if kind == "crowd":
        X[: n // 2] = X[-1]
    elif kind == "far groups":
        X[::3] += 1e9
    elif kind == "outlier":
        X[7] = 1e40
    return X.round() if kind == "grid" else X


def assert_tree_of_the_matrix(X, min_pts, metric):
    D = fc.distances(X, metric=metric)
    fit = fc.hdbscan(X, 5, min_pts=min_pts, metric=metric, literal_repeats=True)
    expected = fc.hdbscan(D, 5, min_pts=min_pts, metric="precomputed", literal_repeats=True)
    assert_array_equal(fit.tree.Z[:, 2], expected.tree.Z[:, 2])
    assert_array_equal(fit.labels, expected.labels)
    assert_array_equal(fc.k_distances(X, min_pts, metric=metric), np.sort(D)[:, min_pts - 1])


KINDS = ["plain", "grid", "crowd", "far groups", "outlier"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_pts", [33, 300, 900])
@pytest.mark.parametrize(
    ("d", "metric"),
    [(1, "euclidean"), (2, "euclidean"), (3, "chebyshev"), (30, "cosine"), (30, "manhattan")],
)
def test_a_large_min_pts(kind, d, metric, min_pts):
    assert_tree_of_the_matrix(rows(kind, 900, d), min_pts, metric)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("min_pts", [1, 2, 10, 100])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_few_long_rows(kind, min_pts, metric):
    assert_tree_of_the_matrix(rows(kind, 200, 131), min_pts, metric)


def test_a_dendrogram_that_is_built_in_blocks():
    X = blobs(40_000, 2, 30)
    triangles = Delaunay(X).simplices
    a, b = np.unique(np.sort(np.c_[triangles.ravel(), np.roll(triangles, 1, 1).ravel()]), axis=0).T
    edges = coo_array((np.linalg.norm(X[a] - X[b], axis=1), (a, b)), shape=(len(X),) * 2)
    spanning, tree = minimum_spanning_tree(edges), fc.linkage(X, "single")
    assert is_valid_linkage(tree.Z)
    assert_allclose(tree.Z[:, 2], np.sort(spanning.data), rtol=1e-12)
    for height in np.quantile(spanning.data, [0.3, 0.9, 0.999]):
        parts = connected_components(spanning.multiply(spanning > height) != spanning)[1]
        assert adjusted_rand_score(tree.cut(height=height).labels, parts) == 1
    assert_array_equal(fc.linkage(X, "single", n_threads=1).Z, tree.Z)
