"""The neighbour graph against a stable sort of all distances."""

import pickle

import numpy as np
import pytest
from scipy.sparse import random_array
from scipy.spatial.distance import cdist
from support import blobs

import fast_cluster as fc


def nearest(matrix, k):
    matrix = np.array(matrix, float)
    np.fill_diagonal(matrix, -1)
    indices = np.argsort(matrix, axis=1, kind="stable")[:, 1 : k + 1]
    return indices, np.take_along_axis(matrix, indices, axis=1)


def assert_exact(X, k, metric="euclidean", **options):
    graph = fc.knn_graph(X, k, metric=metric, **options)
    if metric == "precomputed":
        matrix = X
    else:
        # Cutting the matrix in two keeps it from being computed by any symmetric short cut.
        matrix = np.vstack([fc.distances(part, X, metric=metric) for part in (X[:1], X[1:])])
    indices, distances = nearest(matrix, k)
    np.testing.assert_array_equal(graph.indices, indices)
    np.testing.assert_array_equal(graph.distances, distances)


@pytest.mark.parametrize(("n", "d"), [(2, 1), (63, 2), (700, 3), (1500, 8), (1500, 70)])
def test_rows_without_ties_get_scipys_neighbours(n, d):
    X, k = blobs(n, d, 5), min(15, n - 1)
    graph, (indices, distances) = fc.knn_graph(X, k), nearest(cdist(X, X), k)
    assert (graph.indices.dtype, graph.recall, len(graph)) == (np.int32, 1, n)
    np.testing.assert_array_equal(graph.indices, indices)
    np.testing.assert_allclose(graph.distances, distances, rtol=1e-13)


@pytest.mark.parametrize("k", [1, 15, 40])
@pytest.mark.parametrize("d", [2, 5, 24])
@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "chebyshev", "cosine", "correlation", "hamming", "jaccard"]
)
def test_ties_copies_and_zero_rows_go_to_the_lower_row(metric, d, k):
    rng = np.random.default_rng(d)
    X = 0.1 * rng.integers(0, 40 // d + 1, (1100, d)) * (rng.random((1100, d)) < 0.6)
    X[::97] = 0
    assert_exact(X, k, metric)


def test_places_and_mixed_columns():
    rng = np.random.default_rng(0)
    assert_exact(rng.integers(-20, 20, (1200, 2)) * [4.5, 9], 6, "haversine_km")
    X = rng.integers(4, size=(1100, 6)).astype(float)
    X[rng.random(X.shape) < 0.05] = np.nan
    assert_exact(X, 6, "gower")


@pytest.mark.parametrize("d", [3, 40])
@pytest.mark.parametrize(
    "alter",
    [
        lambda X, rows: X + 1.7e9,
        lambda X, rows: X * 1e-90,
        lambda X, rows: X + 1e7 * (rows % 3),
        lambda X, rows: np.where((rows % 5 < 2) & (np.arange(X.shape[1]) == 0), -9999, X),
        lambda X, rows: np.where((rows % 5 < 2) & (np.arange(X.shape[1]) == 0), 1e36, X),
        lambda X, rows: np.where(rows % 300 == 0, 1e60 * X, X),
        lambda X, rows: np.where(rows % 4 == 0, 1 + 1e-9 * X, X),
        lambda X, rows: np.where(rows % 8 == 0, 1, X),
        lambda X, rows: 0 * X,
    ],
)
def test_offsets_sentinels_and_tight_groups(alter, d):
    assert_exact(alter(blobs(2100, d, 1), np.arange(2100)[:, None]), 7)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float16, np.float32])
def test_narrow_types_have_the_graph_of_their_values(dtype):
    X = (50 * np.abs(blobs(1100, 40, 4, spread=0.3))).astype(dtype)
    for metric in "euclidean", "cosine":
        graph, wide = (fc.knn_graph(rows, 5, metric=metric) for rows in (X, X.astype(float)))
        assert (graph.indices == wide.indices).all()
        assert (graph.distances == wide.distances).all()


def test_given_distances_with_unknown_pairs():
    X = blobs(1100, 2, 3).round()
    matrix = cdist(X, X)
    assert_exact(matrix, 9, "precomputed")
    assert_exact(np.where(matrix > 1, np.inf, matrix), 9, "precomputed")


def test_every_other_row_may_be_asked_for():
    assert_exact(blobs(600, 2, 3).round(), 599)
    assert_exact(blobs(200, 2, 3), 199)


def test_threads_scaling_and_recall():
    X = blobs(3000, 30, 4).round() * np.arange(1, 31)
    graph = fc.knn_graph(X, 8, n_threads=1, standardize=True)
    other = fc.knn_graph(X, 8, n_threads=3, standardize=True)
    assert (graph.indices == other.indices).all()
    scaled = fc.knn_graph(X / X.std(axis=0), 8)
    np.testing.assert_allclose(graph.distances, scaled.distances, rtol=1e-12)
    assert fc.knn_graph(X, 8, recall=0.9).recall >= 0.9


def test_the_scipy_matrix_keeps_zero_distances():
    matrix = fc.knn_graph([0, 0, 3, 7], 1).to_scipy()
    assert (matrix.format, matrix.nnz) == ("csr", 4)
    assert matrix.toarray().tolist() == [[0, 0, 0, 0], [0, 0, 0, 0], [3, 0, 0, 0], [0, 0, 4, 0]]
    matrix.data[:] = 1


def test_a_graph_is_saved_pickled_and_checked(tmp_path):
    graph, path = fc.knn_graph(blobs(50, 2, 2), 3), tmp_path / "graph.fc"
    graph.save(path)
    for copy in fc.load(path), pickle.loads(pickle.dumps(graph)):
        assert repr(copy) == "Graph(n_rows=50, k=3, recall=1)"
        assert (copy.indices == graph.indices).all()
        assert (copy.distances == graph.distances).all()
    fc.Graph(graph._state | {"indices": graph.indices + 1}, graph._schema).save(path)
    with pytest.raises(ValueError, match="rows that do not exist"):
        fc.load(path)


@pytest.mark.parametrize(
    ("k", "options", "message"),
    [
        (0, {}, "k must be at least 1"),
        (3, {}, "k must be less than the number of rows, 3"),
        (1, {"recall": 0}, "recall must be above 0"),
        (1, {"recall": 1.5}, "recall must be above 0"),
        (1, {"recall": np.nan}, "recall must be above 0"),
    ],
)
def test_bad_arguments_are_refused(k, options, message):
    with pytest.raises(ValueError, match=message):
        fc.knn_graph([0, 1, 2], k, **options)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "jaccard"])
def test_sparse_rows_have_the_graph_of_dense_ones(metric):
    X = random_array((1100, 300), density=0.01, rng=np.random.default_rng(0)).tocsr()
    X.data = np.ceil(3 * X.data)
    sparse, dense = (fc.knn_graph(rows, 6, metric=metric) for rows in (X, X.toarray()))
    np.testing.assert_array_equal(sparse.indices, dense.indices)
    np.testing.assert_allclose(sparse.distances, dense.distances, rtol=1e-12)


def test_a_graph_stands_for_its_distances():
    X = blobs(300, 3, 4).round()
    graph = fc.knn_graph(X, 12)
    for known in fc.knn_graph(graph, 5), fc.knn_graph(graph.to_scipy(), 5, metric="precomputed"):
        np.testing.assert_array_equal(known.indices, graph.indices[:, :5])
        np.testing.assert_array_equal(known.distances, graph.distances[:, :5])
    with pytest.raises(ValueError, match="holds distances"):
        fc.knn_graph(graph, 5, metric="cosine")
