"""Where the table is in a text file: its delimiter, its header and its width."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile, islice, pairwise
from typing import NamedTuple

from .first_line import is_name, may_be_data, may_be_names, may_be_title
from .numbers import is_number

#: In order of preference: where a semicolon and a comma fit equally, the comma is a decimal mark.
_DELIMITERS = "\t;|,"
#: Enough records to outvote any title, and few enough to parse once for each delimiter.
_SAMPLED_RECORDS = 200
#: The last half of them shows what the rows are like, but one odd row must not decide that.
_FEWEST_VOTES = 3
_LONGEST_CELL = 2**31 - 1


class Record(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell.strip()]


class Layout(NamedTuple):
    delimiter: str
    header: Record | None
    #: The line on which the rows start, from 1.
    first_line: int
    width: int


def _lines(text: str, first_line: int) -> Iterator[str]:
    return (found[0] for found in islice(re.finditer(r".*\n|.+", text), first_line - 1, None))


def without_footer(text: str, n_lines: int) -> str:
    """The text less its last lines, of which blank ones and those of empty cells do not count."""
    end = len(text)
    while n_lines and end:
        start = text.rfind("\n", 0, end - 1) + 1
        n_lines -= bool(text[start:end].strip(f' "\n{_DELIMITERS}'))
        end = start
    return text[:end]


def records(text: str, delimiter: str, first_line: int = 1) -> Iterator[Record]:
    """The records from a line on, blank ones included."""
    csv.field_size_limit(_LONGEST_CELL)
    ended = False

    def lines() -> Iterator[str]:
        nonlocal ended
        yield from _lines(text, first_line)
        ended = True

    # Spaces are dropped only where they hide an opening quote, so that other cells stay as typed.
    spaced = delimiter == " " or f'{delimiter} "' in text[:65536]
    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=spaced)
    line = first_line
    for cells in reader:
        if ended:
            raise UnclosedQuoteError(f"line {line} opens a quote that is never closed")
        yield Record(line, cells[:-1] if delimiter == " " and cells[-1:] == [""] else cells)
        line = first_line + reader.line_num


class UnclosedQuoteError(ValueError):
    """A quote swallowed the rest of the file."""


def find_layout(text: str, delimiter: str | None, header_line: int | None) -> Layout:
    """``header_line`` is 0 for a file without a header, and None to look for one."""
    declared = re.match(r'"?sep=([ -~\t])"?\n', text, re.IGNORECASE)
    start = max(header_line or 1, 2 if declared else 1)
    delimiter = delimiter or (declared[1] if declared else _find_delimiter(text, start))
    sample = _sample(text, delimiter, start)
    if not sample:
        raise ValueError("the input is empty" if start == 1 else f"line {start} starts no table")
    header = _find_header(sample) if header_line is None else sample[0]
    if header is None or header_line == 0:
        return Layout(delimiter, None, sample[0].line, _usual_width(sample)[0])
    # NumPy writes its header as a comment.
    if delimiter == " " and header.cells[0] == "#" and len(header.cells) > _usual_width(sample)[0]:
        header = Record(header.line, header.cells[1:])
    next_line = header.line + 1 + sum(cell.count("\n") for cell in header.cells)
    return Layout(delimiter, header, next_line, len(header.cells))


def _sample(text: str, delimiter: str, start: int) -> list[Record]:
    return list(islice((r for r in records(text, delimiter, start) if r.filled), _SAMPLED_RECORDS))


def _below_notes(sample: list[Record]) -> list[Record]:
    """Without the first lines of one cell, which may outnumber the rows of a short table."""
    rest = list(dropwhile(lambda r: len(r.cells) == 1 and not is_number(r.cells[0]), sample))
    return rest or sample


def _usual_width(sample: list[Record]) -> tuple[int, int]:
    """The commonest number of cells, and how many records have it."""
    counts = Counter(len(record.cells) for record in _below_notes(sample))
    return max(counts.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _find_delimiter(text: str, start: int) -> str:
    def regular_records(delimiter: str) -> int:
        if delimiter not in text[: 2**20]:
            return 0
        try:
            width, count = _usual_width(_sample(text, delimiter, start))
        except UnclosedQuoteError:
            return 1
        return count if width > 1 else 0

    scores = {delimiter: regular_records(delimiter) for delimiter in _DELIMITERS}
    _refuse_spaces(text, start, has_delimiter=any(scores.values()))
    if any(scores.values()):
        return max(scores, key=scores.__getitem__)
    # One column, in which a comma can only be part of a cell.
    return ";" if "," in text else ","


def _refuse_spaces(text: str, start: int, *, has_delimiter: bool) -> None:
    """Spaces are never taken for the delimiter unasked, since 100 200 is also one number."""

    def is_spaced(line: str) -> bool:
        words = [word for word in line.split(" ") if word]
        numbers = sum(is_number(word) and "," not in (word[0], word[-1]) for word in words)
        return len(words) > 1 and numbers >= (len(words) if has_delimiter else 1)

    lines = [line for line in islice(_lines(text, start), _SAMPLED_RECORDS) if line.strip()]
    body = [line.rstrip("\n") for line in lines[len(lines) // 2 :]]
    if 2 * sum(map(is_spaced, body)) > len(body):
        raise ValueError(
            "the cells seem to be separated by spaces: give --delimiter space or, if each line is "
            "one cell, --delimiter ';'"
        )


def _find_header(sample: list[Record]) -> Record | None:
    """The first record that spans the table, unless it holds data."""
    body = _below_notes(sample)
    body = body[min(len(body) // 2, max(len(body) - _FEWEST_VOTES, 1), len(body) - 1) :]
    used = _usual_columns(body, [record.filled for record in body])
    numeric = _usual_columns(body, [_numeric_cells(record) for record in body])

    def spans(record: Record) -> bool:
        is_wide = len(record.cells) > max(used, default=0)
        return is_wide and 2 * len(used.intersection(record.filled)) > len(used)

    def names_numbers(record: Record) -> bool:
        return any(is_name(record.cells[column]) for column in numeric.intersection(record.filled))

    at = next((at for at, record in enumerate(sample) if spans(record)), 0)
    # Lines like "Exported,2024" span a narrow table too, but a blank line sets them apart.
    for after, (above, record) in enumerate(pairwise(sample), 1):
        if len(above.filled) > 2 or is_number(above.cells[0]):
            break
        is_apart = record.line > above.line + 1 or len(record.filled) > len(above.cells)
        if is_apart and spans(record) and names_numbers(record) and not _numeric_cells(record):
            at = after
            break
    first, rows = sample[at], [record.cells for record in sample[at + 1 :]]
    doubt = ValueError(
        f"line {first.line} could be column names or data: give --header-line {first.line} "
        "or, if it is data, --header-line 0"
    )
    if not numeric or names_numbers(first):
        for above in sample[:at]:
            if len(above.filled) > 2 and len(_numeric_cells(above)) >= max(len(numeric), 2):
                raise ValueError(
                    f"line {above.line} looks like data, but is above the header on line "
                    f"{first.line}: give --header-line N"
                )
        if may_be_data(first.cells, rows, numeric):
            raise doubt
        # Above numbers, a real header that is taken for data shows as a stray word.
        if not numeric and may_be_title(first.cells, rows):
            raise ValueError(
                f"line {first.line} could be a title or column names: give --header-line N"
            )
        return first
    if at > 0:
        above = sample[at - 1]
        if len(above.cells) == len(first.cells) and names_numbers(above):
            return above
        raise ValueError(
            f"line {above.line} has {len(above.filled)} of the {len(first.cells)} cells of line "
            f"{first.line}, which holds numbers, so the header is unclear: give --header-line N, "
            "and --delimiter ';' if this is one column with decimal commas"
        )
    if may_be_names(first.cells, rows, numeric):
        raise doubt
    return None


def _numeric_cells(record: Record) -> list[int]:
    return [column for column, cell in enumerate(record.cells) if is_number(cell)]


def _usual_columns(body: list[Record], columns: list[list[int]]) -> set[int]:
    counts = Counter(column for row in columns for column in row)
    return {column for column, count in counts.items() if 2 * count >= len(body)}
