"""Table input: the same answer from every library, with columns matched by name."""

import datetime as dt
import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from support import blobs, run_python

import fast_cluster as fc
from fast_cluster import _input

LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas-arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas-nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas-object": lambda table: table.to_pandas().astype(object),
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
    "arrow-chunks": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "arrow-batch": lambda table: table.combine_chunks().to_batches()[0],
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return lambda **columns: LIBRARIES[request.param](pa.table(columns))


def test_numeric_dtypes_read_as_their_values(frame):
    table = frame(
        a=[1.5, 2.5, -1.0],
        b=pa.array([1, 2, 250], pa.uint8()),
        c=[True, False, True],
        d=[Decimal("0.10"), Decimal("2.25"), Decimal("1234.57")],
        e=pa.array([0.5, 1.0, 2.0], pa.float32()),
    )
    matrix, schema, _ = _input.read(table)
    expected = [[1.5, 1, 1, 0.1, 0.5], [2.5, 2, 0, 2.25, 1], [-1, 250, 1, 1234.57, 2]]
    assert_array_equal(matrix, expected)
    assert matrix.flags.c_contiguous
    assert schema.columns == tuple("abcde")


def test_every_kind_of_column_gives_one_gower_answer(frame):
    day, hour = dt.timedelta(days=1), dt.timedelta(hours=1)
    start = dt.datetime(2024, 3, 30, 12, tzinfo=dt.UTC)
    columns = {
        "float": [0.0, 1.0, 4.0, None],
        "int": [10, 11, 14, None],
        "decimal": [Decimal("0.0"), Decimal("0.5"), Decimal("2.0"), None],
        "date": [start.date() + step * day for step in (0, 1, 4)] + [None],
        "zoned": pa.array(
            [start + step * day for step in (0, 1, 4)] + [None], pa.timestamp("ms", "Europe/Oslo")
        ),
        "duration": [-hour, 0 * hour, 3 * hour, None],
    }
    for name, values in columns.items():
        found = fc.distances(frame(**{name: values}), metric="gower", condensed=True)
        assert_allclose(found, [0.25, 1, 1, 0.75, 1, 1], rtol=1e-15, err_msg=name)
    words = ["b", "a", "b", None]
    times = [dt.time(1), dt.time(2), dt.time(1), None]
    for values in (words, pa.array(words).dictionary_encode(), [True, False, True, None], times):
        table = frame(value=values, same=[1, 1, 1, 1])
        assert_array_equal(
            fc.distances(table, metric="gower", condensed=True), [0.5, 0, 0, 0.5, 0, 0]
        )


def test_ordered_categories_keep_their_gaps():
    levels, values = ["none", "low", "mid", "high", "top", "over"], ["low", "top", "mid", None]
    ordered = pd.DataFrame({"level": pd.Categorical(values, levels, ordered=True)})
    arrow = pa.Table.from_pandas(ordered)
    enum = pl.DataFrame({"level": values}, schema={"level": pl.Enum(levels)})
    for table in (ordered, arrow, enum, arrow.to_pandas(types_mapper=pd.ArrowDtype)):
        found = fc.distances(table, metric="gower", condensed=True)
        assert_allclose(found, [1, 1 / 3, 1, 2 / 3, 1, 1])


def test_predict_matches_names_and_ignores_other_columns(frame):
    X = blobs(200, 3, 3)
    fit = fc.dbscan(pd.DataFrame(X, columns=list("abc")), 1.0, 4, standardize=True)
    assert_array_equal(fit.labels, fc.dbscan(X, 1.0, 4, standardize=True).labels)
    shuffled = frame(c=X[:, 2], junk=[[1]] * 200, a=X[:, 0], note=["x"] * 200, b=X[:, 1])
    assert_array_equal(fit.predict(shuffled), fit.labels)
    assert_array_equal(fit.predict(X), fit.labels)
    with pytest.raises(ValueError, match="missing the column 'b'"):
        fit.predict(frame(a=X[:, 0], c=X[:, 2], d=X[:, 1]))


def test_integer_tuple_and_repeated_names():
    X = blobs(60, 3, 3)
    for names in ([2, 0, 1], ["a", "b", "a"], [("a", 1), ("a", 2), ("b", 1)]):
        table = pd.DataFrame(X, columns=pd.Index(names))
        schema = _input.read(table).schema
        assert_array_equal(schema.read(table.iloc[:, [1, 0, 2]]), X)
    repeated = pa.table(list(X.T), names=["a", "b", "a"])
    assert_array_equal(_input.read(repeated).matrix, X)
    with pytest.raises(ValueError, match="1 columns named 'a'"):
        _input.read(repeated).schema.read(repeated.select([0, 1]))
    numbered = pd.DataFrame(X)
    assert_array_equal(_input.read(numbered).schema.read(pa.table(numbered[[2, 1, 0]])), X)


@pytest.mark.parametrize("series", [pd.Series, pd.Index, pd.array, pl.Series, pa.array])
def test_a_series_is_one_feature_or_weights(series):
    values = [0.0, 0.1, 5.0, 5.1, 9.0]
    fit = fc.dbscan(series(values), 0.5, 2, sample_weight=series([1, 1, 1, 1, 2]))
    assert_array_equal(fit.labels, [0, 0, 1, 1, 2])
    assert_array_equal(fit.predict(series([5.2])), [1])
    with pytest.raises(ValueError, match="one-dimensional"):
        fc.dbscan(blobs(9, 5, 1), 1, 2).predict(series(values))


def test_errors_name_the_column(frame):
    with pytest.raises(TypeError, match=r"column 'city' holds text.*gower"):
        fc.dbscan(frame(size=[1, 2], city=["1", "2"]), 1, 2)
    with pytest.raises(TypeError, match=r"column 'day' holds dates.*gower"):
        fc.dbscan(frame(day=[dt.date(2020, 1, 1)] * 2), 1, 2)
    for values in ([1, None], [1.5, None], [True, None], [None, None]):
        with pytest.raises(ValueError, match=r"missing value.*column 'age'"):
            fc.dbscan(frame(size=[1, 2], age=values), 1, 2)
    with pytest.raises(TypeError, match="column 'tags'"):
        fc.distances(frame(tags=[[1], [2, 3]]), metric="gower")


def test_input_that_is_no_table_of_rows():
    with pytest.raises(TypeError, match="collect"):
        fc.dbscan(pl.LazyFrame({"a": [1]}), 1, 2)
    with pytest.raises(TypeError, match=r"column 1 holds text.*gower"):
        fc.dbscan([[1, "a"], [2, "b"]], 1, 2)
    for metric in (None, "gower"):
        for empty in (pd.DataFrame(), pl.DataFrame(), pd.DataFrame({"a": []}), pa.table({"a": []})):
            with pytest.raises(ValueError, match="X has no"):
                fc.dbscan(empty, 1, 2, metric=metric)


@pytest.mark.parametrize("shape", [(5000, 3), (2100, 70), (3, 4000)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tiles_cover_any_shape(shape, dtype):
    X = np.random.default_rng(0).random(shape).astype(dtype)
    for source in (np.asfortranarray(X), pd.DataFrame(X), pl.from_numpy(X, orient="row")):
        matrix = _input.read(source).matrix
        assert matrix.dtype == dtype
        assert matrix.flags.c_contiguous
        assert_array_equal(matrix, X)


def test_wide_integers_and_an_index_of_several_levels():
    assert_array_equal(_input.read(pl.Series([1, 2**70], dtype=pl.Int128)).matrix, [[1], [2.0**70]])
    assert_array_equal(_input.read(pd.MultiIndex.from_tuples([(1, 2)])).matrix, [[1, 2]])


def test_records_are_a_table():
    records = np.array([(0.0, "a"), (1.0, "a"), (2.0, "b")], [("x", "f8"), ("word", "U1")])
    gower = fc.Gower(weights={"word": 0})
    assert_array_equal(fc.distances(records, metric=gower, condensed=True), [0.5, 1, 0.5])


def test_a_labelled_distance_matrix():
    D = pd.DataFrame(fc.distances([0, 1, 9, 10]), columns=list("wxyz"))
    fit = fc.dbscan(D, 2, 2, metric="precomputed")
    assert_array_equal(fit.predict(D[list("zyxw")]), [0, 0, 1, 1])


def test_columns_come_as_numbers_or_codes(frame):
    moment = dt.datetime(2020, 1, 2, 3, 4, 5)
    table = frame(n=[7, None, 3], word=["y", "n", None], flag=[True] * 3, when=[moment, None, None])
    (n, word, flag, when), _ = _input.read_columns(table)
    assert [n.kind, word.kind, flag.kind, when.kind] == ["number", "nominal", "boolean", "datetime"]
    assert_array_equal(n.floats(), [7, np.nan, 3])
    for column, codes, values in [
        (n, [1, -1, 0], (3, 7)),
        (word, [1, 0, -1], ("n", "y")),
        (flag, [0, 0, 0], (True,)),
        (when, [0, -1, -1], (moment,)),
    ]:
        assert_array_equal(column.coded()[0], codes)
        assert column.coded()[1] == values
        assert column.value_of(column.floats()[0]) == values[codes[0]]


def odd_table():
    return pd.DataFrame(
        {
            3: [b"\xff", b"a", b"a"],
            ("a", 1): [(1, "x"), (2, "y"), 1.5],
            pd.Timestamp("2020-01-01"): pd.cut([1, 5, 9], 3),
            "mixed": [dt.date(2020, 1, 1), dt.timedelta(-1, 5), Decimal("0.1")],
            "wide": [2**70, float("inf"), "text"],
            "month": pd.period_range("2020-01", periods=3, freq="M"),
            "when": pd.to_datetime(["2020", "2021", None]),
        }
    )


def test_a_schema_survives_json_and_pickle():
    matrix, schema, _ = _input.read(odd_table(), "gower")
    text = json.dumps(schema.to_state(), allow_nan=False)
    for copy in (_input.Schema.from_state(json.loads(text)), pickle.loads(pickle.dumps(schema))):
        assert copy == schema
        assert_array_equal(copy.read(odd_table().iloc[::-1, ::-1]), matrix[::-1])


@pytest.mark.parametrize(
    "damage",
    [
        {"n_columns": "1"},
        {"n_columns": -1},
        {"columns": "a"},
        {"columns": ["a", "b"]},
        {"columns": [{"code": "x"}]},
        {"columns": [{"decimal": "sNaN"}]},
        {"columns": [{"microseconds": "9" * 40}]},
        {"encodings": [None]},
        {"encodings": [{"type": [], "unit": None, "categories": []}]},
        {"encodings": [{"type": "nominal", "unit": {}, "categories": []}]},
        {"encodings": [{"type": "nominal", "unit": None, "categories": [{}]}]},
    ],
)
def test_a_damaged_schema_is_refused(damage):
    with pytest.raises(ValueError, match="schema"):
        _input.Schema.from_state({"n_columns": 1} | damage)


def test_arrays_import_no_table_library():
    code = """
import sys, fast_cluster as fc
fc.distances([[1, "a"], [2, None]], metric="gower"), fc.silhouette([1, 2, 9], ["a", "a", "b"])
print(sorted({"narwhals", "pandas", "polars", "pyarrow"} & set(sys.modules)))
"""
    assert run_python(code).strip() == "[]"


def test_standardize_gives_unit_variance_in_any_units():
    X = blobs(50, 3, 2)
    expected = pdist(X / X.std(axis=0))
    constants = np.c_[np.full(50, 0.1), np.tile([0.1 + 0.2, 0.3], 25)]
    for units in ([1, 1, 1], [1e-200, 1e90, 1], [1e-6, 1e6, 1e-300]):
        found = fc.distances(np.c_[X * units, constants], standardize=True, condensed=True)
        assert_allclose(found, expected, rtol=1e-12)
    far = fc.distances(1.7e9 + np.array([-1, 1, -1, 1]), standardize=True, condensed=True)
    assert_array_equal(far, [2, 0, 2, 2, 0, 2])


def test_standardize_counts_weights():
    X, weights = np.r_[blobs(40, 2, 2), [[1e90, 0]]], np.r_[np.arange(40) % 3, 0]
    fit = fc.dbscan(X, 1, 2, sample_weight=weights, standardize=True)
    assert_allclose(fit._state["scales"], np.repeat(X, weights, axis=0).std(axis=0), rtol=1e-13)


@pytest.mark.parametrize("metric", ["haversine_km", "gower", "hamming", "jaccard", "precomputed"])
def test_standardize_is_refused_where_it_has_no_meaning(metric):
    with pytest.raises(ValueError, match=f"standardize.*{metric}"):
        fc.dbscan([[0, 1], [1, 0]], 1, 2, metric=metric, standardize=True)


@pytest.mark.parametrize("index", [[], ["id"], ["id", "site"]])
def test_the_index_that_pandas_stores_in_arrow_is_no_feature(index):
    frame = pd.DataFrame(blobs(60, 2, 3), columns=["x", "y"]).drop([3, 7])
    if index:
        frame = frame.assign(id=frame.index * 100, site="a").set_index(index)[["x", "y"]]
    table = pa.Table.from_pandas(frame)
    assert table.num_columns > 2
    for arrow in table, table.to_reader():
        assert_array_equal(fc.kmeans(arrow, 3).centers, fc.kmeans(frame, 3).centers)


@pytest.mark.parametrize("method", [fc.kmeans, fc.fuzzy_cmeans, fc.gmm])
def test_a_start_with_other_names_is_blamed(method):
    frame = pd.DataFrame(blobs(60, 2, 3), columns=["x", "y"])
    with pytest.raises(ValueError, match="init is missing the column 'y', which X has"):
        method(frame, 3, init=frame[:3].rename(columns={"y": "z"}))


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
def test_an_earlier_mixture_is_matched_by_name(covariance):
    frame = pd.DataFrame(blobs(300, 3, 3) * [1, 5, 20], columns=["x", "y", "z"])
    options = {"covariance": covariance}
    fit = fc.gmm(frame, 3, **options)
    same, moved = (fc.gmm(frame[list(names)], 3, init=fit, **options) for names in ("xyz", "yzx"))
    assert_allclose(moved.history, same.history)
    assert_allclose(moved.means, same.means[:, [1, 2, 0]])
    with pytest.raises(ValueError, match="init is missing the column 'w'"):
        fc.gmm(frame.rename(columns={"x": "w"}), 3, init=fit, **options)
