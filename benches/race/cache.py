"""Arrays that are slow to compute and never timed, kept between races."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from race.job import Array


def cached(name: str, compute: Callable[[], Array]) -> Array:
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = root / "fast_cluster" / "race" / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.npy")
        np.save(unfinished, compute())
        unfinished.replace(path)
    return np.asarray(np.load(path))
