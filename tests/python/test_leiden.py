"""Leiden: connected clusters of high modularity."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import fast_cluster as fc


def modularity(A, labels, resolution=1.0):
    edges = sparse.coo_array(A)
    inside = edges.data[labels[edges.row] == labels[edges.col]].sum()
    volumes = np.bincount(labels[edges.row], edges.data) / edges.sum()
    return inside / edges.sum() - resolution * (volumes**2).sum()


def n_connected_parts(A, labels):
    edges = sparse.coo_array(A)
    is_inside = labels[edges.row] == labels[edges.col]
    inside = sparse.coo_array(
        (np.ones(is_inside.sum()), (edges.row[is_inside], edges.col[is_inside])), A.shape
    )
    return connected_components(inside, directed=False)[0]


def random_graph(n, degree, seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(n, size=(2, int(n * degree / 2)))
    A = sparse.triu(sparse.coo_array((rng.lognormal(size=len(rows)), (rows, columns)), (n, n)), 1)
    return (A + A.T).tocsr()


def partitions(n):
    if n == 0:
        return [[]]
    return [
        [*rest, label] for rest in partitions(n - 1) for label in range(max(rest, default=-1) + 2)
    ]


@pytest.mark.parametrize("seed", range(6))
def test_small_graphs_reach_the_best_of_all_partitions(seed):
    A, resolution = random_graph(8, 4, seed).toarray(), [0.5, 1, 2][seed % 3]
    gains = A / A.sum() - resolution * np.outer(A.sum(0), A.sum(0)) / A.sum() ** 2
    every = np.array(partitions(8))
    best = ((every[:, :, None] == every[:, None, :]) * gains).sum(axis=(1, 2)).max()
    assert fc.leiden(A, resolution=resolution, metric="affinity").modularity == pytest.approx(best)


@pytest.mark.parametrize(("n", "degree"), [(300, 1.5), (3000, 3), (12_000, 10)])
@pytest.mark.parametrize("resolution", [0, 0.3, 1, 20])
def test_clusters_are_connected_ordered_and_scored(n, degree, resolution):
    A = random_graph(n, degree, n)
    fit = fc.leiden(A, resolution=resolution, metric="affinity")
    assert n_connected_parts(A, fit.labels) == fit.n_clusters
    assert (np.diff(fit.sizes) <= 0).all()
    assert fit.modularity == pytest.approx(modularity(A, fit.labels, resolution))
    if resolution == 0:
        assert fit.n_clusters == connected_components(A)[0]


def test_planted_communities_are_found():
    rng, truth = np.random.default_rng(0), np.arange(1000) % 10
    A = np.triu(rng.random((1000, 1000)) < np.where(truth[:, None] == truth, 0.2, 0.01), 1)
    fit = fc.leiden(A, metric="affinity")
    assert (adjusted_rand_score(truth, fit.labels), fit.resolution) == (1, 1)


GRAPHS = {
    "random": random_graph(200, 3, 0),
    "clique": 1 - np.eye(40),
    "star": np.pad(np.ones((1, 59)), [(0, 59), (1, 0)]),
    "ring": np.roll(np.eye(60), 1, axis=0),
    "wide weights": random_graph(80, 6, 1).power(25),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_exactly_k_connected_clusters(name):
    A = GRAPHS[name]
    n, n_pieces = A.shape[0], connected_components(sparse.csr_array(A), directed=False)[0]
    for k in *range(n_pieces, n_pieces + 8), n // 2, n - 1, n:
        fit = fc.leiden(A, k, metric="affinity")
        assert fit.n_clusters == n_connected_parts(A, fit.labels) == k


def test_fewer_clusters_than_pieces_are_refused():
    with pytest.raises(ValueError, match="k must be at least 3, since the graph is in so many"):
        fc.leiden(np.kron(np.eye(3), np.ones((4, 4))), 2, metric="affinity")


def test_digits():
    X, digits = load_digits(return_X_y=True)
    assert adjusted_rand_score(digits, fc.leiden(X).labels) > 0.78
    assert adjusted_rand_score(digits, fc.leiden(X, 10).labels) > 0.78


@pytest.mark.parametrize(("k", "size", "is_higher"), [(3, 800, False), (100, 25, True)])
def test_the_chosen_resolution_suits_the_graph(k, size, is_higher):
    rng, truth = np.random.default_rng(0), np.arange(k).repeat(size)
    X = rng.normal(size=(k * size, 20)) + 1.5 * rng.normal(size=(k, 20))[truth]
    chosen, plain = fc.leiden(X), fc.leiden(X, resolution=1)
    assert (chosen.resolution > 1) == is_higher
    scores = [adjusted_rand_score(truth, fit.labels) for fit in (chosen, plain)]
    assert scores[0] >= max(scores[1], 0.75)
    np.testing.assert_array_equal(fc.leiden(X, resolution=chosen.resolution).labels, chosen.labels)


def test_the_scale_of_the_weights_changes_nothing():
    A = random_graph(300, 6, 0)
    fits = [fc.leiden(A * 2.0**power, metric="affinity") for power in (-900, 0, 300)]
    for a, b in itertools.pairwise(fits):
        assert (a.labels.tolist(), a.modularity) == (b.labels.tolist(), b.modularity)


@pytest.mark.parametrize(
    "options", [{"resolution": -1}, {"resolution": np.nan}, {"k": 2, "resolution": 1}]
)
def test_a_wrong_resolution_is_refused(options):
    with pytest.raises(ValueError, match="resolution"):
        fc.leiden([1, 2, 3], **options)
