"""Opening what was saved. The crate reads the file and checks it."""

import os
from typing import Any

from . import _fast_cluster
from ._input import Schema
from ._results.base import Result
from ._results.checks import check_result
from ._results.stream import Stream
from ._runner import Runner
from ._types import State

#: What contents of the wrong form raise on their way into an object.
_FAULTS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)


def load(path: str | os.PathLike[str]) -> Any:
    """The result or stream that ``save`` wrote, in Python or in Rust.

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
    name = os.fsdecode(path)
    contents = _fast_cluster.load(name, Runner("load", None, False))
    try:
        return _build(*contents)
    except _FAULTS as error:
        raise ValueError(f"{name!r} is damaged: {error}") from error


def _build(is_stream: bool, kind: str, schema: Any, state: State) -> Result | Stream:
    """A tuple among the entries of a state is another result."""
    state = {name: _build(*each) if type(each) is tuple else each for name, each in state.items()}
    if is_stream:
        return Stream._classes[kind]._from_state(state, schema and Schema.from_state(schema))
    result = Result._classes[kind](state, Schema.from_state(schema))
    check_result(result)
    return result
