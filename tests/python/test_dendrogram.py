import pickle

import numpy as np
import pytest
from scipy.cluster import hierarchy
from support import blobs

import fast_cluster as fc
from fast_cluster._input import Schema


def tree_of(Z):
    return fc.Dendrogram({"Z": np.array(Z, float).reshape(-1, 4)}, Schema(2))


def by_first_row(labels):
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


@pytest.fixture(scope="module", params=["ward", "centroid"])
def Z(request):
    return hierarchy.linkage(blobs(60, 3, 4), request.param)


@pytest.mark.parametrize(
    "function",
    [
        lambda Z: hierarchy.fcluster(Z, 4, "maxclust"),
        lambda Z: hierarchy.fcluster(Z, 2.0, "distance"),
        lambda Z: hierarchy.fcluster(Z, 1.0),
        lambda Z: hierarchy.dendrogram(Z, no_plot=True)["dcoord"],
        lambda Z: hierarchy.cut_tree(Z, [2, 5]),
        lambda Z: hierarchy.to_tree(Z).pre_order(),
        hierarchy.cophenet,
        hierarchy.inconsistent,
        hierarchy.leaves_list,
        hierarchy.is_valid_linkage,
        hierarchy.is_monotonic,
        hierarchy.maxdists,
        hierarchy.num_obs_linkage,
    ],
)
def test_scipy_accepts_the_matrix_and_the_tree_itself(Z, function):
    tree = tree_of(Z)
    np.testing.assert_array_equal(function(tree.Z), function(Z))
    np.testing.assert_array_equal(function(tree), function(Z))


def test_order_is_scipys(Z):
    np.testing.assert_array_equal(tree_of(Z).order, hierarchy.leaves_list(Z))


def test_a_cut_by_count_undoes_the_last_merges(Z):
    tree, n = tree_of(Z), len(Z) + 1
    nodes = np.arange(n)
    for i, (left, right) in enumerate(Z[:, :2]):
        cut = tree.cut(k=n - i)
        assert cut.n_clusters == n - i
        np.testing.assert_array_equal(cut.labels, by_first_row(nodes))
        nodes[(nodes == left) | (nodes == right)] = n + i
    assert tree.cut(1).sizes.tolist() == [n]


def test_a_cut_by_height_keeps_the_largest_low_subtrees(Z):
    for height in [0.0, *Z[:, 2], np.inf]:
        expected = by_first_row(hierarchy.fcluster(Z, height, "distance"))
        np.testing.assert_array_equal(tree_of(Z).cut(height=height), expected)


def test_a_deep_chain_needs_no_recursion():
    n = 100_000
    steps = np.arange(n - 1)
    tree = tree_of(np.c_[steps + 1, np.r_[0, n + steps[:-1]], steps, steps + 2])
    np.testing.assert_array_equal(tree.order, np.arange(n)[::-1])
    assert tree.cut(3).sizes.tolist() == [n - 2, 1, 1]
    assert tree.cut(height=8.5).sizes[0] == 10


def test_one_row():
    tree = tree_of([])
    assert tree.order.tolist() == tree.cut(1).labels.tolist() == [0]
    assert repr(tree) == "Dendrogram(n_rows=1, height=0)"


def test_trees_and_cuts_are_frozen_and_can_be_pickled(Z):
    tree = pickle.loads(pickle.dumps(tree_of(Z)))
    np.testing.assert_array_equal(tree[:, 2], Z[:, 2])
    assert not tree.Z.flags.writeable
    assert np.array(tree).flags.writeable
    cut = pickle.loads(pickle.dumps(tree.cut(3)))
    assert repr(cut).startswith("Cut(n_rows=60, n_clusters=3,")
    assert not hasattr(cut, "predict")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, ValueError, "exactly one of k and height"),
        ({"k": 2, "height": 1.0}, ValueError, "exactly one of k and height"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 3}, ValueError, "number of rows, 2, but is 3"),
        ({"k": 1.5}, TypeError, "k must be an integer"),
        ({"height": np.nan}, ValueError, "height must be at least 0, but is NaN"),
        ({"height": -1}, ValueError, "height must be at least 0, but is -1"),
        ({"height": "1"}, TypeError, "height must be a number"),
    ],
)
def test_bad_cuts_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        tree_of([0, 1, 1, 2]).cut(**arguments)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([0, 2, 1, 2], "whole numbers below 2"),
        ([0, 0.5, 1, 2], "whole numbers"),
        ([-1, 1, 1, 2], "whole numbers"),
        ([np.nan, 1, 1, 2], "whole numbers"),
        ([0, 1, 1, 2, 1, 3, 2, 3], "already merged"),
        ([0, 1, np.nan, 2], "must not be negative or NaN"),
        ([0, 1, 1, 3], "joins 2 rows, but says 3"),
    ],
)
def test_a_damaged_matrix_is_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        tree_of(rows).cut(1)
