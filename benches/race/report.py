"""Judges outcomes against their targets and prints the table."""

import math
from collections.abc import Sequence
from statistics import geometric_mean

from race.outcome import Measurement, Outcome
from race.row import Row

LINE = "{:<{width}} {:>9}  {:<19} {:>9} {:>7} {:>7} {:>7} {:>7}  {:<8} {}"
HEADINGS = ("ours s", "fastest peer", "its s", "ratio", "target", "our MB", "its MB", "verdict")


class Standing:
    """Our side of one row against its fastest rival."""

    def __init__(self, row: Row, outcome: Outcome) -> None:
        self.row = row
        self.problems = {n: m.problem for n, m in outcome.measurements.items() if m.problem}
        rivals = {n: m for n, m in outcome.measurements.items() if not m.problem}
        self.ours = rivals.pop(row.ours.name, Measurement())
        self.rival_name = min(rivals, key=lambda name: rivals[name].seconds or 0, default="-")
        self.rival = rivals.get(self.rival_name, Measurement())
        self.rival_scores = [m.score for m in rivals.values() if m.score is not None]

    @property
    def ratio(self) -> float | None:
        if self.ours.seconds and self.rival.seconds:
            return self.rival.seconds / self.ours.seconds
        return None

    @property
    def verdict(self) -> str:
        """`ok`, `unraced` for want of a rival or a score, or in capitals what went wrong."""
        row, ours = self.row, self.ours
        if ours.seconds is None:
            return "NO RUN"
        if row.quality and ours.score is not None:
            accepted = row.quality.accepts(ours.score, self.rival_scores)
            if not (accepted and math.isfinite(ours.score)):
                return "QUALITY"
        if row.memory_limit_mb and (ours.peak_mb or 0) > row.memory_limit_mb:
            return "MEMORY"
        if row.target and self.ratio and self.ratio < row.target:
            return "SLOW"
        if (row.target and not self.ratio) or (row.quality and ours.score is None):
            return "unraced"
        return "ok"

    @property
    def failed(self) -> bool:
        return self.verdict.isupper()

    def cells(self) -> tuple[str, ...]:
        return (
            _number(self.ours.seconds, ".3g"),
            self.rival_name,
            _number(self.rival.seconds, ".3g"),
            _number(self.ratio, ".3g", "x"),
            _number(self.row.target, ".3g", "x"),
            _number(self.ours.peak_mb, ".0f"),
            _number(self.rival.peak_mb, ".0f"),
            self.verdict,
        )


def print_header(width: int) -> None:
    print(LINE.format("row", *HEADINGS, "agreement (ours / its)", width=width), flush=True)


def print_standing(standing: Standing, width: int) -> None:
    row, ours, rival = standing.row, standing.ours, standing.rival
    remarks = []
    if row.quality:
        scores = f"{_number(ours.score, '.7g')} / {_number(rival.score, '.7g')}"
        remarks.append(f"{row.quality.name} {scores}")
    if row.memory_limit_mb:
        remarks.append(f"limit {row.memory_limit_mb:g} MB")
    remarks += [f"{name} {problem}" for name, problem in standing.problems.items()]
    print(LINE.format(row.name, *standing.cells(), "; ".join(remarks), width=width), flush=True)


def print_summary(standings: Sequence[Standing]) -> None:
    print(f"\n{sum(s.verdict == 'ok' for s in standings)} of {len(standings)} rows ok.")
    ratios = [s.ratio for s in standings if s.ratio and s.row.peers]
    if ratios:
        print(f"Geometric mean of {len(ratios)} ratios to peers: {geometric_mean(ratios):.3g}x.")


def _number(value: float | None, spec: str, unit: str = "") -> str:
    return "-" if value is None else f"{value:{spec}}{unit}"
