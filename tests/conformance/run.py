"""Runs the installed scikit-learn's own tests with our estimators in place of its classes.

A test counts if it fits one of our estimators, or fails. Those that only exercise scikit-learn's
private helpers do not. An expected failure counts as a failure, and is listed with its reason in
expected.toml. Errors and warnings must have the right class, but may have any wording.

Arguments go to pytest, as in `run.py -k birch`; the shares are then not enforced.
"""

import os
import sys
import tomllib
from collections import Counter
from collections.abc import Callable, Generator
from functools import wraps
from pathlib import Path
from typing import Any

import pytest
import sklearn.cluster
import sklearn.mixture

import fast_cluster.sklearn as ours

HERE = Path(__file__).parent
SKLEARN = Path(sklearn.__file__).parent
LEAST_SHARE = 0.9
#: They test the estimators that have no counterpart here.
LEFT_OUT = ("test_affinity_propagation.py", "test_bicluster.py")


def read_expected() -> dict[str, str]:
    """The reason for each `file::test`, or `file::test[parameters]`, that may fail."""
    groups = tomllib.loads((HERE / "expected.toml").read_text(encoding="utf-8"))
    manual = (HERE.parents[1] / "docs" / "migrating.md").read_text(encoding="utf-8")
    assert set(groups) <= {"private", "random", "difference"}, "no other reason is fair"
    for group in groups.get("difference", ()):
        assert group["reason"] in " ".join(manual.split()), (
            f"the manual must say: {group['reason']}"
        )
    return {
        test: f"{kind}: {group['reason']}"
        for kind, listed in groups.items()
        for group in listed
        for test in group["tests"]
    }


def without_match(check: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, match=None, **keywords: check(*arguments, **keywords)


class Conformance:
    """A pytest plugin that swaps the estimators in, and keeps the score."""

    def __init__(self) -> None:
        self.expected = read_expected()
        self.needed: set[str] = set()
        self.counted: Counter[str] = Counter()
        self.passed: Counter[str] = Counter()
        self.n_fits = 0

    def pytest_configure(self) -> None:
        pytest.raises, pytest.warns = without_match(pytest.raises), without_match(pytest.warns)
        for name in ours.__all__:
            estimator = getattr(ours, name)
            for method in {"fit", "partial_fit", "fit_predict"}.intersection(dir(estimator)):
                setattr(estimator, method, self.counting(getattr(estimator, method)))
            for package in sklearn.cluster, sklearn.mixture:
                if original := getattr(package, name, None):
                    # Functions such as `k_means` find their class in its own module.
                    for module in package, sys.modules[original.__module__]:
                        setattr(module, name, estimator)

    def counting(self, method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def counted(*arguments: Any, **keywords: Any) -> Any:
            self.n_fits += 1
            return method(*arguments, **keywords)

        return counted

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report, file = (yield), item.path.name
        if report.when == "call" and not report.skipped and (self.n_fits or report.failed):
            self.counted[file] += 1
            self.passed[file] += report.passed
            names = f"{file}::{item.name}", f"{file}::{item.name.partition('[')[0]}"
            if report.failed and (name := next((x for x in names if x in self.expected), None)):
                report.outcome, report.wasxfail = "skipped", self.expected[name]
                self.needed.add(name)
        self.n_fits = 0
        return report

    def share(self) -> float:
        return self.passed.total() / max(self.counted.total(), 1)

    def print_shares(self) -> None:
        lines = [(file, self.passed[file], count) for file, count in sorted(self.counted.items())]
        print(f"\nscikit-learn {sklearn.__version__}'s tests of our estimators:")
        for file, passed, count in [*lines, ("all", self.passed.total(), self.counted.total())]:
            print(f"{file:32}{passed:5} of {count:4}{passed / max(count, 1):8.1%}")

    def needless(self) -> list[str]:
        """Listed tests that pass, but for those whose random draws may vary by machine."""
        unused = self.expected.keys() - self.needed
        return sorted(name for name in unused if not self.expected[name].startswith("random"))


def main(arguments: list[str]) -> int:
    os.environ["SKLEARN_RUN_FLOAT32_TESTS"] = "1"
    files = [
        path for part in ("cluster", "mixture") for path in (SKLEARN / part).glob("tests/test_*.py")
    ]
    files = sorted(str(path) for path in files if path.name not in LEFT_OUT)
    places = ["-c", os.devnull, f"--rootdir={SKLEARN}", f"--confcutdir={SKLEARN}"]
    quiet = ["-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"]
    plugin = Conformance()
    status = pytest.main([*files, *places, *quiet, *arguments], plugins=[plugin])
    plugin.print_shares()
    if arguments:
        return status
    faults = [f"{name} passes: take it out of expected.toml" for name in plugin.needless()]
    if plugin.share() < LEAST_SHARE:
        faults.append(f"at least {LEAST_SHARE:.0%} must pass")
    print(*faults, sep="\n")
    return status or len(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
