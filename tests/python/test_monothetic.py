"""Monothetic splitting against R, SciPy's chi-square and its definition."""

import datetime as dt
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chi2_contingency
from support import blobs, reference

import fast_cluster as fc


def flags(n, d, seed=0):
    return blobs(n, d, 4, seed, spread=1.0) > 0.3


def strengths(X, criterion):
    """Exact summed associations of the varying columns."""
    n, both = len(X), (X.T.astype(int) @ X).tolist()
    spreads = {i: both[i][i] * (n - both[i][i]) for i in range(len(both)) if 0 < both[i][i] < n}

    def association(i, j):
        cross = n * both[i][j] - both[i][i] * both[j][j]
        return (
            abs(cross) if criterion == "mona" else Fraction(n * cross**2, spreads[i] * spreads[j])
        )

    return {i: sum(association(i, j) for j in spreads if j != i) for i in spreads}


def rules_by_definition(X, k, max_depth, criterion):
    def leaf(rows, rule):
        found = {} if len(rule) == max_depth else strengths(X[rows], criterion)
        column = max(found, key=found.get, default=None)
        return -found.get(column, -1), rows[0], column, rows, rule

    leaves = [leaf(np.arange(len(X)), [])]
    while len(leaves) != k and min(leaves)[2] is not None:
        leaves.sort()
        _, _, column, rows, rule = leaves.pop(0)
        leaves += [leaf(rows[X[rows, column] == v], [*rule, (column, v)]) for v in (False, True)]
    return [leaf[4] for leaf in sorted(leaves, key=lambda leaf: leaf[1])]


@pytest.mark.parametrize(
    "name", ["animals_complete", "animals_missing", "random_complete", "random_missing"]
)
def test_equals_mona(name):
    case = reference(f"mona_{name}")
    for depth, labels in enumerate(case["clusters_by_step"], 1):
        assert_array_equal(
            fc.monothetic(case["X_filled"], max_depth=depth, criterion="mona"), labels
        )
    fit = fc.monothetic(np.array(case["X_filled"]), criterion="mona")
    assert_array_equal(fit.labels, case["clusters"])
    for row, step, column in zip(case["order"], case["step"], case["variable"], strict=False):
        assert step == 0 or fit.rules[fit.labels[row]][step - 1][0] == column


@pytest.mark.parametrize("seed", range(3))
def test_splits_follow_scipys_chi_square(seed):
    X = flags(400, 6, seed)

    def chi2(a, b):
        table = np.bincount(2 * a + b, minlength=4).reshape(2, 2)
        return chi2_contingency(table, correction=False).statistic if 0 < b.mean() < 1 else 0

    for rule in fc.monothetic(X, max_depth=2).rules:
        rows = X
        for column, value in rule:
            varying = [i for i in range(6) if 0 < rows[:, i].mean() < 1]
            sums = [sum(chi2(rows[:, i], rows[:, j]) for j in range(6) if j != i) for i in varying]
            assert column == varying[np.argmax(sums)]
            rows = rows[rows[:, column] == value]


@pytest.mark.parametrize("criterion", ["chi2", "mona"])
@pytest.mark.parametrize(
    ("n", "d", "k", "max_depth"),
    [
        (1, 3, None, None),
        (9, 1, None, None),
        (90, 7, None, None),
        (90, 7, 25, None),
        (200, 9, 20, 5),
        (200, 9, 3, 0),
        (5000, 64, None, 2),
        (130, 135, 4, None),
    ],
)
def test_equals_the_definition(n, d, k, max_depth, criterion):
    X = flags(n, d, seed=n)
    fit = fc.monothetic(X, k, max_depth=max_depth, criterion=criterion)
    assert fit.rules == rules_by_definition(X, k, max_depth, criterion)
    for cluster, rule in enumerate(fit.rules):
        obeys = np.all([np.ones(n, bool)] + [X[:, column] == v for column, v in rule], axis=0)
        assert_array_equal(fit.labels == cluster, obeys)
    assert_array_equal(fit.predict(X), fit.labels)


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("u1", (0, 255)),
        ("i1", (-1, 1)),
        ("i2", (3, 4)),
        (">i4", (3, 4)),
        ("i4", (3, 4)),
        ("i8", (2**60, 2**60 + 1)),
        ("u8", (2**63, 2**63 + 1)),
        ("f2", (0.5, 2.0)),
        ("f4", (0.0, np.inf)),
        ("f8", (0.1, 0.7)),
        ("U3", ("no", "yes")),
        ("O", ("no", 1)),
        ("M8[D]", (dt.datetime(2020, 1, 1), dt.datetime(2021, 1, 1))),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_any_dtype(dtype, values, order):
    X = flags(100, 5)
    cells = np.asarray(np.array(values, dtype)[X.astype(int)], order=order)
    fit, plain = pickle.loads(pickle.dumps(fc.monothetic(cells))), fc.monothetic(X)
    assert fit.rules == [[(column, values[v]) for column, v in rule] for rule in plain.rules]
    assert_array_equal(fit.predict(cells[::-1]), plain.labels[::-1])
    assert_array_equal(fit.predict(cells[7:8]), plain.labels[7:8])
    assert fit.predict(cells[:0]).shape == (0,)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_give_named_rules(make):
    columns = {"skin": ["fur", "fur", "scales", "scales"], "legs": [True, True, False, True]}
    fit = fc.monothetic(make(columns | {"eyes": [2] * 4}))
    scaly = ("skin", "scales")
    assert fit.rules == [[("skin", "fur")], [scaly, ("legs", False)], [scaly, ("legs", True)]]
    new = {"eyes": [8, 2], "legs": [1, 0], "skin": ["scales", "fur"]}
    assert fit.predict(make(new)).tolist() == [2, 0]
    with pytest.raises(ValueError, match=r"'skin' must hold 'fur' or 'scales'.* row 1 has 'bark'"):
        fit.predict(make(new | {"skin": ["fur", "bark"]}))
    with pytest.raises(ValueError, match="missing value at row 1, column 'skin'"):
        fit.predict(make(new | {"skin": ["fur", None]}))


def test_predict_across_dtypes():
    X = flags(50, 4)
    fit = fc.monothetic(X)
    for dtype in (np.uint8, np.float32, np.int16):
        assert_array_equal(fit.predict(X.astype(dtype)), fit.labels)
    with pytest.raises(ValueError, match=r"has 0\.5"):
        fit.predict(np.full((1, 4), 0.5))
    with pytest.raises(ValueError, match="3 columns"):
        fit.predict(X[:, :3])


def test_values_that_appear_late():
    X = np.zeros((200_000, 3), np.uint8)
    X[150_000:, 1] = 7
    fits = [fc.monothetic(X, n_threads=n_threads) for n_threads in (1, 3)]
    assert fits[0].rules == fits[1].rules == [[(1, 0)], [(1, 7)]]
    X[9, 1] = 5
    with pytest.raises(ValueError, match="column 1 holds 0, 5 and, at row 150000, 7"):
        fc.monothetic(X)


def test_fewer_distinct_rows_than_k():
    with pytest.warns(fc.ConvergenceWarning, match="only 2 distinct"):
        assert fc.monothetic([0.1] * 6 + [0.7] * 6, 4).sizes.tolist() == [6, 6]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"X": np.array([[0], [np.nan]])}, ValueError, "missing value.* row 1, column 0"),
        ({"X": np.array([[np.nan], [0]])}, ValueError, "missing value.* row 0, column 0"),
        ({"X": [[0], [None]]}, ValueError, "missing value.* row 1, column 0"),
        ({"X": np.ma.array([[0], [1]], mask=[[0], [1]])}, ValueError, "missing value"),
        ({"X": [["a"], ["b"], ["c"]]}, ValueError, "holds 'a', 'b' and, at row 2, 'c'"),
        ({"X": np.zeros((0, 2))}, ValueError, "no rows"),
        ({"X": []}, ValueError, "no rows"),
        ({"X": np.zeros((2, 0))}, ValueError, "no columns"),
        ({"X": np.zeros((2, 2, 2))}, ValueError, "rows by columns"),
        ({"k": 0}, ValueError, "k must be at least 1"),
        ({"k": 3}, ValueError, "number of rows, 2"),
        ({"max_depth": -1}, ValueError, "max_depth"),
        ({"criterion": "gini"}, ValueError, "criterion"),
        ({"criterion": None}, TypeError, "criterion"),
    ],
)
def test_bad_arguments(changes, error, message):
    with pytest.raises(error, match=message):
        fc.monothetic(**{"X": [[0], [1]]} | changes)
