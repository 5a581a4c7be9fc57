"""Cold starts of cvxgrad, beside the imports that they are held to."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import arguments, best_time, show

import cvxgrad as cg


def seconds(*command, **options):
    def run():
        subprocess.run([sys.executable, *command], check=True, capture_output=True, **options)

    return best_time(run, budget=3.0, most=5)[0]


def imports(folder):
    yardstick = seconds("-c", "import scipy.stats")
    for label, command in [
        ("import cvxgrad", ("-c", "import cvxgrad")),
        ("cvxgrad --help", ("-m", "cvxgrad", "--help")),
    ]:
        taken = seconds(*command)
        yield label, taken, "import scipy.stats", yardstick, taken / yardstick


def first_fit(folder):
    """From a copy of the package that has no bytecode and no compiled kernel, and keeps none."""
    source = Path(cg.__file__).parent
    shutil.copytree(source, folder / "cvxgrad", ignore=shutil.ignore_patterns("__pycache__"))
    rows = cg.MTP2().fit(cg.datasets.math_grades()).sample(88, rng=0)
    cg.Table(rows, list("abcde")).to_frame().to_csv(folder / "marks.csv", index=False)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    taken = seconds("-m", "cvxgrad", "mtp2", "marks.csv", cwd=folder, env=environment)
    yardstick = seconds("-c", "import cvxpy")
    yield "first cvxgrad mtp2", taken, "import cvxpy", yardstick, taken / yardstick


PARTS = {"imports": imports, "first": first_fit}

if __name__ == "__main__":
    options = arguments(__doc__, PARTS)
    with tempfile.TemporaryDirectory() as name:
        rows = (row for part in options.parts for row in PARTS[part](Path(name)))
        show("Cold start", ("what", "seconds", "beside", "seconds", "ratio"), rows)
