"""Random DCP problems that have an optimum, made of the common atoms and of nested ones."""

import cvxpy as cp
import numpy as np

SIZE = 4

# Each is convex in a vector, finite near 0, and bounded below by an affine function.
VECTOR_ATOMS = {
    "log": lambda z: -cp.sum(cp.log(z + 2)),
    "exp": lambda z: cp.sum(cp.exp(z)),
    "logistic": lambda z: np.arange(z.size) @ cp.logistic(z),
    "log_sum_exp": cp.log_sum_exp,
    "entr": lambda z: -cp.sum(cp.entr(z + 2)),
    "rel_entr": lambda z: cp.sum(cp.rel_entr(z + 2, z[::-1] + 3)),
    "kl_div": lambda z: cp.sum(cp.kl_div(z + 2, 1.5)) + cp.sum(cp.kl_div(0.5, z + 2)),
    "sum_squares": cp.sum_squares,
    "quad_form": lambda z: cp.quad_form(z, np.eye(z.size) + 1),
    "quad_over_lin": lambda z: cp.quad_over_lin(z[1:], z[0] + 2),
    "huber": lambda z: cp.sum(cp.huber(z, 0.3)),
    "abs": lambda z: cp.sum(cp.abs(z)),
    "pos": lambda z: cp.sum(cp.pos(z) + 2 * cp.neg(z)),
    "maximum": lambda z: cp.sum(cp.maximum(z, -2 * z)) + cp.sum(cp.maximum(z, z[::-1], 0.1)),
    "max": lambda z: cp.max(z) - cp.min(z),
    "norm1": cp.norm1,
    "norm2": cp.norm2,
    "norm_inf": cp.norm_inf,
    "groups": lambda z: cp.sum(cp.norm(cp.vstack([z, z[::-1] - 0.2]), 2, axis=0)),
    "norm3": lambda z: cp.norm(z, 3),
    "sqrt": lambda z: -cp.sum(cp.sqrt(z + 2)),
    "inv_pos": lambda z: cp.sum(cp.inv_pos(z + 2)),
    "geo_mean": lambda z: -cp.geo_mean(z + 2),
    "sum_largest": lambda z: cp.sum_largest(z, 2),
    "squared_hinge": lambda z: cp.sum_squares(cp.pos(z)),
    "exp_of_norm": lambda z: cp.exp(cp.norm2(z) / 2),
    "logistic_of_max": lambda z: cp.logistic(cp.max(cp.abs(z))),
}
MATRIX_ATOMS = {
    "log_det": lambda Z: -cp.log_det(Z + 3 * np.eye(3)),
    "lambda_max": cp.lambda_max,
    "nuclear": cp.normNuc,
    "sigma_max": cp.sigma_max,
    "matrix_frac": lambda Z: cp.matrix_frac(np.ones(3), Z + 3 * np.eye(3)),
}


def random_problem(seed, units=1.0, scale=1.0, ridge=True):
    """The problem in x / `units`, with its objective times `scale`. x = 0 is strictly feasible."""
    rng = np.random.default_rng(seed)
    x = cp.Variable(SIZE, name="x", nonneg=bool(rng.random() < 0.2))
    M = cp.Variable((3, 3), name="M", symmetric=True)
    u = cp.multiply(1 / (units * np.ones(SIZE)), x)

    def atom():
        if rng.random() < 0.2:
            Z = M + u[0] * np.diag(rng.normal(size=3)) + rng.uniform(-0.5, 0.5)
            return MATRIX_ATOMS[rng.choice(list(MATRIX_ATOMS))](Z)
        rows = rng.integers(2, 6)
        z = rng.normal(size=(rows, SIZE)) @ u + rng.uniform(-1, 1, rows)
        return VECTOR_ATOMS[rng.choice(list(VECTOR_ATOMS))](z)

    objective = rng.normal(size=SIZE) @ u
    objective += sum(rng.uniform(0.2, 2) * atom() for _ in range(rng.integers(1, 4)))
    x.value, M.value = np.zeros(SIZE), np.zeros((3, 3))
    constraints = [(g := atom()) <= g.value + rng.uniform(0.1, 1) for _ in range(rng.integers(3))]
    x.value = M.value = None
    if rng.random() < 0.3:
        constraints.append(u[0] - u[1] == 0)
    if rng.random() < 0.3:
        constraints.append(M + np.eye(3) >> 0)
    if ridge:
        objective += cp.sum_squares(u - 1) / 2 + cp.sum_squares(M) / 2
    else:
        constraints += [cp.norm_inf(u) <= 3, cp.abs(M) <= 1]
    goal = cp.Minimize(scale * objective) if seed % 2 else cp.Maximize(-scale * objective)
    return cp.Problem(goal, constraints)
