"""HDBSCAN where rows are rounded or repeated, and how far its clusters reach in ``predict``."""

import pickle

import numpy as np
import pytest
from hdbscan_oracle import by_first_row
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import fast_cluster as fc
from fast_cluster.sklearn import HDBSCAN


def groups(rng, n, d, k=3, spread=2.0):
    """Groups of n rows, at least 15 deviations apart."""
    centers = rng.uniform(size=(k, d)) + 16 * np.arange(k)[:, None] * np.eye(d)[0]
    return spread * (rng.normal(size=(k * n, d)) + np.repeat(centers, n, axis=0))


@pytest.mark.parametrize("n", [1000, 10_000])
def test_rounded_blobs_stay_whole(n):
    centers = np.repeat([[0, 0], [20, 0], [0, 20]], n, axis=0)
    X = np.round(np.random.default_rng(0).normal(centers, 2))
    fit = fc.hdbscan(X, 15)
    assert_array_equal(fit.labels, np.repeat([0, 1, 2], n))
    assert_array_equal(fit.predict(X), fit.labels)
    assert fc.hdbscan(X, 15, selection="leaf").n_clusters == 3
    literal = fc.hdbscan(X, 15, literal_repeats=True)
    assert literal.n_clusters > 50
    assert_array_equal(literal.tree.Z, fit.tree.Z)
    assert_array_equal(HDBSCAN(15).fit_predict(X), literal.labels)


@pytest.mark.parametrize("seed", range(60))
def test_rounding_below_the_spread_does_not_change_the_count(seed):
    rng = np.random.default_rng(seed)
    k, d, spread = int(rng.integers(2, 5)), int(rng.integers(1, 5)), 10 ** rng.uniform(-3, 3)
    X = groups(rng, int(rng.choice([100, 400, 2000])), d, k, spread)
    steps = spread * rng.uniform(0.1, 1, d if seed % 2 else 1)
    rounded = (np.round(X / steps) * steps).astype(rng.choice(["f4", "f8"]))
    if seed % 5 == 0:
        rounded[:, 1:] = X[:, 1:]
    size, metric = int(rng.choice([10, 15, 40])), str(rng.choice(["euclidean", "manhattan"]))
    assert fc.hdbscan(rounded, size, metric=metric).n_clusters == k


@pytest.mark.parametrize("metric", ["precomputed", "gower", "haversine_km", "chebyshev"])
def test_rounding_is_seen_under_other_metrics(metric):
    X = np.round(groups(np.random.default_rng(0), 600, 2) / 1000 + 50, 3)
    X = np.round(fc.distances(X), 9) if metric == "precomputed" else X
    assert_allclose(fc.hdbscan(X, 10, metric=metric).sizes, [600] * 3, atol=5)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_counts_part_rounded_groups_that_touch(metric):
    truth = np.repeat([0, 1, 2], 1000)
    X = np.round(np.random.default_rng(0).normal(np.array([[0, 0], [10, 0], [0, 10]])[truth], 2))
    assert fc.dbscan(X, 1, 5).n_clusters == 1
    fit = fc.hdbscan(fc.distances(X) if metric == "precomputed" else X, 5, metric=metric)
    assert fit.n_clusters == 3
    assert adjusted_rand_score(truth[fit.labels >= 0], fit.labels[fit.labels >= 0]) > 0.98
    assert fit.sizes.min() > 850


@pytest.mark.parametrize("step", [0.5, 0.9])
def test_scaling_may_make_a_step_longer_than_the_gaps(step):
    X = np.round(groups(np.random.default_rng(0), 1000, 2, k=5, spread=1) / step) * step
    assert fc.hdbscan(X, 15, standardize=True).n_clusters == 5


def test_one_rounded_blob_does_not_shatter():
    X = np.round(np.random.default_rng(0).normal(0, 2, (2000, 2)))
    assert fc.hdbscan(X, 15).n_clusters == 0
    assert fc.hdbscan(X, 15, allow_single_cluster=True).sizes[0] > 1900


@pytest.mark.parametrize("decimals", [2, 15])
@pytest.mark.parametrize(("n_rows", "n_copies"), [(2, 15), (2, 500), (10, 60)])
@pytest.mark.parametrize("seed", range(5))
def test_copies_of_some_rows_do_not_break_their_cluster(seed, n_rows, n_copies, decimals):
    X = np.random.default_rng(seed).normal(np.repeat([[0, 0], [20, 0]], 300, axis=0))
    X = np.vstack([X, np.repeat(X[:n_rows], n_copies, axis=0)]).round(decimals)
    assert fc.hdbscan(X, 15).sizes.tolist() == [300 + n_rows * n_copies, 300]


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.parametrize("d", [2, 8])
def test_drawing_rows_many_times_keeps_the_clusters(d, metric):
    rng = np.random.default_rng(d)
    drawn = rng.integers(150, size=2500)
    X = groups(rng, 50, d)[drawn]
    fit = fc.hdbscan(fc.distances(X) if metric == "precomputed" else X, 15, metric=metric)
    assert_array_equal(fit.labels, by_first_row(drawn // 50))


@pytest.mark.parametrize("n_copies", [4, 10, 20])
def test_repeating_every_row_keeps_the_clusters(n_copies):
    X = np.repeat(groups(np.random.default_rng(0), 100, 2), n_copies, axis=0)
    assert fc.hdbscan(X, 15).sizes.tolist() == [100 * n_copies] * 3


@pytest.mark.parametrize("decimals", [0, 15])
def test_a_far_set_of_equal_rows_is_a_cluster(decimals):
    X = np.vstack([groups(np.random.default_rng(0), 1000, 2, 2), [[0, 20]] * 15]).round(decimals)
    assert fc.hdbscan(X, 15).sizes.tolist() == [1000, 1000, 15]


@pytest.mark.parametrize(
    "points", [[0, 10, 20, 30, 40], [0, 1, 2, 3, 50], [0, 1, 10], np.eye(6)[:5], np.arange(9) ** 2]
)
def test_a_few_sets_of_equal_rows_stay_apart(points):
    assert fc.hdbscan(np.repeat(points, 20, axis=0), 5).sizes.tolist() == [20] * len(points)


def test_clusters_reach_as_far_as_selection_eps():
    X = [0, 0.1, 0.2, 0.3, 0.4, 20, 20.1, 20.2, 20.3, 20.4]
    assert fc.hdbscan(X, 3, selection_eps=2).predict([1, 18.5, 3]).tolist() == [0, 1, -1]
    assert fc.hdbscan(X, 3).predict([1]).tolist() == [-1]


def test_equal_rows_reach_their_rounded_copies():
    fit = fc.hdbscan([0.3] * 6 + [10] * 6, 3)
    older = type(fit)(fit._state | {"reaches": np.zeros(2)}, fit._schema)
    for model in (fit, older, pickle.loads(pickle.dumps(fit))):
        assert model.predict([0.1 + 0.2, np.float32(0.3), 10 + 1e-9, 1]).tolist() == [0, 0, 1, -1]
