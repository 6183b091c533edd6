"""The silhouette against scikit-learn, on inputs that take each strategy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import silhouette_samples, silhouette_score
from support import blobs

import fast_cluster as fc

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "correlation", "haversine_km"]
METRICS += ["hamming", "jaccard", "gower"]


def labelled(n, d, k, style):
    X, rng = blobs(n, d, 8, seed=k), np.random.default_rng(0)
    labels = rng.integers(k, size=n) if style == "random" else cdist(X, X[:k]).argmin(axis=1)
    return X, labels


def expected_from(D, labels):
    return silhouette_samples(D, labels, metric="precomputed")


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("style", ["random", "nearest"])
@pytest.mark.parametrize(("n", "k"), [(30, 4), (1100, 2), (700, 12), (600, 250)])
def test_equals_scikit_learn(metric, style, n, k):
    X, labels = labelled(n, 2 if metric == "haversine_km" else 5, k, style)
    X = np.round(X / 3) if metric in ("hamming", "jaccard") else X
    expected = expected_from(fc.distances(X, metric=metric), labels)
    assert_allclose(fc.silhouette_samples(X, labels, metric=metric), expected, atol=1e-12)


@pytest.mark.parametrize(("d", "k"), [(3, 9), (40, 3), (40, 30), (200, 8)])
@pytest.mark.parametrize("style", ["random", "nearest"])
def test_the_mean_from_rows_and_from_matrices(d, k, style):
    X, labels = labelled(900, d, k, style)
    D = cdist(X, X)
    assert fc.silhouette(X, labels) == pytest.approx(silhouette_score(X, labels), abs=1e-9)
    assert_allclose(fc.silhouette_samples(X, labels), expected_from(D, labels), atol=1e-12)
    for given in (D, squareform(D), D.astype(np.float32)):
        found = fc.silhouette_samples(given, labels, metric="precomputed")
        assert_allclose(found, expected_from(D, labels), atol=1e-6)


def test_noise_is_left_out():
    X = blobs(800, 2, 5)
    fit = fc.dbscan(X, 0.3, 6)
    kept, scores = fit.labels >= 0, fc.silhouette_samples(X, fit)
    assert_array_equal(np.isnan(scores), ~kept)
    assert_allclose(scores[kept], expected_from(cdist(X[kept], X[kept]), fit[kept]), atol=1e-12)
    assert fc.silhouette(X, fit) == pytest.approx(scores[kept].mean())


@pytest.mark.parametrize(
    "labels",
    [
        [5, 5, -7, -1],
        np.array([2**62, 2**62, 2**62 + 1, -1]),
        np.array([5, 5, -7, -1], np.int32)[::-1].copy()[::-1],
        np.ma.array([1, 1, 2, 2], np.int32, mask=[0, 0, 0, 1]),
        [0.0, 0.0, 1.0, np.nan],
        ["b", "b", "a", None],
        [True, True, False, None],
        pd.Series(["b", "b", "a", None], dtype="category"),
        pd.array([3, 3, 0, None]),
        pl.Series(["b", "b", "a", None]),
    ],
)
def test_labels_of_any_kind(labels):
    assert_array_equal(fc.silhouette_samples([0, 1, 5, 99], labels), [0.8, 0.75, 0, np.nan])


@pytest.mark.parametrize("d", [2, 60])
def test_far_from_the_origin(d):
    X, labels = labelled(600, d, 9, "nearest")
    X = np.round(X)
    expected = expected_from(cdist(X, X), labels)
    for far in (1.7e9 + X, 1e15 + X, (5e6 + X).astype(np.float32)):
        assert_allclose(fc.silhouette_samples(far, labels), expected, atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "gower"])
@pytest.mark.parametrize("repeats", [2, 40])
def test_duplicates(metric, repeats):
    X = np.tile(np.repeat([[0.1, 0.7], [0.7, 0.1]], 300, axis=0), repeats // 2)
    assert fc.silhouette(X, np.arange(600) // 300, metric=metric) == 1
    assert fc.silhouette(X, np.arange(600) // 100, metric=metric) == 0
    assert fc.silhouette(X, np.arange(600), metric=metric) == 0


@pytest.mark.parametrize("style", ["random", "nearest"])
@pytest.mark.parametrize("d", [4, 64])
def test_same_bits_at_any_thread_count(style, d):
    X, labels = labelled(3000, d, 7, style)
    one, three = (fc.silhouette_samples(X, labels, n_threads=n) for n in (1, 3))
    assert_array_equal(one, three)


def test_standardize():
    X, labels = labelled(100, 3, 3, "nearest")
    found = fc.silhouette(X * [1, 1e3, 1e-3], labels, standardize=True)
    assert found == pytest.approx(silhouette_score(X / X.std(axis=0), labels))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1], "labels has 2 values, but X has 3 rows"),
        ([4, 4, -1], "at least 2 clusters.*has 1"),
        ([-1, -1, -1], "at least 2 clusters.*has 0"),
        (np.zeros((3, 2)), "one value a row"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        fc.silhouette([1, 2, 3], labels)


def test_tight_clusters_far_apart_keep_their_precision():
    X, labels = labelled(700, 12, 8, "nearest")
    X[::2] = X[1::2]
    for shift in (3e2, 1e9):
        moved = X + shift * (labels % 2)[:, None]
        expected = expected_from(cdist(moved, moved), labels)
        assert_allclose(fc.silhouette_samples(moved, labels), expected, atol=1e-11)
