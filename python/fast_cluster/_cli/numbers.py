"""Numbers as people write them, with either decimal mark, grouped thousands and a unit."""

import re
from collections import Counter
from typing import NamedTuple

import polars as pl

#: How a missing value is spelled, in lower case.
GAPS = (
    "",
    "na",
    "n/a",
    "#n/a",
    "#na",
    "nan",
    "nat",
    "<na>",
    "null",
    "none",
    "?",
    "-",
    "--",
    ".",
    "\\n",
)
_SPACERS = " '\u00a0\u2009\u202f\u2019"
_MINUS = "\u2212"
_OTHER = {".": ",", ",": "."}
#: Most columns show their decimal mark in their first cells, which saves a pass over the rest.
FIRST_CELLS = 500
#: Enough cells to tell what kind a column is.
_HEAD = 100


def _pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_SPACERS}][0-9]{{3}})+"
    digits = f"(?:(?:[0-9]+|{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return f"^[-+{_MINUS}]?{digits}(?:[eE][-+]?[0-9]+)?$"


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER}
_NUMBER = re.compile("|".join(_PATTERNS.values()))


_CURRENCIES = "[A-Z]{0,2}[$\xa2-\xa5\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr|Rs"
#: Units that need no space before them, unlike the letters of 12A or 3rd. Any word may follow one.
_UNITS = (
    f"{_CURRENCIES}|[%\u2030]|[\xb0\xba] ?[CF]?|[kKM]|[nu\xb5mck]?m[23\xb2\xb3]?|[\xb5mk]?g|"
    "[mcd]?[lL]|[nm]?s|min|h|km/h|m/s|mph|ft|in|mi|lbs?|oz|[kMGT]i?B|[kMG]?(?:Hz|Wh?|Pa)|k?cal|px|"
    "(?:second|minute|hour|day|week|month|year|yr)s?"
)
_AMOUNT = re.compile(
    rf"([-+{_MINUS}]?)(?:({_CURRENCIES})\s?)?([-+{_MINUS}]?[.,]?[0-9](?:[0-9.,{_SPACERS}]*[0-9])?)"
    rf"(?:\s?({_UNITS})|\s([^\W\d_][\w/.]{{0,11}}))?"
)
_IN_BRACKETS = r"^\((.*)\)$"


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell.strip()) is not None


def unit_in(cell: str) -> str | None:
    """The unit or currency of a number, which may be empty, and None for any other cell."""
    if is_number(cell):
        return ""
    found = _AMOUNT.fullmatch(re.sub(_IN_BRACKETS, r"-\1", cell.strip()))
    unit = found and is_number(found[3]) and " ".join(filter(None, found.group(2, 4, 5)))
    return re.sub("(?<=..)s$", "", unit) if unit else None


def head_of(cells: pl.Series) -> list[str]:
    """The first cells that are not missing."""
    head = [cell.strip() for cell in cells.head(_HEAD).to_list() if cell]
    if len(head) < _HEAD < len(cells) or not set(map(str.lower, head)).isdisjoint(GAPS):
        return cells.filter(~gaps_in(cells)).head(_HEAD).str.strip_chars().to_list()
    return head


def unit_of(head: list[str]) -> str | None:
    """The commonest unit, if known units fill half the cells, or one word follows in all."""
    if all(map(_NUMBER.match, head)):
        return None
    units = Counter(map(unit_in, head))
    known = Counter({u: n for u, n in units.items() if u and re.fullmatch(_UNITS, u.split()[0])})
    if known and 2 * known.total() >= units.total():
        return known.most_common(1)[0][0]
    return next(iter(units)) or None if len(units) == 1 else None


def without_unit(cells: pl.Series, unit: str | None) -> pl.Series:
    """The numbers of the cells in this unit, and null for others. Accounts write -5 as (5)."""
    if unit is None:
        return cells
    cells = cells.str.strip_chars().str.replace(_IN_BRACKETS, "-$1")
    for part in unit.split():
        pattern = rf"\s?{pl.escape_regex(part)}{'s?' * (len(part) > 1)}\s?"
        lacks_it = ~cells.str.contains(pattern).fill_null(False)
        cells = cells.str.replace(pattern, "").set(lacks_it, None)
    return cells


def which_are_numbers(cells: pl.Series) -> pl.Series:
    """Also those with a known unit, and infinities."""
    amount = rf"[-+]?(?:{_CURRENCIES})?\s?[0-9.,{_SPACERS}]+\s?(?:{_UNITS})?"
    return cells.str.strip_chars().str.contains(
        f"{_NUMBER.pattern}|^(?:{amount}|[-+](?i:inf|infinity|nan))$"
    )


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
    """The cells as numbers, with null for any that is not a finite one."""
    values = cells.cast(pl.Float64, strict=False) if mark == "." else None
    if values is None or values.null_count() > cells.null_count():
        is_valid = cells.str.contains(rf"^\s*{_PATTERNS[mark][1:-1]}\s*$")
        if not is_valid.any():
            return cells.clear(len(cells)).cast(pl.Float64)
        cells = cells.str.strip_chars()
        plain = dict.fromkeys(_OTHER[mark] + _SPACERS, "") | {mark: ".", _MINUS: "-"}
        cells = (cells if is_valid.all() else cells.set(~is_valid, None)).str.replace_many(plain)
        values = cells.cast(pl.Float64, strict=False)
    values = finite(values)
    # Floats would lose the last digits of such integers.
    if any(isinstance(end, float) and abs(end) >= 2**53 for end in (values.min(), values.max())):
        for dtype in pl.Int64, pl.UInt64, pl.Int128:
            if (whole := cells.cast(dtype, strict=False)).count() == values.count():
                return whole
    return values


def finite(values: pl.Series) -> pl.Series:
    if not values.dtype.is_float() or (is_finite := values.is_finite()).all():
        return values
    return values.set(~is_finite, None)


def gaps_in(cells: pl.Series) -> pl.Series:
    """Which cells are missing values."""
    if cells.dtype == pl.String:
        return cells.str.strip_chars().str.to_lowercase().is_in(GAPS).fill_null(True)
    if isinstance(cells.dtype, pl.Array):
        flat = gaps_in(cells.arr.explode(keep_nulls=False)).to_numpy()
        gaps = cells.is_null().to_numpy(writable=True)
        gaps[~gaps] = flat.reshape(-1, cells.dtype.size).any(axis=1)
        return pl.Series(gaps)
    return cells.is_nan().fill_null(True) if cells.dtype.is_float() else cells.is_null()
