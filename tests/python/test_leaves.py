"""The order and the names of a dendrogram's leaves, its heat map, and trees from SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import fast_cluster as fc


def path_length(order, D):
    return D[order[:-1], order[1:]].sum()


def every_order(Z):
    orders = [[[row]] for row in range(len(Z) + 1)]
    for left, right in Z[:, :2].astype(int):
        pairs = [(a, b) for a in orders[left] for b in orders[right]]
        orders.append([a + b for a, b in pairs] + [b + a for a, b in pairs])
    return orders[-1]


def least_length(Z, D):
    """The textbook recurrence, with nothing skipped."""
    nodes = [([row], np.zeros((1, 1))) for row in range(len(D))]
    for left, right in Z[:, :2].astype(int):
        (a, A), (b, B) = nodes[left], nodes[right]
        across = ((A[:, :, None] + D[np.ix_(a, b)]).min(1)[:, :, None] + B).min(1)
        within = np.full_like(A, np.inf), np.full_like(B, np.inf)
        nodes.append((a + b, np.block([[within[0], across], [across.T, within[1]]])))
    return nodes[-1][1].min()


def new_axes():
    return Figure(layout="constrained").add_subplot()


def texts(labels):
    return [label.get_text() for label in labels]


@given(st.integers(1, 9), st.sampled_from(["single", "ward", "median"]), st.integers(0, 10_000))
def test_the_order_is_the_best_of_all(n, method, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(1, 4, (n, 2)) if seed % 2 else rng.normal(size=(n, 3))
    tree, D = fc.linkage(X, method), squareform(pdist(X))
    best = tree.reordered(X)
    assert best.order.tolist() in every_order(tree.Z)
    least = min(path_length(np.array(order), D) for order in every_order(tree.Z))
    assert path_length(best.order, D) == pytest.approx(least)
    np.testing.assert_array_equal(np.c_[np.sort(best.Z[:, :2]), best.Z[:, 2:]], tree.Z)


@pytest.mark.parametrize(
    ("method", "metric", "d"),
    [("ward", "euclidean", 2), ("complete", "cosine", 30), ("single", "chebyshev", 3)],
)
def test_the_order_of_a_larger_tree_is_optimal(method, metric, d):
    X = np.random.default_rng(0).normal(size=(350, d))
    tree, distances = fc.linkage(X, method, metric=metric), pdist(X, metric)
    best, D = tree.reordered(X, n_threads=1), squareform(distances)
    assert path_length(best.order, D) == pytest.approx(least_length(tree.Z, D), rel=1e-11)
    theirs = hierarchy.leaves_list(hierarchy.optimal_leaf_ordering(tree.Z.copy(), distances))
    assert path_length(best.order, D) <= path_length(theirs, D) * (1 + 1e-11)
    np.testing.assert_array_equal(hierarchy.leaves_list(best.Z.copy()), best.order)
    np.testing.assert_array_equal(best.cut(7).labels, tree.cut(7).labels)
    np.testing.assert_array_equal(tree.reordered(X, n_threads=3).Z, best.Z)
    np.testing.assert_array_equal(best.reordered(X).Z, best.Z)


def test_the_order_is_found_in_the_space_of_the_fit():
    X = np.random.default_rng(1).normal(size=(40, 3)) * [1, 10, 100]
    table = pd.DataFrame(X, columns=list("abc"))
    tree, distances = fc.linkage(table, standardize=True), pdist(X / X.std(axis=0))
    expected = tree.reordered(distances, metric="precomputed").order
    np.testing.assert_array_equal(tree.reordered(table[["c", "a", "b"]]).order, expected)
    assert not np.array_equal(tree.reordered(X, standardize=False).order, expected)
    given = fc.linkage(distances, metric="precomputed")
    np.testing.assert_array_equal(given.reordered(distances).order, expected)
    np.testing.assert_array_equal(given.reordered(squareform(distances)).order, expected)
    table["kind"] = np.where(X[:, 0] > 0, "high", "low")
    mixed, D = fc.diana(table, metric="gower"), fc.distances(table, metric="gower")
    best = mixed.reordered(table)
    assert path_length(best.order, D) == pytest.approx(least_length(mixed.Z, D))
    assert best.coefficient == mixed.coefficient


def test_other_rows_are_refused():
    X = np.random.default_rng(2).normal(size=(20, 2))
    tree = fc.linkage(X)
    for method in tree.reordered, tree.heatmap:
        with pytest.raises(ValueError, match="another order"):
            method(X[::-1])
        with pytest.raises(ValueError, match=r"19 rows, but the tree has 20|20 rows .* has 19"):
            method(X[1:])


def test_too_many_leaves_are_refused_at_once():
    n = 1_000_000
    Z = np.c_[np.arange(1, n), np.r_[0, n : 2 * n - 2], np.ones(n - 1), np.arange(2, n + 1)]
    with pytest.raises(MemoryError, match="the optimal order of 1000000 leaves"):
        fc.Dendrogram.from_scipy(Z).reordered(np.zeros((n, 1)))


def test_a_tree_from_scipy(tmp_path):
    X = np.random.default_rng(3).normal(size=(30, 2))
    Z = hierarchy.linkage(X, "average")
    tree, ours = fc.Dendrogram.from_scipy(Z), fc.linkage(X, "average")
    assert Z.flags.writeable
    assert not np.shares_memory(Z, tree.Z)
    assert str(tree.cut(3).summary(X)) == str(ours.cut(3).summary(X))
    assert fc.silhouette(X, tree.cut(3)) == fc.silhouette(X, ours.cut(3))
    np.testing.assert_array_equal(tree.reordered(X).order, ours.reordered(X).order)
    assert tree.heatmap(X, ax=new_axes()).images
    assert tree.cut(3).plot(X, ax=new_axes()).get_xlabel() == "x0"
    with pytest.raises(ValueError, match='metric="precomputed"'):
        tree.reordered(pdist(X))
    tree.save(tmp_path / "tree.fc")
    np.testing.assert_array_equal(fc.load(tmp_path / "tree.fc").Z, Z)


@pytest.mark.parametrize(
    ("Z", "message"),
    [
        ([0, 1, 1, 2], "shape"),
        ([[0, 1, 1]], "4 columns"),
        ([[0, 2, 1, 2]], "whole numbers below 2"),
        ([[0, 1, 1, 2], [0, 3, 2, 3]], "already merged"),
        ([[0, 1, np.nan, 2]], "NaN"),
        ([[0, 1, 1, 3]], "says 3"),
    ],
)
def test_a_bad_matrix_is_refused(Z, message):
    with pytest.raises(ValueError, match=message):
        fc.Dendrogram.from_scipy(Z)


@pytest.mark.parametrize("method", [fc.linkage, fc.diana])
def test_leaves_are_named_by_the_index(method, tmp_path):
    names = ("$a$", r"$\oops$", "_low", "été")
    table = pd.DataFrame({"$x$": [0, 9, 1, 7], "_y": [0, 9, 1, 9]}, index=list(names))
    tree = method(table).reordered(table)
    tree.save(tmp_path / "tree.fc")
    for copy in tree, fc.load(tmp_path / "tree.fc"), pickle.loads(pickle.dumps(tree)):
        assert copy.names == copy.reordered(table).names == names
        shown = [names[row] for row in copy.order]
        plot, heatmap = copy.plot(k=2, ax=new_axes()), copy.heatmap(table, ax=new_axes())
        assert texts(plot.get_xticklabels()) == texts(heatmap.get_yticklabels()) == shown
        assert texts(heatmap.get_xticklabels()) == ["$x$", "_y"]
    for ax in plot, heatmap:
        ax.figure.draw_without_rendering()
        assert not any(label.get_parse_math() for label in ax.get_xticklabels())
    assert sorted(texts(tree.plot(labels=list("abcd"), ax=new_axes()).get_xticklabels())) == [
        *"abcd"
    ]


@pytest.mark.parametrize(
    ("index", "names"),
    [
        (None, None),
        ([7, 3], ("7", "3")),
        (pd.date_range("2024-01-01", periods=2), ("2024-01-01", "2024-01-02")),
        (pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]), ("a, 1", "b, 2")),
    ],
)
def test_any_index_gives_text(index, names):
    assert fc.linkage(pd.DataFrame({"x": [0, 1]}, index=index)).names == names


def test_a_name_that_is_not_valid_text_is_escaped(tmp_path):
    table = pd.DataFrame({"x": [0, 1]}, index=pd.Index(["a\udc80", "b"], dtype=object))
    fc.linkage(table).save(tmp_path / "tree.fc")
    assert fc.load(tmp_path / "tree.fc").names == (r"a\udc80", "b")


def cells(tree, X, **options):
    return tree.heatmap(X, ax=new_axes(), **options).images[0].get_array().filled(np.nan)


def test_the_heat_map_shows_the_rows_in_the_order_of_the_leaves():
    X = np.random.default_rng(4).normal(size=(3000, 5)) * [1, 2, 3, 4, 5]
    tree = fc.linkage(X)
    means = X[tree.order].reshape(1000, 3, 5).mean(axis=1)
    z_scores = (means - X.mean(axis=0)) / X.std(axis=0)
    for rows in X, sp.csr_array(X):
        np.testing.assert_allclose(cells(tree, rows, k=3), means)
        np.testing.assert_allclose(cells(tree, rows, standardize=True), z_scores)


def test_the_heat_map_of_distances_and_of_a_mixed_table():
    D = squareform(pdist(np.random.default_rng(5).normal(size=(12, 2))))
    tree = fc.linkage(D, metric="precomputed")
    np.testing.assert_array_equal(cells(tree, D), D[np.ix_(tree.order, tree.order)])
    table = pd.DataFrame({"size": [1, np.nan, 3, 2], "kind": list("abab"), "same": 1})
    tree = fc.linkage(table, "average", metric="gower")
    expected = np.c_[[-(1.5**0.5), np.nan, 1.5**0.5, 0], [-1, 1, -1, 1], np.zeros(4)]
    np.testing.assert_allclose(cells(tree, table), expected[tree.order])
