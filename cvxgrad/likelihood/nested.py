"""One likelihood as a part of another, for the likelihood-ratio test."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import null_space

from cvxgrad.convex.atoms.cones import Zero
from cvxgrad.convex.solver.quadratic import psd_solver
from cvxgrad.errors import InputError
from cvxgrad.inference.nested import NOT_NESTED, PENALIZED, Nesting
from cvxgrad.likelihood.local import Local, cone_law, irregularity
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array

# Two models agree at a point if their log-likelihoods do, to this share of their size.
SAME = 1e-8

# A slack below this many standard errors is zero.
TIGHT = 1e-5

# Nesting is tried at this many points of the smaller model, out to this many standard errors.
TRIALS, FARTHEST = 12, 100.0

Embedding = Callable[[Array], Array]


def nesting(inner: Local, outer: Local) -> Nesting:
    """The law of the statistic, from the two models' cones at the smaller one's estimate."""
    for program in inner.program, outer.program:
        if program.is_penalized:
            raise InputError(PENALIZED)
        if reason := irregularity(program):
            raise InputError(f"The likelihood ratio has no known law, as {reason}.")
    embed = _embedding(inner, outer)
    origin, size = embed(inner.x), outer.root.shape[1]
    steps = [
        (embed(inner.x + inner.padded(step)) - origin)[: len(outer.root)] for step in inner.root.T
    ]
    tangent = outer.root.T @ outer.information @ np.reshape(steps, (-1, len(outer.root))).T
    tested = null_space(tangent.T) if tangent.size else np.eye(size)

    reasons, has_sandwich = [], outer.has_sandwich(needed=False)
    if outer.program.sample.survey:
        reasons.append("the rows have survey weights")
    elif has_sandwich and outer.is_contradicted(tested if tested.size else np.eye(size)):
        reasons.append("the rows vary more, or less, than the likelihood says")
    spread = outer.spread if reasons else np.eye(size)

    back = np.linalg.pinv(tangent)
    near, far = inner.nearby(back @ spread @ back.T), outer.nearby(spread, origin)
    if curved := [part.name for part in (*near.curved, *far.curved)]:
        raise InputError(
            f"The likelihood ratio has no known law, as the constraint {curved[0]!r} is not linear "
            "and binds or nearly binds."
        )
    # A bound that the whole smaller model keeps clear of is left out, which errs on the safe side.
    shared = far.rows @ outer.root
    errors = np.linalg.norm(shared, axis=1)
    is_moved = np.linalg.norm(shared @ tangent, axis=1) > TIGHT * errors
    shared = shared[is_moved | (far.slacks <= TIGHT * errors)]
    if names := dict.fromkeys((*near.names, *far.names)):
        reasons.append(f"the constraint {listing(names)} binds or nearly binds")
    law = cone_law(spread, tested, np.vstack([near.rows @ inner.root @ back, shared]), shared)
    return Nesting({"sandwich": law}, " and ".join(reasons))


def _embedding(inner: Local, outer: Local) -> Embedding:
    """The affine map from the smaller model's x to the larger's that gives the same likelihood."""
    own, theirs = inner.program.terms, outer.program.terms
    candidates: list[Embedding] = []
    if outer.program.stated.suits(inner.params) and own.free == theirs.free:
        candidates.append(lambda x: theirs.pack(own.unpack(x)))
    kinds = [[(type(t.atom), t.b.shape) for t in each.program.loss] for each in (inner, outer)]
    if kinds[0] == kinds[1]:
        candidates.append(_by_arguments(inner, outer))
    points = _feasible_points(inner)
    for embed in candidates:
        if all(_agree(inner, outer, x, embed(x)) for x in points):
            return embed
    if kinds[0] == kinds[1]:
        raise InputError(NOT_NESTED)
    raise InputError(
        "The two functions have different terms, so cvxgrad cannot tell that one model contains "
        "the other. State the smaller as larger.subject_to(...)."
    )


def _by_arguments(inner: Local, outer: Local) -> Embedding:
    """Least squares matches each term's argument, such as Xβ, and the larger's equalities."""
    problem = outer.program.terms
    equalities = [term for term in problem.terms if isinstance(term.atom, Zero)]
    terms = [*outer.program.loss, *equalities]
    solve = psd_solver(np.sum([term.A.gram(np.ones(term.b.size)) for term in terms], axis=0))

    def embed(x: Array) -> Array:
        targets = [term.argument(x) for term in inner.program.loss] + [0.0] * len(equalities)
        found = outer.x
        for _ in range(3):  # The normal equations lose digits, which refinement restores.
            pulls = (t.pull(z - t.argument(found)) for t, z in zip(terms, targets, strict=True))
            found = found + solve(sum(pulls, np.zeros(problem.size)))
        return found

    return embed


def _feasible_points(local: Local) -> list[Array]:
    """The estimate, and the feasible points nearest to some that lie around it."""
    reaches = np.geomspace(0.1, FARTHEST, TRIALS // 2)[:, None]
    moves = reaches * np.random.default_rng(0).standard_normal((len(reaches), local.root.shape[1]))
    return [local.x, *map(local.nearest, np.vstack([moves, -moves]))]


def _agree(inner: Local, outer: Local, x: Array, image: Array) -> bool:
    """Whether the larger model allows the image of x, and gives it the same likelihood."""
    own, theirs = (
        each.program.stated.at(each.program.terms.unpack(point))
        for each, point in ((inner, x), (outer, image))
    )
    if not np.isfinite(own).all():  # The point is outside the domain.
        return True
    is_allowed = all(outer.violation(part, image) <= TIGHT for part in outer.program.bounds)
    return is_allowed and bool(abs(own.sum() - theirs.sum()) <= SAME * (1 + np.abs(own).sum()))
