"""Choosing a solver: the native one's settings, or any of CVXPY's."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from cvxgrad.certificate import DEFAULT_TOL
from cvxgrad.errors import InputError, NotCertifiedError
from cvxgrad.report.text import listing
from cvxgrad.util.arguments import require_count
from cvxgrad.util.foreign import interruptibly, require_moderate, silently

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
    problem: "cp.Problem", solver: str, options: Mapping[str, Any] | None = None
) -> "cp.Problem":
    """Solve `problem` in place, and return it.

    Raises:
        InputError: if the solver is absent, lacks the cones, or refuses the options.
        NotCertifiedError: if it breaks down.
    """
    import cvxpy as cp

    name = str(solver).upper()
    if name not in cp.installed_solvers():
        raise _unsuitable(problem, f"The solver {solver!r} is not installed")
    try:
        with warnings.catch_warnings():
            # The certificate measures what this warning guesses at.
            warnings.filterwarnings("ignore", "Solution may be inaccurate")
            _solve(problem, name, **{**DEFAULTS.get(name, {}), **(options or {})})
    except (cp.SolverError, NotCertifiedError) as error:
        if not _accepts(name, problem):
            raise _unsuitable(problem, f"{name} lacks the cones that this model needs") from None
        raise NotCertifiedError(
            f"{name} broke down without an answer. Try solver='auto'."
        ) from error
    except (TypeError, ValueError, OverflowError) as error:
        if not options:
            raise
        raise InputError(f"{name} refused the options {dict(options)}: {error}") from error
    return problem


def _solve(
    problem: "cp.Problem", name: str, warm_start: bool = True, verbose: bool = False, **options: Any
) -> None:
    """The steps of `problem.solve`, taken apart so that Ctrl-C stops it."""
    data, chain, inverse = problem.get_problem_data(name, solver_opts=options)
    if name == "CLARABEL":
        require_moderate(data["A"].data, data["c"], data["b"][np.isfinite(data["b"])])
    solve = partial(chain.solve_via_data, problem, data, warm_start, verbose, options)
    # Whatever its settings, SCS prints warnings, which it does through `sys.stdout`.
    raw = interruptibly(partial(silently, solve) if name == "SCS" and not verbose else solve)
    if name == "SCS" and raw["info"]["status_val"] == SCS_INTERRUPTED:
        raise KeyboardInterrupt
    problem.unpack_results(raw, chain, inverse)


def _accepts(solver: str, problem: "cp.Problem") -> bool:
    import cvxpy as cp

    try:
        problem.get_problem_data(solver)
    except cp.SolverError:
        return False
    return True


def _unsuitable(problem: "cp.Problem", reason: str) -> InputError:
    import cvxpy as cp

    working = [name for name in cp.installed_solvers() if _accepts(name, problem)]
    return InputError(f"{reason}. These solvers work: {listing(['auto', *working], 20)}.")
