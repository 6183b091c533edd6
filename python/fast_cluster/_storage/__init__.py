"""Saving results and streams as data alone, and loading them without trusting the file."""

import math
import os
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._input import Schema
from .._results.base import Result
from .._results.stream import Stream
from . import container
from .atomic import replacing
from .checks import check_result

#: What contents of the wrong form raise on their way into an object.
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(item: Result | Stream, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        write(item, file)


def write(item: Result | Stream, file: BinaryIO, *, with_names: bool = True) -> None:
    """Without its column names, the saved model takes columns by position."""
    arrays: list[NDArray[Any]] = []
    container.write(file, _encode(item, arrays, with_names), arrays)


def load(path: str | os.PathLike[str]) -> Result | Stream:
    name = os.fsdecode(path)
    with open(name, "rb") as file:
        try:
            item = _decode(*container.read(file))
            if not isinstance(item, (Result, Stream)):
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
        case Result():
            return {"result": whole(value._kind, value._state, value._schema)}
        case Stream():
            return {"stream": whole(value._kind, *value._snapshot())}
    raise TypeError(f"{value!r} ({type(value).__name__}) cannot be saved")


def _decode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    def each(values: dict[str, Any]) -> dict[str, Any]:
        return {name: _decode(item, arrays) for name, item in values.items()}

    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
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
        case "result":
            result_class = _class_of(body["kind"], Result._classes)
            result = result_class(each(body["state"]), Schema.from_state(each(body["schema"])))
            check_result(result)
            return result
        case "stream":
            stream_class = _class_of(body["kind"], Stream._classes)
            schema = None if body["schema"] is None else Schema.from_state(each(body["schema"]))
            return stream_class._from_state(each(body["state"]), schema)
    raise ValueError(f"it holds a value of the unknown type {tag!r}")


def _class_of(kind: str, classes: dict[str, Any]) -> Any:
    if kind not in classes:
        raise container.UnreadableError(
            f"holds a {kind!r}, which this fast_cluster does not know: it may need a newer one"
        )
    return classes[kind]
