"""The ``fast-cluster`` command."""

import os
import sys
import warnings
from collections.abc import Sequence

from .._extras import needs_extra
from .messages import say
from .options import parse

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status. Wrong usage exits with 2 by itself."""
    options = parse(argv)
    try:
        with needs_extra("cli", "the fast-cluster command"):
            from polars.exceptions import PolarsError
        from .job import run

        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            try:
                run(options)
            except PolarsError as error:
                raise ValueError(str(error).partition("\n")[0]) from None
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return _PIPE_CLOSED
    except OSError as error:
        _discard_output()
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (ValueError, TypeError, LookupError, OverflowError, MemoryError, ImportError) as error:
        return _fail(str(error) or type(error).__name__)
    return 0


def _discard_output() -> None:
    """Rows that could not be written would fail again when Python flushes at exit."""
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> int:
    say(f"fast-cluster: error: {message}")
    return 1
