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

from race import machine
from race.data import Source
from race.job import Job
from race.row import OURS, Contender
from sweep.inputs import SHAPES
from sweep.methods import METHODS

BUDGET_SECONDS = 0.15
Cell = tuple[str, str]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sweep", description=__doc__)
    parser.add_argument("methods", nargs="*", help="substrings of methods' names")
    parser.add_argument("--shape", action="append", help="only this shape of input")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the row counts")
    parser.add_argument("--threads", type=int, default=machine.usable_cores())
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--peers", type=Path, help="keep the peers' times in this file, and reuse it"
    )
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
    report(cells, times)


def write_jobs(
    args: argparse.Namespace, folder: Path, times: dict[str, dict[str, float]]
) -> tuple[dict[Cell, str], dict[str, Contender]]:
    """Returns each cell's key, and the libraries that have cells to run."""
    cells, libraries, plan = {}, {}, []
    for method in METHODS:
        if args.methods and not any(part in method.name for part in args.methods):
            continue
        for shape in SHAPES:
            is_wanted = not args.shape or shape.name in args.shape
            if not is_wanted or (shape.name.startswith("k=") and not method.takes_k):
                continue
            source = Source(args.seed, args.scale)
            job = method.make_job(source, shape.draw(source, method.usual_rows), shape.k)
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
        try:
            call, times = contender.prepare(job), []
            # A process's first run also loads the library.
            while sum(times) < BUDGET_SECONDS or n_runs < 2:
                start = perf_counter()
                call.run()
                times.append(perf_counter() - start)
                n_runs += 1
        except (ImportError, RuntimeError, TypeError, ValueError) as error:
            print(f"{library} fails on {key}: {str(error)[:100]}", file=sys.stderr)
        else:
            print(json.dumps([key, min(times)]), flush=True)


def report(cells: dict[Cell, str], times: dict[str, dict[str, float]]) -> None:
    ratios, remarks = {}, {}
    for cell, key in cells.items():
        rivals = dict(times.get(key, {}))
        if (ours := rivals.pop(OURS, None)) and rivals:
            rival = min(rivals, key=rivals.__getitem__)
            ratios[cell] = rivals[rival] / ours
            remarks[cell] = f"{ours:.3g} s against {rivals[rival]:.3g} s ({rival})"
    methods, shapes = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    print(f"{'':<19}" + "".join(f"{shape:>9}" for shape in shapes))
    for method in methods:
        line = (ratios.get((method, shape)) for shape in shapes)
        print(f"{method:<19}" + "".join(f"{r:>9.1f}" if r else f"{'-':>9}" for r in line))
    print(
        f"\nGeometric mean of {len(ratios)} cells: {geometric_mean(ratios.values()):.3g}x. Worst:"
    )
    for cell in sorted(ratios, key=ratios.__getitem__)[:15]:
        print(f"{ratios[cell]:6.2f}x  {', '.join(cell)}: {remarks[cell]}")


if __name__ == "__main__":
    main()
