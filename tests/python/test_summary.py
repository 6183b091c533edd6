"""Summaries against pandas' group-by."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import blobs

import fast_cluster as fc


def two_groups(sizes=(3, 3)):
    return fc.dbscan(np.repeat([0, 9], sizes), 1, 1)


def test_means_are_in_the_original_units_and_noise_comes_last():
    X = blobs(600, 3, 3) * [1, 1000, 0.01]
    fit = fc.dbscan(X, 0.3, 8, standardize=True)
    table = pd.DataFrame(fit.summary(X)).set_index("cluster")
    groups = pd.DataFrame(X, columns=["x0", "x1", "x2"]).groupby(fit.labels)
    assert table.index.tolist() == [*range(fit.n_clusters), -1]
    assert table["size"].to_dict() == groups.size().to_dict()
    np.testing.assert_allclose(table.drop(columns="size").sort_index(), groups.mean())


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_every_kind_of_column(make):
    X = make(
        {
            "size": [1.0, None, 3.0, None, None, None],
            "town": ["b", "a", "b", None, None, "c"],
            "tie": ["z", "y", None, None, None, None],
            "owns": [True, True, False, False, False, False],
            "seen": [dt.datetime(2024, 1, day) for day in (1, 2, 6, 10, 10, 10)],
        }
    )
    table = two_groups().summary(X)
    assert table.columns == ["cluster", "size", "size_2", "town", "tie", "owns", "seen"]
    np.testing.assert_equal(table.size_2, [2, np.nan])
    assert table.town.tolist() == ["b", "c"]
    assert table.tie.tolist() == ["y", None]
    assert table.owns.tolist() == [2 / 3, 0]
    assert np.array_equal(table.seen, np.array(["2024-01-03", "2024-01-10"], "M8[D]"))


@pytest.mark.parametrize("n_categories", [3, 500])
def test_a_weight_is_a_repeated_row(n_categories):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "c": rng.integers(n_categories, size=200)})
    X["c"] = X["c"].astype(str)
    weights, fit = rng.integers(4, size=200), two_groups((120, 80))
    table = fit.summary(X, sample_weight=weights)
    groups = X.loc[X.index.repeat(weights)].groupby(fit.labels.repeat(weights))
    np.testing.assert_allclose(table.x, groups["x"].mean())
    assert table.c.tolist() == groups["c"].agg(lambda values: values.mode()[0]).tolist()
    assert table.weight.tolist() == groups.size().tolist()


def test_longitudes_average_across_the_date_line():
    X = pd.DataFrame({"lat": [10, 10, 0, 0], "lon": [179.9, -179.7, 5.0, 5.2]})
    for rows in X, X.to_numpy():
        table = fc.dbscan(rows, 100, 2, metric="haversine_km").summary(rows)
        np.testing.assert_allclose(table[table.columns[-1]], [-179.9, 5.1])


def test_long_float32_sums_and_huge_values():
    fit = two_groups((300_000, 1))
    assert fit.summary(np.full(300_001, 1000.1, "f4")).x0 == pytest.approx(1000.1, rel=1e-7)
    assert two_groups().summary([1e308] * 6).x0 == pytest.approx(1e308)


def test_all_noise():
    table = fc.dbscan([0, 5], 1, 2).summary([0, 5])
    assert {name: column.tolist() for name, column in table.items()} == {
        "cluster": [-1],
        "size": [2],
        "x0": [2.5],
    }


def test_refusals():
    with pytest.raises(ValueError, match="the 6 rows that were clustered, but has 2"):
        two_groups().summary([1, 2])
    with pytest.raises(ValueError, match="row 1 has -1"):
        two_groups().summary([0] * 6, sample_weight=[1, -1, 1, 1, 1, 1])
    with pytest.raises(ValueError, match="sample_weight has 1 values"):
        two_groups().summary([0] * 6, sample_weight=[1])
