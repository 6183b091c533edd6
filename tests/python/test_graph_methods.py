"""What leiden and spectral share: their input, predict, saving and plots."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

import fast_cluster as fc

pytestmark = pytest.mark.parametrize("method", [fc.leiden, fc.spectral])


def overlapping(n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 6)) + 2.5 * np.eye(6)[rng.integers(4, size=n)]


X = overlapping(400)
GRAPH = fc.knn_graph(X, 15)
KNOWN = GRAPH.to_scipy().maximum(GRAPH.to_scipy().T)
INPUTS = {
    "rows": (X, None),
    "table": (pd.DataFrame(X, columns=list("abcdef")), None),
    "graph": (GRAPH, None),
    "sparse distances": (GRAPH.to_scipy(), "precomputed"),
    "one triangle": (sparse.triu(KNOWN), "precomputed"),
    "with infinity": (
        np.where(KNOWN.toarray() + np.eye(400), KNOWN.toarray(), np.inf),
        "precomputed",
    ),
    "square": (cdist(X, X), "precomputed"),
    "condensed": (pdist(X), "precomputed"),
    "affinities": (KNOWN.power(-1), "affinity"),
    "dense affinities": (KNOWN.power(-1).toarray(), "affinity"),
    "sparse rows": (sparse.csr_array(np.c_[X, np.zeros((400, 200))]), None),
}


@pytest.mark.parametrize("name", INPUTS)
def test_every_kind_of_input(method, name, tmp_path):
    given, metric = INPUTS[name]
    fit = method(given, 4, metric=metric)
    same = (
        method(INPUTS["affinities"][0], 4, metric=metric) if metric == "affinity" else method(X, 4)
    )
    assert_array_equal(fit.labels, same.labels)
    assert fit.summary(X)["size"].tolist() == fit.sizes.tolist()
    fit.save(tmp_path / "fit")
    loaded = fc.load(tmp_path / "fit")
    assert repr(loaded) == repr(fit)
    if loaded.graph is not None:
        assert_array_equal(loaded.graph.indices, GRAPH.indices)
    if name != "condensed":
        assert_array_equal(loaded.predict(given), fit.labels)
        assert loaded.plot(given, ax=Figure().subplots()).get_xlabel() == "graph layout 1"


@pytest.mark.parametrize("n_neighbors", [1, 15])
def test_new_rows_take_the_weighted_vote(method, n_neighbors):
    new, k = overlapping(300, seed=1), 150 if n_neighbors == 1 else 4
    fit, distances = method(X, k, n_neighbors=n_neighbors), cdist(new, X)
    nearest = np.argsort(distances)[:, :n_neighbors]
    near = np.take_along_axis(distances, nearest, axis=1)
    excess = near - near[:, :1]
    weights = np.exp(-2 * excess / (excess.mean(axis=1, keepdims=True) + 1e-300))
    votes = [np.bincount(*row).argmax() for row in zip(fit.labels[nearest], weights, strict=True)]
    assert_array_equal(fit.predict(np.r_[new, X[::-1]]), np.r_[votes, fit.labels[::-1]])
    given = method(cdist(X, X), k, n_neighbors=n_neighbors, metric="precomputed")
    assert_array_equal(given.predict(distances), votes)
    assert_array_equal(given.predict(sparse.csr_array(distances)), votes)


def test_affinities_vote_and_a_row_without_any_is_noise(method):
    fit = method(np.kron(np.eye(2), np.ones((3, 3))), 2, metric="affinity")
    new = [[1, 1, 0, 1.5, 0, 0], [1, 0, 0, 0, 0, 1.5], [0] * 6]
    assert fit.predict(new).tolist() == [0, 1, -1]


@pytest.mark.parametrize("n_copies", [2, 30])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "hamming"])
def test_copies_never_part_nor_make_islands(method, metric, n_copies):
    rows = np.r_[X[:99].round(), np.zeros((1, 6))].repeat(n_copies, axis=0)
    fit = method(rows, 4, metric=metric)
    assert fit.n_clusters == 4
    assert_array_equal(fit.labels, fit.labels[::n_copies].repeat(n_copies))
    assert_array_equal(fit.predict(rows[::-1]), fit.labels[::-1])


def test_standardize(method):
    scales = 2.0 ** np.arange(0, 60, 10)
    plain, scaled = (method(rows, 4, standardize=True) for rows in (X, X * scales))
    assert_array_equal(scaled.labels, plain.labels)
    assert_array_equal(scaled.predict((X + 0.1) * scales), plain.predict(X + 0.1))


@pytest.mark.parametrize("rows", [[[1.0, 2.0]], np.ones((30, 2))])
def test_one_distinct_row(method, rows):
    assert not method(rows, 1).labels.any()


def test_the_same_bits_at_any_thread_count(method):
    rows = overlapping(12_000)[:, :3]
    one, more = (method(rows, 7, n_threads=n_threads) for n_threads in (1, 3))
    for name, value in one._state.items():
        assert_array_equal(more._state[name], value, err_msg=name)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ([[0, -1], [-1, 0]], {"metric": "affinity"}, "-1.0 at row 0, column 1, but affinities"),
        (sparse.csr_array([[0, 1], [np.nan, 0]]), {"metric": "affinity"}, "NaN at row 1, column 0"),
        (np.ones((2, 3)), {"metric": "affinity"}, "must be square"),
        (np.eye(3), {"metric": "affinity"}, "empty graph"),
        (sparse.csr_array((3, 3)), {"metric": "affinity"}, "empty graph"),
        (sparse.csr_array((3, 3)), {"metric": "precomputed"}, "empty graph"),
        (GRAPH, {"metric": "affinity"}, "X is a Graph"),
        (np.ones((5, 2)), {}, "at most the number of distinct rows, 1"),
        ([[1, 2]], {}, "at most the number of rows, 1"),
        (X, {"n_neighbors": 0}, "n_neighbors must be at least 1"),
    ],
)
def test_bad_input_is_refused(method, given, options, message):
    with pytest.raises(ValueError, match=message):
        method(given, 2, **options)


def test_the_plot_separates_clusters_better_than_principal_axes(method):
    digits = load_digits().data[:900]
    fit = method(digits, 10)
    dots = fit.plot(digits, ax=Figure().subplots()).collections
    places = np.vstack([each.get_offsets() for each in dots])
    colors = np.vstack(
        [np.broadcast_to(each.get_facecolors(), (len(each.get_offsets()), 4)) for each in dots]
    )
    colors = np.unique(colors, axis=0, return_inverse=True)[1].ravel()
    principal = np.linalg.svd(digits - digits.mean(axis=0), full_matrices=False)[0][:, :2]

    def agreement(places, labels):
        return adjusted_rand_score(labels, labels[fc.knn_graph(places, 1).indices[:, 0]])

    assert agreement(places, colors) > 0.9 > agreement(principal, fit.labels) + 0.2
    assert fit.plot(principal, ax=Figure().subplots()).get_xlabel() == "x0"
