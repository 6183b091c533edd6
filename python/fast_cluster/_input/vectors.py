"""Columns of equal-length vectors, whose elements are features."""

from collections.abc import Hashable, Sequence
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .columns import Column, from_array, is_missing
from .layout import is_real


class VectorError(ValueError, TypeError):
    """A cell is no vector of the column's length, which is a fault of its type or of its shape."""


class Vectors(NamedTuple):
    """A column of vectors as a matrix in any layout, possibly the caller's own memory."""

    name: Hashable
    data: NDArray[Any]

    def elements(self) -> list[Column]:
        return [
            from_array(element_name(self.name, at), values, vector=self.name)
            for at, values in enumerate(self.data.T)
        ]


def element_name(name: Hashable, at: int) -> str:
    return f"{name}[{at}]"


def is_vector(cell: object) -> bool:
    """Whether a value is a sequence of cells: a list, a tuple, an array or a series."""
    if isinstance(cell, (list, tuple, range)):
        return True
    return hasattr(cell, "__array__") and hasattr(cell, "__len__") and getattr(cell, "ndim", 1) > 0


def holds_vectors(cells: Sequence[Any] | NDArray[Any], with_tuples: bool) -> bool:
    """A tuple may also be a category, so the caller says whether tuples of numbers count."""
    first = next((cell for cell in cells if not is_missing(cell)), None)
    if isinstance(first, tuple):
        return with_tuples and all(isinstance(element, Number) for element in first)
    return is_vector(first) and not isinstance(first, range)


def of_matrix(name: Hashable, data: NDArray[Any]) -> Vectors:
    if data.dtype == object and all(x is None or isinstance(x, Number) for x in data.flat):
        data = data.astype(np.float64)
    if data.ndim != 2 or not is_real(data.dtype):
        found = "nested ones" if data.ndim != 2 else f"elements of dtype {data.dtype}"
        raise VectorError(f"column {name!r} must hold flat vectors of numbers, but has {found}")
    if data.shape[1] == 0:
        raise VectorError(f"column {name!r} holds empty vectors")
    return Vectors(name, data)


def of_objects(name: Hashable, cells: Sequence[Any]) -> Vectors:
    try:
        data = np.array(cells)
    except ValueError:
        _common_length(name, np.array([len(cell) if is_vector(cell) else -1 for cell in cells]))
        raise VectorError(f"column {name!r} must hold flat vectors of numbers") from None
    return of_matrix(name, data)


def of_polars(name: Hashable, series: Any) -> Vectors:
    is_list = not hasattr(series.dtype, "size")
    if is_list or series.null_count():
        lengths = (series.list if is_list else series.arr).len().cast(int).fill_null(-1)
        width = _common_length(name, lengths.to_numpy())
        series = series.list.to_array(width) if is_list else series
    return of_matrix(name, series.to_numpy())


def is_arrow_list(kind: Any) -> bool:
    return "List" in type(getattr(kind, "storage_type", kind)).__name__


def of_arrow(name: Hashable, chunks: Any) -> Vectors:
    lists = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    lists = getattr(lists, "storage", lists)
    width = getattr(lists.type, "list_size", 0)
    if lists.null_count or not width:
        width = _common_length(name, lists.value_lengths().fill_null(-1).to_numpy())
    return of_matrix(name, lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, width))


def _common_length(name: Hashable, lengths: NDArray[Any]) -> int:
    """A length of -1 marks a row without a vector."""
    if len(lengths) == 0:
        return 1
    if (lengths < 0).any():
        raise VectorError(
            f"column {name!r} has a missing vector at row {(lengths < 0).argmax()}: drop or fill "
            "it first"
        )
    if (differs := lengths != lengths[0]).any():
        raise VectorError(
            f"column {name!r} must hold vectors of equal length, but row {differs.argmax()} has "
            f"{lengths[differs.argmax()]} elements where the first has {lengths[0]}"
        )
    if lengths[0] == 0:
        raise VectorError(f"column {name!r} holds empty vectors")
    return int(lengths[0])
