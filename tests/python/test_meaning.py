"""Tables are read as they are meant: by their names, their digits, their space and their order."""

import pickle
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

import fast_cluster as fc
import fast_cluster.dask as on_dask
import fast_cluster.sklearn as estimators
from fast_cluster import _plot

KM = "haversine_km"
#: Along this parallel neighbours are 5.56 km apart. Read backwards, they are 11.12 km apart.
PLACES = pd.DataFrame({"longitude": [10, 10.1, 10.2, 50, 50.1], "latitude": 60.0})
EPOCH = 1_700_000_000_000_000_000
TICKS = EPOCH + np.array([0, 5, 100, 105])


def reloaded(fit, folder):
    fit.save(folder / "model.fc")
    return fc.load(folder / "model.fc")


@pytest.mark.parametrize(
    "names",
    [
        ("longitude", "latitude"),
        ("LON", "Lat"),
        ("lng", "lat"),
        ("long", "y"),
        ("x", "lat_deg"),
        ("pickupLongitude", "pickupLatitude"),
    ],
)
def test_coordinates_go_by_their_names(names):
    table = PLACES[:2].set_axis(names, axis=1)
    for rows in table, table.iloc[:, ::-1], pl.from_pandas(table):
        assert fc.distances(rows, metric=KM)[0, 1] == pytest.approx(5.56, abs=0.005)
    assert fc.distances([[60, 10]], table, metric=KM)[0, 1] == pytest.approx(5.56, abs=0.005)
    unnamed = table.set_axis(["along", "plateau"], axis=1)
    assert fc.distances(unnamed, metric=KM)[0, 1] == pytest.approx(11.12, abs=0.005)


def test_a_model_remembers_which_is_the_longitude(tmp_path):
    fit = reloaded(fc.dbscan(PLACES, 6, 2, metric=KM), tmp_path)
    for rows in PLACES, PLACES.iloc[:, ::-1], PLACES.to_numpy():
        assert fit.predict(rows).tolist() == [0, 0, 0, 1, 1]
        ax = fit.plot(rows, ax=_plot.detached_axes())
        assert ax.get_xlabel() == "longitude"
        assert_array_equal(ax.collections[0].get_offsets(), PLACES[:3])
    assert_array_equal(fc.dbscan(PLACES.to_numpy()[:, ::-1], 6, 2, metric=KM).predict(PLACES), fit)
    across = pd.DataFrame({"lon": [179.9, -179.7], "lat": 10.0})
    assert_allclose(fc.linkage(across, "single", metric=KM).cut(1).summary(across).lon, [-179.9])


def test_named_coordinates_on_dask_and_in_estimators():
    frame = dd.from_pandas(PLACES, 2)
    fit = on_dask.dbscan(frame, 6, 2, metric=KM)
    for labels in fit.labels, fit.predict(frame), fit.predict(PLACES), fit.model.predict(PLACES):
        assert np.asarray(labels).tolist() == [0, 0, 0, 1, 1]
    for rows, eps, metric in (PLACES, 6, KM), (np.radians(PLACES), 6 / 6371, "haversine"):
        model = estimators.DBSCAN(eps, min_samples=2, metric=metric).fit(rows)
        assert model.labels_.tolist() == [0, 0, 0, 1, 1]
        assert_array_equal(model.components_, rows)
        model = estimators.KMedoids(2, metric=metric, random_state=0).fit(rows)
        assert_allclose(model.cluster_centers_, rows.iloc[model.medoid_indices_])
        assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize(
    "rows",
    [
        TICKS,
        -TICKS,
        TICKS.astype("u8") + np.uint64(2**63),
        TICKS.tolist(),
        [[int(tick), 0.5] for tick in TICKS],
        [Decimal(int(tick)) for tick in TICKS],
        pd.DataFrame({"t": pd.array(TICKS), "x": 0.5}),
        pl.DataFrame({"t": TICKS, "x": 0.5}),
        pl.Series(np.c_[TICKS, [0] * 4]),
    ],
)
def test_large_integers_keep_their_differences(rows, tmp_path):
    fit = reloaded(fc.dbscan(rows, 10, 2), tmp_path)
    assert fit.labels.tolist() == fit.predict(rows).tolist() == [0, 0, 1, 1]
    assert fc.distances(rows, rows, metric="manhattan")[0].tolist() == [0, 5, 100, 105]
    assert fc.silhouette(rows, fit) == fc.silhouette([0, 5, 100, 105], fit.labels)
    found = fc.distances(rows, metric="gower")[0]
    assert_allclose(found / found[1], [0, 1, 20, 21])


def test_nanoseconds_under_gower():
    times = pd.DataFrame({"t": TICKS.astype("M8[ns]")})
    assert_allclose(fc.distances(times, times, metric="gower")[0], np.array([0, 5, 100, 105]) / 105)


@pytest.mark.parametrize(
    "call",
    [
        lambda t: fc.kmeans(t, 2),
        lambda t: fc.gmm(t, 2),
        lambda t: fc.birch(t),
        lambda t: fc.fuzzy_cmeans(t, 2),
        lambda t: fc.OnlineKMeans(2).update(t),
        lambda t: fc.BirchTree().update(t[:1]).update(t[1:2]),
        lambda t: fc.dbscan(pd.concat([t, -t]), 10, 2),
        lambda t: fc.dbscan({"t": [2**70, 2**70 + 5]}, 1, 2),
        lambda t: estimators.KMeans(2).fit(t),
        lambda t: estimators.DBSCAN(10).fit(t),
        lambda t: on_dask.kmeans(dd.from_pandas(t, 2), 2),
        lambda t: on_dask.dbscan(dd.from_pandas(t, 4), 10, 2),
    ],
)
def test_rounding_that_would_show_is_refused(call):
    with pytest.raises(ValueError, match=r"column 't' has integers beyond 2\*\*53"):
        call(pd.DataFrame({"t": TICKS}))


def test_rounding_that_cannot_show_is_accepted():
    times = EPOCH + np.random.default_rng(0).integers(3 * 10**16, size=2000)
    assert_array_equal(fc.kmeans(times, 3).centers, fc.kmeans(times.astype(float), 3).centers)
    assert_array_equal(fc.dbscan(times, 3e13, 4), fc.dbscan(times.astype(float), 3e13, 4))
    assert on_dask.kmeans(da.from_array(times, 500), 3).centers.min() > EPOCH


ROWS = pd.DataFrame(blobs(90, 3, 3, seed=1) * [1, 100, 0.1], columns=list("abc"))
MIXED = ROWS.assign(kind=list("xyz") * 30)
GOWER = fc.Gower(weights={"kind": 0.2})
FITS = {
    "kmeans": lambda X, **space: fc.kmeans(X, 3, **space),
    "fuzzy": lambda X, **space: fc.fuzzy_cmeans(X, 3, **space),
    "gmm": lambda X, **space: fc.gmm(X, 3, **space),
    "birch": lambda X, **space: fc.birch(X, 3, **space),
    "kmedoids": lambda X, **space: fc.kmedoids(X, 3, **space),
    "hdbscan": lambda X, **space: fc.hdbscan(X, 5, **space),
    "hdbscan tree": lambda X, **space: fc.hdbscan(X, 5, **space).tree.cut(3),
    "linkage": lambda X, **space: fc.linkage(X, "average", **space).cut(3),
    "diana": lambda X, **space: fc.diana(X, **space).cut(3),
    "dask": lambda X, **space: on_dask.gmm(dd.from_pandas(X, 2), 3, **space),
}


@pytest.mark.parametrize("name", FITS)
def test_the_silhouette_follows_standardize(name, tmp_path):
    fit = FITS[name](ROWS, standardize=True)
    labels = np.asarray(fit.labels)
    expected = fc.silhouette(ROWS / ROWS.std(), labels)
    for each in fit, reloaded(fit, tmp_path):
        assert fc.silhouette(MIXED, each) == pytest.approx(expected)
    assert fc.silhouette(ROWS, fit, standardize=False) == fc.silhouette(ROWS, labels) != expected
    for metric, scaled in ("manhattan", True), ("gower", False):
        expected = fc.silhouette(ROWS, labels, metric=metric, standardize=scaled)
        assert fc.silhouette(ROWS, fit, metric=metric) == expected


@pytest.mark.parametrize("name", ["kmedoids", "hdbscan", "linkage", "diana"])
@pytest.mark.parametrize(
    ("X", "metric"), [(ROWS, "cosine"), (MIXED, GOWER), (fc.distances(ROWS), "precomputed")]
)
def test_the_silhouette_follows_the_metric(name, X, metric, tmp_path):
    fit = reloaded(FITS[name](X, metric=metric), tmp_path)
    expected = fc.silhouette_samples(X, fit.labels, metric=metric)
    assert_array_equal(fc.silhouette_samples(X, fit), expected)
    assert fc.silhouette(ROWS, fit, metric="euclidean") == fc.silhouette(ROWS, fit.labels)
    if metric == "precomputed":
        assert fc.silhouette(ROWS, fit) == fc.silhouette(ROWS, fit.labels)


@pytest.mark.parametrize("name", FITS)
def test_reordered_rows_get_their_own_labels_or_a_refusal(name, tmp_path):
    fit = FITS[name](ROWS)
    order = np.arange(90)
    swapped = [np.argmax(np.asarray(fit.labels) == cluster) for cluster in (0, 1)]
    order[swapped] = swapped[::-1]
    forms = ROWS.sort_values("b"), pl.from_pandas(MIXED).sort("a"), ROWS.to_numpy()[order]
    for each in fit, reloaded(fit, tmp_path):
        for rows in forms:
            if not hasattr(fit, "predict"):
                for use in each.summary, each.plot, lambda X, each=each: fc.silhouette(X, each):
                    with pytest.raises(ValueError, match="another order"):
                        use(rows)
                continue
            summary = each.summary(rows)
            assert_allclose(summary[summary.columns[2]], fit.summary(ROWS).a)
            assert fc.silhouette(rows, each) == pytest.approx(fc.silhouette(ROWS, fit))
            one, other = (
                each.plot(X, ax=_plot.detached_axes()).collections[0].get_offsets()
                for X in (rows, ROWS)
            )
            assert_allclose(np.sort(one, axis=0), np.sort(other, axis=0))


@pytest.mark.parametrize("n", [50, 10_000])
def test_reordering_is_seen_without_names_and_without_fitted_columns(n):
    table = pd.DataFrame(blobs(n, 3, 3), columns=list("abc")).assign(id=np.arange(n)[::-1])
    table.index = "row " + table.index.astype(str)
    moved, features = table.sort_values("id"), table[list("abc")]
    with pytest.raises(ValueError, match="another order"):
        fc.kmeans(features.to_numpy("f4"), 3).summary(moved)
    fit = fc.kmeans(features, 3)
    for rows in moved[["id"]], moved * 2:
        with pytest.raises(ValueError, match="the index of X has the fitted rows in another order"):
            fit.summary(rows)
    assert pickle.loads(pickle.dumps(fit))._schema.row_order.index is None


def test_rows_in_order_may_have_other_units_or_another_index():
    shuffled = MIXED.sample(frac=1, random_state=0)
    cut = fc.linkage(shuffled[list("abc")] / 7).cut(3)
    expected = shuffled.groupby(cut.labels)["b"].mean()
    for rows in shuffled, shuffled.reset_index(drop=True), shuffled[["b"]]:
        assert_allclose(cut.summary(rows).b, expected)
    cut = fc.linkage(shuffled[list("abc")].reset_index(drop=True)).cut(3)
    assert_allclose(cut.summary(shuffled).b, expected)


def test_reordered_names_of_leaves_are_refused():
    with pytest.raises(ValueError, match="the index of labels"):
        fc.linkage(ROWS).plot(labels=MIXED.sort_values("a").kind, ax=_plot.detached_axes())


def test_a_trees_clusters_describe_any_rows():
    fit = fc.birch(ROWS, 3).tree.cluster(3)
    assert_allclose(fit.summary(ROWS[::-1]).a, fit.summary(ROWS).a)
