"""The estimators give scikit-learn's answers where those do not depend on random numbers."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
import sklearn.exceptions
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, cityblock
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph
from support import blobs

import fast_cluster as fc
import fast_cluster.sklearn as ours

X = blobs(120, 3, 4, seed=3)
SETS = np.random.default_rng(0).random((120, 12)) < np.repeat(
    [[0.15] * 6 + [0.85] * 6, [0.85] * 6 + [0.15] * 6], 60, 0
)
MOONS, SIDES = make_moons(200, noise=0.06, random_state=0)


def fit_both(name, rows=X, **parameters):
    theirs = getattr(sklearn.cluster, name, None) or getattr(sklearn.mixture, name)
    return getattr(ours, name)(**parameters).fit(rows), theirs(**parameters).fit(rows)


def assert_same_clusters(mine, theirs):
    assert theirs.labels_.max() > 0
    assert adjusted_rand_score(mine.labels_, theirs.labels_) == 1


@pytest.mark.parametrize(
    ("rows", "metric", "params"),
    [
        (X, "minkowski", {"p": 3}),
        (X, "minkowski", {"p": 1.5, "w": np.array([2, 0, 0.5])}),
        (X, "seuclidean", {"V": np.array([1, 4, 0.3])}),
        (X, "mahalanobis", {"VI": np.linalg.inv(np.cov(X.T))}),
        (X, "canberra", {}),
        (X, "sqeuclidean", {"w": np.array([2, 1, 0.5])}),
        (X, cityblock, {"w": np.array([2, 1, 0.5])}),
        (SETS, "dice", {}),
        (SETS, "rogerstanimoto", {}),
    ],
)
def test_metrics_and_their_parameters(rows, metric, params):
    matrix = cdist(rows, rows, metric, **params)
    eps, options = 1.0001 * np.quantile(matrix, 0.06), {"metric": metric, "metric_params": params}
    expected = sklearn.cluster.DBSCAN(eps, metric="precomputed").fit(matrix)
    model = ours.DBSCAN(eps, **options).fit(rows)
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.components_, rows[expected.core_sample_indices_])
    p = {"p": params["p"]} if "p" in params else {}
    assert_allclose(ours.OPTICS(**options, **p).fit(rows).core_distances_, np.sort(matrix)[:, 4])
    model = ours.HDBSCAN(10, store_centers="medoid", **options).fit(rows)
    members = np.flatnonzero(model.labels_ == 0)
    sums = matrix[np.ix_(members, members)] @ model.probabilities_[members]
    assert_array_equal(model.medoids_[0], rows[members[sums.argmin()]])


@pytest.mark.parametrize(
    "metric", ["seuclidean", "mahalanobis", lambda rows: cdist(rows, rows) ** 3]
)
def test_linkage_with_a_metric_of_all_rows(metric):
    options = {"metric": metric, "linkage": "average", "compute_distances": True}
    mine, theirs = fit_both("AgglomerativeClustering", X * [1, 1e3, 1e-3], n_clusters=4, **options)
    assert_allclose(mine.distances_, theirs.distances_)


@pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
@pytest.mark.parametrize("n_neighbors", [2, 60])
@pytest.mark.filterwarnings("ignore:.*(pieces|connected components)")
def test_connectivity(linkage, n_neighbors):
    links = kneighbors_graph(X, n_neighbors)
    options = {"linkage": linkage, "n_clusters": 6, "compute_distances": True}
    mine, theirs = fit_both("AgglomerativeClustering", connectivity=links, **options)
    assert_same_clusters(mine, theirs)
    assert_allclose(mine.distances_, theirs.distances_)
    assert mine.n_connected_components_ == theirs.n_connected_components_
    graph = fc.knn_graph(X, n_neighbors)
    assert_same_clusters(ours.AgglomerativeClustering(connectivity=graph, **options).fit(X), mine)


@pytest.mark.parametrize("pooling_func", [np.mean, np.max])
def test_feature_agglomeration(pooling_func):
    mine, theirs = fit_both("FeatureAgglomeration", X.T, n_clusters=5, pooling_func=pooling_func)
    assert_allclose(*(model.inverse_transform(model.transform(X.T)) for model in (mine, theirs)))


def test_birch_takes_sparse_rows_in_chunks(monkeypatch):
    monkeypatch.setattr("fast_cluster.sklearn._trees._CELLS_AT_ONCE", 50)
    sparse, dense = (ours.Birch().fit(rows) for rows in (scipy.sparse.csr_array(X), X))
    assert_array_equal(sparse.subcluster_centers_, dense.subcluster_centers_)
    assert_array_equal(sparse.labels_, dense.labels_)


@pytest.mark.parametrize(
    "options",
    [
        {"min_samples": 0.05, "xi": 0.1, "min_cluster_size": 0.1},
        {"cluster_method": "dbscan", "eps": 0.02, "max_eps": 0.03, "metric": "haversine"},
    ],
)
def test_optics(options):
    mine, theirs = fit_both("OPTICS", np.radians(X[:80, :2]), **options)
    assert_same_clusters(mine, theirs)
    for field in "labels_", "ordering_", "predecessor_", "reachability_", "core_distances_":
        assert_allclose(getattr(mine, field), getattr(theirs, field))


@pytest.mark.parametrize(
    "options",
    [{"bin_seeding": True}, {"bandwidth": 2, "seeds": X[:9], "cluster_all": False, "max_iter": 1}],
)
def test_mean_shift(options):
    mine, theirs = fit_both("MeanShift", **options)
    for field in "labels_", "cluster_centers_", "n_iter_":
        assert_allclose(getattr(mine, field), getattr(theirs, field))
    assert_array_equal(mine.predict(X * 2), theirs.predict(X * 2))


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize(
    "options",
    [{"gamma": 30}, {"affinity": "laplacian", "gamma": 15}, {"affinity": "nearest_neighbors"}],
)
@pytest.mark.filterwarnings("ignore:.*(pieces|not fully connected)")
def test_spectral_clustering(assign_labels, options):
    options = options | {"assign_labels": assign_labels, "n_clusters": 2, "random_state": 0}
    mine, theirs = fit_both("SpectralClustering", MOONS, **options)
    assert_same_clusters(mine, theirs)
    assert abs(mine.affinity_matrix_ - theirs.affinity_matrix_).max() < 1e-12


def test_spectral_rotations_of_overlapping_clusters():
    rows = blobs(300, 2, 5, seed=1)
    options = {"n_clusters": 5, "gamma": 0.2, "random_state": 0}
    assert_same_clusters(
        *fit_both("SpectralClustering", rows, assign_labels="cluster_qr", **options)
    )
    mine, theirs = fit_both("SpectralClustering", rows, assign_labels="discretize", **options)
    assert adjusted_rand_score(mine.labels_, theirs.labels_) > 0.95


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_smooth_kernel_gives_the_clusters_of_its_sparse_form(dtype):
    rows = np.vstack([blobs(500, 3, 5, seed=2), [25, 0, 0]])
    affinities = np.exp(-0.1 * cdist(rows, rows, "sqeuclidean")).astype(dtype)
    options = {"affinity": "precomputed", "assign_labels": "cluster_qr", "random_state": 0}
    model = ours.SpectralClustering(5, **options)
    labels = model.fit_predict(affinities)
    assert np.bincount(labels).min() > 20
    assert (
        np.bincount(clone(model).set_params(assign_labels="kmeans").fit_predict(affinities)).min()
        > 20
    )
    assert adjusted_rand_score(labels, model.fit_predict(scipy.sparse.csr_array(affinities))) == 1


def test_a_spectral_outlier_joins_the_cluster_beside_it():
    rows = np.vstack([MOONS, [-2.2, 0], [3.3, 0.5]])
    labels = ours.SpectralClustering(2, gamma=30, random_state=0).fit_predict(rows)
    assert adjusted_rand_score(labels, [*SIDES, 0, 1]) == 1


def test_affinities_are_averaged_and_checked():
    affinities = np.exp(-30 * cdist(MOONS, MOONS, "sqeuclidean"))
    model = ours.SpectralClustering(2, affinity="precomputed", random_state=0)
    for form in np.triu(affinities), np.tril(affinities).astype(np.float32):
        assert adjusted_rand_score(model.fit_predict(form), SIDES) == 1
    faults = {"non-negative": affinities - 0.5, "square": affinities[1:], "is 0": np.eye(9)}
    for message, matrix in faults.items():
        with pytest.raises(ValueError, match=message):
            model.fit(matrix)


def test_leiden_is_the_function():
    model, fit = (
        ours.Leiden(3, metric="cosine", random_state=5).fit(X),
        fc.leiden(X, 3, metric="cosine", seed=5),
    )
    assert_array_equal(model.labels_, fit.labels)
    assert_array_equal(model.predict(X + 1), fit.predict(X + 1))
    assert (model.modularity_, model.resolution_) == (fit.modularity, fit.resolution)


def test_kmedoids_is_the_function():
    options = {"sample": 30, "n_init": 2}
    model = ours.KMedoids(4, random_state=5, **options).fit(X)
    assert_array_equal(model.medoid_indices_, fc.kmedoids(X, 4, seed=5, **options).medoids)


def test_kprototypes_is_the_function():
    table = pd.DataFrame({"size": np.where(X[:, 0] > 3, np.nan, X[:, 0]), "kind": list("abc") * 40})
    options = {"weights": {"kind": 0.3}, "n_init": 2}
    model, fit = (
        ours.KPrototypes(4, random_state=5, **options).fit(table),
        fc.kprototypes(table, 4, seed=5, **options),
    )
    assert_array_equal(model.labels_, fit.labels)
    assert_array_equal(model.predict(table[::2]), fit.labels[::2])
    assert (model.cost_, list(model.feature_names_in_)) == (fit.cost, ["size", "kind"])


@pytest.mark.parametrize(
    "model",
    [
        ours.KPrototypes(3, random_state=0),
        ours.KMedoids(3, metric="gower", random_state=0),
        ours.DBSCAN(0.05, metric="gower"),
    ],
)
def test_a_mixed_table_may_be_a_dict(model):
    table = {"size": X[:, 0], "kind": list("abc") * 40}
    assert_array_equal(model.fit_predict(table), model.fit_predict(pd.DataFrame(table)))


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
def test_bayesian_mixture(covariance_type, prior):
    options = {"covariance_type": covariance_type, "weight_concentration_prior_type": prior}
    options |= {"n_components": 2, "mean_precision_prior": 0.1, "tol": 1e-10}
    rows = np.vstack([X[:60], X[60:] + 30])
    mine = ours.BayesianGaussianMixture(random_state=0, **options).fit(rows)
    # A stick-breaking prior depends on the order of the components.
    fits = (sklearn.mixture.BayesianGaussianMixture(random_state=x, **options) for x in range(20))
    theirs = next(fit for fit in fits if fit.fit_predict(rows)[0] == mine.predict(rows)[0])
    for field in {x for x in vars(theirs) if x.endswith("_")} - {"n_iter_", "lower_bounds_"}:
        shapes = (np.shape(getattr(model, field)) for model in (mine, theirs))
        assert len(set(shapes)) == 1 or field == "lower_bound_", field
        assert_allclose(getattr(mine, field), getattr(theirs, field), 1e-5, 1e-7, err_msg=field)
    for method in "predict_proba", "score_samples":
        assert_allclose(getattr(mine, method)(X + 15), getattr(theirs, method)(X + 15), 1e-4, 1e-7)


@pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])
def test_a_mixture_can_be_built_and_changed_by_hand(covariance_type):
    fitted, theirs = fit_both("GaussianMixture", n_components=3, covariance_type=covariance_type)
    for spread in "covariances_", "precisions_", "precisions_cholesky_":
        built = ours.GaussianMixture(3, covariance_type=covariance_type)
        for model in built, copy.copy(fitted):
            for field in "weights_", "means_", spread:
                setattr(model, field, getattr(theirs, field))
            assert_allclose(model.score_samples(X), theirs.score_samples(X))
            assert model.bic(X) == pytest.approx(theirs.bic(X))
    before = fitted.score_samples(X)
    fitted.means_[:] += 5
    assert_allclose(pickle.loads(pickle.dumps(fitted)).score_samples(X + 5), before)
    assert np.abs(fitted.fit(X).means_).max() < np.abs(X).max()


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random_from_data"])
def test_a_mixture_of_too_few_distinct_rows_keeps_its_components(init_params):
    with pytest.warns(sklearn.exceptions.ConvergenceWarning):
        model = ours.GaussianMixture(3, init_params=init_params).fit([[0], [0], [0], [1], [1]])
    assert model.weights_ @ model.means_ == pytest.approx(0.4)
    assert len(model.weights_) == 3
