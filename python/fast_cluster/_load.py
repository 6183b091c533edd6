"""Opening what was saved. The format is imported only when it is needed."""

import os
from typing import Any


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

    return _storage.load(path)
