"""Opening what was saved. The format is imported only when it is needed."""

import os
from collections.abc import Callable
from typing import Any

from ._input import Schema
from ._results.base import Result
from ._results.checks import check_result
from ._results.stream import Stream
from ._types import State


def load(path: str | os.PathLike[str]) -> Any:
    """The result or stream that ``save`` wrote.

    The file holds only data, so loading it runs no code. One that is truncated, damaged, foreign
    or from a newer format raises ``ValueError``.

    Examples
    --------
    >>> import tempfile
    >>> import fast_cluster as fc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fc.dbscan([0, 1, 8, 9], eps=1, min_pts=2).save(f"{folder}/model.fc")
    ...     fc.load(f"{folder}/model.fc").predict([8.5, 4])
    array([ 1, -1], dtype=int32)
    """
    from . import _storage

    return _storage.read(path, _build)


def _build(
    role: str, kind: str, contents: Callable[[], tuple[State, Schema | None]]
) -> Result | Stream:
    from ._storage.container import UnreadableError

    if kind not in (Stream._classes if role == "stream" else Result._classes):
        raise UnreadableError(
            f"holds a {kind!r}, which this fast_cluster does not know: it may need a newer one"
        )
    state, schema = contents()
    if role == "stream":
        return Stream._classes[kind]._from_state(state, schema)
    if schema is None:
        raise ValueError("its result has no schema")
    result = Result._classes[kind](state, schema)
    check_result(result)
    return result
