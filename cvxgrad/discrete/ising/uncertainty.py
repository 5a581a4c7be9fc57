"""The uncertainty of an Ising fit's couplings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.convex.extension import Extension
from cvxgrad.data.counts import Counts, as_counts
from cvxgrad.discrete.ising import walsh
from cvxgrad.discrete.ising.couplings import Couplings
from cvxgrad.errors import InputError
from cvxgrad.graphs.edges import adjacency
from cvxgrad.graphs.uncertainty import EdgeInference, EdgeUncertainty
from cvxgrad.inference.em import STATIONARY_CLAIM
from cvxgrad.inference.sandwich import inverse_information
from cvxgrad.report.text import listing
from cvxgrad.util.aliases import Array


def uncertainty(fit: Any, rows: Any, weights: Any, **resampling: Any) -> EdgeUncertainty:
    """See `IsingFit.uncertainty`."""
    if rows is None:
        raise InputError("The errors of an Ising model need its data. Pass it to uncertainty().")
    missing = "em" if fit.certificate.claim == STATIONARY_CLAIM else "drop"
    counts = as_counts(rows, missing=missing, weights=weights, ordered=False)
    if counts.names != fit.names:
        counts = counts.marginal(*fit.names)
    relaxed = replace(fit.model, ferromagnetic=False, signs=None, alpha=0.0, extension=Extension())
    everything = np.ones((counts.p, counts.p), dtype=bool)
    allowed = everything if relaxed.graph is None else adjacency(relaxed.graph, fit.names)
    edges = EdgeInference.of(fit, counts, relaxed, allowed, missing=missing)
    if missing == "em":
        refit = partial(relaxed.fit, start=edges.reference, missing=missing)
        return edges.by_bootstrap(refit, counts, **resampling)
    couplings = Couplings.on(allowed, np.zeros(counts.p))
    derivatives = _exact if fit.method == "exact" else _pseudo
    scores, information = derivatives(edges.reference, couplings, counts)
    inverse = inverse_information(
        information, lambda k: f"the term of {listing(fit.names[j] for j in couplings.items(k))}"
    )
    # Each item's regression on its neighbours has used up this share of the rows.
    used = (1 + 2 * len(couplings.first) / counts.p) / counts.n
    slopes = inverse[:, counts.p :] / max(1 - used, 0.01)
    return edges.by_sandwich(
        lambda part: scores(2.0 * counts.patterns[part] - 1) @ slopes, counts.counts, counts.squares
    )


def _exact(
    fit: Any, couplings: Couplings, counts: Counts
) -> tuple[Callable[[Array], Array], Array]:
    """The scores (k, P) of patterns of spins, and minus the mean Hessian (P, P)."""
    moments, masks = walsh.moments(fit.probabilities.ravel()), couplings.masks

    def scores(s: Array) -> Array:
        return np.hstack([s, s[:, couplings.first] * s[:, couplings.second]]) - moments[masks]

    return scores, moments[masks ^ masks[:, None]] - np.outer(moments[masks], moments[masks])


def _pseudo(
    fit: Any, couplings: Couplings, counts: Counts
) -> tuple[Callable[[Array], Array], Array]:
    """The same for the sum of each item's logistic regression on the others."""
    p, i, j = couplings.p, couplings.first, couplings.second

    def expected(s: Array) -> Array:
        return np.tanh(fit.params["field"] + s @ fit.params["coupling"])

    def scores(s: Array) -> Array:
        residuals = s - expected(s)
        return np.hstack([residuals, residuals[:, i] * s[:, j] + residuals[:, j] * s[:, i]])

    spins, information = 2.0 * counts.patterns - 1, np.zeros((couplings.size,) * 2)
    variances = (1 - expected(spins) ** 2) * (counts.counts / counts.n).astype(float)[:, None]
    for item in range(p):
        own = np.flatnonzero((i == item) | (j == item))
        design = np.column_stack([np.ones(len(spins)), spins[:, i[own] + j[own] - item]])
        places = np.append(item, p + own)
        information[np.ix_(places, places)] += (design.T * variances[:, item]) @ design
    return scores, information
