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
    "dashes below the header": CLEAN.replace("y\n", "y\n,---,-,-\n"),
    "a NUL and a title": "Towns\n" + CLEAN.replace("Nice", "Nice\0"),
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
    "quote that is never closed": CLEAN.replace("Nice", '"Nice'),
    "stray and proper quotes": CLEAN.replace("Köln", '"Heroes').replace("Oslo", '"Oslo, N"'),
    "apostrophes": CLEAN.replace("Köln", "'s-Gravenhage").replace("Oslo", "Land's End'"),
    "rows that start with #": CLEAN.replace("\n1", "\n#1").replace("\n00", "\n#00"),
    "first cell like zlib's signature": CLEAN.replace("zip", "x^n"),
    "units": "x,y\n1.5 mm,1200.25kg\n-2 mm,3kg\n0.125 mm,4500kg\n",
    "unusual units": "x,y\n1.5 mmol/L,1200.25 °C\n-2 mmol/L,3 °C\n0.125 mmol/L,4500 °C\n",
    "currency, per cent": 'x,y\n1.5%,"$1,200.25"\n-2%,$3\n0.125%,"$4,500"\n',
    "millions": "x,y\n$1.5M,kr 1200.25\n-$2M,kr 3\n$0.125M,kr 4500\n",
    "accounts": "x,y\n£1.5,USD 1200.25\n(£2),USD 3\n£0.125,USD 4500\n",
    "euros": "x;y\n1,5 €;1.200,25 €\n-2 €;3 €\n0,125 €;4.500 €\n",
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
    "index after dropped rows": ",x,y\n0,1.5,1200.25\n4,-2,3\n2,0.125,4500\n",
    "index of two levels": ",,x,y\n0,7,1.5,1200.25\n0,8,-2,3\n1,7,0.125,4500\n",
    "index saved twice": ",Unnamed: 0,x,y\n0,3,1.5,1200.25\n1,5,-2,3\n2,9,0.125,4500\n",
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
        (
            "100 200\n110 210\n",
            ["--delimiter", "space"],
            {"column1": [100, 110], "column2": [200, 210]},
        ),
        ("100 200\n110 210\n", ["--delimiter", ";"], {"column1": [100200, 110210]}),
        ("  x   y \n  1  20\n 10   2 \n", ["--delimiter", " "], {"x": [1, 10], "y": [20, 2]}),
        (
            "# x y\n1.0e+00 2.5e+00\n3.0e+00 4.0e+00\n",
            ["--delimiter", "space"],
            {"x": [1, 3], "y": [2.5, 4]},
        ),
        ("Sales, by region\na,b\n1,2\n", ["--header-line", "2"], {"a": [1], "b": [2]}),
        ("x,y\n1,2\n3,4\nSource: a, b, c\n,\n\n", ["--footer", "1"], {"x": [1, 3], "y": [2, 4]}),
        ("x\n5\n18\n31\n07\n57\n", [], {"x": [5, 18, 31, 7, 57]}),
        ("x,area\n07,01\n12,02\n14,11\n", [], {"x": [7, 12, 14]}),
        ("x,b\n1,True\n5,FALSE\n", ["--columns", "x,b"], {"x": [1, 5], "b": [1, 0]}),
        ("id,2019,2020\n7,5,6\n", [], {"2019": [5], "2020": [6]}),
        ("\tx\t\t y\n1\t\t20\n", ["--delimiter", "space"], {"x": [1], "y": [20]}),
        ('n  x\n"a  b"   1\nc 2\n', ["--delimiter", "space"], {"x": [1, 2]}),
        ('n,x\n"a,2\nb,3\n12",5\n', ["--quote", "none"], {"x": [2, 3, 5]}),
        ('n,x\n"a,2\nb,3\n12",5\n', ["--quote", "double"], {"x": [5]}),
        ("n,100m,400m\na,10.5,50\nb,11,48\n", [], {"100m": [10.5, 11], "400m": [50, 48]}),
        ("$5,2 mm\n$7,1 mm\n", [], {"column1": [5, 7], "column2": [2, 1]}),
        ("x,age\n5,1 year\n7,2 years\n", [], {"x": [5, 7], "age": [1, 2]}),
        ("x,seat,place\n5,12A,1st\n7,3A,1st\n1,9K,2nd\n", [], {"x": [5, 7, 1]}),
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
        (CLEAN.replace("Nice", '"Nice, F'), "line 3 has 5 cells"),
        ('n,x\na,1\n"Heroes,2\nb,3\nsingle 12",5\nc,6\n', "line 3 opens a quote .* 3 rows"),
        ("x,y\n1,2\n3,4\n5,6,1\n7,8,1\n9,8,1\n", "line 3 has 2 of the 3 cells"),
        ("x,y\n" + "1,2\n" * 5000 + "1,2,,9\n", "line 5002 has 4 cells"),
        ("x,y\n" + "1,2\n" * 5000 + "," * 5000, "line 5002 has far more cells"),
        ("x,y\n1,5 kg\n2,300 g\n4,6 kg\n", "line 3, column 'y': '300 g' is not a number in 'kg'"),
        ("x,y\n1,$5\n2,€3\n4,$6\n", "line 3, column 'y': '€3' is not"),
        ("x,y\n1,$5M\n2,$300K\n4,$6M\n", "line 3, column 'y': '.300K' is not"),
        ("x,y\n1,5%\n2,0.3\n4,6%\n", "line 3, column 'y': '0.3' is not"),
        ("a;b\n1.234;x\n", "line 2, column 'a': '1.234' could have decimals.*--decimal"),
        ('a,b\n7,x\n"1,234",x\n', "line 3, column 'a': '1,234' could have decimals"),
        ("x\n1,5\n2,5\n", "one column with decimal commas"),
        ("land,2019,2020\nFR,5,6\nDE,7,8\n", "line 1 could be column names or data"),
        ("0,1\n0.5,2.5\n1.5,3.5\n", "line 1 could be column names or data"),
        ("5.1,3.5,?,a\n4.9,3,1.4,a\n4.7,3.2,1.3,b\n", r"line 1, column 'column3': '\?'"),
        ("100 200\n110 210\n", "--delimiter space"),
        ("1.0e+00 2.5e+00\n3.0e+00 4.0e+00\n", "--delimiter space"),
        ("n x\na 1\nb 2\n", "--delimiter space"),
        ("1,5 2,5\n3,5 4,5\n", "--delimiter space"),
        ("Sales, by region\na,b\n1,2\n", "give --header-line 2"),
        ("x,y\nkg,m\n1,2\n3,4\n", "holds names or units, give --header-line 2"),
        ("Sales, by region\na,b\nx,y\nz,y\n", "line 1 could be a title.*--header-line"),
        ("x,y\n07,1\n12,2\nx,3\n14,5\n", "line 4, column 'x': 'x' is not"),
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


@pytest.mark.parametrize(
    "text",
    [
        "sample,400,410\na,1,2\nb,1,3\nc,9,9\nd,9,8\n",
        "sample,400,410\na,100.5,200.5\nb,900.1,300.2\nc,500.5,900.5\nd,90.5,80.5\n",
        "sample,400,410,420,430\na,100,700,300,900\nb,800,200,600,50\n",
        "country,2020\nFR,67\nDE,8300\n",
        "country,2021,2020,2019\nFR,5,6,7\nDE,7,8,9\n",
        "0\n1.5\n2.5\n",
        "0\n5\n7\n3\n",
        ",0,1\n0,5,7\n1,2,3\n",
        "5.1,3.5,oops,setosa\n4.9,3,1.4,setosa\n4.7,3.2,1.3,virginica\n",
        "oops,setosa\n1.4,setosa\n1.3,setosa\n",
        "yes,no\nyes,yes\nno,no\nyes,no\n",
    ],
)
def test_a_doubtful_first_line_is_not_guessed(values, text):
    with pytest.raises(ValueError, match="line 1 could be column names or data"):
        values(text)


@pytest.mark.parametrize("form", ["%d", "%g", "%.1f", "%.18e"])
@pytest.mark.parametrize("shape", [(5, 2), (30, 1), (30, 4), (300, 3)])
def test_ordinary_rows_need_no_header(read, form, shape):
    for seed in range(10):
        text = io.StringIO()
        np.savetxt(text, np.random.default_rng(seed).normal(50, 9, shape).round(1), form, ",")
        assert read(text.getvalue())[1].X.shape == shape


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
    sheet, features = read(typed.getvalue(), "--columns=x,y", "--footer=0", "--quote=double")
    write_rows(sheet, features, {"cluster": np.zeros(len(texts), np.int32)}, written, None, "keep")
    back = csv.reader(io.StringIO(written.getvalue().decode()), delimiter=delimiter)
    assert [row[:-1] for row in back] == rows
