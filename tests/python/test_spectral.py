"""Spectral clustering, against dense eigensolvers."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from sklearn.cluster import spectral_clustering
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import fast_cluster as fc


def random_graph(n, density, seed=0):
    rng = np.random.default_rng(seed)
    A = np.triu(rng.random((n, n)) * (rng.random((n, n)) < density), 1)
    return A + A.T


def ring(n):
    return np.roll(np.eye(n), 1, axis=0) + np.roll(np.eye(n), -1, axis=0)


def gaussian(n, scale):
    X = np.random.default_rng(0).normal(size=(n, 2)) + 5 * (np.arange(n)[:, None] % 4)
    return np.exp(-cdist(X, X, "sqeuclidean") / scale) - np.eye(n)


GRAPHS = {
    "small": random_graph(30, 0.3),
    "random": random_graph(400, 0.05),
    "ring": ring(500),
    "grid": np.kron(ring(20), np.eye(20)) + np.kron(np.eye(20), ring(20)),
    "clique": 1 - np.eye(200),
    "bipartite": np.kron(1 - np.eye(2), np.ones((90, 90))),
    "wide kernel": gaussian(300, 1000),
    "narrow kernel": gaussian(300, 0.3),
    "pieces": block_diag(random_graph(150, 0.1), ring(100), 1 - np.eye(3), random_graph(90, 0.2)),
    "equal pieces": np.kron(np.eye(3), ring(70)),
}


@pytest.mark.parametrize("k", [1, 2, 5, 12, 29])
@pytest.mark.parametrize("name", GRAPHS)
def test_eigenpairs_are_the_lowest(name, k):
    A = GRAPHS[name] / GRAPHS[name].max()
    roots = np.sqrt(A.sum(axis=1))
    laplacian = np.eye(len(A)) - A / np.outer(roots, roots)
    fit = fc.spectral(A, k, metric="affinity")
    # Eigenvalues that lie closer together than the residual are only known to within it.
    error = 1e-5 if name == "wide kernel" else 1e-7
    np.testing.assert_allclose(fit.eigenvalues, np.linalg.eigvalsh(laplacian)[:k], atol=error)
    vectors = fit.embedding * roots[:, None]
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(k), atol=1e-8)
    np.testing.assert_allclose(laplacian @ vectors, vectors * fit.eigenvalues, atol=1e-5)
    assert fit.n_clusters == len(set(fit.labels)) == k


@pytest.mark.parametrize("make", [make_moons, lambda *a, **b: make_circles(*a, factor=0.5, **b)])
def test_shapes_that_are_not_convex(make):
    X, truth = make(1500, noise=0.07, random_state=0)
    assert adjusted_rand_score(truth, fc.spectral(X, 2).labels) > 0.99


def test_the_cut_is_no_worse_than_scikit_learns():
    A = kneighbors_graph(load_digits().data[:800], 15)
    A = (A + A.T).toarray()

    def cut(labels):
        return sum(A[labels == c][:, labels != c].sum() / A[labels == c].sum() for c in range(10))

    theirs = spectral_clustering(A, n_clusters=10, random_state=0)
    assert cut(fc.spectral(A, 10, metric="affinity").labels) <= cut(theirs)


@pytest.mark.parametrize("k", [2, 4, 5, 6, 8])
def test_pieces_are_whole_or_split_but_never_mixed(k):
    sizes = [60, 40, 1, 50, 2]
    A, pieces = block_diag(*(random_graph(n, 1, n) for n in sizes)), np.arange(5).repeat(sizes)
    fit = fc.spectral(A, k, metric="affinity")
    assert fit.n_clusters == k
    assert len(set(zip(pieces, fit.labels, strict=True))) == max(k, 5)
    assert not fit.eigenvalues[:5].any()


def test_surplus_pieces_join_their_nearest():
    truth = np.arange(4).repeat([90, 80, 30, 30])
    X = np.random.default_rng(0).normal(size=(230, 2)) + np.array([0, 50, 900, 950])[truth, None]
    np.testing.assert_array_equal(fc.spectral(X, 2).labels, truth // 2)
