"""k-means with missing values, against naive steps on the cells that are there."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

import fast_cluster as fc


def with_gaps(n, d, k, share=0.2, seed=0):
    rng = np.random.default_rng(seed)
    truth = np.arange(n) % k
    whole = 6 * rng.normal(size=(k, d))[truth] + rng.normal(size=(n, d))
    return np.where(rng.random((n, d)) < share, np.nan, whole), whole, truth


def squared(X, centers):
    return np.nansum((X[:, None] - centers) ** 2, axis=2)


def mean(X, weights):
    return np.nansum(X * weights[:, None], axis=0) / (weights @ ~np.isnan(X))


@pytest.mark.parametrize("d", [1, 3, 8, 21])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_steps_are_those_of_a_naive_loop(d, standardize, is_weighted):
    X, whole, _ = with_gaps(700, d, 4)
    X, start = X * 3.0 ** np.arange(d), whole[[0, 1, 2, 3, 4]] * 3.0 ** np.arange(d)
    weights = np.random.default_rng(1).integers(4, size=700) if is_weighted else np.ones(700)
    scales = np.sqrt(mean((X - mean(X, weights)) ** 2, weights)) if standardize else 1
    centers = start
    for _ in range(200):
        labels = squared(X / scales, centers / scales).argmin(axis=1)
        centers = np.array([mean(X, weights * (labels == at)) for at in range(5)])
    options = {"standardize": standardize, "sample_weight": weights if is_weighted else None}
    fit = fc.kmeans(X, 5, init=start, tol=0, allow_missing=True, **options)
    distances = squared(X / scales, centers / scales)
    assert_array_equal(fit.labels, labels)
    assert_array_equal(fit.predict(X), labels)
    assert_allclose(fit.centers, centers)
    assert_allclose(fit.inertia, weights @ distances.min(axis=1))
    assert_allclose(fit.transform(X), np.sqrt(distances))
    assert_array_equal(fit.impute(X), np.where(np.isnan(X), fit.centers[labels], X))


@pytest.mark.parametrize(("n", "d", "k"), [(600, 8, 12), (60_000, 8, 8), (8000, 16, 80)])
def test_the_default_search_does_as_well_as_the_true_centres(n, d, k):
    X, _, truth = with_gaps(n, d, k, share=0.3)
    fit = fc.kmeans(X, k, allow_missing=True, n_threads=1)
    centers = pd.DataFrame(X).groupby(truth).mean().to_numpy()
    assert fit.inertia <= 1.001 * squared(X, centers).min(axis=1).sum()
    again = fc.kmeans(X, k, allow_missing=True, n_threads=3)
    assert_array_equal(again.centers, fit.centers)
    assert_array_equal(fit.predict(X), fit.labels)


def test_complete_rows_get_the_ordinary_answer():
    X, whole, _ = with_gaps(500, 19, 5)
    plain, allowing = fc.kmeans(whole, 5), fc.kmeans(whole, 5, allow_missing=True)
    assert_array_equal(allowing.centers, plain.centers)
    assert_array_equal(allowing.predict(np.r_[whole, X])[:500], plain.labels)
    assert_array_equal(plain.impute(X), allowing.impute(X))
    assert np.abs(plain.impute(X) - whole).max() < 5


def test_one_column_gets_the_global_optimum():
    values = np.random.default_rng(0).lognormal(size=300)
    fit = fc.kmeans(np.r_[values, np.nan], 5, allow_missing=True)
    assert_array_equal(fit.breaks, fc.kmeans(values, 5).breaks)
    assert_array_equal(fit.predict(np.r_[values, np.nan]), fit.labels)


def test_an_empty_row_joins_the_largest_cluster():
    X = np.r_[np.full((2, 2), 9.0), np.zeros((5, 2)), np.full((9, 2), np.nan)]
    for seed in range(4):
        fit = fc.kmeans(X, 2, allow_missing=True, seed=seed)
        assert fit.labels.tolist() == [1] * 2 + [0] * 14
        assert fit.inertia == 0


def test_a_cluster_without_a_column_takes_its_overall_mean():
    X = np.array([[0, np.nan], [1, np.nan], [0, np.nan], [50, 2], [51, 6]])
    assert_allclose(fc.kmeans(X, 2, allow_missing=True).centers, [[1 / 3, 4], [50.5, 4]])


def test_distant_centres_and_origins_lose_no_digits():
    X = np.array([[0, 1], [2, np.nan], [np.nan, 5]]) + 2.0**40
    fit = fc.kmeans(X, 1, init=[[1e90, -1e90]], allow_missing=True)
    assert_array_equal(fit.centers - 2.0**40, [[1, 3]])
    assert fit.inertia == 10


def test_tables_narrow_arrays_and_saved_models(tmp_path):
    X, _, truth = with_gaps(300, 6, 3)
    X = X.astype(np.float16)
    expected = fc.kmeans(X.astype(float), 3, allow_missing=True)
    assert adjusted_rand_score(truth, expected) > 0.95
    table = pd.DataFrame(X.astype(float), columns=list("abcdef"))
    masked = np.ma.array(np.nan_to_num(X), mask=np.isnan(X))
    for form in X, masked, table.astype("Float64"), pl.from_pandas(table), table:
        fit = fc.kmeans(form, 3, allow_missing=True)
        assert_array_equal(fit.centers, expected.centers)
    fit.save(tmp_path / "m.fc")
    loaded = fc.load(tmp_path / "m.fc")
    assert_array_equal(loaded.predict(table[list("fedcba")]), fit.labels)
    assert_array_equal(loaded.impute(table[list("fedcba")]), expected.impute(X))
    row = dict(zip("abcdef", fit.centers[2], strict=True)) | {"b": None}
    assert_array_equal(loaded.impute(row), fit.centers[2:])
    assert_allclose(loaded.summary(table).a[:3], fit.centers[:, 0], atol=0.01)
    assert loaded.plot(table).collections


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_the_error_for_a_gap_names_the_way_on(form):
    X = form([[0, 1], [np.nan, 2], [5, 5]])
    for call in lambda: fc.kmeans(X, 1), lambda: fc.kmeans([[0, 0]], 1).predict(X):
        with pytest.raises(ValueError, match=r"row 1, column 0.*allow_missing.*impute"):
            call()


GAP = np.array([[0, 1], [np.nan, 2], [5, 5]])


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (GAP * [1, np.nan], {}, "column 1 of X is missing in every row"),
        ({"a": [1, 2], "b": [None, None]}, {}, "column 'b' of X is missing in every row"),
        (GAP, {"sample_weight": [0, 1, 0]}, "column 0 of X is missing in every row with weight"),
        (GAP * [1, np.inf], {}, "infinity at row 0, column 1"),
        (pd.DataFrame(GAP * [1, np.inf]), {}, "infinity at row 0, column 1"),
        (GAP * 1e-200, {}, "rescale"),
        (GAP, {"metric": "cosine"}, "euclidean"),
        (GAP, {"min_size": 1}, "impute"),
        (GAP, {"init": GAP[:2]}, "init has a missing value"),
        (csr_array(np.c_[GAP, np.zeros((3, 50_000))]), {}, "dense rows"),
    ],
)
def test_bad_input_is_refused(X, options, message):
    with pytest.raises(ValueError, match=message):
        fc.kmeans(X, 2, allow_missing=True, **options)


def test_the_command(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(with_gaps(90, 3, 3)[0].round(3), columns=list("xyz"))
    table.loc[10:, "z"] = np.nan
    table.to_csv("a.csv", index=False, na_rep="NA")
    assert "--allow-missing" in run("kmeans a.csv -k 3", status=1).err
    done = run("kmeans a.csv -k 3 --allow-missing --standardize --save m.fc")
    assert done.labels == fc.kmeans(table, 3, allow_missing=True, standardize=True).labels.tolist()
    assert run("predict m.fc a.csv").labels == done.labels
