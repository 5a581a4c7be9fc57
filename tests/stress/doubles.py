"""A proof that doubles are too coarse for a g-model's maximum, by a barrier method of its own.

Measure each weight by the root mean square of what it adds to the map, and let θ(μ) maximise

    f(θ) + μ Σ log det (each row's G, and each constraint's slack) − μ ‖θ‖²/RADIUS².

The barrier has a duality gap of μν, where ν is the matrices' summed order. So every maximiser of f
has ‖θ‖² ≥ ‖θ(μ)‖² − ν RADIUS². Only the terms and the constraints are taken from the package,
and the sums that cancel are in extended precision.
"""

import numpy as np
from scipy.linalg import null_space, solve_triangular
from scipy.optimize import brentq
from scipy.sparse import csr_array

from cvxgrad.convex.conic.cones import unpack

# The last bit of a number this large is worth more than the tolerance, 1e-7.
COARSE = 1e9

RADIUS = 1e7

# Down to this μ, the pull towards 0 outweighs what the rounding of the terms could seem to gain.
LEAST_BARRIER = 1e-9

# The constraints are eased by this, which puts the package's start strictly inside them.
EASED = 1e-9

# A squared Newton decrement below this share of μ counts as θ(μ).
CENTRED, MAX_STEPS = 1e-2, 200


def is_too_coarse(instance):
    """Whether the weights' last bits, at the maximum, move the map or the slackness too far."""
    user = instance.problem.user
    if instance.model.extension.penalties or (user and not _is_linear(user)):
        return False
    path = _Path(instance.problem, instance.start)
    z, barrier = path.start, max(1.0, np.abs(path.map(path.start)).max())
    while barrier >= LEAST_BARRIER * max(1.0, np.abs(path.slope(z)).max()):
        if (z := path.centred(z, barrier)) is None:
            return False
        if np.sum((path.sizes * z) ** 2) - path.order * RADIUS**2 > COARSE**2:
            return True
        # The multipliers balance the gradient, so this is what the slackness sums.
        if barrier <= 1e-6 * np.linalg.norm(z * path.pull(z)) > 1e-6 * COARSE:
            return True
        barrier /= 10
    return False


def _is_linear(form):
    return not form.auxiliary_count and {c.kind for c in form.cones} <= {"zero", "nonnegative"}


class _Path:
    """The problem over z, which is θ and the domain's auxiliaries.

    Each of the `matrices` is a stack C + Σ zₐ Bₐ, with the weights that its log dets have in f.
    """

    def __init__(self, problem, theta):
        (block, self.shares), form = problem.sample.whole, problem.domain.form
        basis, self.reference = problem.potential.basis(block), problem.likelihood.reference
        self.start = np.append(theta, form.lift(theta) if form else []).astype(np.longdouble)
        size, extra = len(self.start), [(0, len(self.start) - len(theta))]
        self.held, self.atoms = basis.gradient(0 * theta), basis.each_gradient()
        self.atoms = np.pad(self.atoms, extra + [(0, 0)] * 2)
        self.sizes = np.sqrt((self.atoms**2).sum(axis=1) @ self.shares)
        bends = np.pad(np.moveaxis(basis.each_hessian(), 3, 1), extra + [(0, 0)] * 3)
        self.matrices = [(basis.hessian(0 * theta).T, bends, self.shares)]
        signed = np.flatnonzero(problem.domain.nonnegative)
        self._constrain(0.0 * signed, np.eye(size)[:, signed] * np.maximum(self.sizes[signed], 1))
        self.free = np.eye(size)
        for each in problem.forms:
            for cone, rows in each.blocks():
                b, B = each.b[rows], -csr_array(each.A)[rows].toarray().T
                B = np.pad(B, [(0, size - len(B)), (0, 0)])
                if cone.kind == "zero":
                    miss = (b + self.start @ B).astype(float)
                    self.start -= self.free @ np.linalg.lstsq(B.T @ self.free, miss)[0]
                    self.free = self.free @ null_space(B.T @ self.free)
                else:
                    self._constrain(*((unpack(b), unpack(B)) if cone.kind == "psd" else (b, B)))
        self.order = sum(C.shape[0] * C.shape[1] for C, _, _ in self.matrices)

    def _constrain(self, C, B):
        """Add one matrix inequality, or a vector of scalar ones."""
        if C.size:
            C, B = (C[None], B[:, None]) if C.ndim == 2 else (C[:, None, None], B[..., None, None])
            self.matrices.append((C + EASED * np.eye(C.shape[1]), B, np.zeros(len(C))))

    def map(self, z):
        return (self.held + np.tensordot(z, self.atoms, 1)).astype(float)

    def slope(self, z):
        return self.reference.slope(self.map(z))

    def pull(self, z, barrier=0.0):
        """The gradient of f and the barrier."""
        gradient = -np.tensordot(self.atoms, np.longdouble(self.shares) * self.slope(z), 2)
        for B, weights, root in self._roots(z):
            inverse = np.longdouble(root.mT @ root) * (weights + barrier)[:, None, None]
            gradient += np.tensordot(B, inverse, 3)
        return gradient

    def _roots(self, z):
        """With each stack's B and weights, the inverses of its Cholesky factors."""
        for C, B, weights in self.matrices:
            stack = (C + np.tensordot(z, B, 1)).astype(float)
            yield B, weights, np.linalg.inv(np.linalg.cholesky(stack))

    def centred(self, z, barrier):
        """θ(μ) by Newton's method from z, or None if that fails."""
        stiffness = 2 * barrier * (self.sizes / RADIUS) ** 2
        for _ in range(MAX_STEPS):
            try:
                gradient = (self.pull(z, barrier) - stiffness * z) @ self.free
                R = np.linalg.qr(self._curvature_root(z, barrier, stiffness) @ self.free, mode="r")
                half = solve_triangular(R, gradient.astype(float), trans=1)
            except np.linalg.LinAlgError:
                return None
            if half @ half < CENTRED * barrier:
                return z
            step = np.longdouble(self.free @ solve_triangular(R, half))
            z = z + step * self._length(z, step, barrier, stiffness, half @ half)
        return None

    def _curvature_root(self, z, barrier, stiffness):
        """Rows whose squares sum to the curvature, with that of a barrier in flat tails."""
        g = self.map(z)
        identity = np.eye(len(g))[:, :, None]
        values, vectors = np.linalg.eigh(self.reference.curvature(g).times(identity).T)
        values = np.maximum(values * self.shares[:, None], barrier / (1 + (g**2).sum(0))[:, None])
        parts = [np.einsum("njk,ajn->ank", vectors * np.sqrt(values)[:, None], self.atoms)]
        for B, weights, root in self._roots(z):
            parts.append(root @ B @ root.mT * np.sqrt(weights + barrier)[:, None, None])
        rows = np.hstack([np.diag(np.sqrt(stiffness)), *(p.reshape(len(z), -1) for p in parts)]).T
        return rows[np.argsort(-np.abs(rows).max(axis=1))]

    def _length(self, z, step, barrier, stiffness, first):
        """Where the derivative along the step, which starts at `first`, falls to 0; at most 1."""
        g, move = self.map(z), np.tensordot(step, self.atoms, 1).astype(float)
        rates, masses = [], []
        for B, weights, root in self._roots(z):
            change = np.tensordot(step, B, 1).astype(float)
            rates += [np.linalg.eigvalsh(root @ change @ root.mT).ravel()]
            masses += [np.repeat(weights + barrier, root.shape[1])]
        rates, masses = np.concatenate(rates), np.concatenate(masses)

        def derivative(t):
            turn = self.reference.slope(g + t * move) - self.reference.slope(g)
            bend = masses @ (rates**2 / (1 + t * rates)) + float(stiffness @ step**2)
            return first - t * bend - (turn * move).sum(axis=0) @ self.shares

        most = 0.9 / max(-rates.min(), 0.9)
        return most if derivative(most) >= 0 else brentq(derivative, 0, most, xtol=1e-30, rtol=1e-3)
