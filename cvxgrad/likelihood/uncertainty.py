"""Standard errors and intervals of a user's likelihood, by the method that holds for it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.inference.procedure import Repeats
from cvxgrad.inference.uncertainty import StandardErrors, flat
from cvxgrad.likelihood.local import Local, irregularity
from cvxgrad.likelihood.profile import Profile
from cvxgrad.likelihood.program import Program
from cvxgrad.likelihood.scoring import require_shared_variables
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import as_generator, require_choice, require_count

METHODS = ("auto", "sandwich", "information", "profile", "bootstrap")

# With fewer rows than this for each parameter, the sandwich is too noisy to be the default.
ROWS_PER_PARAMETER = 5

ROBUST = "The rows' own scores give the variance, so the model need not be exactly right."
TRUSTING = "They take loglik to be the true log-likelihood, with any variance or dispersion in it."


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodErrors(StandardErrors):
    """The errors and intervals of each entry of a `Likelihood`'s parameters.

    `method` is one of "sandwich", "information", "profile" and "bootstrap".
    """

    profile: Callable[[float], Array] | None = field(default=None, kw_only=True)

    @property
    def estimates(self) -> Array:
        return flat(self.fit.params.values())

    def unpack(self, vector: Array) -> dict[str, Any]:
        params = self.fit.params
        parts = np.split(vector, np.cumsum([np.size(value) for value in params.values()]))
        return {
            k: part.reshape(np.shape(params[k]))[()] for k, part in zip(params, parts, strict=False)
        }

    def ends(self, level: float) -> Array:
        return super().ends(level) if self.profile is None else self.profile(level).copy()


def uncertainty(
    fit: Any, program: Program, *, method: str = "auto", **resampling: Any
) -> LikelihoodErrors:
    """See `LikelihoodFit.uncertainty`."""
    repeats, obstacle = Repeats(**resampling), irregularity(program)
    require_choice("method", method, METHODS)
    require_count("draws", repeats.draws, least=2)
    if method == "bootstrap" or (method == "auto" and obstacle):
        return _bootstrap(fit, program, obstacle, repeats)
    if obstacle:
        raise InputError(f"The {method} does not apply, as {obstacle}. Use method='bootstrap'.")
    local = Local(program, fit.params)
    is_robust = _is_robust(local, method)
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
        generator = as_generator(repeats.rng)
        profile = Profile(local, spread, freedom, nearby, int(generator.integers(2**63)))
        ends = cache(lambda level: np.where(entries < 0, 0.0, profile.ends(level)[:, entries]))
    if nearby.names:
        covariance = np.atleast_2d(np.cov(local.estimates(spread, repeats.draws, generator).T))
        cutoff = "simulated" if profile.is_simulated else "a cautious bound"
        notes.append(
            f"The constraint {listing(nearby.names)} binds or nearly binds. The errors come from "
            f"{repeats.draws} resampled scores, and the cut-off of each interval is {cutoff}."
        )
    return LikelihoodErrors(
        fit,
        covariance[np.ix_(entries, entries)] * np.outer(entries >= 0, entries >= 0),
        None,
        tuple(notes),
        freedom=freedom[entries],
        method="profile" if ends else "sandwich" if is_robust else "information",
        profile=ends,
    )


def _is_robust(local: Local, method: str) -> bool:
    """Whether the variance of the score is to come from the rows, and not from the curvature."""
    sample, size = local.program.sample, local.root.shape[1]
    if method == "information" and sample.survey:
        raise InputError("The information does not apply to survey weights. Use the sandwich.")
    if method == "information" or not local.has_sandwich(needed=method == "sandwich"):
        return False
    if method == "sandwich" or sample.survey:
        return True
    has_many_rows = (sample.n or 0) >= ROWS_PER_PARAMETER * size
    return (method == "auto" and has_many_rows) or local.is_contradicted(np.eye(size))


def _freedom(local: Local) -> Array:
    most = (local.program.sample.n or 0) - local.root.shape[1]
    return np.minimum(local.spread_along(local.root.T).freedom, most)


def _bootstrap(fit: Any, program: Program, obstacle: str, repeats: Repeats) -> LikelihoodErrors:
    require_shared_variables(program, "The bootstrap")
    model = program.model

    def estimate(sample: Any) -> tuple[Array, tuple[str, ...]]:
        refit = model.fit(sample, start=fit, tol=fit.certificate.tol)
        return flat(refit.params.values()), refit.active

    found, active = zip(*repeats.bootstrap(estimate, program.sample), strict=True)
    if set(map(len, found)) != {len(flat(fit.params.values()))}:
        raise InputError("The variables changed shape in a resample. Give them fixed sizes.")
    draws, notes = np.array(found), [f"From {len(found)} refits to resampled rows."]
    if obstacle:
        notes.append(f"The usual errors do not apply, as {obstacle}.")
    if failures := repeats.draws - len(draws):
        notes.append(f"{failures} more resamples had no maximum, and are left out.")
    is_biased = program.is_penalized or bool(fit.active) or any(active)
    covariance = np.atleast_2d(np.cov(draws.T))
    return LikelihoodErrors(
        fit, covariance, draws, tuple(notes), method="bootstrap", penalized=is_biased
    )
