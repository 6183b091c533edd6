"""Writing the rows back with their clusters."""

import io
import json
import operator
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._extras import needs_extra
from .._results.graph import Graph
from .._results.table import Table
from . import numbers
from .features import Features
from .messages import say
from .options import PARQUET_SUFFIXES
from .sheet import TEXT_KEY, Sheet, distinct

_FORMULA = r"^\s*[-=+@][\s\S]"
#: Rows formatted at a time: enough to keep every core busy, and little memory.
_BATCH_ROWS = 200_000


def write_rows(
    sheet: Sheet,
    features: Features,
    added: Mapping[str, NDArray[Any]],
    file: BinaryIO,
    path: Path | None,
    formulas: str | None,
) -> None:
    """``added`` are the new columns. The format follows the suffix of ``path``, or is text."""
    suffix = path.suffix.lower() if path else ""
    names = distinct([*sheet.cells.columns, *added])[-len(added) :]
    columns = list(map(pl.Series, names, added.values()))
    if features.rows is not None:
        columns = [cells.clear(len(sheet.cells)).scatter(features.rows, cells) for cells in columns]
    if suffix == ".npy":
        np.save(file, columns[-1].fill_null(-1).to_numpy())
        return
    for wanted, name in zip(added, names, strict=True):
        if name != wanted:
            say(f"Warning: the input has a column {wanted!r}, so the new one is {name!r}.")
    rows = sheet.cells.hstack(columns)
    if suffix in PARQUET_SUFFIXES:
        if sheet.table is None:
            text = json.dumps({"delimiter": sheet.delimiter, "index": sheet.index})
            rows.write_parquet(file, metadata={TEXT_KEY: text} if sheet.delimiter else None)
        else:
            import pyarrow.parquet

            table = sheet.table
            for cells in columns:
                table = table.append_column(cells.name, cells.to_arrow())
            pyarrow.parquet.write_table(table, file)
        return
    rows = pl.DataFrame(list(map(_printable, rows)))
    parts = list(rows.iter_slices(_BATCH_ROWS))
    if sheet.header or sheet.delimiter is None:
        header = [typed or None for typed in sheet.header or sheet.cells.columns]
        # No column's name starts with a line break, so the header is never taken for numbers.
        parts.insert(
            0, pl.DataFrame([[*header, *names]], orient="row").select(pl.all().name.prefix("\n"))
        )
    if formulas != "keep":
        escaped = [_escaped(part, features.numeric) for part in parts]
        if formulas is None and any(map(operator.is_not, parts, escaped)):
            say("Warning: put ' before text that a spreadsheet would run; see --formulas.")
        parts = escaped
    _write_text(parts, file, _delimiter(sheet.delimiter, suffix))


def write_graph(graph: Graph, file: BinaryIO, path: Path | None) -> None:
    """A line for each edge, or for .npy the neighbours, or for .npz a matrix of distances."""
    suffix = path.suffix.lower() if path else ""
    if suffix == ".npy":
        np.save(file, graph.indices)
        return
    if suffix == ".npz":
        with needs_extra("all", "a sparse .npz file"):
            from scipy.sparse import save_npz
        save_npz(file, graph.to_scipy())
        return
    rows = np.arange(len(graph), dtype=np.int32).repeat(graph.indices.shape[1])
    edges = pl.DataFrame(
        {"row": rows, "neighbor": graph.indices.ravel(), "distance": graph.distances.ravel()}
    )
    _write_numbers(edges, file, suffix)


def write_table(table: Table, file: BinaryIO, path: Path | None) -> None:
    _write_numbers(table.to_polars(), file, path.suffix.lower() if path else "")


def _write_numbers(rows: pl.DataFrame, file: BinaryIO, suffix: str) -> None:
    if suffix in PARQUET_SUFFIXES:
        rows.write_parquet(file)
    else:
        header = pl.DataFrame([rows.columns], orient="row")
        _write_text([header, *rows.iter_slices(_BATCH_ROWS)], file, _delimiter(None, suffix))


def _write_text(parts: list[pl.DataFrame], file: BinaryIO, delimiter: str) -> None:
    for part in parts:
        # Python does the writing, so that a full disk or a closed pipe is its usual error.
        text = io.BytesIO()
        part.write_csv(text, include_header=False, separator=delimiter)
        file.write(text.getbuffer())


def _delimiter(of_input: str | None, suffix: str) -> str:
    if suffix == ".tsv":
        return "\t"
    return "," if of_input is None or (suffix == ".csv" and of_input != ";") else of_input


def _printable(cells: pl.Series) -> pl.Series:
    """Lists of numbers become text like [1, 2]."""
    dtype = cells.dtype
    if isinstance(dtype, (pl.List, pl.Array)) and dtype.inner.is_numeric():
        texts = cells.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("null"))
        return ("[" + texts.list.join(", ") + "]").alias(cells.name)
    if dtype.is_nested() or dtype.is_extension() or dtype in (pl.Binary, pl.Duration):
        raise ValueError(f"column {cells.name!r} holds {dtype}, so it needs -o OUT.parquet")
    return cells


def _escaped(part: pl.DataFrame, numeric: Container[str]) -> pl.DataFrame:
    """The same object, if no cell needs an apostrophe."""
    for cells in part.get_columns():
        if cells.name in numeric or cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            continue
        text = cells.cast(pl.String)
        rows = text.str.contains(_FORMULA).arg_true()
        rows = rows.filter(~numbers.which_are_numbers(text[rows])) if len(rows) else rows
        if len(rows):
            part = part.with_columns(text.clone().scatter(rows, "'" + text[rows]))
    return part
