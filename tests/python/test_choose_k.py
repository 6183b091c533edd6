import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.datasets import load_breast_cancer, load_iris, make_circles
from sklearn.metrics import silhouette_score
from support import blobs

import fast_cluster as fc

X = blobs(300, 3, 4, seed=3, spread=15)


@pytest.mark.parametrize("method", ["kmeans", "kmedoids", "fuzzy_cmeans", "gmm", "spectral"])
def test_finds_the_true_number(method):
    choice = pickle.loads(pickle.dumps(fc.choose_k(X, range(1, 8), method=method, seed=1)))
    assert choice.k == choice.best.n_clusters == 4
    assert_array_equal(choice.best, getattr(fc, method)(X, 4, seed=1))
    table = pd.DataFrame(choice.table).set_index("k")
    expected = choice.best.bic if method == "gmm" else silhouette_score(X, choice.best.labels)
    assert table.iloc[3, 0] == pytest.approx(expected)
    assert repr(choice.table) in repr(choice)


@pytest.mark.parametrize("ks", [[2, 3], [4, 5, 6]])
def test_warns_at_the_edge(ks):
    with pytest.warns(UserWarning, match="edge"):
        fc.choose_k(X, ks)


@pytest.mark.parametrize("factor", [1e-6, 1, 1e6])
def test_bic_ignores_units_and_a_typo(factor):
    rng = np.random.default_rng(0)
    rows = np.repeat([(10, 10), (20, 10), (15, 20)], 100, axis=0) + rng.normal(size=(300, 2))
    rows[7] *= 10
    choice = fc.choose_k(rows * factor, range(1, 9), method="gmm")
    assert choice.best.score_samples(rows * factor).argmin() == 7
    assert choice.k == fc.choose_k(rows, range(1, 9), method="gmm").k


@pytest.mark.parametrize("form", ["standardized", "condensed"])
def test_the_silhouette_follows_the_options(form):
    weights = np.random.default_rng(0).integers(3, size=len(X))
    repeated = np.repeat(X, weights, axis=0)
    if form == "standardized":
        choice = fc.choose_k(X, range(2, 7), sample_weight=weights, standardize=True)
        repeated /= repeated.std(axis=0)
    else:
        options = {"metric": "precomputed", "sample_weight": weights}
        choice = fc.choose_k(pdist(X), range(2, 7), method="kmedoids", **options)
    expected = silhouette_score(repeated, np.repeat(choice.best.labels, weights))
    assert choice.table.silhouette.max() == pytest.approx(expected)


def test_a_sample_holds_even_a_tiny_cluster():
    rows = np.vstack([blobs(40_000, 2, 3, seed=3, spread=8), 1e5 + np.eye(2)])
    choice = fc.choose_k(rows, [2, 4])
    exact = [fc.silhouette(rows, fc.kmeans(rows, k)) for k in (2, 4)]
    assert_allclose(choice.table.silhouette, exact, atol=0.01)


def test_gower_on_a_weighted_table():
    table = pd.DataFrame({"size": [0, 1, 2, 9, 8, 4, 5], "kind": list("aaabbcc")})
    weights = [1, 2, 1, 1, 1, 2, 1]
    choice = fc.choose_k(table, [2, 3, 4], method="kmedoids", metric="gower", sample_weight=weights)
    rows = np.repeat(range(7), weights)
    expected = fc.silhouette(table.iloc[rows], choice.best[rows], metric="gower")
    assert (choice.k, choice.table.silhouette[1]) == (3, pytest.approx(expected))


def test_plot_and_save(tmp_path):
    choice = fc.choose_k(X, range(2, 7))
    assert choice.plot().lines[0].get_xdata().tolist() == [2, 3, 4, 5, 6]
    choice.save(tmp_path / "choice")
    loaded = fc.load(tmp_path / "choice")
    assert loaded.table == choice.table
    assert_array_equal(loaded.best.predict(X), choice.best)


@pytest.mark.parametrize(
    ("ks", "method", "error", "message"),
    [
        (5, "kmeans", TypeError, "ks must be several"),
        ([], "kmeans", ValueError, "empty"),
        ([0, 2], "kmeans", ValueError, "at least 1"),
        ([1], "kmeans", ValueError, "only one cluster"),
        ([2], "dbscan", ValueError, "method must be one of"),
    ],
)
def test_bad_arguments(ks, method, error, message):
    with pytest.raises(error, match=message):
        fc.choose_k(X, ks, method=method)


@pytest.mark.parametrize("weight", [0.001, 0.5, 1.5])
def test_equal_fractional_weights_change_nothing(weight):
    rows = [0, 1, 10, 11, 20, 21]
    weighted = fc.choose_k(rows, range(2, 7), sample_weight=[weight] * 6)
    assert_allclose(weighted.table.silhouette, fc.choose_k(rows, range(2, 7)).table.silhouette)


def test_an_option_of_another_method_is_named():
    with pytest.raises(TypeError, match="the method gmm has no option 'metric'"):
        fc.choose_k(X, [2, 3], method="gmm", metric="cosine")


@pytest.mark.parametrize("method", ["kmeans", "linkage", "gmm"])
@pytest.mark.parametrize("criterion", ["davies_bouldin", "calinski_harabasz", "dbcv", "stability"])
def test_every_criterion_finds_it_in_the_default_range(method, criterion, tmp_path):
    choice = fc.choose_k(X, method=method, criterion=criterion)
    assert (choice.k, choice.table.k.tolist()) == (4, list(range(2, 11)))
    if criterion != "stability":
        expected = getattr(fc.evaluate(X, choice.best), criterion)
        assert choice.table[criterion][2] == pytest.approx(expected)
    choice.save(tmp_path / "choice")
    assert fc.load(tmp_path / "choice").table == choice.table


def test_bic_starts_at_one_and_only_a_mixture_has_it():
    assert fc.choose_k(blobs(300, 2, 1), criterion="bic").k == 1
    with pytest.raises(ValueError, match="needs a likelihood"):
        fc.choose_k(X, method="kmeans", criterion="bic")
    with pytest.raises(ValueError, match="criterion must be one of"):
        fc.choose_k(X, criterion="elbow")


def test_a_graph_needs_no_method_and_distances_take_their_dimension():
    rows = X[::3]
    assert fc.choose_k(fc.knn_graph(rows, 10), [4]).method == "spectral"
    options = {"ks": [3, 4, 5], "method": "linkage", "criterion": "dbcv"}
    given = fc.choose_k(pdist(rows), metric="precomputed", n_features=3, **options)
    assert_allclose(given.table.dbcv, fc.choose_k(rows, **options).table.dbcv)


def test_the_default_range_ends_with_the_rows():
    assert fc.choose_k([0, 1, 10, 11]).table.k.tolist() == [2, 3]
    assert fc.choose_k([0, 5, 9] * 20).k == 3


def test_rings_by_single_linkage_and_a_graph_by_stability():
    rings, truth = make_circles(400, noise=0.03, factor=0.4, random_state=0)
    choice = fc.choose_k(rings, method="linkage", linkage="single", criterion="dbcv")
    assert fc.compare(choice.best, truth).ari == 1
    choice = fc.choose_k(fc.knn_graph(X, 20), range(2, 7), method="spectral")
    assert (choice.k, choice.criterion) == (4, "stability")


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_two_real_clusters_win_without_a_warning(load):
    assert fc.choose_k(load().data, standardize=True).k == 2


@pytest.mark.parametrize("draw", ["normal", "uniform"])
@pytest.mark.parametrize(
    ("shape", "metric"),
    [
        ((300, 1), None),
        ((500, 2), None),
        ((2000, 8), None),
        ((300, 2), "manhattan"),
        ((200, 9), "cosine"),
    ],
)
def test_rows_without_structure_give_a_warning(draw, shape, metric):
    rows = getattr(np.random.default_rng(0), draw)(size=shape)
    options = {"method": "kmedoids", "metric": metric} if metric else {}
    with pytest.warns(UserWarning, match="may have no clusters"):
        fc.choose_k(rows, range(2, 6), **options)


def mixed_table(n_segments):
    rng = np.random.default_rng(0)
    segment = rng.integers(n_segments, size=600)
    numbers = 6 * np.eye(4)[segment] + rng.normal(size=(600, 4))
    table = pd.DataFrame(numbers).add_prefix("amount").mask(rng.random((600, 4)) < 0.05)
    for name in "plan", "region":
        table[name] = np.array(list("abcd"))[rng.integers(4, size=600)]
    return table


@pytest.mark.parametrize("criterion", ["silhouette", "stability"])
def test_a_messy_table_with_a_typo_in_each_column(criterion):
    table = mixed_table(4).assign(region=[f"row {at}" for at in range(600)], plan="a")
    for at in range(4):
        table.iloc[at, at] = 1e9
    assert fc.choose_k(table, range(2, 7), method="kprototypes", criterion=criterion).k == 4


def test_a_mixed_table_without_structure_gives_a_warning():
    with pytest.warns(UserWarning, match="may have no clusters"):
        fc.choose_k(mixed_table(1), range(2, 7), method="kprototypes")


@pytest.mark.parametrize(("k", "share"), [(3, 0.2), (3, 0.3), (5, 0.1), (5, 0.3)])
def test_gaps_do_not_draw_clusters_together(k, share):
    rng = np.random.default_rng(0)
    whole = 6.0 * (np.arange(300) % k)[:, None] + rng.normal(size=(300, 8))
    choice = fc.choose_k(
        np.where(rng.random(whole.shape) < share, np.nan, whole), allow_missing=True
    )
    expected = silhouette_score(whole, choice.best.labels)
    assert (choice.k, choice.table.silhouette[k - 2]) == (k, pytest.approx(expected, abs=0.05))


def test_gaps_make_no_clusters_in_noise():
    rng = np.random.default_rng(0)
    noise = np.where(rng.random((400, 6)) < 0.2, np.nan, rng.normal(size=(400, 6)))
    with pytest.warns(UserWarning, match="may have no clusters"):
        fc.choose_k(noise, allow_missing=True)


@pytest.mark.parametrize(
    "options", [{"method": "kmedoids", "metric": "gower"}, {"method": "kprototypes"}]
)
def test_a_row_without_weight_changes_no_score(options):
    extended, weights = np.r_[X, [[1e5, 0, 0]]], np.r_[np.ones(len(X)), 0]
    choice = fc.choose_k(extended, range(2, 7), sample_weight=weights, **options)
    expected = fc.silhouette(X, choice.best.labels[:-1], metric="gower")
    assert (choice.k, choice.table.silhouette[2]) == (4, pytest.approx(expected))


def test_the_default_range_ends_where_a_size_limit_does():
    X = np.repeat([[0.0], [9.0], [20.0]], 10, axis=0) + np.linspace(0, 1, 30)[:, None]
    with warnings.catch_warnings(action="ignore"):
        assert fc.choose_k(X, min_size=10).k == 3


def test_the_default_range_starts_where_max_size_allows():
    rows = np.repeat(100 * np.arange(12), 10) + np.random.default_rng(0).random(120)
    choice = fc.choose_k(rows, max_size=15)
    assert (choice.k, choice.table["k"].tolist()) == (12, list(range(8, 17)))


def test_a_prior_is_refused():
    with pytest.raises(ValueError, match="chooses the number itself"):
        fc.choose_k(np.arange(50), method="gmm", prior="dirichlet_process")
