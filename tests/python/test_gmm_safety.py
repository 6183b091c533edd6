"""Inputs on which a mixture's defaults could fail silently."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

import fast_cluster as fc

FORMS = ["full", "tied", "diag", "spherical"]
unconverged = pytest.mark.filterwarnings("ignore::fast_cluster.ConvergenceWarning")


def variances(fit):
    has_matrices = fit.covariance in ("full", "tied")
    return np.diagonal(fit.covariances, axis1=-2, axis2=-1) if has_matrices else fit.covariances


def three_blobs(seed):
    centers = np.repeat([[10, 10], [20, 10], [15, 20]], 100, axis=0)
    return centers + np.random.default_rng(seed).normal(size=(300, 2))


def best_by_bic(X, **options):
    return min((fc.gmm(X, k, **options) for k in range(1, 7)), key=lambda fit: fit.bic)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("init", ["kmeans", [0, 0, 0, 0]])
def test_timestamps(form, init):
    fit = fc.gmm(1.7e9 + np.array([-1, 1, -1, 1]), 1, covariance=form, init=init)
    assert fit.covariances.item() == pytest.approx(1, abs=2e-6)
    assert np.isfinite(fit.bic)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("d", [2, 9])
def test_far_from_the_origin(form, d):
    X = blobs(600, d, 3).round(3) * 1024 // 1 / 1024
    near = fc.gmm(X, 3, covariance=form)
    far = fc.gmm(X + 1.7e9, 3, covariance=form, init=near.labels)
    near = fc.gmm(X, 3, covariance=form, init=near.labels)
    assert_allclose(far.covariances, near.covariances, atol=1e-6)
    assert_array_equal(far.labels, near.labels)


def test_long_float32_sums():
    fit = fc.gmm(np.full(300_000, 1000.1, np.float32), 1)
    assert fit.means.item() == np.float32(1000.1)
    assert fit.predict(np.array([3], np.uint8)) == 0


@unconverged
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("extra", ["none", "collinear", "constant"])
def test_units_change_neither_labels_nor_k(form, extra):
    X = three_blobs(1)
    columns = {"none": [], "collinear": [X @ [1, -2]], "constant": [np.full(300, 0.1)]}
    X = np.column_stack([X, *columns[extra]])
    fit = best_by_bic(X, covariance=form)
    for scale in (1e-6, 1e6, 1e-90, 1e90):
        assert_array_equal(best_by_bic(X * scale, covariance=form).labels, fit.labels)
    if form in ("full", "tied") or extra == "none":
        assert fit.n_clusters == 3


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("d", "gap", "k"), [(1, 1e6, 2), (2, 1e12, 2), (7, 1e6, 2), (1, 1e3, 40)])
def test_far_groups_are_not_swamped(form, d, gap, k):
    groups = np.arange(500 * k) % k
    X = gap * groups[:, None] + np.random.default_rng(0).normal(size=(500 * k, d))
    fit = fc.gmm(X, k, covariance=form)
    own = np.mean([X[groups == group].var(axis=0) for group in range(k)])
    assert variances(fit).mean() == pytest.approx(own, rel=5e-4)
    assert_array_equal(fit.predict(X), fit.labels)


def test_a_wide_group_does_not_swamp_a_tight_one():
    noise = np.random.default_rng(0).normal(size=(2, 500))
    fit = fc.gmm(np.concatenate([noise[0], 1e6 + 1e4 * noise[1]]), 2)
    assert fit.covariances.min() == pytest.approx(noise[0].var(), rel=1e-4)


@unconverged
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(12))
def test_a_typo_has_the_lowest_density(form, seed):
    X, typo = three_blobs(seed), 25 * seed
    X[typo] *= 10
    fit = best_by_bic(X, covariance=form)
    assert fit.collapsed.size == 0
    assert fit.score_samples(X).argmin() == typo


@unconverged
@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
@pytest.mark.parametrize("weight", [1, 1000])
def test_a_typo_is_never_the_most_normal_row(form, weight):
    X = three_blobs(0)
    X[7] *= 10
    for k in range(1, 8):
        fit = fc.gmm(X, k, covariance=form, sample_weight=np.full(300, weight))
        assert fit.score_samples(X).argmin() == 7
        assert np.isinf(fit.bic) == np.isinf(fit.aic) == (fit.collapsed.size > 0)


@pytest.mark.parametrize("form", FORMS)
def test_an_empty_or_tiny_component_is_repaired(form):
    X = three_blobs(0)
    for labels in ([0] * 200 + [1] * 100, [0] * 200 + [1] * 99 + [2]):
        fit = fc.gmm(X, 3, covariance=form, init=labels)
        assert fit.sizes.tolist() == [100, 100, 100]
        assert fit.collapsed.size == 0


def test_too_few_rows_are_reported():
    with pytest.warns(fc.ConvergenceWarning, match="too few rows"):
        fit = fc.gmm(blobs(8, 10, 2), 2)
    assert fit.collapsed.tolist() == [0, 1]
    assert fit.bic == fit.aic == np.inf
    assert "collapsed=[0, 1]" in repr(fit)


def test_fewer_distinct_rows_than_k():
    with pytest.warns(fc.ConvergenceWarning, match="found 2 clusters"):
        fit = fc.gmm([0.1, 0.7] * 6, 4)
    assert sorted(fit.means.ravel()) == [0.1, 0.7]
    assert fit.n_iter <= 2


@pytest.mark.parametrize("form", ["full", "diag", "spherical"])
@pytest.mark.parametrize("d", [2, 6])
def test_a_singular_covariance_names_its_component(form, d):
    X = np.vstack([blobs(50, d, 1), np.full((20, d), 99.1)])
    with pytest.raises(ValueError, match="component 1 is singular"):
        fc.gmm(X, 2, covariance=form, init=[0] * 50 + [1] * 20, reg=0)
    with pytest.raises(ValueError, match="component 1 has no rows"):
        fc.gmm(X, 2, covariance=form, init=[0] * 70, reg=0)


@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize("d", [2, 6])
def test_collinear_columns_need_a_ridge(form, d):
    X = blobs(300, d, 2)
    with pytest.raises(ValueError, match="singular"):
        fc.gmm(np.column_stack([X, X.sum(axis=1)]), 2, covariance=form, reg=0)


@unconverged
def test_awkward_tables_give_finite_models():
    rng = np.random.default_rng(0)
    for trial in range(600):
        n, d = rng.integers(1, 60), rng.integers(1, 9)
        X = rng.integers(3, size=(n, d)) + rng.normal(size=(n, d)) * rng.integers(2, size=d)
        X *= 10.0 ** rng.choice([0, 0, 0, -200, -50, 8, 60], d) * rng.integers(4, size=d).clip(0, 1)
        X[:, 0] += rng.choice([1, 1e18])
        X[0] *= rng.choice([1, 1e30])
        weights = rng.choice([0, 1e-30, 1, 1, 1e20], n) + (np.arange(n) == 0) if trial % 3 else None
        k = rng.integers(1, min(n, 6) + 1)
        init = rng.integers(k, size=n) if trial % 5 < 2 else "kmeans"
        fit = fc.gmm(X, k, covariance=FORMS[trial % 4], init=init, sample_weight=weights)
        new = np.vstack([X, np.full(d, -1e100)])
        for values in (fit.means, fit.covariances, fit.log_likelihood, fit.score_samples(new)):
            assert np.isfinite(values).all()
        assert_allclose(fit.predict_proba(new).sum(axis=1), 1)
        assert_array_equal(fit.predict(X), fit.labels)
