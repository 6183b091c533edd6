"""Explanations against pandas' group-by, and how tables and results are shown."""

import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fast_cluster as fc
from fast_cluster._plot import detached_axes

SEGMENT = np.arange(2000) % 4
FIT = fc.kmeans(SEGMENT, 4)


def customers(n_idle=3):
    """Each segment has one mark, and all have the same commonest values."""
    rng = np.random.default_rng(0)
    n = len(SEGMENT)
    table = {f"a_rather_long_name_{at}": rng.normal(size=n) for at in range(n_idle)}
    table["income"] = rng.normal(5e4, 1e4, n) + 3e4 * (SEGMENT == 0)
    table["status"] = np.where(rng.random(n) < 0.45 * (SEGMENT == 1), "widowed", "married")
    table["owns"] = rng.random(n) < np.where(SEGMENT == 2, 0.45, 0.02)
    table["age"] = np.where(rng.random(n) < 0.8 * (SEGMENT == 3), np.nan, rng.normal(40, 9, n))
    return pd.DataFrame(table)


def cohens_h(inside, overall):
    return 2 * (np.arcsin(np.sqrt(inside)) - np.arcsin(np.sqrt(overall)))


def test_each_segment_gets_its_mark():
    X = customers()
    table = FIT.explain(X, top=1)
    assert table.columns == ["cluster", "column", "value", "inside", "overall", "effect"]
    assert table.column.tolist() == ["income", "status", "owns", "age"]
    assert table.value.tolist() == [None, "widowed", True, "(missing)"]
    marks = [X.income, X.status == "widowed", X.owns, X.age.isna()]
    assert_allclose(table.inside, [mark[at::4].mean() for at, mark in enumerate(marks)])
    assert_allclose(table.overall, [mark.mean() for mark in marks])
    assert table.effect[0] == pytest.approx(
        (table.inside - table.overall)[0] / X.income.std(ddof=0)
    )
    assert_allclose(table.effect[1:], cohens_h(table.inside[1:], table.overall[1:]))
    three = FIT.explain(pl.from_pandas(X))
    assert three.cluster.tolist() == np.repeat(range(4), 3).tolist()
    assert (np.diff(np.abs(three.effect).reshape(4, 3)) <= 0).all()
    assert pickle.loads(pickle.dumps(three)) == three == FIT.explain(X)


@pytest.mark.parametrize("row", [0, 1])
@pytest.mark.parametrize("typo", [1e12, 1e30, np.inf, -np.inf])
def test_a_typo_does_not_mute_a_column(row, typo):
    X = customers()
    X.loc[row, "income"] = typo
    table = FIT.explain(X, top=1)
    assert (table.column[0], table.effect[0] > 1) == ("income", True)


def test_an_infinity_does_not_mute_a_column_of_few_rows():
    fit = fc.kmeans([0, 0, 0, 9, 9, 9], 2)
    assert fit.explain({"z": [1, 1, 1, 5, 5, np.inf]}).column.tolist() == ["z", "z"]


def test_columns_that_say_nothing_are_left_out():
    n = len(SEGMENT)
    idle = {"blank": [None] * n, "nan": np.full(n, np.nan), "one": ["a"] * n, "same": [0.1] * n}
    idle |= {"name": [f"row {at}" for at in range(n)], "sum": [0.1 + 0.2, 0.3] * (n // 2)}
    assert FIT.explain(idle).n_rows == 0
    assert FIT.explain(idle).plot(detached_axes()).get_title() == "No column differs"
    assert FIT.explain(idle | {"x": SEGMENT}).column.tolist() == ["x"] * 4
    assert "blank missing" in repr(FIT.summary(idle))
    assert fc.kmeans(SEGMENT, 1).explain(customers()).n_rows == 0
    assert fc.dbscan([0, 5], 1, 2).explain([0, 5]).n_rows == 0


def test_dates_a_lack_and_noise():
    fit = fc.dbscan(np.repeat([0, 9, 50], [20, 20, 1]), 1, 2)
    seen = np.repeat(np.array(["2020-01-01", "2024-01-01", "2022-01-01"], "M8[D]"), [20, 20, 1])
    table = fit.explain({"seen": seen, "town": [*"abcdefghij" * 2, *"z" * 18, *"abz"]})
    assert table.cluster.tolist() == [0, 0, 1, 1]
    assert table.value.tolist() == ["z", "(year)", "(year)", "z"]
    assert_allclose(table.inside, [0, 2020, 2024, 0.9], atol=0.01)


def test_a_weight_is_a_repeated_row():
    X, weights = customers(), np.random.default_rng(1).integers(3, size=len(SEGMENT))
    found = FIT.explain(X, 5, sample_weight=weights).to_pandas()
    repeated = fc.kmeans(SEGMENT.repeat(weights), 4).explain(X.loc[X.index.repeat(weights)], 5)
    pd.testing.assert_frame_equal(found, repeated.to_pandas())


def test_sparse_rows_give_the_dense_explanation():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 2, (2000, 40)) * (rng.random((2000, 40)) < rng.random((4, 40))[SEGMENT])
    X[SEGMENT == 1, 7], X[SEGMENT != 1, 7] = 0, 2
    words = [f"word{at}" for at in range(40)]
    found = FIT.explain(sparse.csc_array(X), 6, names=words)
    pd.testing.assert_frame_equal(found.to_pandas(), FIT.explain(X, 6, names=words).to_pandas())
    assert (found.column[6], found.inside[6]) == ("word7", 0)
    with pytest.raises(ValueError, match="names has 1 entries"):
        FIT.explain(X, names=["a"])


@pytest.mark.parametrize("k", [4, 9, 300])
def test_a_wide_summary_fits_a_screen(k):
    X = customers(60)
    summary = fc.kmeans(np.arange(2000) % k, k).summary(X)
    lines = repr(summary).splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) <= 40
    assert "all" in repr(summary).split()
    assert lines[-1].startswith("Not shown")
    assert summary.overall.income == pytest.approx(X.income.mean())
    assert (summary.overall.size[0], summary.overall.status[0]) == (2000, "married")
    assert repr(pickle.loads(pickle.dumps(summary))) == repr(summary)


def test_a_summary_shows_what_tells_segments_apart():
    shown = repr(FIT.summary(customers(60)))
    for mark in "income", "status = ", "owns", "age missing":
        assert mark in shown


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("text", ["<b>a&amp;</b>", r"$\frac{$x", "_under"])
def test_text_stays_text(text):
    X = pd.DataFrame({text: np.where(SEGMENT == 0, text, "other"), "x": SEGMENT})
    fit = fc.kmedoids(X[:40], 2, metric="gower")
    tables = FIT.explain(X), FIT.summary(X), fc.Table({text: [text]}), fc.compare(X[text], FIT)
    for shown in *tables, fit:
        page = Page(shown._repr_html_())
        assert page.tags <= {"table", "caption", "thead", "tbody", "tr", "th", "td"}
        assert (repr(text)[1:-1] if shown is fit else text) in page.text
    for ax in FIT.explain(X).plot(detached_axes()), FIT.plot(X, ax=detached_axes()):
        ax.figure.draw_without_rendering()
        assert any(text in tick.get_text() for tick in ax.get_xticklabels() + ax.get_yticklabels())


def test_control_codes_are_spelt_out():
    assert repr(fc.Table({"a\n": ["\x1b[2J"]})).splitlines() == [r"a\n", r"\x1b[2J"]


def test_tables_convert():
    X = customers().assign(seen=np.datetime64("2024-01-01", "s"), lost=None)
    for table in FIT.explain(X), FIT.summary(X), fc.Table({}):
        for frame in table.to_pandas(), table.to_polars():
            assert (list(frame.columns), len(frame)) == (table.columns, table.n_rows)
    assert FIT.explain(X, 1).to_polars()["value"].to_list() == [
        None,
        "widowed",
        "True",
        "(missing)",
    ]


def test_a_repr_shows_columns_metric_and_sizes():
    X = pd.DataFrame({"width": [0, 1, 9], "height": [0, 1, 9]})
    shown = repr(fc.dbscan(X, 3, 1, metric="manhattan"))
    for part in "sizes=[2, 1]", "metric='manhattan'", "columns=['width', 'height']":
        assert part in shown
    wide = fc.kmeans(customers(60).iloc[:, :60], 50)
    assert max(map(len, repr(wide).splitlines())) <= 110
