"""Standard errors and intervals of a user's likelihood, by the method that holds for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.inference.resampling import replicates
from cvxgrad.inference.sandwich import effective_freedom
from cvxgrad.inference.uncertainty import StandardErrors
from cvxgrad.likelihood.local import Local, irregularity
from cvxgrad.likelihood.profile import Profile
from cvxgrad.likelihood.program import Program
from cvxgrad.likelihood.scoring import require_shared_variables, sandwich_obstacle
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Seed
from cvxgrad.util.arguments import as_generator, require_choice, require_count

METHODS = ("auto", "sandwich", "information", "profile", "bootstrap")

# With fewer rows than this for each parameter, the sandwich is too noisy to be the default.
ROWS_PER_PARAMETER = 5

ROBUST = "The rows' own scores give the variance, so the model need not be exactly right."
TRUSTING = "They take loglik to be the true log-likelihood, with any variance or dispersion in it."


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodErrors(StandardErrors):
    """The errors and intervals of each entry of a `Likelihood`'s parameters."""

    source: str = field(default="bootstrap", kw_only=True)
    profile: Callable[[float], Array] | None = field(default=None, kw_only=True)

    @property
    def method(self) -> str:
        """One of "sandwich", "information", "profile" and "bootstrap"."""
        return self.source

    @property
    def estimates(self) -> Array:
        return _flat(self.fit.params)

    def unpack(self, vector: Array) -> dict[str, Any]:
        params = self.fit.params
        parts = np.split(vector, np.cumsum([np.size(value) for value in params.values()]))
        return {
            k: part.reshape(np.shape(params[k]))[()] for k, part in zip(params, parts, strict=False)
        }

    def ends(self, level: float) -> Array:
        return super().ends(level) if self.profile is None else self.profile(level).copy()


def uncertainty(
    fit: Any,
    program: Program,
    *,
    method: str = "auto",
    draws: int = 200,
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> LikelihoodErrors:
    """See `LikelihoodFit.uncertainty`."""
    require_choice("method", method, METHODS)
    require_count("draws", draws, least=2)
    obstacle = irregularity(program)
    if method == "bootstrap" or (method == "auto" and obstacle):
        options = {"draws": draws, "rng": rng, "n_jobs": n_jobs, "progress": progress}
        return _bootstrap(fit, program, obstacle, **options)
    if obstacle:
        raise InputError(f"The {method} does not apply, as {obstacle}. Use method='bootstrap'.")
    local = Local(program, fit.params)
    is_robust = _is_robust(fit, local, method)
    spread = local.spread if is_robust else np.eye(local.root.shape[1])
    freedom = _freedom(local) if is_robust else np.full(len(local.root), np.inf)
    covariance, nearby = local.root @ spread @ local.root.T, local.nearby(spread)
    entries = np.concatenate([slot.columns.ravel() for slot in program.terms.slots])
    notes, ends = [ROBUST if is_robust else TRUSTING], None
    if nearby.names and method in ("sandwich", "information"):
        raise InputError(
            f"The {method} does not apply, as the constraint {listing(nearby.names)} binds or "
            "nearly binds. Use method='profile'."
        )
    if nearby.names or method == "profile":
        generator = as_generator(rng)
        profile = Profile(local, spread, freedom, nearby, int(generator.integers(2**63)))
        ends = cache(lambda level: np.where(entries < 0, 0.0, profile.ends(level)[:, entries]))
    if nearby.names:
        covariance = np.atleast_2d(np.cov(local.steps(spread, draws, generator).T))
        cutoff = "simulated" if profile.is_simulated else "a cautious bound"
        notes.append(
            f"The constraint {listing(nearby.names)} binds or nearly binds. The errors come from "
            f"{draws} resampled scores, and the cut-off of each interval is {cutoff}."
        )
    return LikelihoodErrors(
        fit,
        covariance[np.ix_(entries, entries)] * np.outer(entries >= 0, entries >= 0),
        None,
        tuple(notes),
        freedom=freedom[entries],
        source="profile" if ends else "sandwich" if is_robust else "information",
        profile=ends,
    )


def _is_robust(fit: Any, local: Local, method: str) -> bool:
    """Whether the variance of the score is to come from the rows, and not from the curvature."""
    sample, size = local.program.sample, local.root.shape[1]
    if method == "information" and sample.survey:
        raise InputError("The information does not apply to survey weights. Use the sandwich.")
    if method == "information":
        return False
    obstacle = sandwich_obstacle(fit.model, local.program)
    if method == "sandwich" or sample.survey:
        if obstacle:
            raise InputError(obstacle)
        return True
    if obstacle:
        return False
    has_many_rows = (sample.n or 0) >= ROWS_PER_PARAMETER * size
    return (method == "auto" and has_many_rows) or local.is_contradicted(np.eye(size))


def _freedom(local: Local) -> Array:
    sample = local.program.sample
    found = effective_freedom(local.scores @ local.root.T, sample.frequencies, sample.survey)
    return np.minimum(found, (sample.n or 0) - local.root.shape[1])


def _bootstrap(fit: Any, program: Program, obstacle: str, **options: Any) -> LikelihoodErrors:
    require_shared_variables(fit.model, program.sample, "The bootstrap")
    start = {"start": fit, "tol": fit.certificate.tol}
    found = replicates(fit.model, program.sample, _estimates, **start, **options)
    draws = [values for values, _ in found if len(values) == len(_flat(fit.params))]
    if len(draws) < len(found):
        raise InputError("The variables changed shape in a resample. Give them fixed sizes.")
    notes = [f"From {len(draws)} refits to resampled rows."]
    if obstacle:
        notes.append(f"The usual errors do not apply, as {obstacle}.")
    if failures := options["draws"] - len(draws):
        notes.append(f"{failures} more resamples had no maximum, and are left out.")
    is_biased = program.is_penalized or bool(fit.active) or any(active for _, active in found)
    covariance = np.atleast_2d(np.cov(np.transpose(draws)))
    return LikelihoodErrors(fit, covariance, np.array(draws), tuple(notes), penalized=is_biased)


def _estimates(fit: Any) -> tuple[Array, tuple[str, ...]]:
    return _flat(fit.params), fit.active


def _flat(params: Mapping[str, Any]) -> Array:
    return np.concatenate([np.ravel(value) for value in params.values()])
