"""Mixtures of rows with gaps, against an EM that marginalises one row at a time."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score
from support import blobs
from test_gmm import FORMS, assert_same_parameters, matrices, unconverged

import fast_cluster as fc


def punched(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def correlated(n, d, k, spread=1.0):
    mixing = np.eye(d) + np.random.default_rng(1).normal(size=(d, d)) / np.sqrt(2 * d)
    return blobs(n, d, k, spread=spread) @ mixing


def expectations(X, weights, means, covariances):
    """For each row and component: the joint log density, the filled row, the gaps' covariance."""
    (n, d), k = X.shape, len(means)
    joint, filled, spread = np.empty((n, k)), np.empty((n, k, d)), np.zeros((n, k, d, d))
    for i, row in enumerate(X):
        gap, seen = np.flatnonzero(np.isnan(row)), np.flatnonzero(~np.isnan(row))
        own, cross = covariances[:, seen[:, None], seen], covariances[:, gap[:, None], seen]
        offset, precision = row[seen] - means[:, seen], np.linalg.inv(own)
        squares = np.einsum("ca,cab,cb->c", offset, precision, offset)
        joint[i] = np.log(weights) - (squares + np.linalg.slogdet(2 * np.pi * own)[1]) / 2
        filled[i] = row
        filled[i][:, gap] = means[:, gap] + np.einsum("cab,cb->ca", cross @ precision, offset)
        left = covariances[:, gap[:, None], gap] - cross @ precision @ cross.swapaxes(1, 2)
        spread[i][:, gap[:, None], gap] = left
    return joint, filled, spread


def naive_step(X, counts, form, parameters, given=None):
    joint, filled, spread = expectations(X, *parameters)
    densities = logsumexp(joint, axis=1)
    shares = counts[:, None] * (np.exp(joint - densities[:, None]) if given is None else given)
    masses, eye = shares.sum(axis=0), np.eye(X.shape[1])
    means = np.einsum("ic,ica->ca", shares, filled) / masses[:, None]
    products = spread + np.einsum("ica,icb->icab", filled - means, filled - means)
    full = np.einsum("ic,icab->cab", shares, products) / masses[:, None, None]
    covariances = {
        "full": full,
        "tied": np.broadcast_to(np.average(full, axis=0, weights=masses), full.shape),
        "diag": full * eye,
        "spherical": np.einsum("caa->c", full)[:, None, None] / len(eye) * eye,
    }
    likelihood = np.average(densities, weights=counts)
    return (masses / masses.sum(), means, covariances[form]), likelihood


def naive_start(X, counts, form, labels):
    """A step from each group's observed means and variances."""
    given = np.eye(labels.max() + 1)[labels]
    seen = (given * counts[:, None])[:, :, None] * ~np.isnan(X)[:, None]
    means = np.nansum(seen * X[:, None], axis=0) / seen.sum(axis=0)
    variances = np.nansum(seen * (X[:, None] - means) ** 2, axis=0) / seen.sum(axis=0)
    independent = (given.mean(axis=0), means, variances[:, None] * np.eye(X.shape[1]))
    return naive_step(X, counts, form, independent, given)[0]


def assert_scores_are_exact(fit, X, tolerance=1e-9):
    joint, filled, _ = expectations(X, fit.weights, fit.means, matrices(fit))
    densities = logsumexp(joint, axis=1)
    probabilities = np.exp(joint - densities[:, None])
    assert_allclose(fit.score_samples(X), densities, rtol=tolerance, atol=tolerance)
    assert_allclose(fit.predict_proba(X), probabilities, atol=tolerance)
    assert_array_equal(fit.predict(X), joint.argmax(axis=1))
    expected = np.einsum("ic,ica->ia", probabilities, filled)
    assert_allclose(fit.impute(X), expected, rtol=tolerance, atol=tolerance)
    assert_array_equal(fit.impute(X)[~np.isnan(X)], X[~np.isnan(X)])
    return densities


@unconverged
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("d", "k", "share"),
    [(1, 2, 0.2), (2, 1, 0.3), (3, 9, 0.3), (7, 5, 0.4), (16, 3, 0.1), (33, 2, 0.6)],
)
def test_steps_are_those_of_a_naive_em(form, d, k, share):
    n, rng = 301, np.random.default_rng(d)
    X, labels = punched(correlated(n, d, k), share), np.arange(n) % k
    weights = rng.integers(1, 4, n).astype(float) if d % 2 else None
    options = {"init": labels, "sample_weight": weights, "reg": 0, "tol": 0, "max_iter": 3}
    fit = fc.gmm(X, k, covariance=form, allow_missing=True, **options)

    counts = (1 if weights is None else weights) * (~np.isnan(X)).any(axis=1).astype(float)
    parameters = naive_start(X, counts, form, labels)
    for found in fit.history:
        parameters, likelihood = naive_step(X, counts, form, parameters)
        assert found == pytest.approx(likelihood, rel=1e-10)
    for found, expected in zip((fit.weights, fit.means, matrices(fit)), parameters, strict=True):
        assert_allclose(found, expected, atol=1e-9)
    total = counts @ assert_scores_are_exact(fit, X)
    assert fit.log_likelihood == pytest.approx(total)
    assert fit.bic == pytest.approx(fit.n_parameters * np.log(counts.sum()) - 2 * total)
    assert_array_equal(fit.labels, fit.predict(X))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("spread", [1e3, 1e8])
def test_groups_far_apart_and_far_from_the_origin_lose_no_digits(form, spread):
    labels = np.arange(300) % 3
    X = punched(correlated(300, 5, 1) + spread * (1 + labels[:, None]), 0.2)
    fit = fc.gmm(X, 3, covariance=form, allow_missing=True, init=labels)
    assert_array_equal(fit.labels, labels)
    assert_scores_are_exact(fit, X)
    assert np.abs(matrices(fit)).max() < 5


@pytest.mark.parametrize("form", FORMS)
def test_the_default_call_finds_the_groups(form):
    truth = np.arange(3000) % 4
    X = 8 * np.eye(4)[truth] @ np.random.default_rng(0).normal(size=(4, 6)) + blobs(3000, 6, 1)
    fit = fc.gmm(punched(X, 0.25), 4, covariance=form, allow_missing=True)
    assert adjusted_rand_score(truth, fit.labels) > 0.98
    assert np.diff(fit.history).min(initial=0) > -1e-6


@pytest.mark.parametrize("form", FORMS)
def test_complete_rows_get_the_same_bits(form):
    X = blobs(500, 5, 3)
    plain, lenient = (fc.gmm(X, 3, covariance=form, allow_missing=flag) for flag in (False, True))
    assert_same_parameters(plain, lenient, 0)
    mixed = np.where(np.arange(500)[:, None] % 2, punched(X, 0.5), X)
    assert_array_equal(lenient.score_samples(mixed)[::2], plain.score_samples(X)[::2])
    assert_array_equal(lenient.impute(mixed), plain.impute(mixed))
    with pytest.raises(ValueError, match=r"missing value.*allow_missing"):
        plain.predict(mixed)


@pytest.mark.parametrize("form", FORMS)
def test_threads_and_types_change_nothing(form):
    X = punched(blobs(6000, 9, 5), 0.15).astype(np.float32)
    options = {"covariance": form, "allow_missing": True, "init": np.arange(6000) % 5, "tol": 0.1}
    one, three = (
        fc.gmm(X, 5, n_threads=1, **options),
        fc.gmm(X.astype(float), 5, n_threads=3, **options),
    )
    assert_same_parameters(one, three, 0)
    assert_array_equal(one.impute(X, n_threads=1), three.impute(X, n_threads=3))


@pytest.mark.parametrize("form", FORMS[:3])
def test_units_do_not_matter(form):
    X, units = punched(blobs(600, 3, 3), np.array([0.1, 0.4, 0.0])), np.array([1e-6, 1e5, 3])
    options = {"covariance": form, "allow_missing": True, "standardize": True, "n_init": 2}
    fit, scaled = fc.gmm(X, 3, **options), fc.gmm(X * units, 3, **options)
    assert_array_equal(fit.labels, scaled.labels)
    assert_allclose(fit.impute(X) * units, scaled.impute(X * units), rtol=1e-6)
    assert scaled.history[-1] == pytest.approx(scaled.log_likelihood / 600, abs=1e-3)
    assert_scores_are_exact(fit, X)


@pytest.mark.parametrize("form", FORMS)
def test_a_blank_row_counts_for_nothing(form):
    X, labels = punched(blobs(200, 4, 2), 0.1), np.arange(200) % 2
    options = {"covariance": form, "allow_missing": True}
    fit = fc.gmm(X, 2, init=labels, **options)
    padded = fc.gmm(np.vstack([X, np.full((200, 4), np.nan)]), 2, init=[*labels] * 2, **options)
    assert_same_parameters(fit, padded, 1e-9)
    assert padded.bic == pytest.approx(fit.bic)
    blank = [[np.nan] * 4]
    assert padded.labels[-1] == fit.weights.argmax()
    assert_allclose(fit.score_samples(blank), 0, atol=1e-12)
    assert_allclose(fit.predict_proba(blank)[0], fit.weights)
    assert_allclose(fit.impute(blank)[0], fit.weights @ fit.means)


def test_bad_input_is_refused():
    X = punched(blobs(50, 3, 2), 0.1)
    with pytest.raises(ValueError, match=r"missing value.*allow_missing"):
        fc.gmm(X, 2)
    with pytest.raises(ValueError, match="column 1 of X is missing in every row"):
        fc.gmm(X * [1, np.nan, 1], 2, allow_missing=True)
    with pytest.raises(ValueError, match="column 0 of X is missing in every row with weight"):
        fc.gmm(X, 2, allow_missing=True, sample_weight=np.isnan(X[:, 0]))
    with pytest.raises(ValueError, match="infinity at row 50, column 2"):
        fc.gmm([*X, [0, np.nan, np.inf]], 2, allow_missing=True)
    with pytest.raises(ValueError, match="infinity at row 0, column 2"):
        fc.gmm(X, 2, allow_missing=True).impute([[0, np.nan, np.inf]])


@pytest.mark.parametrize("form", FORMS)
def test_columns_that_are_seldom_there_or_say_nothing(form):
    truth = np.arange(5000) % 2
    X = np.c_[blobs(5000, 4, 1) + 12 * truth[:, None], np.full(5000, 7.0)]
    X[truth == 1, 2], X[1:, 3], X[::3, 4] = np.nan, np.nan, np.nan
    fit = fc.gmm(X, 2, covariance=form, allow_missing=True)
    assert adjusted_rand_score(truth, fit.labels) == 1
    assert fit.steps.tolist() == [0] * 5
    assert_allclose(fit.impute(X)[:, 3:], np.broadcast_to([X[0, 3], 7], (5000, 2)))


@unconverged
@pytest.mark.parametrize("form", FORMS[:3])
def test_gaps_do_not_pile_up_the_ridge_or_the_rounding(form):
    flag = np.arange(1000) % 2
    X = np.c_[blobs(1000, 1, 1) + 20 * flag[:, None], flag, np.ones(1000)]
    options = {"covariance": form, "init": flag, "allow_missing": True, "tol": 0, "max_iter": 30}
    whole, gapped = (
        fc.gmm(X, 2, **options),
        fc.gmm(punched(X, np.array([0, 0.7, 0.7])), 2, **options),
    )
    assert gapped.steps.tolist() == [0, 1, 0]
    assert_allclose(matrices(gapped), matrices(whole), rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
def test_a_wild_row_with_a_gap_scores_lowest(form):
    X = punched(1e-90 * correlated(300, 4, 2), 0.1)
    fit = fc.gmm(X, 2, covariance=form, allow_missing=True)
    wild = [[1e100, np.nan, np.nan, 0], [1e-60, np.nan, 0, 0], X[0]]
    assert np.all(np.diff(fit.score_samples(wild)) > 0)
    assert_allclose(fit.predict_proba(wild).sum(axis=1), 1)
    assert np.isfinite(fit.impute(wild)).all()


def test_tables_and_saved_models(tmp_path):
    X = punched(blobs(200, 3, 2), 0.2)
    fit = fc.gmm(X, 2, allow_missing=True)
    frame = pd.DataFrame(X, columns=list("abc")).astype("Float64")
    for table in (frame, pl.DataFrame(X, list("abc")).fill_nan(None)):
        named = fc.gmm(table, 2, allow_missing=True)
        assert_same_parameters(named, fit, 0)
        named.save(tmp_path / "fit.fc")
        for model in (named, fc.load(tmp_path / "fit.fc"), pickle.loads(pickle.dumps(named))):
            assert_array_equal(model.predict(table[["c", "a", "b"]]), fit.labels)
            assert_array_equal(model.impute(table[["c", "a", "b"]]), fit.impute(X))
        row = {"a": 1.0, "b": None, "c": 2.0}
        assert named.score_samples(row) == fit.score_samples([[1, np.nan, 2]])
        assert len(named.summary(table)["size"]) == 2
