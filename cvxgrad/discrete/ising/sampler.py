"""Exact draws from an Ising model that is too large to enumerate.

This is Propp and Wilson's coupling from the past. Gibbs sweeps are run on a bound for all starting
patterns at once, in which a spin is 0 while it still depends on the start. Once no spin does, the
pattern at time zero is an exact draw. The bound holds for couplings of either sign.
"""

import numpy as np

from cvxgrad.errors import InputError
from cvxgrad.util.aliases import Array

# Weak couplings need tens of sweeps. A model that needs more than this has two modes, and the
# time to cross between them grows exponentially with the number of items.
MAX_SWEEPS = 1024

# Draws advanced together: enough to hide the interpreter, few enough to stay in cache.
# The first batch is small, so that a hopeless model is refused quickly.
FIRST_BATCH, BATCH = 8, 1024


def coupled_draws(field: Array, coupling: Array, n: int, rng: np.random.Generator) -> Array:
    """(n, p) spins. Raises InputError if the couplings are too strong for the bound to close."""
    sizes = np.diff([0, *range(FIRST_BATCH, n, BATCH), n])
    return np.vstack([_batch(field, coupling, size, rng) for size in sizes])


def _batch(field: Array, coupling: Array, n: int, rng: np.random.Generator) -> Array:
    draws = np.zeros((len(field), n))
    waiting = np.arange(n)
    seeds: list[int] = []  # One for each sweep, the latest first: a retry must reuse them.
    while len(waiting):
        if len(seeds) >= MAX_SWEEPS:
            raise InputError(
                f"The couplings are too strong to draw {len(field)} items exactly: after "
                f"{MAX_SWEEPS} sweeps the chain still remembered its start. Use a sparser "
                "graph=, or few enough items to enumerate."
            )
        seeds += rng.integers(2**63, size=max(len(seeds), 8)).tolist()
        spins = np.zeros((len(field), len(waiting)))
        for seed in reversed(seeds):
            noise = np.random.default_rng(seed).logistic(scale=0.5, size=(len(field), n))
            _sweep(spins, coupling, noise[:, waiting] + field[:, None])
        draws[:, waiting] = spins
        waiting = waiting[(spins == 0).any(axis=0)]
    return draws.T


def _sweep(spins: Array, coupling: Array, noisy_field: Array) -> None:
    """Give each spin in turn the sign of its local field, where the bound decides that."""
    unknown = 1 - np.abs(spins)
    for i, row in enumerate(coupling):
        local = noisy_field[i] + row @ spins
        unknown[i] = np.abs(local) <= np.abs(row) @ unknown
        spins[i] = np.sign(local) * (1 - unknown[i])
