"""The default call finds the true clusters, and does as well as ten restarts."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.cluster import KMeans
from support import benchmark

import fast_cluster as fc


def finds_every_cluster(fit, truth):
    """Whether the centroid index is 0: found and true centres are each other's nearest."""
    distances = cdist(fit.centers, truth)
    return all(len(set(distances.argmin(axis))) == len(truth) for axis in (0, 1))


@pytest.mark.parametrize("name", ["s1", "s3", "a1", "a3", "unbalance", "birch1"])
def test_benchmark_sets(name):
    X, labels = benchmark(name)
    truth = np.array([X[labels == label].mean(axis=0) for label in np.unique(labels)])
    fits = [fc.kmeans(X, len(truth), seed=seed) for seed in range(20)]
    assert sum(finds_every_cluster(fit, truth) for fit in fits) >= 19


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_a_grid_of_unequal_clusters(init):
    rng = np.random.default_rng(0)
    truth = 6.0 * np.indices((12, 12)).reshape(2, -1).T
    X = truth.repeat(rng.integers(40, 120, len(truth)), axis=0)
    X += rng.normal(size=X.shape)
    for seed in range(3):
        assert finds_every_cluster(fc.kmeans(X, len(truth), init=init, seed=seed), truth)


def test_the_sample_misses_no_small_distant_group():
    X = np.random.default_rng(0).normal(size=(300_000, 2))
    truth = np.array([[0, 0], [5e3, 0], [0, 5e3], [-5e3, 0]])
    X[:6] += truth[1:].repeat(2, axis=0)
    for seed in range(5):
        assert finds_every_cluster(fc.kmeans(X, 4, seed=seed), truth)


def test_a_given_start_is_refined_only_on_request():
    X, start = [0, 1, 100, 101, 200, 201], [0, 1, 150]
    assert fc.kmeans(X, 3, init=start).inertia > 1e4
    assert fc.kmeans(X, 3, init=start, refine=True).inertia == 1.5


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
@pytest.mark.parametrize("k", [3, 5, 10])
def test_real_tables_match_ten_restarts(name, k):
    X = getattr(datasets, f"load_{name}")().data
    peer = np.mean([KMeans(k, n_init=10, random_state=seed).fit(X).inertia_ for seed in range(10)])
    assert np.mean([fc.kmeans(X, k, seed=seed).inertia for seed in range(10)]) <= 1.001 * peer


@pytest.mark.parametrize("k", [6, 16])
def test_a_pilot_sample_of_pixels_matches_ten_restarts(k):
    X = datasets.load_sample_image("china.jpg").reshape(-1, 3)[::17].astype(float)
    peer = np.mean([KMeans(k, n_init=10, random_state=seed).fit(X).inertia_ for seed in range(3)])
    assert np.mean([fc.kmeans(X, k, seed=seed).inertia for seed in range(10)]) <= 1.001 * peer


def test_rows_that_are_distinct_too_seldom_for_a_pilot():
    X = np.zeros(20_000)
    X[[5, 9000, 19_000]] = 1, 2, 3
    assert fc.kmeans(X, 4).inertia == 0
    with pytest.warns(fc.ConvergenceWarning):
        assert fc.kmeans(X, 6).n_clusters == 4
