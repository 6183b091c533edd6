"""Too little memory gives MemoryError, and never an abort."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import run_python

from fast_cluster import _fast_cluster

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")


def ladder(*arguments):
    script = Path(__file__).with_name("memory_ladder.py")
    command = [sys.executable, script, *map(str, arguments)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return {name: rungs for name, *rungs in map(str.split, lines)}


@pytest.mark.parametrize("shape", [(1_000_000, 2), (1500, 2000), (3, 300_000)], ids=str)
def test_every_cap_gives_an_answer_or_memory_error(shape):
    outcomes = ladder(*shape)
    for name, rungs in outcomes.items():
        assert rungs[0] == "refused", name
        assert rungs[-1] in ("answered", "running", "refused"), f"{name}: {rungs}"
    assert sum(rungs[-1] != "refused" for rungs in outcomes.values()) > len(outcomes) / 2


def test_an_unbounded_birch_tree_is_refused_until_it_fits():
    [rungs] = ladder(4000, 1000, 60, "birch-unbounded").values()
    assert set(rungs[:-1]) == {"refused"}
    assert rungs[-1] == "answered"


def test_three_very_wide_rows_under_a_cap():
    outcomes = run_python(f"""
import resource, sys, numpy as np
sys.path.insert(0, {str(Path(__file__).parent)!r})
from memory_ladder import CALLS
X = np.random.default_rng(0).random((3, 12_000_000))
resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9,) * 2)
for name in CALLS.keys() - {{"monothetic", "compare"}}:
    try:
        CALLS[name](X)
        print("answered")
    except MemoryError:
        print("refused")
""").split()
    assert "refused" in outcomes


def test_available_memory_is_within_the_machines():
    total = int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    swap = sum(int(line.split()[2]) for line in Path("/proc/swaps").read_text().splitlines()[1:])
    assert 0 < _fast_cluster.available_memory() <= total + 1024 * swap
