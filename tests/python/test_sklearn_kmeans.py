"""MiniBatchKMeans and BisectingKMeans, whose algorithms no function has."""

import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
import sklearn.exceptions
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from support import blobs
from threadpoolctl import threadpool_limits

from fast_cluster.sklearn import BisectingKMeans, KMeans, MiniBatchKMeans

X = blobs(600, 3, 4, seed=3)
WEIGHTS = np.arange(len(X)) % 4.0
#: Too wide and empty to be written out.
TEXT = scipy.sparse.random_array((600, 3000), density=0.01, format="csr", rng=0)


def stored(rows):
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


@pytest.mark.parametrize("rows", [X, TEXT])
def test_a_batch_moves_each_centre_to_the_mean_of_all_that_it_took(rows):
    dense = stored(rows)
    centers, counts = dense[:5] * np.linspace(0.5, 1, 5)[:, None], np.zeros(5)
    model = MiniBatchKMeans(5, init=centers.copy(), reassignment_ratio=0)
    for batch in np.split(np.arange(600), 6):
        labels = cdist(dense[batch], centers).argmin(axis=1)
        shares = np.eye(5)[labels].T * WEIGHTS[batch]
        sums = centers * counts[:, None] + shares @ dense[batch]
        counts = counts + shares.sum(axis=1)
        centers[counts > 0] = sums[counts > 0] / counts[counts > 0, None]
        model.partial_fit(rows[batch], sample_weight=WEIGHTS[batch])
        assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert model.n_steps_ == 6


def test_sparse_batches_stop_where_dense_ones_do():
    options = {"init": stored(TEXT[:4]) * [[1], [0.9], [0.8], [0.7]], "random_state": 0}
    for stop in {"tol": 0.5, "max_no_improvement": None}, {"max_no_improvement": 3}:
        fits = (
            MiniBatchKMeans(4, batch_size=50, **options, **stop).fit(x)
            for x in (TEXT, stored(TEXT))
        )
        sparse, dense = fits
        assert 2 < sparse.n_steps_ == dense.n_steps_ < 1200
        assert_allclose(sparse.cluster_centers_, dense.cluster_centers_, atol=1e-12)


def test_a_starved_centre_starts_again():
    init = np.vstack([X[:3], [1e6] * 3])
    assert MiniBatchKMeans(4, init=init, random_state=0).fit(X).labels_.max() == 3
    assert MiniBatchKMeans(4, init=init, reassignment_ratio=0).fit(X).labels_.max() == 2


def test_without_labels_the_inertia_is_estimated():
    model = MiniBatchKMeans(4, batch_size=200, compute_labels=False, random_state=0).fit(X)
    assert not hasattr(model, "labels_")
    assert model.inertia_ == pytest.approx(-model.score(X), rel=0.15)


@pytest.mark.parametrize("kind", [MiniBatchKMeans, BisectingKMeans])
def test_the_inertia_is_as_low_as_scikit_learns(kind):
    rows = blobs(1500, 4, 12, seed=1)
    mine, theirs = (
        np.mean([each(12, random_state=seed).fit(rows).inertia_ for seed in range(8)])
        for each in (kind, getattr(sklearn.cluster, kind.__name__))
    )
    assert mine < 1.15 * theirs


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans, BisectingKMeans])
@pytest.mark.parametrize("rows", [X, TEXT, scipy.sparse.hstack([TEXT, np.full((600, 1), 1e7)])])
def test_labels_inertia_and_score_agree(kind, rows):
    model = kind(6, random_state=0).fit(rows, sample_weight=WEIGHTS)
    squares = cdist(stored(rows), model.cluster_centers_, "sqeuclidean")
    assert_array_equal(model.predict(rows), model.labels_)
    assert model.inertia_ == pytest.approx(squares[np.arange(600), model.labels_] @ WEIGHTS)
    assert model.score(rows, None, WEIGHTS) == pytest.approx(-squares.min(axis=1) @ WEIGHTS)


@pytest.mark.parametrize("kind", [MiniBatchKMeans, BisectingKMeans])
def test_rows_without_weight_move_no_centre(kind):
    rows = np.where(WEIGHTS[:, None] > 0, X, 1e6)
    options = {"batch_size": 20} if kind is MiniBatchKMeans else {}
    model = kind(6, random_state=0, **options).fit(rows, sample_weight=WEIGHTS)
    assert np.abs(model.cluster_centers_).max() <= np.abs(X).max()
    for weights in -WEIGHTS, 0 * WEIGHTS, WEIGHTS[1:]:
        with pytest.raises(ValueError, match="sample_weight"):
            model.fit(X, sample_weight=weights)


@pytest.mark.parametrize("kind", [MiniBatchKMeans, BisectingKMeans])
def test_threads_change_no_bit(kind):
    rows, centers = blobs(30_000, 12, 9), []
    for limit in 1, 3:
        with threadpool_limits(limit):
            centers.append(kind(20, random_state=0).fit(rows).cluster_centers_)
    assert_array_equal(*centers)


@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
def test_bisection_from_given_starts_is_scikit_learns(strategy):
    def extremes(rows, k, random_state):
        return rows[[rows[:, 0].argmin(), rows[:, 0].argmax()]]

    mine, theirs = (
        kind(7, init=extremes, tol=0, bisecting_strategy=strategy).fit(X)
        for kind in (BisectingKMeans, sklearn.cluster.BisectingKMeans)
    )
    new = np.random.default_rng(0).uniform(X.min(), X.max(), (500, 3))
    assert adjusted_rand_score(mine.labels_, theirs.labels_) == 1
    assert adjusted_rand_score(mine.predict(new), theirs.predict(new)) == 1
    assert mine.inertia_ == pytest.approx(theirs.inertia_)


def test_bisection_passes_over_clusters_of_equal_rows():
    rows = [[0.0]] * 50 + [[10], [11], [20]]
    assert BisectingKMeans(4, bisecting_strategy="largest_cluster").fit(rows).inertia_ == 0
    with pytest.warns(sklearn.exceptions.ConvergenceWarning, match="4 distinct"):
        assert BisectingKMeans(6).fit(rows).cluster_centers_.shape == (6, 1)


def test_the_error_of_a_start_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        BisectingKMeans(3, init=lambda rows, k, random_state: 1 / 0).fit(X)
    with pytest.raises(ValueError, match="init must have shape"):
        BisectingKMeans(3, init=lambda rows, k, random_state: rows[:3]).fit(X)
