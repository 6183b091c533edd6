"""Mean shift against scikit-learn, and its choice of a bandwidth against known groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import MeanShift, estimate_bandwidth
from sklearn.metrics import adjusted_rand_score
from support import blobs

import fast_cluster as fc


@pytest.mark.parametrize(
    ("n", "d", "bandwidth", "ours", "theirs"),
    [
        (120, 1, 0.8, {}, {}),
        (120, 3, 2.0, {"cluster_all": False}, {"cluster_all": False}),
        (120, 20, 6.5, {"seeds": "rows"}, {}),
        (4000, 2, 2.0, {}, {"bin_seeding": True}),
        (900, 3, 2.0, {"min_bin_size": 9}, {"bin_seeding": True, "min_bin_freq": 9}),
        (900, 2, 1.5, {"seeds": np.eye(2) - 2}, {"seeds": np.eye(2) - 2}),
    ],
)
def test_scikit_learns_modes(n, d, bandwidth, ours, theirs):
    X = blobs(n, d, 4, seed=d)
    fit, peer = fc.mean_shift(X, bandwidth, **ours), MeanShift(bandwidth=bandwidth, **theirs).fit(X)
    assert_allclose(fit.centers, peer.cluster_centers_, atol=1e-9)
    assert_array_equal(fit.labels, peer.labels_)
    assert_array_equal(fit.predict(X), fit.labels)
    assert fit.n_iter == peer.n_iter_


def test_max_iter_warns():
    X = blobs(80, 2, 3)
    with pytest.warns(fc.ConvergenceWarning, match="max_iter=1"):
        fit = fc.mean_shift(X, 1.5, max_iter=1)
    assert_allclose(fit.centers, MeanShift(bandwidth=1.5, max_iter=1).fit(X).cluster_centers_)


def test_a_quantile_gives_scikit_learns_bandwidth():
    for n, tolerance in (150, 1e-12), (3000, 0.03):
        X = blobs(n, 3, 5)
        assert_allclose(fc.mean_shift(X, quantile=0.3).bandwidth, estimate_bandwidth(X), tolerance)


def groups(n, d, k, gap, seed=0):
    """Unit Gaussians of unequal sizes whose centres are at least `gap` apart."""
    rng = np.random.default_rng(seed)
    candidates, centers = rng.uniform(size=(50 * k, d)), np.zeros((1, d))
    while len(centers) < k:
        centers = np.r_[centers, candidates[[cdist(candidates, centers).min(axis=1).argmax()]]]
    centers *= gap / pdist(centers).min(initial=np.inf) if k > 1 else 0
    shares = rng.uniform(1, 3, k)
    labels = rng.choice(k, n, p=shares / shares.sum())
    return centers[labels] + rng.normal(size=(n, d)), labels


@pytest.mark.parametrize(
    ("n", "d", "k", "gap"),
    [
        (90, 2, 3, 9),
        (400, 1, 6, 9),
        (600, 2, 10, 8),
        (3000, 2, 2, 6),
        (20_000, 2, 30, 7),
        (5000, 3, 12, 7),
        (3000, 8, 9, 10),
        (2000, 50, 8, 18),
    ],
)
def test_the_default_bandwidth_finds_the_groups(n, d, k, gap):
    X, labels = groups(n, d, k, gap)
    fit = fc.mean_shift(X)
    assert (fit.sizes > 3).sum() == k
    assert adjusted_rand_score(fit.labels, labels) > 0.97


@pytest.mark.parametrize("d", [1, 2, 5])
def test_one_group_stays_whole_even_if_rounded(d):
    X = 3 * groups(5000, d, 1, 0)[0]
    for rows in X, X.round():
        assert fc.mean_shift(rows).sizes[0] > 0.99 * len(X)


@pytest.mark.parametrize(("n", "d"), [(200, 2), (4000, 2), (3000, 7)])
def test_weights_equal_repeated_rows(n, d):
    X, weights = blobs(n, d, 6, spread=9), np.random.default_rng(0).integers(4, size=n)
    fit, repeated = fc.mean_shift(X, sample_weight=weights), fc.mean_shift(X.repeat(weights, 0))
    assert fit.bandwidth == repeated.bandwidth
    assert_array_equal(fit.centers, repeated.centers)
    assert_array_equal(fit.labels.repeat(weights), repeated.labels)


@pytest.mark.parametrize("weight", [1, 0.37, 1000])
def test_the_unit_of_the_weights_does_not_change_the_clusters(weight):
    X = np.arange(0, 80, 10).repeat(100) + np.random.default_rng(0).normal(size=800)
    assert fc.mean_shift(X, sample_weight=np.full(800, weight)).n_clusters == 8


def test_equal_rows_with_fractional_weights_count_as_many():
    X = np.repeat([0.0, 1.0], 400)
    assert fc.mean_shift(X, sample_weight=np.full(800, 1 / 801)).n_clusters == 2


def test_no_row_is_left_without_a_seed_in_many_columns():
    X = np.r_[blobs(5000, 9, 1), np.full((2, 9), 50.0)]
    assert fc.mean_shift(X, 7).sizes.tolist() == [5000, 2]


def test_equal_rows_and_a_bandwidth_of_zero():
    assert fc.mean_shift(np.full((2000, 2), 0.1)).centers.tolist() == [[0.1, 0.1]]
    fit = fc.mean_shift([0.1, 0.1, 0.1, 0.7, 0.7, 3], 0, seeds="bins")
    assert fit.centers.ravel().tolist() == [0.1, 0.7, 3]


def test_standardized_centers_and_seeds_are_in_the_units_of_the_input():
    X = blobs(300, 2, 3, spread=9) * [1, 1000]
    fit = fc.mean_shift(X, 0.5, standardize=True, seeds=X[:20])
    plain = fc.mean_shift(X / X.std(axis=0), 0.5, seeds=X[:20] / X.std(axis=0))
    assert_allclose(fit.centers, plain.centers * X.std(axis=0))
    assert_array_equal(fit.predict(X), plain.labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bandwidth": -1}, "bandwidth must be a number from 0"),
        ({"bandwidth": 1, "quantile": 0.3}, "not both"),
        ({"quantile": 2}, "quantile must be from 0 to 1"),
        ({"seeds": "grid"}, "seeds must be auto, rows, bins or an array"),
        ({"seeds": [[1, 2]]}, "seeds has 2 columns, but X has 1"),
        ({"seeds": [np.nan]}, "seeds"),
        ({"seeds": [99], "bandwidth": 1}, "no row is within bandwidth=1 of any seed"),
        ({"min_bin_size": 9, "bandwidth": 1}, "no bin holds"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fc.mean_shift(range(6), **options)
