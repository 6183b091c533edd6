"""What the race measured, and the JSON file that keeps it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass
class Measurement:
    """One contender on one row. With a `problem`, nothing was measured."""

    seconds: float | None = None
    runs: int = 0
    peak_mb: float | None = None
    score: float | None = None
    problem: str | None = None


@dataclass
class Outcome:
    """All contenders on one row, by name."""

    seed: int
    scale: float
    threads: int
    fingerprint: str
    measurements: dict[str, Measurement]


def load_outcomes(path: Path) -> dict[str, Outcome]:
    outcomes = {}
    for row, fields in json.loads(path.read_text()).items():
        measurements = {name: Measurement(**m) for name, m in fields.pop("measurements").items()}
        outcomes[row] = Outcome(**fields, measurements=measurements)
    return outcomes


def store_outcome(path: Path, row: str, outcome: Outcome) -> None:
    """Add or replace one row, so that a file can be filled over several races."""
    stored = json.loads(path.read_text()) if path.exists() else {}
    stored[row] = asdict(outcome)
    path.write_text(json.dumps(stored, indent=1) + "\n")
