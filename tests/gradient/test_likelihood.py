"""The structured sums against finite differences, for every kind of atom at once."""

import numpy as np
import pytest

import cvxgrad as cg
from cvxgrad.gradient.evaluation.likelihood import Likelihood
from cvxgrad.gradient.evaluation.potential import Potential


@pytest.mark.parametrize("reference", [cg.Normal(), cg.Logistic(), cg.Hyperbolic()], ids=repr)
@pytest.mark.parametrize("m", [4, 9])
def test_gradient_and_curvature(m, reference, monkeypatch):
    monkeypatch.setattr("cvxgrad.gradient.evaluation.likelihood.COMPILED_FROM", 0)
    rng = np.random.default_rng(0)
    terms = (
        cg.Quadratic()
        + cg.Linear()
        + cg.Ridge(rng.standard_normal((40, m)) / m, "arctan")
        + cg.ThreeWay().on(2, 0, 1)
        + cg.Curtain().on(3, 1)
        + cg.Quadratic().at(np.eye(m))
        + (cg.Quadratic() + cg.Linear() + cg.Radial()).by("z")
        + cg.Spline(3).by("rest")
    )
    potential = Potential(terms.terms, [*range(m), "z", "rest"])
    likelihood = Likelihood(potential, reference)
    z, weights = rng.random((2, 300))
    block = np.vstack([rng.standard_normal((m, 300)), z, 1 - z])
    theta, step = 0.02 * rng.random(potential.size), 1e-6 * rng.standard_normal(potential.size)

    value, gradient, curvature = likelihood.sums(theta, block, weights)
    above, below = (likelihood.sums(theta + s, block, weights, order=1) for s in (step, -step))
    params, center = potential.unpack(theta), np.zeros(m + 2)
    law = cg.GDistribution(terms.terms, reference, potential.names, params, center, center + 1)
    assert value == pytest.approx(law.logpdf(block.T) @ weights)
    assert gradient @ step == pytest.approx((above[0] - below[0]) / 2, rel=1e-6)
    assert curvature @ step == pytest.approx((below[1] - above[1]) / 2, rel=1e-6, abs=1e-11)
    assert likelihood.scores(theta, block) @ weights == pytest.approx(gradient)
