"""Sparse rows give the dense answer, in every method that takes a metric."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics.pairwise import cosine_distances
from support import run_python

import fast_cluster as fc

METRICS = [
    "euclidean",
    "manhattan",
    "chebyshev",
    "cosine",
    "correlation",
    "hamming",
    "jaccard",
    "gower",
]


def documents(n=150, width=901, seed=0, counts=False):
    """Rows on five topics, too sparse to be written out, with copies and empty rows."""
    rng = np.random.default_rng(seed)
    topics = rng.integers(width, size=(5, 12))
    X = np.zeros((n, width))
    for row, topic in zip(X, topics[rng.integers(5, size=n)], strict=True):
        columns = [*rng.choice(topic, rng.integers(2, 10)), rng.integers(width), width - 1]
        columns = columns[: len(columns) - rng.integers(2)]
        size = len(columns)
        row[columns] = rng.integers(1, 4, size) if counts else rng.normal(1, 0.7, size)
    X[[7, 90]], X[[11, 12]] = 0, X[3]
    return X


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("metric", METRICS)
def test_distances_have_the_dense_bits(metric, counts):
    X, Y = documents(counts=counts), documents(100, seed=1, counts=counts)
    S, T = sparse.csr_array(X), sparse.csr_array(Y)
    tolerance = 1e-13 if metric == "correlation" else 0
    expected = fc.distances(X, metric=metric)
    np.testing.assert_allclose(fc.distances(S, metric=metric), expected, tolerance, tolerance)
    expected = fc.distances(X, Y, metric=metric)
    for left, right in [(S, T), (X, T), (S, Y)]:
        found = fc.distances(left, right, metric=metric)
        np.testing.assert_allclose(found, expected, tolerance, tolerance)


@pytest.mark.parametrize("metric", METRICS)
def test_every_method_gives_the_dense_answer(metric):
    X, new = documents(), documents(100, seed=1)
    S = sparse.csr_matrix(X)
    eps = float(np.median(fc.k_distances(X, 3, metric=metric))) * 0.999
    fits = [
        lambda X: fc.dbscan(X, eps, 3, metric=metric),
        lambda X: fc.hdbscan(X, 5, metric=metric),
        lambda X: fc.kmedoids(X, 5, metric=metric),
    ]
    for fit in fits:
        dense, found = fit(X), fit(S)
        np.testing.assert_array_equal(found.labels, dense.labels)
        for rows in (new, sparse.csr_array(new), sparse.csr_array(new[:1])):
            expected = dense.predict(new[: rows.shape[0]])
            np.testing.assert_array_equal(found.predict(rows), expected)
            np.testing.assert_array_equal(dense.predict(rows), expected)
    labels = np.arange(len(X)) % 4
    values = [
        lambda X: fc.k_distances(X, 4, metric=metric),
        lambda X: fc.scan_eps(X, [eps / 2, eps], 3, metric=metric).n_noise,
        lambda X: fc.silhouette_samples(X, labels, metric=metric),
        lambda X: fc.diana(X, metric=metric).Z[:, 2],
        lambda X: fc.linkage(X, "single", metric=metric).Z[:, 2],
        lambda X: fc.linkage(X, "average", metric=metric).Z[:, 2],
        lambda X: fc.linkage(X, "complete", metric=metric).Z[:, 2],
    ]
    for value in values:
        np.testing.assert_allclose(value(S), value(X), 1e-9, 1e-12)


@pytest.mark.parametrize("method", ["ward", "centroid", "median", "weighted"])
def test_linkage_on_more_rows_than_the_square_takes(method):
    X = documents(1100, 300)
    found = fc.linkage(sparse.csr_array(X), method).Z[:, 2]
    np.testing.assert_allclose(found, fc.linkage(X, method).Z[:, 2], 1e-9, 1e-12)


def test_sums_keep_their_digits_for_nearly_equal_rows():
    X = documents()
    X[20:40] = X[3] * (1 + 1e-9 * np.random.default_rng(0).normal(size=(20, X.shape[1])))
    for metric in ("euclidean", "manhattan"):
        found, expected = (
            fc.linkage(x, "average", metric=metric) for x in (sparse.csr_array(X), X)
        )
        np.testing.assert_allclose(found.Z[:, 2], expected.Z[:, 2], 1e-9)


def test_neighbours_among_more_rows_than_one_tile_of_the_index():
    rng = np.random.default_rng(0)
    n, values = 34_000, rng.random(3 * 34_000)
    S = sparse.csr_array((values, rng.integers(9000, size=3 * n), np.arange(0, 3 * n + 1, 3)))
    graph, rows = fc.knn_graph(S, 4, metric="cosine"), np.arange(0, n, 1000)
    expected = np.sort(cosine_distances(S[rows], S))[:, 1:5]
    np.testing.assert_allclose(graph.distances[rows], expected, atol=1e-12)


def test_standardize_and_weights():
    X, weights = documents(), np.arange(150) % 3
    S = sparse.csr_array(X)
    np.testing.assert_allclose(
        fc.distances(S, standardize=True), fc.distances(X, standardize=True), 1e-12
    )
    found, dense = (fc.dbscan(x, 14, 4, standardize=True, sample_weight=weights) for x in (S, X))
    assert 0 < dense.is_noise.sum() < len(X)
    np.testing.assert_array_equal(found.labels, dense.labels)
    np.testing.assert_array_equal(found.predict(S), dense.labels)


def test_gower_with_types_weights_and_gaps():
    X = documents()
    X[:, :300] = X[:, :300] != 0
    X[::9, 900] = np.nan
    types = ["asymmetric_binary"] * 300 + ["nominal"] * 300 + ["numeric"] * 301
    gower = fc.Gower(types, {900: 5.0})
    found = fc.distances(sparse.csr_array(X), metric=gower)
    np.testing.assert_allclose(found, fc.distances(X, metric=gower), 1e-12)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "lil", "dok"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, bool])
def test_formats_and_dtypes(layout, dtype):
    X = documents(counts=True).astype(dtype)
    found = fc.distances(sparse.coo_array(X).asformat(layout), metric="manhattan")
    np.testing.assert_array_equal(found, cdist(X * 1.0, X * 1.0, "cityblock"))


def test_unsorted_repeated_and_zero_entries_with_long_indices():
    rng = np.random.default_rng(0)
    indices, values = rng.integers(12, size=1200) * 70, rng.integers(-1, 2, 1200) * 1.0
    S = sparse.csr_array((values, indices, np.arange(0, 1201, 8)), shape=(150, 900))
    S.indices, S.indptr = S.indices.astype(np.int64), S.indptr.astype(np.int64)
    before = S.indices.copy()
    for metric in ("jaccard", "hamming", "cosine"):
        expected = fc.distances(S.toarray(), metric=metric)
        np.testing.assert_array_equal(fc.distances(S, metric=metric), expected)
    np.testing.assert_array_equal(S.indices, before)


def test_few_columns_and_places():
    places = np.array([[48.85, 2.35], [48.8, 0], [0, 0]])
    found = fc.distances(sparse.csr_array(places), metric="haversine_km")
    np.testing.assert_array_equal(found, fc.distances(places, metric="haversine_km"))
    column = sparse.coo_array(np.array([0.0, 0, 5, 5]))
    assert fc.dbscan(column, 1, 2).labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("part", "at", "value"),
    [("indices", 5, 10**6), ("indices", 5, -1), ("indptr", 3, 10**6), ("indptr", -1, 10**6)],
)
def test_a_malformed_matrix_is_refused(layout, part, at, value):
    S = sparse.coo_array(documents()).asformat(layout)
    getattr(S, part)[at] = value
    with pytest.raises(ValueError, match="malformed"):
        fc.dbscan(S, 1, 2)


def test_bad_values_are_named():
    X = documents()
    X[17, 600] = np.nan
    with pytest.raises(ValueError, match=r"NaN.* row 17, column 600"):
        fc.hdbscan(sparse.csc_array(X), 5)
    with pytest.raises(TypeError, match="real numbers"):
        fc.dbscan(sparse.csr_array(X * 1j), 1, 2)
    with pytest.raises(ValueError, match="900 columns"):
        fc.dbscan(sparse.csr_array(documents()), 1, 2).predict(sparse.csr_array(X[:3, 1:]))
    with pytest.raises(TypeError, match="dense"):
        fc.gmm(sparse.csr_array(documents()), 2)


def test_a_saved_model_keeps_its_sparse_rows(tmp_path):
    S = sparse.csr_array(documents())
    fit = fc.hdbscan(S, 5, metric="cosine")
    fit.save(tmp_path / "model.fc")
    assert (tmp_path / "model.fc").stat().st_size < 50_000
    np.testing.assert_array_equal(fc.load(tmp_path / "model.fc").predict(S), fit.predict(S))


def test_memory_follows_the_stored_values():
    code = """
import resource, numpy as np, fast_cluster as fc
from scipy import sparse
rng = np.random.default_rng(0)
indices = rng.integers(2**31 - 1, size=400)[rng.integers(400, size=6000)]
S = sparse.csr_array((rng.random(6000), indices, np.arange(0, 6001, 6)), shape=(1000, 2**31 - 1))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for metric in ("euclidean", "correlation", "jaccard"):
    fc.dbscan(S, 0.5, 2, metric=metric).predict(S)
    fc.hdbscan(S, 5, metric=metric), fc.linkage(S, "average", metric=metric)
    fc.silhouette(S, fc.kmedoids(S, 3, metric=metric))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / before)
"""
    pytest.importorskip("resource")
    assert float(run_python(code)) < 3


def test_a_sparse_matrix_of_distances_is_not_read_as_complete():
    D = squareform(fc.distances(documents(), condensed=True))
    for given in (sparse.csr_array(D), np.where(D > 3, np.inf, D)):
        with pytest.raises(ValueError, match="needs them all"):
            fc.kmedoids(given, 3, metric="precomputed")
