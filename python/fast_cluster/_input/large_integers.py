"""Integers beyond 2**53, such as nanoseconds since 1970, which float64 would round.

Where only differences matter, such a column is counted from an origin of its own. Rounding that
remains is refused if it distorts the gaps between neighbouring values.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._types import Floats, Matrix
from .columns import LARGEST_EXACT, Column, rounding_error
from .frames import Frame

#: What rounding must preserve. A radius can tell any two rows apart, so distances need every gap,
#: while centres average over many. A piece of the input shows only some gaps, or none.
Keep: TypeAlias = Literal["every gap", "most gaps", "most gaps of a piece", "every value"]

_MOST_DISTORTION = {"every gap": 0.01, "most gaps": 0.1, "most gaps of a piece": 0.1}
#: Float64 seconds since 1970 resolve a quarter of a microsecond, too coarse for a shorter span.
_SHORT_SPAN = np.timedelta64(1000, "s")


def may_be_rounded(X: object, matrix: Matrix) -> bool:
    """Whether converting ``X`` to ``matrix`` can have rounded an integer."""
    if matrix.dtype != np.float64 or (isinstance(X, np.ndarray) and X.dtype.kind == "f"):
        return False
    if isinstance(X, Frame) and not X.gave_integers:
        return False
    return not -LARGEST_EXACT < matrix.min(initial=0) <= matrix.max(initial=0) < LARGEST_EXACT


def choose_origin(column: Column) -> int:
    """A float64's value from which the column loses fewer digits, or 0. Times count seconds."""
    if column.kind in ("datetime", "duration"):
        times = column.data[~column.missing()]
        if len(times) == 0 or np.datetime_data(times.dtype)[0] in "YMWD":
            return 0
        is_short = times.max() < times.min() + _SHORT_SPAN
        return int(times.min().astype(f"{times.dtype.kind}8[s]").astype(np.int64)) * bool(is_short)
    values = _large_values(column)
    if values is None:
        return 0
    low, high = int(values.min()), int(values.max())
    return int((low + high) / 2) if high - low <= min(abs(low), abs(high)) else 0


def shifted(column: Column, origin: int) -> Column:
    column = column.decoded() if origin else column
    if not origin or column.is_categorical:
        return column
    if column.kind in ("datetime", "duration"):
        return replace(column, data=column.data - np.timedelta64(origin, "s"))
    return replace(column, data=_minus(column.data, origin))


def check(columns: Sequence[Column], origins: Sequence[int] | None, keep: Keep) -> None:
    for at, column in enumerate(columns):
        values = _large_values(column)
        if values is not None and _is_distorted(values, origins[at] if origins else 0, keep):
            raise rounding_error(column.name)


def _large_values(column: Column) -> NDArray[Any] | None:
    if column.kind != "number" or column.data.dtype.kind not in "iu":
        return None
    values = column.data if column.mask is None else column.data[~column.mask]
    is_large = max(int(values.max(initial=0)), -int(values.min(initial=0))) > LARGEST_EXACT
    return values if is_large else None


def _minus(values: NDArray[Any], origin: int) -> Floats:
    """Rounded once, and without overflow: each half of an integer is exact as a float."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize < 8:
        return values.astype(np.float64) - float(origin)
    high, low = ((half).astype(np.float64) for half in (values >> 32, values & 0xFFFFFFFF))
    difference: Floats = (high - (origin >> 32)) * 2.0**32 + (low - (origin & 0xFFFFFFFF))
    return difference


def _is_distorted(values: NDArray[Any], origin: int, keep: Keep) -> bool:
    distinct = np.unique(values)
    rounded = _minus(distinct, origin)
    if keep == "every value" or (keep == "most gaps of a piece" and len(distinct) == 1):
        return bool((rounded % 2.0**32 != (distinct & 0xFFFFFFFF)).any())
    if len(distinct) == 1:
        return False
    gaps = np.diff(distinct.astype(np.uint64)).astype(np.float64)
    distortions = np.abs(np.diff(rounded) / gaps - 1)
    found = distortions.max() if keep == "every gap" else np.median(distortions)
    return bool(found > _MOST_DISTORTION[keep])
