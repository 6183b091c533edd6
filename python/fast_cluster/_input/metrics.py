"""The metrics that have a parameter, and the one spelling that each metric has in a result."""

import functools
from dataclasses import dataclass

from .. import _arguments, _fast_cluster

#: The metrics that see only differences, so that a column may be counted from any origin.
OF_DIFFERENCES = ("euclidean", "manhattan", "chebyshev", "sqeuclidean", "minkowski")


@dataclass(frozen=True)
class Minkowski:
    """The ``p``-th root of the summed ``p``-th powers of the absolute differences.

    ``p`` is any positive number. 1, 2 and infinity are the Manhattan, Euclidean and Chebyshev
    distances, and as fast. As text it is spelt ``"minkowski:3"``.

    Examples
    --------
    >>> from fast_cluster import distances
    >>> distances([[0, 0, 0], [3, 4, 5]], metric=Minkowski(3), condensed=True).round(9)
    array([6.])
    """

    p: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", _arguments.real("the Minkowski exponent p", self.p))
        name_of(self)


@dataclass(frozen=True)
class Dtw:
    """Dynamic time warping, which compares series whose features come at different times.

    Each row is a series. The distance is the root of the least summed squared differences along a
    warping path. As text it is spelt ``"dtw"``, or ``"dtw:12"`` with a window.

    Parameters
    ----------
    window : the most by which two matched positions may differ (the Sakoe-Chiba band). None sets no
        limit, and 0 gives the Euclidean distance. A narrow window is faster.

    Examples
    --------
    >>> from fast_cluster import distances
    >>> pulses = [[0, 3, 0, 0, 0], [0, 0, 3, 0, 0], [0, 0, 0, 4, 0]]
    >>> distances(pulses, metric=Dtw(window=1), condensed=True)
    array([0., 5., 1.])
    """

    window: int | None = None

    def __post_init__(self) -> None:
        if self.window is not None:
            object.__setattr__(self, "window", _arguments.count("the DTW window", self.window))


def name_of(metric: object) -> str:
    """The text that Rust reads, with synonyms resolved. An unknown name is a ValueError."""
    if isinstance(metric, Minkowski):
        metric = f"minkowski:{metric.p!r}"
    elif isinstance(metric, Dtw):
        metric = "dtw" if metric.window is None else f"dtw:{metric.window}"
    elif isinstance(metric, type):
        raise TypeError(f"metric is the class {metric.__name__}: pass {metric.__name__}(...)")
    return _resolved(_arguments.text("metric", metric))


@functools.lru_cache(maxsize=64)
def _resolved(name: str) -> str:
    return _fast_cluster.metric_name(name)
