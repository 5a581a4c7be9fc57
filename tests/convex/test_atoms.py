"""Each atom's conjugate, derivatives and proximal map, against each other and against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

from cvxgrad.convex.atoms.cones import ConeAtom
from cvxgrad.convex.decomposition import decompose

z, Z = cp.Variable((2, 3)), cp.Variable((3, 3), symmetric=True)
WEIGHTS = np.array([[0.5, 1, 2], [3, 0.2, 1]])

ENTRYWISE = [
    -cp.log(z),
    cp.exp(z),
    cp.logistic(z),
    -cp.entr(z),
    cp.square(z),
    cp.huber(z, 0.4),
    cp.abs(z),
    cp.pos(z),
    cp.rel_entr(z, z[::-1]),
]
ROWWISE = [
    cp.log_sum_exp(z, axis=1),
    cp.max(z, axis=1),
    cp.norm(z, 2, axis=1),
    cp.norm_inf(z, axis=1),
]
WHOLE = [-cp.log_det(Z), cp.lambda_max(Z), cp.normNuc(z), cp.quad_over_lin(z[0], z[1, 0])]
CONES = [
    z == 0,
    z >= 0,
    Z >> 0,
    cp.SOC(z[:, 0], z[:, 1:], axis=1),
    cp.ExpCone(z[:, 0], z[:, 1], z[:, 2]),
    cp.PowCone3D(z[:, 0], z[:, 1], z[:, 2], 0.3),
]
OBJECTIVES = [
    *(cp.sum(cp.multiply(WEIGHTS, each)) for each in ENTRYWISE),
    *(WEIGHTS[:, 0] @ each for each in ROWWISE),
    *(1.5 * each for each in WHOLE),
]
PROBLEMS = [cp.Problem(cp.Minimize(each)) for each in OBJECTIVES]
PROBLEMS += [cp.Problem(cp.Minimize(0), [each]) for each in CONES]
TERMS = {type(term.atom).__name__: term for each in PROBLEMS for term in decompose(each).terms}


def draw(term, seed):
    v = 2 * np.random.default_rng(seed).normal(size=term.b.shape)
    return (v + v.T) / 2 if v.shape == (3, 3) else v


@pytest.mark.parametrize("name", TERMS)
def test_the_proximal_map_is_cvxpys(name):
    atom, v = TERMS[name].atom, draw(TERMS[name], 0)
    x = cp.Variable(v.shape, symmetric=v.shape == (3, 3))
    distance, f = cp.sum_squares(x - v) / (2 * 0.7), atom.expression(x)
    if isinstance(atom, ConeAtom):
        cp.Problem(cp.Minimize(distance), [f]).solve("CLARABEL")
    else:
        cp.Problem(cp.Minimize(distance + cp.sum(cp.multiply(atom.weight, f)))).solve("CLARABEL")
    assert atom.prox(v, 0.7) == pytest.approx(x.value, abs=2e-3)


@pytest.mark.parametrize("name", TERMS)
def test_fenchel_and_young_are_tight_at_a_subgradient_and_hold_elsewhere(name):
    atom = TERMS[name].atom
    points = [draw(TERMS[name], seed) for seed in range(20)]
    zs = [atom.prox(v, 0.7) for v in points]
    ys = [(v - at) / 0.7 for v, at in zip(points, zs, strict=True)]
    for at, y, other in zip(zs, ys, zs[::-1], strict=True):
        assert atom.nearest(y) == pytest.approx(y, abs=1e-7)
        conjugate = atom.conjugate(atom.nearest(y))
        assert atom.value(at) + conjugate == pytest.approx(np.vdot(y, at), abs=1e-7)
        assert atom.value(other) + conjugate >= np.vdot(y, other) - 1e-7


@pytest.mark.parametrize("name", [name for name, term in TERMS.items() if term.atom.smooth])
def test_derivatives_are_finite_differences(name):
    atom = TERMS[name].atom
    at, step = atom.prox(draw(TERMS[name], 1) / 4, 0.7), 1e-6 * draw(TERMS[name], 2)
    rise = atom.value(at + step) - atom.value(at - step)
    assert rise == pytest.approx(2 * np.vdot(atom.gradient(at), step), rel=1e-6)
    H, turn = atom.hessian(at), atom.gradient(at + step) - atom.gradient(at - step)
    expected = H * step.ravel() if H.ndim == 1 else H @ step.ravel()
    assert turn.ravel() == pytest.approx(2 * expected, rel=1e-5, abs=1e-14)
