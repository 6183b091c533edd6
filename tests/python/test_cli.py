"""The command from its arguments to its files, against the functions that it calls."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from support import blobs, run_python

import fast_cluster as fc
from fast_cluster._cli import main
from fast_cluster._cli.options import METHODS

X = blobs(90, 2, 3, spread=9).round(4)
TABLE = pd.DataFrame({"zip": [f"{at:05}" for at in range(90)], "x": X[:, 0], "y": X[:, 1]})
COMMAND = [sys.executable, "-m", "fast_cluster"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("in.csv", index=False, lineterminator="\n")
    return tmp_path


CALLS = {
    "kmeans -k 5 --seed 4 --standardize": lambda: fc.kmeans(X, 5, seed=4, standardize=True),
    "kmeans -k 9 --no-refine": lambda: fc.kmeans(X, 9, refine=False),
    "birch --threshold 2 --branching 2": lambda: fc.birch(X, threshold=2, branching=2),
    "fuzzy-cmeans -k 3 --m 1.5": lambda: fc.fuzzy_cmeans(X, 3, m=1.5),
    "gmm -k 6 --prior dirichlet_process": lambda: fc.gmm(X, 6, prior="dirichlet_process"),
    "gmm -k 3 --covariance diag": lambda: fc.gmm(X, 3, covariance="diag"),
    "kmedoids -k 4 --metric manhattan": lambda: fc.kmedoids(X, 4, metric="manhattan"),
    "kprototypes -k 4 --n-init 2": lambda: fc.kprototypes(X, 4, n_init=2),
    "kmedoids -k 3 --metric dtw:1 --sample 40 --n-init 2": lambda: fc.kmedoids(
        X, 3, metric=fc.Dtw(1), sample=40, n_init=2
    ),
    "dbscan --eps 0.8 --min-pts 5": lambda: fc.dbscan(X, 0.8, 5),
    "hdbscan --min-cluster-size 4 --selection leaf": lambda: fc.hdbscan(X, 4, selection="leaf"),
    "linkage --method average --height 2": lambda: fc.linkage(X, "average").cut(height=2),
    "optics --min-pts 9 --xi 0.2 --max-eps 5": lambda: fc.optics(X, 9, xi=0.2, max_eps=5),
    "mean-shift --bandwidth 3 --seeds bins": lambda: fc.mean_shift(X, 3, seeds="bins"),
    "leaders --radius 3 --order density": lambda: fc.leaders(X, 3, order="density"),
    "leiden --resolution 0.5": lambda: fc.leiden(X, resolution=0.5),
    "spectral -k 3 --n-neighbors 8": lambda: fc.spectral(X, 3, n_neighbors=8),
    "kmeans -k 4 --min-size 9": lambda: fc.kmeans(X, 4, min_size=9),
    "diana -k 4": lambda: fc.diana(X).cut(k=4),
    "birch -k 3 --threshold 1": lambda: fc.birch(X, 3, threshold=1),
    "online-kmeans -k 3 --forget 0.1": lambda: fc.OnlineKMeans(3, forget=0.1).update(X).predict(X),
    "choose-k --method spectral --criterion dbcv --n-neighbors 8": lambda: (
        fc.choose_k(X, method="spectral", criterion="dbcv", n_neighbors=8).best
    ),
    "choose-k -k 2-5 --method gmm": lambda: fc.choose_k(X, range(2, 6), method="gmm").best,
}


@pytest.mark.parametrize("line", CALLS)
def test_a_method_gives_the_functions_labels_a_model_and_a_picture(run, line):
    name, options = line.split(" ", 1)
    done = run(f"{name} in.csv {options} --save m.fc --plot p.png")
    assert done.labels == np.asarray(CALLS[line]()).tolist()
    typed = Path("in.csv").read_text().splitlines()
    assert done.out.splitlines() == [*map("{},{}".format, typed, ["cluster", *done.labels])]
    reason = "different in every row" if "kprototypes" in line else "codes with leading zeros"
    assert f"Using 2 columns: x, y\nSkipping 1: zip ({reason})\n" in done.err
    assert "90 rows in " in done.err
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    if name in ("linkage", "diana"):
        assert "cannot predict" in run("predict m.fc in.csv", 1).err
    else:
        TABLE.assign(other=1.5)[["other", "y", "x"]].to_csv("new.csv", index=False)
        assert run("predict m.fc new.csv").labels == done.labels


def test_every_subcommand_is_tried_and_has_help(capsys):
    assert {line.split()[0] for line in CALLS} | {"monothetic", "knn-graph"} == set(METHODS)
    for name in *METHODS, "predict", "fuzzy_cmeans":
        with pytest.raises(SystemExit, match="0"):
            main([name, "--help"])
        assert "--columns" in capsys.readouterr().out


def test_the_neighbour_graph_in_each_format(run):
    graph = fc.knn_graph(X, 4, metric="manhattan")
    line = "knn-graph in.csv -k 4 --metric manhattan"
    edges = {
        "row": np.arange(90).repeat(4).tolist(),
        "neighbor": graph.indices.ravel().tolist(),
        "distance": graph.distances.ravel().tolist(),
    }
    assert pl.read_csv(run(line).out.encode()).to_dict(as_series=False) == edges
    for suffix in "parquet", "npy", "npz":
        run(f"{line} -o out.{suffix} --save g.fc")
    assert pl.read_parquet("out.parquet").to_dict(as_series=False) == edges
    assert (np.load("out.npy") == graph.indices).all()
    assert (sparse.load_npz("out.npz") != graph.to_scipy()).nnz == 0
    assert (fc.load("g.fc").indices == graph.indices).all()
    assert "the same file" in run(f"{line} -o in.csv", 1).err


def test_monothetic_takes_words_and_reports_rules(run):
    Path("a.csv").write_text("wings,legs\nyes,2\nno,4\nyes,2\nno,2\n")
    done = run("monothetic a.csv --save m.fc")
    assert done.labels == fc.monothetic(pd.read_csv("a.csv")).labels.tolist()
    assert "wings = no and legs = 4" in done.err
    assert run("predict m.fc a.csv").labels == done.labels


def test_gower_takes_categories_and_gaps(run):
    mixed = TABLE.assign(x=TABLE["x"].where(X[:, 1] > -9), kind=["01", "NA", None] * 30)
    mixed.to_csv("a.csv", index=False)
    done = run("kmedoids a.csv -k 4 --metric gower --save m.fc")
    assert done.labels == fc.kmedoids(mixed.iloc[:, 1:], 4, metric="gower").labels.tolist()
    assert "zip (different in every row)" in done.err
    assert run("predict m.fc a.csv").labels == done.labels


def test_a_model_from_python_reads_text_in_the_types_of_its_fit(run):
    typed = pd.DataFrame(
        {
            "owns": [True, False, True] * 30,
            "rooms": pd.Categorical([1, 2] * 45),
            "code": ["1", "2", "3", "4", "5"] * 18,
            "seen": pd.date_range("2024-01-01", periods=90),
        }
    )
    fit = fc.kmedoids(typed, 9, metric="gower")
    fit.save("m.fc")
    typed.to_csv("a.csv", index=False)
    assert run("predict m.fc a.csv").labels == fit.labels.tolist()


def test_columns_without_names_go_in_order(run):
    fit = fc.kmeans(X, 3)
    fit.save("unnamed.fc")
    run("kmeans in.csv -k 3 --save named.fc")
    np.save("in.npy", X.astype(">f8"))
    for line in "unnamed.fc in.csv", "named.fc in.npy", "unnamed.fc in.npy":
        assert run(f"predict {line}").labels == fit.labels.tolist()
    assert (
        "fitted on 2 columns, but the input has 1"
        in run("predict named.fc in.csv --columns x", 1).err
    )


def test_size_limits(run):
    labels = run("kmeans in.csv -k 4 --min-size 20 --max-size 24").labels
    assert labels == fc.kmeans(X, 4, min_size=20, max_size=24).labels.tolist()


def test_weights(run):
    weights = np.arange(90) % 3
    TABLE.assign(w=weights).to_csv("a.csv", index=False)
    done = run("dbscan a.csv --eps 0.8 --min-pts 5 --weights w")
    assert done.labels == fc.dbscan(X, 0.8, 5, sample_weight=weights).labels.tolist()


def test_output_formats(run):
    labels = run("kmeans in.csv -k 3 -q").labels
    for suffix in "tsv", "parquet", "npy":
        done = run(f"kmeans in.csv -k 3 -q -o out.{suffix}")
        assert (done.out, done.err) == ("", "")
    assert np.load("out.npy").tolist() == labels
    expected = TABLE.astype(str).assign(cluster=labels).to_dict("list")
    assert pl.read_parquet("out.parquet").to_dict(as_series=False) == expected
    assert Path("out.tsv").read_text().startswith("zip\tx\ty\tcluster\n00000\t")


def test_the_input_may_be_replaced_and_clustered_again(run):
    run("kmeans in.csv -k 3 -o in.csv")
    done = run("kmeans in.csv -k 2")
    assert done.out.startswith("zip,x,y,cluster,cluster_2\n")
    assert done.labels == fc.kmeans(X, 2).labels.tolist()


def test_parquet_keeps_its_types(run):
    table = pl.from_pandas(TABLE).with_columns(
        day=pl.date(2024, 1, 1), tags=["a"], digits=pl.lit("7")
    )
    table.write_parquet("in.parquet")
    assert "Using 2 columns: x, y" in run("kmeans in.parquet -k 3 -o out.parquet").err
    written = pl.read_parquet("out.parquet")
    assert written.drop("cluster").equals(table)
    assert written["cluster"].to_list() == fc.kmeans(X, 3).labels.tolist()
    assert "column 'tags' holds List" in run("kmeans in.parquet -k 3", 1).err


def test_text_does_not_become_a_formula_or_a_control_code(run):
    table = pl.DataFrame({"=h": ["=1+1", "-5", "@a", None], "\x1b[2Jx": [-1.0, 2, 3, 4]})
    table.write_parquet("a.parquet")
    table.write_csv("a.csv")
    typed, escaped = ["=h", "=1+1", "-5", "@a", ""], ["'=h", "'=1+1", "-5", "'@a", ""]
    for line, expected in {
        "a.parquet": escaped,
        "a.parquet --formulas keep": typed,
        "a.csv --columns \x1b[2Jx": escaped,
        "a.csv --columns \x1b[2Jx --formulas keep": typed,
        "a.csv --columns \x1b[2Jx --formulas escape": escaped,
    }.items():
        done = run(f"kmeans {line} -k 1")
        assert [row.split(",")[0] for row in done.out.splitlines()] == expected
        assert "\x1b" not in done.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kmeans absent.csv -k 3", "absent.csv: No such file"),
        ("kmeans . -k 3", "cannot be read as Parquet"),
        ("kmeans bad.csv.gz -k 3", "cannot be unpacked"),
        ("kmeans bad.xz -k 3", "cannot be unpacked"),
        ("kmeans bad.npz -k 3", "not a matrix saved by"),
        ("choose-k in.csv -k 2-99999999999", "the input has 90 rows"),
        ("kmeans in.csv -k 0", "k must be at least 1"),
        ("kmeans in.csv -k 3 --columns x,z", "no column 'z': it has zip, x, y"),
        ("kmeans in.csv -k 3 --columns x,x", "once each"),
        ("kmeans in.csv -k 3 --encoding klingon", "klingon"),
        ("kmeans in.csv -k 3 --plot p.docx", "docx"),
        ("kmeans in.csv -k 3 --save no/m.fc", "m.fc: No such file"),
        ("kmeans in.csv -k 3 --save in.csv", "the same file"),
        ("kmeans bad.parquet -k 3", "parquet"),
        ("kmeans bad.parquet -k 3 --footer 1", "--footer is for text input"),
        ("kmeans bad.npy -k 3 --header-line 0", "--header-line is for text input"),
        ("choose-k in.csv -k 2-4 --method gmm --metric cosine", "gmm has no option 'metric'"),
        ("kmeans bad.npy -k 3", "not a NumPy array"),
        ("kmeans far.csv -k 1 --metric nearest", "nearest"),
        ("dbscan far.csv --eps 1 --min-pts 1 --metric haversine_km", "row 1 is line 4"),
        ("predict in.csv far.csv", "not a file saved by fast_cluster"),
    ],
)
def test_an_error_is_one_line_and_leaves_files_whole(run, folder, line, message):
    for name in "out.csv", "bad.parquet", "bad.npy", "bad.csv.gz", "bad.xz", "bad.npz":
        Path(name).write_text("precious bytes")
    Path("far.csv").write_text("lat,lon\n1,1\n\n95,1\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = run(f"{line} -q -o out.csv", 1)
    assert done.err.startswith("fast-cluster: error: ")
    assert done.err.count("\n") == 1
    assert message.lower() in done.err.lower()
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_warnings_are_plain_lines_even_when_quiet(run):
    Path("a.csv").write_text("id,x\n1,5\n2,5\n3,5\n")
    assert run("kmeans a.csv -k 2 -q").err.startswith("Warning: kmeans found 1")


def test_standard_input_to_standard_output():
    text = "Ort;x\r\nKöln;1,5\r\nZoë;1,75\r\nA;90\r\n".encode("utf-8-sig")
    line = [*COMMAND, "dbscan", "--eps", "1", "--min-pts", "2"]
    done = subprocess.run(line, input=text, capture_output=True, check=True)
    assert done.stdout.decode() == "Ort;x;cluster\nKöln;1,5;0\nZoë;1,75;0\nA;90;-1\n"


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe is another error there")
def test_a_reader_that_stops_early_is_no_error():
    np.save("big.npy", np.arange(100_000.0) % 7)
    line = [*COMMAND, "kmeans", "big.npy", "-k", "2", "-q"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"column1,cluster\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_missing_extra_says_how_to_install_it():
    printed = run_python(
        "import sys; sys.modules['polars'] = None; sys.stderr = sys.stdout\n"
        "from fast_cluster._cli import main; print(main(['kmeans', 'in.csv', '-k', '2']))"
    )
    assert printed.endswith('pip install ".[cli]"\n1\n')


@pytest.mark.parametrize("name", [None, "id"])
def test_the_index_in_a_parquet_file_is_no_feature(run, name):
    kept = TABLE[["x", "y"]].drop([3, 7]).rename_axis(name)
    kept.to_parquet("a.parquet")
    done = run("kmeans a.parquet -k 3")
    assert done.labels == fc.kmeans(kept, 3).labels.tolist()
    assert "Using 2 columns: x, y" in done.err


@pytest.mark.parametrize("n_days", [9, 90])
def test_gower_reads_dates_as_dates(run, n_days):
    days = pd.Series(pd.date_range("2024-01-01", periods=n_days).repeat(90 // n_days))
    dated = pd.DataFrame({"day": days.mask(days.index == 5), "x": X[:, 0]})
    dated.to_csv("a.csv", index=False, na_rep="NA")
    done = run("kmedoids a.csv -k 4 --metric gower --save m.fc")
    assert done.labels == fc.kmedoids(dated, 4, metric="gower").labels.tolist()
    assert run("predict m.fc a.csv").labels == done.labels


@pytest.mark.parametrize(
    "line", ["kmeans -k 3", "online-kmeans -k 3", "choose-k -k 2-4", "kmedoids -k 3 --metric gower"]
)
def test_a_model_fitted_without_a_header_has_no_names(run, line):
    np.savetxt("bare.csv", X, "%.4f", ",")
    run(f"{line} bare.csv --save m.fc -o labels.npy")
    assert run("predict m.fc in.csv").labels == np.load("labels.npy").tolist()
    model = fc.load("m.fc")
    labels = getattr(model, "best", model).predict(TABLE[["x", "y"]])
    assert labels.tolist() == np.load("labels.npy").tolist()


def test_predict_reads_booleans_and_takes_options_before_the_input(run):
    flagged = pd.DataFrame({"x": X[:, 0] / 100, "owns": X[:, 1] > np.median(X[:, 1])})
    fit = fc.kmeans(flagged, 2)
    fit.save("m.fc")
    flagged.to_csv("a.csv", index=False)
    run("predict m.fc -o labels.npy a.csv")
    assert np.load("labels.npy").tolist() == fit.labels.tolist()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("kmeans in.csv -k 3 -o out.xlsx", "cannot write .xlsx"),
        ("kmeans in.csv -k 3 -o out.csv.gz", "cannot write .gz"),
        ("predict m.fc -q in.csv more.csv", "unrecognized arguments: more.csv"),
        ("predict m.fc --fast", "unrecognized arguments: --fast"),
    ],
)
def test_wrong_usage(capsys, line, message):
    with pytest.raises(SystemExit, match="2"):
        main(line.split())
    assert message in capsys.readouterr().err
