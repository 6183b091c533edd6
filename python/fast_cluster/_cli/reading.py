"""Reading the input. Cells of a text file stay text, so that they can be written back as typed."""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from .._input.frames import pandas_index_names
from .layout import Layout, find_layout, records, without_footer
from .messages import counted
from .options import PARQUET_SUFFIXES, TEXT_OPTIONS

#: What pandas calls an index without a name, in Parquet and after reading it from text.
_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")


@dataclass(frozen=True)
class Sheet:
    """The input's rows, under distinct names."""

    cells: pl.DataFrame
    #: The column names as typed, or None if the input has none.
    header: list[str] | None
    #: None unless the input is text.
    delimiter: str | None = None
    #: How a message names a row.
    place_of: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)
    #: The columns that the file itself marks as row labels.
    index: list[str] = field(default_factory=list)

    def is_index(self, name: str) -> bool:
        return name in self.index or _INDEX_NAME.fullmatch(name) is not None


def read_sheet(options: Namespace) -> Sheet:
    path = options.input
    suffix = path.suffix.lower()
    if suffix in (*PARQUET_SUFFIXES, ".npy"):
        for option in TEXT_OPTIONS:
            if getattr(options, option) is not None:
                flag = "--" + option.replace("_", "-")
                raise ValueError(f"{flag} is for text input, but {path} is not text")
        sheet = _read_array(path) if suffix == ".npy" else _read_parquet(path)
    else:
        sheet = _read_table(_read_text(path, options.encoding or "utf-8-sig"), options)
    if sheet.cells.is_empty() and options.command != "predict":
        raise ValueError("the input has no rows of data")
    return sheet


def _read_parquet(path: Path) -> Sheet:
    with path.open("rb") as file:
        cells = pl.read_parquet(file)
        file.seek(0)
        index = pandas_index_names(pl.read_parquet_metadata(file).get("pandas"))
    header, cells.columns = cells.columns, distinct(cells.columns)
    return Sheet(cells, header, index=distinct(index))


def _read_array(path: Path) -> Sheet:
    try:
        # Mapping checks the declared shape against the file before anything is allocated.
        mapped = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise ValueError(f"{path} is not a NumPy array of numbers: {error}") from None
    array = np.array(mapped, mapped.dtype.newbyteorder("="))
    if array.dtype.names and array.ndim == 1:
        return Sheet(pl.DataFrame(array), list(array.dtype.names))
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiub":
        raise ValueError(
            f"{path} must hold rows of real numbers, but has shape {array.shape} and dtype "
            f"{array.dtype}"
        )
    if array.dtype.kind == "f":
        array = array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)
    array = array[:, None] if array.ndim == 1 else array
    return Sheet(pl.DataFrame(array, distinct([""] * array.shape[1]), orient="row"), None)


def _read_text(path: Path, encoding: str) -> str:
    is_piped = str(path) == "-"
    if is_piped and sys.stdin.isatty():
        raise ValueError("no input: name a file, or pipe a table to standard input")
    data = sys.stdin.buffer.read() if is_piped else path.read_bytes()
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not {error.encoding} text: give --encoding, such as cp1252 or utf-16. "
            "Other than text, only files named .parquet or .npy are read"
        ) from None


def _read_table(text: str, options: Namespace) -> Sheet:
    text = without_footer(text, options.footer or 0)
    layout = find_layout(text, options.delimiter, options.header_line)
    header = layout.header.cells if layout.header else None
    cells = _split(text, layout, distinct(header or [""] * layout.width))
    kept = _rows_with_content(cells)

    def place_of(row: int) -> str:
        rest = islice(records(text, layout.delimiter, layout.first_line), kept[row], None)
        return f"line {next(rest).line}"

    notes = []
    if layout.header is None:
        notes.append("Found no header: the first line is data.")
    elif layout.header.line > 1:
        notes.append(f"Skipped {counted(layout.header.line - 1, 'line')} above the header.")
    rows = cells if len(kept) == len(cells) else cells[kept]
    # pandas and R write the row labels first, under blank names.
    n_labels = layout.header.filled[0] if layout.header and layout.header.filled else 0
    return Sheet(rows, header, layout.delimiter, place_of, notes, cells.columns[:n_labels])


def _split(text: str, layout: Layout, names: list[str]) -> pl.DataFrame:
    """A row for each record, blank ones included. Short rows end in nulls."""
    schema = dict.fromkeys(names, pl.String)
    body = "".join(text.split("\n", layout.first_line - 1)[layout.first_line - 1 :])
    is_aligned = layout.delimiter == " " and re.search(r"(?m)^ |  | $", body)
    if (
        not is_aligned
        and not body.startswith("\n")
        and _has_standard_quotes(body, layout.delimiter)
    ):
        try:
            return pl.read_csv(
                body.encode(), has_header=False, separator=layout.delimiter, schema=schema
            )
        except pl.exceptions.PolarsError:
            pass
    # Python's reader is slower, but takes a quote inside a cell as text, and knows its line.
    rows = []
    for record in records(text, layout.delimiter, layout.first_line):
        if any(cell.strip() for cell in record.cells[layout.width :]):
            raise ValueError(
                f"line {record.line} has {len(record.cells)} cells, but the table has "
                f"{counted(layout.width, 'column')}: put a cell that holds {layout.delimiter!r} "
                "in quotes, or give --delimiter, --header-line or --footer"
            )
        row = [cell or None for cell in record.cells[: layout.width]]
        rows.append(row + [None] * (layout.width - len(row)))
    return pl.DataFrame(rows, schema, orient="row")


def _has_standard_quotes(body: str, delimiter: str) -> bool:
    """Whether quotes only ever surround whole cells, as in RFC 4180."""
    if '"' not in body:
        return True
    ends = rf"\x{ord(delimiter):02x}\n"
    cell = f'(?:"(?:[^"]|"")*"|[^"{ends}]*)'
    return bool(pl.Series([body]).str.contains(rf"\A{cell}(?:[{ends}]{cell})*\z")[0])


def _rows_with_content(cells: pl.DataFrame) -> pl.Series:
    is_blank = pl.repeat(True, len(cells), eager=True)
    for column in cells:
        is_blank &= ~column.str.contains(r"\S").fill_null(False)
        if not is_blank.any():
            break
    return (~is_blank).arg_true()


def distinct(header: Iterable[str]) -> list[str]:
    """Names without outer spaces. A blank one becomes like column3, and a second x becomes x_2."""
    names: dict[str, None] = {}
    for position, typed in enumerate(header, 1):
        stem = re.sub(r"\s*\n\s*", " ", typed.strip()) or f"column{position}"
        # Polars would take such a name for a pattern.
        stem = f"[{stem}]" if stem.startswith("^") and stem.endswith("$") else stem
        name, copy = stem, 1
        while name in names:
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return list(names)
