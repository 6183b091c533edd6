import itertools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn.cluster
import sklearn.exceptions
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import radius_neighbors_graph, sort_graph_by_row_values
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import blobs

import fast_cluster as fc
import fast_cluster.sklearn as ours

X = blobs(400, 3, 4, seed=3)
RADIANS = np.radians(blobs(300, 2, 4) * 3)


def counterpart(name):
    return getattr(sklearn.cluster, name, None) or getattr(sklearn.mixture, name, None)


def fit_both(name, rows=X, **parameters):
    if name == "HDBSCAN":
        parameters["copy"] = True
    return getattr(ours, name)(**parameters).fit(rows), counterpart(name)(**parameters).fit(rows)


def failed_checks(estimator):
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(estimator, on_fail=None)
    return {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}


@pytest.mark.parametrize("name", ours.__all__)
def test_check_estimator(name):
    failed = failed_checks(getattr(ours, name)())
    # Like k-means, its relatives draw another start when the rows are shuffled.
    excused = failed_checks((counterpart(name) or counterpart("KMeans"))()) if failed else {}
    assert {check: error for check, error in failed.items() if check not in excused} == {}


@pytest.mark.parametrize("name", [name for name in ours.__all__ if counterpart(name)])
def test_parameters_and_defaults_are_scikit_learns(name):
    expected = counterpart(name)().get_params()
    expected.pop("copy", None)
    assert expected.items() <= getattr(ours, name)().get_params().items()


def test_the_manual_lists_every_class_of_scikit_learn():
    manual = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text(encoding="utf-8")
    table = [line.split("|")[1:3] for line in manual.splitlines() if line.startswith("| `")]
    for name in *sklearn.cluster.__all__, *sklearn.mixture.__all__:
        if isinstance(counterpart(name), type):
            function = next(function for names, function in table if f"`{name}`" in names)
            assert (function.strip() != "none") == (name in ours.__all__), name
    assert all(f"`{name}`" in manual for name in ours.__all__)


@pytest.mark.parametrize("name", [name for name in ours.__all__ if counterpart(name)])
def test_parameters_that_scikit_learn_refuses_are_refused(name):
    values = None, "best", -1, 0, 1, 2, -0.5, 0.5, 1.5, np.inf, np.nan, True, {}
    for parameter, value in itertools.product(counterpart(name)().get_params(), values):
        if (name, parameter, value) == ("DBSCAN", "p", np.inf):
            continue  # The Chebyshev distance.
        try:
            counterpart(name)(**{parameter: value})._validate_params()
        except ValueError:
            with pytest.raises(ValueError, match=f"^{parameter}|seed"):
                getattr(ours, name)(**{parameter: value}).fit(X[:30])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in ours.__all__ if counterpart(name)])
def test_float32_input_gives_scikit_learns_attributes_and_precision(name):
    rows = X[:24].astype(np.float32)
    mine, theirs = fit_both(name, rows)
    fields = [x for x in vars(theirs) if x.endswith("_") and not x.startswith("_")]
    for field in set(fields) - {"root_", "dummy_leaf_"}:
        found, expected = getattr(mine, field), getattr(theirs, field)
        if getattr(expected, "ndim", 0) and expected.dtype == np.float32:
            assert found.dtype == np.float32, field
    for method in {"transform", "predict_proba", "score_samples"} & set(dir(theirs)):
        if getattr(theirs, method)(rows).dtype == np.float32:
            assert getattr(mine, method)(rows).dtype == np.float32, method


@pytest.mark.parametrize("name", ["KMeans", "MiniBatchKMeans", "Birch", "MeanShift"])
def test_rounding_the_centres_to_float32_changes_no_label(name):
    rows = (2**23 + blobs(300, 2, 3) * 2).astype(np.float32)
    model = getattr(ours, name)().fit(rows)
    assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2, 1])
def test_kmeans_from_a_given_start(tol):
    rows = np.random.default_rng(0).random((2000, 3)) * 50
    mine, theirs = fit_both("KMeans", rows, n_clusters=6, init=rows[:6], tol=tol)
    assert_array_equal(mine.labels_, theirs.labels_)
    assert_allclose(mine.cluster_centers_, theirs.cluster_centers_)
    assert_allclose(mine.transform(X), theirs.transform(X))
    assert_allclose([mine.inertia_, mine.score(X)], [theirs.inertia_, theirs.score(X)])


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
@pytest.mark.parametrize("max_iter", [2, 300])
def test_kmeans_counts_its_iterations_as_scikit_learn_does(tol, max_iter):
    starts = [(rows := blobs(200, 1 + seed % 3, 4, seed), rows[:4]) for seed in range(12)]
    settled = np.array([[0.0], [2], [10], [12]])
    starts += [(settled, [[1], [11]]), (settled, settled), (settled, settled + 0.5)]
    for rows, init in starts:
        options = {"n_clusters": len(init), "init": init, "tol": tol, "max_iter": max_iter}
        mine, theirs = fit_both("KMeans", rows, **options)
        assert mine.n_iter_ == theirs.n_iter_


@pytest.mark.parametrize("name", ["KMeans", "KMedoids", "FuzzyCMeans", "DBSCAN"])
def test_weights_may_be_given_by_position(name):
    weights = np.arange(len(X)) % 4 * (X[:, 0] > 0)
    model = getattr(ours, name)(**{"eps": 1} if name == "DBSCAN" else {"random_state": 0})
    expected = model.fit(X, sample_weight=weights).labels_
    assert_array_equal(model.fit_predict(X, None, weights), expected)
    if hasattr(model, "transform"):
        assert_array_equal(model.fit_transform(X, None, weights).argmin(axis=1), expected)


def test_kmeans_follows_edited_centres_and_takes_sparse_rows():
    model = ours.KMeans(4, random_state=0).fit(scipy.sparse.csr_array(X))
    model.cluster_centers_ = model.cluster_centers_[::-1]
    assert_array_equal(model.predict(X), 3 - model.labels_)


def test_warnings_are_scikit_learns():
    with pytest.warns(sklearn.exceptions.ConvergenceWarning, match="2 distinct"):
        assert ours.KMeans(3).fit([[0], [0], [1], [1]]).cluster_centers_.shape == (3, 1)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_mixture_from_a_given_start(covariance_type):
    start = sklearn.mixture.GaussianMixture(3, covariance_type=covariance_type, random_state=0)
    start.fit(X[:60])
    mine, theirs = fit_both(
        "GaussianMixture",
        n_components=3,
        covariance_type=covariance_type,
        reg_covar=0.1,
        weights_init=start.weights_,
        means_init=start.means_,
        precisions_init=start.precisions_,
        random_state=0,
    )
    fields = "weights means covariances precisions precisions_cholesky lower_bounds n_iter"
    for field in fields.split():
        assert_allclose(getattr(mine, f"{field}_"), getattr(theirs, f"{field}_"), atol=1e-8)
    for method in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        assert_allclose(getattr(mine, method)(X), getattr(theirs, method)(X), atol=1e-8)
    rows, components = mine.sample(20_000)
    assert_allclose(rows[components == 1].mean(axis=0), mine.means_[1], atol=0.2)
    assert_allclose(mine.score(rows), theirs.score(theirs.sample(20_000)[0]), atol=0.05)


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random_from_data", "random"])
def test_mixture_starts_and_resumes(init_params):
    options = {"init_params": init_params, "tol": 1e-7, "max_iter": 2000, "random_state": 0}
    model = ours.GaussianMixture(4, n_init=4, warm_start=True, **options).fit(X)
    assert model.score(X) > sklearn.mixture.GaussianMixture(3, random_state=0).fit(X).score(X)
    assert model.fit(X).n_iter_ <= 2


@pytest.mark.parametrize(
    ("rows", "parameters"),
    [
        (X, {"eps": 0.9}),
        (X, {"eps": 1.2, "metric": "minkowski", "p": 1}),
        (X, {"eps": 0.005, "metric": "cosine", "n_jobs": -1, "algorithm": "brute"}),
        (RADIANS, {"eps": 0.02, "metric": "haversine"}),
        (cdist(X, X), {"eps": 0.9, "metric": "precomputed"}),
    ],
)
def test_dbscan(rows, parameters):
    mine, theirs = fit_both("DBSCAN", rows, **parameters)
    assert mine.labels_.max() > 0
    for field in "labels_", "core_sample_indices_", "components_":
        assert_array_equal(getattr(mine, field), getattr(theirs, field))


def test_hdbscan_with_unusable_rows():
    rows = np.vstack([[np.nan, 0, 0], [np.inf, 0, 0], blobs(300, 3, 3, spread=20)])
    mine, theirs = fit_both("HDBSCAN", rows, min_cluster_size=20)
    assert mine.labels_[:2].tolist() == [-3, -2]
    assert adjusted_rand_score(mine.labels_, theirs.labels_) == 1
    assert adjusted_rand_score(mine.dbscan_clustering(1.5), theirs.dbscan_clustering(1.5)) == 1
    assert_allclose(mine.probabilities_, theirs.probabilities_)
    mine, theirs = fit_both("HDBSCAN", rows[2:], min_cluster_size=20, store_centers="both")
    for field in "centroids_", "medoids_":
        assert_allclose(*(np.sort(getattr(model, field), axis=0) for model in (mine, theirs)))


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_clusters": 5, "compute_distances": True},
        {"n_clusters": None, "distance_threshold": 4, "linkage": "average", "metric": "l1"},
    ],
)
def test_agglomerative(parameters):
    mine, theirs = fit_both("AgglomerativeClustering", **parameters)
    assert adjusted_rand_score(mine.labels_, theirs.labels_) == 1
    assert_array_equal(np.sort(mine.children_), np.sort(theirs.children_))
    assert_allclose(mine.distances_, theirs.distances_)


def test_birch_threshold_is_a_radius_and_chunks_do_not_matter():
    mine, theirs = fit_both("Birch", [[0], [1.9], [10], [12.1]], threshold=1, n_clusters=None)
    assert_allclose(np.sort(mine.subcluster_centers_, axis=0), theirs.subcluster_centers_)
    streamed = ours.Birch(n_clusters=4).partial_fit(X[:77]).partial_fit(X[77:])
    assert_array_equal(streamed.predict(X), ours.Birch(n_clusters=4).fit_predict(X))


def test_kmedoids_with_gower_on_a_table():
    table = pd.DataFrame({"size": [1, 2, np.nan, 9, 10, 8], "kind": list("aaabbb")})
    model = ours.KMedoids(2, metric="gower", random_state=0).fit(table)
    assert_array_equal(model.predict(table), fc.kmedoids(table, 2, metric="gower"))
    assert_allclose(
        model.transform(table), fc.distances(table, metric="gower")[:, model.medoid_indices_]
    )
    assert model.score(table) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize(
    "estimator", [ours.DBSCAN(metric_params={"w": 1}), ours.HDBSCAN(alpha=2.0)]
)
def test_what_cannot_be_honoured_is_refused(estimator):
    with pytest.raises(ValueError, match="not supported"):
        estimator.fit(X)


@pytest.mark.parametrize("name", ["KMeans", "KMedoids", "FuzzyCMeans", "GaussianMixture"])
def test_pipeline_in_a_grid_search(name):
    key = f"{name.lower()}__{'n_components' if name == 'GaussianMixture' else 'n_clusters'}"
    pipeline = make_pipeline(StandardScaler(), getattr(ours, name)(random_state=0))
    search = GridSearchCV(pipeline, {key: [2, 4]}, cv=2).fit(pd.DataFrame(X, columns=list("abc")))
    assert search.best_params_ == {key: 4}


@pytest.mark.parametrize(
    "model",
    [
        ours.DBSCAN(0.9),
        ours.HDBSCAN(20, metric="cosine"),
        ours.KMedoids(4, metric="manhattan", random_state=0),
        ours.AgglomerativeClustering(4),
    ],
)
def test_sparse_rows_stay_sparse(model):
    stored = scipy.sparse.coo_array(X)
    wide = scipy.sparse.coo_array((stored.data, (stored.row, stored.col * 10**7)), (400, 10**8))
    expected = model.fit_predict(X)
    assert_array_equal(model.fit_predict(wide), expected)
    if hasattr(model, "predict"):
        assert_array_equal(model.predict(wide), expected)
        assert model.score(wide) == pytest.approx(-model.inertia_)


def test_sparse_distances_are_not_taken_as_zeros():
    graph = radius_neighbors_graph(X, 0.9, mode="distance")
    mine, theirs = fit_both(
        "DBSCAN",
        sort_graph_by_row_values(graph, warn_when_not_sorted=False),
        eps=0.9,
        metric="precomputed",
    )
    assert mine.labels_.max() > 0
    assert_array_equal(mine.labels_, theirs.labels_)
    assert_array_equal(mine.components_.toarray(), theirs.components_.toarray())
    tree = ours.AgglomerativeClustering(
        None, metric="precomputed", linkage="single", distance_threshold=0.9
    ).fit(graph)
    assert adjusted_rand_score(tree.labels_, fc.dbscan(X, 0.9, 1)) == 1
    assert tree.n_connected_components_ == tree.n_clusters_
    dense = np.where(graph.toarray() > 0, graph.toarray(), np.inf)
    np.fill_diagonal(dense, 0)
    model = ours.HDBSCAN(10, metric="precomputed")
    assert_array_equal(model.fit_predict(graph), model.fit_predict(dense))
    assert model.labels_.max() > 0


def test_sparse_hdbscan_with_unusable_rows_and_centres():
    rows = np.vstack([[np.nan, 0, 0], [np.inf, 0, 0], blobs(300, 3, 3, spread=20)])
    forms = rows, scipy.sparse.csr_matrix(rows)
    dense, sparse = (ours.HDBSCAN(20, store_centers="both").fit(form) for form in forms)
    for field in "labels_", "centroids_", "medoids_":
        assert_allclose(getattr(sparse, field), getattr(dense, field))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_vectors_and_dicts(make):
    table = make({"a": X[:, 0], "v": X[:, 1:].tolist()})
    expected = ours.KMeans(4, random_state=0).fit(pd.DataFrame(X, columns=list("abc")))
    model = ours.KMeans(4, random_state=0).fit(table)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
    for rows in table, X:
        assert_array_equal(model.predict(rows), expected.labels_)
    assert expected.predict(dict(zip("cba", X[7, ::-1], strict=True))) == expected.labels_[7]
    assert model.fit(X[:, :2]).predict(X[:, :2].tolist()).shape == (400,)


@pytest.mark.filterwarnings("ignore:GaussianMixture stopped")
def test_a_mixture_stepped_by_hand_converges():
    model = ours.GaussianMixture(4, warm_start=True, max_iter=1, random_state=0)
    assert any(model.fit(X).converged_ for _ in range(30))


def test_a_failed_fit_leaves_an_estimator_unfitted():
    model = ours.KMeans(999)
    with pytest.raises(ValueError, match="n_samples=400"):
        model.fit(X)
    with pytest.raises(sklearn.exceptions.NotFittedError):
        model.predict(X)


@pytest.mark.parametrize(
    ("name", "function"), [("FuzzyCMeans", fc.fuzzy_cmeans), ("KMedoids", fc.kmedoids)]
)
def test_weights_reach_the_function(name, function):
    weights = np.arange(len(X)) % 4 * (X[:, 0] > 0)
    model = getattr(ours, name)(4, random_state=0).fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, function(X, 4, sample_weight=weights))
    assert adjusted_rand_score(model.labels_, function(X, 4)) < 1


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        ("HDBSCAN", "min_samples", 0),
        ("HDBSCAN", "min_samples", 401),
        ("HDBSCAN", "cluster_selection_method", "best"),
        ("HDBSCAN", "cluster_selection_epsilon", -1),
        ("KMeans", "random_state", -1),
        ("AgglomerativeClustering", "linkage", "best"),
        ("AgglomerativeClustering", "n_clusters", 401),
        ("Birch", "branching_factor", 1),
        ("Birch", "n_clusters", 0),
        ("GaussianMixture", "covariance_type", "best"),
        ("GaussianMixture", "reg_covar", -1),
        ("GaussianMixture", "n_components", 0),
    ],
)
def test_an_error_names_the_estimators_parameter(name, parameter, value):
    with pytest.raises(ValueError, match=f"^{parameter}"):
        getattr(ours, name)(**{parameter: value}).fit(X)
