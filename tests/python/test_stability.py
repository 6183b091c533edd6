"""stability against a replay of its own subsamples, for every kind of input."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from support import blobs

import fast_cluster as fc

X = blobs(150, 2, 3, seed=3, spread=30)


def test_it_is_the_mean_of_each_clusters_best_jaccard():
    seen = []

    def method(rows):
        labels = fc.dbscan(X[rows[:, 0]], 0.5, 4).labels
        seen.append((rows[:, 0], labels))
        return labels

    table = fc.stability(np.arange(150)[:, None], method, n_resamples=7, fraction=0.6)
    (_, whole), *refits = seen
    assert [len(set(rows)) for rows, _ in refits] == [90] * 7
    assert len({tuple(rows) for rows, _ in refits}) == 7

    def best(own, found):
        others = [found == label for label in range(found.max() + 1)]
        return max([(own & other).sum() / (own | other).sum() for other in others], default=0)

    expected = [
        np.mean([best(whole[rows] == at, found) for rows, found in refits if at in whole[rows]])
        for at in range(whole.max() + 1)
    ]
    assert table.columns == ["cluster", "size", "jaccard"]
    assert table.size.tolist() == np.bincount(whole[whole >= 0]).tolist()
    assert_allclose(table.jaccard, expected)


def test_true_clusters_come_back_and_forced_ones_do_not():
    assert fc.stability(X, fc.kmeans, 3).jaccard.tolist() == [1, 1, 1]
    noise = np.random.default_rng(0).normal(size=(300, 5))
    table = fc.stability(noise, fc.kmeans, 5)
    assert table.jaccard.max() < 0.7
    assert table == fc.stability(noise, fc.kmeans, k=5, n_threads=1)
    assert table != fc.stability(noise, fc.kmeans, 5, seed=1)


MIXED = {"x": X[:, 0], "y": X[:, 1], "kind": [*["a"] * 148, None, "b"]}
GOWER = {"metric": fc.Gower(weights={"kind": 0.01})}
CALLS = {
    "lists": (X.tolist(), fc.gmm, 3, {"covariance": "spherical"}),
    "pandas": (pd.DataFrame(MIXED), fc.kmedoids, 3, GOWER),
    "polars": (pl.DataFrame(MIXED), fc.kmedoids, 3, GOWER),
    "arrow stream": (pa.table(MIXED).to_reader(), fc.kmedoids, 3, GOWER),
    "vectors": (pd.Series(list(X)), fc.kmeans, 3, {}),
    "sparse": (sparse.coo_array(X), fc.kmeans, 3, {}),
    "square": (squareform(pdist(X)), fc.kmedoids, 3, {"metric": "precomputed"}),
    "condensed": (pdist(X), fc.linkage, "average", {"metric": "precomputed", "k": 3}),
    "height": (X, fc.linkage, "single", {"height": 4, "seed": 1}),
    "graph": (fc.knn_graph(X, 30), fc.spectral, 3, {}),
    "weights": (X, fc.kmeans, 3, {"sample_weight": pd.Series(np.arange(150) % 3)}),
    "sizes": (X, fc.kmeans, 3, {"min_size": 30}),
    "dbscan": (X, fc.dbscan, 3, {"min_pts": 4}),
    "hdbscan": (X, fc.hdbscan, 15, {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_every_kind_of_input(name):
    rows, method, argument, options = CALLS[name]
    table = fc.stability(rows, method, argument, n_resamples=3, **options)
    assert sorted(table.size) == sorted(fc.kmeans(X, 3).sizes)
    assert table.jaccard.min() > 0.95


def test_all_noise_has_no_clusters():
    assert fc.stability(X, fc.dbscan, 1e-9, 5, n_resamples=2).n_rows == 0


@pytest.mark.parametrize(
    ("args", "options", "error", "message"),
    [
        (("kmeans", 3), {}, TypeError, "must be a function"),
        ((fc.linkage,), {}, TypeError, "pass k or height"),
        ((fc.hdbscan,), {"k": 3}, TypeError, "no option 'k'"),
        ((fc.knn_graph, 3), {}, TypeError, "must label rows"),
        ((fc.kmeans, 3), {"n_resamples": 0}, ValueError, "n_resamples"),
        ((fc.kmeans, 3), {"fraction": 1}, ValueError, "fraction"),
        ((fc.kmeans, 100), {}, ValueError, "in a subsample of 75 rows"),
    ],
)
def test_refusals(args, options, error, message):
    with pytest.raises(error, match=message):
        fc.stability(X, *args, **options)


def test_a_start_that_names_rows_is_refused():
    X = np.random.default_rng(0).random((40, 2))
    with pytest.raises(ValueError, match="init refers to rows"):
        fc.stability(X, fc.kmedoids, 2, init=[0, 1])


@pytest.mark.parametrize("method", ["ward", "average"])
@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.coo_array, lambda edges: edges.toarray()]
)
def test_a_chain_stays_in_one_piece(form, method):
    levels = np.repeat([0.0, 5, 0], 50) + np.random.default_rng(0).normal(0, 0.3, 150)
    chain = form(sparse.eye(150, k=1))
    table = fc.stability(levels[:, None], fc.linkage, method, k=3, connectivity=chain)
    assert table.jaccard.tolist() == [1, 1, 1]


def test_the_pieces_of_a_neighbour_graph_stay_whole_and_apart():
    table = fc.stability(X, fc.linkage, k=3, connectivity=fc.knn_graph(X, 4))
    assert table.jaccard.tolist() == [1, 1, 1]


def test_wards_height_shrinks_with_the_rows():
    height = 0.9 * fc.linkage(X).Z[-2, 2]
    assert fc.stability(X, fc.linkage, height=height, fraction=0.4).jaccard.min() > 0.9


def test_a_graph_must_keep_enough_neighbours():
    with pytest.raises(ValueError, match="k=15 leaves rows too few neighbours for min_pts=15"):
        fc.stability(fc.knn_graph(X, 15), fc.hdbscan, 15)
    assert fc.stability(fc.knn_graph(X, 25), fc.hdbscan, 15).jaccard.min() > 0.95


def test_sparse_neighbours_must_be_enough_too():
    with pytest.raises(ValueError, match="k=15 leaves rows too few neighbours"):
        fc.stability(fc.knn_graph(X, 15).to_scipy(), fc.hdbscan, 15, metric="precomputed")


@pytest.mark.parametrize(
    ("args", "options"),
    [
        ((fc.hdbscan, 45), {}),
        ((fc.hdbscan,), {"min_cluster_size": 45, "min_pts": 5}),
        ((fc.optics, 25), {"min_cluster_size": 45}),
        ((fc.mean_shift,), {"bandwidth": 20, "seeds": "bins", "min_bin_size": 36}),
    ],
)
def test_limits_on_size_shrink_with_the_subsample(args, options):
    rows = np.repeat([0, 100, 200], 50) + np.random.default_rng(0).random(150)
    found = fc.stability(rows, *args, **options)
    assert found.n_rows == 3
    assert found.jaccard.min() > 0.85


def test_starts_of_one_dimension():
    truth = np.repeat([0, 1], 30)
    rows = 50 * truth + np.random.default_rng(0).random(60)
    assert fc.stability(rows, fc.kmeans, 2, init=[0, 50]).jaccard.min() == 1
    assert fc.stability(rows, fc.gmm, 2, init=truth).jaccard.min() == 1
