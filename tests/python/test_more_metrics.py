"""Metrics with parameters, synonyms and functions, and those that break the triangle inequality."""

import pickle
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cityblock, pdist, squareform
from scipy.stats import rankdata
from support import blobs

import fast_cluster as fc


def warped(X, window):
    """The whole table of the dynamic programme, for all pairs at once."""
    first, second = np.triu_indices(len(X), 1)
    length = X.shape[1]
    table = np.full((length + 1, length + 1, len(first)), np.inf)
    table[0, 0] = 0
    for i, j in np.ndindex(length, length):
        if window is None or abs(i - j) <= window:
            before = np.min([table[i, j], table[i + 1, j], table[i, j + 1]], axis=0)
            table[i + 1, j + 1] = (X[first, i] - X[second, j]) ** 2 + before
    return np.sqrt(table[-1, -1])


def expected_distances(X, metric):
    if isinstance(metric, fc.Minkowski):
        return pdist(X, "minkowski", p=metric.p)
    if isinstance(metric, fc.Dtw):
        return warped(X, metric.window)
    if metric == "spearman":
        return np.nan_to_num(pdist(rankdata(X, axis=1), "correlation"), nan=1)
    return np.nan_to_num(pdist(X != 0 if metric == "dice" else X, metric))


def with_zeros(n, d):
    return blobs(n, d, 4, seed=n) * (np.random.default_rng(d).random((n, d)) < 0.7)


METRICS = ["sqeuclidean", "canberra", "braycurtis", "dice", "spearman"]
METRICS += [fc.Minkowski(3), fc.Minkowski(0.5), fc.Dtw(2)]
OTHER_PARAMETERS = [*map(fc.Minkowski, [1, 1.5, 2, 7, 15, 16, np.inf]), *map(fc.Dtw, [None, 0, 99])]


@pytest.mark.parametrize("metric", METRICS + OTHER_PARAMETERS, ids=str)
@pytest.mark.parametrize(("n", "d"), [(1, 3), (9, 1), (67, 5), (530, 3), (21, 33)])
def test_equals_the_definition(metric, n, d):
    X = with_zeros(n, d).astype(np.float32)
    wide = X.astype(float)
    found = fc.distances(X, metric=metric, condensed=True)
    assert_allclose(found, expected_distances(wide, metric), rtol=1e-13, atol=1e-14)
    square = fc.distances(wide, metric=metric)
    assert_array_equal(square, squareform(found))
    # A constant row is at 1 from its copy in another set.
    is_other = ~np.eye(n, dtype=bool)[:, :3]
    assert_array_equal(fc.distances(X, X[:3], metric=metric)[is_other], square[:, :3][is_other])


def fits_of(X, eps, metric):
    yield fc.dbscan(X, eps, 4, metric=metric)
    yield fc.hdbscan(X, 8, metric=metric)
    yield fc.leaders(X, eps, metric=metric)
    yield fc.optics(X, 5, metric=metric)
    yield fc.kmedoids(X, 4, metric=metric, init="build")


def measures_of(X, metric):
    yield fc.knn_graph(X, 5, metric=metric).distances
    yield fc.k_distances(X, 4, metric=metric)
    yield fc.silhouette_samples(X, np.arange(X.shape[0]) % 3, metric=metric)
    yield fc.linkage(X, "single", metric=metric).Z[:, 2]
    # Other trees depend on the order in which ties are broken.
    if len(np.unique(fc.k_distances(X, 2, metric=metric).round(9))) > X.shape[0] / 2:
        yield fc.diana(X, metric=metric).Z[:, 2]
        for method in ("average", "complete", "weighted"):
            yield fc.linkage(X, method, metric=metric).Z[:, 2]


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize(("n", "d"), [(90, 9), (420, 14)])
def test_every_method_gives_the_answer_of_the_matrix(metric, n, d, tmp_path):
    X = with_zeros(n, d)
    D = fc.distances(X, metric=metric)
    eps = np.quantile(D[D > 0], 0.03, method="lower") * (1 + 1e-9)
    expected_fits = list(fits_of(D, eps, "precomputed"))
    expected_measures = list(measures_of(D, "precomputed"))
    for fit, expected in zip(fits_of(X, eps, metric), expected_fits, strict=True):
        assert_array_equal(fit.labels, expected.labels)
        fit.save(tmp_path / "fit.fc")
        loaded = fc.load(tmp_path / "fit.fc")
        new = X[:30] + X[30:60] / 9
        to_training = fc.distances(new, X, metric=metric)
        assert_array_equal(loaded.predict(new), expected.predict(to_training))
    assert fc.silhouette(X, loaded) == pytest.approx(fc.silhouette(D, expected))
    for found, expected in zip(measures_of(X, metric), expected_measures, strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    for method in (fc.leiden, fc.spectral):
        assert method(X, 3, metric=metric).n_clusters == 3


def test_squared_distances_through_trees_and_filters():
    for X in (blobs(3000, 2, 5), blobs(1500, 30, 5)):
        D = pdist(X, "sqeuclidean")
        for method in ("average", "complete", "weighted", "single"):
            found = fc.linkage(X, method, metric="sqeuclidean").Z[:, 2]
            assert_allclose(found, fc.linkage(D, method, metric="precomputed").Z[:, 2], 1e-9)
        eps = np.quantile(D, 0.003)
        assert_array_equal(fc.dbscan(X, eps, 5, metric="sqeuclidean"), fc.dbscan(X, eps**0.5, 5))


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize("change", [np.positive, np.abs, lambda X: np.abs(X).round()])
def test_sparse_rows_have_the_dense_distances(metric, change):
    # Large and empty enough not to be read as dense, with some columns that most rows share.
    rates = np.where(np.arange(400) < 8, 0.5, 0.005)
    X = change(blobs(200, 400, 4) * (np.random.default_rng(0).random((200, 400)) < rates))
    X[:2], X[2] = 0, X[3]
    S, expected = sparse.csr_array(X), fc.distances(X, metric=metric)
    tolerance = 1e-13 if metric == "spearman" else 0
    assert_allclose(fc.distances(S, metric=metric), expected, tolerance, tolerance)
    assert_allclose(fc.distances(S[5:9], X, metric=metric)[:, 9:], expected[5:9, 9:], 1e-13)
    for eps in np.quantile(expected, [0.02, 0.2], method="lower") * (1 + 1e-9):
        dense = fc.dbscan(expected, eps, 3, metric="precomputed")
        assert_array_equal(fc.dbscan(S, eps, 3, metric=metric).is_core, dense.is_core)
    # Rows that share nothing tie, so only what does not depend on the order of ties is compared.
    pairs = zip(measures_of(S, metric), measures_of(expected, "precomputed"), strict=True)
    for found, dense in islice(pairs, 4):
        assert_allclose(found, dense, rtol=1e-9, atol=1e-12)
    dense = fc.kmedoids(expected, 3, metric="precomputed", init="build")
    assert fc.kmedoids(S, 3, metric=metric, init="build").cost == pytest.approx(dense.cost)


def test_minkowski_neither_overflows_nor_rounds_a_single_difference():
    X = np.array([[0, 0], [3, 0], [3, 4]])
    for p in (0.1, 2.5, 3, 500, 1e300):
        for scale in (1, 2.0**300, 2.0**-150):
            found = fc.distances(scale * X, metric=fc.Minkowski(p), condensed=True) / scale
            assert (found[0], found[2]) == (3, 4)
            assert found[1] == pytest.approx(4 * (1 + 0.75**p) ** (1 / p), rel=1e-14)


def test_zero_and_opposite_rows():
    X = [[0, 0], [0, 0], [1, -2], [-1, 2]]
    found = fc.distances(X, metric="braycurtis", condensed=True)
    assert_array_equal(found, [0, 1, 1, 1, 1, 1e100])
    assert_array_equal(fc.distances(X, metric="canberra", condensed=True), [0, 2, 2, 2, 2, 2])
    assert_array_equal(fc.distances(X, metric="dice", condensed=True), [0, 1, 1, 1, 1, 0])


@pytest.mark.parametrize(
    "name", ["cityblock", "cb", "euclid", "cheby", "cos", "co", "matching", "sqe", "minkowski"]
)
def test_synonyms_mean_what_they_do_in_scipy(name):
    X = blobs(20, 4, 2).round()
    assert_allclose(fc.distances(X, metric=name, condensed=True), pdist(X, name), atol=1e-14)


def test_other_spellings_are_the_same_metric():
    X = blobs(40, 4, 2)
    assert_array_equal(fc.linkage(X, "ward", metric=fc.Minkowski(2)).Z, fc.linkage(X, "ward").Z)
    for text, metric in [("minkowski:1.5", fc.Minkowski(1.5)), ("dtw:1", fc.Dtw(1)), ("l1", "cb")]:
        assert_array_equal(fc.distances(X, metric=text), fc.distances(X, metric=metric))
    times = 2**60 + np.array([[0], [1], [4]])
    assert_array_equal(fc.distances(times, metric=fc.Minkowski(3), condensed=True), [1, 4, 3])


def test_a_function_fits_predicts_and_scores(tmp_path):
    X = pd.DataFrame(blobs(50, 3, 3), columns=list("abc"))
    new = (X[:9] + 0.5)[["c", "a", "b"]]
    for fit, named in zip(fits_of(X, 2.5, cityblock), fits_of(X, 2.5, "manhattan"), strict=True):
        assert_array_equal(fit.labels, named.labels)
        assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(new), named.predict(new))
        assert fc.silhouette(X, fit) == pytest.approx(fc.silhouette(X, named))
        assert str(fit.summary(X)) == str(named.summary(X))
        with pytest.raises(TypeError, match="pickle"):
            fit.save(tmp_path / "fit.fc")
    assert_allclose(fit.transform(new), named.transform(new))
    with pytest.raises(TypeError, match="pickle"):
        fc.choose_k(X, [3], method="kmedoids", metric=cityblock).save(tmp_path / "fit.fc")
    for method in (fc.leiden, fc.spectral):
        fits = [method(X, 3, metric=metric) for metric in (cityblock, "manhattan")]
        assert_array_equal(fits[0].predict(new), fits[1].predict(new))
    for arguments, options in [((X,), {}), ((X, new), {}), ((X,), {"condensed": True})]:
        found = fc.distances(*arguments, metric=cityblock, **options)
        assert_allclose(found, fc.distances(*arguments, metric="manhattan", **options))
    assert fc.kmedoids([[1.0]], 1, metric=cityblock).predict([[5]]).tolist() == [0]


@pytest.mark.parametrize("metric", [fc.Minkowski(3), fc.Dtw(1), "spearman", cityblock], ids=str)
def test_the_tools_around_a_fit_follow_its_metric(metric):
    X = blobs(60, 6, 3)
    D = fc.distances(X, metric=metric)
    fit, given = fc.kmedoids(X, 3, metric=metric), {"metric": "precomputed"}
    assert fc.evaluate(X, fit, n_features=6).dbcv == pytest.approx(
        fc.evaluate(D, fit.labels, n_features=6, **given).dbcv
    )
    assert fc.evaluate(X, fit).silhouette == pytest.approx(fc.silhouette(D, fit.labels, **given))
    choice = fc.choose_k(X, [2, 3, 4], method="kmedoids", metric=metric)
    assert choice.k == fc.choose_k(D, [2, 3, 4], method="kmedoids", **given).k
    found = fc.stability(X, fc.kmedoids, 3, metric=metric, n_resamples=3)
    assert str(found) == str(fc.stability(D, fc.kmedoids, 3, n_resamples=3, **given))


def test_a_saved_tree_does_not_forget_that_its_metric_was_a_function(tmp_path):
    X = blobs(30, 3, 3)
    tree = fc.linkage(X, "average", metric=cityblock)
    expected = fc.silhouette(X, tree.cut(3), metric="manhattan")
    assert fc.silhouette(X, tree.cut(3)) == pytest.approx(expected)
    tree.save(tmp_path / "tree.fc")
    with pytest.raises(ValueError, match="was a function"):
        fc.silhouette(X, fc.load(tmp_path / "tree.fc").cut(3))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"metric": "minkowski:0"}, ValueError, "positive"),
        ({"metric": "minkowski:nan"}, ValueError, "positive"),
        ({"metric": "minkowski:1e-9"}, ValueError, "overflow"),
        ({"metric": "minkowski:three"}, ValueError, "a number"),
        ({"metric": "dtw:-1"}, ValueError, "whole number"),
        ({"metric": "cosine:2"}, ValueError, "must be one of"),
        ({"metric": fc.Dtw}, TypeError, r"pass Dtw\(...\)"),
        ({"metric": "dtw", "standardize": True}, ValueError, "no meaning"),
        ({"metric": cityblock, "X": sparse.eye_array(3)}, TypeError, "dense"),
        ({"metric": cityblock, "standardize": True}, ValueError, "standardize"),
        ({"metric": lambda a, b: -1}, ValueError, "gave -1 for rows 0 and 1"),
        ({"metric": lambda a, b: None}, ValueError, "gave None"),
        ({"metric": lambda a, b: a - b}, ValueError, "non-negative number"),
        ({"metric": lambda a, b: 1 + a @ b}, ValueError, "itself"),
        ({"metric": lambda a, b: (b - a).clip(0).sum()}, ValueError, "symmetric"),
        ({"metric": lambda a, b: a.fill(0)}, ValueError, "read-only"),
    ],
)
def test_bad_metrics(options, error, message):
    with pytest.raises(error, match=message):
        fc.kmedoids(**{"X": [[0, 1], [2, 3], [5, 5]], "k": 2} | options)


def test_bad_parameters():
    for make, value, error in [
        (fc.Minkowski, -1, ValueError),
        (fc.Minkowski, "3", TypeError),
        (fc.Dtw, -1, ValueError),
        (fc.Dtw, 0.1, TypeError),
    ]:
        with pytest.raises(error, match="must be"):
            make(value)
