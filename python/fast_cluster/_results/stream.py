"""The base class of streams, which learn from one chunk of rows after another."""

import os
import threading
from collections.abc import Callable
from typing import Any, ClassVar, Self

from .. import _input
from .._input import Schema
from .._input.sparse import is_sparse
from .._runner import Runner
from .._types import Data, Floats, Labels, Matrix, State


class Stream:
    """A model that is updated in place. A subclass names its kind: ``class A(Stream, kind="a")``.

    Calls from several threads take turns: a subclass holds ``_lock`` around every other use of
    its state. Its ``_update`` must change nothing if it fails, and nothing while Python code can
    run: a signal handler or a forked child sees the stream as it was before the update.
    """

    __slots__ = ("_changed_by", "_locks", "_schema")
    _role: ClassVar[str] = "stream"
    _kind: ClassVar[str]
    #: Whether ``_update`` and ``_predict`` also take sparse rows.
    _takes_sparse: ClassVar[bool] = False
    _classes: ClassVar[dict[str, type["Stream"]]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls._kind = kind
            Stream._classes[kind] = cls

    def __init__(self, schema: Schema | None = None) -> None:
        self._locks: dict[int, threading.RLock] = {}
        #: The process that is in the middle of a change.
        self._changed_by: int | None = None
        #: Set by the first accepted chunk that has rows.
        self._schema = schema and schema.without_rows()

    @property
    def _lock(self) -> threading.RLock:
        """Each process has its own, since a fork copies a lock without the thread that holds it."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())

    def _change(self, change: Callable[[], None]) -> None:
        with self._lock:
            if self._changed_by == (process := os.getpid()):
                raise RuntimeError(
                    "the stream is in the middle of a change: a signal handler may read or save "
                    "it, but not change it"
                )
            try:
                self._changed_by = process
                change()
            finally:
                self._changed_by = None

    def update(
        self,
        X: Data,
        *,
        sample_weight: Data = None,
        n_threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """Learn from a chunk of any size, and return the stream.

        The outcome depends on the order of the rows, but not on where chunks end. A refused or
        interrupted chunk leaves the stream as it was.
        """
        weights = _input.read_weights(sample_weight)

        def learn() -> None:
            matrix, schema = self._read(X, is_piece=True)
            if len(matrix):
                self._update(matrix, weights, runner)
                self._schema = schema
            elif weights is not None and len(weights):
                raise ValueError(f"sample_weight has {len(weights)} values, but X has 0 rows")

        with Runner("update", n_threads, progress) as runner:
            self._change(learn)
        return self

    def predict(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Labels:
        """The nearest centre to each row. A table's columns are matched by name."""
        with self._lock, Runner("predict", n_threads, progress) as runner:
            return self._predict(self._read(X, is_piece=False)[0], runner)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, from which :func:`load` goes on bit for bit.

        An existing file is replaced whole or not at all. The only rows in it are those that an
        ``OnlineKMeans`` still holds to seed itself.
        """
        from .. import _storage

        _storage.save(self, path)

    def _read(self, X: Data, *, is_piece: bool) -> tuple[Any, Schema]:
        """Rows to learn from (a piece) or to label, and the schema that they would fix."""
        schema, stays_sparse = self._schema, self._takes_sparse and is_sparse(X)
        if schema is None:
            matrix, schema, _ = _input.read_any(X) if stays_sparse else _input.read(X)
            schema.row_order = None
            return matrix, schema
        if stays_sparse:
            return _input.read_later(schema, X), schema
        return schema.read_piece(X) if is_piece else schema.read(X), schema

    def _update(self, matrix: Matrix, weights: Floats | None, runner: Runner) -> None:
        """Takes in at least one row, under the lock."""
        raise NotImplementedError

    def _predict(self, matrix: Matrix, runner: Runner) -> Labels:
        """Runs under the lock."""
        raise NotImplementedError

    def _get_state(self) -> State:
        """A copy of all that the stream needs to go on bit for bit. Runs under the lock."""
        raise NotImplementedError

    def _set_state(self, state: State) -> None:
        """Checks a state, which may come from a damaged file, and fills a blank stream."""
        raise NotImplementedError

    def _snapshot(self) -> tuple[State, Schema | None]:
        """The arguments of ``_from_state``, taken between two updates."""
        with self._lock:
            return self._get_state(), self._schema

    @classmethod
    def _from_state(cls, state: State, schema: Schema | None) -> Self:
        stream = cls.__new__(cls)
        Stream.__init__(stream, schema)
        stream._set_state(state)
        return stream

    def __reduce__(self) -> tuple[Any, tuple[State, Schema | None]]:
        return self._from_state, self._snapshot()

    def _describe(self) -> dict[str, object]:
        """What the repr shows."""
        return {}

    def __repr__(self) -> str:
        parts = (f"{name}={value!r}" for name, value in self._describe().items())
        return f"{type(self).__name__}({', '.join(parts)})"
