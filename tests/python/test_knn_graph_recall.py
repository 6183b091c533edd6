"""Approximate neighbour graphs against exact ones."""

import numpy as np
import pytest
from support import blobs

import fast_cluster as fc

N = 12_000


def curved(n, d, seed=0):
    """Rows on a curved surface of six dimensions."""
    rng = np.random.default_rng(seed)
    return np.tanh(rng.normal(size=(n, 6)) @ rng.normal(size=(6, d)))


def true_recall(graph, exact):
    return (graph.distances <= exact.distances[:, -1:]).mean()


@pytest.mark.parametrize(
    ("rows", "metric"),
    [
        (lambda: curved(N, 40), "euclidean"),
        (lambda: curved(N, 40).astype(np.float16), "cosine"),
        (lambda: curved(N, 13) + 1.7e9, "euclidean"),
        (lambda: blobs(N, 24, 30), "correlation"),
        (lambda: np.random.default_rng(0).random((N, 12)), "euclidean"),
        (lambda: (100 + 9 * curved(N, 20)).astype(np.uint8), "euclidean"),
        (lambda: curved(N, 20)[np.random.default_rng(0).integers(N, size=3 * N)], "euclidean"),
        (lambda: curved(N, 20) * (np.arange(N) % 100 > 0)[:, None], "cosine"),
    ],
)
def test_the_recall_is_reached_and_reported(rows, metric):
    X = rows()
    exact = fc.knn_graph(X, 10, metric=metric)
    for recall in 0.8, 0.95, 0.99:
        graph = fc.knn_graph(X, 10, metric=metric, recall=recall)
        assert graph.recall >= recall
        assert true_recall(graph, exact) >= graph.recall - 0.02
        assert graph.recall < 1 or recall > 0.8


def test_lists_hold_true_distances_to_distinct_rows_in_order():
    X = curved(N, 16).round(1)
    graph = fc.knn_graph(X, 9, recall=0.5)
    assert graph.recall < 1
    lengths = np.linalg.norm(X[graph.indices] - X[:, None], axis=2)
    np.testing.assert_allclose(graph.distances, lengths, rtol=1e-13)
    assert (graph.indices != np.arange(N)[:, None]).all()
    farther, higher = np.diff(graph.distances), np.diff(graph.indices)
    assert ((farther > 0) | ((farther == 0) & (higher > 0))).all()


def test_only_the_seed_changes_the_graph():
    X = curved(N, 30)
    one, three, other = (
        fc.knn_graph(X, 10, recall=0.9, seed=seed, n_threads=n_threads)
        for seed, n_threads in [(0, 1), (0, 3), (1, 1)]
    )
    assert (one.indices == three.indices).all()
    assert one.recall == three.recall
    assert (one.indices != other.indices).any()


@pytest.mark.parametrize("spread", [0, 1e7])
def test_rows_that_cells_cannot_sort_get_the_exact_graph(spread):
    X = blobs(9000, 200, 2, spread=spread)
    graph = fc.knn_graph(X, 10, recall=0.98)
    assert graph.recall == 1
    assert (graph.indices == fc.knn_graph(X, 10).indices).all()
