"""One column of any input, as numbers or as codes of categories."""

import datetime as dt
import numbers
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._types import Flags, Floats
from .layout import is_real
from .values import plain

Kind: TypeAlias = Literal["number", "boolean", "datetime", "duration", "nominal", "ordered"]
Codes: TypeAlias = NDArray[np.intp]

#: Up to here float64 holds every integer.
LARGEST_EXACT = 2**53
_KINDS: dict[str, Kind] = {
    "f": "number",
    "i": "number",
    "u": "number",
    "b": "boolean",
    "M": "datetime",
    "m": "duration",
}


@dataclass(frozen=True, eq=False)
class Column:
    """A column that no longer depends on the library that held it.

    ``name`` is its name in a table, or its index in an array. For a nominal or an ordered column,
    ``data`` holds indices into ``categories``, and -1 where a value is missing. For the others it
    holds the values in a NumPy dtype, possibly the caller's own memory; those that are NaN or NaT,
    or that ``mask`` marks, are missing. ``vector`` names the column of vectors whose element it is.
    """

    name: Hashable
    kind: Kind
    data: NDArray[Any]
    mask: Flags | None = None
    categories: tuple[Any, ...] = ()
    vector: Hashable = None

    def __len__(self) -> int:
        return len(self.data)

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("nominal", "ordered")

    def missing(self) -> Flags:
        """Which rows have no value."""
        gaps: Flags = self.data < 0 if self.is_categorical else self.data != self.data
        return gaps if self.mask is None else gaps | self.mask

    def floats(self) -> Floats:
        """Numbers, 0 and 1, seconds (since 1970, for dates) or codes, with NaN where missing."""
        if self.kind in ("datetime", "duration"):
            values = _seconds(self.data)
        else:
            with np.errstate(over="ignore"):
                values = self.data.astype(np.float64, copy=False)
            if self.mask is None and not self.is_categorical:
                return values
        return np.where(self.missing(), np.nan, values)

    def coded(self) -> tuple[Codes, tuple[Any, ...]]:
        """Each row's index into the distinct values, or -1 if it is missing, and those values.

        They are sorted, and all occur, except that an ordered column keeps its declared levels.
        """
        if self.is_categorical:
            return self.data, self.categories
        present = ~self.missing()
        distinct = np.unique(self.data[present])
        codes = np.where(present, np.searchsorted(distinct, self.data), -1)
        if self.kind in ("datetime", "duration"):
            distinct = distinct.astype(f"{distinct.dtype.kind}8[us]")
        return codes, tuple(distinct.tolist())

    def value_of(self, number: float) -> Any:
        """What a result of :meth:`floats`, or a mean or median of them, stands for."""
        if number != number:
            return None
        if self.is_categorical:
            return self.categories[round(number)]
        if self.kind in ("datetime", "duration"):
            unit = np.datetime64 if self.kind == "datetime" else np.timedelta64
            return unit(round(number * 1e6), "us").item()
        return bool(round(number)) if self.kind == "boolean" else float(number)

    def decoded(self) -> "Column":
        """A categorical column as its values, if those are numbers, dates or durations."""
        if not self.is_categorical:
            return self
        values = _typed(self.categories)
        if values is None:
            return self
        if values.dtype.kind == "f" and _merges_integers(values):
            raise rounding_error(self.name)
        return from_array(self.name, values[self.data], self.data < 0)

    def describe(self) -> str:
        """What the column holds, for an error message."""
        if not self.is_categorical:
            return {"datetime": "dates"}.get(self.kind, f"{self.kind}s")
        text = next((value for value in self.categories if isinstance(value, str)), None)
        return "categories" if text is None else f"text (such as {text[:40]!r})"


def titles_of(columns: Sequence[Column]) -> list[str]:
    """Columns that have only positions are x0, x1 and so on."""
    if all(column.name in (at, f"0[{at}]") for at, column in enumerate(columns)):
        return [f"x{at}" for at in range(len(columns))]
    return [str(column.name) for column in columns]


def check_rows(n_fitted: int, columns: Sequence[Column]) -> None:
    if columns and len(columns[0]) != n_fitted:
        raise ValueError(
            f"X must hold the {n_fitted} rows that were clustered, but has {len(columns[0])}"
        )


def rounding_error(name: Hashable) -> ValueError:
    return ValueError(
        f"column {name!r} has integers beyond 2**53 that float64 would round by too much for how "
        "close they are: subtract an origin, such as the smallest, or convert them to floats to "
        "accept the rounding"
    )


def from_array(
    name: Hashable, values: NDArray[Any], mask: Flags | None = None, vector: Hashable = None
) -> Column:
    """A column of a one-dimensional array of any dtype, less the cells that ``mask`` marks."""
    if mask is not None and not mask.any():
        mask = None
    if values.dtype.kind == "V" and is_real(values.dtype):
        values = values.astype(np.float32)
    if values.dtype.kind in _KINDS:
        return Column(name, _KINDS[values.dtype.kind], values, mask, vector=vector)
    if values.dtype.kind not in "OUST":
        raise TypeError(f"column {name!r} has dtype {values.dtype}, which cannot be clustered")
    return from_objects(name, (values if mask is None else np.ma.array(values, mask=mask)).tolist())


def from_objects(name: Hashable, values: Sequence[Any]) -> Column:
    """A column of Python objects, whose types decide its kind."""
    try:
        index = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise TypeError(f"column {name!r} must hold one plain value a row: {error}") from None
    codes = np.fromiter(map(index.__getitem__, values), np.intp, len(values))
    return from_codes(name, codes, list(index)).decoded()


def from_codes(
    name: Hashable, codes: NDArray[Any], values: Sequence[Any], *, ordered: bool = False
) -> Column:
    """A categorical column from indices into ``values``, or -1."""
    kept = [code for code, value in enumerate(values) if not is_missing(value)]
    if not ordered:
        occurs = np.zeros(len(values) + 1, bool)
        occurs[codes] = True
        kept = _sorted([code for code in kept if occurs[code]], values)
    # The extra last entry is where -1 lands.
    renumbered = np.full(len(values) + 1, -1, np.intp)
    renumbered[kept] = np.arange(len(kept))
    categories = (values[code] for code in kept)
    categories = (v.item() if isinstance(v, (np.str_, np.bytes_)) else v for v in categories)
    kind: Kind = "ordered" if ordered else "nominal"
    return Column(name, kind, renumbered[codes], None, tuple(categories))


def _sorted(codes: list[int], values: Sequence[Any]) -> list[int]:
    try:
        return sorted(codes, key=values.__getitem__)
    except TypeError:
        return sorted(codes, key=lambda code: (type(values[code]).__name__, str(values[code])))


def is_missing(value: object) -> bool:
    if isinstance(value, (float, Decimal, np.generic)):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _typed(values: Sequence[Any]) -> NDArray[Any] | None:
    """The values in a NumPy dtype, if they all are booleans, numbers, dates or durations."""
    types = set(map(type, values))

    def all_are(*classes: type) -> bool:
        return all(issubclass(kind, classes) for kind in types)

    if not types:
        return None
    if all_are(bool, np.bool_):
        return np.array(values, bool)
    if all_are(dt.date, np.datetime64):
        return np.array(list(map(plain, values)), "M8[us]")
    if all_are(dt.timedelta, np.timedelta64):
        return np.array(list(map(plain, values)), "m8[us]")
    if not all_are(numbers.Real, Decimal, np.bool_):
        return None
    floats = np.array(list(_as_floats(values)))
    is_large = LARGEST_EXACT <= np.abs(floats).max() < np.inf and not all_are(float, np.floating)
    if all_are(numbers.Integral) or (is_large and all(value == int(value) for value in values)):
        integers = list(map(int, values))
        for dtype in np.int64, np.uint64:
            if np.iinfo(dtype).min <= min(integers) <= max(integers) <= np.iinfo(dtype).max:
                return np.array(integers, dtype)
    return floats


def _merges_integers(floats: Floats) -> bool:
    """Whether the floats of some distinct numbers repeat where they can no longer count."""
    large = floats[(np.abs(floats) >= LARGEST_EXACT) & np.isfinite(floats)]
    return len(np.unique(large)) < len(large)


def _as_floats(values: Iterable[Any]) -> Iterable[float]:
    for value in values:
        try:
            yield float(value)
        except OverflowError:
            yield np.inf if value > 0 else -np.inf


def _seconds(times: NDArray[Any]) -> Floats:
    """One moment gives the same bits whatever its unit."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    fraction = (times - whole).astype("m8[ns]").astype(np.int64)
    seconds: Floats = whole.astype(np.int64) + fraction / 1e9
    return seconds
