"""Times one contender in a process of its own: `python -m race.worker ROW CONTENDER FOLDER`."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path
from time import perf_counter

import numpy as np

from race import machine
from race.job import Array, Job
from race.outcome import Measurement
from race.row import Call, SelfTimed
from race.rows import all_rows

JOB_FILE, ANSWER_FILE, MEASUREMENT_FILE = "job.npz", "answer.npy", "measurement.json"
SINGLE_RUN_SECONDS = 2.0
BUDGET_SECONDS = 1.0
FEWEST_RUNS = 3


def measure(call: Call) -> tuple[Measurement, Array]:
    """Take memory and the answer from the first run, and the time from the best."""
    machine.reset_peak_memory()
    before_mb = machine.peak_memory_mb() - machine.code_mb()
    kernel_start, start = os.times().system, perf_counter()
    result = call.run()
    times = [perf_counter() - start]
    # A virtual machine can take seconds to supply memory for the first time.
    is_cold = os.times().system - kernel_start > 0.1 * times[0]
    peak_mb = machine.peak_memory_mb() - machine.code_mb() - before_mb
    if isinstance(result, SelfTimed):
        answer = np.array(call.answer(result.result))
        return Measurement(result.seconds, 1, result.peak_mb), answer

    answer = np.array(call.answer(result))
    deadline = perf_counter() + BUDGET_SECONDS
    fewest = FEWEST_RUNS if times[0] < SINGLE_RUN_SECONDS or is_cold else 1
    while len(times) < fewest or (times[0] < SINGLE_RUN_SECONDS and perf_counter() < deadline):
        del result
        start = perf_counter()
        result = call.run()
        times.append(perf_counter() - start)
    return Measurement(min(times), len(times), peak_mb), answer


def main(row_name: str, contender_name: str, folder: Path) -> None:
    machine.confine_to_allowed_cores()
    row = next(row for row in all_rows() if row.name == row_name)
    contender = next(c for c in row.contenders() if c.name == contender_name)
    try:
        call = contender.prepare(Job.load(folder / JOB_FILE))
    except ModuleNotFoundError as error:
        measurement = Measurement(problem=f"missing ({error})")
    else:
        measurement, answer = measure(call)
        np.save(folder / ANSWER_FILE, answer)
    (folder / MEASUREMENT_FILE).write_text(json.dumps(asdict(measurement)))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
