import itertools
import pickle

import numpy as np
import pytest
from hdbscan_oracle import (
    KINDS,
    awkward,
    by_first_row,
    distance_matrix,
    naive_labels,
    reachability,
    tree_lengths,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay
from scipy.spatial.distance import squareform
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from support import benchmark, blobs, run_python

import fast_cluster as fc

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine", "correlation", "haversine_km"]


def rows_for(metric, n, d):
    return blobs(n, 2, 5) * 3 if metric == "haversine_km" else blobs(n, d, 5)


@pytest.mark.parametrize("d", [1, 2, 3, 6, 40])
@pytest.mark.parametrize("kind", KINDS)
def test_the_tree_is_single_linkage_on_mutual_reachability(kind, d):
    X = awkward(kind, 900, d)
    D = distance_matrix(X, X)
    for min_pts in [1, 2, 6, 17, 40]:
        Z = fc.hdbscan(X, min_pts=min_pts).tree.Z
        expected = hierarchy.linkage(squareform(reachability(D, min_pts), checks=False), "single")
        assert_allclose(hierarchy.cophenet(Z), hierarchy.cophenet(expected), rtol=1e-12)


@pytest.mark.parametrize(("n", "d"), [(60, 4), (1100, 4), (700, 30), (1000, 30), (300, 400)])
@pytest.mark.parametrize("metric", METRICS)
def test_the_tree_is_minimal_under_each_metric(metric, n, d):
    X = rows_for(metric, n, d).astype(np.float32)
    expected = tree_lengths(reachability(distance_matrix(X, X, metric), 4))
    assert_allclose(fc.hdbscan(X, 4, metric=metric).tree.Z[:, 2], expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("seed", range(60))
def test_labels_equal_those_of_removing_edges_level_by_level(seed):
    rng = np.random.default_rng(seed)
    n = 450 if seed % 15 == 0 else int(rng.integers(8, 90))
    X = blobs(n, int(rng.integers(1, 4)), 4, seed)
    X = np.round(X * rng.choice([0.5, 1, 3])) if seed % 3 != 1 else X
    size, min_pts = int(rng.integers(2, 8)), int(rng.integers(1, 7))
    selection, eps = str(rng.choice(["eom", "leaf"])), float(rng.choice([0, 0, 0.7, 1.6]))
    options = {"min_pts": min_pts, "selection": selection, "selection_eps": eps}
    expected = naive_labels(distance_matrix(X, X), size, min_pts, selection, eps)
    fit = fc.hdbscan(X, size, literal_repeats=seed % 3 != 1, **options)
    assert_array_equal(fit.labels, expected)
    assert fit.n_clusters == expected.max() + 1
    assert_array_equal(fit.predict(X), expected)


@pytest.mark.parametrize(("n", "d"), [(150, 2), (5000, 2), (3000, 5), (1000, 24)])
def test_shuffling_rows_changes_nothing(n, d):
    X = np.round(blobs(n, d, 8) * 3)
    order = np.random.default_rng(1).permutation(n)
    fit, shuffled = fc.hdbscan(X, 6), fc.hdbscan(X[order], 6)
    assert fit.n_clusters > 1
    assert_array_equal(shuffled.labels, by_first_row(fit.labels[order]))
    assert_array_equal(shuffled.probabilities, fit.probabilities[order])
    assert_array_equal(shuffled.outlier_scores, fit.outlier_scores[order])


@pytest.mark.parametrize(
    "name", ["aggregation", "spiral", "jain", "chainlink", "chameleon_t4_8k", "s1", "unbalance"]
)
def test_shape_sets_agree_with_scikit_learn(name):
    X, _ = benchmark(name)
    labels, rng = fc.hdbscan(X, 15).labels, np.random.default_rng(0)
    # scikit-learn breaks ties by row order: on jain it differs from itself by 0.03 when shuffled.
    orders = [np.arange(len(X)), *(rng.permutation(len(X)) for _ in range(3 * (name == "jain")))]
    fits = [(HDBSCAN(15, copy=True).fit_predict(X[order]), labels[order]) for order in orders]
    assert max(adjusted_rand_score(*pair) for pair in fits) >= 0.98


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize("selection", ["eom", "leaf"])
@pytest.mark.parametrize("k", [1, 6])
def test_without_ties_options_and_probabilities_are_scikit_learns(k, selection, single):
    X = blobs(500, 2, k)
    expected = HDBSCAN(
        8, 1, cluster_selection_method=selection, allow_single_cluster=single, copy=True
    ).fit(X)
    fit = fc.hdbscan(X, 8, min_pts=1, selection=selection, allow_single_cluster=single)
    assert_array_equal(fit.labels, by_first_row(expected.labels_))
    assert_allclose(fit.probabilities, expected.probabilities_, rtol=1e-9)


def test_outlier_scores_compare_a_row_with_the_densest_beneath_it():
    fit = fc.hdbscan([0, 1, 2, 6, 20, 22, 24, 124], 3, min_pts=1)
    assert_array_equal(fit.labels, [0, 0, 0, 0, 1, 1, 1, -1])
    assert_allclose(fit.outlier_scores, [0, 0, 0, 1 - 1 / 4, 0, 0, 0, 1 - 1 / 100])
    assert_allclose(fit.probabilities, [1, 1, 1, 1 / 4, 1, 1, 1, 0])
    assert_array_equal(fit.reaches, [4, 2])


def test_equal_edges_are_removed_together_in_any_order():
    X = np.array([0, 1, 2, 5, 8, 9, 10])
    for order in itertools.islice(itertools.permutations(range(7)), 0, None, 11):
        labels = fc.hdbscan(X[list(order)], 3, min_pts=1).labels
        assert_array_equal(labels, by_first_row(np.array([0, 0, 0, -1, 1, 1, 1])[list(order)]))


def test_duplicates_get_finite_and_graded_scores():
    fit = fc.hdbscan([0] * 6 + [0.1, 0.2] + [9] * 6 + [9.1, 9.2], 4)
    assert_array_equal(fit.labels, [0] * 8 + [1] * 8)
    assert_allclose(fit.probabilities, ([1] * 6 + [0.5, 0.25]) * 2)
    assert_allclose(fit.outlier_scores, ([0] * 6 + [0.5, 0.75]) * 2)


@pytest.mark.parametrize("d", [2, 12])
def test_many_equal_rows_are_no_harder_than_distinct_ones(d):
    X = np.repeat(np.eye(d)[:2], 150_000, axis=0)
    fit = fc.hdbscan(X, 10)
    assert_array_equal(fit.sizes, [150_000, 150_000])
    assert_array_equal(fit.predict(X), fit.labels)
    assert_array_equal(fit.probabilities, 1)
    assert_array_equal(fit.outlier_scores, 0)


@pytest.mark.parametrize("kind", ["blobs", "chain", "grid"])
def test_a_large_tree_is_that_of_the_delaunay_graph(kind):
    X = np.unique(awkward(kind, 40_000 if kind != "grid" else 60_000, 2), axis=0)
    corners = Delaunay(X).simplices
    a, b = np.unique(np.sort([corners.ravel(), np.roll(corners, 1, 1).ravel()], axis=0), axis=1)
    graph = coo_array((np.linalg.norm(X[a] - X[b], axis=1), (a, b)), shape=(len(X), len(X)))
    expected = np.sort(minimum_spanning_tree(graph.tocsr()).data)
    assert_allclose(fc.hdbscan(X, min_pts=1).tree.Z[:, 2], expected, rtol=1e-12)


def test_a_long_chain_needs_no_deep_stack():
    X = np.arange(100_000.0) ** 2
    fit = fc.hdbscan(X, 5, min_pts=1)
    assert_array_equal(fit.tree.Z[:, 2], np.diff(X))
    assert fit.n_clusters == 0


@pytest.mark.parametrize("X", [[1.0], [1.0, 2.0], [3.0] * 4])
@pytest.mark.parametrize("single", [False, True])
def test_fewer_rows_than_a_cluster_needs_are_noise(X, single):
    fit = fc.hdbscan(X, allow_single_cluster=single)
    assert fit.n_clusters == 0
    assert_array_equal([fit.labels, fit.predict(X)], -1)
    assert np.isfinite(fit.outlier_scores).all()
    assert fit.tree.Z.shape == (len(X) - 1, 4)


@pytest.mark.parametrize("selection", ["eom", "leaf"])
def test_one_pile_is_a_cluster_only_if_allowed(selection):
    X = [3.0] * 9 + [50.0]
    assert fc.hdbscan(X, selection=selection).n_clusters == 0
    fit = fc.hdbscan(X, selection=selection, allow_single_cluster=True)
    assert_array_equal(fit.labels, [0] * 9 + [-1])
    assert fit.outlier_scores[-1] > 0


@pytest.mark.parametrize("scale", [1e-90, 1e90])
@pytest.mark.parametrize("d", [2, 20])
def test_units_do_not_matter(d, scale):
    X = blobs(800, d, 5)
    assert_array_equal(fc.hdbscan(X * scale, 10).labels, fc.hdbscan(X, 10).labels)


def test_the_date_line_is_no_border():
    east_west = [(10, 179.999), (10, -179.999), (10.001, 180)]
    fit = fc.hdbscan([*east_west, (10, 0), (10, 0.001), (10.001, 0)], 3, metric="haversine_km")
    assert_array_equal(fit.labels, [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("n", [40, 2300])
def test_precomputed_distances_give_the_same_fit(n):
    X, new = np.split(blobs(n + 50, 3, 4), [n])
    D, fit = distance_matrix(X, X), fc.hdbscan(X)
    for given in [D, squareform(D)]:
        other = fc.hdbscan(given, metric="precomputed")
        assert_array_equal(other.labels, fit.labels)
        assert_allclose(other.tree.Z[:, 2], fit.tree.Z[:, 2])
        assert_array_equal(other.predict(distance_matrix(new, X)), fit.predict(new))
        assert_array_equal(other.predict(D), fit.labels)


@pytest.mark.parametrize(
    ("metric", "d", "on_grid"),
    [(metric, d, False) for metric in METRICS for d in [3, 20]]
    + [(metric, d, True) for metric in METRICS[:3] for d in [2, 6, 20]],
)
def test_new_rows_join_their_nearest_row_within_its_clusters_reach(metric, d, on_grid):
    X = rows_for(metric, 1600, d)
    X, new = np.split(np.round(X * 2) if on_grid else X, [900])
    new = np.vstack([new, new[:50] * 1.5 + 1])
    fit = fc.hdbscan(X, 8, metric=metric, selection="leaf")
    D = distance_matrix(new, X, metric)
    nearest = D.min(axis=1)
    ranks = np.where(fit.labels < 0, fit.n_clusters, fit.labels)
    best = np.where(nearest[:, None] == D, ranks, fit.n_clusters).min(axis=1)
    expected = np.where(nearest <= np.append(fit.reaches, -1)[best], best, -1)
    assert_array_equal(fit.predict(new), expected)
    assert_array_equal(fit.predict(new[:3]), expected[:3])
    assert_array_equal(fit.predict(X), fit.labels)
    assert len(fit.predict(new[:0])) == 0


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "gower"])
def test_metrics_without_coordinates(metric):
    X = (blobs(150, 24, 4, spread=1.5) > 0).astype(float)
    fit = fc.hdbscan(X, 6, metric=metric)
    assert fit.n_clusters > 1
    assert_array_equal(fit.labels, naive_labels(fc.distances(X, metric=metric), 6, 6))
    assert_array_equal(fit.predict(X), fit.labels)


def test_training_rows_keep_their_labels_when_missing_cells_put_others_at_distance_zero():
    X = np.round(blobs(300, 3, 5))
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    fit = fc.hdbscan(X, 5, min_pts=12, metric="gower", selection="leaf")
    assert ((fc.distances(X, metric="gower") == 0) & (fit.labels != fit.labels[:, None])).any()
    assert_array_equal(fit.predict(X), fit.labels)


def test_standardize_is_kept_for_predict():
    X = blobs(600, 3, 4) * [1, 1e3, 1e-3]
    fit = fc.hdbscan(X, 10, standardize=True)
    assert_array_equal(fit.labels, fc.hdbscan(X / X.std(axis=0), 10).labels)
    assert_array_equal(fit.predict(X.astype(np.float32)), fit.labels)


def test_a_result_pickles_and_outlives_its_input():
    X = blobs(300, 2, 3)
    fit, original = fc.hdbscan(X, 10), X.copy()
    X[:] = 0
    copy = pickle.loads(pickle.dumps(fit))
    assert_array_equal(copy.predict(original), fit.labels)
    assert_array_equal(copy.tree.Z, fit.tree.Z)
    assert repr(copy).startswith(f"HdbscanResult(n_rows=300, n_clusters={fit.n_clusters}, n_noise=")


@pytest.mark.parametrize(("n", "d"), [(40_000, 2), (9000, 6), (2000, 32)])
def test_ties_break_alike_at_any_thread_count(n, d):
    X = awkward("grid", n, d)
    trees = [fc.hdbscan(X, n_threads=n_threads).tree.Z for n_threads in [1, 2, 5]]
    assert_array_equal(trees[0], trees[1])
    assert_array_equal(trees[0], trees[2])


@pytest.mark.parametrize("level", ["avx2", "baseline"])
def test_every_instruction_set_gives_the_same_heights(level):
    code = (
        "import numpy as np, fast_cluster as fc\n"
        "rng = np.random.default_rng(0)\n"
        "for d in (2, 6, 40):\n"
        "    print(fc.hdbscan(rng.normal(size=(1500, d))).tree.Z[:, 2].tolist())"
    )
    assert run_python(code, FAST_CLUSTER_SIMD=level) == run_python(code)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"min_cluster_size": 1}, ValueError, "min_cluster_size must be at least 2, but is 1"),
        ({"min_cluster_size": 2.5}, TypeError, "min_cluster_size must be an integer"),
        ({"min_pts": 0}, ValueError, "min_pts must be a positive"),
        ({"min_pts": np.nan}, ValueError, "min_pts must be a positive"),
        ({"min_pts": 21}, ValueError, "min_pts must be at most the number of rows, 20, but is 21"),
        ({"selection": "best"}, ValueError, 'selection must be "eom" or "leaf", but is "best"'),
        ({"selection": None}, TypeError, "selection must be a string"),
        ({"selection_eps": -1}, ValueError, "selection_eps must be a non-negative"),
        ({"selection_eps": np.nan}, ValueError, "selection_eps must be a non-negative"),
        ({"allow_single_cluster": "yes"}, TypeError, "allow_single_cluster must be True or False"),
        ({"metric": "haversine"}, ValueError, "haversine_km"),
    ],
)
def test_bad_parameters_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fc.hdbscan(blobs(20, 2, 2), **options)


@pytest.mark.parametrize(
    ("X", "message"),
    [([], "no rows"), ([[0, np.nan]] * 6, "row 0, column 1"), (1 - np.eye(6), "precomputed")],
)
def test_bad_rows_are_refused(X, message):
    with pytest.raises(ValueError, match=message):
        fc.hdbscan(X)
