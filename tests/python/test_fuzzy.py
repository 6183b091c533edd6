"""Fuzzy c-means against R and a plain loop."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from support import blobs, reference, run_python

import fast_cluster as fc

unconverged = pytest.mark.filterwarnings("ignore::fast_cluster.ConvergenceWarning")


def plain_memberships(X, centers, m):
    squares = cdist(X, centers, "sqeuclidean")
    closeness = (squares.min(axis=1, keepdims=True) / squares) ** (1 / (m - 1))
    return closeness / closeness.sum(axis=1, keepdims=True), squares


def ten_blobs(apart):
    noise = np.random.default_rng(0).normal(size=(2000, 50))
    centers = np.eye(10, 50) * apart / 2**0.5
    return centers.repeat(200, axis=0) + noise, centers


@pytest.mark.parametrize("name", ["cmeans_iris", "cmeans_random", "cmeans_ruspini"])
def test_matches_e1071(name):
    data = reference(name)
    for run in data["runs"]:
        start = data["init_centers"]
        fit = fc.fuzzy_cmeans(
            data["X"], data["k"], m=run["m"], init=start, tol=1e-11, max_iter=9999
        )
        assert_allclose(fit.centers, run["centers"], rtol=0, atol=2e-7 * np.abs(data["X"]).max())
        assert_allclose(fit.memberships, run["memberships"], rtol=0, atol=2e-7)
        assert fit.objective == pytest.approx(run["objective"], rel=1e-10)


@unconverged
@pytest.mark.parametrize("m", [1.1, 1.6, 2, 3.5])
@pytest.mark.parametrize("d", [1, 2, 3, 4, 7, 8, 21])
def test_follows_a_plain_loop(m, d):
    k, n = 1 + 3 * d % 11, 1500 + d
    X = blobs(n, d, k, seed=d).astype(np.float32 if d % 2 else np.float64)
    weights = np.random.default_rng(d).integers(4, size=n)
    centers = start = X[:k] + 0.25
    for _ in range(5):
        pulls = weights[:, None] * plain_memberships(X, centers, m)[0] ** m
        centers = pulls.T @ X / pulls.sum(axis=0)[:, None]
    memberships, squares = plain_memberships(X, centers, m)
    fit = fc.fuzzy_cmeans(X, k, m=m, init=start, max_iter=5, tol=0, sample_weight=weights)
    assert (fit.n_iter, fit.converged) == (5, False)
    assert_allclose(fit.centers, centers, atol=1e-11)
    assert_allclose(fit.memberships, memberships, atol=1e-10)
    assert_array_equal(fit.labels, squares.argmin(axis=1))
    assert fit.objective == pytest.approx(weights @ (memberships**m * squares).sum(axis=1))
    crispness = np.average((memberships**2).sum(axis=1), weights=weights)
    assert fit.partition_coefficient == pytest.approx(crispness)


@pytest.mark.parametrize("standardize", [False, True])
def test_predictions_repeat_the_fit(standardize):
    X = blobs(500, 3, 4) * [1, 10, 0.1]
    fit = pickle.loads(pickle.dumps(fc.fuzzy_cmeans(X, 4, standardize=standardize)))
    assert_array_equal(fit.predict(X), fit.labels)
    assert_array_equal(fit.predict_proba(X), fit.memberships)
    assert fit.predict_proba(X[:0]).shape == (0, 4)
    assert fit.predict(np.ones((1, 3), np.uint8)) == fit.predict(np.ones((1, 3), np.float32))
    scales = X.std(axis=0) if standardize else 1
    assert_allclose(plain_memberships(X / scales, fit.centers / scales, 2)[0], fit.memberships)


@pytest.mark.parametrize("m", [1.001, 1.5, 2, 50, 1e6])
def test_a_row_on_a_centre_belongs_to_it_alone(m):
    fit = fc.fuzzy_cmeans([0, 0, 4, 4], 2, m=m, init=[0, 4])
    assert fit.memberships.tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
    assert (fit.objective, fit.partition_coefficient) == (0, 1)
    assert fit.predict([2]) == 0


def test_m_near_one_is_kmeans():
    fit = fc.fuzzy_cmeans([0, 0.1, 0.2, 5, 5.1, 5.2], 2, m=1.001)
    assert_allclose(np.sort(fit.centers.ravel()), [0.1, 5.1])
    refilled = fc.fuzzy_cmeans([0, 1, 10, 11], 3, m=1.001, init=[0, 10, 99])
    assert refilled.sizes.min() == 1
    assert refilled.objective == pytest.approx(0.5)


@unconverged
@pytest.mark.parametrize("m", [30, 2000, 1e300])
def test_a_huge_m_stays_finite(m):
    X = blobs(200, 2, 3)
    fit = fc.fuzzy_cmeans(X, 3, m=m, init=X[:3] + 0.5)
    assert np.isfinite(fit.centers).all()
    assert np.isfinite(fit.objective)
    assert_allclose(fit.memberships.sum(axis=1), 1)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_separate_blobs_in_many_columns_keep_their_centres(init):
    X, centers = ten_blobs(25)
    for seed in range(5):
        fit = fc.fuzzy_cmeans(X, 10, init=init, seed=seed)
        assert cdist(centers, fit.centers).min(axis=1).max() < 2


@pytest.mark.parametrize("d", [20, 50, 400])
def test_the_default_m_keeps_centres_apart(d):
    centers = 8.5 * np.eye(10, d)
    X = centers.repeat(100, axis=0) + np.random.default_rng(0).normal(size=(1000, d))
    fit = fc.fuzzy_cmeans(X, 10)
    assert fit.sizes.tolist() == [100] * 10
    assert cdist(centers, fit.centers).min(axis=1).max() < 4
    assert_array_equal(fit.memberships, fc.fuzzy_cmeans(X, 10, m=fit.m).memberships)
    assert fc.fuzzy_cmeans(X[:200, :2], 2).m == 2


def test_merged_centres_suggest_a_smaller_m():
    X, _ = ten_blobs(12)
    with pytest.warns(fc.ConvergenceWarning, match="smaller m, such as 1.25"):
        assert fc.fuzzy_cmeans(X, 10, m=2).n_distinct == 1
    assert fc.fuzzy_cmeans(X, 10, m=1.25).sizes.tolist() == [200] * 10


@pytest.mark.parametrize(
    "X",
    [1.7e9 + np.array([0, 1, 2, 10, 11, 12]), np.float32(5e6) + np.float32([0, 1, 2, 20, 21, 22])],
)
def test_far_from_the_origin(X):
    fit = fc.fuzzy_cmeans(X, 2)
    assert_allclose(np.sort(fit.centers.ravel()), X[[1, 4]], rtol=0, atol=0.01)
    assert_array_equal(fit.predict(X), fit.labels)


def test_long_float32_sums():
    fit = fc.fuzzy_cmeans(np.full(300_000, 1000.1, np.float32), 1, init=[0])
    assert fit.centers.item() == np.float32(1000.1)


def test_a_far_group_does_not_stop_the_fit_early():
    line = np.linspace(0, 1, 200)
    fit = fc.fuzzy_cmeans(np.concatenate([line, 1e4 + line]), 3, init=[0, 0.01, 1e4])
    assert fit.centers[0, 0] + fit.centers[1, 0] == pytest.approx(1, abs=1e-3)


def test_a_weightless_row_is_absent():
    fit = fc.fuzzy_cmeans([0, 1, 10, 11, 500], 2, sample_weight=[1, 1, 1, 1, 0])
    assert_allclose(np.sort(fit.centers.ravel()), [0.5, 10.5], atol=1e-3)
    assert fit.labels[4] == fit.labels[3]


def test_fewer_distinct_rows_than_k():
    with pytest.warns(fc.ConvergenceWarning, match="found 2 clusters"):
        fit = fc.fuzzy_cmeans([0.1, 0.7] * 6, 4)
    assert (fit.n_clusters, fit.objective, fit.n_iter) == (2, 0, 1)


@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_units_do_not_matter(scale):
    X = blobs(300, 2, 3)
    fits = [fc.fuzzy_cmeans(X * s, 3, m=1.7, init=X[:3] * s) for s in (1, scale)]
    assert_allclose(fits[0].memberships, fits[1].memberships, atol=1e-10)


def test_same_bits_at_any_thread_count():
    X = blobs(30_000, 5, 6)
    one, many = (fc.fuzzy_cmeans(X, 6, m=1.5, n_threads=n) for n in (1, 3))
    assert_array_equal(one.memberships, many.memberships)
    assert one.objective == many.objective


def test_the_memberships_are_the_only_large_array():
    pytest.importorskip("resource")
    grown = run_python("""
import resource, sys, warnings, numpy as np, fast_cluster as fc
warnings.simplefilter("ignore")
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
X = np.random.default_rng(0).random((400_000, 4))
before = peak()
fit = fc.fuzzy_cmeans(X, 30, max_iter=3)
grown = (peak() - before) * (1 if sys.platform == "darwin" else 1024)
print((grown - fit.memberships.nbytes - X.nbytes) / len(X))
""")
    assert float(grown) < 64


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 1}, "m must be"),
        ({"m": np.inf}, "m must be"),
        ({"m": np.nan}, "m must be"),
        ({"k": 0}, "k must be at least 1"),
        ({"k": 21}, "k must be at most"),
        ({"init": np.zeros((3, 2))}, "init must have shape"),
        ({"init": "best"}, "init must be"),
        ({"tol": -1}, "tol must be"),
        ({"sample_weight": np.zeros(20)}, "all zero"),
        ({"sample_weight": -np.ones(20)}, "non-negative"),
        ({"X": [[0, 1], [np.inf, 1]]}, "row 1, column 0"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fc.fuzzy_cmeans(**{"X": blobs(20, 2, 2), "k": 2} | options)


def test_memberships_too_large_for_memory_are_refused_at_once():
    with pytest.raises(MemoryError, match="membership"):
        fc.fuzzy_cmeans(np.arange(2e6), 2_000_000)


@pytest.mark.parametrize(
    "damage", [{"m": 0.5}, {"centers": np.zeros((0, 2))}, {"centers": np.full((2, 2), np.nan)}]
)
def test_damaged_models_are_refused(damage):
    fit = fc.fuzzy_cmeans(blobs(50, 2, 2), 2)
    with pytest.raises(ValueError, match=r"m must|centres"):
        fc.FuzzyResult(fit._state | damage, fit._schema).predict([[0, 0]])
