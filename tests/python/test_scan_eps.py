import copy
import pickle

import numpy as np
import pytest
from hdbscan_oracle import KINDS, awkward, core_distances, distance_matrix
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

import fast_cluster as fc


def assert_scan_is_dbscan(X, radii, min_pts, **options):
    table = fc.scan_eps(X, radii, min_pts, **options)
    fits = [fc.dbscan(X, eps, min_pts, **options) for eps in radii]
    assert_array_equal(table.eps, radii)
    assert_array_equal(table.n_clusters, [fit.n_clusters for fit in fits])
    assert_array_equal(table.n_noise, [fit.is_noise.sum() for fit in fits])
    assert_array_equal(table.largest, [fit.sizes.max(initial=0) for fit in fits])


def telling_radii(X, min_pts, **options):
    """Radii at which some row turns core, and those just short of it, in no order."""
    cores = fc.k_distances(X, max(min_pts, 2), **options)
    radii = np.random.default_rng(0).choice(np.append(cores[cores > 0], 1.0), 6)
    return np.concatenate([radii, np.nextafter(radii, 0), radii[:1]])


@pytest.mark.parametrize("d", [1, 3, 6, 40])
@pytest.mark.parametrize("kind", KINDS)
def test_k_distances_are_those_of_the_full_matrix(kind, d):
    X = awkward(kind, 700, d)
    D = distance_matrix(X, X)
    for min_pts in [1, 2, 5, 17, 18, 150, 700]:
        assert_allclose(fc.k_distances(X, min_pts), core_distances(D, min_pts), rtol=1e-12)


@pytest.mark.parametrize("min_pts", [3, 4.5, 5 + 1e-13])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine_km"])
def test_a_k_distance_is_the_very_eps_that_makes_a_row_core(metric, min_pts):
    X = blobs(600, 2, 4)
    cores = fc.k_distances(X, min_pts, metric=metric)
    for eps in telling_radii(X, min_pts, metric=metric):
        assert_array_equal(fc.dbscan(X, eps, min_pts, metric=metric).is_core, cores <= eps)


@pytest.mark.parametrize(("n", "d"), [(50, 2), (1500, 2), (900, 6), (700, 20)])
@pytest.mark.parametrize("kind", ["blobs", "grid", "piles", "chain"])
def test_the_scan_is_dbscan_at_every_radius(kind, n, d):
    X = awkward(kind, n, d)
    for min_pts in [0.5, 2, 3, 7.5, 25]:
        assert_scan_is_dbscan(X, telling_radii(X, min_pts), min_pts)


@pytest.mark.parametrize(
    "options",
    [{"metric": name} for name in ["manhattan", "chebyshev", "cosine", "haversine_km", "gower"]]
    + [{"standardize": True}],
)
def test_the_scan_is_dbscan_under_each_metric(options):
    X = (blobs(800, 2, 5) * [1, 9]).astype(np.float32)
    assert_scan_is_dbscan(X, telling_radii(X, 6, **options), 6, **options)


def test_a_matrix_that_is_symmetric_only_up_to_rounding_is_read_as_dbscan_reads_it():
    X = blobs(500, 2, 4)
    D = distance_matrix(X, X) * np.random.default_rng(0).uniform(1, 1 + 1e-9, (500, 500))
    upper = np.triu(D) + np.triu(D).T
    assert_array_equal(fc.k_distances(D, 5, metric="precomputed"), core_distances(upper, 5))
    assert_scan_is_dbscan(D, telling_radii(D, 5, metric="precomputed"), 5, metric="precomputed")


def test_the_boundary_is_inside():
    assert_array_equal(fc.scan_eps(np.arange(12) * 0.1, [0.1], 1).n_clusters, [4])
    assert_array_equal(fc.scan_eps([(0, 0), (3, 4), (6, 8)], 5, 3).largest, [3])


def test_degenerate_scans():
    assert_scan_is_dbscan([1.0], [1.0], 1)
    assert_scan_is_dbscan([1.0, 2.0], [0.5, 3.0], 1e30)
    assert fc.scan_eps([1.0, 2.0], [], 2).n_rows == 0


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda X: fc.scan_eps(X, [1, 0], 2), ValueError, "eps_values .* 0.0 at position 1"),
        (lambda X: fc.scan_eps(X, [np.nan], 2), ValueError, "eps_values must be positive"),
        (lambda X: fc.scan_eps(X, [[1]], 2), ValueError, "eps_values must be one-dimensional"),
        (lambda X: fc.scan_eps(X, ["a"], 2), TypeError, "eps_values must hold real numbers"),
        (lambda X: fc.scan_eps(X, [1], -2), ValueError, "min_pts must be a positive"),
        (lambda X: fc.k_distances(X, 4), ValueError, "min_pts must be at most .* 3, but is 4"),
        (lambda X: fc.k_distances(X, "2"), TypeError, "min_pts must be a number"),
    ],
)
def test_bad_parameters_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call([0.0, 1.0, 2.0])


def test_a_table_is_frozen_and_survives_copying():
    table = fc.Table({"name": ["a", "b"], "score": [0.5, np.nan]})
    assert table["name"] is table.name
    assert table.columns == ["name", "score"]
    assert pickle.loads(pickle.dumps(table)) == copy.deepcopy(table) == table
    assert table != fc.Table({"name": ["a", "b"], "score": [0.5, 1.0]})
    with pytest.raises(TypeError, match="frozen"):
        table["name"] = table.score
    with pytest.raises(ValueError, match="read-only"):
        table.score[0] = 1
    with pytest.raises(AttributeError, match="no column 'size'"):
        _ = table.size
    with pytest.raises(ValueError, match="equally long"):
        fc.Table({"a": [1], "b": [1, 2]})


def test_a_long_table_prints_its_ends():
    lines = repr(fc.Table({"n": range(1000)})).split("\n")
    assert (len(lines), lines[1], lines[31], lines[-1]) == (62, "  0", "...", "999")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_table_converts_to_a_data_frame(library):
    frame = pytest.importorskip(library).DataFrame(fc.scan_eps([0, 1, 5], [1, 4], 2))
    assert list(frame.columns) == ["eps", "n_clusters", "n_noise", "largest"]
    assert list(frame["largest"]) == [2, 3]
