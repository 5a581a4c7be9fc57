"""Choosing a solver: the native one's settings, or any of CVXPY's."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.errors import CvxgradError, InputError, NotCertifiedError
from cvxgrad.report.text import listing
from cvxgrad.util.arguments import require_count
from cvxgrad.util.foreign import require_moderate, silently

if TYPE_CHECKING:
    import cvxpy as cp

# SCS catches Ctrl-C itself and ends with this status, which CVXPY would report as a failure.
SCS_INTERRUPTED = -5

# With its own longer steps, Clarabel breaks down on log det from about 30 columns on. Its presolve
# drops rows with bounds above 1e20, after which its chordal decomposition indexes out of range.
DEFAULTS = {"CLARABEL": {"max_step_fraction": 0.9, "presolve_enable": False}}


@dataclass(frozen=True)
class Settings:
    """What a native solver is told. With `max_iter` None it uses its own limit."""

    tol: float = DEFAULT_TOL
    max_iter: int | None = None

    @classmethod
    def from_options(cls, tol: float, options: Mapping[str, Any] | None) -> "Settings":
        options = dict(options or {})
        max_iter = options.pop("max_iter", None)
        if options:
            raise InputError(
                f"The native solver's only option is 'max_iter'; got {listing(options)}. "
                "For a CVXPY solver's options, name it with solver=."
            )
        if max_iter is not None:
            require_count("max_iter", max_iter)
        return cls(tol, None if max_iter is None else int(max_iter))


def solve_program(
    problem: "cp.Problem", solver: Any, options: Mapping[str, Any] | None = None
) -> "cp.Problem":
    """Solve `problem` in place, and return it. `solver` is a name, or a CVXPY solver object.

    Raises:
        InputError: if the solver is absent, lacks the cones, or refuses the options.
        NotCertifiedError: if it fails in any other way, as for want of a licence.
    """
    import cvxpy as cp

    name, solver = _identified(solver)
    if isinstance(solver, str) and name not in cp.installed_solvers():
        raise _unsuitable(problem, f"The solver {name!r} is not installed")
    try:
        with warnings.catch_warnings(), without_panics():
            # The certificate measures what this warning guesses at.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            _solve(problem, name, solver, **{**DEFAULTS.get(name, {}), **(options or {})})
    except (TypeError, ValueError, OverflowError) as error:
        if options:
            raise InputError(f"{name} refused the options {dict(options)}: {error}") from error
        raise _failure(problem, name, solver, error) from error
    except Exception as error:  # Each solver has exceptions of its own.
        raise _failure(problem, name, solver, error) from error
    return problem


@contextmanager
def without_panics() -> Iterator[None]:
    """Turn a panic of Clarabel's, whose class cannot be imported, into `NotCertifiedError`."""
    try:
        yield
    except BaseException as error:
        if type(error).__name__ != "PanicException":
            raise
        raise NotCertifiedError(f"The solver broke down: {error}.") from None


def _identified(solver: Any) -> tuple[str, Any]:
    """The solver's name, and what to pass to CVXPY, which takes its own solvers only by name."""
    from cvxpy.reductions.solvers.solver import Solver

    if not isinstance(solver, Solver):
        return str(solver).upper(), str(solver).upper()
    is_cvxpys = type(solver).__module__.startswith("cvxpy.")
    return solver.name(), solver.name() if is_cvxpys else solver


def _solve(
    problem: "cp.Problem",
    name: str,
    solver: Any,
    /,
    warm_start: bool = True,
    verbose: bool = False,
    **options: Any,
) -> None:
    """The steps of `problem.solve`, taken apart to keep Clarabel and SCS from printing."""
    data, chain, inverse = problem.get_problem_data(solver, solver_opts=options)
    if name == "CLARABEL":
        require_moderate(data["A"].data, data["c"], data["b"][np.isfinite(data["b"])])
    solve = partial(chain.solve_via_data, problem, data, warm_start, verbose, options)
    # Whatever its settings, SCS prints warnings, which it does through `sys.stdout`.
    raw = silently(solve) if name == "SCS" and not verbose else solve()
    if name == "SCS" and raw["info"]["status_val"] == SCS_INTERRUPTED:
        raise KeyboardInterrupt
    problem.unpack_results(raw, chain, inverse)


def _failure(problem: "cp.Problem", name: str, solver: Any, error: Exception) -> CvxgradError:
    if not _accepts(solver, problem):
        return _unsuitable(problem, f"{name} cannot take this model")
    return NotCertifiedError(f"{name} broke down without an answer ({error}). Try solver='auto'.")


def _accepts(solver: Any, problem: "cp.Problem") -> bool:
    try:
        problem.get_problem_data(solver)
    except Exception:
        return False
    return True


def _unsuitable(problem: "cp.Problem", reason: str) -> InputError:
    import cvxpy as cp

    able = [name for name in cp.installed_solvers() if _accepts(name, problem)]
    return InputError(f"{reason}. These solvers have its cones: {listing(['auto', *able], 20)}.")
