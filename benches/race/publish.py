"""Rewrite the performance page's tables and chart: `python -m race.publish RACE_JSON`."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean

from race.outcome import load_outcomes
from race.report import Standing
from race.rows import all_rows

DOCS = Path(__file__).parents[2] / "docs"
HEADINGS = "row", "ours, s", "against", "its s", "ratio", "target", "our MB", "its MB", "verdict"
#: The columns that hold no numbers.
WORDS = "row", "against", "verdict"


def markdown(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    rules = ["---" if heading in WORDS else "---:" for heading in headings]
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, rules, *lines))


def table(standings: list[Standing]) -> str:
    return markdown(HEADINGS, [(standing.row.name, *standing.cells()) for standing in standings])


def rewrite_sections(path: Path, **sections: str) -> None:
    page = path.read_text("utf-8")
    for name, text in sections.items():
        start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
        page = re.sub(f"{start}.*{end}", f"{start}\n{text}\n{end}", page, flags=re.DOTALL)
    path.write_text(page, "utf-8")


def draw(standings: list[Standing], path: Path) -> None:
    import matplotlib.pyplot as plt

    _, ax = plt.subplots(figsize=(8, 0.19 * len(standings) + 0.8), layout="constrained")
    names = [f"{s.row.name}  ({s.rival_name})" for s in standings]
    colors = ["tab:orange" if s.failed else "tab:blue" for s in standings]
    ax.barh(names, [s.ratio - 1 for s in standings], left=1, color=colors)
    ax.plot([s.row.target for s in standings], names, "k|", label="target")
    ax.set(xscale="log", xlabel="the fastest peer's time divided by ours")
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.tick_params(axis="y", labelsize=7.5)
    ax.legend()
    plt.savefig(path, dpi=100)


def main(results: Path) -> None:
    outcomes = load_outcomes(results)
    standings = [Standing(row, outcomes[row.name]) for row in all_rows() if row.name in outcomes]
    raced = [s for s in standings if s.row.peers and s.ratio]
    mean = geometric_mean(s.ratio for s in raced)
    rewrite_sections(
        DOCS / "performance.md",
        race=f"The geometric mean of the ratios is {mean:.1f}x.\n\n{table(raced)}",
        checks=table([s for s in standings if s not in raced]),
    )
    draw(raced, DOCS / "images" / "race.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
