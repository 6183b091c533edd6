"""Numbers as people write them, with either decimal mark and any grouping of thousands."""

import re
from typing import NamedTuple

import polars as pl

#: How a missing value is spelled, in lower case.
GAPS = ("", "na", "n/a", "#n/a", "nan", "null")
_SPACERS = " '\u00a0\u2009\u202f\u2019"
_MINUS = "\u2212"
_OTHER = {".": ",", ",": "."}
#: Most columns show their decimal mark in their first cells, which saves a pass over the rest.
FIRST_CELLS = 500


def _pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_SPACERS}][0-9]{{3}})+"
    digits = f"(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return f"^[-+{_MINUS}]?{digits}(?:[eE][-+]?[0-9]+)?$"


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER}
_NUMBER = re.compile("|".join(_PATTERNS.values()))


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell.strip()) is not None


def which_are_numbers(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.contains(_NUMBER.pattern)


class Spelling(NamedTuple):
    """What a column's own cells say about its decimal mark."""

    mark: str | None = None
    #: Without a mark: the first row that reads both ways, like 1,234.
    doubtful_row: int | None = None


def spelling_of(cells: pl.Series) -> Spelling:
    for part in cells.head(FIRST_CELLS), cells:
        has_mark = part.str.contains("[.,]")
        marked = part.filter(has_mark).str.strip_chars()
        point, comma = (marked.str.contains(pattern) for pattern in _PATTERNS.values())
        only_point, only_comma = (point & ~comma).sum(), (comma & ~point).sum()
        # A few numbers among words say nothing about the file.
        if 2 * (point | comma).sum() < len(marked):
            continue
        if only_point or only_comma:
            return Spelling("." if only_point >= only_comma else ",")
    both = has_mark.arg_true().filter(point & comma)
    return Spelling(None, both[0] if len(both) else None)


def parse(cells: pl.Series, mark: str) -> pl.Series:
    """The cells as floats, with null for any that is not a finite number."""
    values = cells.cast(pl.Float64, strict=False) if mark == "." else None
    if values is None or values.null_count() > cells.null_count():
        cells = cells.str.strip_chars()
        is_valid = cells.str.contains(_PATTERNS[mark])
        plain = dict.fromkeys(_OTHER[mark] + _SPACERS, "") | {mark: ".", _MINUS: "-"}
        valid = cells if is_valid.all() else cells.set(~is_valid, None)
        values = valid.str.replace_many(plain).cast(pl.Float64, strict=False)
    return finite(values)


def finite(values: pl.Series) -> pl.Series:
    if not values.dtype.is_float() or (is_finite := values.is_finite()).all():
        return values
    return values.set(~is_finite, None)


def gaps_in(cells: pl.Series) -> pl.Series:
    """Which cells are missing values."""
    if cells.dtype == pl.String:
        return cells.str.strip_chars().str.to_lowercase().is_in(GAPS).fill_null(True)
    return cells.is_nan().fill_null(True) if cells.dtype.is_float() else cells.is_null()
