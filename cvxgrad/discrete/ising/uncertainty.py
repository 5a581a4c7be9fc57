"""The uncertainty of an Ising fit's couplings."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxgrad.convex.extension import Extension
from cvxgrad.data.counts import as_counts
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
    likelihood = relaxed.bind(counts).likelihood
    couplings, (i, j) = likelihood.couplings, edges.pairs
    field, coupling = edges.reference.params["field"], edges.reference.params["coupling"]
    inverse = inverse_information(
        likelihood.at(couplings.pack(field, coupling)).curvature,
        lambda k: f"the term of {listing(fit.names[item] for item in couplings.items(k))}",
    )
    # Each item's regression on its neighbours has used up this share of the rows.
    used = (1 + 2 * len(i) / counts.p) / counts.n
    slopes = inverse[:, counts.p :] / max(1 - used, 0.01)

    def influence(part: slice) -> Array:
        s = 2.0 * counts.patterns[part] - 1
        if fit.method == "exact":  # At the maximum, the model's moments are the sample's.
            moments = couplings.pack(likelihood.means, likelihood.products)
            return (np.hstack([s, s[:, i] * s[:, j]]) - moments) @ slopes
        errors = s - np.tanh(field + s @ coupling)  # Those of each item's logistic regression.
        return np.hstack([errors, errors[:, i] * s[:, j] + errors[:, j] * s[:, i]]) @ slopes

    return edges.by_sandwich(influence, counts.counts, counts.squares)
