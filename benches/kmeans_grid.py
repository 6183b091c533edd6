"""Default k-means beside its peers, for every k on real data: `python -m kmeans_grid --help`.

Each cell is run once, after a small run that warms the contender up. Results go to a JSON file, and
those already there are kept. A cell is lost if some peer is both faster and better.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.quality import mean_squared_error
from race.row import OURS, Contender
from race.rows import kmeans

DATA: dict[str, Callable[[Source], Array]] = {
    "clinc": Source.clinc,
    "banking": Source.banking,
    "glosses": Source.glosses,
    "fashion": Source.fashion,
    "pixels": lambda source: source.pixels(np.float32),
    "patches": lambda source: source.patches(200_000, 8, np.float32),
}
CONTENDERS = [kmeans.our_defaults, kmeans.e_means, kmeans.faiss_defaults, kmeans.sklearn_defaults]
#: Inertias that differ by a smaller share are the same optimum, up to where each run stopped.
TIE = 1e-4

#: Seconds and inertia a row, by contender, by k and by data set.
Results = dict[str, dict[str, dict[str, tuple[float, float]]]]


def measure(contender: Contender, X: Array, k: int) -> tuple[float, float]:
    contender.prepare(Job(X=X[:: len(X) // 1000].copy(), k=2)).run()
    call = contender.prepare(Job(X=X, k=k))
    start = perf_counter()
    result = call.run()
    return perf_counter() - start, mean_squared_error(X, np.asarray(call.answer(result)))


def report(results: Results) -> int:
    """Print each peer's time and inertia against ours, and count the lost cells."""
    n_lost = 0
    for name, cells in results.items():
        for k, cell in sorted(cells.items(), key=lambda item: int(item[0])):
            if OURS not in cell:
                continue
            seconds, inertia = cell[OURS]
            peers = {peer: found for peer, found in cell.items() if peer != OURS}
            is_lost = any(s < seconds and i < inertia * (1 - TIE) for s, i in peers.values())
            n_lost += is_lost
            columns = [
                f"{peer} {s / seconds:5.1f}x {i / inertia - 1:+7.2%}"
                for peer, (s, i) in peers.items()
            ]
            print(f"{name:8}{k:>6} {seconds:7.3f} s", *columns, "LOST" * is_lost, sep="   ")
    return n_lost


def draw(results: Results, path: Path) -> None:
    """One panel for each data set, with each peer's runs placed against ours for the same k."""
    import matplotlib.pyplot as plt

    _, axes = plt.subplots(-(-len(results) // 3), 3, figsize=(10, 6), layout="constrained")
    for ax, (name, cells) in zip(axes.flat, results.items(), strict=False):
        for peer in CONTENDERS[1:]:
            ks = sorted((k for k, cell in cells.items() if {OURS, peer.name} <= set(cell)), key=int)
            ratios = np.reshape(
                [np.divide(cells[k][peer.name], cells[k][OURS]) for k in ks], (-1, 2)
            )
            times, excesses = ratios[:, 0], 100 * (ratios[:, 1] - 1)
            ax.plot(times, excesses, "o", markersize=4, label=peer.name)
            for k, time, excess in zip(ks, times, excesses, strict=True):
                ax.annotate(k, (time, excess), (3, 2), textcoords="offset points", fontsize=6)
        ax.plot(1, 0, "k*", markersize=10, label=OURS)
        ax.axvline(1, color="0.8", zorder=0)
        ax.axhline(0, color="0.8", zorder=0)
        ax.set(title=name, xscale="log", xlabel="time, as a multiple of ours")
        ax.set_yscale("symlog", linthresh=1)
        ax.set(ylabel="inertia above ours, %", ylim=(min(-0.3, ax.get_ylim()[0]), 60))
        ax.xaxis.set_major_formatter("{x:g}x")
        ax.xaxis.set_minor_formatter("")
        ax.yaxis.set_major_formatter("{x:g}")
    axes.flat[0].legend(fontsize=7, loc="upper left")
    plt.savefig(path, dpi=100)


def main() -> int:
    names = [contender.name for contender in CONTENDERS]
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="OMP_NUM_THREADS sets the threads."
    )
    parser.add_argument("json", type=Path)
    parser.add_argument("--data", nargs="*", choices=DATA, default=list(DATA))
    parser.add_argument("--k", nargs="*", type=int, default=[2, 8, 32, 128, 512, 2048, 16384])
    parser.add_argument("--contenders", nargs="*", choices=names, default=names)
    parser.add_argument("--again", action="store_true", help="replace our own results")
    parser.add_argument("--limit", type=float, default=60, help="skip runs expected to take more s")
    parser.add_argument("--chart", type=Path, help="where to draw inertia against time")
    args = parser.parse_args()
    results: Results = json.loads(args.json.read_text()) if args.json.exists() else {}
    for name in args.data:
        X = DATA[name](Source(0, 1))
        for contender in (c for c in CONTENDERS if c.name in args.contenders):
            seconds, last_k = 0.0, 1
            for k in sorted(k for k in args.k if k < len(X)):
                cell = results.setdefault(name, {}).setdefault(str(k), {})
                if contender.name not in cell or (args.again and contender.name == OURS):
                    # Below a hundred centres, reading the rows takes most of the time.
                    if seconds * (k + 100) / (last_k + 100) > args.limit:
                        break
                    cell[contender.name] = measure(contender, X, k)
                    args.json.write_text(json.dumps(results))
                seconds, last_k = cell[contender.name][0], k
    if args.chart:
        draw(results, args.chart)
    return min(report(results), 1)


if __name__ == "__main__":
    sys.exit(main())
