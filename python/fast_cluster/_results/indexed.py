"""Models that search their training rows to label new ones."""

from .. import _fast_cluster
from .._input import Schema
from .._types import State
from .base import Model


class IndexedModel(Model):
    """It keeps the index that its first ``predict`` builds, but neither saves nor pickles it."""

    __slots__ = ("_cache",)
    _cache: "_fast_cluster.PredictCache"

    def __init__(self, state: State, schema: Schema) -> None:
        super().__init__(state, schema)
        object.__setattr__(self, "_cache", _fast_cluster.PredictCache())
