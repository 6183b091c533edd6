"""Saying how to install an optional part."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Surrounds the imports of an extra's packages, and explains their absence.

    >>> with needs_extra("plot", "plot()"):
    ...     import matplotlib
    """
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{feature} needs the {extra} extra ({error}): in a clone of fast_cluster, run "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
