"""Writing the rows back with their clusters."""

import io
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from .._types import Labels
from . import numbers
from .columns import LABEL_COLUMN
from .messages import say
from .options import PARQUET_SUFFIXES
from .reading import Sheet, distinct

_FORMULA = r"^\s*[-=+@][\s\S]"
#: Rows formatted at a time: enough to keep every core busy, and little memory.
_BATCH_ROWS = 200_000


def write_rows(
    sheet: Sheet, labels: Labels, file: BinaryIO, path: Path | None, formulas: str | None
) -> None:
    """The format follows the suffix of ``path``, and is otherwise text."""
    suffix = path.suffix.lower() if path else ""
    if suffix == ".npy":
        np.save(file, labels)
        return
    name = distinct([*sheet.cells.columns, LABEL_COLUMN])[-1]
    if name != LABEL_COLUMN:
        say(f"Warning: the input has a column {LABEL_COLUMN!r}, so the new one is {name!r}.")
    rows = sheet.cells.hstack([pl.Series(name, labels)])
    if suffix in PARQUET_SUFFIXES:
        if sheet.delimiter is None and sheet.header:
            rows.columns = [*sheet.header, name]
        rows.write_parquet(file)
        return
    for column, dtype in rows.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise ValueError(f"column {column!r} holds {dtype}, so it needs -o OUT.parquet")
    parts = [rows[start : start + _BATCH_ROWS] for start in range(0, len(rows), _BATCH_ROWS)]
    if sheet.header or sheet.delimiter is None:
        names = [typed or None for typed in sheet.header or sheet.cells.columns]
        parts.insert(0, pl.DataFrame([[*names, name]], orient="row"))
    # Text that came as text is passed on as typed. Text from a typed file must not become code.
    if formulas == "escape" or (formulas is None and sheet.delimiter is None):
        escaped = [pl.DataFrame([_escaped(column) for column in part]) for part in parts]
        if formulas is None and not all(map(pl.DataFrame.equals, parts, escaped)):
            say("Warning: put ' before text that a spreadsheet would run; see --formulas.")
        parts = escaped
    delimiter = _delimiter(sheet.delimiter, suffix)
    for part in parts:
        # Python does the writing, so that a full disk or a closed pipe is its usual error.
        text = io.BytesIO()
        part.write_csv(text, include_header=False, separator=delimiter)
        file.write(text.getbuffer())


def _delimiter(of_input: str | None, suffix: str) -> str:
    if suffix == ".tsv":
        return "\t"
    return "," if of_input is None or (suffix == ".csv" and of_input != ";") else of_input


def _escaped(cells: pl.Series) -> pl.Series:
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells
    text = cells.cast(pl.String)
    is_formula = text.str.contains(_FORMULA) & ~numbers.which_are_numbers(text)
    if not is_formula.any():
        return cells
    return ("'" + text).zip_with(is_formula.fill_null(False), text).alias(cells.name)
