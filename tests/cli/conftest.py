import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from cvxgrad.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in a folder that holds rows.csv and items.csv."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(120, 4)) + rng.normal(size=(120, 1))
    pd.DataFrame(rows, columns=list("abcd")).to_csv("rows.csv", index=False)
    pd.DataFrame(np.where(rows > 0, "yes", "no"), columns=list("abcd")).to_csv("items.csv")

    def run(line, status=0, **options):
        result = CliRunner().invoke(main, line, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return run
