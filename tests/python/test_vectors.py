"""Columns of vectors, dicts, and dtypes narrower than float32."""

import dask
import dask.dataframe as dd
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs

import fast_cluster as fc
import fast_cluster.dask as on_dask
from fast_cluster import _input, _plot
from fast_cluster.sklearn import DBSCAN

X = blobs(60, 5, 3, seed=2).astype(np.float32)


def fixed(rows):
    return pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])


SERIES = {
    "pandas arrays": lambda rows: pd.Series(list(rows)),
    "pandas lists": lambda rows: pd.Series(rows.tolist()),
    "pandas tuples": lambda rows: pd.Series(map(tuple, rows.tolist())),
    "pandas arrow": lambda rows: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(list(rows)))),
    "polars array": pl.Series,
    "polars list": lambda rows: pl.Series(rows).arr.to_list(),
    "arrow list": lambda rows: pa.array(list(rows)),
    "arrow large list": lambda rows: pa.array(list(rows), pa.large_list(pa.float32())),
    "arrow slice": lambda rows: fixed(np.r_[rows[:1] + 1, rows])[1:],
    "arrow chunks": lambda rows: pa.chunked_array([fixed(rows[:7]), fixed(rows[7:])]),
    "arrow tensor": pa.FixedShapeTensorArray.from_numpy_ndarray,
    "numpy objects": lambda rows: pd.Series(list(rows)).to_numpy(),
    "numpy matrix": lambda rows: rows,
}


def table_of(**columns):
    library = type(columns["v"]).__module__.partition(".")[0]
    return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}.get(library, dict)(
        columns
    )


@pytest.mark.parametrize("kind", SERIES)
def test_elements_are_features(kind, tmp_path):
    series, expected = SERIES[kind](X), fc.kmeans(X, 3)
    assert_array_equal(fc.kmeans(series, 3).centers, expected.centers)
    assert_array_equal(fc.linkage(series).Z, fc.linkage(X).Z)
    assert_array_equal(expected.predict(series), expected)

    table = table_of(a=X[:, 0], v=SERIES[kind](X[:, 1:4]), b=X[:, 4])
    fc.kmeans(table, 3).save(tmp_path / "model.fc")
    fit = fc.load(tmp_path / "model.fc")
    assert_array_equal(fit.centers, expected.centers)
    later = pl.DataFrame({"b": X[:, 4], "junk": [["x"]] * 60, "v": X[:, 1:4], "a": X[:, 0]})
    for rows in table, later, X:
        assert_array_equal(fit.predict(rows), expected)
    assert len(fit.predict(later[:0])) == 0
    summary = fit.summary(table)
    assert summary.columns[2:] == ["a", "v[0]", "v[1]", "v[2]", "b"]
    assert_allclose(summary["v[1]"], expected.centers[:, 2])
    one, other = (fit.plot(rows, ax=_plot.detached_axes()) for rows in (table, X))
    assert_allclose(one.collections[0].get_offsets(), other.collections[0].get_offsets())


@pytest.mark.parametrize("kind", ["polars array", "polars list", "arrow list", "arrow slice"])
def test_vectors_that_lie_together_are_not_copied(kind):
    series = SERIES[kind](X)
    first, second = _input.read(series).matrix, _input.read(table_of(v=series)).matrix
    assert first.dtype == np.float32
    assert np.shares_memory(first, second)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, dict])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[1.0, 2.0], [1.0], [1.0, 2.0, 3.0]], "'v' must hold vectors of equal length, but row 1"),
        ([[1.0, 2.0], [3.0, 4.0], None], "'v' has a missing vector at row 2"),
        ([None, [1.0, 2.0]], "'v' has a missing vector at row 0"),
        ([[1.0, 2.0], [3.0, None]], r"missing value \(NaN\) at row 1, column 'v\[1\]'"),
        ([["1"], ["2"]], "'v' must hold flat vectors of numbers"),
        ([[[1.0]], [[2.0]]], "'v' must hold flat vectors of numbers"),
        ([[], []], "'v' holds empty vectors"),
    ],
)
def test_bad_vectors(make, cells, message):
    with pytest.raises(ValueError, match=message):
        fc.kmeans(make({"v": cells}), 1)


@pytest.mark.parametrize("kind", ["pandas arrays", "pandas arrow"])
def test_vectors_on_dask(kind):
    table = table_of(a=X[:, 0], v=SERIES[kind](X[:, 1:]))
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(table, 3)
        fit = on_dask.kmeans(frame, 3, init=X[:3])
        assert_allclose(fit.centers, fc.kmeans(X, 3, init=X[:3]).centers)
        assert_array_equal(fit.predict(frame), fit.predict(X))


def test_vectors_must_keep_their_lengths():
    fit = fc.kmeans({"u": X[:, :2], "v": X[:, 2:]}, 3)
    with pytest.raises(ValueError, match=r"length 3 in column 'u', but .* length 2"):
        fit.predict({"u": X[:, :3], "v": X[:, 3:]})


def test_gower_weighs_every_element_and_keeps_tuples_as_categories():
    table = pd.DataFrame({"v": [[0, 0], [1, 4], [2, None]], "pair": [(1, 2), (1, 3), (1, 2)]})
    found = fc.distances(table, metric=fc.Gower(weights={"v": 2}), condensed=True)
    assert_allclose(found, [(1 + 2 + 1) / 5, 2 / 3, (1 + 1) / 3])


@pytest.mark.parametrize("metric", [None, "gower"])
def test_predict_takes_dicts_and_single_rows(metric):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    fit = fc.kmedoids(table, 3, metric=metric)
    wider = table[["b", "a"]].assign(note="x")
    for rows in wider.to_dict("list"), wider.to_dict("records"), dict(wider.items()):
        assert_array_equal(fit.predict(rows), fit)
    for at in fit.medoids:
        row = wider.iloc[at]
        for form in row, [row], row.to_dict(), row.to_dict() | {"tags": [1, 2]}:
            assert fit.predict(form).tolist() == [fit[at]]
    with pytest.raises(ValueError, match="missing the column 'b'"):
        fit.predict({"a": 1})
    with pytest.raises(ValueError, match="equally long"):
        fit.predict({"a": [1, 2], "b": [1]})


def test_a_dict_gives_one_vector_or_many():
    fit = fc.kmeans({"v": X}, 3)
    assert fit.predict({"v": X[9].tolist()}).tolist() == [fit[9]]
    assert_array_equal(fit.predict({"v": X.tolist()}), fit)


def test_xarray_in_memory_and_on_dask():
    array, expected = xarray.DataArray(X), fc.kmeans(X, 3)
    assert_array_equal(fc.kmeans(array, 3, sample_weight=array[:, 0] * 0 + 1), expected)
    assert_array_equal(expected.predict(array), expected)
    with pytest.raises(TypeError, match="Dask"):
        fc.kmeans(array.chunk(), 3)


@pytest.mark.filterwarnings("ignore:the best k")
@pytest.mark.parametrize("method", ["kmeans", "gmm"])
def test_an_arrow_stream_is_read_once(method):
    table = pa.table(list(X.T), names=list("abcde"))
    choice = fc.choose_k(table.to_reader(), range(2, 5), method=method)
    assert choice.table == fc.choose_k(table, range(2, 5), method=method).table
    assert choice.best.summary(table.to_reader()) == choice.best.summary(table)
    assert fc.silhouette(table.to_reader(), choice.best) == fc.silhouette(X, choice.best.labels)


@pytest.mark.parametrize("metric", ["gower", fc.Gower()])
def test_kmeans_names_the_method_for_gower(metric):
    table = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})
    with pytest.raises(ValueError, match=r"kmedoids\(X, k"):
        fc.kmeans(table, 2, metric=metric)
    with pytest.raises(TypeError, match="with kmedoids"):
        fc.kmeans(table, 2)


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, "i1", "u1", "i2", "u2"])
def test_narrow_dtypes_stay_within_float32(dtype):
    values = np.abs(X * 8).round()
    narrow = values.astype(dtype)
    forms = [narrow, narrow.T.copy().T, {"v": narrow[:, :4], "w": narrow[:, 4]}]
    if dtype is not ml_dtypes.bfloat16:
        arrow = pa.table(list(narrow.T), names=list("abcde"))
        forms += [pd.DataFrame(narrow), pd.DataFrame(narrow).astype({0: "f4"}), fixed(narrow)]
        forms += [arrow, pl.from_arrow(arrow), pl.Series(narrow)]
    for metric in "euclidean", "gower":
        expected = fc.distances(values.astype(float), metric=metric)
        for form in forms:
            assert _input.read(form, metric).matrix.itemsize <= 4
            assert_array_equal(fc.distances(form, metric=metric), expected)
    assert DBSCAN(eps=99).fit(narrow).components_.itemsize <= 4
    assert fc.kmeans(narrow, 3).summary(narrow) == fc.kmeans(values, 3).summary(values)
