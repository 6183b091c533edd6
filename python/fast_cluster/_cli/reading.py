"""Reading the input, by its suffix."""

import json
import re
from argparse import Namespace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .._extras import needs_extra
from .._input.frames import pandas_index_names
from .header import Record, find_header
from .messages import counted, say
from .numbers import is_number
from .options import PARQUET_SUFFIXES, TEXT_OPTIONS
from .sheet import TEXT_KEY, Sheet, distinct
from .text import read_grid

#: Enough to outvote any title.
_SAMPLED_RECORDS, _SAMPLED_CELLS = 200, 100_000
#: These also apply to a text file's cells that were written to Parquet.
_CELL_OPTIONS = ["decimal", "date_format"]


def read_sheet(options: Namespace) -> Sheet:
    path = options.input
    readers = dict.fromkeys(PARQUET_SUFFIXES, _read_parquet)
    readers |= {".npy": _read_array, ".npz": _read_sparse}
    read = _read_parquet if path.is_dir() else readers.get(path.suffix.lower())
    if read:
        _refuse(options, [option for option in TEXT_OPTIONS if option not in _CELL_OPTIONS])
    sheet = read(path) if read else _read_table(options)
    if sheet.delimiter is None:
        _refuse(options, _CELL_OPTIONS)
    if not len(sheet.cells) and options.command != "predict":
        raise ValueError("the input has no rows of data")
    return sheet


def _refuse(options: Namespace, names: list[str]) -> None:
    for name in names:
        if getattr(options, name) is not None:
            flag = "--" + name.replace("_", "-")
            raise ValueError(f"{flag} is for text input, but {options.input} is not text")


def _read_parquet(path: Path) -> Sheet:
    with needs_extra("cli", "Parquet input"):
        import pyarrow as pa
        import pyarrow.parquet as pq

    def number_order(file: Path) -> list[str]:
        return [part.zfill(20) for part in re.split(r"(\d+)", str(file))]

    try:
        # An absolute path is never taken for the address of a remote store.
        dataset = pq.ParquetDataset(path.resolve(strict=True))
        parts = sorted(dataset.fragments, key=lambda part: number_order(part.path))
        if not parts:
            raise ValueError(f"{path} is a directory without Parquet files")
        for part in parts:
            if set(part.physical_schema.names) != set(parts[0].physical_schema.names):
                raise ValueError(f"{part.path} and {parts[0].path} have different columns")
        table = pa.concat_tables(part.to_table(dataset.schema) for part in parts)
    except pa.ArrowException as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}".split("\n")[0]) from None

    def series(name: str, column: pa.ChunkedArray) -> pl.Series:
        kind = column.type
        if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
            # Polars knows only the named time zones.
            column = column.cast(pa.timestamp(kind.unit, "UTC"))
        if not pa.types.is_dictionary(kind):
            return pl.Series(name, column)
        levels = column.combine_chunks().dictionary.cast(pa.string()).to_pylist()
        words = pl.Series(name, column.cast(kind.value_type).cast(pa.string()))
        return words.cast(pl.Enum(levels) if kind.ordered else pl.Categorical)

    cells = pl.DataFrame(list(map(series, distinct(table.column_names), table.columns)))
    metadata = table.schema.metadata or {}
    mark = (parts[0].metadata.metadata or {}).get(TEXT_KEY.encode())
    if text := _text_layout(mark, cells):
        table = table.replace_schema_metadata(metadata | {TEXT_KEY.encode(): mark})
        return Sheet(cells.cast(pl.String), table.column_names, text[0], index=text[1], table=table)
    index = pandas_index_names(metadata.get(b"pandas"))
    return Sheet(cells, table.column_names, index=distinct(index), table=table)


def _text_layout(mark: bytes | None, cells: pl.DataFrame) -> tuple[str, list[str]] | None:
    """The delimiter and the row labels of the text that this command turned into Parquet."""
    # Another program may have kept the mark, and added columns that text cannot hold.
    if not mark or not all(dtype == pl.String or dtype.is_numeric() for dtype in cells.dtypes):
        return None
    match json.loads(mark):
        case {"delimiter": str(delimiter), "index": list(index)}:
            return delimiter, index
    return None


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


def _read_sparse(path: Path) -> Sheet:
    with needs_extra("all", "a sparse .npz file"):
        from scipy.sparse import load_npz
    try:
        matrix = load_npz(path)
    except (ValueError, TypeError, KeyError, EOFError, NotImplementedError, BadZipFile):
        raise ValueError(f"{path} is not a matrix saved by scipy.sparse.save_npz") from None
    return Sheet(pl.DataFrame(height=matrix.shape[0]), None, matrix=matrix)


def _read_table(options: Namespace) -> Sheet:
    cells, widths, lines, delimiter = read_grid(options)
    kept = _rows_with_content(cells)
    kept = kept[: max(len(kept) - (options.footer or 0), 0)]
    if not len(kept):
        raise ValueError(f"the input is empty from line {lines[0]} on")
    sampled = kept[: min(_SAMPLED_RECORDS, 10 + _SAMPLED_CELLS // cells.width)]
    sample = [
        Record(lines[at], widths[at], {i: c for i, c in enumerate(row) if c and c.strip()})
        for at, row in zip(sampled, cells[sampled].rows(), strict=True)
    ]
    found = find_header(sample) if options.header_line is None else sample[0]
    if found is None or options.header_line == 0:
        header, n_labels, notes = None, 0, ["Found no header: the first line is data."]
        counts = np.bincount(widths[sampled])
        width = int(np.flatnonzero(counts == counts.max())[-1])
    else:
        position = sample.index(found)
        header = [cell or "" for cell in cells.row(int(kept[position]))[: found.width]]
        # NumPy writes its header as a comment.
        if delimiter == " " and header[0] == "#" and found.width > sample[-1].width:
            del header[0]
        # pandas and R write the row labels first, under blank names.
        kept, width, n_labels = kept[position + 1 :], len(header), min(found.cells)
        n_above = int(found.line) - 1
        notes = [f"Skipped {counted(n_above, 'line')} above the header."] if n_above else []
    if n_blank := len(kept) and kept[-1] - kept[0] + 1 - len(kept):
        notes.append(f"Left out {counted(n_blank, 'blank row')}.")
        if options.output and options.output.suffix.lower() == ".npy":
            say(f"Warning: the labels have no entry for {counted(n_blank, 'blank row')}.")
    rows = cells[kept] if n_blank or not len(kept) else cells.slice(kept[0], len(kept))
    if rows.width > width and len(long := _rows_with_content(rows[:, width:])):
        raise ValueError(
            f"line {lines[kept[long[0]]]} has {widths[kept[long[0]]]} cells, but the table has "
            f"{counted(width, 'column')}: put a cell that holds {delimiter!r} in quotes, or give "
            "--delimiter, --header-line or --footer"
        )
    rows = rows[:, :width]
    rows.columns = distinct(header or [""] * width)
    if options.quote is None:
        for row in np.flatnonzero(np.diff(lines)[kept] > 1).tolist():
            _refuse_swallowed_rows(rows.row(row), delimiter, lines[kept[row]])
    index = rows.columns[:n_labels]
    return Sheet(rows, header, delimiter, lambda row: f"line {lines[kept[row]]}", notes, index)


def _rows_with_content(cells: pl.DataFrame) -> NDArray[np.intp]:
    """Those with more than spaces and dashes, which rule off a header."""
    is_blank = ~pl.all().str.contains(r"[^\s-]").fill_null(False)
    # Few rows start with a blank, and only those need a look at their other cells.
    maybe = cells[:, :1].select(is_blank).to_series()
    blank = maybe.arg_true().filter(cells.filter(maybe).select(pl.all_horizontal(is_blank))[:, 0])
    return np.delete(np.arange(len(cells)), blank.to_numpy())


def _refuse_swallowed_rows(row: tuple[str | None, ...], delimiter: str, line: int) -> None:
    """Two stray quotes, as in "Heroes and 12", make one valid cell of the rows between them."""
    cells = [c if "\n" in c else c.replace(delimiter, "") for c in (cell or "" for cell in row)]
    parts = [part.split(delimiter) for part in delimiter.join(cells).split("\n") if part]
    if len(parts) > 1 and len(row) > 1 and all(len(part) == len(row) for part in parts):
        numeric = [at for at, cell in enumerate(cells) if is_number(cell)]
        if all(is_number(parts[0][at]) and is_number(parts[-1][at]) for at in numeric):
            raise ValueError(
                f"line {line} opens a quote around what look like {len(parts)} rows: give "
                "--quote none if they are rows, or --quote double if they are one cell"
            )
