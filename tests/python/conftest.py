import io
import os
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def run(capsys):
    """Runs the command in this process, and checks its exit status."""
    import pandas as pd

    from fast_cluster._cli import main

    def run(line, status=0):
        returned = main(line.split())
        out, err = capsys.readouterr()
        assert returned == status, err
        labels = pd.read_csv(io.StringIO(out)).iloc[:, -1].tolist() if out else None
        return SimpleNamespace(out=out, err=err, labels=labels)

    return run
