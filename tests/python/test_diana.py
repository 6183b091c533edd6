"""DIANA against R, and against its definition."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from support import blobs, reference, reference_metric

import fast_cluster as fc


def splits_by_definition(D):
    """Each cluster's diameter. With fractions in D, ties are exact."""
    diameters, pending = {}, [list(range(len(D)))]
    while pending:
        rest = pending.pop()
        if len(rest) == 1:
            continue
        within = D[np.ix_(rest, rest)]
        diameters[frozenset(rest)] = float(within.max())
        group = [rest.pop(within.sum(axis=1).argmax())]
        while len(rest) > 1:
            urges = D[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1)
            urges = urges - D[np.ix_(rest, group)].sum(axis=1) / len(group)
            if urges.max() <= 0:
                break
            group.append(rest.pop(urges.argmax()))
        pending += [sorted(group), rest]
    return diameters


def splits_of(tree):
    assert hierarchy.is_valid_linkage(tree.Z)
    assert hierarchy.is_monotonic(tree.Z)
    nodes = [frozenset([row]) for row in range(tree.n_rows)]
    for left, right, _, _ in tree.Z.astype(object):
        assert min(nodes[int(left)]) < min(nodes[int(right)])
        nodes.append(nodes[int(left)] | nodes[int(right)])
    return dict(zip(nodes[tree.n_rows :], tree.Z[:, 2], strict=True))


@pytest.mark.parametrize(
    "name", ["agriculture", "flower", "random_euclidean", "random_manhattan", "ruspini"]
)
def test_equals_r(name):
    case = reference(f"diana_{name}")
    tree = fc.diana(np.array(case["X"], float), metric=reference_metric(case))
    # Ties go to the lowest row in R too, so even the cases that rest on one agree.
    assert_array_equal(tree.order, case["order"])
    between = squareform(hierarchy.cophenet(tree.Z))[tree.order[:-1], tree.order[1:]]
    assert_allclose(between, case["height"], rtol=1e-12)
    assert tree.coefficient == pytest.approx(case["divisive_coefficient"], rel=1e-12)


@pytest.mark.parametrize(
    "metric", ["euclidean", "manhattan", "chebyshev", "cosine", "correlation", "gower"]
)
@pytest.mark.parametrize(("n", "d"), [(3, 4), (40, 5), (200, 400)])
def test_equals_the_definition(metric, n, d):
    X = blobs(n, d, 4, seed=n)
    D = fc.distances(X, metric=metric)
    tree = fc.diana(X, metric=metric)
    assert splits_of(tree) == splits_by_definition(D)
    for given in (D, squareform(D)):
        assert_array_equal(fc.diana(given, metric="precomputed").Z, tree.Z)


@pytest.mark.parametrize("seed", range(12))
def test_ties_go_to_the_lowest_row(seed):
    X = np.random.default_rng(seed).integers(3, size=(30, 1 + seed % 3))
    D = np.vectorize(Fraction)(squareform(pdist(X, "cityblock")))
    # Tenths make the sums inexact.
    found = splits_of(fc.diana(X / 10, metric="manhattan"))
    assert {rows: round(10 * height) for rows, height in found.items()} == splits_by_definition(D)


@pytest.mark.parametrize(
    "X",
    [
        1.7e9 + blobs(60, 2, 3),
        np.vstack([blobs(60, 2, 3), [[1e30, 0], [0, 1e18]]]),
        (3.1 ** np.arange(150))[:, None],
        blobs(60, 2, 3) * np.repeat([1, 1e-14, 1e-40], 20)[:, None],
    ],
)
def test_inherited_sums_survive_any_scale(X):
    assert splits_of(fc.diana(X)) == splits_by_definition(fc.distances(X))


def test_a_slightly_asymmetric_matrix():
    D = squareform(pdist(blobs(150, 3, 3, spread=100)))
    noisy = D * (1 + 1e-7 * np.random.default_rng(0).random(D.shape))
    assert splits_of(fc.diana(noisy, metric="precomputed")).keys() == splits_by_definition(D).keys()


def test_duplicates_make_a_deep_tree():
    tree = fc.diana(np.repeat([[0.1], [0.7]], 3000, axis=0))
    assert tree.cut(height=0).sizes.tolist() == [3000, 3000]
    assert tree.coefficient == 1
    assert_array_equal(tree.order, np.arange(6000))
    assert fc.diana(np.ones((5, 2))).coefficient == 0


def test_the_same_bits_at_any_thread_count():
    X = blobs(5000, 8, 5).astype(np.float32)
    assert len({fc.diana(X, n_threads=n_threads).Z.tobytes() for n_threads in (1, 2, 5)}) == 1


def test_the_result():
    X = blobs(30, 2, 3) * [1, 1e4]
    tree = pickle.loads(pickle.dumps(fc.diana(X, standardize=True)))
    assert_allclose(tree.Z, fc.diana(X / X.std(axis=0)).Z)
    assert "coefficient" in repr(tree)
    assert fc.diana([[1.0]]).Z.shape == (0, 4)
    assert fc.diana([[1.0], [4.0]]).Z.tolist() == [[0, 1, 3, 2]]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([1.0, 2, 3], "one-dimensional"),
        (1 - np.eye(3), "precomputed"),
        ([[0], [np.nan]], "NaN"),
        ([[0], [1e200], [5e200]], "rescale"),
        (np.zeros((0, 2)), "no rows"),
    ],
)
def test_bad_input(X, message):
    with pytest.raises(ValueError, match=message):
        fc.diana(X)


def first_splinter(D):
    """The rows that leave in the first split. With integers in D, ties are exact."""
    totals, sums, n = D.sum(axis=1), np.zeros_like(D[0]), len(D)
    has_moved, mover = np.zeros(n, bool), totals.argmax()
    for n_moved in range(1, n - 1):
        has_moved[mover] = True
        sums += D[mover]
        differences = np.where(has_moved, 0, (totals - sums) * n_moved - sums * (n - n_moved - 1))
        if differences[mover := differences.argmax()] <= 0:
            break
    return has_moved


@pytest.mark.parametrize(("d", "n_values"), [(1, 9), (2, 30), (3, 4), (6, 1000), (40, 2)])
def test_guessing_moves_changes_no_split_of_many_rows(d, n_values):
    X = np.random.default_rng(d).integers(n_values, size=(3000, d))
    D = squareform(pdist(X, "cityblock")).astype(np.int64)
    tree = fc.diana(X, metric="manhattan", n_threads=3)
    has_moved = first_splinter(D)
    assert_array_equal(tree.cut(k=2).labels, has_moved != has_moved[0])
    assert tree.Z[-1, 2] == D.max()
    assert_array_equal(fc.diana(X, metric="manhattan", n_threads=1).Z, tree.Z)
