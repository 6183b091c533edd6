"""Gaussian mixtures against R, scikit-learn and SciPy."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture
from support import benchmark, blobs, reference, run_python

import fast_cluster as fc
from fast_cluster import _input
from fast_cluster._methods.gmm import Settings, fit_mixture
from fast_cluster._runner import Runner

FORMS = ["full", "tied", "diag", "spherical"]
unconverged = pytest.mark.filterwarnings("ignore:.*(converge|max_iter)")


def matrices(fit):
    k, d = fit.means.shape
    if fit.covariance in ("full", "tied"):
        return np.broadcast_to(fit.covariances, (k, d, d))
    return fit.covariances.reshape(k, -1, 1) * np.eye(d)


def joint_log_densities(fit, X):
    parts = zip(fit.weights, fit.means, matrices(fit), strict=True)
    return np.column_stack([np.log(w) + multivariate_normal(m, c).logpdf(X) for w, m, c in parts])


def assert_same_parameters(a, b, tolerance):
    for name in ("weights", "means", "covariances"):
        assert_allclose(getattr(a, name), getattr(b, name), rtol=tolerance, atol=tolerance)


@unconverged
@pytest.mark.parametrize("name", ["gmm_iris", "gmm_random"])
def test_matches_mclust(name):
    data = reference(name)
    for run in data["runs"]:
        options = {"covariance": run["covariance_type"], "init": data["init_labels"], "reg": 0}
        first = fc.gmm(data["X"], data["k"], max_iter=0, **options)
        last = fc.gmm(data["X"], data["k"], max_iter=3000, tol=1e-15, **options)
        for fit, expected, tolerance in [(first, run["init"], 1e-12), (last, run, 2e-6)]:
            found = {"weights": fit.weights, "means": fit.means, "covariances": matrices(fit)}
            for field, values in found.items():
                assert_allclose(values, expected[field], rtol=0, atol=tolerance * abs(values).max())
        assert_array_equal(last.labels, run["labels"])
        assert last.log_likelihood == pytest.approx(run["log_likelihood"], rel=1e-10)
        misfit, p = -2 * last.log_likelihood, run["n_parameters"]
        assert last.bic == pytest.approx(misfit + p * np.log(len(data["X"])))
        assert last.aic == pytest.approx(misfit + 2 * p)


@unconverged
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 7, 8, 10, 17, 35])
def test_follows_scikit_learn_step_for_step(form, d):
    k = 2 + d % 5
    X = blobs(1100 + 7 * d, d, k, seed=d, spread=3 / d**0.5)
    X = X.astype(np.float32) if d % 3 == 1 else X
    identity = {"full": [np.eye(d)] * k, "tied": np.eye(d), "diag": np.ones((k, d))}
    unit = np.array(identity.get(form, np.ones(k)))
    weights, means = np.full(k, 1 / k), X[:k].astype(float)
    for max_iter, tol in [(1, 0.0), (3, 0.0), (100, 1e-2)]:
        shared = {"max_iter": max_iter, "tol": tol}
        start = {"weights_init": weights, "means_init": means, "precisions_init": unit / 2}
        theirs = GaussianMixture(
            k, covariance_type=form, reg_covar=0.01, init_params="random", **start, **shared
        )
        theirs.fit(X.astype(float))
        given = {"weights": weights, "means": means, "covariances": 2 * unit}
        settings = Settings(
            form, n_init=1, reg=0.01, reg_is_absolute=True, seed=0, **given, **shared
        )
        ours = fit_mixture(*_input.read(X)[:2], k, settings, Runner("gmm", None, False))
        assert (ours.n_iter, ours.converged) == (theirs.n_iter_, theirs.converged_)
        assert ours.history[-1] == pytest.approx(theirs.lower_bound_, rel=1e-11)
        for name in ("weights", "means", "covariances"):
            assert_allclose(getattr(ours, name), getattr(theirs, name + "_"), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("d", [1, 3, 6, 13])
def test_scores_match_scipy(form, d):
    X, new = blobs(700, d, 5), 1.5 * blobs(301, d, 5)
    fit = fc.gmm(X, 5, covariance=form)
    joint = joint_log_densities(fit, new)
    density = logsumexp(joint, axis=1)
    assert_allclose(fit.score_samples(new), density, rtol=1e-11)
    assert_allclose(
        fit.predict_proba(new), np.exp(joint - density[:, None]), rtol=1e-9, atol=1e-300
    )
    assert_array_equal(fit.predict(new), joint.argmax(axis=1))
    assert_array_equal(fit.predict(X), fit.labels)
    assert fit.log_likelihood == pytest.approx(fit.score_samples(X).sum(), rel=1e-12)
    assert_array_equal(fit.score_samples(new[200:201]), fit.score_samples(new)[200:201])
    assert fit.predict_proba(new[:0]).shape == (0, 5)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict_proba(new), fit.predict_proba(new))


@unconverged
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("d", [2, 9])
def test_plain_likelihood_never_falls(form, d):
    X = blobs(900, d, 4, spread=1.5)
    fit = fc.gmm(X, 4, covariance=form, init=np.arange(900) % 4, reg=0, max_iter=80, tol=0)
    steps = np.diff([*fit.history, fit.log_likelihood / 900])
    assert (fit.n_iter, fit.converged) == (80, False)
    assert steps.min() > -1e-13
    assert steps.sum() > 0


@unconverged
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("d", [2, 6])
def test_weights_are_repeats(form, d):
    X, labels = blobs(400, d, 3, spread=2), np.arange(400) % 3
    counts = np.random.default_rng(0).integers(4, size=400)
    X[counts == 0] *= 1e50
    options = {"covariance": form, "max_iter": 10, "tol": 0}
    weighted = fc.gmm(X, 3, init=labels, sample_weight=counts, **options)
    repeated = fc.gmm(X.repeat(counts, axis=0), 3, init=labels.repeat(counts), **options)
    assert_same_parameters(weighted, repeated, 1e-10)
    assert weighted.bic == pytest.approx(repeated.bic, rel=1e-12)
    fractions = fc.gmm(X, 3, init=labels, sample_weight=counts / counts.sum(), **options)
    assert_same_parameters(weighted, fractions, 1e-10)
    assert np.isfinite(fractions.bic)


@pytest.mark.parametrize("form", FORMS)
def test_standardize_returns_original_units(form):
    X = blobs(600, 3, 3) * [1e-3, 1, 1e4]
    scales = X.std(axis=0)
    fit = fc.gmm(X, 3, covariance=form, standardize=True)
    scaled = fc.gmm(X / scales, 3, covariance=form)
    assert_array_equal(fit.predict(X), scaled.labels)
    assert_allclose(fit.means, scaled.means * scales, rtol=1e-7)
    assert_allclose(matrices(fit), matrices(scaled) * np.outer(scales, scales), rtol=1e-6)
    assert fit.bic == pytest.approx(scaled.bic + 2 * 600 * np.log(scales).sum())


@unconverged
def test_starts_from_means_or_an_earlier_fit():
    X, means = blobs(500, 2, 3), np.array([[5.0, 0], [-5, 0], [0, 3]])
    cells = ((X[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)
    whole = fc.gmm(X, 3, init=cells, max_iter=8, tol=0)
    half = fc.gmm(X, 3, init=means, max_iter=4, tol=0)
    assert_same_parameters(fc.gmm(X, 3, init=half, max_iter=4, tol=0), whole, 1e-9)


def test_restarts_keep_the_likeliest():
    X = np.random.default_rng(0).random((400, 3))
    gains = [
        fc.gmm(X, 7, n_init=5, seed=seed).log_likelihood - fc.gmm(X, 7, seed=seed).log_likelihood
        for seed in range(5)
    ]
    assert min(gains) >= 0
    assert max(gains) > 0


@pytest.mark.parametrize("form", FORMS)
def test_same_bits_at_any_thread_count(form):
    X = blobs(20_000, 6, 5)
    one, many = (fc.gmm(X, 5, covariance=form, n_threads=n) for n in (1, 3))
    assert_same_parameters(one, many, 0)
    assert one.log_likelihood == many.log_likelihood
    assert_array_equal(one.sample(20_000, n_threads=1), many.sample(20_000, n_threads=3))


@pytest.mark.parametrize("form", FORMS)
def test_samples_follow_the_mixture(form):
    X = blobs(900, 3, 2, spread=20) @ [[1, 0.5, 0], [0, 1, -1], [0, 0, 2]]
    fit = fc.gmm(X[(X[:, 0] > X[:, 0].mean()) | (np.arange(900) < 400)], 2, covariance=form)
    drawn = fit.sample(200_000, seed=1)
    assert_same_parameters(fc.gmm(drawn, 2, covariance=form, init=fit), fit, 0.04)
    assert not np.array_equal(fit.sample(5, seed=2), fit.sample(5, seed=1))
    assert fit.sample(0).shape == (0, 3)
    with pytest.raises(MemoryError, match="sample"):
        fit.sample(2**60)


@pytest.mark.parametrize("name", ["s1", "s3", "a1", "unbalance", "engytime"])
def test_defaults_are_as_likely_as_scikit_learns(name):
    X, labels = benchmark(name)
    k, seeds = labels.max() + 1, range(3)
    theirs = np.mean([GaussianMixture(k, random_state=seed).fit(X).score(X) for seed in seeds])
    ours = np.mean([fc.gmm(X, k, seed=seed).log_likelihood / len(X) for seed in seeds])
    assert ours >= theirs - 0.001


def test_memory_does_not_grow_with_rows_times_components():
    pytest.importorskip("resource")
    grown = run_python("""
import resource, sys, warnings, numpy as np, fast_cluster as fc
warnings.simplefilter("ignore")
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
X = np.random.default_rng(0).random((300_000, 5))
before = peak()
fc.gmm(X, 200, init=X[:200], max_iter=2)
print((peak() - before) / (1e6 if sys.platform == "darwin" else 1e3))
""")
    assert float(grown) < 20  # The responsibilities would take 480 MB.


def test_warns_at_max_iter():
    with pytest.warns(fc.ConvergenceWarning, match="max_iter=1"):
        assert not fc.gmm(blobs(300, 2, 3), 5, max_iter=1).converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k must be at least 1"),
        ({"k": 21}, "k must be at most"),
        ({"covariance": "round"}, "covariance must be"),
        ({"init": "random"}, "init must be"),
        ({"init": [0, 1]}, "init has 2 labels"),
        ({"init": [0] * 19 + [2]}, "row 19 has 2"),
        ({"init": [-1] + [1] * 19}, "row 0 has -1"),
        ({"init": [0.5] * 20}, "whole numbers"),
        ({"init": [2**32] * 20}, "whole numbers"),
        ({"init": np.zeros((3, 2))}, "init must have shape"),
        ({"init": np.full((2, 2), np.nan)}, "init must be finite"),
        ({"reg": -1}, "reg must be"),
        ({"reg": np.nan}, "reg must be"),
        ({"tol": -1}, "tol must be"),
        ({"n_init": 0}, "n_init must be"),
        ({"sample_weight": np.zeros(20)}, "all zero"),
        ({"sample_weight": -np.ones(20)}, "non-negative"),
        ({"X": [[0, 1], [np.nan, 1]]}, "row 1, column 0"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fc.gmm(**{"X": blobs(20, 2, 2), "k": 2} | options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("weights", np.array([0.9, 0.9])),
        ("weights", np.array([1.0])),
        ("means", np.full((2, 2), np.inf)),
        ("means", np.zeros((0, 2))),
        ("covariances", np.ones((2, 2, 2))),
        ("covariances", np.array([[[1, 0.5], [0, 1]]] * 2)),
        ("covariances", np.ones(2)),
        ("covariance", 3),
    ],
)
def test_damaged_models_are_refused(name, value):
    fit = fc.gmm(blobs(50, 2, 2), 2)
    with pytest.raises(ValueError, match=name):
        fc.GmmResult(fit._state | {name: value}, fit._schema).predict([[0, 0]])


@unconverged
@pytest.mark.parametrize("spread", [0.1, 0.6, 4.0])
@pytest.mark.parametrize("d", [40, 47])
def test_wide_rows_skip_only_what_is_negligible(spread, d):
    X = blobs(1500, d, 5, spread=spread)
    fit = fc.gmm(X, 5, init=fc.kmeans(X, 5).labels, max_iter=2, tol=0)
    later = X[:300] + np.random.default_rng(0).normal(size=(300, d))
    joint = joint_log_densities(fit, later)
    densities = logsumexp(joint, axis=1)
    assert_allclose(fit.score_samples(later), densities, rtol=1e-12)
    assert_allclose(fit.predict_proba(later), np.exp(joint - densities[:, None]), 1e-8, 1e-290)
    assert_array_equal(fit.predict(later), joint.argmax(axis=1))
