"""Run one problem, and decide whether it ended well."""

import os
import re
import signal
import tempfile
import time
import traceback
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

import cvxgrad as cg
from cvxgrad.convex.solver.choice import solve_program

from .rows import Rows

# Seconds of processor time after which a small problem counts as hung.
PATIENCE = 10

# How closely a solver that reports "optimal" must match the certified objective.
AGREEMENT = 1e-4

# Rounding a parameter this large moves its conditions by a fifth of the tolerance, 1e-7.
TOO_LARGE = 1e8

# Correlations printed to two decimals may differ from their mirror images by this.
TWO_DECIMALS = 0.011


class Fault(Exception):
    """The package did something wrong."""


def require(condition, complaint):
    if not condition:
        raise Fault(complaint)


@dataclass
class Case:
    """A problem. Each family says, by its own means, when an error is true of it.

    `small` asks for a comparison with the CVXPY program.
    """

    model: object
    rows: Rows
    options: dict = field(default_factory=dict)
    small: bool = False

    def __str__(self):
        return f"{self.rows} {self.options or ''}\n    {' '.join(repr(self.model).split())[:400]}"

    def call(self, method):
        return method(self.rows.values, weights=self.rows.weights, **self.options)

    def fit(self):
        return self.call(self.model.fit)

    def inspect(self, fit):
        """Raise `Fault` unless the fit is certified and usable."""
        require(fit.certificate.ok, "the fit is not certified")
        require(all(np.isfinite(v).all() for v in fit.params.values()), "a parameter is not finite")
        require(not re.search(r"\bnan\b", str(fit)), "the summary shows NaN")
        require(np.isfinite(np.asarray(self.draws(fit), float)).all(), "a draw is not finite")
        rows = self.rows.among(range(self.rows.p))
        if len(rows.values):
            require(np.isfinite(fit.logpdf(rows.values)).all(), "a log-density is not finite")
        require(fit.loglik is None or np.isfinite(fit.loglik), "the likelihood is not finite")

    def draws(self, fit):
        return fit.sample(20, rng=0)

    def program(self, fit, side):
        """The "primal" or the "dual" of the model that was fitted."""
        return getattr(fit.model, side)(self.rows.values, weights=self.rows.weights)

    def is_tame(self, fit):
        """Whether the program is scaled well enough for a general solver to be believed."""
        return True

    def is_bad_input(self, error):
        """Whether this `InputError` is true."""
        seen = self.rows.frequencies > 0
        if "missing" in self.options:
            seen &= ~np.isnan(self.rows.values).all(axis=1)
        if re.search("one row|no rows|weights? .*(zero|0)", str(error)):
            return seen.sum() <= 1
        if "needs the number of rows, at least 2" in str(error):
            w = self.rows.frequencies[seen]
            return (w.sum() ** 2 / (w @ w) if (w % 1).any() else w.sum()) < 2
        if empty := re.search(r"(\d+) has only missing values", str(error)):
            return not len(self.rows.among([int(empty[1])]).values)
        if "looks like a covariance" in str(error):
            x = self.rows.values
            if len(x) != self.rows.p or not (x.diagonal() > 0).all():
                return False
            R = x / np.sqrt(x.diagonal()) / np.sqrt(x.diagonal())[:, None]
            return np.abs(R - R.T).max() < TWO_DECIMALS and np.abs(R).max() < 1.001
        if code := re.search(r"(-?[\d.]+) stands far from the other values", str(error)):
            return float(code[1]) in self.rows.values  # Only the user knows whether it is real.
        if "too extreme to square" in str(error):
            columns = (self.rows.among([j]) for j in range(self.rows.p))
            sizes = [column.deviations()[0] for column in columns if len(column.values)]
            return any(size and not 1e-140 <= size <= 1e140 for size in sizes)
        return False

    def has_no_maximum(self, error):
        """Whether this `NoMLEError` is true."""
        return False

    def is_beyond_doubles(self, error):
        """Whether the optimum is provably too large for doubles to meet the tolerance."""
        return False


@dataclass(frozen=True)
class Outcome:
    """How a problem ended, with the complaint if that was a fault."""

    kind: str
    seconds: float
    complaint: str = ""


def judge(case, side="primal"):
    began = time.process_time()
    previous = signal.signal(signal.SIGPROF, _hung)
    signal.setitimer(signal.ITIMER_PROF, PATIENCE)
    try:
        with warnings.catch_warnings(action="error"), _silence_required():
            kind, complaint = _ending(case, side), ""
    except Fault as fault:
        kind, complaint = "fault", str(fault)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic in Clarabel is no Exception.
        place = traceback.extract_tb(error.__traceback__)[-1]
        kind, complaint = "fault", f"{error!r} at {place.filename}:{place.lineno}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    return Outcome(kind, time.process_time() - began, complaint)


@contextmanager
def _silence_required():
    """Raise `Fault` if the block writes to file descriptor 1 or 2, as compiled code may."""
    with tempfile.TemporaryFile() as sink:
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            yield
        finally:
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)
        sink.seek(0)
        stray = sink.read(300).decode(errors="replace")
    require(not stray, f"stray output: {' '.join(stray.split())}")


def _hung(*_):
    raise Fault(f"still running after {PATIENCE} s")


def _ending(case, side):
    try:
        fit = case.fit()
    except cg.InputError as error:
        require(case.is_bad_input(error), f"untrue InputError: {error}")
        return "bad input"
    except cg.NoMLEError as error:
        require(case.has_no_maximum(error), f"untrue NoMLEError: {error}")
        return "no maximum"
    except cg.NotCertifiedError as error:
        if "solver" in case.options and re.search("broke down|gave no answer", str(error)):
            return _ending(replace(case, options={}), side)  # The failure was the named solver's.
        require(case.is_beyond_doubles(error), f"NotCertifiedError: {error}")
        return "beyond doubles"
    case.inspect(fit)
    return _compared(case, fit, side) if case.small else "certified"


def _compared(case, fit, side):
    """Solve the program. A solver's failure is no fault, but on a tame program its answer binds."""
    values = []
    for solver, options in (("CLARABEL", {}), ("SCS", {"eps": 1e-8, "max_iters": 2000})):
        value = optimum(case.program(fit, side), solver, **options)
        if value is not None and abs(value - fit.objective) <= AGREEMENT * max(1, abs(value)):
            return "agreed"
        values += [] if value is None else [value]
        if not case.is_tame(fit):
            return "unsolved"
    require(not values, f"the {side} gives {values}, and the fit {fit.objective}")
    return "unsolved"


def optimum(problem, solver="CLARABEL", **options):
    """The optimal value, or None if the solver does not claim to have found it."""
    try:
        solve_program(problem, solver, options)
    except cg.NotCertifiedError:
        return None
    return problem.value if problem.status == "optimal" else None
