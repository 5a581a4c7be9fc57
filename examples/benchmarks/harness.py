"""What the benchmarks share. Import it before numpy: it limits every library to one thread."""

import argparse
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from statistics import geometric_mean

THREAD_VARIABLES = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")]
THREAD_VARIABLES.append("VECLIB_MAXIMUM_THREADS")  # Apple's Accelerate.
os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))

# A small parent, since a child's peak memory starts from what its parent holds.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # In the unit of ru_maxrss.

__all__ = ["arguments", "best_time", "geometric_mean", "measure_command", "peak_memory", "show"]


def arguments(description, parts):
    """Parse the command line: `.parts` to run (all by default) and `.data`, a folder or None."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(parts)}")
    parser.add_argument("--data", type=Path, help="a folder of real data sets")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    options.parts = options.parts or list(parts)
    return options


def best_time(call, budget=1.0, most=50):
    """The shortest time of `call` in seconds, and its result.

    It is repeated until `budget` seconds are spent, or `most` times. A first call that may
    compile is the caller's to make.
    """
    times = []
    while sum(times) < budget and len(times) < most:
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return min(times), result


def peak_memory(call):
    """The most bytes that `call` holds at once, as Python and numpy report them."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure_command(*words):
    """The seconds and the peak megabytes of `cvxgrad` with these arguments, in a new process."""
    line = [sys.executable, "-c", MEASURE, sys.executable, "-m", "cvxgrad", *words]
    seconds, peak = subprocess.check_output(line).split()
    return float(seconds), int(peak) / MEGABYTE


def show(title, header, rows):
    """Print a Markdown table, each row as soon as `rows` yields it."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (_figure(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def _figure(number):
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"
