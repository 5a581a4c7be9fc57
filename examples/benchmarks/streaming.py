"""Files and Dask: peak memory at ten times the rows, and the costs per row and per task."""

import contextlib
import tempfile
from pathlib import Path

from harness import arguments, best_time, measure_command, show

# isort: split
import numpy as np
import pandas as pd

import cvxgrad as cg

ROWS, COLUMNS = 50_000, 10
SEI = cg.GModel(cg.Quadratic() + cg.ThreeWay())


def one_factor(n, p):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(n, p)) + rng.normal(size=(n, 1))).add_prefix("x").round(4)


def command_line(command, frame, path):
    getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)
    return measure_command(command, path)


def memory(folder):
    frame = one_factor(10 * ROWS, COLUMNS)

    def rows():
        for command, data in (("mtp2", frame), ("ising", (frame > 0).astype(int))):
            for suffix in ("csv", "parquet"):
                path = folder / f"rows.{suffix}"
                small, large = (command_line(command, part, path) for part in (data[:ROWS], data))
                yield command, suffix, small[1], large[1], small[0], large[0]

    sizes = [f"{unit}, {n:,} rows" for unit in ("MB", "seconds") for n in (ROWS, 10 * ROWS)]
    show(f"The command line, on {COLUMNS} columns", ("command", "file", *sizes), rows())


def costs(folder):
    with contextlib.suppress(KeyError):  # Since 3.1, pandas reads on several threads.
        pd.set_option("mode.max_threads", 1)
    n = 10 * ROWS
    frame = one_factor(n, COLUMNS)
    frame.to_csv(folder / "rows.csv", index=False)
    frame.to_parquet(folder / "rows.parquet")
    triplets = SEI.distribution(**cg.datasets.decathlon_potential()).sample(n, rng=0)
    SEI.fit(triplets)
    values, items = frame.to_numpy(), (frame > 0).to_numpy()
    calls = {
        "read_table, CSV": lambda: cg.read_table(folder / "rows.csv"),
        "pandas.read_csv": lambda: pd.read_csv(folder / "rows.csv"),
        "read_table, Parquet": lambda: cg.read_table(folder / "rows.parquet"),
        "pandas.read_parquet": lambda: pd.read_parquet(folder / "rows.parquet"),
        "Covariance.from_rows": lambda: cg.Covariance.from_rows(values),
        "Counts.from_rows": lambda: cg.Counts.from_rows(items),
        "Sei's model, 3 columns, whole fit": lambda: SEI.fit(triplets),
    }
    rows = ((label, 1e9 * best_time(call)[0] / n) for label, call in calls.items())
    show(f"Costs on {n:,} rows of {COLUMNS} columns", ("what", "ns per row"), rows)


def cluster(folder):
    """With partitions this small, all the time is overhead."""
    import dask.array as da
    from distributed import Client, LocalCluster

    parts, passes = 200, []
    triplets = SEI.distribution(**cg.datasets.decathlon_potential()).sample(100 * parts, rng=0)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as local, Client(local):
        rows = da.from_array(triplets, chunks=(100, 3)).persist()
        seconds = best_time(lambda: cg.MTP2().fit(rows), budget=4.0)[0]
    counted = da.from_array(triplets, chunks=-1).map_blocks(
        lambda block: passes.append(1) or block, meta=triplets[:0]
    )
    SEI.fit(counted)
    figures = [
        ("ms per partition and pass", 1e3 * seconds / parts),
        ("passes of Sei's fit", len(passes)),
    ]
    show("Dask, with two worker processes", ("what", "measured"), figures)


def ranks(folder):
    frame = one_factor(1257, 452)
    cg.Covariance.from_rows(frame.iloc[:, :2], "kendall")
    calls = {
        "Kendall, 452 columns": lambda: cg.Covariance.from_rows(frame, "kendall"),
        "pandas' Kendall, 45 columns": lambda: frame.iloc[:, :45].corr("kendall"),
        "Spearman, 452 columns": lambda: cg.Covariance.from_rows(frame, "spearman"),
        "pandas' Spearman, 452 columns": lambda: frame.corr("spearman"),
    }
    rows = ((label, best_time(call)[0]) for label, call in calls.items())
    show("Rank correlations of 1,257 rows", ("what", "seconds"), rows)


PARTS = {"memory": memory, "costs": costs, "cluster": cluster, "ranks": ranks}

if __name__ == "__main__":
    for part in arguments(__doc__, PARTS).parts:
        with tempfile.TemporaryDirectory() as name:
            PARTS[part](Path(name))
