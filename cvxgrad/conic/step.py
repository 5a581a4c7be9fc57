"""One Newton step over conic forms: a small quadratic cone program, solved by Clarabel."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from cvxgrad.aliases import Array
from cvxgrad.conic.form import ConicForm, Witness
from cvxgrad.conic.solve import ConeProgram
from cvxgrad.errors import InputError, NoMLEError, NotCertifiedError

# An interior-point answer is outside its cones by no more than this.
NEARLY_FEASIBLE = 1e-10


def conic_step(
    theta: Array, gradient: Array, curvature: Array, forms: Sequence[ConicForm]
) -> tuple[Array, tuple[Witness, ...]]:
    """The Δ that minimises ½ ΔᵀHΔ − gᵀΔ + Σ r(θ + Δ), and each form's witness at θ + Δ.

    Raises:
        InputError: if the constraints contradict each other.
        NoMLEError: if a penalty falls without bound.
    """
    size = len(theta)
    starts = np.cumsum([size, *(form.auxiliary_count for form in forms)])
    P = sparse.block_diag([curvature, sparse.csc_array((starts[-1] - size,) * 2)], format="csc")
    q = np.concatenate([-gradient, np.zeros(starts[-1] - size)])
    rows, bounds, columns, origins = [], [], [], [theta]
    for form, start in zip(forms, starts, strict=False):
        own = np.concatenate([np.arange(size), start + np.arange(form.auxiliary_count)])
        place = sparse.csr_array(
            (np.ones(len(own)), own, np.arange(len(own) + 1)), (len(own), len(q))
        )
        # Solving for small moves of the auxiliaries too keeps their digits.
        origin = np.zeros(form.auxiliary_count) if form.lift is None else form.lift(theta)
        origins.append(origin)
        q[own] += form.cost_gradient(np.concatenate([theta, origin]))
        if form.P is not None:
            P = P + place.T @ sparse.csr_array(form.P) @ place
        rows.append(sparse.csr_array(form.A) @ place)
        bounds.append(form.slack(theta, origin))
        columns.append(own)
    cones = [cone for form in forms for cone in form.cones]
    status, x, y = ConeProgram(P, q, sparse.vstack(rows), np.concatenate(bounds), cones).solve()
    if "PrimalInfeasible" in status:
        raise InputError(
            "No parameters satisfy all the constraints, the model's own among them. "
            "Remove or loosen one of yours."
        )
    if "DualInfeasible" in status and any(form.c is not None for form in forms):
        raise NoMLEError("The objective has no maximum: a penalty can fall without bound.")
    if "Infeasible" in status or not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise NotCertifiedError(f"Clarabel broke down on a Newton step, with the status {status}.")
    target = np.concatenate(origins) + x
    pulls = np.split(y, np.cumsum([len(form.b) for form in forms])[:-1])
    return x[:size], tuple(
        Witness(target[own[size:]], pull, target[own])
        for own, pull in zip(columns, pulls, strict=True)
    )


def with_own_auxiliaries(form: ConicForm, theta: Array, witness: Witness) -> Witness:
    """`witness` with the auxiliaries that are best for θ itself, if θ is feasible."""
    if not form.auxiliary_count:
        return witness
    if form.lift is not None:
        return replace(witness, auxiliaries=form.lift(theta))
    size, origin = form.size, np.zeros(form.auxiliary_count)
    P = sparse.csr_array((form.A.shape[1],) * 2 if form.P is None else form.P)[size:, size:]
    q = form.cost_gradient(np.concatenate([theta, origin]))[size:]
    A = sparse.csr_array(form.A)[:, size:]
    status, t, _ = ConeProgram(P, q, A, form.slack(theta, origin), form.cones).solve()
    allowed = max(form.violation(theta, witness.auxiliaries), NEARLY_FEASIBLE)
    better = form.violation(theta, t) <= allowed
    return replace(witness, auxiliaries=t) if "Solved" in status and better else witness
