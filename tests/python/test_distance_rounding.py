"""Given distances that carry rounding, and rows that have no direction."""

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform
from sklearn.cluster import DBSCAN
from sklearn.metrics import silhouette_samples
from support import blobs

import fast_cluster as fc


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_one_minus_cosines_are_distances(dtype):
    U = blobs(120, 30, 3).astype(dtype)
    U[60:90] = U[:30]
    U /= np.linalg.norm(U, axis=1, keepdims=True)
    D = 1 - U @ U.T
    assert squareform(D, checks=False).min() < 0
    clean = np.maximum(D, 0)
    np.fill_diagonal(clean, 0)
    with pytest.raises(ValueError, match="looks like a distance matrix"):
        fc.dbscan(D, 0.2, 3)
    for given in (D, squareform(D, checks=False)):
        for fit in (
            lambda D: fc.dbscan(D, 0.2, 3, metric="precomputed"),
            lambda D: fc.hdbscan(D, 5, metric="precomputed"),
            lambda D: fc.kmedoids(D, 3, metric="precomputed"),
        ):
            np.testing.assert_array_equal(fit(given).labels, fit(clean).labels)
            np.testing.assert_array_equal(fit(given).predict(D), fit(clean).labels)
        assert fc.linkage(given, "average", metric="precomputed").Z[:, 2].min() == 0


@pytest.mark.parametrize("unit", [1.0, 1e-20])
def test_a_truly_negative_distance_is_refused(unit):
    D = unit * np.array([[0, 1, -0.01], [1, 0, 2], [-0.01, 2, 0]])
    with pytest.raises(ValueError, match=r"negative.*row 0, column 2"):
        fc.dbscan(D, 1, 2, metric="precomputed")


@pytest.mark.parametrize("eps", [0.3, 0.1, 0.7])
def test_a_float32_distance_of_eps_is_within_eps(eps):
    D = np.full((4, 4), eps, np.float32)
    D[3], D[:, 3] = (np.nextafter(np.float32(eps), 1),) * 2
    np.fill_diagonal(D, 0)
    for given in (D, squareform(D)):
        fit = fc.dbscan(given, eps, 2, metric="precomputed")
        assert fit.labels.tolist() == fit.predict(D).tolist() == [0, 0, 0, -1]


def with_zero_rows(metric, n, dims):
    X = blobs(n, dims, 4, spread=2)
    zero = [0, 5, 6, n // 2, n - 1]
    X[zero] = 0 if metric == "cosine" else np.arange(5)[:, None]
    with np.errstate(all="ignore"):
        D = cdist(X, X, metric)
    D[zero], D[:, zero] = 1, 1
    np.fill_diagonal(D, 0)
    return X, D


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize(("n", "dims"), [(40, 3), (700, 3), (700, 40)])
def test_a_row_without_direction_is_at_distance_one(metric, n, dims):
    X, D = with_zero_rows(metric, n, dims)
    np.testing.assert_allclose(fc.distances(X, metric=metric), D, atol=1e-12)
    for eps, min_pts in [(0.01, 1), (0.1, 3), (1.0, n // 2 + n // 8)]:
        fit = fc.dbscan(X, eps, min_pts, metric=metric)
        expected = DBSCAN(eps, min_samples=min_pts, metric="precomputed").fit(D)
        np.testing.assert_array_equal(fit.labels, expected.labels_)
    for min_pts in (4, n - 3):
        found = fc.k_distances(X, min_pts, metric=metric)
        np.testing.assert_allclose(found, np.sort(D)[:, min_pts - 1], atol=1e-12)
    for method in ("single", "average"):
        expected = hierarchy.linkage(squareform(D), method)[:, 2]
        found = fc.linkage(X, method, metric=metric).Z[:, 2]
        # The zero rows tie at 1, and later heights depend on how that is broken.
        np.testing.assert_allclose(found.clip(max=1), expected.clip(max=1), atol=1e-9)
    found, expected = fc.hdbscan(X, 8, metric=metric), fc.hdbscan(D, 8, metric="precomputed")
    np.testing.assert_allclose(found.tree.Z[:, 2], expected.tree.Z[:, 2], atol=1e-9)
    fit = fc.kmedoids(X, 4, metric=metric)
    assert fit.cost == pytest.approx(D[fit.medoids].min(axis=0).sum())
    expected = silhouette_samples(D, fit.labels, metric="precomputed")
    np.testing.assert_allclose(fc.silhouette_samples(X, fit), expected, atol=1e-9)
