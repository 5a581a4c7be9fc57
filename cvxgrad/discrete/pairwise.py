"""Pairwise interaction models: p(x) ∝ ∏ᵢ ψᵢ(xᵢ) ∏ᵢⱼ ψᵢⱼ(xᵢ, xⱼ) over the edges of a graph."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import log_softmax

from cvxgrad.data.alignment import map_codes
from cvxgrad.data.counts import Counts
from cvxgrad.data.levels import Levels, decode
from cvxgrad.data.names import position
from cvxgrad.discrete.inputs import draw, number_array
from cvxgrad.errors import InputError
from cvxgrad.graphs.edges import as_edges
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.frozen import freeze

# The table is enumerated for probabilities and draws: 128 MB of them.
MAX_CELLS = 2**24


@dataclass(frozen=True, eq=False, repr=False)
class PairwiseModel:
    """A distribution built from positive potentials.

    It is MTP2 exactly when every edge potential is (Fallat and others, "Total positivity in Markov
    structures"), so `check_mtp2` decides that on a graph of any size.

    Args:
        edges: (a, b) → a matrix with a row for each level of a, and a column for each of b.
        nodes: a → a vector with an entry for each level. The default is all ones.
        labels: a → the names of its levels, from low to high. The default is 0, 1, 2, ...

    The variables are in the order of `nodes`, then of their first mention in `edges`.
    """

    edges: Mapping[tuple[Name, Name], Any]
    nodes: Mapping[Name, Any] = field(default_factory=dict)
    labels: Mapping[Name, Sequence[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not all(isinstance(part, Mapping) for part in (self.edges, self.nodes, self.labels)):
            raise InputError("Give the potentials as dictionaries: {('a', 'b'): [[2, 1], [1, 2]]}.")
        nodes = {name: _potential(value, name, 1) for name, value in self.nodes.items()}
        edges: dict[tuple[Name, Name], Array] = {}
        for (a, b), value in zip(as_edges(self.edges), self.edges.values(), strict=True):
            if (b, a) in edges:
                raise InputError(f"The edge {(a, b)} is given twice. Multiply its potentials.")
            edges[a, b] = _potential(value, (a, b), 2)
            for name, size in zip((a, b), edges[a, b].shape, strict=True):
                if len(known := nodes.setdefault(name, np.ones(size))) != size:
                    raise InputError(
                        f"{name!r} has {size} levels on the edge {(a, b)}, and {len(known)} "
                        "elsewhere."
                    )
        if not nodes:
            raise InputError("A pairwise model needs at least one potential.")
        for name, labels in self.labels.items():
            position(name, list(nodes))
            if not len(set(labels)) == len(labels) == len(nodes[name]):
                raise InputError(f"{name!r} needs {len(nodes[name])} different labels.")
        vars(self).update(edges=freeze(edges), nodes=freeze(nodes))

    @property
    def names(self) -> tuple[Name, ...]:
        """The variables."""
        return tuple(self.nodes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of levels of each variable."""
        return tuple(map(len, self.nodes.values()))

    @property
    def levels(self) -> tuple[Levels, ...]:
        """The labels of each variable, from low to high."""
        items = zip(self.names, self.shape, strict=True)
        return tuple(tuple(self.labels.get(name, range(size))) for name, size in items)

    @cached_property
    def tables(self) -> dict[tuple[int, int], Array]:
        """The edge potentials, by the positions of their variables."""
        index = {name: i for i, name in enumerate(self.names)}
        return {(index[a], index[b]): potential for (a, b), potential in self.edges.items()}

    @cached_property
    def _log_probabilities(self) -> Array:
        if math.prod(self.shape) > MAX_CELLS:
            raise InputError(
                f"These {len(self.shape)} variables have more than {MAX_CELLS:,} patterns, too "
                "many to enumerate. check_mtp2 still works."
            )
        codes = np.indices(self.shape, sparse=True)
        energies = np.zeros(self.shape)
        for axis, potential in zip(codes, self.nodes.values(), strict=True):
            energies += np.log(potential)[axis]
        for (i, j), potential in self.tables.items():
            energies += np.log(potential)[codes[i], codes[j]]
        return log_softmax(energies)

    @property
    def probabilities(self) -> Array:
        """The table, with an axis for each variable."""
        return np.exp(self._log_probabilities)

    def to_counts(self) -> Counts:
        """The probabilities as `Counts`, which has marginals and conditionals."""
        return Counts(self.probabilities, self.names, self.levels)

    def logpdf(self, rows: Any) -> Array:
        """The log-probability of each row of labels. Frames match by column name."""
        logs = self._log_probabilities
        return map_codes(lambda codes: logs[tuple(codes.T)], rows, self.names, self.levels)

    def sample(self, n: int, rng: Seed = None) -> Array:
        """`n` exact, independent rows of labels."""
        cells = np.unravel_index(draw(self.probabilities.ravel(), n, rng), self.shape)
        return decode(np.column_stack(cells), self.levels)

    def __repr__(self) -> str:
        return f"<PairwiseModel: {len(self.nodes)} variables, {len(self.edges)} edges>"


def _potential(value: Any, where: Any, axes: int) -> Array:
    potential = number_array(value, f"The potential of {where!r}")
    if potential.ndim != axes or not potential.size or potential.min() <= 0:
        kind = "matrix" if axes == 2 else "vector"
        raise InputError(
            f"The potential of {where!r} must be a {kind} of positive numbers. For a table with "
            "zeros, use Counts."
        )
    return potential
