"""The command on tables as they come: identifiers, gaps, dates, stray quotes and typed files."""

import bz2
import gzip
import lzma
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from support import blobs

import fast_cluster as fc
from fast_cluster._cli.features import for_fit
from fast_cluster._cli.options import parse
from fast_cluster._cli.reading import read_sheet

X = blobs(90, 2, 3, spread=9).round(4)
TABLE = pd.DataFrame(X, columns=["x", "y"])
LABELS = fc.kmeans(X, 3).labels.tolist()
SHUFFLED = np.random.default_rng(0).permutation(90)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def under_gower(cells, *arguments):
    """The values that the command makes of a text column."""
    pd.DataFrame({"x": X[: len(cells), 0], "c": cells}).to_csv("a.csv", index=False)
    options = parse(["kmedoids", "a.csv", "-k1", "--metric=gower", *arguments])
    return for_fit(read_sheet(options), options).X["c"].to_list()


def test_stray_quotes_lose_no_row(run):
    titles = ["a", '"Heroes', "b", "c", '12" single', "d", "e"]
    rows = "".join(f"{title}\t{x}\n" for title, x in zip(titles, X[:, 0], strict=False))
    Path("a.tsv").write_text("title\tx\n" + rows)
    run("kmeans a.tsv -k 2 -o out.csv")
    assert pd.read_csv("out.csv")["title"].tolist() == titles


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ID", SHUFFLED * 977),
        ("customer_id", SHUFFLED * 977),
        ("OrderId", SHUFFLED * 977.0),
        ("shop_id", SHUFFLED % 9 * 1000),
        ("Invoice No.", SHUFFLED * 977),
        ("n", np.arange(1, 91)),
        ("n", SHUFFLED),
        ("n", np.arange(1001, 1091)),
    ],
)
def test_an_identifier_is_used_only_by_name(run, suffix, name, values):
    table = TABLE.assign(**{name: values})
    getattr(table, f"to_{suffix}")(f"a.{suffix}", index=False)
    assert run(f"kmeans a.{suffix} -k 3").labels == LABELS
    assert "Using 2 columns" in run(f"kmeans a.{suffix} -k 3").err
    options = parse(["kmeans", f"a.{suffix}", "-k3", "--columns", name])
    assert for_fit(read_sheet(options), options).X[name].to_list() == values.tolist()


@pytest.mark.parametrize(
    ("name", "values"), [("paid", SHUFFLED * 977), ("id", X[:, 0]), ("key", SHUFFLED % 12)]
)
def test_an_amount_is_no_identifier(run, name, values):
    TABLE.assign(**{name: values}).to_csv("a.csv", index=False)
    assert "Using 3 columns" in run("kmeans a.csv -k 3").err


def test_a_matrix_and_a_lone_column_may_count(run):
    line = np.arange(30.0)
    np.savetxt("a.csv", abs(line[:, None] - line), "%d", ",")
    np.save("a.npy", np.c_[line, X[:30]])
    pd.DataFrame({"x": line}).to_csv("b.csv", index=False)
    assert "Using 30" in run("kmedoids a.csv -k 2 --metric precomputed --header-line 0").err
    assert "Using 3" in run("kmeans a.npy -k 2").err
    assert "Using 1" in run("kmeans b.csv -k 2").err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_identifier_that_recurs_is_a_category(run, suffix):
    table = TABLE.assign(shop_id=SHUFFLED % 3)
    getattr(table, f"to_{suffix}")(f"a.{suffix}", index=False)
    expected = fc.kmedoids(table.astype({"shop_id": str}), 5, metric="gower").labels.tolist()
    assert run(f"kmedoids a.{suffix} -k 5 --metric gower --save m.fc").labels == expected
    assert run(f"predict m.fc a.{suffix}").labels == expected


@pytest.mark.parametrize("gap", ["?", "-", "NA", " "])
def test_gaps_among_numbers(gap):
    assert under_gower(["1.5", gap, gap, gap, "7"]) == [1.5, None, None, None, 7]
    assert under_gower(["$3", gap, gap, gap, "$7"]) == [3, None, None, None, 7]


def test_a_question_mark_is_no_category_unless_a_model_knows_it(run):
    assert under_gower(["a", "?", "NA", "a"]) == ["a", None, "NA", "a"]
    table = TABLE.assign(kind=["a", "?", "b"] * 30)
    fit = fc.kmedoids(table, 5, metric="gower")
    fit.save("m.fc")
    table.to_csv("a.csv", index=False)
    assert run("predict m.fc a.csv").labels == fit.labels.tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rows_with_gaps_can_stay_unlabelled(run, suffix):
    table = TABLE.assign(w=1.0 + SHUFFLED % 2)
    table.loc[4, "x"] = table.loc[50, "w"] = np.nan
    getattr(table, f"to_{suffix}")(f"a.{suffix}", index=False)
    line, whole = f"kmeans a.{suffix} -k 3 --weights w", table.dropna()
    assert "--missing skip" in run(line, 1).err
    fit = fc.kmeans(whole[["x", "y"]], 3, sample_weight=whole["w"])
    expected = pd.Series(fit.labels, whole.index).reindex(table.index)
    done = run(f"{line} --missing skip --save m.fc --plot p.png")
    np.testing.assert_array_equal(done.labels, expected)
    assert "Leaving 2 rows" in done.err
    run(f"predict m.fc a.{suffix} --missing skip -o out.npy")
    assert np.flatnonzero(np.load("out.npy") < 0).tolist() == [4]


def test_a_skipped_row_does_not_shift_the_line_of_an_error(run):
    Path("a.csv").write_text("lat,lon\n1,1\n?,2\n95,1\n")
    line = "dbscan a.csv --eps 1 --min-pts 1 --metric haversine_km --missing skip"
    assert "line 4" in run(line, 1).err


DAYS = [datetime(2024, 1, 13), datetime(2024, 2, 1), datetime(2023, 11, 30)] * 2


@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%Y/%m/%d", "%Y-%m-%d", "%m/%d/%y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%d. %B %Y"),
    ],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", " %I:%M:%S %p", " %H:%M:%S+00:00"])
def test_dates_with_one_reading(form, clock):
    days = [day.replace(hour=15, minute=4) for day in DAYS] if clock else DAYS
    assert under_gower([*(day.strftime(form + clock) for day in days), "NA"]) == [*days, None]


@pytest.mark.parametrize("form", ["%Y-%m", "%m/%Y", "%b %Y"])
def test_months(form):
    assert under_gower([day.strftime(form) for day in DAYS]) == [d.replace(day=1) for d in DAYS]


def test_an_offset_moves_a_timestamp():
    assert under_gower(["2024-01-13T05:30:00+05:30", "2024-02-01T00:00Z"]) == DAYS[:2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], "line 3, column 'c': '01/02/2024' reads two ways"),
        (["13/01/24", "14/01/24"], "reads two ways"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "line 4, column 'c': '01/15/2024' is not"),
        (["2024-01-13", "2024-02-31", "2024-02-01"], "line 3, column 'c'"),
        (["13 janv. 2024", "1 févr. 2024"], "line 3, column 'c'"),
    ],
)
def test_dates_in_doubt(cells, message):
    with pytest.raises(ValueError, match=f"{message}.*--date-format"):
        under_gower(cells)


def test_a_date_format_settles_it():
    assert under_gower(["01/02/2024"], "--date-format=%d/%m/%Y") == [datetime(2024, 2, 1)]
    assert under_gower(["20240201"], "--date-format=%Y%m%d") == [datetime(2024, 2, 1)]
    assert under_gower(["2024-02-01"], "--date-format=%d/%m/%Y") == [datetime(2024, 2, 1)]


def test_parquet_from_pandas_is_read_and_written_with_its_types(run):
    table = TABLE.assign(
        size=pd.Categorical.from_codes(SHUFFLED % 3, ["small", "medium", "large"], ordered=True),
        seen=pd.date_range("2024-01-01T00:00+05:30", periods=90),
    ).set_axis(pd.Index(SHUFFLED * 977, name="ticket"))
    table.to_parquet("a.parquet")
    expected = fc.kmedoids(table, 7, metric="gower").labels
    assert run("kmedoids a.parquet -k 7 --metric gower").labels == expected.tolist()
    run("kmedoids a.parquet -k 7 --metric gower -o b.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("b.parquet"), table.assign(cluster=expected))
    assert run("kmeans b.parquet -k 3").labels == LABELS


def test_a_folder_of_parquet_files_is_read_in_the_order_of_their_numbers(run):
    Path("parts").mkdir()
    assert "without Parquet files" in run("kmeans parts -k 3", 1).err
    Path("parts/_SUCCESS").touch()
    for at in range(15):
        TABLE[6 * at : 6 * at + 6].to_parquet(f"parts/part.{at}.parquet")
    assert run("kmeans parts -k 3").labels == LABELS
    TABLE.assign(z=1.5).to_parquet("parts/part.15.parquet")
    assert "different columns" in run("kmeans parts -k 3", 1).err


def test_a_partition_is_a_category(run):
    TABLE.assign(year=[2023] * 45 + [2024] * 45).to_parquet("parts", partition_cols=["year"])
    done = run("kmeans parts -k 3")
    assert done.labels == LABELS
    assert done.out.startswith(f"x,y,year,cluster\n{X[0, 0]},{X[0, 1]},2023,")


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(run, suffix, packer):
    packed = packer.compress(TABLE.to_csv(index=False).encode())
    Path(f"a.csv.{suffix}").write_bytes(packed)
    assert run(f"kmeans a.csv.{suffix} -k 3").labels == LABELS
    Path(f"a.csv.{suffix}").write_bytes(packed[:-20])
    assert "cannot be unpacked" in run(f"kmeans a.csv.{suffix} -k 3", 1).err


def test_numbers_are_never_escaped(run):
    cells = ["-5", "+3", "-1e-3", "-5%", "-$12", "-1.5 mm", "-inf", "-", "=1+1", "-1+A1", "@a"]
    pd.DataFrame({"c": cells, "x": -abs(X[:11, 0])}).to_csv("a.csv", index=False)
    run("kmeans a.csv -k 2 --columns x -o b.csv")
    written = pl.read_csv("b.csv")
    assert written["c"].to_list() == cells[:8] + ["'" + cell for cell in cells[8:]]
    assert written["x"].to_list() == (-abs(X[:11, 0])).tolist()


def test_blank_rows_are_reported(run):
    Path("a.csv").write_text("x,y\n1,2\n,\n3,4\n\n")
    assert "Left out 1 blank row." in run("kmeans a.csv -k 1").err
    assert "no entry for 1 blank row" in run("kmeans a.csv -k 1 -q -o out.npy").err


@pytest.mark.skipif(sys.platform != "linux", reason="needs a POSIX shell and /dev/full")
@pytest.mark.parametrize(
    ("rest", "status", "n_rows", "n_errors"),
    [
        ("<&-", 1, 0, 1),
        ("a.csv >&-", 1, 0, 1),
        ("a.csv -q >/dev/full", 1, 0, 1),
        ("a.csv 2>&-", 0, 91, 0),
    ],
)
def test_closed_streams(rest, status, n_rows, n_errors):
    TABLE.to_csv("a.csv", index=False)
    line = f"'{sys.executable}' -m fast_cluster kmeans -k 3 {rest}"
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    found = done.returncode, done.stdout.count("\n"), done.stderr.count("\n")
    assert found == (status, n_rows, n_errors), done.stderr


@pytest.mark.parametrize("header", ["longitude,latitude", "LNG,Lat"])
@pytest.mark.parametrize(("eps", "labels"), [(5.5, [-1, -1]), (5.6, [0, 0])])
def test_coordinates_go_by_their_names(run, header, eps, labels):
    Path("a.csv").write_text(f"{header}\n10,60\n10.1,60\n")
    line = f"dbscan a.csv --metric haversine_km --eps {eps} --min-pts 2 --save m.fc"
    assert run(line).labels == run("predict m.fc a.csv").labels == labels


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("start", [1_700_000_000_000_000_000, 2**63])
def test_large_integers_keep_their_digits(run, suffix, start):
    table = pd.DataFrame({"t": [start + step for step in (0, 5, 100, 105)]})
    getattr(table, f"to_{suffix}")(f"a.{suffix}", index=False)
    assert run(f"dbscan a.{suffix} --eps 10 --min-pts 2 --save m.fc").labels == [0, 0, 1, 1]
    assert run(f"predict m.fc a.{suffix}").labels == [0, 0, 1, 1]


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float64, 2)])
def test_a_column_of_vectors_gives_the_features(run, dtype):
    table = pl.DataFrame({"v": X.tolist(), "tags": [[1], [2, 3]] * 45}).cast({"v": dtype})
    table.write_parquet("a.parquet")
    done = run("kmeans a.parquet -k 3 --save m.fc --plot p.png")
    assert done.labels == LABELS
    assert f'"[{X[0, 0]}, {X[0, 1]}]",[1],' in done.out
    np.save("a.npy", X)
    fc.kmeans(X, 3).save("array.fc")
    for line in "m.fc a.parquet", "m.fc a.npy", "array.fc a.parquet":
        assert run(f"predict {line}").labels == LABELS


@pytest.mark.parametrize("vector", [None, [1.0, None], [1.0, np.nan], [1.0]])
def test_a_faulty_vector_is_named(run, vector):
    pl.DataFrame({"v": [*X.tolist(), vector]}).write_parquet("a.parquet")
    assert "row 91, column 'v'" in run("kmeans a.parquet -k 3", 1).err
    if vector != [1.0]:
        run("kmeans a.parquet -k 3 --missing skip -o out.npy")
        assert np.load("out.npy").tolist() == [*LABELS, -1]


def test_a_sparse_matrix(run):
    sparse.save_npz("a.npz", sparse.hstack([X, sparse.csr_array((90, 10_000))]))
    expected = fc.dbscan(X, 0.8, 5).labels.tolist()
    done = run("dbscan a.npz --eps 0.8 --min-pts 5 --save m.fc --plot p.png")
    assert done.out.split() == ["cluster", *map(str, expected)]
    assert run("predict m.fc a.npz").labels == expected
    labels = run("kmeans a.npz -k 3 --save k.fc").labels
    assert labels == fc.kmeans(sparse.load_npz("a.npz"), 3).labels.tolist()
    assert run("predict k.fc a.npz").labels == labels
    assert "is for tables" in run("kmedoids a.npz -k 2 --columns x", 1).err


@pytest.mark.parametrize(
    "fit", ["kmeans -k 3", "choose-k", "kprototypes -k 3", "online-kmeans -k 3", "birch -k 3"]
)
def test_predict_refuses_another_unit(run, fit):
    for unit in "mm", "cm":
        TABLE.assign(y=TABLE["y"].astype(str) + " " + unit).to_csv(f"{unit}.csv", index=False)
    TABLE.to_csv("plain.csv", index=False)
    labels = run(f"{fit} mm.csv --save model.fc").labels
    assert run("predict model.fc mm.csv").labels == labels
    assert run("predict model.fc plain.csv").labels == labels
    fc.load("model.fc").save("again.fc")
    refusal = run("predict again.fc cm.csv", status=1).err
    assert "column 'y' is in 'cm', but the model was fitted on 'mm'" in refusal
