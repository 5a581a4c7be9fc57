import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The path of a third-party data file. These are kept beside the repository, not in it."""

    def path(name):
        if not (DATA / name).exists():
            pytest.skip(f"the third-party file {name} is not in ../shared/data")
        return DATA / name

    return path
