"""Text to cells, kept as typed. Polars splits the rows, and CleverCSV sniffs uneven ones."""

import bz2
import gzip
import lzma
import re
import sys
import zlib
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .numbers import is_number

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
#: Where a semicolon and a comma fit equally, the comma is a decimal mark.
_DELIMITERS = "\t;|,"
_QUOTED = '"(?:[^"]|"")*"'
_SAMPLED_LINES, _SAMPLED_CHARACTERS = 100, 2**14


class Grid(NamedTuple):
    """Every record, blank ones included, padded with nulls to the widest."""

    cells: pl.DataFrame
    #: How many cells each record was written with.
    widths: NDArray[np.intp]
    #: The line on which each record starts, and then the line after the last.
    lines: NDArray[np.intp]
    delimiter: str


def _read_text(path: Path, encoding: str) -> str:
    is_piped = str(path) == "-"
    if is_piped and (sys.stdin is None or sys.stdin.isatty()):
        raise ValueError("no input: name a file, or pipe a table to standard input")
    opener = _OPENERS.get(path.suffix.lower(), open)
    advice = (
        "give --encoding, such as cp1252 or utf-16. Other than text, only files named .gz, .bz2, "
        ".xz, .parquet, .npy or .npz are read"
    )
    try:
        with sys.stdin.buffer if is_piped else opener(path, "rb") as file:
            text: str = file.read().decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not {error.encoding} text: {advice}") from None
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}") from None
    if "\0" in text[:4]:
        raise ValueError(f"line 1 is not text: {advice}")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_grid(options: Namespace) -> Grid:
    """The records from ``--header-line`` on. Lines count from 1."""
    text = _read_text(options.input, options.encoding or "utf-8-sig")
    first_line, delimiter = options.header_line or 1, options.delimiter
    if declared := re.match(r'"?sep=([ -~\t])"?\n', text, re.IGNORECASE):
        first_line, delimiter = max(first_line, 2), delimiter or declared[1]
    text = "".join(text.split("\n", first_line - 1)[first_line - 1 :])
    delimiter = delimiter or _sniff(text)
    text = _standardized(text, delimiter, options.quote != "none")
    data = (text if text.endswith("\n") else text + "\n").encode()
    del text
    widths, lines = _measure(data, delimiter)
    lines += first_line
    if widths.max() * len(widths) > max(20 * len(data), 10**7):
        raise ValueError(f"line {lines[widths.argmax()]} has far more cells than the others")
    # Polars would try to unpack text that starts like x^n.
    is_like_zlib = data.startswith((b"x\x01", b"x^", b"x\xda"))
    cells = pl.read_csv(
        b"\n" * is_like_zlib + data,
        skip_lines=int(is_like_zlib),
        has_header=False,
        separator=delimiter,
        schema=dict.fromkeys(map(str, range(widths.max())), pl.String),
        missing_columns="insert",
    )
    if len(cells) != len(widths):
        raise ValueError(f"{len(widths):,} records were counted, but {len(cells):,} were read")
    return Grid(cells, widths, lines, delimiter)


def _measure(data: bytes, delimiter: str) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The records' widths and their lines from 0, neither of which Polars tells."""
    marks = data.translate(None, bytes(set(range(256)) - set(f'"\n{delimiter}'.encode())))
    parts = (b"\n" + marks).replace(b'""', b"").split(b'"')
    parts[1::2] = [b"\r" * quoted.count(b"\n") for quoted in parts[1::2]]
    codes = np.frombuffer(b"".join(parts), np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    breaks = np.searchsorted(np.flatnonzero(codes == ord("\r")), ends)
    return np.diff(ends - breaks), np.arange(len(ends)) + breaks


def _sniff(text: str) -> str:
    head = text[: text.find("\n", _SAMPLED_CHARACTERS) + 1 or None]
    lines = [line for line in head.split("\n") if line.strip()][:_SAMPLED_LINES]
    bare = re.sub(_QUOTED, "", "\n".join(lines))
    present = [delimiter for delimiter in _DELIMITERS if delimiter in bare]
    body = lines[len(lines) // 2 :]
    if 2 * sum(_is_spaced(line, bool(present)) for line in body) > len(body):
        # Spaces are never taken for the delimiter unasked, since 100 200 is also one number.
        raise ValueError(
            "the cells seem to be separated by spaces: give --delimiter space or, if each line is "
            "one cell, --delimiter ';'"
        )
    for delimiter in present:
        if len({line.count(delimiter) for line in bare.split("\n")}) == 1:
            return delimiter
    # Only for uneven lines, since the import takes as long as reading a million rows.
    import clevercsv

    dialect = clevercsv.Detector().detect("\n".join(lines).replace("\0", ""), present)
    if dialect is None and present:
        raise ValueError("the delimiter is unclear: give --delimiter")
    # In a single column, a comma can only be part of a cell.
    return (dialect and dialect.delimiter) or (";" if "," in text else ",")


def _is_spaced(line: str, has_delimiter: bool) -> bool:
    words = [word for word in line.split(" ") if word]
    numbers = sum(is_number(word) and "," not in (word[0], word[-1]) for word in words)
    return len(words) > 1 and numbers >= (len(words) if has_delimiter else 1)


def _standardized(text: str, delimiter: str, has_quotes: bool) -> str:
    """The text in RFC 4180: quotes count only around a whole cell, and any other is its text."""
    if delimiter == " " and any(run in f"\n{text}\n" for run in ("\t", "  ", " \n", "\n ")):
        word = rf"[ \t]*({_QUOTED}|[^ \t\n]+)[ \t]*"
        text = (pl.Series([text]).str.replace_all(word, "$1 ")[0] + "\n").replace(" \n", "\n")
    ends = rf"\x{ord(delimiter):02x}\n"
    cell = f'(?:{_QUOTED}|[^"{ends}]*)'
    standard = rf"\A{cell}(?:[{ends}]{cell})*\z"
    if '"' not in text or (has_quotes and pl.Series([text]).str.contains(standard)[0]):
        return text
    pad = "" if delimiter == " " else " *+"
    whole = f'{pad}("(?:[^"]++|"")*+"){pad}(?![^{ends}])' if has_quotes else "(?!)()"
    return re.sub(
        f'(?<![^{ends}])(?:{whole}|[^"{ends}]*+"[^{ends}]*+)',
        lambda found: found[1] or '"' + found[0].replace('"', '""') + '"',
        text,
    )
