"""Each metric against SciPy, through `distances` and through a fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.metrics.pairwise import haversine_distances
from support import blobs

import fast_cluster as fc

SCIPY = {name: name for name in ["euclidean", "chebyshev", "cosine", "correlation", "hamming"]}
SCIPY |= {"manhattan": "cityblock", "jaccard": "jaccard"}


def rows_for(metric, n, d):
    X = blobs(n, d, 4, seed=n)
    if metric == "haversine_km":
        return 4 * X[:, :2]
    return (X > 0).astype(float) if metric in ("hamming", "jaccard") else X


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize(
    ("n", "d"), [(1, 3), (2, 2), (67, 5), (600, 3), (530, 41), (8, 3), (513, 2), (150, 800)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equals_scipy(metric, n, d, dtype):
    X = rows_for(metric, n, d).astype(dtype)
    wide = X.astype(float)
    found = fc.distances(X, metric=metric, condensed=True)
    assert_allclose(found, pdist(wide, SCIPY[metric]), rtol=1e-13, atol=1e-14)
    square = fc.distances(X, metric=metric)
    assert_array_equal(square, squareform(found))
    assert_array_equal(fc.distances(X[:37], wide, metric=metric), square[:37])
    assert_array_equal(fc.distances(X, X[:3], metric=metric), square[:, :3])


@pytest.mark.parametrize(
    "values",
    [[-1, 1], [0, 1, 2], range(-3, 200), [0, 2**31 - 1], [0, 2**40], [0.0, -0.0, 0.5], [7]],
)
def test_hamming_and_jaccard_on_any_values(values):
    X = np.random.default_rng(0).choice(np.array(values, float), (40, 70))
    assert_array_equal(fc.distances(X, metric="hamming"), cdist(X, X, "hamming"))
    assert_allclose(fc.distances(X, metric="jaccard"), cdist(X != 0, X != 0, "jaccard"))
    Y = np.r_[X[:3], np.full((1, 70), 0.25)]
    assert_array_equal(fc.distances(X, Y, metric="hamming"), cdist(X, Y, "hamming"))


def test_empty_sets_are_equal():
    found = fc.distances([[0, 0], [0, 0], [0, 1]], metric="jaccard", condensed=True)
    assert_array_equal(found, [0, 1, 1])


def test_haversine_around_the_globe():
    X = np.random.default_rng(0).uniform([-90, -180], [90, 180], (300, 2))
    X[:100] = X[0] + 1e-3 * X[:100] / 180
    expected = 6371.0088 * haversine_distances(np.radians(X))
    assert_allclose(fc.distances(X, metric="haversine_km"), expected, rtol=1e-12, atol=1e-10)
    ends = fc.distances([[90, 0], [90, 77], [-90, 5]], metric="haversine_km", condensed=True)
    assert_allclose(ends, np.array([0, np.pi, np.pi]) * 6371.0088, rtol=1e-15)


def test_far_from_the_origin():
    X = np.c_[1.7e9 + np.array([0, 1, 7]), np.zeros((3, 300))]
    assert_array_equal(fc.distances(X, condensed=True), [1, 7, 6])
    rows = np.array([[0, 1, 3], [0, 2, 6], [3, 2, 0]])
    found = fc.distances(1.7e9 + 3 * rows, metric="correlation", condensed=True)
    assert_allclose(found, pdist(rows, "correlation"), atol=1e-15)


@pytest.mark.parametrize("metric", [*SCIPY, "haversine_km", "gower"])
def test_a_fit_equals_one_on_its_matrix(metric):
    X = rows_for(metric, 330, 12)
    D = fc.distances(X, metric=metric)
    eps = np.quantile(D[D > 0], 0.03, method="lower")
    fit = fc.dbscan(X, eps, 6, metric=metric)
    assert_array_equal(fit.predict(X), fit.labels)
    for given in (D, squareform(D)):
        other = fc.dbscan(given, eps, 6, metric="precomputed")
        assert_array_equal(other.labels, fit.labels)
        assert_array_equal(other.predict(D), fit.labels)


def test_two_sets_share_their_scales():
    X = blobs(30, 3, 2)
    for options in ({"standardize": True}, {"metric": "gower"}):
        expected = fc.distances(X, **options)[:10, 10:]
        assert_array_equal(fc.distances(X[:10], X[10:], **options), expected)
        assert fc.distances(X[:0], X, **options).shape == (0, 30)
    assert fc.distances(X, X[:0], metric="hamming").shape == (30, 0)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([[[1, 2]], [[1, 2, 3]]], {}, "Y has 3 columns, but X has 2"),
        ([[1], [np.nan]], {}, "Y has a missing value"),
        ([[1, np.nan]], {"metric": "hamming"}, "X has a missing value"),
        ([[0], [1e-200]], {}, "rescale"),
        ([[1], [2]], {"condensed": True}, "condensed"),
        ([[[0]]], {"metric": "precomputed"}, "precomputed"),
        ([[[0, 0]]], {"metric": "haversine"}, "haversine_km"),
        ([[0]], {"metric": "nearest"}, "gower"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        fc.distances(*arguments, **options)


@pytest.mark.parametrize(("condensed", "size"), [(False, "32.0 TB"), (True, "16.0 TB")])
def test_a_result_too_large_states_its_size(condensed, size):
    with pytest.raises(MemoryError, match=size):
        fc.distances(np.zeros(2_000_000, np.float32), condensed=condensed)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cell", [(0, 1), (17, 3), (5, 290), (280, 40), (298, 7), (297, 299)])
def test_a_fault_anywhere_in_a_matrix_is_found(dtype, cell):
    good = fc.distances(blobs(300, 2, 3)).astype(dtype)
    for value, message in [(np.nan, "NaN"), (-np.inf, "infinity"), (-1, "negative"), (99, "symm")]:
        D = good.copy()
        D[cell] = value
        with pytest.raises(ValueError, match=message):
            fc.dbscan(D, 1, 2, metric="precomputed")
        if value != 99:
            D[cell[::-1]] = value
            for given in (D, squareform(D, checks=False)):
                with pytest.raises(ValueError, match=message):
                    fc.dbscan(given, 1, 2, metric="precomputed")


def test_matrix_shapes_and_rounding():
    D = fc.distances(blobs(70, 2, 3))
    rounded = D * (1 + 1e-7 * np.random.default_rng(0).random(D.shape)) + 1e-8 * np.eye(70)
    assert fc.dbscan(rounded, 1e-9, 1, metric="precomputed").n_clusters == 70
    for given, message in [(D[:5], "square"), (D + np.eye(70), "diagonal"), (D[0, :4], "n-1")]:
        with pytest.raises(ValueError, match=message):
            fc.dbscan(given, 1, 2, metric="precomputed")
    with pytest.raises(ValueError, match="precomputed"):
        fc.dbscan(D, 1, 2)
