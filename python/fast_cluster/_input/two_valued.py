"""Reading two-valued columns of any dtype, for monothetic splitting."""

import dataclasses
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._types import Data, Flags
from .columns import Column
from .layout import side_by_side
from .schema import Schema, read_columns
from .values import plain

#: A column's values in order of appearance; twice the same if it is constant.
Pair: TypeAlias = tuple[Any, ...]

_NATIVE = tuple(map(np.dtype, ["u1", "i1", "i4", "i8", "f4", "f8"]))


def read(X: Data) -> tuple[NDArray[Any], Schema, Callable[[NDArray[Any]], list[Pair]]]:
    """Cells for the native module, their schema, and what the pairs that it finds stand for."""
    if _is_plain(X):
        cells = X.view(np.uint8) if X.dtype == bool else X
        if not (cells.flags.c_contiguous and cells.flags.aligned):
            cells = side_by_side(cells.T, len(cells), cells.dtype)
        return (
            cells,
            Schema(X.shape[1]),
            lambda found: [*map(tuple, found.astype(X.dtype).tolist())],
        )
    columns, schema = read_columns(X)
    flags, pairs = [], []
    for column in columns:
        _check_present(column)
        differs, pair = _split(column)
        flags.append(differs)
        pairs.append(pair)
    return side_by_side(flags, len(flags[0]) if flags else 1, np.uint8), schema, lambda _: pairs


def read_answers(
    X: Data, schema: Schema, pairs: Sequence[Pair], asked: Container[int]
) -> NDArray[np.uint8]:
    """New rows as 0 for a column's first value and 1 for its second."""
    if _is_plain(X) and X.shape[1] == len(pairs) and (answers := _match(X, pairs)) is not None:
        return answers.view(np.uint8)
    columns = schema.read_columns(X)
    flags = []
    for at, (column, pair) in enumerate(zip(columns, pairs, strict=True)):
        _check_present(column)
        if at not in asked or len(column) == 0:
            flags.append(np.zeros(len(column), bool))
            continue
        differs, found = _split(column)
        for row, value in zip([0, differs.argmax()], found, strict=True):
            if value not in pair:
                raise ValueError(
                    f"column {column.name!r} must hold {pair[0]!r} or {pair[1]!r}, as in the fit, "
                    f"but row {row} has {value!r}"
                )
        flags.append(differs ^ (found[0] != pair[0]))
    return side_by_side(flags, len(columns[0]), np.uint8).view(np.uint8)


def _is_plain(X: Data) -> bool:
    """Whether the native module can read the cells as they are."""
    is_array = isinstance(X, np.ndarray) and not hasattr(X, "_mask")
    return is_array and X.ndim == 2 and (X.dtype == bool or X.dtype in _NATIVE)


def _match(X: NDArray[Any], pairs: Sequence[Pair]) -> Flags | None:
    """Which cells differ from their column's first value, if every cell is one of its two."""
    try:
        with np.errstate(all="raise"):
            values = np.array(pairs, X.dtype)
    except (TypeError, ValueError, ArithmeticError):
        return None
    if [*map(tuple, values.tolist())] != list(pairs):
        return None
    firsts, seconds = values.T.copy()
    differs: Flags = np.not_equal(np.asarray(X), firsts, order="C")
    return None if (differs & (seconds != np.asarray(X))).any() else differs


def _check_present(column: Column) -> None:
    if (gaps := column.missing()).any():
        raise ValueError(
            f"X has a missing value at row {gaps.argmax()}, column {column.name!r}, but monothetic "
            "needs every cell: drop or fill it first"
        )


def _split(column: Column) -> tuple[Flags, Pair]:
    """Which rows differ from the first, and the two values."""

    def values_at(*rows: Any) -> Pair:
        codes, values = dataclasses.replace(column, data=data[[*rows]], mask=None).coded()
        return tuple(plain(values[code]) for code in codes)

    data = column.data
    if len(data) == 0:
        return np.zeros(0, bool), ()
    differs = data != data[0]
    second = differs.argmax()
    if (strange := differs & (data != data[second])).any():
        a, b, c = values_at(0, second, strange.argmax())
        raise ValueError(
            f"monothetic needs two-valued columns, but column {column.name!r} holds {a!r}, {b!r} "
            f"and, at row {strange.argmax()}, {c!r}"
        )
    return differs, values_at(0, second)
