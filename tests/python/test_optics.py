"""OPTICS against its definition, and against scikit-learn."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import squareform
from sklearn.cluster import OPTICS, cluster_optics_dbscan, cluster_optics_xi
from sklearn.metrics import adjusted_rand_score
from support import blobs

import fast_cluster as fc


def by_definition(D, min_pts, max_eps=np.inf, weights=None):
    """The order, reachabilities, core distances and predecessors, from all distances."""
    n = len(D)
    if weights is None:
        cores = np.partition(D, min_pts - 1, axis=1)[:, min_pts - 1]
    else:
        nearest = np.argsort(D, axis=1)
        last = (np.cumsum(weights[nearest], axis=1) >= min_pts).argmax(axis=1)
        cores = D[np.arange(n), nearest[np.arange(n), last]]
    cores = np.where(cores <= max_eps, cores, np.inf)
    reach, sources, order, left = np.full(n, np.inf), np.full(n, -1), [], np.arange(n)
    while len(left):
        order.append(row := left[reach[left].argmin()])
        left = left[left != row]
        offers = np.maximum(D[row, left], cores[row])
        gains = (offers < reach[left]) & (offers <= max_eps)
        reach[left[gains]], sources[left[gains]] = offers[gains], row
    return order, reach, cores, sources


def assert_follows(fit, expected):
    found = fit.order, fit.reachability, fit.core_distances, fit.predecessors
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


def inputs(name, n=900):
    rng = np.random.default_rng(len(name))
    return {
        "plane": lambda: blobs(n, 2, 6, spread=8),
        "line": lambda: rng.integers(0, 3 * n, (n, 1)).astype(float),
        "grid": lambda: np.round(3 * blobs(n, 2, 6, spread=8)),
        "repeats": lambda: blobs(n // 2, 3, 4)[rng.integers(n // 2, size=n)],
        "crowd": lambda: rng.permutation(np.r_[blobs(n, 2, 3), np.ones((300, 2))]),
        "wide": lambda: blobs(n, 40, 7, spread=1.5).astype(np.float32),
        "wide grid": lambda: np.round(blobs(n, 24, 5) / 3),
        "corners": lambda: rng.permutation(np.eye(300)),
        "few": lambda: np.round(blobs(40, 2, 2)),
    }[name]()


SHAPES = ["plane", "line", "grid", "repeats", "crowd", "wide", "wide grid", "corners", "few"]


@pytest.mark.parametrize("min_pts", [1, 2, 7, 30])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_definition_with_its_ties(shape, min_pts):
    X = inputs(shape)
    D = fc.distances(X, metric="euclidean")
    assert_follows(fc.optics(X, min_pts, metric="euclidean"), by_definition(D, min_pts))
    most = np.quantile(D, 0.02)
    fit = fc.optics(X, min_pts, max_eps=most, metric="euclidean")
    assert_follows(fit, by_definition(D, min_pts, most))


@pytest.mark.parametrize(
    "metric",
    ["manhattan", "chebyshev", "cosine", "correlation", "hamming", "jaccard", "gower", "canberra"],
)
@pytest.mark.parametrize("d", [3, 12])
def test_every_metric_and_kind_of_input(metric, d):
    X = np.round(blobs(700, d, 5) / 2)
    X[[5, 300]] = 0
    D = fc.distances(X, metric=metric)
    expected, fit = by_definition(D, 6), fc.optics(X, 6, metric=metric)
    assert_follows(fit, expected)
    for other in (
        fc.optics(sparse.csr_array(X), 6, metric=metric),
        fc.optics(D, 6, metric="precomputed"),
        fc.optics(squareform(D), 6, metric="precomputed"),
    ):
        assert_follows(other, expected)
        assert_array_equal(other.labels, fit.labels)


def test_places_on_the_globe():
    X = np.round(blobs(800, 2, 5), 1)
    D = fc.distances(X, metric="haversine_km")
    assert_follows(fc.optics(X, 5, metric="haversine_km"), by_definition(D, 5))


def test_sparse_rows_that_mostly_share_no_column():
    X = sparse.random_array((700, 900), density=0.003, rng=0, format="csr")
    D = fc.distances(X, metric="cosine")
    assert_follows(fc.optics(X, 4, metric="cosine"), by_definition(D, 4))


def test_a_graph_leaves_other_pairs_infinitely_far():
    graph = fc.knn_graph(blobs(400, 2, 5, spread=12), 6)
    D = np.full((400, 400), np.inf)
    np.put_along_axis(D, graph.indices, graph.distances, axis=1)
    D = np.minimum(D, D.T)
    np.fill_diagonal(D, 0)
    for min_pts in 4, 9:
        assert_follows(fc.optics(graph, min_pts), by_definition(D, min_pts))


@pytest.mark.parametrize("max_eps", [np.inf, 0.7])
def test_scikit_learns_answers(max_eps):
    X = blobs(300, 2, 5, seed=3)
    fit, peer = fc.optics(X, 6, max_eps=max_eps), OPTICS(min_samples=6, max_eps=max_eps).fit(X)
    assert_array_equal(fit.order, peer.ordering_)
    assert_allclose(fit.reachability, peer.reachability_, rtol=1e-12)
    assert_array_equal(fit.labels, peer.labels_)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("shape", ["plane", "grid", "crowd", "line", "wide"])
@pytest.mark.parametrize(
    ("xi", "size", "corrects", "share"),
    [(0.05, None, True, 1), (0.01, 3, False, 1), (0.3, 20, True, 1), (0, 5, True, 0.01)],
)
def test_valleys_and_cuts_are_scikit_learns(shape, xi, size, corrects, share):
    X = inputs(shape, 500)
    most = np.quantile(fc.distances(X), share)
    options = {"xi": xi, "min_cluster_size": size, "predecessor_correction": corrects}
    fit = fc.optics(X, 5, max_eps=most, literal_repeats=True, **options)
    plot = {"reachability": fit.reachability, "ordering": fit.order}
    labels, clusters = cluster_optics_xi(
        **plot, predecessor=fit.predecessors, min_samples=5, **options
    )
    assert_array_equal(fit.hierarchy, clusters.reshape(-1, 2))
    assert_array_equal(fit.labels, labels)
    eps = min(most, np.median(fit.core_distances))
    expected = cluster_optics_dbscan(**plot, core_distances=fit.core_distances, eps=eps)
    assert_array_equal(fit.cut(eps).labels, expected)


def test_a_cut_groups_core_rows_as_dbscan_does():
    X = inputs("plane")
    fit = fc.optics(X, 8)
    for eps in 0.3, 0.6, 3:
        flat, cut = fc.dbscan(X, eps, 8), fit.cut(eps)
        assert cut.n_clusters == flat.n_clusters
        assert adjusted_rand_score(cut.labels[flat.is_core], flat.labels[flat.is_core]) == 1
        assert (cut.labels[flat.is_noise] == -1).all()
    assert fit.cut(np.inf).labels.tolist() == [0] * len(X)


@pytest.mark.parametrize("shape", SHAPES)
def test_predict_gives_the_training_labels(shape):
    X = inputs(shape)
    for metric in "euclidean", "hamming":
        fit = fc.optics(X, 4, metric=metric)
        assert_array_equal(fit.predict(X), fit.labels)
        assert fit.sizes.all()


def test_new_rows_join_a_cluster_only_within_its_reach():
    fit = fc.optics([0, 1, 2, 3, 50, 53, 56, 59], 2)
    assert fit.reaches.tolist() == [1, 3]
    assert fit.predict([3.9, 4.5, 47.5, 30]).tolist() == [0, -1, 1, -1]


@pytest.mark.parametrize("kind", ["features", "matrix", "graph"])
@pytest.mark.parametrize("shape", ["plane", "grid", "wide", "few"])
@pytest.mark.parametrize("most", [3, 14])
def test_weights_equal_repeated_rows(kind, shape, most):
    X = inputs(shape, 900 if kind == "features" else 200)
    weights = np.random.default_rng(most).integers(most, size=len(X))
    rows = np.repeat(np.arange(len(X)), weights)
    repeated, options = X[rows], {}
    if kind != "features":
        X, options = fc.distances(X), {"metric": "precomputed"}
        X[np.quantile(X, 0.1 if kind == "graph" else 1) < X] = np.inf
        repeated = X[rows][:, rows]
    fit, expected = (
        fc.optics(X, 9, sample_weight=weights, **options),
        fc.optics(repeated, 9, **options),
    )
    kept, firsts = np.unique(rows, return_index=True)
    assert_array_equal(fit.labels[rows], expected.labels)
    assert_array_equal(fit.core_distances[rows], expected.core_distances)
    assert_array_equal(fit.reachability[kept], expected.reachability[firsts])
    assert fit.order.tolist() == [
        *dict.fromkeys(rows[expected.order]),
        *np.flatnonzero(weights == 0),
    ]
    assert_array_equal(fit.predict(X), fit.labels)


@pytest.mark.parametrize("shape", ["plane", "wide"])
def test_fractional_weights(shape):
    X = inputs(shape)
    weights = np.where(X[:, 0] > np.quantile(X[:, 0], 0.3), 0.875, 2.0**-5)
    expected = by_definition(fc.distances(X), 4, weights=weights)
    assert_follows(fc.optics(X, 4, sample_weight=weights), expected)


def test_a_nearly_empty_row_joins_no_two_clusters():
    X = np.repeat([[0.0] * 5, [0.0, 9, 9, 9, 9]], 30, axis=0) + blobs(60, 5, 1, spread=0) / 9
    X = np.r_[X, [[0, np.nan, np.nan, np.nan, np.nan]]]
    fit = fc.optics(X, 5, metric="gower")
    assert fit.order[-1] == 60
    assert fit.cut(0.3).n_clusters == 2


def test_the_plot_has_a_bar_for_each_row_and_keeps_every_wall():
    fit = fc.optics([0, 10, 1, 11, 2, 12], 2)
    [bars] = fit.plot().collections
    assert_allclose([bar.vertices[:, 1].max() for bar in bars.get_paths()], [8.4, 1, 1, 8, 1, 1])
    X = np.r_[np.arange(3001.0), 9000 + np.arange(3000)]
    [bars] = fc.optics(X, 2).plot().collections
    assert sum(bar.vertices[:, 1].max() >= 6000 for bar in bars.get_paths()) == 2
    assert fit.plot([0, 10, 1, 11, 2, 12]).get_xlabel() == "x0"
    plt.close("all")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_pts": 0}, "min_pts must be a positive"),
        ({"min_pts": 7}, "at most the number of rows, 6"),
        ({"min_pts": 4, "sample_weight": [0.5] * 6}, "at most the total weight, 3"),
        ({"max_eps": np.nan}, "max_eps must be at least 0"),
        ({"xi": 1}, "xi must be at least 0 and below 1"),
        ({"min_cluster_size": 1}, "min_cluster_size must be at least 2"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fc.optics(range(6), **{"min_pts": 2} | options)


def test_a_cut_beyond_max_eps_is_refused():
    with pytest.raises(ValueError, match="from 0 to the fit's max_eps, 2"):
        fc.optics(range(6), 2, max_eps=2).cut(3)
