"""Run a job in a process of its own, under caps on memory and processor time."""

import multiprocessing
import resource
import time
import warnings
from dataclasses import dataclass

from cvxgrad.errors import InputError

MEMORY = 8 * 2**30
SECONDS = 120


@dataclass(frozen=True)
class Ending:
    """`error` is the exception's name and text."""

    error: str
    seconds: float = 0.0
    gigabytes: float = 0.0

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def run(prepare, seconds=SECONDS):
    """Time the job that `prepare()` returns."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cvxpy", "cvxgrad"])
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_work, args=(prepare, sender, seconds))
    child.start()
    sender.close()
    try:
        message = receiver.recv()
    except EOFError:
        message = Ending("the process died, as it does at a cap")
    child.join()
    return message


def _work(prepare, sender, seconds):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    warnings.simplefilter("error")
    job, error = prepare(), ""
    began = time.process_time()
    try:
        job()
    except BaseException as raised:
        kind = InputError if isinstance(raised, InputError) else type(raised)
        error = f"{kind.__name__}: {raised}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    sender.send(Ending(error, time.process_time() - began, peak))
