"""Variational Bayesian mixtures against scikit-learn, closed forms and known groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture
from support import blobs
from test_gmm import FORMS, assert_same_parameters, joint_log_densities, matrices, unconverged

import fast_cluster as fc
from fast_cluster import _input
from fast_cluster._methods.gmm import Prior, Settings, fit_mixture
from fast_cluster._runner import Runner

PROCESS = "dirichlet_process"


def fit_with(X, k, form, prior, max_iter, reg=1e-6, **others):
    matrix, schema, _ = _input.read(X)
    settings = Settings(form, 1, reg, max_iter, 0.0, 0, reg_is_absolute=True, prior=prior, **others)
    with Runner("test", None, False) as runner:
        return fit_mixture(matrix, schema, k, settings, runner)


def groups(sizes, d, distance=8.0):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    centers = distance * np.arange(len(sizes))[:, None] * np.ones(d) / np.sqrt(d)
    return centers[truth] + np.random.default_rng(0).normal(size=(len(truth), d)), truth


class FromLabels(BayesianGaussianMixture):
    def _initialize_parameters(self, X, *_, **__):
        self._initialize(X, np.eye(self.n_components)[np.arange(len(X)) % self.n_components])


@unconverged
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("weights", [PROCESS, "dirichlet_distribution"])
@pytest.mark.parametrize(("d", "is_given"), [(1, False), (3, True), (6, False)])
def test_steps_are_scikit_learns(form, weights, d, is_given):
    X, k = blobs(200, d, 3), 5
    scale = {"diag": np.arange(1.0, d + 1), "spherical": np.array(2.0)}.get(form, np.eye(d) + 0.5)
    values = (0.7, 0.3, np.ones(d), d + 1.5, scale) if is_given else (None,) * 5
    names = ["weight_concentration", "mean_precision", "mean", "degrees_of_freedom", "covariance"]
    given = {f"{name}_prior": value for name, value in zip(names, values, strict=True)}
    if is_given and form == "spherical":
        given["covariance_prior"] = 2.0
    options = {"covariance_type": form, "weight_concentration_prior_type": weights, **given}
    peer = FromLabels(n_components=k, max_iter=30, tol=0, **options).fit(X)
    prior, labels = Prior(weights, *values, like_sklearn=True), np.arange(200, dtype=np.int32) % k
    fit = fit_with(X, k, form, prior, 30, init_labels=labels)

    state = fit._state
    concentration = state["weight_concentration"][slice(None) if weights == PROCESS else 0]
    for found, expected in [
        (fit.means, peer.means_),
        (fit.covariances, peer.covariances_),
        (state["expected_weights"], peer.weights_),
        (concentration, peer.weight_concentration_),
        (state["mean_precision"], peer.mean_precision_),
        (state["degrees_of_freedom"], peer.degrees_of_freedom_),
        (state["prior_mean"], peer.mean_prior_),
        (state["prior_covariance"], peer.covariance_prior_),
        (fit.predict_proba(X), peer.predict_proba(X)),
        (fit.score_samples(X) + state["score_offset"], peer.score_samples(X)),
    ]:
        assert_allclose(found, expected, rtol=1e-6, atol=1e-7)
    assert_array_equal(fit.labels, peer.predict(X))
    # Each of our bounds is taken between two of scikit-learn's.
    bounds, theirs = len(X) * fit.history + state["bound_offset"], np.ravel(peer.lower_bounds_)
    assert np.all(bounds <= theirs + 2e-3)
    assert np.all(bounds[1:] >= theirs[:-1] - 2e-3)

    halfway = fit_with(X, k, form, prior, 10, init_labels=labels)
    shares = halfway._state["counts"] / len(X)
    start = {"weights": shares, "means": halfway.means, "covariances": halfway.covariances}
    assert_same_parameters(fit_with(X, k, form, prior, 20, **start), fit, 1e-7)


@pytest.mark.parametrize("form", FORMS)
def test_the_bound_of_one_component_is_its_evidence(form):
    """By Bayes' rule, the evidence is likelihood times prior over posterior at any parameters."""
    X, (n, d), freedom, precision = blobs(40, 3, 2), (40, 3), 4.5, 0.3
    scale = {"diag": np.array([1.0, 2, 3]), "spherical": np.array(2.0)}.get(form, np.eye(d) + 0.5)
    prior = Prior("dirichlet_distribution", 1.0, precision, np.ones(d), freedom, scale)
    fit = fit_with(X, 1, form, prior, 2, reg=0.0)
    mean, covariance = fit.means[0], matrices(fit)[0]

    def density(center, precision, freedom, scale):
        normal = stats.multivariate_normal(center, covariance / precision).logpdf(mean)
        if form in ("full", "tied"):
            wishart = stats.wishart(freedom, np.linalg.inv(scale))
            return normal + wishart.logpdf(np.linalg.inv(covariance))
        times = d if form == "spherical" else 1
        gamma = stats.gamma(times * freedom / 2, scale=2 / times / scale)
        return normal + gamma.logpdf(1 / fit.covariances[0]).sum()

    own = fit.covariances if form == "tied" else fit.covariances[0]
    before = density(np.ones(d), precision, freedom, scale)
    after = density(mean, precision + n, freedom + n, (freedom + n) * own)
    assert fit.lower_bound == pytest.approx(fit.log_likelihood + before - after, rel=1e-10)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("sizes", "d"), [([500], 2), ([30, 30], 1), ([8000, 3000, 40], 2), ([300] * 5, 12)]
)
def test_the_number_of_groups_is_found(form, sizes, d):
    X, truth = groups(sizes, d, distance=10)
    fit = fc.gmm(X, 12, covariance=form, prior=PROCESS)
    assert fit.n_clusters == len(sizes)
    assert adjusted_rand_score(truth, fit.labels) > 0.99
    assert np.all(np.diff(fit.weights) < 0.01)
    assert np.diff(fit.history).min(initial=0) > -1e-6
    assert fit.lower_bound == pytest.approx(len(X) * fit.history[-1])
    assert_allclose(fit.score_samples(X), logsumexp(joint_log_densities(fit, X), axis=1))
    assert_array_equal(fit.predict(X), fit.labels)


def test_groups_that_overlap_stay_apart():
    assert fc.gmm(groups([3000, 3000], 2, distance=2.5)[0], 8, prior=PROCESS).n_clusters == 2


@pytest.mark.parametrize("form", FORMS)
def test_a_far_group_does_not_swamp_near_ones(form):
    X, truth = groups([200, 200, 200], 2, distance=10)
    X[truth == 2] += 1e7
    fit = fc.gmm(X, 8, covariance=form, prior=PROCESS)
    assert adjusted_rand_score(truth, fit.labels) == 1
    assert matrices(fit).max() < 5


def test_odd_columns_add_no_groups_and_hide_none():
    (X, truth), rng = groups([400, 400], 2), np.random.default_rng(1)
    for extra in (
        np.ones(800),
        X.sum(axis=1),
        1e4 * rng.normal(size=800),
        rng.normal(size=800).round(),
    ):
        fit = fc.gmm(np.c_[X, extra], 8, prior=PROCESS)
        assert adjusted_rand_score(truth, fit.labels) > 0.99


@pytest.mark.parametrize("form", FORMS)
def test_gaps_weights_units_and_threads(form):
    X, truth = groups([2000, 1000], 4, distance=16)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    options = {"covariance": form, "prior": PROCESS, "allow_missing": True, "standardize": True}
    fit = fc.gmm(X, 6, n_threads=1, **options)
    assert adjusted_rand_score(truth, fit.labels) > 0.99
    assert_same_parameters(fc.gmm(X, 6, n_threads=3, **options), fit, 0)
    halved = fc.gmm(X, 6, sample_weight=np.full(3000, 0.5), **options)
    assert halved.lower_bound == pytest.approx(fit.lower_bound)
    stretched = fc.gmm(8 * X, 6, **options)
    assert stretched.lower_bound == pytest.approx(
        fit.lower_bound - np.log(8) * np.isfinite(X).sum()
    )


@unconverged
@pytest.mark.parametrize("form", ["full", "tied"])
def test_a_small_table_that_is_mostly_gaps_stays_regular(form):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(24, 5))
        X[:, 1] = 3.0
        X[2:, 1:][rng.random((22, 4)) < 0.75] = np.nan
        fit = fc.gmm(X, 4, covariance=form, prior=PROCESS, allow_missing=True)
        assert np.linalg.eigvalsh(fit.covariances).min() > 0


@unconverged
def test_weights_count_as_rows():
    X, counts, labels = blobs(90, 2, 3), np.arange(90) % 3 + 1, np.arange(90) % 4
    options = {"prior": PROCESS, "reg": 0, "tol": 0, "max_iter": 5}
    weighted = fc.gmm(X, 4, init=labels, sample_weight=counts, **options)
    repeated = fc.gmm(X.repeat(counts, 0), 4, init=labels.repeat(counts), **options)
    assert_same_parameters(weighted, repeated, 1e-9)
    assert weighted.lower_bound == pytest.approx(repeated.lower_bound)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("X", [[[1.0, 2.0]], [[3.0, 3.0]] * 5, blobs(4, 9, 2)])
def test_k_is_only_a_bound(form, X):
    fit = fc.gmm(X, 10, covariance=form, prior=PROCESS)
    assert 1 <= fit.n_clusters <= len(X)
    assert np.isfinite([fit.lower_bound, fit.bic]).all()


def test_restarts_earlier_fits_and_files(tmp_path):
    X = groups([300, 200, 100], 3)[0]
    fit = fc.gmm(X, 7, prior=PROCESS, n_init=3)
    assert fit.lower_bound >= fc.gmm(X, 7, prior=PROCESS).lower_bound
    assert_array_equal(fc.gmm(X, 3, prior=PROCESS, init=fit).labels, fit.labels)
    fit.save(tmp_path / "fit.fc")
    assert fc.load(tmp_path / "fit.fc").lower_bound == fit.lower_bound
    assert fc.gmm(X, 3).lower_bound is None


def test_blocks_give_the_same_fit():
    import dask.array as da

    from fast_cluster.dask import gmm

    X, labels = groups([200, 100], 2)[0], np.arange(300) // 100
    fit = gmm(da.from_array(X, chunks=(170, 2)), 3, prior=PROCESS, init=labels).model
    assert fit.n_clusters == 2
    assert_same_parameters(fit, fc.gmm(X, 3, prior=PROCESS, init=labels), 1e-8)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"concentration": 0.0}, "concentration must be above 0"),
        ({"mean_precision": np.nan}, "mean precision must be above 0"),
        ({"degrees_of_freedom": 1.0}, "degrees of freedom must be above 1"),
        ({"mean": np.zeros(3)}, "mean must have shape"),
        ({"covariance": np.ones(2)}, "covariance must have shape"),
        ({"covariance": -np.eye(2)}, "in the prior, covariances must be positive definite"),
    ],
)
def test_a_bad_prior_is_refused(given, message):
    with pytest.raises(ValueError, match=message):
        fit_with(blobs(20, 2, 2), 2, "full", Prior(PROCESS, **given), 5)
    with pytest.raises(ValueError, match='prior must be "dirichlet_process" or None'):
        fc.gmm([1, 2, 3], 2, prior="dirichlet")
