"""Text files as people save them give the clean file's numbers, or a message with the cause."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fast_cluster._cli.features import for_fit
from fast_cluster._cli.options import build_parser
from fast_cluster._cli.reading import read_sheet
from fast_cluster._cli.writing import write_rows

CLEAN = "zip,town,x,y\n02134,Köln,1.5,1200.25\n10001,Nice,-2,3\n00501,Oslo,0.125,4500\n"
VALUES = {"x": [1.5, -2, 0.125], "y": [1200.25, 3, 4500]}
SEMICOLONS = CLEAN.replace(",", ";")
DECIMAL_COMMAS = SEMICOLONS.replace(".", ",")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "in [1]*.csv"

    def read(text, *arguments, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        options = parser.parse_args(["dbscan", str(path), "--eps=1", "--min-pts=1", *arguments])
        sheet = read_sheet(options)
        return sheet, for_fit(sheet, options)

    parser = build_parser()
    return read


@pytest.fixture
def values(read):
    return lambda *args, **kwargs: read(*args, **kwargs)[1].X.to_dict(as_series=False)


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "blank rows": CLEAN.replace("\n1", "\n,,,\n  \n1") + ",,,\n,,,,,\n",
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "declared delimiter": "sep=;\n" + SEMICOLONS,
    "decimal commas": DECIMAL_COMMAS,
    "decimal commas and tabs": DECIMAL_COMMAS.replace(";", "\t"),
    "quoted decimal commas": '"' + DECIMAL_COMMAS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"').replace("4500", '"4,500"'),
    "thousands points": DECIMAL_COMMAS.replace("1200", "1.200").replace("4500", "4.500"),
    "thousands spaces": DECIMAL_COMMAS.replace("1200", "1\u00a0200"),
    "exponent, signs": CLEAN.replace("1.5", "+15E-1").replace("-2", "\u22122"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("Nice", '"Nice, France"'),
    "quotes inside cells": CLEAN.replace("Köln", '5" pipe').replace("Oslo", '7" pipe'),
    "line break in a cell": CLEAN.replace("Nice", '"Nice\n1,2"'),
    "semicolons in cells": CLEAN.replace("\n0", "\na;0").replace("\n1", "\nb;1"),
    "title": "Towns\n" + CLEAN,
    "title with commas": "Towns, villages, and more\n\n" + CLEAN,
    "padded title": "Towns,,,\n,,,\n" + CLEAN,
    "title, decimal commas": "Orte, 2024\n\n" + DECIMAL_COMMAS,
    "many notes": "# a note\n" * 9 + CLEAN,
    "export details": "Exported,2024-01-01\nRows,3\n\n" + CLEAN,
    "group names": "place,,position,\n" + CLEAN,
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter on rows": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "row numbers of pandas": ",x,y\n0,1.5,1200.25\n1,-2,3\n2,0.125,4500\n",
    "details above two columns": "By,me\n\nx,y\n1.5,1200.25\n-2,3\n0.125,4500\n",
    "padded title above two columns": "Towns,\nx,y\n1.5,1200.25\n-2,3\n0.125,4500\n",
}


@pytest.mark.parametrize("name", SAME)
def test_gives_the_clean_values(values, name):
    assert values(SAME[name]) == VALUES


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("1.5,2\n3,4\n", [], {"column1": [1.5, 3], "column2": [2, 4]}),
        ("1,5;2,5\n3,5;4,5\n", [], {"column1": [1.5, 3.5], "column2": [2.5, 4.5]}),
        ("x\n1\n\n2\n", [], {"x": [1, 2]}),
        ("Title\n\nx\n1\n2\n", [], {"x": [1, 2]}),
        ("x\n1,5\n2,5\n", ["--delimiter", ";"], {"x": [1.5, 2.5]}),
        ("a,b\n1.234,x\n", [], {"a": [1.234]}),
        ("a;b\n1.234;0,5\n", [], {"a": [1234], "b": [0.5]}),
        ("a;b\n1.234;0.5\n", [], {"a": [1.234], "b": [0.5]}),
        ("a;b\n1,234;x\n", ["--decimal", ","], {"a": [1.234]}),
        ("a;b\n1,234;x\n", ["--decimal", "."], {"a": [1234]}),
        ("a;b\n" + "1,234;x\n" * 600 + "1,5;x\n", [], {"a": [1.234] * 600 + [1.5]}),
        ("land,2019,2020\nFR,5,6\n", ["--header-line", "1"], {"2019": [5], "2020": [6]}),
        ("0,1\n0.5,2\n", ["--header-line", "0"], {"column1": [0, 0.5], "column2": [1, 2]}),
        ("x,x,\n1,2,3\n", [], {"x": [1], "x_2": [2], "column3": [3]}),
        ("^x.*$,*\n1,2\n", [], {"[^x.*$]": [1], "*": [2]}),
        ("x,cluster\n1,0\n", [], {"x": [1]}),
        ("x,y\n1,\n2,\n3,7\n", [], {"x": [1, 2, 3]}),
        ("n,x\na,1\nb,2\nTotal,3\n", ["--footer", "1"], {"x": [1, 2]}),
        ("n,x\na,1\nb,2\nTotal,3\n", ["--footer", "0"], {"x": [1, 2, 3]}),
        ("n,x\na,1\nb,2\nc,3\n", [], {"x": [1, 2, 3]}),
        (CLEAN, ["--columns", "Y, zip"], {"y": VALUES["y"], "zip": [2134, 10001, 501]}),
        (CLEAN, ["--exclude", "y"], {"x": VALUES["x"]}),
    ],
)
def test_reads(values, text, arguments, expected):
    assert values(text, *arguments) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-2", "two"), "line 3, column 'x': 'two' is not"),
        (CLEAN.replace("-2", ""), "line 3, column 'x': the cell is empty"),
        (CLEAN.replace("-2", "NaN"), "line 3, column 'x': 'NaN'"),
        (CLEAN.replace("-2", "1e999"), "line 3, column 'x': '1e999'"),
        (CLEAN.replace(",-2,3", ",-2"), "line 3, column 'y': the cell is empty"),
        (DECIMAL_COMMAS.replace("-2", "2.5"), "line 3, column 'x': '2.5'"),
        ('T\n\na,x\n"p\nq",1\n\n,\nr,2\ns,?\n', r"line 9, column 'x': '\?'"),
        ("x,y\n" + "1,2\n" * 50_000 + "1,oops\n", "line 50002, column 'y': 'oops'"),
        ("x,y\nkg,m\n1,2\n3,4\n", "line 2, column 'x': 'kg'"),
        ("x,y\nkg,m\n\n1,2\n3,4\n", "line 2, column 'x': 'kg'"),
        ("1,NA\n3,4\n5,6\n", "line 1, column 'column2': 'NA'"),
        (CLEAN.replace("Nice", "Nice,France"), "line 3 has 5 cells"),
        ("a,1,2\nn,m,x,y\np,q,3,4\nr,s,5,6\nt,u,7,8\n", "line 1 looks like data"),
        (CLEAN.replace("Nice", '"Nice'), "line 3 opens a quote"),
        ("a;b\n1.234;x\n", "line 2, column 'a': '1.234' could have decimals.*--decimal"),
        ('a,b\n7,x\n"1,234",x\n', "line 3, column 'a': '1,234' could have decimals"),
        ("x\n1,5\n2,5\n", "one column with decimal commas"),
        ("land,2019,2020\nFR,5,6\nDE,7,8\n", "line 1 could be column names or data"),
        ("0,1\n0.5,2.5\n1.5,3.5\n", "line 1 could be column names or data"),
        ("n,x\na,1\nb,2\nTotal,3\n", "line 4 holds the totals"),
        ("x,y\n" + "1,2\n" * 6 + "6,12\n", "line 8 holds the totals"),
        ("a,b\nx,y\n", r"no column can be used: a \(text\), b \(text\)"),
        ("x,y\n", "no rows"),
        (" \n\n", "empty"),
    ],
    ids=lambda value: value[:30],
)
def test_names_the_cause(values, text, message):
    with pytest.raises(ValueError, match=message):
        values(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_named_not_guessed(values, encoding):
    with pytest.raises(ValueError, match=r"line [12] is not utf-8 text: give --encoding"):
        values(CLEAN, encoding=encoding)
    assert values(CLEAN, "--encoding", encoding, encoding=encoding) == VALUES


@given(
    st.lists(st.text(' ,;\t"\n0a=é#\\', max_size=6), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_cells_pass_through_as_typed(read, texts, delimiter, quoting):
    rows = [["note", "x", "y"]] + [[text, "1.50", f"00{at}.0"] for at, text in enumerate(texts)]
    typed, written = io.StringIO(), io.BytesIO()
    csv.writer(typed, delimiter=delimiter, quoting=quoting).writerows(rows)
    sheet, _ = read(typed.getvalue(), "--columns", "x,y", "--footer", "0")
    write_rows(sheet, np.zeros(len(texts), np.int32), written, None, None)
    back = csv.reader(io.StringIO(written.getvalue().decode()), delimiter=delimiter)
    assert [row[:-1] for row in back] == rows
