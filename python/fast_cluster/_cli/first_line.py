"""Whether a table's first line, taken for names or for data, could well be the other.

``numeric`` holds the positions of the columns in which most of the other ``rows`` have numbers.
"""

from contextlib import suppress
from itertools import pairwise

from .numbers import GAPS, is_number

_YEARS = range(1800, 2200)
#: From this many rows on, their range shows where a column's values lie.
_ROWS_FOR_A_RANGE = 30
_FEWEST_FOR_A_HABIT = 3


def is_name(cell: str) -> bool:
    """Whether a cell above numbers is more than a gap or a mark like ``?``."""
    return any(map(str.isalnum, cell)) and not is_number(cell) and cell.strip().lower() not in GAPS


def may_be_data(first: list[str], rows: list[list[str]], numeric: set[int]) -> bool:
    """For a line with words above numbers: whether as many of its cells fit their columns."""
    numbers = _numbers(first, numeric)
    fitting = 0 if _are_years(numbers, rows) else len(numbers)
    names = set()
    for at, cell in enumerate(map(str.strip, first)):
        if at not in numeric and _column(rows, at).count(cell) > 1:
            fitting += 1
        elif is_name(cell) and (at in numeric or not numeric):
            names.add(cell)
    return fitting >= max(len(names), 1)


def may_be_names(first: list[str], rows: list[list[str]], numeric: set[int]) -> bool:
    """For a line with numbers above numbers: whether it is unlike the rows."""
    numbers = _numbers(first, numeric)
    if not rows or first in rows or len(set(numbers.values())) < len(numbers):
        return False
    strangers = sum(_is_stranger(cell, _column(rows, at)) for at, cell in numbers.items())
    return (
        _are_positions(first)
        or _are_years(numbers, rows)
        or (_is_scale(first) and not any(map(_is_scale, rows)))
        or 2 * strangers > len(numbers)
    )


def may_be_title(first: list[str], rows: list[list[str]]) -> bool:
    """Prose has a space after each comma, which the next line lacks."""

    def is_prose(cells: list[str]) -> bool:
        return len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])

    return bool(rows) and is_prose(first) and not is_prose(rows[0])


def _numbers(cells: list[str], numeric: set[int]) -> dict[int, str]:
    return {at: cell.strip() for at, cell in enumerate(cells) if at in numeric and is_number(cell)}


def _column(rows: list[list[str]], at: int) -> list[str]:
    return [cell for row in rows if at < len(row) and (cell := row[at].strip())]


def _values(cells: list[str]) -> list[float]:
    """Rough, since the decimal mark is not yet known."""
    values = []
    for cell in filter(is_number, cells):
        with suppress(ValueError):
            values.append(float(cell.replace(",", ".")))
    return values


def _are_positions(cells: list[str]) -> bool:
    """The 0, 1, 2 that pandas writes for columns without names."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    numbers = list(filter(is_number, filled))
    is_count = numbers == [str(at) for at in range(len(numbers))]
    return is_count and (len(numbers) > 1 or numbers == filled)


def _are_years(numbers: dict[int, str], rows: list[list[str]]) -> bool:
    """Years, above rows that mostly hold something else."""

    def all_years(cells: dict[int, str]) -> bool:
        are_years = (len(c) == 4 and c.isdecimal() and int(c) in _YEARS for c in cells.values())
        return bool(cells) and all(are_years)

    alike = (all_years(_numbers(row, set(numbers))) for row in rows)
    return all_years(numbers) and 2 * sum(alike) < len(rows)


def _is_scale(cells: list[str]) -> bool:
    """Equal steps, like wavelengths or the numbers of questions."""
    steps = [round(b - a, 9) for a, b in pairwise(_values(cells))]
    return len(steps) >= _FEWEST_FOR_A_HABIT and len(set(steps)) == 1 and steps[0] != 0


def _is_stranger(cell: str, column: list[str]) -> bool:
    """A whole number above fractions, or any number far outside the range below it."""
    own, values = _values([cell]), _values(column)
    if not own or len(values) < 2:
        return False
    has_whole = any(other.lstrip("-").isdecimal() for other in column)
    if cell.isdecimal() and not has_whole and len(values) > _FEWEST_FOR_A_HABIT:
        return True
    low, high = min(values), max(values)
    margin = (high - low or abs(high) or 1) * max(1, _ROWS_FOR_A_RANGE / len(values))
    return not low - margin <= own[0] <= high + margin
