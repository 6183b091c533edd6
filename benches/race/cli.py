"""Race fast_cluster against its peers. Exits with 1 if a row misses what it must achieve."""

import argparse
from fnmatch import fnmatchcase
from pathlib import Path

from race import machine, report
from race.harness import Settings, run_row
from race.outcome import load_outcomes, store_outcome
from race.rows import all_rows


def main() -> int:
    parser = _parser()
    args = parser.parse_args()
    if args.threads < 1 or not args.scale > 0 or args.seed < 0:
        parser.error("--threads and --scale must be positive, and --seed not negative")
    if args.peers_from and not args.peers_from.is_file():
        parser.error(f"--peers-from: there is no file {args.peers_from}")
    rows = [
        row
        for row in all_rows()
        if (not args.patterns or matches(row.name, args.patterns))
        and not matches(row.name, args.skip)
    ]
    if not rows:
        parser.error("no row matches; see --list")
    width = max(len(row.name) for row in rows)
    if args.list:
        for row in rows:
            print(f"{row.name:<{width}}  {', '.join(c.name for c in row.contenders()[1:])}")
        return 0

    settings = Settings(args.seed, args.scale, args.threads, args.ours_only, args.timeout)
    earlier = load_outcomes(args.peers_from) if args.peers_from else {}
    standings = []
    report.print_header(width)
    for row in rows:
        try:
            outcome = run_row(row, settings, earlier.get(row.name))
        except ModuleNotFoundError as error:
            print(f"{row.name:<{width}} input missing ({error})", flush=True)
            continue
        if args.json:
            store_outcome(args.json, row.name, outcome)
        standings.append(report.Standing(row, outcome))
        report.print_standing(standings[-1], width)
    report.print_summary(standings)
    return int(len(standings) < len(rows) or any(standing.failed for standing in standings))


def matches(name: str, patterns: list[str]) -> bool:
    return any(pattern in name or fnmatchcase(name, pattern) for pattern in patterns)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m race", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="NAME", help="substrings or globs of row names")
    add("--skip", action="append", default=[], metavar="NAME", help="leave out matching rows")
    add("--list", action="store_true", help="list the rows and their rivals")
    add("--ours-only", action="store_true", help="run no peer")
    add("--threads", type=int, default=machine.usable_cores(), help="default: all usable cores")
    add("--seed", type=int, default=0, help="draw other data of the same kind")
    add("--scale", type=float, default=1.0, help="multiply the row counts")
    add("--timeout", type=float, default=300.0, help="seconds allowed to a contender")
    add("--json", type=Path, metavar="FILE", help="add the measurements to this file")
    add("--peers-from", type=Path, metavar="FILE", help="reuse the peers of a --json file")
    return parser
