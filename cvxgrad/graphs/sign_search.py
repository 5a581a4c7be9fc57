"""The search for the signs under which a positive model fits best.

The family supplies `relax(signs, near, level)`. Its `signs` hold +1, −1, or 0 for undecided, and
it returns an upper bound on the objective of every way to decide the rest: infinity if it knows
none, and the optimum itself when all are decided. `near` is its own answer for a parent or
neighbour, to start from. Given a `level`, it may return a rough estimate instead, which needs only
to lie on the right side of that level. Estimates guide the search, and no proof rests on one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from cvxgrad.graphs.signs import spanning_tree, tree_signs
from cvxgrad.util.aliases import Array
from cvxgrad.util.arguments import require_choice, require_count
from cvxgrad.util.threads import one_thread

# Up to this many variables even a search that prunes nothing has only 2,048 leaves.
ALWAYS_PROVEN = 12

# Objectives are means over rows, solved to about 1e-10. Closer than this, two of them tie.
TIE = 1e-8
# Beyond that size, a search gets this many fits by default, however slow or quick they are.
LEAST_FITS, MAX_FITS = 4, 2000


@dataclass(frozen=True)
class Bound:
    """An upper bound on the objective, and whatever lets the family start nearby.

    Unless the solver `converged`, `value` is only attained, and proves nothing. If it is `rough`,
    it is an estimate.
    """

    value: float
    state: Any = None
    converged: bool = True
    rough: bool = False


Relax: TypeAlias = Callable[[Array, Bound | None, float | None], Bound]


@dataclass(frozen=True)
class SignSearch:
    """The best signs found (the first is +1), and whether no others can be better."""

    signs: Array
    value: float
    optimal: bool
    evaluations: int
    state: Any = None


@one_thread()
def search_signs(association: Array, relax: Relax, budget: int) -> SignSearch:
    """Improve on the Chow-Liu signs by local search, then by branch and bound.

    `association` (p, p) is signed, and its size ranks the pairs. Up to `ALWAYS_PROVEN` variables
    the search runs to a proof. Beyond, it calls `relax` about `budget` times at most.
    """
    association = association - np.diag(np.diag(association))
    search = _Search(association, relax, np.inf if len(association) <= ALWAYS_PROVEN else budget)
    optimal = search.run()
    signs = search.signs * search.signs[0]
    return SignSearch(signs, search.best.value, optimal, search.evaluations, search.best.state)


def default_budget(affordable: float) -> int:
    """The budget of a search in which `affordable` fits would take some seconds."""
    return int(np.clip(affordable, LEAST_FITS, MAX_FITS))


def require_options(signs: str, budget: int | None, model: str) -> None:
    """Check the options that every signed search has. `model` is the one for known signs."""
    require_choice(
        "signs", signs, ("best", "chow-liu"), f"For known signs, use {model}(signs=...)."
    )
    if budget is not None:
        require_count("budget", budget)


def describe_proof(signs: str, optimal: bool) -> str:
    """What a summary says of the signs that the rule `signs` chose."""
    if optimal:
        proof = "Branch and bound proved that no other signs fit better."
    elif signs == "chow-liu":
        proof = "They follow the Chow-Liu tree, a rule of thumb: others may fit better."
    else:
        proof = "They are the best that the search found: others may fit better."
    return f"The certificate is for these signs. {proof}"


class _Search:
    """The best signs so far, and the two ways of looking for better ones."""

    def __init__(self, association: Array, relax: Relax, budget: float) -> None:
        self.association = association
        self.relax = relax
        self.budget = budget
        self.signs = tree_signs(association)
        self.best = relax(self.signs, None, None)
        self.evaluations = 1
        self.all_solved = self.best.converged

    def evaluate(self, signs: Array, near: Bound) -> Bound:
        """The bound for `signs`, or an estimate of it."""
        self.evaluations += 1
        bound = self.relax(signs, near, self.best.value)
        if bound.rough and signs.all() and not self.closes(bound):
            bound = self.relax(signs, bound, None)
        return self.record(signs, bound)

    def record(self, signs: Array, bound: Bound) -> Bound:
        """Keep `signs` if they are complete and the best so far."""
        if not bound.converged and not signs.all():
            return replace(bound, value=np.inf)
        self.all_solved &= bound.converged
        if signs.all() and not self.closes(bound):
            self.signs, self.best = signs, bound
        return bound

    def run(self) -> bool:
        """Search, and return whether the best signs are proven."""
        order = _strongest_first(np.abs(self.association))
        root = np.zeros(len(order), dtype=int)
        root[order[0]] = 1
        bound = self.evaluate(root, self.best)
        if len(order) > ALWAYS_PROVEN and not self.closes(bound):
            self.local_search()
        return self.branch_and_bound(order, root, bound) and self.all_solved

    def closes(self, bound: Bound) -> bool:
        """Whether `bound` leaves no room to beat the best signs."""
        return bound.value <= self.best.value + TIE

    def local_search(self) -> None:
        """Take the most promising flip that helps, until none does. Failed flips wait a round."""
        failed: set[bytes] = set()
        settled = True
        while self.evaluations < self.budget:
            before = self.signs
            for flip in _flips(self.association * np.outer(before, before)):
                if self.signs is not before or self.evaluations >= self.budget:
                    break
                if flip.tobytes() not in failed:
                    failed.add(flip.tobytes())
                    self.evaluate(np.where(flip, -before, before), self.best)
            if self.signs is not before:
                settled = False
            elif settled:
                return
            else:
                failed, settled = set(), True

    def branch_and_bound(self, order: list[int], root: Array, bound: Bound) -> bool:
        """Decide the signs in `order`, depth first. Returns whether every branch was closed.

        Branches that an estimate closed are solved last, when nothing else stands before a proof.
        """
        pending = [(root, bound)]
        doubtful: list[tuple[Array, Bound]] = []
        while pending or doubtful:
            signs, bound = (pending or doubtful).pop()
            if bound.rough and self.closes(bound) and pending:
                doubtful.append((signs, bound))
                continue
            if bound.rough and self.closes(bound):
                bound = self.record(signs, self.relax(signs, bound, None))
            if self.closes(bound):
                continue
            if self.evaluations + 2 > self.budget:
                return False
            children = np.array([signs, signs])
            children[:, order[np.count_nonzero(signs)]] = 1, -1
            bounded = [(child, self.evaluate(child, bound)) for child in children]
            pending += sorted(bounded, key=lambda node: node[1].value)
        return True


def _flips(agreement: Array) -> Array:
    """Sets of variables to flip, as boolean rows, starting with those that agree least.

    They are the single variables, and the branches of the tree of strongest agreement: a tight
    cluster with the wrong sign cannot be put right one variable at a time.
    """
    p = len(agreement)
    branches = np.eye(p, dtype=bool)
    for parent, child in reversed(spanning_tree(agreement)):
        branches[parent] |= branches[child]
    sizes = branches.sum(axis=1)
    flips = np.vstack([np.eye(p, dtype=bool), branches[(sizes > 1) & (sizes < p - 1)]])
    across = ((flips @ agreement) * ~flips).sum(axis=1)
    total = ((flips @ np.abs(agreement)) * ~flips).sum(axis=1)
    return flips[np.argsort(across / np.maximum(total, np.finfo(float).tiny), kind="stable")]


def _strongest_first(strength: Array) -> list[int]:
    """Order the variables so that each is tied most to those before it, which prunes early."""
    order = [int(strength.sum(axis=1).argmax())]
    ties = np.zeros(len(strength))
    for _ in range(len(strength) - 1):
        ties += strength[order[-1]]
        ties[order[-1]] = -np.inf
        order.append(int(ties.argmax()))
    return order
