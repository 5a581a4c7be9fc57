"""Run a job in a process of its own, under caps on memory and processor time."""

import multiprocessing
import os
import resource
import signal
import time
import warnings
from dataclasses import dataclass
from itertools import pairwise

MEMORY = 8 * 2**30
SECONDS = 120

# How often a timer asks for Python's attention, as Ctrl-C would.
TICK = 0.02

# Seconds of processor time for which Ctrl-C may go unheard.
PROMPTLY = 1.5


@dataclass(frozen=True)
class Ending:
    """`error` is the exception's name and text. `deaf` is the longest that Ctrl-C could wait."""

    error: str
    seconds: float = 0.0
    deaf: float = 0.0
    gigabytes: float = 0.0

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB, deaf for {self.deaf:.1f} s"


def run(prepare, interrupt_after=None, seconds=SECONDS):
    """Time the job that `prepare()` returns. Optionally send SIGINT once it has run so long."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cvxpy", "cvxgrad"])
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_work, args=(prepare, sender, interrupt_after, seconds))
    child.start()
    sender.close()
    try:
        while not isinstance(message := receiver.recv(), Ending):
            os.kill(child.pid, signal.SIGINT)
    except EOFError:
        message = Ending("the process died, as it does at a cap")
    child.join()
    return message


def _work(prepare, sender, interrupt_after, seconds):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    warnings.simplefilter("error")
    job, error, ticks = prepare(), "", [time.process_time()]

    def tick(*_):
        ticks.append(time.process_time())
        if interrupt_after and ticks[-2] <= ticks[0] + interrupt_after < ticks[-1]:
            sender.send("ready")

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGPROF, tick)
    signal.setitimer(signal.ITIMER_PROF, TICK, TICK)
    try:
        job()
    except BaseException as raised:
        error = f"{type(raised).__name__}: {raised}"
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.setitimer(signal.ITIMER_PROF, 0)
    ticks.append(time.process_time())
    deaf = max(later - earlier for earlier, later in pairwise(ticks))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    sender.send(Ending(error, ticks[-1] - ticks[0], deaf, peak))
