"""Mixtures on small groups, repeated rows, rounded columns and columns in unlike units."""

import sys

import dask.array as da
import numpy as np
import pytest
import sklearn.exceptions
import sklearn.mixture
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support import blobs, run_python

import fast_cluster as fc
import fast_cluster.dask as fcd
from fast_cluster.sklearn import GaussianMixture

forms = st.sampled_from(["full", "tied", "diag", "spherical"])
seeds = st.integers(0, 1000)
quiet = pytest.mark.filterwarnings("ignore::fast_cluster.ConvergenceWarning", "ignore:the best k")


def on_dask(X, k, **options):
    return fcd.gmm(da.from_array(X, chunks=400), k, **options).compute()


each_interface = pytest.mark.parametrize("gmm", [fc.gmm, on_dask], ids=["memory", "dask"])


def groups(centers, sizes, d, seed=0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), d))
    return np.array(centers)[labels, None] + noise, labels


def k_by_bic(X, **options):
    return fc.choose_k(X, range(1, 7), method="gmm", **options).k


def ratings(*means, n=600):
    rng = np.random.default_rng(0)
    return np.concatenate([rng.normal(mean, 0.9, n).round() for mean in means])


def flags(n=2000, count=30):
    X = np.zeros((n, 3))
    X[:, 0] = np.random.default_rng(0).normal(50, 5, n)
    X[:count, 1] = X[count : 2 * count, 2] = 1
    return X


@each_interface
def test_a_group_of_equal_rows_survives(gmm):
    rng = np.random.default_rng(0)
    x = np.concatenate([np.zeros(90), rng.normal(50, 5, 500), rng.normal(100, 5, 500)])
    fit = gmm(x, 3)
    assert_allclose(np.sort(fit.means.ravel()), [0, 50, 100], atol=0.6)
    assert np.isfinite(fit.bic)


@each_interface
def test_a_group_with_few_rows_for_its_columns_survives(gmm):
    X, _ = groups([0, 8, -30], [500, 500, 13], 10)
    assert sorted(gmm(X, 3).sizes) == [13, 500, 500]


@given(
    size=st.integers(5, 40),
    bulk=st.sampled_from([100, 500, 6000]),
    d=st.sampled_from([1, 2, 5, 10, 30]),
    far=st.sampled_from([-12, -30, 1000]),
    form=forms,
    has_copies=st.booleans(),
    seed=seeds,
)
def test_a_far_group_of_five_rows_or_more_survives(size, bulk, d, far, form, has_copies, seed):
    X, labels = groups([0, 12, far], [bulk, bulk, size], d, seed)
    if has_copies:
        X[-size:] = X[-1]
    fit = fc.gmm(X, 3, covariance=form, seed=seed)
    assert adjusted_rand_score(labels, fit.labels) == 1
    assert np.isfinite(fit.bic)


@each_interface
def test_a_far_group_survives_where_kmeans_would_halve_a_large_one(gmm):
    X, labels = groups([0, 12, -20, 40], [10_000, 10_000, 5, 6], 1)
    assert adjusted_rand_score(labels, fc.kmeans(X, 4).labels) < 0.9
    assert adjusted_rand_score(labels, gmm(X, 4).labels) == 1


@quiet
@given(d=st.sampled_from([2, 10]), k=st.integers(1, 5), n_copies=st.integers(1, 3), seed=seeds)
def test_a_typo_scores_lowest(d, k, n_copies, seed):
    X, _ = groups([0, 8, -30], [500, 500, n_copies], d, seed)
    X[1000:] = X[-1]
    assert fc.gmm(X, k).score_samples(X).argmin() == 1000


def test_a_few_copies_of_a_far_row_score_below_most_rows():
    X, _ = groups([0, 8, -9999], [500, 500, 6], 2)
    X[-6:] = -9999
    scores = fc.gmm(X, 3).score_samples(X)
    assert scores[-1] < np.quantile(scores, 0.1)


@each_interface
def test_groups_that_differ_in_the_column_with_small_units(gmm):
    X, labels = groups([0, 8], [600, 400], 2)
    X[:, 1] = np.random.default_rng(1).normal(0, 1000, 1000)
    assert adjusted_rand_score(labels, gmm(X, 2).labels) > 0.99


@quiet
@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("n", [600, 20_000])
def test_bic_does_not_count_the_values_of_a_rating_scale(form, n):
    assert k_by_bic(ratings(3, n=n), covariance=form) == 1
    assert k_by_bic(ratings(2, 7, n=n), covariance=form) == 2


@quiet
def test_rating_scales_in_disguise():
    x = ratings(3)
    filled = np.concatenate([x, np.full(10, x.mean())])
    noisy = (x + np.arange(600) % 7) * 0.1 - np.arange(600) % 7 * 0.1
    for values in (0.1 * x).astype(np.float32), 1.7e9 + 60 * x, x.clip(1, 5), filled, noisy + 1:
        assert k_by_bic(values) == k_by_bic(values, standardize=True) == 1
    values, counts = np.unique(x, return_counts=True)
    assert k_by_bic(values, sample_weight=counts) == 1


@quiet
@given(
    k=st.integers(1, 3),
    d=st.integers(1, 3),
    step=st.floats(0.05, 0.99),
    form=forms,
    seed=seeds,
)
def test_rounding_does_not_change_the_k_of_bic(k, d, step, form, seed):
    X, _ = groups([0, 10, 20][:k], [300] * k, d, seed)
    assert k_by_bic((X / step).round() * step, covariance=form) == k_by_bic(X, covariance=form)


@quiet
@pytest.mark.parametrize("share", [0.0002, 0.02, 0.2, 0.5])
def test_an_unrelated_flag_adds_no_component(share):
    X, _ = groups([0, 10], [10_000 if share < 0.01 else 500] * 2, 2)
    flag = np.random.default_rng(1).permutation(len(X)) < share * len(X)
    assert k_by_bic(np.column_stack([X, flag])) == 2


@each_interface
@pytest.mark.parametrize(("n", "count"), [(2000, 30), (20_000, 5)])
def test_a_new_combination_of_flags_scores_above_a_typo(gmm, n, count):
    fit = gmm(flags(n, count), 3, standardize=True)
    assert sorted(fit.sizes) == [count, count, n - 2 * count]
    assert_allclose(fit.steps, [0, 1, 1])
    both, typo = fit.score_samples([[50, 1, 1], [5000, 0, 0]])
    assert typo < -100 < both < -10


def test_components_wider_than_the_step_are_maximum_likelihood():
    X = (3 * blobs(900, 3, 3, spread=9)).round()
    fit, plain = fc.gmm(X, 3), fc.gmm(X, 3, reg=0)
    assert (fit.steps.tolist(), plain.steps.tolist()) == ([1] * 3, [0] * 3)
    assert_allclose(fit.covariances, plain.covariances, atol=1e-3)
    assert fit.log_likelihood == pytest.approx(plain.log_likelihood, rel=1e-9)


@quiet
@pytest.mark.parametrize("k", range(1, 8))
def test_the_cells_of_a_rounded_column_share_at_most_all_probability(k):
    x = ratings(3)
    fit = fc.gmm(x, k)
    assert 0.8 < np.exp(fit.score_samples(np.arange(-20, 30))).sum() <= 1
    assert fit.log_likelihood == pytest.approx(fit.score_samples(x).sum())


def test_a_saved_mixture_keeps_its_steps(tmp_path):
    X = flags()
    fit = fc.gmm(X, 3, standardize=True)
    fit.save(tmp_path / "model.fc")
    assert_array_equal(fc.load(tmp_path / "model.fc").score_samples(X), fit.score_samples(X))
    assert (tmp_path / "model.fc").read_bytes()[8] > 1


@quiet
def test_bic_does_not_depend_on_the_unit_of_fractional_weights():
    X = blobs(600, 2, 3, spread=9)
    fractions = np.full(600, 1 / 600)
    assert fc.gmm(X, 3, sample_weight=fractions).bic == pytest.approx(fc.gmm(X, 3).bic)
    assert k_by_bic(X, sample_weight=fractions) == k_by_bic(X)


@each_interface
def test_a_collapsed_fit_warns(gmm):
    with pytest.warns(fc.ConvergenceWarning, match=r"too few rows in the components \[0, 1\]"):
        gmm(blobs(8, 10, 2), 2)


def test_a_collapsed_estimator_warns():
    with pytest.warns(sklearn.exceptions.ConvergenceWarning, match="too few rows"):
        GaussianMixture(2).fit(blobs(8, 10, 2))


@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize("d", [2, 5])
def test_the_estimator_keeps_reg_covar_on_collinear_columns(form, d):
    X = np.random.default_rng(0).normal(0, 1e4, (1000, d))
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    variances = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2 / len(X)
    expected = -np.sum(np.log(2 * np.pi * (variances + 1e-6)) + variances / (variances + 1e-6)) / 2
    # A ridge of 1e-6 is only some thirty units in the last place of these variances.
    assert GaussianMixture(covariance_type=form).fit(X).score(X) == pytest.approx(expected, abs=0.1)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer of processor time")
def test_signals_are_handled_throughout_a_wide_fit():
    longest = run_python("""
import signal, time, numpy as np, fast_cluster as fc
X, times = np.random.default_rng(0).normal(size=(50, 5000)), [time.process_time()]
def note(*_):
    times.append(time.process_time())
    if times[-1] - times[0] > 2.5:
        signal.setitimer(signal.ITIMER_PROF, 0)
        raise KeyboardInterrupt
signal.signal(signal.SIGPROF, note)
signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
try:
    fc.gmm(X, 2, n_threads=1)
except KeyboardInterrupt:
    print(np.diff([*times, time.process_time()]).max())
""")
    assert float(longest) < 0.5
