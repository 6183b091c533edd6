"""Predict each race row's speed-up on many threads, and list what limits it.

It needs the module built with the `measure` feature, as `make scaling` does. The log holds
processor time, so only --check needs an idle machine.
"""

import argparse
import os
import re
import sys
from pathlib import Path
from statistics import median
from time import perf_counter

from fast_cluster import _fast_cluster
from race.cli import matches
from race.data import Source
from race.publish import markdown, rewrite_sections
from race.row import Call
from race.rows import all_rows
from scaling.model import Recording

THREADS = 2, 8, 32
RUNS = 3
#: A row that takes longer than this on one thread must reach the target on the most threads.
LONG_SECONDS, TARGET = 1.0, 16
#: These spend their time in other processes or in Dask's threads, which leave no log.
UNRECORDED = ["command/", "dask/", "check-", "birch/stream"]
#: These rules are serial by definition, so they are listed however short, and have no target.
SERIAL = ["kmeans/online", "hierarchy/centroid"]


def record(call: Call) -> Recording:
    """The quickest of a few runs, since a virtual machine can stall at any fresh page."""
    os.environ["RAYON_NUM_THREADS"] = str(THREADS[-1])

    def once() -> Recording:
        _fast_cluster.start_measuring()
        _result = call.run()
        return Recording(_fast_cluster.finish_measuring())

    return min((once() for _ in range(RUNS)), key=lambda recording: recording.replay(1).total())


def best_seconds(call: Call, n_threads: int) -> float:
    os.environ["RAYON_NUM_THREADS"] = str(n_threads)
    times: list[float] = []
    while len(times) < RUNS and sum(times) < LONG_SECONDS:
        start = perf_counter()
        _result = call.run()
        times.append(perf_counter() - start)
    return min(times)


def print_limits(recording: Recording, n_places: int) -> None:
    blame = recording.replay(THREADS[-1])
    for place, seconds in blame.most_common(n_places):
        line = f"    {seconds / blame.total():4.0%} {1e3 * seconds:8.1f} ms  {place}"
        if n_forks := recording.n_forks[place]:
            line += f": {n_forks} times {recording.n_tasks[place] / n_forks:.0f} tasks"
        print(re.sub(r"\bsrc/", "", line), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scaling", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="NAME", help="substrings or globs of row names")
    add("--scale", type=float, default=1.0, help="multiply the row counts")
    add("--places", type=int, default=6, help="how many of the costliest places to list")
    add("--check", action="store_true", help="also measure the speed-up on two threads")
    add("--publish", type=Path, metavar="PAGE", help="with --check, rewrite this page's table")
    args = parser.parse_args()
    if not hasattr(_fast_cluster, "start_measuring"):
        parser.error("the module was built without the measure feature; use make scaling")
    if args.publish and not args.check:
        parser.error("--publish needs --check")

    lines, errors, n_missed = [], [], 0
    for row in all_rows():
        if not matches(row.name, args.patterns or [""]) or (
            matches(row.name, UNRECORDED) and row.name not in args.patterns
        ):
            continue
        call = row.ours.prepare(row.make_job(Source(0, args.scale)))
        one = best_seconds(call, 1) if args.check else None
        is_serial = matches(row.name, SERIAL)
        if one is not None and one < LONG_SECONDS and not (args.patterns or is_serial):
            continue
        recording = record(call)
        one = one or recording.replay(1).total()
        # Work that only many threads do counts against them. Noise between runs earns nothing.
        work = min(one, recording.replay(1).total())
        speedups = [work / recording.replay(n_threads).total() for n_threads in THREADS]
        cells = [f"{speedup:.1f}x" for speedup in speedups]
        said = ", ".join(f"{cell} on {n}" for cell, n in zip(cells, THREADS, strict=True))
        if args.check:
            measured = one / best_seconds(call, 2)
            errors.append(abs(speedups[0] / measured - 1))
            lines.append((row.name, f"{one:.3g}", f"{measured:.1f}x", *cells))
            said += f"; measured {measured:.2f}x on 2"
        missed = one > LONG_SECONDS and speedups[-1] < TARGET and not is_serial
        n_missed += missed
        print(f"{row.name}: {one:.3g} s on one thread; predicted {said}{'  NARROW' * missed}")
        print_limits(recording, args.places)
    if errors:
        check = (
            f"On two threads the prediction is off by {median(errors):.0%} in the median, "
            f"and by {max(errors):.0%} at worst."
        )
        print(check)
    if args.publish:
        headings = "row", "one thread, s", "2, measured", *(f"{n}, predicted" for n in THREADS)
        rewrite_sections(args.publish, scaling=f"{check}\n\n{markdown(headings, lines)}")
    return int(n_missed > 0)


if __name__ == "__main__":
    sys.exit(main())
