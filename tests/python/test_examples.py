"""Every script under examples/ runs, and shows what it says it shows."""

import re
import runpy
import sys

import matplotlib.pyplot as plt
import pytest
from support import ROOT

#: What each example prints, and the files that it leaves.
EXPECTED = {
    "anomalies": (r"likely rows: \[1000 1001 1002\]\n.*isolated rows: \[1000 1001 1002\]", []),
    "colors": (r"16 colours, off by 1[01] of 255", ["colors.png"]),
    "dendrogram_cut": (r"0 +64 +13\.7.*\n +1 +58 .*\n +2 +56 ", ["dendrogram.png"]),
    "drifting_stream": (r"24,000 rows, every centre is within 0\.[0-3] ", ["checkpoint.fc"]),
    "penguins": (r"k=2.*jaccard.*\n +1 +species +Gentoo.*belongs to segment 1\n", ["segments.fc"]),
    "side_by_side": ("", ["methods.png"]),
    "topics": (r"in \d+ topics.*raise it again\? -> [^\n]*except", []),
    "towns": (r"\d towns around \w", ["towns.png"]),
}


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.stem)
def test_example(script, tmp_path, monkeypatch, capsys):
    if script.stem == "topics":
        pytest.importorskip("onnxruntime", reason="this example needs it, and downloads a model")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    printed, files = EXPECTED[script.stem]
    assert re.search(printed, capsys.readouterr().out, re.DOTALL)
    assert [path.name for path in tmp_path.iterdir()] == files
