"""Laying out cells of text so that they fit a screen."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import html

WIDTH = 80
MOST_ROWS = 60
LONGEST_TEXT = 32
_GAP = "  "


class Strip(NamedTuple):
    """A column as it is shown, with its heading first."""

    cells: list[str]
    is_number: bool

    @property
    def width(self) -> int:
        return max(map(_width, self.cells))


class Grid(NamedTuple):
    strips: list[Strip]
    #: What was left out.
    note: str = ""

    @property
    def width(self) -> int:
        return sum(strip.width + len(_GAP) for strip in self.strips) - len(_GAP)

    def as_text(self) -> str:
        def padded(strip: Strip) -> list[str]:
            width, pad = strip.width, str.rjust if strip.is_number else str.ljust
            return [pad(cell, width + len(cell) - _width(cell)) for cell in strip.cells]

        lines = (_GAP.join(cells).rstrip() for cells in zip(*map(padded, self.strips), strict=True))
        return "\n".join([*lines, *[self.note] * bool(self.note)])

    def as_html(self) -> str:
        lines = list(zip(*(strip.cells for strip in self.strips), strict=True)) or [()]
        return html.grid(lines, [strip.is_number for strip in self.strips], self.note)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def shown(value: object, longest: int = LONGEST_TEXT) -> str:
    """One short line. Control codes are spelt out, so that they do not reach a terminal."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value)[: 2 * longest])
    if _width(text) <= longest:
        return text
    while _width(text) > longest - 3:
        text = text[:-1]
    return text + "..."


def shown_rows(n_rows: int, most: int = MOST_ROWS) -> NDArray[np.intp]:
    """All rows, or the first and the last."""
    return np.arange(n_rows) if n_rows <= most else np.r_[: most // 2, n_rows - most // 2 : n_rows]


def strip(name: object, cells: Iterable[str], is_number: bool, is_cut: bool = False) -> Strip:
    """``is_cut`` marks the middle, where rows are left out."""
    listed = list(cells)
    if is_cut:
        listed.insert(len(listed) // 2, "...")
    return Strip([shown(name), *listed], is_number)


def plain_cells(values: NDArray[Any]) -> list[str]:
    if values.dtype.kind == "M":
        values = values.astype("M8[s]")
    return [
        f"{value:.6g}" if isinstance(value, (float, np.floating)) else shown(value)
        for value in values
    ]


def distinct_numbers(values: Sequence[float] | NDArray[Any]) -> list[str]:
    """Three or four digits, or as many as tell the values apart. NaN is a dash."""
    finite = [float(value) for value in values if math.isfinite(value)]
    size = max(map(abs, finite), default=0.0) or 1.0
    middle = float(np.median(np.abs(finite))) if finite else 0.0
    spread = max(finite, default=0.0) - min(finite, default=0.0)
    step = min(max(middle, size / 1e4) / 100, max(spread / 10, size / 1e9) if spread else math.inf)
    decimals = max(-math.floor(math.log10(max(step, 1e-300))), 0)

    def text(value: float) -> str:
        if not 1e-4 <= size < 1e12:
            return f"{value:.4g}"
        return f"{value:z,.{decimals}f}" if size >= 1e4 else f"{value:z.{decimals}f}"

    if all(value == round(value) for value in finite):
        decimals = 0
    return ["-" if math.isnan(value) else text(value) for value in values]


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if math.isnan(share):
        return "-"
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"
