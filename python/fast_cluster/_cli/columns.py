"""Choosing the columns to cluster on, and reading their values."""

import csv
import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property

import polars as pl

from .._input.values import plain
from . import numbers
from .messages import counted, listed
from .reading import Sheet

LABEL_COLUMN = "cluster"
_TOTAL = re.compile(r"\W*(grand |sub)?(totals?|totale|totaal|sum|summe|suma|gesamt)\b", re.I)
#: With fewer rows, a last row can be the sum of the others, or all words differ, by chance.
_FEWEST_ROWS_FOR_A_PATTERN = 6
#: Shorter numbers of one width, like 07 and 12, are as likely to be amounts.
_SHORTEST_CODE = 4
_DATE = r"^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T\s]|$)"
_REMEDY = "Correct it, or choose other columns with --columns or --exclude"
_TRUTHS = {"true": 1.0, "false": 0.0}


class Columns:
    """The columns of a sheet as numbers or categories."""

    def __init__(self, sheet: Sheet, decimal: str | None) -> None:
        self._sheet = sheet
        self._cells = sheet.cells
        self._decimal = decimal
        self._numbers: dict[str, pl.Series] = {}

    def find_all(self, names: str | None) -> list[str]:
        """The columns that a comma-separated option names."""
        if names in self._cells.columns:
            return [names]
        return [self.find(name) for name in next(csv.reader([names or ""]))]

    def find(self, name: str) -> str:
        """The column of this name, or else the only one that differs in case or outer spaces."""
        if name in self._cells:
            return name
        alike = [other for other in self._cells.columns if _folded(other) == _folded(name)]
        if len(alike) != 1:
            raise ValueError(f"the input has no column {name!r}: it has {listed(self.names)}")
        return alike[0]

    @property
    def names(self) -> list[str]:
        return self._cells.columns

    def why_skipped(self, name: str, *, mixed: bool, with_dates: bool) -> str | None:
        """Why a column is not used by default. ``mixed`` is for methods that take categories."""
        cells = self._cells[name]
        if re.fullmatch(rf"{LABEL_COLUMN}(_\d+)?", name):
            return "earlier clusters"
        if self._sheet.is_index(name):
            return "row labels"
        if self.is_numeric(name, with_gaps=mixed) or (with_dates and self.holds_dates(name)):
            return None
        if numbers.gaps_in(cells).all():
            return "empty"
        if cells.dtype.is_nested() or (cells.dtype != pl.String and not mixed):
            return "mostly empty" if cells.dtype.is_numeric() else str(cells.dtype.base_type())
        if mixed:
            is_long = len(cells) >= _FEWEST_ROWS_FOR_A_PATTERN
            is_label = cells.dtype == pl.String and is_long and cells.is_unique().all()
            return "different in every row" if is_label else None
        if self._holds_codes(name):
            return "codes with leading zeros"
        if self._truths(name) is not None:
            return "Boolean"
        return "mostly empty" if self.is_numeric(name, with_gaps=True) else "text"

    def is_numeric(self, name: str, *, with_gaps: bool) -> bool:
        """Whether numbers fill half the column, or ``with_gaps`` half of what is not missing."""
        cells = self._cells[name]
        is_text = self._sheet.delimiter is not None
        if self._holds_codes(name) if is_text else not cells.dtype.is_numeric():
            return False
        count = self._parsed(name).count()
        if count == 0 or 2 * count >= len(cells):
            return count > 0
        return with_gaps and _fills_half(count, cells)

    def holds_dates(self, name: str) -> bool:
        """Whether text like a date fills half of what is not missing."""
        cells = self._cells[name]
        count = 0 if self._sheet.delimiter is None else cells.str.contains(_DATE).sum()
        return _fills_half(count, cells)

    def counts_rows(self, name: str) -> bool:
        values = self._parsed(name)
        return len(values) > 2 and values[0] in (0, 1) and bool((values.diff() == 1).all())

    def as_numbers(self, name: str, *, with_gaps: bool = False) -> pl.Series:
        """The column's numbers. Any other cell is an error that says where it is."""
        cells, values = self._cells[name], self._parsed(name)
        if values.count() == 0 and (truths := self._truths(name)) is not None:
            values = truths
        spelling = self._spellings.get(name)
        if spelling and spelling.doubtful_row is not None and self._mark_of(name) is None:
            row = spelling.doubtful_row
            raise ValueError(
                f"{self._sheet.place_of(row)}, column {name!r}: {cells[row]!r} could have decimals "
                "or thousands: give the decimal mark with --decimal . or --decimal ,"
            )
        if values.has_nulls():
            wrong = values.is_null() & ~numbers.gaps_in(cells) if with_gaps else values.is_null()
            if wrong.any():
                raise ValueError(self._describe_strays(name, wrong.arg_true()))
        return values

    def as_categories(self, name: str) -> pl.Series:
        cells = self._cells[name]
        if self._sheet.delimiter is None:
            return cells
        # Only a blank is missing here: NA may well be Namibia.
        return cells.str.strip_chars().str.normalize("NFC").replace("", None)

    def like(self, name: str, example: object) -> pl.Series:
        """The column in the type of a value that it had when a model was fitted."""
        cells = self._cells[name]
        if self._sheet.delimiter is None:
            return cells
        if isinstance(example, (int, float, Decimal)):
            return self.as_numbers(name, with_gaps=True)
        return self.as_dates(name) if isinstance(example, datetime) else self.as_categories(name)

    def as_dates(self, name: str) -> pl.Series:
        """Only ISO 8601, since 01/02/2024 reads two ways."""
        texts = self._cells[name].str.strip_chars()
        moments = []
        for row, text in enumerate(texts.set(numbers.gaps_in(texts), None)):
            try:
                moments.append(text and plain(datetime.fromisoformat(text)))
            except ValueError:
                place = f"{self._sheet.place_of(row)}, column {name!r}"
                raise ValueError(
                    f"{place}: {text!r} is not a date like 2024-01-31. {_REMEDY}"
                ) from None
        return pl.Series(name, moments, pl.Datetime)

    def refuse_totals(self, names: Sequence[str]) -> None:
        """A last row that sums the others would be clustered as a far outlier."""
        last = len(self._cells) - 1
        if self._sheet.delimiter is None or last < 2:
            return
        sums = [
            bool(values[last]) and math.isclose(values[last], values[:last].sum(), rel_tol=1e-4)
            for values in map(self._parsed, names)
        ]
        is_named = any(_TOTAL.match(cell or "") for cell in self._cells.row(last))
        is_evident = len(sums) > 1 and all(sums) and last >= _FEWEST_ROWS_FOR_A_PATTERN
        if (is_named and any(sums)) or is_evident:
            raise ValueError(
                f"{self._sheet.place_of(last)} holds the totals of the rows above it: leave it "
                "out with --footer 1, or keep it with --footer 0"
            )

    def _describe_strays(self, name: str, rows: pl.Series) -> str:
        row, cell = rows[0], self._cells[name][rows[0]]
        is_blank = cell is None or not str(cell).strip()
        fault = "the cell is empty" if is_blank else f"{str(cell)[:60]!r} is not a finite number"
        more = f" (and {counted(len(rows) - 1, 'more cell')})" if len(rows) > 1 else ""
        remedy = _REMEDY
        if self._sheet.delimiter and row == 0 and not is_blank:
            # Of several lines above the numbers, the last is the likeliest header.
            leading = rows.filter(rows == pl.int_range(len(rows), eager=True))
            line = self._sheet.place_of(leading[-1])
            remedy += f"; if {line} holds names or units, give --header-{line}"
        if self._sheet.delimiter and row == len(self._cells) - 1:
            remedy += "; --footer 1 leaves out the last row"
        return f"{self._sheet.place_of(row)}, column {name!r}: {fault}{more}. {remedy}"

    def _holds_codes(self, name: str) -> bool:
        """Digits with leading zeros: in most cells, or to fill one width, like postcodes."""
        cells = self._cells[name]
        if cells.head(numbers.FIRST_CELLS).str.contains("[.,]").any():
            return False
        n_padded = cells.str.contains(r"^\s*0[0-9]+\s*$").sum()
        if not n_padded:
            return False
        codes = cells.filter(~numbers.gaps_in(cells)).str.strip_chars()
        widths = codes.str.len_bytes()
        has_one_width = widths.n_unique() == 1 and widths[0] >= _SHORTEST_CODE
        return codes.str.contains("^[0-9]+$").all() and (has_one_width or 2 * n_padded > len(codes))

    def _truths(self, name: str) -> pl.Series | None:
        """A text column of True and False as 1 and 0."""
        cells = self._cells[name]
        if cells.dtype != pl.String:
            return None
        count = cells.str.contains(r"(?i)^\s*(true|false)\s*$").sum()
        if not _fills_half(count, cells):
            return None
        words = cells.str.strip_chars().str.to_lowercase()
        return words.replace_strict(_TRUTHS, default=None, return_dtype=pl.Float64)

    def _parsed(self, name: str) -> pl.Series:
        if name not in self._numbers:
            cells = self._cells[name]
            if cells.dtype == pl.String:
                values = numbers.parse(cells, self._mark_of(name) or ".")
            elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
                values = numbers.finite(cells if cells.dtype.is_float() else cells.cast(pl.Float64))
            else:
                raise ValueError(f"column {name!r} must hold numbers, but holds {cells.dtype}")
            self._numbers[name] = values
        return self._numbers[name]

    @cached_property
    def _spellings(self) -> dict[str, numbers.Spelling]:
        texts = (cells for cells in self._cells if cells.dtype == pl.String)
        return {} if self._decimal else {cells.name: numbers.spelling_of(cells) for cells in texts}

    def _mark_of(self, name: str) -> str | None:
        """The decimal mark by the option, the column, the other columns, or else the delimiter."""
        if self._decimal:
            return self._decimal
        mark, row = self._spellings[name]
        if mark or row is None:
            return mark
        marks = {spelling.mark for spelling in self._spellings.values()} - {None}
        if len(marks) == 1:
            return marks.pop()
        has_commas = self._cells[name].str.contains(",", literal=True).any()
        return None if marks or has_commas or self._sheet.delimiter == ";" else "."


def _fills_half(count: float | Decimal, cells: pl.Series) -> bool:
    """Whether so many cells are at least half of those that are not missing."""
    return count > 0 and 2 * count >= len(cells) - numbers.gaps_in(cells).sum()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
