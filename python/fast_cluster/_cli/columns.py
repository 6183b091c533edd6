"""Choosing the columns to cluster on, and reading their values."""

import csv
import math
import re
import unicodedata
from argparse import Namespace
from collections.abc import Collection, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from . import dates, numbers
from .messages import counted, listed
from .sheet import Sheet

LABEL_COLUMN = "cluster"
_LABELS = re.compile(rf"{LABEL_COLUMN}(_\d+)?")
_TOTAL = re.compile(r"\W*(grand |sub)?(totals?|totale|totaal|sum|summe|suma|gesamt)\b", re.I)
#: With fewer rows, a last row can be the sum of the others, or all words differ, by chance.
_FEWEST_ROWS_FOR_A_PATTERN = 6
#: Shorter numbers of one width, like 07 and 12, are as likely to be amounts.
_SHORTEST_CODE = 4
#: With fewer rows, whole numbers can all differ, or run in sequence, by chance.
_FEWEST_ROWS_FOR_A_KEY = 20
#: Names, as lower-case words, of identifiers, and of what may be one if its values all differ.
_IDENTIFIER = re.compile(
    r"id( .*)?|(.* )?([gu]?u?id|identifier|zip( ?code)?|post(al)? ?code)( \d+)?|"
    r"(user|customer|client|order|item|product|patient|subject|sample|row|record|movie)id"
)
_KEY = re.compile(r"index|idx|row|#|(.* )?(key|no|nr|num|number|code|serial|sku|phone)")
_REMEDY = "Correct it, or choose other columns with --columns or --exclude"
_SKIP = (
    "; --missing skip leaves rows with a missing value unlabelled, and --allow-missing lets kmeans "
    "and gmm use them"
)
_TRUTHS = {"true": 1.0, "false": 0.0}


class Columns:
    """The columns of a sheet as numbers or categories."""

    def __init__(self, sheet: Sheet, options: Namespace, *, allow_missing: bool = False) -> None:
        self._sheet = sheet
        self._cells = sheet.cells
        self._decimal: str | None = options.decimal
        self._date_format: str | None = options.date_format
        self._allows_gaps = allow_missing
        self._passes_gaps: bool = options.missing == "skip" or allow_missing
        self._is_matrix = sheet.is_array or vars(options).get("metric") in (
            "precomputed",
            "affinity",
        )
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

    @property
    def of_labels(self) -> list[str]:
        """The columns that earlier runs added their clusters as, the oldest first."""
        return list(filter(_LABELS.fullmatch, self.names))

    def why_skipped(self, name: str, *, mixed: bool, with_dates: bool) -> str | None:
        """Why a column is not used by default. ``mixed`` is for methods that take categories."""
        cells = self._cells[name]
        if re.fullmatch(rf"{LABEL_COLUMN}(_probability|_anomaly)?(_\d+)?", name):
            return "earlier clusters"
        if self._sheet.is_index(name):
            return "row labels"
        if self.holds_dates(name):
            return None if with_dates else "dates"
        if self.is_numeric(name, with_gaps=mixed or self._allows_gaps):
            return self._why_no_amount(name, mixed=mixed)
        if self.holds_vectors(name) and not mixed:
            return None
        if len(self._heads[name]) == 0 if name in self._heads else numbers.gaps_in(cells).all():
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
        if self._units.get(name) and 2 * numbers.gaps_in(cells).sum() <= len(cells):
            return True
        count = self._parsed(name).count()
        if count == 0 or 2 * count >= len(cells):
            return count > 0
        return with_gaps and 2 * count >= len(cells) - numbers.gaps_in(cells).sum()

    def is_identifier(self, name: str) -> bool:
        """Whole numbers under a name like customer_id."""
        is_named = _IDENTIFIER.fullmatch(_words(name)) is not None
        return is_named and not self._is_matrix and _are_whole(self._parsed(name))

    def holds_dates(self, name: str) -> bool:
        """Whether text like a date fills half of the first cells that are not missing."""
        if self._sheet.delimiter is None:
            return False
        return _mostly([dates.is_date(text, self._date_format) for text in self._heads[name]])

    def unit(self, name: str) -> str:
        return self._units.get(name) or ""

    def n_features(self, name: str) -> int:
        return _vector_length(self._cells[name]) or 1

    def holds_vectors(self, name: str) -> bool:
        return _vector_length(self._cells[name]) > 0

    def as_vectors(self, name: str) -> pl.Series:
        cells = self._cells[name]
        if isinstance(cells.dtype, pl.List):
            length = _vector_length(cells)
            if len(odd := (cells.list.len() != length).arg_true()):
                found = counted(len(cells[odd[0]]), "number")
                raise ValueError(f"{self._place(name, odd[0])}: {found}, not {length}. {_REMEDY}")
            cells = cells.list.to_array(length)
        if not self._passes_gaps and len(gaps := numbers.gaps_in(cells).arg_true()):
            raise ValueError(f"{self._place(name, gaps[0])}: a value is missing. {_REMEDY}{_SKIP}")
        return cells

    def as_numbers(self, name: str, *, with_gaps: bool = False) -> pl.Series:
        """The column's numbers or vectors. Any other cell is an error that says where it is."""
        if self.holds_vectors(name):
            return self.as_vectors(name)
        cells, values = self._cells[name], self._parsed(name)
        with_gaps |= self._passes_gaps
        if values.count() == 0 and (truths := self._truths(name)) is not None:
            values = truths
        spelling = self._spellings.get(name)
        if spelling and spelling.doubtful_row is not None and self._mark_of(name) is None:
            row = spelling.doubtful_row
            raise ValueError(
                f"{self._place(name, row)}: {cells[row]!r} could have decimals or "
                "thousands: give the decimal mark with --decimal . or --decimal ,"
            )
        if values.has_nulls():
            wrong = values.is_null() & ~numbers.gaps_in(cells) if with_gaps else values.is_null()
            if wrong.any():
                raise ValueError(self._describe_strays(name, wrong.arg_true()))
        return values

    def as_categories(self, name: str, known: Sequence[object] = ()) -> pl.Series:
        cells = self._cells[name]
        if self._sheet.delimiter is None:
            return cells.cast(pl.String) if cells.dtype.is_integer() and not known else cells
        # Other spellings of a gap are categories here: NA may well be Namibia.
        gaps = [""] if "?" in known else ["", "?"]
        return cells.str.strip_chars().str.normalize("NFC").replace(gaps, None)

    def like(self, name: str, examples: Sequence[object]) -> pl.Series:
        """The column in the type of the values that it had when a model was fitted."""
        cells, example = self._cells[name], examples[0] if examples else ""
        if self._sheet.delimiter is None:
            is_code = isinstance(example, str) and cells.dtype.is_integer()
            return cells.cast(pl.String) if is_code else cells
        if isinstance(example, (int, float, Decimal)):
            return self.as_numbers(name, with_gaps=True)
        if isinstance(example, datetime):
            return self.as_dates(name)
        return self.as_categories(name, examples)

    def as_dates(self, name: str) -> pl.Series:
        cells = self._cells[name].str.strip_chars()
        cells = cells.set(numbers.gaps_in(cells), None)
        texts = cells.drop_nulls().unique(maintain_order=True).to_list()
        reading, *others = dates.readings(texts, self._date_format)
        faults = [(text, "is not a date like the others") for text in texts if not reading[text]]
        for other in others:
            faults += [(text, "reads two ways") for text in texts if reading[text] != other[text]]
        for text, fault in faults[:1]:
            raise ValueError(
                f"{self._place(name, (cells == text).arg_true()[0])}: {text!r} {fault}: give "
                "--date-format, such as %d/%m/%Y, or leave the column out with --exclude"
            )
        return pl.Series(name, list(map(reading.get, cells)), pl.Datetime)

    def refuse_totals(self, names: Sequence[str]) -> None:
        """A last row that sums the others would be clustered as a far outlier."""
        last = len(self._cells) - 1
        if self._sheet.delimiter is None or self._sheet.table is not None or last < 2:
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

    def _why_no_amount(self, name: str, *, mixed: bool) -> str | None:
        """Numbers that only tell the rows apart would cut them into meaningless bands."""
        values, n = self._parsed(name), len(self._cells)
        if self._is_matrix or self._cells.width == 1 or self._units.get(name):
            return None
        if self.is_identifier(name):
            # An identifier that recurs, like a shop's, is a category.
            return None if mixed and not values.drop_nulls().is_unique().all() else "identifier"
        if n < _FEWEST_ROWS_FOR_A_PATTERN or not _are_whole(values.head(numbers.FIRST_CELLS)):
            return None
        low, high = cast(float, values.min()), cast(float, values.max())
        is_long = n >= _FEWEST_ROWS_FOR_A_KEY
        counts = values.count() == n and high - low == n - 1 and (is_long or low in (0, 1))
        is_key = is_long and _KEY.fullmatch(_words(name))
        if (counts or is_key) and _are_whole(values) and values.drop_nulls().is_unique().all():
            return "counts the rows" if counts else "identifier"
        return None

    def _place(self, name: str, row: int) -> str:
        return f"{self._sheet.place_of(row)}, column {name!r}"

    def _describe_strays(self, name: str, rows: pl.Series) -> str:
        row, cell = rows[0], self._cells[name][rows[0]]
        is_blank = cell is None or not str(cell).strip()
        fault = "the cell is empty" if is_blank else f"{str(cell)[:60]!r} is not a finite number"
        if (unit := self._units.get(name)) and not is_blank:
            fault = f"{cell[:60]!r} is not a number in {unit!r}, as others are"
        more = f" (and {counted(len(rows) - 1, 'more cell')})" if len(rows) > 1 else ""
        remedy = _REMEDY
        if numbers.gaps_in(self._cells[name][row : row + 1])[0]:
            remedy += _SKIP
        if self._sheet.delimiter and row == 0 and not is_blank:
            # Of several lines above the numbers, the last is the likeliest header.
            leading = rows.filter(rows == pl.int_range(len(rows), eager=True))
            line = self._sheet.place_of(leading[-1])
            remedy += f"; if {line} holds names or units, give --header-{line}"
        if self._sheet.delimiter and row == len(self._cells) - 1:
            remedy += "; --footer 1 leaves out the last row"
        return f"{self._place(name, row)}: {fault}{more}. {remedy}"

    def _holds_codes(self, name: str) -> bool:
        """Digits with leading zeros: in most cells, or to fill one width, like postcodes."""
        cells = self._cells[name]
        if any("." in cell or "," in cell for cell in self._heads[name]):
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
        if name not in self._heads or not _mostly(
            [c.lower() in _TRUTHS for c in self._heads[name]]
        ):
            return None
        words = cells.str.strip_chars().str.to_lowercase()
        return words.replace_strict(_TRUTHS, default=None, return_dtype=pl.Float64)

    def _parsed(self, name: str) -> pl.Series:
        if name not in self._numbers:
            cells = self._cells[name]
            if cells.dtype == pl.String:
                values = numbers.parse(self._texts[name], self._mark_of(name) or ".")
            elif cells.dtype.is_integer():
                values = cells
            elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
                values = numbers.finite(cells if cells.dtype.is_float() else cells.cast(pl.Float64))
            else:
                raise ValueError(f"column {name!r} must hold numbers, but holds {cells.dtype}")
            self._numbers[name] = values
        return self._numbers[name]

    @cached_property
    def _heads(self) -> dict[str, list[str]]:
        """The first cells of each text column that are not missing."""
        return {
            cells.name: numbers.head_of(cells) for cells in self._cells if cells.dtype == pl.String
        }

    @cached_property
    def _units(self) -> dict[str, str | None]:
        is_text = self._sheet.delimiter is not None
        return {name: numbers.unit_of(head) for name, head in self._heads.items() if is_text}

    @cached_property
    def _texts(self) -> dict[str, pl.Series]:
        """Each text column without its unit."""
        return {
            name: numbers.without_unit(self._cells[name], self._units.get(name))
            for name in self._heads
        }

    @cached_property
    def _spellings(self) -> dict[str, numbers.Spelling]:
        texts = {} if self._decimal else self._texts
        return {name: numbers.spelling_of(cells) for name, cells in texts.items()}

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


def _mostly(flags: Collection[bool]) -> bool:
    return 2 * sum(flags) >= max(len(flags), 1)


def _are_whole(values: pl.Series) -> bool:
    floats = values.drop_nulls().to_numpy() if values.dtype.is_float() else np.zeros(0)
    return bool((floats == np.floor(floats)).all())


def _vector_length(cells: pl.Series) -> int:
    """The length of nine lists of numbers in ten, or 0. Lists that differ more are no vectors."""
    if not isinstance(cells.dtype, (pl.List, pl.Array)) or not cells.dtype.inner.is_numeric():
        return 0
    if isinstance(cells.dtype, pl.Array):
        return cells.dtype.size
    lengths = cells.list.len().drop_nulls()
    usual = int(lengths.mode()[0]) if len(lengths) else 0
    return usual if (lengths == usual).sum() >= 0.9 * len(lengths) else 0


def _words(name: str) -> str:
    """CustomerID and customer_id are both "customer id"."""
    return re.sub(r"[-_.\s]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()
