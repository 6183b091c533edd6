"""Which of a table's first records names the columns. A doubt is an error, never a guess."""

import re
from collections import Counter
from itertools import dropwhile, pairwise
from typing import NamedTuple

from .numbers import GAPS, is_number, unit_in

_YEARS = {str(year) for year in range(1800, 2200)}
_PLAIN = re.compile(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?")
#: From this many rows on, their range shows where a column's values lie.
_ROWS_FOR_A_RANGE = 30
_FEWEST_FOR_A_HABIT = 3


class Record(NamedTuple):
    line: int
    width: int
    #: The cells that are not blank, by position.
    cells: dict[int, str]


def find_header(sample: list[Record]) -> Record | None:
    """The first record that spans the table, unless it holds data."""
    rest = list(dropwhile(lambda r: r.width == 1 and not is_number(r.cells[0]), sample)) or sample
    # The last half shows what rows are like, but one odd row must not decide that.
    body = rest[min(len(rest) // 2, max(len(rest) - _FEWEST_FOR_A_HABIT, 1), len(rest) - 1) :]
    kinds = Counter((at, unit_in(cell)) for record in body for at, cell in record.cells.items())
    units = {at: unit for (at, unit), n in kinds.items() if unit is not None and 2 * n >= len(body)}
    filled = Counter(at for record in body for at in record.cells)
    used = {at for at, n in filled.items() if 2 * n >= len(body)}

    def numbers(record: Record) -> dict[int, str]:
        cells = record.cells.items()
        return {at: c.strip() for at, c in cells if at in units and unit_in(c) in ("", units[at])}

    def names(record: Record) -> set[str]:
        above_numbers = (record.cells.keys() & (units or used)) - numbers(record).keys()
        words = {record.cells[at].strip() for at in above_numbers}
        return {word for word in words if any(map(str.isalnum, word)) and word.lower() not in GAPS}

    def spans(record: Record) -> bool:
        is_wide = record.width > max(used, default=0)
        return is_wide and 2 * len(used & record.cells.keys()) > len(used)

    start = next((at for at, record in enumerate(sample) if spans(record)), 0)
    # Lines like "Exported,2024" span a narrow table too, but a blank line sets them apart.
    for at, (above, record) in enumerate(pairwise(sample), 1):
        if len(above.cells) > 2 or is_number(above.cells.get(0, "")) or not units:
            break
        is_apart = record.line > above.line + 1 or len(record.cells) > above.width
        if is_apart and spans(record) and names(record) and not numbers(record):
            start = at
            break
    first, *rows = sample[start:]
    values, below = numbers(first), [numbers(row) for row in rows]
    are_years = _are_years(values) and 2 * sum(map(_are_years, below)) < len(below)
    if names(first) or not units:
        n_numeric = max(len(units), 2)
        for above in sample[:start]:
            if len(above.cells) > 2 and sum(map(is_number, above.cells.values())) >= n_numeric:
                raise ValueError(
                    f"line {above.line} looks like data, but is above the header on line "
                    f"{first.line}: give --header-line N"
                )
        if not units and rows and _is_prose(first) and not _is_prose(rows[0]):
            raise ValueError(f"line {first.line} could be a title or names: give --header-line N")
        texts = Counter(item for row in rows for item in row.cells.items() if item[0] not in units)
        recurring = {cell for at, cell in first.cells.items() if texts[at, cell] > 1}
        n_fitting = sum(texts[item] > 1 for item in first.cells.items())
        if n_fitting + len(values) * (not are_years) < max(len(names(first) - recurring), 1):
            return first
    elif start > 0:
        above = sample[start - 1]
        if above.width == first.width and names(above):
            return above
        raise ValueError(
            f"line {above.line} has {len(above.cells)} of the {first.width} cells of line "
            f"{first.line}, which holds numbers, so the header is unclear: give --header-line N, "
            "and --delimiter ';' if this is one column with decimal commas"
        )
    elif not (are_years or _stand_out(values, below, len(first.cells))):
        return None
    raise ValueError(
        f"line {first.line} could be column names or data: give --header-line {first.line} "
        "or, if it is data, --header-line 0"
    )


def _is_prose(record: Record) -> bool:
    return record.width > 1 and all(cell[0] == " " for at, cell in record.cells.items() if at)


def _are_years(cells: dict[int, str]) -> bool:
    return bool(cells) and _YEARS.issuperset(cells.values())


def _stand_out(first: dict[int, str], rows: list[dict[int, str]], n_cells: int) -> bool:
    """Whether numbers are pandas' 0, 1, 2, a scale like 400, 410, 420, or unlike their columns."""
    if not rows or first in rows or len(set(first.values())) < len(first):
        return False

    def values(cells: list[str]) -> list[float]:
        # Rough, since the decimal mark is not yet known.
        plain = (cell.replace(",", ".") for cell in cells)
        return [float(cell) for cell in plain if _PLAIN.fullmatch(cell)]

    def is_scale(cells: dict[int, str]) -> bool:
        steps = [round(b - a, 9) for a, b in pairwise(values([*cells.values()]))]
        return len(steps) >= _FEWEST_FOR_A_HABIT and len(set(steps)) == 1 and steps[0] != 0

    def is_stranger(at: int) -> bool:
        column = [row[at] for row in rows if at in row]
        own, others = values([first[at]]), values(column)
        if not own or len(others) < 2:
            return False
        has_whole = any(cell.lstrip("-").isdecimal() for cell in column)
        if first[at].isdecimal() and not has_whole and len(others) > _FEWEST_FOR_A_HABIT:
            return True
        low, high = min(others), max(others)
        margin = (high - low or abs(high) or 1) * max(1, _ROWS_FOR_A_RANGE / len(others))
        return not low - margin <= own[0] <= high + margin

    counts = [*first.values()] == [str(at) for at in range(len(first))]
    return (
        (counts and len(first) >= min(n_cells, 2))
        or (is_scale(first) and not any(map(is_scale, rows)))
        or 2 * sum(map(is_stranger, first)) > len(first)
    )
