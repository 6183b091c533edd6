"""Runs one row: makes its job, starts a worker for each contender and scores the answers."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from race import machine, worker
from race.data import Source
from race.job import Job
from race.outcome import Measurement, Outcome
from race.row import Contender, Row


@dataclass(frozen=True)
class Settings:
    seed: int
    scale: float
    threads: int
    ours_only: bool
    timeout: float


def run_row(row: Row, settings: Settings, earlier: Outcome | None) -> Outcome:
    """Peers are taken from `earlier` where it had the same input and threads."""
    job = row.make_job(Source(settings.seed, settings.scale))
    outcome = Outcome(settings.seed, settings.scale, settings.threads, job.fingerprint(), {})
    reusable = {}
    if earlier and (earlier.fingerprint, earlier.threads) == (outcome.fingerprint, outcome.threads):
        reusable = {name: m for name, m in earlier.measurements.items() if not m.problem}
    elif earlier and row.peers:
        print(f"{row.name}: the stored peers had another input or thread count", file=sys.stderr)

    with tempfile.TemporaryDirectory(prefix="race-") as temporary:
        folder = Path(temporary)
        job.save(folder / worker.JOB_FILE)
        for contender in row.contenders():
            is_peer = contender in row.peers
            if is_peer and contender.name in reusable:
                outcome.measurements[contender.name] = reusable[contender.name]
            elif not (is_peer and settings.ours_only):
                measurement = _run_worker(row, contender, folder, settings)
                if not measurement.problem:
                    measurement.score = _score(row, job, folder)
                outcome.measurements[contender.name] = measurement
    return outcome


def _run_worker(row: Row, contender: Contender, folder: Path, settings: Settings) -> Measurement:
    search_path = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        **dict.fromkeys(machine.THREAD_VARIABLES, str(settings.threads)),
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        **contender.environment,
    }
    command = [sys.executable, "-m", "race.worker", row.name, contender.name, str(folder)]
    try:
        process = subprocess.run(
            command,
            env=environment,
            capture_output=True,
            text=True,
            timeout=settings.timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Measurement(problem=f"failed (still running after {settings.timeout:g} s)")
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2]
        return Measurement(problem=f"failed (exit {process.returncode}: {last_line})")
    return Measurement(**json.loads((folder / worker.MEASUREMENT_FILE).read_text()))


def _score(row: Row, job: Job, folder: Path) -> float | None:
    if row.quality is None:
        return None
    try:
        return row.quality.score(job, np.load(folder / worker.ANSWER_FILE))
    except (ModuleNotFoundError, ValueError) as error:
        print(f"{row.name}: cannot score an answer ({error})", file=sys.stderr)
        return None
