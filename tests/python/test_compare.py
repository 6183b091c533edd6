"""compare against scikit-learn's scores and SciPy's assignment."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from support import blobs

import fast_cluster as fc


def assert_scores(a, b):
    found = fc.compare(a, b)
    assert found.ari == pytest.approx(metrics.adjusted_rand_score(a, b), abs=1e-12)
    assert found.nmi == pytest.approx(metrics.normalized_mutual_info_score(a, b), abs=1e-12)
    assert found.ami == pytest.approx(metrics.adjusted_mutual_info_score(a, b), abs=1e-9)
    assert_array_equal(found.table, metrics.cluster.contingency_matrix(a, b))
    return found


def random_labels(rng, n):
    a = rng.integers(-1, rng.integers(1, n // 2 + 2), n)
    other = rng.integers(-1, rng.integers(1, n // 2 + 2), n)
    return a, np.where(rng.random(n) < rng.random(), a // rng.integers(1, 4), other)


@pytest.mark.parametrize("seed", range(30))
def test_scores_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    assert_scores(*random_labels(rng, rng.integers(4, 400)))


def test_the_matching_is_the_best():
    rng = np.random.default_rng(0)
    for _ in range(400):
        a, b = random_labels(rng, rng.integers(4, 300))
        a, b = (np.where(each < 0, -1, each % rng.integers(2, 40)) for each in (a, b))
        found = fc.compare(a, b)
        table = found.table[found.labels_a >= 0][:, found.labels_b >= 0]
        pairs = zip(np.unique(a[a >= 0]), found.matching, strict=True)
        overlaps = [np.sum((a == own) & (b == other)) for own, other in pairs if other >= 0]
        assert sum(overlaps) == table[linear_sum_assignment(table, maximize=True)].sum()
        assert all(overlaps)
        assert len(set(found.matching) - {-1}) == len(overlaps)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([0], [5]),
        ([0, 0, 0], [1, 1, 1]),
        ([0, 0, 0], [0, 1, 2]),
        ([0, 1, 2], [2, 0, 1]),
        ([0, 1, 2, 3], [0, 0, 1, 1]),
        ([0, 0, 1, 1], [0, 1, 0, 1]),
        ([-(2**31), 2**31 - 1, 7, 7], [2**31 - 1, -(2**31), -(2**31), -5]),
        ([2**62, 2**62 + 1, 2**62, -(2**40)], [0, 1, 1, 1]),
        (np.array([2**64 - 1, 2**64 - 2, 3, 3], np.uint64), [True, False, True, True]),
        (list("abbca"), [1.0, 2.0, 2.0, 2.0, 7.0]),
    ],
)
def test_degenerate_partitions_and_any_labels(a, b):
    assert_scores(a, b)


def test_large_and_lopsided_clusters():
    rng = np.random.default_rng(0)
    a = rng.choice(3, 150_000, p=[0.9999, 0.00005, 0.00005])
    assert_scores(a, np.where(rng.random(len(a)) < 0.999, a, 3))


def test_as_many_clusters_as_rows():
    rng = np.random.default_rng(0)
    a, b = rng.integers(50_000, size=(2, 150_000))
    found = fc.compare(a, b)
    assert abs(found.ami) < 1e-3 < 0.8 < found.nmi
    assert found.overlaps.size.sum() == len(a)
    assert found.ami == fc.compare(a, b, n_threads=1).ami
    with pytest.raises(MemoryError, match="overlaps lists"):
        _ = found.table


def test_results_series_and_missing_labels():
    X = blobs(200, 2, 3, spread=30)
    fit = fc.kmeans(X, 3)
    names = np.array(["b", "c", "a"], object)[fit.labels]
    for labels in names, pd.Series(names, dtype="category"), pl.Series(names.tolist()):
        found = fc.compare(fit, labels)
        assert (found.ari, found.matching.tolist()) == (1, ["b", "c", "a"])
    found = fc.compare(pd.Series([4, 4, None, 9], dtype="Int64"), ["x", "x", "y", None])
    assert (found.labels_a.tolist(), found.matching.tolist()) == ([-1, 4, 9], ["x", -1])


def test_refusals():
    with pytest.raises(ValueError, match="a has 2 labels, but b has 3"):
        fc.compare([0, 1], [0, 1, 1])
    with pytest.raises(ValueError, match="no labels"):
        fc.compare([], [])
    with pytest.raises(ValueError, match="b must be one value a row"):
        fc.compare([0, 1], np.eye(2))
    with pytest.raises(TypeError, match="cut it first"):
        fc.compare(fc.linkage([[0], [1]]), [0, 1])
