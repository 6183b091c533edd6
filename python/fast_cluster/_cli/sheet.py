"""The input, whatever its format."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

#: What pandas calls an index without a name, in Parquet and after reading it from text.
_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")
#: Marks a Parquet file whose strings are the cells of a text file, and holds what else is known.
TEXT_KEY = "fast_cluster.text"


@dataclass(frozen=True)
class Sheet:
    """The input's rows, under distinct names. Cells of a text file stay text."""

    cells: pl.DataFrame
    #: The column names as typed, or None if the input has none.
    header: list[str] | None
    #: None unless the cells are those of a text file.
    delimiter: str | None = None
    #: How a message names a row.
    place_of: Callable[[int], str] = lambda row: f"row {row + 1}"
    notes: list[str] = field(default_factory=list)
    #: The columns that the file itself marks as row labels.
    index: list[str] = field(default_factory=list)
    #: A Parquet file's Arrow table, whose types and metadata Parquet output keeps.
    table: Any = None
    #: A sparse matrix, which stands in for the cells.
    matrix: Any = None

    @property
    def is_array(self) -> bool:
        return self.header is None and self.delimiter is None

    def is_index(self, name: str) -> bool:
        return name in self.index or _INDEX_NAME.fullmatch(name) is not None


def distinct(header: Iterable[str]) -> list[str]:
    """Names without outer spaces. A blank one becomes like column3, and a second x becomes x_2."""
    names: dict[str, None] = {}
    for position, typed in enumerate(header, 1):
        stem = re.sub(r"\s*\n\s*", " ", typed.strip()) or f"column{position}"
        # Polars would take such a name for a pattern.
        stem = f"[{stem}]" if stem.startswith("^") and stem.endswith("$") else stem
        name, copy = stem, 1
        while name in names:
            copy += 1
            name = f"{stem}_{copy}"
        names[name] = None
    return list(names)
