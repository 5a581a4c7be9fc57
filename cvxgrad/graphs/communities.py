"""Groups of columns: as users give them, and as a graph suggests them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cvxgrad.data.names import positions
from cvxgrad.errors import InputError
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array, Name, Seed
from cvxgrad.util.arguments import as_generator, require_count

# By default the restarts together visit about this many edges, which takes a few seconds.
EDGE_VISITS = 100_000
LEAST_RESTARTS, MOST_RESTARTS = 3, 200


def group_labels(groups: Any, names: Sequence[Name]) -> Array:
    """Each column's group, as text.

    `groups` is a label for each column, in order or by name; or the columns of each group, as a
    dictionary by label or as a list, whose groups are then numbered from 1.
    """
    by_key = hasattr(groups, "items")
    if by_key:
        groups = dict(groups.items())
    elif _is_collection(groups):
        groups = dict(enumerate(groups, start=1))
    else:
        raise InputError(f"groups must give each column a group; got {groups!r}.")
    if groups and all(map(_is_collection, groups.values())):
        groups = _by_member(groups, names)
    elif not by_key or (len(groups) == len(names) and groups.keys().isdisjoint(names)):
        if len(groups) != len(names) or (by_key and list(groups) != list(range(len(names)))):
            raise InputError(f"groups needs an entry for each of the {len(names)} columns.")
        groups = dict(zip(names, groups.values(), strict=True))
    if absent := [name for name in names if name not in groups]:
        raise InputError(f"groups has nothing for {listing(absent)}.")
    return np.array([str(groups[name]) for name in names])


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _by_member(groups: Mapping[Any, Any], names: Sequence[Name]) -> dict[Name, Any]:
    labels: dict[Name, Any] = {}
    for label, members in groups.items():
        for j in positions(names, members):
            if labels.setdefault(names[j], label) != label:
                raise InputError(f"{names[j]!r} is in two groups. Give each column one.")
    return labels


def best_communities(weights: Any, restarts: int | None, rng: Seed) -> list[list[int]]:
    """The partition of highest modularity on |weights| that runs of Louvain's method find.

    `weights` is a symmetric sparse array with no diagonal. The largest community comes first.
    """
    import networkx
    from networkx.algorithms.community import louvain_communities, modularity

    if restarts is None:
        affordable = EDGE_VISITS // (1 + weights.nnz // 2)
        restarts = int(np.clip(affordable, LEAST_RESTARTS, MOST_RESTARTS))
    require_count("restarts", restarts)
    seeds = as_generator(rng).integers(2**32, size=restarts).tolist()
    linked = np.diff(weights.indptr) > 0
    found = [[j] for j in np.flatnonzero(~linked).tolist()]
    if linked.any():
        graph = networkx.from_scipy_sparse_array(abs(weights[linked][:, linked]))
        runs = (louvain_communities(graph, seed=seed) for seed in seeds)
        best = max(runs, key=lambda partition: modularity(graph, partition))
        columns = np.flatnonzero(linked)
        found += [columns[sorted(members)].tolist() for members in best]
    return sorted(found, key=lambda members: (-len(members), members))
