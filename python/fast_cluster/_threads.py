"""The outside limits on the default number of threads: threadpoolctl's and OpenMP's."""

import os
import sys
from functools import cache

from . import _fast_cluster

_LIMIT = "OMP_NUM_THREADS"


def _left_by_dask() -> str | None:
    """The limit that Dask sets here when it starts worker processes, if it has started any."""
    if "distributed.nanny" not in sys.modules:
        return None
    variables = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ", {})
    left = {name: str(value) for name, value in variables.items() if value is not None}
    return left.get(_LIMIT) if left.keys() <= os.environ.keys() else None


@cache
def _had_limit_at_start() -> bool:
    import psutil  # type: ignore[import-untyped, unused-ignore]

    return _LIMIT in psutil.Process().environ()


def is_limit_dasks() -> bool:
    """Whether ``OMP_NUM_THREADS`` is meant for Dask's workers, and not for this process.

    ``distributed.Client()`` sets it for them to inherit, and never takes it back. The workers
    themselves have it from their start. The native module asks only while it is set.
    """
    global _users_limit
    limit = os.environ.get(_LIMIT)
    if limit != _left_by_dask():
        _users_limit = limit
    return limit != _users_limit and not _had_limit_at_start()


#: The last value that was seen and could not have been Dask's.
_users_limit = None if os.environ.get(_LIMIT) == _left_by_dask() else os.environ.get(_LIMIT)


def _register_with_threadpoolctl() -> None:
    """Must run at import: a limit applies only to the libraries known when it is set."""
    try:
        import threadpoolctl
    except ImportError:
        return
    if not hasattr(threadpoolctl, "register"):
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "fast_cluster"
        filename_prefixes = ("_fast_cluster",)

        def get_num_threads(self) -> int:
            return _fast_cluster.default_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _fast_cluster.set_thread_limit(max(num_threads, 0))

        def get_version(self) -> str:
            return _fast_cluster.__version__

    threadpoolctl.register(Controller)


_register_with_threadpoolctl()
