"""With size limits, the labels are the cheapest assignment to the returned centres."""

from typing import Any

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import fast_cluster as fc
from fast_cluster.sklearn import KMeans


def least_cost(costs: Any, min_size: int, max_size: int) -> float:
    """The optimum of the linear programme."""
    n, k = costs.shape
    by_row = sparse.kron(sparse.eye(n), np.ones((1, k)))
    by_cluster = sparse.kron(np.ones((1, n)), sparse.eye(k))
    limits = np.repeat([max_size, -min_size], k)
    both = sparse.vstack([by_cluster, -by_cluster])
    return float(linprog(costs.ravel(), both, limits, by_row, np.ones(n)).fun)


def assert_optimal(X: Any, k: int, **options: Any) -> Any:
    fit = fc.kmeans(X, k, **options)
    min_size, max_size = options.get("min_size", 0), options.get("max_size", len(X))
    weights = options.get("sample_weight", np.ones(len(X)))
    assert fit.n_clusters == k
    assert min_size <= fit.sizes.min() <= fit.sizes.max() <= max_size
    scales = 1.0
    if options.get("standardize"):
        scales = np.sqrt(np.cov(X.T, aweights=weights, bias=True).diagonal())
    metric = options.get("metric", "sqeuclidean")
    costs = weights[:, None] * cdist(X / scales, fit.centers / scales, metric)
    assert fit.inertia == pytest.approx(costs[np.arange(len(X)), fit.labels].sum(), abs=1e-9)
    assert fit.inertia == pytest.approx(least_cost(costs, min_size, max_size), rel=1e-7, abs=1e-9)
    return fit


def uneven(rng: np.random.Generator, n: int, d: int) -> Any:
    """Groups of very different sizes."""
    return rng.normal(size=(n, d)) + 6 * rng.normal(size=(6, d))[rng.geometric(0.5, n) % 6]


@pytest.mark.filterwarnings("ignore::fast_cluster.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(48))
def test_assignment_is_that_of_the_linear_programme(seed: int) -> None:
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(60, 200), rng.choice([2, 3, 20]), rng.choice([2, 5, 17, 50])
    X = uneven(rng, n, d)
    if rng.random() < 0.3:
        X = X[rng.integers(0, 12, n)]
    low, high = max(n // k - rng.choice([0, 2]), 0), -(-n // k) + rng.choice([0, 3])
    limits = [{"min_size": low}, {"max_size": high}, {"min_size": low, "max_size": high}]
    others = [
        {},
        {"sample_weight": rng.lognormal(size=n) * (rng.random(n) > 0.2)},
        {"metric": "cosine"},
        {"standardize": True},
        {"init": 3 * X[:k], "max_iter": 0},
        {"init": "random", "refine": False, "n_init": 2, "max_iter": 2},
        {"metric": "cosine", "standardize": True, "sample_weight": rng.random(n)},
    ]
    assert_optimal(X, k, **limits[seed % 3], **others[seed % 7])


def test_a_fit_that_starts_on_a_sample() -> None:
    X = uneven(np.random.default_rng(0), 2400, 2)
    fit = assert_optimal(X, 4, min_size=600, max_size=600, tol=0)
    means = [X[fit.labels == cluster].mean(axis=0) for cluster in range(4)]
    np.testing.assert_allclose(fit.centers, means)
    alone = fc.kmeans(X, 4, min_size=600, max_size=600, tol=0, n_threads=1)
    assert alone.centers.tobytes() == fit.centers.tobytes()
    np.testing.assert_array_equal(alone.labels, fit.labels)


def test_centres_that_cross_a_wide_gap_leave_no_rounding_behind() -> None:
    rng = np.random.default_rng(0)
    near, far = uneven(rng, 90, 2), uneven(rng, 90, 2) + 1e9
    fit = fc.kmeans(np.r_[near, far], 6, init=np.r_[near[:5], far[:1]], max_size=30, tol=0)
    halves = [(near, np.unique(fit.labels[:90])), (far, np.unique(fit.labels[90:]))]
    costs = [cdist(rows, fit.centers[ids], "sqeuclidean") for rows, ids in halves]
    assert fit.inertia == pytest.approx(sum(least_cost(half, 30, 30) for half in costs))


def test_limits_that_do_not_bind_change_nothing() -> None:
    X = uneven(np.random.default_rng(0), 300, 2)
    fit = fc.kmeans(X, 3, min_size=1, max_size=10**9)
    np.testing.assert_array_equal(fit.labels, fc.kmeans(X, 3).labels)


def test_copies_of_one_row_fill_every_cluster() -> None:
    fit = fc.kmeans(np.ones((3000, 2)), 3, max_size=1000)
    assert (fit.sizes.tolist(), fit.inertia) == ([1000] * 3, 0)


def test_zero_rows_fill_room_at_cosine_distance_one() -> None:
    X = np.r_[uneven(np.random.default_rng(0), 30, 3), np.zeros((50, 3))]
    fit = fc.kmeans(X, 4, metric="cosine", max_size=20)
    assert fit.sizes.tolist() == [20] * 4
    np.testing.assert_allclose(np.linalg.norm(fit.centers, axis=1), 1)
    costs = np.nan_to_num(cdist(X, fit.centers, "cosine"), nan=1)
    assert fit.inertia == pytest.approx(least_cost(costs, 20, 20))


def test_one_column() -> None:
    fit = assert_optimal(np.array([[0.0], [1], [2], [3], [4], [50]]), 2, min_size=3)
    assert sorted(fit.centers[:, 0]) == [1, 19]


def test_rows_without_weight_count_and_take_the_nearest_room() -> None:
    X, weights = [0, 1, 10, 11, 9, 2, 8, 7], [1, 1, 1, 1, 0, 0, 0, 0]
    fit = fc.kmeans(X, 2, init=[0, 10], max_size=4, sample_weight=weights)
    assert fit.labels.tolist() == [0, 0, 1, 1, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"min_size": 4}, "min_size must be at most 3 for 10 rows to fill 3 clusters"),
        ({"max_size": 3}, "max_size must be at least 4 for 3 clusters to hold 10 rows"),
        ({"min_size": 3, "max_size": 2}, "min_size must be at most max_size"),
        ({"min_size": -1}, "min_size must be at least 0"),
    ],
)
def test_impossible_limits_are_refused(limits: dict[str, Any], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        fc.kmeans(np.arange(10), 3, **limits)


def test_the_estimator_takes_limits() -> None:
    X = uneven(np.random.default_rng(0), 120, 2)
    labels = KMeans(4, min_size=30, random_state=0).fit_predict(X)
    assert np.bincount(labels).tolist() == [30] * 4
