"""Sparse and infinite distances, against dense matrices in which unknown pairs are very far."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import cdist, squareform
from support import blobs

import fast_cluster as fc

FAR = 1e30
GIVEN = {"metric": "precomputed"}


def known(seed):
    """Some distances, often one way or at two values: sparse, with inf, and made symmetric."""
    rng = np.random.default_rng(seed)
    X = blobs(int(rng.choice([5, 60, 200, 1500], p=[0.1, 0.4, 0.4, 0.1])), 2, 4, seed)
    X = np.round(X * 2) / 2 if seed % 2 else X
    D = cdist(X, X) * rng.choice([1, 1, 1.5], (len(X), len(X)))
    is_stored = (rng.choice([1, 3]) > D) & (rng.random(D.shape) < 0.7)
    stored = sparse.coo_array((D[is_stored], np.nonzero(is_stored)), D.shape)
    infinite = np.where(is_stored, D, np.inf)
    np.fill_diagonal(infinite, 0)
    both_ways = np.minimum(infinite, infinite.T)
    inputs = [stored, stored.tocsc(), infinite, squareform(both_ways)]
    return inputs[seed // 2 % 4], np.minimum(both_ways, FAR)


def unbounded(values):
    return np.where(values == FAR, np.inf, values)


@pytest.mark.parametrize("seed", range(24))
def test_dbscan_and_its_aids(seed):
    given, dense = known(seed)
    weights = np.random.default_rng(seed).integers(3, size=len(dense)) if seed % 3 == 0 else None
    fit, expected = (fc.dbscan(D, 0.7, 4, sample_weight=weights, **GIVEN) for D in (given, dense))
    assert_array_equal(fit.labels, expected.labels)
    assert_array_equal(fit.is_core, expected.is_core)
    if given.ndim == 2:
        assert_array_equal(fit.predict(given), fit.labels)
    cores = fc.k_distances(dense, 4, **GIVEN)
    assert_array_equal(fc.k_distances(given, 4, **GIVEN), unbounded(cores))
    scan, expected = (fc.scan_eps(D, [2, 0.3, 0.5, 9], 4, **GIVEN) for D in (given, dense))
    for name in expected:
        assert_array_equal(scan[name], expected[name])


@pytest.mark.parametrize("seed", range(24))
def test_hdbscan_and_single_linkage(seed):
    given, dense = known(seed)
    fit, expected = (fc.hdbscan(D, 5, min_pts=3, **GIVEN) for D in (given, dense))
    assert_array_equal(fit.labels, expected.labels)
    assert_allclose(fit.probabilities, expected.probabilities, atol=1e-20)
    assert ((fit.outlier_scores >= 0) & (fit.outlier_scores <= 1)).all()
    assert_array_equal(fit.tree.Z[:, 2], unbounded(expected.tree.Z[:, 2]))
    if given.ndim == 2 and seed % 2 == 0:
        assert_array_equal(fit.predict(given), fit.labels)
    tree, expected = (fc.linkage(D, "single", **GIVEN) for D in (given, dense))
    assert_array_equal(cophenet(np.minimum(tree.Z, FAR)), cophenet(expected.Z))


def test_new_rows_may_know_only_some_distances(tmp_path):
    X, new = np.split(blobs(400, 2, 4), 2)
    training, D = cdist(X, X), cdist(new, X)
    training[training > 2] = np.inf
    stored = sparse.csr_array(np.where(D < 2, D, 0))
    for fit in (fc.dbscan(training, 0.5, 4, **GIVEN), fc.hdbscan(training, 10, **GIVEN)):
        expected = fit.predict(np.where(D < 2, D, FAR))
        assert expected.max() > 0
        assert_array_equal(fit.predict(np.where(D < 2, D, np.inf)), expected)
        fit.save(tmp_path / "fit.fc")
        assert_array_equal(fc.load(tmp_path / "fit.fc").predict(stored), expected)


def test_parts_that_nothing_joins_merge_at_infinity(tmp_path):
    stored = sparse.coo_array(([0.0, 2.0], ([0, 3], [2, 1])), (5, 5))
    fc.linkage(stored, "single", **GIVEN).save(tmp_path / "tree.fc")
    tree = fc.load(tmp_path / "tree.fc")
    assert tree.Z[:, 2].tolist() == [0, 2, np.inf, np.inf]
    assert tree.cut(3).labels.tolist() == tree.cut(height=1e300).labels.tolist() == [0, 1, 0, 1, 2]
    assert tree.cut(2).n_clusters == 2
    assert np.isfinite(tree.plot(k=3).get_ylim()).all()


def test_rows_without_edges_are_noise_and_cost_no_matrix():
    n = 300_000
    stored = sparse.coo_array((np.ones(9), (np.arange(9), np.arange(1, 10))), (n, n))
    assert fc.dbscan(stored, 1, 3, **GIVEN).sizes.tolist() == [10]
    fit = fc.hdbscan(stored, 20, allow_single_cluster=True, **GIVEN)
    assert fit.n_clusters == 0
    assert_array_equal(fit.outlier_scores, 1)


@pytest.mark.parametrize(
    "method", [lambda D: fc.linkage(D, "average", **GIVEN), lambda D: fc.kmedoids(D, 2, **GIVEN)]
)
def test_other_methods_refuse_unknown_distances(method):
    for seed in (0, 4):
        with pytest.raises(ValueError, match="needs them all"):
            method(known(seed)[0])
