"""Saving results and streams as data alone, and loading them without trusting the file."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, BinaryIO, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from .._input import Schema
from .._types import State
from . import container
from .atomic import replacing

#: What contents of the wrong form raise on their way into an object.
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

#: Makes a result or a stream from its role, its kind and a call that decodes its state and schema.
Builder: TypeAlias = Callable[[str, str, Callable[[], tuple[State, Schema | None]]], Any]


@runtime_checkable
class Savable(Protocol):
    """A result or a stream."""

    @property
    def _role(self) -> str: ...
    @property
    def _kind(self) -> str: ...
    def _snapshot(self) -> tuple[State, Schema | None]: ...


def save(item: Savable, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        write(item, file)


def write(item: Savable, file: BinaryIO, *, with_names: bool = True) -> None:
    """Without its column names, the saved model takes columns by position."""
    arrays: list[NDArray[Any]] = []
    value = _encode(item, arrays, with_names)
    schema = getattr(item, "_schema", None)
    # A reader of version 1 would ignore a mixture's steps and a model's sparse rows.
    best = getattr(item, "best", item)
    is_new = np.any(getattr(best, "steps", 0)) or "exemplar_rows_starts" in getattr(
        best, "_state", ()
    )
    container.write(file, value, arrays, 2 if is_new or (schema and schema.changes_rows) else 1)


def read(path: str | os.PathLike[str], build: Builder) -> Savable:
    name = os.fsdecode(path)
    with open(name, "rb") as file:
        try:
            item = _decode(*container.read(file), build)
            if not isinstance(item, Savable):
                raise ValueError("it holds no result or stream")
        except container.UnreadableError as error:
            raise ValueError(f"{name!r} {error}") from None
        except KeyError as error:
            raise ValueError(f"{name!r} is damaged: it has no valid {error}") from error
        except _FAULTS as error:
            raise ValueError(f"{name!r} is damaged: {error}") from error
    return item


def _encode(value: Any, arrays: list[NDArray[Any]], with_names: bool) -> Any:
    """A value as JSON, in which an object has one key that says what it stands for."""

    def each(values: dict[str, Any]) -> dict[str, Any]:
        if not all(isinstance(name, str) for name in values):
            raise TypeError(f"only names that are text can be saved, but they are {list(values)}")
        return {name: _encode(item, arrays, with_names) for name, item in values.items()}

    def whole(kind: str, state: dict[str, Any], schema: Schema | None) -> dict[str, Any]:
        if schema and not with_names:
            schema = replace(schema, columns=None)
        return {"kind": kind, "schema": schema and each(schema.to_state()), "state": each(state)}

    match value:
        case np.generic() if value.dtype.kind in "biu" or value.dtype == np.float32:
            return _encode(value.item(), arrays, with_names)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple():
            return [_encode(item, arrays, with_names) for item in value]
        case np.ndarray():
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case dict():
            return {"dict": each(value)}
        case Savable():
            return {value._role: whole(value._kind, *value._snapshot())}
    raise TypeError(f"{value!r} ({type(value).__name__}) cannot be saved")


def _decode(value: Any, arrays: list[NDArray[Any]], build: Builder) -> Any:
    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, arrays, build) for name, item in values.items()}

    def contents() -> tuple[State, Schema | None]:
        schema = None if body["schema"] is None else Schema.from_state(each(body["schema"]))
        return each(body["state"]), schema

    if isinstance(value, list):
        return [_decode(item, arrays, build) for item in value]
    if not isinstance(value, dict):
        return value
    [(tag, body)] = value.items()
    match tag:
        case "float":
            return float(body)
        case "array":
            return arrays[body]
        case "dict":
            return each(body)
        case "result" | "stream":
            return build(tag, body["kind"], contents)
    raise ValueError(f"it holds a value of the unknown type {tag!r}")
