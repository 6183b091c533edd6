"""evaluate against scikit-learn, and DBCV against its definition."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from scipy.special import logsumexp
from sklearn import metrics
from sklearn.datasets import make_moons
from support import blobs

import fast_cluster as fc

SCORES = "silhouette", "davies_bouldin", "calinski_harabasz", "dbcv"


def naive_interior(reach):
    """Prim's tree from the first row, its internal nodes and its longest internal edge."""
    n = len(reach)
    outside, lengths, sources, edges = np.arange(n) > 0, reach[0].copy(), np.zeros(n, int), []
    while outside.any():
        row = np.where(outside, lengths, np.inf).argmin()
        edges.append((sources[row], row))
        outside[row] = False
        sources[reach[row] < lengths] = row
        lengths = np.minimum(lengths, reach[row])
    is_internal = (np.bincount(np.ravel(edges)) > 1) | (n == 2)
    internal = [edge for edge in edges if is_internal[list(edge)].all()] or edges
    return is_internal, max(reach[edge] for edge in internal)


def naive_dbcv(distances, labels, d):
    clusters = [np.flatnonzero(labels == label) for label in set(labels) - {-1}]
    clusters = [rows for rows in clusters if len(rows) > 1]
    cores = np.zeros(len(labels))
    for rows in clusters:
        for row in rows:
            if len(others := distances[row, rows][distances[row, rows] > 0]):
                cores[row] = np.exp((logsumexp(-d * np.log(others)) - np.log(len(rows) - 1)) / -d)
    reach = np.maximum(distances, np.maximum.outer(cores, cores))
    interiors = [naive_interior(reach[np.ix_(rows, rows)]) for rows in clusters]
    nodes = [rows[is_internal] for rows, (is_internal, _) in zip(clusters, interiors, strict=True)]
    total = 0
    for at, (_, sparseness) in enumerate(interiors):
        separation = reach[np.ix_(nodes[at], np.concatenate(nodes[:at] + nodes[at + 1 :]))].min()
        total += len(clusters[at]) * (separation - sparseness) / max(separation, sparseness)
    return total / len(labels)


def labelled(n, d, k, seed=0):
    X = blobs(n, d, k, seed=seed, spread=4)
    labels = fc.kmeans(X, k).labels * 7 - 3
    labels[::11] = -1
    return X, labels


def assert_same(found, expected, names=SCORES, rel=1e-9):
    for name in names:
        assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=rel), name


@pytest.mark.parametrize(("n", "d", "k"), [(12, 1, 4), (900, 2, 2), (700, 17, 3), (600, 3, 150)])
def test_scores_equal_their_oracles(n, d, k):
    X, labels = labelled(n, d, k)
    found, kept = fc.evaluate(X, labels), labels != -1
    for name in SCORES[:3]:
        expected = getattr(metrics, f"{name}_score")(X[kept], labels[kept])
        assert getattr(found, name) == pytest.approx(expected, rel=1e-6)
    assert found.dbcv == pytest.approx(naive_dbcv(squareform(pdist(X)), labels, d), rel=1e-9)


@pytest.mark.parametrize(
    "metric",
    [
        *("manhattan", "chebyshev", "cosine", "correlation", "sqeuclidean", "canberra", "gower"),
        *("braycurtis", fc.Minkowski(3), fc.Dtw(1)),
    ],
)
def test_dbcv_in_any_metric(metric):
    X, labels = labelled(400, 5, 3)
    expected = naive_dbcv(fc.distances(X + 20, metric=metric), labels, 5)
    assert fc.evaluate(X + 20, labels, metric=metric).dbcv == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_dbcv_in_many_columns_and_any_units(scale):
    X, labels = labelled(150, 700, 3)
    expected = naive_dbcv(squareform(pdist(X)), labels, 700)
    assert fc.evaluate(X * scale, labels).dbcv == pytest.approx(expected, rel=1e-9)


def test_dbcv_prefers_moons_to_halves_and_takes_copies():
    X, moons = make_moons(400, noise=0.04, random_state=0)
    assert fc.evaluate(X, moons).dbcv > 0.3 > 0 > fc.evaluate(X, fc.kmeans(X, 2)).dbcv
    X = np.vstack([X, X[:50], [[9, 9]] * 3])
    labels = np.r_[moons, moons[:50], 2, 2, 2]
    expected = naive_dbcv(squareform(pdist(X)), labels, 2)
    assert fc.evaluate(X, labels).dbcv == pytest.approx(expected, rel=1e-9)


def test_euclidean_distances_give_the_scores_of_their_rows():
    X, labels = labelled(700, 4, 5)
    for given in pdist(X), squareform(pdist(X)):
        found = fc.evaluate(given, labels, metric="precomputed", n_features=4)
        assert_same(found, fc.evaluate(X, labels))
    with pytest.raises(ValueError, match="pass n_features"):
        _ = fc.evaluate(pdist(X), labels, metric="precomputed").dbcv


def test_centroids_under_cosine_are_those_of_unit_rows():
    X, labels = labelled(200, 6, 3)
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert_same(fc.evaluate(X, labels, metric="cosine"), fc.evaluate(unit, labels), SCORES[1:3])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "manhattan"])
def test_sparse_rows_give_the_dense_scores(metric):
    X = sparse.random(300, 8000, 0.004, "lil", random_state=0)
    X[5] = 0
    if metric == "euclidean":
        X[:, 3] = 1e6 + np.arange(300)[:, None] % 5
    labels = np.arange(300) % 5 - 1
    dense = fc.evaluate(X.toarray(), labels, metric=metric)
    assert_same(fc.evaluate(X, labels, metric=metric), dense, SCORES[:3], 1e-7)
    expected = naive_dbcv(fc.distances(X, metric=metric), labels, 8000)
    assert fc.evaluate(X, labels, metric=metric).dbcv == pytest.approx(expected, abs=1e-3)


def test_a_fit_brings_its_metric_and_scaling():
    X, _ = labelled(120, 2, 3)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1] * 1e3})
    fit = fc.kmeans(table, 3, standardize=True)
    assert_same(fc.evaluate(table, fit), fc.evaluate(X / X.std(axis=0), fit.labels))
    table = table.assign(c=["u", "v", None] * 40)
    fit, given = fc.kmedoids(table, 3, metric="gower"), fc.distances(table, metric="gower")
    expected = fc.evaluate(given, fit.labels, metric="precomputed", n_features=3)
    assert_same(fc.evaluate(table, fit), expected)
    squares, same = given**2 / 2, np.equal.outer(fit.labels, fit.labels)
    within = (squares * same / same.sum(axis=0)).sum()
    pseudo_f = (squares.sum() / 120 - within) / 2 / (within / 117)
    assert expected.calinski_harabasz == pytest.approx(pseudo_f)


@pytest.mark.parametrize("n_columns", [2, 3])
def test_other_columns_are_not_capped_as_those_of_kprototypes(n_columns):
    X, _ = labelled(120, 3, 3)
    typo = pd.DataFrame({"a": [*X[1:, 0], 1e6], "b": [*X[1:, 1], 1e6]})
    fit, others = fc.kprototypes(typo, 3), pd.DataFrame(X[:, :n_columns] + 500).add_prefix("other")
    assert_same(fc.evaluate(others, fit), fc.evaluate(others, fit.labels, metric="gower"))


@pytest.mark.parametrize("method", [fc.kmeans, fc.gmm])
def test_gaps_are_filled_in_another_metric_or_other_columns(method):
    whole = pd.DataFrame(labelled(120, 3, 3)[0], columns=list("abc"))
    table = whole.copy()
    table.iloc[::7, 0] = np.nan
    fit = method(table, 3, allow_missing=True)
    expected = fc.silhouette(whole, fit.labels, metric="manhattan")
    assert fc.silhouette(table, fit, metric="manhattan") == pytest.approx(expected, abs=0.03)
    expected = fc.silhouette(whole[["a", "b"]], fit.labels)
    assert fc.silhouette(table[["a", "b"]], fit) == pytest.approx(expected, abs=0.05)


def test_far_from_the_origin_and_at_any_thread_count():
    X, labels = labelled(30_000, 3, 40)
    X = (X * 64).round() / 64
    one = fc.evaluate(X, labels, n_threads=1)
    assert_same(fc.evaluate(X + 1e9, labels), one, SCORES[1:3], 1e-6)
    assert_same(fc.evaluate(X, labels, n_threads=3), one, SCORES[1:], 0)


@pytest.mark.parametrize("X", [[0, 0, 0, 0], [0, 0, 5, 5], [0, 2, 1, 1]])
def test_degenerate_rows_score_as_in_scikit_learn(X):
    found = fc.evaluate(X, [0, 0, 1, 1])
    for name in SCORES[:3]:
        expected = getattr(metrics, f"{name}_score")(np.c_[X], [0, 0, 1, 1])
        assert getattr(found, name) == pytest.approx(expected)
    assert -1 <= found.dbcv <= 1


def test_a_later_change_to_the_rows_gives_no_wrong_score():
    X, labels = labelled(100, 2, 3)
    expected, found = fc.silhouette(X, labels), fc.evaluate(X, labels)
    assert "silhouette=<not read>" in repr(found)
    X[:], labels[:] = 0, 0
    assert found.silhouette == pytest.approx(expected)
    large = np.ones((3000, 1000))
    found = fc.evaluate(large, np.arange(3000) % 2)
    large *= 2
    with pytest.raises(ValueError, match="X has changed"):
        _ = found.davies_bouldin


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        ([0, 1, 2], [0, 1], "labels has 2 values"),
        ([0, 1, 2], [0, 0, -1], "at least 2 clusters"),
        ([0, 1, 2], [0, 1, 2], "one for each row"),
        ([0, 1, np.nan], [0, 1, 1], "row 2"),
    ],
)
def test_refusals(X, labels, message):
    with pytest.raises(ValueError, match=message):
        _ = fc.evaluate(X, labels).calinski_harabasz
