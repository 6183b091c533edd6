"""Reading arrays, nested lists and tables as plain numbers, or column by column."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import row_error
from .._types import Data, Floats, Matrix
from .columns import Column, from_array
from .frames import Frame, Widths, as_frame, feature_names, is_lazy, widths_of
from .layout import first_non_finite, float_type, is_real, join
from .vectors import Vectors

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)
GOWER_HINT = (
    'use metric="gower" (Gower\'s distance) with kmedoids, linkage, dbscan or hdbscan, or use '
    "kprototypes"
)
_GAP_HINT = ", or fit kmeans or gmm with allow_missing=True, whose impute also fills gaps"


def is_matrix(values: Data) -> bool:
    """Whether the native module can take ``values`` as they are."""
    is_floats = type(values) is np.ndarray and values.dtype in _FLOATS
    return is_floats and values.ndim == 2 and values.flags.c_contiguous and values.flags.aligned


def as_floats(name: str, values: Data) -> NDArray[Any]:
    """Any real array as native float32 or float64 in any layout, with NaN for missing cells."""
    if frame := as_frame(name, values):
        matrix, widths = _frame_as_floats(name, frame, range(frame.n_columns))
        return matrix[:, 0] if frame.is_series and widths is None else matrix
    array = values if type(values) is np.ndarray else _as_array(name, values, None)
    mask = _mask_of(values)
    if not is_real(array.dtype):
        array = _objects_as_floats(name, values, array)
    elif array.dtype.kind in "biu":
        array = array.astype(float_type(array.dtype), order="C")
    elif array.dtype != (dtype := float_type(array.dtype)):
        # A long double that overflows becomes infinity, which Rust reports with its position.
        with np.errstate(over="ignore"):
            array = array.astype(dtype, order="C")
    return array if mask is None else np.where(mask, np.nan, array)


def read_weights(sample_weight: Data) -> Floats | None:
    if sample_weight is None:
        return None
    weights = as_floats("sample_weight", sample_weight)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be one-dimensional, but has shape {weights.shape}")
    return np.require(weights, np.float64, ["C", "A"])


def frame_as_matrix(
    name: str, frame: Frame, positions: Sequence[int], allow_missing: bool = False
) -> tuple[Matrix, Widths]:
    """Some columns of a table as the native module takes them."""
    floats, widths = _frame_as_floats(name, frame, positions)
    matrix = as_matrix(floats)
    # Rust would find a bad cell too, but knows only its column's number.
    if fault := first_non_finite(matrix, allow_missing):
        row, at = fault
        column = feature_names([*map(frame.name_of, positions)], widths)[at]
        place = f"at row {{row}}, column {column!r}"
        if np.isinf(matrix[row, at]):
            raise row_error(f"{name} has infinity {place}, but values must be finite", row, at)
        advice = "" if name == "init" else f"{_GAP_HINT}, or {GOWER_HINT}"
        raise row_error(
            f"{name} has a missing value (NaN) {place}, but values must be finite: drop or fill "
            f"it first{advice}",
            row,
            at,
        )
    return matrix, widths


def _frame_as_floats(
    name: str, frame: Frame, positions: Sequence[int]
) -> tuple[NDArray[Any], Widths]:
    """Floats in any layout, with NaN for missing cells."""
    numbers = frame.uniform_numbers(positions)
    if numbers is not None:
        return as_floats(name, numbers), None
    parts = frame.parts(positions, with_tuples=True)
    if len(parts) == 1 and isinstance(parts[0], Vectors):
        return as_floats(name, parts[0].data), widths_of(parts)
    n_rows = len(parts[0].data) if parts else frame.n_rows
    return _stack_numbers(name, parts, n_rows), widths_of(parts)


def as_matrix(array: NDArray[Any], name: str = "X") -> Matrix:
    """Floats in one or two dimensions as the native module takes them."""
    array = _as_rows(name, array)
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else np.array(array, order="C")


def as_cells(name: str, values: Data) -> NDArray[Any]:
    """An array, perhaps masked, in which every cell of nested lists keeps its own type."""
    if isinstance(values, np.ndarray):
        return values if _mask_of(values) is not None else np.asarray(values)
    is_list = isinstance(values, (list, tuple))
    cells = _as_array(name, values, object if is_list else None)
    if (
        is_list
        and cells.ndim == 1
        and any(isinstance(row, (list, tuple, np.ndarray)) for row in cells)
    ):
        raise ValueError(f"{name} must be rows of equal length")
    return cells


def split_columns(name: str, cells: NDArray[Any]) -> list[Column]:
    """The columns of an array of any dtype, named by their indices."""
    cells = _as_rows(name, cells)
    data, mask = np.asarray(cells), _mask_of(cells)
    return [
        from_array(at, data[:, at], None if mask is None else mask[:, at])
        for at in range(cells.shape[1])
    ]


def _as_rows(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be rows by columns, but has shape {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def _mask_of(values: Data) -> NDArray[np.bool_] | None:
    mask = getattr(values, "_mask", None) if isinstance(values, np.ndarray) else None
    return np.broadcast_to(mask, values.shape) if mask is not None and np.any(mask) else None


def _as_array(name: str, values: Data, dtype: type | None) -> NDArray[Any]:
    if is_lazy(values):
        raise TypeError(
            f"{name} is a Dask collection: use the functions of fast_cluster.dask, or load it "
            "into memory with .compute()"
        )
    if hasattr(values, "nnz"):
        raise TypeError(f"{name} is a sparse matrix, but must be dense: convert it with .toarray()")
    try:
        array: NDArray[Any] = np.asarray(values, dtype)
    except ValueError as error:
        raise ValueError(f"{name} must be rows of equal length: {error}") from None
    if array.ndim == 0 and array.dtype.kind not in "fiub":
        raise TypeError(f"{name} must be an array or a table, but is {type(values).__name__}")
    return array


def _objects_as_floats(name: str, values: Data, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind not in "OUSTMm" or array.ndim not in (1, 2):
        raise TypeError(f"{name} must hold real numbers, but has dtype {array.dtype}")
    if array.dtype.kind == "O" and set(map(type, array.flat)) <= {float, bool, type(None)}:
        return array.astype(np.float64)
    try:
        columns = split_columns(name, as_cells(name, values))
    except TypeError as error:
        raise TypeError(f"{name} must hold real numbers: {error}") from None
    return _stack_numbers(name, columns, len(array)).reshape(array.shape)


def _stack_numbers(name: str, columns: Sequence[Column | Vectors], n_rows: int) -> Matrix:
    arrays = []
    for column in columns:
        if isinstance(column, Vectors):
            arrays.append(column.data)
            continue
        is_numeric = column.kind in ("number", "boolean")
        if not is_numeric and not column.missing().all():
            advice = f": leave it out, or {GOWER_HINT}" if name in ("X", "Y") else ""
            raise TypeError(
                f"{name} must hold real numbers, but column {column.name!r} holds "
                f"{column.describe()}{advice}"
            )
        arrays.append(column.data if is_numeric and column.mask is None else column.floats())
    return join(arrays, n_rows, float_type(*(array.dtype for array in arrays)))
