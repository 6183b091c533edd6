import numpy as np
import pytest
import scipy.sparse as sp
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform

import fast_cluster as fc

METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]


def assert_is_tree_of_repeats(tree, Z, weights):
    """Apart from the merges at 0, it has the same heights and the same cuts."""
    n_merges = np.count_nonzero(weights) - 1
    np.testing.assert_allclose(tree.Z[-n_merges:, 2], Z[-n_merges:, 2], rtol=1e-9)
    assert (tree.Z[:-n_merges, 2] == 0).all()
    for k in 2, 5, 20:
        ours = np.repeat(tree.cut(k).labels, weights)
        theirs = fc.Dendrogram.from_scipy(Z).cut(k).labels
        assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == k


# The shapes reach the square, the tree of centres with members, the table, and the scan.
@pytest.mark.parametrize("shape", [(40, 3), (1500, 2), (1900, 20)])
@pytest.mark.parametrize("method", METHODS)
def test_whole_weights_are_repeated_rows(method, shape):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=shape), rng.choice([0, 1, 1, 1, 2, 5], shape[0])
    Z = hierarchy.linkage(np.repeat(X, weights, axis=0), method)
    tree = fc.linkage(X, method, sample_weight=weights)
    assert_is_tree_of_repeats(tree, Z, weights)
    assert tree.Z[-1, 3] == len(X)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["condensed", "sparse", "standardized", "connected"])
def test_weights_with_each_kind_of_input(method, kind):
    rng, n = np.random.default_rng(1), 800
    X, weights = rng.normal(size=(n, 4)) * [1, 2, 3, 4], rng.choice([0, 1, 1, 1, 3], n)
    if kind == "sparse":
        X = sp.random_array((n, 300), density=0.05, rng=rng).tocsr()
    rows = np.repeat(np.arange(n), weights)
    once, repeated = (
        {"standardize": kind == "standardized"},
        {"standardize": kind == "standardized"},
    )
    if kind == "connected":
        graph = fc.knn_graph(X, 12).to_scipy() + sp.eye(n)
        once, repeated = {"connectivity": graph}, {"connectivity": graph[rows][:, rows]}
    Z = fc.linkage(X[rows], method, **repeated).Z
    if kind == "condensed":
        X, once = pdist(X), {"metric": "precomputed"}
    assert_is_tree_of_repeats(fc.linkage(X, method, sample_weight=weights, **once), Z, weights)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_a_row_without_weight_goes_with_its_nearest_row(metric):
    rng = np.random.default_rng(2)
    X, weights = rng.normal(size=(300, 2)), rng.integers(0, 2, 300)
    rows = squareform(pdist(X)) if metric == "precomputed" else X
    labels = fc.linkage(rows, metric=metric, sample_weight=weights).cut(k=40).labels
    np.testing.assert_array_equal(labels, labels[weights > 0][cdist(X, X[weights > 0]).argmin(1)])


def test_a_row_without_weight_joins_no_parts():
    X, path = [[0], [1], [1.5], [4], [5], [9]], np.diag([1, 1, 1, 1, 0], 1)
    tree = fc.linkage(X, "single", connectivity=path, sample_weight=[1, 1, 0, 1, 1, 0])
    assert tree.Z[:, 2].tolist() == [0, 1, 1, np.inf, np.inf]
    assert tree.cut(k=3).labels.tolist() == [0, 0, 0, 1, 1, 2]
    known = sp.csr_array(path * cdist(X, X))
    same = fc.linkage(known, "single", metric="precomputed", sample_weight=[1, 1, 0, 1, 1, 0])
    np.testing.assert_array_equal(same.Z, tree.Z)


@pytest.mark.parametrize("scale", [1e-300, 1e-30, 1e45])
def test_the_unit_of_weights_only_scales_wards_heights(scale):
    rng = np.random.default_rng(3)
    X, weights = rng.normal(size=(900, 30)), rng.uniform(0.5, 9, 900)
    for method, factor in ("ward", scale**0.5), ("centroid", 1), ("average", 1):
        tree, scaled = (fc.linkage(X, method, sample_weight=w) for w in (weights, weights * scale))
        np.testing.assert_allclose(scaled.Z, tree.Z * [1, 1, factor, 1], rtol=1e-9)


@pytest.mark.parametrize("orders", [6, 14, 40])
def test_weights_of_very_different_sizes(orders):
    rng = np.random.default_rng(4)
    X, weights = rng.normal(size=(800, 30)), 10 ** rng.uniform(-orders, 0, 800)
    joined = fc.linkage(X, sample_weight=weights, connectivity=np.ones((800, 800)))
    np.testing.assert_allclose(fc.linkage(X, sample_weight=weights).Z, joined.Z, rtol=1e-9)


def test_one_row_with_weight():
    assert fc.linkage([[0], [1], [2]], sample_weight=[0, 2, 0]).Z[:, 2].tolist() == [0, 0]


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [0, 0, 0], [1, np.nan, 1], [[1, 1, 1]]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        fc.linkage([[0], [1], [2]], sample_weight=weights)
