"""What the race asks of the operating system: cores, instruction sets and memory use."""

import contextlib
import os
import re
import resource
import sys
from pathlib import Path

THREAD_VARIABLES = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "PARLAY_NUM_THREADS",
    "RAYON_NUM_THREADS",
]


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def allowed_threads() -> int:
    """The thread count of this race, for the peers that must be told."""
    return int(os.environ.get("OMP_NUM_THREADS") or usable_cores())


def confine_to_allowed_cores() -> None:
    """Hold back the peers that heed no variable."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: allowed_threads()])


def has_avx512() -> bool:
    return sys.platform == "linux" and "avx512f" in Path("/proc/cpuinfo").read_text()


def reset_peak_memory() -> None:
    """Lower the peak to the present use. Where that cannot be done, peaks read too low."""
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory_mb() -> float:
    if sys.platform == "linux":
        # Unlike getrusage, this does not inherit the parent's peak.
        return _status_mb("VmHWM")

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def code_mb() -> float:
    """The pages of libraries that have been read in, which a first call adds to its peak."""
    return _status_mb("RssFile") if sys.platform == "linux" else 0.0


def _status_mb(name: str) -> float:
    kibibytes = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return int(kibibytes) * 1024 / 1e6
