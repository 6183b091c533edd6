"""Print the fastest peer's time divided by ours for every method and shape of input.

Each library runs all its cells in one process of its own. The race checks the answers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import geometric_mean
from time import perf_counter

import pandas as pd

from race import machine
from race.corpora import MissingDataError
from race.data import Source
from race.job import Job
from race.row import OURS, Contender, SelfTimed
from sweep.by_matrix import BY_MATRIX
from sweep.command import COMMAND
from sweep.crate import CRATE
from sweep.graphs import GRAPHS
from sweep.inputs import SHAPES, Shape
from sweep.interfaces import INTERFACES
from sweep.judging import JUDGING
from sweep.methods import FUNCTIONS

METHODS = FUNCTIONS + JUDGING + GRAPHS + BY_MATRIX + INTERFACES + CRATE + COMMAND
BUDGET_SECONDS = 0.1
#: A call runs at least three times, unless it has taken this long.
ENOUGH_SECONDS = 0.3
Cell = tuple[str, str]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sweep", description=__doc__)
    parser.add_argument("methods", nargs="*", help="substrings of methods' names")
    parser.add_argument(
        "--shape",
        action="append",
        help="only this shape: a column's name, or 5000x24 or 5000x24x30",
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the row counts")
    parser.add_argument("--threads", type=int, default=machine.usable_cores())
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--peers", type=Path, help="keep the peers' times in this file, and reuse it"
    )
    parser.add_argument("--worst", type=int, default=15, help="how many cells to list")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        return work(args.worker[0], Path(args.worker[1]))
    times = json.loads(args.peers.read_text()) if args.peers and args.peers.exists() else {}
    with tempfile.TemporaryDirectory(prefix="sweep-") as temporary:
        cells, libraries = write_jobs(args, Path(temporary), times)
        for name, contender in libraries.items():
            for cell, seconds in run_library(contender, Path(temporary), args.threads):
                times.setdefault(cell, {})[name] = seconds
    if args.peers:
        args.peers.write_text(json.dumps(times))
    if not cells:
        parser.error("no cell matches")
    report(cells, times, args.worst)


def write_jobs(
    args: argparse.Namespace, folder: Path, times: dict[str, dict[str, float]]
) -> tuple[dict[Cell, str], dict[str, Contender]]:
    """Returns each cell's key, and the libraries that have cells to run."""
    cells, libraries, plan = {}, {}, []
    for method in METHODS:
        if args.methods and not any(part in method.name for part in args.methods):
            continue
        for shape in map(Shape.named, args.shape) if args.shape else SHAPES:
            if not method.suits(shape):
                continue
            try:
                job = method.job(shape, Source(args.seed, args.scale))
            except MissingDataError as error:
                print(f"{method.name}, {shape.name}: input missing ({error})", file=sys.stderr)
                continue
            if not (peers := method.peers(job)):
                continue
            key = f"{method.name} {shape.name} {job.fingerprint()} {args.threads}"
            cells[method.name, shape.name] = key
            job.save(folder / f"{key}.npz")
            due = [method.ours, *(peer for peer in peers if peer.name not in times.get(key, {}))]
            times.get(key, {}).pop(OURS, None)
            libraries |= {contender.name: contender for contender in due}
            plan.append((method.name, key, [contender.name for contender in due]))
    (folder / "plan.json").write_text(json.dumps(plan))
    return cells, libraries


def run_library(contender: Contender, folder: Path, threads: int) -> list[tuple[str, float]]:
    environment = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}
    environment |= dict.fromkeys(machine.THREAD_VARIABLES, str(threads)) | {**contender.environment}
    command = [sys.executable, "-m", "sweep", "--worker", contender.name, str(folder)]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith('["')]


def work(library: str, folder: Path) -> None:
    machine.confine_to_allowed_cores()
    warnings.simplefilter("ignore")
    methods, n_runs = {method.name: method for method in METHODS}, 0
    for name, key, due in json.loads((folder / "plan.json").read_text()):
        if library not in due:
            continue
        job, method = Job.load(folder / f"{key}.npz"), methods[name]
        contender = next(c for c in (method.ours, *method.peers(job)) if c.name == library)
        if job.is_frame and library == OURS:
            # Peers keep the array, at which they are fastest.
            job.X = pd.DataFrame(job.X).add_prefix("x")
        try:
            call, times, end = contender.prepare(job), [], perf_counter() + BUDGET_SECONDS
            # Early runs may wait for the system's pages, and a process's first loads the library.
            while (
                len(times) < 1 + 2 * (sum(times) < ENOUGH_SECONDS)
                or perf_counter() < end
                or n_runs < 2
            ):
                start = perf_counter()
                outcome = call.run()
                is_self_timed = isinstance(outcome, SelfTimed)
                times.append(outcome.seconds if is_self_timed else perf_counter() - start)
                n_runs += 1
        except (
            ImportError,
            RuntimeError,
            TypeError,
            ValueError,
            subprocess.CalledProcessError,
        ) as error:
            print(f"{library} fails on {key}: {str(error)[:100]}", file=sys.stderr)
        else:
            print(json.dumps([key, min(times)]), flush=True)


def report(cells: dict[Cell, str], times: dict[str, dict[str, float]], n_worst: int) -> None:
    ratios, remarks = {}, {}
    for cell, key in cells.items():
        rivals = dict(times.get(key, {}))
        if (ours := rivals.pop(OURS, None)) and rivals:
            rival = min(rivals, key=rivals.__getitem__)
            ratios[cell] = rivals[rival] / ours
            remarks[cell] = f"{ours:.3g} s against {rivals[rival]:.3g} s ({rival})"
    methods, shapes = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    places = {shape.name: place for place, shape in enumerate(SHAPES)}
    shapes.sort(key=lambda name: places.get(name, len(places)))
    print(f"{'':<24}" + "".join(f" {shape:>8}" for shape in shapes))
    for method in methods:
        line = (ratios.get((method, shape)) for shape in shapes)
        print(f"{method:<24.24}" + "".join(f"{r:>9.1f}" if r else f"{'-':>9}" for r in line))
    behind, below = (sum(ratio < bound for ratio in ratios.values()) for bound in (1, 2))
    print(
        f"\nGeometric mean of {len(ratios)} cells: {geometric_mean(ratios.values()):.3g}x; "
        f"{below} are below 2x, and {behind} behind a peer. Worst:"
    )
    for cell in sorted(ratios, key=ratios.__getitem__)[:n_worst]:
        print(f"{ratios[cell]:6.2f}x  {', '.join(cell)}: {remarks[cell]}")


if __name__ == "__main__":
    main()
