"""HDBSCAN with weights against HDBSCAN on repeated rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from support import blobs

import fast_cluster as fc


def assert_equals_repeats(X, weights, size, **options):
    rows = np.repeat(np.arange(len(weights)), weights)
    repeated = X[rows][:, rows] if options.get("metric") == "precomputed" else X[rows]
    fit = fc.hdbscan(X, size, sample_weight=weights, **options)
    expected = fc.hdbscan(repeated, size, **options)
    assert_array_equal(fit.labels[rows], expected.labels)
    for field in "probabilities", "outlier_scores":
        assert_allclose(getattr(fit, field)[rows], getattr(expected, field), atol=1e-9)
    assert_allclose(fit.reaches, expected.reaches)
    assert_array_equal(
        fit.labels, expected.predict(X[:, rows] if repeated.shape[1] != X.shape[1] else X)
    )
    assert_array_equal(fit.predict(X), fit.labels)
    assert fit.tree.n_rows == len(weights)


@pytest.mark.parametrize("literal", [False, True])
@pytest.mark.parametrize("most", [2, 4, 25])
@pytest.mark.parametrize(("n", "d"), [(1, 2), (30, 1), (500, 2), (500, 20)])
def test_whole_weights_equal_repeated_rows(n, d, most, literal):
    X, rng = blobs(n, d, 5, spread=6), np.random.default_rng(most)
    weights = np.r_[most, rng.integers(most, size=n - 1)]
    assert_equals_repeats(X, weights, 12, literal_repeats=literal)
    options = {"selection": "leaf", "min_pts": 2, "allow_single_cluster": True}
    assert_equals_repeats(X, weights, 6, literal_repeats=literal, **options)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "gower", "hamming"])
def test_counted_cells_of_rounded_data(metric, form):
    cells, counts = np.unique((2 * blobs(1500, 2, 3, spread=7)).round(), axis=0, return_counts=True)
    assert_equals_repeats(form(cells), counts, 15, metric=metric)


@pytest.mark.parametrize("share", [1, 0.15])
def test_given_distances(share):
    D = fc.distances(blobs(150, 2, 4, spread=8))
    D[np.quantile(D, share) < D] = np.inf
    assert_equals_repeats(
        D, np.random.default_rng(0).integers(9, size=150), 7, metric="precomputed"
    )


def test_standardizing_counts_the_weights():
    X, weights = blobs(300, 2, 4, spread=8) * [1, 50], np.arange(300) % 4
    assert_equals_repeats(X, weights, 10, standardize=True)


def test_fractions_are_whole_weights_on_another_scale():
    X, weights = blobs(600, 2, 5, spread=8), np.random.default_rng(0).integers(1, 9, size=600)
    whole = fc.hdbscan(X, 160, min_pts=48, sample_weight=weights, literal_repeats=True)
    parts = fc.hdbscan(X, 10, min_pts=3, sample_weight=weights / 16, literal_repeats=True)
    assert whole.n_clusters > 1
    assert_array_equal(parts.labels, whole.labels)


def test_huge_weights_cost_no_memory():
    X = np.array([0.0, 1, 2, 50, 51, 52, 900])
    fit = fc.hdbscan(X, 25 * 10**14, min_pts=2e15, sample_weight=[1e15] * 6 + [1])
    assert fit.labels.tolist() == [0, 0, 0, 1, 1, 1, -1]


def test_min_pts_above_the_total_weight_is_refused():
    with pytest.raises(ValueError, match="at most the total weight, 2"):
        fc.hdbscan(range(4), 2, min_pts=3, sample_weight=[0.5] * 4)


def test_a_cluster_above_max_cluster_size_gives_way_to_its_parts():
    X = blobs(400, 2, 8, seed=2)
    most = int(fc.hdbscan(X, 10, min_pts=1).sizes.max()) - 1
    fit = fc.hdbscan(X, 10, min_pts=1, max_cluster_size=most)
    peer = HDBSCAN(10, 1, max_cluster_size=most, copy=True).fit(X)
    assert 0 < fit.sizes.max() <= most
    assert adjusted_rand_score(fit.labels, peer.labels_) == 1
