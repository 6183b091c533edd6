"""Saving results and streams. The crate defines the file and writes it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, BinaryIO, Protocol, runtime_checkable

import numpy as np

from . import _fast_cluster
from ._input import Schema
from ._types import State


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


def write(item: Savable, file: BinaryIO, **schema_changes: Any) -> None:
    _fast_cluster.write_saved(_plain(item, schema_changes), file)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file that takes the place of ``path`` if the block succeeds, and is otherwise removed.

    An old file's permissions carry over, and a symbolic link keeps pointing at it.
    """
    draft = _fast_cluster.Draft(os.fsdecode(path))
    try:
        with open(draft.path, "wb") as file:
            yield file
        draft.commit()
    finally:
        draft.discard()


def _plain(value: Any, schema_changes: dict[str, Any]) -> Any:
    """A value as the native module takes it, in which only a result or a stream is a tuple."""
    match value:
        case np.generic() if value.dtype.kind in "biu" or value.dtype == np.float32:
            return value.item()
        case None | int() | float() | str() | np.ndarray():
            return value
        case list() | tuple():
            return [_plain(each, schema_changes) for each in value]
        case dict():
            return {name: _plain(each, schema_changes) for name, each in value.items()}
        case Savable():
            state, schema = value._snapshot()
            schema = schema and replace(schema, **schema_changes)
            contents = _plain([schema and schema.to_state(), state], schema_changes)
            return (value._role == "stream", value._kind, *contents)
    return value
