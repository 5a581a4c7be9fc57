"""Repeated work through joblib, with a progress bar and seeds that ignore the workers."""

import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Seed
from cvxgrad.util.arguments import as_generator
from cvxgrad.util.threads import one_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

# Seconds before a bar appears, so that quick calls print nothing.
BAR_DELAY = 0.5


def spawn(rng: Seed, count: int) -> list[np.random.SeedSequence]:
    """One independent seed for each task, so that results do not depend on who runs which."""
    return np.random.SeedSequence(as_generator(rng).integers(2**63, size=2)).spawn(count)


def progress_bar(total: float | None, description: str, show: bool = True) -> Any:
    """A tqdm bar on standard error, shown on a terminal or in a notebook and nowhere else."""
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    hidden = not (show and watched)
    return tqdm(total=total, desc=description, disable=hidden, leave=False, delay=BAR_DELAY)


@one_thread()
def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    description: str,
    n_jobs: int | None = None,
    progress: bool = True,
    prefer: str | None = None,
) -> list[Result]:
    """`function` of each item, in order.

    `n_jobs` is joblib's: None is one process unless a `joblib.parallel_config` block says
    otherwise, and -1 is every core. joblib shares the BLAS threads out among its workers.
    `prefer="threads"` suits work that releases the GIL.
    """
    from joblib import Parallel, delayed, wrap_non_picklable_objects
    from joblib.parallel import get_active_backend

    if n_jobs is not None and not (isinstance(n_jobs, numbers.Integral) and n_jobs):
        raise InputError(f"n_jobs is a number of workers, or -1 for every core; got {n_jobs!r}.")
    results, return_as = [], "generator"
    if not get_active_backend()[0].supports_return_generator:  # As "multiprocessing" does not.
        function, return_as = wrap_non_picklable_objects(function), "list"
    with progress_bar(len(items), description, progress) as bar:
        tasks = (delayed(function)(item) for item in items)
        for result in Parallel(n_jobs=n_jobs, return_as=return_as, prefer=prefer)(tasks):
            results.append(result)
            bar.update()
    return results
