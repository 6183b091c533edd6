import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, squareform
from support import blobs

import fast_cluster as fc

ORDERS = ["rows", "density"]


def naive(D, radius, order):
    near = radius >= D
    turns = np.argsort(-near.sum(axis=1), kind="stable") if order == "density" else range(len(D))
    labels, leaders = np.full(len(D), -1), []
    for row in turns:
        if labels[row] < 0:
            labels[near[row] & (labels < 0)] = len(leaders)
            leaders.append(row)
    return labels.tolist(), leaders


def check(X, D, radius, order, **options):
    fit = fc.leaders(X, radius, order=order, **options)
    assert (fit.labels.tolist(), fit.leaders.tolist()) == naive(D, radius, order)
    return fit


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("n", "dims"), [(1, 2), (40, 3), (2500, 2), (2200, 9), (1500, 70)])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "hamming"])
def test_it_is_the_sequential_rule_with_ties_at_the_radius(order, n, dims, metric):
    X = blobs(n, dims, 6).round()
    D = cdist(X, X, metric.replace("manhattan", "cityblock"))
    for radius in np.quantile(D[:50], [0, 0.003, 0.05, 1], method="lower"):
        fit = check(X, D, radius, order, metric=metric)
        np.testing.assert_array_equal(fit.predict(X), fit.labels)


@pytest.mark.parametrize("order", ORDERS)
def test_fingerprints_dense_and_sparse(order):
    rng = np.random.default_rng(0)
    X = (rng.random((30, 1024)) < 0.02)[rng.integers(30, size=900)] & (
        rng.random((900, 1024)) < 0.8
    )
    D = cdist(X, X, "jaccard")
    for rows in (X, sparse.csr_array(X)):
        for radius in (0.25, 0.4, 1):
            check(rows, D, radius, order, metric="jaccard")


@pytest.mark.parametrize("order", ORDERS)
def test_given_distances_whole_or_in_part(order):
    X = blobs(300, 2, 4)
    D = cdist(X, X)
    for given in (D, squareform(D), np.where(D < 2, D, np.inf), sparse.triu(D * (D < 2))):
        check(given, D, 0.7, order, metric="precomputed")


def test_a_crowd_after_many_lone_rows():
    X = np.r_[10.0 * np.arange(1, 3000), np.zeros(20_000)]
    fit = fc.leaders(X, 1)
    assert fit.leaders.tolist() == list(range(3000))
    assert fit.sizes[-1] == 20_000


@pytest.mark.parametrize("order", ORDERS)
def test_a_nearly_empty_row_does_not_lead_what_it_barely_knows(order):
    X = np.array([[0, np.nan, np.nan, np.nan], [0, 0, 0, 0], [0, 9, 9, 9]])
    fit = fc.leaders(X, 0.1, order=order, metric="gower")
    assert (fit.leaders.tolist(), fit.labels.tolist()) == ([1, 2], [0, 0, 1])


def test_new_rows_and_saving(tmp_path):
    fc.leaders([0, 3, 1], 2).save(tmp_path / "model.fc")
    assert fc.load(tmp_path / "model.fc").predict([1.9, 2.5, 6]).tolist() == [0, 1, -1]
    assert fc.leaders([0, 3, 0], 0).predict([3, 1e-9]).tolist() == [1, -1]


@pytest.mark.parametrize("radius", [-1, np.nan, np.inf])
def test_bad_arguments(radius):
    with pytest.raises(ValueError, match="radius"):
        fc.leaders([0, 1], radius)
    with pytest.raises(ValueError, match="order must be one of rows, density"):
        fc.leaders([0, 1], 1, order="size")
