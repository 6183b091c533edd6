"""Gower's settings, and how columns of any kind become the numbers that it compares."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from .. import _arguments
from .._types import Data, Floats, Matrix
from .arrays import as_floats, as_matrix
from .columns import Column
from .layout import float_type, is_real, side_by_side
from .values import from_json, plain, to_json

ColumnType: TypeAlias = Literal["numeric", "ordered", "nominal", "asymmetric_binary"]
#: Gower's types and weights as the native module takes them.
GowerSpec: TypeAlias = tuple[list[str], list[float]]

_TYPES: tuple[str, ...] = get_args(ColumnType)
_UNITS = {"number": "numbers", "boolean": "numbers", "datetime": "dates", "duration": "durations"}


@dataclass(frozen=True)
class Gower:
    """Gower's distance, for tables with mixed columns and missing values.

    It is the weighted mean of the columns' differences, each from 0 to 1, over the columns that
    both rows have. Rows with no usable column are at distance 1. ``metric="gower"`` is ``Gower()``.

    Parameters
    ----------
    types : a type for each column, or a mapping from some columns' names to theirs.
        ``"numeric"`` is the difference over the column's range, and is inferred for numbers,
        dates and durations. ``"ordered"`` is the same on level codes, and is inferred for ordered
        categories. ``"nominal"`` is 0 if equal and 1 if not, and is inferred for the rest.
        ``"asymmetric_binary"`` is for 0 and 1, and leaves the column out when both are 0.
    weights : a non-negative weight for each column, or a mapping from some columns' names to
        theirs. The default is 1.

    Examples
    --------
    >>> from fast_cluster import distances
    >>> rows = [[0.0, "red"], [2.0, "blue"], [4.0, None]]
    >>> distances(rows, metric=Gower(weights=[1, 3]), condensed=True)
    array([0.875, 1.   , 0.5  ])
    """

    types: Sequence[str] | Mapping[Any, str] | None = None
    weights: Sequence[float] | Mapping[Any, float] | None = None

    def __post_init__(self) -> None:
        for setting, check in (("types", _checked_type), ("weights", _checked_weight)):
            given: Any = getattr(self, setting)
            if hasattr(given, "keys"):
                given = {name: check(name, value) for name, value in given.items()}
            elif hasattr(given, "__iter__") and not isinstance(given, (str, bytes, set)):
                given = tuple(check(at, value) for at, value in enumerate(given))
            elif given is not None:
                raise TypeError(
                    f"Gower {setting} must be a sequence or a mapping by column name, but is "
                    f"{given!r}"
                )
            object.__setattr__(self, setting, given)


def _checked_type(column: Hashable, value: object) -> str:
    if not isinstance(value, str) or value not in _TYPES:
        raise ValueError(
            f"Gower types must be among {', '.join(_TYPES)}, but column {column!r} has {value!r}"
        )
    return str(value)


def _checked_weight(column: Hashable, value: object) -> float:
    weight = _arguments.real(f"the Gower weight of column {column!r}", value)
    if not 0 <= weight < np.inf:
        raise ValueError(
            f"Gower weights must be non-negative and finite, but column {column!r} has {weight}"
        )
    return weight


class Encoding(NamedTuple):
    """How a column is read: as amounts in a ``unit``, or else as codes of ``categories``."""

    type: str
    unit: str | None
    categories: tuple[Hashable, ...] = ()

    def encode(self, column: Column) -> NDArray[Any]:
        """Floats, or the column's own codes if they need no change."""
        return self._codes(column) if self.unit is None else self._amounts(column)

    def _codes(self, column: Column) -> NDArray[Any]:
        codes, values = column.coded()
        values = _all_plain(values)
        if values == self.categories:
            return np.where(codes < 0, np.nan, codes) if codes.min(initial=0) < 0 else codes
        self._check_kinds(column.name, values)
        known = {value: code for code, value in enumerate(self.categories)}
        # A new category differs from all known ones. A new level has no place in their order.
        unseen = -1 if self.type == "nominal" else np.nan
        table = np.array([*(known.get(value, unseen) for value in values), np.nan])
        return table[codes]

    def _check_kinds(self, name: Hashable, values: Sequence[Hashable]) -> None:
        """101 where the fit had "101" would pass for a new category, in every row."""
        fitted = set(map(_kind_of, self.categories))
        for value in values if fitted else ():
            if _kind_of(value) not in fitted:
                raise TypeError(
                    f"column {name!r} holds {value!r}, but must hold values of the type that it "
                    f"had in the fit, such as {self.categories[0]!r}"
                )

    def _amounts(self, column: Column) -> Floats:
        values = column.decoded()
        if _UNITS.get(values.kind) != self.unit:
            if values.missing().all():
                return np.full(len(column), np.nan)
            raise TypeError(
                f"column {column.name!r} holds {column.describe()}, but must hold {self.unit}, as "
                "it did in the fit"
            )
        amounts = values.floats()
        if self.type == "asymmetric_binary":
            faults = (amounts != 0) & (amounts != 1) & (amounts == amounts)
            rule = "an asymmetric_binary column must hold 0 and 1, or False and True"
        else:
            faults, rule = np.isinf(amounts), "values must be finite or missing"
        if faults.any():
            row = faults.argmax()
            raise ValueError(f"column {column.name!r} has {amounts[row]} at row {row}, but {rule}")
        return amounts

    def to_state(self) -> dict[str, Any]:
        return {"type": self.type, "unit": self.unit, "categories": to_json(self.categories)}

    @classmethod
    def from_state(cls, state: object) -> "Encoding":
        if (
            isinstance(state, dict)
            and state.get("type") in _TYPES
            and state.get("unit", "") in (None, *_UNITS.values())
            and isinstance(state.get("categories"), list)
        ):
            return cls(state["type"], state["unit"], tuple(map(from_json, state["categories"])))
        raise ValueError("the model's schema has a damaged encoding of a column")


def _all_plain(values: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    """A column of identifiers has as many values as rows, and text needs no change."""
    return values if set(map(type, values)) == {str} else tuple(map(plain, values))


def _kind_of(value: Hashable) -> type:
    """Numbers of all types are one kind, since they compare equal."""
    return Number if isinstance(value, Number) else type(value)


def plan(gower: Gower, columns: Sequence[Column]) -> tuple[tuple[Encoding, ...], GowerSpec]:
    """Settles each training column's type, weight and categories."""
    names = [column.name if column.vector is None else column.vector for column in columns]
    types = _per_column("types", gower.types, names, None)
    encodings = tuple(map(_choose_encoding, columns, types))
    weights = _per_column("weights", gower.weights, names, 1.0)
    return encodings, ([encoding.type for encoding in encodings], weights)


def encode(X: Data, columns: Sequence[Column], encodings: Sequence[Encoding]) -> Matrix:
    """The matrix of some columns: ``X`` itself, if that is their array and needs no codes."""
    are_numbers = all(encoding.unit == "numbers" for encoding in encodings)
    if are_numbers and isinstance(X, np.ndarray) and is_real(X.dtype) and X.size > 0:
        return as_matrix(as_floats("X", X))
    is_narrow = are_numbers and float_type(*(c.data.dtype for c in columns)) is np.float32
    dtype = np.float32 if is_narrow else np.float64
    pairs = zip(encodings, columns, strict=True)
    arrays = [encoding.encode(column) for encoding, column in pairs]
    return side_by_side(arrays, len(arrays[0]) if arrays else 1, dtype)


def _per_column(setting: str, given: Any, names: list[Hashable], default: Any) -> list[Any]:
    if isinstance(given, tuple):
        if len(given) != len(names):
            raise ValueError(f"Gower has {len(given)} {setting}, but X has {len(names)} columns")
        return list(given)
    keys = list(map(plain, names))
    by_name = {plain(name): value for name, value in (given or {}).items()}
    for name in by_name:
        if name not in keys:
            raise ValueError(f"Gower {setting} names the column {name!r}, which X does not have")
    return [by_name.get(key, default) for key in keys]


def _choose_encoding(column: Column, wanted: str | None) -> Encoding:
    inferred = "numeric" if column.kind in ("number", "datetime", "duration") else "nominal"
    chosen = wanted or ("ordered" if column.kind == "ordered" else inferred)
    if chosen == "nominal" and column.data.dtype.kind in "fb":
        return Encoding(chosen, "numbers")
    is_blank = column.is_categorical and not column.categories
    if chosen in ("nominal", "ordered" if column.kind == "ordered" else None) or is_blank:
        kept = "nominal" if is_blank else chosen
        return Encoding(kept, None, _all_plain(column.coded()[1]))
    unit = _UNITS.get(column.decoded().kind)
    if unit is None or (chosen == "asymmetric_binary" and unit != "numbers"):
        needs = {
            "numeric": "numbers, dates or durations",
            "ordered": "numbers or an ordered categorical dtype, which declares the order",
            "asymmetric_binary": "0 and 1, or False and True",
        }
        raise TypeError(
            f"column {column.name!r} holds {column.describe()}, but the Gower type {chosen!r} "
            f"needs {needs[chosen]}"
        )
    return Encoding(chosen, unit)
