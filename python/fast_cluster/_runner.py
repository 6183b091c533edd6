"""The threads and the progress bar of one call."""

import sys
import time
from contextlib import suppress
from typing import Any, Self

from . import _arguments, _threads  # noqa: F401 (registers with threadpoolctl)

_QUIET_SECONDS = 2.0


class Runner:
    """A context for native calls, which read ``n_threads`` and call ``report`` as they run."""

    __slots__ = ("_bar", "_name", "_phase", "_progress", "_started", "n_threads")

    def __init__(self, name: str, n_threads: int | None, progress: bool | None) -> None:
        if n_threads is not None:
            n_threads = _arguments.count("n_threads", n_threads, least=1)
        self.n_threads = n_threads
        self._progress = None if progress is None else _arguments.flag("progress", progress)
        self._name = name
        self._phase = ""
        self._bar: Any = None
        self._started = time.monotonic()

    def __enter__(self) -> Self:
        if self._progress:
            self.report("", 0, 0)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            if error_type is None:
                self._bar.total = self._bar.n = self._bar.total or 1
            self._bar.close()

    def report(self, phase: str, done: int, total: int) -> None:
        if self._bar is None:
            if not self._is_bar_due():
                return
            self._bar = _open_bar(self._name)
        if phase != self._phase or done < self._bar.n:
            self._phase = phase
            self._bar.set_description_str(f"{self._name}: {phase}", refresh=False)
            self._bar.reset()
        self._bar.total = total or None
        self._bar.update(done - self._bar.n)

    def _is_bar_due(self) -> bool:
        if self._progress is not None:
            return self._progress
        return time.monotonic() - self._started >= _QUIET_SECONDS and _is_interactive()


class _Stderr:
    """``sys.stderr``, which may be None, closed or a logger, and whose faults must stop no fit."""

    def __init__(self) -> None:
        self._stream = sys.stderr

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _try(self, method: str, *arguments: str) -> object:
        with suppress(AttributeError, OSError, ValueError):
            return getattr(self._stream, method)(*arguments)
        return None

    def write(self, text: str) -> None:
        self._try("write", text)

    def flush(self) -> None:
        self._try("flush")

    def isatty(self) -> bool:
        return bool(self._try("isatty"))


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or _Stderr().isatty()


def _open_bar(name: str) -> Any:
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    file: Any = _Stderr()
    return tqdm(desc=name, file=file, bar_format=layout, miniters=0, dynamic_ncols=True)
